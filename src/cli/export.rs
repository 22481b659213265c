//! Handing out the flow of a recording: `browser record`, `browser export` and `runs export`.

use std::path::PathBuf;

use clap::Args;
use serde::Deserialize;

use super::Exit;
use super::output::{note, say};
use crate::authoring::recorded_flow;
use crate::browser::recording::{Act, Entry, Recording};
use crate::engine::Engine;
use crate::failure::{Failure, Result};
use crate::steps::Step;
use crate::steps::agent::Agent;
use crate::steps::browser::BrowserCommand;
use crate::store::{StepStatus, StepView};

#[derive(Args)]
pub struct FlowFile {
    /// The file to write. Default: standard output
    #[arg(long, short, visible_alias = "output")]
    out: Option<PathBuf>,
}

impl FlowFile {
    pub fn check_unused(&self) -> Result<()> {
        match self.out.as_ref().filter(|file| file.exists()) {
            Some(file) => Err(Failure::usage(format!("{} exists already", file.display())).help("name another file")),
            None => Ok(()),
        }
    }

    pub fn write(&self, recording: &Recording, origin: &str) -> Result<()> {
        if !recording.entries.iter().any(|entry| matches!(entry, Entry::Did(_))) {
            return Err(Failure::lasting("nothing has been done in the browser, so there is no flow to write"));
        }
        let flow = recorded_flow(recording, origin);
        let Some(file) = &self.out else {
            say(flow.trim_end());
            return Ok(());
        };
        let written = std::path::absolute(file).and_then(|path| crate::formats::disk::replace(&path, flow.as_bytes()));
        // What a person has just done is not lost to a folder that cannot be written.
        written
            .inspect_err(|_| say(&flow))
            .map_err(|error| Failure::lasting(format!("cannot write {}: {error}", file.display())))?;
        note(format_args!("wrote {}", file.display()));
        Ok(())
    }
}

#[derive(Args)]
pub struct ExportArgs {
    /// The run's id, or the start of it
    run: String,
    /// The `agent` step, if several used the browser
    step: Option<String>,
    #[command(flatten)]
    file: FlowFile,
}

pub fn run(engine: &Engine, args: &ExportArgs) -> Result<Exit> {
    args.file.check_unused()?;
    let run = engine.store.run(&args.run)?;
    let steps = engine.store.steps_in_full(&run)?;
    let agent = browsing_agent(&steps, args.step.as_deref()).map_err(|it| it.within(format_args!("run {}", run.id)))?;
    let mut recording = Recording::default();
    for call in calls_of(agent, &steps).filter(|call| call.status == StepStatus::Succeeded) {
        if call.kind != BrowserCommand::NAME {
            note(format_args!("left out, as it is no browser call: {} {}", call.kind, call.what));
            continue;
        }
        match call.output.as_ref().and_then(|output| Recording::deserialize(&output["recording"]).ok()) {
            Some(part) => recording = Recording { entries: [recording.entries, part.entries].concat(), ..part },
            // A person said that it was done, or it was made by a release that noted no targets.
            None => recording.entries.push(Act::unwritable(&call.what).into()),
        }
    }
    args.file.write(&recording, &format!("Exported from the step `{}` of run {}.", agent.path, run.id))?;
    Ok(Exit::Succeeded)
}

/// What an agent's tools ran, in order. Each is two levels below it, inside the record of its call.
fn calls_of<'s>(agent: &StepView, steps: &'s [StepView]) -> impl Iterator<Item = &'s StepView> + use<'s> {
    let prefix = format!("{}/", agent.path);
    steps.iter().filter(move |step| step.path.strip_prefix(&prefix).is_some_and(|rest| rest.matches('/').count() == 1))
}

fn browsing_agent<'s>(steps: &'s [StepView], wanted: Option<&str>) -> Result<&'s StepView> {
    let browses = |agent: &&StepView| calls_of(agent, steps).any(|call| call.kind == BrowserCommand::NAME);
    let is_wanted = |step: &&StepView| step.kind == Agent::NAME && wanted.is_none_or(|path| step.path == path);
    let agents: Vec<_> = steps.iter().filter(is_wanted).filter(browses).collect();
    match (agents.as_slice(), wanted) {
        ([agent], _) if agent.status == StepStatus::Succeeded => Ok(agent),
        ([agent], _) => Err(Failure::usage(format!("the step `{}` has not succeeded", agent.path))),
        ([], Some(path)) => Err(Failure::usage(format!("`{path}` is no `agent` step that used the browser"))),
        ([], None) => Err(Failure::usage("no `agent` step used the browser")),
        (several, _) => {
            let paths: Vec<_> = several.iter().take(10).map(|agent| agent.path.as_str()).collect();
            Err(Failure::usage("several `agent` steps used the browser")
                .help(format!("name one: {}", paths.join(", "))))
        }
    }
}
