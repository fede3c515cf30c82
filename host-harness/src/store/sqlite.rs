//! [`Storage`] on SQLite: one file for each scope, with a table of keys and a revision.

use crate::wit::storage::{Entry, Range, Scope, StorageError, Write};
use crate::{Storage, private};
use anyhow::{Context, Result, bail, ensure};
use rusqlite::{Connection, OpenFlags, OptionalExtension, TransactionBehavior, params};
use std::path::{Path, PathBuf};

/// Of the tables here. The rows in them have a version of their own, which the guest keeps.
const FORMAT_VERSION: i32 = 1;
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"pbot");
/// With row ids, since large values make a `WITHOUT ROWID` table slow to search.
const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS entries (key TEXT NOT NULL PRIMARY KEY, value BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS revision (number INTEGER NOT NULL);
    INSERT INTO revision SELECT 0 WHERE NOT EXISTS (SELECT * FROM revision);";

/// Both storage scopes. Each commit is synced to disk before it returns.
pub struct SqliteStorage {
    workspace: Connection,
    library_file: PathBuf,
    /// Opened when it is first used.
    library: Option<Connection>,
}

impl SqliteStorage {
    /// Opens or creates the stores. A file in a newer format is refused, and left untouched.
    pub fn open(workspace_file: &Path, library_file: &Path) -> Result<Self> {
        Ok(Self { workspace: connect(workspace_file)?, library_file: library_file.into(), library: None })
    }

    /// Stores that last only as long as this value.
    pub fn in_memory() -> Result<Self> {
        Self::open(Path::new(":memory:"), Path::new(":memory:"))
    }

    /// Opens an existing workspace store to read it, beside any owner.
    pub fn inspect(workspace_file: &Path, library_file: &Path) -> Result<Self> {
        let open = || {
            let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
            let connection = Connection::open_with_flags(workspace_file, flags)?;
            ensure!(!check_header(&connection)?, "it is not a pbot store");
            Ok(connection)
        };
        let workspace = open().with_context(|| format!("cannot read the store {}", workspace_file.display()))?;
        Ok(Self { workspace, library_file: library_file.into(), library: None })
    }

    /// What SQLite finds wrong with the pages and indexes of both files.
    pub fn damage(&mut self) -> Vec<String> {
        let check = |connection: &mut Connection| {
            let mut select =
                connection.prepare("SELECT * FROM pragma_integrity_check(5) WHERE integrity_check != 'ok'")?;
            select.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<Vec<String>>>()
        };
        let mut found = vec![];
        for (scope, name) in [(Scope::Workspace, "store"), (Scope::Library, "library")] {
            if scope == Scope::Workspace || self.library_file.exists() {
                let lines = self.with(scope, check).unwrap_or_else(|error| vec![super::explain(error).to_string()]);
                found.extend(lines.iter().map(|line| format!("the {name}'s file is damaged: {line}")));
            }
        }
        found
    }

    /// Leaves each file whole by itself, and readable from a read-only disk.
    pub(super) fn seal(self) -> Result<()> {
        let connections = std::iter::once(&self.workspace).chain(&self.library);
        Ok(connections.into_iter().try_for_each(|open| open.execute_batch("PRAGMA journal_mode = DELETE"))?)
    }

    fn with<T>(
        &mut self,
        scope: Scope,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>,
    ) -> Result<T, StorageError> {
        let connection = match (scope, &mut self.library) {
            (Scope::Workspace, _) => &mut self.workspace,
            (Scope::Library, Some(library)) => library,
            (Scope::Library, unopened) => unopened
                .insert(connect(&self.library_file).map_err(|cause| StorageError::Failed(format!("{cause:#}")))?),
        };
        work(connection).map_err(|cause| StorageError::Failed(cause.to_string()))
    }
}

fn connect(file: &Path) -> Result<Connection> {
    let open = || {
        private::make_folder(file.parent().unwrap_or(file))?;
        let mut connection = Connection::open(file)?;
        let is_new = check_header(&connection)?;
        use_write_ahead_log(&connection)?;
        // Without `fullfsync`, macOS leaves a commit in the drive's cache.
        connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;")?;
        // What a person has had forgotten must not linger in free pages.
        connection.execute_batch("PRAGMA secure_delete = ON;")?;
        // Half the usual cache, in KiB: the engine keeps the rows that it uses.
        connection.execute_batch("PRAGMA cache_size = -1000;")?;
        if is_new {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            transaction.execute_batch(SCHEMA)?;
            transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
            transaction.pragma_update(None, "user_version", FORMAT_VERSION)?;
            transaction.commit()?;
        }
        anyhow::Ok(connection)
    };
    open().with_context(|| format!("cannot open the store {}", file.display()))
}

/// Says whether the file is new.
fn check_header(connection: &Connection) -> Result<bool> {
    let header = "SELECT *, NOT EXISTS (SELECT * FROM sqlite_schema) FROM pragma_application_id, pragma_user_version";
    let (application, version, is_new): (i32, i32, bool) = connection.query_row(header, [], |row| row.try_into())?;
    ensure!(is_new || application == APPLICATION_ID, "it is not a pbot store");
    if version > FORMAT_VERSION {
        bail!("it has format version {version}, and this pbot reads up to {FORMAT_VERSION}; upgrade pbot");
    }
    Ok(is_new)
}

/// SQLite does not wait by itself when two processes create the library at once.
fn use_write_ahead_log(connection: &Connection) -> rusqlite::Result<()> {
    let switch = || connection.execute_batch("PRAGMA journal_mode = WAL");
    for _ in 0..1000 {
        match switch() {
            Err(error) if error.sqlite_error_code() == Some(rusqlite::ErrorCode::DatabaseBusy) => {
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
            outcome => return outcome,
        }
    }
    switch()
}

fn read_revision(connection: &Connection) -> rusqlite::Result<u64> {
    connection.prepare_cached("SELECT number FROM revision")?.query_row([], |row| row.get(0).map(i64::cast_unsigned))
}

impl Storage for SqliteStorage {
    fn revision(&mut self, scope: Scope) -> Result<u64, StorageError> {
        self.with(scope, |connection| read_revision(connection))
    }

    fn get(&mut self, scope: Scope, key: &str) -> Result<Option<Vec<u8>>, StorageError> {
        self.with(scope, |connection| {
            let mut select = connection.prepare_cached("SELECT value FROM entries WHERE key = ?")?;
            select.query_row([key], |row| bytes(row, 0)).optional()
        })
    }

    fn scan(&mut self, scope: Scope, range: &Range) -> Result<Vec<Entry>, StorageError> {
        let query = match range.descending {
            false => "SELECT key, value FROM entries WHERE key >= ? AND key < ? ORDER BY key",
            true => "SELECT key, value FROM entries WHERE key >= ? AND key < ? ORDER BY key DESC",
        };
        self.with(scope, |connection| {
            let mut select = connection.prepare_cached(query)?;
            let entries = select
                .query_map([&range.start, &range.end], |row| Ok(Entry { key: row.get(0)?, value: bytes(row, 1)? }))?;
            entries.take(range.limit as usize).collect()
        })
    }

    fn commit(&mut self, scope: Scope, expected_revision: u64, writes: &[Write]) -> Result<u64, StorageError> {
        self.with(scope, |connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let revision = read_revision(&transaction)?;
            if revision != expected_revision {
                return Ok(Err(StorageError::Stale(revision)));
            }
            {
                let mut put = transaction.prepare_cached(
                    "INSERT INTO entries VALUES (?, ?) ON CONFLICT DO UPDATE SET value = excluded.value",
                )?;
                let mut delete = transaction.prepare_cached("DELETE FROM entries WHERE key = ?")?;
                for Write { key, value } in writes {
                    match value {
                        Some(value) => put.execute(params![key, value])?,
                        None => delete.execute([key])?,
                    };
                }
                transaction.prepare_cached("UPDATE revision SET number = number + 1")?.execute([])?;
            }
            transaction.commit().map(|()| Ok(revision + 1))
        })?
    }

    fn reader(&self) -> Option<Box<dyn Storage>> {
        let file = self.workspace.path().filter(|file| !file.is_empty())?;
        Some(Box::new(Self::inspect(file.as_ref(), &self.library_file).ok()?))
    }

    fn stand_still(&mut self, is_still: bool) {
        if let Err(cause) = self.workspace.execute_batch(if is_still { "BEGIN" } else { "ROLLBACK" }) {
            tracing::warn!("a long read may see commits made meanwhile: {cause}");
        }
    }
}

fn bytes(row: &rusqlite::Row, column: usize) -> rusqlite::Result<Vec<u8>> {
    Ok(row.get_ref(column)?.as_bytes()?.to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn put(key: &str) -> Write {
        Write { key: key.into(), value: Some(key.into()) }
    }

    #[test]
    fn a_stale_writer_is_fenced_and_writes_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let open =
            || SqliteStorage::open(&folder.path().join("store.db"), &folder.path().join("user/library.db")).unwrap();
        let (mut old, mut new) = (open(), open());
        for scope in [Scope::Workspace, Scope::Library] {
            assert_eq!(new.commit(scope, 0, &[put("a"), put("é"), put("b")]), Ok(1));
            assert_eq!(old.commit(scope, 0, &[put("c")]), Err(StorageError::Stale(1)));
            let range = Range { start: "a".into(), end: "\u{10ffff}".into(), limit: 2, descending: true };
            let keys: Vec<_> = old.scan(scope, &range).unwrap().into_iter().map(|entry| entry.key).collect();
            assert_eq!(keys, ["é", "b"]);
        }
    }

    #[test]
    fn a_newer_format_is_refused_untouched() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("store.db");
        connect(&file).unwrap().pragma_update(None, "user_version", FORMAT_VERSION + 1).unwrap();
        let before = std::fs::read(&file).unwrap();
        assert!(format!("{:#}", connect(&file).unwrap_err()).contains("format version 2"));
        assert_eq!(std::fs::read(&file).unwrap(), before);
    }
}
