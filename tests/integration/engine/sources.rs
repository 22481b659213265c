//! An item that comes back is not mixed up with what its source, or a lookup, says by then.

use serde_json::json;

use super::{Relay, each_to, post};
use crate::support::Treatment;

const LIST: &str = "steps:\n  - {id: list, http: SOURCE/items, retry: 0}\n";

#[test]
fn a_change_is_sent_and_tested_with_the_values_that_it_was_found_in() {
    let alert = post("TO_A", "{{ steps.list.json[0].name }} {{ steps.price }}");
    let relay = Relay::with_flow(&format!(
        "{LIST}  - {{id: price, set: '{{{{ steps.list.json[0].price }}}}'}}\n  - {{id: watch, diff: '{{{{ steps.price }}}}'}}\n  \
         - {{when: steps.watch.changed and steps.price < 50, {alert}}}"
    ));
    relay.a.treat(|_| Treatment::Refuse(429));
    for (name, price) in [("Pot", 60), ("Kettle", 40), ("Kettle II", 30), ("Pan", 70)] {
        relay.source.list_entries([json!({"name": name, "price": price})]);
        relay.project.run();
    }
    relay.source.fail_listing();
    relay.a.recover();
    relay.project.run().exits(1);
    assert_eq!(relay.a.posts(), ["Kettle 40", "Kettle II 30"]);
}

#[test]
fn the_only_item_of_a_read_is_sent_with_that_read() {
    for each in ["for_each", "when"] {
        let release = post("TO_A", "{{ steps.list.json[0].title }}");
        let relay = Relay::with_flow(&format!(
            "{LIST}  - {{id: fresh, dedupe: ['{{{{ steps.list.json[0].id }}}}']}}\n  - {{{each}: steps.fresh, {release}}}"
        ));
        relay.a.treat(|_| Treatment::Refuse(400));
        relay.source.list_entries([json!({"id": 1, "title": "One"})]);
        relay.project.run().exits(1);
        relay.source.list_entries([json!({"id": 2, "title": "Two"})]);
        relay.recover();
        assert_eq!(relay.a.posts(), ["One", "Two"], "{each}");
    }
}

#[test]
fn a_loop_over_the_source_itself_still_has_an_item_that_was_dropped() {
    let relay = Relay::with_flow(&format!(
        "{LIST}  - {{id: fresh, dedupe: \"{{{{ steps.list.json | map(attribute='id') | list }}}}\"}}\n  \
         - {{for_each: steps.list.json, when: item.id in steps.fresh, {}}}",
        post("TO_A", "{{ item.id }}")
    ));
    relay.a.treat_only("2", Treatment::Refuse(400));
    relay.run_with([1, 2]).exits(1);
    relay.source.list([3, 4]);
    relay.recover();
    assert_eq!(relay.a.posts(), ["1", "2", "3", "4"]);
}

#[test]
fn what_a_source_says_beside_its_list_does_not_divide_a_digest() {
    let digest = post(
        "TO_A",
        "{{ steps.list.status }} {{ steps.fresh | map(attribute='id') | join }} of {{ steps.list.json | length }}",
    );
    let relay = Relay::new(&format!("  - {{when: steps.fresh, {digest}}}"));
    relay.a.treat(|_| Treatment::Refuse(400));
    relay.run_with([1, 2]).exits(1);
    relay.source.list([3]);
    relay.recover();
    assert_eq!(relay.a.posts(), ["200 123 of 1"]);
}

#[test]
fn our_own_post_does_not_rule_its_item_out_for_the_other_destination() {
    let (lookup, test) = ("  - {id: there, http: TO_A}\n", "when: item.id not in steps.there.json");
    let both = [each_to("TO_A", ""), each_to("TO_B", "")].concat();
    let todo = format!("  - {{id: todo, for_each: steps.fresh, {test}, set: '{{{{ item }}}}'}}\n");
    for steps in [[each_to("TO_A", test), each_to("TO_B", test)].concat(), todo + &both.replace("fresh", "todo")] {
        let relay = Relay::new(&[lookup, &steps].concat());
        relay.b.treat(|_| Treatment::Refuse(400));
        relay.run_with([1]).exits(1);
        relay.recover();
        assert_eq!([relay.a.posts(), relay.b.posts()], [["1"]; 2], "{steps}");
    }

    let filtered = both.replace("steps.fresh", "\"steps.fresh | rejectattr('id', 'in', steps.there.json)\"");
    let relay = Relay::new(&[lookup, &filtered].concat());
    relay.b.treat(|_| Treatment::Refuse(400));
    relay.run_with([1]).exits(1);
    relay.b.recover();
    relay.project.run().exits(1).says("put the test under `when`").says("1 item waits");
}

#[test]
fn what_a_second_dedupe_holds_back_comes_later() {
    let second = "  - {id: few, dedupe: {items: '{{ steps.fresh }}', key: id, limit: 1}}\n";
    let relay = Relay::new(&[second, &each_to("TO_A", "").replace("fresh", "few")].concat());
    for sent in 1..=3 {
        relay.run_with([1, 2, 3]).exits(0);
        assert_eq!(relay.a.posts().len(), sent);
    }
}

#[test]
fn a_slice_of_items_that_cannot_be_told_apart_sends_nothing() {
    let list = "(steps.fresh | map(attribute='id') | map('upper') | list)[:2]";
    let relay = Relay::new(&format!("  - {{for_each: \"{list}\", {}}}", post("TO_A", "{{ item }}")));
    relay.run_with(["a", "b", "c"]).exits(1).says("`limit`").says("3 items wait");
    assert!(relay.a.posts().is_empty());
}

#[test]
fn a_whole_list_that_is_sent_when_anything_is_new_goes_once_as_it_now_is() {
    let all = post("TO_A", "{{ steps.list.json | map(attribute='id') | join }}");
    let relay = Relay::new(&format!("  - {{when: steps.fresh, {all}}}"));
    relay.a.treat(|_| Treatment::Refuse(400));
    relay.run_with([1]).exits(1);
    relay.source.list([1, 2]);
    relay.recover();
    assert_eq!(relay.a.posts(), ["12"]);
}

#[test]
fn a_command_that_sends_a_change_is_not_repeated_for_an_item_that_came_late_to_a_file() {
    let relay = Relay::new(&format!(
        "  - {{id: count, diff: '{{{{ steps.list.json | length }}}}'}}\n{}  \
         - {{when: steps.fresh, write: {{path: new.json, data: '{{{{ steps.fresh }}}}'}}}}\n  \
         - {{when: steps.count.changed, exec: [curl, -sf, -d, 'now {{{{ steps.count.after }}}}', TO_B]}}\n  \
         - {{when: steps.count.changed, {}}}",
        each_to("TO_A", ""),
        post("TO_A", "changed")
    ));
    relay.run_with([""; 0]).exits(0);
    relay.a.treat(|post| if post == "1" { Treatment::Store } else { Treatment::Refuse(400) });
    relay.run_with([1, 2]).exits(1);
    relay.recover();
    assert_eq!(relay.b.posts(), ["now 2"]);
}
