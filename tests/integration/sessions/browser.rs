//! A browser's login, on requests that the browser does not make.

use serde_json::json;

use super::{Club, assert_signed_out, headings, page, run_with};
use crate::support::Site;

const BLOCK: &str = r#"
steps:
  - id: site
    browser:
      profile: work
      login:
        detect: { css: "form#gate" }
        steps: [{ fill: { Password: "{{ secrets.PASSWORD }}" } }, { click: Log in }]
      steps:
        - open: SITE/open
        - id: pages
          for_each: range(20) | list
          scrape: { url: "SITE/p/{{ item }}", fields: { h: h1 } }
        - http: SITE/rotate
        - fetch: SITE/away?OTHER/a
        - fetch: OTHER/b
        - { id: still, scrape: { fields: { h: h1 } } }
        - open: SITE/p/tab
outputs:
  pages: "{{ steps.site.pages | map(attribute='h') | list }}"
  still: "{{ steps.site.still.h }}"
"#;

#[test]
fn requests_in_a_block_and_under_its_profile_carry_its_login() {
    let (club, other) =
        (Club::open(), Site::answering(|request| page(if request.path == "/b" { super::FORM } else { "Elsewhere" })));
    let project = club.project(&BLOCK.replace("OTHER", &other.url));
    assert_eq!(project.outputs(), json!({"pages": headings(0..20), "still": "Welcome"}));
    assert_eq!(club.logins(), 1, "the tab goes on with the cookie that a request was given");

    club.state.lock().pages_left = Some(5);
    run_with(&project, &["-vv"]).exits(0).never_says("crumb-of");
    assert_eq!(club.logins(), 2);
    assert!(other.received().iter().all(|request| request.header("cookie").is_none() && request.method == "GET"));

    let flow = "sessions: {site: {profile: work}}\nsteps:\n  - {id: page, fetch: SITE/p/1, mode: text, session: site}\n  \
                - {fetch: SITE/rotate, session: site, needs: page}\noutputs: {text: '{{ steps.page.text }}'}";
    project.write("flow.yaml", flow.replace("SITE", &club.site.url));
    assert_eq!([project.outputs()["text"].take(), project.outputs()["text"].take()], ["Page /p/1"; 2]);
    club.end_login();
    assert_signed_out(project.run().exits(1), "login expired").says("--browser-profile work login");
}

#[test]
fn a_block_that_cannot_log_in_gives_no_copies_of_the_login_page() {
    let club = Club::open();
    let project = club.project(&BLOCK.replace("OTHER", "SITE")).env("PASSWORD", "wrong-word");
    assert_signed_out(project.run().exits(1), "login failed").says("Wrong password");
    assert_eq!(club.logins(), 1);

    let flow = "steps: [{browser: [{open: SITE/open}, {fetch: SITE/p/1}]}]";
    project.write("flow.yaml", flow.replace("SITE", &club.site.url));
    assert_signed_out(project.run().exits(1), "login expired");
}
