//! How a step ended, and what that means for the items around it.

use super::Entry;
use super::frame::Frame;
use super::lineage::{Lineage, sorted, union, without};
use crate::failure::{Failure, Fault, Result, Trouble};
use crate::store::{ItemId, Items, StepRecord, StepStatus};
use crate::template::Value;

pub struct Report {
    pub end: End,
    pub lineage: Lineage,
    pub tally: Tally,
    /// The step's record, while how it ended is still to be written.
    pub record: Option<Box<StepRecord>>,
    /// If it has failed for some items only, its output for the others.
    pub partial: Option<Value>,
    /// For a loop, `errors.ID`: the items whose failure was tolerated.
    pub item_errors: Option<Value>,
    /// When it passed a point of no return, if what came of that is still to be settled.
    pub committed_at: Option<i64>,
    /// The server that its attempt was for: empty if that is not known, none if no attempt was made.
    pub host: Option<String>,
    /// How it ended is in an earlier record, or in several, so it needs no new one.
    pub is_on_record: bool,
}

pub enum End {
    Done(Value),
    Skipped,
    /// All of its items wait, because of a step above it.
    NotReached,
    /// It failed, and `on_error: continue` lets the flow go on.
    Tolerated(Failure),
    Stopped(Failure),
}

/// What happened to items in a step and in all the steps inside it.
#[derive(Default)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub struct Tally {
    /// The items that were handed out, and the proposals of `remember`.
    pub created: Vec<ItemId>,
    pub proposed: Vec<ItemId>,
    /// Unfinished items that `limit` had no room for.
    pub held_back: Vec<ItemId>,
    /// A step failed for these, and the fault may be theirs.
    pub failed: Vec<Items>,
    pub doubted: Vec<Items>,
    /// These wait for the destination with this name, which is down.
    pub held: Vec<(Items, String)>,
    /// Some step for these did not get to run.
    pub unfinished: Vec<Items>,
    pub left_out: Vec<Items>,
    pub rejected: Vec<Items>,
    /// These go no further in this pass.
    pub stopped: Vec<Items>,
    /// These are in a file that was written for the steps below.
    pub in_files: Vec<Items>,
    /// The failure is no item's own, so nothing else goes on either.
    pub stops_all: bool,
    /// The failure was to be expected: it has happened before, or its destination is being left alone.
    pub is_old_news: bool,
    pub tolerated: u32,
    /// Some effect was done in this pass.
    pub has_acted: bool,
    /// Some effect was found done in the ledger.
    pub has_acted_before: bool,
    /// Some effect is not done, and `on_error: continue` let that pass.
    pub has_given_up: bool,
    /// `if_in_doubt: skip` has counted a doubt as done.
    pub has_skipped_doubt: bool,
    /// Some step waits for a person's approval.
    pub is_waiting: bool,
    /// From an attempt: what the ledger has of the items that it handed out.
    pub entries: Vec<Entry>,
    /// From an attempt that has succeeded: the failure of some items among its nested steps.
    pub failure: Option<Failure>,
}

impl Report {
    pub fn new(end: End) -> Self {
        Self {
            end,
            lineage: Lineage::default(),
            tally: Tally::default(),
            record: None,
            partial: None,
            item_errors: None,
            committed_at: None,
            host: None,
            is_on_record: false,
        }
    }

    pub fn failure(&self) -> Option<&Failure> {
        match &self.end {
            End::Stopped(failure) => Some(failure),
            _ => None,
        }
    }

    pub fn status(&self) -> StepStatus {
        match &self.end {
            End::Done(_) => StepStatus::Succeeded,
            End::Skipped => StepStatus::Skipped,
            End::NotReached => StepStatus::NotRun,
            End::Tolerated(_) => StepStatus::Failed,
            End::Stopped(failure) => status_of(failure),
        }
    }

    /// Its output, if it has one for any of its items.
    pub fn value(&self) -> Option<Value> {
        match &self.end {
            End::Done(value) => Some(value.clone()),
            _ => self.partial.clone(),
        }
    }

    /// Sets the output of a step that has got to its end, with or without failures of some items.
    pub fn give(&mut self, value: Value) {
        match self.failure() {
            Some(_) => self.partial = Some(value),
            None => self.end = End::Done(value),
        }
    }

    /// Takes in what a step inside this one did. The gravest failure stands for all.
    pub fn absorb(&mut self, inner: Self) {
        self.tally.add(inner.tally);
        self.committed_at = self.committed_at.max(inner.committed_at);
        self.lineage.absorb(&inner.lineage);
        if let End::Stopped(failure) = inner.end
            && self.failure().is_none_or(|known| gravity(known) < gravity(&failure))
        {
            self.end = End::Stopped(failure);
        }
    }

    /// Whether it has failed, or is in doubt, only for some items, so that all else may go on.
    pub fn is_isolated(&self) -> bool {
        self.failure().is_some_and(Failure::is_reportable) && !self.tally.stops_all && !self.tally.is_waiting
    }

    /// Whether nothing new should start beside it. Doubt and waiting hold up only what depends on them.
    pub fn halts_others(&self) -> bool {
        let is_grave = |failure: &Failure| !matches!(failure.fault, Fault::Doubt | Fault::Waiting | Fault::Rejected);
        self.failure().is_some_and(|failure| is_grave(failure) && (self.tally.stops_all || !failure.is_ordinary()))
    }

    /// Whether all of `subjects`, and there are some, go no further.
    pub fn has_stopped(&self, subjects: &Items) -> bool {
        !subjects.is_empty() && without(subjects, &union(&self.tally.stopped)).is_empty()
    }
}

impl End {
    pub fn into_result(self) -> Result<Value> {
        match self {
            Self::Done(value) => Ok(value),
            Self::Skipped | Self::NotReached | Self::Tolerated(_) => Ok(Value::from(())),
            Self::Stopped(failure) => Err(failure),
        }
    }
}

impl Tally {
    pub fn add(&mut self, mut other: Self) {
        self.created.append(&mut other.created);
        self.proposed.append(&mut other.proposed);
        self.held_back.append(&mut other.held_back);
        self.failed.append(&mut other.failed);
        self.doubted.append(&mut other.doubted);
        self.held.append(&mut other.held);
        self.unfinished.append(&mut other.unfinished);
        self.left_out.append(&mut other.left_out);
        self.rejected.append(&mut other.rejected);
        self.stopped.append(&mut other.stopped);
        self.in_files.append(&mut other.in_files);
        self.stops_all |= other.stops_all;
        self.is_old_news |= other.is_old_news;
        self.tolerated += other.tolerated;
        self.has_acted |= other.has_acted;
        self.has_acted_before |= other.has_acted_before;
        self.has_given_up |= other.has_given_up;
        self.has_skipped_doubt |= other.has_skipped_doubt;
        self.is_waiting |= other.is_waiting;
        self.failure = self.failure.take().or(other.failure);
    }

    /// Counts a step's `failure` for the items of its frame, and for those that it reserved itself.
    pub(super) fn blame(&mut self, failure: &Failure, frame: &Frame, is_effect: bool) {
        let all = self.with_created(&frame.items);
        match failure.fault {
            Fault::Rejected => self.rejected.push(self.with_created(&frame.concern.subjects)),
            Fault::Doubt => self.doubted.push(all),
            _ if failure.is_ordinary() && failure.trouble != Some(Trouble::LeftAlone) => self.failed.push(all),
            _ => self.unfinished.push(all),
        }
        self.is_waiting |= failure.fault == Fault::Waiting;
        // A read of a whole list, such as a check, speaks for the flow.
        self.stop(frame, is_effect || !failure.is_reportable());
    }

    /// Notes that the frame's items go no further. Outside a loop over them, all else goes on only if `may_isolate`.
    pub(super) fn stop(&mut self, frame: &Frame, may_isolate: bool) {
        let subjects = &frame.concern.subjects;
        self.stops_all |=
            subjects.is_empty() || frame.is_for_cursor() || !(may_isolate || frame.concern.is_in_element());
        self.stopped.push(subjects.clone());
    }

    /// Takes back what counts against `items`, since their failure has been made good.
    pub(super) fn forgive(&mut self, items: &Items) {
        let held = self.held.iter_mut().map(|(items, _)| items);
        for set in [&mut self.failed, &mut self.unfinished, &mut self.stopped].into_iter().flatten().chain(held) {
            *set = without(set, items);
        }
        self.stops_all = false;
    }

    /// All that it leaves unfinished, for whatever reason.
    pub fn not_finished(&self) -> Items {
        union(
            self.failed
                .iter()
                .chain(&self.doubted)
                .chain(&self.unfinished)
                .chain(self.held.iter().map(|(items, _)| items)),
        )
    }

    pub fn with_created(&self, items: &Items) -> Items {
        union([items, &sorted([&self.created[..], &self.proposed].concat())])
    }
}

pub fn status_of(failure: &Failure) -> StepStatus {
    match failure.fault {
        Fault::Doubt => StepStatus::InDoubt,
        Fault::Waiting => StepStatus::Waiting,
        Fault::Rejected => StepStatus::Rejected,
        Fault::Interrupted => StepStatus::Interrupted,
        Fault::Lasting | Fault::Passing | Fault::Usage | Fault::Assertion | Fault::Store => StepStatus::Failed,
    }
}

fn gravity(failure: &Failure) -> u8 {
    match failure.fault {
        Fault::Rejected => 0,
        Fault::Waiting => 1,
        // Inside `verify` this one means "not done", which no other failure beside it may hide behind.
        Fault::Assertion => 2,
        _ if failure.trouble == Some(Trouble::LeftAlone) => 3,
        _ if failure.trouble == Some(Trouble::Unsettled) => 5,
        Fault::Lasting | Fault::Passing | Fault::Usage => 4,
        Fault::Doubt => 5,
        Fault::Interrupted => 6,
        Fault::Store => 7,
    }
}
