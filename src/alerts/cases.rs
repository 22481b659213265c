//! The life of each trouble, and what each recipient is due to hear of it. No I/O and no clock.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::survey::Survey;
use super::trouble::{Kind, Trouble};
use super::{DAY, HOUR};
use crate::store::RunSeq;

/// The time from each message about a trouble to the next. The last one repeats.
const REMINDERS: [i64; 5] = [HOUR, 4 * HOUR, DAY, 3 * DAY, 7 * DAY];
/// A trouble that comes back sooner than this is counted, and one that flaps must stay away for this long.
const CALM: i64 = 6 * HOUR;
/// With this start it counts as flapping.
const FLAPPING: u32 = 3;
/// A recipient that has not been reached for this long is no longer owed the end of a trouble.
const LONGEST_DEBT: i64 = 30 * DAY;

#[derive(Debug, Clone, Default)]
pub struct Cases(pub BTreeMap<String, Case>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Case {
    pub trouble: Trouble,
    pub since: i64,
    /// When it was first found gone. One that flaps is not over by that.
    pub gone_at: Option<i64>,
    pub is_over: bool,
    /// How often it has started with no calm in between.
    starts: u32,
    /// By channel.
    told: BTreeMap<String, Told>,
    /// The channels that are still to hear that it is over.
    end_owed_to: BTreeSet<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Told {
    pub at: i64,
    pub times: usize,
    pub had_buttons: bool,
}

/// Why a trouble is in a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Occasion {
    New,
    /// It was one of too many questions to get buttons, and now it is its turn.
    Next,
    Reminder,
    /// It came and went while the channel could not be reached.
    Missed,
    Over,
}

impl Told {
    pub fn is_due_again(&self, now: i64) -> bool {
        now - self.at >= REMINDERS[self.times.clamp(1, REMINDERS.len()) - 1]
    }
}

impl Case {
    pub fn new(trouble: Trouble, since: i64) -> Self {
        let (told, end_owed_to) = Default::default();
        Self { trouble, since, gone_at: None, is_over: false, starts: 1, told, end_owed_to }
    }

    pub fn is_flapping(&self) -> bool {
        self.starts >= FLAPPING
    }

    pub fn is_question(&self) -> bool {
        self.trouble.kind.answers().is_some()
    }

    /// The oldest comes first.
    fn rank(&self) -> (i64, &str, &str) {
        (self.since, &self.trouble.subject, &self.trouble.detail)
    }

    /// Takes in that the trouble is there. Gives whether that changes more than its words.
    fn found(&mut self, trouble: Trouble, now: i64) -> bool {
        let (is_back, has_turned) = (self.gone_at.is_some(), !self.is_over && trouble.kind != self.trouble.kind);
        let has_changed = is_back || has_turned || trouble.run != self.trouble.run;
        if self.is_over {
            let was_calm = self.is_question() || self.gone_at.is_some_and(|gone_at| now - gone_at >= CALM);
            self.starts = if was_calm { 1 } else { self.starts + 1 };
            // Whoever has not heard of its end need not hear that it is back.
            let unaware = std::mem::take(&mut self.end_owed_to);
            self.told.retain(|channel, _| unaware.contains(channel) && trouble.kind == self.trouble.kind);
            self.since = now;
        } else if has_turned && !self.is_flapping() {
            self.starts += 1;
            self.told.clear();
        }
        (self.trouble, self.gone_at, self.is_over) = (trouble, None, false);
        has_changed
    }

    /// Takes in that the trouble is not there. Gives whether that changes anything.
    fn not_found(&mut self, survey: &Survey, channels: &[&str], now: i64) -> bool {
        let is_news = self.gone_at.is_none();
        let gone_at = *self.gone_at.get_or_insert(now);
        let is_unwatched = self.trouble.file.as_ref().is_some_and(|file| !survey.files.contains(file));
        if self.is_over || (self.is_flapping() && now - gone_at < CALM && !is_unwatched) {
            return is_news;
        }
        if is_unwatched {
            self.trouble.relief = format!("{} has been removed", self.trouble.subject);
        } else if self.trouble.is_ended_by_pause(&survey.paused) {
            self.trouble.relief = format!("{} is paused", self.trouble.subject);
        }
        self.is_over = true;
        if self.trouble.kind != Kind::Notice {
            self.end_owed_to = self.told.keys().cloned().chain(channels.iter().map(|id| (*id).to_owned())).collect();
        }
        true
    }

    fn is_done_with(&self, now: i64) -> bool {
        let kept_for = match self.trouble.kind {
            _ if !self.end_owed_to.is_empty() => LONGEST_DEBT,
            Kind::Doubt | Kind::Approval | Kind::Notice => 0,
            _ => CALM,
        };
        self.is_over && self.gone_at.is_some_and(|gone_at| now - gone_at >= kept_for)
    }

    fn occasion(&self, channel: &str, now: i64) -> Option<Occasion> {
        match self.told.get(channel) {
            _ if self.is_over && !self.end_owed_to.contains(channel) => None,
            Some(_) if self.is_over => Some(Occasion::Over),
            None if self.is_over => Some(Occasion::Missed),
            None => Some(Occasion::New),
            Some(_) if self.gone_at.is_some() || self.trouble.kind == Kind::Notice => None,
            Some(told) => told.is_due_again(now).then_some(Occasion::Reminder),
        }
    }

    pub fn note_told(&mut self, channel: &str, has_buttons: bool, now: i64) {
        if self.is_over {
            self.end_owed_to.remove(channel);
            return;
        }
        let told = self.told.entry(channel.to_owned()).or_insert(Told { at: now, times: 0, had_buttons: false });
        *told = Told { at: now, times: told.times + 1, had_buttons: told.had_buttons || has_buttons };
    }
}

impl Cases {
    pub fn is_open(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(|case| !case.is_over)
    }

    /// The run of each question that is open.
    pub fn questions(&self) -> HashMap<&str, RunSeq> {
        let open = self.0.iter().filter(|(_, case)| !case.is_over);
        open.filter_map(|(key, case)| Some((key.as_str(), case.trouble.run?))).collect()
    }

    /// A question for a person, or a notice, is no fault.
    pub fn is_all_well(&self) -> bool {
        self.0.values().all(|case| case.gone_at.is_some() || matches!(case.trouble.kind, Kind::Approval | Kind::Notice))
    }

    /// Brings the cases in line with `survey`. Gives whether more than their words has changed.
    pub fn follow(&mut self, survey: &Survey, channels: &[&str], now: i64) -> bool {
        let mut has_changed = false;
        for (key, case) in &mut self.0 {
            has_changed |= match survey.troubles.get(key) {
                Some(trouble) => case.found(trouble.clone(), now),
                None => case.not_found(survey, channels, now),
            };
            // A clock that was far ahead must not put off what is due for years.
            let times = case.told.values_mut().map(|told| &mut told.at).chain(&mut case.gone_at);
            for time in times.filter(|time| **time > now + HOUR) {
                (*time, has_changed) = (now, true);
            }
        }
        let count = self.0.len();
        self.0.retain(|_, case| !case.is_done_with(now));
        has_changed |= self.0.len() != count;
        for (key, trouble) in &survey.troubles {
            if !self.0.contains_key(key) {
                self.0.insert(key.clone(), Case::new(trouble.clone(), now));
                has_changed = true;
            }
        }
        has_changed
    }

    /// The keys of the cases that `channel` is to hear of now, the most urgent first.
    pub fn due(&self, channel: &str, takes_buttons: bool, now: i64) -> Vec<(String, Occasion)> {
        let occasion = |(key, case): (&String, &Case)| Some((key.clone(), case.occasion(channel, now)?));
        let mut due: Vec<(String, Occasion)> = self.0.iter().filter_map(occasion).collect();
        let is_answered =
            |(key, occasion): &(String, Occasion)| *occasion == Occasion::Over && self.0[key].is_question();
        if takes_buttons && due.iter().any(is_answered) {
            let lacks_buttons = |case: &Case| {
                let told = case.told.get(channel).filter(|_| case.is_question() && !case.is_over);
                told.is_some_and(|told| !told.had_buttons && !told.is_due_again(now))
            };
            let next = self.0.iter().filter(|(_, case)| lacks_buttons(case)).min_by_key(|(_, case)| case.rank());
            due.extend(next.map(|(key, _)| (key.clone(), Occasion::Next)));
        }
        due.sort_by_key(|(key, occasion)| {
            let case = &self.0[key];
            (case.is_over || !case.is_question(), *occasion, case.rank())
        });
        due
    }
}
