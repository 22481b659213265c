//! A bad session is refused before the run, with its line.

use crate::support::Project;

#[test]
fn each_mistake_has_its_line() {
    let fifty_one = format!("{{login: {{steps: [{}]}}}}", ["{set: 1}"; 51].join(", "));
    for (session, says) in [
        ("{}", "exactly one of"),
        ("work", "expected a map"),
        ("{profile: a, oauth2: {token_url: 'https://a.test', client_id: a}}", "exactly one of"),
        ("{profil: a}", "did you mean `profile`"),
        ("{profile: a, detect: {url: a}}", "belongs to `login`"),
        ("{profile: a, login: {detect: {css: 'a[['}}}", "not a valid CSS selector"),
        ("{profile: a, login: {detect: {text: ''}}}", "is empty"),
        ("{profile: a, login: {token: a}}", "no meaning without `steps`"),
        ("{oauth2: {client_id: a}}", "`token_url` is missing"),
        ("{oauth2: {token_url: a.test, client_id: a}}", "not a web address"),
        ("{oauth2: {token_url: 'https://a.test', client_id: '{{ steps.a }}'}}", "unknown step `a`"),
        ("{login: {steps: [{exec: ls}]}}", "`exec` cannot be a login step"),
        ("{login: {steps: [{http: 'https://a.test', retry: 3}]}}", "takes no `retry`"),
        ("{login: {steps: [{http: 'https://a.test', session: club}]}}", "takes no `session`"),
        ("{login: {steps: [{set: '{{ run.id }}'}]}}", "cannot use `run`"),
        (fifty_one.as_str(), "at most 50 steps"),
    ] {
        let project = Project::with_flow(&format!("sessions:\n  club: {session}\nsteps: [{{id: a, set: 1}}]"));
        project.openclaw(&["flow", "validate", "flow.yaml"]).exits(2).says(says).says("flow.yaml:2");
    }
    for (name, says) in [("clup", "did you mean `club`"), ("'{{ env.A }}'", "cannot be a template")] {
        let flow =
            format!("sessions: {{club: {{profile: a}}}}\nsteps:\n  - {{fetch: 'https://a.test', session: {name}}}");
        Project::with_flow(&flow).openclaw(&["flow", "validate", "flow.yaml"]).exits(2).says(says).says("flow.yaml:3");
    }
    let project = Project::with_flow("sessions: {club: {profile: a}}\nsteps: [{set: 1}]");
    project.openclaw(&["login", "flow.yaml", "clup"]).exits(2).says("did you mean `club`");
    project.openclaw(&["login", "flow.yaml", "club"]).exits(2).says("--browser-profile a login");
}
