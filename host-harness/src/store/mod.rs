//! Where a workspace is stored: in SQLite beside it, or in the PostgreSQL that the settings name.

mod backup;
mod pointer;
#[cfg_attr(not(feature = "postgres"), path = "without_postgres.rs")]
mod postgres;
mod settings;
pub(crate) mod sqlite;

pub use backup::Restored;
pub use postgres::{PostgresStorage, Server};
pub use settings::StoreSettings;
pub(crate) use settings::table;

use crate::wit::storage::{Entry, Range, Scope, StorageError, Write};
use crate::{Secrets, SqliteStorage, Storage};
use anyhow::{Result, anyhow, bail};
use pointer::Found;
use std::path::PathBuf;
use tokio::sync::watch;

/// One workspace's store and the user's library. Every method blocks.
#[derive(Clone)]
pub struct Stores {
    /// Resolved.
    pub workspace_root: PathBuf,
    /// The workspace's SQLite store, or the note that it is in PostgreSQL.
    pub workspace_file: PathBuf,
    /// The SQLite library.
    pub library_file: PathBuf,
    /// With none, both are in SQLite.
    pub settings: Option<StoreSettings>,
}

/// A host's hold on a workspace, which another machine can end.
#[derive(Clone, Default)]
pub struct Tenure(watch::Sender<Option<String>>);

/// The error for a workspace that a live host on another machine owns. It names that host.
#[derive(Debug)]
pub struct OwnedElsewhere(pub String);

/// What [`Stores::examine`] finds, without reading the rows.
pub struct Health {
    /// Where the store is, for people.
    pub place: String,
    /// What endangers stored work.
    pub problems: Vec<String>,
}

impl Tenure {
    /// Resolves with the reason, once this host must leave.
    pub async fn ended(&self) -> String {
        let mut reason = self.0.subscribe();
        reason.wait_for(Option::is_some).await.ok().and_then(|reason| reason.clone()).unwrap_or_default()
    }
}

impl std::fmt::Display for OwnedElsewhere {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "this workspace's owner is {}; use pbot there, or run `pbot stop` there", self.0)
    }
}

impl std::error::Error for OwnedElsewhere {}

impl Stores {
    /// Opens or creates the store as its one writer. The caller holds the workspace's lock on this machine.
    pub fn own(&self) -> Result<(Box<dyn Storage>, Tenure)> {
        match self.locate()? {
            None => Ok((Box::new(SqliteStorage::open(&self.workspace_file, &self.library_file)?), Tenure::default())),
            Some(settings) => {
                let storage = self.own_in_postgres(settings)?;
                let tenure = storage.tenure();
                Ok((Box::new(storage), tenure))
            }
        }
    }

    /// The SQLite library beside an empty workspace that is never stored.
    pub fn library_alone(&self) -> Result<Box<dyn Storage>> {
        Ok(Box::new(SqliteStorage::open(":memory:".as_ref(), &self.library_file)?))
    }

    /// Has the database's password masked from now on.
    pub fn add_secrets(&self, secrets: &Secrets) {
        self.settings.iter().flat_map(StoreSettings::secrets).for_each(|secret| secrets.add(&secret));
    }

    /// Checks the files, or the server, beside any owner.
    pub fn examine(&self) -> Result<Health> {
        match self.locate()? {
            None if !self.workspace_file.exists() => Ok(Health { place: "none here yet".into(), problems: vec![] }),
            None => {
                let problems = SqliteStorage::inspect(&self.workspace_file, &self.library_file)?.damage();
                Ok(Health { place: self.workspace_file.display().to_string(), problems })
            }
            Some(settings) => Server::new(settings)?.examine(&settings.name_of(&self.workspace_root)),
        }
    }

    /// The settings, if the store is in PostgreSQL. A store that is not where they say is never passed over.
    fn locate(&self) -> Result<Option<&StoreSettings>> {
        let root = self.workspace_root.display();
        match (pointer::read(&self.workspace_file)?, &self.settings) {
            (Found::Sqlite, Some(_)) => bail!(
                "the settings choose PostgreSQL, but this workspace has a store in SQLite; \
                 to move it, run `pbot stop`, `pbot backup FOLDER` and `pbot restore FOLDER --replace`"
            ),
            (Found::Pointer(pointer), None) => {
                bail!("this workspace is stored in PostgreSQL as {:?}, but the settings have no [store]", pointer.name)
            }
            (Found::Pointer(pointer), Some(settings)) if pointer.name != settings.name_of(&self.workspace_root) => {
                bail!(
                    "this workspace is stored in PostgreSQL as {0:?}, but the settings name it {1:?}; \
                 to keep it, add \"{root}\" = {0:?} under [store.workspaces]",
                    pointer.name,
                    settings.name_of(&self.workspace_root)
                )
            }
            (_, settings) => Ok(settings.as_ref()),
        }
    }

    /// The same for just those processes that the lock on this machine keeps apart.
    fn seat(&self, pointer: &pointer::Pointer) -> String {
        format!("{} {} {}", pointer.seat, settings::host_name(), self.workspace_root.display())
    }

    fn own_in_postgres(&self, settings: &StoreSettings) -> Result<PostgresStorage> {
        let name = settings.name_of(&self.workspace_root);
        let (pointer, is_known) = match pointer::read(&self.workspace_file)? {
            Found::Pointer(pointer) => (pointer, true),
            Found::Nothing | Found::Sqlite => (pointer::Pointer::new(name), false),
        };
        let mut storage = Server::new(settings)?.own(&pointer.name, &self.seat(&pointer), is_known)?;
        if !is_known {
            pointer.write(&self.workspace_file)?;
        }
        // Saved workflows must not seem to vanish when the settings first name a server.
        if self.library_file.exists() && storage.revision(Scope::Library).map_err(explain)? == 0 {
            backup::replace_library(&mut *self.library_alone()?, &mut storage)?;
        }
        Ok(storage)
    }
}

fn explain(error: StorageError) -> anyhow::Error {
    match error {
        StorageError::Stale(_) => anyhow!("another process changed the store meanwhile; try again"),
        StorageError::Failed(cause) => anyhow!(cause),
    }
}

impl Storage for Box<dyn Storage> {
    fn revision(&mut self, scope: Scope) -> Result<u64, StorageError> {
        (**self).revision(scope)
    }

    fn get(&mut self, scope: Scope, key: &str) -> Result<Option<Vec<u8>>, StorageError> {
        (**self).get(scope, key)
    }

    fn scan(&mut self, scope: Scope, range: &Range) -> Result<Vec<Entry>, StorageError> {
        (**self).scan(scope, range)
    }

    fn commit(&mut self, scope: Scope, expected_revision: u64, writes: &[Write]) -> Result<u64, StorageError> {
        (**self).commit(scope, expected_revision, writes)
    }

    fn reader(&self) -> Option<Box<dyn Storage>> {
        (**self).reader()
    }

    fn stand_still(&mut self, is_still: bool) {
        (**self).stand_still(is_still);
    }
}

/// From the system, since machines started from one image must not draw the same numbers.
fn random() -> i64 {
    getrandom::u64().expect("the system gives random numbers").cast_signed()
}
