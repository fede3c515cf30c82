//! Importing and exporting definitions. A change is previewed first, and then made whole or not at all.

use super::check::{Checker, Limits};
use super::definition::{Member, Recipe, Routes, Workflow, is_session_model};
use super::files::{self, Document};
use super::library::{self, Library, merge};
use super::{EXPECTED_REVISION, FILE, WORKFLOW_ID, modes};
use crate::api::error::{ErrorCode, Result, refuse};
use crate::api::field::{Field, Kind};
use crate::api::view::{Plain, count};
use crate::features::action::{Access, Action, Call, Outcome, done};
use crate::kernel::Kernel;
use crate::wit::model::FailureKind;
use crate::wit::types::Route;
use serde_json::{Map, Value, json};
use std::collections::HashMap;
use std::rc::Rc;

const DOCUMENT: Field = Field::new("document", Kind::Json, "The recipe or backup itself, instead of a file");
const POLICY: Field = Field::new(
    "policy",
    Kind::Choice { values: &["copy", "merge", "replace"], default: Some("merge") },
    "merge overwrites by id; copy gives a recipe new ids; replace makes a backup the whole library",
);
const ROUTE_REMAP: Field = Field::new(
    "routeRemap",
    Kind::Json,
    "For a recipe: by member id, the provider and model, and any fallback, to use instead",
);

pub const IMPORT: Action = Action::new(
    "import",
    "Preview, or with expectedRevision import, a recipe or a backup.",
    &[],
    &[FILE, DOCUMENT, POLICY, ROUTE_REMAP, EXPECTED_REVISION],
    import,
)
.words(1);
pub const EXPORT: Action =
    Action::new("export", "Give a workflow and its members as a recipe.", &[WORKFLOW_ID], &[], export)
        .access(Access::Read);
pub const BACKUP: Action =
    Action::new("backup", "Give every member and workflow as a backup.", &[], &[], backup).access(Access::Read);

/// What comes into the library.
pub struct Change {
    what: String,
    member_ids: Vec<String>,
    workflow_ids: Vec<String>,
    missing_routes: Vec<Value>,
    /// Its names, for a preview.
    incoming: Value,
}

pub fn as_document(json: Value) -> Result<Outcome> {
    done(Plain { text: format!("{json:#}"), json })
}

fn export(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let library = library::load(kernel)?;
    as_document(files::recipe(&library.recipe(library.workflow(call.args.text(&WORKFLOW_ID))?.as_ref())?, kernel.now))
}

fn backup(kernel: &mut Kernel, _: &Call) -> Result<Outcome> {
    let library = library::load(kernel)?;
    as_document(files::backup(json!(library.members), json!(library.workflows), kernel.now)?)
}

fn import(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let (args, policy) = (&call.args, call.args.text(&POLICY));
    let (what, document) = match (args.maybe_text(&FILE), args.typed::<Option<Value>>(&DOCUMENT)?) {
        (Some(file), None) => (file, files::read(kernel, file)?),
        (None, Some(document)) => ("the document", document),
        _ => refuse!(InvalidInput, "import needs either file or document"),
    };
    let remap = args.typed::<Option<Map<String, Value>>>(&ROUTE_REMAP)?;
    let mut library = Rc::unwrap_or_clone(library::load(kernel)?);
    let document = files::parse(document, what)?;
    let is_recipe = matches!(document, Document::Recipe(_));
    let (members, workflows, missing_routes) = match document {
        Document::Recipe(_) if policy == "replace" => {
            refuse!(InvalidInput, "policy for a recipe must be merge or copy")
        }
        Document::Backup { .. } if policy == "copy" || remap.is_some() => {
            refuse!(InvalidInput, "a backup takes the policy merge or replace, and no routeRemap")
        }
        Document::Recipe(mut recipe) => {
            apply_remap(&mut recipe, remap.unwrap_or_default())?;
            let missing = missing_routes(kernel, &recipe.agents);
            if policy == "copy" {
                give_new_ids(kernel, &mut recipe);
            }
            (recipe.agents, vec![recipe.squad], missing)
        }
        Document::Backup { members, workflows } => {
            let missing = missing_routes(kernel, &members);
            (members, workflows, missing)
        }
    };
    if policy == "replace" {
        (library.members, library.workflows) = Default::default();
    }
    let change = Change { missing_routes, ..Change::new(&members, &workflows, is_recipe, what.into()) };
    merge(&mut library.members, members);
    merge(&mut library.workflows, workflows);
    change.preview_or_apply(kernel, call, library)
}

fn apply_remap(recipe: &mut Recipe, remap: Map<String, Value>) -> Result<()> {
    let mut checker = Checker::new(Limits::Strict);
    for (id, routes) in remap {
        let path = format!("routeRemap.{id}");
        match (recipe.agents.iter_mut().find(|member| member.id == id), checker.routes(&path, routes)) {
            (None, _) => checker.require(false, &path, "is not the id of a member of the recipe"),
            (Some(member), Some(routes)) => {
                member.routes = Routes::new(routes.primary(), routes.fallback().or(member.routes.fallback()))
            }
            (Some(_), None) => {}
        }
    }
    checker.finish(ErrorCode::InvalidInput, "routeRemap")
}

fn give_new_ids(kernel: &Kernel, recipe: &mut Recipe) {
    let ids: HashMap<_, _> = recipe.agents.iter().map(|member| (member.id.clone(), kernel.new_id())).collect();
    for id in recipe.agents.iter_mut().map(|member| &mut member.id).chain(recipe.squad.references()) {
        *id = ids.get(id).cloned().unwrap_or_default();
    }
    recipe.squad.id = kernel.new_id();
}

/// A provider that is known but lacks its key today is not missing: keys come and go.
fn missing_routes(kernel: &Kernel, members: &[Member]) -> Vec<Value> {
    let is_missing = |route: &Route| {
        !is_session_model(route)
            && kernel
                .host
                .model_describe(route, None)
                .is_err_and(|failure| failure.kind == FailureKind::UnknownProvider)
    };
    let mut missing = vec![];
    for member in members.iter().filter(|member| !member.runner().is_pi()) {
        for (kind, route) in [("primary", Some(member.routes.primary())), ("fallback", member.routes.fallback())] {
            let route = route.filter(is_missing);
            missing.extend(route.map(|route| {
                json!({
                    "agentId": member.id, "agentName": member.name, "kind": kind, "provider": route.provider,
                    "model": route.model, "primary": member.routes.primary(),
                })
            }));
        }
    }
    missing
}

impl Change {
    fn new(members: &[Member], workflows: &[Workflow], is_recipe: bool, what: String) -> Self {
        let member_names: Vec<_> = members.iter().map(|member| &member.name).collect();
        let names: Vec<_> = workflows.iter().map(|workflow| &workflow.name).collect();
        let member_ids = members.iter().map(|member| member.id.clone()).collect();
        Self {
            what,
            member_ids,
            workflow_ids: workflows.iter().map(|workflow| workflow.id.clone()).collect(),
            missing_routes: vec![],
            incoming: json!({"isRecipe": is_recipe, "members": member_names, "workflows": names}),
        }
    }

    pub fn of_recipe(recipe: &Recipe, what: String) -> Self {
        Self::new(&recipe.agents, std::slice::from_ref(&recipe.squad), true, what)
    }

    /// Says what making the library `after` would do, and does it if the call has an expected revision.
    pub fn preview_or_apply(self, kernel: &mut Kernel, call: &Call, after: Library) -> Result<Outcome> {
        after.ensure_whole()?;
        let before = library::load(kernel)?;
        let (old_members, new_members) = (before.members_by_id(), after.members_by_id());
        let agents: Vec<_> = self.member_ids.iter().filter(|id| old_members.contains_key(id.as_str())).collect();
        let squads: Vec<_> = self.workflow_ids.iter().filter(|id| before.workflow_by_id(id).is_some()).collect();
        let affected: Vec<_> = after
            .changed_since(&before)
            .iter()
            .map(|workflow| workflow.id.clone())
            .filter(|id| !self.workflow_ids.contains(id))
            .collect();
        let gone: Vec<_> = before
            .workflows
            .iter()
            .map(|workflow| workflow.id.as_str())
            .filter(|id| after.workflow_by_id(id).is_none())
            .collect();
        let members_gone = old_members.keys().filter(|id| !new_members.contains_key(*id)).count();
        let mut deletions = modes::count_selections(kernel, &gone)?;
        (deletions["agents"], deletions["squads"]) = (members_gone.into(), gone.len().into());
        deletions["squadVersions"] =
            gone.iter().filter_map(|id| before.versions.get(*id)).map(ExactSizeIterator::len).sum::<usize>().into();

        let sizes = |members: usize, workflows: usize| {
            format!("{} and {}", count(members as u64, "member"), count(workflows as u64, "workflow"))
        };
        let mut lines = vec![format!("{}: {}.", self.what, sizes(self.member_ids.len(), self.workflow_ids.len()))];
        lines.extend(
            (agents.len() + squads.len() > 0).then(|| format!("Overwrites {}.", sizes(agents.len(), squads.len()))),
        );
        lines.extend(
            (!affected.is_empty()).then(|| format!("Also changes, through shared members: {}.", affected.join(", "))),
        );
        lines.extend((members_gone + gone.len() > 0).then(|| format!("Deletes {}.", sizes(members_gone, gone.len()))));
        let missing: Vec<_> = self
            .missing_routes
            .iter()
            .map(|route| {
                format!("{} of {} ({}/{})", route["kind"], route["agentId"], route["provider"], route["model"])
                    .replace('"', "")
            })
            .collect();
        let missing = (!missing.is_empty()).then(|| {
            format!(
                "These routes name no configured provider: {}. Configure them, or for a recipe give routeRemap.",
                missing.join("; ")
            )
        });
        let mut json = json!({
            "applied": false, "definitionRevision": before.revision, "workflowIds": self.workflow_ids,
            "conflicts": {"agents": agents, "squads": squads}, "affectedSquads": affected,
            "missingRoutes": self.missing_routes, "deletions": deletions, "incoming": self.incoming,
        });
        match (call.args.maybe_int(&EXPECTED_REVISION), missing) {
            (None, missing) => lines.push(missing.unwrap_or(format!(
                "Nothing has changed yet. To apply this, add --expected-revision {}",
                before.revision
            ))),
            (Some(_), Some(missing)) => refuse!(InvalidImport, "{missing}"),
            (Some(expected), None) => {
                before.ensure_revision(expected)?;
                let only = if let [id] = &self.workflow_ids[..] { Some(id.as_str()) } else { None };
                modes::drop_selections(kernel, &gone)?;
                (json["applied"], json["definitionRevision"]) =
                    (true.into(), after.save(kernel, only)?.revision.into());
                lines.push("Done.".into());
            }
        }
        done(Plain { json, text: lines.join("\n") })
    }
}
