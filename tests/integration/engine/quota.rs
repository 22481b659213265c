//! `dedupe`'s `limit` with `per`. A period of `1ms` stands for one that has passed by the next run.

use serde_json::{Value as Json, json};

use super::{Relay, each_to};
use crate::support::{Project, Treatment};

fn relay_with(options: &str) -> Relay {
    let relay = Relay::new(&each_to("TO_A", ""));
    relay.edit("key: id", &format!("key: id, {options}"));
    relay
}

fn states(relay: &Relay) -> Json {
    let listed = relay.project.openclaw(&["state", "list", "--json"]).json();
    listed[0]["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| (item["key"].as_str().unwrap(), item["state"].clone()))
        .collect()
}

#[test]
fn a_quota_holds_across_runs_and_keeps_what_the_source_drops() {
    let relay = relay_with("limit: 2, per: 1h, give_up: 1ms");
    relay.run_with([1]).exits(0);
    relay.run_with(1..=4).exits(0);
    assert_eq!(relay.run_with([5]).exits(0).json()["unfinished"], 0);
    assert_eq!(relay.a.posts(), ["1", "2"]);
    assert_eq!(states(&relay), json!({"3": "held_back", "4": "held_back", "5": "held_back"}));
    relay.project.openclaw(&["state", "list"]).says("at 2 per 1h");

    relay.project.openclaw(&["state", "drop", "flow", "--key", "4"]).exits(0);
    relay.edit("per: 1h", "per: 1ms");
    relay.run_with([6]).exits(0);
    assert_eq!(relay.a.posts(), ["1", "2", "3", "5"]);
    relay.source.fail_listing();
    relay.project.run().exits(1);
    assert_eq!(relay.a.posts(), ["1", "2", "3", "5", "6"]);
}

#[test]
fn an_outage_uses_no_place_and_ends_in_no_flood() {
    let relay = relay_with("limit: 2, per: 1h");
    relay.a.treat(|_| Treatment::Refuse(429));
    for id in 0..4 {
        relay.run_with([id * 2, id * 2 + 1]).exits(1);
    }
    relay.a.recover();
    for _ in 0..2 {
        relay.run_with([9]).exits(0);
    }
    assert_eq!(relay.a.posts(), ["0", "1"]);
    relay.edit(", limit: 2, per: 1h", "");
    relay.recover();
    assert_eq!(relay.a.posts(), ["0", "1", "2", "3", "4", "5", "6", "7", "9"]);
}

#[test]
fn a_bad_item_blocks_nothing_and_is_not_parked_while_it_waits() {
    let relay = relay_with("limit: 1, per: 1h, give_up: 1ms");
    relay.a.treat_only("bad", Treatment::Refuse(400));
    relay.run_with(["bad", "good"]).exits(1);
    for _ in 0..2 {
        relay.project.run().exits(0);
    }
    assert_eq!(relay.a.posts(), ["good"]);
    assert_eq!(states(&relay), json!({"bad": "unfinished"}));
}

#[test]
fn a_failed_item_gets_its_turn_although_the_queue_never_ends() {
    let relay = relay_with("limit: 1, per: 1ms");
    relay.a.treat_only("unlucky", Treatment::Refuse(400));
    relay.run_with(["unlucky", "a"]).exits(1);
    relay.a.recover();
    for id in ["b", "c", "d"] {
        relay.run_with([id]).exits(0);
    }
    assert_eq!(relay.a.posts(), ["a", "unlucky", "b"]);
}

#[test]
fn an_item_that_is_skipped_unsent_uses_no_place() {
    let relay = relay_with("limit: 1, per: 1h");
    relay.a.treat_only("bad", Treatment::Refuse(400));
    relay.run_with(["bad", "good"]).exits(1);
    relay.project.openclaw(&["items", "skip", "flow", "bad"]).exits(0);
    relay.project.run().exits(0);
    assert_eq!(relay.a.posts(), ["good"]);
}

#[test]
fn runs_at_once_share_one_quota() {
    let relay = relay_with("limit: 3, per: 1h");
    relay.source.list(0..20);
    for running in Vec::from_iter((0..4).map(|_| relay.project.start())) {
        running.wait().exits(0);
    }
    assert_eq!(relay.a.posts().len(), 3);
    assert_eq!(states(&relay).as_object().unwrap().len(), 17);
}

#[test]
fn an_item_that_is_held_back_keeps_its_inputs() {
    let relay = Relay::with_flow(
        "inputs: {name: a}\nsteps:\n  - {id: fresh, dedupe: {items: ['{{ inputs.name }}1', '{{ inputs.name }}2'], scope: all, limit: 1, per: 1ms}}\n  \
         - {for_each: steps.fresh, http: {url: TO_A, body: '{{ inputs.name }} {{ item }}'}}",
    );
    relay.run_aloud(&[]).exits(0);
    for _ in 0..3 {
        relay.run_aloud(&["--input", "name=b"]).exits(0);
    }
    assert_eq!(relay.a.posts(), ["a a1", "a a2", "b b1", "b b2"]);
}

#[test]
fn options_that_make_no_sense_are_refused_with_their_line() {
    for (options, words) in [
        ("per: 1h", "without `limit`"),
        ("limit: 1, per: 0s", "longer than zero"),
        ("limit: 1, per: hourly", "not a duration"),
        ("recent: 1d", "without `similar`"),
        ("similar: true", "similar: title"),
        ("key: []", "from 1 to 32"),
    ] {
        let project = Project::with_flow(&format!("steps:\n  - id: fresh\n    dedupe: {{items: [a], {options}}}"));
        project.openclaw(&["flow", "run", "flow.yaml"]).exits(2).says(words).says("flow.yaml:3");
    }
}
