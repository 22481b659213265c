//! What the benchmarks share: the tests' helpers, and the real wiki.
#![allow(dead_code, unused_imports, reason = "each benchmark uses a part")]

#[path = "../../tests/integration/support/mod.rs"]
mod tests;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;

pub use tests::*;

pub const WIKI_PASSWORD: &str = "correct-horse-9";

/// The arguments, without the `--bench` that Cargo adds.
pub fn arguments() -> Vec<String> {
    std::env::args().skip(1).filter(|argument| argument != "--bench").collect()
}

pub fn usage(text: &str) -> ! {
    eprintln!("usage: {text}");
    std::process::exit(2)
}

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// A field of a process's status, such as `VmRSS:`.
pub fn mebibytes(process: u32, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim().trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0
}

/// A fresh site of a real application, on loopback.
pub struct Server {
    /// With a slash at the end.
    pub url: String,
    running: Option<Running>,
    dir: TempDir,
}

impl Server {
    /// `script PORT DIR` serves it, and prints `ready`. Its first start installs the application, which takes minutes.
    pub fn start(script: &Path) -> Self {
        let (port, dir) = (free_port(), TempDir::new().unwrap());
        let mut command = Command::new("bash");
        command.arg(script).arg(port.to_string()).arg(dir.path());
        let mut running = Running::start(command);
        while !running.printed().stdout.contains("ready") {
            assert!(!running.has_ended(), "{}", running.printed().stderr);
            std::thread::sleep(Duration::from_millis(10));
        }
        Self { url: format!("http://127.0.0.1:{port}/"), running: Some(running), dir }
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(running) = self.running.take() {
            running.signal(libc::SIGTERM);
            running.wait();
        }
    }
}

/// A fresh DokuWiki.
pub struct Wiki {
    /// With a slash at the end.
    pub url: String,
    server: Server,
}

impl Wiki {
    pub fn start(script: &Path) -> Self {
        let server = Server::start(script);
        Self { url: server.url.clone(), server }
    }

    /// How many saves the wiki has logged.
    pub fn changes(&self) -> usize {
        self.data("meta/_dokuwiki.changes").lines().count()
    }

    pub fn data(&self, file: &str) -> String {
        std::fs::read_to_string(self.server.dir().join("data").join(file)).unwrap_or_default()
    }
}

/// The steps that log in to DokuWiki, as the value of `login`.
pub const WIKI_LOGIN: &str = r##"{
  detect: {css: "#dw__login"},
  steps: [{fill: {Username: editor, Password: "{{ secrets.WIKI_PASSWORD }}"}}, {click: {role: button, name: Log In}}] }"##;

pub fn beside(file: &Path, relative: &str) -> PathBuf {
    file.canonicalize().unwrap().parent().unwrap().join(relative)
}
