//! The end of a run: its outcome, the word to the coordinator, and retention.

use super::answers::abridge;
use super::definition::ResponseMode;
use super::record::{self, Duty, Record, Status, Step, StepStatus};
use super::{library, prompts};
use crate::api::dates::DAY_MS;
use crate::api::error::Result;
use crate::api::view::word;
use crate::kernel::notice::{self, Notice, NoticeKind};
use crate::kernel::run::{self, Run};
use crate::kernel::{Kernel, agent};
use crate::wit::team::PauseCause;
use serde_json::json;
use std::rc::Rc;

const NOTICE_HANDOFFS: usize = 16_000;
/// After a stop or a restart, the notice is all that the coordinator hears of the message.
const NOTICE_TASK: usize = 4000;
const RETROSPECTIVE: &str = "Answer the user from these results. Then add a short retrospective: outcome, strengths, \
failures, knowledge gaps, advice and your verdict.";

/// Makes the record final. It never changes again.
pub fn conclude(kernel: &mut Kernel, mut record: Record, run: &Run, is_skipped: bool) -> Result<Rc<Record>> {
    let frozen = record.frozen(kernel)?;
    let members = || record.steps.iter().filter(|step| step.is_member());
    let review = record
        .steps
        .iter()
        .rfind(|step| step.duty == Duty::Review)
        .map(|step| step.verdict(kernel))
        .transpose()?
        .flatten();
    let is_approved =
        frozen.recipe.squad.quality_gate.is_none() || review.as_ref().is_some_and(|verdict| verdict.approved);
    let shortfall = match members().find(|step| !step.is_completed()) {
        Some(step) => Some(format!(
            "{} {}: {}",
            step.title(&frozen.recipe),
            word(step.status),
            step.error.as_deref().unwrap_or_default()
        )),
        None if is_approved => None,
        None if review.is_some() => Some("the quality gate did not approve the result".into()),
        None => Some("the quality gate gave no valid verdict".into()),
    };
    let (status, error) = match &run.pause {
        Some((PauseCause::Restart, reason)) => (Status::Interrupted, Some(reason.clone())),
        Some((_, reason)) => (Status::Cancelled, Some(reason.clone())),
        None if is_skipped => (Status::Skipped, None),
        None if shortfall.is_none() => (Status::Completed, None),
        None => (if members().any(Step::is_completed) { Status::Partial } else { Status::Failed }, shortfall),
    };
    for step in record.steps.iter_mut().filter(|step| !step.status.has_ended()) {
        step.status = if status == Status::Interrupted { StepStatus::Interrupted } else { StepStatus::Cancelled };
    }
    (record.status, record.error, record.ended_at) = (status, error, Some(kernel.now));
    let shortfall = record
        .error
        .as_ref()
        .map(|error| format!("the workflow {} ended {}: {error}", record.workflow_name, word(status)));
    run::conclude(kernel, &run.id, shortfall)?;

    let mut facts = json!({
        "workflow": record.workflow_name, "task": abridge(&record.task.read(&kernel.store)?, NOTICE_TASK),
        "runId": record.id, "status": status, "error": record.error, "review": review,
        "results": prompts::results(kernel, &record, &frozen, NOTICE_HANDOFFS)?,
    });
    if let Some((input, main)) = record.held.take().zip(agent::main(kernel, &record.session)?)
        && main.is_live()
        && !matches!(run.pause, Some((PauseCause::Restart | PauseCause::CoordinatorStopped, _)))
    {
        agent::enqueue(kernel, &main.id, input)?;
    }
    if record.message_id.is_some() {
        if record.response_mode == ResponseMode::Foreground && !is_skipped {
            facts["next"] = RETROSPECTIVE.into();
        }
        let mandates = vec![run.authority.mandate.clone()];
        let notice = Notice {
            kind: NoticeKind::Workflow,
            time: kernel.now,
            topic: record.id.clone(),
            mandates,
            facts,
            report: None,
            quiet: false,
        };
        notice::post(kernel, &record.session, notice);
    }
    kernel.announce(json!({"type": "run", "runId": record.id, "status": status}));
    let record = record.save(kernel);
    // Retention is housekeeping: its failure must not touch this run's result.
    let _ = kernel.attempt(|kernel| apply_retention(kernel, &record));
    Ok(record)
}

fn apply_retention(kernel: &mut Kernel, newest: &Record) -> Result<()> {
    let library::Retention { max_runs, max_age_days, .. } = library::load(kernel)?.retention;
    if (max_runs, max_age_days) == (0, 0) {
        return Ok(());
    }
    let ids = record::newest_ids(kernel, &newest.session, u32::MAX, u32::MAX)?;
    let mut ended = ids.len() - run::open(kernel)?.iter().filter(|run| ids.contains(&run.id)).count();
    for id in ids.iter().rev() {
        let record = record::get(kernel, id)?;
        // Whoever waits for a run that ended in this very tick has yet to read it.
        let Some(ended_at) = record.ended_at.filter(|time| *time < kernel.now) else { continue };
        let is_old = max_age_days > 0 && ended_at + u64::from(max_age_days) * DAY_MS < kernel.now;
        if !is_old && (max_runs == 0 || ended <= max_runs as usize) {
            break;
        }
        record.delete(kernel);
        ended -= 1;
    }
    Ok(())
}
