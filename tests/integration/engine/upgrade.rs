//! A store of format 1 goes on where it stopped. The judge is the site: with what it had before the upgrade, it
//! must get each delivery once. See `tests/fixtures/upgrade`.

use std::path::Path;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use axum::Json;
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::support::{Output, Project, Received, Site};

const KEY: &str = "the key of a store of the first release";
const SCHEMA: &str = include_str!("../../../src/store/schema.sql");

#[derive(Default)]
struct Content {
    items: Vec<String>,
    /// Each is a destination, then the items that it is for.
    posts: Vec<String>,
}

struct Upgraded {
    name: &'static str,
    project: Project,
    site: Site,
    content: Arc<Mutex<Content>>,
    posts_before: usize,
}

fn answer(content: &mut Content, request: &Received) -> Response {
    match (request.method.as_str(), request.path.as_str()) {
        ("POST", path) => {
            let text =
                if path == "/posts" { request.text() } else { request.json()["content"].as_str().unwrap().into() };
            content.posts.push(text.trim_matches(['.', ' ', '\n']).to_owned());
            Json(json!({"id": "1", "last_word": text.split(' ').next_back()})).into_response()
        }
        (_, "/items") => Json(&content.items).into_response(),
        (_, "/posts") => Json(&content.posts).into_response(),
        (_, "/feed") => {
            let entry = |item| {
                let guid = fastrand::u64(..);
                format!("<item><guid>{guid}</guid><title>{item}</title><link>http://news.example/{item}</link></item>")
            };
            let entries: String = content.items.iter().map(entry).collect();
            format!("<rss version=\"2.0\"><channel><title>News</title>{entries}</channel></rss>").into_response()
        }
        _ => "later".into_response(),
    }
}

fn fixture(file: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/upgrade").join(file)).unwrap()
}

impl Upgraded {
    fn from(name: &'static str) -> Self {
        let rows = fixture(&format!("{name}.sql"));
        let noted = |mark: &'static str| rows.lines().filter_map(move |line| line.strip_prefix(mark));
        let posts: Vec<String> = noted("-- received: ").map(Into::into).collect();
        let posts_before = posts.len();
        let content = Arc::new(Mutex::new(Content { posts, ..Content::default() }));
        let served = content.clone();
        let site = Site::answering(move |request| answer(&mut served.lock(), request));
        let project = Project::new()
            .env("SITE", &site.url)
            .env("DISCORD_WEBHOOK_URL", &format!("{}/api/webhooks/1/a-secret-hook", site.url))
            .env("DAY", "tuesday")
            .env("TOKEN", "later-token")
            .env("OPENCLAW_CLUSTER_KEY", KEY)
            .env("OPENCLAW_KEEP_FOR", "5000w");
        project.write(&format!("{name}.yaml"), fixture(&format!("{name}.yaml")));
        project.write("state/flow/seal.key", digest(&SHA256, KEY.as_bytes()));
        let folder = project.dir().canonicalize().unwrap();
        load(&project, &rows.replace("$SITE", &site.url).replace("$FOLDER", folder.to_str().unwrap()));
        noted("-- cached: ").for_each(|entries| cache_feed(&project, &format!("{}/feed", site.url), entries));
        Self { name, project, site, content, posts_before }
    }

    /// Runs the flow, while the source lists these items.
    fn run(&self, items: &str) -> Output {
        self.run_with(items, &[])
    }

    fn run_with(&self, items: &str, more: &[&str]) -> Output {
        self.content.lock().items = items.split_whitespace().map(Into::into).collect();
        let file = format!("{}.yaml", self.name);
        self.project.openclaw(&[&["flow", "run", &file, "--allow-host", "127.0.0.1"], more].concat())
    }

    /// `runs COMMAND RUN …` on the run with this position, from the oldest.
    fn on_run(&self, position: usize, command: &str, more: &[&str]) -> Output {
        let runs = self.project.runs();
        let run = runs[runs.len() - 1 - position]["run"].as_str().unwrap();
        self.project.openclaw(&[&["runs", command, run], more].concat())
    }

    /// Asserts the deliveries since the upgrade, such as `A b, B b`, in any order and grouping.
    #[track_caller]
    fn has_sent(&self, expected: &str) {
        let posts = self.content.lock().posts[self.posts_before..].to_vec();
        let deliveries = |post: &str| {
            let (destination, items) = post.split_once(' ').unwrap_or((post, ""));
            items.split(' ').map(|item| format!("{destination} {item}")).collect::<Vec<_>>()
        };
        let mut sent: Vec<String> = posts.iter().flat_map(|post| deliveries(post)).collect();
        let mut expected: Vec<String> = expected.split_terminator(", ").flat_map(deliveries).collect();
        sent.sort();
        expected.sort();
        assert_eq!(sent, expected, "{posts:?}");
    }

    /// As [`Upgraded::has_sent`], once another run has found nothing left to do.
    #[track_caller]
    fn ends_with(&self, expected: &str) {
        self.has_sent(expected);
        let items = self.content.lock().items.join(" ");
        self.run(&items).exits(0);
        self.has_sent(expected);
        self.project.openclaw(&["state", "list"]).exits(0).never_says("unfinished").never_says("reserved");
        assert!(self.project.runs().iter().all(|run| run["status"] != "in_doubt" && run["status"] != "waiting"));
    }
}

/// Ids that were in use and whose rows are gone must not be given out again, so each count goes on from 1000.
fn load(project: &Project, rows: &str) {
    #[cfg(feature = "temporal")]
    if std::env::var_os("OPENCLAW_TEST_CLUSTER").is_some() {
        return load_into_postgres(project, rows);
    }
    let counts = "DELETE FROM sqlite_sequence; INSERT INTO sqlite_sequence VALUES ('runs', 1000), ('memories', 1000), ('items', 1000)";
    let store = rusqlite::Connection::open(project.path("state/flow/store.db")).unwrap();
    store.execute_batch(&format!("BEGIN; {SCHEMA}\n{rows}\n{counts}; PRAGMA user_version = 1; COMMIT")).unwrap();
}

/// The first release stored the same rows on a cluster, in its schema with PostgreSQL's types.
#[cfg(feature = "temporal")]
fn load_into_postgres(project: &Project, rows: &str) {
    let schema = SCHEMA
        .replace(
            " INTEGER PRIMARY KEY AUTOINCREMENT",
            " BIGINT GENERATED BY DEFAULT AS IDENTITY (START 1001) PRIMARY KEY",
        )
        .replace(" INTEGER", " BIGINT")
        .replace(" BLOB", " BYTEA")
        .replace(" TEXT", " TEXT COLLATE \"C\"")
        .replace(" WITHOUT ROWID", "");
    // A command sets the database up, which gives the proof of the key.
    project.runs();
    let probe = project.cluster().query("SELECT probe FROM openclaw.cluster");
    project.cluster().query(&format!(
        "DROP SCHEMA openclaw CASCADE; CREATE SCHEMA openclaw; SET search_path = openclaw;\n{schema}\n{}\n{}\n\
         UPDATE runs SET id = id || '{}'; INSERT INTO cluster VALUES (1, '{}'); INSERT INTO executions SELECT id, 'gone' FROM runs",
        include_str!("../../../src/store/postgres/schema.sql"),
        rows.replace(", X'", ", '\\x"),
        // Tests share a Temporal server, on which a run's id names its workflow.
        fastrand::u32(..),
        probe.trim(),
    ));
    // The workflow of a run that was under way is still open, and no worker of this release will end it.
    for run in project.cluster().query("SELECT id FROM openclaw.runs WHERE status = 'running'").lines() {
        let id = format!("openclaw-{run}");
        project.cluster().temporal(&["workflow", "start", "-w", &id, "--type", "openclaw-run", "-t", "unserved"]);
    }
}

/// Puts a feed's last poll where the first release kept it.
fn cache_feed(project: &Project, url: &str, entries: &str) {
    let key = digest(&SHA256, format!("0.1.0 {}", json!(["feed", url])).as_bytes());
    let checksum = xxh3_64_with_seed(entries.as_bytes(), xxh3_64_with_seed(key.as_ref(), 0)).cast_signed();
    let cache = rusqlite::Connection::open(project.path("state/flow/cache.db")).unwrap();
    let table = "CREATE TABLE entries (key BLOB NOT NULL UNIQUE, stored_at INTEGER NOT NULL, checksum INTEGER NOT NULL, json TEXT NOT NULL)";
    cache.execute_batch(table).unwrap();
    cache
        .execute("INSERT INTO entries VALUES (?, unixepoch() * 1000, ?, ?)", (key.as_ref(), checksum, entries))
        .unwrap();
}

#[test]
fn seen_items_stay_seen_and_the_others_are_finished_though_the_source_has_dropped_them() {
    let store = Upgraded::from("relay");
    store.run("a d").exits(0);
    store.ends_with("A b d, B b c d");
}

#[test]
fn a_step_with_no_id_is_recognised_when_the_one_beside_it_is_corrected() {
    let store = Upgraded::from("relay");
    store.project.write("relay.yaml", fixture("relay.yaml").replace("B {{", "C {{"));
    store.run("a").exits(0);
    store.ends_with("A b, C b c");
}

#[test]
fn a_parked_item_of_a_subflow_stays_parked_and_then_gets_only_what_it_lacks() {
    let store = Upgraded::from("parked");
    store.project.write("parked-inner.yaml", fixture("parked-inner.yaml"));
    store.run("a").exits(0);
    store.has_sent("A b, B b");
    store.project.openclaw(&["state", "retry", "parked-inner/fresh"]).exits(0);
    store.run("").exits(0);
    store.ends_with("A b, B a b");
}

#[test]
fn a_doubt_stands_with_its_cause_until_a_person_settles_it() {
    let store = Upgraded::from("doubt");
    store.run("a b c d").exits(3).says("connection closed");
    store.has_sent("A d, B d");
    store.on_run(0, "resolve", &["each[0]/first", "--done"]).exits(0);
    store.on_run(0, "resolve", &["each[1]/first", "--not-done"]).exits(0);
    store.run("").exits(0);
    store.ends_with("A b d, B a b d");
}

#[test]
fn a_run_in_doubt_can_be_resolved_and_resumed() {
    let store = Upgraded::from("recipients");
    store.on_run(0, "resolve", &["each[0]/post[1]", "--done"]).exits(0);
    store.on_run(0, "resume", &[]).exits(0);
    store.ends_with("Y b, Z b");
}

#[test]
fn an_inner_loop_goes_on_with_the_recipients_that_lack_the_item() {
    let store = Upgraded::from("recipients");
    store.run("c").exits(3);
    store.on_run(0, "resolve", &["--done"]).exits(0);
    store.run("c").exits(0);
    store.ends_with("X c, Y b c, Z b c");
}

#[test]
fn a_killed_run_is_verified_and_finished_by_the_next_or_by_a_resume() {
    let store = Upgraded::from("killed");
    store.run("d").exits(0);
    store.ends_with("A c d, B b c d");

    let store = Upgraded::from("killed");
    store.on_run(0, "resume", &[]).exits(0);
    store.ends_with("A c, B b c");
}

#[test]
fn verify_is_asked_before_a_refused_post_is_sent_again() {
    let store = Upgraded::from("gateway");
    store.run("a b").exits(0);
    store.ends_with("A b");
}

#[test]
fn a_killed_run_without_items_is_resumed_after_its_effect() {
    let store = Upgraded::from("no-items");
    store.on_run(0, "resume", &[]).exits(0);
    store.has_sent("B a");
}

#[test]
fn a_digest_goes_only_where_it_is_lacking() {
    let store = Upgraded::from("digest");
    store.run("a b c").exits(0);
    store.ends_with("A c, X c, Y a b c");
}

#[test]
fn a_loop_in_doubt_at_its_only_element_is_not_sent_again_whether_that_is_a_batch_or_a_recipient() {
    for (name, expected) in [("one-channel", "X c"), ("one-batch", "A c, B a b c")] {
        let store = Upgraded::from(name);
        store.run("a b c").exits(3);
        store.on_run(0, "resolve", &["--all", "--done"]).exits(0);
        store.run("a b c").exits(0);
        store.ends_with(expected);
    }
}

#[test]
fn items_are_known_in_whichever_batch_they_come() {
    let store = Upgraded::from("batches");
    store.on_run(0, "resolve", &["--done"]).exits(0);
    store.run("e").exits(0);
    store.ends_with("A e, B a b d e");
}

#[test]
fn items_that_were_found_in_a_loop_are_finished_even_if_it_has_lost_their_element() {
    for towns in ["[north, south]", "[east]"] {
        let store = Upgraded::from("sources");
        store.project.write("sources.yaml", fixture("sources.yaml").replace("[north, south]", towns));
        store.on_run(0, "resolve", &["--done"]).exits(0);
        store.run("").exits(0);
        store.ends_with("B north-a south-a");
    }
}

#[test]
fn the_items_of_an_item_are_finished_with_it() {
    let store = Upgraded::from("threads");
    store.run("").exits(0);
    store.ends_with("B a1 a2");
}

#[test]
fn an_item_is_finished_with_its_own_inputs_and_what_its_run_made_for_it() {
    let store = Upgraded::from("album");
    store.run_with("c", &["-i", "name=summer"]).exits(0);
    store.has_sent("spring b, albums summer, summer c");
    let tokens: Vec<_> =
        store.site.received().iter().filter_map(|it| it.header("authorization").map(String::from)).collect();
    assert_eq!(tokens, ["later-token", "later-token"]);
}

#[test]
fn a_branch_that_has_sent_something_stays_chosen() {
    let store = Upgraded::from("branch");
    store.run("a").exits(0);
    store.ends_with("B a");
}

#[test]
fn a_digest_that_was_skipped_for_the_days_key_gets_the_owed_item_on_another_day() {
    let store = Upgraded::from("daily");
    store.run("a b").exits(0);
    store.ends_with("X b, B b");
}

#[test]
fn a_fallback_in_the_old_spelling_is_refused_and_still_counts_once_it_is_rewritten() {
    let store = Upgraded::from("fallback");
    store.run("a").exits(2).says("fallback:");
    store.project.write("fallback.yaml", fixture("fallback-rewritten.yaml"));
    store.run("a").exits(0);
    store.ends_with("B a");
}

#[test]
fn a_long_message_goes_on_with_its_next_part() {
    let store = Upgraded::from("message");
    store.run("a").exits(0);
    store.ends_with("A a-tail");
}

#[test]
fn each_destination_hears_of_each_change_once() {
    let store = Upgraded::from("diff");
    store.run("8").exits(0);
    store.ends_with("A 9-to-8, B 10-to-9 9-to-8");
}

#[test]
fn a_change_is_told_with_the_page_that_it_was_found_in() {
    let store = Upgraded::from("page");
    store.run("8").exits(0);
    store.ends_with("A 8, B 9 8");
}

#[test]
fn a_cursor_finishes_what_it_read_before_it_moves_on() {
    let store = Upgraded::from("cursor");
    store.run("a b c d").exits(0);
    store.ends_with("A d, B b c d");
}

#[test]
fn a_run_that_was_killed_after_remember_has_moved_the_cursor_and_is_finished() {
    let store = Upgraded::from("cursor-killed");
    store.run("a b c").exits(0);
    store.ends_with("A c, B a b c");
}

#[test]
fn a_once_key_goes_on_from_the_effect_that_failed() {
    let store = Upgraded::from("once");
    store.run("a b c").exits(0);
    store.ends_with("A c, B b c");
}

#[test]
fn what_was_approved_goes_out_and_a_waiting_run_keeps_its_items() {
    let store = Upgraded::from("approval");
    store.run("a b c").exits(0);
    store.has_sent("A a-first");
    store.on_run(1, "reject", &["each[0]/ask"]).exits(3);
    store.on_run(1, "approve", &[]).exits(0);
    store.ends_with("A a-first c-first, B c-first");
}

#[test]
fn a_waiting_run_with_a_cursor_sends_what_it_has_shown() {
    let store = Upgraded::from("cursor-waiting");
    store.content.lock().items = vec!["a".into(), "b".into(), "c".into()];
    store.on_run(0, "approve", &[]).exits(0);
    store.has_sent("A a b");
    store.run("a b c").exits(3).says("Post c?");
}

#[test]
fn the_identities_of_a_feed_move_from_the_cache_into_the_store() {
    let store = Upgraded::from("feed");
    store.run("a b c").exits(0);
    store.has_sent("A c");
    // A worker would keep the deleted file open, so a cluster gets another.
    let store = Upgraded { project: store.project.env("RESTARTED", "yes"), ..store };
    std::fs::remove_file(store.project.path("state/flow/cache.db")).unwrap();
    store.run("a b c d").exits(0);
    store.ends_with("A c d");
}
