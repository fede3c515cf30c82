//! What a host lends to the engine. `wit/` states the guarantees that each must give.

use crate::runtime::Deltas;
use crate::wit::filesystem::{Change, Chunk, DirEntry, FsError, Grant, Metadata, Resolved};
use crate::wit::http::{self, Endpoint, HttpError};
use crate::wit::model::{Failure, Message, ModelInfo, Reply, Request, ToolSpec};
use crate::wit::process::{Exit, Launch, ProcessError, Program};
use crate::wit::storage::{Entry, Range, Scope, StorageError, Write};
use crate::wit::tools::{Call, Output, PythonState};
use crate::wit::types::Route;
use futures_util::future::BoxFuture;

/// Ordered keys with atomic, durable commits. Called on the engine's own thread, so it may block.
pub trait Storage: Send {
    /// How many commits the scope has taken.
    fn revision(&mut self, scope: Scope) -> Result<u64, StorageError>;
    /// The value under a key, if any.
    fn get(&mut self, scope: Scope, key: &str) -> Result<Option<Vec<u8>>, StorageError>;
    /// The entries of a range, in key order.
    fn scan(&mut self, scope: Scope, range: &Range) -> Result<Vec<Entry>, StorageError>;
    /// Makes all the writes or none, and returns the new revision.
    fn commit(&mut self, scope: Scope, expected_revision: u64, writes: &[Write]) -> Result<u64, StorageError>;
    /// A second way into the same store, for long reads on another thread. Without one, those go
    /// in short slices between other work.
    fn reader(&self) -> Option<Box<dyn Storage>> {
        None
    }
    /// For a `reader`: while set, it sees no commit made after its first read.
    fn stand_still(&mut self, _is_still: bool) {}
}

/// Language models. The engine owns retries and budgets.
pub trait Model: Send + Sync {
    /// What is known of a route and reasoning effort, without calling the provider.
    fn describe(&self, route: &Route, thinking: Option<&str>) -> Result<ModelInfo, Failure>;
    /// Makes one attempt, passing answer text to `deltas` as it arrives. Dropping the future cancels it.
    fn complete(&self, request: Request, deltas: Deltas) -> BoxFuture<'static, Result<Reply, Failure>>;
    /// Keeps an agent's conversation, which begins as `request` with no messages, so that each later request
    /// costs only what it adds. With none, every request comes whole to `complete`.
    fn hold(&self, _request: &Request) -> Option<Box<dyn Thread>> {
        None
    }
}

/// A conversation that a [`Model`] keeps between requests.
pub trait Thread: Send {
    /// False once the settings that it was begun under have changed.
    fn is_current(&self) -> bool;
    /// Adds `messages`, and makes one attempt with all of it, as [`Model::complete`] does.
    fn extend(
        &mut self,
        messages: Vec<Message>,
        max_output_tokens: Option<u32>,
        deltas: Deltas,
    ) -> BoxFuture<'static, Result<Reply, Failure>>;
}

/// The user's files. Called on the engine's own thread, so it may block briefly.
pub trait Filesystem: Send + Sync {
    /// Follows links as far as the path exists, and says which zone the result is in.
    fn resolve(&self, path: &str) -> Result<Resolved, FsError>;
    /// Describes a path without following a link in its last place.
    fn stat(&self, path: &str) -> Result<Option<Metadata>, FsError>;
    /// Reads part of a regular file.
    fn read(&self, path: &str, offset: u64, length: u32) -> Result<Chunk, FsError>;
    /// Lists a folder in name order, beginning above `after`.
    fn list(&self, path: &str, after: &str, limit: u32) -> Result<Vec<DirEntry>, FsError>;
    /// Checks every change, then makes them.
    fn apply(&self, changes: &[Change], grant: &Grant) -> Result<(), FsError>;
}

/// The host's own tools, such as a shell.
pub trait Tools: Send + Sync {
    /// The tools to offer, in a stable order.
    fn list(&self) -> Vec<ToolSpec>;
    /// What a person must agree to before this call may start, if anything.
    fn needs_approval(&self, call: &Call) -> Option<String>;
    /// Runs a call. Dropping the future must end every process that it started.
    fn run(&self, call: Call) -> BoxFuture<'static, Output>;
    /// The state of the shared Python environment, if the host offers one.
    fn python(&self) -> Option<PythonState>;
    /// Builds or repairs that environment. `python` must read `Preparing` as soon as this returns.
    fn prepare_python(&self) -> BoxFuture<'static, Output>;
}

/// Named services, such as the Bot Social server.
pub trait Http: Send + Sync {
    /// Where a service is, if there is one of that name.
    fn describe(&self, service: &str) -> Option<Endpoint>;
    /// Makes one attempt, with the account's credential.
    fn request(&self, request: http::Request) -> BoxFuture<'static, Result<http::Response, HttpError>>;
}

/// Line-based programs that the user has allowed by name, such as pi.
pub trait Processes: Send + Sync {
    /// The user's settings for a program, if it is allowed and installed.
    fn describe(&self, name: &str) -> Result<Program, ProcessError>;
    /// Runs a child. Dropping the future must end every process that it started.
    fn run(&self, launch: Launch, pipes: Pipes) -> BoxFuture<'static, Exit>;
}

/// The engine's ends of a child's standard input and output.
pub struct Pipes {
    /// Lines to write. Once this closes, the child must end within a second.
    pub input: tokio::sync::mpsc::UnboundedReceiver<String>,
    /// Takes the lines that have been read.
    pub output: Box<dyn Fn(Vec<String>) + Send + Sync>,
}
