//! `openclaw state …`: what flows remember between runs.

use std::path::{Path, PathBuf};

use clap::Subcommand;

use super::driver::Driver;
use super::summary::count;
use super::{Exit, output};
use crate::failure::{Failure, Result, printable, suggest};
use crate::flow;
use crate::store::{MemorySummary, Selection, Store};

#[derive(Subcommand)]
pub enum StateCommand {
    /// Show each memory, and the items that are unfinished, parked or in doubt, and why
    List {
        /// A flow's name or file, or NAME/STEP
        flow: Option<String>,
        /// List the settled keys too
        #[arg(long)]
        keys: bool,
        #[arg(long)]
        json: bool,
    },
    /// Forget a memory, or one key, so that its items count as new and are sent again
    Forget(Chosen),
    /// End unfinished and parked items: they count as seen, and nothing more is sent for them
    Drop {
        #[command(flatten)]
        chosen: Chosen,
        /// Only the items that this step has sent
        #[arg(long, value_name = "STEP")]
        sent_by: Option<String>,
    },
    /// Hand parked items out again
    Retry(Chosen),
    /// After `key` has changed, count all that the source lists next as seen
    Rekey(Chosen),
    /// Give a memory to a renamed flow or step, to an edited scope, or to another file with the flow's name
    #[command(group = clap::ArgGroup::new("target").required(true))]
    Move {
        /// NAME or NAME/STEP
        from: String,
        /// NAME or NAME/STEP
        #[arg(group = "target")]
        to: Option<String>,
        #[arg(long, group = "target")]
        file: Option<PathBuf>,
        /// The scope that the step's memory has now; empty if it has none
        #[arg(long, requires = "to_scope", allow_hyphen_values = true)]
        scope: Option<String>,
        /// The scope that it is to have
        #[arg(long, group = "target", requires = "scope", value_name = "SCOPE", allow_hyphen_values = true)]
        to_scope: Option<String>,
    },
}

#[derive(clap::Args)]
pub struct Chosen {
    /// A flow's name or file, or NAME/STEP
    flow: String,
    /// Only this step's memory
    step: Option<String>,
    /// Only this scope
    #[arg(long)]
    scope: Option<String>,
    /// Only this key
    #[arg(long)]
    key: Option<String>,
}

pub async fn main(command: StateCommand, driver: Driver) -> Result<Exit> {
    driver.reap().await?;
    let store = &driver.store;
    match command {
        StateCommand::List { flow, keys, json } => {
            let memories = store.memories(&flow.as_deref().map(selection).unwrap_or_default(), keys)?;
            if json { output::say_json(&memories) } else { list(&memories) }
        }
        StateCommand::Forget(chosen) => {
            output::say(format_args!("forgot {}", count(store.forget(chosen.into()).await?, "key", "keys")))
        }
        StateCommand::Drop { chosen, sent_by } => {
            let items = count(store.drop_items(chosen.into(), sent_by, driver.clock.millis()).await?, "item", "items");
            output::say(format_args!("dropped {items}, for which nothing more is sent"));
        }
        StateCommand::Retry(chosen) => {
            output::say(format_args!(
                "{} for the next run",
                count(store.retry_parked(chosen.into()).await?, "item is back", "items are back")
            ));
        }
        StateCommand::Rekey(chosen) => {
            store.rekey(chosen.into()).await?;
            output::say("all that the source lists in the next run counts as seen");
        }
        StateCommand::Move { from, file: Some(file), .. } => {
            let file = file
                .canonicalize()
                .map_err(|error| Failure::usage(format!("cannot read {}: {error}", file.display())))?;
            store.move_to_file(from.clone(), file.to_string_lossy().into_owned()).await?;
            output::say(format_args!("the memory of `{from}` now belongs to {}", file.display()));
        }
        StateCommand::Move { from, scope: Some(old), to_scope: Some(new), .. } => {
            let Selection { flow: Some(flow), step: Some(step), .. } = selection(&from) else {
                return Err(Failure::usage("a scope belongs to a step, so name that as NAME/STEP"));
            };
            store.move_scope(flow, step, old.clone(), new.clone()).await?;
            output::say(format_args!("the memory of `{from}` for the scope `{old}` now belongs to the scope `{new}`"));
        }
        StateCommand::Move { from, to, .. } => {
            let to = to.unwrap_or_default();
            let (old, new) = (selection(&from), selection(&to));
            if old.step.is_some() != new.step.is_some() {
                return Err(Failure::usage("name two flows, or two steps as NAME/STEP"));
            }
            output::say(match store.move_memory(old, new).await? {
                true => format!("the memory of `{from}` now belongs to `{to}`"),
                false => format!("`{to}` takes the place of `{from}`, and skips the items that it has sent"),
            });
        }
    }
    Ok(Exit::Succeeded)
}

impl From<Chosen> for Selection {
    fn from(chosen: Chosen) -> Self {
        let named = selection(&chosen.flow);
        Self { flow: named.flow, step: chosen.step.or(named.step), scope: chosen.scope, key: chosen.key }
    }
}

/// The name of the flow that a file holds, or a name that the store knows.
pub fn known_flow(store: &Store, text: &str) -> Result<String> {
    let (path, names) = (Path::new(text), store.flow_names()?);
    if names.iter().any(|name| name == text) {
        return Ok(text.to_owned());
    } else if let Some(plan) = path.extension().and_then(|_| flow::compile(path).ok()) {
        return Ok(plan.name.clone());
    }
    let help = suggest(text, names.iter().map(String::as_str));
    Err(Failure::usage(format!("no flow `{text}` has run, and that is no valid flow's file"))
        .help(help.unwrap_or_else(|| "see `openclaw flow list`".into())))
}

pub fn selection(text: &str) -> Selection {
    let path = Path::new(text);
    let (flow, step) = match (path.extension().and_then(|_| flow::compile(path).ok()), text.split_once('/')) {
        (Some(plan), _) => (plan.name.clone(), None),
        (None, Some((flow, step))) => (flow.to_owned(), Some(step.to_owned())),
        (None, None) => (text.to_owned(), None),
    };
    Selection { flow: Some(flow), step, ..Selection::default() }
}

fn list(memories: &[MemorySummary]) {
    if memories.is_empty() {
        return output::note("no memory");
    }
    let row = |memory: &MemorySummary| {
        [memory.flow.clone(), memory.step.clone(), memory.kind.clone(), memory.scope.clone(), memory.keys.to_string()]
    };
    output::table(["FLOW", "STEP", "KIND", "SCOPE", "KEYS"], memories.iter().map(row));
    let items = memories.iter().flat_map(|memory| memory.items.iter().map(move |item| (memory, item)));
    let rows: Vec<_> = items
        .map(|(memory, item)| {
            let since = item.since.map(output::local_time).unwrap_or_default();
            let (name, key) = match memory.step.as_str() {
                "" if item.key == "cursor" => (memory.flow.clone(), "cursor (what was read since the last `remember`)"),
                "" => (memory.flow.clone(), item.key.as_str()),
                step => (format!("{}/{step}", memory.flow), item.key.as_str()),
            };
            [
                name,
                item.state.clone(),
                item.run.clone().unwrap_or_default(),
                since,
                key.to_owned(),
                item.wait.as_ref().and_then(|wait| wait.step.clone()).unwrap_or_default(),
                item.wait.as_ref().map(|wait| printable(&wait.reason).to_string()).unwrap_or_default(),
            ]
        })
        .collect();
    if !rows.is_empty() {
        output::say("");
        output::table(["MEMORY", "STATE", "RUN", "SINCE", "KEY", "WAITS AT", "WHY"], rows);
    }
}
