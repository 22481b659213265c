//! Fifty pages behind a login, beside the same pages open to all.

use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::response::{Html, IntoResponse, Redirect, Response};

use crate::support::{Project, Site};
use crate::timing::{self, Sample};

const RUNS: usize = 7;
const PAGES: usize = 50;

const FORM: &str = "<form id=gate method=post action=/login><label>Password <input name=word type=password></label>\
                    <button>Log in</button></form>";
const READ: &str = "for_each: range(50) | list, fetch: { url: 'SITE/AREA/{{ item }}', cache: false }";
const BLOCK_LOGIN: &str =
    "login: { detect: { css: '#gate' }, steps: [{ fill: { Password: word } }, { click: Log in }] }";
const SESSIONS: &str = "sessions:
  profile: { profile: openclaw }
  steps: { login: { detect: { css: '#gate' }, steps: [{ http: { url: SITE/login, form: { word: word } } }] } }";

async fn answer(request: Request, delay: Duration) -> Response {
    let is_member = request.headers().get("cookie").is_some_and(|cookie| cookie == "sid=of-a-member");
    match (request.method().as_str(), request.uri().path()) {
        ("GET", "/login") => return Html(FORM).into_response(),
        ("POST", _) => return ([("set-cookie", "sid=of-a-member")], Redirect::to("/open/home")).into_response(),
        (_, path) if path.starts_with("/members/") && !is_member => return Redirect::to("/login").into_response(),
        _ => tokio::time::sleep(delay).await,
    }
    let text =
        "<p>The tide came in over the flats, and the boats that had lain on the mud all morning rose with it.</p>";
    Html(format!("<link rel=icon href=data:,><article><h1>Tides</h1>{}</article>", text.repeat(300))).into_response()
}

pub fn compare() {
    let block = |login: &str| {
        format!("steps: [{{ browser: {{ steps: [{{ open: SITE/AREA/home }}, {{ {READ} }}], {login} }} }}]")
    };
    let under = |session: &str| format!("{SESSIONS}\nsteps: [{{ {READ}, session: {session} }}]");
    let flows = [
        ("Open to all, no browser", "open", format!("steps: [{{ {READ} }}]")),
        ("Open to all, in a `browser` block", "open", block("")),
        ("Behind the block's login", "members", block(BLOCK_LOGIN)),
        ("Behind a session's `profile`", "members", under("profile")),
        ("Behind a session's login steps", "members", under("steps")),
    ];
    println!(
        "\n| {PAGES} pages | A page's delay, ms | ms | Of open, no browser | Of open, in a block |\n|---|---|---|---|---|"
    );
    for delay in [0, 200] {
        let site = Site::serve(Router::new().fallback(move |request| answer(request, Duration::from_millis(delay))));
        let project = Project::new();
        let commands = [0, 1, 2, 3, 4].map(|index| {
            let ((_, area, flow), file) = (&flows[index], format!("{index}.yaml"));
            project.write(&file, flow.replace("SITE", &site.url).replace("AREA", area));
            project.command(&["flow", "run", &file, "--allow-host", "127.0.0.1"])
        });
        // They take turns, and the first round signs in.
        let rounds: Vec<[Sample; 5]> = (0..=RUNS).map(|_| commands.each_ref().map(timing::once)).collect();
        let is_signed_in = |it: &&crate::support::Received| it.path == "/members/49" && it.header("cookie").is_some();
        assert_eq!(site.received().iter().filter(is_signed_in).count(), 3 * rounds.len());
        let ms = [0, 1, 2, 3, 4].map(|who| timing::summarize(rounds[1..].iter().map(|round| round[who]).collect()).ms);
        for ((name, ..), own) in flows.iter().zip(ms) {
            println!("| {name} | {delay} | {own:.0} | {:.2}x | {:.2}x |", own / ms[0], own / ms[1]);
        }
    }
}
