//! Where a step that acts through children keeps the work that they share out, such as a long message.

use super::Task;
use super::frame::Frame;
use crate::store::{Effect, Purpose, StepRecord};
use crate::template::Value;

const KEY: &str = ":draft";

/// A draft is kept under a `once` key like an effect, but it is none.
pub(super) fn is_draft(record: &StepRecord) -> bool {
    record.key.ends_with(KEY)
}

impl Task {
    /// The draft of an earlier try, if the child `first` has, or may have, acted on it.
    pub fn begun_draft(&self, first: &str) -> Option<Value> {
        let frame = self.frame_for_call(None, 0);
        frame.below(&format!(":{first}"), "").earlier(&self.node).filter(|first| first.record.has_touched())?;
        let place = self.place_of_draft();
        let own = place.earlier(&self.node);
        // Since this run left its draft, another may have begun with its own under the same key.
        let of_key = place.once.as_ref().and_then(|once| once.parts.get(&place.key[once.prefix..]));
        let latest = own
            .as_ref()
            .filter(|own| own.is_from_this_execution || own.record.ledger.is_some())
            .or(of_key)
            .or(own.as_ref());
        latest.map(|draft| draft.value.clone())
    }

    /// Notes `draft` for the rest of this execution, and gives the record that keeps it beyond.
    pub fn note_draft(&self, draft: Value, now: i64) -> StepRecord {
        let place = self.place_of_draft();
        // Only the record of an effect is tied to the `once` key.
        let mut record = StepRecord { effect: Effect::None, ..place.record(&self.node, Effect::Idempotent, now) };
        record.ledger.take_if(|row| row.purpose != Purpose::Kept);
        record.succeed(now);
        place.note(&record, draft);
        record
    }

    fn place_of_draft(&self) -> Frame {
        self.frame_for_call(None, 0).below(KEY, "")
    }
}
