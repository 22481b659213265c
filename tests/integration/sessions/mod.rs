//! Staying signed in, judged by what the sites received.

mod browser;
mod logins;
mod mistakes;
mod oauth;

use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Redirect, Response};
use parking_lot::Mutex;
use serde_json::Value as Json;

use crate::support::{Output, Project, Received, Site};

const FORM: &str =
    "<h1>Members only</h1><form id=gate method=post action=/login><input type=hidden name=csrf value=c5rf>
    <label>Password <input name=word type=password></label><button>Log in</button></form>";

/// A site for members, which knows one login at a time.
struct Club {
    site: Site,
    state: Arc<Mutex<ClubState>>,
}

#[derive(Default)]
struct ClubState {
    cookie: Option<String>,
    issued: usize,
    /// The login ends when so many more pages have been read.
    pages_left: Option<usize>,
    /// It shows its form with status 200, in place of a redirect.
    shows_form_in_place: bool,
    posts: Vec<String>,
}

fn page(body: &str) -> Response {
    Html(format!("<!doctype html><meta charset=utf-8><link rel=icon href=data:,>{body}")).into_response()
}

impl Club {
    fn open() -> Self {
        let state = Arc::new(Mutex::new(ClubState::default()));
        let shared = state.clone();
        Self { site: Site::answering(move |request| shared.lock().answer(request)), state }
    }

    fn project(&self, flow: &str) -> Project {
        Project::with_flow(&flow.replace("SITE", &self.site.url)).env("PASSWORD", "right-word")
    }

    fn count(&self, method: &str, path: &str) -> usize {
        self.site.received().iter().filter(|request| request.method == method && request.path == path).count()
    }

    fn logins(&self) -> usize {
        self.count("POST", "/login")
    }

    fn end_login(&self) {
        self.state.lock().cookie = None;
    }
}

impl ClubState {
    fn issue_cookie(&mut self) -> [(&'static str, String); 1] {
        self.issued += 1;
        let cookie = self.cookie.insert(format!("sid=crumb-of-login-{}", self.issued));
        [("set-cookie", format!("{cookie}; Path=/; HttpOnly"))]
    }

    fn answer(&mut self, request: &Received) -> Response {
        let has = |cookie: &str| request.header("cookie").is_some_and(|all| all.split("; ").any(|it| it == cookie));
        match (request.method.as_str(), request.path.as_str()) {
            ("GET", "/login") => ([("set-cookie", "visit=1")], page(FORM)).into_response(),
            (_, "/login") if request.text() == "csrf=c5rf&word=right-word" => {
                (self.issue_cookie(), Redirect::to("/open")).into_response()
            }
            (_, "/login") if request.text().ends_with("=hushed-word") => Redirect::to("/open").into_response(),
            (_, "/login") => page(&format!("<p role=alert>Wrong password</p>{FORM}")),
            (_, "/open") => page("<h1>Welcome</h1>"),
            (_, "/robots.txt") => StatusCode::NOT_FOUND.into_response(),
            (_, path) if self.cookie.as_deref().is_some_and(has) && path != "/board" => self.serve_member(request),
            (_, "/api") => StatusCode::UNAUTHORIZED.into_response(),
            _ if self.shows_form_in_place => page(FORM),
            _ => Redirect::to("/login").into_response(),
        }
    }

    fn serve_member(&mut self, request: &Received) -> Response {
        let cookie = self.cookie.clone().unwrap();
        self.pages_left = self.pages_left.map(|left| left - 1);
        if self.pages_left.take_if(|left| *left == 0).is_some() || ["/last-post", "/logout"].contains(&&*request.path) {
            self.cookie = None;
        }
        self.posts.extend((request.method == "POST").then(|| request.text()));
        match request.path.as_str() {
            "/last-post" | "/logout" => Redirect::to("/login").into_response(),
            "/away" => Redirect::to(&request.query).into_response(),
            "/rotate" => (self.issue_cookie(), page("<h1>Rotated</h1>")).into_response(),
            "/echo" => page(&format!("<h1>You are {cookie}</h1>")),
            "/feed" => {
                "<rss><channel><title>For members</title><item><title>A</title></item></channel></rss>".into_response()
            }
            "/index" => {
                page("<h1>Index</h1><a href=/logout>out</a><a href=/login>in</a><a href=/p/1>1</a><a href=/p/2>2</a>")
            }
            path => page(&format!("<h1>Page {path}</h1>")),
        }
    }
}

fn run_with(project: &Project, more: &[&str]) -> Output {
    project.openclaw(&[&["flow", "run", "flow.yaml", "--allow-host", "127.0.0.1"], more].concat())
}

/// Asserts that the run failed in the words, and with the trouble, by which alerts know a login's end.
#[track_caller]
fn assert_signed_out(output: Output, words: &str) -> Output {
    let error = output.json()["error"].take();
    assert!(error.as_str().is_some_and(|error| error.contains(&format!(": {words}: "))), "{error}");
    output
}

/// The headings of the pages that `numbers` name.
fn headings(numbers: std::ops::Range<usize>) -> Json {
    numbers.map(|number| format!("Page /p/{number}")).collect()
}

#[track_caller]
fn assert_not_stored(project: &Project, secret: &str) {
    assert!(memchr::memmem::find(&project.stored_bytes(), secret.as_bytes()).is_none(), "{secret} is in the store");
}
