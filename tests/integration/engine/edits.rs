//! An edit of the flow, or of its source, neither repeats an effect nor strands an item.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;

use super::{Relay, each_to, each_to_both, post};
use crate::support::{Output, Site, Treatment};

#[test]
fn a_corrected_address_gets_the_item_and_the_other_does_not_get_it_again() {
    for steps in [each_to_both(), [each_to("TO_A", ""), each_to("TO_B", "")].concat()] {
        let relay = Relay::new(&steps.replace("TO_B", "TO_Bx"));
        relay.run_with([1]).exits(1).says("404");
        relay.edit("postsx", "posts");
        relay.recover();
        assert_eq!([relay.a.posts(), relay.b.posts()], [["1"]; 2], "{steps}");
    }
}

#[test]
fn an_id_a_retry_a_new_step_and_another_order_repeat_nothing() {
    let (a, b) = (each_to("TO_A", ""), each_to("TO_B", ""));
    for edited in [
        [each_to("TO_A", "id: first, retry: 1"), each_to("TO_B", "id: second")].concat(),
        format!("  - set: 1\n{b}{a}"),
        each_to_both(),
    ] {
        let relay = Relay::new(&format!("{a}{b}"));
        relay.b.treat(|_| Treatment::Refuse(400));
        relay.run_with([1]).exits(1);
        relay.write("flow.yaml", &[Relay::START, &edited].concat());
        relay.recover();
        assert_eq!([relay.a.posts(), relay.b.posts()], [["1"]; 2], "{edited}");
    }
}

#[test]
fn steps_that_cannot_be_matched_are_refused_with_the_command_that_settles_it() {
    let relay = Relay::new(&[each_to("TO_A", "id: old"), each_to("TO_B", "")].concat());
    relay.b.treat(|_| Treatment::Refuse(400));
    relay.run_with([1]).exits(1);
    let by_curl = "  - {id: new, for_each: steps.fresh, exec: [curl, -sf, -d, '{{ item.id }}', TO_A]}\n";
    relay.write("flow.yaml", &[Relay::START, by_curl, &each_to("TO_B", "")].concat());
    relay.project.run().says("openclaw state move flow/old flow/new");
    relay.project.openclaw(&["state", "move", "flow/old", "flow/new"]).exits(0);
    relay.recover();
    assert_eq!([relay.a.posts(), relay.b.posts()], [["1"]; 2]);
}

#[test]
fn another_key_publishes_nothing_again() {
    let entry = |n: u8| json!({"id": n.to_string(), "url": format!("https://town.example/{n}")});
    let relay = Relay::new(&each_to("TO_A", ""));
    relay.source.list_entries([entry(1), entry(2)]);
    relay.project.run().exits(0);
    relay.edit("key: id", "key: url");
    relay.source.list_entries([entry(2), entry(3)]);
    relay.project.run().exits(0);
    relay.source.list_entries([1, 2, 3].map(entry));
    relay.recover();
    assert_eq!(relay.a.posts(), ["1", "2", "3"]);
}

#[test]
fn a_key_that_the_items_no_longer_have_is_refused_with_the_command_that_settles_it() {
    let relay = Relay::new(&format!("  - {{for_each: steps.fresh, {}}}", post("TO_A", "{{ item.title }}")));
    relay.source.list_entries([json!({"id": 1, "title": "old"})]);
    relay.project.run().exits(0);
    relay.edit("key: id", "key: title");
    relay.source.list_entries([json!({"title": "old"})]);
    relay.project.run().says("openclaw state rekey flow/fresh");
    relay.project.openclaw(&["state", "rekey", "flow/fresh"]).exits(0);
    relay.project.run().exits(0);
    relay.source.list_entries([json!({"title": "old"}), json!({"title": "new"})]);
    relay.recover();
    assert_eq!(relay.a.posts(), ["old", "new"]);
}

#[test]
fn a_new_destination_gets_no_seen_item() {
    let relay = Relay::new(&each_to("TO_A", ""));
    relay.run_with([1, 2]).exits(0);
    relay.write("flow.yaml", &[Relay::START, &each_to_both()].concat());
    relay.run_with([1, 2, 3]).exits(0);
    assert_eq!((relay.a.posts().len(), relay.b.posts()), (3, vec!["3".to_owned()]));
}

/// A flow that posts the titles of a feed, and a way to run it while the feed has these guids, links and titles.
fn feed_relay() -> (Relay, impl Fn(&Relay, &[[&str; 3]])) {
    let entries = Arc::new(Mutex::new(String::new()));
    let served = entries.clone();
    let site = Site::answering(move |_| format!("<rss><channel><title>t</title>{}</channel></rss>", served.lock()));
    let relay = Relay::with_flow(&format!(
        "steps:\n  - {{id: feed, feed: '{}'}}\n  - {{id: fresh, dedupe: {{items: '{{{{ steps.feed.entries }}}}', key: id}}}}\n  \
         - {{for_each: steps.fresh, {}}}",
        site.url,
        post("TO_A", "{{ item.title }}")
    ));
    let poll = move |relay: &Relay, listed: &[[&str; 3]]| {
        let entry = |[guid, link, title]: &[&str; 3]| {
            format!("<item><guid>{guid}</guid><link>{link}</link><title>{title}</title></item>")
        };
        *entries.lock() = listed.iter().map(entry).collect();
        let before = site.received().len();
        relay.project.run().exits(0);
        assert_eq!(site.received().len(), before + 1);
    };
    (relay, poll)
}

#[test]
fn changing_guids_look_old_without_the_cache() {
    let (relay, poll) = feed_relay();
    for guid in ["a", "b", "c"] {
        poll(&relay, &[[guid, "https://town.example/1", "Tides"]]);
        let files =
            std::fs::read_dir(relay.project.path("state/flow")).into_iter().flatten().map(|file| file.unwrap().path());
        files
            .filter(|file| file.to_string_lossy().contains("cache.db"))
            .for_each(|file| std::fs::remove_file(file).unwrap());
    }
    assert_eq!(relay.a.posts(), ["Tides"]);
}

#[test]
fn a_blog_that_turns_on_https_has_only_its_new_entry() {
    for key in ["key: id", "key: url"] {
        let (relay, poll) = feed_relay();
        relay.edit("key: id", key);
        let entry = |link, title| [link, link, title];
        poll(&relay, &[entry("http://town.example/1", "Tides")]);
        poll(&relay, &[entry("https://town.example/2", "Winds"), entry("https://town.example/1", "Tides")]);
        assert_eq!(relay.a.posts(), ["Tides", "Winds"], "{key}");
    }
}

/// A relay with these steps, after a run in which B has refused item 1.
fn half_delivered(steps: &str) -> Relay {
    let relay = Relay::new(steps);
    relay.b.treat(|_| Treatment::Refuse(400));
    relay.run_with([1]).exits(1);
    relay.b.recover();
    relay
}

impl Relay {
    fn rewrite(&self, steps: &str) {
        self.write("flow.yaml", &[Self::START, steps].concat());
    }

    #[track_caller]
    fn is_refused(&self) -> Output {
        let sent = || self.a.site.posts().len() + self.b.site.posts().len();
        let before = sent();
        let refusal = self.run_aloud(&[]).exits(2).says("has sent items");
        assert_eq!(sent(), before);
        refusal
    }
}

/// A loop that posts each item to each of `recipients`, whose field `at` is an address.
fn each_to_list(recipients: &str) -> String {
    let send = post("'{{ to.at }}'", "{{ item.id }}");
    format!("  - {{for_each: {recipients}, as: to, steps: [{{for_each: steps.fresh, {send}}}]}}\n")
}

/// Pairs of flows. In the second, the step that posts to A would look for its rows in another place.
fn reshapings() -> Vec<(String, String)> {
    let (a, b) = (each_to("TO_A", "id: a"), each_to("TO_B", "id: b"));
    let (both, list) = (format!("{a}{b}"), each_to_list("[{at: TO_A, name: x}, {at: TO_B}]"));
    let named_list =
        format!("  - {{id: all, set: [{{at: TO_A, name: x}}, {{at: TO_B}}]}}\n{}", each_to_list("steps.all"));
    let second = "  - {id: again, dedupe: {items: '{{ steps.fresh }}', key: id}}\n";
    let untraced = "\"steps.fresh | map(attribute='id') | map('string') | map('lower') | list\"";
    vec![
        (both.clone(), each_to_list("[{at: TO_A}]") + &b),
        (both.clone(), list.clone()),
        (both.clone(), list.replace("{for_each: steps.fresh", "{id: b, for_each: steps.fresh")),
        (list.clone(), both.clone()),
        (list.clone(), list.replace("name: x", "name: y")),
        (named_list.clone(), named_list.replace("name: x", "name: y")),
        (both.clone(), both.replace("id: a", "id: a, repeat: {until: 'true'}")),
        (both.clone(), second.to_owned() + &both.replace("steps.fresh", "steps.again")),
        (both.clone(), both.replace("steps.fresh", untraced).replace("item.id", "item")),
    ]
}

#[test]
fn other_loops_or_sources_around_a_step_are_refused_until_its_items_are_finished() {
    for (before, after) in reshapings() {
        let relay = half_delivered(&before);
        relay.rewrite(&after);
        relay.is_refused().never_says("state move");
        relay.rewrite(&before);
        relay.recover();
        relay.rewrite(&after);
        relay.run_with([1, 2]).exits(0);
        assert_eq!([relay.a.posts(), relay.b.posts()], [["1", "2"]; 2], "{after}");
    }
}

#[test]
fn dropping_the_items_of_a_refused_step_repeats_nothing_and_spares_the_others() {
    let (before, after) = reshapings().remove(1);
    let relay = half_delivered(&before);
    relay.a.treat(|_| Treatment::Refuse(400));
    relay.b.treat(|_| Treatment::Refuse(400));
    relay.run_with([1, 2]).exits(1);
    relay.rewrite(&after);
    relay.follow(&relay.is_refused(), "state drop").says("dropped 1 item");
    relay.recover();
    assert_eq!((relay.a.posts(), relay.b.posts()), (vec!["1".into(), "2".into()], vec!["2".into()]));
}

#[test]
fn a_list_may_have_an_address_corrected_and_items_may_be_sorted() {
    let relay = half_delivered(&each_to_list("[{name: x, at: TO_A}, {at: TO_Bx}]"));
    relay.edit("postsx", "posts");
    relay.edit("for_each: steps.fresh", "for_each: steps.fresh | reverse | list");
    relay.recover();
    assert_eq!([relay.a.posts(), relay.b.posts()], [["1"]; 2]);
}

#[test]
fn a_fallback_that_has_delivered_cannot_be_removed() {
    let fallback = format!("id: main, fallback: [{{{}}}]", post("TO_A", "spare {{ item.id }}"));
    let relay = half_delivered(&[each_to("TO_B", &fallback), each_to("TO_B", "id: last")].concat());
    relay.rewrite(&[each_to("TO_B", "id: main"), each_to("TO_B", "id: last")].concat());
    relay.is_refused().says("no longer the `fallback` of `main`");
}

#[test]
fn an_unchanged_step_is_followed_when_another_takes_its_id() {
    for [a, b] in [["id: two", "id: one"], ["id: two", "id: three"]] {
        let relay = half_delivered(&[each_to("TO_A", "id: one"), each_to("TO_B", "id: two")].concat());
        relay.rewrite(&[each_to("TO_A", a), each_to("TO_B", b)].concat());
        relay.recover();
        assert_eq!([relay.a.posts(), relay.b.posts()], [["1"]; 2], "{a}, {b}");
    }
}

#[test]
fn steps_that_swap_places_and_all_get_new_addresses_repeat_nothing() {
    let relay = half_delivered(&[each_to("TO_A?v=1", ""), each_to("TO_B?v=1", "")].concat());
    relay.rewrite(&[each_to("TO_B?v=2", ""), each_to("TO_A?v=2", "")].concat());
    relay.recover();
    assert_eq!([relay.a.posts(), relay.b.posts()], [["1"]; 2]);
}

#[test]
fn a_step_that_is_copied_and_reworded_is_refused_with_choices_that_can_be_told_apart() {
    let to =
        |room: &str| format!("  - {{for_each: steps.fresh, {}}}\n", post("TO_A", &format!("{room} {{{{ item.id }}}}")));
    let relay = half_delivered(&[to("news"), each_to("TO_B", "")].concat());
    relay.rewrite(&[to("news: read"), each_to("TO_B", ""), to("ops")].concat());
    let address = format!("{}/posts", relay.a.site.url);
    let refusal = relay.is_refused().says(&format!("line 4 ({address})")).says(&format!("line 6 ({address})"));
    relay.follow(&refusal, "move flow/was:http-3 flow/http-3").says("takes the place of");
    relay.recover();
    assert_eq!(relay.a.posts(), ["news 1", "ops 1"]);
}

#[test]
fn a_scope_that_is_added_or_rewritten_keeps_its_memory_once_moved() {
    let relay = half_delivered(&each_to_both());
    relay.edit("steps:\n", "inputs: {town: Kiel}\nsteps:\n");
    for (old, new) in [("key: id", "key: id, scope: '{{ inputs.town }}'"), ("scope: '", "scope: 'town-")] {
        relay.edit(old, new);
        let refusal = relay.run_aloud(&[]).exits(1).says("state forget flow/fresh");
        relay.follow(&refusal, "state move");
        relay.recover();
    }
    assert_eq!([relay.a.posts(), relay.b.posts()], [["1"]; 2]);

    // Neither another way to write the same scope nor another value is an edit of the memory.
    relay.edit("inputs.town }}", "inputs.town | trim }}");
    relay.project.run().exits(0);
    relay.run_aloud(&["-i", "town=Bonn"]).exits(0);
    assert_eq!(relay.a.posts(), ["1", "1"]);
}

#[test]
fn a_rewritten_scope_starts_afresh_once_the_old_one_is_forgotten() {
    let relay = Relay::new(&each_to("TO_A", ""));
    relay.run_with([1]).exits(0);
    relay.edit("key: id", "key: id, scope: other");
    relay.follow(&relay.run_aloud(&[]).exits(1), "state forget");
    relay.recover();
    assert_eq!(relay.a.posts(), ["1", "1"]);
}

#[test]
fn a_scope_with_a_secret_in_it_can_be_moved_by_its_label() {
    let mut relay = half_delivered(&each_to_both());
    relay.project = relay.project.env("ACCOUNT", "account-0123456789");
    relay.edit("key: id", "key: id, scope: '{{ secrets.ACCOUNT }}'");
    let refusal = relay.run_aloud(&[]).exits(1).never_says("0123456789");
    let label = refusal.stderr.lines().find_map(|line| Some(line.split_once("--to-scope ")?.1.trim_matches('\'')));
    relay.project.openclaw(&["state", "move", "flow/fresh", "--scope", "", "--to-scope", label.unwrap()]).exits(0);
    relay.recover();
    assert_eq!([relay.a.posts(), relay.b.posts()], [["1"]; 2]);
}
