//! `flow new`, `schema`, `graph`, `doctor` and completion, and that all shipped YAML is sound.

use std::path::{Path, PathBuf};

use openclaw::authoring::{TEMPLATES, reference, schema};
use openclaw::flow::{FLOW_KEYS, compile_text, files_in, step_keys};
use openclaw::yaml;
use serde_json::json;

use crate::support::Project;

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn markdown_files(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries
        .flat_map(|path| if path.is_dir() { markdown_files(&path) } else { vec![path] })
        .filter(|path| path.extension().is_some_and(|it| it == "md"))
        .collect()
}

fn manual() -> Vec<(PathBuf, String)> {
    let files =
        [vec![repository("README.md")], markdown_files(&repository("docs")), markdown_files(&repository("skills"))]
            .concat();
    files.into_iter().map(|file| (file.clone(), std::fs::read_to_string(file).unwrap())).collect()
}

#[test]
fn the_shipped_flows_pass_their_tests() {
    let output = Project::new().openclaw(&["flow", "test", repository("flows").to_str().unwrap()]).exits(0);
    output.says(" 0 failed").never_says("has no tests");
    assert_eq!(files_in(&repository("flows")).len(), TEMPLATES.len());
}

#[test]
fn every_yaml_block_in_the_manual_compiles_and_fits_the_schema() {
    let validator = jsonschema::validator_for(&schema()).unwrap();
    let mut flows: Vec<(PathBuf, String)> = Vec::new();
    for (file, text) in manual() {
        for block in text.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap()) {
            let tree =
                yaml::parse(block).unwrap_or_else(|error| panic!("{}: {error}\n{block}", file.display())).to_json();
            if block.lines().next().unwrap().ends_with(".test.yaml") {
                serde_json::from_value::<Vec<openclaw::rehearsal::Case>>(tree).unwrap();
            } else {
                flows
                    .push((file.clone(), format!("{:#}", if tree.is_array() { json!({"steps": tree}) } else { tree })));
            }
        }
    }
    assert!(flows.len() > 20);
    let shipped = [files_in(&repository("flows")), files_in(&repository("examples/lessons"))].concat();
    flows.extend(shipped.into_iter().map(|file| (file.clone(), std::fs::read_to_string(file).unwrap())));
    let problem = |(file, text): &(PathBuf, String)| {
        let mistakes =
            compile_text(text, &repository("flows/from-the-manual.yaml")).err().map(|mistakes| mistakes.to_string());
        let problem = mistakes
            .or_else(|| validator.validate(&yaml::parse(text).unwrap().to_json()).err().map(|error| error.to_string()));
        problem.map(|problem| format!("{}: {problem}", file.display()))
    };
    let problems: Vec<String> = flows.iter().filter_map(problem).collect();
    assert!(problems.is_empty(), "{}", problems.join("\n\n"));
}

#[test]
fn every_link_in_the_manual_leads_to_a_file() {
    for (file, text) in manual() {
        let prose: String = text.split('`').step_by(2).collect();
        let targets = prose.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.is_empty() && !target.contains("://")) {
            assert!(file.with_file_name(target).exists(), "{} links to {target}", file.display());
        }
    }
}

#[test]
fn the_schema_knows_every_key_and_refuses_others() {
    let schema = Project::new().openclaw(&["flow", "schema"]).exits(0).json();
    assert!(FLOW_KEYS.iter().all(|key| schema["properties"].get(key).is_some()));
    assert!(step_keys().all(|key| schema["definitions"]["steps"]["items"]["properties"].get(key).is_some()));
    let validator = jsonschema::validator_for(&schema).unwrap();
    for step in [
        json!({"fetc": "a"}),
        json!({"fetch": {"url": "a", "mod": "text"}}),
        json!({"fetch": {"url": "a", "mode": "pdf"}}),
        json!({"search": {"query": "a", "count": "many"}}),
    ] {
        assert!(!validator.is_valid(&json!({"steps": [step]})), "{step}");
    }
}

#[test]
fn the_reference_page_is_current() {
    let written = std::fs::read_to_string(repository("docs/reference.md")).unwrap();
    assert!(written == reference(), "run: cargo run -- flow schema --markdown > docs/reference.md");
}

#[test]
fn a_new_flow_passes_its_tests_and_overwrites_nothing() {
    for template in TEMPLATES {
        let project = Project::new();
        project.openclaw(&["flow", "new", "mine/first", "--template", template.name]).exits(0);
        assert!(project.read("mine/first.yaml").contains("name: first\n"));
        project.openclaw(&["flow", "test", "mine/first.yaml"]).exits(0);
        project.openclaw(&["flow", "new", "mine/first.yaml"]).exits(2).says("already exists");
    }
    Project::new().openclaw(&["flow", "new", "a", "-t", "price-wach"]).exits(2).says("`price-watch`");
    Project::new().openclaw(&["flow", "new"]).exits(0).says("Sends an alert when a price drops");
}

#[test]
fn the_lessons_do_what_they_say() {
    let project = Project::new();
    let lesson = |name: &str| {
        project.openclaw(&[
            "flow",
            "run",
            repository(&format!("examples/lessons/{name}.yaml")).to_str().unwrap(),
            "--json",
        ])
    };
    assert_eq!(lesson("1-hello").json()["outputs"], json!({"text": "Hello, world!"}));
    assert_eq!(lesson("2-loops").json()["outputs"], json!({"total": 1307.5, "unreadable": ["sold out"]}));
    lesson("3-memory");
    assert_eq!(lesson("3-memory").json()["outputs"], json!({"new": ["blue", "amber"], "runs": 2}));
    assert_eq!(lesson("4-polling").json()["outputs"], json!({"rounds": [3, 9, 27, 81, 243]}));
    lesson("5-approval").exits(3).says("runs approve");
}

#[test]
fn the_graph_comes_as_text_mermaid_and_svg() {
    let project =
        Project::with_flow("steps:\n  - {id: a, set: 1}\n  - {id: b, set: 2}\n  - {id: end, steps: [{exec: [ls]}]}");
    let graph = |format| project.openclaw(&["flow", "graph", "flow.yaml", "--format", format]).exits(0);
    graph("text").says("├─ ○ a (set)").says("← a, b").says("   └─ ● exec-1 (exec)");
    graph("mermaid").says("flowchart TD").says("s1 --> s2").says("subgraph s2");
    graph("svg").says("<svg").says(">end<");
}

#[test]
fn doctor_names_what_needs_attention() {
    let project = Project::with_flow("steps: [{approve: Go?}]");
    project.openclaw(&["doctor"]).exits(0).says("none needs a person");
    project.run().exits(3);
    project.openclaw(&["doctor"]).exits(0).says(&format!("openclaw runs show {}", project.last_run()));
    let broken = Project::new();
    broken.write("state/flow/store.db", "not a database, though it is long enough to be taken for one");
    broken.openclaw(&["doctor"]).exits(1).says("damaged");
}

#[test]
fn completion_is_a_script_that_the_shell_takes() {
    let script = Project::new().openclaw(&["completion", "bash"]).exits(0).says("--dry-run").stdout;
    let project = Project::new();
    project.write("completion", script);
    assert!(std::process::Command::new("bash").arg(project.path("completion")).status().unwrap().success());
}

#[test]
fn the_suggested_commands_name_the_profile() {
    let project = Project::with_flow("steps: [{id: ok, approve: Go?}]").env("OPENCLAW_STATE_DIR", "");
    let asked = project.openclaw(&["flow", "run", "flow.yaml", "--profile", "work"]).exits(3).stderr;
    let command = asked.lines().find_map(|line| line.strip_prefix("  yes: openclaw ")).unwrap();
    project.openclaw(&command.split(' ').collect::<Vec<_>>()).exits(0).says("succeeded");
    project.openclaw(&["--profile", "work", "runs", "show", "nothing"]).says("`openclaw --profile work runs list`");
}
