//! An agent at the browser.

use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value as Json, json};

use super::{page, pages};
use crate::support::Site;
use crate::support::model::{calls, project, results, says, scripted};

const FLOW: &str = "steps:\n  - id: a\n    agent: { prompt: Post it, model: openai/m, tools: [browser] }";
const FORM: &str =
    "<form method=post action=/save><label>Title <input name=title></label><button>Publish</button></form>";

fn publish(site: &Site, more: &[Json]) -> Json {
    let commands = [
        json!({ "action": "open", "url": format!("{}/new", site.url) }),
        json!({ "action": "snapshot" }),
        json!({ "action": "type", "ref": "Title", "text": "Lantern walk" }),
        json!({ "action": "click", "ref": "Publish", "double": null }),
    ];
    calls(&commands.iter().chain(more).map(|command| ("browser", command.clone())).collect::<Vec<_>>())
}

#[test]
fn an_agent_publishes_and_reaches_no_script_file_or_cookie() {
    let site = pages(&[("/new", FORM)]);
    let withheld = [
        json!({ "action": "evaluate", "fn": "1" }),
        json!({ "action": "wait", "fn": "1" }),
        json!({ "action": "upload", "paths": ["flow.yaml"] }),
        json!({ "action": "screenshot", "out": "flow.yaml" }),
        json!({ "action": "cookies" }),
        json!({ "action": "storage", "area": "local" }),
        json!({ "action": "responsebody", "url": "/" }),
        json!({ "action": "set", "setting": { "headers": { "headers": {} } } }),
        json!({ "action": "trace", "phase": "start" }),
    ];
    let model = scripted(vec![publish(&site, &withheld), says("Posted.")]);
    project(FLOW, &model).run().exits(0);
    assert_eq!(site.posts(), ["title=Lantern+walk"]);
    let results = results(&model);
    assert!(results[1].starts_with("<<<EXTERNAL_UNTRUSTED") && results[1].contains("Publish"), "{}", results[1]);
    assert_eq!(results.iter().filter(|result| result.contains("is not open to a model")).count(), withheld.len());
    assert!(!model.received()[0].json()["tools"].to_string().contains("evaluate"));
}

#[test]
fn a_click_whose_outcome_is_unknown_is_never_repeated() {
    let site = Site::answering(|request| match request.method.as_str() {
        "POST" => StatusCode::BAD_GATEWAY.into_response(),
        _ => page(FORM),
    });
    let model = scripted(vec![publish(&site, &[]), says("Posted.")]);
    let project = project(FLOW, &model);
    let run = project.run().exits(3).says("click Publish").json();
    let run = run["run"].as_str().unwrap();
    project.openclaw(&["runs", "resume", run]).exits(3);
    project.openclaw(&["runs", "resolve", run, "a/turn-1-call-4/browser_command", "--done"]).exits(0);
    project.openclaw(&["runs", "resume", run]).exits(0);
    assert_eq!((site.posts().len(), results(&model)[3].as_str()), (1, "Done."));
}
