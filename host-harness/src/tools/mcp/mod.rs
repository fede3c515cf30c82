//! The tools of the MCP servers in the user's settings.

mod convert;
mod server;
mod settings;

pub use settings::McpServer;

use super::capture::bounded;
use crate::Secrets;
use crate::wit::model::ToolSpec;
use crate::wit::tools::{Call, Output};
use anyhow::{Context, Result, ensure};
use futures_util::future::join_all;
use rmcp::model::{CallToolRequestParams, JsonObject, Tool};
use server::Server;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

const MAX_DESCRIPTION_BYTES: usize = 4 << 10;

pub(super) struct McpTools {
    /// By the name that models see.
    tools: BTreeMap<String, (Arc<Server>, Tool)>,
    pub warnings: Vec<String>,
    secrets: Secrets,
}

impl McpTools {
    pub async fn connect(settings: BTreeMap<String, McpServer>, workspace_root: &Path, secrets: &Secrets) -> Self {
        let servers: Vec<Arc<Server>> = settings
            .into_iter()
            .map(|(name, settings)| Arc::new(Server::new(name, settings, workspace_root.to_owned(), secrets.clone())))
            .collect();
        let listings = join_all(servers.iter().map(|server| server.tools())).await;
        let mut mcp = Self { tools: BTreeMap::new(), warnings: Vec::new(), secrets: secrets.clone() };
        for (server, listing) in servers.iter().zip(listings) {
            match listing {
                Ok(tools) => mcp.add(server, tools),
                Err(error) => {
                    let warning = bounded(&format!("MCP server {} is left out: {error:#}", server.name), 2048, secrets);
                    tracing::warn!("{warning}");
                    mcp.warnings.push(warning);
                }
            }
        }
        mcp
    }

    fn add(&mut self, server: &Arc<Server>, mut tools: Vec<Tool>) {
        tools.sort_by(|a, b| a.name.cmp(&b.name));
        tools.dedup_by(|a, b| a.name == b.name);
        for tool in tools {
            let name = convert::tool_name(&server.name, &tool.name, |name| self.tools.contains_key(name));
            self.tools.insert(name, (server.clone(), tool));
        }
    }

    pub fn specs(&self) -> impl Iterator<Item = ToolSpec> {
        self.tools.iter().map(|(name, (_, tool))| ToolSpec {
            name: name.clone(),
            description: bounded(tool.description.as_ref().unwrap_or(&tool.name), MAX_DESCRIPTION_BYTES, &self.secrets),
            parameters: self.secrets.mask(&convert::object_schema(&tool.input_schema).to_string()),
        })
    }

    pub async fn run(&self, call: Call) -> Result<Output> {
        let (server, tool) = self.tools.get(&call.name).with_context(|| format!("there is no tool {}", call.name))?;
        let only_reads = tool.annotations.as_ref().and_then(|hints| hints.read_only_hint) == Some(true);
        ensure!(only_reads || !call.read_only, "this session is read-only, and {} may change things", call.name);
        let arguments: JsonObject = serde_json::from_str(&call.arguments).context("the arguments must be an object")?;
        let result = server.call(CallToolRequestParams::new(tool.name.clone()).with_arguments(arguments)).await?;
        Ok(convert::output(result, &self.secrets))
    }
}
