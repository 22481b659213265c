//! The flows of `docs/recipes.md`, taken from that page and run against loopback sites.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{SystemTime, UNIX_EPOCH};

use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, SET_COOKIE};
use axum::response::{Html, IntoResponse, Redirect, Response};
use serde_json::json;

use crate::support::{Project, Received, Site};

const PAGE: &str = include_str!("../../docs/recipes.md");

/// The recipe of this name, with `site` in place of its made-up host.
fn recipe(name: &str, site: &Site) -> String {
    let first_line = format!("name: {name}\n");
    let block = PAGE.split("```yaml\n").find(|block| block.starts_with(&first_line)).expect("the page has this recipe");
    let mut flow = block.split("```").next().unwrap().to_owned();
    for host in ["api", "blog", "portal", "town"] {
        flow = flow.replace(&format!("https://{host}.example"), &site.url);
    }
    flow
}

/// A site whose answers depend on a stage, which starts at 0 and which the test moves on.
fn staged(answer: fn(usize, &Received) -> Response) -> (Site, Arc<AtomicUsize>) {
    let stage = Arc::new(AtomicUsize::new(0));
    let current = stage.clone();
    (Site::answering(move |request| answer(current.load(SeqCst), request)), stage)
}

/// Makes `site` the ntfy server, which gets each message as a POST.
fn notifying(site: &Site, project: Project) -> Project {
    project.env("NTFY_URL", &site.url).env("NTFY_TOPIC", "alerts")
}

fn accepted() -> Response {
    axum::Json(json!({"id": "7"})).into_response()
}

fn html(body: &str) -> Response {
    Html(format!("<!doctype html><meta charset=utf-8><link rel=icon href=data:,>{body}")).into_response()
}

fn shop(stage: usize, request: &Received) -> Response {
    let price = match (stage, request.path.as_str()) {
        (_, "/alerts") => return accepted(),
        (1, "/1") => return StatusCode::NOT_FOUND.into_response(),
        (1, "/2") => "Sold out",
        (1, "/3") => "960,00 €",
        (1, "/30") => "950,00 €",
        _ => "1.000,00 €",
    };
    html(&format!("<b class=price>{price}</b>"))
}

#[test]
fn a_price_that_drops_by_five_percent_is_reported_once() {
    let (site, stage) = staged(shop);
    let project = notifying(&site, Project::with_flow(&recipe("price-drops", &site)));
    let rows: String = (1..=30).map(|number| format!("Lamp {number},{}/{number}\n", site.url)).collect();
    project.write("products.csv", format!("name,url\n{rows}"));
    assert_eq!(project.outputs(), json!({"unread": []}));

    stage.store(1, SeqCst);
    assert_eq!(project.outputs()["unread"].as_array().unwrap().len(), 2);
    project.run().exits(0);
    let alerts = site.posts();
    assert_eq!(alerts.len(), 1, "{alerts:?}");
    assert!(alerts[0].starts_with("Lamp 30 fell from 1000"), "{alerts:?}");
}

#[test]
fn rows_are_looked_up_at_the_rate() {
    let site = Site::answering(|request| axum::Json(json!({"path": request.path})));
    let project = Project::with_flow(&recipe("look-up", &site));
    project.write("orders.csv", "parcel\na\nb\nc\n");
    let began = std::time::Instant::now();
    project.run().exits(0);
    assert!(began.elapsed().as_millis() >= 400);
    assert_eq!(Vec::from_iter(project.read("parcels.csv").lines()), ["path", "/parcels/a", "/parcels/b", "/parcels/c"]);
}

#[test]
fn four_stories_go_out_in_an_hour_and_none_twice() {
    let site = Site::answering(|request| {
        let entry = |id| {
            format!(
                "<item><guid>{id}</guid><link>https://town.example/{id}</link><title>Pier {} reopens</title></item>",
                id / 2
            )
        };
        let feed = format!("<rss version='2.0'><channel>{}</channel></rss>", (0..12).map(entry).collect::<String>());
        if request.method == "POST" { accepted() } else { feed.into_response() }
    });
    let project = Project::with_flow(&recipe("four-an-hour", &site));
    project.run().exits(0);
    project.run().exits(0);
    let titles: Vec<_> =
        site.received().iter().filter(|it| it.method == "POST").map(|it| it.json()["title"].clone()).collect();
    assert_eq!(titles, ["Pier 0 reopens", "Pier 1 reopens", "Pier 2 reopens", "Pier 3 reopens"]);
    assert_eq!(project.openclaw(&["state", "list"]).stdout.matches("held_back").count(), 2);
}

/// Lists five invoices, and one more at each stage: newest first, three to a page.
fn portal(stage: usize, request: &Received) -> Response {
    const LOGIN: &str = "<form method=post><label>Email <input name=email></label>\
        <label>Password <input name=password type=password></label><button>Log in</button></form>";
    const CODE: &str =
        "<form method=post action=/login/code><label>Code <input name=code></label><button>Verify</button></form>";
    let signed_in = request.header("cookie") == Some("session=1");
    match (request.method.as_str(), request.path.as_str()) {
        ("GET", "/login") => html(LOGIN),
        ("POST", "/login") => html(CODE),
        ("POST", "/login/code") => ([(SET_COOKIE, "session=1; Path=/")], Redirect::to("/invoices")).into_response(),
        _ if !signed_in => Redirect::to("/login").into_response(),
        (_, "/invoices") => {
            let (skipped, next) =
                if request.query.is_empty() { (0, "<a rel=next href='?p=2'>Next</a>") } else { (3, "") };
            let row = |number: usize| format!("<tr><td>2027/{number}<td><a href='/{number}.pdf'>PDF</a>");
            let rows: String = (1..=5 + stage).rev().skip(skipped).take(3).map(row).collect();
            html(&format!("<table><tbody>{rows}</table>{next}"))
        }
        (_, path) => ([(CONTENT_TYPE, "application/pdf")], format!("%PDF {path}")).into_response(),
    }
}

#[test]
fn each_invoice_is_downloaded_once_after_one_login() {
    let (site, stage) = staged(portal);
    let project = Project::with_flow(&recipe("invoices", &site))
        .env("PORTAL_PASSWORD", "harbour-lights")
        .env("PORTAL_TOTP", "JBSWY3DPEHPK3PXP");
    project.run().exits(0);
    stage.store(1, SeqCst);
    project.run().exits(0);

    for number in 1..=6 {
        assert_eq!(project.read(&format!("invoices/2027-{number}.pdf")), format!("%PDF /{number}.pdf"));
    }
    assert_eq!(site.received().iter().filter(|request| request.path.ends_with(".pdf")).count(), 6);
    let forms = site.posts();
    assert_eq!(forms.len(), 2, "{forms:?}");
    let code = forms[1].strip_prefix("code=").unwrap();
    assert!(code.len() == 6 && code.parse::<u32>().is_ok(), "{code}");
}

fn orders(stage: usize, request: &Received) -> Response {
    let page = match request.query.as_str() {
        "" => json!({"orders": [{"id": 1, "paid": stage}, {"id": 2, "paid": 0}], "next_cursor": "a+b"}),
        "cursor=a%2Bb" => json!({"orders": [{"id": 3, "paid": 0}], "next_cursor": null}),
        _ => return StatusCode::BAD_REQUEST.into_response(),
    };
    axum::Json(page).into_response()
}

#[test]
fn every_page_of_an_api_ends_up_in_one_table() {
    let (site, stage) = staged(orders);
    let project = Project::with_flow(&recipe("orders", &site)).env("API_TOKEN", "token-of-the-shop");
    project.run().exits(0);
    stage.store(1, SeqCst);
    project.run().exits(0);

    project.write("flow.yaml", "steps: [{id: rows, read: shop.db}]\noutputs: {rows: '{{ steps.rows }}'}");
    let rows = json!([{"id": 1, "paid": 1}, {"id": 2, "paid": 0}, {"id": 3, "paid": 0}]);
    assert_eq!(project.outputs()["rows"], rows);
}

/// An API whose job is running for two polls, and then in the state `end`.
fn exporter(end: &'static str) -> Site {
    let polls = AtomicUsize::new(0);
    Site::answering(move |request| match request.path.as_str() {
        "/exports" => accepted(),
        "/exports/7" => {
            let state = if polls.fetch_add(1, SeqCst) < 2 { "running" } else { end };
            let url = format!("http://{}/file", request.header("host").unwrap());
            axum::Json(json!({"state": state, "url": url, "error": "disk full"})).into_response()
        }
        _ => "a,b\n".into_response(),
    })
}

#[test]
fn a_job_is_polled_until_it_ends_and_only_a_good_result_is_saved() {
    let polling = |site: &Site| Project::with_flow(&recipe("export", site).replace("every: 2s", "every: 10ms"));
    let site = exporter("done");
    let project = polling(&site);
    project.run().exits(0);
    assert_eq!(project.read("export.csv"), "a,b\n");
    assert_eq!(site.posts().len(), 1);

    let site = exporter("failed");
    let project = polling(&site);
    project.run().exits(1).says("The export failed: disk full");
    assert!(!project.path("export.csv").exists());
}

/// Two zones that are a day apart, and in which midnight is at least an hour away.
fn today_and_tomorrow() -> [&'static str; 2] {
    let hour = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() / 3600 % 24;
    if (9..=10).contains(&hour) { ["Etc/GMT+12", "Etc/GMT-12"] } else { ["Etc/GMT+10", "Etc/GMT-14"] }
}

#[test]
fn one_due_post_goes_out_each_day() {
    let site = Site::answering(|_| accepted());
    let project = Project::new();
    project.write("posts.csv", "due,title,body\n2020-02-01,Second,b\n2999-01-01,Later,c\n2020-01-01,First,a\n");
    let mut titles = Vec::new();
    for (zone, title) in today_and_tomorrow().into_iter().zip(["First", "Second"]) {
        project.write("flow.yaml", recipe("daily-post", &site).replace("Europe/Berlin", zone));
        project.run().exits(0);
        project.run().exits(0);
        titles.push(json!(title));
        assert_eq!(site.received().iter().map(|post| post.json()["title"].clone()).collect::<Vec<_>>(), titles);
    }
}

#[test]
fn a_post_that_is_not_due_stays_back() {
    let site = Site::answering(|_| accepted());
    let project = Project::with_flow(&recipe("daily-post", &site));
    project.write("posts.csv", "due,title,body\n2999-01-01,Later,c\n");
    project.run().exits(0);
    assert!(site.posts().is_empty());
}

/// A feed of two stories, which moves on by one at each stage.
fn town(stage: usize, request: &Received) -> Response {
    if request.method == "POST" {
        return accepted();
    }
    let item =
        |number: usize| format!("<item><title>Story {number}</title><link>https://a.example/{number}</link></item>");
    let feed = format!("<rss version='2.0'><channel>{}{}</channel></rss>", item(stage), item(stage + 1));
    ([(CONTENT_TYPE, "application/rss+xml")], feed).into_response()
}

#[test]
fn a_digest_holds_what_was_collected_since_the_last_one() {
    let (site, stage) = staged(town);
    let project = notifying(&site, Project::with_flow(&recipe("digest", &site)));
    project.write("collect.yaml", recipe("collect", &site));
    let collect = |hour: usize| {
        stage.store(hour, SeqCst);
        project.openclaw(&["flow", "run", "collect.yaml", "--allow-host", "127.0.0.1"]).exits(0);
    };
    project.run().exits(0);
    collect(0);
    collect(1);
    project.run().exits(0);
    collect(2);
    project.run().exits(0);
    project.run().exits(0);

    let stories: Vec<usize> = site.posts().iter().map(|digest| digest.matches("Story").count()).collect();
    assert_eq!(stories, [3, 1]);
    assert!(site.posts()[1].contains("Story 3: https://a.example/3"));
}

#[test]
fn subscriptions_go_on_while_one_is_down_and_that_is_told_once() {
    let (site, stage) = staged(|stage, request| match request.path.as_str() {
        "/shaky" if stage > 0 => StatusCode::NOT_FOUND.into_response(),
        _ => town(stage, request),
    });
    let project = notifying(&site, Project::with_flow(&recipe("subscriptions", &site)));
    project
        .write("feeds.opml", format!("<opml><outline xmlUrl='{0}/shaky'/><outline xmlUrl='{0}/'/></opml>", site.url));
    for hour in [0, 1, 1] {
        stage.store(hour, SeqCst);
        project.run().exits(0);
    }
    let told = site.posts();
    assert!(told.len() == 2 && told[0].contains("Story 2") && told[1].ends_with("/shaky"), "{told:?}");
}

#[test]
fn a_price_is_read_from_what_the_page_declares() {
    let site = Site::answering(|_| {
        html(
            r#"<meta property=og:image content=https://a.example/k.png><p>A kettle that boils water, and quickly.
            <script type=application/ld+json>[{"name": "Shop"}, {"@type": "Product", "offers": {"price": "9.50"}}]</script>"#,
        )
    });
    let outputs = Project::with_flow(&recipe("product", &site)).outputs();
    assert_eq!(outputs, json!({"price": 9.5, "picture": "https://a.example/k.png"}));
}

#[test]
fn a_table_is_kept_in_a_workbook_with_real_numbers() {
    let (site, stage) = staged(|stage, _| {
        html(&format!(
            "<table id=fares><tr><th rowspan=2>Port<th>Price<tr><th>Adult<tr><td>Kiel<td>{stage},50 €</table>"
        ))
    });
    let project = Project::with_flow(&recipe("fares", &site));
    project.run().exits(0);
    stage.store(9, SeqCst);
    project.run().exits(0);

    project.write("flow.yaml", "steps: [{id: rows, read: fares.xlsx}]\noutputs: {rows: '{{ steps.rows }}'}");
    let rows = project.outputs()["rows"].take();
    assert_eq!(json!([rows[0]["port"], rows[0]["price"], rows[1]]), json!(["Kiel", 9.5, null]));
}
