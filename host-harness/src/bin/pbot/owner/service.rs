//! The engine as the command line sets it up, and one connection's use of it.

use super::protocol::{self, Reader, Request, Response, Welcome, Writer};
use super::stores;
use crate::context::Context;
use crate::failure::{Coded, Failure, Result};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use pbot::catalog::{Access, Catalog};
use pbot::files::{Guard, GuardedFilesystem};
use pbot::models::Providers;
use pbot::settings::Settings;
use pbot::social::Social;
use pbot::tools::{HostTools, McpServer, Runners, ShellSettings};
use pbot::wit::command::{Invocation, Reply};
use pbot::wit::driver::Limits;
use pbot::{Event, Host, Secrets, Setup, settings};
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tokio::sync::{Mutex, OnceCell, mpsc};

/// What a service is opened for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Work,
    /// One command's reads, which need no MCP server.
    Read,
    /// Reads in a workspace that has no store, and is not given one.
    ReadNothing,
}

pub struct Service {
    pub host: Host,
    pub tenure: pbot::store::Tenure,
    providers: Arc<Providers>,
    social: Social,
    runners: Runners,
    secrets: Secrets,
    guard: Arc<Guard>,
    lent: Mutex<Lent>,
    component: pbot::Component,
    component_id: String,
    warnings: Vec<String>,
    catalog: OnceCell<(String, Catalog)>,
    /// The owner's life is bound to the command that started it.
    pub is_tethered: AtomicBool,
}

/// The settings in force, and the tools made from them.
struct Lent {
    limits: settings::Limits,
    tool_settings: (ShellSettings, BTreeMap<String, McpServer>),
    /// The last is in use. Earlier ones stay, for the calls that they may still be running.
    tools: Vec<Arc<HostTools>>,
}

fn engine_limits(settings::Limits { max_steps, max_concurrent_calls, max_calls }: settings::Limits) -> Limits {
    Limits { max_steps, max_concurrent_calls, max_calls }
}

/// How a connection ended.
#[derive(PartialEq)]
pub enum Parting {
    Bye,
    Lost,
}

impl Service {
    pub async fn open(context: &Context, purpose: Purpose) -> Result<Self> {
        let Context { root, settings, .. } = context;
        let folders = || anyhow::Ok((settings::config_dir()?, settings::data_dir()?, settings::cache_dir()?));
        let (config_dir, data_dir, cache_dir) = folders().coded("INVALID_SETTINGS")?;
        let library_dir = data_dir.join("library");
        let secrets = Secrets::default();
        let (storage, tenure) = stores::open(context, purpose, &secrets).await?;
        let social = Social::new(library_dir.join("social"), purpose == Purpose::Work, secrets.clone());
        social.choose(settings.social.server.clone());
        let guard = Arc::new(Guard::new(root, vec![context.settings_file.clone(), config_dir, library_dir, cache_dir]));
        let providers = Arc::new(Providers::new(secrets.clone()));
        providers.configure(settings.provider_table(None));
        let filesystem = GuardedFilesystem::new(guard.clone(), secrets.clone());
        let mut setup = Setup::new(root, storage, providers.clone(), filesystem);

        let servers = if purpose == Purpose::Work { settings.mcp.clone() } else { Default::default() };
        let tools = Arc::new(HostTools::start(guard.clone(), settings.shell.clone(), servers, secrets.clone()).await);
        let warnings = tools.warnings();
        setup.tools = Some(tools.clone());
        setup.http = Some(Arc::new(social.clone()));
        let runners = Runners::new(guard.clone(), secrets.clone());
        runners.configure(settings.runners.clone());
        setup.processes = Some(Arc::new(runners.clone()));
        setup.options.limits = engine_limits(settings.limits);
        let tool_settings = (settings.shell.clone(), settings.mcp.clone());
        let lent = Mutex::new(Lent { limits: settings.limits, tool_settings, tools: vec![tools] });
        setup
            .options
            .skill_folders
            .extend(std::env::home_dir().map(|home| home.join(".agents/skills").to_string_lossy().into()));
        if let Some(mebibytes) = settings.component.memory_mib {
            setup.caps.memory_bytes = (mebibytes as usize) << 20;
        }
        if let Some(seconds) = settings.component.cpu_seconds {
            setup.caps.call_time = Duration::from_secs(seconds.into());
        }
        let host = Host::start(context.component()?, setup).await?;
        let component_id = context.wasm.id().into();
        Ok(Self {
            host,
            tenure,
            providers,
            social,
            runners,
            secrets,
            guard,
            lent,
            component: context.component()?.clone(),
            component_id,
            warnings,
            catalog: OnceCell::new(),
            is_tethered: false.into(),
        })
    }

    /// Takes up changed limits, shell settings, MCP servers, runners and the social server.
    async fn reload(&self, settings_file: &Path) -> Result<()> {
        let Settings { limits, shell, mcp, social, runners, .. } =
            Settings::load_from(settings_file).coded("INVALID_SETTINGS")?;
        self.social.choose(social.server);
        self.runners.configure(runners);
        let (mut lent, tool_settings) = (self.lent.lock().await, (shell, mcp));
        if (lent.limits, &lent.tool_settings) == (limits, &tool_settings) {
            return Ok(());
        }
        if lent.tool_settings != tool_settings {
            let (shell, mcp) = tool_settings.clone();
            lent.tools.push(Arc::new(HostTools::start(self.guard.clone(), shell, mcp, self.secrets.clone()).await));
        }
        (lent.limits, lent.tool_settings) = (limits, tool_settings);
        Ok(self.host.reconfigure(engine_limits(limits), lent.tools.last().map(|tools| tools.clone() as _)).await?)
    }

    pub fn welcome(&self, build: &str, component: Option<&str>) -> Welcome {
        let difference = if build != protocol::build() {
            format!("is pbot {}, and this is {build}", protocol::build())
        } else if component.is_some_and(|id| id != self.component_id) {
            "runs another component".into()
        } else {
            return Ok(self.warnings.clone());
        };
        let process = std::process::id();
        let message = format!(
            "this workspace's owner (process {process}) {difference}; let its work finish, then run `pbot stop`"
        );
        Err(Failure::new(protocol::OWNER_MISMATCH, message))
    }

    async fn catalog(&self) -> Result<&(String, Catalog)> {
        let load = async || {
            let json = self.component.catalog().coded("INVALID_COMPONENT")?;
            Catalog::parse(&json).coded("INVALID_COMPONENT").map(|catalog| (json, catalog))
        };
        self.catalog.get_or_try_init(load).await
    }

    /// Another command's work must not die with the one that started this owner.
    async fn untether_for(&self, Invocation { name, input, .. }: &Invocation) -> Result<()> {
        if self.is_tethered.load(Ordering::SeqCst) && self.catalog().await?.1.access(name, input) == Access::Write {
            self.is_tethered.store(false, Ordering::SeqCst);
        }
        Ok(())
    }

    /// Serves a greeted connection until it ends. `is_tether` marks the command that started this owner.
    pub async fn converse(&self, reader: &mut Reader, writer: &mut Writer, is_tether: bool) -> Parting {
        let (progress_sender, mut progress) = mpsc::unbounded_channel();
        let mut events: Option<mpsc::Receiver<Event>> = None;
        let mut calls = FuturesUnordered::new();
        let answer = async |id: u64, request: Request| {
            let result = async {
                let Request::Call { caller, mut invocation, .. } = request else {
                    return Ok(Reply {
                        json: self.catalog().await?.0.clone(),
                        text: None,
                        emphasis: vec![],
                        succeeded: true,
                    });
                };
                if !is_tether {
                    self.untether_for(&invocation).await?;
                }
                invocation.input = self.secrets.mask(&invocation.input);
                let sender = progress_sender.clone();
                Ok(self
                    .host
                    .invoke(caller, *invocation, move |fraction| drop(sender.send(Response::Progress { id, fraction })))
                    .await?)
            };
            Response::Reply { id, result: result.await }
        };
        loop {
            let response = tokio::select! {
                biased;
                request = reader.next() => {
                    match request {
                        None => return Parting::Lost,
                        Some(Request::Bye) => return Parting::Bye,
                        Some(Request::Settings { file, providers }) => {
                            self.providers.configure(providers);
                            self.reload(&file).await.unwrap_or_else(|failure| tracing::warn!("{}", failure.message));
                        }
                        Some(Request::Watch) => events = Some(self.host.subscribe()),
                        Some(Request::Untether) => drop(self.is_tethered.fetch_and(!is_tether, Ordering::SeqCst)),
                        Some(request @ (Request::Call { id, .. } | Request::Catalog { id })) => calls.push(answer(id, request)),
                    }
                    continue;
                }
                Some(event) = async { events.as_mut()?.recv().await } => {
                    writer.queue(&Response::Event(event));
                    None
                }
                Some(response) = progress.recv() => Some(response),
                Some(response) = calls.next() => Some(response),
            };
            // A reply follows the changes that led to it.
            while let Some(event) = events.as_mut().and_then(|events| events.try_recv().ok()) {
                writer.queue(&Response::Event(event));
            }
            response.iter().for_each(|response| writer.queue(response));
            writer.flush().await;
        }
    }
}
