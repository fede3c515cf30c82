//! The connection to one MCP server.

use super::settings::{McpServer, variable};
use crate::Secrets;
use crate::models::Clients;
use crate::tools::capture::Capture;
use crate::tools::environment;
use crate::tools::process::{Ending, ProcessTree};
use anyhow::{Context, Result, anyhow, bail};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ClientConfig, ClientRequest, ErrorCode, Implementation,
    Tool,
};
use rmcp::service::{RoleClient, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ServiceError, ServiceExt};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;
use tokio::process::Command;
use tokio::sync::Mutex;
use tokio::time::timeout;

/// How long to wait for what a failed server last wrote.
const LAST_WORDS: Duration = Duration::from_secs(1);

const OUTCOME_UNKNOWN: &str = "The call was not sent again, and may or may not have taken effect.";

struct Connection {
    service: RunningService<RoleClient, ClientConfig>,
    process: Option<ProcessTree>,
}

impl Connection {
    async fn is_alive(&self) -> bool {
        if self.process.is_some() {
            return !self.service.is_transport_closed();
        }
        // Nothing tells an HTTP client that its session is gone, and the call itself must not be what finds out.
        match self.service.send_request(ClientRequest::PingRequest(Default::default())).await {
            Err(ServiceError::McpError(error)) => error.code == ErrorCode::METHOD_NOT_FOUND,
            answer => answer.is_ok(),
        }
    }
}

pub(super) struct Server {
    pub name: String,
    settings: McpServer,
    workspace_root: PathBuf,
    secrets: Secrets,
    connection: Mutex<Option<Arc<Connection>>>,
}

impl Server {
    pub fn new(name: String, settings: McpServer, workspace_root: PathBuf, secrets: Secrets) -> Self {
        settings.add_secrets(&secrets);
        Self { name, settings, workspace_root, secrets, connection: Mutex::default() }
    }

    pub async fn tools(&self) -> Result<Vec<Tool>> {
        self.in_startup_time(async { Ok(self.connected().await?.service.list_all_tools().await?) }).await
    }

    /// Sends a call once. Dropping the future tells the server to cancel it.
    pub async fn call(&self, request: CallToolRequestParams) -> Result<CallToolResult> {
        let (name, seconds) = (&self.name, self.settings.timeout_seconds);
        let connection = self.in_startup_time(self.connected()).await;
        let connection = connection.with_context(|| format!("MCP server {name} is down, so the call was not sent"))?;
        match timeout(Duration::from_secs(seconds.into()), connection.service.call_tool_once(request)).await {
            Ok(Ok(CallToolResponse::Complete(result))) => Ok(result),
            Ok(Ok(_)) => bail!("MCP server {name} asked for input or began a task, neither of which pbot supports"),
            Ok(Err(ServiceError::McpError(error))) => bail!("MCP server {name} answered: {}", error.message),
            Ok(Err(error)) => bail!("MCP server {name} failed: {error}. {OUTCOME_UNKNOWN}"),
            Err(_) => bail!("MCP server {name} did not answer within {seconds} s. {OUTCOME_UNKNOWN}"),
        }
    }

    async fn in_startup_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let seconds = self.settings.startup_timeout_seconds;
        let done = timeout(Duration::from_secs(seconds.into()), work).await;
        done.map_err(|_| anyhow!("no answer within {seconds} s (startup_timeout_seconds)"))?
    }

    async fn connected(&self) -> Result<Arc<Connection>> {
        let mut current = self.connection.lock().await;
        if let Some(connection) = &*current
            && connection.is_alive().await
        {
            return Ok(connection.clone());
        }
        *current = None;
        let connection = match (&self.settings.command, &self.settings.url) {
            (Some(program), None) => self.start(program).await?,
            (None, Some(url)) => self.dial(url).await?,
            _ => bail!("its settings must give either `command` or `url`"),
        };
        Ok(current.insert(Arc::new(connection)).clone())
    }

    async fn start(&self, program: &str) -> Result<Connection> {
        let McpServer { args, env, pass_env, cwd, .. } = &self.settings;
        // From inside the workspace, `npx` and its like would run whatever the workspace holds under that name.
        let cwd = self.workspace_root.join(cwd.as_deref().unwrap_or("/".as_ref()));
        let mut command = Command::new(program);
        command.args(args).current_dir(&cwd).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.env_clear().envs(environment::unsandboxed(&self.workspace_root, &self.secrets)).envs(env);
        for name in pass_env {
            command.env(name, variable(name)?);
        }
        let mut process = ProcessTree::spawn(command, Ending::Gently)
            .with_context(|| format!("could not start {program} in {}", cwd.display()))?;
        let child = &mut process.child;
        let pipes = child.stdout.take().zip(child.stdin.take()).zip(child.stderr.take());
        let (transport, mut stderr) = pipes.context("its pipes are missing")?;
        let mut log = Capture::new(900, &self.secrets);
        let log = tokio::spawn(async move {
            log.fill(&mut stderr).await;
            log.into_text()
        });
        match client().serve(transport).await {
            Ok(service) => Ok(Connection { service, process: Some(process) }),
            Err(error) => {
                drop(process);
                match timeout(LAST_WORDS, log).await {
                    Ok(Ok(log)) if !log.trim().is_empty() => bail!("{error}. It wrote: {}", log.trim()),
                    _ => bail!("{error}"),
                }
            }
        }
    }

    async fn dial(&self, url: &str) -> Result<Connection> {
        let address = reqwest::Url::parse(url).ok().filter(|address| ["http", "https"].contains(&address.scheme()));
        let address = address.context("`url` must be an http or https address")?;
        let http = Clients::default().get(&address).map_err(|failure| anyhow!(failure.message))?;
        let mut config = StreamableHttpClientTransportConfig::with_uri(url);
        config.auth_header = self.settings.bearer_token()?;
        // That recovery would send a call a second time.
        config.reinit_on_expired_session = false;
        let transport = StreamableHttpClientTransport::with_client(http, config);
        Ok(Connection { service: client().serve(transport).await.map_err(|error| anyhow!("{error}"))?, process: None })
    }
}

fn client() -> ClientConfig {
    ClientConfig::new(Default::default(), Implementation::new("pbot", env!("CARGO_PKG_VERSION")))
}
