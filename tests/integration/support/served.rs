//! `openclaw serve` on a free port, and a plain client for it.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value as Json;

use super::{Output, Project, Running, eventually};

pub struct Served {
    pub process: Running,
    /// The page's address, with the token.
    pub link: String,
    pub port: u16,
    pub token: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// The status line and the headers, in lower case.
    pub head: String,
    pub body: String,
}

impl Project {
    /// Serves the project's folder, with loopback allowed.
    pub fn serve(&self, flags: &[&str]) -> Served {
        let process = self.spawn(&[&["serve", ".", "--port", "0", "--allow-host", "127.0.0.1"], flags].concat());
        eventually("the server prints its link", || process.printed().stdout.ends_with('\n'));
        let printed = process.printed().stdout;
        let link = printed[printed.find("http://").unwrap()..].split(['"', '\n']).next().unwrap().to_owned();
        let url = url::Url::parse(&link).unwrap();
        let token = url.query_pairs().next().unwrap().1.into_owned();
        Served { process, port: url.port().unwrap(), link, token }
    }

    /// Fills the store's history with runs of the flows `flow-0`, `flow-1` and so on. Every 97th has failed.
    pub fn invent_runs(&self, runs: u32, flows: u32) {
        self.runs();
        let sql = "WITH RECURSIVE counter (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < ?1) \
                   INSERT INTO runs (id, flow, file, status, trigger, started_at, ended_at, given) \
                   SELECT printf('r%09d', n), 'flow-' || (n % ?2), '', iif(n % 97, 'succeeded', 'failed'), 'cron', \
                   (unixepoch() - ?1 + n) * 1000, (unixepoch() - ?1 + n) * 1000 + n % 900, '{\"inputs\": {}, \"trigger\": {}}' \
                   FROM counter";
        rusqlite::Connection::open(self.path("state/flow/store.db")).unwrap().execute(sql, [runs, flows]).unwrap();
    }
}

impl Served {
    /// Sends exactly these headers, and `Host` and `Content-Length` unless they are among them.
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Reply {
        let (host, length) = (format!("127.0.0.1:{}", self.port), body.as_ref().len().to_string());
        let usual = [("Host", host.as_str()), ("Content-Length", &length), ("Connection", "close")];
        let usual = usual.iter().filter(|(name, _)| !headers.iter().any(|(given, _)| given == name));
        let head: String = usual.chain(headers).map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let mut connection = TcpStream::connect(&host).unwrap();
        connection
            .write_all(&[format!("{method} {path} HTTP/1.1\r\n{head}\r\n").as_bytes(), body.as_ref()].concat())
            .unwrap();
        let mut reply = Vec::new();
        // A refusal that leaves the body unread may end in a reset.
        let _ = connection.read_to_end(&mut reply);
        let reply = String::from_utf8_lossy(&reply);
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        Reply { status: head[9..12].parse().unwrap(), head: head.to_lowercase(), body: body.to_owned() }
    }

    /// Asks the page's API, with the token.
    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, &[("Authorization", &format!("Bearer {}", self.token))], "")
    }

    pub fn post(&self, path: &str, body: Json) -> Reply {
        let headers = [("Authorization", &*format!("Bearer {}", self.token)), ("Content-Type", "application/json")];
        self.send("POST", path, &headers, body.to_string())
    }

    /// Starts a flow as the page does, and gives the run's id.
    #[track_caller]
    pub fn start(&self, flow: &str) -> String {
        let started = self.post(&format!("/api/flows/{flow}/runs"), serde_json::json!({})).is(200).json();
        started["run"].as_str().unwrap().to_owned()
    }

    /// The run as the page gets it, once it has stopped.
    #[track_caller]
    pub fn ended(&self, run: &str) -> Json {
        let path = format!("/api/runs/{run}");
        eventually("the run has stopped", || self.get(&path).is(200).json()["status"] != "running");
        self.get(&path).json()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        eventually(&format!("the log says {text:?}"), || self.process.printed().stderr.contains(text));
    }

    pub fn terminate(self) -> Output {
        self.process.signal(libc::SIGTERM);
        self.process.wait()
    }
}

impl Reply {
    #[track_caller]
    pub fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.body);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.body.contains(text), "no {text:?} in {}", self.body);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Json {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error} in {}", self.body))
    }
}
