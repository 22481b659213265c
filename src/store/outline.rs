//! Recognising a flow's steps after an edit, so that the ledger's rows still belong to them.

use std::collections::{BTreeSet, HashMap};

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::ledger::{self, DELIVERED};
use super::records::AsJson;
use super::{Attempted, Connection, ItemId, execute, rows, value};
use crate::failure::Failure;
use crate::platform::shell_quote;

/// An address says more about which step this is than any other word does.
const WEIGHT_OF_AN_ADDRESS: u8 = 8;

/// A step that may have rows in the ledger.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct StepOutline {
    /// Its key, after those of the steps around it.
    pub path: String,
    /// The same, as people know it.
    pub label: String,
    pub kind: String,
    pub is_effect: bool,
    /// Hashes of the words that are written in it, and in the steps around it.
    pub features: BTreeSet<u32>,
}

/// A step as the store last saw it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Known {
    /// What the ledger calls it: the path that it first had.
    pub name: String,
    pub step: StepOutline,
    /// The label of the step that `state move` has said it is now.
    pub becomes: Option<String>,
}

impl StepOutline {
    pub fn add_feature(&mut self, word: &str) {
        let weight = if word.contains("://") { WEIGHT_OF_AN_ADDRESS } else { 1 };
        self.features
            .extend((0..weight).map(|seed| xxhash_rust::xxh3::xxh3_64_with_seed(word.as_bytes(), seed.into()) as u32));
    }

    /// Its id, or else a hash of its content.
    fn own_key(&self) -> Option<&str> {
        self.path.rsplit('/').next()
    }

    /// From 0 to 1, if the two could be one step.
    fn likeness(&self, other: &Self) -> Option<f64> {
        let shared = self.features.intersection(&other.features).count();
        let all = self.features.len() + other.features.len() - shared;
        (self.kind == other.kind && self.is_effect == other.is_effect).then(|| shared as f64 / all.max(1) as f64)
    }
}

/// How alike an old and a new step are, by ever weaker evidence.
const TESTS: [fn(&Known, &StepOutline) -> Option<f64>; 4] = [
    |old, new| (old.becomes.as_ref() == Some(&new.label)).then_some(1.0),
    |old, new| (old.step.path == new.path).then_some(1.0),
    |old, new| old.step.likeness(new).filter(|_| old.step.own_key() == new.own_key()),
    |old, new| old.step.likeness(new),
];

/// Matches the flow's steps with those that it had. Gives the names that differ from the steps' paths.
pub(super) fn reconcile(db: &Connection, flow: &str, steps: &[StepOutline]) -> Attempted<HashMap<String, String>> {
    let before = load(db, flow)?;
    let mut names: Vec<Option<String>> = vec![None; steps.len()];
    let mut gone = before.clone();
    if before.len() >= steps.len()
        && before.iter().zip(steps).all(|(old, new)| old.step == *new && old.becomes.is_none())
    {
        names = gone.drain(..steps.len()).map(|old| Some(old.name)).collect();
    }
    for test in TESTS {
        while let Some((old, new)) = best_pair(&gone, steps, &names, test) {
            names[new] = Some(gone.remove(old).name);
        }
    }
    let added: Vec<&StepOutline> = steps
        .iter()
        .zip(&names)
        .filter(|(step, name)| name.is_none() && step.is_effect)
        .map(|(step, _)| step)
        .collect();
    // A step that has gone may come back, so it is remembered while an unfinished item has been through it.
    let mut dormant = Vec::new();
    for old in gone {
        if has_sent_unfinished(db, flow, &old.name)? {
            dormant.push(old);
        }
    }
    if let Some(old) = dormant.first().filter(|_| !added.is_empty()) {
        return Err(unmatched(flow, old, &added).into());
    }

    let mut after: Vec<Known> = Vec::with_capacity(steps.len());
    for (step, name) in steps.iter().zip(names) {
        let is_free = |name: &String| before.iter().all(|old| old.name != *name);
        let name = name.or_else(|| (0..).map(|marks| step.path.clone() + &"'".repeat(marks)).find(is_free));
        after.push(Known { name: name.unwrap_or_default(), step: step.clone(), becomes: None });
    }
    let renamed = after
        .iter()
        .filter(|known| known.name != known.step.path)
        .map(|known| (known.step.path.clone(), known.name.clone()))
        .collect();
    after.extend(dormant);
    if after != before {
        save(db, flow, &after)?;
    }
    Ok(renamed)
}

/// An old and an unnamed new step, each of which is more like the other than like any third.
fn best_pair(
    old: &[Known],
    new: &[StepOutline],
    names: &[Option<String>],
    test: fn(&Known, &StepOutline) -> Option<f64>,
) -> Option<(usize, usize)> {
    fn clear_best(scores: impl Iterator<Item = (usize, Option<f64>)>) -> Option<usize> {
        let mut scores: Vec<(usize, f64)> = scores.filter_map(|(index, score)| Some((index, score?))).collect();
        scores.sort_by(|one, other| other.1.total_cmp(&one.1));
        scores.first().filter(|best| scores.get(1).is_none_or(|next| next.1 < best.1)).map(|best| best.0)
    }
    old.iter().enumerate().find_map(|(index, known)| {
        let best = clear_best(
            new.iter().enumerate().filter(|(at, _)| names[*at].is_none()).map(|(at, step)| (at, test(known, step))),
        )?;
        (clear_best(old.iter().enumerate().map(|(at, other)| (at, test(other, &new[best]))))? == index)
            .then_some((index, best))
    })
}

fn has_sent_unfinished(db: &Connection, flow: &str, name: &str) -> Attempted<bool> {
    let items: Vec<ItemId> =
        rows(db, "SELECT id FROM items WHERE flow = ? AND state <> 'seen' ORDER BY id", [flow], |row| row.get(0))?;
    let condition = format!("{DELIVERED} AND step = '{}'", name.replace('\'', "''"));
    Ok(!ledger::having(db, &items, &condition)?.is_empty())
}

fn unmatched(flow: &str, old: &Known, added: &[&StepOutline]) -> Failure {
    let name = |label: &str| shell_quote(&format!("{flow}/{label}"));
    let message = format!(
        "the step `{}` has sent items that are not finished, and it is not clear which step it is now",
        old.step.label
    );
    let moves: Vec<String> =
        added.iter().map(|new| format!("openclaw state move {} {}", name(&old.step.label), name(&new.label))).collect();
    Failure::usage(message).help(format!(
        "say which step takes its place, and so skips those items:\n{}\nor put it back until they are finished, which `openclaw state list` shows",
        moves.join("\n")
    ))
}

/// Notes that the step which was labelled `old` is now `new`. False if there was no such step.
pub(super) fn relabel(db: &Connection, flow: &str, old: &str, new: &str) -> Attempted<bool> {
    let mut known = load(db, flow)?;
    let Some(step) = known.iter_mut().rfind(|known| known.step.label == old) else { return Ok(false) };
    step.becomes = Some(new.to_owned());
    save(db, flow, &known).map(|()| true)
}

pub(super) fn load(db: &Connection, flow: &str) -> Attempted<Vec<Known>> {
    Ok(value::<AsJson<_>>(db, "SELECT steps FROM outlines WHERE flow = ?", [flow])?
        .map(|steps| steps.0)
        .unwrap_or_default())
}

pub(super) fn save(db: &Connection, flow: &str, steps: &[Known]) -> Attempted<()> {
    let sql =
        "INSERT INTO outlines (flow, steps) VALUES (?, ?) ON CONFLICT (flow) DO UPDATE SET steps = excluded.steps";
    execute(db, sql, params![flow, AsJson(steps)]).map(drop)
}
