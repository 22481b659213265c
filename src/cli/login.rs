//! `openclaw login`

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Map;

use super::driver::{Driver, Temporal};
use super::{Exit, output};
use crate::config::Config;
use crate::engine::LoginRequest;
use crate::failure::{Result, printable};
use crate::flow::{self, Mistakes};

#[derive(clap::Args)]
pub struct Args {
    /// The flow that declares the session
    flow: PathBuf,
    /// Its name under `sessions`
    session: String,
    /// Consent on another device, by entering a code
    #[arg(long)]
    device: bool,
    /// Set an input that the session uses
    #[arg(short, long = "input", value_name = "NAME=VALUE")]
    input: Vec<String>,
    /// Let the sign-in reach this private host
    #[arg(long = "allow-host", value_name = "HOST")]
    allow_hosts: Vec<String>,
    #[command(flatten)]
    temporal: Temporal,
}

pub async fn main(args: Args, config: Arc<Config>) -> Result<Exit> {
    Ok(log_in(args, config).await.map_or_else(|mistakes| output::refuse(&mistakes), |()| Exit::Succeeded))
}

async fn log_in(args: Args, config: Arc<Config>) -> Result<(), Mistakes> {
    let request = LoginRequest {
        plan: flow::compile(&args.flow)?,
        session: args.session.clone(),
        inputs: super::with_typed_inputs(Map::new(), &args.input)?,
        allow_hosts: args.allow_hosts,
        by_device: args.device,
    };
    let tell = |line: String| output::note(printable(&line));
    Driver::open(config, &args.temporal).await?.log_in(request, &tell).await?;
    output::say(format_args!("signed in to `{}`", args.session));
    Ok(())
}
