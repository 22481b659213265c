//! A destination that a user writes as a flow.

use serde_json::json;

use super::{flow, item, list};
use crate::support::services::{Mock, SECRET};
use crate::support::{Fate, Project, eventually};

const TRACKER: &str = r#"
inputs: { key: "", id: "", title: "", plain: "" }
x-api: &api
  url: "{{ env.API }}/repos/editor/posts/issues"
  headers: { Authorization: "Bearer {{ secrets.API_TOKEN }}" }
steps:
  - id: create
    steps:
      - { id: reply, http: { <<: *api, json: { title: "{{ inputs.title }}", body: "{{ inputs.plain }}", ref: "{{ inputs.key }}" } } }
      - { id: post, set: { id: "{{ steps.reply.json.number }}", url: "{{ steps.reply.json.url }}" } }
  - id: find
    steps:
      - { id: reply, http: *api }
      - { id: found, set: "{{ steps.reply.json | selectattr('ref', 'eq', inputs.key) | list }}" }
      - { id: post, when: steps.found, set: { id: "{{ steps.found[0].number }}", url: "{{ steps.found[0].url }}" } }
  - id: update
    http: { <<: *api, method: PATCH, url: "{{ env.API }}/repos/editor/posts/issues/{{ inputs.id }}", json: { title: "{{ inputs.title }}" } }
"#;

fn project(mock: &Mock, destination: &str) -> Project {
    let project = Project::with_flow(&flow("[my-tracker.yaml: { limit: 50 }]", ""));
    project.write("my-tracker.yaml", destination);
    project.env("API", &mock.relay.url).env("API_TOKEN", SECRET)
}

#[test]
fn it_posts_once_settles_its_doubts_and_edits() {
    let tracker = Mock::start("github");
    let project = project(&tracker, TRACKER);
    for (id, fate) in (1..).zip([Fate::Pass, Fate::LoseReply, Fate::LoseRequest]) {
        tracker.relay.treat_once("POST", fate);
        list(&project, &[item(id, "Ferry")]);
        let post = json!({"id": id.to_string(), "url": format!("https://service.example/{id}"), "outcome": "created"});
        assert_eq!(project.outputs()["posts"][0]["my_tracker"], post);
    }
    tracker.relay.treat_once("POST", Fate::HoldReply);
    list(&project, &[item(4, "Ferry"), item(1, "Bridge")]);
    let running = project.start();
    eventually("the post is there", || tracker.posts().len() == 4);
    running.kill();
    project.run().exits(0);
    assert_eq!(
        tracker.posts().iter().map(|post| &post["title"]).collect::<Vec<_>>(),
        ["Bridge", "Ferry", "Ferry", "Ferry"]
    );
    assert_eq!(tracker.posts()[0]["body"], "Ferry\n\nThe ferry…\n\nhttps://town.example.com/ferry");
    project.openclaw(&["doctor"]).says("none needs a person");
}

#[test]
fn an_idempotent_one_needs_no_find() {
    let network = Mock::start("mastodon");
    let destination = r#"
inputs: { key: "", title: "" }
steps:
  - id: create
    idempotent: true
    steps:
      - id: reply
        http:
          url: "{{ env.API }}/api/v1/statuses"
          headers: { Authorization: "Bearer {{ secrets.API_TOKEN }}", Idempotency-Key: "{{ inputs.key }}" }
          json: { status: "{{ inputs.title }}" }
      - { id: post, set: { id: "{{ steps.reply.json.id }}" } }
"#;
    let project = project(&network, destination);
    network.relay.treat_once("POST", Fate::HoldReply);
    list(&project, &[item(1, "Ferry")]);
    let running = project.start();
    eventually("the post is there", || network.posts().len() == 1);
    running.kill();
    project.run().exits(0);
    list(&project, &[item(1, "Bridge")]);
    assert_eq!(project.outputs()["posts"][0]["my_tracker"], json!({"id": "1", "url": null, "outcome": "left"}));
    assert_eq!(network.posts().len(), 1);
}

#[test]
fn its_failures_and_mistakes_point_at_its_own_lines() {
    let tracker = Mock::start("github");
    let project = project(&tracker, TRACKER);
    list(&project, &[item(1, "Ferry")]);
    tracker.account().refusal = Some((422, json!({"message": "Not today"})));
    project.run().exits(1).says("Not today").says("my-tracker.yaml:9").never_says("may or may not");
    for (from, to, mistake) in [
        ("id: find", "id: search", "my-tracker.yaml:12"),
        ("id: find", "id: search", "does not say how to settle a doubt"),
        ("id: post, set", "id: result, set", "`create` does not say which post it is"),
        ("key: \"\",", "key: \"\", titel: { type: string },", "a post has no `titel`"),
        ("API_TOKEN", "OTHER_TOKEN", "the secret `OTHER_TOKEN` is not set"),
    ] {
        project.write("my-tracker.yaml", TRACKER.replace(from, to));
        project.run().exits(2).says(mistake);
    }
}
