//! A workflow run as it is stored. Its id is also its kernel run's.

use super::answers::{Handoff, Plan, Verdict};
use super::definition::{Recipe, ResponseMode, words};
use crate::api::error::{Result, refuse};
use crate::kernel::Kernel;
use crate::kernel::agent::Input;
use crate::kernel::record::Piece;
use crate::kernel::text::Text;
use crate::wit::agent::Counts;
use crate::wit::storage::Range;
use crate::wit::types::{Route, Usage};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::rc::Rc;

words! {
    Status { Planning, Running, Completed, Partial, Failed, Cancelled, Interrupted, Skipped }
    StepStatus { Pending, Running, Completed, Failed, TimedOut, Cancelled, Interrupted, Skipped }
    Planner { MainAgent, SquadLeader, DeterministicFallback }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub id: String,
    /// Its place in its session's list.
    pub number: u32,
    pub session: String,
    pub workflow_id: String,
    pub workflow_name: String,
    pub task: Text,
    pub response_mode: ResponseMode,
    pub status: Status,
    pub started_at: u64,
    pub ended_at: Option<u64>,
    /// One for each step of the kernel run.
    pub steps: Vec<Step>,
    pub error: Option<String>,
    pub retry_of: Option<String>,
    pub message_id: Option<String>,
    /// A person's message, which the coordinator gets when the run ends.
    pub held: Option<Input>,
}

/// What never changes in a run, apart from its record, which is rewritten at every step.
#[derive(Clone, Serialize, Deserialize)]
pub struct Frozen {
    /// With every route resolved. A retry of one member has no gate.
    pub recipe: Recipe,
    /// The tools of each member that has a scope.
    pub tools: BTreeMap<String, Vec<String>>,
    pub is_from_library: bool,
    /// The conversation so far, where the planner or the members are to see it.
    pub conversation: Vec<Text>,
    /// Those attached to the goal.
    pub images: Vec<Piece>,
    pub notes: Vec<String>,
    pub scripted: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StoredPlan {
    pub plan: Plan,
    pub planner: Planner,
    pub warning: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    pub duty: Duty,
    pub status: StepStatus,
    pub attempts: Vec<Attempt>,
    pub output: Option<Text>,
    pub error: Option<String>,
    /// The earlier run whose result this is.
    pub reused_from: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Duty {
    Plan(Planner, Route),
    /// By the member's id.
    Member(String),
    Review,
    Repair,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Attempt {
    /// The agent that made it, whose records hold all that happened.
    pub agent_id: String,
    pub route: Route,
    pub usage: Usage,
    pub counts: Option<Counts>,
}

impl Status {
    pub fn is_active(self) -> bool {
        matches!(self, Self::Planning | Self::Running)
    }
}

impl StepStatus {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Pending | Self::Running)
    }
}

impl Step {
    pub fn new(duty: Duty) -> Self {
        Self { duty, status: StepStatus::Pending, attempts: vec![], output: None, error: None, reused_from: None }
    }

    pub fn is_member(&self) -> bool {
        matches!(self.duty, Duty::Member(_))
    }

    pub fn is_completed(&self) -> bool {
        self.status == StepStatus::Completed
    }

    pub fn output(&self, kernel: &Kernel) -> Result<String> {
        self.output.as_ref().map_or(Ok(String::new()), |text| Ok(text.read(&kernel.store)?.into_owned()))
    }

    /// Its handoff, and whether it wrote one rather than plain text.
    pub fn handoff(&self, kernel: &Kernel, recipe: &Recipe) -> Result<(Handoff, bool)> {
        Ok(Handoff::parse(&self.output(kernel)?, recipe.squad.handoff_length()))
    }

    pub fn verdict(&self, kernel: &Kernel) -> Result<Option<Verdict>> {
        Ok(Verdict::parse(&self.output(kernel)?).filter(|_| self.is_completed()))
    }

    /// What a reused step cost is its first run's.
    pub fn usage(&self) -> Usage {
        let paid = self.attempts.iter().filter(|_| self.reused_from.is_none());
        paid.map(|attempt| &attempt.usage).sum()
    }

    /// The member that does it, if a member does.
    pub fn member_id<'a>(&'a self, recipe: &'a Recipe) -> Option<&'a str> {
        let gate = recipe.squad.quality_gate.as_ref();
        match &self.duty {
            Duty::Plan(..) => None,
            Duty::Member(id) => Some(id),
            Duty::Review => gate.map(|gate| gate.reviewer_agent_id.as_str()),
            Duty::Repair => gate.map(|gate| gate.repair_agent_id.as_str()),
        }
    }

    /// For people.
    pub fn title(&self, recipe: &Recipe) -> String {
        let name = self.member_id(recipe).map_or("Planner", |id| recipe.name_of(id));
        match self.duty {
            Duty::Plan(..) | Duty::Member(_) => name.into(),
            Duty::Review => format!("Review by {name}"),
            Duty::Repair => format!("Repair by {name}"),
        }
    }
}

fn key(id: &str) -> String {
    format!("workflow-run/{id}")
}

fn frozen_key(id: &str) -> String {
    format!("workflow-frozen/{id}")
}

fn plan_key(id: &str) -> String {
    format!("workflow-plan/{id}")
}

fn list_key(session: &str, number: u32) -> String {
    format!("workflow-runs/{session}/{number:010}")
}

impl Record {
    pub fn member_step(&self, member_id: &str) -> Option<(usize, &Step)> {
        self.steps.iter().enumerate().find(|(_, step)| matches!(&step.duty, Duty::Member(id) if id == member_id))
    }

    pub fn usage(&self) -> Usage {
        self.steps.iter().map(Step::usage).collect::<Vec<_>>().iter().sum()
    }

    pub fn frozen(&self, kernel: &Kernel) -> Result<Rc<Frozen>> {
        kernel.store.require(&frozen_key(&self.id))
    }

    pub fn plan(&self, kernel: &Kernel) -> Result<Option<Rc<StoredPlan>>> {
        kernel.store.get(&plan_key(&self.id))
    }

    pub fn set_plan(&self, kernel: &mut Kernel, plan: StoredPlan) -> Rc<StoredPlan> {
        kernel.store.put(plan_key(&self.id), plan)
    }

    /// Stores a new run's definitions, and lists it. `save` stores the record itself.
    pub fn enter(&mut self, kernel: &mut Kernel, frozen: Frozen) -> Result<()> {
        self.number = kernel.store.upsert(&format!("workflow-runs/{}", self.session), |count: &mut u32| {
            *count += 1;
            *count
        })?;
        kernel.store.put(list_key(&self.session, self.number), self.id.clone());
        kernel.store.put(frozen_key(&self.id), frozen);
        Ok(())
    }

    pub fn save(self, kernel: &mut Kernel) -> Rc<Self> {
        kernel.store.put(key(&self.id), self)
    }

    pub fn delete(&self, kernel: &mut Kernel) {
        let keys = [key(&self.id), frozen_key(&self.id), plan_key(&self.id), list_key(&self.session, self.number)];
        keys.into_iter().for_each(|key| kernel.store.delete(key));
        crate::kernel::run::forget(kernel, &self.id);
    }
}

pub fn get(kernel: &Kernel, id: &str) -> Result<Rc<Record>> {
    kernel.store.require(&key(id))
}

/// By id or unique id prefix.
pub fn find(kernel: &Kernel, session: &str, wanted: &str) -> Result<Rc<Record>> {
    let mut found: Vec<Record> = if wanted.len() >= 4 { kernel.store.last_rows(&key(wanted), 8)? } else { vec![] };
    found.retain(|record| record.session == session);
    match found.len() {
        0 => refuse!(NotFound, "runId: no run {wanted:?}; `workflow runs` lists them"),
        1 => Ok(Rc::new(found.remove(0))),
        _ => refuse!(Ambiguous, "runId: {wanted:?} fits more than one run"),
    }
}

/// The ids of up to `limit` of a session's runs with numbers below `before`, newest first.
pub fn newest_ids(kernel: &Kernel, session: &str, before: u32, limit: u32) -> Result<Vec<String>> {
    let range = Range { start: list_key(session, 0), end: list_key(session, before), limit, descending: true };
    kernel.store.scan(range)?.iter().map(|entry| crate::kernel::store::decode(&entry.key, &entry.value)).collect()
}
