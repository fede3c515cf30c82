//! The text that stands in the place of `store.db` when a workspace is in PostgreSQL.
//!
//! SQLite cannot open it, so no host that knows only SQLite can start a second, empty store.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

const FIRST_LINE: &str = "This workspace is stored in PostgreSQL.\n";
const MAX_BYTES: u64 = 16 << 10;

pub enum Found {
    Nothing,
    Sqlite,
    Pointer(Pointer),
}

#[derive(Deserialize, Serialize)]
pub struct Pointer {
    /// Only ever compared with the settings, since a checkout can bring this file.
    pub name: String,
    /// Tells this folder from the workspace's folders on other machines.
    pub seat: String,
}

/// Closing a file drops this process's SQLite locks on it, so the store must not be open.
pub fn read(file: &Path) -> Result<Found> {
    let mut start = vec![];
    match File::open(file).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut start)) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Found::Nothing),
        read => read.with_context(|| format!("cannot read the store {}", file.display()))?,
    };
    let Some(json) = start.strip_prefix(FIRST_LINE.as_bytes()) else { return Ok(Found::Sqlite) };
    serde_json::from_slice(json).map(Found::Pointer).with_context(|| format!("{} is damaged", file.display()))
}

impl Pointer {
    pub fn new(name: String) -> Self {
        Self { name, seat: format!("{:016x}", super::random()) }
    }

    pub fn write(&self, file: &Path) -> Result<()> {
        let text = format!("{FIRST_LINE}{}\n", serde_json::to_string(self)?);
        crate::private::replace(file, text).with_context(|| format!("cannot write {}", file.display()))
    }
}
