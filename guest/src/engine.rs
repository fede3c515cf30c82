//! The engine: commands and ticks, each one transaction.

use crate::Host;
use crate::api::error::{Error, Result};
use crate::api::validate::{Writer, parse_object};
use crate::features::action::{Origin, Outcome};
use crate::features::toolbox::Toolbox;
use crate::features::{self, catalog};
use crate::kernel::agent::{self, Life};
use crate::kernel::cycle::Ending;
use crate::kernel::effect::{self, Applied, Channel, Ended, Owner};
use crate::kernel::{Kernel, gate, run};
use crate::turn::{self, Conversations, Turn, pi, tool};
use crate::wit::agent::CycleCause;
use crate::wit::command::{self, Invocation, Reply};
use crate::wit::driver::{Limits, Opening, Options, Progress};
use crate::wit::filesystem::FsError;
use crate::wit::team::PauseCause;
use crate::wit::types::{Caller, Role};
use crate::wit::{http, model, process, tools};
use rustc_hash::FxHashSet;
use serde_json::{Map, Value};
use std::collections::BTreeSet;
use std::rc::Rc;

/// After this long a tick commits what it has, so that commands get their turn.
const TICK_SLICE_MS: u64 = 100;

pub struct Engine {
    kernel: Kernel,
    conversations: Conversations,
    /// The agents whose requests the host may hold. A conversation can be dropped sooner.
    callers: FxHashSet<String>,
    heard: pi::Heard,
    /// Outcomes of file changes, kept until a tick has committed them.
    applied: Vec<Applied>,
    changes: Vec<String>,
}

impl Engine {
    pub fn open(host: Rc<dyn Host>, options: Options, opening: &Opening) -> Result<Self> {
        let kernel = Kernel::open(host, options)?;
        let (conversations, callers, heard, applied, changes) = Default::default();
        let mut engine = Self { kernel, conversations, callers, heard, applied, changes };
        engine.transact(|turn| {
            match opening {
                Opening::Reader => turn.kernel.is_reader = true,
                Opening::Restart => recover_from_restart(turn)?,
                Opening::Reload(running) => recover_from_trap(turn, running)?,
            }
            judge_facts(turn.kernel)
        })?;
        Ok(engine)
    }

    pub fn call(&mut self, caller: &Caller, invocation: &Invocation) -> Result<command::Outcome> {
        let Invocation { name, input, continuation, typist_offset, .. } = invocation;
        // Each lost race is another writer's success, so this ends.
        let outcome = loop {
            let outcome = self.dispatch(caller, name, parse_object(input)?, continuation.as_deref(), *typist_offset);
            if !std::mem::take(&mut self.kernel.lost_library_race) {
                break outcome?;
            }
        };
        Ok(match outcome {
            Outcome::Pending(pending) => command::Outcome::Pending(pending),
            Outcome::Done { view, succeeded } => command::Outcome::Done(Reply {
                json: view.json(),
                text: invocation.want_text.then(|| view.text()),
                emphasis: if invocation.want_text { view.emphasis() } else { vec![] },
                succeeded,
            }),
        })
    }

    /// The one way in for JSON and typed calls alike.
    pub(crate) fn dispatch(
        &mut self,
        caller: &Caller,
        name: &str,
        input: Map<String, Value>,
        continuation: Option<&str>,
        typist_offset: Option<i32>,
    ) -> Result<Outcome> {
        let command = catalog::find(name)?;
        let writer = match caller.role {
            Role::Human => typist_offset.map_or(Writer::Program, Writer::Typist),
            Role::Coordinator | Role::Member(_) => Writer::Model,
        };
        if self.kernel.is_reader {
            self.kernel.store.catch_up()?;
        }
        self.kernel.begin();
        let outcome = self.kernel.attempt(|kernel| {
            let outcome = command.run(kernel, Origin { caller, tool_user: None, continuation }, input, writer)?;
            features::judge_strictly(kernel)?;
            Ok(outcome)
        })?;
        self.commit().map(|()| outcome)
    }

    pub fn set_limits(&mut self, limits: Limits) {
        self.kernel.options.limits = limits;
    }

    pub fn tick(&mut self) -> Result<Progress> {
        let host = self.kernel.host.clone();
        let applied = self.applied.clone();
        let taken = applied.len();
        let (live, live_ids) = self.transact(|turn| {
            let models = host.model_poll().into_iter().map(|ended| (ended.id, Ended::Model(ended.outcome)));
            let tools = host.tools_poll().into_iter().map(|ended| (ended.id, Ended::Tool(ended.output)));
            let files = applied.into_iter().map(|applied| (applied.id, Ended::Files(applied.outcome)));
            let requests = host.http_poll().into_iter().map(|ended| (ended.id, Ended::Http(ended.outcome)));
            models.chain(tools).chain(files).chain(requests).try_for_each(|(id, ended)| deliver(turn, id, ended))?;
            host.process_poll().into_iter().try_for_each(|event| hear(turn, event))?;
            // An answer that has arrived is published even if the deadline has since passed.
            judge_facts(turn.kernel)?;
            run::enforce_deadlines(turn.kernel)?;
            advance_agents(turn)?;
            // Again, to ask for a tick at the deadlines of the steps that have just begun.
            run::enforce_deadlines(turn.kernel)?;
            judge_facts(turn.kernel)?;
            for chore in features::CHORES {
                turn.kernel.attempt(chore).or_else(|error| turn.kernel.report(error))?;
            }
            judge_facts(turn.kernel)?;
            for id in pi::parents(turn)? {
                contain(turn, &id, |turn| pi::supervise(turn, &id))?;
            }
            Ok((is_live(turn.kernel)?, agent::live_ids(turn.kernel)?))
        })?;
        self.forget_all_but(&live_ids);
        self.applied.drain(..taken);
        let next_tick_at = if self.applied.is_empty() { self.kernel.wake_at() } else { Some(self.kernel.now) };
        Ok(Progress { next_tick_at, live, changes: std::mem::take(&mut self.changes) })
    }

    /// Lets go of the conversations of agents that are no longer live, here and in the host.
    fn forget_all_but(&mut self, live: &BTreeSet<String>) {
        let new: Vec<_> = self.conversations.keys().filter(|id| !self.callers.contains(*id)).cloned().collect();
        self.callers.extend(new);
        for id in self.callers.extract_if(|id| !live.contains(id)) {
            self.conversations.remove(&id);
            self.kernel.host.model_release(&id);
        }
    }

    fn transact<T>(&mut self, work: impl FnOnce(&mut Turn) -> Result<T>) -> Result<T> {
        self.kernel.begin();
        let (equipment, conversations, heard) = (&Toolbox::default(), &mut self.conversations, &mut self.heard);
        let outcome = self.kernel.attempt(|kernel| work(&mut Turn { kernel, equipment, conversations, heard }));
        // Cached conversations may have taken in records that were never stored.
        outcome.and_then(|value| self.commit().map(|()| value)).inspect_err(|_| self.conversations.clear())
    }

    fn commit(&mut self) -> Result<()> {
        let committed = self.kernel.commit()?;
        self.applied.extend(committed.applied);
        self.changes.extend(committed.changes);
        Ok(())
    }
}

fn deliver(turn: &mut Turn, id: u64, ended: Ended) -> Result<()> {
    let Some(effect) = effect::close(turn.kernel, id)? else { return Ok(()) };
    match &effect.owner {
        Owner::Feature(name) => features::on_effect_ended(turn.kernel, name, ended),
        Owner::Agent(agent_id) => contain(turn, agent_id, |turn| match ended {
            Ended::Model(outcome) => turn::on_model_ended(turn, agent_id, outcome),
            Ended::Tool(output) => tool::on_tool_ended(turn.kernel, agent_id, output),
            Ended::Files(outcome) => tool::on_files_applied(turn, agent_id, outcome),
            Ended::Process(exit) => pi::on_exit(turn.kernel, agent_id, id, exit),
            Ended::Http(_) => Ok(()),
        }),
    }
}

fn hear(turn: &mut Turn, process::Event { id, serial, output }: process::Event) -> Result<()> {
    let Some(effect) = effect::find(turn.kernel, id)? else { return Ok(()) };
    match (output, &effect.owner) {
        (process::Output::Lines(lines), Owner::Agent(agent_id)) if effect.acted_on < Some(serial) => {
            let has_acted = contain(turn, agent_id, |turn| pi::on_lines(turn, agent_id, &lines))?;
            if has_acted { effect::mark_acted_on(turn.kernel, id, serial) } else { Ok(()) }
        }
        (process::Output::Exited(exit), _) => deliver(turn, id, Ended::Process(exit)),
        _ => Ok(()),
    }
}

/// Advances every agent, the longest waiting first, until none can go further.
fn advance_agents(turn: &mut Turn) -> Result<()> {
    loop {
        judge_facts(turn.kernel)?;
        let mut due = vec![];
        for id in agent::live_ids(turn.kernel)?.iter() {
            match agent::get(turn.kernel, id) {
                Ok(agent) if turn::may_advance(&agent) => due.push(agent),
                Ok(_) => {}
                Err(error) => set_aside(turn, id, error)?,
            }
        }
        due.sort_by_key(|agent| agent.since);
        let mut advanced = false;
        for agent in due {
            while contain(turn, &agent.id, |turn| turn::advance(turn, &agent.id))? {
                advanced = true;
                if turn.kernel.host.now_ms() > turn.kernel.now + TICK_SLICE_MS {
                    turn.kernel.wake_by(turn.kernel.now);
                    return judge_facts(turn.kernel);
                }
            }
        }
        if !advanced {
            return judge_facts(turn.kernel);
        }
    }
}

/// Damage that one fact meets is reported, and holds up no other work.
fn judge_facts(kernel: &mut Kernel) -> Result<()> {
    features::judge_all(kernel, Kernel::report)
}

/// Runs `work` for one agent. Damage to that agent's state stops it alone.
fn contain<T: Default>(turn: &mut Turn, id: &str, work: impl FnOnce(&mut Turn) -> Result<T>) -> Result<T> {
    let Turn { kernel, equipment, conversations, heard } = turn;
    let outcome = kernel.attempt(|kernel| work(&mut Turn { kernel, equipment: *equipment, conversations, heard }));
    outcome.or_else(|error| set_aside(turn, id, error).map(|()| T::default()))
}

fn set_aside(turn: &mut Turn, id: &str, error: Error) -> Result<()> {
    if error.is_fatal() {
        return Err(error);
    }
    turn.conversations.remove(id);
    let ending = Ending::new(CycleCause::Unreadable, &error.message);
    match turn.kernel.attempt(|kernel| agent::stop(kernel, id, &ending, Life::Broken(error.message))) {
        Err(error) if !error.is_fatal() => agent::set_listed_live(turn.kernel, id, false),
        stopped => stopped,
    }
}

fn is_live(kernel: &Kernel) -> Result<bool> {
    if !effect::open(kernel)?
        .values()
        .all(|effect| effect.channel == Channel::Process || features::is_dispensable(effect))
    {
        return Ok(true);
    }
    Ok(features::is_listening(kernel)? || agent::live(kernel)?.iter().any(|agent| agent.has_work() || !agent.is_main()))
}

fn recover_from_restart(turn: &mut Turn) -> Result<()> {
    const REASON: &str = "the host stopped before this finished";
    features::on_restart(turn.kernel)?;
    turn::forget_cooldowns(turn.kernel)?;
    for run in run::open(turn.kernel)? {
        run::pause(turn.kernel, &run.id, PauseCause::Restart, "the host restarted".into())?;
    }
    let ending = Ending::new(CycleCause::Restart, REASON);
    for id in agent::live_ids(turn.kernel)?.iter() {
        contain(turn, id, |turn| match gate::awaited_by(turn.kernel, agent::get(turn.kernel, id)?.as_ref())? {
            Some(_) => agent::withdraw(turn.kernel, id, &ending, |_| true),
            None => agent::stop(turn.kernel, id, &ending, Life::Stopped),
        })?;
    }
    recover_from_trap(turn, &[])
}

/// Ends the effects that the host no longer knows of. A model request may be retried; a tool call never is.
fn recover_from_trap(turn: &mut Turn, running: &[u64]) -> Result<()> {
    const LOST: &str = "the engine was reloaded, and the outcome of this call is unknown; check before repeating it";
    for (id, effect) in effect::open(turn.kernel)?.into_iter().filter(|(id, _)| !running.contains(id)) {
        let ended = match effect.channel {
            Channel::Model => Ended::Model(Err(model::Failure {
                kind: model::FailureKind::Transient,
                message: "the engine was reloaded, and this request was lost".into(),
                retry_after_ms: None,
                partial_text: String::new(),
                tokens: None,
            })),
            Channel::Tool => Ended::Tool(tools::Output { text: LOST.into(), images: vec![], failed: true }),
            Channel::Files => Ended::Files(Err(FsError::Failed(LOST.into()))),
            Channel::Process => {
                Ended::Process(process::Exit { cause: "was lost in a reload".into(), stderr: String::new() })
            }
            Channel::Slot => continue,
            Channel::Http => Ended::Http(Err(http::HttpError::Unknown("pbot stopped before the answer came".into()))),
        };
        deliver(turn, id, ended)?;
    }
    Ok(())
}
