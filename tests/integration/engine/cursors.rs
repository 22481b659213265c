//! A flow that goes by `memory` covers each entry once.

use axum::Json;

use super::{Relay, post};
use crate::support::{Site, Treatment};

/// A flow that reads the entries up to 3 since its cursor as `steps.new.json`, with these steps after that.
fn since_cursor(steps: &str) -> (Relay, Site) {
    let source = Site::answering(|request| Json((request.query.parse::<u8>().unwrap() + 1..=3).collect::<Vec<_>>()));
    let read = format!("steps:\n  - {{id: new, http: '{}/?{{{{ memory.n | default(0) }}}}'}}\n", source.url);
    (Relay::with_flow(&(read + steps)), source)
}

#[test]
fn a_remember_inside_the_loop_repeats_no_entry() {
    let [a, b] = ["TO_A", "TO_B"].map(|to| post(to, "{{ item }}"));
    let (relay, _source) = since_cursor(&format!(
        "  - {{for_each: steps.new.json, steps: [{{{a}}}, {{{b}}}, {{remember: {{n: '{{{{ item }}}}'}}}}]}}"
    ));
    relay.b.treat_only("2", Treatment::Refuse(400));
    relay.project.run().exits(1);
    relay.project.run().exits(1);
    relay.recover();
    let sorted = |mut posts: Vec<String>| {
        posts.sort();
        posts
    };
    assert_eq!([sorted(relay.a.posts()), sorted(relay.b.posts())], [["1", "2", "3"]; 2]);
}

#[test]
fn an_overlapping_run_waits_for_the_cursor() {
    let (relay, _source) = since_cursor(&format!(
        "  - {{for_each: steps.new.json, {}}}\n  - remember: {{n: 3}}",
        post("TO_A", "{{ item }}")
    ));
    relay.a.treat_only("1", Treatment::StoreAndHold);
    let first = relay.project.start();
    relay.a.wait_for_post("1");
    let second = relay.project.start();
    crate::support::eventually("the second run waits", || second.printed().stderr.contains("waiting for run"));
    relay.a.let_go();
    first.wait().exits(0);
    second.wait().exits(0);
    assert_eq!(relay.a.posts(), ["1", "2", "3"]);
}
