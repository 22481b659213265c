//! A run's progress on stderr. A terminal also shows what is running, with a bar for each loop.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use parking_lot::Mutex;

use super::output;
use crate::duration;
use crate::engine::{Observer, Progress};
use crate::failure::printable;
use crate::steps::Verbosity;
use crate::store::{StepRecord, StepStatus};

const MOST_LIVE_LINES: usize = 12;
const WIDEST_DETAIL: usize = 200;
const TICK: Duration = Duration::from_millis(100);

pub struct Display {
    verbose: u8,
    quiet: bool,
    styled: bool,
    live: Option<Live>,
}

struct Live {
    area: MultiProgress,
    lines: Mutex<HashMap<String, ProgressBar>>,
}

impl Display {
    pub fn new(verbose: u8, quiet: bool) -> Self {
        let live = (std::io::stderr().is_terminal() && !quiet)
            .then(|| Live { area: MultiProgress::new(), lines: Mutex::default() });
        Self { verbose, quiet, styled: output::styled(), live }
    }

    pub fn clear(&self) {
        if let Some(live) = &self.live {
            live.lines.lock().drain().for_each(|(_, line)| line.finish_and_clear());
        }
    }

    fn print(&self, line: String) {
        match &self.live {
            Some(live) => live.area.suspend(|| output::note(line)),
            None => output::note(line),
        }
    }

    fn step(&self, record: &StepRecord) {
        if record.shown_path() != record.path {
            return;
        }
        let in_loop = record.path.contains('[');
        let Some(ended_at) = record.ended_at else {
            self.live.iter().filter(|_| !in_loop).for_each(|live| live.begin(record));
            return;
        };
        self.live.iter().for_each(|live| live.end(&record.path));
        let is_own_failure = record.error.as_ref().is_some_and(|error| error.step.as_ref() == Some(&record.path));
        let is_notable = record.tolerated || is_own_failure;
        // A check in `verify` that is false only means "not yet".
        let is_detail = (in_loop && !is_notable) || record.key.contains("/!verify/");
        if (self.quiet && !record.tolerated) || (is_detail && self.verbose == 0) {
            return;
        }
        let detail = match &record.error {
            Some(error) if record.tolerated || (in_loop && is_own_failure) => &error.message,
            _ => &record.what,
        };
        let took = Duration::from_millis((ended_at - record.started_at).max(0) as u64);
        self.print(step_line(record.status, &record.path, &record.kind, detail, Some(took), self.styled));
    }
}

impl Observer for Display {
    fn notice(&self, progress: Progress<'_>) {
        match progress {
            Progress::RunBegan { run, resumed } if !self.quiet => {
                self.print(format!("{} {} of {}", if resumed { "resuming run" } else { "run" }, run.id, run.flow));
            }
            Progress::Step(record) => self.step(record),
            Progress::Loop { path, items } => self.live.iter().for_each(|live| live.count(path, items)),
            Progress::Item { path } => {
                self.live.iter().for_each(|live| live.lines.lock().get(path).iter().for_each(|bar| bar.inc(1)))
            }
            Progress::Log { path, verbosity, line }
                if verbosity as u8 <= self.verbose && !(self.quiet && verbosity == Verbosity::Always) =>
            {
                self.print(log_line(path, line));
            }
            Progress::RunBegan { .. } | Progress::Log { .. } => {}
        }
    }
}

impl Live {
    fn begin(&self, record: &StepRecord) {
        let mut lines = self.lines.lock();
        if lines.len() < MOST_LIVE_LINES && !lines.contains_key(&record.path) {
            let line = self.area.add(
                ProgressBar::new_spinner()
                    .with_style(style("  {spinner:.cyan} {prefix}  {wide_msg:.dim} {elapsed:.dim}")),
            );
            line.set_prefix(record.path.clone());
            line.set_message(one_line(&format!("{} {}", record.kind, record.what)));
            line.enable_steady_tick(TICK);
            lines.insert(record.path.clone(), line);
        }
    }

    fn count(&self, path: &str, items: usize) {
        if let Some(line) = self.lines.lock().get(path) {
            line.set_length(items as u64);
            line.set_style(
                style("  {spinner:.cyan} {prefix}  {bar:30.cyan/dim} {pos}/{len} {elapsed:.dim}").progress_chars("━╸─"),
            );
        }
    }

    fn end(&self, path: &str) {
        if let Some(line) = self.lines.lock().remove(path) {
            line.finish_and_clear();
            self.area.remove(&line);
        }
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner())
}

/// One step on one line: a coloured mark for a terminal, a word for a pipe.
pub fn step_line(
    status: StepStatus,
    path: &str,
    kind: &str,
    detail: &str,
    took: Option<Duration>,
    styled: bool,
) -> String {
    let (mark, colour, word) = match status {
        StepStatus::Succeeded => ('✓', 32, "ok"),
        StepStatus::Failed => ('✗', 31, "failed"),
        StepStatus::Skipped => ('-', 2, "skipped"),
        StepStatus::InDoubt => ('?', 33, "in doubt"),
        other => ('•', 33, other.name()),
    };
    let took =
        took.filter(|took| !took.is_zero()).map(|took| format!(" ({})", duration::show(took))).unwrap_or_default();
    let rest = format!("{}{took}", one_line(&format!("{kind} {detail}")));
    match (styled, status) {
        (false, _) => format!("  {word:<8} {path}  {rest}"),
        (true, StepStatus::Succeeded | StepStatus::Failed) => {
            format!("  \x1b[{colour}m{mark}\x1b[0m {path}  \x1b[2m{rest}\x1b[0m")
        }
        (true, _) => format!("  \x1b[{colour}m{mark}\x1b[0m {path}  \x1b[2m{word}: {rest}\x1b[0m"),
    }
}

pub fn log_line(path: &str, line: &str) -> String {
    format!("    {path}: {}", printable(line).replace('\n', "\n      "))
}

fn one_line(text: &str) -> String {
    let line = printable(text.lines().next().unwrap_or_default());
    let end = line.floor_char_boundary(WIDEST_DETAIL);
    format!("{}{}", line[..end].trim_end(), if end < line.len() { "…" } else { "" })
}
