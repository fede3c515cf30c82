//! The thread that owns the instance: it runs commands, ticks, and replaces an instance that traps.

use super::calls::{Calls, Outcome};
use super::events::Viewers;
use super::imports::Lent;
use super::instance::Instance;
use super::reader::Reader;
use crate::wit::Exports;
use crate::wit::command::{self, Fraction, Invocation, Reply};
use crate::wit::driver::{Limits, Opening, Options};
use crate::wit::types::{Caller, Error, ErrorCode};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, UNIX_EPOCH};
use tokio::sync::{oneshot, watch};
use wasmtime::Store;

const RETRY_TICK_MS: u64 = 1000;
/// Traps in a row that no outcome explains, after which the work in hand is given up as on a restart.
const MAX_UNEXPLAINED_TRAPS: u32 = 2;

pub enum Message {
    Command(Box<Command>),
    /// Returns what to do after the next tick.
    Direct(Box<dyn FnOnce(&mut Worker) -> Deferred + Send>),
    Ended(u64, Outcome),
    Stop,
}

pub type Deferred = Box<dyn FnOnce() + Send>;

pub struct Command {
    pub caller: Caller,
    pub invocation: Invocation,
    pub on_progress: Box<dyn Fn(Fraction) + Send>,
    pub reply: oneshot::Sender<Result<Reply, Error>>,
}

pub struct Worker {
    /// Started when it is first needed.
    reader: Option<Reader>,
    /// Dropped before `live`, whose closing tells the host that the storage is closed.
    instance: Instance,
    options: Options,
    viewers: Viewers,
    live: watch::Sender<bool>,
    pending: Vec<Command>,
    /// Replies wait for the tick, so that whoever gets one has already been sent its changes.
    replies: Vec<Deferred>,
    wake_at: Option<u64>,
    unexplained_traps: u32,
    /// Set when no instance can be opened any more.
    fatal: Option<Error>,
}

fn now_ms() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

pub fn unavailable(message: String) -> Error {
    Error { code: ErrorCode::Unavailable, message }
}

impl Worker {
    pub fn open(
        instance: Instance,
        options: Options,
        viewers: Viewers,
        live: watch::Sender<bool>,
    ) -> Result<Self, Error> {
        let (pending, replies) = Default::default();
        let mut worker = Self {
            reader: None,
            instance,
            options,
            viewers,
            live,
            pending,
            replies,
            wake_at: Some(0),
            unexplained_traps: 0,
            fatal: None,
        };
        worker.open_instance(&Opening::Restart).map(|()| worker)
    }

    fn open_instance(&mut self, opening: &Opening) -> Result<(), Error> {
        let opened =
            self.instance.run(|store, exports| exports.pbot_engine_driver().call_open(store, &self.options, opening));
        opened.map_err(|trap| unavailable(format!("the engine crashed as it opened: {trap}")))?
    }

    pub fn serve(mut self, inbox: &Receiver<Message>) {
        loop {
            let timeout =
                self.wake_at.map_or(Duration::MAX, |time| Duration::from_millis(time.saturating_sub(now_ms())));
            let first = match inbox.recv_timeout(timeout) {
                Err(RecvTimeoutError::Disconnected) => return,
                first => first.ok(),
            };
            let mut is_stopping = false;
            // All that has arrived shares one tick, and so one commit.
            for message in first.into_iter().chain(inbox.try_iter().take(1024)) {
                match message {
                    Message::Command(command) => self.attempt(*command),
                    Message::Direct(call) => {
                        let reply = call(&mut self);
                        self.replies.push(reply);
                    }
                    Message::Ended(id, outcome) => self.with_calls(|calls| calls.finish(id, outcome)),
                    Message::Stop => is_stopping = true,
                }
            }
            let ticked = self.tick();
            for command in std::mem::take(&mut self.pending).into_iter().filter(|command| !command.reply.is_closed()) {
                match &ticked {
                    Ok(()) => self.attempt(command),
                    Err(error) => drop(command.reply.send(Err(error.clone()))),
                }
            }
            self.replies.drain(..).for_each(|reply| reply());
            if is_stopping {
                return;
            }
        }
    }

    fn with_calls<T: Default>(&mut self, work: impl FnOnce(&mut Calls) -> T) -> T {
        self.instance.lent().services().map(|services| work(&mut services.calls)).unwrap_or_default()
    }

    fn wake_by(&mut self, time: Option<u64>) {
        self.wake_at = self.wake_at.into_iter().chain(time).min();
    }

    /// Calls an export. If that traps, the instance is replaced.
    pub fn call<T>(
        &mut self,
        call: impl FnOnce(&mut Store<Lent>, &Exports) -> wasmtime::Result<T>,
    ) -> Result<T, Error> {
        self.fatal.clone().map_or(Ok(()), Err)?;
        self.instance.run(call).map_err(|trap| {
            self.reload(&trap, false);
            unavailable(format!(
                "the engine crashed in this call and was reloaded; check whether it took effect. Cause: {trap}"
            ))
        })
    }

    fn reader(&mut self) -> Option<&Reader> {
        if self.reader.is_none() {
            self.reader = self.instance.reader().map(|instance| Reader::start(instance, self.options.clone()));
        }
        self.reader.as_ref()
    }

    pub fn reconfigure(&mut self, limits: Limits, tools: Option<Arc<dyn crate::Tools>>) -> Result<(), Error> {
        self.options.limits = limits;
        self.call(|store, exports| {
            store.data_mut().services()?.tools = tools;
            exports.pbot_engine_driver().call_set_limits(store, limits)
        })?
    }

    fn attempt(&mut self, mut command: Command) {
        let Command { caller, invocation, .. } = &command;
        let result = match self
            .call(|store, exports| exports.pbot_engine_command().call_call(store, caller, invocation))
            .flatten()
        {
            Ok(command::Outcome::Pending(pending)) => {
                pending.progress.into_iter().for_each(&command.on_progress);
                command.invocation.continuation = Some(pending.continuation);
                if pending.aside
                    && let Some(reader) = self.reader()
                {
                    return reader.take_over(command);
                }
                self.wake_by(pending.retry_at);
                return self.pending.push(command);
            }
            Ok(command::Outcome::Done(reply)) => Ok(reply),
            Err(error) => Err(error),
        };
        self.replies.push(Box::new(move || drop(command.reply.send(result))));
    }

    fn tick(&mut self) -> Result<(), Error> {
        self.wake_at = None;
        self.fatal.clone().map_or(Ok(()), Err)?;
        self.with_calls(Calls::before_tick);
        self.viewers.hold();
        let ticked = self.instance.run(|store, exports| exports.pbot_engine_driver().call_tick(store));
        self.viewers.publish(if let Ok(Ok(progress)) = &ticked { &progress.changes } else { &[] });
        match ticked {
            Ok(Ok(progress)) => {
                self.with_calls(Calls::after_tick);
                self.unexplained_traps = 0;
                self.wake_at = if self.with_calls(|calls| calls.has_ended()) { Some(0) } else { progress.next_tick_at };
                self.live.send_if_modified(|live| std::mem::replace(live, progress.live) != progress.live);
                Ok(())
            }
            Ok(Err(error)) => {
                tracing::warn!("a tick failed, and will be tried again: {}", error.message);
                self.wake_at = Some(now_ms() + RETRY_TICK_MS);
                Err(error)
            }
            Err(trap) => {
                self.unexplained_traps += u32::from(!self.with_calls(Calls::after_trap));
                self.reload(&trap, self.unexplained_traps == MAX_UNEXPLAINED_TRAPS);
                if self.unexplained_traps > MAX_UNEXPLAINED_TRAPS {
                    self.give_up(unavailable(format!("the engine keeps crashing: {trap}")));
                }
                self.fatal.clone().map_or(Ok(()), Err)
            }
        }
    }

    fn reload(&mut self, trap: &anyhow::Error, as_restart: bool) {
        tracing::error!("the engine trapped: {trap}");
        let opening = self.with_calls(|calls| {
            if as_restart {
                calls.cancel_all();
            }
            calls.ids()
        });
        let opening = if as_restart { Opening::Restart } else { Opening::Reload(opening) };
        let replaced =
            self.instance.replace().map_err(|cause| unavailable(format!("cannot reload the engine: {cause:#}")));
        match replaced.and_then(|()| self.open_instance(&opening)) {
            Ok(()) => self.wake_at = Some(0),
            Err(error) => self.give_up(error),
        }
    }

    fn give_up(&mut self, error: Error) {
        self.with_calls(Calls::cancel_all);
        self.live.send_replace(false);
        self.fatal = Some(error);
    }
}
