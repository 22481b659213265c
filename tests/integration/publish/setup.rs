//! Variables, accounts, sign-ins, mistakes, `doctor` and dry runs.

use serde_json::json;

use super::{SERVICES, flow, item, list, project};
use crate::support::Project;
use crate::support::services::{Mock, SECRET};

#[test]
fn a_missing_variable_is_named_before_anything_runs() {
    let blog = Mock::start("wordpress");
    let project = project(&[&blog], "    when: item.title", &[item(1, "Ferry")]).env("MATRIX_WORK_TOKEN", SECRET);
    project.write("flow.yaml", flow("[wordpress, matrix_work]", "    when: item.title"));
    project.run().exits(2).says("`matrix_work` needs MATRIX_WORK_URL and MATRIX_WORK_ROOM").says("flow.yaml:9:23");
    assert_eq!(blog.relay.count(), 0);
}

#[test]
fn two_accounts_on_one_service_each_get_the_post() {
    let (home, work) = (Mock::start("mastodon"), Mock::start("mastodon"));
    let project = work.set_up(project(&[&home], "", &[item(1, "Ferry")]), "mastodon_work");
    project.write("flow.yaml", flow("[mastodon, mastodon_work]", ""));
    assert_eq!(project.outputs()["posts"][0]["mastodon_work"]["id"], "1");
    assert_eq!((home.posts().len(), work.posts().len()), (1, 1));
}

#[test]
fn a_refusal_quotes_the_service_and_points_at_the_destination() {
    for (service, answer, reason) in [
        (
            "wordpress",
            json!({"code": "rest_cannot_create", "message": "Sorry, no."}),
            "WordPress answered 422 Unprocessable Entity: Sorry, no.",
        ),
        ("ghost", json!({"errors": [{"message": "Cannot save.", "context": "Too long."}]}), "Cannot save. Too long."),
        ("mastodon", json!({"error": "Validation failed"}), "Entity: Validation failed"),
        (
            "github",
            json!({"message": "Validation Failed", "errors": [{"field": "title", "code": "invalid"}]}),
            "Failed title invalid",
        ),
    ] {
        let mock = Mock::start(service);
        mock.account().refusal = Some((422, answer));
        project(&[&mock], "", &[item(1, "Ferry")])
            .run()
            .exits(1)
            .says(reason)
            .says("flow.yaml:9")
            .never_says("may or may not");
        assert_eq!(mock.relay.count(), 1);
    }
}

#[test]
fn a_session_is_reused_renewed_and_never_readable() {
    let network = Mock::start("bluesky");
    let project = project(&[&network], "", &[]);
    for id in 1..=3 {
        list(&project, &[item(id, "Ferry")]);
        project.run().exits(0).never_says("token-of-session");
        // The token runs out before the third run.
        network.account().session += usize::from(id == 2);
    }
    assert_eq!((network.posts().len(), network.account().sign_ins, network.relay.count()), (3, 1, 6));
    let stored = String::from_utf8_lossy(&project.stored_bytes()).into_owned();
    assert!(stored.contains("did:plc:editor") && !stored.contains("token-of-session") && !stored.contains(SECRET));
}

#[test]
fn doctor_signs_in_to_each_account_and_posts_nothing() {
    let mocks = SERVICES.map(Mock::start);
    let project = project(&mocks.each_ref(), "", &[]).env("MATRIX_OWNER_TOKEN", SECRET);
    project.write(".env", format!("MASTODON_WORK_URL={}\nMASTODON_WORK_TOKEN=not-the-token-1", mocks[3].relay.url));
    let output = project
        .openclaw(&["doctor"])
        .exits(1)
        .says("mastodon_work: Mastodon answered 401 Unauthorized: The access token");
    SERVICES
        .iter()
        .fold(output, |output, name| output.says(&format!("{name}: signed in as")))
        .never_says("matrix_owner");
    assert!(mocks.iter().all(|mock| mock.posts().is_empty()));
}

#[test]
fn a_dry_run_shows_the_final_text_of_each_destination() {
    let (blog, network) = (Mock::start("wordpress"), Mock::start("mastodon"));
    let project = project(&[&blog, &network], "      tags: [town]", &[item(1, "Ferry")]);
    let effects =
        project.openclaw(&["flow", "run", "flow.yaml", "--dry-run", "--json"]).exits(0).json()["effects"].take();
    assert_eq!([&effects[0]["step"], &effects[1]["step"]], ["posts[0]/wordpress", "posts[0]/mastodon"]);
    assert_eq!(blog.relay.count() + network.relay.count(), 0);
    project.run().exits(0);
    assert_eq!(effects[1]["options"]["text"], network.posts()[0]["status"]);
    assert!(effects[0]["options"]["text"].as_str().unwrap().starts_with("<p>The ferry is back.</p>"));
}

#[test]
fn mistakes_are_found_before_the_run() {
    for (step, mistake) in [
        ("publish: { to: mastadon, title: a }", "did you mean `mastodon`?"),
        ("publish: { to: [], title: a }", "`to` must name at least one destination"),
        ("publish: { title: a }", "`to` must name at least one destination"),
        ("publish: { to: [ghost, ghost], title: a }", "`ghost` is listed twice"),
        ("publish: { to: '{{ run.id }}', title: a }", "`to` cannot be a template"),
        ("publish: { to: [ghost: { titel: b }], title: a }", "did you mean `title`?"),
        ("publish: { to: [ghost: b], title: a }", "what follows `ghost` must be a map"),
        ("publish: { to: ghost, title: a, own: {} }", "unknown key `own`"),
        ("publish: ghost", "a post needs a `title`, a `text` or a `url`"),
        ("idempotent: true, publish: { to: ghost, title: a }", "settles its own doubts"),
        ("id: a, publish: { to: ghost, title: a } }, { set: '{{ steps.a.gost.url }}'", "did you mean `ghost`?"),
    ] {
        Project::with_flow(&format!("steps: [{{ {step} }}]"))
            .openclaw(&["flow", "validate", "flow.yaml"])
            .exits(2)
            .says(mistake);
    }
}

#[test]
fn a_destination_hides_no_step_of_its_name() {
    let tracker = Mock::start("github");
    let flow = "steps: [{ id: github, set: Hello }, publish: { to: github, title: '{{ steps.github }}' }]";
    tracker.set_up(Project::with_flow(flow), "github").run().exits(0);
    assert_eq!(tracker.posts()[0]["title"], "Hello");
}

#[test]
fn the_policy_can_deny_it() {
    let project = Project::with_flow("steps: [publish: { to: github, title: a }]");
    project.write("state/openclaw.json", r#"{"tools": {"deny": ["message"]}}"#);
    project.run().exits(2).says("`publish` needs the tool `message`");
}
