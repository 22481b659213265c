use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::json;

use crate::support::{Project, Site};

#[track_caller]
fn assert_unreadable(project: &Project, values: &[&str]) {
    let shown = [project.on_last_run("show", &["--json"]), project.on_last_run("logs", &["-vv"])];
    let stored = String::from_utf8_lossy(&project.stored_bytes()).into_owned();
    for value in values {
        assert!(shown.iter().all(|view| !view.stdout.contains(value)), "{value} in {}", shown[0].stdout);
        assert!(!stored.contains(value), "{value} is stored");
    }
}

#[test]
fn tokens_in_replies_are_not_stored_yet_reach_later_steps_and_a_resumed_run() {
    let site = Site::answering(|request| match request.path.as_str() {
        "/json" => {
            r#"{"access_token": "walnut\/1-ferry", "a": {"refreshToken": "quince-22"}, "next_page_token": "page-0002"}"#
                .into_response()
        }
        "/form" => "scope=all&access_token=medlar-333".into_response(),
        "/xml" => "<r><a:SessionToken>damson-4444</a:SessionToken></r>".into_response(),
        "/fetched" => axum::Json(json!({ "id_token": "sloe-55555" })).into_response(),
        "/moved" => (StatusCode::FOUND, [("location", "/done#access_token=rowan-666666&a=1")]).into_response(),
        "/refused" => (StatusCode::BAD_REQUEST, r#"{"client_secret": "hazel-7777777"}"#).into_response(),
        _ => "".into_response(),
    });
    let flow = r#"
steps:
  - { id: login, http: { url: SITE/json, method: POST } }
  - http: SITE/form
  - http: SITE/xml
  - fetch: SITE/fetched
  - http: { url: SITE/moved, expect: 302 }
  - { http: SITE/refused, on_error: continue }
  - approve: Go on?
  - http: { url: SITE/use, json: ["{{ steps.login.json.access_token }}", "{{ steps.login.json.a.refreshToken }}"] }
outputs: { page: "{{ steps.login.json.next_page_token }}" }
"#;
    let project = Project::with_flow(&flow.replace("SITE", &site.url));
    project.run().exits(3).never_says("hazel");
    project.on_last_run("approve", &[]).exits(0);
    project.on_last_run("resume", &[]).exits(0).says("page-0002");
    assert_eq!(site.received().last().unwrap().json(), json!(["walnut/1-ferry", "quince-22"]));
    assert_unreadable(&project, &["walnut", "quince", "medlar", "damson", "sloe-5", "rowan", "hazel"]);
}

#[test]
fn the_values_of_a_dotenv_file_are_not_stored() {
    for step in ["read: .env", "exec: [cat, .env]", "exec: 'cut -d= -f2 <.env | head -2'", "read: other/prod.env"] {
        let project = Project::with_flow(&format!(
            "steps:\n  - {{id: it, {step}}}\n  - write: {{path: copy.txt, content: '{{{{ steps.it }}}}'}}"
        ));
        for file in [".env", "other/prod.env"] {
            project.write(
                file,
                "DATABASE=walnut-ferry\nBLOG_PASSWORD='quince tart'\nLOGIN=\"medlar\\\"s jam\"\nPIN=sloe\n",
            );
        }
        project.run().exits(0);
        assert!(project.read("copy.txt").contains("walnut-ferry"));
        assert_unreadable(&project, &["walnut", "quince", "medlar", "sloe"]);
    }
}

#[test]
fn the_variables_that_a_command_lists_are_not_stored() {
    for step in ["exec: [env]", "exec: export -p", "exec: [printenv, SHOP_KEY]", "set: '{{ env.SHOP_KEY }}'"] {
        let project = Project::with_flow(&format!("steps: [{{{step}}}]"))
            .env("DATABASE", "postgres://me:walnut$@db/shop")
            .env("SHOP_KEY", "quince-tart");
        project.run().exits(0);
        assert_unreadable(&project, &["walnut", "quince"]);
    }
}

#[test]
fn data_that_only_looks_like_a_token_is_shown() {
    let data = json!({ "token": "Ethereum", "password": "must not be blank", "url": "https://a.test/a.mp3?token=abc12345",
        "text": "Send {\"access_token\": \"example-1\"}" });
    let project = Project::with_flow("steps: [{id: it, read: a.json}]\noutputs: {it: '{{ steps.it }}'}");
    project.write("a.json", data.to_string());
    assert_eq!(project.outputs()["it"], data);
}

#[test]
fn the_store_is_not_opened_as_a_plain_file() {
    let site = Site::answering(|_| "");
    let project = Project::with_flow("steps: [{set: 1}]");
    project.run().exits(0);
    std::os::unix::fs::symlink("state/flow/store.db", project.path("soft")).unwrap();
    std::fs::hard_link(project.path("state/flow/store.db"), project.path("hard")).unwrap();
    for step in [
        "read: {path: state/flow/store.db, format: text}",
        "read: state/flow/store.db-shm",
        "read: soft",
        "read: hard",
        "http: {url: SITE, body: {file: state/flow/store.db}}",
        "http: {url: SITE, multipart: {backup: {file: state/flow/cache.db}}}",
        "http: {url: SITE, save_to: state/flow/store.db}",
        "write: {path: state/flow/store.db-wal, content: x}",
    ] {
        project.write("flow.yaml", format!("steps: [{{{}}}]", step.replace("SITE", &site.url)));
        project.run().exits(1).says("belongs to the store").says("openclaw backup");
    }
    assert!(site.received().is_empty());
    project.write("flow.yaml", "steps: [{read: {path: state/flow/store.db, table: runs}}]");
    project.run().exits(0);
}
