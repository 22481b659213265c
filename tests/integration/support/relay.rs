//! A proxy on loopback that loses requests and replies as it is told.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fate {
    Pass,
    LoseRequest,
    LoseReply,
    /// The client is cut off at once, and the server gets the request after this long.
    Delay(Duration),
    /// The server acts, and the client hears nothing for as long as it waits.
    HoldReply,
}

type Rule = Box<dyn FnMut(&str) -> Fate + Send>;

struct State {
    rule: Mutex<Rule>,
    seen: Mutex<Vec<(String, Fate)>>,
    is_closed: AtomicBool,
}

pub struct Relay {
    /// With no slash at the end.
    pub url: String,
    state: Arc<State>,
}

impl Relay {
    /// `server` is a URL on loopback.
    pub fn to(server: &str) -> Self {
        let server = server.trim_start_matches("http://").trim_end_matches('/').to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(State {
            rule: Mutex::new(Box::new(|_| Fate::Pass)),
            seen: Mutex::default(),
            is_closed: false.into(),
        });
        let shared = state.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.is_closed.load(SeqCst)) {
                let (state, server) = (shared.clone(), server.clone());
                std::thread::spawn(move || pass_on(client, &server, &state));
            }
        });
        Self { url, state }
    }

    /// `rule` is given each request as `METHOD TARGET`.
    pub fn treat(&self, rule: impl FnMut(&str) -> Fate + Send + 'static) {
        *self.state.rule.lock() = Box::new(rule);
    }

    /// The next request whose `METHOD TARGET` has all of these words meets `fate`, and all others pass.
    pub fn treat_once(&self, words: &'static str, fate: Fate) {
        let mut fate = Some(fate);
        self.treat(move |request| {
            fate.take_if(|_| words.split(' ').all(|word| request.contains(word))).unwrap_or(Fate::Pass)
        });
    }

    pub fn seen(&self) -> Vec<(String, Fate)> {
        self.state.seen.lock().clone()
    }

    pub fn count(&self) -> usize {
        self.state.seen.lock().len()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.state.is_closed.store(true, SeqCst);
        drop(TcpStream::connect(self.url.trim_start_matches("http://")));
    }
}

fn pass_on(mut client: TcpStream, server: &str, state: &State) -> std::io::Result<()> {
    let mut reader = BufReader::new(client.try_clone()?);
    let head: Vec<String> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let Some((request, _version)) = head.first().and_then(|line| line.rsplit_once(' ')) else { return Ok(()) };
    let value = |line: &str, name: &str| Some(line.to_lowercase().strip_prefix(name)?.trim().to_owned());
    let mut body = vec![0; head.iter().find_map(|line| value(line, "content-length:")?.parse().ok()).unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let fate = state.rule.lock()(request);
    state.seen.lock().push((request.to_owned(), fate));
    match fate {
        Fate::LoseRequest => return Ok(()),
        Fate::Delay(delay) => {
            client.shutdown(std::net::Shutdown::Both)?;
            std::thread::sleep(delay);
        }
        _ => {}
    }
    let kept = head.iter().filter(|line| value(line, "host:").or(value(line, "connection:")).is_none());
    let head = kept.fold(String::new(), |head, line| head + line + "\r\n")
        + &format!("Host: {server}\r\nConnection: close\r\n\r\n");
    let mut upstream = TcpStream::connect(server)?;
    upstream.write_all(&[head.as_bytes(), &body].concat())?;
    let mut reply = Vec::new();
    upstream.read_to_end(&mut reply)?;
    match fate {
        Fate::Pass => client.write_all(&reply),
        Fate::HoldReply => reader.read(&mut [0]).map(drop),
        _ => Ok(()),
    }
}
