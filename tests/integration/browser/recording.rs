//! `browser record` and `browser login`, with a second CDP connection in place of a person.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::response::{IntoResponse, Redirect};

use super::widgets::form;
use super::{Stopping, page, requests_to};
use crate::support::{Project, Running, Site, eventually};

fn blog() -> Site {
    Site::answering(|request| {
        match (request.path.as_str(), request.header("cookie")) {
        ("/login", _) if request.text() == "user=editor&word=pear-tree-7" => {
            ([("set-cookie", "sid=1")], Redirect::to("/new")).into_response()
        }
        (_, None) => page("<form method=post action=/login><label>User <input name=user></label>
            <label>Password <input name=word type=password></label><button>Log in</button></form>"),
        ("/new", _) => page("<form method=post action=/posts><label>Title <input name=title></label>
            <label>Topic <select name=topic><option>News<option>Art</select></label><label><input type=checkbox name=pin> Pin</label>
            <nav aria-label=Help><a href=#how>Publish</a></nav><button>Publish</button></form>"),
        _ => page("Published"),
    }
    })
}

/// Starts a command that hands over the browser, and makes the profile `person` attach to that browser.
fn hand_over(project: &Project, command: &str, site: &Site) -> Running {
    hand_over_at(project, command, &format!("{}/new", site.url))
}

fn hand_over_at(project: &Project, command: &str, url: &str) -> Running {
    let running = project.spawn(&["browser", command, url, "--headless", "--port", "0", "--allow-host", "127.0.0.1"]);
    eventually("the page is open", || running.printed().stderr.contains("The page is open"));
    let address =
        running.printed().stderr.split_whitespace().find(|word| word.starts_with("ws://")).unwrap().to_owned();
    project.openclaw(&["browser", "create-profile", "--name", "person", "--cdp-url", &address]).exits(0);
    running
}

fn person(project: &Project, actions: &[&[&str]]) {
    for action in actions {
        project
            .openclaw(&[&["browser", "--browser-profile", "person", "--allow-host", "127.0.0.1"], *action].concat())
            .exits(0);
    }
}

const LOG_IN: [&[&str]; 2] =
    [&["type", "User", "editor", "--slowly"], &["type", "Password", "pear-tree-7", "--submit"]];

#[test]
fn a_recorded_flow_replays_whether_or_not_the_profile_is_logged_in() {
    let (site, project) = (blog(), Project::new().env("PASSWORD", "pear-tree-7"));
    let recorder = hand_over(&project, "record", &site);
    let _stopping = Stopping(&project, "person");
    person(&project, &LOG_IN);
    let title = ["type", "Title", "Sale {{ 6 * 7 }}"];
    person(
        &project,
        &[&title, &["select", "Topic", "Art"], &["click", "Pin"], &["snapshot"], &["click", "e9"], &["close"]],
    );
    let flow = recorder.wait().exits(0).never_says("pear-tree-7").says("{{ secrets.PASSWORD }}");
    let flow = flow.says("- click: { role: button, name: Publish }\n          commit: true").stdout;

    project.write("flow.yaml", flow);
    project.run().exits(0);
    project.openclaw(&["browser", "reset-profile"]).exits(0);
    project.run().exits(0);
    let posts: Vec<_> = requests_to(&site, "POST", "/posts").iter().map(|post| post.text()).collect();
    assert_eq!(posts, ["title=Sale+%7B%7B+6+*+7+%7D%7D&topic=Art&pin=on"; 3]);
    assert_eq!(requests_to(&site, "POST", "/login").len(), 2);
}

/// A public front page, a count that grows, a tour on the first visit only, and a panel that stays as it was left.
fn tracker() -> Site {
    let (issues, visits) = (AtomicUsize::new(1), AtomicUsize::new(0));
    Site::answering(move |request| {
        match (request.path.as_str(), request.header("cookie").is_some()) {
        ("/user/login", _) if request.text() == "user=editor&word=pear-tree-7" => {
            ([("set-cookie", "sid=1; Path=/")], Redirect::to("/new")).into_response()
        }
        ("/user/login", _) => page(
            "<form method=post><label>User <input name=user></label><label>Password <input name=word type=password></label>
            <button type=button onclick=\"word.type = 'text'\">Show</button><button>Log in</button></form>",
        ),
        (_, false) => page("<a href='/user/login?back=%2Fnew'>Sign in</a>"),
        ("/new", _) => page(&format!("<a href=/issues>Issues <span class=count>{}</span></a>", issues.load(SeqCst))),
        ("/issues", _) => {
            let (tour, open) = match visits.fetch_add(1, SeqCst) {
                0 => ("<dialog aria-label=Tour><button onclick=parentNode.close()>Close</button></dialog>", ""),
                visit => ("", if visit % 2 == 1 { "open" } else { "" }),
            };
            page(&format!(
                "{tour}<script>document.querySelector('dialog')?.showModal()</script>
                <form method=post action=/issues/{}/save><label>Title <input name=title required></label>
                <details {open}><summary>More</summary><label>Due <input name=due></label></details><button>Create</button></form>",
                issues.load(SeqCst)
            ))
        }
        _ => page(&format!("Created {}", issues.fetch_add(1, SeqCst))),
    }
    })
}

#[test]
fn a_recording_outlasts_counts_tours_and_panels_and_logs_in_from_a_public_page() {
    let (site, project) = (tracker(), Project::new().env("PASSWORD", "pear-tree-7"));
    let recorder = hand_over(&project, "record", &site);
    let _stopping = Stopping(&project, "person");
    let mistyped: [&[&str]; 4] =
        [&["click", "Sign in"], LOG_IN[0], &["type", "Password", "pear-tree"], &["click", "Log in"]];
    person(&project, &mistyped);
    person(&project, &[LOG_IN[0], &["type", "Password", "pear-tree-7"], &["click", "Show"], &["click", "Log in"]]);
    person(&project, &[&["click", "Issues 1"], &["click", "Close"], &["type", "Title", "Leak"], &["click", "More"]]);
    person(&project, &[&["type", "Due", "May"], &["click", "Create"], &["close"]]);
    let flow = recorder.wait().exits(0).never_says("pear-tree").says("      login:\n");
    let flow = flow.says("- { role: button, name: Close, within: { role: dialog, name: Tour } }").stdout;

    project.write("flow.yaml", &flow);
    project.run().exits(0);
    project.openclaw(&["browser", "reset-profile"]).exits(0);
    project.run().exits(0);
    let saved = || site.posts().into_iter().filter(|post| post.starts_with("title")).collect::<Vec<_>>();
    assert_eq!(saved(), ["title=Leak&due=May"; 3], "{flow}");
    assert_eq!(requests_to(&site, "POST", "/user/login").len(), 3, "{flow}");
}

#[test]
fn what_is_done_in_editors_and_pickers_is_recorded_by_its_result() {
    let site = form(
        "quill/dist/quill.snow.css quill/dist/quill.js easymde/dist/easymde.min.css easymde/dist/easymde.min.js
        jquery/dist/jquery.js select2/dist/css/select2.css select2/dist/js/select2.js",
        "<div id=quill></div><input type=hidden name=story>
        <p><label for=notes>Notes</label><textarea id=notes name=notes></textarea>
        <p><label for=topic>Topic</label><select id=topic name=topic style=width:9em><option>News<option>Art</select>",
        "const editor = new Quill('#quill', { theme: 'snow' });
        editor.root.ariaLabel = 'Story';
        document.forms[0].addEventListener('submit', ({ target }) => (target.story.value = editor.root.firstChild.innerHTML));
        new EasyMDE({ element: notes, autoDownloadFontAwesome: false, spellChecker: false, toolbar: false, minHeight: '3em' });
        $(topic).select2();",
    );
    let project = Project::new();
    let recorder = hand_over_at(&project, "record", &site.url);
    let _stopping = Stopping(&project, "person");
    person(&project, &[&["click", "Story"], &["press", "a"], &["click", "bold"], &["press", "b"]]);
    person(&project, &[&["type", "Notes", "# Low", "--slowly"], &["select", "Topic", "Art"]]);
    person(&project, &[&["click", "Send it"], &["close"]]);
    let flow = recorder.wait().exits(0).stdout;
    project.write("flow.yaml", &flow);
    project.run().exits(0);
    assert_eq!(flow.matches("- click").count(), 1, "{flow}");
    assert_eq!(site.posts(), ["story=a%3Cstrong%3Eb%3C%2Fstrong%3E&notes=%23+Low&topic=Art"; 2], "{flow}");
}

#[test]
fn a_login_by_hand_serves_later_runs() {
    let site = blog();
    let flow = "steps:\n  - browser: { login: { detect: { text: Password } }, steps: [{ open: SITE/new }, { wait: Title }] }\n";
    let project = super::project(&site, flow);
    project.run().exits(1).says("login expired").says("login URL");
    project.openclaw(&["browser", "login", &site.url]).exits(1).says("needs a display");

    let login = hand_over(&project, "login", &site);
    let _stopping = Stopping(&project, "person");
    person(&project, &LOG_IN);
    login.signal(libc::SIGINT);
    login.wait().exits(0);
    project.run().exits(0);
}
