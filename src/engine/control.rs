//! What the caller of a run decides and sees: settings, stopping, and progress.

use std::sync::Arc;

use tokio::sync::watch;

use super::StandIn;
use crate::failure::{Failure, Fault};
use crate::steps::Verbosity;
use crate::store::{Run, StepRecord};

#[derive(Clone, Default)]
pub struct Controls {
    /// Added to the flow's `allow_hosts`.
    pub allow_hosts: Vec<String>,
    pub no_cache: bool,
    pub stop: Stop,
    pub observer: Option<Arc<dyn Observer>>,
    pub stand_in: Option<Arc<dyn StandIn>>,
}

/// Is told what a run does, as it does it. Nothing that it is told holds a secret.
pub trait Observer: Send + Sync {
    fn notice(&self, progress: Progress<'_>);
}

pub enum Progress<'a> {
    RunBegan {
        run: &'a Run,
        resumed: bool,
    },
    /// A step has begun, committed or ended.
    Step(&'a StepRecord),
    Loop {
        path: &'a str,
        items: usize,
    },
    /// One item of the loop at `path` has ended.
    Item {
        path: &'a str,
    },
    Log {
        path: &'a str,
        verbosity: Verbosity,
        line: &'a str,
    },
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "temporal", derive(serde::Serialize, serde::Deserialize))]
pub enum StopLevel {
    #[default]
    KeepGoing,
    /// Start nothing new, and let the effects that are under way end.
    Drain,
    /// Stop everything now. The run can be resumed.
    Interrupt,
    /// Stop everything now, for good.
    Cancel,
}

/// Tells runs to stop. Clones are one switch.
#[derive(Clone, Default)]
pub struct Stop(watch::Sender<StopLevel>);

impl Stop {
    pub fn request(&self, level: StopLevel) {
        self.0.send_modify(|current| *current = level.max(*current));
    }

    pub fn level(&self) -> StopLevel {
        *self.0.borrow()
    }

    /// Resolves once `level`, or a sterner one, has been requested.
    pub async fn reaches(&self, level: StopLevel) {
        let _ = self.0.subscribe().wait_for(|current| *current >= level).await;
    }

    pub(super) fn failure(&self) -> Failure {
        self.level().failure()
    }
}

impl StopLevel {
    pub(crate) fn failure(self) -> Failure {
        let message = if self == Self::Cancel { "the run was cancelled" } else { "the run was interrupted" };
        Failure::new(Fault::Interrupted, message)
    }
}
