//! `rate`, and what a 429 does to a loop. Load only makes a run slower, so these tests ask only that it is not too fast.

use std::time::{Duration, Instant};

use axum::http::StatusCode;
use axum::response::IntoResponse;
use parking_lot::Mutex;

use super::{Relay, each_to};
use crate::support::{Blog, Project, Site, Treatment, eventually};

/// A site that takes `most` requests in each second, and answers the others with 429. It gives no body.
fn limited(most: usize, names_a_wait: bool) -> (Site, std::sync::Arc<Mutex<Vec<String>>>) {
    let (window, taken) = (Mutex::new((Instant::now(), 0)), std::sync::Arc::new(Mutex::new(Vec::new())));
    let log = taken.clone();
    let site = Site::answering(move |request| {
        let mut window = window.lock();
        if window.0.elapsed() >= Duration::from_secs(1) {
            *window = (Instant::now(), 0);
        }
        window.1 += 1;
        if window.1 <= most {
            log.lock().push(request.path[1..].to_owned());
            StatusCode::OK.into_response()
        } else if names_a_wait {
            (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]).into_response()
        } else {
            StatusCode::TOO_MANY_REQUESTS.into_response()
        }
    });
    (site, taken)
}

#[test]
fn a_loop_finds_the_pace_of_a_limited_server() {
    for (method, names_a_wait) in [("GET", true), ("GET", false), ("POST", true), ("POST", false)] {
        let (site, taken) = limited(20, names_a_wait);
        let step =
            format!("{{for_each: 'range(50) | list', http: {{url: '{}/{{{{ item }}}}', method: {method}}}}}", site.url);
        Project::with_flow(&format!("steps: [{step}]")).run().exits(0);
        let mut taken: Vec<usize> = taken.lock().iter().map(|item| item.parse().unwrap()).collect();
        assert!(method == "GET" || taken.is_sorted(), "{taken:?}");
        taken.sort_unstable();
        assert_eq!(taken, Vec::from_iter(0..50));
        // Eight reads may be under way when the first is refused.
        let refused = site.received().len() - 50;
        assert!(refused <= if method == "GET" { 20 } else { 8 }, "{refused} of {method} were refused");
    }
}

#[test]
fn a_429_is_not_waited_out_with_retry_0_or_where_nothing_gets_through() {
    let relay = Relay::new(&each_to("TO_A", "retry: 0"));
    relay.a.treat_only("2", Treatment::Refuse(429));
    relay.run_with(1..=4).exits(1);
    assert_eq!(relay.a.site.posts(), ["1", "2"]);

    // Those that wait for a server that is down do not wait for their turns too.
    let relay = Relay::new(&each_to("TO_A", "rate: 1/h"));
    relay.a.treat(|_| Treatment::Refuse(429));
    assert_eq!(relay.run_with(1..=4).exits(1).json()["unfinished"], 4);
    assert_eq!(relay.a.site.posts(), ["1"]);
}

#[test]
fn a_busy_server_holds_up_no_other() {
    let busy = Site::answering(|_| (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "280")]));
    let free = Site::answering(|_| "ok");
    let project = Project::with_flow(&format!(
        "steps: [{{for_each: ['{}', '{}'], concurrency: 1, retry: 0, on_error: continue, http: '{{{{ item }}}}'}}]",
        busy.url, free.url
    ));
    let _running = project.start();
    eventually("the other server is asked", || free.received().len() == 1);
}

#[test]
fn a_rate_holds_across_items_and_processes_and_takes_nothing_of_a_timeout() {
    let site = Site::answering(|_| "ok");
    for step in ["http: URL", "steps: [{http: URL}]"] {
        let step = step.replace("URL", &format!("'{}/{{{{ item }}}}'", site.url));
        let project = Project::with_flow(&format!("steps: [{{for_each: [1, 2, 3, 4], rate: 5/s, {step}}}]"));
        let began = Instant::now();
        for running in [project.start(), project.start(), project.start()] {
            running.wait().exits(0);
        }
        assert!(began.elapsed() >= Duration::from_millis(11 * 200), "{:?}", began.elapsed());
    }
    assert_eq!(site.received().len(), 24);

    let flow =
        "steps: [{for_each: [1, 2], concurrency: 2, rate: 1/4s, timeout: 3s, retry: 0, steps: [{set: 1}, {set: 2}]}]";
    Project::with_flow(flow).run().exits(0);
}

#[test]
fn a_run_that_is_stopped_while_it_waits_leaves_no_doubt_and_books_no_turn() {
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGKILL] {
        let relay = Relay::new(&each_to("TO_A", "id: a, rate: 1/h"));
        relay.source.list(1..=3);
        // The second run waits too, although it has sent nothing.
        for _ in 0..2 {
            let running = relay.project.spawn(&["flow", "run", "flow.yaml", "--allow-host", "127.0.0.1"]);
            eventually("it waits", || running.printed().stderr.contains("for its turn"));
            running.signal(signal);
            running.wait().never_says("in doubt");
            assert_eq!(relay.a.posts(), ["1"]);
        }
        relay.edit("1/h", "100/s");
        relay.recover();
        assert_eq!(relay.a.posts(), ["1", "2", "3"]);
    }
}

#[test]
fn what_is_not_sent_takes_no_turn() {
    for step in ["http: {url: TO_A, body: '{{ item.id }}'}", "steps: [{http: {url: TO_A, body: '{{ item.id }}'}}]"] {
        let relay = Relay::new(&format!("  - {{for_each: steps.fresh, rate: 1/h, {step}}}\n{}", each_to("TO_B", "")));
        relay.source.list(1..=3);
        relay.run_aloud(&["--dry-run"]).exits(0);
        relay.b.treat(|_| Treatment::Refuse(400));
        relay.run_with([1]).exits(1);
        relay.recover();
        assert_eq!((relay.a.posts().len(), relay.b.posts().len()), (1, 1));
    }
}

#[test]
fn flows_share_the_rate_of_a_subflow_and_a_timeout_around_it_ends_the_wait() {
    let blog = Blog::start();
    let project = blog.project("steps: [{flow: post.yaml}]");
    project.write("post.yaml", format!("steps: [{{rate: 1/h, http: {{url: '{}/posts', body: x}}}}]", blog.site.url));
    project.run().exits(0);
    project.write("flow.yaml", "name: other\nsteps: [{id: call, timeout: 200ms, flow: post.yaml}]");
    project.run().exits(1).says("timed out");
    assert_eq!(blog.posts().len(), 1);
}

#[test]
fn a_bad_rate_is_refused_with_its_line() {
    let check = |rate: &str| {
        Project::with_flow(&format!("steps:\n  - set: 1\n    rate: {rate}\n")).openclaw(&["flow", "run", "flow.yaml"])
    };
    for (rate, words) in [
        ("2", "is not a rate"),
        ("fast", "is not a rate"),
        ("2/x", "is not a rate"),
        ("-1/s", "is not a rate"),
        ("2/0s", "is not a rate"),
        ("NaN/s", "is not a rate"),
        ("0/s", "never run"),
        ("5000/s", "1000/s"),
        ("1/w", "1/d"),
        ("'{{ 2 }}/s'", "template"),
        ("[2]", "expected text"),
    ] {
        check(rate).exits(2).says(words).says("flow.yaml:3");
    }
    for rate in ["2/s", "30 / min", "0.5/second", "1/5s", "100/1h 30m", "1/d"] {
        check(rate).exits(0);
    }
}
