//! A person is told what an item waits for, and can end the wait without anything being sent again.

use serde_json::json;

use super::{Relay, each_to, post};
use crate::support::Treatment;

#[test]
fn state_list_says_where_each_item_waits_and_why() {
    let check = "  - {id: check, for_each: steps.fresh, assert: {that: item.id != 'bad', message: no good}}\n";
    let relay = Relay::new(&[check, &each_to("TO_A", "id: a"), &each_to("TO_B", "id: b")].concat());
    relay.a.treat_only("lost", Treatment::StoreAndHangUp);
    relay.b.treat_only("refused", Treatment::Refuse(400));
    relay.run_with(["refused", "bad", "lost"]).exits(3);
    let listed = relay.project.openclaw(&["state", "list", "--json"]).json();
    for (key, step, reason) in [("refused", "b", "400"), ("bad", "check[1]", "no good"), ("lost", "a", "in doubt")] {
        let item = listed[0]["items"].as_array().unwrap().iter().find(|item| item["key"] == key).unwrap();
        assert_eq!(item["step"], json!(step), "{item}");
        assert!(item["reason"].as_str().unwrap().contains(reason), "{item}");
    }
    relay.project.openclaw(&["state", "list"]).says("no good");
}

#[test]
fn a_parked_item_that_is_dropped_counts_as_seen() {
    let relay = Relay::new(&[each_to("TO_A", ""), each_to("TO_B", "")].concat());
    relay.edit("key: id", "key: id, give_up: 1ms");
    relay.b.treat(|_| Treatment::Refuse(400));
    relay.run_with([1]).exits(1);
    relay.run_aloud(&[]).says("parked").says("state drop flow").never_says("runs resume");
    relay.project.openclaw(&["state", "drop", "flow", "--key", "2"]).exits(2);
    relay.project.openclaw(&["state", "drop", "flow", "--key", "1"]).exits(0);
    relay.project.openclaw(&["state", "retry", "flow"]).says("0 items");
    relay.recover();
    assert_eq!((relay.a.posts().len(), relay.b.posts().len()), (1, 0));
}

#[test]
fn dropping_a_stuck_cursor_moves_memory_past_its_bad_entry() {
    let relay = Relay::with_flow(&format!(
        "steps:\n  - {{id: list, http: SOURCE/items}}\n  - {{id: new, set: '{{{{ steps.list.json[memory.n | default(0):] }}}}'}}\n  \
         - {{for_each: steps.new, {}}}\n  - remember: {{n: '{{{{ memory.n | default(0) + steps.new | length }}}}'}}",
        post("TO_A", "{{ item.id }}")
    ));
    relay.a.treat_only("2", Treatment::Refuse(400));
    relay.run_with([1, 2]).exits(1);
    relay.source.list([1, 2, 3]);
    let stuck = relay.run_aloud(&[]).exits(1);
    relay.project.openclaw(&["state", "list"]).says("since the last `remember`").says("400");
    relay.follow(&stuck, "state drop");
    relay.recover();
    assert_eq!(relay.a.posts(), ["1", "3"]);
}

#[test]
fn an_output_that_a_later_step_needs_is_asked_for() {
    let [a, b] = [post("TO_A", "{{ item.id }}"), post("TO_B", "{{ steps.a.json.id }}")];
    let relay = Relay::new(&format!("  - {{for_each: steps.fresh, steps: [{{id: a, {a}}}, {{{b}}}]}}\n"));
    relay.a.treat(|_| Treatment::StoreAndHangUp);
    relay.source.list([1]);
    let doubt = relay.run_aloud(&[]).exits(3).says("--output").never_says("in_doubt");
    relay.follow(&doubt, "--done");
    relay.follow(&relay.run_aloud(&[]).exits(1), "--output JSON");
    relay.recover();
    assert_eq!([relay.a.posts(), relay.b.posts()], [["1"], ["7"]]);
}
