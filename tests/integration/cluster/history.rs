//! What Temporal's history holds, and how long it gets.

use axum::http::StatusCode;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value as Json, json};

use super::on_cluster;
use crate::support::{Blog, Project, Site};

/// The events of the last run's latest workflow.
fn events(project: &Project) -> Vec<Json> {
    let id = format!("openclaw-{}", project.last_run());
    serde_json::from_value(project.cluster().temporal(&["workflow", "show", "--workflow-id", &id])["events"].take())
        .unwrap()
}

fn payloads(value: &Json) -> Vec<Vec<u8>> {
    match value {
        Json::Object(fields) if fields.contains_key("metadata") && fields.contains_key("data") => {
            vec![STANDARD.decode(value["data"].as_str().unwrap()).unwrap()]
        }
        Json::Object(fields) => fields.values().flat_map(payloads).collect(),
        Json::Array(items) => items.iter().flat_map(payloads).collect(),
        _ => Vec::new(),
    }
}

#[test]
fn no_secret_and_no_page_is_in_the_history_or_readable_in_the_database() {
    let site = Site::answering(|request| match request.path.as_str() {
        "/token" => (StatusCode::OK, "token-from-the-site".to_owned()),
        "/large" => (StatusCode::OK, "a long page ".repeat(300_000)),
        _ => (StatusCode::BAD_REQUEST, format!("{} token-from-the-site", request.query)),
    });
    let flow = "steps:\n  - {id: token, secret: true, http: SITE/token}\n  - {id: large, http: SITE/large}\n  \
                - {id: copy, set: '{{ steps.large.text }}'}\n  \
                - {id: echo, needs: [token], on_error: continue, http: 'SITE/?key={{ secrets.KEY }}'}\n\
                outputs: {length: '{{ steps.copy | length }}', error: '{{ errors.echo }}'}";
    let project = on_cluster(Project::with_flow(&flow.replace("SITE", &site.url)));
    let _workers = [(); 2].map(|()| project.worker_with(&[], &[("KEY", "key-of-the-worker")]));
    let output = project.run().exits(0).says("key=[hidden] [hidden]");
    assert_eq!(output.json()["outputs"]["length"], 3_600_000);
    assert!(site.received().iter().any(|request| request.query == "key=key-of-the-worker"));

    let history = Json::from(events(&project));
    let payloads = payloads(&history);
    assert!(payloads.len() >= 10 && payloads.iter().all(|payload| payload.len() <= 3000));
    let in_history = format!("{history}{}", String::from_utf8_lossy(&payloads.concat()));
    let elsewhere = format!("{}{}{}", project.cluster().dump(), output.stdout, output.stderr);
    assert!(!in_history.contains("a long page") && !in_history.contains("sealed"));
    for secret in ["key-of-the-worker", "token-from-the-site"] {
        assert!(!in_history.contains(secret) && !elsewhere.contains(secret), "{secret} is not hidden");
    }
}

#[test]
fn a_long_run_continues_as_new_workflows_and_loses_nothing_of_its_state() {
    let blog = Blog::start();
    let broken = Site::answering(|_| StatusCode::SERVICE_UNAVAILABLE);
    let flow = "steps:\n  - {id: nap, sleep: 3s}\n  - {id: token, needs: [], secret: true, http: BLOG/items}\n  \
                - {id: broken, needs: [], on_error: continue, retry: {times: 9, delay: 200ms, max_delay: 200ms}, http: BROKEN}\n  \
                - id: posts\n    needs: [token]\n    for_each: range(40)\n    concurrency: 4\n    once: '{{ item }}'\n    \
                steps: [{id: post, http: {url: BLOG/posts, body: '{{ item }}'}}]\n\
                outputs: {sent: \"{{ steps.posts | map(attribute='post.json.body') | map('int') | list }}\"}";
    let project = on_cluster(blog.project(&flow.replace("BROKEN", &broken.url))).env("OPENCLAW_HISTORY_EVENTS", "60");
    let _workers = [project.worker(), project.worker()];
    assert_eq!(project.outputs(), json!({"sent": (0..40).collect::<Vec<_>>()}));
    let listings = blog.site.received().iter().filter(|request| request.path == "/items").count();
    assert_eq!((blog.site.posts().len(), broken.received().len(), listings), (40, 10, 1));
    let events = events(&project);
    assert!(events[0]["workflowExecutionStartedEventAttributes"]["continuedExecutionRunId"].is_string());
    assert!(events.len() < 150, "{} events", events.len());
}

#[test]
fn the_ledger_takes_a_command_that_is_longer_than_an_entry_of_an_index() {
    let word: String = std::iter::repeat_with(fastrand::alphanumeric).take(10_000).collect();
    let project = on_cluster(Project::with_flow(&format!(
        "steps:\n  - {{id: fresh, dedupe: [a]}}\n  - {{for_each: steps.fresh, idempotent: true, exec: ['true', w{word}]}}"
    )));
    let _worker = project.worker();
    project.run().exits(0);
    assert_eq!(project.cluster().query("SELECT length(what) > 10000 FROM openclaw.ledger"), "t\n");
}

#[test]
fn the_rows_of_a_digest_stay_while_its_keys_are_listed_and_expire_with_them() {
    let blog = Blog::start();
    let project = on_cluster(blog.project(
        "steps:\n  - {id: list, http: BLOG/items}\n  - {id: fresh, dedupe: {items: '{{ steps.list.json }}', key: id, keep: 1s}}\n  \
         - {when: steps.fresh, http: {url: BLOG/posts, body: \"{{ steps.fresh | map(attribute='id') | join }}\"}}",
    ));
    let _worker = project.worker();
    let counts = "SELECT (SELECT count(*) FROM openclaw.ledger), (SELECT count(*) FROM openclaw.members)";
    for (listed, expected) in [(&["a", "b"][..], "1|1\n"), (&["a", "b"], "1|1\n"), (&["c"], "1|0\n")] {
        blog.list(listed);
        project.run().exits(0);
        assert_eq!(project.cluster().query(counts), expected);
        std::thread::sleep(std::time::Duration::from_millis(1100));
    }
    assert_eq!(blog.posts(), ["ab", "c"]);
}
