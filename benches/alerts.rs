//! Alerts on a real ntfy: `cargo bench --bench alerts -- NTFY_SCRIPT`. How soon each arrives, how many messages twenty
//! failures give, and whether the buttons work when they are pressed as the app does it.

mod support;

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value as Json;
use support::{Project, Server, Site, eventually};

/// Long enough for any message that should not come.
const QUIET: Duration = Duration::from_secs(4);

/// A subscriber to one topic, and a project that sends its alerts there.
struct Phone {
    url: String,
    project: Project,
    read: usize,
}

fn curl(arguments: &[&str]) -> String {
    let output = Command::new("curl").args(["--silent", "--fail", "--noproxy", "*"]).args(arguments).output().unwrap();
    assert!(output.status.success(), "curl {arguments:?} failed");
    String::from_utf8(output.stdout).unwrap()
}

impl Phone {
    fn new(ntfy: &Server, topic: &str) -> Self {
        let project = Project::new().env("OPENCLAW_ALERTS", "ntfy").env("NTFY_URL", &ntfy.url).env("NTFY_TOPIC", topic);
        Self { url: format!("{}{topic}/json?poll=1&since=all", ntfy.url), project, read: 0 }
    }

    fn unread(&self) -> Vec<Json> {
        curl(&[&self.url]).lines().skip(self.read).map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Waits for the next message, and reports how long after `cause` it came, and how many followed.
    fn report(&mut self, what: &str, cause: Instant) -> Json {
        while self.unread().is_empty() {
            assert!(cause.elapsed() < Duration::from_secs(60), "nothing came for: {what}");
            std::thread::sleep(Duration::from_millis(50));
        }
        let took = cause.elapsed().as_secs_f64();
        std::thread::sleep(QUIET);
        let mut messages = self.unread();
        self.read += messages.len();
        println!(
            "{what}: {} message(s), the first after {took:.2} s (target: 1, within 3 s): {}",
            messages.len(),
            messages[0]["title"]
        );
        messages.remove(0)
    }
}

fn press(message: &Json, label: &str) {
    let button = message["actions"].as_array().unwrap().iter().find(|button| button["label"] == label).unwrap();
    assert!(button["action"] == "http" && button["headers"].is_null());
    let field = |name: &str| button[name].as_str().unwrap();
    curl(&["--request", field("method"), "--data", field("body"), field("url")]);
}

fn main() {
    let [script] = &support::arguments()[..] else { support::usage("alerts NTFY_SCRIPT") };
    let ntfy = Server::start(Path::new(script));
    with_a_server(&mut Phone::new(&ntfy, "served"));
    under_cron(&mut Phone::new(&ntfy, "cron"));
}

fn with_a_server(phone: &mut Phone) {
    let blog = Site::answering(|_| "ok");
    let asking = format!("steps: [{{approve: {{message: Post it}}}}, {{http: {{url: {}, body: Tides}}}}]", blog.url);
    phone.project.write("asks.yaml", &asking);
    (0..20).for_each(|number| phone.project.write(&format!("f{number}.yaml"), "steps: [{assert: 1 == 2}]"));
    let server = phone.project.serve(&[]);

    let began = Instant::now();
    (0..20).for_each(|number| drop(server.start(&format!("f{number}"))));
    phone.report("serve, 20 flows fail", began);
    let began = Instant::now();
    phone.project.write("f0.yaml", "steps: [");
    phone.report("serve, a bad edit", began);
    let began = Instant::now();
    server.start("asks");
    let question = phone.report("serve, an approval", began);

    let began = Instant::now();
    ["Approve", "Approve", "Reject"].iter().for_each(|label| press(&question, label));
    eventually("the post arrives", || !blog.posts().is_empty());
    println!("serve, from the press to the post: {:.2} s", began.elapsed().as_secs_f64());
    phone.report("serve, the approval is answered", began);
    assert_eq!(blog.posts(), ["Tides"]);
}

fn under_cron(phone: &mut Phone) {
    let blog = Site::answering(|_| axum::http::StatusCode::INTERNAL_SERVER_ERROR);
    (0..20).for_each(|number| phone.project.write(&format!("f{number}.yaml"), "steps: [{assert: 1 == 2}]"));
    let began = Instant::now();
    let start = |number| phone.project.spawn(&["flow", "run", &format!("f{number}.yaml")]);
    let processes: Vec<_> = (0..20).map(start).collect();
    phone.report("cron, 20 processes fail", began);
    processes.into_iter().for_each(|process| drop(process.wait().exits(1)));

    phone
        .project
        .write("flow.yaml", format!("steps: [{{id: hi, once: today, http: {{url: {}, body: hi}}}}]", blog.url));
    let began = Instant::now();
    phone.project.run().exits(3);
    press(&phone.report("cron, a doubt", began), "It happened");
    let began = Instant::now();
    phone.project.run().exits(0);
    phone.report("cron, the next run takes the answer", began);
    assert_eq!(blog.posts(), ["hi"]);
}
