//! Mocks of the services that `publish` posts to. Each treats a repeat as the real one does.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use axum::body::Bytes;
use axum::http::StatusCode;
use parking_lot::{Mutex, MutexGuard};
use regex::Regex;
use serde_json::{Value as Json, json};
use unicode_segmentation::UnicodeSegmentation;

use super::{Project, Received, Relay, Site};

pub const SECRET: &str = "0123456789abcdef0123";
const NOT_FOUND: (u16, Json) = (404, Json::Null);

#[derive(Default)]
pub struct Account {
    /// The fields that each post was sent with, as edits have left them, and `id`, `url` and `created_at`.
    pub posts: Vec<Json>,
    /// The request with which each image came.
    pub uploads: Vec<Received>,
    pub edits: usize,
    /// The post that each idempotency key has made.
    pub keys: HashMap<String, usize>,
    /// Only the access token with this number works.
    pub session: usize,
    pub sign_ins: usize,
    /// Every request gets this answer.
    pub refusal: Option<(u16, Json)>,
}

pub struct Mock {
    pub service: &'static str,
    _site: Site,
    /// The way to it.
    pub relay: Relay,
    account: Arc<Mutex<Account>>,
}

impl Mock {
    pub fn start(service: &'static str) -> Self {
        let account = Arc::new(Mutex::new(Account::default()));
        let shared = account.clone();
        let site = Site::answering(move |request| {
            let account = &mut *shared.lock();
            let path: Vec<&str> = request.path.trim_matches('/').split('/').collect();
            let (status, answer) = account.refusal.clone().unwrap_or_else(|| match service {
                "wordpress" => account.wordpress(request),
                "ghost" => account.ghost(request, &path),
                "bluesky" => account.bluesky(request, &path),
                "mastodon" => account.mastodon(request, &path),
                "matrix" => account.matrix(request, &path),
                _ => account.issues(request, path.strip_prefix(&["api", "v1"]).unwrap_or(&path)),
            });
            let media_type = if request.path.ends_with(".png") { "image/png" } else { "application/json" };
            (StatusCode::from_u16(status).unwrap(), [("content-type", media_type)], answer.to_string())
        });
        Self { service, relay: Relay::to(&site.url), _site: site, account }
    }

    pub fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock()
    }

    pub fn posts(&self) -> Vec<Json> {
        self.account().posts.clone()
    }

    /// `project` with the variables that make this the destination `name`.
    pub fn set_up(&self, project: Project, name: &str) -> Project {
        let key = format!("1234:{SECRET}");
        let own: &[(&str, &str)] = match self.service {
            "wordpress" => &[("USER", "editor"), ("PASSWORD", SECRET)],
            "ghost" => &[("ADMIN_KEY", &key)],
            "bluesky" => &[("HANDLE", "editor.test"), ("PASSWORD", SECRET)],
            "mastodon" => &[("TOKEN", SECRET)],
            "matrix" => &[("TOKEN", SECRET), ("ROOM", "!room:matrix.test")],
            _ => &[("TOKEN", SECRET), ("REPO", "editor/posts")],
        };
        let variables = own.iter().copied().chain([("URL", self.relay.url.as_str())]);
        variables
            .fold(project, |project, (ending, value)| project.env(&format!("{}_{ending}", name.to_uppercase()), value))
    }
}

pub fn parameter(request: &Received, name: &str) -> Option<String> {
    url::form_urlencoded::parse(request.query.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value.into())
}

fn number(request: &Received, name: &str) -> Option<usize> {
    parameter(request, name)?.parse().ok()
}

impl Account {
    fn add(&mut self, mut post: Json) -> Json {
        let id = self.posts.len() + 1;
        post["id"] = id.to_string().into();
        post["created_at"] = jiff::Timestamp::now().to_string().into();
        ["url", "link", "html_url"]
            .into_iter()
            .for_each(|name| post[name] = format!("https://service.example/{id}").into());
        (post["number"], post["event_id"]) = (id.into(), id.to_string().into());
        self.posts.push(post.clone());
        post
    }

    /// As [`Account::add`], unless the key has made a post.
    fn add_once(&mut self, key: &str, post: Json) -> Json {
        if !self.keys.contains_key(key) {
            self.keys.insert(key.to_owned(), self.posts.len());
            self.add(post);
        }
        self.posts[self.keys[key]].clone()
    }

    fn edit(&mut self, id: &str, fields: &Json) -> (u16, Json) {
        let Some(post) = self.posts.iter_mut().find(|post| post["id"] == id) else { return NOT_FOUND };
        post.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.edits += 1;
        (200, post.clone())
    }

    fn upload(&mut self, request: &Received) -> usize {
        self.uploads.push(request.clone());
        self.uploads.len()
    }

    /// Newest first, from `skipped` on.
    fn newest(&self, skipped: usize, most: usize) -> Vec<Json> {
        self.posts.iter().rev().skip(skipped).take(most).cloned().collect()
    }

    fn page(&self, request: &Received, size: usize) -> Vec<Json> {
        self.newest((number(request, "page").unwrap_or(1) - 1) * size, size)
    }

    fn wordpress(&mut self, request: &Received) -> (u16, Json) {
        let route = parameter(request, "rest_route").unwrap_or_default();
        match (request.method.as_str(), &route.split('/').skip(3).collect::<Vec<_>>()[..]) {
            ("GET", ["users", "me"]) => (200, json!({"username": "editor", "capabilities": {"edit_posts": true}})),
            ("POST", ["posts"]) => (201, self.add(request.json())),
            ("POST", ["posts", id]) => self.edit(id, &request.json()),
            ("GET", ["posts"]) => {
                let shown =
                    |post: &Json| json!({"id": post["id"], "link": post["link"], "content": {"raw": post["content"]}});
                (200, self.page(request, 20).iter().map(shown).collect())
            }
            ("POST", ["tags"]) => (400, json!({"code": "term_exists", "data": {"term_id": 7}})),
            ("POST", ["categories"]) => (201, json!({"id": 8})),
            ("POST", ["media"]) => (201, json!({"id": self.upload(request)})),
            ("POST", ["media", id]) => (200, json!({"id": id})),
            ("GET", ["media"]) => {
                let is_it = |upload: &Received| parameter(upload, "slug") == parameter(request, "slug");
                (200, self.uploads.iter().position(is_it).iter().map(|index| json!({"id": index + 1})).collect())
            }
            _ => NOT_FOUND,
        }
    }

    fn ghost(&mut self, request: &Received, path: &[&str]) -> (u16, Json) {
        let listed = |(status, post): (u16, Json)| (status, json!({"posts": [post]}));
        match (request.method.as_str(), path.strip_prefix(&["ghost", "api", "admin"]).unwrap_or(path)) {
            ("GET", ["site"]) => (200, json!({"site": {"title": "Town", "url": "https://service.example/"}})),
            ("POST", ["posts"]) => listed((201, self.add(request.json()["posts"][0].take()))),
            ("GET", ["posts"]) => (200, json!({"posts": self.newest(0, 50)})),
            ("GET", ["posts", _]) => listed((200, json!({"updated_at": self.edits}))),
            ("PUT", ["posts", id]) if request.json()["posts"][0]["updated_at"] == self.edits => {
                listed(self.edit(id, &request.json()["posts"][0]))
            }
            ("POST", ["images", "upload"]) => (201, json!({"images": [{"url": self.upload(request).to_string()}]})),
            ("HEAD", ["content", "images", _, _, name])
                if self.uploads.iter().any(|upload| upload.text().contains(name)) =>
            {
                (200, Json::Null)
            }
            _ => NOT_FOUND,
        }
    }

    fn bluesky(&mut self, request: &Received, path: &[&str]) -> (u16, Json) {
        let token = |kind: &str, session: usize| format!("{kind}-token-of-session-{session}");
        let has =
            |kind: &str| request.header("authorization") == Some(&format!("Bearer {}", token(kind, self.session)));
        let uri = |key: &str| json!({"uri": format!("at://did:plc:editor/app.bsky.feed.post/{key}")});
        match path[path.len() - 1].rsplit('.').next().unwrap() {
            name @ ("createSession" | "refreshSession") => {
                self.sign_ins += usize::from(name == "createSession");
                self.session += 1;
                let (access, refresh) = (token("access", self.session), token("refresh", self.session));
                (
                    200,
                    json!({"did": "did:plc:editor", "handle": "editor.test", "accessJwt": access, "refreshJwt": refresh}),
                )
            }
            "getRecord" => match parameter(request, "rkey").filter(|key| self.keys.contains_key(key)) {
                Some(key) => (200, uri(&key)),
                None => (400, json!({"error": "RecordNotFound"})),
            },
            _ if !has("access") => (400, json!({"error": "ExpiredToken", "message": "Token has expired"})),
            "uploadBlob" => {
                let blob = json!({"mimeType": request.header("content-type"), "size": request.body.len()});
                if self.uploads.iter().all(|upload| upload.body != request.body) {
                    self.upload(request);
                }
                (200, json!({"blob": blob}))
            }
            "putRecord" => match request.json()["rkey"].as_str().unwrap() {
                key if self.keys.contains_key(key) => (400, json!({"error": "InvalidSwap"})),
                key => {
                    self.add_once(key, request.json()["record"].take());
                    (200, uri(key))
                }
            },
            _ => NOT_FOUND,
        }
    }

    /// After Mastodon's `PostStatusService` and `StatusLengthValidator`, and its documentation of media.
    fn mastodon(&mut self, request: &Received, path: &[&str]) -> (u16, Json) {
        static LINK: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"https?://[a-z.]+\.(com|org)\S*").unwrap());
        if request.header("authorization") != Some(&format!("Bearer {SECRET}")) {
            return (401, json!({"error": "The access token is invalid"}));
        }
        let status = || {
            let mut status = request.json();
            let text =
                status["status"].as_str().unwrap().replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            let linked = LINK.replace_all(&text, r#"<a href="$0"><span class="invisible"></span><span>$0</span></a>"#);
            status["content"] = format!("<p>{}</p>", linked.replace("\n\n", "</p><p>").replace('\n', "<br />")).into();
            status
        };
        let length =
            || LINK.replace_all(request.json()["status"].as_str().unwrap(), "x".repeat(23)).graphemes(true).count();
        match (request.method.as_str(), path.get(2..).unwrap_or_default()) {
            ("GET", ["accounts", "verify_credentials"]) => (200, json!({"id": "1", "acct": "editor"})),
            ("GET", ["accounts", "1", "statuses"]) => {
                let skipped = number(request, "max_id").map_or(0, |id| self.posts.len() + 1 - id);
                (200, self.newest(skipped, number(request, "limit").unwrap_or(20).min(40)).into())
            }
            ("POST" | "PUT", ["statuses", ..]) if length() > 500 => {
                (422, json!({"error": "Validation failed: Text character limit of 500 exceeded"}))
            }
            ("POST", ["statuses"]) => match request.header("idempotency-key") {
                Some(key) => (200, self.add_once(key, status())),
                None => (200, self.add(status())),
            },
            ("PUT", ["statuses", id]) => self.edit(id, &status()),
            ("POST", ["media"]) => {
                (200, json!({"id": self.upload(request).to_string(), "url": "https://service.example/m"}))
            }
            _ => NOT_FOUND,
        }
    }

    fn matrix(&mut self, request: &Received, path: &[&str]) -> (u16, Json) {
        match path.get(3..).unwrap_or_default() {
            ["account", "whoami"] => (200, json!({"user_id": "@editor:matrix.test"})),
            ["rooms", _, "state", "m.room.member", _] => (200, json!({"membership": "join"})),
            ["rooms", _, "messages"] => (200, json!({"chunk": self.newest(0, 50)})),
            ["rooms", _, "send", _, transaction] => match request.json()["m.relates_to"]["event_id"].as_str() {
                Some(id) => self.edit(id, &json!({"content": request.json()["m.new_content"]})),
                None => (200, self.add_once(transaction, json!({"content": request.json()}))),
            },
            ["upload"] => (200, json!({"content_uri": format!("mxc://matrix.test/{}", self.upload(request))})),
            _ => NOT_FOUND,
        }
    }

    /// After GitHub's documentation. Every request makes an issue.
    fn issues(&mut self, request: &Received, path: &[&str]) -> (u16, Json) {
        if request.header("authorization") != Some(&format!("Bearer {SECRET}")) {
            return (401, json!({"message": "Bad credentials"}));
        }
        match (request.method.as_str(), path.strip_prefix(&["repos", "editor", "posts"])) {
            ("GET", Some([])) => (200, json!({"full_name": "editor/posts", "has_issues": true})),
            ("GET", Some(["labels"])) if number(request, "page") == Some(1) => {
                (200, json!([{"id": 3, "name": "Harbour"}]))
            }
            ("GET", Some(["labels"])) => (200, json!([])),
            ("GET", Some(["issues"])) => {
                (200, self.page(request, number(request, "per_page").unwrap_or(30).min(100)).into())
            }
            ("POST", Some(["issues"])) => (201, self.add(request.json())),
            ("PATCH", Some(["issues", id])) => self.edit(id, &request.json()),
            _ => NOT_FOUND,
        }
    }
}

/// A PNG of noise, which does not compress.
pub fn noise(width: u32, height: u32, seed: u64) -> Bytes {
    use image::codecs::png::{CompressionType, FilterType, PngEncoder};
    let mut pixels = vec![0; (width * height * 3) as usize];
    fastrand::Rng::with_seed(seed).fill(&mut pixels);
    let mut png = Vec::new();
    let encoder = PngEncoder::new_with_quality(&mut png, CompressionType::Uncompressed, FilterType::NoFilter);
    image::RgbImage::from_raw(width, height, pixels).unwrap().write_with_encoder(encoder).unwrap();
    png.into()
}
