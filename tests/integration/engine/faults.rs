//! A failure belongs to its item, a destination that is down is left alone, and "not done" needs proof.

use serde_json::json;

use super::{Relay, each_to, each_to_both, post};
use crate::support::Treatment;

#[test]
fn a_dead_page_holds_up_no_other() {
    let steps = "  - {id: pages, for_each: steps.fresh, http: 'SOURCE/{{ item.id }}'}\n  \
                 - {for_each: steps.pages, flow: {file: publish.yaml, inputs: {title: '{{ source.id }}'}}}\n\
                 outputs: {read: '{{ steps.pages | length }}'}";
    let relay = Relay::new(steps);
    let publish = format!("inputs: {{title: {{type: string}}}}\nsteps: [{{{}}}]", post("TO_A", "{{ inputs.title }}"));
    relay.write("publish.yaml", &publish);
    let first = relay.run_with(["items", "dead", "posts"]).exits(1).says("404").says("1 item waits").json();
    assert_eq!((&first["status"], &first["outputs"]), (&json!("failed"), &json!({"read": 2})));
    assert_eq!(relay.a.posts(), ["items", "posts"]);
    relay.project.run().exits(1);
    assert_eq!(relay.a.posts(), ["items", "posts"]);
}

#[test]
fn an_item_that_is_refused_for_good_keeps_no_other_from_a_later_loop_or_a_digest() {
    let digest = post("TO_B", "all {{ steps.fresh | map(attribute='id') | join }}");
    let relay =
        Relay::new(&format!("{}{}  - {{when: steps.fresh, {digest}}}", each_to("TO_A", ""), each_to("TO_B", "")));
    relay.a.treat_only("2", Treatment::Refuse(400));
    relay.run_with([3, 2, 1]).exits(1);
    relay.run_with([4, 3, 2]).exits(1);
    assert_eq!(relay.a.posts(), ["3", "1", "4"]);
    assert_eq!(relay.b.posts(), ["3", "1", "all 31", "4", "all 4"]);
}

#[test]
fn on_error_fail_written_out_stops_everything() {
    let relay = Relay::new(&[each_to("TO_A", "on_error: fail"), each_to("TO_B", "")].concat());
    relay.a.treat_only("2", Treatment::Refuse(400));
    relay.run_with([1, 2, 3]).exits(1);
    assert_eq!((relay.a.posts(), relay.b.posts()), (vec!["1".to_owned()], vec![]));
    relay.recover();
    assert_eq!([relay.a.posts().len(), relay.b.posts().len()], [3, 3]);
}

#[test]
fn an_outage_costs_the_same_in_a_late_run_and_the_queue_keeps_its_order() {
    // A run on a cluster takes ten times as long.
    let runs = if std::env::var_os("OPENCLAW_TEST_CLUSTER").is_some() { 20 } else { 200 };
    let relay = Relay::new(&each_to_both());
    relay.b.treat(|_| Treatment::Refuse(429));
    for run in 1..=runs {
        relay.run_with([run]).exits(1);
        assert_eq!((relay.a.posts().len(), relay.b.site.received().len()), (run, run));
    }
    relay.recover();
    let all: Vec<String> = (1..=runs).map(|run| run.to_string()).collect();
    assert_eq!((relay.a.posts(), relay.b.posts()), (all.clone(), all));
}

#[test]
fn items_that_wait_for_a_destination_come_no_nearer_to_give_up() {
    let relay = Relay::new(&each_to("TO_A", ""));
    relay.edit("key: id", "key: id, give_up: 1ms");
    relay.a.treat(|_| Treatment::Refuse(429));
    for _ in 0..3 {
        relay.run_with([1, 2]).exits(1).never_says("is parked").never_says("are parked");
    }
    relay.recover();
    assert_eq!(relay.a.posts(), ["1", "2"]);
}

#[test]
fn three_refusals_in_a_row_hold_the_step() {
    let relay = Relay::new(&each_to("TO_A", ""));
    relay.a.treat(|_| Treatment::Refuse(401));
    relay.run_with(1..=6).exits(1);
    assert_eq!(relay.a.site.posts(), ["1", "2", "3"]);
    relay.recover();
    assert_eq!(relay.a.posts(), ["4", "5", "6", "1", "2", "3"]);
}

#[test]
fn a_gateway_that_answers_502_to_everything_leaves_one_doubt_and_later_runs_give_its_cause() {
    let relay = Relay::new(&each_to("TO_A", ""));
    relay.a.go_down();
    for ids in [[1, 2], [3, 4], [5, 6]] {
        let run = relay.run_with(ids).exits(3).json();
        assert_eq!(run["open"].as_array().unwrap().len(), 1);
        assert!(run["error"].as_str().unwrap().contains("502 Bad Gateway"), "{run}");
    }
    assert_eq!(relay.a.site.posts(), ["1"]);
    relay.a.recover();
    relay.project.run().exits(3).says("502 Bad Gateway");
    assert_eq!(relay.a.posts(), ["2", "3", "4", "5", "6"]);
    relay.project.on_last_run("resolve", &["--not-done"]).exits(0);
    relay.recover();
    assert_eq!(relay.a.posts(), ["2", "3", "4", "5", "6", "1"]);
}

#[test]
fn a_bare_503_is_doubt() {
    let relay = Relay::new(&each_to("TO_A", "retry: 2"));
    relay.a.treat(|_| Treatment::StoreAndAnswer(503));
    relay.run_with([1]).exits(3).says("503");
    relay.a.recover();
    relay.project.run().exits(3);
    assert_eq!(relay.a.posts(), ["1"]);
}

#[test]
fn a_reply_that_curl_lost_is_doubt_and_its_refusal_is_not() {
    let script = "{run: 'echo begin; curl -sf -d \"$ID\" TO_A', env: {ID: '{{ item.id }}'}}";
    for exec in ["[curl, -sf, -d, '{{ item.id }}', TO_A]", script] {
        let relay = Relay::new(&format!("  - {{for_each: steps.fresh, exec: {exec}}}"));
        relay.a.treat(|post| if post == "1" { Treatment::Refuse(400) } else { Treatment::StoreAndHangUp });
        relay.run_with([1, 2]).exits(3).says("lost or late");
        relay.a.recover();
        relay.project.run().exits(3);
        assert_eq!(relay.a.posts(), ["2", "1"], "{exec}");
    }
}

#[test]
fn a_no_inside_a_success_is_not_done() {
    let relay = Relay::new(&each_to("TO_A", "refused_when: not result.json.ok"));
    relay.a.treat_only("1", Treatment::SayNo);
    relay.run_with([1, 2]).exits(1).says("not now");
    relay.recover();
    assert_eq!(relay.a.posts(), ["2", "1"]);
}

#[test]
fn a_doubt_that_is_skipped_counts_as_done_and_is_reported() {
    let relay = Relay::new(&each_to("TO_A", "if_in_doubt: skip"));
    relay.a.treat_only("1", Treatment::DropAndHangUp);
    relay.run_with([1, 2]).exits(0).says("it counts as done");
    relay.recover();
    assert_eq!(relay.a.site.posts(), ["1", "2"]);
}

#[test]
fn verify_is_asked_before_a_refused_post_is_sent_again() {
    let verify = "verify: [{id: look, http: TO_A}, {assert: item.id in steps.look.json}]";
    let relay = Relay::new(&each_to("TO_A", verify));
    relay.a.treat(|_| Treatment::StoreAndAnswer(400));
    relay.run_with([1]).exits(1);
    relay.recover();
    assert_eq!(relay.a.posts(), ["1"]);
}

#[test]
fn with_a_limit_of_one_a_bad_item_takes_no_others_turn() {
    let relay = Relay::new(&each_to("TO_A", ""));
    relay.edit("key: id", "key: id, limit: 1");
    relay.a.treat_only("1", Treatment::Refuse(400));
    relay.run_with([1, 2, 3]).exits(1);
    for sent in [&["2"][..], &["2", "3"]] {
        relay.project.run().exits(0);
        assert_eq!(relay.a.posts(), sent);
    }
}

#[test]
fn cancelling_stops_a_run_that_works_on_older_items() {
    let relay = Relay::new(&each_to_both());
    relay.b.treat(|_| Treatment::Refuse(429));
    relay.run_with([1, 2, 3]).exits(1);
    relay.b.treat_only("2", Treatment::StoreAndStall);
    relay.source.list([4]);
    let running = relay.project.start();
    crate::support::eventually("2 is sent", || relay.b.posts().len() == 2);
    relay.project.on_last_run("cancel", &[]).exits(0);
    assert_eq!(running.wait().exits(1).json()["status"], "cancelled");
    assert_eq!((relay.a.posts().len(), relay.b.posts().len()), (3, 2));
}

#[test]
fn bad_items_at_the_head_of_a_sorted_list_starve_none_that_was_refused_once() {
    let relay = Relay::new(&each_to("TO_A", "").replace("steps.fresh", "\"steps.fresh | sort(attribute='id')\""));
    relay.a.treat(|_| Treatment::Refuse(400));
    relay.run_with([1, 2, 3, 4]).exits(1);
    relay.project.run().exits(1);
    relay.a.treat(|post| if post == "4" { Treatment::Store } else { Treatment::Refuse(400) });
    relay.project.run().exits(1);
    relay.project.run().exits(1);
    assert_eq!(relay.a.posts(), ["4"]);
}

#[test]
fn skipping_doubts_does_not_drain_the_queue_into_a_broken_server() {
    let relay = Relay::new(&each_to("TO_A", "if_in_doubt: skip"));
    relay.a.treat(|_| Treatment::DropAndAnswer(503));
    relay.run_with(1..=5).exits(1).says("2 items wait");
    relay.recover();
    assert_eq!(relay.a.posts(), ["4", "5"]);
}
