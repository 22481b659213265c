//! `openclaw flow pause` and `flow resume`

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;

use crate::cli::driver::{Driver, Temporal};
use crate::cli::foreground::RunFlags;
use crate::cli::state::known_flow;
use crate::cli::{Exit, output};
use crate::config::Config;
use crate::failure::Result;
use crate::invocation::pasteable;
use crate::platform::shell_quote;

#[derive(clap::Args)]
pub struct Args {
    /// A flow's name or file
    flow: String,
    #[command(flatten)]
    temporal: Temporal,
}

pub async fn main(args: Args, is_paused: bool, config: Arc<Config>) -> Result<Exit> {
    let driver = Driver::open(config, &args.temporal).await?;
    let flow = known_flow(&driver.store, &args.flow)?;
    let has_changed = driver.store.set_paused(flow.clone(), is_paused, driver.clock.millis()).await?;
    output::say(match (is_paused, has_changed) {
        (true, true) => format!("{flow} is paused: no new run starts, and its webhook's requests are kept for later"),
        (true, false) => format!("{flow} is paused already"),
        (false, true) => format!("{flow} is resumed"),
        (false, false) => format!("{flow} is not paused"),
    });
    Ok(Exit::Succeeded)
}

/// Ends a `flow run` of a paused flow. That is no failure, so the system's cron has nothing to report.
pub fn stand_down(flow: &str, since: Timestamp, flags: &RunFlags) -> Exit {
    if !flags.quiet {
        let (since, name) = (output::local_time(since), shell_quote(flow));
        output::note(pasteable(format!(
            "{flow} has been paused since {since}, so nothing was run; to go on: openclaw flow resume {name}"
        )));
    }
    if flags.json {
        output::say_json(
            &json!({"run": null, "flow": flow, "status": "paused", "outputs": null, "error": null, "steps": []}),
        );
    }
    Exit::Succeeded
}
