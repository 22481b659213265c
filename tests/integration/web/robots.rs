//! What `crawl` makes of robots.txt.

use super::*;

/// Those of `links` that a crawl reads, on a site with this robots.txt.
fn read_of(links: &'static str, robots: &'static str) -> String {
    let site = Site::answering(move |request| match request.path.as_str() {
        "/robots.txt" => typed("text/plain", robots),
        "/start" => html(links.split(' ').fold(String::new(), |page, it| page + &format!("<a href='{it}'>link</a>"))),
        _ => html("<p>Some text."),
    });
    let urls = column(&output(&site, "crawl: 'SITE/start'"), "url");
    let paths = urls.as_array().unwrap()[1..].iter().map(|url| url.as_str().unwrap().replace(&site.url, ""));
    paths.collect::<Vec<_>>().join(" ")
}

#[test]
fn the_groups_for_us_are_merged_and_an_empty_rule_says_nothing() {
    for robots in [
        "User-agent: openclaw\nDisallow:\n\nUser-agent: openclaw\nDisallow: /\nAllow: /start",
        "User-agent: *\nDisallow: /\nDisallow:\nAllow:\nAllow: /start",
        "User-agent: *\nAllow: /\n\nUser-agent: OpenClaw/1.0\nDisallow: /a",
        "User-agent: openclaw\nSitemap: /map.xml\n\nUser-agent: other\nDisallow: /a",
        "\u{feff}user-agent : * # all\rDISALLOW : /a # not this\r",
    ] {
        assert_eq!(read_of("/a", robots), "", "{robots}");
    }
    for robots in [
        "User-agent: *\nDisallow: /\n\nUser-agent: openclaw\nDisallow:",
        "User-agent: *\nDisallow: /\n\nUser-agent: openclaw",
        "User-agent: openclaw-news\nUser-agent: open\nDisallow: /",
        "Disallow: /\nUser-agent: *\nDisallow: /A",
        "User-agent: *\nCrawl-delay: 0\n\nUser-agent: other\nDisallow: /",
    ] {
        assert_eq!(read_of("/a", robots), "/a", "{robots}");
    }
}

#[test]
fn a_path_is_forbidden_however_it_is_escaped() {
    let robots = "User-agent: *\nDisallow: /~joe\nDisallow: /%7eann\nDisallow: /ツ\nDisallow: /caf%c3%a9\nDisallow: /a/b\n\
                  Disallow: /star%2A\nDisallow: /cost$5\nDisallow: /go?to=https://x\nDisallow: /*?q='";
    let links =
        "/%7Ejoe /%7ejoe/x /~ann /%e3%83%84 /café /%61/b /a%2Fb /star* /start2 /cost$5 /go?to=https%3A%2F%2Fx /s?q=%27";
    assert_eq!(read_of(links, robots), "/a%2Fb /start2");
}

#[test]
fn the_longest_rule_decides_and_allow_wins_a_tie() {
    let robots = "User-agent: *\nDisallow: /docs\nAllow: /docs/open\nDisallow: /tie\nAllow: /%74ie\nDisallow: /*.php$\n\
                  Disallow: /*/print*x";
    let links = "/docs/a /docs/open/a /tie /a.php /a.php?x /b/print/x /b/print";
    assert_eq!(read_of(links, robots), "/docs/open/a /tie /a.php?x /b/print");
}
