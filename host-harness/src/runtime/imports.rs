//! The component's imports, each passed on to what the host lends.

use super::calls::{Calls, Kind, Outcome};
use super::events::{Deltas, Viewers};
use crate::wit::filesystem::{self, Change, Chunk, DirEntry, FsError, Grant, Metadata, Resolved};
use crate::wit::storage::{self, Entry, Range, Scope, StorageError, Write};
use crate::wit::types::{self, Route};
use crate::wit::{http, model, process, tools};
use crate::{Filesystem, Http, Model, Processes, Storage, Thread, Tools};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use std::collections::HashMap;
use std::sync::Arc;
use wasmtime::StoreLimits;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::p2::pipe::MemoryOutputPipe;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

const MAX_STDERR_BYTES: usize = 16 << 10;
const NO_PROGRAMS: &str = "this host lends no program";

/// What an instance can reach. Its WASI grants no file, socket or environment variable.
pub struct Lent {
    pub(super) limits: StoreLimits,
    wasi: WasiCtx,
    table: ResourceTable,
    stderr: MemoryOutputPipe,
    /// Absent for an instance that is only asked for its catalog.
    services: Option<Services>,
    /// By their agents, with their latest calls. They go with the instance, since a new one knows of none.
    threads: HashMap<String, (u64, Box<dyn Thread>)>,
}

pub(super) struct Services {
    pub storage: Box<dyn Storage>,
    pub model: Arc<dyn Model>,
    pub filesystem: Arc<dyn Filesystem>,
    pub tools: Option<Arc<dyn Tools>>,
    pub http: Option<Arc<dyn Http>>,
    pub processes: Option<Arc<dyn Processes>>,
    pub calls: Calls,
    pub viewers: Viewers,
}

impl Lent {
    pub(super) fn new(services: Option<Services>) -> Self {
        let stderr = MemoryOutputPipe::new(MAX_STDERR_BYTES);
        let wasi = WasiCtx::builder()
            .stderr(stderr.clone())
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .build();
        Self {
            limits: StoreLimits::default(),
            wasi,
            table: ResourceTable::new(),
            stderr,
            services,
            threads: HashMap::new(),
        }
    }

    pub(super) fn nothing() -> Self {
        Self::new(None)
    }

    pub(super) fn hand_over(&mut self) -> Self {
        Self::new(self.services.take())
    }

    /// A panic's message, which the trap itself does not carry.
    pub(super) fn last_words(&self) -> String {
        String::from_utf8_lossy(&self.stderr.contents()).trim().into()
    }

    pub(super) fn services(&mut self) -> wasmtime::Result<&mut Services> {
        self.services.as_mut().ok_or_else(|| wasmtime::format_err!("the component used an import before it was opened"))
    }
}

impl Services {
    fn start_tool(&mut self, id: u64, run: impl FnOnce(&dyn Tools) -> BoxFuture<'static, tools::Output>) {
        let declined =
            || async { tools::Output { text: "this host has no tools".into(), images: vec![], failed: true } }.boxed();
        self.calls.start(id, Kind::Tool, self.tools.as_deref().map_or_else(declined, run).map(Outcome::Tool).boxed());
    }
}

impl WasiView for Lent {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

/// What an import returns. An error traps the guest.
type Import<T> = wasmtime::Result<T>;

impl types::Host for Lent {}

impl storage::Host for Lent {
    fn revision(&mut self, scope: Scope) -> Import<Result<u64, StorageError>> {
        Ok(self.services()?.storage.revision(scope))
    }

    fn get(&mut self, scope: Scope, key: String) -> Import<Result<Option<Vec<u8>>, StorageError>> {
        Ok(self.services()?.storage.get(scope, &key))
    }

    fn scan(&mut self, scope: Scope, range: Range) -> Import<Result<Vec<Entry>, StorageError>> {
        Ok(self.services()?.storage.scan(scope, &range))
    }

    fn commit(
        &mut self,
        scope: Scope,
        expected_revision: u64,
        writes: Vec<Write>,
    ) -> Import<Result<u64, StorageError>> {
        Ok(self.services()?.storage.commit(scope, expected_revision, &writes))
    }
}

impl model::Host for Lent {
    fn describe(&mut self, route: Route, thinking: Option<String>) -> Import<Result<model::ModelInfo, model::Failure>> {
        Ok(self.services()?.model.describe(&route, thinking.as_deref()))
    }

    fn start(&mut self, id: u64, request: model::Request) -> Import<()> {
        let model = self.services()?.model.clone();
        if let Some(agent_id) = request.agent_id.clone() {
            self.threads.remove(&agent_id);
            if let Some(thread) = model.hold(&request) {
                self.threads.insert(agent_id.clone(), (id, thread));
                return self.extend(id, agent_id, request.messages, request.max_output_tokens);
            }
        }
        let Services { calls, viewers, .. } = self.services()?;
        let deltas = Deltas { viewers: viewers.clone(), agent_id: request.agent_id.clone() };
        calls.start(id, Kind::Model, async move { Outcome::Model(model.complete(request, deltas).await) }.boxed());
        Ok(())
    }

    fn holds(&mut self, agent_id: String, id: u64) -> Import<bool> {
        Ok(self.threads.get(&agent_id).is_some_and(|(latest, thread)| *latest == id && thread.is_current()))
    }

    fn extend(
        &mut self,
        id: u64,
        agent_id: String,
        messages: Vec<model::Message>,
        max_output_tokens: Option<u32>,
    ) -> Import<()> {
        let held = self.threads.remove(&agent_id);
        let (_, mut thread) = held.ok_or_else(|| wasmtime::format_err!("no request of agent {agent_id} is held"))?;
        let Services { calls, viewers, .. } = self.services()?;
        let deltas = Deltas { viewers: viewers.clone(), agent_id: Some(agent_id.clone()) };
        calls.start(id, Kind::Model, thread.extend(messages, max_output_tokens, deltas).map(Outcome::Model).boxed());
        self.threads.insert(agent_id, (id, thread));
        Ok(())
    }

    fn release(&mut self, agent_id: String) -> Import<()> {
        self.threads.remove(&agent_id);
        Ok(())
    }

    fn cancel(&mut self, id: u64) -> Import<()> {
        self.services().map(|services| services.calls.cancel(id))
    }

    fn poll(&mut self) -> Import<Vec<model::Ended>> {
        let ended = self.services()?.calls.offered().filter_map(|(id, outcome)| match outcome {
            Outcome::Model(outcome) => Some(model::Ended { id: *id, outcome: outcome.clone() }),
            _ => None,
        });
        Ok(ended.collect())
    }
}

impl filesystem::Host for Lent {
    fn resolve(&mut self, path: String) -> Import<Result<Resolved, FsError>> {
        Ok(self.services()?.filesystem.resolve(&path))
    }

    fn stat(&mut self, path: String) -> Import<Result<Option<Metadata>, FsError>> {
        Ok(self.services()?.filesystem.stat(&path))
    }

    fn read(&mut self, path: String, offset: u64, length: u32) -> Import<Result<Chunk, FsError>> {
        Ok(self.services()?.filesystem.read(&path, offset, length))
    }

    fn list(&mut self, path: String, after: String, limit: u32) -> Import<Result<Vec<DirEntry>, FsError>> {
        Ok(self.services()?.filesystem.list(&path, &after, limit))
    }

    fn apply(&mut self, changes: Vec<Change>, grant: Grant) -> Import<Result<(), FsError>> {
        Ok(self.services()?.filesystem.apply(&changes, &grant))
    }
}

impl tools::Host for Lent {
    fn list(&mut self) -> Import<Vec<model::ToolSpec>> {
        Ok(self.services()?.tools.as_ref().map(|tools| tools.list()).unwrap_or_default())
    }

    fn needs_approval(&mut self, call: tools::Call) -> Import<Option<String>> {
        Ok(self.services()?.tools.as_ref().and_then(|tools| tools.needs_approval(&call)))
    }

    fn start(&mut self, id: u64, call: tools::Call) -> Import<()> {
        self.services().map(|services| services.start_tool(id, |tools| tools.run(call)))
    }

    fn cancel(&mut self, id: u64) -> Import<()> {
        model::Host::cancel(self, id)
    }

    fn poll(&mut self) -> Import<Vec<tools::Ended>> {
        let ended = self.services()?.calls.offered().filter_map(|(id, outcome)| match outcome {
            Outcome::Tool(output) => Some(tools::Ended { id: *id, output: output.clone() }),
            _ => None,
        });
        Ok(ended.collect())
    }

    fn python(&mut self) -> Import<Option<tools::PythonState>> {
        Ok(self.services()?.tools.as_ref().and_then(|tools| tools.python()))
    }

    fn prepare_python(&mut self, id: u64) -> Import<()> {
        self.services().map(|services| services.start_tool(id, |tools| tools.prepare_python()))
    }
}

impl process::Host for Lent {
    fn describe(&mut self, name: String) -> Import<Result<process::Program, process::ProcessError>> {
        let declined = || Err(process::ProcessError::Declined(NO_PROGRAMS.into()));
        Ok(self.services()?.processes.as_ref().map_or_else(declined, |processes| processes.describe(&name)))
    }

    fn spawn(&mut self, id: u64, launch: process::Launch) -> Import<()> {
        let Services { processes, calls, .. } = self.services()?;
        let declined = || async { process::Exit { cause: NO_PROGRAMS.into(), stderr: String::new() } }.boxed();
        calls.spawn(id, |pipes| processes.as_ref().map_or_else(declined, |processes| processes.run(launch, pipes)));
        Ok(())
    }

    fn write_line(&mut self, id: u64, line: String) -> Import<()> {
        self.services().map(|services| services.calls.write_line(id, line))
    }

    fn end(&mut self, id: u64) -> Import<()> {
        self.services().map(|services| services.calls.close_input(id))
    }

    fn poll(&mut self) -> Import<Vec<process::Event>> {
        Ok(self.services()?.calls.offered_child_events())
    }
}

impl http::Host for Lent {
    fn describe(&mut self, service: String) -> Import<Option<http::Endpoint>> {
        Ok(self.services()?.http.as_ref().and_then(|http| http.describe(&service)))
    }

    fn start(&mut self, id: u64, request: http::Request) -> Import<()> {
        let Services { http, calls, .. } = self.services()?;
        let declined = || async { Err(http::HttpError::Unreachable("this host lends no service".into())) }.boxed();
        let call = http.as_ref().map_or_else(declined, |http| http.request(request));
        calls.start(id, Kind::Http, call.map(Outcome::Http).boxed());
        Ok(())
    }

    fn cancel(&mut self, id: u64) -> Import<()> {
        model::Host::cancel(self, id)
    }

    fn poll(&mut self) -> Import<Vec<http::Ended>> {
        let ended = self.services()?.calls.offered().filter_map(|(id, outcome)| match outcome {
            Outcome::Http(outcome) => Some(http::Ended { id: *id, outcome: outcome.clone() }),
            _ => None,
        });
        Ok(ended.collect())
    }
}
