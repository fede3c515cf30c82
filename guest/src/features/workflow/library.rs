//! The user's library of members, workflows and their versions, shared by all workspaces.
//!
//! The definitions are one row, so that a reader never sees half of another workspace's change.

use super::definition::{Member, Recipe, Workflow};
use super::files::{MAX_MEMBERS, MAX_WORKFLOWS};
use crate::api::error::{Error, ErrorCode, Result, refuse};
use crate::api::lookup::pick;
use crate::kernel::Kernel;
use crate::kernel::text::sha256_hex;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::rc::Rc;

const KEY: &str = "workflow-library";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Library {
    pub revision: u32,
    pub members: Vec<Rc<Member>>,
    pub workflows: Vec<Rc<Workflow>>,
    /// The numbers of each workflow's stored versions.
    pub versions: BTreeMap<String, Range<u32>>,
    pub retention: Retention,
}

/// Zero keeps everything.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Retention {
    pub max_runs: u32,
    pub max_age_days: u32,
    pub max_versions: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Version {
    pub created_at: u64,
    pub recipe: Recipe,
}

fn version_key(workflow_id: &str, number: u32) -> String {
    format!("workflow-version/{}/{number:010}", sha256_hex(workflow_id.as_bytes()))
}

pub fn load(kernel: &mut Kernel) -> Result<Rc<Library>> {
    kernel.library()?.get_or_default(KEY)
}

pub fn version(kernel: &mut Kernel, workflow_id: &str, number: u32) -> Result<Rc<Version>> {
    kernel.library()?.require(&version_key(workflow_id, number))
}

/// Replaces the items that have the same ids, and adds the others.
pub fn merge<T: crate::api::lookup::Named>(items: &mut Vec<Rc<T>>, incoming: impl IntoIterator<Item = T>) {
    let places: HashMap<String, usize> =
        items.iter().enumerate().map(|(index, item)| (item.id().into(), index)).collect();
    for item in incoming {
        match places.get(item.id()) {
            Some(index) => items[*index] = Rc::new(item),
            None => items.push(Rc::new(item)),
        }
    }
}

impl Library {
    pub fn workflow(&self, wanted: &str) -> Result<Rc<Workflow>> {
        pick("workflowId", "workflow", wanted, self.workflows.clone()).map_err(missing_as(ErrorCode::SquadNotFound))
    }

    pub fn member(&self, wanted: &str) -> Result<Rc<Member>> {
        pick("memberId", "member", wanted, self.members.clone()).map_err(missing_as(ErrorCode::AgentNotFound))
    }

    pub fn workflow_by_id(&self, id: &str) -> Option<&Rc<Workflow>> {
        self.workflows.iter().find(|workflow| workflow.id == id)
    }

    pub fn members_by_id(&self) -> HashMap<&str, &Rc<Member>> {
        self.members.iter().map(|member| (member.id.as_str(), member)).collect()
    }

    pub fn recipe(&self, workflow: &Workflow) -> Result<Recipe> {
        recipe_from(&self.members_by_id(), workflow)
    }

    /// The workflows that differ from those in `before`, themselves or in a member.
    pub fn changed_since(&self, before: &Self) -> Vec<Rc<Workflow>> {
        let (old, new) = (before.members_by_id(), self.members_by_id());
        let has_changed = |workflow: &&Rc<Workflow>| {
            before.workflow_by_id(&workflow.id) != Some(workflow)
                || workflow.members.iter().any(|id| old.get(id.as_str()) != new.get(id.as_str()))
        };
        self.workflows.iter().filter(has_changed).cloned().collect()
    }

    pub fn ensure_whole(&self) -> Result<()> {
        if self.members.len() > MAX_MEMBERS || self.workflows.len() > MAX_WORKFLOWS {
            refuse!(LimitReached, "the library may hold {MAX_MEMBERS} members and {MAX_WORKFLOWS} workflows");
        }
        let members = self.members_by_id();
        self.workflows.iter().try_for_each(|workflow| {
            workflow.members.iter().try_for_each(|id| member_of(&members, workflow, id).map(drop))
        })
    }

    pub fn ensure_revision(&self, expected: u32) -> Result<()> {
        if expected != self.revision {
            refuse!(
                Conflict,
                "the definitions have changed since that preview (revision {expected}, now {}); preview again",
                self.revision
            );
        }
        Ok(())
    }

    /// Stores this in place of the library. Each workflow that changed gets a version, as does `saved`.
    pub fn save(mut self, kernel: &mut Kernel, saved: Option<&str>) -> Result<Rc<Self>> {
        self.ensure_whole()?;
        let (before, now) = (load(kernel)?, kernel.now);
        let mut changed = self.changed_since(&before);
        changed.extend(
            saved
                .filter(|id| changed.iter().all(|workflow| workflow.id != *id))
                .and_then(|id| self.workflow_by_id(id))
                .cloned(),
        );
        let members = self.members_by_id();
        let recipes = changed.iter().map(|workflow| recipe_from(&members, workflow)).collect::<Result<Vec<_>>>()?;
        let store = kernel.library()?;
        for recipe in recipes {
            let numbers = self.versions.entry(recipe.squad.id.clone()).or_insert(1..1);
            store.put(version_key(&recipe.squad.id, numbers.end), Version { created_at: now, recipe });
            numbers.end += 1;
        }
        self.versions.retain(|id, numbers| {
            let exists = self.workflows.iter().any(|workflow| workflow.id == *id);
            let kept = match self.retention.max_versions {
                _ if !exists => 0,
                0 => u32::MAX,
                most => most,
            };
            let first_kept = numbers.end.saturating_sub(kept).max(numbers.start);
            (numbers.start..first_kept).for_each(|number| store.delete(version_key(id, number)));
            numbers.start = first_kept;
            exists
        });
        self.revision = before.revision + 1;
        Ok(store.put(KEY.into(), self))
    }
}

fn missing_as(code: ErrorCode) -> impl Fn(Error) -> Error {
    move |error| if error.code == ErrorCode::NotFound { Error { code, ..error } } else { error }
}

fn member_of<'a>(members: &HashMap<&str, &'a Rc<Member>>, workflow: &Workflow, id: &str) -> Result<&'a Member> {
    match members.get(id) {
        Some(member) => Ok(member),
        None => refuse!(
            InvalidMembers,
            "the workflow {} names the member {id:?}, and there is none with that id",
            workflow.name
        ),
    }
}

fn recipe_from(members: &HashMap<&str, &Rc<Member>>, workflow: &Workflow) -> Result<Recipe> {
    let agents = workflow.members.iter().map(|id| member_of(members, workflow, id).cloned()).collect::<Result<_>>()?;
    Ok(Recipe { squad: workflow.clone(), agents })
}
