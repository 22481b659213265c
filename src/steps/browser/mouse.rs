//! Steps that use the mouse.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::commit::{Mark, PANEL_OPTIONS, written_commit};
use super::visit::Submission;
use super::{Visit, action, aimed, check_target, required, shown};
use crate::browser::{self, Button, DialogAnswer, Direction, Modifier, Panel, Target};
use crate::failure::Result;
use crate::steps::{Context, Mistake, Step};

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Dialog {
    Accept,
    Dismiss,
}

pub(super) fn dialog_answer(dialog: Option<Dialog>, text: Option<String>) -> Option<DialogAnswer> {
    Some(DialogAnswer { dismiss: dialog == Some(Dialog::Dismiss), text })
}

aimed! {
    /// Clicks an element once it is visible, enabled, uncovered and at rest.
    pub struct Click {
        /// Text that it shows.
        text,
        /// `true` makes this the block's commit point; `false` says that it changes nothing.
        commit: Option<bool>,
        /// `true` clicks only if the button's panel is closed, and waits until it is open. `false` closes it.
        expanded: Option<bool>,
        /// Something in the panel: clicks only if that is not visible, and waits until it is.
        shows: Option<Target>,
        /// Click twice.
        #[serde(default)]
        double: bool,
        /// `left` (the default), `right` or `middle`.
        button: Option<Button>,
        /// Keys to hold down.
        #[serde(default)]
        modifiers: Vec<Modifier>,
        /// How to answer a dialog that the click opens. Default: `accept`.
        dialog: Option<Dialog>,
        /// What to enter if that dialog is a prompt.
        answer: Option<String>,
    }
}

impl Step for Click {
    action!("click");
    type Output = ();

    fn check(written: &Json) -> Result<(), Mistake> {
        match PANEL_OPTIONS.map(|option| !written[option].is_null()) {
            [true, true] => Err(Mistake::new("shows", "give either `expanded` or `shows`")),
            [true, _] | [_, true] if written_commit(&written["commit"])? == Some(true) => {
                Err(Mistake::new("commit", "a click that may be left out cannot be the commit point"))
            }
            _ => check_target(written),
        }
    }

    fn describe(&self) -> String {
        shown(self.target())
    }

    async fn run(self, cx: &Context) -> Result<()> {
        let (visit, target) = (Visit::of(cx)?, required(self.target())?);
        let dialog = dialog_answer(self.dialog, self.answer);
        let panel = self.expanded.map(Panel::Expanded).or(self.shows.map(Panel::Showing));
        let mark = if panel.is_some() { Mark::Harmless } else { Mark::of(Self::NAME, self.commit, false) };
        let gate = visit.gate(cx, Submission { mark, dialog, subject: target.to_string() });
        let click =
            browser::Click { button: self.button.unwrap_or_default(), double: self.double, modifiers: self.modifiers };
        match &panel {
            Some(panel) => visit.act(cx, || visit.tab.click_for(&target, panel, &click, &gate)).await,
            None => visit.act(cx, || visit.tab.click(&target, &click, &gate)).await,
        }
    }
}

aimed! {
    /// Moves the mouse over an element.
    pub struct Hover {
        /// Text that it shows.
        text,
    }
}

impl Step for Hover {
    action!("hover");
    type Output = ();

    fn check(written: &Json) -> Result<(), Mistake> {
        check_target(written)
    }

    fn describe(&self) -> String {
        shown(self.target())
    }

    async fn run(self, cx: &Context) -> Result<()> {
        let (visit, target) = (Visit::of(cx)?, required(self.target())?);
        visit.act(cx, || visit.tab.hover(&target)).await
    }
}

/// Drags one element onto another.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Drag {
    /// The element to drag.
    from: Target,
    /// The element to drop it on.
    to: Target,
    /// `true` makes the drop the block's commit point.
    commit: Option<bool>,
}

impl Step for Drag {
    action!("drag");
    const OPTION_ALIASES: &'static [(&'static str, &'static str)] = &[("target", "from"), ("source", "from")];
    type Output = ();

    fn describe(&self) -> String {
        format!("{} to {}", self.from, self.to)
    }

    async fn run(self, cx: &Context) -> Result<()> {
        let visit = Visit::of(cx)?;
        let gate = visit.gate(cx, Mark::of(Self::NAME, self.commit, false));
        visit.act(cx, || visit.tab.drag(&self.from, &self.to, &gate)).await
    }
}

aimed! {
    /// Scrolls a target into view, or scrolls the page: `scroll: bottom`, `top`, `down` or `up`.
    pub struct Scroll {
        /// Text that it shows.
        text,
        /// Where to scroll the page, or with a target, the pane that holds it.
        to: Option<Direction>,
        /// How many pixels to scroll down instead; negative is up.
        by: Option<f64>,
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Scrolled {
    /// False if it was already at the end.
    moved: bool,
}

impl Step for Scroll {
    action!("scroll");
    type Output = Scrolled;

    async fn run(self, cx: &Context) -> Result<Scrolled> {
        let (visit, mut target, mut to) = (Visit::of(cx)?, self.target(), self.to);
        if let (Some(Target::Label(word)), None) = (&target, to)
            && let Ok(direction) = serde_json::from_value(word.as_str().into())
        {
            (target, to) = (None, Some(direction));
        }
        let moved = match (&target, to.is_some() || self.by.is_some()) {
            (Some(target), false) => visit.look(cx, || visit.tab.scroll_into_view(target)).await.map(|()| true)?,
            _ => visit.look(cx, || visit.tab.scroll(target.as_ref(), to.unwrap_or(Direction::Down), self.by)).await?,
        };
        Ok(Scrolled { moved })
    }
}
