//! The `http` step.

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use super::*;

#[test]
fn a_get_gives_status_headers_text_and_json() {
    let site = Site::answering(|_| ([("x-total", "2")], axum::Json(json!({ "a": [1] }))));
    let answer = output(&site, "http: { url: 'SITE/p?z=1', query: { q: a&b c, n: 1.10, tag: [x, y] } }");
    assert_eq!(site.received()[0].query, "z=1&q=a%26b+c&n=1.10&tag=x&tag=y");
    assert_eq!((&answer["status"], &answer["headers"]["x-total"]), (&json!(200), &json!("2")));
    assert_eq!((&answer["text"], &answer["json"]), (&json!(r#"{"a":[1]}"#), &json!({ "a": [1] })));
}

#[test]
fn each_kind_of_body_arrives_with_its_type() {
    for (options, method, content_type, body) in [
        ("json: { code: '00417' }", "POST", "application/json", r#"{"code":"00417"}"#),
        ("method: put, form: { a: 1 2, b: [é, 007] }", "PUT", "application/x-www-form", "a=1+2&b=%C3%A9&b=007"),
        ("body: '<a/>', headers: { Content-Type: text/xml }", "POST", "text/xml", "<a/>"),
        ("body: { file: prices.csv }", "POST", "text/csv", "a,b"),
        ("multipart: { n: 1, up: { file: prices.csv } }", "POST", "multipart/form-data; b", "filename=\"prices.csv\""),
    ] {
        let site = Site::answering(|_| "ok");
        let project = project(&site, &format!("http: {{ url: 'SITE', {options} }}"));
        project.write("prices.csv", "a,b");
        project.outputs();
        let request = &site.received()[0];
        assert_eq!(request.method, method);
        assert!(request.header("content-type").unwrap().starts_with(content_type), "{request:?}");
        assert!(request.text().contains(body), "{request:?}");
    }
}

#[test]
fn compressed_bodies_are_unpacked_and_empty_ones_are_fine() {
    let site = Site::answering(|request| {
        let body = match request.query.as_str() {
            _ if request.path == "/empty" => Vec::new(),
            "gzip" => gzip(b"tide"),
            "deflate" => b"\x78\x01\x01\x04\x00\xfb\xfftide\x04\x3c\x01\xa7".to_vec(),
            "br" => b"\x8b\x01\x80tide\x03".to_vec(),
            _ => b"\x28\xb5\x2f\xfd\x20\x04\x21\x00\x00tide".to_vec(),
        };
        ([("content-encoding", request.query.clone())], body)
    });
    for coding in ["gzip", "deflate", "br", "zstd"] {
        assert_eq!(output(&site, &format!("http: 'SITE/?{coding}'"))["text"], "tide");
    }
    for options in ["url: 'SITE/?gzip', method: HEAD", "url: 'SITE/empty?gzip', method: POST"] {
        assert_eq!(output(&site, &format!("http: {{ {options} }}"))["text"], "");
    }
}

#[test]
fn mistakes_are_refused_before_anything_is_sent() {
    let site = Site::answering(|_| "ok");
    project(&site, "http: { url: 'SITE', method: PSOT }").run().exits(2).says("did you mean `POST`");
    project(&site, "http: { url: 'SITE', json: 1, body: x }").run().exits(2).says("one body");
    project(&site, "http: shop.test/api").run().exits(2).says("http://");
    failure(&site, "http: { url: 'SITE', body: { file: gone.txt } }").says("gone.txt");
    failure(&site, r#"http: { url: 'SITE', json: 1, headers: { A: "x\r\nB: y" } }"#).says("line break");
    assert!(site.received().is_empty());
}

#[test]
fn a_post_is_not_done_only_when_that_is_certain() {
    let site = Site::answering(|request| match request.path.as_str() {
        "/form" => redirect(303, "/404"),
        "/api" => redirect(301, "/api/"),
        "/api/" => status(200, "a list"),
        path => status(path[1..].parse().unwrap(), "because"),
    });
    for (path, exit) in [("400", 1), ("429", 1), ("503", 3), ("500", 3), ("504", 3), ("form", 3), ("api", 3)] {
        project(&site, &format!("retry: 0, http: {{ url: 'SITE/{path}', json: 1 }}")).run().exits(exit);
    }
    assert_eq!(output(&site, "http: { url: 'SITE/409', json: 1, expect: 409 }")["text"], "because");
    assert_eq!(output(&site, "http: { url: 'SITE/form', json: 1, expect: [303] }")["headers"]["location"], "/404");
}

#[test]
fn a_lost_reply_is_doubt_and_is_never_sent_again() {
    static POSTS: AtomicUsize = AtomicUsize::new(0);
    let url = raw_server(|_| _ = POSTS.fetch_add(1, SeqCst));
    Project::with_flow(&flow(&format!("retry: 3, http: {{ url: '{url}', json: 1 }}"))).run().exits(3);
    assert_eq!(POSTS.load(SeqCst), 1);
}

#[test]
fn a_server_that_drops_used_connections_puts_no_post_in_doubt() {
    let url = raw_server(|mut stream| {
        stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok").unwrap();
        let _ = stream.read(&mut [0; 1]);
    });
    let steps = format!("steps:\n  - http: {url}\n  - for_each: range(5)\n    http: {{ url: '{url}', method: POST }}");
    Project::with_flow(&steps).run().exits(0);
}

#[test]
fn credentials_follow_a_redirect_within_a_site_and_no_further() {
    let other = Site::answering(|_| "there");
    let away = other.url.clone();
    let site = Site::answering(move |request| match request.path.as_str() {
        "/" => status(302, [("location", "/next"), ("set-cookie", "sid=1; Path=/")]),
        _ => redirect(307, &away),
    });
    let headers = "headers: { X-Shop-Key: '{{ secrets.KEY }}', Authorization: Bearer abcdefgh }";
    for kind in ["http", "fetch"] {
        project(&site, &format!("{kind}: {{ url: 'SITE', {headers} }}")).env("KEY", "kiwi-4711").outputs();
        let (within, beyond) = (site.received().pop().unwrap(), other.received().pop().unwrap());
        for name in ["x-shop-key", "authorization", "cookie"] {
            assert!(within.header(name).is_some() && beyond.header(name).is_none(), "{kind} {name}");
        }
    }
    let post = project(&site, "http: { url: 'SITE/next', json: '{{ secrets.KEY }}' }").env("KEY", "kiwi-4711");
    post.run().exits(3).says("not sent to another site");
    assert!(other.posts().is_empty());
}

#[test]
fn cookies_and_credentials_are_hidden_while_the_data_stays_true() {
    let site = Site::answering(|request| match request.path.as_str() {
        "/login" => status(200, [("set-cookie", "sid=plum-77123; HttpOnly")]),
        _ => status(400, format!("{:?}", request.headers)),
    });
    let steps = "steps:
  - { id: login, http: SITE/login }
  - http:
      url: SITE/me
      auth: { username: kim, password: pear-12345 }
      headers: { Cookie: \"{{ steps.login.headers['set-cookie'].split(';')[0] }}\" }";
    let project = Project::with_flow(&steps.replace("SITE", &site.url));
    let run = project.run().exits(1).says("400").never_says("plum-77123").never_says("a2ltOnBlYXItMTIzNDU");
    project
        .openclaw(&["runs", "show", run.json()["run"].as_str().unwrap(), "--json"])
        .exits(0)
        .never_says("plum-77123");
    assert_eq!(site.received()[1].header("cookie"), Some("sid=plum-77123"));
    assert_eq!(site.received()[1].header("authorization"), Some("Basic a2ltOnBlYXItMTIzNDU="));
}

#[test]
fn a_download_replaces_its_file_only_when_it_is_whole() {
    let site = Site::answering(|_| vec![0_u8, 255, 7]);
    let project = project(&site, "http: { url: 'SITE', save_to: out/a.bin }");
    assert!(project.outputs()["it"]["path"].as_str().unwrap().ends_with("out/a.bin"));

    let cut = raw_server(|mut stream| stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nab").unwrap());
    project.write("flow.yaml", flow(&format!("retry: 0, http: {{ url: '{cut}', save_to: out/a.bin }}")));
    project.run().exits(1).says("cut off");
    assert_eq!(std::fs::read(project.path("out/a.bin")).unwrap(), [0, 255, 7]);
    assert_eq!(std::fs::read_dir(project.path("out")).unwrap().count(), 1);
}

#[test]
fn a_download_waits_for_the_checks_above_it_and_a_read_waits_for_the_download() {
    let site = Site::answering(|_| "new");
    let project = Project::with_flow(&format!(
        "inputs: {{ wanted: new }}
steps:
  - {{ id: state, http: '{0}/state' }}
  - assert: steps.state.text == inputs.wanted
  - http: {{ url: '{0}/file', save_to: a.txt }}
  - {{ id: saved, read: a.txt }}
outputs: {{ saved: '{{{{ steps.saved }}}}' }}",
        site.url
    ));
    let run = |flags: &[&str]| {
        project.openclaw(&[&["flow", "run", "flow.yaml", "--allow-host", "127.0.0.1"], flags].concat())
    };
    run(&["-i", "wanted=other"]).exits(1).says("assert");
    run(&["--dry-run"]).exits(0).says("save_to");
    assert!(paths(&site) == ["/state", "/state"] && !project.path("a.txt").exists());
    assert_eq!(project.outputs()["saved"], "new");
}

#[test]
fn a_check_may_name_the_download_below_it() {
    let site = Site::answering(|_| "new");
    let steps =
        format!("[assert: steps.it.status == 200, {{ id: it, http: {{ url: '{}', save_to: a.txt }} }}]", site.url);
    Project::with_flow(&format!("steps: {steps}")).run().exits(0);
}

#[test]
fn a_download_keeps_the_link_to_its_file_and_its_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let site = Site::answering(|_| "new");
    let project = project(&site, "http: { url: 'SITE', save_to: link }");
    project.write("file", "old");
    std::fs::set_permissions(project.path("file"), PermissionsExt::from_mode(0o600)).unwrap();
    symlink("file", project.path("link")).unwrap();
    project.run().exits(0);
    let mode = project.path("file").metadata().unwrap().permissions().mode();
    assert_eq!((project.read("file").as_str(), mode & 0o777), ("new", 0o600));
}

#[test]
fn a_range_is_asked_for_without_compression() {
    let site = Site::answering(|_| status(206, "ab"));
    output(&site, "http: { url: 'SITE', headers: { Range: bytes=0-1 } }");
    assert_eq!(site.received()[0].header("accept-encoding"), Some("identity"));
}
