//! What each chat command does, and what it answers.

use serde_json::{Map, Value as Json};

use super::{Chat, Message};
use crate::engine::Trigger;
use crate::failure::Failure;
use crate::flow::Mistakes;
use crate::store::{Decision, Run, RunFilter, RunStatus, StepStatus, Which};
use crate::triggers::Ended;

/// The `trigger.kind` of a run that `/run` starts, and the channel's name under `allowFrom`.
pub const TRIGGER: &str = "telegram";

const HELP: &str = "/status: what is running, what needs you, and what comes next
/run FLOW [name=value …]: start a flow
/log [RUN or FLOW]: the steps of a run
/stop [RUN or FLOW]: cancel a run
/approve [RUN [STEP or all]]: let a waiting step go on
/reject [RUN [STEP or all]]: refuse it
/whoami: your id, as `allowFrom` takes it
/help: this list";

const MOST_LINES: usize = 20;
const LONGEST_LINE: usize = 200;
const LONGEST_RESULT: usize = 12_000;

type Answer = Result<String, Mistakes>;

impl Chat {
    pub(super) async fn obey(&self, message: &Message) -> String {
        let words = words(&message.text);
        let command = words[0].split('@').next().unwrap_or_default().to_lowercase();
        let (first, second) = (words.get(1).map(String::as_str), words.get(2).map(String::as_str));
        let _ = self.service.store.reap(self.service.now().as_millisecond()).await;
        let answer = match command.as_str() {
            "/help" | "/start" | "/commands" => Ok(HELP.into()),
            "/whoami" | "/id" => Ok(format!("You are {}, in the chat {}.", message.sender, message.chat)),
            "/status" => self.status(),
            "/run" => self.run(message, &words[1..]).await,
            "/log" => self.log(first),
            "/stop" => self.stop(first).await,
            "/approve" => self.decide(message, first, second, Decision::Approve).await,
            "/reject" => self.decide(message, first, second, Decision::Reject).await,
            _ => Ok(format!("There is no command {command}; see /help")),
        };
        answer.unwrap_or_else(|mistakes| mistakes.in_brief())
    }

    fn status(&self) -> Answer {
        let (service, store) = (&self.service, &self.service.store);
        let open =
            [self.runs(None, Some(RunStatus::Running))?, store.runs_needing_a_person(MOST_LINES as u32)?].concat();
        let mut lines: Vec<_> = service.problems().into_iter().map(|problem| problem.title).take(MOST_LINES).collect();
        lines.extend(open.iter().map(headline));
        if open.is_empty() {
            lines.push("Nothing is running or waiting.".into());
        }
        lines.push(String::new());
        let catalog = service.catalog();
        for (name, plan) in catalog.flows.iter().take(MOST_LINES) {
            let last = self.runs(Some(name), None)?.first().map_or("never run", |run| run.status.name());
            let next = plan.triggers.schedule.as_ref().and_then(|schedule| {
                let slot = schedule.after(service.now()).next()?.to_zoned_datetime(schedule.zone.clone());
                Some(format!("; next {} {}", slot.strftime("%a %d %b %H:%M"), schedule.zone_name()))
            });
            lines.push(format!("{name}: {last}{}", next.unwrap_or_default()));
        }
        lines.extend(
            (catalog.flows.len() > MOST_LINES).then(|| format!("and {} more", catalog.flows.len() - MOST_LINES)),
        );
        Ok(lines.join("\n"))
    }

    async fn run(&self, message: &Message, words: &[String]) -> Answer {
        let Some((flow, pairs)) = words.split_first() else {
            return Ok("Name a flow, as in /run news topic=\"AI news\"; /status lists them.".into());
        };
        let input = |pair: &String| {
            let refusal =
                || Failure::usage(format!("`{pair}` is not name=value")).help("put a value with spaces in quotes");
            pair.split_once('=').map(|(name, value)| (name.to_owned(), Json::from(value))).ok_or_else(refusal)
        };
        let inputs = pairs.iter().map(input).collect::<Result<_, _>>()?;
        let data = Map::from_iter([("sender".into(), message.sender.into()), ("chat".into(), message.chat.into())]);
        let trigger = Trigger { kind: TRIGGER, data, scheduled_at: None };
        let started = self.service.start(self.service.current_flow(flow)?, inputs, trigger, None).await?;
        Ok(format!("{flow}: run {} started", started.run))
    }

    fn log(&self, name: Option<&str>) -> Answer {
        let run = match name {
            Some(id) if self.service.flow(id).is_err() => self.service.store.run(id)?,
            flow => self.runs(flow, None)?.into_iter().next().ok_or_else(|| Failure::usage("there are no runs yet"))?,
        };
        let mut steps = self.service.store.steps(&run, 0)?;
        steps.retain(|step| !step.path.ends_with('/'));
        let lines = steps[steps.len().saturating_sub(MOST_LINES)..].iter().map(|step| {
            let what =
                step.error.as_ref().map_or(&step.what, |error| &error.message).lines().next().unwrap_or_default();
            cut(format!("{} {} {what}", step.path, step.status.name()).trim_end(), LONGEST_LINE)
        });
        let error = run.error.iter().map(|error| cut(&error.message, LONGEST_RESULT));
        Ok([headline(&run)].into_iter().chain(lines).chain(error).collect::<Vec<_>>().join("\n"))
    }

    async fn stop(&self, name: Option<&str>) -> Answer {
        let run = self.choose(name, RunStatus::Running)?;
        let has_ended = self.service.store.cancel(run.seq, self.service.now().as_millisecond()).await?.is_some();
        Ok(format!("{}: run {} is {}", run.flow, run.id, if has_ended { "cancelled" } else { "being cancelled" }))
    }

    async fn decide(&self, message: &Message, name: Option<&str>, step: Option<&str>, decision: Decision) -> Answer {
        let run = self.choose(name, RunStatus::Waiting)?;
        let verb = if matches!(decision, Decision::Approve) { "approved" } else { "rejected" };
        let all = step == Some("all");
        self.followers.lock().insert(run.id.clone(), message.chat);
        let which = Which::Named { step: step.filter(|_| !all).map(str::to_owned), all };
        let decided = self.service.decide(&run, which, decision).await?;
        Ok(cut(&format!("{}: {verb} {}", run.flow, decided.join(", ")), LONGEST_RESULT))
    }

    /// The run with this id, else the only one with this status, of that flow or of any.
    fn choose(&self, name: Option<&str>, status: RunStatus) -> Result<Run, Failure> {
        if let Some(id) = name.filter(|name| self.service.flow(name).is_err()) {
            return self.service.store.run(id);
        }
        match &self.runs(name, Some(status))?[..] {
            [] => Err(Failure::usage(format!("nothing is {}", status.name()))),
            [only] => Ok(only.clone()),
            several => Err(Failure::usage(format!(
                "name one:\n{}",
                several.iter().map(headline).collect::<Vec<_>>().join("\n")
            ))),
        }
    }

    fn runs(&self, flow: Option<&str>, status: Option<RunStatus>) -> Result<Vec<Run>, Failure> {
        let limit = Some(MOST_LINES as u32);
        self.service.store.runs(&RunFilter { flow: flow.map(str::to_owned), status, limit, ..RunFilter::default() })
    }
}

/// How a run ended, with its outputs or the commands that answer it.
pub fn result(ended: &Ended) -> String {
    let outputs = ended.outputs.as_object().into_iter().flatten();
    let outputs =
        outputs.map(|(name, value)| format!("\n{name}: {}", value.as_str().map_or(value.to_string(), str::to_owned)));
    let told = cut(&format!("{}: {}{}", ended.flow, ended.text, outputs.collect::<String>()), LONGEST_RESULT);
    let questions = ended.open.iter().filter(|step| step.status == StepStatus::Waiting).take(MOST_LINES / 2);
    let answers = questions.map(|step| format!("\n\n/approve {0} {1}\n/reject {0} {1}", ended.run, step.path));
    told + &answers.collect::<String>()
}

fn headline(run: &Run) -> String {
    format!("{}: run {}, {}", run.flow, run.id, run.status.name())
}

fn cut(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or(text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// Splits at spaces outside quotes, which phones like to curl. An apostrophe inside a word is no quote.
pub fn words(text: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    let (mut closers, mut is_between) = ("", true);
    for c in text.chars() {
        if closers.is_empty() && c.is_whitespace() {
            is_between = true;
            continue;
        }
        if std::mem::take(&mut is_between) {
            words.push(String::new());
        }
        let Some(word) = words.last_mut() else { continue };
        let may_open = closers.is_empty() && (word.is_empty() || word.ends_with('='));
        match c {
            _ if closers.contains(c) => closers = "",
            '"' | '“' | '„' | '«' if may_open => closers = "\"”“»",
            '\'' | '‘' if may_open => closers = "'’",
            _ => word.push(c),
        }
    }
    words
}
