//! pi's agent loop, in a child process. An extension holds the child before each model call and each tool call until
//! the engine has stored it, so a cycle passes through the same phases, budgets and slots as in the built-in loop.

mod events;
mod launch;
mod protocol;
mod session;
mod tools;

use super::{Turn, fail, fail_to_read, step};
use crate::api::error::Result;
use crate::kernel::Kernel;
use crate::kernel::agent::{self, Agent};
use crate::kernel::cycle::{self, Ending, Phase, Work};
use crate::kernel::effect::{self, Action, Channel, Owner};
use crate::kernel::mandate::{self, Admission};
use crate::kernel::record::{self, Event, Piece};
use crate::kernel::runner::{self, Child, Exchange};
use crate::kernel::store::Store;
use crate::kernel::tokens::{WEIGHT_PER_TOKEN, weight};
use crate::wit::agent::{CycleCause, Delivery};
use crate::wit::model::Image;
pub use events::{on_exit, on_lines};
use protocol::Block;
use serde_json::{Value, json};
use std::collections::HashMap;
pub(super) use tools::hand_back;

const DEFAULT_IDLE_SECONDS: u32 = 30;
const DEFAULT_TIMEOUT_SECONDS: u32 = 600;
const MAX_START_SECONDS: u32 = 60;

/// When each child last wrote, by its effect. It is not stored, since a streamed word must cost no commit.
pub type Heard = HashMap<u64, u64>;

fn write(kernel: &mut Kernel, child: &Child, line: &Value) {
    effect::write_line(kernel, child.effect, line.to_string());
}

fn update(kernel: &mut Kernel, agent_id: &str, change: impl FnOnce(&mut Exchange)) -> Result<()> {
    cycle::update(kernel, agent_id, |work| change(&mut work.exchange))
}

/// Ends a child that has misbehaved. Its cycle fails when its standard error has arrived.
fn fault(kernel: &mut Kernel, agent: &Agent, child: &Child, fault: String) -> Result<()> {
    if agent.work.is_none() {
        return runner::dismiss(kernel, agent);
    }
    effect::hasten(kernel, child.effect);
    runner::update(kernel, &agent.id, |child| child.fault = Some(fault))
}

/// Fails each queued input that pi may not take, so that none can begin or join a cycle. Says whether there was any.
pub(super) fn turn_away(kernel: &mut Kernel, agent: &Agent) -> Result<bool> {
    let objection = |input: &agent::Input| {
        agent
            .config
            .runner
            .objection(input.authority.read_only || agent.config.read_only, input.authority.confined.is_some())
    };
    let Some(reason) = agent.inbox.iter().find_map(objection) else { return Ok(false) };
    let ending = Ending::new(CycleCause::RunnerFailed, &reason);
    agent::withdraw(kernel, &agent.id, &ending, |input| objection(input).as_ref() == Some(&reason)).map(|()| true)
}

/// Whether a relayed agent has finished a step, and its host has yet to ask for the next.
pub fn awaits_host(agent: &Agent) -> bool {
    let is_between_steps =
        |work: &Work| matches!(work.phase, Phase::Ready { .. }) && work.exchange.takes_input && !work.progress.gathered;
    agent.config.runner.is_relayed()
        && agent.work.as_ref().is_some_and(is_between_steps)
        && agent.inbox.iter().all(|input| input.delivery != Delivery::Steer)
}

/// Lets the child call the model, having started it if need be. Says whether anything changed.
pub(super) fn call_model(turn: &mut Turn, agent: &Agent) -> Result<bool> {
    let (id, config) = (&agent.id, &agent.config);
    let Some(work) = agent.work.as_ref().filter(|_| !awaits_host(agent)) else { return Ok(false) };
    let mut child = runner::child(turn.kernel, id)?;
    if child.as_ref().is_some_and(|child| child.fault.is_some()) {
        return Ok(false);
    }
    if step::is_past_limit(turn.kernel, id, work)? {
        return Ok(true);
    }
    if work.exchange.is_unused() {
        if let Err(refusal) = runner::settings(turn.kernel) {
            return fail(turn.kernel, id, CycleCause::RunnerFailed, refusal.message).map(|()| true);
        }
        let lent = launch::lent_names(turn.kernel, agent);
        child = child.filter(|child| child.lent == lent);
        if child.is_none() {
            runner::dismiss(turn.kernel, agent)?;
            if let Err(error) = launch::spawn(turn, agent, lent, work.cycle.records.start) {
                return fail_to_read(turn.kernel, id, error).map(|()| true);
            }
        }
    }
    let kernel = &mut *turn.kernel;
    let wanted = Some((config.route.clone(), config.thinking.clone()));
    let child = match child {
        Some(child) if child.model == wanted => child,
        unready => {
            unready.iter().for_each(|child| write(kernel, child, &protocol::set_model(&config.route)));
            // It holds a slot, so that children start no faster than they can be served.
            let effect = effect::start(kernel, Owner::Agent(id.clone()), Action::Slot)?;
            return cycle::enter(kernel, id, Phase::Starting { effect }).map(|()| true);
        }
    };
    if !work.progress.gathered && (work.exchange.question.is_none() || work.exchange.takes_input) {
        step::gather(turn, id, step::room(agent.context.window))?;
    }
    admit(turn.kernel, agent::get(turn.kernel, id)?.as_ref(), &child)
}

/// Reserves the call, and lets the child go with the input that it has not seen.
fn admit(kernel: &mut Kernel, agent: &Agent, child: &Child) -> Result<bool> {
    let (id, Some(Work { cycle, exchange, .. })) = (&agent.id, &agent.work) else { return Ok(false) };
    let (log, mut pieces) = (record::log(id), vec![]);
    let told = log.len(&kernel.store)?;
    for seq in exchange.told.max(cycle.records.start)..told {
        if let Event::Input { pieces: more, .. } = &log.get(&kernel.store, seq)?.event {
            pieces.extend_from_slice(more);
        }
    }
    let mut text = record::render_pieces(&kernel.store, &pieces)?;
    let input_tokens = child.tokens + (weight(&text) / WEIGHT_PER_TOKEN) as u64;
    let room_tokens = u64::from(agent.context.window).saturating_sub(input_tokens);
    let reservation = match mandate::reserve(kernel, &cycle.authority, input_tokens, room_tokens)? {
        Admission::Granted(reservation) => reservation,
        Admission::Later => return Ok(false),
        Admission::Exhausted(error) => return fail(kernel, id, CycleCause::BudgetExhausted, error).map(|()| true),
    };
    let command = text.strip_prefix('/').and_then(|rest| rest.split_whitespace().next());
    if command.is_some_and(|name| child.greeting.iter().flat_map(|all| &all.commands).any(|known| known == name)) {
        text.insert(0, ' ');
    }
    let images: Vec<_> = pictures(&kernel.store, &pieces)?.into_iter().map(Block::image).collect();
    let line = match &exchange.question {
        None => protocol::prompt(&text, &images),
        Some(question) if pieces.is_empty() => protocol::go_on(question),
        Some(question) => protocol::steer(question, &text, &images),
    };
    write(kernel, child, &line);
    update(kernel, id, |exchange| {
        *exchange = Exchange { told, expands: text.starts_with('/'), ..Exchange::default() }
    })?;
    let effect = effect::start(kernel, Owner::Agent(id.clone()), Action::Slot)?;
    cycle::enter(kernel, id, Phase::Calling { effect, reservation, summarise_before: None })?;
    kernel.announce(json!({"type": "step", "agentId": id, "compacting": false}));
    Ok(true)
}

pub fn pictures(store: &Store, pieces: &[Piece]) -> Result<Vec<Image>> {
    let picture = |piece: &Piece| match piece {
        Piece::Attachment(attachment) => attachment.picture(store).transpose(),
        _ => None,
    };
    pieces.iter().filter_map(picture).collect()
}

/// The agents that have a child.
pub fn parents(turn: &mut Turn) -> Result<Vec<String>> {
    let children = effect::on_channel(turn.kernel, Channel::Process)?;
    turn.heard.retain(|id, _| children.iter().any(|(open, _)| open == id));
    let parent = |(_, owner)| if let Owner::Agent(id) = owner { Some(id) } else { None };
    Ok(children.into_iter().filter_map(parent).collect())
}

/// Ends an agent's child if it has been idle or silent for too long, and otherwise asks for a tick when it would be.
pub fn supervise(turn: &mut Turn, agent_id: &str) -> Result<()> {
    let Turn { kernel, heard, .. } = turn;
    let agent = agent::get(kernel, agent_id)?;
    let Some(child) = runner::child(kernel, agent_id)?.filter(|child| child.fault.is_none()) else { return Ok(()) };
    let settings = runner::settings(kernel).ok();
    let timeout = settings.as_ref().and_then(|all| all.timeout_seconds).unwrap_or(DEFAULT_TIMEOUT_SECONDS);
    let seconds = match agent.phase() {
        None if !agent.is_live() => 0,
        None => settings.map_or(0, |all| all.idle_seconds.unwrap_or(DEFAULT_IDLE_SECONDS)),
        Some(Phase::Starting { .. }) => timeout.min(MAX_START_SECONDS),
        Some(Phase::Calling { .. } | Phase::Running) => timeout,
        // It is the child that waits.
        Some(_) => return Ok(()),
    };
    let due = agent.since.0.max(*heard.entry(child.effect).or_insert(kernel.now)) + u64::from(seconds) * 1000;
    if due > kernel.now {
        kernel.wake_by(due);
        return Ok(());
    }
    fault(kernel, &agent, &child, format!("pi wrote nothing for {seconds} s, and was ended"))
}
