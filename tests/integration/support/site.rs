//! A loopback site that keeps every request it receives.

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::HeaderMap;
use axum::middleware::{Next, from_fn};
use axum::response::IntoResponse;
use parking_lot::Mutex;
use tokio::runtime::Runtime;

#[derive(Debug, Clone)]
pub struct Received {
    pub method: String,
    pub path: String,
    pub query: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Received {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Takes the parts that tests look at, and gives the request back whole.
    async fn from(request: Request) -> (Self, Request) {
        let (parts, body) = request.into_parts();
        let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
        let received = Self {
            method: parts.method.to_string(),
            path: parts.uri.path().to_owned(),
            query: parts.uri.query().unwrap_or_default().to_owned(),
            headers: parts.headers.clone(),
            body: body.clone(),
        };
        (received, Request::from_parts(parts, Body::from(body)))
    }
}

pub struct Site {
    /// `http://127.0.0.1:PORT`, with no slash at the end.
    pub url: String,
    received: Arc<Mutex<Vec<Received>>>,
    runtime: Option<Runtime>,
}

impl Site {
    pub fn serve(router: Router) -> Self {
        Self::serve_on(0, router)
    }

    pub fn serve_on(port: u16, router: Router) -> Self {
        let received = Arc::new(Mutex::new(Vec::new()));
        let log = received.clone();
        let router = router.layer(from_fn(move |request, next: Next| {
            let log = log.clone();
            async move {
                let (received, request) = Received::from(request).await;
                log.lock().push(received);
                next.run(request).await
            }
        }));
        let listener = std::net::TcpListener::bind(("127.0.0.1", port)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        runtime.spawn(async { axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), router).await });
        Self { url, received, runtime: Some(runtime) }
    }

    /// A site that answers every request with one function, which may block.
    pub fn answering<R: IntoResponse>(answer: impl Fn(&Received) -> R + Send + Sync + 'static) -> Self {
        let answer = Arc::new(answer);
        Self::serve(Router::new().fallback(move |request| async move {
            let (received, _) = Received::from(request).await;
            tokio::task::spawn_blocking(move || answer(&received).into_response()).await.unwrap()
        }))
    }

    /// Returns once its port is closed.
    pub fn stop(mut self) {
        drop(self.runtime.take());
    }

    /// Every request so far, oldest first.
    pub fn received(&self) -> Vec<Received> {
        self.received.lock().clone()
    }

    /// The bodies of the POST requests so far.
    pub fn posts(&self) -> Vec<String> {
        self.received().iter().filter(|request| request.method == "POST").map(Received::text).collect()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
