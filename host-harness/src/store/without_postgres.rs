//! A build without the `postgres` feature: no server can be named, so no value of these types exists.

use super::{Health, StoreSettings, Tenure};
use crate::Storage;
use crate::wit::storage::{Entry, Range, Scope, StorageError, Write};
use anyhow::{Result, bail};

/// Not in this build.
pub enum Server {}

/// Not in this build.
pub enum PostgresStorage {}

pub(super) fn passwords(_: &str) -> Vec<String> {
    vec![]
}

impl Server {
    pub(super) fn new(_: &StoreSettings) -> Result<Self> {
        bail!("the settings have a [store], but this pbot was built without the `postgres` feature")
    }

    pub(super) fn own(&self, _: &str, _: &str, _: bool) -> Result<PostgresStorage> {
        match *self {}
    }

    pub(super) fn inspect(&self, _: &str) -> Result<PostgresStorage> {
        match *self {}
    }

    pub(super) fn examine(&self, _: &str) -> Result<Health> {
        match *self {}
    }
}

impl PostgresStorage {
    pub(super) fn tenure(&self) -> Tenure {
        match *self {}
    }

    pub(super) fn refill(&mut self, _: impl FnOnce(&mut Self) -> Result<u64>) -> Result<u64> {
        match *self {}
    }
}

impl Storage for PostgresStorage {
    fn revision(&mut self, _: Scope) -> Result<u64, StorageError> {
        match *self {}
    }

    fn get(&mut self, _: Scope, _: &str) -> Result<Option<Vec<u8>>, StorageError> {
        match *self {}
    }

    fn scan(&mut self, _: Scope, _: &Range) -> Result<Vec<Entry>, StorageError> {
        match *self {}
    }

    fn commit(&mut self, _: Scope, _: u64, _: &[Write]) -> Result<u64, StorageError> {
        match *self {}
    }
}
