//! Append-only sequences: records, cycles, public messages and indexes.

use super::store::{Row, Store};
use crate::api::error::Result;
use std::marker::PhantomData;
use std::rc::Rc;

/// The length is kept under the log's name, so that a lost tail shows as damage.
pub struct Log<T> {
    name: String,
    entry: PhantomData<T>,
}

impl<T: Row> Log<T> {
    pub fn new(kind: &str, owner: &str) -> Self {
        Self { name: format!("{kind}/{owner}"), entry: PhantomData }
    }

    fn key(&self, index: u32) -> String {
        // Not `format!`, which is slow enough to show in a team's cost.
        let digits = (0..10).rev().map(|place| char::from(b'0' + (index / 10u32.pow(place) % 10) as u8));
        let mut key = String::with_capacity(self.name.len() + 11);
        key.extend([&self.name, "/"]);
        key.extend(digits);
        key
    }

    pub fn len(&self, store: &Store) -> Result<u32> {
        Ok(*store.get_or_default(&self.name)?)
    }

    /// Returns the new entry's index, counted from 0.
    pub fn append(&self, store: &mut Store, entry: T) -> Result<u32> {
        let index = self.len(store)?;
        store.put(self.key(index), entry);
        store.put(self.name.clone(), index + 1);
        Ok(index)
    }

    pub fn get(&self, store: &Store, index: u32) -> Result<Rc<T>> {
        store.require(&self.key(index))
    }

    pub fn last(&self, store: &Store) -> Result<Option<Rc<T>>> {
        self.len(store)?.checked_sub(1).map(|index| self.get(store, index)).transpose()
    }

    pub fn all(&self, store: &Store) -> Result<Vec<Rc<T>>> {
        self.last_few(store, u32::MAX)
    }

    /// Oldest first.
    pub fn last_few(&self, store: &Store, most: u32) -> Result<Vec<Rc<T>>> {
        let length = self.len(store)?;
        (length.saturating_sub(most)..length).map(|index| self.get(store, index)).collect()
    }
}
