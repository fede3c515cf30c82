//! [`Storage`] on PostgreSQL: any number of workspaces in one database, each with one owner at a time.

mod lease;
mod link;
mod server;

pub use server::Server;
pub(super) use server::passwords;

use super::{Tenure, random};
use crate::Storage;
use crate::wit::storage::{Entry, Range, Scope, StorageError, Write};
use lease::{Lease, REPLACED};
use link::{Fault, Link};
use std::collections::BTreeMap;
use std::time::Instant;
use tokio_postgres::Row;

/// How much of a key is indexed in order.
const HEAD_BYTES: usize = 1024;
/// How many commit ids a store's row keeps.
const RECENT_COMMITS: i32 = 32;
/// A read's size is not known beforehand, so each is given time for this much.
const READ_BYTES: usize = 5 << 20;
const UNKNOWN: &str = "whether this was stored is unknown";
const OUT_OF_STEP: &str = "the database holds other commits than this host knows of, so it must start again";

const STATE: &str = "SELECT revision, token, $2 = ANY (recent) FROM pbot_stores WHERE id = $1";
const GET: &str = "SELECT value FROM pbot_entries WHERE store = $1 AND head = $2 AND tail = $3";

macro_rules! scan {
    ($order:literal) => {
        concat!(
            "SELECT head || tail, value FROM pbot_entries
             WHERE store = $1 AND head BETWEEN $2 AND $3 AND head || tail >= $4 AND head || tail < $5 ORDER BY ",
            $order,
            " LIMIT $6"
        )
    };
}

/// One statement, so one round trip, and no open transaction for a dying host to leave behind.
const COMMIT: &str = "
    WITH accepted AS (
        UPDATE pbot_stores
        SET revision = revision + 1, recent = ($4::bigint || recent)[:$5::integer],
            expires = clock_timestamp() + make_interval(secs => $6)
        WHERE id = $1 AND revision = $2 AND token IS NOT DISTINCT FROM $3 RETURNING id
    ), deleted AS (
        DELETE FROM pbot_entries WHERE store = (SELECT id FROM accepted) AND head = ANY ($7)
        AND (head, tail) IN (SELECT * FROM unnest($7::bytea[], $8::bytea[]))
    ), put AS (
        INSERT INTO pbot_entries SELECT id, written.* FROM accepted, unnest($9::bytea[], $10::bytea[], $11::bytea[]) AS written
        ON CONFLICT (store, head, sha256(tail)) DO UPDATE SET value = excluded.value
    )
    SELECT FROM accepted";

/// Both storage scopes. It blocks on the network, so it must not be called from an async task.
pub struct PostgresStorage {
    link: Link,
    workspace: Workspace,
    library: i64,
}

struct Workspace {
    id: i64,
    /// With none, it is only read.
    lease: Option<Lease>,
    /// The revision that a commit of unknown outcome expected.
    doubted: Option<u64>,
}

fn split(key: &str) -> (&[u8], &[u8]) {
    key.as_bytes().split_at(key.len().min(HEAD_BYTES))
}

impl From<Fault> for StorageError {
    fn from(fault: Fault) -> Self {
        Self::Failed(fault.to_string())
    }
}

impl PostgresStorage {
    fn new(link: Link, workspace: Workspace, library: i64) -> Self {
        Self { link, workspace, library }
    }

    /// When it ends, stop the host: nothing more will be read or written.
    pub fn tenure(&self) -> Tenure {
        self.workspace.lease.as_ref().map(|lease| lease.tenure.clone()).unwrap_or_default()
    }

    /// Empties the workspace and has `fill` commit its new rows, all in one transaction.
    pub(super) fn refill(&mut self, fill: impl FnOnce(&mut Self) -> anyhow::Result<u64>) -> anyhow::Result<u64> {
        // The empty commit checks the lease, and locks the row until the end.
        let revision = self.revision(Scope::Workspace).map_err(super::explain)?;
        self.link.begin("BEGIN");
        let filled = self.commit(Scope::Workspace, revision, &[]).map_err(super::explain).and_then(|_| {
            self.link.query_bulk("DELETE FROM pbot_entries WHERE store = $1", &[&self.workspace.id], 1 << 30)?;
            fill(self)
        });
        let ended = self.link.end(if filled.is_ok() { "COMMIT" } else { "ROLLBACK" });
        filled.and_then(|rows| Ok(ended.map(|()| rows)?))
    }

    /// The scope's row, once it is sure that the engine's view of the store still holds.
    fn enter(&mut self, scope: Scope) -> Result<i64, StorageError> {
        if let Some(reason) = self.workspace.lease.as_ref().and_then(|lease| lease.tenure.reason_ended()) {
            return Err(StorageError::Failed(reason));
        }
        if let Some(expected) = self.workspace.doubted {
            if self.state(self.workspace.id, 0)?.0 != expected {
                return Err(self.leave(OUT_OF_STEP));
            }
            // If that commit arrives after all, the next one is stale.
            self.workspace.doubted = None;
        }
        Ok(if scope == Scope::Workspace { self.workspace.id } else { self.library })
    }

    /// The revision, the holder's token, and whether `commit` is among the latest.
    fn state(&mut self, store: i64, commit: i64) -> Result<(u64, Option<i64>, bool), StorageError> {
        let rows = self.link.query(STATE, &[&store, &commit])?;
        let row = rows.first().ok_or_else(|| self.leave("the store was deleted from the database"))?;
        Ok((row.get::<_, i64>(0).cast_unsigned(), row.get(1), row.get(2)))
    }

    fn leave(&self, reason: &str) -> StorageError {
        self.tenure().end(reason);
        StorageError::Failed(reason.into())
    }

    fn read(&mut self, sql: &'static str, parameters: link::Parameters) -> Result<Vec<Row>, StorageError> {
        Ok(self.link.query_bulk(sql, parameters, READ_BYTES)?.0)
    }

    /// Says whether it was accepted, and whether an attempt went unanswered. The revision makes a repeat harmless.
    fn send(
        &mut self,
        (store, token): (i64, Option<i64>),
        expected: u64,
        id: i64,
        writes: &[Write],
    ) -> Result<(bool, bool), Fault> {
        let last: BTreeMap<_, _> = writes.iter().map(|write| (split(&write.key), write.value.as_deref())).collect();
        let (gone_heads, gone_tails): (Vec<_>, Vec<_>) =
            last.iter().filter(|(_, value)| value.is_none()).map(|(key, _)| *key).unzip();
        let ((heads, tails), values): ((Vec<_>, Vec<_>), Vec<_>) =
            last.iter().filter_map(|(key, value)| Some((*key, (*value)?))).unzip();
        let seconds = token.and(self.workspace.lease.as_ref()).map(|lease| lease.length.as_secs_f64());
        let (expected, bytes) = (expected.cast_signed(), values.iter().map(|value| value.len()).sum());
        let parameters: link::Parameters = &[
            &store,
            &expected,
            &token,
            &id,
            &RECENT_COMMITS,
            &seconds,
            &gone_heads,
            &gone_tails,
            &heads,
            &tails,
            &values,
        ];
        let (rows, was_repeated) = self.link.query_bulk(COMMIT, parameters, bytes)?;
        Ok((!rows.is_empty(), was_repeated))
    }
}

impl Storage for PostgresStorage {
    fn revision(&mut self, scope: Scope) -> Result<u64, StorageError> {
        let store = self.enter(scope)?;
        Ok(self.state(store, 0)?.0)
    }

    fn get(&mut self, scope: Scope, key: &str) -> Result<Option<Vec<u8>>, StorageError> {
        let (store, (head, tail)) = (self.enter(scope)?, split(key));
        Ok(self.read(GET, &[&store, &head, &tail])?.first().map(|row| row.get(0)))
    }

    fn scan(&mut self, scope: Scope, range: &Range) -> Result<Vec<Entry>, StorageError> {
        let (store, Range { start, end, limit, descending }) = (self.enter(scope)?, range);
        let sql = if *descending { scan!("head DESC, tail DESC") } else { scan!("head, tail") };
        let rows = self.read(
            sql,
            &[&store, &split(start).0, &split(end).0, &start.as_bytes(), &end.as_bytes(), &i64::from(*limit)],
        )?;
        Ok(rows
            .iter()
            .map(|row| Entry { key: String::from_utf8_lossy(row.get(0)).into(), value: row.get(1) })
            .collect())
    }

    fn commit(&mut self, scope: Scope, expected_revision: u64, writes: &[Write]) -> Result<u64, StorageError> {
        let (store, id, began) = (self.enter(scope)?, random(), Instant::now());
        let (token, length) = match (scope, &self.workspace.lease) {
            (Scope::Library, _) => (None, None),
            (Scope::Workspace, Some(lease)) => (Some(lease.token), Some(lease.length)),
            (Scope::Workspace, None) => return Err(StorageError::Failed("it is open only for reading".into())),
        };
        let (is_accepted, may_be_stored) = match self.send((store, token), expected_revision, id, writes) {
            // A host that stood still for a whole lease may have been replaced, and must then start no effect.
            Ok((true, _)) if length.is_none_or(|length| began.elapsed() < length) => return Ok(expected_revision + 1),
            Ok((is_accepted, was_repeated)) => (is_accepted, is_accepted || was_repeated),
            Err(fault) if !fault.is_in_doubt => return Err(fault.into()),
            Err(fault) => {
                self.workspace.doubted = token.map(|_| expected_revision);
                return Err(StorageError::Failed(format!("{fault}; {UNKNOWN}")));
            }
        };
        let (revision, holder, is_recent) = match self.state(store, id) {
            Err(StorageError::Failed(cause)) if may_be_stored => {
                self.workspace.doubted = token.map(|_| expected_revision);
                return Err(StorageError::Failed(format!("{cause}; {UNKNOWN}")));
            }
            state => state?,
        };
        let is_stored = is_accepted || is_recent;
        let is_forgotten = may_be_stored && revision > expected_revision + RECENT_COMMITS as u64;
        if holder != token {
            self.leave(REPLACED);
            let fate = match (is_stored, is_forgotten) {
                (true, _) => "this was stored, but none of its work was started",
                (false, true) => UNKNOWN,
                (false, false) => "nothing was written",
            };
            return Err(StorageError::Failed(format!("{REPLACED}; {fate}")));
        }
        match (is_stored, is_forgotten) {
            (true, _) => Ok(expected_revision + 1),
            (false, true) => Err(StorageError::Failed(format!("the answer was lost; {UNKNOWN}"))),
            (false, false) => {
                token.iter().for_each(|_| drop(self.leave(OUT_OF_STEP)));
                Err(StorageError::Stale(revision))
            }
        }
    }

    fn reader(&self) -> Option<Box<dyn Storage>> {
        let workspace = Workspace { id: self.workspace.id, lease: None, doubted: None };
        Some(Box::new(Self::new(Link::new(self.link.dial.clone()), workspace, self.library)))
    }

    fn stand_still(&mut self, is_still: bool) {
        if is_still {
            self.link.begin("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
        } else {
            // A connection that fails here is dropped, and its snapshot with it.
            drop(self.link.end("ROLLBACK"));
        }
    }
}

impl Drop for PostgresStorage {
    fn drop(&mut self) {
        if let Some(lease) =
            self.workspace.lease.take().filter(|lease| lease.tenure.reason_ended().as_deref() != Some(REPLACED))
        {
            // On another thread, since this one may belong to a runtime.
            std::thread::scope(|scope| drop(scope.spawn(|| lease.release(&mut self.link, self.workspace.id))));
        }
    }
}
