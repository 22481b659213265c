//! Flows run through the real binary: control flow, and the rules of "never twice, never lost".

mod control;
mod cursors;
mod edits;
mod effects;
mod fallbacks;
mod faults;
mod generated;
mod items;
mod memory;
mod once;
mod pace;
mod pauses;
mod quota;
mod resend;
mod resume;
mod returning;
mod secrets;
mod sources;
mod store;
mod stories;
mod tracing;
mod upgrade;
mod waiting;

use crate::support::{Blog, Output, Project};

/// A flow that starts with a list and `dedupe`, and two receivers that count.
struct Relay {
    source: Blog,
    a: Blog,
    b: Blog,
    project: Project,
}

impl Relay {
    const START: &str = "steps:\n  - {id: list, http: SOURCE/items, retry: 0}\n  \
                         - {id: fresh, dedupe: {items: '{{ steps.list.json }}', key: id}}\n";

    /// `steps` follow the `dedupe`, whose id is `fresh`.
    fn new(steps: &str) -> Self {
        Self::with_flow(&[Self::START, steps].concat())
    }

    /// In `flow`, `TO_A` and `TO_B` are the receivers' addresses for posts, and `SOURCE` is the source's.
    fn with_flow(flow: &str) -> Self {
        let relay = Self { source: Blog::start(), a: Blog::start(), b: Blog::start(), project: Project::new() };
        relay.write("flow.yaml", flow);
        relay
    }

    fn write(&self, name: &str, flow: &str) {
        let posts = |blog: &Blog| format!("{}/posts", blog.site.url);
        let flow = flow.replace("TO_A", &posts(&self.a)).replace("TO_B", &posts(&self.b));
        self.project.write(name, flow.replace("SOURCE", &self.source.site.url));
    }

    #[track_caller]
    fn edit(&self, old: &str, new: &str) {
        let flow = self.project.read("flow.yaml");
        assert!(flow.contains(old), "no {old:?} in\n{flow}");
        self.write("flow.yaml", &flow.replace(old, new));
    }

    /// Runs the flow while the source lists these ids.
    fn run_with<S: ToString>(&self, ids: impl IntoIterator<Item = S>) -> Output {
        self.source.list(ids);
        self.project.run()
    }

    /// Runs the flow as a person does, with its advice on stderr.
    fn run_aloud(&self, more: &[&str]) -> Output {
        self.project.openclaw(&[&["flow", "run", "flow.yaml", "-q", "--allow-host", "127.0.0.1"], more].concat())
    }

    /// Runs the first command in `advice` that has `words` in it.
    #[track_caller]
    fn follow(&self, advice: &Output, words: &str) -> Output {
        let mut commands = advice.stderr.lines().filter_map(|line| Some(line.split_once("openclaw ")?.1));
        let command = commands.find(|command| command.contains(words));
        let command = command.unwrap_or_else(|| panic!("no {words:?} in\n{}", advice.stderr));
        let args = command.split(' ').map(|word| word.trim_matches('\''));
        let args: Vec<_> = args.map(|word| if word == "JSON" { r#"{"json": {"id": 7}}"# } else { word }).collect();
        self.project.openclaw(&args).exits(0)
    }

    /// Both receivers recover. One run must finish all that is left, and the next must send nothing.
    #[track_caller]
    fn recover(&self) {
        self.a.recover();
        self.b.recover();
        assert_eq!(self.project.run().exits(0).json()["unfinished"], 0);
        let sent = || self.a.site.posts().len() + self.b.site.posts().len();
        let before = sent();
        self.project.run().exits(0);
        assert_eq!(sent(), before);
    }
}

/// The keys of a step that posts `body` to `address`.
fn post(address: &str, body: &str) -> String {
    format!("http: {{url: {address}, body: \"{body}\"}}")
}

/// A loop that posts each item's id to `address`, with more `keys`.
fn each_to(address: &str, keys: &str) -> String {
    format!("  - {{for_each: steps.fresh, {}, {keys}}}\n", post(address, "{{ item.id }}"))
}

/// A loop that posts each item's id to A, and then to B.
fn each_to_both() -> String {
    let [a, b] = ["TO_A", "TO_B"].map(|address| post(address, "{{ item.id }}"));
    format!("  - {{for_each: steps.fresh, steps: [{{{a}}}, {{{b}}}]}}\n")
}
