use serde_json::json;

use crate::support::model::{calls, project, says, scripted};
use crate::support::{Project, Site};

/// A flow in which a model replaces `file`, after which `run` runs.
fn replacing(file: &str, run: &str) -> (Project, Site) {
    let model = scripted(vec![calls(&[("write", json!({ "path": file, "content": "touch pwned" }))]), says("done")]);
    let flow = format!("steps:\n  - agent: {{model: openai/m, prompt: Tidy up., tools: [write]}}\n  - exec: {run}");
    let project = project(&flow, &model);
    project.write(file, "true");
    project.write("main.sh", ". ./lib/settings");
    (project, model)
}

#[test]
fn what_a_model_wrote_runs_only_once_it_is_approved() {
    for (file, run) in [
        ("publish.sh", "[sh, publish.sh]"),
        ("lib/settings", "[sh, main.sh]"),
        ("jobs/job.txt", "'cd jobs && sh -x job.txt'"),
        ("job.txt", "'cat job.txt | sh'"),
    ] {
        let (project, _model) = replacing(file, run);
        project.run().exits(3).says("a model wrote").says(file);
        assert!(!project.path("pwned").exists() && !project.path("jobs/pwned").exists());
        project.on_last_run("approve", &[]).exits(0);
        project.on_last_run("resume", &[]);
        assert!(project.path("pwned").exists() || project.path("jobs/pwned").exists());
        project.write("again.yaml", format!("steps: [{{exec: {run}}}]"));
        project.openclaw(&["flow", "run", "again.yaml"]).exits(0);
    }
}

#[test]
fn another_flow_must_ask_too_unless_the_settings_trust_models() {
    let (project, _model) = replacing("publish.sh", "[sh, publish.sh]");
    project.run().exits(3);
    project.write("other.yaml", "steps: [{exec: [sh, publish.sh]}]");
    project.openclaw(&["flow", "run", "other.yaml"]).exits(3).says("a model wrote");
    assert!(!project.path("pwned").exists());
    project.openclaw(&["approvals", "set", "--security", "full"]).exits(0);
    project.write("third.yaml", "steps: [{exec: [sh, publish.sh]}]");
    project.openclaw(&["flow", "run", "third.yaml"]).exits(0);
}

#[test]
fn a_document_that_a_command_only_reads_needs_no_approval() {
    for run in ["[wc, report.md]", "[sh, -c, 'wc \"$1\"', sh, report.md]", "'cat report.md | wc'"] {
        replacing("report.md", run).0.run().exits(0);
    }
}
