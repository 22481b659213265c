//! Proposed edits on the page.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::visit;
use crate::support::{Project, Site};

#[test]
fn a_proposed_edit_is_shown_with_its_screenshot_and_applied_only_as_it_was_shown() {
    let has_changed = Arc::new(AtomicBool::new(false));
    let seen = has_changed.clone();
    let site = Site::answering(move |_| {
        let label = if seen.load(Ordering::SeqCst) { "&lt;b&gt;Headline" } else { "Title" };
        axum::response::Html(format!("<form><label>{label} <input name=title></label></form>"))
    });
    let flow = format!("steps:\n  - browser:\n      - open: {}\n      - fill: {{ Title: Tides }} # stays\n", site.url);
    let project = Project::with_flow(&flow);
    project.run().exits(0);
    has_changed.store(true, Ordering::SeqCst);
    project.run().exits(0);

    let server = project.serve(&[]);
    server.post("/api/flows/flow/mends", json!({"diff": "another"})).is(409);
    server.get(&format!("/api/flows/flow/mends/image?screenshot={}", project.path("flow.yaml").display())).is(404);
    assert_eq!(project.read("flow.yaml"), flow);
    let steps = r#"- open: LINK#/runs/RUN
        - wait: { text: Proposed edits }
        - evaluate: "location.hash = '/flows/flow'"
        - wait: { text: Starts }
        - wait: { text: 'is now textbox "<b>Headline"', fn: "document.querySelector('.evidence')?.naturalWidth > 100" }
        - click: Apply
        - wait: { text: Wrote 1 change, text_gone: Proposed edits }"#;
    visit(&server, &steps.replace("RUN", &project.last_run()));
    assert_eq!(project.read("flow.yaml"), flow.replace("Title", "\"<b>Headline\""));
}
