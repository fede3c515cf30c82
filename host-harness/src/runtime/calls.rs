//! Calls and children in flight, and the outcomes that the guest has yet to take for good.

use crate::Pipes;
use crate::wit::{http, model, process, tools};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use std::collections::{HashMap, VecDeque};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::AbortHandle;

#[derive(Clone, PartialEq)]
pub enum Outcome {
    Model(Result<model::Reply, model::Failure>),
    Tool(tools::Output),
    Http(Result<http::Response, http::HttpError>),
    /// Only `Exited` is the last.
    Child(process::Output),
}

impl Outcome {
    fn kind(&self) -> Kind {
        match self {
            Self::Model(_) => Kind::Model,
            Self::Tool(_) => Kind::Tool,
            Self::Http(_) => Kind::Http,
            Self::Child(_) => Kind::Child,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Kind {
    Model,
    Tool,
    Http,
    Child,
}

impl Kind {
    fn failure(self, message: &str) -> Outcome {
        match self {
            Self::Child => Outcome::Child(process::Output::Exited(process::Exit {
                cause: format!("was given up: {message}"),
                stderr: String::new(),
            })),
            Self::Http => Outcome::Http(Err(http::HttpError::Unknown(message.into()))),
            Self::Tool => Outcome::Tool(tools::Output { text: message.into(), images: vec![], failed: true }),
            Self::Model => Outcome::Model(Err(model::Failure {
                kind: model::FailureKind::Rejected,
                message: message.into(),
                retry_after_ms: None,
                partial_text: String::new(),
                tokens: None,
            })),
        }
    }
}

pub struct Calls {
    runtime: Handle,
    report: Arc<dyn Fn(u64, Outcome) + Send + Sync>,
    running: HashMap<u64, AbortHandle>,
    /// Of the children that are running, and have not been told to end.
    inputs: HashMap<u64, mpsc::UnboundedSender<String>>,
    ended: VecDeque<(u64, Outcome)>,
    /// How many outcomes the guest has taken for good.
    taken: u64,
    /// How many of `ended` this tick is offered.
    offered: usize,
    /// How many of `ended` were in a tick that trapped, and so are offered one at a time.
    suspects: usize,
}

impl Calls {
    /// `report` is called from the runtime as each call ends, and must lead to `finish`.
    pub fn new(runtime: Handle, report: impl Fn(u64, Outcome) + Send + Sync + 'static) -> Self {
        Self {
            runtime,
            report: Arc::new(report),
            running: HashMap::new(),
            inputs: HashMap::new(),
            ended: VecDeque::new(),
            taken: 0,
            offered: 0,
            suspects: 0,
        }
    }

    /// For an instance that starts none.
    pub fn unheard(&self) -> Self {
        Self::new(self.runtime.clone(), |_, _| {})
    }

    pub fn start(&mut self, id: u64, kind: Kind, call: BoxFuture<'static, Outcome>) {
        let report = self.report.clone();
        let task = self.runtime.spawn(async move {
            let outcome = AssertUnwindSafe(call).catch_unwind().await;
            report(
                id,
                outcome.unwrap_or_else(|_| kind.failure("the host crashed in this call, so its outcome is unknown")),
            );
        });
        self.running.insert(id, task.abort_handle());
    }

    pub fn spawn(&mut self, id: u64, run: impl FnOnce(Pipes) -> BoxFuture<'static, process::Exit>) {
        let ((sender, input), report) = (mpsc::unbounded_channel(), self.report.clone());
        let output = Box::new(move |lines| report(id, Outcome::Child(process::Output::Lines(lines))));
        self.inputs.insert(id, sender);
        self.start(
            id,
            Kind::Child,
            run(Pipes { input, output }).map(process::Output::Exited).map(Outcome::Child).boxed(),
        );
    }

    pub fn write_line(&mut self, id: u64, line: String) {
        if let Some(input) = self.inputs.get(&id) {
            drop(input.send(line));
        }
    }

    pub fn close_input(&mut self, id: u64) {
        self.inputs.remove(&id);
    }

    pub fn cancel(&mut self, id: u64) {
        self.running.remove(&id).iter().for_each(AbortHandle::abort);
    }

    pub fn cancel_all(&mut self) {
        self.running.drain().for_each(|(_, task)| task.abort());
        self.inputs.clear();
        self.ended.clear();
        (self.offered, self.suspects) = (0, 0);
    }

    pub fn finish(&mut self, id: u64, outcome: Outcome) {
        let is_wanted = match outcome {
            Outcome::Child(process::Output::Lines(_)) => self.inputs.contains_key(&id),
            _ => {
                self.close_input(id);
                self.running.remove(&id).is_some()
            }
        };
        if is_wanted {
            self.ended.push_back((id, outcome));
        }
    }

    pub fn ids(&self) -> Vec<u64> {
        self.running.keys().chain(self.ended.iter().map(|(id, _)| id)).copied().collect()
    }

    pub fn has_ended(&self) -> bool {
        !self.ended.is_empty()
    }

    pub fn before_tick(&mut self) {
        self.offered = if self.suspects > 0 { 1 } else { self.ended.len() };
    }

    pub fn offered(&self) -> impl Iterator<Item = &(u64, Outcome)> {
        self.ended.iter().take(self.offered)
    }

    pub fn offered_child_events(&self) -> Vec<process::Event> {
        let events = self.offered().zip(self.taken + 1..).filter_map(|((id, outcome), serial)| match outcome {
            Outcome::Child(output) => Some(process::Event { id: *id, serial, output: output.clone() }),
            _ => None,
        });
        events.collect()
    }

    pub fn after_tick(&mut self) {
        self.taken += self.offered as u64;
        self.ended.drain(..self.offered);
        self.suspects = self.suspects.saturating_sub(std::mem::take(&mut self.offered));
    }

    /// Narrows down the outcome that made a tick trap, and turns it into a failure once it is found.
    /// Says whether any outcome can be to blame.
    pub fn after_trap(&mut self) -> bool {
        match (std::mem::take(&mut self.offered), self.ended.front_mut()) {
            (1, Some((_, outcome))) => {
                let failure =
                    outcome.kind().failure("the call ended, but its result crashed the engine and was discarded");
                std::mem::replace(outcome, failure) != *outcome
            }
            (offered, _) => {
                self.suspects = offered;
                offered > 0
            }
        }
    }
}

impl Drop for Calls {
    fn drop(&mut self) {
        self.cancel_all();
    }
}
