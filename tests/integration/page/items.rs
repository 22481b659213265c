//! The screens for items and doubts, pausing, and the filters of runs.

use serde_json::json;

use super::{texts, visit};
use crate::support::{Blog, Treatment};

const FLOW: &str = "steps:
  - { id: list, http: BLOG/items }
  - { id: fresh, dedupe: { items: '{{ steps.list.json }}', key: id } }
  - { id: blog, for_each: steps.fresh, http: { url: BLOG/posts, body: '{{ item.id }}' } }";

#[test]
fn an_item_is_found_sent_again_and_skipped_and_its_flow_paused() {
    let blog = Blog::start();
    let project = blog.project(FLOW);
    blog.list_entries([
        json!({"id": "1", "title": "The ferry <img src=x>", "url": "javascript:alert(1)"}),
        json!({"id": "2", "title": "The bridge"}),
    ]);
    blog.treat_only("2", Treatment::Refuse(400));
    project.run().exits(1);
    let server = project.serve(&[]);
    let steps = [
        "- open: LINK#/flows/flow\n- wait: { text: 1 waiting }\n- click: All items\n- wait: { text: The bridge }",
        "- fill: { 'Search keys, titles and addresses': FERRY }",
        "- wait: { fn: \"document.querySelectorAll('tbody tr').length == 1\" }",
        "- click: { css: .items .name }\n- click: Send again\n- click: { css: 'dialog [type=submit]' }",
        "- wait: { fn: \"document.querySelectorAll('.concern.succeeded').length == 2\" }",
        &texts("unsafe", "main img, main .outside"),
        "- open: PAGE#/items?state=unfinished\n- click: The bridge\n- click: Skip\n- wait: { css: h1 .skipped }",
        "- open: PAGE#/flows/flow\n- click: Pause\n- wait: { css: h1 .paused }",
        "- open: PAGE#/runs?flow=flow&until=2020-01-01\n- wait: { text: No runs. }",
        "- fill: { To: '' }\n- wait: { text: resend }",
    ];
    assert_eq!(visit(&server, &steps.join("\n"))["unsafe"], json!([]));
    assert_eq!(blog.posts(), ["1", "1"]);
    assert_eq!(project.run().exits(0).json()["status"], "paused");
}

#[test]
fn ticked_doubts_get_one_answer() {
    let blog = Blog::start();
    let project = blog.project(FLOW);
    blog.treat(|post| if post == "lost" { Treatment::DropAndHangUp } else { Treatment::StoreAndHangUp });
    for ids in [&["one"][..], &["one", "lost", "two"]] {
        blog.list(ids);
        project.run().exits(3);
    }
    blog.recover();
    let server = project.serve(&[]);
    let steps = "- open: LINK
        - click: All doubts
        - click: { css: .all input }
        - click: { css: '.doubt:nth-of-type(2) input' }
        - click: They happened
        - wait: { text: All 1 }
        - click: { css: .all input }
        - click: 'They did not: try again'
        - wait: { text: Nothing is in doubt }";
    visit(&server, steps);
    blog.wait_for_post("lost");
    assert_eq!(blog.posts(), ["one", "two", "lost"]);
}
