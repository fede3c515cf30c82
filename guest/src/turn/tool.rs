//! Running a step's tool calls, one at a time and in order.

use super::repetition::{self, Verdict};
use super::{Turn, fail, pi, step};
use crate::api::error::{Result, refuse};
use crate::api::paging::preview;
use crate::api::validate::parse_object;
use crate::kernel::Kernel;
use crate::kernel::agent::{self, Agent};
use crate::kernel::attachment::Attachment;
use crate::kernel::cycle::{self, Phase, PlannedChange};
use crate::kernel::effect::{self, Action, Owner};
use crate::kernel::gate::{self, GateKind, GateState};
use crate::kernel::mandate::Authority;
use crate::kernel::record::{self, CallRef, Event, Piece};
use crate::kernel::store::Store;
use crate::kernel::text::sha256_hex;
use crate::kernel::tokens::shorten;
use crate::wit::agent::{CycleCause, Delivery};
use crate::wit::filesystem::{Change, FsError, Grant};
use crate::wit::model::Image;
use crate::wit::tools;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value, json};

/// One tool call by a model.
pub struct ToolUse<'a> {
    pub name: &'a str,
    pub arguments: Map<String, Value>,
    pub by: ToolUser<'a>,
}

#[derive(Clone, Copy)]
pub struct ToolUser<'a> {
    pub agent: &'a Agent,
    pub authority: &'a Authority,
    pub call: CallRef,
    /// The most that the result may weigh. A longer one is cut, with a mark.
    pub room: usize,
    /// The digest that a person approved for this call.
    approved: Option<&'a str>,
    /// From this call's last `Wait`.
    pub continuation: Option<&'a str>,
}

pub enum ToolStep {
    Done(ToolOutput),
    /// Run the tool again, with this continuation, after each change and at `retry_at`.
    Wait {
        continuation: String,
        retry_at: Option<u64>,
    },
    /// Put this to a person. On approval the tool is run again.
    Ask(gate::Request),
    /// Make these changes after the commit. `message` is the result if they are made.
    Change {
        changes: Vec<Change>,
        grant: Grant,
        message: String,
        files: Vec<String>,
    },
    Host(tools::Call),
}

pub struct ToolOutput {
    pub text: String,
    pub images: Vec<Attachment>,
    pub failed: bool,
}

impl ToolOutput {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), images: vec![], failed: false }
    }

    fn failure(text: impl Into<String>) -> Self {
        Self { failed: true, ..Self::text(text) }
    }
}

impl ToolUser<'_> {
    pub fn is_read_only(&self) -> bool {
        self.authority.read_only || self.agent.config.read_only
    }

    /// `None` once a person has approved exactly `subject`; until then, the step that asks.
    pub fn approval(&self, summary: String, subject: &str) -> Result<Option<ToolStep>> {
        let digest = sha256_hex(subject.as_bytes());
        match self.approved {
            None => Ok(Some(ToolStep::Ask(gate::Request { kind: GateKind::Approval, summary, digest }))),
            Some(approved) if approved == digest => Ok(None),
            Some(_) => {
                refuse!(Conflict, "what this call would do has changed since it was approved, so it was not run")
            }
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Rerun<'a> {
    approved: Option<&'a str>,
    continuation: Option<&'a str>,
    replanned: bool,
}

fn in_hand(agent: &Agent) -> Result<(CallRef, &Authority)> {
    match agent.work.as_ref().and_then(|work| Some((*work.calls.front()?, &work.cycle.authority))) {
        Some(found) => Ok(found),
        None => refuse!(StoreDamaged, "{} has lost the tool call that it was making", agent.name),
    }
}

pub(super) fn begin_next(turn: &mut Turn, agent: &Agent) -> Result<()> {
    record_call(turn.kernel, &agent.id, in_hand(agent)?.0)?;
    run(turn, agent, Rerun::default()).map(drop)
}

pub(super) fn record_call(kernel: &mut Kernel, id: &str, call: CallRef) -> Result<()> {
    let record::ToolCall { name, arguments, .. } = call.read(&kernel.store, id)?;
    kernel.announce(json!({"type": "tool", "agentId": id, "name": name, "arguments": preview(&arguments, 200)}));
    record::append(kernel, id, Event::ToolCall { call, name })?;
    cycle::update(kernel, id, |work| work.cycle.counts.tool_calls += 1)
}

/// Returns the result as it was recorded.
pub(super) fn record_result(
    kernel: &mut Kernel,
    id: &str,
    call: CallRef,
    name: String,
    output: ToolOutput,
) -> Result<Vec<Piece>> {
    let ToolOutput { text, images, failed } = output;
    cycle::update(kernel, id, |work| {
        work.calls.retain(|open| *open != call);
        work.cycle.counts.tool_failures += u32::from(failed);
    })?;
    kernel.announce(
        json!({"type": "result", "agentId": id, "name": name, "failed": failed, "text": preview(&text, 200)}),
    );
    let pieces = pieces(&mut kernel.store, text, images);
    record::append(kernel, id, Event::ToolResult { call, name, pieces: pieces.clone(), failed }).map(|_| pieces)
}

pub fn pieces(store: &mut Store, text: String, images: Vec<Attachment>) -> Vec<Piece> {
    std::iter::once(Piece::text(store, text)).chain(images.into_iter().map(Piece::Attachment)).collect()
}

/// Says whether the call got any further.
fn run(turn: &mut Turn, agent: &Agent, rerun: Rerun) -> Result<bool> {
    let Turn { kernel, equipment, .. } = turn;
    let (call, authority) = in_hand(agent)?;
    let record::ToolCall { name, arguments, .. } = call.read(&kernel.store, &agent.id)?;
    let Rerun { approved, continuation, replanned } = rerun;
    let by = ToolUser { agent, authority, call, room: step::room(agent.context.window), approved, continuation };
    let outcome = kernel.attempt(|kernel| {
        let arguments = if arguments.trim().is_empty() { Map::new() } else { parse_object(&arguments)? };
        equipment.run_tool(kernel, ToolUse { name: &name, arguments, by })
    });
    let owner = Owner::Agent(agent.id.clone());
    let phase = match outcome {
        Err(error) if error.is_fatal() => return Err(error),
        Err(error) => {
            return finish(kernel, agent, ToolOutput::failure(format!("Error: {}", error.message))).map(|()| true);
        }
        Ok(ToolStep::Done(output)) => return finish(kernel, agent, output).map(|()| true),
        Ok(ToolStep::Wait { continuation: next, retry_at }) => {
            retry_at.into_iter().for_each(|time| kernel.wake_by(time));
            if continuation != Some(&next) {
                cycle::enter(kernel, &agent.id, Phase::Waiting { tool: name, continuation: next })?;
            }
            // A call that works in slices gets its next one after the other agents have had their turn.
            return Ok(continuation.is_none());
        }
        Ok(ToolStep::Ask(request)) if authority.unattended => {
            let refusal = match request.kind {
                GateKind::Approval | GateKind::Message => {
                    format!("Denied: this needs the user's approval, and nobody is there. {}", request.summary)
                }
                GateKind::Question => {
                    "Nobody is there to answer. Choose the safest course, and say what you assumed.".into()
                }
            };
            note_denial(kernel, agent, &request.summary)?;
            kernel.announce(json!({"type": "denied", "agentId": agent.id, "summary": request.summary}));
            return finish(kernel, agent, ToolOutput::failure(refusal)).map(|()| true);
        }
        Ok(ToolStep::Ask(request)) => Phase::Asking { gate: gate::open(kernel, agent, request)? },
        Ok(ToolStep::Change { changes, grant, message, files }) => {
            let planned = Some(PlannedChange { message, files, may_replan: !replanned && approved.is_none() });
            Phase::Acting { effect: effect::start(kernel, owner, Action::Files(changes, grant))?, tool: name, planned }
        }
        Ok(ToolStep::Host(call)) => {
            Phase::Acting { effect: effect::start(kernel, owner, Action::Tool(call))?, tool: name, planned: None }
        }
    };
    cycle::enter(kernel, &agent.id, phase).map(|()| true)
}

fn note_denial(kernel: &mut Kernel, agent: &Agent, summary: &str) -> Result<()> {
    cycle::update(kernel, &agent.id, |work| {
        work.cycle.denied.push(format!("{}: {}", agent.name, preview(summary, 200)))
    })
}

pub(super) fn after_gate(turn: &mut Turn, agent: &Agent, gate_id: &str) -> Result<bool> {
    let gate = gate::get(turn.kernel, gate_id)?;
    let words = gate.answer.as_ref().map(|answer| format!(" They wrote: {answer}")).unwrap_or_default();
    let output = match (gate.state, gate.kind) {
        (GateState::Pending, _) => return Ok(false),
        (GateState::Approved, GateKind::Approval) => {
            return run(turn, agent, Rerun { approved: Some(&gate.digest), ..Rerun::default() });
        }
        (GateState::Approved, GateKind::Question) => {
            ToolOutput::text(format!("The user answered: {}", gate.answer.as_deref().unwrap_or("yes")))
        }
        (_, GateKind::Approval | GateKind::Message) => {
            note_denial(turn.kernel, agent, &gate.summary)?;
            ToolOutput::failure(format!("Denied: the user rejected this call.{words}"))
        }
        (_, GateKind::Question) => ToolOutput::text(format!("The user declined.{words}")),
    };
    finish(turn.kernel, agent, output).map(|()| true)
}

pub(super) fn keep_waiting(turn: &mut Turn, agent: &Agent, continuation: &str) -> Result<bool> {
    if agent.inbox.iter().any(|input| input.delivery == Delivery::Steer) {
        let output = ToolOutput::text("The wait ended early because new input arrived. The work may still be running.");
        return finish(turn.kernel, agent, output).map(|()| true);
    }
    run(turn, agent, Rerun { continuation: Some(continuation), ..Rerun::default() })
}

pub fn on_tool_ended(kernel: &mut Kernel, agent_id: &str, output: tools::Output) -> Result<()> {
    let tools::Output { mut text, images, failed } = output;
    let images = attach(&mut kernel.store, images, &mut text);
    finish(kernel, agent::get(kernel, agent_id)?.as_ref(), ToolOutput { text, images, failed })
}

/// Stores the images that can be kept, and notes in `text` each that cannot.
pub fn attach(store: &mut Store, images: Vec<Image>, text: &mut String) -> Vec<Attachment> {
    let mut attached = vec![];
    for (image, number) in images.into_iter().zip(1..) {
        let bytes = BASE64_STANDARD.decode(image.base64).unwrap_or_default();
        let media_type = crate::kernel::attachment::image_type(&bytes);
        let name = number.to_string();
        match media_type.and_then(|media_type| Attachment::image(store, &name, media_type, bytes).ok()) {
            Some(attachment) => attached.push(attachment),
            None => text.push_str(&format!("\n[Image {number} was left out: it is too large, or of an unknown kind.]")),
        }
    }
    attached
}

pub fn on_files_applied(turn: &mut Turn, agent_id: &str, outcome: Result<(), FsError>) -> Result<()> {
    let agent = agent::get(turn.kernel, agent_id)?;
    let Some(Phase::Acting { planned: Some(planned), .. }) = agent.phase() else { return Ok(()) };
    let output = match outcome {
        Err(FsError::Changed(_)) if planned.may_replan => {
            return run(turn, &agent, Rerun { replanned: true, ..Rerun::default() }).map(drop);
        }
        Err(cause) => ToolOutput::failure(format!("Error: {}", crate::api::error::Error::from(cause).message)),
        Ok(()) => {
            turn.equipment.on_files_changed(turn.kernel, &agent)?;
            cycle::update(turn.kernel, agent_id, |work| {
                work.cycle.counts.note_files(&planned.files);
            })?;
            ToolOutput::text(&planned.message)
        }
    };
    finish(turn.kernel, &agent, output)
}

/// Records the result of the call in hand, and moves on to the next call or step.
fn finish(kernel: &mut Kernel, agent: &Agent, output: ToolOutput) -> Result<()> {
    let (id, (call, _)) = (&agent.id, in_hand(agent)?);
    let record::ToolCall { name, arguments, .. } = call.read(&kernel.store, id)?;
    let ToolOutput { text, images, failed } = output;
    let text = shorten(&text, step::room(agent.context.window), "ask for less at a time to see them");
    let mut verdict = None;
    cycle::update(kernel, id, |work| {
        let progress = &mut work.progress;
        repetition::note(&mut progress.fingerprints, !progress.has_results, (&name, &arguments, &text));
        progress.has_results = true;
        verdict = (work.calls.len() == 1).then(|| repetition::judge(&progress.fingerprints));
    })?;
    let result = record_result(kernel, id, call, name, ToolOutput { text, images, failed })?;
    if agent.config.runner.is_pi() {
        return pi::hand_back(kernel, agent, &result, failed);
    }
    cycle::enter(kernel, id, if verdict.is_some() { Phase::READY } else { Phase::Dispatching })?;
    match verdict {
        None | Some(Verdict::Fine) => Ok(()),
        Some(Verdict::Warn) => record::append_notice(kernel, id, repetition::WARNING),
        Some(Verdict::Stop) => fail(
            kernel,
            id,
            CycleCause::Repetition,
            "it kept making the same tool calls with the same results, despite a warning",
        ),
    }
}
