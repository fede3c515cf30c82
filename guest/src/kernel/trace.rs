//! The trace behind the timeline: ids, names and times, and never any text. Nothing is kept while it is off.

use super::agent::{Agent, Input};
use super::mandate::Party;
use super::record::{self, Event, Source};
use super::run::{self, StepRef, Subject};
use super::{Kernel, store::Store};
use crate::api::dates::DAY_MS;
use crate::api::error::Result;
use crate::api::paging::{head, utf16_len};
use crate::wit::agent::CycleState;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::rc::Rc;

const KEY: &str = "trace";
pub const MAX_MARKS: usize = 12_000;
pub const MAX_AGE_MS: u64 = DAY_MS;
/// A model chooses a tool's name, and could otherwise put a message there.
const MAX_TOOL_NAME: usize = 64;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Mark {
    /// These five hold an agent's id first.
    TurnBegan(String),
    /// Its running turn took in this request.
    Took(String, String),
    /// With the call's place in its message, and the tool's name.
    ToolBegan(String, u32, String),
    /// With that place, and whether it went well.
    ToolEnded(String, u32, bool),
    TurnEnded(String, CycleState),
    Sent(Sent),
    /// A request, and how its work ended.
    Answered(String, CycleState),
}

/// A message, at the time that it reached its recipient's inbox or log.
#[derive(Clone, Serialize, Deserialize)]
pub struct Sent {
    pub id: String,
    pub session: String,
    pub from: Party,
    pub to: Party,
    pub role: Role,
    pub hop: u32,
    pub length: usize,
    /// Its place in its run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<StepRef>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    User,
    Request,
    /// From a friend, and to be answered.
    Remote,
    /// The rest expect no answer.
    Report,
    Post,
    Room,
}

/// The marks of one commit.
#[derive(Clone, Serialize, Deserialize)]
pub struct Batch {
    pub time: u64,
    pub marks: Vec<Mark>,
}

/// Exists while the trace is on.
#[derive(Clone, Serialize, Deserialize)]
pub struct Trace {
    /// The trace is whole from this time on.
    pub since: u64,
    batches: Range<u64>,
    marks: usize,
}

fn batch_key(number: u64) -> String {
    format!("{KEY}/{number:012}")
}

pub fn get(store: &Store) -> Result<Option<Rc<Trace>>> {
    store.get(KEY)
}

pub fn is_on(kernel: &Kernel) -> bool {
    get(&kernel.store).is_ok_and(|trace| trace.is_some())
}

pub fn turn_on(kernel: &mut Kernel) {
    if !is_on(kernel) {
        kernel.store.put(KEY.into(), Trace { since: kernel.now, batches: 0..0, marks: 0 });
    }
}

/// Deletes what was recorded.
pub fn turn_off(kernel: &mut Kernel) -> Result<()> {
    let batches = get(&kernel.store)?.map_or(0..0, |trace| trace.batches.clone());
    batches.map(batch_key).chain([KEY.into()]).for_each(|key| kernel.store.delete(key));
    Ok(())
}

/// Oldest first.
pub fn batches(store: &Store) -> Result<Vec<Batch>> {
    let mut batches: Vec<Batch> = store.last_rows(&format!("{KEY}/"), MAX_MARKS as u32)?;
    batches.reverse();
    Ok(batches)
}

/// Stores a transaction's marks, and drops the oldest beyond the caps.
pub(super) fn flush(store: &mut Store, time: u64, marks: Vec<Mark>) -> Result<()> {
    let Some(mut trace) = get(store)?.filter(|_| !marks.is_empty()).map(Rc::unwrap_or_clone) else { return Ok(()) };
    trace.marks += marks.len();
    store.put(batch_key(trace.batches.end), Batch { time, marks });
    while trace.batches.start < trace.batches.end && (trace.marks > MAX_MARKS || trace.since + MAX_AGE_MS < time) {
        let oldest = store.require::<Batch>(&batch_key(trace.batches.start))?;
        if trace.marks <= MAX_MARKS && oldest.time + MAX_AGE_MS >= time {
            break;
        }
        store.delete(batch_key(trace.batches.start));
        (trace.since, trace.marks) = (oldest.time + 1, trace.marks - oldest.marks.len());
        trace.batches.start += 1;
    }
    trace.batches.end += 1;
    store.put(KEY.into(), trace);
    Ok(())
}

pub fn mark(kernel: &mut Kernel, mark: impl FnOnce() -> Mark) {
    if is_on(kernel) {
        kernel.marks.push(mark());
    }
}

pub(super) fn recorded(kernel: &mut Kernel, agent_id: &str, event: &Event) {
    let agent = || agent_id.to_owned();
    match event {
        Event::TurnStart { .. } => mark(kernel, || Mark::TurnBegan(agent())),
        Event::Input { request: Some(request), .. } => mark(kernel, || Mark::Took(agent(), request.clone())),
        Event::ToolCall { call, name } => {
            mark(kernel, || Mark::ToolBegan(agent(), call.part, head(name, MAX_TOOL_NAME).into()))
        }
        Event::ToolResult { call, failed, .. } => mark(kernel, || Mark::ToolEnded(agent(), call.part, !failed)),
        Event::TurnEnd { state, .. } => mark(kernel, || Mark::TurnEnded(agent(), *state)),
        _ => {}
    }
}

pub(super) fn queued(kernel: &mut Kernel, agent: &Agent, input: &Input) -> Result<()> {
    if input.source == Source::Notice || !is_on(kernel) {
        return Ok(());
    }
    let step = input.step.as_ref().map(|assignment| &assignment.step);
    let (from, step) = match step.map(|step| run::get(kernel, &step.run)).transpose()?.as_deref() {
        None | Some(run::Run { subject: Subject::Errand(_), .. }) => (input.authority.by.clone(), None),
        Some(run) => (Party::Group(run.subject.clone()), step.cloned()),
    };
    let role = match from {
        Party::Person => Role::User,
        Party::Outsider(_) => Role::Remote,
        _ => Role::Request,
    };
    kernel.marks.push(Mark::Sent(Sent {
        id: input.request_id.clone(),
        session: agent.session.clone(),
        from,
        to: Party::Agent(agent.id.clone()),
        role,
        hop: input.authority.hop,
        length: utf16_len(&record::render_pieces(&kernel.store, &input.pieces)?),
        step,
    }));
    Ok(())
}

/// A message that starts no work of its own, and expects no answer.
pub fn told(kernel: &mut Kernel, session: &str, (from, to): (Party, Party), role: Role, text: &str) {
    if is_on(kernel) {
        let (id, session, length) = (kernel.new_id(), session.into(), utf16_len(text));
        kernel.marks.push(Mark::Sent(Sent { id, session, from, to, role, hop: 0, length, step: None }));
    }
}

pub fn answered(kernel: &mut Kernel, request_id: &str, state: CycleState) {
    mark(kernel, || Mark::Answered(request_id.into(), state));
}
