//! The `publish` step, against mocks. `benches/publish.rs` tries it against the real servers.

mod doubts;
mod edits;
mod ntfy;
mod own;
mod resend;
mod setup;
mod text;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value as Json, json};

use crate::support::services::{Mock, noise};
use crate::support::{Project, Site};

const SERVICES: [&str; 7] = ["wordpress", "ghost", "bluesky", "mastodon", "matrix", "gitea", "github"];

const FLOW: &str = r#"
steps:
  - { id: list, read: items.json }
  - { id: fresh, dedupe: { items: "{{ steps.list }}", key: id, watch: [title, text] } }
  - id: posts
    for_each: steps.fresh
    settle: 50ms
    publish:
      to: TO
      title: "{{ item.title }}"
      text: "{{ item.text }}"
      url: "{{ item.url }}"
      image: "{{ item.image }}"
MORE
outputs:
  posts: "{{ steps.posts }}"
"#;

fn item(id: u32, title: &str) -> Json {
    json!({"id": id, "title": title, "text": "The ferry is back.", "url": "https://town.example.com/ferry", "image": null})
}

fn with(mut item: Json, field: &str, value: impl Into<Json>) -> Json {
    item[field] = value.into();
    item
}

fn flow(to: &str, more: &str) -> String {
    FLOW.replace("TO", to).replace("MORE", more)
}

/// A project that publishes `items.json` to these mocks. `more` is further lines of the flow.
fn project(mocks: &[&Mock], more: &str, items: &[Json]) -> Project {
    let names: Vec<&str> = mocks.iter().map(|mock| mock.service).collect();
    let project = Project::with_flow(&flow(&format!("[{}]", names.join(", ")), more));
    list(&project, items);
    mocks.iter().fold(project, |project, mock| mock.set_up(project, mock.service))
}

/// As [`project`], with `status: draft` for the blogs.
fn project_with_drafts(mocks: &[&Mock], more: &str, items: &[Json]) -> Project {
    let project = project(mocks, more, items);
    let drafts = "wordpress: { status: draft }, ghost: { status: draft }";
    project.write("flow.yaml", project.read("flow.yaml").replace("wordpress, ghost", drafts));
    project
}

fn list(project: &Project, items: &[Json]) {
    project.write("items.json", json!(items).to_string());
}

/// Serves `/small.png`, `/other.png` and `/wide.png`.
fn pictures() -> Site {
    Site::answering(|request| match request.path.as_str() {
        "/small.png" => noise(8, 6, 1).into_response(),
        "/other.png" => noise(8, 6, 2).into_response(),
        "/wide.png" => noise(2400, 30, 1).into_response(),
        "/page.png" => "<html>".into_response(),
        _ => StatusCode::NOT_FOUND.into_response(),
    })
}

/// The words of the request that makes a post.
fn posting(service: &str) -> &'static str {
    match service {
        "bluesky" => "putRecord",
        "mastodon" => "POST statuses",
        "matrix" => "PUT send",
        _ => "POST posts",
    }
}
