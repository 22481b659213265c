//! An unfinished item comes back to a later run, which does for it what is left and nothing else.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::Json;
use axum::http::StatusCode;
use parking_lot::Mutex;
use serde_json::json;

use super::{Relay, each_to, post};
use crate::support::{Site, Treatment, eventually, model};

const IDS: &str = "{{ steps.fresh | map(attribute='id') | join }}";

#[test]
fn a_scratch_file_holds_the_text_of_the_item_that_is_sent() {
    let relay = Relay::new(
        "  - for_each: steps.fresh\n    steps:\n      - write: {path: post.txt, content: '{{ item.id }}'}\n      \
         - exec: [curl, -sf, -d, '@post.txt', TO_A]",
    );
    relay.a.treat_only("1", Treatment::Refuse(400));
    relay.run_with([1, 2]).exits(1);
    relay.run_with([1, 2, 3]).exits(1);
    relay.recover();
    assert_eq!(relay.a.posts(), ["2", "3", "1"]);
}

#[test]
fn an_item_that_a_slice_leaves_out_comes_back_or_the_flow_is_refused() {
    let relay = Relay::new(&each_to("TO_A", "").replace("steps.fresh", "'steps.fresh[:2]'"));
    relay.run_with([1, 2, 3]).exits(0);
    relay.run_with([""; 0]).exits(0);
    assert_eq!(relay.a.posts(), ["1", "2", "3"]);
    for part in ["{{ steps.fresh[0].id }}", "{{ (steps.fresh | first).id }}", "{{ steps.fresh[:2] }}"] {
        Relay::new(&format!("  - {{when: steps.fresh, {}}}", post("TO_A", part)))
            .run_with([1])
            .exits(2)
            .says("`limit`");
    }
}

#[test]
fn an_item_that_comes_after_the_days_digests_is_in_the_next_days() {
    let digest = post("TO_A", &format!("{{{{ item }}}} {IDS}"));
    let steps = format!(
        "  - {{id: daily, for_each: [x, y], when: steps.fresh, once: '{{{{ item }}}} {{{{ env.DAY }}}}', {digest}}}"
    );
    let relay = Relay::new(&steps);
    for (day, ids) in [(1, &[1][..]), (1, &[1, 2]), (2, &[3]), (3, &[3])] {
        relay.project.write(".env", format!("DAY={day}"));
        relay.run_with(ids).exits(0);
    }
    assert_eq!(relay.a.posts(), ["x 1", "y 1", "x 23", "y 23"]);
}

#[test]
fn a_lookup_runs_afresh_and_the_newer_text_goes_out() {
    let saved = Arc::new(Mutex::new(Vec::<String>::new()));
    let posts = saved.clone();
    let blog = Site::answering(move |request| match (request.method.as_str(), request.header("password")) {
        ("GET", _) => Ok(Json(posts.lock().clone())),
        (method, Some("right")) => {
            let mut posts = posts.lock();
            posts.retain(|_| method == "POST");
            posts.push(request.text());
            Ok(Json(Vec::new()))
        }
        _ => Err(StatusCode::UNAUTHORIZED),
    });
    let save = |method: &str| {
        format!(
            "http: {{method: {method}, url: {}, headers: {{password: '{{{{ env.WORD }}}}'}}, body: '{{{{ item.text }}}}'}}",
            blog.url
        )
    };
    let relay = Relay::new(&format!(
        "  - for_each: steps.fresh\n    steps:\n      - {{{}}}\n      - {{id: found, http: {}}}\n      \
         - {{when: not steps.found.json, {}}}\n      - {{when: steps.found.json, {}}}",
        post("TO_A", "{{ item.id }}"),
        blog.url,
        save("POST"),
        save("PUT")
    ));
    for (word, text, code) in [("wrong", "old", 1), ("wrong", "new", 1), ("right", "new", 0), ("right", "new", 0)] {
        relay.project.write(".env", format!("WORD={word}"));
        relay.source.list_entries([json!({"id": "1", "text": text})]);
        relay.project.run().exits(code);
    }
    assert_eq!((relay.a.posts(), saved.lock().clone()), (vec!["1".to_owned()], vec!["new".to_owned()]));
}

#[test]
fn an_item_is_finished_with_a_new_token_even_if_its_source_is_down() {
    let issued = AtomicUsize::new(0);
    let login = Site::answering(move |_| Json(json!({"pass": issued.fetch_add(1, SeqCst)})));
    let start = format!("steps:\n  - {{id: login, http: {{url: {}, method: POST}}}}\n", login.url);
    let steps = [post("TO_A", "{{ item.id }}"), post("TO_B", "{{ item.id }} with {{ steps.login.json.pass }}")];
    let relay = Relay::new(&format!("  - {{for_each: steps.fresh, steps: [{{{}}}, {{{}}}]}}", steps[0], steps[1]));
    relay.edit("steps:\n", &start);
    relay.b.treat_only("1 with 0", Treatment::Refuse(401));
    relay.run_with([1]).exits(1);
    relay.source.fail_listing();
    relay.project.run().exits(1).says("503");
    assert_eq!((relay.a.posts(), relay.b.posts()), (vec!["1".to_owned()], vec!["1 with 1".to_owned()]));
}

#[test]
fn verify_looks_for_the_title_that_was_sent() {
    let verify =
        "settle: 1ms, verify: [{id: look, http: '{{ env.LOOK }}', retry: 0}, {assert: item.title in steps.look.json}]";
    let relay = Relay::new(&format!("  - {{for_each: steps.fresh, {}, {verify}}}", post("TO_A", "{{ item.title }}")));
    relay.a.treat(|_| Treatment::StoreAndHangUp);
    for (title, path, code) in [("Tide tabel", "down", 3), ("Tide table", "posts", 0)] {
        relay.project.write(".env", format!("LOOK={}/{path}", relay.a.site.url));
        relay.source.list_entries([json!({"id": "1", "title": title})]);
        relay.project.run().exits(code);
    }
    assert_eq!(relay.a.posts(), ["Tide tabel"]);
}

#[test]
fn each_recipient_gets_an_item_once_although_the_list_changes() {
    let inner = format!("{{for_each: item.to, as: name, {}}}", post("TO_A", "{{ name }}"));
    let relay = Relay::new(&format!("  - {{for_each: steps.fresh, steps: [{inner}]}}"));
    relay.source.list_entries([json!({"id": "1", "to": ["ann", "bob", "cy"]})]);
    relay.a.treat_only("bob", Treatment::Refuse(400));
    relay.project.run().exits(1);
    relay.source.list_entries([json!({"id": "1", "to": ["cy", "ann"]})]);
    relay.recover();
    assert_eq!(relay.a.posts(), ["ann", "bob", "cy"]);
}

#[test]
fn the_approved_words_go_out_and_nobody_is_asked_again() {
    let drafts = AtomicUsize::new(0);
    let writer =
        Site::answering(move |_| model::completion(model::says(&format!("draft {}", drafts.fetch_add(1, SeqCst)))));
    let mut relay = Relay::new(&format!(
        "  - for_each: steps.fresh\n    steps:\n      - {{id: words, llm: {{model: openai/m, prompt: '{{{{ item.id }}}}'}}}}\n      \
         - approve: '{{{{ steps.words.text }}}}'\n      - {{{}}}",
        post("TO_A", "{{ steps.words.text }}")
    ));
    relay.project =
        relay.project.env("OPENAI_BASE_URL", &format!("{}/v1", writer.url)).env("OPENAI_API_KEY", "sk-demo-fig-3");
    relay.run_with([1]).exits(3).says("draft 0");
    relay.a.treat(|_| Treatment::Refuse(400));
    relay.project.on_last_run("approve", &[]).exits(1);
    relay.recover();
    assert_eq!((relay.a.posts(), writer.received().len()), (vec!["draft 0".to_owned()], 1));
}

#[test]
fn each_receiver_hears_of_each_change_once() {
    let [a, b] = ["TO_A", "TO_B"].map(|to| post(to, "{{ steps.price.before }} to {{ steps.price.after }}"));
    let relay = Relay::with_flow(&format!(
        "steps:\n  - {{id: list, http: SOURCE/items}}\n  - {{id: price, diff: '{{{{ steps.list.json[0].id }}}}'}}\n  \
         - {{when: steps.price.changed, {a}}}\n  - {{when: steps.price.changed, {b}}}"
    ));
    relay.run_with([10]).exits(0);
    relay.b.treat(|_| Treatment::Refuse(400));
    relay.run_with([9]).exits(1);
    relay.source.list([8]);
    relay.recover();
    assert_eq!([relay.a.posts(), relay.b.posts()], [["10 to 9", "9 to 8"]; 2]);
}

#[test]
fn an_item_is_finished_with_the_inputs_that_it_came_with() {
    let relay = Relay::with_flow(&format!(
        "inputs: {{id: x, note: x}}\nsteps:\n  - {{id: fresh, dedupe: {{items: ['{{{{ inputs.id }}}}'], scope: all}}}}\n  \
         - {{for_each: steps.fresh, {}}}",
        post("TO_A", "{{ item }} {{ inputs.note }}")
    ));
    let run = |id, note| {
        relay.project.openclaw(&["flow", "run", "flow.yaml", "--allow-host", "127.0.0.1", "-i", id, "-i", note])
    };
    relay.a.treat(|_| Treatment::Refuse(400));
    run("id=1", "note=first").exits(1);
    relay.a.recover();
    run("id=2", "note=second").exits(0);
    assert_eq!(relay.a.posts(), ["1 first", "2 second"]);
}

#[test]
fn a_webhooks_item_is_finished_with_its_own_body() {
    let mut relay = Relay::with_flow(&format!(
        "on: {{webhook: {{secret: HOOK}}}}\nsteps:\n  - {{id: fresh, dedupe: ['{{{{ trigger.body.id }}}}']}}\n  \
         - {{for_each: steps.fresh, {}}}",
        post("TO_A", "{{ item }} {{ trigger.body.text }}")
    ));
    relay.project = relay.project.env("HOOK", "demo-plum-58");
    let server = relay.project.serve(&[]);
    let headers = [("Authorization", "Bearer demo-plum-58"), ("Content-Type", "application/json")];
    relay.a.treat(|_| Treatment::Refuse(400));
    server.send("POST", "/hooks/flow", &headers, r#"{"id": 1, "text": "first"}"#).is(202);
    eventually("the first run has failed", || relay.project.runs().iter().any(|run| run["status"] == "failed"));
    relay.a.recover();
    server.send("POST", "/hooks/flow", &headers, r#"{"id": 2, "text": "second"}"#).is(202);
    eventually("both are posted", || relay.a.posts().len() == 2);
    assert_eq!(relay.a.posts(), ["1 first", "2 second"]);
}

#[test]
fn a_digest_has_just_the_items_that_it_lacks() {
    let digest = |to| format!("  - {{when: steps.fresh, {}}}\n", post(to, IDS));
    let relay = Relay::new(&[digest("TO_A"), digest("TO_B")].concat());
    relay.b.treat(|_| Treatment::Refuse(429));
    relay.run_with([1, 2]).exits(1);
    relay.source.list([3]);
    relay.recover();
    assert_eq!((relay.a.posts(), relay.b.posts()), (vec!["12".to_owned(), "3".into()], vec!["123".to_owned()]));
}

#[test]
fn the_ledger_outlives_pruned_runs() {
    let relay = Relay::new(&super::each_to_both());
    relay.b.treat(|_| Treatment::Refuse(400));
    relay.run_with([1]).exits(1);
    relay.project.openclaw(&["runs", "prune", "--keep", "0"]).says("dropped 1 run");
    relay.recover();
    assert_eq!([relay.a.posts(), relay.b.posts()], [["1"]; 2]);
}

#[test]
fn a_digest_that_is_refused_again_is_sent_in_halves_until_its_bad_item_stands_alone() {
    let relay = Relay::new(&format!("  - {{when: steps.fresh, {}}}", post("TO_A", IDS)));
    relay.a.treat(|post| if post.contains('2') { Treatment::Refuse(400) } else { Treatment::Store });
    relay.run_with([1, 2, 3, 4]).exits(1);
    assert_eq!(relay.a.site.posts(), ["1234"]);
    relay.project.run().exits(1).says("sent in parts").says("1 item waits");
    relay.run_with([5, 6]).exits(1);
    relay.recover();
    assert_eq!(relay.a.posts(), ["1", "34", "56", "2"]);
}

#[test]
fn a_digest_that_an_outage_has_made_too_long_still_arrives() {
    let relay = Relay::new(&format!("  - {{when: steps.fresh, {}}}", post("TO_A", IDS)));
    relay.a.treat(|_| Treatment::Refuse(429));
    relay.run_with(1..=8).exits(1);
    relay.a.treat(|post| if post.len() > 2 { Treatment::Refuse(413) } else { Treatment::Store });
    relay.project.run().exits(0);
    relay.recover();
    assert_eq!(relay.a.posts(), ["12", "34", "56", "78"]);
}

#[test]
fn a_digest_stays_whole_if_it_was_approved_or_the_password_is_wrong() {
    for (above, status) in [(format!("  - {{when: steps.fresh, approve: \"{IDS}\"}}\n"), 400), (String::new(), 401)] {
        let relay = Relay::new(&format!("{above}  - {{when: steps.fresh, {}}}", post("TO_A", IDS)));
        relay.a.treat(move |_| Treatment::Refuse(status));
        if relay.run_with([1, 2]).code == Some(3) {
            relay.project.on_last_run("approve", &[]).exits(1);
        }
        relay.project.run().exits(1);
        relay.recover();
        assert_eq!(relay.a.site.posts(), ["12"; 3], "{status}");
    }
}

#[test]
fn an_item_that_missed_a_digest_gets_its_own_although_a_change_was_in_that_digest() {
    let relay = Relay::new(&format!(
        "  - {{id: count, diff: '{{{{ steps.list.json | length }}}}'}}\n{}  - {{when: steps.count.changed and steps.fresh, {}}}\n  \
         - {{when: steps.count.changed, {}}}",
        each_to("TO_A", ""),
        post("TO_B", IDS),
        post("TO_A", "count")
    ));
    relay.run_with([""; 0]).exits(0);
    relay.a.treat(|post| if post == "1" { Treatment::Store } else { Treatment::Refuse(400) });
    relay.run_with([1, 2]).exits(1);
    relay.recover();
    assert_eq!(relay.a.posts(), ["1", "2", "count"]);
    assert_eq!(relay.b.posts(), ["1", "2"]);
}

#[test]
fn an_idempotent_effect_that_lost_its_reply_is_repeated_as_it_was_sent() {
    let digest = post("TO_A", &format!("{IDS} {{{{ run.id }}}}"));
    let relay = Relay::new(&format!("  - {{when: steps.fresh, idempotent: true, retry: 0, {digest}}}"));
    relay.a.treat(|_| Treatment::StoreAndHangUp);
    relay.run_with([1, 2]).exits(1);
    relay.a.treat(|_| Treatment::Refuse(429));
    relay.run_with([3]).exits(1);
    relay.recover();
    let posts = relay.a.posts();
    assert!(posts.len() == 3 && posts[0] == posts[1] && posts[2].starts_with("3 "), "{posts:?}");
}

#[test]
fn a_subflow_that_signs_in_gives_a_new_token() {
    let relay = Relay::new(&format!(
        "  - {{id: login, when: steps.fresh, flow: login.yaml}}\n  - {{for_each: steps.fresh, {}}}",
        post("TO_A", "{{ item.id }} {{ steps.login.pass }}")
    ));
    let login = format!(
        "steps: [{{id: it, {}}}]\noutputs: {{pass: '{{{{ steps.it.json.body }}}}'}}",
        post("TO_B", "{{ env.PASS }}")
    );
    relay.write("login.yaml", &login);
    relay.a.treat_only("1 old", Treatment::Refuse(401));
    for (pass, code) in [("old", 1), ("new", 0)] {
        relay.project.write(".env", format!("PASS={pass}"));
        relay.run_with([1]).exits(code);
    }
    assert_eq!(relay.a.posts(), ["1 new"]);
}

#[test]
fn a_daily_quota_is_not_overdrawn_while_its_item_waits() {
    let few = "{id: fresh, dedupe: {items: [{id: '1'}, {id: '2'}], key: id, limit: 1}}";
    let both = super::each_to_both();
    let relay = Relay::with_flow(&format!(
        "steps: [{{id: day, once: today, steps: [{few}, {}]}}]",
        both.trim().trim_start_matches("- ")
    ));
    relay.b.treat(|_| Treatment::Refuse(400));
    relay.project.run().exits(1);
    relay.project.run().exits(1);
    relay.recover();
    assert_eq!([relay.a.posts(), relay.b.posts()], [["1"]; 2]);
}
