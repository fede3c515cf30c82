//! What a command and its owner say to each other: one JSON value a line.

use crate::failure::{Failure, Result};
use pbot::models::ProviderTable;
use pbot::wit::command::{Fraction, Invocation, Reply};
use pbot::wit::types::Caller;
use pbot::{Event, Wasm};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

pub const OWNER_MISMATCH: &str = "OWNER_MISMATCH";

/// Both ends must be the same build, so nothing else here needs to stay compatible.
pub fn build() -> String {
    format!("{}+{}", env!("CARGO_PKG_VERSION"), Wasm::embedded().id())
}

/// The first line. Every release must understand it, so that any can stop any other.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Greeting {
    /// `component` is the id of the one that `--component` asks for.
    Hello { build: String, component: Option<String> },
    /// Answered by closing the connection once the workspace is free.
    Stop,
}

/// The answer to `Hello`: warnings to pass on to the user, or a refusal.
pub type Welcome = Result<Vec<String>, Failure>;

#[derive(Deserialize, Serialize)]
pub enum Request {
    /// The command's own settings and keys, so that a change needs no restart of the owner.
    Settings {
        file: std::path::PathBuf,
        providers: ProviderTable,
    },
    Catalog {
        id: u64,
    },
    Call {
        id: u64,
        caller: Caller,
        invocation: Box<Invocation>,
    },
    /// Send events from now on.
    Watch,
    /// The owner no longer dies with this command.
    Untether,
    Bye,
}

#[derive(Deserialize, Serialize)]
pub enum Response {
    Reply { id: u64, result: Result<Reply> },
    Progress { id: u64, fraction: Fraction },
    Event(Event),
    Bye { is_leaving: bool },
}

pub struct Reader(Lines<BufReader<OwnedReadHalf>>);

pub struct Writer {
    half: OwnedWriteHalf,
    buffer: Vec<u8>,
}

pub fn split(stream: UnixStream) -> (Reader, Writer) {
    let (read, half) = stream.into_split();
    (Reader(BufReader::with_capacity(64 << 10, read).lines()), Writer { half, buffer: vec![] })
}

impl Reader {
    /// `None` once the other end has gone or has said something unreadable. Safe to cancel.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Option<T> {
        serde_json::from_str(&self.0.next_line().await.ok()??).ok()
    }
}

impl Writer {
    pub fn queue(&mut self, message: &impl Serialize) {
        serde_json::to_writer(&mut self.buffer, message).expect("the protocol's types always encode");
        self.buffer.push(b'\n');
    }

    /// Writes what is queued. If the other end has gone, the reader finds that out.
    pub async fn flush(&mut self) {
        let _ = self.half.write_all(&self.buffer).await;
        self.buffer.clear();
    }

    pub async fn send<T: Serialize>(&mut self, message: &T) {
        self.queue(message);
        self.flush().await;
    }
}
