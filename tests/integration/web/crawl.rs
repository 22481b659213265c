//! The `crawl` step.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::*;

fn linking(links: &str) -> Response {
    html(
        links
            .split_whitespace()
            .fold("<p>Some text.</p>".to_owned(), |page, link| page + &format!("<a href='{link}'>link</a> ")),
    )
}

#[track_caller]
fn crawled(site: &Site, path: &str, options: &str) -> String {
    let pages = output(site, &format!("crawl: {{ url: 'SITE{path}', {options} }}"));
    let path = |page: &Json| page["url"].as_str().unwrap().replace(&site.url, "");
    pages.as_array().unwrap().iter().map(path).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_page_of_the_site_is_read_once_nearest_first() {
    let other = Site::answering(|_| linking(""));
    let away = other.url.clone();
    let site = Site::answering(move |request| match request.path.as_str() {
        "/robots.txt" => status(200, "User-agent: *\nDisallow: /private"),
        "/" => {
            linking(&format!("docs/a docs/a#top docs/a?utm_source=x blog old hidden out gone logo.png private {away}"))
        }
        "/docs/a" => linking("b /"),
        "/old" => redirect(301, "/blog"),
        "/hidden" => redirect(302, "/private/x"),
        "/out" => redirect(302, &away),
        "/gone" => status(404, ()),
        _ => linking(""),
    });
    assert_eq!(crawled(&site, "/", ""), "/ /docs/a /blog /docs/b");
    assert!(
        other.received().is_empty()
            && !paths(&site).iter().any(|path| path.contains("private") || path.contains("png"))
    );
    assert_eq!(crawled(&site, "/", "max_depth: 1"), "/ /docs/a /blog");
    assert_eq!(crawled(&site, "/", "max_pages: 2"), "/ /docs/a");
    assert_eq!(crawled(&site, "/", "include: '/docs/*'"), "/docs/a /docs/b");
    assert_eq!(crawled(&site, "/", "exclude: [docs]"), "/ /blog");
    project(&site, "crawl: 'SITE'").run().exits(0).says("/gone answered 404");
    failure(&site, "crawl: 'SITE/private'").says("robots.txt disallows");
}

#[test]
fn sitemaps_are_read_through_their_index_packed_or_plain() {
    let site = Site::answering(|request| match request.path.as_str() {
        "/robots.txt" => status(404, ()),
        "/index.xml" => {
            let entries =
                ["/1.xml.gz", "/2.txt", "/index.xml"].map(|url| format!("<sitemap><loc>{url}</loc></sitemap>"));
            typed("text/xml", format!("<?xml version='1.0'?><sitemapindex>{}</sitemapindex>", entries.concat()))
        }
        "/1.xml.gz" => typed("application/gzip", gzip(b"<urlset><url><loc> /a?x=1&amp;y=2 </loc></url></urlset>")),
        "/2.txt" => typed("text/plain", format!("\u{feff}http://{}/b\r\n\r\n", request.header("host").unwrap())),
        _ => linking("/c"),
    });
    assert_eq!(crawled(&site, "/index.xml", ""), "/a?x=1&y=2 /b");
    assert_eq!(crawled(&site, "/index.xml", "max_depth: 1"), "/a?x=1&y=2 /b /c");
}

#[test]
fn a_sitemap_may_have_a_prefix_or_be_a_feed() {
    let site = Site::answering(|request| match request.path.as_str() {
        "/robots.txt" => status(404, ()),
        "/map.xml" => typed("text/xml", "<ns0:urlset><ns0:url><ns0:loc>/a</ns0:loc></ns0:url></ns0:urlset>"),
        "/feed.xml" => typed("text/xml", "<rss><channel><item><link>/b</link></item></channel></rss>"),
        _ => linking("/c"),
    });
    assert_eq!([crawled(&site, "/map.xml", ""), crawled(&site, "/feed.xml", "")], ["/a", "/b"]);
}

#[test]
fn nothing_is_read_while_robots_txt_cannot_be() {
    for code in [503, 501] {
        let site = Site::answering(move |_| status(code, [("retry-after", "0")]));
        failure(&site, "retry: 0, crawl: 'SITE'").says("robots.txt");
        assert!(paths(&site).iter().all(|path| path == "/robots.txt"));
    }
}

#[test]
fn the_sites_delay_is_kept_and_a_passing_failure_loses_no_page() {
    let tries = AtomicUsize::new(0);
    let site = Site::answering(move |request| match request.path.as_str() {
        "/robots.txt" => status(200, "User-agent: openclaw\nCrawl-delay: 0.3"),
        "/b" if tries.fetch_add(1, SeqCst) == 0 => status(429, [("retry-after", "0")]),
        _ => linking("a b c"),
    });
    let start = Instant::now();
    assert_eq!(crawled(&site, "/", ""), "/ /a /b /c");
    assert!(start.elapsed() > Duration::from_millis(1_200));
}

#[test]
fn a_page_that_stays_unreachable_fails_the_crawl_unless_a_part_will_do() {
    let site = Site::answering(|request| match request.path.as_str() {
        "/b" => status(503, [("retry-after", "0")]),
        _ => linking("a b c"),
    });
    failure(&site, "crawl: 'SITE'").says("/b answered 503").says("partial: true");
    assert_eq!(crawled(&site, "/", "partial: true"), "/ /a /c");
}

#[test]
fn an_endless_site_is_an_error_without_max_pages() {
    let site = Site::answering(|request| linking(&format!("{0}a {0}b", request.path)));
    failure(&site, "crawl: 'SITE'").says("goes on past 1000 pages").says("set `max_pages`");
    assert_eq!(site.received().len(), 1_001);
}
