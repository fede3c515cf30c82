//! Listing, saving and deleting members and workflows, and their versions.

use super::check::{Checker, Limits};
use super::definition::{Member, Workflow};
use super::library::{self, Library, merge};
use super::{EXPECTED_REVISION, MEMBER_ID, WORKFLOW_ID, modes, transfer};
use crate::api::error::{ErrorCode, Result, error, refuse};
use crate::api::field::{Field, Kind};
use crate::api::view::{Plain, count, table, word};
use crate::features::action::{Access, Action, Call, Outcome, done};
use crate::kernel::Kernel;
use serde_json::{Value, json};
use std::rc::Rc;

const DEFINITION: Field =
    Field::new("definition", Kind::Json, "The whole definition, as in a recipe; without an id, it is new");
const VERSION: Field = Field::new("version", Kind::at_least(1), "A number from `versions`");
const MAX_RUNS: Field = Field::new("maxRuns", Kind::at_least(0), "Ended runs to keep in each session; 0 keeps all");
const MAX_AGE_DAYS: Field = Field::new("maxAgeDays", Kind::at_least(0), "Days to keep an ended run; 0 keeps all");
const MAX_VERSIONS: Field =
    Field::new("maxVersions", Kind::at_least(0), "Versions to keep of each workflow; 0 keeps all");

pub const LIST: Action = Action::new("list", "List the saved workflows.", &[], &[], list).access(Access::Read);
pub const SAVE: Action = Action::new("save", "Save a workflow, as a new version.", &[DEFINITION], &[], save);
pub const DELETE: Action = Action::new(
    "delete",
    "Delete a workflow and its versions. Its members and runs stay.",
    &[WORKFLOW_ID],
    &[],
    delete,
);
pub const MEMBERS: Action = Action::new("members", "List the member library.", &[], &[], members).access(Access::Read);
pub const SAVE_MEMBER: Action = Action::new(
    "save-member",
    "Save a member. Each workflow that uses it gets a version.",
    &[DEFINITION],
    &[],
    save_member,
);
pub const DELETE_MEMBER: Action =
    Action::new("delete-member", "Delete a member, from every workflow too.", &[MEMBER_ID], &[], delete_member);
pub const VERSIONS: Action =
    Action::new("versions", "List a workflow's versions.", &[WORKFLOW_ID], &[], versions).access(Access::Read);
pub const RESTORE: Action = Action::new(
    "restore",
    "Preview, or with expectedRevision restore, a version and its members.",
    &[WORKFLOW_ID, VERSION],
    &[EXPECTED_REVISION],
    restore,
);
pub const RETENTION: Action = Action::new(
    "retention",
    "Show or set how much history is kept.",
    &[],
    &[MAX_RUNS, MAX_AGE_DAYS, MAX_VERSIONS],
    retention,
);

fn editable(kernel: &mut Kernel) -> Result<Library> {
    library::load(kernel).map(Rc::unwrap_or_clone)
}

fn list(kernel: &mut Kernel, _: &Call) -> Result<Outcome> {
    let library = library::load(kernel)?;
    let row = |workflow: &Rc<Workflow>| {
        let steps = if workflow.execution_order.is_some() { "fixed order" } else { "planned" };
        let gate = if workflow.quality_gate.is_some() { ", reviewed" } else { "" };
        [workflow.id.clone(), workflow.name.clone(), workflow.members.len().to_string(), format!("{steps}{gate}")]
    };
    let text =
        table(["ID", "WORKFLOW", "MEMBERS", "STEPS"], library.workflows.iter().map(row).collect(), "No workflows.");
    done(Plain { json: json!({"workflows": library.workflows, "definitionRevision": library.revision}), text })
}

fn members(kernel: &mut Kernel, _: &Call) -> Result<Outcome> {
    let library = library::load(kernel)?;
    let row = |member: &Rc<Member>| {
        [member.id.clone(), member.name.clone(), format!("{}/{}", member.routes.provider, member.routes.model)]
    };
    let text = table(["ID", "MEMBER", "MODEL"], library.members.iter().map(row).collect(), "No members.");
    done(Plain { json: json!({"members": library.members, "definitionRevision": library.revision}), text })
}

fn definition<T>(kernel: &Kernel, call: &Call, check: impl Fn(&mut Checker, &str, Value) -> Option<T>) -> Result<T> {
    let mut value: Value = call.args.typed(&DEFINITION)?;
    if value.get("id").is_none() {
        value["id"] = kernel.new_id().into();
    }
    let mut checker = Checker::new(Limits::Strict);
    let checked = check(&mut checker, DEFINITION.name, value);
    checker.finish(ErrorCode::InvalidInput, "the definition")?;
    checked.ok_or_else(|| error!(InvalidInput, "the definition is not valid"))
}

fn save(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let workflow = definition(kernel, call, Checker::workflow)?;
    let mut library = editable(kernel)?;
    merge(&mut library.workflows, [workflow.clone()]);
    let version =
        library.save(kernel, Some(&workflow.id))?.versions.get(&workflow.id).map_or(0, |numbers| numbers.end - 1);
    let text = format!("Saved {} ({}) as version {version}.", workflow.name, workflow.id);
    done(Plain { json: json!({"workflow": workflow, "version": version}), text })
}

fn save_member(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let member = definition(kernel, call, Checker::member)?;
    let mut library = editable(kernel)?;
    merge(&mut library.members, [member.clone()]);
    library.save(kernel, None)?;
    done(Plain { text: format!("Saved {} ({}).", member.name, member.id), json: json!({"member": member}) })
}

fn deleted(id: &str, name: &str) -> Result<Outcome> {
    done(Plain { json: json!({"deleted": id}), text: format!("Deleted {name}.") })
}

fn delete(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let mut library = editable(kernel)?;
    let workflow = library.workflow(call.args.text(&WORKFLOW_ID))?;
    library.workflows.retain(|kept| kept.id != workflow.id);
    library.save(kernel, None)?;
    modes::drop_selections(kernel, &[&workflow.id])?;
    deleted(&workflow.id, &workflow.name)
}

fn delete_member(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let mut library = editable(kernel)?;
    let member = library.member(call.args.text(&MEMBER_ID))?;
    library.members.retain(|kept| kept.id != member.id);
    for workflow in library.workflows.iter_mut().filter(|workflow| workflow.uses(&member.id)).map(Rc::make_mut) {
        let guards = workflow
            .quality_gate
            .iter()
            .any(|gate| [&gate.reviewer_agent_id, &gate.repair_agent_id].contains(&&member.id));
        if guards || workflow.members.len() == 1 {
            let place = if guards { "has a role in the quality gate of" } else { "is the last member of" };
            refuse!(InvalidMembers, "{} {place} {}; change that workflow first", member.name, workflow.name);
        }
        std::iter::once(&mut workflow.members)
            .chain(&mut workflow.execution_order)
            .for_each(|ids| ids.retain(|id| *id != member.id));
        workflow.leader_agent_id.take_if(|id| *id == member.id);
    }
    library.save(kernel, None)?;
    deleted(&member.id, &member.name)
}

fn versions(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let library = library::load(kernel)?;
    let id = &library.workflow(call.args.text(&WORKFLOW_ID))?.id;
    let (mut versions, mut rows) = (vec![], vec![]);
    for number in library.versions.get(id).cloned().unwrap_or_default() {
        let library::Version { created_at, recipe } = &*library::version(kernel, id, number)?;
        let snapshots: Vec<_> = recipe.agents.iter().map(|member| json!({"id": member.id, "record": member})).collect();
        versions.push(json!({"squadId": id, "version": number, "createdAt": created_at, "record": recipe.squad, "memberSnapshots": snapshots}));
        let names: Vec<_> = recipe.agents.iter().map(|member| member.name.as_str()).collect();
        rows.push([word(number), recipe.squad.name.clone(), names.join(", ")]);
    }
    done(Plain {
        json: json!({"versions": versions}),
        text: table(["VERSION", "NAME", "MEMBERS"], rows, "No versions."),
    })
}

fn restore(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let mut library = editable(kernel)?;
    let (workflow, number) = (library.workflow(call.args.text(&WORKFLOW_ID))?, call.args.int(&VERSION));
    let numbers = library.versions.get(&workflow.id).cloned().unwrap_or(1..1);
    if !numbers.contains(&number) {
        refuse!(NotFound, "version: {} has versions {} to {}", workflow.name, numbers.start, numbers.end - 1);
    }
    let recipe = library::version(kernel, &workflow.id, number)?.recipe.clone();
    let change = transfer::Change::of_recipe(&recipe, format!("version {number} of {}", workflow.name));
    merge(&mut library.members, recipe.agents);
    merge(&mut library.workflows, [recipe.squad]);
    change.preview_or_apply(kernel, call, library)
}

fn retention(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let mut library = editable(kernel)?;
    let library::Retention { max_runs, max_age_days, max_versions } = &mut library.retention;
    let mut is_set = false;
    for (field, setting) in [(MAX_RUNS, max_runs), (MAX_AGE_DAYS, max_age_days), (MAX_VERSIONS, max_versions)] {
        if let Some(value) = call.args.maybe_int(&field) {
            (*setting, is_set) = (value, true);
        }
    }
    let kept = library.retention;
    if is_set {
        library.save(kernel, None)?;
    }
    let most = |number: u32, noun: &str| if number == 0 { format!("all {noun}s") } else { count(number, noun) };
    let text = format!(
        "Keeping {} for {}, and {}.",
        most(kept.max_runs, "run"),
        most(kept.max_age_days, "day"),
        most(kept.max_versions, "version")
    );
    done(Plain { json: json!(kept), text })
}
