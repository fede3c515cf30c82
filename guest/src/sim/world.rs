//! An engine on a [`SimHost`], driven as a real host would drive it.

use super::host::{ROOT, SimHost};
use crate::Engine;
use crate::api::error::Result;
use crate::wit::command::{Invocation, Outcome};
use crate::wit::driver::{Limits, Opening, Options, Progress};
use crate::wit::model::{self, Part, Reply, Request, Stop, Tokens, ToolCall};
use crate::wit::types::{Caller, Role, Route};
use serde_json::Value;
use std::rc::Rc;

/// 2027-01-01.
const EPOCH_MS: u64 = 1_798_761_600_000;

pub struct World {
    pub host: Rc<SimHost>,
    engine: Engine,
    limits: Limits,
}

pub fn person() -> Caller {
    Caller {
        session: "main".into(),
        role: Role::Human,
        call_id: None,
        model: Some(Route { provider: "sim".into(), model: "m".into() }),
        thinking: None,
        read_only: false,
        unattended: false,
        max_tokens: None,
        max_calls: None,
    }
}

pub fn reply(parts: Vec<Part>) -> Reply {
    Reply {
        parts,
        stop: Stop::Finished,
        tokens: Some(Tokens { uncached_input: 10, cache_read: 0, cache_write: 0, output: 5 }),
    }
}

pub fn say(text: &str) -> Part {
    Part::Text(text.into())
}

pub fn call(name: &str, arguments: Value) -> Part {
    Part::ToolCall(ToolCall { id: "call".into(), name: name.into(), arguments: arguments.to_string(), opaque: None })
}

pub fn text_of(part: &Part) -> &str {
    match part {
        Part::Text(text) => text,
        Part::ToolResult(result) => &result.text,
        _ => "",
    }
}

pub fn last_message(request: &Request) -> String {
    request.messages.last().into_iter().flat_map(|message| &message.parts).map(text_of).collect()
}

fn open(host: &Rc<SimHost>, limits: Limits, opening: &Opening) -> Result<Engine> {
    let options = Options { host: "sim".into(), workspace_root: ROOT.into(), skill_folders: vec![], limits };
    Engine::open(host.clone(), options, opening)
}

impl World {
    pub fn new(seed: u64) -> Self {
        Self::with_limits(seed, Limits { max_steps: None, max_concurrent_calls: None, max_calls: None })
    }

    pub fn with_limits(seed: u64, limits: Limits) -> Self {
        let host = Rc::new(SimHost::default());
        let mut state = host.state();
        (state.now, state.random, state.context_window) = (EPOCH_MS, Some(fastrand::Rng::with_seed(seed)), 200_000);
        drop(state);
        Self { engine: open(&host, limits, &Opening::Restart).unwrap(), host, limits }
    }

    /// `continuation` is as in `command.call`.
    pub fn invoke(
        &mut self,
        caller: &Caller,
        name: &str,
        input: &Value,
        continuation: Option<String>,
    ) -> Result<Outcome> {
        self.invoke_raw(caller, name, input.to_string(), continuation)
    }

    pub fn invoke_raw(
        &mut self,
        caller: &Caller,
        name: &str,
        input: String,
        continuation: Option<String>,
    ) -> Result<Outcome> {
        let invocation = Invocation { name: name.into(), input, want_text: true, typist_offset: None, continuation };
        self.engine.call(caller, &invocation)
    }

    /// A person's command that is over at once, and the tick after it.
    pub fn try_call(&mut self, name: &str, input: Value) -> Result<Value> {
        let Outcome::Done(reply) = self.invoke(&person(), name, &input, None)? else {
            panic!("{name} {input} is pending")
        };
        self.tick().map(|_| serde_json::from_str(&reply.json).unwrap())
    }

    #[track_caller]
    pub fn call(&mut self, name: &str, input: Value) -> Value {
        self.try_call(name, input).unwrap()
    }

    pub fn tick(&mut self) -> Result<Progress> {
        let progress = self.engine.tick()?;
        let mut state = self.host.state();
        if !state.is_dead {
            (state.ended_models, state.ended_tools, state.ended_requests, state.child_events) = Default::default();
        }
        Ok(progress)
    }

    pub fn pass(&mut self, milliseconds: u64) {
        self.host.state().now += milliseconds;
    }

    pub fn end_model_call(&mut self, id: u64, outcome: Result<Reply, model::Failure>) {
        let mut state = self.host.state();
        state.models.remove(&id);
        state.ended_models.push(model::Ended { id, outcome });
    }

    /// Answers the model call whose last message holds `needle`.
    #[track_caller]
    pub fn answer(&mut self, needle: &str, parts: Vec<Part>) {
        let found = self
            .host
            .state()
            .models
            .iter()
            .find(|(_, request)| last_message(request).contains(needle))
            .map(|(id, _)| *id);
        self.end_model_call(found.unwrap_or_else(|| panic!("no model was asked {needle:?}")), Ok(reply(parts)));
        self.tick().unwrap();
    }

    /// A new host process: all that was in flight is gone.
    pub fn restart(&mut self) -> Result<()> {
        let mut state = self.host.state();
        (state.models, state.tools, state.requests, state.children) = Default::default();
        (state.ended_models, state.ended_tools, state.ended_requests, state.child_events) = Default::default();
        drop(state);
        self.reopen(&Opening::Restart)
    }

    /// A new instance after a trap: the host's calls carry on.
    pub fn reload(&mut self) -> Result<()> {
        let state = self.host.state();
        let running = state
            .models
            .keys()
            .chain(state.tools.keys())
            .chain(state.requests.keys())
            .chain(state.children.keys())
            .copied();
        let ended = (state.ended_models.iter().map(|ended| ended.id))
            .chain(state.ended_tools.iter().map(|ended| ended.id))
            .chain(state.ended_requests.iter().map(|ended| ended.id))
            .chain(state.child_events.iter().map(|event| event.id));
        let opening = Opening::Reload(running.chain(ended).collect());
        drop(state);
        self.reopen(&opening)
    }

    fn reopen(&mut self, opening: &Opening) -> Result<()> {
        self.host.state().is_dead = false;
        open(&self.host, self.limits, opening).map(|engine| self.engine = engine)
    }
}
