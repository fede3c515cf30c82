//! Sessions, and the tree of exchanges and summaries in each. Their text lies on the shelf.

mod edit;
mod merge;
mod outline;

use super::HOSTS;
use super::index::shelf::{self, Label};
use super::rows::{self, hash};
use crate::api::error::{Result, error, refuse};
use crate::api::lookup::{Named, pick};
use crate::api::paging::preview;
use crate::api::view::word;
use crate::kernel::store::{Store, decode};
use crate::wit::history::{NodeKind, SourceHost};
use crate::wit::storage::Range;
pub use edit::Editor;
pub use merge::{merge, withdraw};
use serde::{Deserialize, Serialize};
use std::rc::Rc;

const TOTALS_KEY: &str = "history/totals";
/// The local id of a session's own node.
pub const ROOT: &str = "";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Totals {
    /// Sessions are numbered from 0, the emptied ones included.
    pub numbered: u32,
    pub exchanges: u32,
    /// Summaries yet to be written, of pbot's own sessions.
    pub pending: u32,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub number: u32,
    pub host: SourceHost,
    /// Of its own node. Any other node's id is this, a colon and its local id.
    pub id: String,
    /// Its id in its own host.
    pub session_id: String,
    pub name: String,
    /// `name` was given by its host, rather than taken from its first exchange.
    titled: bool,
    pub from: i64,
    pub to: i64,
    /// Without the forgotten ones. A session that has none is not shown.
    pub exchanges: u32,
    pub pending: u32,
    /// Where its originals are, in words for people.
    pub originals: Vec<String>,
    /// No exchange that began by this time may come back.
    forgotten_until: Option<i64>,
    /// Nodes are spread over this many rows by the hash of their ids, so that one is quick to find.
    shards: u32,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Node {
    /// Local to its session: the level, a colon and the last entry's id.
    pub id: String,
    /// -1 for the session, 0 for an exchange, and 1 or more for a summary.
    pub level: i32,
    pub entry_ids: Vec<String>,
    pub from: i64,
    pub to: i64,
    pub completed: bool,
    pub parents: Vec<String>,
    pub children: Vec<String>,
    /// Of its text on the shelf.
    pub serial: Option<u32>,
    /// It has no text, and stays only to hold its place and keep the text from coming back.
    pub forgotten: bool,
    /// Of the children that a summary stands for.
    pub basis: u64,
    /// A model was asked for this summary, and gave none.
    pub declined: bool,
    digest: u64,
    /// When it joined its session, as a count.
    order: u32,
    place: Place,
    /// The hash of the path of the watched file that it comes and goes with.
    mirrors: Option<u64>,
}

/// Where an exchange stands in its branch.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Place {
    /// Its source gives the whole hierarchy instead.
    #[default]
    Unknown,
    First,
    After(String),
    /// After the latest that is already stored.
    Last,
}

impl Named for Session {
    fn id(&self) -> &str {
        &self.id
    }

    fn name(&self) -> &str {
        &self.name
    }
}

impl Node {
    pub fn kind(&self) -> NodeKind {
        match self.level {
            ..0 => NodeKind::Session,
            0 => NodeKind::Exchange,
            1.. => NodeKind::Summary,
        }
    }

    pub fn is_pending(&self) -> bool {
        self.level > 0 && self.serial.is_none() && !self.forgotten
    }
}

fn session_key(number: u32) -> String {
    format!("history/session/{number:010}")
}

fn native_key(host: SourceHost, session_id: &str) -> String {
    format!("history/native/{}/{session_id}", word(host))
}

fn id_key(host: SourceHost, id: &str) -> String {
    format!("history/id/{}/{id}", word(host))
}

pub fn totals(store: &Store) -> Result<Rc<Totals>> {
    store.get_or_default(TOTALS_KEY)
}

pub fn session(store: &Store, number: u32) -> Result<Rc<Session>> {
    store.require(&session_key(number))
}

/// The sessions with these numbers that have anything to show.
pub fn sessions(store: &Store, numbers: std::ops::Range<u32>) -> Result<Vec<Session>> {
    let (start, end) = (session_key(numbers.start), session_key(numbers.end));
    let rows = store.scan(Range { start, end, limit: numbers.len() as u32, descending: false })?;
    let mut sessions = rows.iter().map(|row| decode(&row.key, &row.value)).collect::<Result<Vec<Session>>>()?;
    sessions.retain(|session| session.exchanges > 0);
    Ok(sessions)
}

/// Those of one host, or of all.
pub fn all_sessions(store: &Store, host: Option<SourceHost>) -> Result<Vec<Session>> {
    let mut all = sessions(store, 0..totals(store)?.numbered)?;
    all.retain(|session| host.is_none_or(|host| host == session.host));
    Ok(all)
}

fn numbers(store: &Store, host: Option<SourceHost>, key: impl Fn(SourceHost) -> String) -> Result<Vec<u32>> {
    let hosts = HOSTS.into_iter().filter(|candidate| host.is_none_or(|host| host == *candidate));
    hosts.filter_map(|host| store.get(&key(host)).map(|number| number.map(|number| *number)).transpose()).collect()
}

/// The numbers of the sessions that their hosts know by this id.
pub fn native(store: &Store, host: Option<SourceHost>, session_id: &str) -> Result<Vec<u32>> {
    numbers(store, host, |host| native_key(host, session_id))
}

/// A node by its id, or a session by its id in its host, its name or a prefix of its id.
pub fn find(store: &Store, host: Option<SourceHost>, wanted: &str) -> Result<(Rc<Session>, Node)> {
    let (record, local) = wanted.split_once(':').unwrap_or((wanted, ROOT));
    let mut places: Vec<_> =
        numbers(store, host, |host| id_key(host, record))?.into_iter().map(|n| (n, local)).collect();
    if places.is_empty() {
        places.extend(native(store, host, wanted)?.into_iter().map(|number| (number, ROOT)));
    }
    if places.is_empty() {
        let all = all_sessions(store, host)?.into_iter().map(Rc::new).collect();
        places.push((pick("id", "history node or session", wanted, all)?.number, ROOT));
    }
    let mut found = vec![];
    for (number, local) in places {
        let session = session(store, number)?;
        found.extend(session.node(store, local)?.filter(|node| !node.forgotten).map(|node| (session, node)));
    }
    if found.len() > 1 {
        let hosts: Vec<_> = found.iter().map(|(session, _)| word(session.host)).collect();
        refuse!(Ambiguous, "id: {wanted:?} is in more than one host; set host to {}", hosts.join(" or "));
    }
    found
        .pop()
        .ok_or_else(|| error!(NotFound, "id: no history node {:?}; use an id that search gave", preview(wanted, 128)))
}

impl Session {
    pub fn full_id(&self, local: &str) -> String {
        if local == ROOT { self.id.clone() } else { format!("{}:{local}", self.id) }
    }

    pub fn label(&self, from: i64, to: i64) -> Label {
        Label { from, to, session: self.number, host: self.host }
    }

    fn shard_of(&self, local: &str) -> u32 {
        (hash(local.as_bytes()) % u64::from(self.shards.max(1))) as u32
    }

    fn shard_key(&self, shard: u32) -> String {
        format!("history/nodes/{:010}/{shard}", self.number)
    }

    fn shard(&self, store: &Store, shard: u32) -> Result<Vec<Node>> {
        let key = self.shard_key(shard);
        rows::take(&key, &mut &store.require_bytes(&key)?[..])
    }

    pub fn node(&self, store: &Store, local: &str) -> Result<Option<Node>> {
        Ok(self.shard(store, self.shard_of(local))?.into_iter().find(|node| node.id == local))
    }

    /// A node that another refers to.
    pub fn linked(&self, store: &Store, local: &str) -> Result<Node> {
        self.node(store, local)?.ok_or_else(|| rows::damaged(&self.full_id(local)))
    }

    /// In the order that they joined, the forgotten ones included.
    pub fn nodes(&self, store: &Store) -> Result<Vec<Node>> {
        let mut nodes = vec![];
        for shard in 0..self.shards {
            nodes.extend(self.shard(store, shard)?);
        }
        nodes.sort_by_key(|node| node.order);
        Ok(nodes)
    }

    /// Empty for a summary that is yet to be written.
    pub fn text(&self, store: &Store, node: &Node) -> Result<String> {
        match node.serial {
            Some(serial) => shelf::read(store, serial),
            None if node.id == ROOT => Ok(self.name.clone()),
            None => Ok(String::new()),
        }
    }
}
