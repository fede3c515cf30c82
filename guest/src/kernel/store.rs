//! Typed rows over the `storage` import. Writes are buffered until one commit, and can be undone.
//!
//! All the engine's state lives here. What is in memory is only a cache, so that undoing a
//! command, surviving a failed commit and replacing a trapped instance need no further care.

pub mod format;

use crate::Host;
use crate::api::error::{Error, Result, error};
use crate::api::view::to_json;
use crate::wit::storage::{Entry, Range, Scope, Write};
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

const CACHE_BYTES: usize = 16 << 20;
const READER_CACHE_BYTES: usize = 48 << 20;
/// What a cached key costs beyond its encoded value.
const CACHE_ENTRY_BYTES: usize = 128;

pub trait Row: Serialize + DeserializeOwned + Clone + 'static {}
impl<T: Serialize + DeserializeOwned + Clone + 'static> Row for T {}

trait Encode: Any {
    fn encode(&self) -> Vec<u8>;
}

impl<T: Row> Encode for T {
    fn encode(&self) -> Vec<u8> {
        to_json(self).into_bytes()
    }
}

#[derive(Clone)]
enum Value {
    Absent,
    Row(Rc<dyn Encode>),
    Bytes(Rc<Vec<u8>>),
}

impl Value {
    fn encode(&self) -> Option<Vec<u8>> {
        match self {
            Self::Absent => None,
            Self::Row(row) => Some(row.encode()),
            Self::Bytes(bytes) => Some(bytes.to_vec()),
        }
    }
}

pub struct Store {
    host: Rc<dyn Host>,
    scope: Scope,
    revision: u64,
    cache: RefCell<FxHashMap<String, Value>>,
    cached_bytes: Cell<usize>,
    /// These two are for a reader.
    room_for_bytes: Cell<usize>,
    calls_since_commit: u64,
    pending: FxHashMap<String, Value>,
    /// What each write replaced in `pending`.
    undo: Vec<(String, Option<Value>)>,
}

impl Store {
    pub fn open(host: Rc<dyn Host>, scope: Scope) -> Result<Self> {
        let revision = host.storage_revision(scope)?;
        let (cache, cached_bytes, calls_since_commit, pending, undo) = Default::default();
        let room_for_bytes = READER_CACHE_BYTES.into();
        let mut store =
            Self { host, scope, revision, cache, cached_bytes, room_for_bytes, calls_since_commit, pending, undo };
        format::bring_up_to_date(&mut store).map(|()| store)
    }

    pub fn get<T: Row>(&self, key: &str) -> Result<Option<Rc<T>>> {
        let known = self.pending.get(key).cloned().or_else(|| self.cache.borrow().get(key).cloned());
        match known {
            Some(Value::Absent) => Ok(None),
            Some(Value::Bytes(bytes)) => decode(key, &bytes).map(|row| Some(Rc::new(row))),
            Some(Value::Row(row)) => {
                let row: Rc<dyn Any> = row;
                row.downcast().map(Some).map_err(|_| error!(StoreDamaged, "the stored value {key} has another type"))
            }
            None => {
                let bytes = self.host.storage_get(self.scope, key)?;
                let row = bytes.as_deref().map(|bytes| decode::<T>(key, bytes)).transpose()?.map(Rc::new);
                let value = row.clone().map_or(Value::Absent, |row| Value::Row(row));
                self.remember(key.to_owned(), value, bytes.map_or(0, |bytes| bytes.len()));
                Ok(row)
            }
        }
    }

    /// A row that another row refers to, so that its absence is damage.
    pub fn require<T: Row>(&self, key: &str) -> Result<Rc<T>> {
        self.get(key)?.ok_or_else(|| missing(key))
    }

    pub fn get_or_default<T: Row + Default>(&self, key: &str) -> Result<Rc<T>> {
        Ok(self.get(key)?.unwrap_or_default())
    }

    /// Never cached.
    pub fn get_bytes(&self, key: &str) -> Result<Option<Vec<u8>>> {
        match self.pending.get(key) {
            Some(value) => Ok(value.encode()),
            None => Ok(self.host.storage_get(self.scope, key)?),
        }
    }

    /// Bytes that another row refers to.
    pub fn require_bytes(&self, key: &str) -> Result<Rc<Vec<u8>>> {
        match self.pending.get(key).cloned().or_else(|| self.cache.borrow().get(key).cloned()) {
            Some(Value::Bytes(bytes)) => Ok(bytes),
            _ => self.get_bytes(key)?.map(Rc::new).ok_or_else(|| missing(key)),
        }
    }

    /// As `require_bytes`, but a reader keeps them while it has room. Filling fresh memory is slow,
    /// so it does only once a second call has come with no commit between.
    pub fn require_cached_bytes(&self, key: &str) -> Result<Rc<Vec<u8>>> {
        let bytes = self.require_bytes(key)?;
        if self.calls_since_commit > 1
            && let Some(room) = self.room_for_bytes.get().checked_sub(bytes.len())
            && self.cache.borrow_mut().insert(key.into(), Value::Bytes(bytes.clone())).is_none()
        {
            self.room_for_bytes.set(room);
        }
        Ok(bytes)
    }

    /// For a reader, before each call: drops the cache if the writer has committed since it was filled.
    pub fn catch_up(&mut self) -> Result<()> {
        if self.host.storage_revision(self.scope)? != self.revision {
            *self = Self::open(self.host.clone(), self.scope)?;
        }
        self.calls_since_commit += 1;
        Ok(())
    }

    /// The entries of a range, with this transaction's writes in effect.
    pub fn scan(&self, mut range: Range) -> Result<Vec<Entry>> {
        let limit = range.limit as usize;
        let pending: Vec<_> = self.pending.iter().filter(|(key, _)| (&range.start..&range.end).contains(key)).collect();
        range.limit = range.limit.saturating_add(pending.len() as u32);
        let mut entries = self.host.storage_scan(self.scope, &range)?;
        if !pending.is_empty() {
            entries.retain(|entry| !self.pending.contains_key(&entry.key));
            let written = pending.iter().filter_map(|(key, value)| Some((key, value.encode()?)));
            entries.extend(written.map(|(key, value)| Entry { key: key.to_string(), value }));
            entries.sort_by(|a, b| if range.descending { b.key.cmp(&a.key) } else { a.key.cmp(&b.key) });
            entries.truncate(limit);
        }
        Ok(entries)
    }

    /// Up to `limit` rows whose keys begin with `prefix`, the highest key first.
    pub fn last_rows<T: Row>(&self, prefix: &str, limit: u32) -> Result<Vec<T>> {
        let range = Range { start: prefix.into(), end: format!("{prefix}{}", char::MAX), limit, descending: true };
        self.scan(range)?.iter().map(|entry| decode(&entry.key, &entry.value)).collect()
    }

    pub fn put<T: Row>(&mut self, key: String, row: T) -> Rc<T> {
        let row = Rc::new(row);
        self.write(key, Value::Row(row.clone()));
        row
    }

    pub fn put_bytes(&mut self, key: String, bytes: Vec<u8>) {
        self.write(key, Value::Bytes(Rc::new(bytes)));
    }

    pub fn delete(&mut self, key: String) {
        self.write(key, Value::Absent);
    }

    /// Changes a row that must exist.
    pub fn update<T: Row, R>(&mut self, key: &str, change: impl FnOnce(&mut T) -> R) -> Result<R> {
        let row = self.require(key)?;
        Ok(self.put_changed(key, row, change))
    }

    /// Changes a row, which begins as its default.
    pub fn upsert<T: Row + Default, R>(&mut self, key: &str, change: impl FnOnce(&mut T) -> R) -> Result<R> {
        let row = self.get_or_default(key)?;
        Ok(self.put_changed(key, row, change))
    }

    fn put_changed<T: Row, R>(&mut self, key: &str, row: Rc<T>, change: impl FnOnce(&mut T) -> R) -> R {
        let mut row = Rc::unwrap_or_clone(row);
        let result = change(&mut row);
        self.put(key.to_owned(), row);
        result
    }

    fn write(&mut self, key: String, value: Value) {
        let replaced = self.pending.insert(key.clone(), value);
        self.undo.push((key, replaced));
    }

    /// A point in this transaction to roll back to.
    pub fn savepoint(&self) -> usize {
        self.undo.len()
    }

    pub fn roll_back(&mut self, savepoint: usize) {
        for (key, replaced) in self.undo.drain(savepoint..).rev() {
            match replaced {
                Some(value) => self.pending.insert(key, value),
                None => self.pending.remove(&key),
            };
        }
    }

    /// Makes the buffered writes durable. They are dropped if that fails.
    pub fn commit(&mut self) -> Result<()> {
        self.undo.clear();
        let mut pending = std::mem::take(&mut self.pending);
        if pending.is_empty() {
            return Ok(());
        }
        if self.get::<u32>(format::KEY)?.is_none() {
            pending.insert(format::KEY.into(), Value::Row(Rc::new(format::VERSION)));
        }
        let mut pending = Vec::from_iter(pending);
        pending.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let writes: Vec<_> =
            pending.iter().map(|(key, value)| Write { key: key.clone(), value: value.encode() }).collect();
        self.revision = self.host.storage_commit(self.scope, self.revision, &writes)?;
        for ((key, value), write) in pending.into_iter().zip(writes) {
            match value {
                Value::Row(_) => self.remember(key, value, write.value.map_or(0, |bytes| bytes.len())),
                Value::Absent | Value::Bytes(_) => drop(self.cache.get_mut().remove(&key)),
            }
        }
        Ok(())
    }

    /// Whether another writer has committed since this was opened.
    pub fn is_stale(&self) -> bool {
        self.host.storage_revision(self.scope).is_ok_and(|revision| revision != self.revision)
    }

    fn remember(&self, key: String, value: Value, bytes: usize) {
        let mut cache = self.cache.borrow_mut();
        if self.cached_bytes.get() > CACHE_BYTES {
            cache.clear();
            self.cached_bytes.set(0);
            self.room_for_bytes.set(READER_CACHE_BYTES);
        }
        if cache.insert(key, value).is_none() {
            self.cached_bytes.update(|total| total + bytes + CACHE_ENTRY_BYTES);
        }
    }
}

fn missing(key: &str) -> Error {
    error!(StoreDamaged, "the stored value {key} is missing")
}

pub fn decode<T: DeserializeOwned>(key: &str, bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|cause| error!(StoreDamaged, "the stored value {key} is unreadable: {cause}"))
}
