//! A page that keeps a POST open to hear of news.

use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::{get, post};

use super::{page, project, requests_to};
use crate::support::Site;

fn publisher(on_click: &str) -> Site {
    let html = format!(
        r#"<script>const send = (path) => fetch(path, {{ method: 'POST' }}), say = () => document.body.append('Published')</script>
        <button onclick="{on_click}">Publish</button><button>Close</button>"#
    );
    let late_refusal = || async {
        tokio::time::sleep(Duration::from_secs(3)).await;
        StatusCode::INTERNAL_SERVER_ERROR
    };
    Site::serve(
        Router::new()
            .route("/", get(move || std::future::ready(page(&html))))
            .route("/post", post(|| async {}))
            .route("/refuse", post(late_refusal))
            .route("/poll", post(std::future::pending::<()>)),
    )
}

fn flow(more: &str) -> String {
    format!("steps:\n  - browser: [{{ open: SITE }}, {{ click: Publish, commit: true }}, {more}]\n")
}

#[test]
fn a_confirmed_publish_is_done_whenever_the_poll_starts() {
    for on_click in [
        "send('/post').then(() => { say(); send('/poll') })",
        "send('/poll'); send('/post').then(say)",
        "send('/post').then(() => { say(); setTimeout(send, 300, '/poll') })",
    ] {
        let site = publisher(on_click);
        project(&site, &flow("{ wait: Published }, { sleep: 500ms }, { click: Close }")).run().exits(0);
        assert_eq!((requests_to(&site, "POST", "/post").len(), site.posts().len()), (1, 2), "{on_click}");
    }
}

#[test]
fn a_slow_write_is_waited_for_unless_one_succeeded_and_the_page_confirmed_it() {
    let early_praise = publisher("send('/refuse'); say()");
    project(&early_praise, &flow("{ wait: Published }")).run().exits(3).says("status 500");
    let unconfirmed = publisher("send('/post'); send('/refuse')");
    project(&unconfirmed, &flow("{ click: Close }")).run().exits(3).says("status 500");
}
