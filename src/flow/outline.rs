//! The steps that the ledger knows, each described so that it can be recognised after an edit.

use serde_json::Value as Json;

use super::{Block, Body, Node, Plan};
use crate::steps::Role;
use crate::store::StepOutline;

/// What follows a step's key in the keys of its `fallback` steps, and of its `on_failure` steps.
pub const FALLBACK: &str = "!fallback";
pub const ON_FAILURE: &str = "!on_failure";

impl Plan {
    pub fn outline(&self) -> Vec<StepOutline> {
        let mut steps = Vec::new();
        outline_block(&self.steps, &StepOutline::default(), false, &mut steps);
        steps
    }
}

fn outline_block(block: &Block, outer: &StepOutline, is_kept: bool, steps: &mut Vec<StepOutline>) {
    for node in &block.nodes {
        let is_kept = is_kept || node.traits.feeds_approval || node.traits.feeds_cursor;
        let mut step = below(outer, &node.key, &node.label);
        step.kind = node.kind_name().into();
        step.is_effect = node.is_effect && node.role() != Role::Pause;
        add_features(&mut step, &node.written);

        let called = if let Body::Flow(subflow) = &node.body { Some(&subflow.plan.steps) } else { None };
        node.inner().iter().chain(called).for_each(|inner| outline_block(inner, &step, is_kept, steps));
        for (key, handler) in [(FALLBACK, &node.fallback), (ON_FAILURE, &node.on_failure)] {
            let mut place = StepOutline { features: outer.features.clone(), ..below(&step, key, &key[1..]) };
            place.add_feature(key);
            handler.iter().for_each(|handler| outline_block(handler, &place, false, steps));
        }
        if has_rows(node, is_kept) {
            steps.push(step);
        }
    }
}

fn has_rows(node: &Node, is_kept: bool) -> bool {
    match node.action() {
        Some(action) if action.role != Role::Read || action.kind.asks_model || is_kept || node.traits.reads_memory => {
            true
        }
        // A loop keeps its list, and in a browser each of its rounds may be a commit.
        _ => node.each.is_some(),
    }
}

fn below(outer: &StepOutline, key: &str, label: &str) -> StepOutline {
    let join = |outer: &str, inner: &str| if outer.is_empty() { inner.to_owned() } else { format!("{outer}/{inner}") };
    StepOutline {
        path: join(&outer.path, key),
        label: join(&outer.label, label),
        features: outer.features.clone(),
        ..StepOutline::default()
    }
}

fn add_features(step: &mut StepOutline, written: &Json) {
    match written {
        Json::Object(fields) => fields.values().for_each(|field| add_features(step, field)),
        Json::Array(values) => values.iter().for_each(|value| add_features(step, value)),
        Json::String(text) => text.split_whitespace().for_each(|word| step.add_feature(word)),
        other => step.add_feature(&other.to_string()),
    }
}
