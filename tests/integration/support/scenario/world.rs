//! A source that lists only its newest stories, three receivers, and all that goes wrong with them.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::{Value as Json, json};
use tokio::net::TcpSocket;

use super::super::{Site, Treatment, reserve_port};
use super::flow::{Channel, Flow, Way};

pub const RECEIVERS: usize = 3;
/// The source lists so many stories, and those that no whole run has had a chance to see.
const NEWEST: usize = 2;

pub struct Addresses {
    pub source: String,
    pub receivers: Vec<String>,
}

pub struct World {
    state: Arc<Mutex<State>>,
    source: Site,
    /// Each receiver's port, and its server unless that is down.
    receivers: Vec<(TcpSocket, Option<Site>)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Weather {
    #[default]
    Fine,
    /// Half of the posts are refused, or lose their reply.
    Flaky,
    /// Every request gets this status.
    Outage(u16),
    Unreachable,
}

#[derive(Clone, Debug, Default, PartialEq)]
enum Flaw {
    #[default]
    None,
    DeadPage,
    RefusedAt(String),
}

#[derive(Default)]
struct State {
    random: Rng,
    channels: Vec<Channel>,
    stories: Vec<Flaw>,
    /// How many stories a whole run has been shown, and whether it was shown the present price.
    shown: usize,
    is_price_shown: bool,
    lists_all: bool,
    price: usize,
    /// The source edits its titles.
    wording: usize,
    is_source_down: bool,
    are_pages_flaky: bool,
    weather: [Weather; RECEIVERS],
    /// The run is killed at the request after so many.
    kill_after: Option<usize>,
    is_kill_due: bool,
    /// The receiver, the channel and the body.
    posts: Vec<(usize, String, String)>,
    requests: String,
}

impl World {
    pub fn start(random: Rng) -> Self {
        let state = Arc::new(Mutex::new(State { random, ..State::default() }));
        let source = Site::serve(router(&state, None));
        let receivers = (0..RECEIVERS).map(|_| (reserve_port(), None)).collect();
        let mut world = Self { state, source, receivers };
        world.open_ports();
        world
    }

    pub fn addresses(&self) -> Addresses {
        let address = |(port, _): &(TcpSocket, _)| format!("http://{}", port.local_addr().unwrap());
        Addresses { source: self.source.url.clone(), receivers: self.receivers.iter().map(address).collect() }
    }

    /// Keeps to the faults that this flow has a way of noticing.
    pub fn serve(&self, flow: &Flow) {
        let state = &mut *self.state.lock();
        (state.channels, state.lists_all) = (flow.channels().cloned().collect(), flow.limit.is_some());
    }

    /// Publishes the next day's stories, chooses its faults, and says which they are.
    pub fn make_trouble(&mut self, flow: &Flow) -> String {
        let mut guard = self.state.lock();
        let state = &mut *guard;
        let random = &mut state.random;
        // One day in ten has enough stories for a long queue.
        for _ in 0..if random.u8(..10) == 0 { 10 } else { random.usize(..4) } {
            state.stories.push(match random.u8(..12) {
                0 if flow.pages.is_some() => Flaw::DeadPage,
                1 => random.choice(flow.choosy_places()).map(Flaw::RefusedAt).unwrap_or_default(),
                _ => Flaw::None,
            });
        }
        if state.is_price_shown && random.bool() {
            (state.price, state.is_price_shown) = (state.price + 1, false);
        }
        state.wording += usize::from(random.u8(..4) == 0);
        (state.is_source_down, state.are_pages_flaky) = (random.u8(..10) == 0, random.u8(..6) == 0);
        state.kill_after = (random.u8(..4) == 0).then(|| random.usize(..8));
        for weather in &mut state.weather {
            *weather = match random.u8(..10) {
                0..3 => *weather,
                3..6 => Weather::Flaky,
                6 => Weather::Outage(random.choice([401, 429, 502, 503]).unwrap()),
                7 => Weather::Unreachable,
                _ => Weather::Fine,
            };
        }
        let flaws: Vec<_> = state.stories.iter().enumerate().filter(|(_, flaw)| **flaw != Flaw::None).collect();
        let forecast =
            format!("{} stories, {flaws:?}, price {}, {:?}", state.stories.len(), state.price, state.weather);
        drop(guard);
        self.open_ports();
        forecast
    }

    pub fn recover(&mut self) {
        let mut state = self.state.lock();
        (state.weather, state.kill_after, state.is_kill_due) = Default::default();
        (state.is_source_down, state.are_pages_flaky) = (false, false);
        drop(state);
        self.open_ports();
    }

    fn open_ports(&mut self) {
        let weather = self.state.lock().weather;
        for (index, (port, site)) in self.receivers.iter_mut().enumerate() {
            if weather[index] == Weather::Unreachable {
                site.take().into_iter().for_each(Site::stop);
            } else if site.is_none() {
                *site = Some(Site::serve_on(port.local_addr().unwrap().port(), router(&self.state, Some(index))));
            }
        }
    }

    /// A run has ended by itself, so the source may drop what it has listed.
    pub fn note_whole_run(&self) {
        let state = &mut *self.state.lock();
        if !state.is_source_down {
            (state.shown, state.is_price_shown) = (state.stories.len(), true);
        }
    }

    pub fn take_kill(&self) -> bool {
        std::mem::take(&mut self.state.lock().is_kill_due)
    }

    /// A line for each request since the last call.
    pub fn take_requests(&self) -> String {
        let state = &mut *self.state.lock();
        state.is_kill_due = false;
        std::mem::take(&mut state.requests)
    }

    /// The channel and the body of each post that any receiver has stored.
    pub fn posts(&self) -> Vec<(String, String)> {
        self.state.lock().posts.iter().map(|(_, channel, body)| (channel.clone(), body.clone())).collect()
    }

    /// How many stories a run may have seen.
    pub fn story_count(&self) -> usize {
        self.state.lock().stories.len()
    }

    pub fn healthy_stories(&self) -> Vec<usize> {
        let stories = &self.state.lock().stories;
        (0..stories.len()).filter(|story| stories[*story] == Flaw::None).collect()
    }

    pub fn bad_count(&self) -> usize {
        self.story_count() - self.healthy_stories().len()
    }

    pub fn last_price(&self) -> usize {
        self.state.lock().price
    }
}

/// The routes of the source, or of a receiver.
fn router(state: &Arc<Mutex<State>>, receiver: Option<usize>) -> Router {
    let state = state.clone();
    Router::new().fallback(move |request: Request| async move {
        let (head, body) = request.into_parts();
        let Ok(body) = axum::body::to_bytes(body, usize::MAX).await else {
            return StatusCode::BAD_REQUEST.into_response();
        };
        let (method, path, body) = (head.method.as_str(), head.uri.path(), String::from_utf8_lossy(&body));
        let (reply, stalls) = {
            let state = &mut *state.lock();
            let is_killed = state.kill_after == Some(0);
            state.kill_after = state.kill_after.and_then(|left| left.checked_sub(1));
            state.is_kill_due |= is_killed;
            let stored = state.posts.len();
            let reply = match receiver {
                None => Some(state.answer_as_source(path, head.headers["host"].to_str().unwrap())),
                Some(receiver) => state.answer_as_receiver(receiver, method, path, &body),
            };
            let (status, is_stored) = (reply.as_ref().map(Response::status), state.posts.len() > stored);
            state.requests += &format!("> {receiver:?} {method} {path} {body:?}: {status:?}, stored {is_stored}\n");
            // The kill comes before the reply, or a moment after it.
            (reply, is_killed && state.random.bool())
        };
        match reply {
            _ if stalls => std::future::pending().await,
            Some(reply) => reply,
            // Unwinding ends the connection's task, and the socket with it.
            None => std::panic::resume_unwind(Box::new(())),
        }
    })
}

fn status(code: u16) -> Response {
    StatusCode::from_u16(code).unwrap().into_response()
}

impl State {
    fn answer_as_source(&mut self, path: &str, host: &str) -> Response {
        let story = |n: usize| -> Json {
            let (url, title) = (format!("http://{host}/pages/{n}"), format!("s{n}. wording {}", self.wording));
            json!({"id": format!("story-{n}"), "url": url, "title": title, "is_even": n.is_multiple_of(2)})
        };
        match path.strip_prefix("/pages/").map(|n| n.parse::<usize>().unwrap()) {
            _ if path == "/alerts" => status(200),
            _ if self.is_source_down => status(503),
            Some(n) if self.stories[n] == Flaw::DeadPage => status(404),
            Some(_) if self.are_pages_flaky && self.random.bool() => status(500),
            Some(n) => axum::Json(story(n)).into_response(),
            None => {
                let oldest = if self.lists_all { 0 } else { self.shown.min(self.stories.len().saturating_sub(NEWEST)) };
                let stories: Vec<Json> = (oldest..self.stories.len()).rev().map(story).collect();
                axum::Json(json!({"stories": stories, "price": format!("p{}.", self.price)})).into_response()
            }
        }
    }

    /// None to hang up.
    fn answer_as_receiver(&mut self, receiver: usize, method: &str, path: &str, body: &str) -> Option<Response> {
        if let Weather::Outage(code) = self.weather[receiver] {
            return Some(status(code));
        }
        let Some(place) = path.strip_prefix("/posts/") else { return Some(status(404)) };
        if method == "GET" {
            let here = self.posts.iter().filter(|(at, channel, _)| *at == receiver && channel == place);
            return Some(here.map(|(.., body)| format!("{body}\n")).collect::<String>().into_response());
        }
        let treatment = self.treatment(receiver, place, body);
        if matches!(treatment, Treatment::Store | Treatment::StoreAndAnswer(_) | Treatment::StoreAndHangUp) {
            self.posts.push((receiver, place.to_owned(), body.to_owned()));
        }
        match treatment {
            Treatment::Store | Treatment::SayNo => {
                Some(axum::Json(HashMap::from([("ok", matches!(treatment, Treatment::Store))])).into_response())
            }
            Treatment::DropAndAnswer(code) | Treatment::StoreAndAnswer(code) => Some(status(code)),
            _ => None,
        }
    }

    fn treatment(&mut self, receiver: usize, place: &str, body: &str) -> Treatment {
        use Treatment::{DropAndAnswer, DropAndHangUp, SayNo, Store, StoreAndAnswer, StoreAndHangUp};
        let is_bad =
            |(n, flaw): (usize, &Flaw)| *flaw == Flaw::RefusedAt(place.into()) && body.contains(&format!("s{n}."));
        if self.stories.iter().enumerate().any(is_bad) {
            return DropAndAnswer(400);
        } else if self.weather[receiver] == Weather::Fine || self.random.bool() {
            return Store;
        }
        let channel = self.channels.iter().find(|channel| place.split('-').next() == Some(&channel.name)).unwrap();
        let mut faults = vec![StoreAndHangUp, DropAndHangUp];
        faults.extend([400, 429, 500, 502].map(DropAndAnswer));
        // For `curl -f` every error status is a refusal, and a fallback does not check its reply.
        faults.extend([502, 503].map(StoreAndAnswer).into_iter().filter(|_| channel.way == Way::Http));
        faults.extend((channel.checks_reply && channel.receiver == receiver).then_some(SayNo));
        self.random.choice(faults).unwrap()
    }
}
