//! A command's connection to its workspace's owner, which it finds, starts or becomes.

use super::folder::{Folder, Lock};
use super::protocol::{self, Greeting, Reader, Request, Response, Welcome, Writer, split};
use super::service::{Purpose, Service};
use crate::context::Context;
use crate::failure::{Coded, Failure, Result};
use crate::terminal;
use anyhow::Context as _;
use pbot::Event;
use pbot::catalog::{Access, Catalog};
use pbot::wit::command::{Fraction, Invocation, Reply};
use pbot::wit::types::{Caller, Route};
use serde_json::Value;
use std::collections::HashMap;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use tokio::net::UnixStream;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

pub const OWNER_GONE: &str = "OWNER_GONE";
/// How long another process may hold the workspace without listening, as one does while it starts or reads.
const MAX_WAIT: Duration = Duration::from_secs(120);
const RETRY_AFTER: Duration = Duration::from_millis(5);

/// What a command needs when no owner is up.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    /// It reads the store itself.
    Read,
    /// It opens the store itself, and makes one if there is none.
    Query,
    /// It starts an owner.
    Work,
}

impl From<Access> for Need {
    fn from(access: Access) -> Self {
        match access {
            Access::Read => Self::Read,
            Access::Query => Self::Query,
            Access::Wait | Access::Write => Self::Work,
        }
    }
}

pub struct Client {
    orders: mpsc::UnboundedSender<Order>,
    /// Ends with whether the owner is leaving.
    relay: JoinHandle<bool>,
    engine: Engine,
}

/// Where the engine runs.
enum Engine {
    Elsewhere,
    Child(Child),
    Here(JoinHandle<()>),
}

enum Order {
    Tell(Request),
    Ask(Box<dyn FnOnce(u64) -> Request + Send>, Awaited),
    Watch(mpsc::UnboundedSender<Event>),
}

struct Awaited {
    reply: oneshot::Sender<Result<Reply>>,
    on_progress: Box<dyn Fn(Fraction) + Send>,
}

impl Client {
    /// The owner that is up, if there is one.
    pub async fn find(context: &Context) -> Result<Option<Self>> {
        let Some(stream) = Folder::of(&context.root).connect() else { return Ok(None) };
        Ok(greet(context, stream).await?.map(|(reader, writer)| Self::over(reader, writer, Engine::Elsewhere)))
    }

    pub async fn open(context: &Context, need: Need) -> Result<Self> {
        let folder = Folder::of(&context.root);
        let began = Instant::now();
        while began.elapsed() < MAX_WAIT {
            if let Some(client) = Self::find(context).await? {
                return Ok(client);
            }
            if need == Need::Read && !folder.store_file().exists() && context.settings.store.is_none() {
                return Self::here(context, None).await;
            }
            match (folder.try_lock().coded("STORAGE_FAILED")?, need) {
                (None, _) => tokio::time::sleep(RETRY_AFTER).await,
                (Some(lock), Need::Read | Need::Query) => return Self::here(context, Some(lock)).await,
                (Some(lock), Need::Work) => {
                    if let Some(client) = Self::start_owner(context, &folder, lock).await? {
                        return Ok(client);
                    }
                }
            }
        }
        Err(Failure::new(
            "OWNER_BUSY",
            format!("another process has held {} for two minutes without answering", context.root.display()),
        ))
    }

    async fn here(context: &Context, lock: Option<Lock>) -> Result<Self> {
        let service = Service::open(context, if lock.is_some() { Purpose::Read } else { Purpose::ReadNothing }).await?;
        let (ours, theirs) = UnixStream::pair().coded("HOST_ERROR")?;
        let serving = tokio::spawn(async move {
            let (mut reader, mut writer) = split(theirs);
            service.converse(&mut reader, &mut writer, true).await;
            service.host.stop().await;
            drop(lock);
        });
        let (reader, writer) = split(ours);
        Ok(Self::over(reader, writer, Engine::Here(serving)))
    }

    /// `None` when another process became the owner first.
    async fn start_owner(context: &Context, folder: &Folder, lock: Lock) -> Result<Option<Self>> {
        let spawn = || {
            let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
            let mut command = Command::new(&context.program);
            command.arg("-C").arg(&context.root);
            if let Some(file) = &context.component_file {
                command.arg("--component").arg(file);
            }
            command.args(["serve", "--tethered"]).stdin(OwnedFd::from(theirs)).stdout(Stdio::null());
            command.stderr(File::create(folder.log_file())?);
            drop(lock);
            ours.set_nonblocking(true)?;
            let child = command.spawn().with_context(|| format!("cannot start {}", context.program.display()))?;
            anyhow::Ok((UnixStream::from_std(ours)?, child))
        };
        let (stream, mut child) = spawn().coded("HOST_ERROR")?;
        let greeted = match greet(context, stream).await {
            Ok(Some((reader, writer))) => return Ok(Some(Self::over(reader, writer, Engine::Child(child)))),
            Err(Failure { code, .. }) if code == protocol::OWNER_MISMATCH => {
                reap_later(child);
                let message = "another build of pbot has been installed since this command began; start it again";
                return Err(Failure::new(&code, message));
            }
            other => other,
        };
        let status = child.wait().coded("HOST_ERROR")?;
        if greeted?.is_none() && !status.success() {
            let log = std::fs::read_to_string(folder.log_file()).unwrap_or_default();
            return Err(Failure::new(
                "HOST_ERROR",
                format!("the workspace's owner did not start ({status}): {}", log.trim()),
            ));
        }
        Ok(None)
    }

    fn over(reader: Reader, writer: Writer, engine: Engine) -> Self {
        let (orders, received) = mpsc::unbounded_channel();
        Self { orders, relay: tokio::spawn(relay(reader, writer, received)), engine }
    }

    fn tell(&self, order: Order) {
        // If the owner has gone, the next call says so.
        let _ = self.orders.send(order);
    }

    /// Has the owner use this command's settings and keys. Only a command that starts work should.
    pub fn configure(&self, context: &Context, route: Option<&Route>) {
        let (file, providers) = (context.settings_file.clone(), context.settings.provider_table(route));
        self.tell(Order::Tell(Request::Settings { file, providers }));
    }

    /// Lets an owner that this command started outlive it, even if it is killed.
    pub fn untether(&self) {
        self.tell(Order::Tell(Request::Untether));
    }

    /// Changes and streamed text from now on. Those that precede a reply are here before it is.
    pub fn watch(&self) -> mpsc::UnboundedReceiver<Event> {
        let (sender, events) = mpsc::unbounded_channel();
        self.tell(Order::Watch(sender));
        events
    }

    async fn ask(
        &self,
        request: impl FnOnce(u64) -> Request + Send + 'static,
        on_progress: impl Fn(Fraction) + Send + 'static,
    ) -> Result<Reply> {
        let (reply, replied) = oneshot::channel();
        self.tell(Order::Ask(Box::new(request), Awaited { reply, on_progress: Box::new(on_progress) }));
        let message = "the workspace's owner ended before it answered; `pbot status` shows what was stored";
        replied.await.unwrap_or_else(|_| Err(Failure::new(OWNER_GONE, message)))
    }

    pub async fn catalog(&self) -> Result<Catalog> {
        Catalog::parse(&self.ask(|id| Request::Catalog { id }, drop).await?.json).coded("INVALID_COMPONENT")
    }

    pub async fn invoke(
        &self,
        caller: &Caller,
        invocation: Invocation,
        on_progress: impl Fn(Fraction) + Send + 'static,
    ) -> Result<Reply> {
        let caller = caller.clone();
        self.ask(|id| Request::Call { id, caller, invocation: Box::new(invocation) }, on_progress).await
    }

    /// A command's result as JSON, and whether it succeeded.
    pub async fn call(&self, caller: &Caller, name: &str, input: Value) -> Result<(Value, bool)> {
        let reply = self.invoke(caller, Invocation::new(name, input.to_string()), drop).await?;
        Ok((serde_json::from_str(&reply.json).coded("INVALID_COMPONENT")?, reply.succeeded))
    }

    /// Ends in good order, and waits for an engine that has nothing left to do.
    pub async fn close(self) {
        self.tell(Order::Tell(Request::Bye));
        let is_leaving = self.relay.await.unwrap_or(true);
        match self.engine {
            Engine::Child(mut child) if is_leaving => drop(child.wait()),
            Engine::Here(serving) => drop(serving.await),
            Engine::Child(child) => reap_later(child),
            Engine::Elsewhere => {}
        }
    }
}

/// A server outlives many owners, and must not gather their remains.
fn reap_later(mut owner: Child) {
    std::thread::spawn(move || owner.wait());
}

/// `None` when the other end leaves without a word.
async fn greet(context: &Context, stream: UnixStream) -> Result<Option<(Reader, Writer)>> {
    let (mut reader, mut writer) = split(stream);
    let component = context.component_file.as_ref().map(|_| context.wasm.id().into());
    writer.send(&Greeting::Hello { build: protocol::build(), component }).await;
    let Some(welcome) = reader.next::<Welcome>().await else { return Ok(None) };
    welcome?.iter().for_each(|warning| terminal::note(&format!("warning: {warning}")));
    Ok(Some((reader, writer)))
}

async fn relay(mut reader: Reader, mut writer: Writer, mut orders: mpsc::UnboundedReceiver<Order>) -> bool {
    let (requests, mut unsent) = mpsc::unbounded_channel();
    // Writing goes on beside reading, or two large messages could block each other for good.
    let write = async move {
        while let Some(request) = unsent.recv().await {
            writer.send::<Request>(&request).await;
        }
    };
    let read = async move {
        let (mut awaited, mut viewer, mut last_id) = (HashMap::new(), None, 0);
        loop {
            tokio::select! {
                Some(order) = orders.recv() => drop(requests.send(match order {
                    Order::Tell(request) => request,
                    Order::Watch(sender) => {
                        viewer = Some(sender);
                        Request::Watch
                    }
                    Order::Ask(request, waiter) => {
                        last_id += 1;
                        awaited.insert(last_id, waiter);
                        request(last_id)
                    }
                })),
                response = reader.next() => match response {
                    None => return true,
                    Some(Response::Bye { is_leaving }) => return is_leaving,
                    Some(Response::Event(event)) => drop(viewer.as_ref().map(|viewer| viewer.send(event))),
                    Some(Response::Reply { id, result }) => drop(awaited.remove(&id).map(|waiter| waiter.reply.send(result))),
                    Some(Response::Progress { id, fraction }) => awaited.get(&id).into_iter().for_each(|waiter| (waiter.on_progress)(fraction)),
                },
            }
        }
    };
    tokio::join!(write, read).1
}

/// Ends the workspace's owner, and says whether there was one.
pub async fn stop(workspace_root: &std::path::Path) -> bool {
    let Some(stream) = Folder::of(workspace_root).connect() else { return false };
    let (mut reader, mut writer) = split(stream);
    writer.send(&Greeting::Stop).await;
    reader.next::<Value>().await;
    true
}
