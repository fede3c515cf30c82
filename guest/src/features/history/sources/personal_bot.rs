//! Personal Bot's archives: one JSON file for each session, with its hierarchy and summaries.

use super::json::{Content, Time};
use super::{Draft, Exchange, Group, Outline, check_id};
use crate::api::paging::preview;
use crate::features::history::archive::Place;
use crate::wit::history::{NodeKind, SourceHost};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Archive {
    id: String,
    session_id: String,
    name: Content,
    nodes: Vec<Node>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Node {
    id: String,
    kind: NodeKind,
    level: i32,
    entry_ids: Vec<String>,
    text: Content,
    from: Time,
    to: Time,
    ready: bool,
    completed: bool,
    parents: Vec<String>,
    children: Vec<String>,
}

pub fn read(path: &str, text: &str) -> Result<Draft, String> {
    let invalid = |why: String| format!("it is not a valid Personal Bot archive ({})", preview(&why, 200));
    let archive: Archive = serde_json::from_str(text).map_err(|cause| invalid(cause.to_string()))?;
    // The folder tells the host. Elsewhere the id does, since only dsh's have a prefix.
    let is_dsh = path.contains("/.dsh/pbot/") || (archive.id.starts_with("dsh-") && !path.contains("/.pi/pbot/"));
    check(&archive, is_dsh).map_err(invalid)?;
    let prefix = format!("{}:", archive.id);
    let local = |id: &String| id.strip_prefix(&prefix).unwrap_or(id).to_owned();
    let mut draft = Draft::new(if is_dsh { SourceHost::Dsh } else { SourceHost::Pi }, archive.session_id, path.into());
    let mut outline = Outline { groups: vec![], roots: vec![] };
    for Node { id, kind, level, entry_ids, text, from, to, ready, completed, children, .. } in archive.nodes {
        let (id, text, children) = (local(&id), text.text, children.iter().map(local).collect());
        match kind {
            NodeKind::Session => outline.roots = children,
            NodeKind::Summary => outline.groups.push(Group { id, level, children, text: ready.then_some(text) }),
            NodeKind::Exchange => {
                let (from, to) = (from.0.min(to.0), to.0);
                draft.exchanges.push(Exchange { id, entry_ids, from, to, completed, text, place: Place::Unknown });
            }
        }
    }
    Ok(Draft { id: Some(archive.id), title: Some(archive.name.text), outline: Some(outline), ..draft })
}

fn check(archive: &Archive, is_dsh: bool) -> Result<(), String> {
    if archive.id.is_empty() || archive.id.contains(':') || (is_dsh && !archive.id.starts_with("dsh-")) {
        return Err(format!("{:?} is not an archive id of its host", archive.id));
    }
    let levels: FxHashMap<_, _> = archive.nodes.iter().map(|node| (&node.id, node.level)).collect();
    if levels.get(&archive.id) != Some(&-1) {
        return Err("it has no node for the session itself".into());
    }
    let (prefix, mut seen) = (format!("{}:", archive.id), FxHashSet::from_iter([""]));
    for Node { id, kind, level, parents, children, .. } in &archive.nodes {
        check_id(id)?;
        if !seen.insert(id.strip_prefix(&prefix).unwrap_or(id)) {
            return Err(format!("the node id {id:?} is empty or occurs twice"));
        }
        if let Some(missing) = parents.iter().chain(children).find(|link| !levels.contains_key(link)) {
            return Err(format!("node {id} links to {missing}, which is missing"));
        }
        let is_sound = match kind {
            NodeKind::Session => *id == archive.id,
            NodeKind::Exchange => *level == 0,
            NodeKind::Summary => {
                !children.is_empty() && children.iter().all(|child| (0..*level).contains(&levels[child]))
            }
        };
        if !is_sound {
            return Err(format!("node {id} has a level or children that do not fit its kind"));
        }
    }
    Ok(())
}
