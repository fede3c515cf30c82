//! Starting, following, stopping, retrying and clearing runs.

use super::accept::{Order, Retry, accept};
use super::answers::Decision;
use super::definition::{Recipe, ResponseMode};
use super::files::{self, Document};
use super::record::{self, Duty, Record, Status, Step, StoredPlan};
use super::{FILE, MEMBER_ID, RUN_ID, TASK, WORKFLOW_ID, library, transfer, view};
use crate::api::error::{Result, refuse};
use crate::api::field::{Field, Kind};
use crate::api::lookup::{pick, short_id};
use crate::api::paging::preview;
use crate::api::view::{Plain, count, table, word};
use crate::features::action::{Access, Action, Call, Outcome, TIMEOUT, done};
use crate::kernel::{Kernel, run};
use crate::wit::team::PauseCause;
use crate::wit::types::Role;
use serde_json::json;
use std::rc::Rc;

/// What each member adds to the default budget of model calls.
const CALLS_PER_MEMBER: u32 = 100;

const MAP_ROUTES: Field =
    Field::new("mapRoutes", Kind::Flag, "Use the session's model wherever a member's is not configured");
const LIMIT: Field = Field::new("limit", Kind::int(1, 100, 20), "How many runs to list");
const BEFORE: Field = Field::new("before", Kind::at_least(1), "The last page's nextBefore");
const FAILED: Field =
    Field::new("failed", Kind::Flag, "Redo only the steps that did not complete, and their dependants");
const ALL: Field = Field::new("all", Kind::Flag, "Clear every ended run of this session");

pub const RUN: Action = Action::new(
    "run",
    "Start a saved workflow or a recipe file, and return at once.",
    &[TASK],
    &[WORKFLOW_ID, FILE, MAP_ROUTES],
    start,
);
pub const RUNS: Action =
    Action::new("runs", "List this session's runs, newest first.", &[], &[LIMIT, BEFORE], list).access(Access::Read);
pub const SHOW: Action =
    Action::new("show", "Show a run: its plan, results, review and tokens.", &[RUN_ID], &[], show).access(Access::Read);
pub const WAIT: Action =
    Action::new("wait", "Wait until a run ends.", &[RUN_ID], &[TIMEOUT], wait).access(Access::Wait);
pub const STOP: Action = Action::new("stop", "Cancel a run.", &[RUN_ID], &[], stop);
pub const RETRY: Action = Action::new(
    "retry",
    "Run an ended run's plan again, whole or in part, as a linked run.",
    &[RUN_ID],
    &[FAILED, MEMBER_ID, MAP_ROUTES],
    retry,
);
pub const EXPORT: Action =
    Action::new("export-run", "Give a run as a file.", &[RUN_ID], &[], export).access(Access::Read);
pub const CLEAR: Action =
    Action::new("clear", "Delete an ended run, or all of them.", &[], &[RUN_ID, ALL], clear).words(1);

fn target(kernel: &Kernel, call: &Call) -> Result<Rc<Record>> {
    record::find(kernel, call.session(), call.args.text(&RUN_ID))
}

pub fn order<'a>(kernel: &mut Kernel, call: &'a Call, recipe: Recipe, task: &'a str) -> Result<Order<'a>> {
    let authority = call.authority(kernel, recipe.agents.len() as u32 * CALLS_PER_MEMBER)?;
    Ok(Order { maps_routes: call.args.flag(&MAP_ROUTES), ..Order::new(call.origin.caller, authority, recipe, task) })
}

fn start(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let (recipe, is_from_library) = match (call.args.maybe_text(&WORKFLOW_ID), call.args.maybe_text(&FILE)) {
        (Some(wanted), None) => {
            let library = library::load(kernel)?;
            (library.recipe(library.workflow(wanted)?.as_ref())?, true)
        }
        (None, Some(file)) => match files::parse(files::read(kernel, file)?, file)? {
            Document::Recipe(recipe) => (*recipe, false),
            Document::Backup { .. } => {
                refuse!(InvalidImport, "{file} is a backup, not a recipe; import it, and run a workflow by name")
            }
        },
        _ => refuse!(InvalidInput, "run needs either workflowId or file"),
    };
    let order = Order { is_from_library, ..order(kernel, call, recipe, call.args.text(&TASK))? };
    let record = accept(kernel, order)?;
    done(view::whole(kernel, &record)?)
}

fn list(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let limit = call.args.int(&LIMIT);
    let ids = record::newest_ids(kernel, call.session(), call.args.maybe_int(&BEFORE).unwrap_or(u32::MAX), limit + 1)?;
    let records = ids.iter().take(limit as usize).map(|id| record::get(kernel, id)).collect::<Result<Vec<_>>>()?;
    let (mut runs, mut rows) = (vec![], vec![]);
    for record in &records {
        let (mut brief, task) = (view::brief(record), preview(&record.task.read(&kernel.store)?, 200));
        rows.push([short_id(&record.id).into(), record.workflow_name.clone(), word(record.status), preview(&task, 60)]);
        brief["task"] = task.into();
        runs.push(brief);
    }
    // A run that was skipped or cancelled says nothing of how well its workflow does.
    let counts = |record: &&Rc<Record>| {
        !record.status.is_active() && !matches!(record.status, Status::Skipped | Status::Cancelled)
    };
    let (tried, completed) = (
        records.iter().filter(counts).count(),
        records.iter().filter(|record| record.status == Status::Completed).count(),
    );
    let next_before = records.last().map(|last| last.number).filter(|_| ids.len() > records.len());
    let mut text = table(["ID", "WORKFLOW", "STATUS", "TASK"], rows, "No runs.");
    text.extend(next_before.map(|number| format!("\n[More: read on with --before {number}]")));
    let rate = (tried > 0).then(|| completed as f64 / tried as f64);
    done(Plain { json: json!({"runs": runs, "nextBefore": next_before, "completionRate": rate}), text })
}

fn show(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    done(view::whole(kernel, target(kernel, call)?.as_ref())?)
}

fn wait(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let record = target(kernel, call)?;
    call.wait(kernel.now, (!record.status.is_active()).then_some(record.status == Status::Completed), || {
        view::whole(kernel, &record)
    })
}

fn export(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let run = view::whole(kernel, target(kernel, call)?.as_ref())?.json;
    transfer::as_document(json!({"format": "agent-team-gui/run", "version": 1, "exportedAt": kernel.now, "run": run}))
}

fn stop(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let record = target(kernel, call)?;
    let stopped = record.status.is_active();
    if stopped {
        if *call.role() == Role::Coordinator {
            run::intend_to_end(kernel, &record.id)?;
        }
        run::abort(kernel, &record.id, PauseCause::Requested, "it was stopped")?;
        crate::features::judge_strictly(kernel)?;
    }
    let Plain { json, text } = view::whole(kernel, record::get(kernel, &record.id)?.as_ref())?;
    done(Plain { json: json!({"stopped": stopped, "run": json}), text })
}

fn retry(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let earlier = target(kernel, call)?;
    if earlier.status.is_active() {
        refuse!(Conflict, "that run has not ended; wait for it or stop it");
    }
    let frozen = earlier.frozen(kernel)?;
    let Some(mut stored) =
        earlier.plan(kernel)?.filter(|stored| stored.plan.decision == Decision::Run).map(Rc::unwrap_or_clone)
    else {
        refuse!(Conflict, "that run has no plan to repeat; start a new one");
    };
    let mut recipe = frozen.recipe.clone();
    if frozen.is_from_library {
        let library = library::load(kernel)?;
        let current = library.members_by_id();
        recipe
            .agents
            .iter_mut()
            .for_each(|member| *member = current.get(member.id.as_str()).map_or(&*member, |current| current).clone());
    }
    let reused = match (call.args.flag(&FAILED), call.args.maybe_text(&MEMBER_ID)) {
        (true, Some(_)) => refuse!(InvalidInput, "give failed or memberId, not both"),
        (true, None) if earlier.status == Status::Completed => refuse!(Conflict, "nothing failed in that run"),
        (true, None) => still_good(&earlier, &stored),
        (false, None) => vec![],
        (false, Some(wanted)) => {
            let planned = recipe.agents.iter().filter(|member| stored.plan.assignment(&member.id).is_some());
            let member = pick(MEMBER_ID.name, "member of that run", wanted, planned.cloned().map(Rc::new).collect())?;
            stored.plan.assignments.retain(|assignment| assignment.agent_id == member.id);
            stored.plan.assignments.iter_mut().for_each(|assignment| assignment.depends_on.clear());
            (stored.plan.member_order, recipe.squad.quality_gate) = (vec![member.id.clone()], None);
            vec![]
        }
    };
    let task = earlier.task.read(&kernel.store)?.into_owned();
    let retry = Some(Retry { of: earlier.id.clone(), plan: stored, reused });
    let order = Order {
        retry,
        images: frozen.images.clone(),
        response_mode: ResponseMode::Background,
        is_from_library: frozen.is_from_library,
        ..order(kernel, call, recipe, &task)?
    };
    let record = accept(kernel, order)?;
    done(view::whole(kernel, &record)?)
}

/// The completed steps that depend on nothing which must be redone. A repair depends on every member.
fn still_good(earlier: &Record, stored: &StoredPlan) -> Vec<Step> {
    let (mut good, mut steps) = (vec![], vec![]);
    for assignment in stored.plan.member_order.iter().filter_map(|id| stored.plan.assignment(id)) {
        if let Some((_, step)) = earlier.member_step(&assignment.agent_id)
            && step.is_completed()
            && assignment.depends_on.iter().all(|id| good.contains(&id))
        {
            good.push(&assignment.agent_id);
            steps.push(step);
        }
    }
    if good.len() == stored.plan.assignments.len() {
        steps.extend(earlier.steps.iter().filter(|step| step.duty == Duty::Repair && step.is_completed()));
    }
    let reuse =
        |step: &Step| Step { reused_from: step.reused_from.clone().or(Some(earlier.id.clone())), ..step.clone() };
    steps.into_iter().map(reuse).collect()
}

fn clear(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let ids = match (call.args.maybe_text(&RUN_ID), call.args.flag(&ALL)) {
        (Some(_), false) => match target(kernel, call)? {
            record if record.status.is_active() => refuse!(Conflict, "that run has not ended; stop it first"),
            record => vec![record.id.clone()],
        },
        (None, true) => record::newest_ids(kernel, call.session(), u32::MAX, u32::MAX)?,
        _ => refuse!(InvalidInput, "clear needs either runId or all"),
    };
    let mut cleared = 0u32;
    for id in ids {
        let record = record::get(kernel, &id)?;
        if !record.status.is_active() {
            record.delete(kernel);
            cleared += 1;
        }
    }
    done(Plain { json: json!({"cleared": cleared}), text: format!("Cleared {}.", count(cleared, "run")) })
}
