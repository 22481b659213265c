//! `diff` and `remember` take hold like items, and memory is never reset or shared by accident.

use serde_json::json;

use crate::support::{Blog, Project, Treatment};

const WATCH: &str = "steps:\n  - {id: list, http: BLOG/items}\n  - {id: price, diff: '{{ steps.list.json[0].id }}'}\n  \
                     - {when: steps.price.changed, http: {url: BLOG/posts, body: '{{ steps.price.before }} to {{ steps.price.after }}'}}";

#[test]
fn diff_reports_each_change_once() {
    let project = Project::with_flow(
        "inputs: {text: a}\nsteps: [{id: d, diff: {value: '{{ inputs.text }}', scope: all}}]\noutputs: {d: '{{ steps.d }}'}",
    );
    assert_eq!(
        project.outputs()["d"],
        json!({"changed": false, "first": true, "before": null, "after": "a", "diff": ""})
    );
    let run =
        || project.openclaw(&["flow", "run", "flow.yaml", "--json", "-i", "text=b"]).json()["outputs"]["d"].take();
    assert_eq!(
        run(),
        json!({"changed": true, "first": false, "before": "a", "after": "b", "diff": "@@ -1 +1 @@\n-a\n+b\n"})
    );
    assert_eq!(run()["changed"], false);
}

#[test]
fn a_change_whose_alert_was_refused_is_reported_again_and_one_in_doubt_is_not() {
    let blog = Blog::start();
    let project = blog.project(WATCH);
    for (price, treatment, code) in [
        (10, Treatment::Store, 0),
        (9, Treatment::Refuse(503), 1),
        (9, Treatment::Store, 0),
        (8, Treatment::StoreAndHangUp, 3),
        (8, Treatment::Store, 3),
        (7, Treatment::Store, 3),
    ] {
        blog.list([price]);
        blog.treat(move |_| treatment);
        project.run().exits(code);
    }
    assert_eq!(blog.posts(), ["10 to 9", "9 to 8", "8 to 7"]);
}

#[test]
fn one_failing_item_does_not_hold_up_the_diffs_of_the_others() {
    let project = Project::with_flow(
        "steps:\n  - id: all\n    for_each: [a, dead]\n    on_error: continue\n    steps:\n      - {id: d, diff: {value: '{{ run.id }}', scope: '{{ item }}'}}\n      \
         - assert: item != 'dead' or not steps.d.first\noutputs: {changed: \"{{ steps.all | map(attribute='d.changed') | list }}\"}",
    );
    assert_eq!([project.outputs(), project.outputs()], [json!({"changed": [false]}), json!({"changed": [true]})]);
}

#[test]
fn remember_merges_and_takes_hold_only_when_the_work_is_done() {
    let project = Project::with_flow(
        "steps:\n  - remember: {count: '{{ memory.count | default(0) + 1 }}', '{{ env.KEY }}': true}\n  - assert: env.KEY != 'fail'\noutputs: {memory: '{{ memory }}'}",
    );
    let project = project.env("KEY", "a");
    assert_eq!(project.outputs()["memory"], json!({}));
    let project = project.env("KEY", "fail");
    project.run().exits(1);
    let project = project.env("KEY", "b");
    project.run().exits(0);
    assert_eq!(project.outputs()["memory"], json!({"a": true, "count": 2, "b": true}));
}

#[test]
fn a_cursor_that_was_not_reached_is_finished_before_new_work() {
    let blog = Blog::start();
    blog.treat_only("b1", Treatment::Refuse(503));
    let project = blog.project(
        "steps:\n  - {id: n, set: '{{ memory.n | default(0) + 1 }}'}\n  - {for_each: [a, b], http: {url: BLOG/posts, body: '{{ item }}{{ steps.n }}'}}\n  - remember: {n: '{{ steps.n }}'}",
    );
    project.run().exits(1);
    blog.recover();
    project.run().exits(0);
    assert_eq!(blog.posts(), ["a1", "b1", "a2", "b2"]);
}

const SEEN: &str = "name: news\nsteps: [{id: fresh, dedupe: [1]}]\noutputs: {new: '{{ steps.fresh }}'}";

/// Runs the command that the refusal printed on the line after `lead`.
#[track_caller]
fn follow_advice(project: &Project, refusal: &str, lead: &str) {
    let line = refusal.lines().find(|line| line.contains(lead)).unwrap_or_else(|| panic!("no {lead:?} in\n{refusal}"));
    project.openclaw(&line.split_whitespace().skip(1).collect::<Vec<_>>()).exits(0);
}

#[test]
fn a_rename_is_refused_with_the_commands_that_settle_it() {
    for (renamed, advice, new) in [
        ("name: press", "state move", json!([])),
        ("name: press", "state forget", json!([1])),
        ("unseen", "state move", json!([])),
    ] {
        let project = Project::with_flow(SEEN);
        project.run().exits(0);
        project.write("flow.yaml", SEEN.replace(if renamed == "unseen" { "fresh" } else { "name: news" }, renamed));
        follow_advice(&project, &project.run().exits(2).stderr, advice);
        assert_eq!(project.outputs()["new"], new);
    }
}

#[test]
fn a_second_file_of_one_name_is_refused_and_a_moved_file_keeps_its_memory() {
    let project = Project::with_flow(SEEN);
    project.run().exits(0);
    project.write("copy.yaml", SEEN);
    let copy = || project.openclaw(&["flow", "run", "copy.yaml", "--json"]);
    follow_advice(&project, &copy().exits(2).says("has the same name").stderr, "state move");
    assert_eq!(copy().exits(0).json()["outputs"]["new"], json!([]));
    project.run().exits(2);
    std::fs::remove_file(project.path("copy.yaml")).unwrap();
    assert_eq!(project.outputs()["new"], json!([]));
}

#[test]
fn renaming_a_file_that_names_the_flow_is_refused() {
    let project = Project::with_flow(&SEEN.replace("name: news\n", ""));
    project.run().exits(0);
    std::fs::rename(project.path("flow.yaml"), project.path("other.yaml")).unwrap();
    project.openclaw(&["flow", "run", "other.yaml"]).exits(2).says("openclaw state move flow other");
}

#[test]
fn no_new_run_repeats_what_a_stuck_one_did_for_the_same_cursor() {
    let blog = Blog::start();
    blog.treat_only("1", Treatment::StoreAndHangUp);
    let project = blog.project("steps:\n  - {id: n, set: '{{ memory.n | default(0) + 1 }}'}\n  - http: {url: BLOG/posts, body: '{{ steps.n }}'}\n  - remember: {n: '{{ steps.n }}'}");
    project.run().exits(3);
    let stuck = project.last_run();
    project.run().exits(3).says("stopped before `remember`");
    project.openclaw(&["runs", "resolve", &stuck, "--done"]).exits(0);
    project.run().exits(0);
    assert_eq!(blog.posts(), ["1", "2"]);
}

#[test]
fn a_resume_reads_memory_as_it_was() {
    let project = Project::with_flow(
        "steps: [{assert: env.OK == 'yes'}, {remember: {n: 1}}]\noutputs: {n: '{{ memory.n | default(0) }}'}",
    )
    .env("OK", "no");
    project.run().exits(1);
    let (failed, project) = (project.last_run(), project.env("OK", "yes"));
    project.run().exits(0);
    assert_eq!(project.openclaw(&["runs", "resume", &failed, "--json"]).json()["outputs"], json!({"n": 0}));
}
