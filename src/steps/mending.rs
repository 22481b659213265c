//! The narrow door through which a step remembers the elements that it names, and proposes edits of itself.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

/// The help of a failure that leaves a proposal.
pub const SEE_PROPOSAL: &str = "`openclaw flow mend FILE` shows the proposed edit, and `--write` applies it";

/// What the running step knows of its targets or selectors. It chooses a `name` for each, which should hold the
/// written text and the site. Nothing here can fail a step.
pub trait Mending: Send + Sync {
    /// Whether `text` stands in the step as a whole key or value. What a template made is data, and is not mended.
    fn is_written(&self, text: &str) -> bool;
    /// Tells the step from the others of this run.
    fn step(&self) -> String;
    /// The description last remembered under `name`.
    fn recall(&self, name: &str) -> Option<Json>;
    /// Says that `name` has worked as written, which withdraws its proposal. A description that is known costs no write.
    fn remember(&self, name: &str, description: Json);
    /// Keeps a proposal in place of the last one. If the step went on with it, the log and an alert say so.
    fn propose(&self, name: &str, proposal: Proposal);
    /// The descriptions of this step and of those written after it, each with its step.
    fn ahead(&self) -> Vec<(String, Json)>;
    /// As [`Mending::is_written`], for a step that [`Mending::ahead`] gave.
    fn is_written_in(&self, step: &str, text: &str) -> bool;
    /// As [`Mending::propose`], for a step that [`Mending::ahead`] gave, and that has not run.
    fn propose_ahead(&self, step: &str, name: &str, proposal: Proposal);
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    pub edits: Vec<Edit>,
    /// What has changed, and why the edits are thought right, as one lower-case clause.
    pub reason: String,
    /// The identity was beyond doubt, so the step went on.
    pub went_on: bool,
    /// A PNG among the run's files.
    pub screenshot: Option<PathBuf>,
}

/// In this step, replace one written text by another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    /// The key whose value, or element of a list, is meant. Without it: the step's short form or `target`, else a
    /// key such as those of `fill`, else any value.
    pub under: Option<String>,
    pub old: String,
    pub new: Json,
}
