//! Recipes and definition backups, as the DSH Agent Team GUI reads and writes them.

use super::check::{Checker, Limits, Rule, TIME, all_distinct};
use super::definition::{Member, Recipe, Workflow};
use crate::api::error::{ErrorCode, Result, error, refuse};
use crate::kernel::Kernel;
use crate::kernel::attachment::{absolute, decode_text};
use serde_json::{Value, json};

const RECIPE: &str = "agent-team-gui/recipe";
const BACKUP: &str = "agent-team-gui/definitions";
const MAX_RECIPE_BYTES: usize = 4 << 20;
const MAX_BACKUP_BYTES: usize = 16 << 20;
/// The limits above count compact JSON, and a file may be indented.
const MAX_FILE_BYTES: u32 = 32 << 20;
const MAX_RECIPE_MEMBERS: usize = 256;
pub const MAX_MEMBERS: usize = 2000;
pub const MAX_WORKFLOWS: usize = 1000;
const MAX_REFERENCES: usize = 50_000;

pub enum Document {
    Recipe(Box<Recipe>),
    Backup { members: Vec<Member>, workflows: Vec<Workflow> },
}

/// A relative path is under the workspace root.
pub fn read(kernel: &Kernel, path: &str) -> Result<Value> {
    if path.contains("://") {
        refuse!(InvalidImport, "file must be a local path; pbot never fetches a URL");
    }
    let bytes = kernel.host.fs_read(&absolute(&kernel.options.workspace_root, path), 0, MAX_FILE_BYTES)?.bytes;
    if bytes.len() == MAX_FILE_BYTES as usize {
        refuse!(LimitReached, "{path} is over 32 MiB");
    }
    let text = decode_text(&bytes).ok_or_else(|| error!(InvalidImport, "{path} is not UTF-8 text"))?;
    serde_json::from_str(&text).map_err(|cause| error!(InvalidImport, "{path} is not valid JSON: {cause}"))
}

/// `what` names the document in errors.
pub fn parse(mut document: Value, what: &str) -> Result<Document> {
    const HEAD: [(&str, Rule); 3] = [("format", Rule::Nested), ("version", Rule::Nested), ("agents", Rule::Nested)];
    let (is_recipe, limits) = match (document["format"].as_str(), document["version"].as_f64()) {
        (Some(RECIPE), Some(1.0)) => (true, Limits::Lenient),
        (Some(BACKUP), Some(1.0)) => (false, Limits::Lenient),
        (Some(BACKUP), Some(2.0)) => (false, Limits::Strict),
        _ => refuse!(InvalidImport, "{what}: format and version must be {RECIPE} 1, or {BACKUP} 1 or 2"),
    };
    let (max_bytes, max_members) =
        if is_recipe { (MAX_RECIPE_BYTES, MAX_RECIPE_MEMBERS) } else { (MAX_BACKUP_BYTES, MAX_MEMBERS) };
    if document.to_string().len() > max_bytes {
        refuse!(LimitReached, "{what} is over {} MiB as compact JSON", max_bytes >> 20);
    }
    let mut checker = Checker::new(limits);
    let envelope = match is_recipe {
        true => Rule::Object(&[HEAD[0], HEAD[1], HEAD[2], ("exportedAt", TIME), ("squad", Rule::Nested)], &[]),
        false => Rule::Object(&[HEAD[0], HEAD[1], HEAD[2], ("squads", Rule::Nested)], &[("exportedAt", TIME)]),
    };
    checker.check("", envelope, &mut document);
    let agents = items(&mut checker, &mut document, "agents", max_members);
    let ids: Vec<String> = agents.iter().filter_map(|(_, agent)| agent["id"].as_str().map(String::from)).collect();
    checker.require(all_distinct(&ids), "agents", "two have the same id");
    let members: Vec<_> = agents.into_iter().filter_map(|(path, agent)| checker.member(&path, agent)).collect();
    let squads = match is_recipe {
        true => document.get_mut("squad").map(|squad| ("squad".to_owned(), squad.take())).into_iter().collect(),
        false => items(&mut checker, &mut document, "squads", MAX_WORKFLOWS),
    };
    let mut workflows: Vec<_> = squads.into_iter().filter_map(|(path, squad)| checker.workflow(&path, squad)).collect();
    checker.require(all_distinct(workflows.iter().map(|workflow| &workflow.id)), "squads", "two have the same id");
    let references: usize = workflows.iter().map(|workflow| workflow.members.len()).sum();
    checker.require(
        references <= MAX_REFERENCES,
        "squads",
        format!("may refer to members {MAX_REFERENCES} times in all"),
    );
    let squad = if is_recipe { workflows.pop() } else { None };
    if let Some(squad) = &squad {
        let is_exact = squad.members.len() == ids.len() && ids.iter().all(|id| squad.uses(id));
        checker.require(is_exact, "agents", "must be exactly those that squad.members names");
    }
    checker.finish(ErrorCode::InvalidImport, what)?;
    Ok(match squad {
        Some(squad) => Document::Recipe(Box::new(Recipe { squad, agents: members })),
        None => Document::Backup { members, workflows },
    })
}

/// A list's items with their paths.
fn items(checker: &mut Checker, document: &mut Value, name: &str, most: usize) -> Vec<(String, Value)> {
    match document.get_mut(name).map(Value::take) {
        Some(Value::Array(items)) if items.len() <= most => {
            (0..).map(|index| format!("{name}[{index}]")).zip(items).collect()
        }
        other => {
            checker.require(other.is_none(), name, format!("must be a list of at most {most}"));
            vec![]
        }
    }
}

pub fn recipe(recipe: &Recipe, now: u64) -> Value {
    json!({"format": RECIPE, "version": 1, "exportedAt": now, "squad": recipe.squad, "agents": recipe.agents})
}

/// Version 2, unless a definition passes its tighter limits.
pub fn backup(members: Value, workflows: Value, now: u64) -> Result<Value> {
    let mut document =
        json!({"format": BACKUP, "version": 2, "exportedAt": now, "agents": members, "squads": workflows});
    if parse(document.clone(), "the backup").is_err() {
        document["version"] = 1.into();
        parse(document.clone(), "the library, as one backup,")?;
    }
    Ok(document)
}
