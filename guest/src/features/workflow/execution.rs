//! Carrying a run through: the plan, the members, then the gate. Each is a step of one kernel run,
//! done by an agent made for that attempt alone.

use super::answers::{Decision, Plan};
use super::definition::FailurePolicy;
use super::definition::Member;
use super::record::{self, Attempt, Duty, Frozen, Planner, Record, Status, Step, StepStatus, StoredPlan};
use super::{ending, prompts};
use crate::api::error::{Result, error};
use crate::api::paging::preview;
use crate::api::view::word;
use crate::kernel::Kernel;
use crate::kernel::agent::{self, Agent, Assignment, Config, Input, Life};
use crate::kernel::cycle::{Cycle, Ending};
use crate::kernel::record::{Piece, Source};
use crate::kernel::run::{self, Issue, StepRef, Verdict};
use crate::wit::agent::{CycleCause, CycleState, Delivery};
use crate::wit::types::Usage;
use serde_json::json;
use std::rc::Rc;

/// For a plan or a verdict, unless the workflow or the reviewer sets a limit.
const DEFAULT_ANSWER_TOKENS: u64 = 2048;

pub struct Execution<'a> {
    kernel: &'a mut Kernel,
    record: Record,
    frozen: Rc<Frozen>,
}

/// Judges a step's cycle, and moves its run on.
pub fn on_step_ended(kernel: &mut Kernel, agent: &Agent, cycle: &Cycle, at: &StepRef) -> Result<()> {
    agent::stop(kernel, &agent.id, &Ending::new(CycleCause::Stopped, "its step ended"), Life::Stopped)?;
    let mut execution = Execution::of(kernel, Rc::unwrap_or_clone(record::get(kernel, &at.run)?))?;
    let verdict = execution.judge(at.index as usize, cycle)?;
    run::settle(execution.kernel, at, cycle, verdict)?;
    execution.proceed().map(drop)
}

impl<'a> Execution<'a> {
    pub fn of(kernel: &'a mut Kernel, record: Record) -> Result<Self> {
        Ok(Self { frozen: record.frozen(kernel)?, kernel, record })
    }

    fn tell(&mut self, line: String) {
        let usage = self.record.usage().summary();
        self.kernel.announce(json!({"type": "workflow", "runId": self.record.id, "line": line, "usage": usage}));
    }

    /// Adds a step that follows those at `after`. One that has already ended is never run.
    pub fn add(&mut self, step: Step, after: Vec<usize>) -> Result<()> {
        let after = after.into_iter().map(|index| index as u32..index as u32 + 1).collect();
        let index = run::extend(self.kernel, &self.record.id, run::Step { after })?;
        if step.status.has_ended() {
            run::skip(self.kernel, &self.record.id, index)?;
        }
        self.record.steps.push(step);
        Ok(())
    }

    pub fn fall_back(&mut self, problem: &str) -> Result<()> {
        let workflow = &self.frozen.recipe.squad;
        let plan = Plan::of_everyone(&workflow.members, workflow, "Every member plays its role.");
        let warning = Some(format!("The fallback plan is used, because {problem}"));
        self.adopt(StoredPlan { plan, planner: Planner::DeterministicFallback, warning }, vec![])
    }

    /// Stores the plan, and adds its steps.
    pub fn adopt(&mut self, stored: StoredPlan, reused: Vec<Step>) -> Result<()> {
        let stored = self.record.set_plan(self.kernel, stored);
        self.record.status = Status::Running;
        for id in &stored.plan.member_order {
            let dependencies = stored.plan.assignment(id).into_iter().flat_map(|assignment| &assignment.depends_on);
            let after = dependencies.filter_map(|id| self.record.member_step(id)).map(|(index, _)| index).collect();
            let duty = Duty::Member(id.clone());
            self.add(reused.iter().find(|step| step.duty == duty).cloned().unwrap_or_else(|| Step::new(duty)), after)?;
        }
        reused.into_iter().filter(|step| !step.is_member()).try_for_each(|repair| self.add(repair, vec![]))?;
        self.tell(super::view::plan_text(&stored, &self.frozen.recipe));
        self.open_gate()
    }

    fn judge(&mut self, index: usize, cycle: &Cycle) -> Result<Verdict> {
        let is_running = run::get(self.kernel, &self.record.id)?.pause.is_none();
        let retries = self.frozen.recipe.squad.failure_policy == Some(FailurePolicy::RetryOnce);
        let step =
            self.record.steps.get_mut(index).ok_or_else(|| error!(StoreDamaged, "a run has lost its step {index}"))?;
        if let Some(attempt) = step.attempts.last_mut() {
            (attempt.usage, attempt.counts) = (cycle.usage, Some(cycle.counts.clone()));
        }
        step.output = cycle.report.clone().or(step.output.take());
        step.error = cycle.error().map(String::from);
        step.status = match (cycle.state(), cycle.cause()) {
            (CycleState::Completed, _) => StepStatus::Completed,
            (_, Some(CycleCause::Deadline)) => StepStatus::TimedOut,
            (_, Some(CycleCause::BudgetExhausted)) if cycle.usage.model_calls == 0 => StepStatus::Skipped,
            (_, Some(CycleCause::Withdrawn)) => StepStatus::Pending,
            (CycleState::Cancelled, _) => StepStatus::Cancelled,
            (CycleState::Interrupted, _) => StepStatus::Interrupted,
            _ => StepStatus::Failed,
        };
        let step = step.clone();
        let error = step.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
        self.tell(format!("{} {}{error}", step.title(&self.frozen.recipe), word(step.status)));
        if !is_running {
            return Ok(Verdict::Failed);
        }
        let has_failed = matches!(step.status, StepStatus::Failed | StepStatus::TimedOut)
            && cycle.cause() != Some(CycleCause::BudgetExhausted);
        match &step.duty {
            Duty::Member(_) if retries && has_failed && step.attempts.len() == 1 => {
                self.record.steps[index].status = StepStatus::Pending;
                return Ok(Verdict::Again);
            }
            Duty::Member(id) => {
                if !step.is_completed() {
                    self.skip_after_failure(id)?;
                }
                self.open_gate()?;
            }
            Duty::Plan(planner, _) => match Plan::parse(&step.output(self.kernel)?, &self.frozen.recipe.squad) {
                _ if !step.is_completed() => self.fall_back(&format!("the planner {}{error}", word(step.status)))?,
                Ok(plan) => self.adopt(StoredPlan { plan, planner: *planner, warning: None }, vec![])?,
                Err(problem) => self.fall_back(&format!("the planner's answer is not a valid plan: {problem}"))?,
            },
            Duty::Review => self.after_review(&step)?,
            Duty::Repair if step.is_completed() => self.add(Step::new(Duty::Review), vec![])?,
            Duty::Repair => {}
        }
        Ok(if step.is_completed() { Verdict::Succeeded } else { Verdict::Failed })
    }

    fn skip_after_failure(&mut self, failed_id: &str) -> Result<()> {
        let (policy, plan) = (self.frozen.recipe.squad.failure_policy, self.record.plan(self.kernel)?);
        let (None | Some(FailurePolicy::Stop), Some(stored)) = (policy, plan) else { return Ok(()) };
        let error = format!("blocked by {}, which did not complete", self.frozen.recipe.name_of(failed_id));
        // A step comes after all that it depends on, so one pass finds every dependant.
        let mut blocked = vec![failed_id.to_owned()];
        for index in 0..self.record.steps.len() {
            let step = &mut self.record.steps[index];
            let Duty::Member(id) = &step.duty else { continue };
            let mut dependencies = stored.plan.assignment(id).into_iter().flat_map(|assignment| &assignment.depends_on);
            if step.status == StepStatus::Pending && (policy.is_some() || dependencies.any(|id| blocked.contains(id))) {
                blocked.push(id.clone());
                (step.status, step.error) = (StepStatus::Skipped, Some(error.clone()));
                let line = format!("{} skipped: {error}", step.title(&self.frozen.recipe));
                run::skip(self.kernel, &self.record.id, index as u32)?;
                self.tell(line);
            }
        }
        Ok(())
    }

    /// Adds the first review once the members have ended with something to review.
    fn open_gate(&mut self) -> Result<()> {
        let workflow = &self.frozen.recipe.squad;
        let members = || self.record.steps.iter().filter(|step| step.is_member());
        let was_stopped = workflow.failure_policy == Some(FailurePolicy::Stop) && !members().all(Step::is_completed);
        let is_due = members().all(|step| step.status.has_ended()) && members().any(Step::is_completed);
        if workflow.quality_gate.is_some() && is_due && !was_stopped {
            self.add(Step::new(Duty::Review), vec![])
        } else {
            Ok(())
        }
    }

    fn after_review(&mut self, review: &Step) -> Result<()> {
        let Some(verdict) = review.verdict(self.kernel)? else {
            self.tell("The review gave no valid verdict, so the result is not approved".into());
            return Ok(());
        };
        self.tell(format!(
            "{}: {}",
            if verdict.approved { "Approved" } else { "Rejected" },
            preview(&verdict.feedback, 300)
        ));
        let repairs =
            self.record.steps.iter().filter(|step| step.duty == Duty::Repair && step.reused_from.is_none()).count()
                as u32;
        let may_repair = self.frozen.recipe.squad.quality_gate.as_ref().is_some_and(|gate| repairs < gate.max_rounds);
        if !verdict.approved && may_repair { self.add(Step::new(Duty::Repair), vec![]) } else { Ok(()) }
    }

    /// Starts the steps that are ready, or ends the run if it has none left, and stores the record.
    pub fn proceed(mut self) -> Result<Rc<Record>> {
        let id = self.record.id.clone();
        for step in run::ready(self.kernel, &id)? {
            let issue = self.staff(&step)?;
            run::issue(self.kernel, &step, issue)?;
        }
        let run = run::get(self.kernel, &id)?;
        if run.is_settled() {
            let is_skipped =
                self.record.plan(self.kernel)?.is_some_and(|stored| stored.plan.decision == Decision::Skip);
            return ending::conclude(self.kernel, self.record, &run, is_skipped);
        }
        Ok(self.record.save(self.kernel))
    }

    /// Makes the agent and the input for a step's next attempt.
    fn staff(&mut self, at: &StepRef) -> Result<Issue> {
        let (frozen, step) = (self.frozen.clone(), self.record.steps[at.index as usize].clone());
        let workflow = &frozen.recipe.squad;
        let member = step.member_id(&frozen.recipe).and_then(|id| frozen.recipe.member(id));
        let (route, max_tokens, tools) = match (&step.duty, member) {
            (Duty::Plan(_, route), _) => {
                (route.clone(), workflow.planner_max_tokens.or(Some(DEFAULT_ANSWER_TOKENS)), Some(vec![]))
            }
            (Duty::Review, Some(member)) => {
                (member.routes.primary(), member.max_tokens.or(Some(DEFAULT_ANSWER_TOKENS)), Some(vec![]))
            }
            (_, Some(member)) => {
                let fallback = member.routes.fallback().filter(|_| !step.attempts.is_empty());
                (
                    fallback.unwrap_or_else(|| member.routes.primary()),
                    member.max_tokens,
                    frozen.tools.get(&member.id).cloned(),
                )
            }
            (_, None) => return Err(error!(StoreDamaged, "a run has lost one of its members")),
        };
        let authority = run::get(self.kernel, &at.run)?.authority.clone();
        let config = Config {
            kind: agent::Kind::Worker,
            runner: member.filter(|_| !matches!(step.duty, Duty::Plan(..))).map(Member::runner).unwrap_or_default(),
            cwd: self.kernel.options.workspace_root.clone(),
            route: route.clone(),
            thinking: None,
            scripted: frozen.scripted,
            no_skills: tools.as_ref().is_some_and(Vec::is_empty),
            tools,
            read_only: authority.read_only,
            max_output_tokens: max_tokens.map(|tokens| tokens.try_into().unwrap_or(u32::MAX)),
        };
        let title = step.title(&frozen.recipe);
        let agent = agent::create(self.kernel, &self.record.session, Some(&preview(&title, 63)), config, None)?;
        let sections = prompts::sections(self.kernel, &self.record, &frozen, &step)?;
        let texts = sections.into_iter().map(|section| Piece::text(&mut self.kernel.store, section));
        let pieces = texts.chain(frozen.images.iter().cloned()).collect();
        let assignment = Some(Assignment { step: at.clone(), briefing: vec![], board: None });
        let input = Input {
            step: assignment,
            ..Input::new(self.kernel, Source::Delegated, Delivery::FollowUp, pieces, authority)
        };

        self.kernel.announce(json!({"type": "worker", "runId": self.record.id, "agentId": agent.id}));
        self.tell(format!(
            "{title} {} on {}/{}",
            if step.attempts.is_empty() { "started" } else { "tries again" },
            route.provider,
            route.model
        ));
        let step = &mut self.record.steps[at.index as usize];
        step.status = StepStatus::Running;
        step.attempts.push(Attempt { agent_id: agent.id.clone(), route, usage: Usage::default(), counts: None });
        Ok(Issue {
            agent: agent.id.clone(),
            input,
            time_limit_ms: workflow.member_timeout_ms.filter(|_| member.is_some()),
        })
    }
}
