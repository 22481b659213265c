//! `fallback` delivers in place of a failed effect, and `on_failure` only reports.

use super::{Relay, each_to, post};
use crate::support::Treatment;

const IDS: &str = "{{ steps.fresh | map(attribute='id') | join }}";

/// The key `handler`, with one step that posts `body` to B.
fn to_b(handler: &str, body: &str) -> String {
    format!("{handler}: [{{{}}}]", post("TO_B", body))
}

#[test]
fn an_alert_that_names_the_item_does_not_deliver_it() {
    let relay = Relay::new(&each_to("TO_A", &to_b("on_failure", "Could not post {{ item.id }}")));
    relay.a.treat_only("2", Treatment::Refuse(400));
    relay.run_with([1, 2]).exits(1);
    relay.project.run().exits(1);
    relay.recover();
    assert_eq!(relay.a.posts(), ["1", "2"]);
    assert_eq!(relay.b.posts(), ["Could not post 2"]);
}

#[test]
fn a_fallback_that_names_the_error_delivers() {
    let relay = Relay::new(&each_to("TO_A", &to_b("fallback", "{{ item.id }} {{ '400' in error.message }}")));
    relay.a.treat_only("2", Treatment::Refuse(400));
    relay.run_with([1, 2]).exits(0);
    relay.recover();
    assert_eq!(relay.a.posts(), ["1"]);
    assert_eq!(relay.b.posts(), ["2 true"]);
}

#[test]
fn the_old_spelling_is_refused_with_both_rewrites() {
    let main = format!("{{id: main, on_error: continue, {}}}", post("TO_A", "{{ item.id }}"));
    let block = |when: &str, body: &str| {
        format!("  - {{for_each: steps.fresh, steps: [{main}, {{when: {when}, {}}}]}}", post("TO_B", body))
    };
    let later_loop = format!("  - {{for_each: errors.main, {}}}", post("TO_B", "{{ item.item.id }}"));
    for steps in [
        block("errors.main", "Could not post {{ item.id }}"),
        block("not steps.main", "{{ item.id }}"),
        each_to("TO_A", "id: main, on_error: continue") + &later_loop,
    ] {
        let relay = Relay::new(&steps);
        relay.run_with([1]).exits(2).says("fallback:").says("on_failure:");
        assert!(relay.a.site.received().is_empty());
    }

    let relay = Relay::new(&block("errors.main", "{{ errors.main.status }}"));
    relay.a.treat(|_| Treatment::Refuse(400));
    relay.run_with([1]).exits(0);
    relay.recover();
    assert_eq!([relay.a.posts(), relay.b.posts()], [["1"], ["failed"]]);
}

#[test]
fn items_that_are_held_still_get_their_fallback() {
    let relay = Relay::new(&each_to("TO_A", &to_b("fallback", "{{ item.id }}")));
    relay.a.treat(|_| Treatment::Refuse(429));
    relay.run_with([1, 2, 3]).exits(0);
    relay.recover();
    assert_eq!(relay.a.site.posts(), ["1"]);
    assert_eq!(relay.b.posts(), ["1", "2", "3"]);
}

#[test]
fn a_doubt_gets_no_fallback_and_is_reported() {
    let handlers = [to_b("fallback", "{{ item.id }}"), to_b("on_failure", "{{ error.status }}")].join(", ");
    let relay = Relay::new(&each_to("TO_A", &handlers));
    relay.a.treat(|_| Treatment::StoreAndHangUp);
    relay.run_with([1]).exits(3);
    assert_eq!(relay.b.posts(), ["in_doubt"]);
}

#[test]
fn a_digest_has_a_fallback_too() {
    let relay = Relay::new(&format!("  - {{when: steps.fresh, {}, {}}}", post("TO_A", IDS), to_b("fallback", IDS)));
    relay.a.treat(|_| Treatment::Refuse(400));
    relay.run_with([1, 2]).exits(0);
    relay.source.list([1, 2, 3]);
    relay.recover();
    assert_eq!([relay.a.posts(), relay.b.posts()], [["3"], ["12"]]);
}

#[test]
fn after_a_fallback_that_failed_the_step_is_tried_again_and_after_one_that_began_it_is_not() {
    let two = format!("fallback: [{{{}}}, {{{}}}]", post("TO_B", "first"), post("TO_B", "second"));
    for (refused, at_a, at_b) in [("first", &["1"][..], &[][..]), ("second", &[], &["first", "second"])] {
        let relay = Relay::new(&each_to("TO_A", &two));
        relay.a.treat(|_| Treatment::Refuse(400));
        relay.b.treat_only(refused, Treatment::Refuse(400));
        relay.run_with([1]).exits(1);
        relay.recover();
        assert_eq!(relay.a.posts(), at_a);
        assert_eq!(relay.b.posts(), at_b);
    }
}

#[test]
fn an_item_that_its_fallback_delivered_gets_only_the_later_step_that_it_lacks() {
    let end = format!("  - {{for_each: steps.fresh, {}}}", post("TO_B", "end {{ item.id }}"));
    let relay = Relay::new(&(each_to("TO_A", &to_b("fallback", "{{ item.id }}")) + &end));
    relay.a.treat(|_| Treatment::Refuse(400));
    relay.b.treat_only("end 1", Treatment::Refuse(400));
    relay.run_with([1]).exits(1);
    relay.recover();
    assert!(relay.a.posts().is_empty());
    assert_eq!(relay.b.posts(), ["1", "end 1"]);
}

#[test]
fn without_items_a_fallback_counts_under_a_once_key_and_in_a_resume() {
    let steps = format!("[{{{}, {}}}, {{{}}}]", post("TO_A", "main"), to_b("fallback", "spare"), post("TO_B", "end"));
    for once in ["once: key,", ""] {
        let relay = Relay::with_flow(&format!("steps: [{{id: all, {once} steps: {steps}}}]"));
        relay.a.treat(|_| Treatment::Refuse(400));
        relay.b.treat_only("end", Treatment::Refuse(400));
        relay.project.run().exits(1);
        relay.a.recover();
        relay.b.recover();
        if once.is_empty() { relay.project.on_last_run("resume", &[]) } else { relay.project.run() }.exits(0);
        assert!(relay.a.posts().is_empty(), "{once}");
        assert_eq!(relay.b.posts(), ["spare", "end"]);
    }
}
