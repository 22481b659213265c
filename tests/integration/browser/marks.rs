//! The compiler and the run agree on which input commits a block.

use super::{pages, project};
use crate::support::eventually;

const SAVES_ITSELF: &str = r#"<label>Status
  <select onchange="fetch('/save', {method: 'POST', body: value})"><option>Draft<option>Published</select></label>"#;

#[test]
fn a_kill_after_a_field_has_saved_itself_is_doubt_however_the_mark_is_written() {
    for step in [
        "select: [{ target: Status, value: Published, commit: true }]",
        "select: { target: Status, value: Published }, commit: true",
        "fill: { Status: Published, commit: true }",
    ] {
        let site = pages(&[("/", SAVES_ITSELF)]);
        let steps = format!("[{{ open: SITE }}, {{ {step} }}, {{ wait: Never, timeout: 5m }}]");
        let project = project(&site, &format!("steps:\n  - id: post\n    once: key\n    browser: {steps}\n"));
        let run = project.start();
        eventually("the choice is saved", || !site.posts().is_empty());
        run.kill();
        project.run().exits(3);
        assert_eq!(site.posts(), ["Published"], "{step}");
    }
}

#[test]
fn a_mark_that_comes_with_data_is_refused_before_the_input() {
    let site = pages(&[("/", SAVES_ITSELF)]);
    let flow = r#"
steps:
  - { id: data, set: { fields: [{ target: Status, value: Published, commit: true }] } }
  - browser: [{ open: SITE }, { select: "{{ steps.data.fields }}" }]
"#;
    project(&site, flow).run().says("`commit` is read before the run starts");
    assert!(site.posts().is_empty());
}
