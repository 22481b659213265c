//! The API behind the page: who may use it, and what it shows.

use serde_json::json;

use crate::support::{Blog, Project, Treatment, eventually};

#[test]
fn the_page_and_its_api_need_the_token_which_outlives_the_server() {
    let project = Project::with_flow("name: secret-plan\nsteps: [{set: 1}]");
    let server = project.serve(&[]);
    for path in
        ["/", "/?token=wrong", "/api/overview", "/api/runs?token=", "/api/flows/secret-plan", "/api/runs/a/image"]
    {
        assert!(!server.send("GET", path, &[], "").is(401).body.contains("secret-plan"));
    }
    server.send("POST", "/api/flows/secret-plan/runs", &[("Content-Type", "application/json")], "{}").is(401);
    let page = server.send("GET", &format!("/?token={}", server.token), &[], "").is(200);
    assert!(page.head.contains("content-security-policy: default-src 'none'") && !page.head.contains("set-cookie"));
    server.get("/api/overview").is(200).says("secret-plan");
    assert_eq!((project.serve(&[]).token, project.runs().len()), (server.token, 0));
}

#[test]
fn a_foreign_host_or_origin_is_refused_even_with_the_token() {
    let project = Project::with_flow("steps: [{set: 1}]");
    let server = project.serve(&[]);
    let (path, own) = (format!("/api/overview?token={}", server.token), format!("http://127.0.0.1:{}", server.port));
    for header in [
        ("Host", "evil.test"),
        ("Host", "127.0.0.1.evil.test"),
        ("Host", "evil.test@127.0.0.1"),
        ("Origin", "https://evil.test"),
        ("Origin", "http://127.0.0.1:1"),
        ("Origin", "null"),
    ] {
        server.send("GET", &path, &[header], "").is(403);
    }
    server.send("GET", &path, &[("Origin", &own)], "").is(200);
    server.send("GET", &path, &[("Host", "localhost:9000"), ("Origin", "http://localhost:9000")], "").is(200);
}

#[test]
fn what_fails_or_waits_comes_first_and_a_failure_stays_until_it_is_dismissed() {
    let project = Project::new();
    project.write("check.yaml", "inputs: { ok: false }\nsteps: [{id: check, assert: inputs.ok}]");
    project.write("ask.yaml", "steps: [{approve: Publish?}]");
    project.write("broken.yaml", "steps: [{fetc: x}]");
    let server = project.serve(&[]);
    let run = |flow: &str, inputs| {
        let run =
            server.post(&format!("/api/flows/{flow}/runs"), json!({"inputs": inputs})).is(200).json()["run"].take();
        let path = format!("/api/runs/{}", run.as_str().unwrap());
        eventually("the run has ended", || server.get(&path).json()["status"] != "running");
        path
    };
    run("check", json!({}));
    let failed = run("check", json!({}));
    run("ask", json!({}));
    run("check", json!({"ok": "true"}));
    let overview = server.get("/api/overview").json();
    assert!(overview["problems"][0]["detail"].as_str().unwrap().contains("broken.yaml:1"));
    let [waiting, failures] = &overview["attention"].as_array().unwrap()[..] else { panic!("{overview}") };
    assert_eq!(
        (&waiting["step"]["what"], &failures["count"], &failures["has_recovered"]),
        (&json!("Publish?"), &json!(2), &json!(true))
    );
    server.post(&format!("{failed}/dismiss"), json!({})).is(200);
    assert_eq!(server.get("/api/overview").json()["attention"].as_array().unwrap().len(), 1);
    server.post("/api/flows/check/runs", json!({"inputs": {"ok": "perhaps"}})).is(400).says("input `ok`");
    server.get("/api/runs/nothing").is(404);
}

#[test]
fn a_step_shows_no_secret_and_its_data_names_no_file() {
    let project =
        Project::with_flow("steps: [{id: a, set: {key: '{{ secrets.KEY }}', path: '{{ env.HOME }}/private.png'}}]")
            .env("KEY", "demo-kiwi-42");
    project.write("private.png", "not for the page");
    let run = project.run().exits(0).json()["run"].as_str().unwrap().to_owned();
    let server = project.serve(&[]);
    assert_eq!(server.get(&format!("/api/runs/{run}/step?path=a")).json()["output"]["key"], "[hidden]");
    server.get(&format!("/api/runs/{run}/image?path=a")).is(404);
}

#[test]
fn a_decision_is_refused_unless_it_names_the_attempt_that_is_open() {
    let blog = Blog::start();
    blog.treat(|_| Treatment::StoreAndHangUp);
    let project = blog.project("steps: [{id: post, http: {url: BLOG/posts, method: POST, body: a}}]");
    let server = project.serve(&[]);
    let run = server.start("flow");
    let attempt = || server.ended(&run)["open"][0]["attempt"].take();
    let decide = |body| server.post(&format!("/api/runs/{run}/decide"), body);
    let first = attempt();
    decide(json!({"decision": "not_done", "step": "post"})).is(422).says("attempts");
    decide(json!({"decision": "not_done", "attempts": []})).is(409);
    decide(json!({"decision": "approve", "attempts": [first]})).is(409);
    decide(json!({"decision": "not_done", "attempts": [first]})).is(200);
    let second = attempt();
    decide(json!({"decision": "not_done", "attempts": [first]})).is(409).says("tried again");
    decide(json!({"decision": "done", "attempts": [first, second]})).is(409);
    assert_eq!((attempt(), blog.posts().len()), (second, 2));
}

#[test]
fn an_items_reply_can_be_given_after_it_was_resolved() {
    let blog = Blog::start();
    blog.list(["a"]);
    blog.treat_only("a", Treatment::StoreAndHangUp);
    let project = blog.project(
        "steps:
  - { id: list, http: BLOG/items }
  - { id: fresh, dedupe: { items: '{{ steps.list.json }}', key: id } }
  - id: each
    for_each: steps.fresh
    steps:
      - { id: post, http: { url: BLOG/posts, method: POST, body: '{{ item.id }}' } }
      - http: { url: BLOG/posts, method: POST, body: 'see {{ steps.post.json.id }}' }",
    );
    project.run().exits(3).says("each[0]/post");
    project.on_last_run("resolve", &["--done"]).exits(0);
    project.on_last_run("resume", &[]).exits(1);
    project.on_last_run("resolve", &["--done", "--output", r#"{"json": {"id": 7}}"#]).exits(0);
    project.on_last_run("resolve", &["--done", "--output", r#"{"json": {"id": 8}}"#]).exits(2);
    project.run().exits(0);
    assert_eq!(blog.posts(), ["a", "see 7"]);
}

#[test]
fn the_name_of_an_item_holds_no_secret() {
    let flow = "steps: [{id: a, for_each: [{title: 'Key {{ secrets.KEY }}'}], assert: 'true'}]";
    let project = Project::with_flow(flow).env("KEY", &"kiwi-42-".repeat(20));
    let server = project.serve(&[]);
    let run = server.start("flow");
    server.ended(&run);
    assert_eq!(server.get(&format!("/api/runs/{run}/step?path=a[0]")).json()["item"], "Key [hidden]");
}
