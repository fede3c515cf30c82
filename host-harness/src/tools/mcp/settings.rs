//! One `[mcp.NAME]` table of the settings.

use crate::Secrets;
use crate::settings::{process_environment, variable_name};
use anyhow::{Context, Result};
use reqwest::Url;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// An MCP server: either a `command` to start or a `url` to call.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields, expecting = "a table such as [mcp.files]")]
pub struct McpServer {
    /// The program of a stdio server.
    pub command: Option<String>,
    /// Its arguments.
    pub args: Vec<String>,
    /// Variables to set for it.
    pub env: BTreeMap<String, String>,
    /// Variables of pbot's own environment to hand on to it, such as a token.
    pub pass_env: Vec<String>,
    /// Its folder. A relative one is in the workspace. The default is `/`.
    pub cwd: Option<PathBuf>,
    /// The address of a Streamable HTTP server.
    pub url: Option<String>,
    /// The variable that holds its bearer token.
    #[serde(deserialize_with = "variable_name")]
    pub bearer_token_env: Option<String>,
    /// How long the server may take to connect and list its tools.
    pub startup_timeout_seconds: u32,
    /// How long one call may take.
    pub timeout_seconds: u32,
}

impl Default for McpServer {
    fn default() -> Self {
        Self {
            command: None,
            args: Vec::new(),
            env: BTreeMap::new(),
            pass_env: Vec::new(),
            cwd: None,
            url: None,
            bearer_token_env: None,
            startup_timeout_seconds: 30,
            timeout_seconds: 300,
        }
    }
}

impl McpServer {
    /// Only what looks like a credential is added: masking a path or a host name would garble the user's files.
    pub(super) fn add_secrets(&self, secrets: &Secrets) {
        let passed = self.pass_env.iter().filter_map(|name| Some((name.clone(), variable(name).ok()?)));
        let url = self.url.iter().map(|url| (String::new(), url.clone()));
        for (name, value) in self.env.clone().into_iter().chain(passed).chain(url) {
            match Url::parse(&value) {
                Ok(url) if url.has_host() => {
                    let in_query = url.query_pairs().filter(|(name, _)| names_secret(name)).map(|(_, value)| value);
                    in_query.chain(url.password().map(Into::into)).for_each(|secret| secrets.add(&secret));
                }
                _ if names_secret(&name) && !std::path::Path::new(&value).exists() => secrets.add(&value),
                _ => {}
            }
        }
        if let Ok(Some(token)) = self.bearer_token() {
            secrets.add(&token);
        }
    }

    pub(super) fn bearer_token(&self) -> Result<Option<String>> {
        self.bearer_token_env.as_deref().map(variable).transpose()
    }
}

pub(super) fn variable(name: &str) -> Result<String> {
    process_environment(name).with_context(|| format!("the environment variable {name} is not set"))
}

fn names_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let endings = ["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASS", "AUTH", "AUTHORIZATION", "CREDENTIALS"];
    name.split(['_', '-']).any(|word| word == "PAT" || endings.iter().any(|ending| word.ends_with(ending)))
}
