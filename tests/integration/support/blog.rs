//! A site to publish to, which lists items, stores posts, and misbehaves on request.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Project, Site};

/// What the blog does with a post.
#[derive(Debug, Clone, Copy)]
pub enum Treatment {
    Store,
    /// Answers with this status and stores nothing. A 503 says when to come back.
    Refuse(u16),
    /// Stores nothing, and answers with this status as a gateway would, with no word on what became of the post.
    DropAndAnswer(u16),
    /// Stores nothing, and answers `200 {"ok": false}`.
    SayNo,
    /// Stores it, then answers with this status.
    StoreAndAnswer(u16),
    StoreAndHangUp,
    DropAndHangUp,
    /// Stores it after this long, whether or not the sender still waits.
    StoreAfter(Duration),
    /// Stores it at once, and answers after this long.
    StoreAndLinger(Duration),
    /// Stores it at once, and answers when the test calls [`Blog::let_go`].
    StoreAndHold,
    StoreAndStall,
    DropAndStall,
}

type Treat = Box<dyn FnMut(&str) -> Treatment + Send>;

struct Content {
    items: Option<Vec<Value>>,
    posts: Vec<String>,
    /// The posts whose treatment has been chosen.
    treated: Vec<String>,
    is_let_go: bool,
    /// What `/` answers.
    root: StatusCode,
    treat: Treat,
}

pub struct Blog {
    pub site: Site,
    content: Arc<Mutex<Content>>,
}

impl Blog {
    /// `GET /items` gives `[{id}]`, `GET /posts` the stored bodies, and `POST /posts` stores one.
    pub fn start() -> Self {
        let content = Arc::new(Mutex::new(Content {
            items: Some(Vec::new()),
            posts: Vec::new(),
            treated: Vec::new(),
            is_let_go: false,
            root: StatusCode::OK,
            treat: Box::new(|_| Treatment::Store),
        }));
        let router = Router::new()
            .route("/", get(root))
            .route("/items", get(items))
            .route("/posts", get(posts).post(receive))
            .with_state(content.clone());
        Self { site: Site::serve(router), content }
    }

    /// A project whose flow has this blog's address wherever it says `BLOG`.
    pub fn project(&self, flow: &str) -> Project {
        let project = Project::new();
        self.rewrite(&project, flow);
        project
    }

    pub fn rewrite(&self, project: &Project, flow: &str) {
        project.write("flow.yaml", flow.replace("BLOG", &self.site.url));
    }

    pub fn list<S: ToString>(&self, ids: impl IntoIterator<Item = S>) {
        self.list_entries(ids.into_iter().map(|id| json!({ "id": id.to_string() })));
    }

    pub fn list_entries(&self, entries: impl IntoIterator<Item = Value>) {
        self.content.lock().items = Some(entries.into_iter().collect());
    }

    /// Makes `/items` answer 503.
    pub fn fail_listing(&self) {
        self.content.lock().items = None;
    }

    pub fn treat(&self, treat: impl FnMut(&str) -> Treatment + Send + 'static) {
        self.content.lock().treat = Box::new(treat);
    }

    /// Treats the post with this body so, and stores the others.
    pub fn treat_only(&self, body: &'static str, treatment: Treatment) {
        self.treat(move |post| if post == body { treatment } else { Treatment::Store });
    }

    /// Only its gateway is left, which answers 502 to posts and for the front page.
    pub fn go_down(&self) {
        self.content.lock().root = StatusCode::BAD_GATEWAY;
        self.treat(|_| Treatment::DropAndAnswer(502));
    }

    pub fn recover(&self) {
        self.content.lock().root = StatusCode::OK;
        self.treat(|_| Treatment::Store);
    }

    /// What it has stored, in order.
    pub fn posts(&self) -> Vec<String> {
        self.content.lock().posts.clone()
    }

    pub fn wait_for_post(&self, body: &str) {
        super::eventually("the post arrives", || self.content.lock().treated.iter().any(|post| post == body));
    }

    pub fn let_go(&self) {
        self.content.lock().is_let_go = true;
    }
}

async fn items(State(content): State<Arc<Mutex<Content>>>) -> Result<Json<Vec<Value>>, StatusCode> {
    content.lock().items.clone().map(Json).ok_or(StatusCode::SERVICE_UNAVAILABLE)
}

async fn root(State(content): State<Arc<Mutex<Content>>>) -> StatusCode {
    content.lock().root
}

async fn posts(State(content): State<Arc<Mutex<Content>>>) -> Json<Vec<String>> {
    Json(content.lock().posts.clone())
}

async fn receive(State(content): State<Arc<Mutex<Content>>>, body: String) -> Response {
    let treatment = (content.lock().treat)(&body);
    let answer = Json(json!({ "ok": true, "body": body }));
    content.lock().treated.push(body.clone());
    let kept = content.clone();
    let store = move || kept.lock().posts.push(body);
    match treatment {
        Treatment::Refuse(_)
        | Treatment::DropAndAnswer(_)
        | Treatment::SayNo
        | Treatment::DropAndHangUp
        | Treatment::DropAndStall => {}
        Treatment::StoreAfter(delay) => {
            let later = async move {
                tokio::time::sleep(delay).await;
                store();
            };
            tokio::spawn(later).await.unwrap();
        }
        _ => store(),
    }
    let answer = match treatment {
        Treatment::Refuse(503) => {
            return (StatusCode::SERVICE_UNAVAILABLE, [("retry-after", "0")], answer).into_response();
        }
        Treatment::SayNo => (StatusCode::OK, Json(json!({"ok": false, "error": "not now"}))),
        Treatment::Refuse(status) | Treatment::DropAndAnswer(status) | Treatment::StoreAndAnswer(status) => {
            (StatusCode::from_u16(status).unwrap(), answer)
        }
        // Unwinding ends the connection's task, and the socket with it.
        Treatment::StoreAndHangUp | Treatment::DropAndHangUp => std::panic::resume_unwind(Box::new(())),
        Treatment::StoreAndStall | Treatment::DropAndStall => std::future::pending().await,
        Treatment::StoreAndLinger(delay) => {
            tokio::time::sleep(delay).await;
            (StatusCode::OK, answer)
        }
        Treatment::StoreAndHold => {
            while !content.lock().is_let_go {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            (StatusCode::OK, answer)
        }
        Treatment::Store | Treatment::StoreAfter(_) => (StatusCode::OK, answer),
    };
    answer.into_response()
}
