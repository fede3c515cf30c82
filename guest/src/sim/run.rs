//! One simulated life of a workspace: random commands, outcomes and faults, and then a calm in which all must end.

use super::audit::Ledger;
use super::host::{Fault, ROOT};
use super::inputs::{CATALOG, Inputs, RECIPE_FILE, items};
use super::server::Server;
use super::world::{World, person};
use super::{mangle, models, pi};
use crate::Host;
use crate::api::error::{ErrorCode, Result};
use crate::wit::command::Outcome;
use crate::wit::driver::{Limits, Progress};
use crate::wit::http::{self, HttpError, Response};
use crate::wit::model::{Part, Stop};
use crate::wit::storage::Scope;
use crate::wit::types::{Caller, Route};
use crate::wit::{process, tools};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::Mutex;

pub const RECIPE: &str = include_str!("../../../examples/delivery.recipe.json");
const STEPS: u32 = 120;
const CALM_STEPS: u32 = 3000;
/// A run keeps to a few themes, so that it gets deep into them. Each begins with its first commands.
const THEMES: [(&[&str], &[&str]); 7] = [
    (
        &[],
        &[
            "agent start",
            "agent send",
            "agent resume",
            "agent stop",
            "agent switch",
            "agent wait",
            "chat ",
            "history search",
        ],
    ),
    (
        &["discuss start"],
        &[
            "discuss start",
            "agent start",
            "team create",
            "team run",
            "team run",
            "team wait",
            "team pause",
            "post ",
            "chat ",
        ],
    ),
    (&[], &["session send", "session send", "session wait", "session stop", "budgeted ", "budgeted ", "workflow mode"]),
    (
        &["import ", "workflow run"],
        &["workflow run", "workflow run", "workflow wait", "workflow retry", "workflow stop", "workflow runs"],
    ),
    (
        &["tree on", "timeline on", "tree create", "branch "],
        &[
            "tree create",
            "tree send",
            "tree send",
            "session send",
            "tree wait",
            "tree stop",
            "tree delete",
            "timeline show",
        ],
    ),
    (
        &["social connect", "invite ", "social sync"],
        &["friend ", "friend ", "social sync", "social show", "social send", "social auto", "social answer"],
    ),
    (
        &["social connect", "social room", "social enter"],
        &["friend ", "friend ", "social sync", "social send", "social send", "social auto", "social answer"],
    ),
];

struct Waiting {
    caller: Caller,
    name: String,
    input: Value,
    continuation: Option<String>,
}

pub struct Run {
    pub world: World,
    pub inputs: Inputs,
    pub ledger: Ledger,
    pub server: Server,
    /// The server and pi send damaged JSON too, so what they say proves nothing.
    pub is_hostile: bool,
    is_calm: bool,
    is_verbose: bool,
    max_concurrent: usize,
    waiting: Vec<Waiting>,
    next_tick_at: Option<u64>,
}

impl Run {
    pub fn new(seed: u64, is_hostile: bool) -> Self {
        let mut inputs = Inputs::new(seed);
        let max_concurrent = inputs.random.choice([1, 2, 64]).unwrap();
        let limits =
            Limits { max_steps: Some(12), max_concurrent_calls: Some(max_concurrent as u32), max_calls: Some(60) };
        let world = World::with_limits(!seed, limits);
        let mut state = world.host.state();
        (state.has_server, state.has_pi, state.context_window) =
            (true, true, if inputs.one_in(6) { 6000 } else { 200_000 });
        state
            .files
            .extend([(format!("{ROOT}/{RECIPE_FILE}"), RECIPE.into()), (format!("{ROOT}/note.txt"), b"a note".into())]);
        drop(state);
        let mut server = Server::default();
        server.takes_keys = !inputs.one_in(3);
        let (ledger, waiting, next_tick_at, is_calm) = Default::default();
        let is_verbose = std::env::var_os("PBOT_SEED").is_some() && std::env::var_os("PBOT_RUNS").is_none();
        Self { world, inputs, ledger, server, is_hostile, is_calm, is_verbose, max_concurrent, waiting, next_tick_at }
    }

    fn log(&self, what: impl FnOnce() -> String) {
        if self.is_verbose {
            eprintln!("{:>9} {}", self.world.host.now_ms() % 1_000_000_000, crate::api::paging::preview(&what(), 300));
        }
    }

    pub fn live(&mut self) {
        let mut commands = vec!["approval list", "approval approve", "approval approve", "approval reject"];
        for _ in 0..self.inputs.random.u8(1..=3) {
            let (opening, usual) = self.inputs.random.choice(THEMES).unwrap();
            for command in opening {
                self.begin(command);
                while self.waiting.len() + self.world.host.state().requests.len() > 0 && self.end_request(false) {}
            }
            commands.extend(usual);
        }
        // Some people keep their hands off, so that long work gets to its end.
        let first_kind = self.inputs.random.choice([0, 0, 7]).unwrap();
        for _ in 0..STEPS {
            match self.inputs.random.u8(first_kind..40) {
                0..=8 => {
                    let command = self.inputs.random.choice(&commands).unwrap();
                    self.begin(command)
                }
                9 | 10 => self.begin(" "),
                11..=13 => self.wait(),
                14 | 15 => {
                    let fault =
                        self.inputs.random.choice([Fault::Refusal, Fault::DeathBefore, Fault::DeathAfter]).unwrap();
                    self.world.host.state().fault = Some((self.inputs.random.u32(..6), fault));
                }
                _ => _ = self.end_something(),
            }
        }
        self.calm_down();
    }

    /// Lets all work end, with a person who decides whatever is asked.
    pub fn calm_down(&mut self) {
        (self.is_calm, self.world.host.state().fault) = (true, None);
        self.tick();
        for _ in 0..CALM_STEPS {
            if self.end_something() {
                continue;
            }
            let pending = self.read("main", "approval", json!({"action": "list"}))["approvals"].take();
            match pending.get(0) {
                Some(gate) => {
                    self.command(person(), "approval", json!({"action": "approve", "approvalId": gate["approvalId"]}))
                }
                None if self.unfinished().is_empty() => return,
                None if self.next_tick_at.is_none() => break,
                None => self.wait(),
            }
        }
        panic!("stuck: {:#?}", self.unfinished());
    }

    /// `words` are a command and an action. Either may be empty, for any.
    fn begin(&mut self, words: &str) {
        let ((name, action), commands) = (words.split_once(' ').unwrap(), items(&CATALOG["commands"]));
        match name {
            "approval" if !self.inputs.knows("approvalId") => {}
            "invite" => self.command(person(), "social", json!({"action": "invite", "bot": "Chief"})),
            "import" => {
                let revision = self.read("main", "workflow", json!({"action": "list"}))["revision"].take();
                self.command(
                    person(),
                    "workflow",
                    json!({"action": "import", "file": RECIPE_FILE, "expectedRevision": revision}),
                );
            }
            "branch" => {
                for (name, parent) in [("A", "Chief"), ("B", "A"), ("C", "A"), ("D", "B")] {
                    self.command(
                        person(),
                        "tree",
                        json!({"action": "create", "name": name, "role": "helps", "parent": parent}),
                    );
                    self.command(person(), "social", json!({"action": "allow", "bot": parent, "others": ["children"]}));
                }
            }
            "friend" => {
                let token = self.inputs.token("msg");
                self.ledger.from_friend.extend(self.server.friend_writes(&token).then_some(token));
            }
            "budgeted" => {
                let (session, calls) = (self.inputs.token("own"), self.inputs.random.u32(1..8));
                let (model, max_tokens) = (
                    Some(Route { provider: "sim".into(), model: session.clone() }),
                    self.inputs.random.u64(2000..30_000),
                );
                self.ledger.budgets.insert(session.clone(), (calls.into(), max_tokens as i64));
                let caller =
                    Caller { session, model, max_calls: Some(calls), max_tokens: Some(max_tokens), ..person() };
                self.command(caller, "session", json!({"action": "send", "text": "go", "once": true}));
            }
            _ => {
                // A relayed agent's host is a part of it, which this run does not play.
                let known = commands.iter().find(|command| command["name"] == name);
                let command =
                    known.or(self.inputs.random.choice(commands)).filter(|command| command["name"] != "relay");
                if let Some(command) = command {
                    let (input, read_only) = (self.inputs.for_action(command, action), self.inputs.one_in(30));
                    self.command(Caller { read_only, ..person() }, command["name"].as_str().unwrap(), input);
                }
            }
        }
    }

    pub fn command(&mut self, caller: Caller, name: &str, input: Value) {
        self.log(|| format!("{} {name} {input}", caller.session));
        self.ledger.on_command(name, &input);
        self.attempt(Waiting { caller, name: name.into(), input, continuation: None });
        self.tick();
    }

    fn attempt(&mut self, mut call: Waiting) {
        let revision =
            |world: &World| [Scope::Workspace, Scope::Library].map(|scope| world.host.storage_revision(scope).unwrap());
        let before = revision(&self.world);
        let outcome = self.world.invoke(&call.caller, &call.name, &call.input, call.continuation.take());
        if self.recover() {
            return;
        }
        match outcome {
            Ok(Outcome::Pending(pending)) => {
                self.next_tick_at = self.next_tick_at.into_iter().chain(pending.retry_at).min();
                self.waiting.push(Waiting { continuation: Some(pending.continuation), ..call });
            }
            Ok(Outcome::Done(reply)) => {
                self.log(|| format!("  -> {} {}", reply.succeeded, reply.json));
                let result = reply.json.parse().unwrap();
                self.inputs.learn(&result);
                self.ledger.on_result(
                    &call.name,
                    &call.input,
                    &result,
                    reply.succeeded || self.is_hostile,
                    self.is_hostile,
                );
            }
            Err(error) => {
                self.log(|| format!("  -> {}", error.message));
                assert!(error.code != ErrorCode::StoreDamaged, "{} {}: {error:?}", call.name, call.input);
                assert!(
                    error.is_fatal() || revision(&self.world) == before,
                    "a refused {} left a trace: {error:?}",
                    call.name
                );
            }
        }
    }

    /// If the host has died, brings up a new one or a new instance, and says so.
    fn recover(&mut self) -> bool {
        self.ledger.on_deeds(std::mem::take(&mut self.world.host.state().deeds));
        if !self.world.host.state().is_dead {
            return false;
        }
        let is_trap = self.inputs.random.bool();
        self.log(|| if is_trap { "TRAP" } else { "KILL" }.into());
        self.ledger.reach(if is_trap { "traps" } else { "kills" }, 1);
        if !is_trap {
            self.waiting.clear();
            self.ledger.offered.clear();
        }
        if is_trap { self.world.reload() } else { self.world.restart() }.unwrap();
        self.next_tick_at = Some(0);
        true
    }

    fn tick(&mut self) {
        let mut progress: Result<Progress> = self.world.tick();
        while self.recover() {
            progress = self.world.tick();
        }
        match progress {
            Ok(Progress { next_tick_at, changes, .. }) => {
                self.next_tick_at = next_tick_at;
                self.ledger.on_tick(&changes, &self.world.host.state().cancelled);
                changes
                    .iter()
                    .filter(|change| change.contains("approvalId"))
                    .for_each(|change| self.inputs.learn(&change.parse().unwrap()));
            }
            Err(error) => {
                assert!(error.is_fatal(), "{error:?}");
                self.ledger.reach("failed commits", 1);
                self.next_tick_at = Some(0);
            }
        }
        assert!(self.world.host.state().models.len() <= self.max_concurrent, "too many model calls are in flight");
        std::mem::take(&mut self.waiting).into_iter().for_each(|call| self.attempt(call));
    }

    fn wait(&mut self) {
        let due_in = self.next_tick_at.map(|time| time.saturating_sub(self.world.host.now_ms()));
        let any = self.inputs.random.choice([1, 500, 5000, 5000, 1_000_000]).unwrap();
        self.world.pass(due_in.filter(|_| self.is_calm).unwrap_or(any));
        self.tick();
    }

    /// Ends one of the things in flight, if there is any.
    fn end_something(&mut self) -> bool {
        let first = self.inputs.random.usize(..4);
        let has_ended = (first..first + 4).any(|kind| match kind % 4 {
            0 => self.end_model_call(),
            1 => self.end_tool_call(),
            2 => self.end_request(!self.is_calm),
            _ => self.feed_child(),
        });
        // Sometimes several outcomes share a tick.
        if has_ended && (self.is_calm || !self.inputs.one_in(4)) {
            self.tick();
        }
        has_ended
    }

    fn end_model_call(&mut self) -> bool {
        let chosen = self.inputs.random.choice(self.world.host.state().models.keys()).copied();
        let Some((id, request)) = chosen.and_then(|id| self.world.host.state().models.remove_entry(&id)) else {
            return false;
        };
        let token = self.inputs.token("ans");
        let mut outcome = models::outcome(&mut self.inputs, &request, &token, self.is_calm);
        if let Ok(reply) = &mut outcome {
            for part in reply.parts.iter_mut().filter(|_| self.is_hostile) {
                if let (Part::ToolCall(call), true) = (part, self.inputs.random.bool()) {
                    call.arguments = mangle::text(&mut self.inputs.random, &call.arguments);
                }
            }
            self.ledger.on_reply(id, &request, reply, &token);
            self.ledger.finished.extend((reply.stop == Stop::Finished && reply.parts.len() == 1).then_some(token));
        }
        self.log(|| format!("model {id} of {:?}: {outcome:?}", request.agent_id.as_deref().map(|id| &id[..8])));
        self.world.end_model_call(id, outcome);
        true
    }

    fn end_tool_call(&mut self) -> bool {
        let mut state = self.world.host.state();
        let Some((id, _)) = state.tools.pop_first() else { return false };
        let output = tools::Output { text: self.inputs.token("out"), images: vec![], failed: self.inputs.one_in(4) };
        state.ended_tools.push(tools::Ended { id, output });
        true
    }

    fn damaged(&mut self, json: Value) -> String {
        if self.is_hostile && !self.is_calm && self.inputs.one_in(5) {
            mangle::text(&mut self.inputs.random, &json.to_string())
        } else {
            json.to_string()
        }
    }

    fn end_request(&mut self, may_fail: bool) -> bool {
        let Some((id, request)) = self.world.host.state().requests.pop_first() else { return false };
        let fate = if may_fail { self.inputs.random.u8(..16) } else { u8::MAX };
        let answer = if fate > 2 { self.server.answer(&request) } else { Value::Null };
        let outcome = match fate {
            0 => Err(HttpError::Unreachable("refused".into())),
            1 => Ok(Response { status: 429, body: json!({"error": {"retry_after": 3}}).to_string() }),
            2 | 3 => Err(HttpError::Unknown("reset".into())),
            4 => Ok(Response { status: self.inputs.random.choice([200, 502]).unwrap(), body: "<html>".into() }),
            _ => Ok(Response { status: 200, body: self.damaged(answer) }),
        };
        self.log(|| {
            format!(
                "http {:?} -> {outcome:?}",
                request.body.as_deref().map(|body| body.split_once("params").map_or(body, |(_, rest)| rest))
            )
        });
        self.world.host.state().ended_requests.push(http::Ended { id, outcome });
        if !may_fail {
            self.tick();
        }
        true
    }

    fn feed_child(&mut self) -> bool {
        let next = self.world.host.state().children.iter_mut().find_map(|(id, input)| Some((*id, input.pop_front()?)));
        let Some((id, line)) = next else { return false };
        let output = match line.filter(|_| self.is_calm || !self.inputs.one_in(30)) {
            Some(line) => {
                let lines = pi::react(&mut self.inputs, &mut self.ledger, &line, self.is_calm);
                process::Output::Lines(lines.into_iter().map(|line| self.damaged(line)).collect())
            }
            None => {
                self.world.host.state().children.remove(&id);
                process::Output::Exited(process::Exit { cause: "exited".into(), stderr: String::new() })
            }
        };
        self.log(|| format!("child {id}: {output:?}"));
        let mut state = self.world.host.state();
        state.last_serial += 1;
        let serial = state.last_serial;
        state.child_events.push(process::Event { id, serial, output });
        true
    }

    /// A command that only reads, and must not be refused.
    #[track_caller]
    pub fn read(&mut self, session: &str, name: &str, input: Value) -> Value {
        match self.world.invoke(&Caller { session: session.into(), ..person() }, name, &input, None) {
            Ok(Outcome::Done(reply)) => reply.json.parse().unwrap(),
            other => panic!("{name} {input} gave {other:?}"),
        }
    }

    pub fn waiting(&self) -> impl Iterator<Item = String> {
        self.waiting.iter().map(|call| format!("{} {}", call.name, call.input))
    }
}

#[test]
fn simulation() {
    static REACHED: Mutex<BTreeMap<&str, usize>> = Mutex::new(BTreeMap::new());
    let runs = super::for_each_seed(1000, |seed| {
        let mut run = Run::new(seed, false);
        run.live();
        run.audit();
        let mut reached = REACHED.lock().unwrap();
        run.ledger.reached.iter().for_each(|(mark, times)| *reached.entry(mark).or_default() += times);
    });
    // A simulation that no longer gets anywhere would pass too.
    let reached = REACHED.lock().unwrap();
    eprintln!("{runs} runs reached {reached:#?}");
    assert!(runs < 1000 || reached.len() == 12 && reached.values().all(|times| *times >= 20));
}
