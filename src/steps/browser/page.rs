//! Steps that open a page and look at it.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::{Visit, action, aimed, check_target, required, shown};
use crate::browser::{self, Conditions, Format, Load, Location, Presence, SnapshotOptions};
use crate::failure::{Failure, Result, Trouble};
use crate::steps::{Context, Markup, Mistake, Step, Url, is_template};
use crate::syntax::javascript;

/// Goes to an address, and logs in if the block's `login` says that the page asks for it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Open {
    /// The address. One that starts with `/` is on the site of the current page.
    url: Url,
    /// Error statuses to accept. Otherwise any from 400 on fails, 401 and 403 only once the page is read.
    #[serde(default)]
    expect: Vec<u16>,
}

impl Step for Open {
    action!("open");
    const ALIASES: &'static [&'static str] = &["navigate"];
    type Output = Location;

    fn check(written: &Json) -> Result<(), Mistake> {
        let literal = written["url"].as_str().filter(|url| !is_template(url) && !url.starts_with('/'));
        literal
            .map_or(Ok(()), |url| browser::web_address(url).map(drop))
            .map_err(|failure| Mistake { option: "url", failure })
    }

    fn describe(&self) -> String {
        crate::steps::web::shown(&self.url.0)
    }

    async fn run(self, cx: &Context) -> Result<Location> {
        let visit = Visit::of(cx)?;
        let on_site = url::Url::parse(&visit.tab.url()).and_then(|page| page.join(&self.url.0));
        let url = on_site.ok().filter(|_| self.url.0.starts_with('/')).map_or(self.url.0, String::from);
        visit.open(cx, &url).await?;
        visit.progress.lock().expected.clone_from(&self.expect);
        let location = visit.look(cx, || visit.tab.location()).await?;
        let Some(status) =
            location.status.filter(|it| *it >= 400 && !matches!(it, 401 | 403) && !self.expect.contains(it))
        else {
            return Ok(location);
        };
        let fault = if matches!(status, 429 | 502..=504) { Failure::passing } else { Failure::lasting };
        let mut failure = fault(format!("the page answered with status {status}"));
        failure.trouble = (status == 429).then_some(Trouble::Busy);
        Err(visit.explained(cx, failure.help(format!("to use it all the same, add `expect: [{status}]`"))).await)
    }
}

/// Waits until all the given conditions hold.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    /// The page shows this text, in this letter case.
    text: Option<String>,
    /// The page does not show this text.
    text_gone: Option<String>,
    /// The address holds this text, or with a `*`, matches this pattern.
    url: Option<String>,
    /// A visible element matches this CSS selector.
    css: Option<String>,
    /// The last action has sent something to an address that matches this, and the site has accepted it.
    sent: Option<String>,
    /// Loading has got this far.
    load: Option<Load>,
    /// This JavaScript gives something true.
    #[serde(rename = "fn")]
    script: Option<Markup>,
}

impl Wait {
    pub(super) fn conditions(&self) -> Conditions {
        Conditions {
            text: self.text.clone(),
            text_gone: self.text_gone.clone(),
            url: self.url.clone(),
            css: self.css.clone(),
            sent: self.sent.clone(),
            load: self.load,
            script: self.script.as_ref().map(javascript::fill),
        }
    }
}

impl Step for Wait {
    action!("wait");
    const OPTION_ALIASES: &'static [(&'static str, &'static str)] = &[("textGone", "text_gone"), ("selector", "css")];
    type Output = ();

    fn check(written: &Json) -> Result<(), Mistake> {
        let is_time = |text: &str| !text.contains(' ') && text != "0" && crate::duration::parse(text).is_ok();
        if written["text"].as_str().is_some_and(is_time) {
            return Err(Mistake::new("text", "`wait` waits for the page to show something, not for a time")
                .help("every action waits for its target by itself; for a pause, use `sleep`"));
        }
        match written.as_object().is_some_and(|options| options.values().any(|value| !value.is_null())) {
            true => Ok(()),
            false => Err(Mistake::new("text", "no condition is given")
                .help("give `text`, `text_gone`, `url`, `css`, `sent`, `load` or `fn`")),
        }
    }

    fn describe(&self) -> String {
        [&self.text, &self.text_gone, &self.url, &self.css, &self.sent]
            .into_iter()
            .flatten()
            .next()
            .cloned()
            .unwrap_or_default()
    }

    async fn run(self, cx: &Context) -> Result<()> {
        let (visit, conditions) = (Visit::of(cx)?, self.conditions());
        // An empty text is on every page, so it would confirm anything.
        if conditions == Conditions::default() || conditions.text.as_ref().is_some_and(|text| text.trim().is_empty()) {
            return Err(Failure::usage("what to wait for is empty"));
        }
        visit.wait(cx, &conditions).await?;
        if conditions != (Conditions { load: conditions.load, ..Conditions::default() }) {
            visit.confirm();
        }
        Ok(())
    }
}

aimed! {
    /// Says at once whether a target is on the page.
    pub struct Exists {
        /// Text that it shows.
        text,
    }
}

impl Step for Exists {
    action!("exists");
    type Output = Presence;

    fn check(written: &Json) -> Result<(), Mistake> {
        check_target(written)
    }

    fn describe(&self) -> String {
        shown(self.target())
    }

    async fn run(self, cx: &Context) -> Result<Presence> {
        let (visit, target) = (Visit::of(cx)?, required(self.target())?);
        let presence = visit.look(cx, || visit.tab.exists(&target)).await?;
        if !presence.found {
            visit.note_absence(&target);
        }
        Ok(presence)
    }
}

/// Describes the page: one line per element, with its role, its name and a `ref` that targets accept.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Snapshot {
    /// `ai` (the default), `role` or `aria`.
    format: Option<Format>,
    /// Only what can be clicked or filled, as a flat list.
    interactive: bool,
    /// Leave out elements that have no name and cannot be acted on.
    compact: bool,
    /// Leave out what is nested deeper than this.
    depth: Option<usize>,
    /// Only the element that matches this CSS selector.
    selector: Option<String>,
    /// Only this frame.
    frame: Option<String>,
    /// At most this many lines.
    limit: Option<usize>,
    /// Show where links lead.
    urls: bool,
}

impl Step for Snapshot {
    action!("snapshot");
    const OPTION_ALIASES: &'static [(&'static str, &'static str)] = &[("css", "selector")];
    type Output = browser::Snapshot;

    async fn run(self, cx: &Context) -> Result<browser::Snapshot> {
        let Self { format, interactive, compact, depth, selector, frame, limit, urls } = self;
        let options = SnapshotOptions { format, interactive, compact, depth, selector, frame, limit, urls };
        let visit = Visit::of(cx)?;
        let mut snapshot = visit.look(cx, || visit.tab.snapshot(&options, false)).await?;
        // A snapshot is for reading, often by a model, so secrets are hidden in the output itself.
        snapshot.text = cx.secrets.mask(&snapshot.text).into_owned();
        snapshot.refs.values_mut().for_each(|element| cx.secrets.mask_json(element));
        Ok(snapshot)
    }
}
