//! `openclaw runs doubts`: the doubts of all runs, and one answer for many.

use crate::cli::driver::Driver;
use crate::cli::state::known_flow;
use crate::cli::{Exit, output, summary};
use crate::failure::{Failure, Result};
use crate::invocation::pasteable;
use crate::store::Doubt;

#[derive(clap::Args)]
pub struct Args {
    /// Only these, by the ids that the list shows
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Only those of this flow
    #[arg(long)]
    flow: Option<String>,
    /// Only those in this step
    #[arg(long, value_name = "ID")]
    step: Option<String>,
    /// They happened: never do them again
    #[arg(long, group = "outcome")]
    done: bool,
    /// They did not happen: do them in the next run
    #[arg(long, group = "outcome")]
    not_done: bool,
    /// With an answer and no ids: all that would be listed
    #[arg(long, requires = "outcome", conflicts_with = "ids")]
    all: bool,
    #[arg(long, conflicts_with = "outcome")]
    json: bool,
}

pub async fn main(driver: &Driver, args: Args) -> Result<Exit> {
    let flow = args.flow.map(|flow| known_flow(&driver.store, &flow)).transpose()?;
    let mut doubts = driver.store.doubts(flow.as_deref())?;
    doubts.retain(|doubt| args.step.as_deref().is_none_or(|step| doubt.is_in(step)));
    if let Some(id) = args.ids.iter().find(|id| doubts.iter().all(|doubt| short_id(doubt) != **id)) {
        return Err(Failure::usage(format!("no doubt has the id `{id}`; it may have been answered or tried again"))
            .help("nothing was decided; see `openclaw runs doubts`"));
    }
    doubts.retain(|doubt| args.ids.is_empty() || args.ids.contains(&short_id(doubt)));
    if args.json {
        let with_id = |doubt: &Doubt| {
            let mut whole = serde_json::json!(doubt);
            whole["id"] = short_id(doubt).into();
            whole
        };
        output::say_json(&doubts.iter().map(with_id).collect::<Vec<_>>());
    } else if doubts.is_empty() {
        output::note("nothing is in doubt");
    } else if !args.done && !args.not_done {
        output::table(["ID", "FLOW", "RUN", "STEP", "SENT", "ITEM", "WHAT"], doubts.iter().map(row));
        output::note("to answer, add `--done` or `--not-done`, and some of these ids or `--all`");
    } else if args.ids.is_empty() && !args.all {
        let message = format!("{} in doubt", summary::count(doubts.len(), "effect is", "effects are"));
        return Err(Failure::usage(message).help("name the ids that `openclaw runs doubts` lists, or add `--all`"));
    } else {
        resolve(driver, doubts, args.done).await?;
    }
    Ok(Exit::Succeeded)
}

async fn resolve(driver: &Driver, doubts: Vec<Doubt>, has_happened: bool) -> Result<()> {
    let effects = summary::count(doubts.len(), "effect is", "effects are");
    let attempts = doubts.into_iter().map(|doubt| (doubt.seq, doubt.step.attempt)).collect();
    let ready = driver.store.resolve_all(attempts, has_happened, driver.clock.millis()).await?;
    output::say(format_args!("{effects} resolved as {}", if has_happened { "done" } else { "not done" }));
    ready.iter().for_each(|run| output::say(pasteable(format!("to go on: openclaw runs resume {}", run.id))));
    Ok(())
}

/// It names one sending in one run, so an answer cannot land on a later one.
fn short_id(doubt: &Doubt) -> String {
    let hash = xxhash_rust::xxh3::xxh3_64(format!("{} {}", doubt.run, doubt.step.attempt).as_bytes());
    format!("{:010x}", hash >> 24)
}

fn row(doubt: &Doubt) -> [String; 7] {
    let Doubt { run, flow, step, .. } = doubt;
    let item = step.item.as_deref().unwrap_or_default().to_owned();
    [
        short_id(doubt),
        flow.clone(),
        run.clone(),
        step.path.clone(),
        output::local_time(step.since),
        item,
        step.what.clone(),
    ]
}
