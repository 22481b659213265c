//! Large jobs, each at a tenth of its size and in full. Time may grow about ten times, and no more.

use std::fmt::Write;

use axum::response::Html;
use serde_json::json;

use crate::mcp::Client;
use crate::support::{Project, Site};
use crate::timing::{self, Sample};

type Job = fn(usize) -> Sample;

const JOBS: [(&str, usize, Job); 13] = [
    ("steps in one file", 10_000, steps),
    ("items in a loop", 100_000, items),
    ("finished items to resume past", 100_000, |size| timing::summarize((0..3).map(|_| resume(size)).collect())),
    ("keys known, `dedupe` of a list as long", 1_000_000, dedupe_all),
    ("keys known, `dedupe` of 1,000", 1_000_000, dedupe_few),
    ("pages crawled", 10_000, crawl),
    ("MB of CSV read and written", 50, csv),
    ("rows of a workbook read and written", 200_000, workbook),
    ("feeds in a list, of 20 articles each", 500, feeds),
    ("elements in a snapshot", 20_000, snapshot),
    ("runs, `runs list`", 100_000, |size| list(size, &[])),
    ("runs, `runs list --json` of all", 100_000, |size| list(size, &["--json"])),
    ("flow calls over MCP", 1000, mcp),
];

pub fn grow() {
    println!("\n| Job | A tenth: ms (MiB) | In full: ms (MiB) | Time grows |\n|---|---|---|---|");
    let only = std::env::var("JOB").unwrap_or_default();
    for (name, size, job) in JOBS.into_iter().filter(|(name, _, _)| name.contains(&only)) {
        let (small, large) = (job(size / 10), job(size));
        println!(
            "| {size} {name} | {:.0} ({:.0}) | {:.0} ({:.0}) | {:.1}x |",
            small.ms,
            small.mib,
            large.ms,
            large.mib,
            large.ms / small.ms
        );
    }
}

fn run(project: &Project) -> Sample {
    timing::once(&project.command(&["flow", "run", "flow.yaml", "--allow-host", "127.0.0.1", "--no-cache"]))
}

fn repeatedly(project: &Project) -> Sample {
    timing::median(3, || run(project))
}

fn steps(size: usize) -> Sample {
    let steps: String =
        (1..size).map(|n| format!("\n  - {{id: s{n}, set: '{{{{ steps.s{} + 1 }}}}'}}", n / 2)).collect();
    repeatedly(&Project::with_flow(&format!("steps:\n  - {{id: s0, set: 0}}{steps}")))
}

fn looping(size: usize) -> String {
    format!(
        "steps:\n  - {{id: all, for_each: range({size}), set: {{n: '{{{{ item }}}}', text: 'item {{{{ item }}}}'}}}}\n  - assert: steps.all | length == {size}"
    )
}

fn items(size: usize) -> Sample {
    repeatedly(&Project::with_flow(&looping(size)))
}

fn resume(size: usize) -> Sample {
    let project = Project::with_flow(&format!("{} and false", looping(size)));
    project.run().exits(1);
    project.write("flow.yaml", looping(size));
    timing::once(&project.command(&["runs", "resume", &project.last_run()]))
}

/// A flow that has seen `size` keys, and now lists `listed` of them and ten new ones.
fn dedupe(size: usize, listed: usize) -> Sample {
    let project = Project::with_flow(
        "steps:\n  - {id: keys, read: keys.json}\n  - {id: fresh, dedupe: {items: '{{ steps.keys }}', first_run: none}}\n  - assert: steps.fresh | length in [0, 10]",
    );
    let list = |keys: std::ops::Range<usize>| {
        project.write("keys.json", json!(keys.map(|n| format!("https://a.test/{n}")).collect::<Vec<_>>()).to_string())
    };
    list(0..size);
    run(&project);
    list(size - listed..size + 10);
    run(&project)
}

fn dedupe_all(size: usize) -> Sample {
    dedupe(size, size)
}

fn dedupe_few(size: usize) -> Sample {
    dedupe(size, 990)
}

fn crawl(size: usize) -> Sample {
    let text = "<p>The harbour master walks the quay each morning, and notes which boats have come in overnight.</p>"
        .repeat(40);
    let site = Site::answering(move |request| {
        let page: usize = request.path[1..].parse().unwrap_or(0);
        let links: String = (page * 8 + 1..=page * 8 + 8)
            .filter(|next| *next < size)
            .map(|next| format!("<a href=/{next}>next</a>"))
            .collect();
        Html(format!("<title>Page {page}</title><nav>{links}</nav><article>{text}</article>"))
    });
    let steps = format!(
        "{{id: all, crawl: {{url: '{}/0', max_pages: {size}, max_depth: 9, pace: 0s}}}}, {{assert: steps.all | length == {size}}}",
        site.url
    );
    repeatedly(&Project::with_flow(&format!("steps: [{steps}]")))
}

fn csv(megabytes: usize) -> Sample {
    let project = Project::with_flow(
        "steps:\n  - {id: rows, read: in.csv}\n  - write: {path: out.csv, data: \"{{ steps.rows | selectattr('town', 'ne', 'Town 7') | list }}\"}",
    );
    let mut text = "id,name,town,price,note\n".to_owned();
    for n in (0..).take_while(|n| n * 100 < megabytes * 1_000_000) {
        writeln!(
            text,
            "{n:08},Product {n:08},Town {},{:07}.99,\"In stock, ships within two working days, by post\"",
            n % 10,
            n % 997
        )
        .unwrap();
    }
    project.write("in.csv", text);
    repeatedly(&project)
}

fn workbook(size: usize) -> Sample {
    let project =
        Project::with_flow("steps: [{id: rows, read: in.json}, {write: {path: in.xlsx, data: '{{ steps.rows }}'}}]");
    let row = |n: usize| json!({"id": n, "name": format!("Product {n}"), "price": n as f64 / 8.0, "due": "2027-01-04"});
    project.write("in.json", json!((0..size).map(row).collect::<Vec<_>>()).to_string());
    run(&project);
    project
        .write("flow.yaml", "steps: [{id: rows, read: in.xlsx}, {write: {path: out.xlsx, data: '{{ steps.rows }}'}}]");
    repeatedly(&project)
}

fn feeds(size: usize) -> Sample {
    let text =
        "<p>The harbour master walks the quay, and notes <a href=/boats>which boats</a> have come in.</p>".repeat(30);
    let site = Site::answering(move |request| {
        let item =
            |n| format!("<item><link>{}/{n}</link><description><![CDATA[{text}]]></description></item>", request.path);
        format!("<rss><channel>{}</channel></rss>", (0..20).map(item).collect::<String>())
    });
    let urls = json!((0..size).map(|n| format!("{}/{n}", site.url)).collect::<Vec<_>>());
    let check = format!("steps.all.entries | length == {}", size * 20);
    repeatedly(&Project::with_flow(&format!("steps: [{{id: all, feed: {urls}}}, {{assert: {check}}}]")))
}

fn snapshot(size: usize) -> Sample {
    let rows: String = (0..size / 4)
        .map(|n| format!("<li><a href=/{n}>Item {n}</a><span>in stock</span><button>Buy {n}</button></li>"))
        .collect();
    let site = Site::answering(move |_| Html(format!("<title>Shop</title><ul>{rows}</ul>")));
    repeatedly(&Project::with_flow(&format!(
        "steps: [{{browser: {{steps: [{{open: '{}'}}, {{snapshot: {{}}}}]}}}}]",
        site.url
    )))
}

fn list(size: usize, flags: &[&str]) -> Sample {
    let project = Project::new();
    project.invent_runs(size as u32, 100);
    timing::median(3, || timing::once(&project.command(&[&["runs", "list"], flags].concat())))
}

fn mcp(size: usize) -> Sample {
    let (project, mut mib) = (Project::with_flow("steps: [{set: 1}]"), 0.0);
    let ms = timing::ms(|| {
        let mut client = Client::start(&project);
        (0..size).for_each(|_| client.call("flow", json!({})));
        mib = client.peak_mib();
    });
    Sample { ms, mib, ..Sample::default() }
}
