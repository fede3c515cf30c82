//! One step: gather what the agent has not seen, make sure that it fits and is paid for, and call the model.

use super::compaction::{self, Fit};
use super::conversation::Conversation;
use super::fail_to_read;
use super::{Turn, fail};
use crate::api::error::Result;
use crate::kernel::Kernel;
use crate::kernel::agent::{self, Agent};
use crate::kernel::board::Excerpt;
use crate::kernel::cycle::{self, Phase, Work};
use crate::kernel::effect::{self, Action, Owner};
use crate::kernel::mandate::{self, Admission};
use crate::kernel::record::{self, Event, Piece, Source};
use crate::kernel::text::Text;
use crate::kernel::tokens::WEIGHT_PER_TOKEN;
use crate::wit::agent::{CycleCause, Delivery};
use crate::wit::model::Request;
use serde_json::json;
use std::rc::Rc;

const DEFAULT_MAX_STEPS: u32 = 300;

/// The most that one addition to a conversation may weigh: a quarter of the window.
pub(super) fn room(window: u32) -> usize {
    window as usize * WEIGHT_PER_TOKEN / 4
}

/// Says whether anything changed: the budget may have the agent wait.
pub(super) fn call_model(turn: &mut Turn, agent: &Agent) -> Result<bool> {
    let (id, config) = (&agent.id, &agent.config);
    let Some(work) = &agent.work else { return Ok(false) };
    if is_past_limit(turn.kernel, id, work)? {
        return Ok(true);
    }
    let window = match turn.kernel.host.model_describe(&config.route, config.thinking.as_deref()) {
        Ok(info) => info.context_window,
        Err(failure) => return fail(turn.kernel, id, CycleCause::ModelFailed, failure.message).map(|()| true),
    };
    if window != agent.context.window {
        agent::update(turn.kernel, id, |agent| agent.context.window = window)?;
        return Ok(true);
    }
    let is_first = work.progress.steps == 0 && !work.progress.gathered;
    if (is_first || turn.conversations.get(id).is_none_or(|known| known.context != agent.context))
        && let Err(error) = load_conversation(turn, agent)
    {
        return fail_to_read(turn.kernel, id, error).map(|()| true);
    }
    if !work.progress.gathered {
        gather(turn, id, room(window))?;
    }
    send(turn, id, window)
}

/// Fails a cycle that has had all its model calls.
pub(super) fn is_past_limit(kernel: &mut Kernel, id: &str, work: &Work) -> Result<bool> {
    let max_steps = kernel.options.limits.max_steps.unwrap_or(DEFAULT_MAX_STEPS);
    if work.progress.steps < max_steps {
        return Ok(false);
    }
    let error = format!("it reached the limit of {max_steps} model calls in one cycle without finishing");
    fail(kernel, id, CycleCause::StepLimit, error).map(|()| true)
}

/// Makes sure that the cached conversation has the agent's current instructions, tools and model.
fn load_conversation(turn: &mut Turn, agent: &Agent) -> Result<()> {
    let Turn { kernel, equipment, conversations, .. } = turn;
    let prelude = equipment.prelude(kernel, agent)?;
    let route = &agent.config.route;
    let digest = format!("{}/{route}", prelude.digest);
    if digest != agent.context.digest {
        let system = Text::new(&mut kernel.store, &prelude.system);
        let tools = prelude.tools.iter().map(|tool| tool.name.clone()).collect();
        let seq = record::append(kernel, &agent.id, Event::Context { route: route.clone(), system, tools })?;
        agent::update(kernel, &agent.id, |agent| (agent.context.digest, agent.context.since) = (digest, seq))?;
    }
    let agent = agent::get(kernel, &agent.id)?;
    if conversations.get(&agent.id).is_none_or(|known| known.context != agent.context) {
        conversations.insert(agent.id.clone(), Conversation::new(&kernel.store, &agent, &prelude)?);
    }
    Ok(())
}

/// Records steering input, notices and public messages, after the last step's tool results.
pub(super) fn gather(turn: &mut Turn, id: &str, room: usize) -> Result<()> {
    let steers: Vec<_> = agent::update(turn.kernel, id, |agent| {
        agent.work.iter_mut().for_each(|work| work.progress.gathered = true);
        agent.inbox.extract_if(.., |input| input.delivery == Delivery::Steer).collect()
    })?;
    steers.into_iter().try_for_each(|input| cycle::join(turn.kernel, id, input))?;
    let agent = agent::get(turn.kernel, id)?;
    turn.equipment.before_step(turn.kernel, &agent, room)?;
    show_board(turn.kernel, &agent, room)
}

fn show_board(kernel: &mut Kernel, agent: &Agent, room: usize) -> Result<()> {
    let person_is_waiting = agent.inbox.iter().any(|input| input.source == Source::User);
    let board = agent.work.as_ref().and_then(Work::public_board);
    let Some(board) = board.filter(|_| !person_is_waiting) else { return Ok(()) };
    let seen = agent.seen.as_ref().filter(|(seen_on, _)| seen_on == board).map_or(0, |(_, seq)| *seq);
    let Some(excerpt) = Excerpt::unseen(&kernel.store, board, seen, room)? else { return Ok(()) };
    agent::update(kernel, &agent.id, |agent| agent.seen = Some((board.clone(), excerpt.last)))?;
    let pieces = vec![Piece::Posts(excerpt)];
    record::append(kernel, &agent.id, Event::Input { source: Source::TeamContext, request: None, pieces }).map(drop)
}

fn send(turn: &mut Turn, id: &str, window: u32) -> Result<bool> {
    let Turn { kernel, conversations, .. } = turn;
    let agent = agent::get(kernel, id)?;
    let Some((work, conversation)) = agent.work.as_ref().zip(conversations.get_mut(id)) else { return Ok(false) };
    conversation.catch_up(&kernel.store, id)?;
    let extends = !compaction::is_due(conversation, &work.progress, window)
        && conversation.is_extensible(kernel.host.as_ref(), &agent);
    if !extends && !conversation.is_whole() {
        conversation.read_again(&kernel.store, &agent)?;
    }
    let (input_tokens, plan) = match compaction::fit(conversation, &work.progress, window) {
        Fit::Fits(tokens) => (tokens, None),
        Fit::Compact(plan) => (plan.input_tokens, Some(plan)),
        Fit::Never(error) => return fail(kernel, id, CycleCause::ContextOverflow, error).map(|()| true),
    };
    let own_cap = agent.config.max_output_tokens;
    let room_tokens = u64::from(window).saturating_sub(input_tokens).min(own_cap.map_or(u64::MAX, u64::from));
    let reservation = match mandate::reserve(kernel, &work.cycle.authority, input_tokens, room_tokens)? {
        Admission::Granted(reservation) => reservation,
        Admission::Later => return Ok(false),
        Admission::Exhausted(error) => return fail(kernel, id, CycleCause::BudgetExhausted, error).map(|()| true),
    };
    let (max_output_tokens, summarise_before) =
        (reservation.max_output_tokens.or(own_cap), plan.as_ref().map(|plan| plan.keep_from));
    let effect = match plan {
        Some(plan) => effect::start(
            kernel,
            Owner::Agent(id.into()),
            Action::Model(Rc::new(Request { max_output_tokens, ..plan.request })),
        )?,
        None => conversation.call(kernel, &agent, extends, max_output_tokens)?,
    };
    cycle::enter(kernel, id, Phase::Calling { effect, reservation, summarise_before })?;
    kernel.announce(json!({"type": "step", "agentId": id, "compacting": summarise_before.is_some()}));
    Ok(true)
}
