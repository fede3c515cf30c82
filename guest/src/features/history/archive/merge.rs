//! Taking what a source says of a session into the archive. Doing it twice changes nothing, an
//! older copy never replaces a newer one, and what was forgotten stays so.

use super::{Editor, Place, ROOT, outline};
use crate::api::error::Result;
use crate::features::history::rows::hash;
use crate::features::history::sources::{Draft, Exchange};
use crate::kernel::store::Store;
use rustc_hash::{FxHashMap, FxHashSet};

pub struct Merged {
    /// Absent for a session with no exchange, which is not archived.
    pub number: Option<u32>,
    /// Exchanges that were new or had changed.
    pub added: u32,
}

/// `watched` is the path of the file that `draft` mirrors, if it was not imported for good.
pub fn merge(store: &mut Store, draft: Draft, watched: Option<&str>) -> Result<Merged> {
    if draft.exchanges.is_empty() {
        return Ok(Merged { number: None, added: 0 });
    }
    let mut editor = Editor::open_native(store, draft.host, &draft.session_id, draft.id.as_deref())?;
    let mirrors = watched.map(|path| hash(path.as_bytes()));
    let given: FxHashSet<_> = draft.exchanges.iter().map(|exchange| &exchange.id[..]).collect();
    let others = editor.ids(|node| node.level == 0 && !given.contains(&node.id[..]));
    let mut latest = editor.ids(|node| node.level == 0).pop();
    // A turn that was archived while under way has another id once it ends, and the same first entry.
    let mut by_opening = FxHashMap::default();
    for id in others {
        match &editor.nodes[&id] {
            node if mirrors.is_some() && node.mirrors == mirrors && !node.forgotten => drop(editor.remove(&id)),
            node => by_opening.extend(node.entry_ids.first().map(|opening| (opening.clone(), id))),
        }
    }
    let (mut added, mut is_stale) = (0, false);
    for mut exchange in draft.exchanges {
        let rival = exchange.entry_ids.first().and_then(|opening| by_opening.get(opening));
        let known = editor.get(&exchange.id).or_else(|| editor.get(rival?));
        let is_same = known.is_some_and(|node| node.id == exchange.id);
        if known.is_some_and(|node| {
            (node.to, node.completed) > (exchange.to, exchange.completed) && (is_same || !exchange.completed)
        }) {
            is_stale = true;
            continue;
        }
        if let Some(id) = known.filter(|node| !is_same && !node.completed).map(|node| node.id.clone()) {
            succeed(&mut editor, &id, &exchange.id);
        }
        if editor.get(&exchange.id).is_none() {
            if exchange.place == Place::Last {
                exchange.place = latest.map_or(Place::First, Place::After);
            }
            editor.entry(&exchange.id).mirrors = mirrors;
            latest = Some(exchange.id.clone());
        } else if latest.as_ref().is_some_and(|id| editor.get(id).is_none()) {
            latest = Some(exchange.id.clone());
        }
        added += u32::from(take_in(&mut editor, exchange, mirrors.is_some()));
    }
    let outline = draft.outline.unwrap_or_else(|| outline::of(&editor));
    for group in outline.groups {
        editor.offered.extend(group.text.filter(|_| !is_stale).map(|text| (group.id.clone(), text)));
        let node = editor.entry(&group.id);
        (node.level, node.children) = (group.level, group.children);
    }
    editor.entry(ROOT).children = outline.roots;
    editor.title = draft.title.filter(|_| !is_stale);
    if !editor.session.originals.contains(&draft.original) {
        editor.session.originals.push(draft.original);
    }
    let number = Some(editor.session.number);
    editor.save(store).map(|_| Merged { number, added })
}

/// Puts a turn's later state in the place of its earlier one.
fn succeed(editor: &mut Editor, earlier: &str, later: &str) {
    let Some(mut node) = editor.remove(earlier) else { return };
    node.id = later.into();
    editor.nodes.insert(later.into(), node);
    let followers = editor.nodes.values_mut().filter(|node| matches!(&node.place, Place::After(id) if id == earlier));
    followers.for_each(|node| node.place = Place::After(later.into()));
}

/// Says whether its text is new.
fn take_in(editor: &mut Editor, exchange: Exchange, is_mirrored: bool) -> bool {
    let Exchange { id, entry_ids, from, to, completed, text, place } = exchange;
    let forgotten_until = editor.session.forgotten_until;
    // The shelf keeps a text's span beside it.
    if editor.get(&id).is_some_and(|node| (node.from, node.to) != (from, to)) {
        editor.clear_text(&id);
    }
    let node = editor.entry(&id);
    (node.level, node.entry_ids, node.from, node.to, node.completed) = (0, entry_ids, from, to, completed);
    node.mirrors = node.mirrors.filter(|_| is_mirrored);
    node.forgotten |= forgotten_until.is_some_and(|until| from <= until);
    if matches!(place, Place::First | Place::After(_)) {
        node.place = place;
    }
    !node.forgotten && editor.set_text(&id, text)
}

/// Removes what a session had only from a watched file, which is gone.
pub fn withdraw(store: &mut Store, number: u32, path: &str) -> Result<()> {
    let mut editor = Editor::open(store, number)?;
    for id in editor.ids(|node| node.mirrors == Some(hash(path.as_bytes())) && !node.forgotten) {
        editor.remove(&id);
    }
    editor.session.originals.retain(|original| original != path);
    editor.save(store).map(drop)
}
