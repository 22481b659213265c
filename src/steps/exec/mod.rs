//! The `exec` step.

mod approval;
mod network;

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use tokio::process::Command;

use super::{Context, FilePath, Markup, Mistake, Placement, Resources, Role, Step, Verbosity, is_template};
use crate::config::Config;
use crate::failure::{Failure, Result};
use crate::platform::process::{SHELL, fatal_signal, relayed_signal};
use crate::policy::Elevation;
use crate::policy::allowlist::Invocation;
use crate::policy::approvals::Author;
use crate::process::{Finished, Supervisor, keep_basic_env, shell};
use crate::syntax::command;
use crate::web::Request;

/// Runs a program or a shell script. It fails unless the exit code is 0.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Exec {
    /// A list is a program and its arguments, which no shell sees. Text is a script for `sh`, which
    /// stops at the first command that fails, and may hold no template: pass values to it in `env`.
    run: Run,
    /// Variables to add to the environment.
    #[serde(default)]
    env: BTreeMap<String, String>,
    /// What the program reads. A list or a map is sent as JSON.
    stdin: Option<Input>,
    /// The folder to run in. Default: the flow file's.
    cwd: Option<FilePath>,
    /// Run outside the agent's sandbox, where the settings allow it. `full` also skips approvals.
    elevated: Option<Elevated>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "`elevated` must be true, false, off, on, ask or full")]
pub(super) enum Elevated {
    Switch(bool),
    Level(Elevation),
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "`run` must be a script, or a list of a program and its arguments")]
enum Run {
    Script(String),
    Argv(Vec<Markup>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum Input {
    Text(Markup),
    List(Vec<Json>),
    Map(serde_json::Map<String, Json>),
}

#[derive(Serialize, JsonSchema)]
pub struct Output {
    /// All that the program printed, with its last newline.
    stdout: String,
    stderr: String,
    /// The exit code.
    code: i32,
    /// `stdout` parsed, if it is JSON. Otherwise null.
    json: Json,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Settings {
    #[serde(alias = "timeoutSec")]
    timeout_seconds: Option<u32>,
}

impl Step for Exec {
    const NAME: &'static str = "exec";
    const RUNS_PROGRAM: bool = true;
    const OPTION_ALIASES: &'static [(&'static str, &'static str)] = &[("command", "run"), ("workdir", "cwd")];
    const COMMITS_ITSELF: bool = true;
    type Output = Output;

    fn reads_files(_: &Json) -> bool {
        true
    }

    fn role(_: &Json) -> Role {
        Role::Effect
    }

    fn check(written: &Json) -> Result<(), Mistake> {
        let has_template = match &written["run"] {
            Json::String(script) if script.trim().is_empty() => return Err(Mistake::new("run", NOTHING_TO_RUN)),
            Json::Array(argv) if argv.is_empty() => return Err(Mistake::new("run", NOTHING_TO_RUN)),
            Json::String(script) => takes_data(script),
            Json::Array(argv) => {
                let argv: Vec<_> = argv.iter().map(|word| word.as_str().unwrap_or_default()).collect();
                command::scripts(&argv, written["stdin"].as_str()).into_iter().any(takes_data)
            }
            _ => false,
        };
        if has_template {
            return Err(Mistake { option: "run", failure: command::template_in_script() });
        }
        Ok(())
    }

    fn destination(options: &Json, _: &Resources) -> Option<Request> {
        network::address_in(options)
    }

    fn timeout(&self, config: &Config) -> Option<Duration> {
        let settings: Settings = config.section("tools.exec").unwrap_or_default();
        Some(Duration::from_secs(settings.timeout_seconds.unwrap_or(1800).into()))
    }

    fn describe(&self) -> String {
        match &self.run {
            Run::Argv(argv) => shell::join(&argv.iter().map(|word| &word.text).collect::<Vec<_>>()),
            Run::Script(script) => match script.trim().split_once('\n') {
                Some((first, _)) => format!("{first} …"),
                None => script.trim().to_owned(),
            },
        }
    }

    async fn run(self, cx: &Context) -> Result<Output> {
        self.execute(Author::Person, cx).await
    }
}

/// A command that a model wrote.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct ModelExec(Exec);

impl Step for ModelExec {
    const NAME: &'static str = "model_exec";
    const OPTION_ALIASES: &'static [(&'static str, &'static str)] = Exec::OPTION_ALIASES;
    const PLACEMENT: Placement = Placement::Internal;
    const COMMITS_ITSELF: bool = true;
    type Output = Output;

    fn role(_: &Json) -> Role {
        Role::Effect
    }

    fn timeout(&self, config: &Config) -> Option<Duration> {
        self.0.timeout(config)
    }

    fn describe(&self) -> String {
        self.0.describe()
    }

    async fn run(self, cx: &Context) -> Result<Output> {
        self.0.execute(Author::Model, cx).await
    }
}

const NOTHING_TO_RUN: &str = "`run` names no command";

impl Exec {
    async fn execute(mut self, author: Author, cx: &Context) -> Result<Output> {
        let (words, input) = command::fill(&self.run.argv(), self.stdin.take().map(Input::into_text).as_ref())?;
        let argv: Vec<_> = words.iter().map(String::as_str).collect();
        let (program, arguments) = argv.split_first().ok_or_else(|| Failure::usage(NOTHING_TO_RUN))?;
        if let Some(name) = self.env.keys().find(|name| name.is_empty() || name.contains('=')) {
            return Err(Failure::usage(format!("`{name}` cannot be the name of a variable in `env`")));
        }
        let policy = cx.policy()?;
        let elevation = policy.elevation(self.elevated.map(Elevated::level))?;
        let sandbox = policy.sandbox().filter(|_| elevation == Elevation::Off);
        let dir = match (&self.cwd, &sandbox) {
            (Some(cwd), _) => cx.dir.join(&cwd.0),
            (None, Some(sandbox)) => sandbox.start_dir(&cx.dir),
            (None, None) => cx.dir.clone(),
        };
        let invocation = Invocation { argv: &argv, env: &self.env, dir: &dir };
        approval::obtain(&invocation, input.as_deref(), author, elevation, cx)?;
        cx.hide_dotenvs_in(&invocation);
        let mut command = match &sandbox {
            Some(sandbox) => sandbox.command(&cx.config, &argv, &self.env, &dir)?,
            None => {
                let mut command = Command::new(program);
                if author == Author::Model {
                    keep_basic_env(&mut command, &cx.config);
                }
                command.args(arguments).envs(&self.env).current_dir(&dir);
                command
            }
        };
        if elevation != Elevation::Off {
            cx.log(Verbosity::Always, format!("elevated: {}", self.describe()));
        }
        let supervisor = cx.shared(|| Ok(Supervisor::default()))?;
        cx.commit().await?;
        let finished = supervisor.run(&mut command, input.as_deref().map(str::as_bytes)).await?;
        cx.hide_printed(&finished.stdout);
        cx.hide_printed(&finished.stderr);
        if !finished.status.success() {
            let is_wrapped = sandbox.is_some() || !command::scripts(&argv, None).is_empty();
            return Err(self.run.failure(&finished, &invocation, is_wrapped, cx));
        }
        let json = crate::json::parse(&finished.stdout).unwrap_or_default();
        Ok(Output { stdout: finished.stdout, stderr: finished.stderr, code: 0, json })
    }
}

impl Elevated {
    pub(super) fn level(self) -> Elevation {
        match self {
            Self::Switch(true) => Elevation::On,
            Self::Switch(false) => Elevation::Off,
            Self::Level(level) => level,
        }
    }
}

impl Run {
    fn argv(&self) -> Vec<Markup> {
        match self {
            Self::Script(script) => [SHELL, "-ec", script].map(|word| Markup::written(word.into())).into(),
            Self::Argv(argv) => argv.clone(),
        }
    }

    /// A command that reports its own failure is not done. One that was cut short, or lost a reply, may be anywhere.
    fn failure(&self, finished: &Finished, invocation: &Invocation, is_wrapped: bool, cx: &Context) -> Failure {
        let subject = match self {
            Self::Script(_) => "the script".to_owned(),
            Self::Argv(argv) => format!("`{}`", argv[0].text),
        };
        let said = if finished.stderr.trim().is_empty() { &finished.stdout } else { &finished.stderr };
        // Masked first, since the cut could leave the end of a secret that is no longer recognised.
        let said = tail(&cx.secrets.mask(said));
        let status = finished.status;
        match fatal_signal(status).or(relayed_signal(status).filter(|_| is_wrapped)) {
            Some(signal) => Failure::lasting(format!("{subject} was killed by signal {signal}{said}")),
            None => {
                let code = status.code().unwrap_or_default();
                let failure = Failure::lasting(format!("{subject} exited with code {code}{said}"));
                network::judge(failure, code, invocation.argv, invocation.dir)
            }
        }
    }
}

impl Input {
    fn into_text(self) -> Markup {
        match self {
            Self::Text(text) => text,
            Self::List(items) => Markup::written(format!("{}\n", Json::from(items))),
            Self::Map(fields) => Markup::written(format!("{}\n", Json::from(fields))),
        }
    }
}

/// Whether a script holds a template, other than `raw` blocks that protect literal braces.
fn takes_data(script: &str) -> bool {
    match script.split_once("{% raw %}") {
        None => is_template(script),
        Some((before, rest)) => {
            // The block may end at a tag that is spaced another way, so any other tag in it counts.
            let (raw, after) = rest.split_once("{% endraw %}").unwrap_or((rest, ""));
            is_template(before) || raw.contains("endraw") || takes_data(after)
        }
    }
}

/// The last lines of `text`, each after a newline.
fn tail(text: &str) -> String {
    const MOST_LINES: usize = 20;
    const MOST_BYTES: usize = 4000;
    let text = text.trim_end();
    let end = &text[text.ceil_char_boundary(text.len().saturating_sub(MOST_BYTES))..];
    let lines: Vec<_> = end.lines().collect();
    lines[lines.len().saturating_sub(MOST_LINES)..].iter().flat_map(|line| ["\n", line]).collect()
}
