//! `pbot mcp`: the catalog's model tools for an MCP client, which acts as a coordinator.

use super::args::Options;
use super::feature::local_catalog;
use crate::context::Context;
use crate::failure::{Coded, Failure, Result};
use crate::owner::Client;
use pbot::catalog::{Access, Catalog};
use pbot::wit::types::{Caller, Role};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};

/// Clients give up on a call after about a minute.
const LONGEST_WAIT_SECONDS: u32 = 45;
const INSTRUCTIONS: &str = "Starting work returns its id at once, and the work goes on if you disconnect. Nothing \
notifies you: use a wait action, which returns within 45 seconds, and call it again while the state is busy or \
running. Check the state before you believe a report.";

struct Server {
    context: Context,
    catalog: Catalog,
    caller: Caller,
}

pub async fn run(context: Context, options: &Options) -> Result<()> {
    let caller = Caller { role: Role::Coordinator, ..options.caller(context.route(options.model.as_deref())?) };
    let server = Server { catalog: local_catalog(&context)?, context, caller };
    let service = server.serve(rmcp::transport::stdio()).await.coded("HOST_ERROR")?;
    service.waiting().await.map(drop).coded("HOST_ERROR")
}

impl Server {
    /// Each call has its own connection, so that an idle client keeps no owner alive.
    async fn call(&self, command: &str, mut input: Value, cancelled: impl Future<Output = ()>) -> Result<Value> {
        let access = self.catalog.access(command, &input.to_string());
        let timeout = &input["timeoutSeconds"];
        let is_too_long = |seconds: f64| seconds == 0.0 || seconds > LONGEST_WAIT_SECONDS.into();
        if access == Access::Wait && (timeout.is_null() || *timeout == "" || timeout.as_f64().is_some_and(is_too_long))
        {
            input["timeoutSeconds"] = LONGEST_WAIT_SECONDS.into();
        }
        let client = Client::open(&self.context, access.into()).await?;
        client.untether();
        if access == Access::Write {
            client.configure(&self.context, self.caller.model.as_ref());
        }
        let outcome = tokio::select! {
            outcome = client.call(&self.caller, command, input) => outcome.map(|(result, _)| result),
            () = cancelled => Err(Failure::new("CANCELLED", "the client cancelled the call")),
        };
        client.close().await;
        outcome
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("pbot", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.catalog.commands.iter().filter_map(|command| command.tool.as_ref());
        let tools = tools.map(|tool| Tool::new(tool.name.clone(), tool.description.clone(), tool.parameters.clone()));
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let mut commands = self.catalog.commands.iter();
        let Some(command) =
            commands.find(|command| command.tool.as_ref().is_some_and(|tool| tool.name == request.name))
        else {
            return Err(ErrorData::invalid_params(format!("unknown tool {:?}", request.name), None));
        };
        let input = Value::Object(request.arguments.unwrap_or_default());
        let result = match self.call(&command.name, input, context.ct.cancelled()).await {
            Ok(result) => CallToolResult::success(vec![ContentBlock::text(result.to_string())]),
            Err(failure) => CallToolResult::error(vec![ContentBlock::text(json!({"error": failure}).to_string())]),
        };
        Ok(result.into())
    }
}
