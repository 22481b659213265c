//! The Run form: the run gets what it showed, once.

use serde_json::json;

use super::{rewrite, texts, visit};
use crate::support::Project;

const INPUTS: &str = "inputs:
  text: ''
  urls: { type: list, default: [] }
  one_url: { type: list, default: [] }
  sizes: [1, 2]
  codes: ['007']
  places: ['Paris, Texas']
  folder: { type: path, default: out }
  append: old
  tone: calm
  ratio: 1.0
  note: { default: null }
  count: 3
steps: [{ set: 1 }]";

#[test]
fn the_run_gets_what_the_form_showed() {
    let project = Project::with_flow(INPUTS);
    let server = project.serve(&[]);
    let steps = format!(
        r#"- open: LINK
        - click: Run flow
        - fill: {{ text: "One.\n\nTwo.", urls: "https://a.test/?x=1,2\nhttps://b.test/", one_url: "https://c.test/1,2" }}
        - fill: {{ sizes: "3, 4", codes: "1, 02", folder: null, append: new, count: many }}
        {previews}
        {edit}
        - click: Start
        - wait: {{ text: "Input `count`" }}
        - {{ id: error, evaluate: "document.querySelector('dialog .cause').getBoundingClientRect().toJSON()" }}
        - {{ id: dialog, evaluate: "document.querySelector('dialog').getBoundingClientRect().toJSON()" }}
        - {{ id: scrolled, evaluate: "document.querySelector('dialog').scrollTop" }}
        - fill: {{ count: "4" }}
        - click: Start
        - wait: {{ css: h1 .succeeded }}"#,
        previews = texts("previews", "#input-sizes + .preview"),
        edit = rewrite(&project, "flow.yaml", &INPUTS.replace("calm", "furious")),
    );
    let seen = visit(&server, &steps);
    let shown = json!({
        "text": "One.\n\nTwo.", "urls": ["https://a.test/?x=1,2", "https://b.test/"], "one_url": ["https://c.test/1,2"],
        "sizes": [3, 4], "codes": ["1", "02"], "places": ["Paris, Texas"], "folder": "", "append": "new",
        "tone": "calm", "ratio": 1.0, "note": null, "count": 4,
    });
    assert_eq!(server.ended(&project.last_run())["inputs"], shown);
    assert_eq!(seen["previews"], json!(["2 items: 3, 4"]));
    assert!(
        seen["scrolled"].as_f64() > Some(0.0) && seen["error"]["bottom"].as_f64() < seen["dialog"]["bottom"].as_f64()
    );
    server.post("/api/flows/flow/runs", json!({"inputs": {"tone": null}})).is(409).says("now has a default");
}

#[test]
fn a_start_whose_reply_is_lost_can_be_pressed_again() {
    let project = Project::with_flow("steps: [{ set: 1 }]");
    let server = project.serve(&[]);
    let lose_one_reply = "() => { const real = fetch; window.fetch = async (url, options) => {
        const reply = await real(url, options);
        if (options.method !== 'POST') return reply;
        window.fetch = real;
        throw new TypeError('Failed to fetch');
    }; }";
    let steps = format!(
        "- open: LINK
        - evaluate: {}
        - click: Run flow
        - click: Start
        - wait: {{ text: did not answer }}
        - click: Start
        - wait: {{ text: Start had arrived, css: h1 .succeeded }}
        - {{ id: first, evaluate: location.hash }}
        - click: Run flow
        - click: Start
        - wait: {{ fn: \"location.hash !== '{{{{ steps.first }}}}'\" }}",
        json!(lose_one_reply)
    );
    visit(&server, &steps);
    assert_eq!(project.runs().len(), 2);
}
