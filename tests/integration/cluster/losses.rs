//! Workers and servers that die, freeze or are stopped, while the run goes on.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use serde_json::json;

use super::{on_cluster, on_impatient_cluster};
use crate::support::cluster::{Cluster, Server, shared_temporal};
use crate::support::{Blog, Project, Running, Site, Treatment, eventually};

const POST: &str = "steps:\n  - id: post\n    http: {url: BLOG/posts, body: a}\n    retry: 3\n";
const VERIFY: &str =
    "    verify: [{id: list, http: BLOG/posts}, {assert: \"'a' in steps.list.json\"}]\n    settle: 1s\n";
const THEN: &str = "  - http: {url: BLOG/posts, body: after}\n";

fn freeze(worker: &Running) {
    worker.signal(libc::SIGSTOP);
    let state = || std::fs::read_to_string(format!("/proc/{}/stat", worker.id())).unwrap();
    eventually("the worker has stopped", || state().contains(") T "));
}

#[test]
fn an_effect_whose_worker_dies_is_in_doubt_and_is_not_sent_again() {
    let blog = Blog::start();
    blog.treat_only("a", Treatment::StoreAndStall);
    let project = on_impatient_cluster(blog.project(&format!("{POST}{THEN}")));
    let (first, running) = (project.worker(), project.start());
    blog.wait_for_post("a");
    first.kill();
    let _second = project.worker();
    running.wait().exits(3).says("its worker was lost").says("--temporal");
    project.on_last_run("resolve", &["post", "--done"]).exits(0);
    project.on_last_run("resume", &[]).exits(0);
    assert_eq!(blog.site.posts(), ["a", "after"]);
}

#[test]
fn verify_decides_for_an_effect_whose_worker_died() {
    for (treatment, sent) in [(Treatment::StoreAndStall, 2), (Treatment::DropAndStall, 3)] {
        let blog = Blog::start();
        blog.treat_only("a", treatment);
        let project = on_impatient_cluster(blog.project(&format!("{POST}{VERIFY}{THEN}")));
        let (first, running) = (project.worker(), project.start());
        blog.wait_for_post("a");
        first.kill();
        blog.recover();
        let _second = project.worker();
        running.wait().exits(0);
        assert_eq!((blog.posts(), blog.site.posts().len()), (vec!["a".into(), "after".into()], sent));
    }
}

#[test]
fn a_read_whose_worker_dies_is_made_again_even_with_no_retries() {
    static IS_FIRST: AtomicBool = AtomicBool::new(true);
    let site = Site::serve(Router::new().fallback(get(|| async {
        if IS_FIRST.swap(false, Ordering::Relaxed) { std::future::pending().await } else { "here" }
    })));
    let flow = format!(
        "steps: [{{id: page, retry: 0, http: '{}'}}]\noutputs: {{text: '{{{{ steps.page.text }}}}'}}",
        site.url
    );
    let project = on_impatient_cluster(Project::with_flow(&flow));
    let (first, running) = (project.worker(), project.start());
    eventually("the read begins", || !site.received().is_empty());
    first.kill();
    let _second = project.worker();
    assert_eq!(running.wait().exits(0).json()["outputs"], json!({"text": "here"}));
}

#[test]
fn a_frozen_worker_that_wakes_up_cannot_start_the_effect_that_was_taken_from_it() {
    // The block's worker is frozen between its first step and its post.
    let blog = Blog::start();
    static IS_FROZEN: AtomicBool = AtomicBool::new(false);
    let gate = Site::answering(|_| eventually("the worker is frozen", || IS_FROZEN.load(Ordering::Relaxed)));
    let flow = format!(
        "steps:\n  - browser:\n      steps:\n        - http: {}\n        - http: {{url: BLOG/posts, body: a}}",
        gate.url
    );
    let project = on_impatient_cluster(blog.project(&flow));
    // With its one slot taken it has no open poll, in which a task would be stuck.
    let (frozen, running) = (project.worker_with(&["--slots", "1"], &[]), project.start());
    eventually("the block begins", || !gate.received().is_empty());
    freeze(&frozen);
    IS_FROZEN.store(true, Ordering::Relaxed);
    let _second = project.worker_with(&[], &[("OPENCLAW_STATE_DIR", project.path("second").to_str().unwrap())]);
    running.wait().exits(0);
    frozen.signal(libc::SIGCONT);
    frozen.signal(libc::SIGTERM);
    frozen.wait().exits(0);
    assert_eq!((gate.received().len(), blog.site.posts()), (2, vec!["a".into()]));
    assert_eq!(project.runs()[0]["status"], "succeeded");
}

#[test]
fn a_frozen_worker_that_wakes_up_does_not_act_on_the_intent_that_it_had_recorded() {
    let blog = Blog::start();
    let project = on_impatient_cluster(blog.project(&format!("{POST}{VERIFY}")));
    let (frozen, cluster) = (project.worker_with(&["--slots", "1"], &[]), project.cluster());
    // The intent's commit lasts until the worker is frozen.
    cluster.query(
        "CREATE TABLE public.is_frozen (); \
         CREATE FUNCTION public.linger() RETURNS TRIGGER LANGUAGE plpgsql AS \
         'BEGIN WHILE NOT EXISTS (SELECT FROM public.is_frozen) LOOP PERFORM pg_sleep(0.05); END LOOP; RETURN NULL; END'; \
         CREATE CONSTRAINT TRIGGER linger AFTER INSERT ON openclaw.steps INITIALLY DEFERRED \
         FOR EACH ROW WHEN (NEW.status = 'sent') EXECUTE FUNCTION public.linger()",
    );
    let running = project.start();
    let lingering = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
    eventually("the intent is being committed", || !cluster.query(lingering).is_empty());
    freeze(&frozen);
    cluster.query("INSERT INTO public.is_frozen DEFAULT VALUES");
    let _second = project.worker();
    running.wait().exits(0);
    frozen.signal(libc::SIGCONT);
    frozen.signal(libc::SIGTERM);
    frozen.wait().exits(0);
    assert_eq!(blog.site.posts(), ["a"]);
}

#[test]
fn a_stopped_worker_finishes_its_effect_and_hands_back_its_sleep() {
    let blog = Blog::start();
    blog.treat_only("a", Treatment::StoreAfter(Duration::from_secs(2)));
    let project = on_cluster(blog.project(&format!("{POST}  - {{sleep: 1h, needs: []}}")));
    let (first, running) = (project.worker(), project.start());
    blog.wait_for_post("a");
    first.signal(libc::SIGTERM);
    first.wait().exits(0);
    assert_eq!(project.on_last_run("show", &["post", "--json"]).json()["status"], "succeeded");
    let _second = project.worker();
    project.on_last_run("cancel", &[]).exits(0);
    assert_eq!(running.wait().exits(1).json()["status"], "cancelled");
    assert_eq!(blog.site.posts(), ["a"]);
}

#[test]
fn a_run_outlives_the_command_that_started_it_and_obeys_temporals_own_cancel() {
    let blog = Blog::start();
    blog.treat_only("a", Treatment::StoreAfter(Duration::from_secs(1)));
    let project = on_cluster(blog.project(&format!("{POST}{THEN}  - sleep: 1h")));
    let (_worker, running) = (project.worker(), project.start());
    blog.wait_for_post("a");
    running.kill();
    blog.wait_for_post("after");
    project.cluster().temporal(&["workflow", "cancel", "--workflow-id", &format!("openclaw-{}", project.last_run())]);
    eventually("the run is cancelled", || project.runs()[0]["status"] == "cancelled");
}

#[test]
fn a_restart_of_the_database_repeats_no_effect() {
    let blog = Blog::start();
    blog.treat_only("5", Treatment::StoreAfter(Duration::from_secs(1)));
    let flow = "steps: [{for_each: range(12), http: {url: BLOG/posts, body: '{{ item }}'}}]";
    let project = blog.project(flow).join(Cluster::on(shared_temporal(), Server::postgres()));
    let (_worker, running) = (project.worker(), project.start());
    blog.wait_for_post("5");
    project.cluster().postgres.restart();
    // Only if the outcome of the post was being written at that very moment is it in doubt.
    if running.wait().code != Some(0) {
        project.on_last_run("resolve", &["--done"]).exits(0);
        project.on_last_run("resume", &[]).exits(0);
    }
    assert_eq!(blog.site.posts(), (0..12).map(|item| item.to_string()).collect::<Vec<_>>());
}

#[test]
fn an_item_whose_worker_dies_is_in_doubt_alone_and_is_finished_by_a_later_run() {
    let blog = Blog::start();
    blog.list(["a", "b", "c"]);
    blog.treat_only("A b", Treatment::StoreAndStall);
    let project = on_impatient_cluster(blog.project(
        "steps:\n  - {id: list, http: BLOG/items}\n  - {id: fresh, dedupe: {items: '{{ steps.list.json }}', key: id}}\n  \
         - for_each: steps.fresh\n    \
         steps: [{http: {url: BLOG/posts, body: 'A {{ item.id }}'}}, {http: {url: BLOG/posts, body: 'B {{ item.id }}'}}]",
    ));
    let (first, running) = (project.worker(), project.start());
    blog.wait_for_post("A b");
    first.kill();
    let _second = project.worker();
    running.wait().exits(3).says("its worker was lost");
    project.on_last_run("resolve", &["--done"]).exits(0);
    project.run().exits(0);
    assert_eq!(blog.site.posts(), ["A a", "B a", "A b", "A c", "B c", "B b"]);
}

#[test]
fn a_later_run_verifies_a_lost_workers_effect_by_the_values_that_it_sent() {
    let blog = Blog::start();
    blog.list(["old"]);
    blog.treat_only("old", Treatment::StoreAndStall);
    let project = on_impatient_cluster(blog.project(
        "
steps:
  - {id: fresh, dedupe: [a]}
  - for_each: steps.fresh
    steps:
      - {id: page, http: 'BLOG/items?{{ item }}'}
      - http: {url: BLOG/posts, body: '{{ steps.page.json[0].id }}'}
        settle: 1s
        verify:
          - {retry: 0, http: BLOG/items}
          - {id: posts, http: BLOG/posts}
          - assert: steps.page.json[0].id in steps.posts.json
",
    ));
    let (first, running) = (project.worker(), project.start());
    blog.wait_for_post("old");
    blog.fail_listing();
    first.kill();
    let _second = project.worker();
    running.wait().exits(3).says("`verify` could not tell");
    blog.list(["new"]);
    project.run().exits(0);
    assert_eq!(blog.site.posts(), ["old"]);
}
