//! Changing a session. Whatever follows from its exchanges is worked out again when it is saved.

use super::{Node, ROOT, Session, TOTALS_KEY, Totals, id_key, native_key, session_key};
use crate::api::error::Result;
use crate::api::paging::head;
use crate::api::view::word;
use crate::features::history::index::shelf::Shelf;
use crate::features::history::rows::{self, hash};
use crate::features::history::view::collapsed;
use crate::kernel::store::Store;
use crate::wit::history::SourceHost;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::rc::Rc;

const NODES_PER_SHARD: usize = 24;
const NAME_LENGTH: usize = 80;
const MAX_TITLE_LENGTH: usize = 256;

pub struct Editor {
    pub session: Session,
    pub(super) nodes: FxHashMap<String, Node>,
    /// Summaries as a source has them, by id. None is taken that covers a forgotten exchange.
    pub(super) offered: FxHashMap<String, String>,
    pub(super) title: Option<String>,
    stored: Option<Rc<Session>>,
    next_order: u32,
    new_texts: FxHashMap<String, String>,
    dropped: BTreeSet<u32>,
}

impl Editor {
    pub fn open(store: &Store, number: u32) -> Result<Self> {
        let stored = super::session(store, number)?;
        let nodes = stored.nodes(store)?;
        let mut editor = Self::of(Session::clone(&stored));
        editor.next_order = nodes.last().map_or(0, |node| node.order + 1);
        editor.nodes = nodes.into_iter().map(|node| (node.id.clone(), node)).collect();
        Ok(Self { stored: Some(stored), ..editor })
    }

    /// Opens a session, or begins it. `id` is the one that Personal Bot gave it, if any did.
    pub(super) fn open_native(store: &mut Store, host: SourceHost, session_id: &str, id: Option<&str>) -> Result<Self> {
        let is_free = |store: &Store, id: &str| Ok(store.get::<u32>(&id_key(host, id))?.is_none());
        let id = match id {
            Some(id) if (is_free(store, id) as Result<bool>)? => Some(id),
            _ => None,
        };
        let editor = match super::native(store, Some(host), session_id)?[..] {
            [number] => Self::open(store, number)?,
            _ => {
                let derived = || format!("{}-{:012x}", word(host), hash(session_id.as_bytes()) >> 16);
                let number = super::totals(store)?.numbered;
                store.upsert(TOTALS_KEY, |totals: &mut Totals| totals.numbered += 1)?;
                store.put(native_key(host, session_id), number);
                let session = Session::new(number, host, id.map_or_else(derived, String::from), session_id.into());
                store.put(id_key(host, &session.id), number);
                let mut editor = Self::of(session);
                editor.entry(ROOT).level = -1;
                editor
            }
        };
        if let Some(id) = id {
            store.put(id_key(host, id), editor.session.number);
        }
        Ok(editor)
    }

    fn of(session: Session) -> Self {
        let (nodes, offered, new_texts, dropped) = Default::default();
        Self { session, nodes, offered, title: None, stored: None, next_order: 0, new_texts, dropped }
    }

    pub fn get(&self, id: &str) -> Option<&Node> {
        self.nodes.get(id)
    }

    /// The node with this id, made if it is new.
    pub fn entry(&mut self, id: &str) -> &mut Node {
        self.nodes.entry(id.into()).or_insert_with(|| {
            self.next_order += 1;
            Node { id: id.into(), order: self.next_order - 1, ..Node::default() }
        })
    }

    /// The ids of the nodes that `wanted` picks, lowest level first, and then in the order that they joined.
    pub fn ids(&self, wanted: impl Fn(&Node) -> bool) -> Vec<String> {
        let mut nodes: Vec<_> = self.nodes.values().filter(|node| wanted(node)).collect();
        nodes.sort_by_key(|node| (node.level, node.order));
        nodes.into_iter().map(|node| node.id.clone()).collect()
    }

    /// Says whether that changed anything.
    pub fn set_text(&mut self, id: &str, text: String) -> bool {
        let digest = hash(text.as_bytes());
        if self.entry(id).digest == digest {
            return false;
        }
        self.clear_text(id);
        self.entry(id).digest = digest;
        self.new_texts.insert(id.into(), text);
        true
    }

    pub(super) fn clear_text(&mut self, id: &str) {
        self.new_texts.remove(id);
        if let Some(node) = self.nodes.get_mut(id) {
            self.dropped.extend(node.serial.take());
            node.digest = 0;
        }
    }

    pub(super) fn remove(&mut self, id: &str) -> Option<Node> {
        self.clear_text(id);
        self.nodes.remove(id)
    }

    /// Forgets an exchange. Saving clears the summaries above it.
    pub fn forget(&mut self, id: &str) {
        self.clear_text(id);
        self.entry(id).forgotten = true;
    }

    /// Forgets every exchange so far, those that no source has shown yet included.
    pub fn forget_all(&mut self, now: i64) {
        self.ids(|node| node.level == 0).iter().for_each(|id| self.forget(id));
        self.session.forgotten_until = Some(now);
    }

    /// Writes the rows that have changed. Returns how many texts left the shelf.
    pub fn save(mut self, store: &mut Store) -> Result<usize> {
        self.settle_summaries();
        self.settle_root();
        Shelf::remove(store, &self.dropped)?;
        let ids = self.ids(|node| self.new_texts.contains_key(&node.id));
        let texts = ids.iter().filter_map(|id| {
            let node = self.nodes.get(id)?;
            Some((self.session.label(node.from, node.to), self.session.full_id(id), self.new_texts.remove(id)?))
        });
        for (id, serial) in ids.iter().zip(Shelf::add(store, texts)?) {
            self.entry(id).serial = Some(serial);
        }
        self.settle_name(store)?;
        let count = |wanted: fn(&Node) -> bool| self.nodes.values().filter(|node| wanted(node)).count() as u32;
        (self.session.exchanges, self.session.pending) =
            (count(|node| node.level == 0 && !node.forgotten), count(Node::is_pending));
        let dropped = self.dropped.len();
        self.write(store).map(|()| dropped)
    }

    /// A summary spans its children, and loses its text when any of them changes.
    fn settle_summaries(&mut self) {
        let mut tainted: FxHashSet<_> = self.ids(|node| node.level == 0 && node.forgotten).into_iter().collect();
        for id in self.ids(|node| node.level > 0) {
            let children: Option<Vec<_>> = self.nodes[&id].children.iter().map(|id| self.nodes.get(id)).collect();
            let Some(children) = children else {
                self.remove(&id);
                continue;
            };
            let state = children.iter().map(|child| (&child.id, child.digest, child.basis, child.from, child.to));
            let basis = hash(&rows::encode(&state.collect::<Vec<_>>()));
            let entries = || children.iter().flat_map(|child| &child.entry_ids);
            let entry_ids = entries().next().into_iter().chain(entries().next_back()).cloned().collect();
            let span = Span::of(&children);
            if children.iter().any(|child| tainted.contains(&child.id)) {
                tainted.insert(id.clone());
            }
            if self.nodes[&id].basis != basis {
                self.clear_text(&id);
                self.entry(&id).declined = false;
            }
            let node = self.entry(&id);
            (node.basis, node.entry_ids) = (basis, entry_ids);
            span.give_to(node);
            if let Some(text) = self.offered.remove(&id).filter(|_| !tainted.contains(&id)) {
                self.set_text(&id, text);
            }
        }
    }

    /// Links every node to its parents. One that has none hangs from the session.
    fn settle_root(&mut self) {
        self.nodes.values_mut().for_each(|node| node.parents.clear());
        let link = |editor: &mut Self, parent: &str| {
            for child in editor.nodes[parent].children.clone() {
                editor.entry(&child).parents.push(parent.into());
            }
        };
        self.ids(|node| node.level > 0).iter().for_each(|id| link(self, id));
        let listed: FxHashSet<_> = std::mem::take(&mut self.entry(ROOT).children).into_iter().collect();
        let mut roots = self.ids(|node| node.level >= 0 && (node.parents.is_empty() || listed.contains(&node.id)));
        roots.sort_by_key(|id| (self.nodes[id].from, std::cmp::Reverse(self.nodes[id].level)));
        let span = Span::of(&roots.iter().map(|id| &self.nodes[id]).collect::<Vec<_>>());
        (self.session.from, self.session.to) = (span.from, span.to);
        span.give_to(self.entry(ROOT));
        self.entry(ROOT).children = roots;
        link(self, ROOT);
    }

    /// Other hosts make a title from the first exchange, so the title is forgotten with it.
    fn settle_name(&mut self, store: &Store) -> Result<()> {
        let exchanges = || self.nodes.values().filter(|node| node.level == 0);
        let age = |node: &&Node| (node.from, node.order);
        let lost_opening = exchanges().min_by_key(age).is_none_or(|node| node.forgotten);
        if lost_opening && self.session.host != SourceHost::Pbot {
            self.session.titled = false;
        } else if let Some(title) = self.title.as_deref().filter(|title| !title.trim().is_empty()) {
            (self.session.name, self.session.titled) = (head(title, MAX_TITLE_LENGTH).into(), true);
        }
        if !self.session.titled {
            let first = exchanges().filter(|node| !node.forgotten).min_by_key(age);
            let text = first.map(|node| self.session.text(store, node)).transpose()?;
            self.session.name = collapsed(&text.unwrap_or_default(), NAME_LENGTH);
        }
        Ok(())
    }

    fn write(mut self, store: &mut Store) -> Result<()> {
        let old_shards = self.session.shards;
        self.session.shards = old_shards.max((self.nodes.len() / NODES_PER_SHARD).next_power_of_two() as u32);
        let mut shards = vec![vec![]; self.session.shards as usize];
        self.nodes.values().for_each(|node| shards[self.session.shard_of(&node.id) as usize].push(node));
        for (number, mut nodes) in (0..).zip(shards) {
            nodes.sort_by_key(|node| node.order);
            let (key, row) = (self.session.shard_key(number), rows::encode(&nodes));
            if number >= old_shards || store.get_bytes(&key)?.as_ref() != Some(&row) {
                store.put_bytes(key, row);
            }
        }
        if self.stored.as_deref() == Some(&self.session) {
            return Ok(());
        }
        let (exchanges, pending) = self.stored.map_or((0, 0), |stored| (stored.exchanges, stored.pending));
        store.upsert(TOTALS_KEY, |totals: &mut Totals| {
            totals.exchanges = (totals.exchanges + self.session.exchanges).saturating_sub(exchanges);
            if self.session.host == SourceHost::Pbot {
                totals.pending = (totals.pending + self.session.pending).saturating_sub(pending);
            }
        })?;
        store.put(session_key(self.session.number), self.session);
        Ok(())
    }
}

impl Session {
    fn new(number: u32, host: SourceHost, id: String, session_id: String) -> Self {
        let (name, titled, from, to, exchanges, pending, originals, forgotten_until, shards) = Default::default();
        Self {
            number,
            host,
            id,
            session_id,
            name,
            titled,
            from,
            to,
            exchanges,
            pending,
            originals,
            forgotten_until,
            shards,
        }
    }
}

/// What a node takes from those of its children that are not forgotten.
struct Span {
    from: i64,
    to: i64,
    completed: bool,
    is_empty: bool,
}

impl Span {
    fn of(children: &[&Node]) -> Self {
        let kept = || children.iter().filter(|child| !child.forgotten);
        Self {
            from: kept().map(|child| child.from).min().unwrap_or_default(),
            to: kept().map(|child| child.to).max().unwrap_or_default(),
            completed: kept().all(|child| child.completed),
            is_empty: kept().next().is_none(),
        }
    }

    fn give_to(&self, node: &mut Node) {
        (node.from, node.to, node.completed, node.forgotten) = (self.from, self.to, self.completed, self.is_empty);
    }
}
