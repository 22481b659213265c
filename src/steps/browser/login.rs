//! Logging in when a page asks for it.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::Wait;
use super::commit::Commits;
use super::visit::{SEND_PATIENCE, Visit};
use crate::browser::Conditions;
use crate::failure::{Failure, Result};
use crate::steps::{Context, Mistake, Step, Steps, Verbosity};

/// A page that still shows its form may be hashing the password before it sends anything.
const LOGIN_PATIENCE: Duration = Duration::from_secs(3);
const LONGEST_LOOK: Duration = Duration::from_secs(10);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Login {
    /// What is so of a page that wants a login, in the terms of `wait`.
    detect: Wait,
    /// The steps that log in. Without them, such a page is a failure: sign in with `browser login`.
    steps: Option<Steps>,
    #[serde(skip)]
    conditions: OnceLock<Conditions>,
}

impl Login {
    pub fn check(written: &Json) -> Result<(), Mistake> {
        match !written["detect"].is_object() {
            true => Ok(()),
            false => Wait::check(&written["detect"]).map_err(|mistake| Mistake { option: "login", ..mistake }),
        }
    }

    pub fn conditions(&self) -> &Conditions {
        self.conditions.get_or_init(|| self.detect.conditions())
    }
}

impl Visit {
    /// Opens a page, logging in first if it asks for that.
    pub(super) async fn open(&self, cx: &Context, url: &str) -> Result<()> {
        self.conclude(cx).await?;
        self.tab.forbid_resending(false);
        self.load(cx, url).await?;
        if self.is_signed_out().await {
            return self.log_in(cx, url).await;
        }
        self.progress.lock().untouched = Some(url.to_owned());
        Ok(())
    }

    async fn load(&self, cx: &Context, url: &str) -> Result<()> {
        match self.timed(cx, self.tab.open(url)).await {
            Ok(()) => Ok(()),
            Err(failure) => Err(self.explained(cx, failure).await),
        }
    }

    pub(super) async fn is_signed_out(&self) -> bool {
        let Some(login) = &self.login else { return false };
        matches!(tokio::time::timeout(LONGEST_LOOK, self.tab.holds(login.conditions())).await, Ok(Ok(true)))
    }

    /// Runs the login steps, and opens `url` again.
    pub(super) async fn log_in(&self, cx: &Context, url: &str) -> Result<()> {
        let Some(steps) = self.login.as_ref().and_then(|login| login.steps) else {
            let profile = &self.tab.browser().profile.name;
            let help = format!("sign in by hand with `openclaw browser --browser-profile {profile} login URL`");
            return Err(self.explained(cx, Failure::lasting("login expired: the page wants a login").help(help)).await);
        };
        cx.log(Verbosity::Verbose, "logging in");
        let inner = Self { login: None, commits: Commits::Never, progress: Arc::default(), ..self.clone() };
        cx.run_steps(steps, "login", Arc::new(inner)).await.map_err(|failure| failure.within("login failed"))?;
        let patience = if self.is_signed_out().await { LOGIN_PATIENCE } else { SEND_PATIENCE };
        let answered = async {
            self.tab.await_arrival().await?;
            if !self.is_signed_out().await {
                self.tab.accept_confirmation().await?;
            }
            self.tab.await_answers(patience).await?;
            self.tab.alerts().await
        };
        let mut clues = self.timed(cx, answered).await.map_err(|failure| failure.within("login failed"))?;
        clues.iter_mut().for_each(|alert| alert.insert_str(0, "after the login steps, the page said: "));
        clues.extend(self.tab.failed_write(false));
        self.load(cx, url).await?;
        if self.is_signed_out().await {
            clues.insert(0, "login failed: after the login steps, the page still wants a login".into());
            let failure = Failure::lasting(clues.join("\n"))
                .help("check the user name and password, and that `login.detect` is false once you are logged in");
            return Err(self.explained(cx, failure).await);
        }
        // Should the run be killed from here on, the next one need not log in again.
        let _ = self.tab.browser().save_cookies().await;
        Ok(())
    }
}
