//! The archive's bulky rows are binary, since a search must read thousands in a millisecond.

use crate::api::error::{Error, Result, error};
use serde::{Deserialize, Serialize};

/// Stored rows depend on it, so it can never change.
pub fn hash(bytes: &[u8]) -> u64 {
    xxhash_rust::xxh64::xxh64(bytes, 0)
}

pub fn append(row: &mut Vec<u8>, value: &impl Serialize) {
    *row = postcard::to_extend(value, std::mem::take(row)).expect("plain data always encodes into a vector");
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut row = vec![];
    append(&mut row, value);
    row
}

/// Decodes one value from the start of the row `key`, and moves past it.
#[inline]
pub fn take<'a, T: Deserialize<'a>>(key: &str, rest: &mut &'a [u8]) -> Result<T> {
    let value;
    (value, *rest) = postcard::take_from_bytes(rest).map_err(|_| damaged(key))?;
    Ok(value)
}

#[cold]
pub fn damaged(key: &str) -> Error {
    error!(StoreDamaged, "the stored value {key} is unreadable")
}

/// Passes on a failure of the whole store, and keeps any other as a message to warn with.
pub fn unless_fatal<T>(outcome: Result<T>) -> Result<Result<T, String>> {
    match outcome {
        Err(error) if error.is_fatal() => Err(error),
        outcome => Ok(outcome.map_err(|error| error.message)),
    }
}
