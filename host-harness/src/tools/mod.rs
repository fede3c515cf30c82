//! The host's own tools: a sandboxed shell with its shared Python, the user's MCP servers, and pi.

mod capture;
mod environment;
mod mcp;
mod process;
mod python;
mod runner;
mod sandbox;
mod scratch;
mod shell;
#[cfg(test)]
mod tests;

pub use mcp::McpServer;
pub use runner::{PiSettings, RunnerSettings, Runners};
pub use shell::ShellSettings;

use crate::files::Guard;
use crate::files::places::STORE;
use crate::wit::model::ToolSpec;
use crate::wit::tools::{Call, Output, PythonState};
use crate::{Secrets, Tools};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use mcp::McpTools;
use python::Python;
use shell::Shell;
use std::collections::BTreeMap;
use std::sync::Arc;

/// `bash`, and the tools of the configured MCP servers.
pub struct HostTools {
    shell: Arc<Shell>,
    python: Arc<Python>,
    mcp: Arc<McpTools>,
    secrets: Secrets,
}

impl HostTools {
    /// Connects to every MCP server at once, and adds their secrets to `secrets`.
    pub async fn start(
        guard: Arc<Guard>,
        shell: ShellSettings,
        mcp: BTreeMap<String, McpServer>,
        secrets: Secrets,
    ) -> Self {
        // A user with no home folder gets an environment for each workspace.
        let data = crate::settings::data_dir().unwrap_or_else(|_| guard.root().join(STORE));
        let python = Python::new(data.join("python"), guard.root(), secrets.clone());
        Self::with_python(guard, shell, mcp, secrets, Arc::new(python)).await
    }

    async fn with_python(
        guard: Arc<Guard>,
        shell: ShellSettings,
        mcp: BTreeMap<String, McpServer>,
        secrets: Secrets,
        python: Arc<Python>,
    ) -> Self {
        let mcp = Arc::new(McpTools::connect(mcp, guard.root(), &secrets).await);
        Self { shell: Arc::new(Shell::new(guard, shell, python.clone(), secrets.clone())), python, mcp, secrets }
    }

    /// Why each MCP server that is left out could not be used.
    pub fn warnings(&self) -> Vec<String> {
        self.mcp.warnings.clone()
    }
}

impl Tools for HostTools {
    fn list(&self) -> Vec<ToolSpec> {
        std::iter::once(self.shell.spec()).chain(self.mcp.specs()).collect()
    }

    fn needs_approval(&self, call: &Call) -> Option<String> {
        if call.name == shell::NAME { self.shell.needs_approval(call) } else { None }
    }

    fn run(&self, call: Call) -> BoxFuture<'static, Output> {
        let (shell, mcp) = (self.shell.clone(), self.mcp.clone());
        reported(self.secrets.clone(), async move {
            if call.name == shell::NAME { shell.run(call).await } else { mcp.run(call).await }
        })
    }

    fn python(&self) -> Option<PythonState> {
        Some(self.python.state())
    }

    fn prepare_python(&self) -> BoxFuture<'static, Output> {
        let prepared = self.python.prepare();
        reported(self.secrets.clone(), async move {
            Ok(text_output(format!("Python is ready in {}", prepared.await?.display()), false))
        })
    }
}

fn text_output(text: String, failed: bool) -> Output {
    Output { text, images: Vec::new(), failed }
}

/// Turns an error into a failed output.
fn reported(
    secrets: Secrets,
    work: impl Future<Output = anyhow::Result<Output>> + Send + 'static,
) -> BoxFuture<'static, Output> {
    let failure = move |error| text_output(capture::bounded(&format!("{error:#}"), 4 << 10, &secrets), true);
    work.map(|result| result.unwrap_or_else(failure)).boxed()
}
