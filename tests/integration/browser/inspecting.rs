//! The commands that look behind a page, and change what its tab pretends to be.

use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value as Json, json};

use super::{Stopping, other_origin, page, requests_to};
use crate::support::{Output, Project, Site};

const PAGE: &str = "<meta name=viewport content=width=device-width><body style=margin:0>
<button style='width:99px;height:99px' onclick=\"fetch('/api/items?token=t0ken-of-the-site').then((it) => it.text())\">Load</button>
<a href=/export>Export</a><input type=password aria-label=Password><script>console.error('logged'); missing()</script>";

fn site() -> Site {
    Site::answering(|request| match request.path.as_str() {
        "/api/items" => axum::Json(json!({ "word": "pear-tree-7", "count": 2 })).into_response(),
        "/export" => ([("content-disposition", "attachment; filename=a.csv")], "a,b").into_response(),
        // kim:open-sesame
        "/private" if request.header("authorization") != Some("Basic a2ltOm9wZW4tc2VzYW1l") => {
            (StatusCode::UNAUTHORIZED, [("www-authenticate", "Basic realm=x")], "Who?").into_response()
        }
        "/private" => page("Welcome"),
        _ => page(PAGE),
    })
}

fn attempt(project: &Project, args: &[&str]) -> Output {
    project.openclaw(&[&["browser"], args].concat())
}

fn start(project: &Project, site: &Site) {
    attempt(project, &["start", "--headless", "--port", "0", "--allow-host", "127.0.0.1"]).exits(0);
    attempt(project, &["open", &site.url]).exits(0);
}

#[test]
fn errors_requests_storage_downloads_and_traces_show_no_secret() {
    let (site, project) = (site(), Project::new());
    let _stopping = Stopping(&project, "openclaw");
    let browser = |args: &[&str]| attempt(&project, args).exits(0);
    start(&project, &site);
    browser(&["errors", "--clear"]).says("missing is not defined").never_says("logged");
    assert_eq!(browser(&["errors"]).stdout, "");

    browser(&["type", "Password", "pear-tree-7"]);
    browser(&["trace", "start"]);
    let waiting = project.spawn(&["browser", "responsebody", "**/api/items*"]);
    browser(&["click-coords", "50", "50"]);
    waiting.wait().exits(0).says("\"count\":2").never_says("pear-tree");
    browser(&["trace", "stop", "--out", "trace.json"]);
    let trace = project.read("trace.json");
    assert!(trace.contains("/api/items") && !trace.contains("t0ken") && serde_json::from_str::<Json>(&trace).is_ok());
    browser(&["requests", "--filter", "api", "--clear"]).says("200").says("token=[hidden]").never_says("Document");
    assert_eq!(browser(&["requests", "--json"]).json()["requests"], json!([]));
    attempt(&project, &["responsebody", "/api", "--timeout", "200"]).exits(1).says("no request matches");
    attempt(&project, &["click-coords", "50", "5000"]).exits(1).says("outside the window");

    browser(&["storage", "local", "set", "theme", "dark"]);
    browser(&["storage", "session", "set", "word", "pear-tree-7"]).never_says("pear-tree");
    assert_eq!(browser(&["storage", "local", "get"]).json(), json!({ "theme": "dark" }));
    assert_eq!(browser(&["storage", "local", "clear"]).json(), json!({}));

    browser(&["highlight", "Export"]);
    browser(&["evaluate", "--fn", "document.links[0].getAnimations().length"]).says("1");
    browser(&["click", "Export"]);
    browser(&["waitfordownload", "saved.csv"]);
    assert_eq!(project.read("saved.csv"), "a,b");
    attempt(&project, &["waitfordownload", "--timeout", "200"]).exits(1).says("no download");
}

#[test]
fn settings_reach_the_page_and_credentials_only_their_site() {
    let (site, project) = (site(), Project::new());
    let _stopping = Stopping(&project, "openclaw");
    let browser = |args: &[&str]| attempt(&project, args).exits(0);
    let value = |script: &str| browser(&["evaluate", "--fn", script]).json();
    start(&project, &site);
    let settings: [&[&str]; 6] = [
        &["media", "dark"],
        &["timezone", "Asia/Tokyo"],
        &["locale", "de-DE"],
        &["device", "iPhone 14"],
        &["geo", "51.5", "-0.1"],
        &["headers", r#"{"X-Debug": "1"}"#],
    ];
    settings.iter().for_each(|setting| drop(browser(&[&["set"], *setting].concat())));
    let seen = "[matchMedia('(prefers-color-scheme: dark)').matches, new Date(0).getHours(), (1.5).toLocaleString(), innerWidth,
        (await new Promise((done) => navigator.geolocation.getCurrentPosition(done))).coords.longitude]";
    assert_eq!(value(seen), json!([true, 9, "1,5", 390, -0.1]));
    attempt(&project, &["set", "device", "iPhone 41"]).exits(2).says("did you mean");

    let reaches = "[navigator.onLine, await fetch('/api/items').then((it) => it.ok, () => false)]";
    browser(&["set", "offline", "on"]);
    assert_eq!(value(reaches), json!([false, false]));
    browser(&["set", "offline", "off"]);
    assert_eq!(value(reaches), json!([true, true]));
    assert_eq!(requests_to(&site, "GET", "/api/items")[0].header("x-debug"), Some("1"));

    browser(&["set", "credentials", "kim", "open-sesame"]);
    let elsewhere = format!("{}/private", other_origin(&site));
    attempt(&project, &["navigate", &elsewhere]).exits(1).says("refused to connect to localhost");
    attempt(&project, &["navigate", &elsewhere, "--allow-host", "localhost"]);
    let asked = requests_to(&site, "GET", "/private");
    assert!(!asked.is_empty() && asked.iter().all(|request| request.header("authorization").is_none()));
    browser(&["navigate", &format!("{}/private", site.url)]);
    browser(&["snapshot"]).says("Welcome");
}

#[test]
fn tabs_go_by_their_place_and_a_batch_is_checked_before_it_starts() {
    let (site, project) = (site(), Project::new());
    let _stopping = Stopping(&project, "openclaw");
    let browser = |args: &[&str]| attempt(&project, args).exits(0);
    start(&project, &site);
    let first = browser(&["tabs", "--json"]).json()["tabs"].as_array().unwrap().len().to_string();
    browser(&["tab", "new", "--label", "spare"]);
    browser(&["tab", "label", &first, "shop"]).says("shop");
    browser(&["tab", "select", &first]).says(&site.url);
    browser(&["tab", "close", "spare"]);
    browser(&["tab"]).says("shop").never_says("spare");

    let loads = || requests_to(&site, "GET", "/api/items").len();
    let batch = |actions: Json, more: &[&str]| {
        attempt(&project, &[&["batch", "--actions", &actions.to_string()], more].concat())
    };
    let (load, stale) = (json!({ "kind": "click", "ref": "Load" }), json!({ "action": "click", "ref": "e99" }));
    batch(json!([load, { "kind": "wait", "txt": "x" }]), &[]).exits(2).says("action 2: unknown key `txt`");
    batch(json!([stale, load]), &[]).exits(1).says("action 1");
    assert_eq!(loads(), 0);
    let done = batch(json!([stale, load, { "action": "responsebody", "url": "/api" }]), &["--continue", "--json"]);
    assert_eq!((&done.exits(1).json()["results"][2]["response"]["status"], loads()), (&json!(200), 1));
}
