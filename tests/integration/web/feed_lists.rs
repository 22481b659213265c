//! `feed` with a list or an OPML file, and what an upgrade does to the entries that a flow knows.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::json;

use super::*;

/// A feed that is named after its path, and whose one entry has the same id as that of every other.
fn feed_at(path: &str) -> String {
    format!("<rss><channel><title>{path}</title><item><guid>post-1</guid><link>{path}/1</link></item></channel></rss>")
}

#[test]
fn a_dead_or_hanging_feed_is_reported_and_holds_up_no_other() {
    let site =
        Site::answering(|request| status(if request.path == "/dead" { 404 } else { 200 }, feed_at(&request.path)));
    let hanging = raw_server(|mut stream| while stream.read(&mut [0; 64]).is_ok_and(|length| length > 0) {});
    let step = format!("timeout: 5s, feed: ['{hanging}', 'SITE/a', 'SITE/dead', 'SITE/b', 'SITE/a']");
    let run = project(&site, &step).run().exits(0);
    let list = &run.json()["outputs"]["it"];
    assert_eq!(column(&column(&list["entries"], "feed"), "title"), json!(["/a", "/b"]));
    assert_ne!(list["entries"][0]["id"], list["entries"][1]["id"]);
    assert_eq!(column(&list["failed"], "url"), json!([format!("{hanging}/"), format!("{}/dead", site.url)]));
    run.says("timed out").says("404");
    failure(&site, "feed: ['SITE/dead']").says("no feed of the list could be read");
}

#[test]
fn the_entries_of_a_feed_that_is_down_are_not_gone() {
    static IS_DOWN: AtomicBool = AtomicBool::new(false);
    let site = Site::answering(|request| {
        status(if request.path == "/b" && IS_DOWN.load(SeqCst) { 500 } else { 200 }, feed_at(&request.path))
    });
    let project = Project::with_flow(
        "steps:
          - { id: all, feed: { opml: feeds.opml } }
          - { id: fresh, dedupe: { items: '{{ steps.all.entries }}', key: url, keep: 1ms } }
          - { id: watch, diff: '{{ steps.all.entries }}' }
outputs: { it: '{{ [steps.fresh | length, steps.watch.changed, steps.all.failed | length] }}' }",
    );
    let opml = "<opml><body><outline text='R&D'><outline xmlUrl='SITE/a?x=1&y=2'/></outline>
        <outline xmlUrl='feed:SITE/b'/><outline isComment='true' xmlUrl='SITE/c'/></body></opml>";
    project.write("feeds.opml", opml.replace("SITE", &site.url));
    for (is_down, expected) in
        [(false, json!([2, false, 0])), (true, json!([0, false, 1])), (false, json!([0, false, 0]))]
    {
        IS_DOWN.store(is_down, SeqCst);
        assert_eq!(project.outputs()["it"], expected);
    }
    project.write("feeds.opml", "<opml><body><outline text='Empty'/></body></opml>");
    project.run().exits(1).says("feeds.opml lists no feed");
}

#[test]
fn a_list_is_checked_and_keeps_credentials_to_one_site() {
    let [site, other] = [(); 2].map(|()| Site::answering(|request| feed_at(&request.path)));
    project(&site, "feed: feeds.opml").run().exits(2).says("feed: { opml: feeds.opml }");
    project(&site, "feed: ['SITE', nowhere]").run().exits(2).says("`nowhere` is not a web address");
    let step = |second: &str| format!("feed: {{ url: ['SITE/a', '{second}/b'], headers: {{ Cookie: a=b }} }}");
    project(&site, &step(&other.url)).run().says("would go to 2 sites");
    assert!(other.received().is_empty());
    assert_eq!(output(&site, &step("SITE"))["failed"], json!([]));
}

#[test]
fn an_entry_from_before_the_upgrade_is_no_change() {
    static HAS_SECOND: AtomicBool = AtomicBool::new(false);
    let item = |id| {
        format!("<item><guid>{id}</guid><description>&lt;p>Hi&lt;img src='https://a.test/a.png'></description></item>")
    };
    let site = Site::answering(move |_| {
        format!("<rss>{}{}</rss>", item("old"), if HAS_SECOND.load(SeqCst) { item("new") } else { String::new() })
    });
    let flow = |value: &str| {
        format!(
            "steps: [{{ id: all, feed: '{}' }}, {{ id: watch, diff: {value} }}]\n\
             outputs: {{ changed: '{{{{ steps.watch.changed }}}}', entries: '{{{{ steps.all.entries }}}}' }}",
            site.url
        )
    };
    // The store is brought to what the last release left: fewer fields, and no note on the entry's content.
    let project =
        Project::with_flow(&flow("[{ id: old, title: '', url: null, published: null, summary: Hi, content: Hi }]"));
    project.run().exits(0);
    let store = rusqlite::Connection::open(project.path("state/flow/store.db")).unwrap();
    assert_eq!(store.execute(r#"UPDATE feeds SET entries = replace(entries, ',\"Whole\",false', '')"#, []), Ok(1));

    project.write("flow.yaml", flow("'{{ steps.all.entries }}'"));
    assert_eq!(project.outputs()["changed"], false);
    HAS_SECOND.store(true, SeqCst);
    let outputs = project.outputs();
    assert_eq!(outputs["changed"], true);
    assert_eq!(column(&outputs["entries"], "content"), json!(["Hi", "Hi![](https://a.test/a.png)"]));
}

#[test]
fn with_first_run_none_each_feed_starts_when_it_is_first_read() {
    static POLL: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
    let site = Site::answering(|request| {
        let (path, poll) = (&request.path, POLL.load(SeqCst));
        let count = if path == "/empty" { poll.min(1) } else { poll + 1 };
        let items = (0..count).map(|number| format!("<item><guid>urn:{path}/{number}</guid></item>"));
        status(if path == "/late" && poll == 0 { 404 } else { 200 }, format!("<rss>{}</rss>", String::from_iter(items)))
    });
    let flow = "steps:
          - { id: all, feed: ['SITE/a', 'SITE/late', 'SITE/empty'] }
          - { id: fresh, dedupe: { items: '{{ steps.all.entries }}', key: id, first_run: none } }
outputs: { it: '{{ steps.fresh }}' }";
    let project = Project::with_flow(&flow.replace("SITE", &site.url));
    for expected in [json!([]), json!(["urn:/a/1", "urn:/empty/0"]), json!(["urn:/a/2", "urn:/late/2"])] {
        assert_eq!(column(&project.outputs()["it"], "id"), expected);
        POLL.fetch_add(1, SeqCst);
    }
}
