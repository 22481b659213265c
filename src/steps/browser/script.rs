//! Running JavaScript in the page.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::commit::Mark;
use super::{Visit, action};
use crate::browser::Target;
use crate::failure::Result;
use crate::steps::{Context, Markup, Step};
use crate::syntax::javascript;

/// Runs JavaScript in the page, and gives its result.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Evaluate {
    /// An expression, statements with `return`, or a function.
    #[serde(rename = "fn")]
    script: Markup,
    /// An element, which the function is given first.
    target: Option<Target>,
    /// Values that the function is given.
    #[serde(default)]
    args: Vec<Json>,
    /// `true` makes this the block's commit point; `false` says that it changes nothing.
    commit: Option<bool>,
}

impl Step for Evaluate {
    action!("evaluate");
    const OPTION_ALIASES: &'static [(&'static str, &'static str)] = &[("script", "fn"), ("expression", "fn")];
    type Output = Json;

    async fn run(self, cx: &Context) -> Result<Json> {
        let (visit, source) = (Visit::of(cx)?, javascript::fill(&self.script));
        let gate = visit.gate(cx, Mark::of(Self::NAME, self.commit, false));
        visit.act(cx, || visit.tab.evaluate(&source, self.target.as_ref(), &self.args, &gate)).await
    }
}
