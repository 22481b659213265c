//! Taking the data that a page fetches for itself.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{Visit, action};
use crate::browser::Wanted;
use crate::failure::{Failure, Result};
use crate::steps::{Context, Step, web::shown};

/// Gives the JSON of a request that the page has made since the last `open` or action, once it has arrived.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Response {
    /// Its address holds this text, or with a `*`, matches this pattern.
    url: String,
    /// Its method, such as `POST`. Default: any.
    method: Option<String>,
    /// Error statuses to accept. Otherwise any from 400 on fails.
    #[serde(default)]
    expect: Vec<u16>,
}

#[derive(Serialize, JsonSchema)]
pub struct Answer {
    /// The address that the page asked for.
    url: String,
    /// The HTTP status.
    status: u16,
    /// The body, parsed. Null if it was empty.
    json: Json,
}

impl Response {
    /// Whether a written step of this kind is anywhere in `written`.
    pub(super) fn is_among(written: &Json) -> bool {
        match written {
            Json::Array(steps) => steps.iter().any(Self::is_among),
            Json::Object(keys) => keys.contains_key(Self::NAME) || keys.values().any(Self::is_among),
            _ => false,
        }
    }
}

impl Step for Response {
    action!("response");
    type Output = Answer;

    fn describe(&self) -> String {
        self.url.clone()
    }

    async fn run(self, cx: &Context) -> Result<Answer> {
        if self.url.trim().is_empty() {
            return Err(Failure::usage("the address to wait for is empty"));
        }
        let visit = Visit::of(cx)?;
        let wanted = Wanted { url: &self.url, method: self.method.as_deref(), only_data: true };
        let (asked, text) = visit.look(cx, || visit.tab.response(&wanted)).await?;
        let (title, status) = (format!("{} {}", asked.method, shown(&asked.url)), asked.status.unwrap_or_default());
        let text = text.trim_start_matches('\u{feff}').trim();
        let failure = match crate::json::parse(if text.is_empty() { "null" } else { text }) {
            _ if status >= 400 && !self.expect.contains(&status) => {
                Failure::lasting(format!("{title} was answered with status {status}"))
                    .help(format!("to use it all the same, add `expect: [{status}]`"))
            }
            Ok(json) => return Ok(Answer { url: asked.url, status, json }),
            Err(error) => Failure::lasting(format!("the answer to {title} is not JSON: {error}")),
        };
        Err(visit.explained(cx, failure).await)
    }
}
