//! Ids too long for 64 bits keep their digits, wherever JSON comes in.

use serde_json::json;

use crate::support::{Project, Site, model};

const ID: &str = "123456789012345678901";

#[test]
fn a_long_id_passes_from_one_step_to_the_next() {
    let site = Site::answering(|_| format!(r#"{{"version": "1.1", "id": {ID}, "items": [{{"id": {ID}}}]}}"#));
    let flow = r#"
steps:
  - { id: http, http: SITE }
  - { id: feed, feed: SITE }
  - { id: exec, exec: [cat, one.json] }
  - { id: map, read: one.json }
  - { id: list, read: list.json }
  - { id: lines, read: rows.jsonl }
  - { id: yaml, read: { path: one.json, format: yaml } }
  - http:
      url: "SITE/posts/{{ steps.http.json.id }}"
      json: "{{ [steps.http.json.id, steps.feed.entries[0].id, steps.exec.json.id, steps.map.id, steps.list[0].id,
        steps.lines[0].id, steps.yaml.id, (steps.http.text | fromjson).id] }}"
"#;
    let project = Project::with_flow(&flow.replace("SITE", &site.url));
    project.write("one.json", format!(r#"{{"id": {ID}}}"#));
    project.write("list.json", format!(r#"[{{"id": {ID}}}]"#));
    project.write("rows.jsonl", format!("{{\"id\":{ID}}}\n"));
    project.run().exits(0);
    let post = site.received().pop().unwrap();
    assert_eq!((post.json(), post.path), (json!([ID; 8].to_vec()), format!("/posts/{ID}")));
}

#[test]
fn only_whole_numbers_that_do_not_fit_become_text() {
    let project = Project::with_flow("steps: [{id: it, read: a.json}]\noutputs: {it: '{{ steps.it }}'}");
    let numbers = "18446744073709551615, 18446744073709551616, -9223372036854775808, -9223372036854775809";
    project.write("a.json", format!(r#"["\" {ID} \\", {numbers}, 100000000000000000000.0, 1e21, {ID}{ID}]"#));
    let expected = json!([
        format!("\" {ID} \\"),
        u64::MAX,
        "18446744073709551616",
        i64::MIN,
        "-9223372036854775809",
        1e20,
        1e21,
        ID.repeat(2)
    ]);
    assert_eq!(project.outputs()["it"], expected);
}

#[test]
fn long_ids_that_differ_in_their_last_digit_are_two_rows() {
    let project =
        Project::with_flow(&format!("steps: [{{write: {{path: a.jsonl, key: id, data: {{id: '{ID}', n: 2}}}}}}]"));
    project.write("a.jsonl", format!("{{\"id\":123456789012345678902}}\n{{\"id\":{ID}}}\n"));
    project.run().exits(0);
    assert_eq!(project.read("a.jsonl"), format!("{{\"id\":123456789012345678902}}\n{{\"id\":\"{ID}\",\"n\":2}}\n"));
}

#[test]
fn a_models_long_number_meets_its_schema_and_keeps_its_digits() {
    let site = model::scripted(vec![model::says(&format!("Here: {{\"id\": {ID}}}"))]);
    let flow = "steps: [{id: it, llm: {model: openai/m, prompt: Go, schema: {type: object, properties: {id: {type: integer}}}}}]\n\
                outputs: {id: '{{ steps.it.json.id }}'}";
    assert_eq!(model::project(flow, &site).outputs()["id"], ID);
}

#[test]
fn an_input_that_is_a_number_is_not_rounded() {
    let project = Project::with_flow(&format!("inputs: {{n: {{type: number, default: {ID}}}}}\nsteps: [{{set: 1}}]"));
    project.run().exits(2).says("too many digits");
}
