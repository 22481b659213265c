//! One press decides one thing: the one that was on the screen.

use serde_json::json;

use super::{texts, visit};
use crate::support::{Blog, Project, Treatment};

const POST: &str = "http: { url: BLOG/posts, method: POST, body: '{{ item }}' }";

/// Steps that click `target`, and then whatever is at that point every 150 ms, until the page has shown `outcome`.
/// A slow machine would otherwise have the second click over before anything slides under it.
fn click_again_and_again(target: &str, outcome: &str) -> String {
    let arm = format!(
        "() => {{ window.isOver = false; addEventListener('click', async ({{ clientX, clientY }}) => {{
           for (let left = 2; left; left -= ({outcome}) ? 1 : 0) {{
             await new Promise((done) => setTimeout(done, 150));
             const click = new MouseEvent('click', {{ clientX, clientY, detail: 1, bubbles: true, cancelable: true }});
             document.elementFromPoint(clientX, clientY).dispatchEvent(click);
           }}
           window.isOver = true;
         }}, {{ once: true, capture: true }}); }}"
    );
    format!("- evaluate: {}\n- click: {target}\n- wait: {{ fn: window.isOver }}", json!(arm))
}

fn rows(count: usize) -> String {
    format!("document.querySelectorAll('.concern').length == {count}")
}

#[test]
fn a_double_click_decides_one_thing() {
    let blog = Blog::start();
    blog.treat(|post| if post.starts_with("doubt") { Treatment::StoreAndHangUp } else { Treatment::Store });
    let project = Project::new();
    let write = |file, flow: String| project.write(file, flow.replace("BLOG", &blog.site.url));
    write("ask.yaml", format!("steps: [{{for_each: [a, b, c, d], steps: [{{approve: Publish?}}, {{{POST}}}]}}]"));
    write("doubt.yaml", format!("steps: [{{for_each: [doubt1, doubt2, doubt3, doubt4], {POST}}}]"));
    write("once.yaml", format!("steps: [{{for_each: [doubt5], {POST}}}]"));
    ["x.yaml", "y.yaml", "z.yaml"].into_iter().for_each(|file| write(file, "steps: [{assert: 'false'}]".into()));
    let server = project.serve(&[]);
    let [ask, doubt, once, ..] = ["ask", "doubt", "once", "x", "y", "z"].map(|flow| {
        let run = server.start(flow);
        server.ended(&run);
        run
    });
    let first = |name: &str| format!("{{ role: button, name: '{name}', nth: 0 }}");
    let steps = [
        format!("- open: LINK#/runs/{ask}"),
        click_again_and_again(&first("Approve"), &rows(3)),
        click_again_and_again(&first("Reject"), &rows(2)),
        texts("waiting", ".concern strong"),
        format!("- open: PAGE#/runs/{doubt}\n- wait: {{ text: doubt4 }}"),
        click_again_and_again(&first("It happened"), &rows(3)),
        click_again_and_again(&first("It did not: try again"), &rows(2)),
        texts("doubts", ".concern strong"),
        format!("- open: PAGE#/runs/{once}\n- wait: {{ text: doubt5 }}"),
        "- evaluate: \"void (window.old = document.querySelector('.concern'))\"".into(),
        click_again_and_again(&first("It did not: try again"), &format!("!old.isConnected && {}", rows(1))),
        "- open: PAGE".into(),
        click_again_and_again("Dismiss z", &rows(5)),
        texts("failures", ".concern.failed .name"),
        click_again_and_again("Run x", "document.querySelector('dialog')"),
        click_again_and_again("Start", "document.querySelector('h1 .failed')"),
    ];
    let seen = visit(&server, &steps.join("\n"));
    assert_eq!(seen["waiting"], json!(["c", "d"]));
    assert_eq!(seen["doubts"], json!(["doubt3", "doubt4"]));
    assert_eq!(seen["failures"], json!(["y", "x"]));
    assert_eq!(blog.posts(), ["doubt1", "doubt2", "doubt3", "doubt4", "doubt5", "a", "doubt5"]);
    assert_eq!(project.runs().len(), 7);
}

#[test]
fn a_tab_that_shows_an_older_attempt_decides_nothing() {
    let blog = Blog::start();
    blog.treat(|_| Treatment::StoreAndHangUp);
    let project = blog.project(&format!("steps: [{{for_each: [a], {POST}}}]"));
    let server = project.serve(&[]);
    let run = server.start("flow");
    let answer = json!({"decision": "not_done", "attempts": [server.ended(&run)["open"][0]["attempt"]]});
    // A tab in the background does not ask for news.
    let steps = format!(
        r#"- open: LINK#/runs/{run}
        - wait: {{ text: Needs your decision }}
        - evaluate: "void Object.defineProperty(document, 'hidden', {{ value: true }})"
        - http: {{ url: "PAGEapi/runs/{run}/decide?token={token}", json: {answer} }}
        - {{ http: "PAGEapi/runs/{run}?token={token}", repeat: {{ until: result.json.status == 'in_doubt', every: 200ms }} }}
        - click: "It did not: try again"
        - wait: {{ text: nothing was decided }}"#,
        token = server.token
    );
    visit(&server, &steps);
    assert_eq!((server.ended(&run)["status"].take(), blog.posts().len()), (json!("in_doubt"), 2));
}

#[test]
fn a_reply_that_a_later_step_needs_is_asked_for_and_can_be_given_afterwards() {
    let blog = Blog::start();
    blog.treat_only("a", Treatment::StoreAndHangUp);
    let project = blog.project(
        "steps:
  - { id: post, http: { url: BLOG/posts, method: POST, body: a } }
  - http: { url: BLOG/posts, method: POST, body: '{{ steps.post.json.id + 1 }} {{ steps.post.json.links[0] }}' }",
    );
    let server = project.serve(&[]);
    let [now, later] = [(); 2].map(|()| server.start("flow"));
    let steps = format!(
        r#"- open: LINK#/runs/{now}
        - click: It happened
        - fill: {{ json.id: "7" }}
        - click: Go on
        - wait: {{ text: Fill in every field }}
        - fill: {{ json.links.0: /seven }}
        - click: Go on
        - wait: {{ css: h1 .succeeded }}
        - open: PAGE#/runs/{later}
        - click: It happened
        - click: Go on
        - wait: {{ css: h1 .failed }}
        - click: Give the reply
        - fill: {{ json.id: "9007199254740994", json.links.0: "007" }}
        - click: Go on
        - wait: {{ css: h1 .succeeded }}"#
    );
    visit(&server, &steps);
    assert_eq!(blog.posts(), ["a", "a", "8 /seven", "9007199254740995 007"]);
}

#[test]
fn a_cancelled_loop_says_what_was_sent_and_offers_no_retry() {
    let blog = Blog::start();
    blog.treat_only("5", Treatment::StoreAndStall);
    let project = blog.project(&format!("steps: [{{id: posts, for_each: range(20) | list, steps: [{{{POST}}}]}}]"));
    let server = project.serve(&[]);
    let run = server.start("flow");
    blog.wait_for_post("5");
    let steps = format!(
        r#"- open: LINK#/runs/{run}
        - wait: {{ text: "5 sent, 1 running, 14 to go" }}
        - click: Cancel
        - wait: {{ text: "5 sent, 1 in doubt, 14 not sent" }}
        - wait: {{ text: Needs your decision }}
        {}
        - click: It happened
        - wait: {{ text_gone: in doubt, text: 14 not sent }}
        {}"#,
        texts("answers", ".concern button"),
        texts("tally", ".row[data-key=posts] small.line"),
    );
    let seen = visit(&server, &steps);
    assert_eq!(seen["answers"], json!(["It happened", "It did not"]));
    assert_eq!(seen["tally"], json!(["5 sent, 1 interrupted after sending, 14 not sent"]));
    assert_eq!(blog.posts().len(), 6);
}
