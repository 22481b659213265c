//! After a restore, what went out since the backup is not sent again, and what did not is not lost.

use axum::response::Html;

use super::RELAY;
use crate::support::services::Mock;
use crate::support::{Blog, Project, Site, Treatment};

const VERIFY: &str = "    verify: [{id: seen, http: BLOG/posts}, {assert: item.id in steps.seen.json}]\n";

/// Answers each doubt of a run that has some, by what `was_sent` says of its text.
#[track_caller]
fn answer(project: &Project, was_sent: impl Fn(&str) -> bool) -> usize {
    let summary = project.run().exits(3).json();
    let doubts = summary["open"].as_array().unwrap();
    for doubt in doubts {
        let verdict = if was_sent(&doubt.to_string()) { "--done" } else { "--not-done" };
        project.on_last_run("resolve", &[doubt["step"].as_str().unwrap(), verdict]).exits(0);
    }
    doubts.len()
}

/// `a` is sent before the backup, and `b` waits in it. `c` and `b` are sent after it, and `d` by nobody.
fn restored_relay(flow: &str) -> (Blog, Project) {
    let blog = Blog::start();
    let project = blog.project(flow);
    blog.list(["a", "b"]);
    blog.treat_only("b", Treatment::Refuse(400));
    project.run().exits(1);
    project.back_up();
    blog.recover();
    blog.list(["a", "b", "c"]);
    project.run().exits(0);
    project.lose_and_restore();
    blog.list(["a", "c", "d"]);
    (blog, project)
}

#[test]
fn verify_settles_it_in_one_run_and_later_items_go_unasked() {
    let (blog, project) = restored_relay(&format!("{RELAY}{VERIFY}    settle: 100ms\n"));
    project.run().exits(0);
    assert_eq!(blog.posts(), ["a", "c", "b", "d"]);
    let lookups = || blog.site.received().iter().filter(|it| it.method == "GET" && it.path == "/posts").count();
    let before = lookups();
    blog.list(["e"]);
    project.run().exits(0);
    assert_eq!((blog.posts().len(), lookups()), (5, before));
}

#[test]
fn without_verify_a_person_is_asked_even_if_doubts_are_skipped() {
    let (blog, project) = restored_relay(&format!("{RELAY}    if_in_doubt: skip\n"));
    project
        .openclaw(&["flow", "run", "flow.yaml", "--allow-host", "127.0.0.1"])
        .exits(3)
        .says("restored from a backup");
    assert_eq!(answer(&project, |doubt| !doubt.contains("\"d\"")), 3);
    assert_eq!(blog.posts(), ["a", "c", "b"]);
    project.run().exits(0);
    assert_eq!(blog.posts(), ["a", "c", "b", "d"]);
}

#[test]
fn a_source_that_is_down_at_first_or_a_limit_lets_no_repeat_through() {
    let (blog, project) = restored_relay(&format!("{RELAY}{VERIFY}    settle: 100ms\n"));
    project.write("flow.yaml", project.read("flow.yaml").replace("key: id", "key: id, limit: 1"));
    blog.fail_listing();
    project.run().exits(1);
    blog.list(["d", "c", "b", "a"]);
    (0..3).for_each(|_| drop(project.run().exits(0)));
    assert_eq!(blog.posts(), ["a", "c", "b", "d"]);
}

#[test]
fn keys_changes_cursors_and_flows_that_the_backup_lacks_are_asked_about() {
    let flows = [
        "- {id: greet, once: '{{ steps.list.json[-1].id }}', http: {url: BLOG/posts, body: '{{ steps.list.json[-1].id }}'}}",
        "- {id: watch, diff: '{{ steps.list.json[-1].id }}'}\n  \
         - {when: steps.watch.changed, http: {url: BLOG/posts, body: '{{ steps.watch.after }}'}}",
        "- {id: post, for_each: \"steps.list.json | selectattr('id', 'gt', memory.last | default('')) | list\", \
         http: {url: BLOG/posts, body: '{{ item.id }}'}}\n  \
         - {needs: [post], remember: {last: '{{ steps.list.json[-1].id }}'}}",
        "- {id: fresh, dedupe: {items: '{{ steps.list.json }}', key: id, scope: '{{ steps.list.json[-1].id < \"b\" }}'}}\n  \
         - {for_each: steps.fresh, http: {url: BLOG/posts, body: '{{ item.id }}'}}",
    ];
    for steps in flows {
        let blog = Blog::start();
        let project = blog.project(&format!("steps:\n  - {{id: list, http: BLOG/items}}\n  {steps}"));
        let run_with = |id: &str| {
            blog.list([id]);
            project.run()
        };
        run_with("a").exits(0);
        project.back_up();
        run_with("b").exits(0);
        project.lose_and_restore();
        assert_eq!(answer(&project, |_| true), 1, "{steps}");
        run_with("b").exits(0);
        if run_with("c").code == Some(3) {
            answer(&project, |_| false);
            run_with("c").exits(0);
        }
        run_with("d").exits(0);
        assert_eq!(blog.posts().into_iter().skip_while(|post| post == "a").collect::<String>(), "bcd", "{steps}");
    }
}

#[test]
fn a_run_that_the_backup_left_unfinished_asks_before_it_goes_on() {
    let blog = Blog::start();
    let project = blog.project("steps: [{http: {url: BLOG/posts, body: a}}]");
    blog.treat(|_| Treatment::Refuse(400));
    project.run().exits(1);
    project.back_up();
    blog.recover();
    project.on_last_run("resume", &[]).exits(0);
    project.lose_and_restore();
    project.on_last_run("resume", &[]).exits(3);
    assert_eq!(blog.posts(), ["a"]);
    project.run().exits(0);
    assert_eq!(blog.posts(), ["a", "a"], "a flow without memory does its effects in each new run");
}

#[test]
fn publish_asks_about_items_and_keys() {
    let by_item = "- {id: fresh, dedupe: '{{ steps.list }}'}\n  - {for_each: steps.fresh, publish: {to: ghost, title: '{{ item }}'}}";
    let by_key =
        "- {for_each: steps.list, on_error: continue, publish: {to: ghost, key: '{{ item }}', title: '{{ item }}'}}";
    for steps in [by_item, by_key] {
        let ghost = Mock::start("ghost");
        let project =
            ghost.set_up(Project::with_flow(&format!("steps:\n  - {{id: list, read: list.json}}\n  {steps}")), "ghost");
        project.write("list.json", r#"["Old"]"#);
        project.run().exits(0);
        project.back_up();
        project.write("list.json", r#"["Old", "Forgotten"]"#);
        project.run().exits(0);
        project.lose_and_restore();
        project.write("list.json", r#"["Old", "Forgotten", "Unsent"]"#);
        project.run().exits(3);
        while project.run().code == Some(3) {
            assert_eq!(ghost.posts().len(), 2, "{steps}");
            answer(&project, |doubt| doubt.contains("Forgotten"));
        }
        project.openclaw(&["restore", "--finish"]).exits(0);
        project.run().exits(0);
        assert_eq!(ghost.posts().len(), 3, "{steps}");
    }
}

#[test]
fn a_browser_stops_before_its_click_and_goes_on_if_verify_finds_nothing() {
    let blog = Blog::start();
    let form = format!(
        "<form method=post enctype=text/plain action={}/posts><label>Title <input name=t></label><button>Publish</button></form>",
        blog.site.url
    );
    let editor = Site::answering(move |_| Html(form.clone()));
    let block =
        format!("browser: [{{open: {}}}, {{fill: {{Title: '{{{{ item.id }}}}'}}}}, {{click: Publish}}]", editor.url);
    let flow = RELAY.replace("http: {url: BLOG/posts, body: '{{ item.id }}'}", &block);
    let verify = VERIFY.replace("item.id in steps.seen.json", "\"('t=' ~ item.id) in steps.seen.text\"");
    let project = blog.project(&format!("{flow}{verify}    settle: 100ms\n"));
    project.run().exits(0);
    project.back_up();
    blog.list(["a"]);
    project.run().exits(0);
    project.lose_and_restore();
    blog.list(["a", "b"]);
    project.run().exits(0);
    assert_eq!(blog.posts(), ["t=a\r\n", "t=b\r\n"]);
}

#[test]
fn keys_are_not_caught_up_by_a_run_that_stops_before_the_older_ones() {
    let blog = Blog::start();
    let project = blog.project(&format!(
        "steps:\n  - {{id: list, http: BLOG/items}}\n  - id: post\n    for_each: steps.list.json\n    concurrency: 1\n    \
         once: '{{{{ item.id }}}}'\n    http: {{url: BLOG/posts, body: '{{{{ item.id }}}}'}}\n{VERIFY}    settle: 100ms\n"
    ));
    blog.list(["a"]);
    project.run().exits(0);
    project.back_up();
    blog.list(["b", "a"]);
    project.run().exits(0);
    project.lose_and_restore();
    blog.list(["c", "b", "a"]);
    blog.treat_only("c", Treatment::Refuse(400));
    project.run().exits(1);
    blog.recover();
    project.run().exits(0);
    assert_eq!(blog.posts(), ["a", "b", "c"]);
}

#[test]
fn a_block_that_verify_finds_unsent_sends_all_its_effects() {
    let blog = Blog::start();
    let post = "http: {url: BLOG/posts, body: '{{ item.id }}'}";
    let block = format!("steps: [{{{post}}}, {{{}}}]", post.replace("body: '", "body: 'tag "));
    let project = blog.project(&format!("{}{VERIFY}    settle: 100ms\n", RELAY.replace(post, &block)));
    project.run().exits(0);
    project.back_up();
    blog.list(["a"]);
    project.run().exits(0);
    project.lose_and_restore();
    blog.list(["a", "b"]);
    project.run().exits(0);
    assert_eq!(blog.posts(), ["a", "tag a", "b", "tag b"]);
}

#[test]
fn a_digest_that_mixes_sent_and_unsent_items_is_left_to_a_person() {
    let blog = Blog::start();
    let ids = "(steps.fresh | map(attribute='id') | join)";
    let digest = RELAY.replace("for_each", "when").replace("'{{ item.id }}'", &format!("\"{{{{ {ids} }}}}\""));
    let project = blog.project(&format!(
        "{digest}{}    settle: 100ms\n",
        VERIFY.replace("item.id in steps.seen.json", &format!("\"{ids} in steps.seen.json\""))
    ));
    blog.list(["a"]);
    project.run().exits(0);
    project.back_up();
    blog.list(["a", "b"]);
    project.run().exits(0);
    project.lose_and_restore();
    blog.list(["a", "b", "c"]);
    project.openclaw(&["flow", "run", "flow.yaml", "--allow-host", "127.0.0.1"]).exits(3).says("items skip FLOW KEY");
    project.openclaw(&["items", "skip", "flow", "b"]).exits(0);
    assert_eq!(answer_all(&project, "--not-done"), 1);
    project.run().exits(0);
    assert_eq!(blog.posts(), ["a", "b", "c"]);
}

/// Gives every open doubt this verdict, and counts them.
#[track_caller]
fn answer_all(project: &Project, verdict: &str) -> usize {
    let doubts = project.openclaw(&["runs", "doubts", "--json"]).exits(0).json();
    project.openclaw(&["runs", "doubts", verdict, "--all"]).exits(0);
    doubts.as_array().unwrap().len()
}
