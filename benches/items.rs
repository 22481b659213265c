//! How long `items list` takes with a million items, as a whole process, and the page's API for the same.
//!
//! `cargo bench --bench items [COUNT]`; `OPENCLAW_BIN` names another binary to measure. Real runs find the items. Their
//! posts, and the hundredth that is parked, are written into the store directly.

mod support;

use std::time::{Duration, Instant};

use serde_json::{Value as Json, json};
use support::{Project, arguments, usage};

const FLOWS: usize = 10;
const TARGET: Duration = Duration::from_millis(100);
const FLOW: &str = "steps:
  - { id: list, read: items.json }
  - { id: fresh, dedupe: { items: '{{ steps.list }}', key: id } }
outputs: { new: '{{ steps.fresh | length }}' }";
const POSTS_AND_PARKED: &str = "
    INSERT INTO ledger (subject, step, part, purpose, status, effect, run, at, what, output)
    SELECT id, 'blog', '', 'effect', 'succeeded', 1, 1, at, '',
           json_object('id', id, 'url', 'https://blog.example.org/archives/' || id, 'outcome', 'created') FROM ended_items;
    UPDATE items SET state = 'parked', value = (SELECT value FROM ended_items WHERE id = items.id),
           flow = (SELECT flow FROM memories WHERE id = memory) WHERE id % 100 = 0;
    DELETE FROM item_blocks";

fn main() {
    let count: usize =
        arguments().first().map_or(Ok(1_000_000), |given| given.parse()).unwrap_or_else(|_| usage("items [COUNT]"));
    let project = filled(count);
    let server = project.serve(&[]);
    let oldest_post = "https://blog.example.org/archives/1";
    println!("| Search among {count} items | Found | `items list`: ms | The page's API: ms |\n|---|---|---|---|");
    let mut slowest = Duration::ZERO;
    for (what, text, filters, finds) in [
        ("nothing typed", "", &[][..], true),
        ("a common word", "the", &[], true),
        ("a word of the oldest item alone", "zeppelin", &[], true),
        ("the start of a post's address", oldest_post, &[], true),
        ("no match", "xylophone", &[], false),
        ("no match, two letters", "qx", &[], false),
        ("two common words that never meet", "morning evening", &[], false),
        ("a common word in the oldest flow", "the", &[("flow", "flow-0")], true),
        ("a common word, parked", "the", &[("state", "parked")], true),
        ("no match, parked", "xylophone", &[("state", "parked")], false),
        ("a common word, in a state that none has", "the", &[("state", "skipped")], false),
        ("a common word, at a time that none has", "the", &[("until", "2020-01-01T00:00:00Z")], false),
    ] {
        let flags: Vec<String> = filters.iter().map(|(name, value)| format!("--{name}={value}")).collect();
        let args: Vec<&str> =
            ["items", "list", "--json", "-n", "50", text].into_iter().chain(flags.iter().map(String::as_str)).collect();
        let query = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("text", text)
            .extend_pairs(filters)
            .finish();
        let found = project.openclaw(&args).exits(0).json().as_array().unwrap().len();
        assert_eq!(found > 0, finds, "{what}");
        let command = median(|| drop(project.openclaw(&args).exits(0)));
        let api = median(|| drop(server.get(&format!("/api/items?{query}")).is(200)));
        println!("| {what} | {found} | {:.0} | {:.0} |", command.as_secs_f64() * 1000.0, api.as_secs_f64() * 1000.0);
        slowest = slowest.max(command).max(api);
    }
    let verdict = if slowest < TARGET { "under" } else { "NOT under" };
    println!("\nThe slowest takes {slowest:.0?}, which is {verdict} {TARGET:?}.");
    let counts = median(|| drop(server.get("/api/flows/flow-0/destinations").is(200)));
    println!("What a flow's destinations have had: {counts:.0?}.");
}

fn filled(count: usize) -> Project {
    let (project, mut random) = (Project::new(), fastrand::Rng::with_seed(1));
    let word = |random: &mut fastrand::Rng| -> String {
        let syllable = |_| [b"bcdfgklmnprstv"[random.usize(..14)], b"aeiou"[random.usize(..5)]].map(char::from);
        (0..3).flat_map(syllable).collect()
    };
    let words: Vec<String> = (0..20_000).map(|_| word(&mut random)).collect();
    let mut item = |n: usize| -> Json {
        let mut title: Vec<&str> = (0..6).map(|_| words[random.usize(..words.len())].as_str()).collect();
        let url = format!("https://news.example.com/2027/{:02}/{}", n % 12 + 1, title[..4].join("-"));
        title.extend(["the", if n == 0 { "zeppelin" } else { ["morning", "evening"][n % 2] }]);
        json!({"id": format!("{:032x}", random.u128(..)), "title": title.join(" "), "url": url})
    };
    let run = |flow: usize| drop(project.openclaw(&["flow", "run", "-q", &format!("flow-{flow}.yaml")]).exits(0));
    for flow in 0..FLOWS {
        let items: Json = (flow * count / FLOWS..(flow + 1) * count / FLOWS).map(&mut item).collect();
        project.write("items.json", items.to_string());
        project.write(&format!("flow-{flow}.yaml"), FLOW);
        run(flow);
    }
    rusqlite::Connection::open(project.path("state/flow/store.db")).unwrap().execute_batch(POSTS_AND_PARKED).unwrap();
    project.write("items.json", "[]");
    run(0);
    project
}

fn median(mut work: impl FnMut()) -> Duration {
    let time = |_| {
        let began = Instant::now();
        work();
        began.elapsed()
    };
    let mut times: Vec<_> = (0..7).map(time).collect();
    times.sort_unstable();
    times[3]
}
