//! What a model's reply means for its cycle.

use super::conversation::Conversation;
use super::{Turn, compaction, fail, retry};
use crate::api::error::Result;
use crate::api::paging::utf16_len;
use crate::kernel::Kernel;
use crate::kernel::agent;
use crate::kernel::cycle::{self, Ending, Phase, Progress};
use crate::kernel::record::{self, CallRef, Event, Said};
use crate::kernel::text::Text;
use crate::wit::agent::{CycleCause, Delivery};
use crate::wit::model::{Failure, FailureKind, Part, Reply, Stop, Tokens};
use serde_json::json;

pub fn on_model_ended(turn: &mut Turn, agent_id: &str, outcome: Result<Reply, Failure>) -> Result<()> {
    let agent = agent::get(turn.kernel, agent_id)?;
    let Some((cycle, &Phase::Calling { reservation, summarise_before, .. })) = agent.running_cycle().zip(agent.phase())
    else {
        return Ok(());
    };
    match outcome {
        Ok(reply) => {
            cycle::charge(turn.kernel, agent_id, reservation, reply.tokens)?;
            match summarise_before {
                Some(keep_from) => compaction::finish(turn, &agent, keep_from, &reply.text()),
                None => on_answer(turn.kernel, agent_id, reply),
            }
        }
        Err(mut failure) => {
            let may_be_billed = failure.kind == FailureKind::Transient || !failure.partial_text.is_empty();
            let reservation =
                if may_be_billed { reservation } else { reservation.refund(turn.kernel, &cycle.authority)? };
            cycle::charge(turn.kernel, agent_id, reservation, failure.tokens)?;
            if retry::schedule(turn.kernel, &agent, &failure)? {
                return Ok(());
            }
            if summarise_before.is_none() && !failure.partial_text.trim().is_empty() {
                let partial = vec![Part::Text(std::mem::take(&mut failure.partial_text))];
                record_assistant(turn.kernel, agent_id, partial, None, true)?;
            }
            // A model that takes no images would otherwise refuse every later request too.
            if failure.kind == FailureKind::Rejected
                && turn.conversations.get(agent_id).is_some_and(Conversation::has_images)
            {
                let next = record::log(agent_id).len(&turn.kernel.store)?;
                agent::update(turn.kernel, agent_id, |agent| {
                    (agent.context.images_since, agent.context.since) = (next, next)
                })?;
                failure.message.push_str(" (the images so far will be left out of later requests)");
            }
            let cause = if failure.kind == FailureKind::Overflow {
                CycleCause::ContextOverflow
            } else {
                CycleCause::ModelFailed
            };
            fail(turn.kernel, agent_id, cause, failure.message)
        }
    }
}

impl Reply {
    /// Without reasoning or calls.
    pub fn text(&self) -> String {
        text_of(&self.parts)
    }
}

pub(super) fn text_of(parts: &[Part]) -> String {
    parts.iter().filter_map(|part| if let Part::Text(text) = part { Some(text.as_str()) } else { None }).collect()
}

fn on_answer(kernel: &mut Kernel, agent_id: &str, reply: Reply) -> Result<()> {
    let has_calls = reply.parts.iter().any(|part| matches!(part, Part::ToolCall(_)));
    let has_text = record_assistant(kernel, agent_id, reply.parts, reply.tokens, false)?;
    let steered = agent::get(kernel, agent_id)?.inbox.iter().any(|input| input.delivery == Delivery::Steer);
    match reply.stop {
        Stop::Finished if has_calls => cycle::enter(kernel, agent_id, Phase::Dispatching),
        Stop::Finished if steered => cycle::enter(kernel, agent_id, Phase::READY),
        stop => cycle::end(kernel, agent_id, &verdict(stop, has_text)),
    }
}

/// How a cycle ends if this answer is its last.
pub(super) fn verdict(stop: Stop, has_text: bool) -> Ending {
    match stop {
        Stop::Length => Ending::new(CycleCause::Truncated, "the answer was cut off at the output limit"),
        Stop::Other(reason) => Ending::new(CycleCause::Refused, format!("the provider stopped the answer: {reason}")),
        Stop::Finished if has_text => Ending::COMPLETED,
        Stop::Finished => Ending::new(CycleCause::EmptyAnswer, "the model ended its turn with an empty answer"),
    }
}

/// Says whether the message held any text.
pub(super) fn record_assistant(
    kernel: &mut Kernel,
    agent_id: &str,
    parts: Vec<Part>,
    tokens: Option<Tokens>,
    cut: bool,
) -> Result<bool> {
    let text = text_of(&parts);
    let has_text = !text.trim().is_empty();
    let length = utf16_len(&text) as u32;
    kernel.announce(json!({"type": "said", "agentId": agent_id, "text": text, "cut": cut}));
    let report = has_text.then(|| Text::new(&mut kernel.store, text));
    let said: Vec<_> = parts
        .into_iter()
        .filter_map(|part| match part {
            Part::Text(text) => Some(Said::Text(Text::new(&mut kernel.store, text))),
            Part::Reasoning(reasoning) => Some(Said::Reasoning { text: reasoning.text, opaque: reasoning.opaque }),
            Part::ToolCall(call) => {
                Some(Said::Call { id: call.id, name: call.name, arguments: call.arguments, opaque: call.opaque })
            }
            Part::Image(_) | Part::ToolResult(_) => None,
        })
        .collect();
    let call_parts: Vec<u32> =
        (0..).zip(&said).filter(|(_, part)| matches!(part, Said::Call { .. })).map(|(at, _)| at).collect();
    let tokens = tokens.map(|tokens| tokens.total().saturating_sub(tokens.output));
    let seq = record::append(kernel, agent_id, Event::Assistant { said, tokens, cut })?;
    cycle::update(kernel, agent_id, |work| {
        if report.is_some() {
            work.cycle.report = report;
            work.cycle.spoken_length = work.cycle.spoken_length.saturating_add(length);
        }
        work.calls = call_parts.into_iter().map(|part| CallRef { seq, part }).collect();
        let fingerprints = std::mem::take(&mut work.progress.fingerprints);
        work.progress = Progress { steps: work.progress.steps + 1, fingerprints, ..Progress::default() };
    })?;
    Ok(has_text)
}
