//! Runs: the one scheduler. A run is a graph of steps, each an input to an agent, with a
//! concurrency limit and a deadline. Its feature writes the inputs and judges their outcomes.

use super::agent::{self, Input};
use super::cycle::{self, Cycle, Ending};
use super::fact::Fact;
use super::mandate::Authority;
use super::{Kernel, lease};
use crate::api::error::Result;
use crate::wit::agent::{CycleCause, CycleSource};
use crate::wit::team::{BatchState, PauseCause};
use crate::wit::types::Usage;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

/// The runs that are scheduling or still have a step in flight.
const OPEN_KEY: &str = "open-runs";

/// The graph is kept apart from the run's state, which is rewritten far more often.
#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    /// The steps that must end first.
    pub after: Vec<Range<u32>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StepRef {
    pub run: String,
    pub index: u32,
}

/// What a run is for, so that each feature knows its own.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Subject {
    Team(String),
    Workflow(String),
    /// Holds its agent's id.
    Errand(String),
}

/// A step's input, and who is to take it.
pub struct Issue {
    pub agent: String,
    pub input: Input,
    /// Its cycle is cancelled this long after its first model call. Waiting for that call is free.
    pub time_limit_ms: Option<u64>,
}

/// What a feature makes of a step's cycle.
pub enum Verdict {
    Succeeded,
    /// The steps after it become ready all the same, unless they are skipped.
    Failed,
    /// It is to be issued once more.
    Again,
    /// It failed, and its run pauses.
    Pause(PauseCause, String),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    pub id: String,
    pub session: String,
    pub subject: Subject,
    pub authority: Authority,
    pub concurrency: u32,
    pub deadline_at: Option<u64>,
    pub pause: Option<(PauseCause, String)>,
    /// Why its feature does not count it a success, though it was not paused.
    pub shortfall: Option<String>,
    /// The coordinator ended it itself, so its being unfinished is no failure.
    pub ended_as_intended: bool,
    steps: Vec<StepState>,
    pub in_flight: BTreeMap<u32, Rc<Issued>>,
    pub usage: Usage,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum StepState {
    #[serde(rename = "w")]
    Waiting,
    #[serde(rename = "i")]
    Issued,
    #[serde(rename = "s")]
    Succeeded,
    #[serde(rename = "f")]
    Failed,
    #[serde(rename = "k")]
    Skipped,
}

impl StepState {
    fn has_ended(self) -> bool {
        !matches!(self, Self::Waiting | Self::Issued)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Issued {
    pub agent: String,
    pub request_id: String,
    time_limit_ms: Option<u64>,
}

pub struct Plan {
    pub session: String,
    pub subject: Subject,
    pub authority: Authority,
    pub concurrency: u32,
    pub deadline_at: Option<u64>,
    /// The agents that take no other work while it runs.
    pub reserved: Vec<String>,
    pub steps: Vec<Step>,
}

impl Run {
    pub fn state(&self) -> BatchState {
        if self.pause.is_some() {
            BatchState::Paused
        } else if self.steps.iter().all(|step| step.has_ended()) {
            BatchState::Finished
        } else {
            BatchState::Running
        }
    }

    pub fn is_running(&self) -> bool {
        self.state() == BatchState::Running
    }

    /// Nothing more will happen in it.
    pub fn is_settled(&self) -> bool {
        self.in_flight.is_empty() && !self.is_running()
    }

    pub fn issued(&self) -> u32 {
        self.steps.iter().filter(|step| **step != StepState::Waiting).count() as u32
    }

    pub fn succeeded(&self) -> u32 {
        self.steps.iter().filter(|step| **step == StepState::Succeeded).count() as u32
    }
}

fn key(id: &str) -> String {
    format!("run/{id}")
}

fn graph_key(id: &str) -> String {
    format!("graph/{id}")
}

pub fn get(kernel: &Kernel, id: &str) -> Result<Rc<Run>> {
    kernel.store.require(&key(id))
}

pub fn open(kernel: &Kernel) -> Result<Vec<Rc<Run>>> {
    kernel.store.get_or_default::<BTreeSet<String>>(OPEN_KEY)?.iter().map(|id| get(kernel, id)).collect()
}

/// Stores a run and reserves its agents. Returns its id.
pub fn start(kernel: &mut Kernel, plan: Plan) -> Result<String> {
    let id = kernel.new_id();
    start_as(kernel, &id, plan).map(|()| id)
}

pub(super) fn start_as(kernel: &mut Kernel, id: &str, plan: Plan) -> Result<()> {
    let Plan { session, subject, authority, concurrency, deadline_at, reserved, steps: graph } = plan;
    reserved.iter().try_for_each(|agent_id| lease::take(kernel, agent_id, id))?;
    let run = Run {
        id: id.into(),
        session,
        subject,
        authority,
        concurrency,
        deadline_at,
        pause: None,
        shortfall: None,
        ended_as_intended: false,
        steps: vec![StepState::Waiting; graph.len()],
        in_flight: BTreeMap::new(),
        usage: Usage::default(),
    };
    kernel.store.put(key(id), run);
    kernel.store.put(graph_key(id), graph);
    kernel.store.upsert(OPEN_KEY, |open: &mut BTreeSet<String>| open.insert(id.into())).map(drop)
}

/// Adds a step, and returns its index. A run ends with its last step, so add before that is settled.
pub fn extend(kernel: &mut Kernel, id: &str, step: Step) -> Result<u32> {
    kernel.store.update(&graph_key(id), |graph: &mut Vec<Step>| graph.push(step))?;
    kernel.store.update(&key(id), |run: &mut Run| {
        run.steps.push(StepState::Waiting);
        run.steps.len() as u32 - 1
    })
}

/// Ends a waiting step without running it.
pub fn skip(kernel: &mut Kernel, id: &str, index: u32) -> Result<()> {
    kernel.store.update(&key(id), |run: &mut Run| run.steps[index as usize] = StepState::Skipped)
}

/// The steps to issue now: those that are ready, in order, as far as there are slots.
pub fn ready(kernel: &Kernel, id: &str) -> Result<Vec<StepRef>> {
    let (run, graph) = (get(kernel, id)?, kernel.store.require::<Vec<Step>>(&graph_key(id))?);
    let has_ended = |index: u32| run.steps[index as usize].has_ended();
    let ready = graph.iter().zip(0u32..).filter(|(step, index)| {
        run.steps[*index as usize] == StepState::Waiting
            && step.after.iter().all(|steps| steps.clone().rev().all(has_ended))
    });
    let slots = if run.pause.is_some() { 0 } else { run.concurrency as usize - run.in_flight.len() };
    Ok(ready.take(slots).map(|(_, index)| StepRef { run: id.into(), index }).collect())
}

pub fn issue(kernel: &mut Kernel, step: &StepRef, Issue { agent, input, time_limit_ms }: Issue) -> Result<()> {
    let request_id = input.request_id.clone();
    agent::enqueue(kernel, &agent, input)?;
    kernel.store.update(&key(&step.run), |run: &mut Run| {
        run.steps[step.index as usize] = StepState::Issued;
        run.in_flight.insert(step.index, Rc::new(Issued { agent, request_id, time_limit_ms }));
    })
}

/// Records how a step's cycle was judged.
pub fn settle(kernel: &mut Kernel, step: &StepRef, cycle: &Cycle, verdict: Verdict) -> Result<()> {
    let (state, halted) = match verdict {
        Verdict::Succeeded => (StepState::Succeeded, false),
        Verdict::Failed => (StepState::Failed, false),
        Verdict::Again => (StepState::Waiting, false),
        Verdict::Pause(cause, reason) => (StepState::Failed, halt(kernel, &step.run, cause, reason)?),
    };
    kernel.store.update(&key(&step.run), |run: &mut Run| {
        run.steps[step.index as usize] = state;
        run.in_flight.remove(&step.index);
        run.usage.add(&cycle.usage);
    })?;
    let run = get(kernel, &step.run)?;
    if halted || run.is_settled() {
        note_halt(kernel, run)?;
    }
    Ok(())
}

/// Records a feature's last word on a settled run.
pub fn conclude(kernel: &mut Kernel, id: &str, shortfall: Option<String>) -> Result<()> {
    kernel.store.upsert(OPEN_KEY, |open: &mut BTreeSet<String>| open.remove(id))?;
    kernel.store.update(&key(id), |run: &mut Run| run.shortfall = shortfall)
}

/// Deletes a settled run.
pub fn forget(kernel: &mut Kernel, id: &str) {
    [key(id), graph_key(id)].into_iter().for_each(|key| kernel.store.delete(key));
}

/// Stops scheduling and withdraws what has not begun. Steps under way go on. Safe to repeat.
pub fn pause(kernel: &mut Kernel, id: &str, cause: PauseCause, reason: String) -> Result<()> {
    if halt(kernel, id, cause, reason)? {
        note_halt(kernel, get(kernel, id)?)?;
    }
    Ok(())
}

/// Says, before a running run is paused, that the coordinator wants it so.
pub fn intend_to_end(kernel: &mut Kernel, id: &str) -> Result<()> {
    kernel.store.update(&key(id), |run: &mut Run| run.ended_as_intended |= run.is_running())
}

/// Says whether the run was running.
fn halt(kernel: &mut Kernel, id: &str, cause: PauseCause, reason: String) -> Result<bool> {
    let run = get(kernel, id)?;
    if !run.is_running() {
        return Ok(false);
    }
    let ending = Ending::new(CycleCause::Withdrawn, format!("its batch paused before it began: {reason}"));
    kernel.store.update(&key(id), |run: &mut Run| run.pause = Some((cause, reason)))?;
    for issued in run.in_flight.values() {
        agent::withdraw(kernel, &issued.agent, &ending, |input| input.request_id == issued.request_id)?;
    }
    Ok(true)
}

fn note_halt(kernel: &mut Kernel, run: Rc<Run>) -> Result<()> {
    if run.is_settled() {
        kernel.store.upsert(OPEN_KEY, |open: &mut BTreeSet<String>| open.remove(&run.id))?;
    }
    kernel.note(Fact::RunHalted { run });
    Ok(())
}

/// Pauses a run and cancels its steps under way, except those that a person has taken over.
pub fn abort(kernel: &mut Kernel, id: &str, cause: PauseCause, reason: &str) -> Result<()> {
    pause(kernel, id, cause, reason.into())?;
    let ending =
        Ending::new(if cause == PauseCause::Deadline { CycleCause::Deadline } else { CycleCause::Stopped }, reason);
    for issued in get(kernel, id)?.in_flight.values() {
        let agent = agent::get(kernel, &issued.agent)?;
        let is_ours = |cycle: &Cycle| cycle.source == CycleSource::Parent && cycle.request_ids[0] == issued.request_id;
        if agent.running_cycle().is_some_and(is_ours) && !agent.inbox.iter().any(Input::is_human_steer) {
            cycle::end(kernel, &agent.id, &ending)?;
        }
    }
    Ok(())
}

pub fn enforce_deadlines(kernel: &mut Kernel) -> Result<()> {
    for run in open(kernel)? {
        if has_passed(kernel, run.deadline_at) {
            abort(kernel, &run.id, PauseCause::Deadline, "the batch's deadline passed")?;
        }
        for issued in run.in_flight.values() {
            let Some(limit) = issued.time_limit_ms else { continue };
            let began = agent::get(kernel, &issued.agent)?.work.as_ref().and_then(|work| work.first_call_at);
            if has_passed(kernel, began.map(|time| time + limit)) {
                cycle::end(kernel, &issued.agent, &Ending::new(CycleCause::Deadline, "its time limit passed"))?;
            }
        }
    }
    Ok(())
}

/// Asks for a tick at a deadline that is still ahead.
fn has_passed(kernel: &mut Kernel, deadline_at: Option<u64>) -> bool {
    let now = kernel.now;
    deadline_at.into_iter().filter(|time| *time > now).for_each(|time| kernel.wake_by(time));
    deadline_at.is_some_and(|time| time <= now)
}
