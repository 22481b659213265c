//! A click lands on what its target names, and on nothing else.

use axum::response::Html;
use serde_json::{Value as Json, json};

use super::{pages, project};
use crate::support::Site;

/// What the page has noted in `seen` after these steps.
fn seen_after(site: &Site, steps: &str) -> Json {
    let steps = format!("[{{ open: SITE }}, {steps}, {{ id: seen, evaluate: seen }}]");
    let flow =
        format!("steps:\n  - {{ id: visit, browser: {steps} }}\noutputs: {{ seen: '{{{{ steps.visit.seen }}}}' }}\n");
    project(site, &flow).outputs()["seen"].take()
}

/// As Gitea's branch menu: the entries have no role, and the list is inside the control that opens it.
#[test]
fn an_entry_of_a_menu_is_clicked_and_not_the_control_around_it() {
    let menu = |role: &str| {
        format!(
            r#"<script>const seen = []</script>
            <div role={role} tabindex=0 style="width:20em" onclick="seen.push(event.target.textContent); menu.hidden = false">
              <span>No branch</span><div id=menu class=menu hidden>
                <a href=# style="display:block; height:9em">Branches</a><div>main</div><div title=dev>dev</div><div>main-2</div>
            </div></div>"#
        )
    };
    for role in ["combobox", "button"] {
        let site = pages(&[("/", &menu(role))]);
        let steps = "{ click: { text: main }, timeout: 1s, on_error: continue },
            { click: { text: No branch } }, { click: { text: main } }, { click: dev }, { click: main-2 }";
        let mut seen = seen_after(&site, &steps.replace('\n', ""));
        assert!(seen[0].take().as_str().unwrap().contains("No branch"));
        assert_eq!(seen, json!([null, "main", "dev", "main-2"]), "{role}");
    }
}

#[test]
fn another_control_within_the_target_is_not_hit() {
    let site = pages(&[(
        "/",
        r#"<script>const seen = []; onclick = (event) => seen.push(event.target.id)</script>
        <div id=card style="width:300px; text-align:center">Order <button id=delete>Delete it</button> today</div>
        <label id=label><input id=box type=checkbox hidden>I accept <a id=terms href=#>all of the terms</a> above</label>
        <ul><li class=next><a id=link href=#>Next</a></ul>"#,
    )]);
    let steps = "{ click: { css: '#card' } }, { fill: { css: '#box', value: true } }, { click: { css: .next } }";
    assert_eq!(seen_after(&site, steps), json!(["card", "label", "box", "link"]));
}

#[test]
fn a_button_that_moves_or_is_disabled_as_a_field_is_left_still_gets_one_click() {
    let site = pages(&[(
        "/",
        r#"<script>const seen = []</script>
        <input aria-label=Name onblur="note.hidden = false"><p id=note hidden style="height:5em">Looks good</p>
        <div><button onclick="seen.push('saved')">Save</button></div>
        <input aria-label=Code onblur="send.disabled = true; setTimeout(() => send.disabled = false, 1500)">
        <button id=send onclick="seen.push('sent')">Send</button>"#,
    )]);
    let steps = "{ fill: { Name: Kim } }, { click: Save }, { fill: { Code: 7 } }, { click: Send }";
    assert_eq!(seen_after(&site, steps), json!(["saved", "sent"]));
}

#[test]
fn a_frame_without_a_doctype_takes_the_mouse() {
    let site = Site::answering(|request| match request.path.as_str() {
        "/" => Html("<script>var seen = []</script><iframe src=/frame></iframe>"),
        _ => Html(
            r#"<div style="height:900px"></div><button onclick="top.seen.push('paid')">Pay</button>
            <label><input type=checkbox onchange="top.seen.push('ticked')"> Agree</label>
            <span onmouseover="top.seen.push('over'); onmouseover = null">Help</span>"#,
        ),
    });
    let steps = "{ click: Pay }, { fill: { Agree: true } }, { hover: Help }";
    assert_eq!(seen_after(&site, steps), json!(["paid", "ticked", "over"]));
}
