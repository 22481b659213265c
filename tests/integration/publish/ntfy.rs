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
