//! A run as callers see it: the DSH Agent Team GUI's run record, and text for people.

use super::answers::Decision;
use super::definition::{ContextMode, ExecutionMode, Recipe};
use super::record::{Duty, Record, Status, Step, StoredPlan};
use crate::api::error::Result;
use crate::api::paging::preview;
use crate::api::view::{Plain, SCRIPTED, table, without_nulls, word};
use crate::kernel::Kernel;
use crate::wit::types::Usage;
use serde_json::{Value, json};

const PLAIN_TEXT: &str = "it wrote plain text in place of a handoff";

fn usage(usage: Usage) -> Value {
    let mut json = json!(usage);
    json["providerReported"] = usage.total_tokens.is_some().into();
    without_nulls(json)
}

fn coverage(usage: Usage) -> &'static str {
    match usage.total_tokens {
        None => "none",
        Some(_) if usage.unmetered_calls > 0 => "partial",
        Some(_) => "full",
    }
}

/// What a list shows of a run.
pub fn brief(record: &Record) -> Value {
    let phase = match record.steps.last().map(|step| &step.duty) {
        _ if !record.status.is_active() => "settled",
        Some(Duty::Member(_)) => "members",
        Some(Duty::Review) => "quality-review",
        Some(Duty::Repair) => "quality-repair",
        Some(Duty::Plan(..)) | None => "planning",
    };
    without_nulls(json!({
        "id": record.id, "sessionId": record.session, "sourceMessageId": record.message_id, "squadId": record.workflow_id,
        "squadName": record.workflow_name, "responseMode": record.response_mode, "status": record.status, "phase": phase,
        "startedAt": record.started_at, "endedAt": record.ended_at, "usage": usage(record.usage()),
        "meteringCoverage": coverage(record.usage()), "error": record.error, "retryOf": record.retry_of,
    }))
}

fn row(kernel: &Kernel, recipe: &Recipe, step: &Step) -> Result<Value> {
    let attempts = step.attempts.iter().zip(1..).map(|(attempt, number): (_, u32)| {
        let route = &attempt.route;
        json!({"attempt": number, "provider": route.provider, "model": route.model, "usage": usage(attempt.usage), "childId": attempt.agent_id})
    });
    let handoff =
        (step.output.is_some() && step.duty != Duty::Review).then(|| step.handoff(kernel, recipe)).transpose()?;
    let id = step.member_id(recipe);
    Ok(without_nulls(json!({
        "agentId": id, "agentName": id.map(|id| recipe.name_of(id)), "status": step.status, "attempts": step.attempts.len(),
        "output": step.output(kernel)?, "handoff": handoff.as_ref().map(|(handoff, _)| handoff), "error": step.error,
        "warning": handoff.as_ref().filter(|(_, is_json)| !is_json && step.is_completed()).map(|_| PLAIN_TEXT),
        "usage": usage(step.usage()), "attemptUsage": attempts.collect::<Vec<_>>(), "reusedFrom": step.reused_from,
        "counts": step.attempts.last().and_then(|attempt| attempt.counts.as_ref()),
    })))
}

fn quality(kernel: &Kernel, record: &Record, recipe: &Recipe) -> Result<Option<Value>> {
    let mut rounds: Vec<Value> = vec![];
    for step in &record.steps {
        match (&step.duty, rounds.len()) {
            (Duty::Review, earlier) => {
                let verdict = step.verdict(kernel)?;
                let is_invalid = verdict.is_none() && step.status.has_ended();
                let (approved, feedback) =
                    verdict.map(|verdict| (verdict.approved, verdict.feedback)).unwrap_or_default();
                let warning = is_invalid.then_some("the review gave no valid verdict");
                let reviewer = row(kernel, recipe, step)?;
                rounds.push(without_nulls(json!({"round": earlier + 1, "approved": approved, "feedback": feedback, "warning": warning, "reviewer": reviewer})));
            }
            (Duty::Repair, earlier @ 1..) => rounds[earlier - 1]["repair"] = row(kernel, recipe, step)?,
            _ => {}
        }
    }
    Ok(rounds.last().map(|last| json!({"approved": last["approved"], "rounds": rounds})))
}

pub fn whole(kernel: &Kernel, record: &Record) -> Result<Plain> {
    let (frozen, stored) = (record.frozen(kernel)?, record.plan(kernel)?);
    let (recipe, workflow) = (&frozen.recipe, &frozen.recipe.squad);
    let mut members = record
        .steps
        .iter()
        .filter(|step| step.is_member())
        .map(|step| row(kernel, recipe, step))
        .collect::<Result<Vec<_>>>()?;
    for member in recipe.agents.iter().filter(|member| record.member_step(&member.id).is_none()) {
        let status = if record.status == Status::Planning { "pending" } else { "skipped" };
        members.push(
            json!({"agentId": member.id, "agentName": member.name, "status": status, "attempts": 0, "output": ""}),
        );
    }
    let plan = stored.as_ref().map(|stored| {
        let mut plan = json!(stored.plan);
        (plan["planner"], plan["warning"]) = (json!(stored.planner), json!(stored.warning));
        if let Some(step @ Step { duty: Duty::Plan(_, route), .. }) = record.steps.first() {
            (plan["plannerProvider"], plan["plannerModel"], plan["usage"]) =
                (json!(route.provider), json!(route.model), usage(step.usage()));
        }
        without_nulls(plan)
    });
    let details = json!({
        "projectKey": kernel.options.workspace_root, "task": record.task.read(&kernel.store)?,
        "executionMode": workflow.execution_mode.unwrap_or(ExecutionMode::Serial),
        "contextMode": workflow.context_mode.unwrap_or(ContextMode::Spawn),
        "members": members, "plan": plan, "quality": quality(kernel, record, recipe)?, "notes": frozen.notes, "scripted": frozen.scripted,
    });
    let json =
        [brief(record), without_nulls(details)].iter().filter_map(Value::as_object).flat_map(Clone::clone).collect();

    let mut blocks = vec![];
    for step in
        record.steps.iter().filter(|step| step.output.is_some() && (step.is_member() || step.duty == Duty::Repair))
    {
        blocks.push(format!(
            "{}:\n  {}",
            step.title(recipe),
            step.handoff(kernel, recipe)?.0.text().replace('\n', "\n  ")
        ));
    }
    if let Some(review) = record.steps.iter().rfind(|step| step.duty == Duty::Review && step.output.is_some()) {
        let words = review.verdict(kernel)?.map_or_else(|| review.output(kernel), |verdict| Ok(verdict.feedback))?;
        blocks.push(format!("{}:\n  {}", review.title(recipe), words.replace('\n', "\n  ")));
    }
    blocks.push(steps_table(kernel, record, recipe)?);
    let mut lines = frozen.notes.clone();
    lines.extend(stored.and_then(|stored| {
        stored.warning.clone().or((stored.plan.decision == Decision::Skip).then(|| plan_text(&stored, recipe)))
    }));
    lines.extend(frozen.scripted.then(|| SCRIPTED.into()));
    let error = record.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
    lines.push(format!(
        "{} (run {}) {}{error}\n{}",
        record.workflow_name,
        record.id,
        word(record.status),
        record.usage().summary()
    ));
    blocks.push(lines.join("\n"));
    Ok(Plain { json, text: blocks.join("\n\n") })
}

fn steps_table(kernel: &Kernel, record: &Record, recipe: &Recipe) -> Result<String> {
    let mut rows = vec![];
    for step in &record.steps {
        let note = match (&step.error, &step.duty) {
            (Some(error), _) => error.clone(),
            _ if step.reused_from.is_some() => "kept from the earlier run".into(),
            _ if !step.is_completed() => String::new(),
            (_, Duty::Plan(..)) => String::new(),
            (_, Duty::Review) => step.verdict(kernel)?.map_or("no valid verdict".into(), |verdict| {
                format!("{}: {}", if verdict.approved { "approved" } else { "rejected" }, verdict.feedback)
            }),
            _ => if step.handoff(kernel, recipe)?.1 { "" } else { PLAIN_TEXT }.into(),
        };
        let usage = step.usage();
        let tokens = match (usage.total_tokens, usage.unmetered_calls) {
            (None, 0) => "-".into(),
            (None, _) => "unknown".into(),
            (Some(tokens), unmetered) => format!("{tokens}{}", if unmetered > 0 { " + unknown" } else { "" }),
        };
        rows.push([step.title(recipe), word(step.status), tokens, preview(&note, 80)]);
    }
    Ok(table(["STEP", "STATUS", "TOKENS", "NOTE"], rows, "No steps."))
}

pub fn plan_text(stored: &StoredPlan, recipe: &Recipe) -> String {
    let plan = &stored.plan;
    if plan.decision == Decision::Skip {
        return format!("The planner skipped the workflow: {}", preview(&plan.reason, 300));
    }
    let mut lines: Vec<_> = stored.warning.iter().cloned().collect();
    lines.push(format!("Plan: {}", preview(if plan.summary.is_empty() { &plan.reason } else { &plan.summary }, 300)));
    for (assignment, number) in plan.member_order.iter().filter_map(|id| plan.assignment(id)).zip(1..) {
        let names: Vec<_> = assignment.depends_on.iter().map(|id| recipe.name_of(id)).collect();
        let after = if names.is_empty() { String::new() } else { format!(", after {}", names.join(" and ")) };
        lines.push(format!(
            "  {number}. {}{after}: {}",
            recipe.name_of(&assignment.agent_id),
            preview(&assignment.task, 160)
        ));
    }
    lines.join("\n")
}
