//! The transaction in which a request runs, and the ids and times that it writes.

use super::options::Config;
use super::refusal::Result;
use rusqlite::types::FromSql;
use rusqlite::{Connection, OptionalExtension, Params, Row};
use serde_json::Value;
use sha2::{Digest, Sha256};

pub const SECOND: i64 = 1000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;
/// How long events, decided drafts and idempotency keys are kept, and so how long a home may be away.
pub const RETENTION: i64 = 30 * DAY;

#[derive(Clone, Copy)]
pub struct Tx<'a> {
    pub database: &'a Connection,
    pub config: &'a Config,
    /// Unix milliseconds, like every stored time.
    pub now: i64,
    /// The owner whose token came with the request. Empty on public routes.
    pub owner: &'a str,
}

/// A tuple of a query's columns.
pub trait Columns: for<'r> TryFrom<&'r Row<'r>, Error = rusqlite::Error> {}
impl<T: for<'r> TryFrom<&'r Row<'r>, Error = rusqlite::Error>> Columns for T {}

impl Tx<'_> {
    /// Gives the number of rows changed.
    pub fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.database.prepare_cached(sql)?.execute(params)?)
    }

    pub fn rows<T: Columns>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        let mut statement = self.database.prepare_cached(sql)?;
        Ok(statement.query_map(params, |row| T::try_from(row))?.collect::<Result<_, _>>()?)
    }

    pub fn row<T: Columns>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        Ok(self.database.prepare_cached(sql)?.query_row(params, |row| T::try_from(row)).optional()?)
    }

    /// A row that is known to exist.
    pub fn the_row<T: Columns>(&self, sql: &str, params: impl Params) -> Result<T> {
        Ok(self.row(sql, params)?.ok_or(rusqlite::Error::QueryReturnedNoRows)?)
    }

    pub fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        Ok(self.row::<(T,)>(sql, params)?.map(|(value,)| value))
    }

    pub fn values<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        Ok(self.rows::<(T,)>(sql, params)?.into_iter().map(|(value,)| value).collect())
    }

    pub fn count(&self, sql: &str, params: impl Params) -> Result<i64> {
        Ok(self.the_row::<(i64,)>(sql, params)?.0)
    }

    /// Runs `work`, and undoes what it wrote unless `keeps` accepts its outcome.
    pub fn attempt<T>(&self, work: impl FnOnce() -> Result<T>, keeps: impl FnOnce(&Result<T>) -> bool) -> Result<T> {
        self.run("SAVEPOINT attempt", [])?;
        let outcome = work();
        if !keeps(&outcome) {
            self.run("ROLLBACK TO attempt", [])?;
        }
        self.run("RELEASE attempt", [])?;
        outcome
    }
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub fn random_hex(bytes: usize) -> Result<String> {
    let mut random = vec![0; bytes];
    getrandom::fill(&mut random).map_err(super::refusal::Refusal::internal)?;
    Ok(hex::encode(random))
}

pub fn new_id(prefix: &str) -> Result<String> {
    Ok(format!("{prefix}_{}", random_hex(12)?))
}

pub fn iso(time_ms: i64) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(time_ms).unwrap_or_default())
}

/// One object with the fields of both.
pub fn merged(mut object: Value, more: Value) -> Value {
    if let (Some(fields), Value::Object(more)) = (object.as_object_mut(), more) {
        fields.extend(more);
    }
    object
}
