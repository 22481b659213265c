//! `notify` settles its own doubt on ntfy.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value as Json, json};

use crate::support::{Fate, Project, Relay, Site, eventually};

const FLOW: &str = r#"
steps:
  - { id: list, read: items.json }
  - { id: fresh, dedupe: "{{ steps.list }}" }
  - { for_each: steps.fresh, settle: 50ms, notify: { via: ntfy, text: The ferry is back. } }
"#;

/// A server that stores every message. An old one drops the sequence id.
fn server(is_old: bool) -> (Site, Relay, Project) {
    let messages = Arc::new(Mutex::new(Vec::<Json>::new()));
    let site = Site::answering(move |request| {
        let mut messages = messages.lock();
        if request.method == "GET" {
            return messages.iter().map(|message| format!("{message}\n")).collect();
        }
        let sequence = request.header("x-sequence-id").filter(|_| !is_old);
        messages.push(json!({"id": "m", "event": "message", "message": request.text(), "sequence_id": sequence}));
        messages[messages.len() - 1].to_string()
    });
    let relay = Relay::to(&site.url);
    let project = Project::with_flow(FLOW).env("NTFY_URL", &relay.url).env("NTFY_TOPIC", "town");
    (site, relay, project)
}

#[test]
fn a_lost_reply_a_lost_request_and_a_kill_each_leave_one_message() {
    let (site, relay, project) = server(false);
    for (count, fate) in (1..).zip([Fate::LoseReply, Fate::LoseRequest, Fate::HoldReply]) {
        relay.treat_once("POST", fate);
        project.write("items.json", format!("[{count}]"));
        let running = project.start();
        if fate == Fate::HoldReply {
            eventually("the message is there", || site.posts().len() == count);
            running.kill();
        } else {
            running.wait().exits(i32::from(fate == Fate::LoseRequest));
        }
        project.run().exits(0);
        assert_eq!(site.posts().len(), count, "{fate:?}");
    }
}

#[test]
fn a_server_that_cannot_tell_leaves_the_doubt_to_a_person() {
    let (site, relay, project) = server(true);
    relay.treat_once("POST", Fate::LoseReply);
    project.write("items.json", "[1]");
    project.run().exits(3).says("does not say which it is");
    assert_eq!(site.posts().len(), 1);
}

#[test]
fn after_a_restore_a_person_is_asked_and_once_for_a_long_message_that_was_not_sent() {
    let (site, _relay, project) = server(false);
    project.write("flow.yaml", FLOW.replace("The ferry is back.", "\"{{ 'ferry ' * item }}\""));
    let run_with = |items: &str| {
        project.write("items.json", items);
        project.run()
    };
    run_with("[1]").exits(0);
    project.openclaw(&["backup", "backup.zip"]).exits(0);
    run_with("[2]").exits(0);
    project.openclaw(&["restore", "backup.zip"]).exits(0);
    let doubts = run_with("[2, 1000]").exits(3).json();
    assert_eq!(site.posts().len(), 2);
    for doubt in doubts["open"].as_array().unwrap() {
        let step = doubt["step"].as_str().unwrap();
        project.on_last_run("resolve", &[step, if step.contains("[0]") { "--done" } else { "--not-done" }]).exits(0);
    }
    project.run().exits(0);
    assert_eq!(site.posts().len(), 4);
}
