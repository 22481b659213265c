//! `openclaw flow …`

mod detach;
mod list;
mod mend;
mod next;
mod pause;
mod rehearse;
mod run;
mod test;
mod validate;
mod write;

use std::sync::Arc;

use clap::Subcommand;

use super::Exit;
use crate::config::Config;
use crate::failure::Result;

#[derive(Subcommand)]
pub enum FlowCommand {
    /// Run a flow: progress on stderr, outputs on stdout
    Run(run::Args),
    /// Check flows without running them
    Validate(validate::Args),
    /// Run flows' offline tests
    Test(test::Args),
    /// Show or apply the edits that runs have proposed after a site changed
    Mend(mend::Args),
    /// Start a flow from a template
    New(write::NewArgs),
    /// Show the order of a flow's steps
    Graph(write::GraphArgs),
    /// Print the JSON Schema of flow files, for editors
    Schema(write::SchemaArgs),
    /// List the flows in a folder, with their schedules and last results
    List(list::Args),
    /// Show when a flow's schedule fires next
    Next(next::Args),
    /// Start no new run of a flow until it is resumed
    Pause(pause::Args),
    /// Let a paused flow run again
    Resume(pause::Args),
}

pub async fn main(command: FlowCommand, config: Arc<Config>) -> Result<Exit> {
    match command {
        FlowCommand::Run(args) => run::main(args, config).await,
        FlowCommand::List(args) => list::main(args, config).await,
        FlowCommand::Next(args) => next::main(&args),
        FlowCommand::Pause(args) => pause::main(args, true, config).await,
        FlowCommand::Resume(args) => pause::main(args, false, config).await,
        FlowCommand::Test(args) => test::main(args, &config).await,
        FlowCommand::Mend(args) => mend::main(args, config).await,
        FlowCommand::New(args) => write::new(args),
        FlowCommand::Graph(args) => Ok(write::graph(&args)),
        FlowCommand::Schema(args) => Ok(write::schema(&args)),
        FlowCommand::Validate(args) => Ok(validate::main(&args, &config)),
    }
}
