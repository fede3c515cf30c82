//! Cycles: one stretch of an agent's work. A running one lives in its agent's row; an ended one
//! is appended to a log, and so can never change.

use super::agent::{self, Input};
use super::fact::Fact;
use super::log::Log;
use super::mandate::{self, Authority, Reservation};
use super::record::{self, CallRef, Event, Piece, Source};
use super::run::StepRef;
use super::runner::{self, Exchange};
use super::store::Store;
use super::text::Text;
use super::{Kernel, effect, gate};
use crate::api::error::Result;
use crate::api::lookup::{Named, short_id};
use crate::api::view::word;
use crate::wit::agent::{Counts, CycleCause, CycleSource, CycleState};
use crate::wit::model::Tokens;
use crate::wit::types::Usage;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

#[derive(Clone, Serialize, Deserialize)]
pub struct Cycle {
    pub id: String,
    pub source: CycleSource,
    pub request_ids: Vec<String>,
    pub started_at: u64,
    pub finished_at: Option<u64>,
    /// Absent while it runs.
    pub ending: Option<Ending>,
    /// That of its first input, narrowed by any that joined.
    pub authority: Authority,
    /// The requests that await it.
    pub mandates: Vec<String>,
    pub step: Option<StepRef>,
    /// Its records. The end is set when it ends.
    pub records: Range<u32>,
    /// The last assistant message that held text.
    pub report: Option<Text>,
    /// UTF-16 units of assistant text, the report included.
    pub spoken_length: u32,
    pub usage: Usage,
    pub counts: Counts,
    /// What it asked to do and was denied.
    pub denied: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Ending {
    pub state: CycleState,
    pub cause: Option<CycleCause>,
    pub error: Option<String>,
    /// The coordinator ended it itself, so this is neither news to it nor a failure.
    pub intended: bool,
}

/// A running cycle, and where its loop stands.
#[derive(Clone, Serialize, Deserialize)]
pub struct Work {
    pub cycle: Cycle,
    pub phase: Phase,
    pub first_call_at: Option<u64>,
    pub board: Option<String>,
    /// Tool calls that have no result yet. The first is the one in hand.
    pub calls: VecDeque<CallRef>,
    pub progress: Progress,
    /// Used by the pi runner alone.
    #[serde(default, skip_serializing_if = "Exchange::is_unused")]
    pub exchange: Exchange,
}

/// The agent loop's own notes.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    /// Answers received.
    pub steps: u32,
    /// Failed attempts at the current request.
    pub attempts: u32,
    /// The current request's inputs are in the records, so a retry adds none.
    pub gathered: bool,
    /// Times that the provider said the current request was too long.
    pub overflows: u32,
    /// The current request has been compacted as far as its overflows ask.
    pub compacted: bool,
    /// A tool call of the current step has ended.
    pub has_results: bool,
    /// One for each recent step, of its calls and their results.
    pub fingerprints: Vec<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Phase {
    /// Due to call the model. `retry` holds why the last attempt failed.
    Ready { not_before: u64, retry: Option<String> },
    /// `summarise_before` is set when the call is to compact the records before that one.
    Calling { effect: u64, reservation: Reservation, summarise_before: Option<u32> },
    /// Due to run its next tool call.
    Dispatching,
    /// The host is carrying out a tool call. `planned` is its result if a file change succeeds.
    Acting { effect: u64, tool: String, planned: Option<PlannedChange> },
    /// A tool call awaits a person.
    Asking { gate: String },
    /// A tool call awaits other work.
    Waiting { tool: String, continuation: String },
    /// Its pi is starting, or changing its model. `effect` is the slot that it holds meanwhile.
    Starting { effect: u64 },
    /// Its pi is running tools, waiting to retry, or settling.
    Running,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PlannedChange {
    pub message: String,
    pub files: Vec<String>,
    /// If the files have changed meanwhile, the tool may look again, to say who changed them.
    pub may_replan: bool,
}

impl Counts {
    pub fn note_files(&mut self, files: &[String]) {
        const MAX_NAMED: usize = 200;
        for file in files {
            if self.files_changed.len() < MAX_NAMED && !self.files_changed.contains(file) {
                self.files_changed.push(file.clone());
            }
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.tool_calls += other.tool_calls;
        self.tool_failures += other.tool_failures;
        self.note_files(&other.files_changed);
    }
}

impl Work {
    /// The board that it may see and post to, until private input joins it.
    pub fn public_board(&self) -> Option<&String> {
        self.board.as_ref().filter(|_| self.cycle.is_unmixed())
    }
}

impl Phase {
    pub const READY: Self = Self::Ready { not_before: 0, retry: None };
}

impl Ending {
    pub const COMPLETED: Self = Self { state: CycleState::Completed, cause: None, error: None, intended: false };

    pub fn new(cause: CycleCause, error: impl Into<String>) -> Self {
        let state = match cause {
            CycleCause::Stopped | CycleCause::Deadline | CycleCause::Withdrawn => CycleState::Cancelled,
            CycleCause::Restart => CycleState::Interrupted,
            _ => CycleState::Failed,
        };
        Self { state, cause: Some(cause), error: Some(error.into()), intended: false }
    }
}

impl Cycle {
    fn new(id: String, input: &Input, now: u64, first_record: u32) -> Self {
        Self {
            id,
            source: source_of(input),
            request_ids: vec![input.request_id.clone()],
            started_at: now,
            finished_at: None,
            ending: None,
            authority: input.authority.clone(),
            mandates: vec![input.authority.mandate.clone()],
            step: input.step.as_ref().map(|assignment| assignment.step.clone()),
            records: first_record..first_record,
            report: None,
            spoken_length: 0,
            usage: Usage::default(),
            counts: Counts::default(),
            denied: vec![],
        }
    }

    pub fn state(&self) -> CycleState {
        self.ending.as_ref().map_or(CycleState::Running, |ending| ending.state)
    }

    pub fn cause(&self) -> Option<CycleCause> {
        self.ending.as_ref()?.cause
    }

    pub fn error(&self) -> Option<&str> {
        self.ending.as_ref()?.error.as_deref()
    }

    pub fn report_text(&self, store: &Store) -> Result<String> {
        self.report.as_ref().map_or(Ok(String::new()), |report| Ok(report.read(store)?.into_owned()))
    }

    pub fn ended_as_intended(&self) -> bool {
        self.ending.as_ref().is_some_and(|ending| ending.intended)
    }

    /// It has taken in one delegated request and nothing else.
    pub fn is_unmixed(&self) -> bool {
        self.source == CycleSource::Parent && self.request_ids.len() == 1
    }
}

impl Named for Cycle {
    fn id(&self) -> &str {
        &self.id
    }

    fn name(&self) -> &str {
        ""
    }

    fn is_current(&self) -> bool {
        self.ending.is_none()
    }
}

fn source_of(input: &Input) -> CycleSource {
    if input.source == Source::User { CycleSource::Interactive } else { CycleSource::Parent }
}

/// An agent's ended cycles.
pub fn log(agent_id: &str) -> Log<Cycle> {
    Log::new("cycle", agent_id)
}

/// The running cycle, or else the last that ended.
pub fn latest(kernel: &Kernel, agent: &agent::Agent) -> Result<Option<Rc<Cycle>>> {
    match agent.running_cycle() {
        Some(cycle) => Ok(Some(Rc::new(cycle.clone()))),
        None => log(&agent.id).last(&kernel.store),
    }
}

/// Changes an agent's running work, if it has any.
pub fn update(kernel: &mut Kernel, agent_id: &str, change: impl FnOnce(&mut Work)) -> Result<()> {
    agent::update(kernel, agent_id, |agent| agent.work.as_mut().map_or((), change))
}

pub fn enter(kernel: &mut Kernel, agent_id: &str, phase: Phase) -> Result<()> {
    let stamp = kernel.stamp();
    agent::update(kernel, agent_id, |agent| {
        if let Some(work) = &mut agent.work {
            work.first_call_at = work.first_call_at.or(matches!(phase, Phase::Calling { .. }).then_some(stamp.0));
            (work.phase, agent.since) = (phase, stamp);
        }
    })
}

/// Begins a cycle on an input that has been taken from the inbox.
pub fn begin(kernel: &mut Kernel, agent_id: &str, input: Input) -> Result<()> {
    let id = kernel.new_id();
    let first_record = record::append(kernel, agent_id, Event::TurnStart { cycle: id.clone() })?;
    let work = Work {
        cycle: Cycle::new(id, &input, kernel.now, first_record),
        phase: Phase::READY,
        first_call_at: None,
        board: input.step.as_ref().and_then(|assignment| assignment.board.clone()),
        calls: VecDeque::new(),
        progress: Progress::default(),
        exchange: Exchange::default(),
    };
    announce(kernel, agent::get(kernel, agent_id)?.as_ref(), &work.cycle);
    agent::update(kernel, agent_id, |agent| agent.work = Some(work))?;
    record_input(kernel, agent_id, input)
}

/// Adds an input that has been taken from the inbox to the running cycle.
pub fn join(kernel: &mut Kernel, agent_id: &str, input: Input) -> Result<()> {
    update(kernel, agent_id, |Work { cycle, .. }| {
        cycle.request_ids.push(input.request_id.clone());
        if cycle.source != source_of(&input) {
            cycle.source = CycleSource::Mixed;
        }
        cycle.authority.narrow_to(&input.authority);
        if !cycle.mandates.contains(&input.authority.mandate) {
            cycle.mandates.push(input.authority.mandate.clone());
        }
    })?;
    record_input(kernel, agent_id, input)
}

fn record_input(kernel: &mut Kernel, agent_id: &str, input: Input) -> Result<()> {
    let Input { source, request_id, pieces, step, .. } = input;
    if !pieces.is_empty() {
        record::append(kernel, agent_id, Event::Input { source, request: Some(request_id), pieces })?;
    }
    if let Some(assignment) = step.filter(|assignment| !assignment.briefing.is_empty()) {
        let briefing = Event::Input { source: Source::TeamContext, request: None, pieces: assignment.briefing };
        record::append(kernel, agent_id, briefing)?;
    }
    Ok(())
}

/// Counts a model call that has ended towards its cycle, its agent and its budget.
pub fn charge(kernel: &mut Kernel, agent_id: &str, reservation: Reservation, tokens: Option<Tokens>) -> Result<()> {
    let usage = Usage::of_call(tokens);
    let authority = agent::update(kernel, agent_id, |agent| {
        agent.usage.add(&usage);
        let work = agent.work.as_mut()?;
        work.cycle.usage.add(&usage);
        work.phase = Phase::READY;
        Some(work.cycle.authority.clone())
    })?;
    authority.map_or(Ok(()), |authority| mandate::settle(kernel, &authority, reservation, tokens))
}

/// Ends the running cycle, if there is one, and cancels whatever it has in flight.
pub fn end(kernel: &mut Kernel, agent_id: &str, ending: &Ending) -> Result<()> {
    let Some(phase) = agent::get(kernel, agent_id)?.work.as_ref().map(|work| work.phase.clone()) else { return Ok(()) };
    match &phase {
        Phase::Calling { effect, reservation, .. } => {
            effect::cancel(kernel, *effect)?;
            charge(kernel, agent_id, *reservation, None)?;
        }
        Phase::Acting { effect, .. } | Phase::Starting { effect } => effect::cancel(kernel, *effect)?,
        Phase::Asking { gate } => gate::withdraw(kernel, gate)?,
        Phase::Ready { .. } | Phase::Dispatching | Phase::Waiting { .. } | Phase::Running => {}
    }
    if ending.state != CycleState::Completed {
        runner::dismiss(kernel, agent::get(kernel, agent_id)?.as_ref())?;
    }
    let Some(Work { mut cycle, calls, exchange, .. }) = agent::update(kernel, agent_id, |agent| agent.work.take())?
    else {
        return Ok(());
    };
    // Providers refuse a conversation in which a call has no result.
    for (index, call) in calls.into_iter().enumerate() {
        let began = (index == 0 && matches!(phase, Phase::Acting { .. })) || exchange.begun.contains(&call);
        let fate = if began { "Interrupted, with an unknown outcome: check before repeating it" } else { "Not run" };
        let text = format!("{fate} ({}).", ending.error.as_deref().unwrap_or("the turn ended"));
        let name = call.read(&kernel.store, agent_id).map(|call| call.name).unwrap_or_default();
        let pieces = vec![Piece::text(&mut kernel.store, text)];
        record::append(kernel, agent_id, Event::ToolResult { call, name, pieces, failed: true })?;
        cycle.counts.tool_failures += u32::from(began);
    }
    let end = Event::TurnEnd { cycle: cycle.id.clone(), state: ending.state, error: ending.error.clone() };
    cycle.records.end = record::append(kernel, agent_id, end)? + 1;
    file(kernel, agent_id, cycle, ending)
}

/// Gives an accepted input that will never run a cycle of its own, under the request's id.
pub fn end_unstarted(kernel: &mut Kernel, agent_id: &str, input: &Input, ending: &Ending) -> Result<()> {
    let cycle = Cycle::new(input.request_id.clone(), input, kernel.now, 0);
    file(kernel, agent_id, cycle, ending)
}

fn file(kernel: &mut Kernel, agent_id: &str, mut cycle: Cycle, ending: &Ending) -> Result<()> {
    cycle.finished_at = Some(kernel.now);
    cycle.ending = Some(ending.clone());
    if let Some(error) = ending.error.as_ref().filter(|_| !ending.intended) {
        let shortfall = format!("cycle {} {}: {error}", short_id(&cycle.id), word(ending.state));
        agent::update(kernel, agent_id, |agent| agent.shortfall = Some(shortfall))?;
    }
    let log = log(agent_id);
    let index = log.append(&mut kernel.store, cycle)?;
    let (agent, cycle) = (agent::get(kernel, agent_id)?, log.get(&kernel.store, index)?);
    announce(kernel, &agent, &cycle);
    kernel.note(Fact::CycleEnded { agent, cycle });
    Ok(())
}

fn announce(kernel: &mut Kernel, agent: &agent::Agent, cycle: &Cycle) {
    kernel.announce(json!({
        "type": "cycle", "session": agent.session, "agentId": agent.id, "name": agent.name, "main": agent.is_main(),
        "cycleId": cycle.id, "mandate": cycle.authority.mandate, "state": cycle.state(), "error": cycle.error(),
    }));
}
