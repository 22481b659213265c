//! The requests that a page makes: their JSON, and waiting until one is sent.

use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::json;

use super::{page, project};
use crate::support::Site;

fn shop() -> Site {
    Site::answering(|request| {
        match request.path.as_str() {
        "/" | "/api/offers.html" => page(
            "<script>const get = (path, method) => fetch(path, { method }).then((it) => it.text()); get('/api/offers/1')</script>
            <button onclick=\"get('/api/offers/2'); get('/api/offers/3')\">Next</button>
            <button onclick=\"get('/api/orders', 'POST').then(() => location = '/thanks')\">Order</button>
            <button onclick=\"get('/api/gone')\">Gone</button><button onclick=\"get('/thanks')\">Page</button><button>Idle</button>",
        ),
        "/thanks" => page("Thanks"),
        "/api/gone" => (StatusCode::GONE, "{}").into_response(),
        path => axum::Json(json!({ "path": path, "name": "雨" })).into_response(),
    }
    })
}

#[test]
fn a_step_takes_the_json_that_the_last_action_fetched() {
    let flow = "steps:
  - id: shop
    browser:
      - open: SITE/api/offers.html
      - { id: loaded, response: /api/offers }
      - open: SITE
      - wait: { load: networkidle }
      - click: Next
      - { id: first, response: /api/offers }
      - { id: second, response: '*/offers/*' }
      - click: Gone
      - { id: gone, response: { url: /api/gone, expect: [410] } }
      - { click: Order, commit: true }
      - wait: { sent: /api/orders, text: Thanks }
      - { id: order, response: { url: /api, method: post } }
outputs: { shop: '{{ steps.shop }}' }";
    let shop = project(&shop(), flow).outputs()["shop"].take();
    let paths = ["loaded", "first", "second", "order"].map(|id| shop[id]["json"]["path"].as_str().unwrap());
    assert_eq!(paths, ["/api/offers/1", "/api/offers/2", "/api/offers/3", "/api/orders"]);
    assert_eq!((&shop["order"]["json"]["name"], &shop["gone"]["status"]), (&json!("雨"), &json!(410)));
}

#[test]
fn an_old_refused_or_unsent_request_is_no_answer() {
    let site = shop();
    let fails = |button: &str, step: &str| {
        let steps = format!(
            "{{ open: SITE }}, {{ wait: {{ load: networkidle }} }}, {{ click: {button} }}, {{ {step}, timeout: 4s }}"
        );
        project(&site, &format!("steps:\n  - browser: {{ commit: false, steps: [{steps}] }}")).run().exits(1)
    };
    fails("Idle", "response: /api/offers").says("no new request since the last action").says("/api/offers/1");
    fails("Gone", "response: /api/gone").says("status 410");
    fails("Page", "response: /thanks").says("is not JSON");
    fails("Next", "wait: { sent: /api }").says("the site has accepted nothing");
}
