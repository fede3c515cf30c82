//! Workflows: saved teams, run as a planned graph with a quality gate.

mod accept;
mod answers;
mod check;
mod definition;
mod edit;
mod ending;
mod execution;
mod files;
mod library;
mod modes;
mod prompts;
mod record;
mod runs;
mod transfer;
mod view;

use super::action::{Action, Callers, Command};
use crate::api::error::Result;
use crate::api::field::{Field, Kind};
use crate::kernel::Kernel;
use crate::kernel::fact::Fact;
use crate::kernel::run::{self, Subject};
pub use modes::{Routed, add_to_held, on_message};

const WORKFLOW_ID: Field = Field::new("workflowId", Kind::REFERENCE, "A saved workflow's id or name");
const MEMBER_ID: Field = Field::new("memberId", Kind::REFERENCE, "A member's id or name");
const RUN_ID: Field = Field::new("runId", Kind::REFERENCE, "The run's id");
const TASK: Field = Field::new("task", Kind::Text { max: 100_000 }, "The goal, complete in itself");
const FILE: Field = Field::new("file", Kind::PATH, "A local file, relative to the workspace root");
const EXPECTED_REVISION: Field =
    Field::new("expectedRevision", Kind::at_least(0), "The preview's definitionRevision, to apply it");

const fn for_people(action: Action) -> Action {
    action.callers(Callers::Human)
}

pub const WORKFLOW: Command = Command {
    name: "workflow",
    summary: "Saved teams: their members, versions and recipes, their runs, and which one a session uses.",
    tool: None,
    actions: &[
        edit::LIST,
        for_people(edit::SAVE),
        for_people(edit::DELETE),
        edit::MEMBERS,
        for_people(edit::SAVE_MEMBER),
        for_people(edit::DELETE_MEMBER),
        edit::VERSIONS,
        for_people(edit::RESTORE),
        for_people(transfer::IMPORT),
        transfer::EXPORT,
        transfer::BACKUP,
        for_people(runs::RUN),
        runs::RUNS,
        runs::SHOW,
        runs::WAIT,
        runs::STOP,
        for_people(runs::RETRY),
        runs::EXPORT,
        for_people(runs::CLEAR),
        for_people(edit::RETENTION),
        for_people(modes::MODE),
    ],
};

pub const DISPATCH: Command = Command {
    name: "dispatch",
    summary: "The user's saved workflows: teams that plan, do and review a task.",
    tool: Some("pbot_workflow"),
    actions: &[modes::OFFERED, modes::DISPATCH, runs::SHOW, runs::WAIT, runs::STOP],
};

/// The name of a run's workflow, unless the run has been cleared.
pub fn name_of_run(kernel: &Kernel, run_id: &str) -> Option<String> {
    record::get(kernel, run_id).ok().map(|record| record.workflow_name.clone())
}

pub fn judge(kernel: &mut Kernel, fact: &Fact) -> Result<()> {
    let is_ours =
        |kernel: &Kernel, id: &str| run::get(kernel, id).map(|run| matches!(run.subject, Subject::Workflow(_)));
    match fact {
        Fact::CycleEnded { agent, cycle } => match &cycle.step {
            Some(step) if is_ours(kernel, &step.run)? => execution::on_step_ended(kernel, agent, cycle, step),
            _ => Ok(()),
        },
        _ => Ok(()),
    }
}
