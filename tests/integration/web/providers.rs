//! Each search provider, against a mock of its documented wire format.

use serde_json::json;

use super::*;
use crate::support::Received;

/// A project in which the provider of `plugin` is the mock, with `settings` on top.
pub fn with_provider(mock: &Site, plugin: &str, mut settings: Json) -> Project {
    settings["baseUrl"] = format!("{}{}", mock.url, settings["baseUrl"].as_str().unwrap_or_default()).into();
    let project = Project::new();
    project.write(
        "state/openclaw.json",
        json!({ "plugins": { "entries": { plugin: { "config": { "webSearch": settings } } } } }).to_string(),
    );
    project
}

fn search(plugin: &str, base: &str, flags: &str, code: u16, reply: Json) -> (Output, Vec<Received>) {
    let mock = Site::answering(move |_| status(code, axum::Json(reply.clone())));
    let project = with_provider(&mock, plugin, json!({ "apiKey": "key-kiwi-1", "baseUrl": base }));
    let arguments = format!("search tide --json --provider {plugin} {flags}");
    (project.openclaw(&arguments.split_whitespace().collect::<Vec<_>>()), mock.received())
}

/// The request for `flags`, once `reply` has given the one hit that every mock here holds.
#[track_caller]
fn exchange(plugin: &str, base: &str, flags: &str, reply: Json) -> (Received, Json) {
    let (output, mut requests) = search(plugin, base, flags, 200, reply);
    let output = output.exits(0).json();
    assert_eq!(column(&output["results"], "url"), json!(["https://a.test/"]));
    (requests.remove(0), output)
}

fn hit(published: &str) -> Json {
    json!([{ "title": "T", "url": "https://a.test/", "snippet": "a hit", "published": published }])
}

#[track_caller]
fn assert_post(request: &Received, path: &str, body: Json) {
    assert_eq!((request.method.as_str(), request.path.as_str(), request.json()), ("POST", path, body));
    assert_eq!(request.header("authorization"), Some("Bearer key-kiwi-1"));
}

#[test]
fn brave() {
    let result = json!({ "title": "T", "url": "https://a.test/", "description": "a <strong>hit</strong>", "page_age": "2026-03-01T08:00:00" });
    let flags = "--count 50 --country jp --language ja --freshness week";
    let (request, output) = exchange("brave", "", flags, json!({ "web": { "results": [result] } }));
    assert_eq!(
        (request.path.as_str(), request.header("x-subscription-token")),
        ("/res/v1/web/search", Some("key-kiwi-1"))
    );
    assert_eq!(request.query, "q=tide&count=20&text_decorations=false&country=JP&search_lang=jp&freshness=pw");
    let results = hit("2026-03-01T08:00:00Z");
    assert_eq!(
        output,
        json!({ "provider": "brave", "query": "tide", "results": results, "answer": null, "cached": false })
    );
}

#[test]
fn brave_is_asked_for_pages_while_it_has_more() {
    let mock = Site::answering(|request| {
        let page = request.query.split_once("offset=").map_or("0", |(_, page)| page);
        let results: Json = (0..20).map(|number| json!({ "url": format!("https://a.test/{page}/{number}") })).collect();
        let answer = json!({ "query": { "more_results_available": page != "2" }, "web": { "results": results } });
        ([("x-ratelimit-limit", "50, 0")], axum::Json(answer))
    });
    let project = with_provider(&mock, "brave", json!({ "apiKey": "key-kiwi-1" }));
    let found =
        |count| project.openclaw(&["search", "tide", "--json", "--count", count]).exits(0).json()["results"].take();
    assert_eq!((found("30").as_array().unwrap().len(), mock.received().len()), (30, 2));
    assert_eq!((found("100").as_array().unwrap().len(), mock.received().len()), (60, 5));
}

#[test]
fn minimax() {
    let result = json!({ "title": "T", "link": "https://a.test/", "snippet": "a hit", "date": "2026-03-01" });
    let (request, output) =
        exchange("minimax", "", "--count 1", json!({ "organic": [result, { "link": "https://b.test/" }] }));
    assert_post(&request, "/v1/coding_plan/search", json!({ "q": "tide" }));
    assert_eq!(output["results"], hit("2026-03-01"));
}

#[test]
fn minimax_is_asked_again_only_after_a_passing_error() {
    for (code, requests) in [(1000, 3), (1001, 3), (2013, 1)] {
        let mock = Site::answering(move |_| axum::Json(json!({ "base_resp": { "status_code": code } })));
        let project = with_provider(&mock, "minimax", json!({ "apiKey": "key-kiwi-1" }));
        project.write("flow.yaml", "steps: [{search: {query: tide, provider: minimax}}]");
        project.run().exits(1).says(&format!("error {code}"));
        assert_eq!(mock.received().len(), requests);
    }
}

#[test]
fn gemini() {
    let source = Site::answering(|_| redirect(302, "https://a.test/"));
    let chunk = json!({ "web": { "uri": format!("{}/grounding-api-redirect/X", source.url), "title": "a.test" } });
    let candidate = json!({ "content": { "parts": [{ "text": "At noon." }] }, "groundingMetadata": { "groundingChunks": [chunk, chunk] } });
    let flags = "--allow-host 127.0.0.1 --date-after 2026-03-01 --date-before 2026-03-08";
    let (request, output) = exchange("google", "/v1beta", flags, json!({ "candidates": [candidate] }));
    assert_eq!(request.path, "/v1beta/models/gemini-3.6-flash:generateContent");
    assert_eq!(request.header("x-goog-api-key"), Some("key-kiwi-1"));
    let range = json!({ "startTime": "2026-03-01T00:00:00Z", "endTime": "2026-03-08T23:59:59Z" });
    assert_eq!(request.json()["tools"], json!([{ "google_search": { "timeRangeFilter": range } }]));
    assert_eq!(output["answer"], "At noon.");
}

#[test]
fn gemini_is_never_asked_for_a_range_of_only_a_day() {
    for flags in ["--freshness day", "--date-after 2026-03-01 --date-before 2026-03-01"] {
        let range =
            search("google", "", flags, 200, json!({})).1[0].json()["tools"][0]["google_search"]["timeRangeFilter"]
                .take();
        let second = |name: &str| range[name].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second();
        assert_eq!(second("endTime") - second("startTime"), 25 * 3_600);
        assert!(!range.to_string().contains('.'), "{range}");
    }
}

fn response() -> Json {
    let citation = json!({ "type": "url_citation", "url": "https://a.test/", "title": "1" });
    let message = json!({ "type": "message", "content": [{ "type": "output_text", "text": "At noon.", "annotations": [citation] }] });
    json!({ "error": null, "output": [{ "type": "web_search_call" }, message] })
}

#[test]
fn grok() {
    let (request, output) = exchange("xai", "/v1", "", response());
    let body = json!({ "model": "grok-4.7", "input": [{ "role": "user", "content": "tide" }],
        "tools": [{ "type": "web_search" }], "store": false, "reasoning": { "effort": "low" } });
    assert_post(&request, "/v1/responses", body);
    assert_eq!((&output["answer"], &output["results"][0]["title"]), (&json!("At noon."), &json!("a.test")));
}

#[test]
fn x_search() {
    let mock = Site::answering(|_| axum::Json(response()));
    let project = with_provider(&mock, "xai", json!({})).env("XAI_API_KEY", "key-kiwi-1");
    project.write("flow.yaml", flow("x_search: { query: tide, allowed_x_handles: ['@port'], from_date: 2026-03-01 }"));
    assert_eq!(project.outputs()["it"]["answer"], "At noon.");
    let tool = json!({ "type": "x_search", "allowed_x_handles": ["port"], "from_date": "2026-03-01" });
    assert_eq!(mock.received()[0].json()["tools"], json!([tool]));
    project.write("flow.yaml", flow("x_search: { query: tide, handles: [a], excluded_handles: [b] }"));
    project.run().exits(2).says("not both");
}

#[test]
fn kimi() {
    let result = json!({ "title": "T", "url": "https://a.test/", "snippet": "a hit", "date": "" });
    let (request, output) = exchange("moonshot", "/v1/", "", json!({ "search_results": [result] }));
    assert_post(&request, "/v1/tools/search", json!({ "text_query": "tide", "limit": 5, "timeout_seconds": 30 }));
    assert_eq!(output["results"][0]["published"], Json::Null);
}

#[test]
fn perplexity_search_api() {
    let result = json!({ "title": "T", "url": "https://a.test/", "snippet": "a hit", "date": "2026-03-01" });
    let flags = "--country de --language ru --date-after 2026-03-01";
    let (request, output) = exchange("perplexity", "/search", flags, json!({ "results": [result] }));
    let body = json!({ "query": "tide", "max_results": 5, "country": "DE", "search_language_filter": ["ru"],
        "search_after_date_filter": "3/1/2026" });
    assert_post(&request, "/search", body);
    assert_eq!(output["results"], hit("2026-03-01"));
}

#[test]
fn perplexity_sonar_through_a_gateway() {
    let annotation = json!({ "type": "url_citation", "url_citation": { "url": "https://a.test/" } });
    let reply = json!({ "choices": [{ "message": { "content": "At noon [1].", "annotations": [annotation] } }] });
    let (request, output) = exchange("perplexity", "/api/v1", "--freshness day", reply.clone());
    let body = json!({ "model": "perplexity/sonar-pro", "messages": [{ "role": "user", "content": "tide" }],
        "search_recency_filter": "day" });
    assert_post(&request, "/api/v1/chat/completions", body);
    assert_eq!(output["answer"], "At noon [1].");
    search("perplexity", "", "--country de", 200, reply).0.exits(2).says("cannot filter by `country`");
}

#[test]
fn perplexity_sonar_where_chat_completions_are_retired() {
    let mock = Site::answering(|request| match request.path.as_str() {
        "/v1/responses" => status(200, axum::Json(response())),
        _ => status(403, r#"{"error":{"code":"chat_completions_not_available"}}"#),
    });
    let project = with_provider(&mock, "perplexity", json!({ "apiKey": "key-kiwi-1", "model": "sonar" }));
    project.openclaw(&["search", "tide"]).exits(0).says("At noon.");
    let body = json!({ "model": "perplexity/sonar", "input": "tide", "tools": [{ "type": "web_search" }] });
    assert_post(&mock.received()[1], "/v1/responses", body);
}

#[test]
fn firecrawl() {
    let web = json!([{ "title": "T", "url": "https://a.test/", "description": "a hit" }]);
    let (request, output) =
        exchange("firecrawl", "", "--freshness day", json!({ "success": true, "data": { "web": web } }));
    assert_post(&request, "/v2/search", json!({ "query": "tide", "limit": 5, "tbs": "qdr:d" }));
    assert_eq!(output["results"][0]["snippet"], "a hit");
}

#[test]
fn exa() {
    let result = json!({ "title": "T", "url": "https://a.test/", "highlights": ["a", "hit"], "text": "all", "publishedDate": "2026-03-01T00:00:00.000Z" });
    let (request, output) = exchange("exa", "", "--country de --date-after 2026-02-01", json!({ "results": [result] }));
    assert_eq!((request.path.as_str(), request.header("x-api-key")), ("/search", Some("key-kiwi-1")));
    let body = json!({ "query": "tide", "numResults": 5, "type": "auto", "contents": { "highlights": true },
        "userLocation": "DE", "startPublishedDate": "2026-02-01T00:00:00Z" });
    assert_eq!((request.json(), &output["results"]), (body, &hit("2026-03-01T00:00:00Z")));
}

#[test]
fn tavily() {
    let result = json!({ "title": "T", "url": "https://a.test/", "content": "a hit", "published_date": "Sun, 01 Mar 2026 08:00:00 GMT" });
    let (request, output) = exchange("tavily", "", "--country us --freshness month", json!({ "results": [result] }));
    assert_post(
        &request,
        "/search",
        json!({ "query": "tide", "max_results": 5, "country": "united states", "time_range": "month",
            "include_published_date": true, "filter_by_published_date": true }),
    );
    assert_eq!(output["results"], hit("2026-03-01T08:00:00Z"));

    let flags = "--country uz --language ru --date-after 2026-03-01 --date-before 2026-03-01";
    let body = search("tavily", "", flags, 200, json!({})).1[0].json();
    let asked = json!([body["country"], body["filter_by_language"], body["end_date"]]);
    assert_eq!(asked, json!(["uzbekistan", true, "2026-03-02"]));
}

#[test]
fn searxng() {
    let result = json!({ "title": "T", "url": "https://a.test/", "content": "a hit" });
    let (request, _) =
        exchange("searxng", "/sx/search", "--language pt-br --freshness week", json!({ "results": [result] }));
    assert_eq!(
        (request.path.as_str(), request.query.as_str()),
        ("/sx/search", "q=tide&format=json&language=pt-BR&time_range=week")
    );
}

#[test]
fn searxng_gets_no_word_that_it_would_obey_and_no_language_that_it_would_refuse() {
    for (language, sent) in [("zh-Hant", "zh-TW"), ("es-419", "es"), ("zh-Hans-SG", "zh-SG")] {
        let (_, requests) = search("searxng", "", &format!("<500 !!g !news --language {language}"), 200, json!({}));
        assert_eq!(requests[0].query, format!("q=tide+%22%3C500%22+%22%21%21g%22+%21news&format=json&language={sent}"));
    }
}

#[test]
fn duckduckgo() {
    let page = r#"<div class="result result--ad"><a class="result__a" href="https://ad.test/">Ad</a></div>
        <div class="result"><a class="result__a" href="https://duckduckgo.com/y.js?ad=1">Ad</a></div>
        <div class="result web-result"><h2><a class="result__a"
        href="//duckduckgo.com/l/?uddg=https%3A%2F%2Fa.test%2F%3Fa%3D%2520&amp;rut=x">T</a></h2>
        <a class="result__snippet">a <b>hi</b>t</a></div>"#;
    let mock = Site::answering(move |_| html(page));
    let arguments = ["search", "!w tide", "--json", "--country", "GB", "--freshness", "day"];
    let output = with_provider(&mock, "duckduckgo", json!({})).openclaw(&arguments).exits(0).json();
    assert_eq!(
        output["results"],
        json!([{ "title": "T", "url": "https://a.test/?a=%20", "snippet": "a hit", "published": null }])
    );
    assert_eq!(mock.received()[0].query, "q=%22%21w%22+tide&kp=-1&kl=uk-en&df=d");
}

#[test]
fn duckduckgos_region_follows_the_whole_language_tag() {
    for (language, region) in
        [("pt-br", "br-pt"), ("zh-tw", "tw-tzh"), ("de-lu", "de-de"), ("vi", "vn-en"), ("es", "es-es")]
    {
        let (_, requests) = search("duckduckgo", "", &format!("--language {language}"), 200, json!({}));
        assert_eq!(requests[0].query, format!("q=tide&kp=-1&kl={region}"));
    }
}

#[test]
fn only_duckduckgos_own_page_for_no_results_is_an_empty_list() {
    let run = |code, page: &'static str| {
        let mock = Site::answering(move |_| status(code, html(page)));
        with_provider(&mock, "duckduckgo", json!({})).openclaw(&["search", "tide", "--json"])
    };
    for (code, page) in
        [(200, "<form id=challenge-form></form>"), (202, "<form id=challenge-form></form>"), (200, "<p>New")]
    {
        run(code, page).exits(1).says("blocked");
    }
    assert_eq!(run(200, "<div class=no-results>No results.</div>").exits(0).json()["results"], json!([]));
}

#[test]
fn an_empty_reply_is_an_empty_list() {
    for plugin in ["brave", "minimax", "moonshot", "firecrawl", "exa", "tavily", "searxng"] {
        assert_eq!(search(plugin, "", "", 200, json!({})).0.exits(0).json()["results"], json!([]), "{plugin}");
    }
}

#[test]
fn a_refusal_is_told_in_the_providers_words_and_without_the_key() {
    for (plugin, code, reply, told) in [
        (
            "brave",
            422,
            json!({ "error": { "code": "SUBSCRIPTION_TOKEN_INVALID", "detail": "bad key-kiwi-1" } }),
            "check the key",
        ),
        ("brave", 429, json!({ "error": { "code": "QUOTA_LIMITED", "detail": "spent" } }), "monthly quota"),
        (
            "minimax",
            200,
            json!({ "base_resp": { "status_code": 1004, "status_msg": "login fail" } }),
            "1004: login fail",
        ),
        ("google", 200, json!({ "promptFeedback": { "blockReason": "SAFETY" } }), "no answer: SAFETY"),
        ("xai", 403, json!({ "code": "x", "error": "no credits" }), "no credits"),
        ("xai", 200, json!({ "output": [] }), "no answer"),
        ("moonshot", 401, Json::Null, "moonshot.cn"),
        ("perplexity", 200, json!({ "error": { "message": "overloaded" } }), "overloaded"),
        ("firecrawl", 402, json!({ "success": false, "error": "Insufficient credits" }), "Insufficient credits"),
        ("exa", 401, json!({ "error": "Invalid", "tag": "INVALID_API_KEY" }), "INVALID_API_KEY"),
        ("tavily", 432, json!({ "detail": { "error": "plan limit" } }), "432: plan limit"),
        ("searxng", 403, Json::Null, "search.formats"),
        ("searxng", 200, json!({ "results": [], "unresponsive_engines": [["google", "CAPTCHA"]] }), "google (CAPTCHA)"),
        ("tavily", 200, json!("<html>"), "did not answer with JSON"),
    ] {
        search(plugin, "", "", code, reply).0.exits(1).says(told).never_says("key-kiwi-1");
    }
}

#[test]
fn a_filter_that_a_provider_cannot_honour_is_an_error() {
    for (plugin, flags) in [
        ("brave", "--country is"),
        ("brave", "--language sw"),
        ("minimax", "--freshness day"),
        ("google", "--country de"),
        ("xai", "--language de"),
        ("moonshot", "--date-after 2026-01-01"),
        ("exa", "--language de"),
        ("searxng", "--country de"),
        ("duckduckgo", "--country de --language ja"),
    ] {
        let (output, requests) = search(plugin, "", flags, 200, json!({}));
        output.exits(2).says("cannot filter by");
        assert!(requests.is_empty());
    }
}
