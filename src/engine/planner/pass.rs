//! One pass through a flow. A run makes its own, and one more for each group of unfinished items that came with
//! other inputs, another trigger or a change of their own.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use super::sources::SourceValue;
use crate::store::{ItemId, Wanted};

/// What `memory` holds in each flow, by the flow's name.
pub type Memory = BTreeMap<String, Map<String, Json>>;

/// The key and the value of an element of each enclosing loop, outermost first.
pub type LoopElements = Vec<(String, Json)>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Pass {
    pub turn: Turn,
    /// What the keys of its records start with, and their paths.
    pub key: String,
    pub path: String,
    /// What new items come with. None if a later pass could do nothing for them, as in a flow with no effect.
    pub origin: Option<Origin>,
    /// The ledger's subject for the effects that are for no item.
    pub context: i64,
    /// Which of `inputs` and `trigger` differ from the run's own.
    pub foreign: Vec<String>,
    pub memory: Memory,
    pub cursor: Option<ItemId>,
    pub wanted: Arc<Wanted>,
    /// Where its unfinished items were found: the id of the step, and the loops around it.
    pub places: Vec<(String, LoopElements)>,
    /// Whether the flow has items at all.
    pub has_items: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Turn {
    /// The whole flow, for what is new and for the unfinished items that came with the same.
    #[default]
    Own,
    /// Only what some unfinished items need.
    CatchUp,
    /// As `CatchUp`, to find out whether a destination is back. Digests wait for the run's own pass.
    Probe,
}

/// What an item came with.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// Those that differ from their defaults, so that a default which is corrected holds for waiting items too.
    pub inputs: Map<String, Json>,
    pub trigger: Json,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub loops: LoopElements,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<SourceValue>,
    /// For a cursor, what it read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<Memory>,
}
