//! `flow run --detach`: the same command again, in a process that outlives this one and its terminal.

use std::io::{self, BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::json;

use crate::cli::{Exit, output};
use crate::engine::Started;
use crate::failure::{Failure, Result};
use crate::invocation::pasteable;
use crate::platform;

/// Returns once the run is on record, or has been refused.
pub fn launch(json: bool) -> Result<Exit> {
    let failure = |error: io::Error| Failure::lasting(format!("cannot start the run in the background: {error}"));
    let mut command = Command::new(std::env::current_exe().map_err(failure)?);
    command
        .args(std::env::args_os().skip(1))
        .arg("--in-background")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = platform::detach(&mut command).spawn().map_err(failure)?;
    let first_line =
        child.stdout.take().and_then(|stdout| BufReader::new(stdout).lines().next()).transpose().map_err(failure)?;
    let Some((run, flow)) = first_line.as_deref().and_then(|line| line.split_once(' ')) else {
        let ended = child.wait_with_output().map_err(failure)?;
        output::note(String::from_utf8_lossy(&ended.stderr).trim_end());
        // A paused flow starts no run, and that is no failure.
        let known = [Exit::Succeeded, Exit::Invalid].into_iter().find(|exit| ended.status.code() == Some(*exit as i32));
        return Ok(known.unwrap_or(Exit::Failed));
    };
    Ok(report(run, flow, json))
}

pub fn report(run: &str, flow: &str, json: bool) -> Exit {
    if json {
        output::say_json(
            &json!({"run": run, "flow": flow, "status": "running", "outputs": null, "error": null, "steps": []}),
        );
    } else {
        output::say(run);
        output::note(pasteable(format!("running in the background; to follow it: openclaw runs logs -f {run}")));
    }
    Exit::Succeeded
}

/// The background process's answer to [`launch`].
pub fn announce(started: &Started) {
    output::say(format_args!("{} {}", started.run.id, started.run.flow));
}
