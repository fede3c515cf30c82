//! Where exchanges come from. Each source gives a [`Draft`] of one session.

mod dsh;
pub mod file;
mod json;
pub mod own;
mod personal_bot;
mod pi;

use super::archive::Place;
use crate::api::paging::preview;
use crate::wit::history::{EntryRole, SourceHost};

const MAX_ID_BYTES: usize = 500;

pub struct Draft {
    pub host: SourceHost,
    pub session_id: String,
    /// The id that Personal Bot gave it.
    pub id: Option<String>,
    pub title: Option<String>,
    /// Where this came from, in words for people.
    pub original: String,
    pub exchanges: Vec<Exchange>,
    /// Given by a source that has its own hierarchy.
    pub outline: Option<Outline>,
}

pub struct Exchange {
    pub id: String,
    pub entry_ids: Vec<String>,
    pub from: i64,
    pub to: i64,
    pub completed: bool,
    pub text: String,
    pub place: Place,
}

pub struct Outline {
    pub groups: Vec<Group>,
    pub roots: Vec<String>,
}

/// A summary, and what it is of.
pub struct Group {
    pub id: String,
    pub level: i32,
    pub children: Vec<String>,
    pub text: Option<String>,
}

/// One message of a conversation.
pub struct Entry {
    pub id: String,
    pub role: EntryRole,
    pub text: String,
    pub time: i64,
}

impl Draft {
    pub fn new(host: SourceHost, session_id: String, original: String) -> Self {
        Self { host, session_id, id: None, title: None, original, exchanges: vec![], outline: None }
    }

    /// The place of the next exchange of a branch that these exchanges begin.
    pub fn next_place(&self) -> Place {
        self.exchanges.last().map_or(Place::First, |last| Place::After(last.id.clone()))
    }
}

impl Exchange {
    /// From a turn's inputs and then its answer, if any. A turn without input is no exchange.
    pub fn new<'a>(entries: impl IntoIterator<Item = &'a Entry>, ended_normally: bool, place: Place) -> Option<Self> {
        let is_said = |entry: &&Entry| entry.role != EntryRole::Assistant || !entry.text.trim().is_empty();
        let entries: Vec<_> = entries.into_iter().filter(is_said).collect();
        let last = entries.last().filter(|_| entries[0].role != EntryRole::Assistant)?;
        let parts = entries.iter().flat_map(|entry| ["\n\n", label(entry.role), &entry.text]);
        Some(Self {
            id: format!("0:{}", last.id),
            entry_ids: entries.iter().map(|entry| entry.id.clone()).collect(),
            from: entries.iter().map(|entry| entry.time).min()?,
            to: entries.iter().map(|entry| entry.time).max()?,
            completed: ended_normally && last.role == EntryRole::Assistant,
            text: parts.skip(1).collect::<Vec<_>>().concat(),
            place,
        })
    }
}

/// Refuses an id from a file that nobody could give back to `history read`.
fn check_id(id: &str) -> Result<(), String> {
    if id.len() > MAX_ID_BYTES || id.contains(char::is_control) || id.trim() != id {
        return Err(format!("the id {:?} is not one line of at most {MAX_ID_BYTES} bytes", preview(id, 64)));
    }
    Ok(())
}

/// Personal Bot's labels, so that one query finds the same in every archive.
fn label(role: EntryRole) -> &'static str {
    match role {
        EntryRole::User => "用户：\n",
        EntryRole::Delegated => "协调者要求：\n",
        EntryRole::Assistant => "助手：\n",
    }
}

fn attachment_mark(is_image: bool, name: Option<&str>) -> String {
    let kind = if is_image { "图片" } else { "附件" };
    name.map_or_else(|| format!("[{kind}]"), |name| format!("[{kind} {name}]"))
}
