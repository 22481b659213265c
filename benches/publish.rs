//! `publish` against the real servers: `cargo bench --bench publish -- SITES [SERVICE…]`. Each gets 200 items through a
//! proxy that loses a fifth of the replies, with 50 kills, and then an edit of 20. Mastodon and GitHub are mocks.

mod support;

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value as Json, json};
use support::services::{Mock, noise};
use support::{Fate, Project, Relay, Server, Site};

const SERVICES: [&str; 8] = ["wordpress", "ghost", "bluesky", "matrix", "gitea", "ntfy", "mastodon", "github"];
const ITEMS: usize = 200;
const KILLS: usize = 50;
/// Every tenth item has an image, and is later edited.
const EVERY: usize = 10;

const FLOW: &str = r#"
steps:
  - { id: list, read: items.json }
  - { id: fresh, dedupe: { items: "{{ steps.list }}", key: id, watch: [title, text] } }
  - for_each: steps.fresh
    settle: 5s
    STEP
"#;
const PUBLISH: &str = r#"publish: { to: SERVICE, title: "{{ item.title }}", text: "{{ item.text }}", url: "{{ item.url }}", image: "{{ item.image }}", tags: "{{ item.tags }}" }"#;
const NOTIFY: &str = r#"notify: { via: ntfy, title: "{{ item.title }}", text: "{{ item.text }}" }"#;

const ALLOW_PASSWORDS: &str = "<?php add_filter('wp_is_application_passwords_available', '__return_true');";
const MAKE_PASSWORD: &str = "require 'wp-load.php'; echo WP_Application_Passwords::create_new_application_password(1, ['name' => 'openclaw'])[0];";

fn main() {
    let arguments = support::arguments();
    let Some((sites, chosen)) =
        arguments.split_first().filter(|(_, chosen)| chosen.iter().all(|it| SERVICES.contains(&&**it)))
    else {
        support::usage(&format!("publish SITES [{}]…", SERVICES.join("|")))
    };
    for service in SERVICES.into_iter().filter(|service| chosen.is_empty() || chosen.iter().any(|it| it == service)) {
        let step = if service == "ntfy" { NOTIFY.into() } else { PUBLISH.replace("SERVICE", service) };
        let project = Project::with_flow(&FLOW.replace("STEP", &step));
        if matches!(service, "mastodon" | "github") {
            let mock = Mock::start(service);
            let shown = |post: &Json| post["status"].as_str().or(post["body"].as_str()).unwrap().to_owned();
            let arrived = || {
                (
                    mock.posts().iter().map(shown).collect(),
                    (service == "mastodon").then(|| mock.account().uploads.len()),
                )
            };
            trial(service, &mock.set_up(project, service), &mock.relay, arrived);
        } else {
            let real = Real::start(Path::new(sites), service);
            let relay = Relay::to(&real.server.url);
            let project = real.variables.iter().fold(project, |project, (name, value)| project.env(name, value));
            let project = project.env(&format!("{}_URL", service.to_uppercase()), &relay.url);
            trial(service, &project, &relay, || (real.posts(), real.images()));
        }
    }
}

/// `arrived` gives the text of each post, and the number of images if the service takes any.
fn trial(service: &str, project: &Project, relay: &Relay, arrived: impl Fn() -> (Vec<String>, Option<usize>)) {
    let began = Instant::now();
    let images = Site::answering(|request| noise(64, 48, request.path[1..].parse().unwrap()));
    let list = |count: usize, edition: &str| {
        let item = |n: usize| {
            let is_special = n % EVERY == 5;
            // Every title is that of another item too.
            json!({
                "id": n, "title": format!("News & views {}", n / 2), "url": format!("https://town.example.com/{n}"),
                "text": format!("Größe of **item-{n}-{}**, for @editor.", if is_special { edition } else { "first" }),
                "image": is_special.then(|| format!("{}/{n}", images.url)), "tags": if is_special { vec!["harbour"] } else { vec![] },
            })
        };
        project.write("items.json", (0..count).map(item).collect::<Json>().to_string());
    };
    if service != "ntfy" {
        project.openclaw(&["doctor"]).says(&format!("{service}: signed in as"));
    }
    let requests_for = |count| {
        let before = relay.count();
        list(count, "first");
        project.run().exits(0);
        relay.count() - before
    };
    let (_, requests) = (requests_for(1), requests_for(2));

    let (mut losses, mut random) = (fastrand::Rng::with_seed(1), fastrand::Rng::with_seed(2));
    relay.treat(move |_| if losses.usize(..5) == 0 { Fate::LoseReply } else { Fate::Pass });
    list(ITEMS, "first");
    let mut kills = 0;
    while kills < KILLS {
        // Counting requests, and not time, spreads the kills over the work on any machine.
        let (last, mut running) = (relay.count() + random.usize(1..=4), project.start());
        while relay.count() < last && !running.has_ended() {
            std::thread::sleep(Duration::from_millis(1));
        }
        std::thread::sleep(Duration::from_millis(random.u64(..20)));
        match running.has_ended() {
            true => assert_ne!(running.wait().code, Some(0), "the items ran out after {kills} kills"),
            false => kills += usize::from(running.kill().code.is_none()),
        }
    }
    let finish = || {
        let is_finished = |_: &usize| {
            let output = project.run();
            assert!(service == "ntfy" || matches!(output.code, Some(0 | 1)), "{}", output.stderr);
            output.code == Some(0)
        };
        (1..=50).find(is_finished).unwrap_or_else(|| panic!("it does not finish: {}", project.run().stderr))
    };
    let runs = finish();
    let count = |posts: &[String], n: usize, edition: &str| {
        posts.iter().filter(|post| post.contains(&format!("item-{n}-{edition}"))).count()
    };
    let (posts, _) = arrived();
    let counts: Vec<usize> = (0..ITEMS).map(|n| count(&posts, n, "first")).collect();
    let (repeated, lost): (usize, _) =
        (counts.iter().map(|count| count.saturating_sub(1)).sum(), counts.iter().filter(|count| **count == 0).count());

    list(ITEMS, "second");
    finish();
    let (after, uploads) = arrived();
    let edited = (0..ITEMS).filter(|n| count(&after, *n, "second") == 1).count();
    let seen = relay.seen();
    println!(
        "{service}: {} posts, {repeated} repeated, {lost} lost, {edited} edited, {} images for {}; {kills} kills, {} of {} replies lost, \
         {runs} runs to finish, {requests} requests for a plain post, {} s",
        after.len(),
        uploads.map_or("no".into(), |uploads| uploads.to_string()),
        ITEMS / EVERY,
        seen.iter().filter(|(_, fate)| *fate == Fate::LoseReply).count(),
        seen.len(),
        began.elapsed().as_secs(),
    );
    assert_eq!((after.len(), repeated, lost, requests), (ITEMS, 0, 0, 1));
    assert_eq!(edited, if matches!(service, "bluesky" | "ntfy") { 0 } else { ITEMS / EVERY });
    // These two cannot be asked for an upload, and show none that no post names.
    assert!(matches!(service, "matrix" | "mastodon") || uploads.is_none_or(|uploads| uploads == ITEMS / EVERY));
    project.openclaw(&["doctor"]).says("none needs a person");
}

/// A real server, read without the proxy and without the code on trial.
struct Real {
    service: &'static str,
    server: Server,
    variables: HashMap<String, String>,
}

impl Real {
    fn start(sites: &Path, service: &'static str) -> Self {
        let server = Server::start(&sites.join(service));
        let mut lines = std::fs::read_to_string(server.dir().join("env")).unwrap_or_default() + "NTFY_TOPIC=town\n";
        if service == "wordpress" {
            // WordPress offers application passwords only over HTTPS, unless it is told otherwise.
            let www = server.dir().join("www");
            std::fs::write(www.join("wp-content/mu-plugins/passwords.php"), ALLOW_PASSWORDS).unwrap();
            let password = output_of(Command::new("php").args(["-r", MAKE_PASSWORD]).current_dir(www));
            lines += &format!("WORDPRESS_USER=editor\nWORDPRESS_PASSWORD={password}");
        }
        let variables = lines
            .lines()
            .filter_map(|line| line.split_once('='))
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        Self { service, server, variables }
    }

    fn text_at(&self, path: &str) -> String {
        let mut curl = Command::new("curl");
        curl.args(["-fsS", "--noproxy", "*", &format!("{}{path}", self.server.url)]);
        if let Some(token) = self.variables.get(&format!("{}_TOKEN", self.service.to_uppercase())) {
            curl.args(["--oauth2-bearer", token]);
        }
        output_of(&mut curl)
    }

    fn get(&self, path: &str) -> Json {
        serde_json::from_str(&self.text_at(path)).unwrap()
    }

    /// The text at `pointer` in each entry of a list that comes in pages.
    fn pages(&self, pointer: &str, page: impl Fn(usize) -> String) -> Vec<String> {
        let pages = (0..).map(|number| self.get(&page(number))).take_while(|page| *page != json!([]));
        pages.flat_map(|page| texts(&page, pointer)).collect()
    }

    fn posts(&self) -> Vec<String> {
        match self.service {
            "wordpress" => self.pages("/content/rendered", |page| {
                format!("?rest_route=/wp/v2/posts&orderby=id&per_page=100&offset={}", page * 100)
            }),
            "gitea" => self.pages("/body", |page| {
                format!("api/v1/repos/editor/posts/issues?state=all&limit=50&page={}", page + 1)
            }),
            "ntfy" => self.text_at("town/json?poll=1&since=all").lines().map(Into::into).collect(),
            "ghost" => {
                let db = rusqlite::Connection::open(self.server.dir().join("content/data/ghost.db")).unwrap();
                let mut select = db.prepare("SELECT html FROM posts WHERE type = 'post'").unwrap();
                select.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
            }
            "bluesky" => {
                let list =
                    "xrpc/com.atproto.repo.listRecords?repo=the-editor.test&collection=app.bsky.feed.post&limit=100";
                let next = |page: &Json| Some(self.get(&format!("{list}&cursor={}", page["cursor"].as_str()?)));
                std::iter::successors(Some(self.get(list)), next)
                    .flat_map(|page| texts(&page["records"], "/value/text"))
                    .collect()
            }
            _ => {
                let room = self.get(&format!(
                    "_matrix/client/v3/rooms/{}/messages?dir=f&limit=1000",
                    self.variables["MATRIX_ROOM"]
                ));
                let mut posts = HashMap::new();
                for event in room["chunk"].as_array().unwrap().iter().filter(|event| event["type"] == "m.room.message")
                {
                    let content = &event["content"];
                    let post = content["m.relates_to"].get("event_id").unwrap_or(&event["event_id"]);
                    posts.insert(post.to_string(), content.get("m.new_content").unwrap_or(content)["body"].to_string());
                }
                posts.into_values().collect()
            }
        }
    }

    fn images(&self) -> Option<usize> {
        let (folder, names) = match self.service {
            "wordpress" => ("www/wp-content/uploads", "*"),
            // Beside each image, Ghost keeps its original.
            "ghost" => ("content/images", "*_o*.png"),
            "bluesky" => ("blobs", "baf*"),
            "matrix" => ("media/local_content", "*"),
            _ => return None,
        };
        let mut find = Command::new("find");
        Some(output_of(find.arg(self.server.dir().join(folder)).args(["-type", "f", "-name", names])).lines().count())
    }
}

fn texts(entries: &Json, pointer: &str) -> Vec<String> {
    entries.as_array().unwrap().iter().map(|entry| entry.pointer(pointer).unwrap().to_string()).collect()
}

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
