//! A session with one MCP server, over a child's stdio or streamable HTTP.

use std::process::Stdio;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{CallToolRequestParams, ClientConfig, Implementation, JsonObject, ProtocolVersion, Tool};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RoleClient, RunningService, ServiceError};
use rmcp::transport::IntoTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransport, StreamableHttpClientTransportConfig};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value as Json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{ChildStderr, Command};
use tokio::task::JoinHandle;

use super::{Plugin, failures};
use crate::failure::{Failure, Fault, Result, suggest};
use crate::process::{Child, LARGEST_OUTPUT, Supervisor};

/// How long a server has to leave by itself before it is killed.
const FAREWELL: Duration = Duration::from_secs(1);
/// How long a server that has refused the handshake has to answer without one.
const SECOND_GREETING: Duration = Duration::from_secs(30);

/// A plugin is somebody else's code, so it gets no variable but these and its own.
const INHERITED: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TERM",
    "LANG",
    "LC_ALL",
    "TZ",
    "TMPDIR",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
];

#[derive(Serialize, JsonSchema)]
pub struct ToolResult {
    /// The text parts of the result, joined.
    pub text: String,
    /// The structured result, else `text` parsed, else null.
    pub json: Json,
    /// Every part as the server sent it, images and resources included.
    pub content: Vec<Json>,
}

pub struct Connection {
    service: RunningService<RoleClient, ClientConfig>,
    tools: Vec<Tool>,
    process: Mutex<Option<Process>>,
}

struct Process {
    child: Child,
    last_words: JoinHandle<String>,
}

impl Connection {
    pub async fn spawn(plugin: &Plugin, program: &str, supervisor: &Supervisor) -> Result<Self> {
        Self::in_either_revision(|lifecycle| Self::spawn_with(plugin, program, supervisor, lifecycle)).await
    }

    async fn spawn_with(
        plugin: &Plugin,
        program: &str,
        supervisor: &Supervisor,
        lifecycle: ClientLifecycleMode,
    ) -> Result<Self> {
        let mut command = Command::new(program);
        let inherited = INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        command.args(&plugin.args).env_clear().envs(inherited).envs(&plugin.env);
        if let Some(dir) = &plugin.cwd {
            command.current_dir(dir);
        }
        let mut child =
            supervisor.spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()))?;
        let (Some(stdin), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(Failure::lasting("the server has no pipes"));
        };
        let process = Process { child, last_words: tokio::spawn(last_lines(stderr)) };
        let transport = AsyncRwTransport::new_client(stdout, stdin).with_max_line_length(LARGEST_OUTPUT);
        match Self::greet(plugin, transport, lifecycle).await {
            Ok(connection) => Ok(Self { process: Mutex::new(Some(process)), ..connection }),
            Err(failure) => Err(process.explain(failure).await),
        }
    }

    pub async fn dial(plugin: &Plugin, url: &str, http: reqwest::Client) -> Result<Self> {
        let header = |(name, value): (&String, &String)| {
            let parsed = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            parsed.ok_or_else(|| {
                Failure::usage(format!("the header `{name}` holds a character that HTTP does not allow"))
            })
        };
        let headers = plugin.headers.iter().map(header).collect::<Result<_>>()?;
        let config = StreamableHttpClientTransportConfig::with_uri(url).custom_headers(headers);
        let transport = || StreamableHttpClientTransport::with_client(http.clone(), config.clone());
        Self::in_either_revision(|lifecycle| Self::greet(plugin, transport(), lifecycle)).await
    }

    /// The revision of 2026-07-28 dropped the handshake, and a server that knows no older one refuses it.
    /// The handshake comes first all the same, since some older servers fall silent at anything else.
    async fn in_either_revision<F>(connect: impl Fn(ClientLifecycleMode) -> F) -> Result<Self>
    where
        F: Future<Output = Result<Self>>,
    {
        match connect(ClientLifecycleMode::Initialize).await {
            Err(refusal) if refusal.fault == Fault::Lasting => {
                let without = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
                tokio::time::timeout(SECOND_GREETING, connect(without)).await.ok().and_then(Result::ok).ok_or(refusal)
            }
            result => result,
        }
    }

    async fn greet<E, A>(
        plugin: &Plugin,
        transport: impl IntoTransport<RoleClient, E, A>,
        lifecycle: ClientLifecycleMode,
    ) -> Result<Self>
    where
        E: std::error::Error + Send + Sync + 'static,
    {
        let mut us = ClientConfig::default();
        us.client_info = Implementation::new("openclaw", env!("CARGO_PKG_VERSION"));
        let service = us.serve_with_lifecycle(transport, lifecycle).await.map_err(failures::of_greeting)?;
        let tools = service.list_all_tools().await;
        let mut tools = tools.map_err(|error| Failure::passing(format!("cannot list its tools: {error}")))?;
        tools.retain(|tool| plugin.tool_filter.admits(&tool.name));
        Ok(Self { service, tools, process: Mutex::new(None) })
    }

    pub fn is_open(&self) -> bool {
        !self.service.is_transport_closed()
    }

    pub fn tools(&self) -> &[Tool] {
        &self.tools
    }

    pub fn tool(&self, name: &str) -> Result<&Tool> {
        self.tools.iter().find(|tool| tool.name == name).ok_or_else(|| {
            let mut failure = Failure::usage(format!("it has no tool `{name}`"));
            failure.help = suggest(name, self.tools.iter().map(|tool| &*tool.name));
            failure
        })
    }

    /// A call that the server turns down, or that the tool reports as failed, is not done. So is any
    /// failed call of a tool that only reads.
    pub async fn call(&self, tool: &Tool, arguments: JsonObject) -> Result<ToolResult> {
        let request = CallToolRequestParams::new(tool.name.clone()).with_arguments(arguments);
        let result = match self.service.call_tool(request).await {
            Ok(result) => result,
            Err(error) => {
                let mut failure = self.explain(error).await;
                failure.not_done |= tool.annotations.as_ref().is_some_and(|hints| hints.read_only_hint == Some(true));
                return Err(failure);
            }
        };
        let texts: Vec<_> = result.content.iter().filter_map(|part| Some(part.as_text()?.text.as_str())).collect();
        let text = texts.join("\n");
        // The library has rounded the long numbers of the structured copy, so the text is read where it says the same.
        let structured = result.structured_content.filter(|it| serde_json::from_str(&text).ok().as_ref() != Some(it));
        let json = structured.or_else(|| crate::json::parse(&text).ok()).unwrap_or_default();
        if result.is_error == Some(true) {
            let cause = if text.is_empty() && !json.is_null() { json.to_string() } else { text };
            let mut failure = Failure::lasting(format!("`{}` failed: {cause}", tool.name));
            // A flow that `openclaw mcp` serves may have acted before it failed.
            failure.not_done = json["run"].is_null() || json["status"].is_null();
            return Err(failure);
        }
        let content = result.content.iter().filter_map(|part| serde_json::to_value(part).ok()).collect();
        Ok(ToolResult { text, json, content })
    }

    async fn explain(&self, error: ServiceError) -> Failure {
        match error {
            ServiceError::McpError(error) => failures::of_answer(&error),
            ServiceError::TransportSend(error) => failures::of_transport(&error),
            ServiceError::TransportClosed => {
                let process = self.process.lock().take();
                match process {
                    Some(process) => process.explain(failures::ended()).await,
                    None => failures::ended(),
                }
            }
            other => Failure::lasting(other.to_string()),
        }
    }

    /// Ends the session, and gives a child the time to save its work.
    pub async fn close(self) {
        let _ = tokio::time::timeout(FAREWELL, self.service.cancel()).await;
        if let Some(mut process) = self.process.into_inner() {
            let _ = tokio::time::timeout(FAREWELL, process.child.wait()).await;
        }
    }
}

impl Process {
    /// Adds what the server last wrote to stderr, which is usually the cause.
    async fn explain(self, mut failure: Failure) -> Failure {
        if let Ok(Ok(lines)) = tokio::time::timeout(FAREWELL, self.last_words).await {
            failure.message += &lines;
        }
        failure
    }
}

/// Drains the pipe, so that a talkative server never blocks, and keeps the end.
async fn last_lines(stderr: ChildStderr) -> String {
    const MOST_LINES: usize = 15;
    const LONGEST_LINE: u64 = 16 << 10;
    let mut stderr = BufReader::new(stderr);
    let mut lines = std::collections::VecDeque::new();
    loop {
        let mut line = Vec::new();
        if !matches!((&mut stderr).take(LONGEST_LINE).read_until(b'\n', &mut line).await, Ok(1..)) {
            return format!("\n{}", String::from_utf8_lossy(&lines.into_iter().flatten().collect::<Vec<u8>>()))
                .trim_end()
                .to_owned();
        }
        if lines.len() == MOST_LINES {
            lines.pop_front();
        }
        lines.push_back(line);
    }
}
