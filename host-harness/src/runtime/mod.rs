//! Running the component under wasmtime.

mod calls;
mod component;
mod events;
mod imports;
mod instance;
mod reader;
mod watchdog;
mod worker;

use crate::wit::Exports;
use crate::wit::command::{Fraction, Invocation, Reply};
use crate::wit::driver::{Limits, Options};
use crate::wit::types::{Caller, Error, Role, Route};
use crate::{Filesystem, Http, Model, Processes, Storage, Tools};
pub use component::{Component, Wasm};
use events::Viewers;
pub use events::{Deltas, Event};
pub use imports::Lent;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use tokio::sync::{oneshot, watch};
use worker::{Command, Message, Worker, unavailable};

/// What an instance may use. One that passes a cap is replaced, and other work carries on.
#[derive(Clone, Copy, Debug)]
pub struct Caps {
    /// Of linear memory.
    pub memory_bytes: usize,
    /// Of processor time, for one command or tick.
    pub call_time: Duration,
}

impl Default for Caps {
    fn default() -> Self {
        Self { memory_bytes: 1 << 30, call_time: Duration::from_secs(30) }
    }
}

/// Everything that a [`Host`] is started with.
pub struct Setup {
    /// The workspace, and the engine's limits.
    pub options: Options,
    /// Bounds on the component itself.
    pub caps: Caps,
    /// Only one host may use a workspace's storage at a time.
    pub storage: Box<dyn Storage>,
    /// The models that agents call.
    pub model: Arc<dyn Model>,
    /// The files that agents see.
    pub filesystem: Arc<dyn Filesystem>,
    /// With none, agents have only the engine's own tools.
    pub tools: Option<Arc<dyn Tools>>,
    /// With none, bots talk with no other home.
    pub http: Option<Arc<dyn Http>>,
    /// With none, every agent works in the built-in loop.
    pub processes: Option<Arc<dyn Processes>>,
}

impl Setup {
    /// Default limits and caps, and no host tools. `workspace_root` must be a resolved path.
    pub fn new(
        workspace_root: &Path,
        storage: impl Storage + 'static,
        model: Arc<dyn Model>,
        filesystem: impl Filesystem + 'static,
    ) -> Self {
        let options = Options {
            host: "pbot".into(),
            workspace_root: workspace_root.to_string_lossy().into(),
            skill_folders: vec![],
            limits: Limits { max_steps: None, max_concurrent_calls: None, max_calls: None },
        };
        Self {
            options,
            caps: Caps::default(),
            storage: Box::new(storage),
            model,
            filesystem: Arc::new(filesystem),
            tools: None,
            http: None,
            processes: None,
        }
    }
}

impl Caller {
    /// A person in `session`, with no limits of their own.
    pub fn human(session: &str, model: Option<Route>) -> Self {
        let session = session.into();
        Self {
            session,
            role: Role::Human,
            call_id: None,
            model,
            thinking: None,
            read_only: false,
            unattended: false,
            max_tokens: None,
            max_calls: None,
        }
    }
}

impl Invocation {
    /// A program's call of a command, with one JSON object as input.
    pub fn new(name: &str, input: String) -> Self {
        Self { name: name.into(), input, want_text: false, typist_offset: None, continuation: None }
    }
}

/// A running engine. Agents work in the background, on the tokio runtime that started it.
///
/// Dropping it abandons the work in flight, which the next host finds `interrupted`.
pub struct Host {
    inbox: mpsc::Sender<Message>,
    viewers: Viewers,
    live: watch::Receiver<bool>,
}

impl Host {
    /// Opens the workspace as after a restart.
    pub async fn start(component: &Component, setup: Setup) -> Result<Self, Error> {
        let Setup { options, caps, storage, model, filesystem, tools, http, processes } = setup;
        let (inbox, messages) = mpsc::channel();
        let (live_sender, live) = watch::channel(false);
        let (opened, has_opened) = oneshot::channel();
        let host = Self { inbox: inbox.clone(), viewers: Viewers::default(), live };
        let report = move |id, outcome| drop(inbox.send(Message::Ended(id, outcome)));
        let calls = calls::Calls::new(tokio::runtime::Handle::current(), report);
        let (component, viewers) = (component.clone(), host.viewers.clone());
        let services =
            imports::Services { storage, model, filesystem, tools, http, processes, calls, viewers: viewers.clone() };
        // Synchronous WASI must not run inside a tokio task, so the instance has a thread of its own.
        std::thread::spawn(move || {
            let instance = instance::Instance::new(&component, Lent::new(Some(services)), caps);
            let instance = instance.map_err(|cause| unavailable(format!("cannot start the component: {cause:#}")));
            match instance.and_then(|instance| Worker::open(instance, options, viewers, live_sender)) {
                Ok(worker) => {
                    drop(opened.send(Ok(())));
                    worker.serve(&messages);
                }
                Err(error) => drop(opened.send(Err(error))),
            }
        });
        has_opened.await.map_err(has_stopped)?.map(|()| host)
    }

    /// Runs a command with one JSON object as input. Actions such as `wait` resolve when their work is over.
    pub async fn call(&self, caller: &Caller, name: &str, input: impl ToString) -> Result<Reply, Error> {
        self.invoke(caller.clone(), Invocation::new(name, input.to_string()), drop).await
    }

    /// As [`call`](Self::call), with text for people if wanted, and the progress of long commands.
    pub async fn invoke(
        &self,
        caller: Caller,
        invocation: Invocation,
        on_progress: impl Fn(Fraction) + Send + 'static,
    ) -> Result<Reply, Error> {
        let (reply, replied) = oneshot::channel();
        let command = Command { caller, invocation, on_progress: Box::new(on_progress), reply };
        self.inbox.send(Message::Command(Box::new(command))).map_err(has_stopped)?;
        replied.await.map_err(has_stopped)?
    }

    /// Calls the typed exports, on the engine's thread.
    pub async fn with_exports<T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut wasmtime::Store<Lent>, &Exports) -> wasmtime::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        self.on_worker(|worker| worker.call(call)).await
    }

    /// Replaces the limits and tools that it was started with. Calls in flight carry on.
    pub async fn reconfigure(&self, limits: Limits, tools: Option<Arc<dyn Tools>>) -> Result<(), Error> {
        self.on_worker(move |worker| worker.reconfigure(limits, tools)).await
    }

    async fn on_worker<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Worker) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (reply, replied) = oneshot::channel();
        let direct = move |worker: &mut Worker| -> worker::Deferred {
            let result = work(worker);
            Box::new(move || drop(reply.send(result)))
        };
        self.inbox.send(Message::Direct(Box::new(direct))).map_err(has_stopped)?;
        replied.await.map_err(has_stopped)?
    }

    /// Changes and streamed text, from now on. The changes that a command causes come before its reply.
    pub fn subscribe(&self) -> tokio::sync::mpsc::Receiver<Event> {
        self.viewers.subscribe()
    }

    /// Whether a specialist is live or work is under way, so that stopping now would end it.
    pub fn live(&self) -> watch::Receiver<bool> {
        self.live.clone()
    }

    /// Stores the results that have arrived, abandons the work in flight, and closes the storage.
    pub async fn stop(&self) {
        drop(self.inbox.send(Message::Stop));
        let mut live = self.live();
        while live.changed().await.is_ok() {}
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        drop(self.inbox.send(Message::Stop));
    }
}

fn has_stopped<E>(_: E) -> Error {
    unavailable("the engine has stopped".into())
}
