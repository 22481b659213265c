//! An effect's intent is on the disk before the effect starts. A kill cannot show that, so `strace` watches the binary.

use std::collections::HashSet;
use std::process::Command;

use crate::support::{Blog, Running};

const FLOW: &str = "
steps:
  - {id: post, http: {url: BLOG/posts?plain, body: a}}
  - {id: fresh, dedupe: [a, b]}
  - {id: each, for_each: steps.fresh, http: {url: 'BLOG/posts?{{ item }}', body: a}}
  - {id: command, exec: ['true', an-argument]}
";

/// For each effect, how its intent's row begins (the path, the kind, the status), and the system call that starts it.
const EFFECTS: [(&str, &str); 4] = [
    ("posthttpsent", "\"POST /posts?plain HTTP"),
    ("each[0]httpsent", "\"POST /posts?a HTTP"),
    ("each[1]httpsent", "\"POST /posts?b HTTP"),
    ("commandexecsent", "\", [\"true\", \"an-argument\"]"),
];

/// Whether a sync of the store's log both begins and succeeds in these lines.
fn has_sync(calls: &[&str]) -> bool {
    let mut syncing = HashSet::new();
    calls.iter().any(|call| {
        let thread = call.split(' ').next();
        if call.contains("sync(") && call.contains("store.db-wal>") {
            syncing.insert(thread);
        }
        // A call that another thread's interrupts has its result on a later line.
        !call.ends_with("<unfinished ...>") && syncing.remove(&thread) && call.contains("= 0")
    })
}

#[test]
fn the_log_is_synced_after_an_intent_is_written_and_before_its_effect_starts() {
    let blog = Blog::start();
    let project = blog.project(FLOW);
    let run = project.command(&["flow", "run", "flow.yaml", "--allow-host", "127.0.0.1"]);
    let mut traced = Command::new("strace");
    traced
        .args(["--follow-forks", "--decode-fds=path", "--string-limit=10000", "--output=calls.txt"])
        .arg("--trace=pwrite64,fsync,fdatasync,write,writev,sendto,sendmsg,execve")
        // With a slow disk, an effect that did not wait for the sync would overtake it.
        .arg("--inject=fsync,fdatasync:delay_enter=100ms")
        .arg(run.get_program())
        .args(run.get_args())
        .current_dir(project.dir())
        .env_clear()
        .envs(run.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Running::start(traced).wait().exits(0);

    let calls = project.read("calls.txt");
    let calls: Vec<&str> = calls.lines().collect();
    for (intent, effect) in EFFECTS {
        let is_intent = |call: &&str| call.contains("store.db-wal>") && call.contains(intent);
        let written = calls.iter().position(is_intent).unwrap_or_else(|| panic!("{intent} is never written"));
        let started = calls.iter().position(|call| call.contains(effect)).unwrap_or_else(|| panic!("no {effect}"));
        assert!(written < started && has_sync(&calls[written..started]), "{effect} starts before its intent is synced");
    }
}
