//! `openclaw flow next`

use std::path::PathBuf;

use jiff::Timestamp;

use crate::cli::period::read_time;
use crate::cli::{Exit, output};
use crate::failure::{Failure, Result};
use crate::flow;

#[derive(clap::Args)]
pub struct Args {
    file: PathBuf,
    /// List the times after this one; without an offset it is read in the flow's zone [default: now]
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// How many times to list
    #[arg(short = 'n', long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(..=1_000_000))]
    count: u32,
    /// Print a list of RFC 3339 times in UTC
    #[arg(long)]
    json: bool,
}

pub fn main(args: &Args) -> Result<Exit> {
    let plan = match flow::compile(&args.file) {
        Ok(plan) => plan,
        Err(mistakes) => return Ok(output::refuse(&mistakes)),
    };
    let schedule = plan.triggers.schedule.as_ref().ok_or_else(|| {
        Failure::usage(format!("{} has no schedule", plan.source.name)).help("add `on: { cron: \"0 8 * * *\" }`")
    })?;
    let from =
        args.from.as_deref().map_or_else(|| Ok(Timestamp::now()), |text| read_time("--from", text, &schedule.zone))?;
    let slots: Vec<_> = schedule.after(from).take(args.count as usize).collect();
    if args.json {
        output::say_json(&slots);
    } else {
        output::note(format_args!("{}: {} ({})", plan.name, schedule.in_words(), schedule.zone_name()));
        for slot in slots {
            output::say(slot.to_zoned_datetime(schedule.zone.clone()).strftime("%a %Y-%m-%d %H:%M:%S %:z"));
        }
    }
    Ok(Exit::Succeeded)
}
