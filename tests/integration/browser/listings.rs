//! A list is read to its end, or the step fails.

use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value as Json, json};

use super::{page, pages, project};
use crate::support::{Project, Site};

fn scraping(site: &Site, path: &str, options: &str) -> Project {
    let steps =
        format!("[{{ open: SITE{path} }}, {{ id: list, scrape: {{ each: p, fields: {{ n: b }}, {options} }} }}]");
    project(
        site,
        &format!("steps:\n  - {{ id: read, browser: {steps} }}\noutputs: {{ list: '{{{{ steps.read.list }}}}' }}\n"),
    )
}

fn numbers(count: u32) -> Json {
    (0..count).map(|n| json!({ "n": n.to_string() })).collect()
}

/// 120 rows, of which only those in view exist. They are drawn some time after each scroll.
fn virtual_list(on_scroll: &str) -> String {
    format!(
        r#"<div id=pane style="height:600px; overflow:auto"><div id=rows style="height:3600px; position:relative"></div></div><script>
        const draw = (text) => {{
          const first = Math.floor(pane.scrollTop / 30), row = (n) => `<p style="position:absolute; top:${{n * 30}}px; margin:0">${{text(n)}}`;
          rows.innerHTML = Array.from({{ length: Math.min(21, 120 - first) }}, (_, i) => row(first + i)).join('');
        }};
        const fill = () => draw((n) => `<b>${{n}}</b>`);
        fill();
        pane.onscroll = () => {{ {on_scroll} }};</script>"#
    )
}

#[test]
fn a_pane_with_a_scroll_bar_of_its_own_is_scrolled_too() {
    let site = pages(&[("/", &virtual_list("fill()").replace("overflow:auto", "overflow:hidden"))]);
    assert_eq!(scraping(&site, "/", "more: scroll").outputs()["list"], numbers(120));
}

#[test]
fn a_virtual_list_that_draws_late_gives_every_row() {
    for on_scroll in ["setTimeout(fill, 100)", "draw(() => 'Loading'); setTimeout(fill, 400)"] {
        let site = pages(&[("/", &virtual_list(on_scroll))]);
        assert_eq!(scraping(&site, "/", "more: scroll").outputs()["list"], numbers(120), "{on_scroll}");
    }
}

/// Four pages of three rows, which a script fetches. `/broken` cannot serve the third.
fn pager(link: &'static str) -> Site {
    Site::answering(move |request| match (request.path.as_str(), request.query.parse::<u32>()) {
        ("/broken", Ok(2)) => StatusCode::BAD_GATEWAY.into_response(),
        (_, Ok(number)) => {
            (number * 3..number * 3 + 3).map(|n| format!("<p><b>{n}</b>")).collect::<String>().into_response()
        }
        _ => page(&format!(
            r#"<div id=rows><p><b>0</b><p><b>1</b><p><b>2</b></div>{link}<script>
            let number = 0;
            const next = document.querySelector('.next');
            next.onclick = (event) => {{
              event.preventDefault();
              fetch(`?${{++number}}`).then((reply) => reply.text()).then((html) => rows.innerHTML = html);
              if (number == 3) next.classList.add('disabled');
            }}</script>"#
        )),
    })
}

#[test]
fn a_next_link_without_an_address_is_clicked() {
    let links = [
        "<a class=next href=#>Next</a>",
        "<a class=next href=javascript:void(0)>Next</a>",
        "<ul><li class=next><button>Next</button></ul>",
    ];
    for link in links {
        assert_eq!(scraping(&pager(link), "/", "next: .next").outputs()["list"], numbers(12), "{link}");
    }
}

#[test]
fn without_a_browser_such_a_link_is_an_error() {
    let flow = "steps:\n  - scrape: { url: SITE, each: p, next: a.next }\n";
    project(&pager("<a class=next href=#>Next</a>"), flow).run().exits(1).says("only a script can follow it");
    project(&pager("<a class='next disabled' href=#>Next</a>"), flow).run().exits(0);
}

#[test]
fn a_page_that_the_site_fails_to_serve_is_not_the_end_of_the_list() {
    let site = pager("<a class=next href=#>Next</a>");
    scraping(&site, "/broken", "next: .next").run().exits(1).says("broke off after 6 records").says("status 502");
    let site = pages(&[("/", "<p><b>0</b></p><a href=/gone>Next</a>")]);
    scraping(&site, "/", "next: a").run().exits(1).says("the next page answered with status 404");
}

#[test]
fn equal_rows_on_one_page_are_all_kept() {
    let site = pages(&[("/", "<p><b>0</b><p><b>0</b></p><a href=/more>Next</a>"), ("/more", "<p><b>1</b>")]);
    assert_eq!(scraping(&site, "/", "next: a").outputs()["list"], json!([{ "n": "0" }, { "n": "0" }, { "n": "1" }]));
}

#[test]
fn a_refusal_is_not_read_as_the_page() {
    let site = Site::answering(|_| (StatusCode::FORBIDDEN, page("<p>You may not see this page.")));
    let run = |open: &str| project(&site, &format!("steps:\n  - browser: [{{ open: {open} }}, {{ fetch: }}]\n")).run();
    run("SITE").exits(1).says("status 403");
    run("{ url: SITE, expect: [403] }").exits(0);
}
