//! A generated flow lives through a few days of faults and edits, and is judged by what its receivers got.

mod flow;
mod world;

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use regex::Regex;
use serde_json::Value as Json;

use super::{Output, Project};
use flow::Flow;
use world::World;

const BAD_DAYS: usize = 5;
const MOST_GOOD_DAYS: usize = 100;

/// A story, or a price that `diff` has found.
static NEWS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b[sp]\d+\.").unwrap());
static CHANNEL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"/posts/([\w-]+)").unwrap());

/// What the receivers make of one scenario.
#[derive(Default)]
pub struct Judgement {
    pub seed: u64,
    /// Each is a channel and a story.
    pub twice: Vec<String>,
    pub missing: Vec<String>,
    /// A run said that the flow is invalid.
    pub is_refused: bool,
    pub posts: usize,
    pub runs: usize,
    pub kills: usize,
    /// All that happened, to read when it is wrong.
    pub diary: String,
}

impl Judgement {
    pub fn is_wrong(&self) -> bool {
        self.is_refused || !self.twice.is_empty() || !self.missing.is_empty()
    }

    pub fn summary(&self) -> String {
        let Self { seed, twice, missing, is_refused, .. } = self;
        format!("seed {seed}: twice {twice:?}, missing {missing:?}{}", if *is_refused { ", refused" } else { "" })
    }
}

/// Plays the scenarios with these seeds, several at a time.
pub fn play_all(seeds: std::ops::Range<u64>, at_once: usize, mut judged: impl FnMut(Judgement) + Send) {
    let (next, judged) = (AtomicU64::new(seeds.start), Mutex::new(&mut judged));
    std::thread::scope(|scope| {
        for _ in 0..at_once {
            scope.spawn(|| {
                while let Some(seed) = Some(next.fetch_add(1, SeqCst)).filter(|seed| seeds.contains(seed)) {
                    let judgement = Scenario::new(seed).play();
                    judged.lock()(judgement);
                }
            });
        }
    });
}

struct Scenario {
    random: Rng,
    flow: Flow,
    world: World,
    project: Project,
    judgement: Judgement,
}

impl Scenario {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let flow = Flow::generate(&mut random);
        let world = World::start(random.fork());
        Self { random, flow, world, project: Project::new(), judgement: Judgement { seed, ..Judgement::default() } }
    }

    fn play(mut self) -> Judgement {
        self.save_flow("the flow");
        // The first price is no change, so `diff` must have seen it.
        self.day(0);
        for day in 1..=BAD_DAYS {
            let forecast = self.world.make_trouble(&self.flow);
            self.note(&format!("day {day}: {forecast}"));
            if self.random.u8(..4) == 0 {
                let edit = self.flow.edit(&mut self.random, self.world.story_count());
                self.save_flow(edit);
            }
            self.day(day / 2);
            if self.random.bool() {
                self.ask_person();
            }
        }
        self.world.recover();
        if self.flow.correct_typos() {
            self.save_flow("all addresses are corrected");
        }
        let mut quiet_days = 0;
        for day in BAD_DAYS..BAD_DAYS + MOST_GOOD_DAYS {
            self.note("a good day");
            let before = self.world.posts().len();
            self.day(day);
            let is_quiet = !self.ask_person() && self.world.posts().len() == before;
            quiet_days = if is_quiet { quiet_days + 1 } else { 0 };
            // Refused stories take turns, and under a `limit` so do those that a filter leaves out.
            let takes_turns =
                if self.flow.limit.is_some() { self.world.story_count() } else { 2 * self.world.bad_count() };
            if quiet_days > if self.missing().is_empty() { 0 } else { takes_turns } || self.judgement.is_refused {
                break;
            }
        }
        self.judge()
    }

    fn note(&mut self, text: &str) {
        self.judgement.diary += &format!("\n--- {text}\n");
    }

    fn save_flow(&mut self, why: &str) {
        self.world.serve(&self.flow);
        for (name, text) in self.flow.files(&self.world.addresses()) {
            self.note(&format!("{why}: {name}\n{text}"));
            self.project.write(&name, text);
        }
    }

    fn day(&mut self, date: usize) {
        self.project.write(".env", format!("DAY={date}\n"));
        let output = self.openclaw(&["flow", "run", "flow.yaml", "--allow-host", "127.0.0.1"]);
        self.judgement.runs += 1;
        self.judgement.is_refused |= output.code == Some(2);
        if output.code.is_some() {
            self.world.note_whole_run();
        }
    }

    /// Runs a command that may publish, and kills it when the world says so.
    fn openclaw(&mut self, args: &[&str]) -> Output {
        let mut running = self.project.spawn(args);
        let output = loop {
            if running.has_ended() {
                break running.wait();
            } else if self.world.take_kill() {
                self.judgement.kills += 1;
                break running.kill();
            }
            std::thread::sleep(Duration::from_millis(1));
        };
        let requests = self.world.take_requests();
        self.note(&format!("{} → {:?}\n{}{}{requests}", args.join(" "), output.code, output.stdout, output.stderr));
        output
    }

    /// The owner approves all that waits, and settles each doubt by looking at the receiver. False if nothing was open.
    fn ask_person(&mut self) -> bool {
        let needs_person = |run: &&Json| !matches!(run["status"].as_str(), Some("succeeded" | "failed"));
        let mut has_answered = false;
        for run in self.project.runs().iter().filter(needs_person).filter_map(|run| run["run"].as_str()) {
            let shown = self.project.openclaw(&["runs", "show", run, "--json"]).json();
            let (doubts, questions): (Vec<&Json>, Vec<_>) =
                shown["open"].as_array().unwrap().iter().partition(|step| step["status"] == "in_doubt");
            for doubt in &doubts {
                let step = shown["steps"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .find(|step| step["id"] == doubt["step"] && step["status"] == "in_doubt");
                if let Some(answer) = step.and_then(|step| self.look_for(&step["input"].to_string())) {
                    self.openclaw(&["runs", "resolve", run, doubt["step"].as_str().unwrap(), answer]);
                    has_answered = true;
                }
            }
            if !questions.is_empty() {
                has_answered |= self.openclaw(&["runs", "approve", run, "--all"]).code != Some(2);
            } else if !doubts.is_empty() && self.random.bool() {
                self.openclaw(&["runs", "resume", run]);
            }
        }
        has_answered
    }

    /// None if the step does not show what it sent. A file's steps have `verify` for that.
    fn look_for(&self, input: &str) -> Option<&'static str> {
        let (channel, news) = (CHANNEL.captures(input)?.get(1)?.as_str(), NEWS.find(input)?.as_str());
        Some(if self.counts().contains_key(&format!("{channel} {news}")) { "--done" } else { "--not-done" })
    }

    fn counts(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for (channel, body) in self.world.posts() {
            for news in NEWS.find_iter(&body) {
                *counts.entry(format!("{channel} {}", news.as_str())).or_default() += 1;
            }
        }
        counts
    }

    fn missing(&self) -> Vec<String> {
        let (counts, owed) =
            (self.counts(), self.flow.promises(&self.world.healthy_stories(), self.world.last_price()));
        owed.into_iter().filter(|post| !counts.contains_key(post)).collect()
    }

    fn judge(mut self) -> Judgement {
        let counts = self.counts();
        self.judgement.missing = self.missing();
        self.judgement.posts = counts.len();
        self.judgement.twice = counts.into_iter().filter(|(_, count)| *count > 1).map(|(post, _)| post).collect();
        self.judgement
    }
}
