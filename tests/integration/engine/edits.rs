//! An edit of the flow, or of its source, neither repeats an effect nor strands an item.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;

use super::{Relay, each_to, each_to_both, post};
use crate::support::{Site, Treatment};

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
