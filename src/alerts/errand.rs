//! Alerts without a server: what `flow run` does before and after its run, when the system's cron starts it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use super::look::Viewpoint;
use super::setup::ALERTS;
use super::survey::resolved;
use super::{Alerts, Setup};
use crate::clock::Clock;
use crate::config::Config;
use crate::engine::{Controls, Engine, StopLevel, Summary};
use crate::failure::{Failure, Fault, Result};
use crate::flow::{self, Mistakes, Plan};
use crate::notify::Service;
use crate::store::{Sighting, Store};

/// How often the runs of other flows ask for answers on a flow's behalf. ntfy limits requests.
const POLL_FOR_OTHERS: Duration = Duration::from_secs(60);

pub struct Errand {
    setup: Arc<Setup>,
    /// That of the flow which is run, if one is.
    file: Option<PathBuf>,
    /// Why the store cannot be used, if that has shown.
    outage: Mutex<Option<Failure>>,
    /// What has gone wrong with alerts themselves.
    warnings: Mutex<Vec<Failure>>,
}

impl Errand {
    /// For a run of the flow in `file`. None if alerts are off, or if a person sits at the terminal and has not
    /// asked for them there.
    pub fn for_flow(config: &Arc<Config>, file: &Path, is_at_terminal: bool) -> Option<Self> {
        if is_at_terminal && config.process_env(ALERTS).is_none() {
            return None;
        }
        let whole = PathBuf::from(resolved(file));
        let setup = Setup::read(config, whole.parent()?).ok().filter(Setup::is_on)?;
        Some(Self { file: Some(file.to_owned()), ..Self::for_all(setup) })
    }

    /// For every flow that is watched.
    pub fn for_all(setup: Setup) -> Self {
        let warnings = Mutex::new(setup.mistakes.clone());
        Self { setup: Arc::new(setup), file: None, outage: Mutex::default(), warnings }
    }

    /// Puts the flow under watch.
    pub async fn begin(&self, engine: &Engine, plan: &Plan) {
        let watched = engine.store.watch(&[self.setup.sighting(plan)], engine.clock.millis()).await;
        self.heed(watched);
    }

    /// Acts on the buttons that have been pressed, and finishes the runs that they let go on.
    pub async fn take_answers(&self, engine: &Engine, controls: &Controls) -> Vec<Summary> {
        let alerts = self.alerts(engine);
        // Another flow's run may lack the environment that this one needs.
        let file = self.file.as_deref().map(resolved);
        let buttons = engine.store.buttons().unwrap_or_default();
        if buttons.is_empty() {
            return Vec::new();
        }
        self.collect(&alerts, buttons.iter().any(|button| file.as_ref().is_none_or(|file| *file == button.file))).await;
        let mut summaries = Vec::new();
        for run in self.heed(alerts.decide(file.as_deref()).await).unwrap_or_default() {
            if controls.stop.level() > StopLevel::KeepGoing {
                break;
            }
            match engine.resume(&run, controls.clone()).await {
                Ok(started) => summaries.push(Box::pin(started.finish()).await),
                Err(mistakes) => alerts.note_not_resumed(&run, &mistakes),
            }
        }
        self.heed(engine.store.flush().await);
        summaries
    }

    async fn collect(&self, alerts: &Alerts, is_for_us: bool) {
        let Some(lock) = self.setup.lock_file("answers") else { return };
        let age = lock.metadata().and_then(|file| file.modified()).ok().and_then(|time| time.elapsed().ok());
        if !is_for_us && age.is_some_and(|age| age < POLL_FOR_OTHERS) {
            return;
        }
        let _ = lock.set_modified(SystemTime::now());
        // A second reader would make Telegram hang up on the first.
        let is_only_reader = lock.try_lock().is_ok();
        for channel in &self.setup.channels {
            if is_only_reader || channel.service != Service::Telegram {
                let collected = alerts.collect(channel, false, &mut 0).await;
                self.warnings.lock().extend(collected.err());
            }
        }
    }

    /// Takes in how the run ended, as far as the store does not know that.
    pub async fn ended(&self, engine: &Engine, ended: &Result<Summary, Mistakes>) {
        match ended {
            Ok(summary) => self.heed_store_fault(summary.error.iter()),
            Err(mistakes) => self.note_refusal(&engine.store, mistakes).await,
        }
    }

    /// Sends what is due, and the heartbeat. Gives what has gone wrong with that.
    pub async fn finish(self, engine: &Engine) -> Vec<Failure> {
        let alerts = self.alerts(engine);
        self.look(&alerts).await
    }

    /// As [`Errand::finish`], for a flow that got no engine to run on.
    pub async fn finish_refused(self, mistakes: &Mistakes) -> Vec<Failure> {
        let (clock, file) = (Clock::default(), self.file.clone().unwrap_or_default());
        let store = match Store::open(&self.setup.resources.config) {
            Ok(store) => store,
            Err(cause) => {
                let failures = self.setup.tell_of_store(Some(&cause), clock.millis()).await;
                return [self.warnings.into_inner(), failures].concat();
            }
        };
        let seen = match flow::compile(&file) {
            Ok(plan) => self.setup.sighting(&plan),
            Err(breakage) => {
                let seen = self.setup.broken_sighting(&file, &self.setup.in_brief(&breakage));
                Sighting { is_missing: !file.exists(), ..seen }
            }
        };
        let is_sound = seen.breakage.is_none();
        self.heed(store.watch(&[seen], clock.millis()).await);
        if is_sound {
            self.note_refusal(&store, mistakes).await;
        }
        let alerts = Alerts::new(self.setup.clone(), store, clock);
        self.look(&alerts).await
    }

    async fn look(self, alerts: &Alerts) -> Vec<Failure> {
        let outcome = alerts.look(Viewpoint { outage: self.outage.into_inner(), ..Viewpoint::of_command() }).await;
        let pinged = if outcome.is_all_well { self.setup.ping().await } else { Ok(()) };
        self.warnings.into_inner().into_iter().chain(outcome.failures).chain(pinged.err()).collect()
    }

    async fn note_refusal(&self, store: &Store, mistakes: &Mistakes) {
        self.heed_store_fault(mistakes.0.iter());
        if let Some(file) = self.file.as_ref().filter(|_| self.outage.lock().is_none()) {
            self.heed(store.note_refusal(resolved(file), self.setup.in_brief(mistakes)).await);
        }
    }

    fn heed_store_fault<'f>(&self, mut failures: impl Iterator<Item = &'f Failure>) {
        self.heed(failures.find(|failure| failure.fault == Fault::Store).cloned().map_or(Ok(()), Err));
    }

    /// Any failure of the store's is its outage.
    fn heed<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|failure| *self.outage.lock() = Some(failure)).ok()
    }

    fn alerts(&self, engine: &Engine) -> Alerts {
        Alerts::new(self.setup.clone(), engine.store.clone(), engine.clock.clone())
    }
}
