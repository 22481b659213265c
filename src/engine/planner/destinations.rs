//! A destination that is down is left alone for the rest of the run. A destination is one step at one server.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::Report;
use super::frame::Frame;
use super::ledger::Address;
use super::lineage::union;
use crate::failure::{Failure, Fault, Trouble};
use crate::flow::Node;
use crate::steps::Role;

/// So many items in a row are not all at fault.
pub const MOST_REFUSALS: usize = 3;

#[derive(Default)]
pub struct Destinations {
    /// By step, then by host.
    states: HashMap<String, BTreeMap<String, State>>,
    /// The servers that have left a doubt, and have not answered since.
    doubted: BTreeSet<String>,
    have_doubts_changed: bool,
}

#[derive(Default)]
struct State {
    /// The subjects that were refused since the last success, each with whether it had been refused alone before.
    refused: BTreeMap<i64, bool>,
    /// The subject and part that found it down. It alone may try again, as a `retry` around it does.
    found_down_by: Option<(i64, String)>,
    cause: String,
}

/// What an attempt is to heed, once it knows its server.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Cautions {
    /// The servers to send nothing to, each with why.
    pub left_alone: BTreeMap<String, String>,
    /// The servers that must answer a `HEAD` first.
    pub doubted: BTreeSet<String>,
}

/// One item's turn at a step that has destinations.
pub struct Visit {
    address: Address,
    subject: i64,
    was_refused: bool,
    was_refused_alone: bool,
    is_digest: bool,
    /// It has never been refused, or longer ago than the others. So the order of a loop starves no item.
    is_due: bool,
    is_effect: bool,
}

impl Cautions {
    pub fn failure(cause: &str) -> Failure {
        Failure::lasting(cause).caused_by(Trouble::LeftAlone)
    }
}

impl Visit {
    /// None for a step that is always tried: one that is for no item, or does no I/O.
    pub fn of(frame: &Frame, node: &Node) -> Option<Self> {
        let concern = &frame.concern;
        let is_effect = matches!(node.role(), Role::Effect | Role::Composite);
        let has_destination =
            node.action().is_some() && (is_effect || (node.role() == Role::Read && concern.is_in_element()));
        (has_destination
            && !concern.subjects.is_empty()
            && frame.enclosure.is_none()
            && !concern.is_call
            && !frame.aside)
            .then(|| {
                let (ledger, address) = (&frame.past.ledger, frame.address());
                // Items whose subject is settled have the same rows, so the first speaks for all.
                let items = concern.subjects.iter().take(if concern.subject.is_some() { 1 } else { usize::MAX });
                let rows = items.flat_map(|item| ledger.within(*item, &address));
                let refusals: Vec<_> = rows.filter(|_| is_effect).filter_map(|(_, row)| row.refusal()).collect();
                let alone = refusals.iter().copied().filter(|(_, subject)| *subject > 0).max();
                let is_digest = concern.subjects.len() > 1;
                let is_due =
                    is_digest || alone.is_none_or(|alone| ledger.is_among_oldest(alone, &address.step, MOST_REFUSALS));
                let (subject, was_refused) = (concern.subject(), !refusals.is_empty());
                Self { address, subject, was_refused, was_refused_alone: alone.is_some(), is_digest, is_due, is_effect }
            })
    }
}

impl Destinations {
    pub fn doubt(&mut self, hosts: Vec<String>) {
        self.doubted.extend(hosts);
    }

    pub fn changed_doubts(&self) -> Option<Vec<String>> {
        self.have_doubts_changed.then(|| self.doubted.iter().cloned().collect())
    }

    pub fn cautions(&self, turn: &Visit) -> Cautions {
        let states = self.states.get(&turn.address.step).into_iter().flatten();
        Cautions {
            left_alone: states
                .filter(|(_, state)| state.holds(turn))
                .map(|(host, state)| (host.clone(), state.cause.clone()))
                .collect(),
            doubted: if turn.is_effect { self.doubted.clone() } else { BTreeSet::new() },
        }
    }

    /// Whether each of these destinations, as items name what they wait for, is being left alone.
    pub fn are_down(&self, names: &str) -> bool {
        let state = |name: &str| name.split_once(' ').and_then(|(step, host)| self.states.get(step)?.get(host));
        names.lines().all(|name| {
            state(name).is_some_and(|state| state.found_down_by.is_some() || state.refused.len() >= MOST_REFUSALS)
        })
    }

    /// Learns from how a turn ended. If the fault is the destination's, the items in `report` wait for it, and are not blamed.
    pub fn learn(&mut self, turn: &Visit, frame: &Frame, report: &mut Report) {
        let Some(host) = report.host.clone() else { return };
        let failure = report.failure().filter(|failure| failure.is_reportable()).cloned();
        let trouble = failure.as_ref().and_then(|failure| failure.trouble);
        if trouble == Some(Trouble::Restored) {
            return;
        }
        let is_doubt =
            report.tally.has_skipped_doubt || failure.as_ref().is_some_and(|failure| failure.fault == Fault::Doubt);
        if turn.is_effect && !host.is_empty() && trouble != Some(Trouble::LeftAlone) {
            self.have_doubts_changed |=
                if is_doubt { self.doubted.insert(host.clone()) } else { self.doubted.remove(&host) };
        }
        let Some(failure) = failure.filter(|failure| failure.fault != Fault::Usage && report.partial.is_none()) else {
            if is_doubt {
                // Skipping doubts must not drain a queue into a server that answers only for its front page.
                let state = self.states.entry(turn.address.step.clone()).or_default().entry(host).or_default();
                state.refused.insert(turn.subject, false);
                state.cause = "the last items were left in doubt".into();
            } else if report.failure().is_none() {
                self.states.get_mut(&turn.address.step).map(|states| states.remove(&host));
            }
            return;
        };
        let state = self.states.entry(turn.address.step.clone()).or_default().entry(host.clone()).or_default();
        let is_down = match trouble {
            _ if is_doubt => false,
            Some(Trouble::LeftAlone) => !state.holds(turn),
            Some(Trouble::NoConnection | Trouble::Busy) => true,
            // A 5xx that one item gets twice may be that item's doing.
            Some(Trouble::Broken) => turn.is_effect && !turn.was_refused,
            Some(Trouble::Unsettled) => failure.fault == Fault::Passing,
            Some(Trouble::SignedOut | Trouble::Restored) | None => false,
        };
        if is_down {
            state.found_down_by = Some((turn.subject, turn.address.part.clone()));
        } else if trouble != Some(Trouble::LeftAlone) && (turn.is_effect || failure.fault == Fault::Passing) {
            // A digest that is refused again is sent in parts, and only those of one item tell about the destination.
            if !(turn.is_digest && turn.was_refused) {
                state.refused.insert(turn.subject, turn.was_refused_alone);
            }
        }
        if trouble != Some(Trouble::LeftAlone) || is_down {
            state.cause = failure.message.lines().next().unwrap_or_default().to_owned();
        }

        report.tally.is_old_news |= turn.was_refused || is_down || trouble == Some(Trouble::LeftAlone);
        // A page that cannot be reached is the item's own trouble, as a dead link is.
        if trouble == Some(Trouble::LeftAlone) || (is_down && turn.is_effect) {
            let tally = &mut report.tally;
            let items = union(tally.failed.drain(..).collect::<Vec<_>>().iter().chain([&frame.items]));
            // Only items that go one by one can be sent ahead to see whether it is back.
            match frame.concern.is_in_element() || frame.concern.subjects.len() == 1 {
                true => tally.held.push((items, format!("{} {host}", turn.address.step))),
                false => tally.unfinished.push(items),
            }
        }
    }
}

impl State {
    fn holds(&self, turn: &Visit) -> bool {
        // Items that were refused before hold up none that is due.
        let refusals = self
            .refused
            .iter()
            .filter(|(subject, was_refused)| **subject != turn.subject && !(turn.is_due && **was_refused));
        let is_other = |(subject, part): &(i64, String)| (*subject, part) != (turn.subject, &turn.address.part);
        self.found_down_by.as_ref().is_some_and(is_other) || refusals.count() >= MOST_REFUSALS
    }
}
