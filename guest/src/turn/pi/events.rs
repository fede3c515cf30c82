//! What a child's lines mean for its agent's cycle.

use super::protocol::{self, Answer, Content, Dialog, Line, Message, Question, Update};
use super::{Turn, call_model, fault, launch, tools, turn_away, update, write};
use crate::api::error::Result;
use crate::api::paging::preview;
use crate::kernel::Kernel;
use crate::kernel::agent::{self, Agent};
use crate::kernel::cycle::{self, Ending, Phase, Work};
use crate::kernel::effect;
use crate::kernel::record::{self, Event, Source};
use crate::kernel::runner::{self, Child};
use crate::kernel::text::Text;
use crate::turn::{compaction, fail, reply, tool};
use crate::wit::agent::{CycleCause, Delivery};
use crate::wit::model::{Part, Stop, Tokens};
use crate::wit::process::Exit;
use serde_json::{Value, json};

/// Says whether any was acted on, rather than only shown.
pub fn on_lines(turn: &mut Turn, agent_id: &str, lines: &[String]) -> Result<bool> {
    let (mut streamed, mut has_acted) = (String::new(), false);
    let show = |kernel: &mut Kernel, streamed: &mut String| {
        if !streamed.is_empty() {
            kernel.announce(json!({"type": "delta", "agentId": agent_id, "text": std::mem::take(streamed)}));
        }
    };
    for text in lines {
        let agent = agent::get(turn.kernel, agent_id)?;
        let Some(child) = runner::child(turn.kernel, agent_id)?.filter(|child| child.fault.is_none()) else { break };
        if agent.work.is_some() {
            turn.heard.insert(child.effect, turn.kernel.now);
        }
        match Line::parse(text) {
            Some(Line::MessageUpdate { assistant_message_event: Update::TextDelta { delta } }) => {
                streamed.push_str(&delta);
            }
            Some(Line::MessageUpdate { .. } | Line::Other) => {}
            Some(line) => {
                show(turn.kernel, &mut streamed);
                has_acted = true;
                on_line(turn, &agent, &child, line)?;
            }
            None => {
                let junk = format!("pi wrote a line that is not in its protocol: {:?}", preview(text, 200));
                fault(turn.kernel, &agent, &child, junk)?;
            }
        }
    }
    show(turn.kernel, &mut streamed);
    Ok(has_acted)
}

pub fn on_exit(kernel: &mut Kernel, agent_id: &str, id: u64, Exit { cause, stderr }: Exit) -> Result<()> {
    let (agent, Some(child)) = (agent::get(kernel, agent_id)?, runner::child(kernel, agent_id)?) else { return Ok(()) };
    runner::dismiss(kernel, &agent)?;
    // The host may have made this event of lines that the engine could not take, and still run the child.
    effect::hasten(kernel, id);
    // Work that has yet to reach it gets a new one.
    if agent.work.as_ref().is_none_or(|work| work.exchange.is_unused() && matches!(work.phase, Phase::Ready { .. })) {
        return Ok(());
    }
    let mut error = child.fault.clone().unwrap_or_else(|| format!("pi {cause}"));
    if child.greeting.is_none() {
        error.push_str(&format!(" (it never became ready; {})", runner::how_to_install()));
    }
    if !stderr.trim().is_empty() {
        error.push_str(&format!("\nIts standard error:\n{}", stderr.trim()));
    }
    fail(kernel, agent_id, CycleCause::RunnerFailed, error)
}

fn on_line(turn: &mut Turn, agent: &Agent, child: &Child, line: Line) -> Result<()> {
    let (kernel, id) = (&mut *turn.kernel, &agent.id);
    match (line, &agent.work) {
        (Line::ExtensionUiRequest(dialog), _) => on_dialog(kernel, agent, child, &dialog),
        (_, None) => Ok(()),
        (Line::Response { command, error: Some(error), .. }, _) if command == "set_model" => {
            let advice = "pi has models and keys of its own, which `pi --list-models` shows";
            fail(kernel, id, CycleCause::ModelFailed, format!("{error}; {advice}"))
        }
        (Line::Response { command, error: Some(error), .. }, _) => {
            fail(kernel, id, CycleCause::RunnerFailed, format!("pi refused the {command} command: {error}"))
        }
        (Line::Response { id: question, command, data, .. }, _) => {
            on_response(turn, agent, child, question, &command, &data)
        }
        (Line::MessageEnd { message: Message::Assistant(answer) }, Some(work)) => {
            on_answer(kernel, agent, child, work, answer)
        }
        (Line::MessageEnd { message: Message::User { content } }, Some(work)) if work.exchange.expands => {
            on_added_input(kernel, agent, content)
        }
        (Line::MessageEnd { message: Message::Custom { content } }, Some(work)) if work.calls.is_empty() => {
            on_added_input(kernel, agent, content)
        }
        (Line::ToolExecutionEnd { tool_call_id, result, is_error }, Some(work)) => {
            tools::on_ended(kernel, agent, work, &tool_call_id, result.and_then(|result| result.content), is_error)
        }
        (Line::AutoRetryStart { attempt, delay_ms, error_message: error }, _) => {
            let retry_at = kernel.now.saturating_add(delay_ms as u64);
            kernel.announce(json!({"type": "retry", "agentId": id, "error": error, "retryAt": retry_at}));
            record::append(kernel, id, Event::Retry { attempt, error })?;
            cycle::update(kernel, id, |work| work.progress.attempts = attempt)
        }
        (Line::AgentSettled, Some(work)) => on_settled(kernel, agent, work),
        _ => Ok(()),
    }
}

fn on_response(
    turn: &mut Turn,
    agent: &Agent,
    child: &Child,
    question: Option<String>,
    command: &str,
    data: &Value,
) -> Result<()> {
    let (kernel, id) = (&mut *turn.kernel, &agent.id);
    match (command, question, agent.phase()) {
        _ if data["disposition"] == "handled" => {
            fail(kernel, id, CycleCause::RunnerFailed, "one of pi's extensions took the input, so no model saw it")
        }
        ("steer", Some(question), _) => {
            write(kernel, child, &protocol::go_on(&question));
            Ok(())
        }
        ("set_model", _, Some(Phase::Starting { effect })) => {
            effect::close(kernel, *effect)?;
            launch::on_model_set(kernel, agent, child, data)?;
            cycle::enter(kernel, id, Phase::READY)?;
            // At once, since the slot that it has just given up is its own.
            turn_away(kernel, agent)?;
            call_model(turn, agent::get(turn.kernel, id)?.as_ref()).map(drop)
        }
        _ => Ok(()),
    }
}

fn on_dialog(kernel: &mut Kernel, agent: &Agent, child: &Child, dialog: &Dialog) -> Result<()> {
    let Some(question) = dialog.question() else {
        // Nobody sits at this pi to answer another extension.
        if dialog.awaits_answer() {
            write(kernel, child, &protocol::decline(&dialog.id));
        }
        return Ok(());
    };
    let Some(work) = &agent.work else { return runner::dismiss(kernel, agent) };
    let answer = match (question, &work.phase) {
        (Question::Hello(hello), Phase::Starting { .. }) => {
            launch::on_hello(kernel, agent, child, hello)?;
            json!({})
        }
        (Question::Mask { texts }, _) => json!({"texts": texts}),
        (Question::Tool { id, name }, Phase::Running) => {
            json!({"refusal": tools::begin(kernel, agent, work, &id, &name)?})
        }
        (Question::Run { id }, Phase::Running) => return tools::run_lent(kernel, agent, child, work, &dialog.id, &id),
        (Question::Compacted { summary, usage, kept_answers }, Phase::Calling { .. }) => {
            end_call(kernel, agent, work, usage.and_then(protocol::Usage::tokens), true)?;
            on_compacted(kernel, agent, &summary, kept_answers)?;
            json!({})
        }
        (question @ (Question::Step | Question::Call), Phase::Running | Phase::Calling { .. })
            if work.calls.is_empty() =>
        {
            // A call that is still open was a compaction that failed.
            end_call(kernel, agent, work, None, false)?;
            update(kernel, &agent.id, |exchange| {
                (exchange.question, exchange.takes_input) =
                    (Some(dialog.id.clone()), matches!(question, Question::Step));
            })?;
            return cycle::enter(kernel, &agent.id, Phase::READY);
        }
        _ => return fault(kernel, agent, child, "pi asked a question out of turn".into()),
    };
    write(kernel, child, &protocol::answer(&dialog.id, &answer));
    Ok(())
}

/// Charges the model call in flight, if there is one, and frees its slot.
fn end_call(kernel: &mut Kernel, agent: &Agent, work: &Work, tokens: Option<Tokens>, is_billed: bool) -> Result<()> {
    let Phase::Calling { effect, reservation, .. } = work.phase else { return Ok(()) };
    effect::close(kernel, effect)?;
    let reservation = if is_billed { reservation } else { reservation.refund(kernel, &work.cycle.authority)? };
    cycle::charge(kernel, &agent.id, reservation, tokens)?;
    cycle::enter(kernel, &agent.id, Phase::Running)
}

fn on_answer(kernel: &mut Kernel, agent: &Agent, child: &Child, work: &Work, answer: Answer) -> Result<()> {
    let Answer { content, api, usage, stop_reason, error_message } = answer;
    let (id, tokens) = (&agent.id, usage.and_then(protocol::Usage::tokens));
    let parts: Vec<_> = content.into_iter().filter_map(|block| block.into_part(&api)).collect();
    let stop = match stop_reason.as_str() {
        "stop" | "toolUse" => Stop::Finished,
        "length" => Stop::Length,
        _ => {
            let text = reply::text_of(&parts);
            end_call(kernel, agent, work, tokens, !parts.is_empty())?;
            let partial = (!text.trim().is_empty()).then(|| Text::new(&mut kernel.store, text));
            let error = error_message.unwrap_or_else(|| format!("pi's model call ended as {stop_reason}"));
            let verdict = Some(Ending::new(CycleCause::ModelFailed, error));
            return update(kernel, id, |exchange| (exchange.verdict, exchange.partial) = (verdict, partial));
        }
    };
    if !matches!(work.phase, Phase::Calling { .. }) {
        return fault(kernel, agent, child, "pi called the model without asking".into());
    }
    end_call(kernel, agent, work, tokens, true)?;
    let has_text = reply::record_assistant(kernel, id, parts, tokens, false)?;
    if let Some(tokens) = tokens {
        runner::update(kernel, id, |child| child.tokens = tokens.total())?;
    }
    cycle::update(kernel, id, |work| {
        work.exchange.verdict = Some(reply::verdict(stop, has_text && work.calls.is_empty()));
    })
}

/// Records what pi itself has put before the model: an expanded template, or an extension's message.
fn on_added_input(kernel: &mut Kernel, agent: &Agent, content: Content) -> Result<()> {
    let (mut text, images) = content.split();
    if text.starts_with('/') || text.trim().is_empty() {
        return Ok(());
    }
    let images = tool::attach(&mut kernel.store, images, &mut text);
    let pieces = tool::pieces(&mut kernel.store, text, images);
    let seq = record::append(kernel, &agent.id, Event::Input { source: Source::Notice, request: None, pieces })?;
    update(kernel, &agent.id, |exchange| exchange.told = exchange.told.max(seq + 1))
}

/// pi has put `summary` in place of all but its last `kept_answers` answers and their input.
fn on_compacted(kernel: &mut Kernel, agent: &Agent, summary: &str, kept_answers: u32) -> Result<()> {
    let log = record::log(&agent.id);
    let (mut keep_from, mut left) = (log.len(&kernel.store)?, kept_answers);
    for seq in (0..keep_from).rev() {
        match log.get(&kernel.store, seq)?.event {
            Event::Assistant { cut: false, .. } | Event::ToolResult { .. } if left == 0 => break,
            Event::Assistant { cut: false, .. } => left -= 1,
            _ => {}
        }
        keep_from = seq;
    }
    let summary = format!("[pbot] pi compacted the conversation before this point into a summary:\n\n{summary}");
    runner::update(kernel, &agent.id, |child| child.tokens /= 2)?;
    compaction::replace_before(kernel, &agent.id, keep_from, summary)
}

fn on_settled(kernel: &mut Kernel, agent: &Agent, work: &Work) -> Result<()> {
    let id = &agent.id;
    if let Some(partial) = &work.exchange.partial {
        let partial = vec![Part::Text(partial.read(&kernel.store)?.into_owned())];
        reply::record_assistant(kernel, id, partial, None, true)?;
    }
    let ending = work.exchange.verdict.clone().unwrap_or_else(|| reply::verdict(Stop::Finished, false));
    turn_away(kernel, agent)?;
    let is_steered = agent::get(kernel, id)?.inbox.iter().any(|input| input.delivery == Delivery::Steer);
    let has_finished = matches!(work.phase, Phase::Running) && work.calls.is_empty();
    if is_steered && has_finished && matches!(ending.cause, None | Some(CycleCause::EmptyAnswer)) {
        return cycle::enter(kernel, id, Phase::READY);
    }
    cycle::end(kernel, id, &ending)
}
