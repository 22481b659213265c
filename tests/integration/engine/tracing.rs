//! `items list`, `show` and `skip`, and many doubts at once.

use std::collections::BTreeSet;

use axum::http::{StatusCode, header};
use serde_json::{Value as Json, json};

use super::{Relay, each_to, each_to_both};
use crate::support::{Project, Site, Treatment};

const FROM_FILE: &str = "steps:
  - { id: list, read: items.json }
  - { id: fresh, dedupe: { items: '{{ steps.list }}', key: id } }
";

fn keys(project: &Project, filter: &[&str]) -> Vec<String> {
    let items = project.openclaw(&[&["items", "list", "--json"], filter].concat()).exits(0).json();
    items.as_array().unwrap().iter().map(|item| item["key"].as_str().unwrap().to_owned()).collect()
}

fn show(project: &Project, key: &str) -> Json {
    project.openclaw(&["items", "show", "flow", key, "--json"]).exits(0).json()
}

#[test]
fn an_item_is_found_and_traced_after_its_runs_are_pruned() {
    let site = Site::answering(|request| {
        (StatusCode::CREATED, [(header::LOCATION, format!("/posts/about-{}", request.text()))], "")
    });
    let step = format!(
        "  - {{ id: blog, for_each: steps.fresh, http: {{ url: '{}/api', body: '{{{{ item.id }}}}' }} }}",
        site.url
    );
    let project = Project::with_flow(&[FROM_FILE, &step].concat());
    let long = "The ferry is back. ".repeat(500);
    let items = json!([
        {"id": "a1", "title": "Fähre nach Kiel", "url": "https://town.example/ferry", "text": long},
        {"id": "b2", "title": "東京の橋", "link": "https://town.example/bridge"},
    ]);
    project.write("items.json", items.to_string());
    let run = project.run().exits(0).json()["run"].take();
    project.openclaw(&["runs", "prune", "--keep", "0"]).exits(0).says("dropped 1 run");

    let post = format!("{}/posts/about-a1", site.url);
    for (text, found) in
        [("FÄHRE kiel", "a1"), ("京の", "b2"), ("http://town.example/bri", "b2"), (&post, "a1"), ("B2", "b2")]
    {
        assert_eq!(keys(&project, &[text]), [found], "{text}");
    }
    assert_eq!(keys(&project, &["--flow", "flow.yaml", "--state", "seen", "--since", "1h"]), ["b2", "a1"]);
    for filter in [&["kiel", "bridge"][..], &["%"], &["--until", "2020-01-01"], &["--state", "parked"]] {
        assert_eq!(keys(&project, filter), [""; 0], "{filter:?}");
    }
    let item = show(&project, "a1");
    let effect = &item["effects"][0];
    assert_eq!([&effect["step"], &effect["run"], &effect["url"]], [&json!("blog"), &run, &json!(post)]);
    assert_eq!((&effect["to"], &item["value"]), (&json!(format!("POST {}/api", site.url)), &items[0]));
    project.openclaw(&["items", "show", "flow", "a1"]).exits(0).says("Fähre nach Kiel").says(&post);
    project.openclaw(&["items", "show", "flow", "zz"]).exits(2).says("no item with the key `zz`");
    project.openclaw(&["items", "list", "--flow", "flwo"]).exits(2).says("did you mean `flow`?");
    project.openclaw(&["items", "list", "--since", "soon"]).exits(2).says("is not a time");
}

#[test]
fn a_search_agrees_with_a_plain_look_at_every_item_whatever_has_become_of_them() {
    const WORDS: [&str; 6] = ["ferry", "Bridge", "tide", "WIND", "harbour", "quay"];
    let mut random = fastrand::Rng::with_seed(7);
    let mut items: Vec<Json> = (0..900)
        .map(|n| {
            let title = [0; 2].map(|_| WORDS[random.usize(..WORDS.len())]).join(" ");
            json!({"id": format!("k{n}"), "other": format!("o{n}"), "title": title, "is_bad": n % 97 == 0})
        })
        .collect();
    let check = "  - { for_each: steps.fresh, assert: not item.is_bad }\noutputs: { done: true }";
    let project = Project::with_flow(&[FROM_FILE, check].concat());
    let agrees = |items: &[Json], field: &str, skipped: &str| {
        let key = |item: &Json| item[field].as_str().unwrap().to_owned();
        for (text, state) in
            [("", ""), ("ferry wind", ""), ("rbou 1", "seen"), ("7", "unfinished"), ("", "skipped"), ("k", "")]
        {
            let fits = |item: &&Json| {
                let words = format!("{} {}", key(item), item["title"].as_str().unwrap()).to_lowercase();
                let own = match item["is_bad"] == true {
                    true if item["id"] == skipped => "skipped",
                    true => "unfinished",
                    false => "seen",
                };
                text.split(' ').all(|word| words.contains(word)) && (state.is_empty() || state == own)
            };
            let filter = if state.is_empty() { vec![text] } else { vec![text, "--state", state] };
            assert_eq!(
                keys(&project, &filter),
                items.iter().rev().filter(fits).map(key).collect::<Vec<_>>(),
                "{filter:?}"
            );
        }
    };
    project.write("items.json", json!(items).to_string());
    project.run().exits(1);
    agrees(&items, "id", "");
    project.openclaw(&["items", "skip", "flow", "k97"]).exits(0);
    project.openclaw(&["state", "forget", "flow", "--key", "k300"]).exits(0);
    items.remove(300);
    agrees(&items, "id", "k97");
    project.write("items.json", json!(items).to_string());
    project.write("flow.yaml", project.read("flow.yaml").replace("key: id", "key: other"));
    project.run().exits(1);
    agrees(&items, "other", "k97");

    let server = project.serve(&[]);
    let (mut paged, mut before) = (BTreeSet::new(), json!(i64::MAX));
    while !before.is_null() {
        let mut page = server.get(&format!("/api/items?text=tide&before={before}")).is(200).json();
        assert!(page["items"].as_array().unwrap().iter().all(|item| paged.insert(item["id"].to_string())));
        before = page["older"].take();
    }
    assert_eq!(paged.len(), keys(&project, &["tide"]).len());
}

#[test]
fn no_secret_is_kept_or_can_be_searched_for() {
    let secret = "hunter2-very-secret";
    let flow = "steps:
  - { id: list, for_each: range(300) | list, set: { id: 'k{{ item }}', title: 'Key {{ secrets.TOKEN }}' } }
  - { id: fresh, dedupe: { items: '{{ steps.list }}', key: id } }
  - { for_each: steps.fresh, when: item.id == 'k1', write: { path: out.txt, append: true, content: '{{ item.title }}' } }";
    let project = Project::with_flow(flow).env("TOKEN", secret);
    project.run().exits(0);
    assert_eq!((keys(&project, &["hunter2"]).len(), keys(&project, &["key"]).len()), (0, 300));
    project.openclaw(&["items", "resend", "flow", "k1"]).exits(0).never_says(secret);
    assert_eq!(project.read("out.txt").matches(secret).count(), 2);
    project.openclaw(&["items", "show", "flow", "k1", "--json"]).exits(0).never_says(secret);
    assert!(memchr::memmem::find(&project.stored_bytes(), secret.as_bytes()).is_none());
}

#[test]
fn a_skipped_item_is_sent_no_further_and_a_forgotten_one_leaves_nothing() {
    let relay = Relay::new(&[each_to("TO_A", "id: a"), each_to("TO_B", "id: b")].concat());
    relay.b.treat_only("2", Treatment::Refuse(400));
    relay.run_with([1, 2]).exits(1);
    let project = &relay.project;
    project.openclaw(&["items", "list", "--state", "unfinished"]).exits(0).says("waits at b: ");
    let counts = project.serve(&[]).get("/api/flows/flow/destinations").is(200).json();
    let count = |step: &Json| json!([step["step"], step["sent"], step["waiting"]]);
    let counts: Json = counts["destinations"].as_array().unwrap().iter().map(count).collect();
    assert_eq!(counts, json!([["a", 2, 0], ["b", 1, 1]]));
    project.openclaw(&["items", "skip", "flow", "1"]).exits(2).says("is seen already");
    project.openclaw(&["items", "skip", "flow", "2"]).exits(0);
    relay.recover();
    assert_eq!((relay.b.posts(), keys(project, &["--state", "skipped"])), (vec!["1".into()], vec!["2".into()]));
    project.openclaw(&["items", "resend", "flow", "2", "--step", "b", "--allow-host", "127.0.0.1"]).exits(0);
    assert_eq!((relay.a.posts().len(), relay.b.posts().len(), &show(project, "2")["state"]), (2, 2, &json!("seen")));

    project.openclaw(&["state", "forget", "flow"]).exits(0);
    let db = rusqlite::Connection::open(project.path("state/flow/store.db")).unwrap();
    for table in ["ended_items", "ended_origins", "past_sendings", "item_blocks", "ledger"] {
        assert_eq!(db.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)), Ok(0), "{table}");
    }
}

#[test]
fn the_doubts_of_several_runs_are_answered_at_once() {
    let relay = Relay::new(&each_to_both());
    relay.a.treat(|post| if post == "2" { Treatment::DropAndHangUp } else { Treatment::StoreAndHangUp });
    for ids in [&[1][..], &[1, 2], &[1, 2, 3]] {
        relay.run_with(ids).exits(3);
    }
    let doubts = |more: &[&str]| relay.project.openclaw(&[&["runs", "doubts"], more].concat());
    let open = doubts(&["--flow", "flow", "--json"]).exits(0).json();
    assert_eq!((open.as_array().unwrap().len(), keys(&relay.project, &["--state", "in_doubt"]).len()), (3, 3));
    relay.project.openclaw(&["items", "resend", "flow", "1"]).exits(2).says("is in doubt");
    doubts(&["--done"]).exits(2).says("3 effects are in doubt");
    doubts(&["--step", "other"]).exits(0).says("nothing is in doubt");
    let lost = open.as_array().unwrap().iter().find(|doubt| doubt["item"] == "2").unwrap()["id"].as_str().unwrap();
    doubts(&[lost, "--not-done"]).exits(0).says("1 effect is resolved as not done");
    doubts(&[lost, "--done"]).exits(2).says("nothing was decided");
    doubts(&["--done", "--all"]).exits(0).says("2 effects are resolved as done");
    relay.recover();
    assert_eq!(relay.a.posts(), ["1", "3", "2"]);
    assert_eq!(relay.b.posts().len(), 3);
}

#[test]
fn runs_are_listed_by_date() {
    let project = Project::with_flow("steps: [{set: 1}]").env("TZ", "Europe/Berlin");
    project.run().exits(0);
    // 23:30 in Berlin, on a day of 25 hours.
    let late = "2026-10-25T22:30:00Z".parse::<jiff::Timestamp>().unwrap().as_millisecond();
    let db = rusqlite::Connection::open(project.path("state/flow/store.db")).unwrap();
    db.execute("UPDATE runs SET started_at = ?", [late]).unwrap();
    for (since, until, count) in [
        ("2026-10-25", "2026-10-25", 1),
        ("2026-10-26", "2026-10-27", 0),
        ("2026-10-01", "2026-10-24", 0),
        ("2026-10-25 23:00", "2026-10-25 23:29", 0),
    ] {
        let runs = project.openclaw(&["runs", "list", "--json", "--since", since, "--until", until]).exits(0).json();
        assert_eq!(runs.as_array().unwrap().len(), count, "{since} to {until}");
    }
}
