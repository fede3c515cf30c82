//! The server's use of the workspace's owner. Each call and each feed has its own connection, so a stopped or
//! replaced owner needs no mending, and a server with no page open keeps no owner alive.

use super::uploads::{Staged, Upload};
use crate::cli::Options;
use crate::context::Context;
use crate::failure::Result;
use crate::owner::{Client, Need};
use crate::social_choice;
use pbot::Event;
use pbot::catalog::{Access, Catalog};
use pbot::wit::command::{Invocation, Reply};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tokio::sync::{Mutex, OnceCell, mpsc};

/// An empty batch is sent this often, so that a viewer can tell a quiet feed from a dead one.
const HEARTBEAT: Duration = Duration::from_secs(4);
/// Events are gathered for this long, so that many streaming agents make few messages.
const BATCH_TIME: Duration = Duration::from_millis(40);
/// A viewer this many batches behind is cut off, and reads afresh when it reconnects.
const MAX_UNSENT_BATCHES: usize = 256;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Call {
    command: String,
    #[serde(default)]
    input: Map<String, Value>,
    #[serde(default)]
    uploads: Vec<Upload>,
}

pub struct Engine {
    context: Context,
    options: Options,
    catalog: OnceCell<Catalog>,
    /// The workspace's lock is held by a process, so it does not keep two of our own tasks apart.
    connecting: Mutex<()>,
    has_chatted: AtomicBool,
}

impl Engine {
    pub fn new(context: Context, options: Options) -> Self {
        Self { context, options, catalog: OnceCell::new(), connecting: Mutex::new(()), has_chatted: false.into() }
    }

    async fn connect(&self) -> Result<Client> {
        let _turn = self.connecting.lock().await;
        let client = Client::open(&self.context, Need::Work).await?;
        client.untether();
        Ok(client)
    }

    /// Only a wait is given up when its sender is `gone`.
    pub async fn call(
        &self,
        Call { command, mut input, uploads }: Call,
        gone: impl Future<Output = ()>,
    ) -> Result<Option<Reply>> {
        // The settings may have changed since the server started.
        let context = Context::new(Some(&self.context.root), None)?;
        let caller = self.options.caller(context.route(self.options.model.as_deref())?);
        let staged = Staged::new(uploads, &mut input)?;
        if command == "session" && input.get("action").is_some_and(|action| action == "send") {
            self.has_chatted.store(true, Ordering::SeqCst);
        }
        let input = Value::Object(input).to_string();
        let client = self.connect().await?;
        let outcome = async {
            let access = self.catalog.get_or_try_init(|| client.catalog()).await?.access(&command, &input);
            if access == Access::Write {
                client.configure(&context, caller.model.as_ref());
            }
            tokio::select! {
                reply = client.invoke(&caller, Invocation::new(&command, input), drop) => reply.map(Some),
                () = gone, if access == Access::Wait => Ok(None),
            }
        };
        let outcome = outcome.await;
        client.close().await;
        outcome.map_err(|failure| staged.explain(failure))
    }

    /// The engine may never choose where its requests go, so this is no command of its own.
    pub async fn choose_social_server(&self, url: &str) -> Result<Value> {
        let chosen = social_choice::choose(&self.context.settings_file, url).await?;
        let (context, client) = (Context::new(Some(&self.context.root), None)?, self.connect().await?);
        client.configure(&context, None);
        // Its answer shows that the owner has taken the settings.
        let taken = client.catalog().await;
        client.close().await;
        taken.map(|_| chosen)
    }

    /// Batches of events, each a JSON array. The first is empty, and nothing that happens after it is missed.
    pub async fn feed(&self) -> Result<mpsc::Receiver<String>> {
        let client = self.connect().await?;
        let mut events = client.watch();
        // Its answer shows that the owner has taken the request to watch.
        client.catalog().await?;
        let (batches, received) = mpsc::channel(MAX_UNSENT_BATCHES);
        tokio::spawn(async move {
            let mut batch = vec![];
            while batches.try_send(encode(std::mem::take(&mut batch))).is_ok() {
                tokio::time::sleep(BATCH_TIME).await;
                tokio::select! {
                    count = events.recv_many(&mut batch, usize::MAX) => if count == 0 { break },
                    () = tokio::time::sleep(HEARTBEAT) => {}
                    () = batches.closed() => break,
                }
            }
            client.close().await;
        });
        Ok(received)
    }

    /// Tells the coordinator, as the terminal's chat does, that nobody is there any more.
    pub async fn leave(&self) -> Result<()> {
        if self.has_chatted.load(Ordering::SeqCst) {
            let client = self.connect().await?;
            let left = client.call(&self.options.caller(None), "session", json!({"action": "leave"})).await;
            client.close().await;
            left?;
        }
        Ok(())
    }
}

fn encode(batch: Vec<Event>) -> String {
    let as_json = |event| match event {
        Event::Change(change) => change,
        Event::Delta { agent_id, text } => json!({"type": "delta", "agentId": agent_id, "text": text}).to_string(),
    };
    format!("[{}]", batch.into_iter().map(as_json).collect::<Vec<_>>().join(","))
}
