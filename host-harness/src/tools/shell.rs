//! The `bash` tool.

use super::capture::Capture;
use super::environment::{self, Environment};
use super::python::{self, Python};
use super::sandbox::{Launch, Policy, Sandbox};
use super::scratch::Scratch;
use super::{process, text_output};
use crate::Secrets;
use crate::files::Guard;
use crate::wit::filesystem::Zone;
use crate::wit::model::ToolSpec;
use crate::wit::tools::{Call, Output};
use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub(super) const NAME: &str = "bash";
const DEFAULT_SECONDS: u64 = 120;
const MAX_SECONDS: u64 = 3600;
/// Linux takes at most 128 KiB in one argument.
const MAX_COMMAND_BYTES: usize = 120_000;
const MAX_OUTPUT_BYTES: usize = 24 << 10;

/// The `[shell]` table of the settings.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct ShellSettings {
    /// Every command may use the network.
    pub network: bool,
    /// The first command that calls Python prepares the shared environment.
    pub python: bool,
    /// Further environment variables for commands to inherit.
    pub pass_env: Vec<String>,
}

impl Default for ShellSettings {
    fn default() -> Self {
        Self { network: false, python: true, pass_env: Vec::new() }
    }
}

struct Request {
    command: String,
    limit: Duration,
    network: bool,
}

impl Request {
    fn parse(arguments: &str) -> Result<Self> {
        let mut fields: Map<String, Value> =
            serde_json::from_str(arguments).context(r#"the arguments must be an object, such as {"command":"ls"}"#)?;
        fields.retain(|_, value| !value.is_null());
        let [command, seconds, network] = ["command", "timeoutSeconds", "network"].map(|name| fields.remove(name));
        if let Some(unknown) = fields.keys().next() {
            bail!("unknown field `{unknown}`; bash takes `command`, `timeoutSeconds` and `network`");
        }
        let command = command.as_ref().and_then(Value::as_str).filter(|command| !command.trim().is_empty());
        let command = command.context(r#"`command` must be a string that is not empty, as in {"command":"ls"}"#)?;
        ensure!(!command.contains('\0'), "`command` cannot hold a NUL character");
        ensure!(command.len() <= MAX_COMMAND_BYTES, "`command` is over {MAX_COMMAND_BYTES} bytes; put it in a file");
        let limit = match seconds.map_or(Some(0.0), |seconds| seconds.as_f64()) {
            // Models that fill in every field write 0 for "no wish".
            Some(0.0) => Duration::from_secs(DEFAULT_SECONDS),
            Some(seconds) if (0.0..=MAX_SECONDS as f64).contains(&seconds) => Duration::from_secs_f64(seconds),
            _ => bail!("`timeoutSeconds` must be a number of seconds from 1 to {MAX_SECONDS}"),
        };
        let network =
            network.map_or(Some(false), |asked| asked.as_bool()).context("`network` must be true or false")?;
        Ok(Self { command: command.to_owned(), limit, network })
    }
}

pub(super) struct Shell {
    guard: Arc<Guard>,
    settings: ShellSettings,
    python: Arc<Python>,
    secrets: Secrets,
    /// Or why there is none.
    pub(super) sandbox: OnceLock<Result<Sandbox, String>>,
    /// Shared by this host's commands.
    temp: Scratch,
}

impl Shell {
    pub fn new(guard: Arc<Guard>, settings: ShellSettings, python: Arc<Python>, secrets: Secrets) -> Self {
        Self { guard, settings, python, secrets, sandbox: OnceLock::new(), temp: Scratch::default() }
    }

    pub fn spec(&self) -> ToolSpec {
        let seconds = format!("Default {DEFAULT_SECONDS}, at most {MAX_SECONDS}");
        let mut properties = json!({
            "command": {"type": "string"},
            "timeoutSeconds": {"type": "integer", "description": seconds},
        });
        if !self.settings.network {
            properties["network"] = json!({"type": "boolean", "description": "Ask the user for network access"});
        }
        ToolSpec {
            name: NAME.into(),
            description: "Run a bash command. It can write only in the workspace and $TMPDIR. \
                Each call is a new shell, and background jobs end with it."
                .into(),
            parameters: json!({"type": "object", "properties": properties, "required": ["command"]}).to_string(),
        }
    }

    pub fn needs_approval(&self, call: &Call) -> Option<String> {
        self.question(call, &Request::parse(&call.arguments).ok()?)
    }

    fn question(&self, call: &Call, request: &Request) -> Option<String> {
        let how = match self.sandbox() {
            Ok(_) if request.network && !self.settings.network => "with network access".to_owned(),
            Err(cause) if !call.read_only => format!("with no sandbox ({cause})"),
            _ => return None,
        };
        Some(format!("Run in {} {how}: {}", call.cwd, request.command))
    }

    fn sandbox(&self) -> &Result<Sandbox, String> {
        self.sandbox.get_or_init(|| Sandbox::probe(self.guard.root()).map_err(|error| format!("{error:#}")))
    }

    pub async fn run(self: Arc<Self>, call: Call) -> Result<Output> {
        let request = Arc::new(Request::parse(&call.arguments)?);
        let call = Arc::new(call);
        let (shell, checked, asked) = (self.clone(), call.clone(), request.clone());
        let cwd = tokio::task::spawn_blocking(move || shell.admit(&checked, &asked)).await??;

        let mut text = String::new();
        if self.settings.python
            && python::is_invoked_by(&request.command)
            && let Err(cause) = self.python.prepare_once().await
        {
            text = format!("[The shared Python environment is not ready, so this is the system's Python. {cause}]\n");
        }
        let limit = request.limit;
        let shell = self.clone();
        let launch = tokio::task::spawn_blocking(move || shell.launch(&call, &request, &cwd)).await??;
        let mut capture = Capture::new(MAX_OUTPUT_BYTES, &self.secrets);
        let status = process::run(launch.command.into(), limit, &mut capture).await.context("bash did not start")?;
        if status.is_some() {
            launch.pins.release();
        }
        text += &capture.into_text();
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        text += &describe_end(status, limit);
        Ok(text_output(text, !status.is_some_and(|status| status.success())))
    }

    /// Refuses a call that may not run, and otherwise gives its resolved folder.
    fn admit(&self, call: &Call, request: &Request) -> Result<PathBuf> {
        if let (true, Err(cause)) = (call.read_only, self.sandbox()) {
            bail!("bash cannot run in a read-only session, because there is no sandbox to hold it to that: {cause}");
        }
        ensure!(call.approved || self.question(call, request).is_none(), "this command needs the user's approval");
        let (cwd, zone) = self.guard.resolve(&self.guard.root().join(&call.cwd))?;
        ensure!(zone != Zone::Hidden && cwd.is_dir(), "the working folder {} is missing or protected", call.cwd);
        Ok(cwd)
    }

    fn launch(&self, call: &Call, request: &Request, cwd: &Path) -> Result<Launch> {
        let bash = environment::trusted_programs("bash", self.guard.root()).into_iter().next();
        let bash = bash.unwrap_or_else(|| "/bin/bash".into());
        let temp = self.temp.path("pbot-shell-")?;
        let venv = self.python.ready_folder();
        let mut launch = match self.sandbox() {
            Ok(sandbox) => {
                let (guard, read_only, venv) = (&*self.guard, call.read_only, venv.as_deref());
                let network = self.settings.network || request.network;
                sandbox.launch(&Policy { guard, cwd, temp: &temp, venv, read_only, network, runner: None }, &bash)?
            }
            Err(_) => Launch::plain(&bash, cwd),
        };
        launch.command.args(["-c", "--", &request.command]).env_clear().envs(self.environment(&temp, venv.as_deref()));
        Ok(launch)
    }

    fn environment(&self, temp: &Path, venv: Option<&Path>) -> Environment {
        let mut variables = environment::inherited(&self.settings.pass_env, &self.secrets);
        environment::use_temp(&mut variables, temp);
        if let Some(venv) = venv {
            python::activate(venv, &mut variables);
        }
        variables
    }
}

fn describe_end(status: Option<ExitStatus>, limit: Duration) -> String {
    match status {
        // A shell reports death by a signal in the same way.
        Some(status) => format!("[exit status {}]", status.code().unwrap_or(128 + status.signal().unwrap_or(0))),
        None => format!("[stopped after {} s; `timeoutSeconds` can be up to {MAX_SECONDS}]", limit.as_secs_f64()),
    }
}
