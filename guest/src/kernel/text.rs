//! Long text and attachments, stored once under their digest however many rows refer to them.

use super::store::Store;
use crate::api::error::{Result, error};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::borrow::Cow;
use std::fmt::Write;
use std::rc::Rc;

/// Below this, a reference and a row of its own would cost about as much as a copy.
const INLINE_BYTES: usize = 768;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Text {
    Inline(String),
    Shared { blob: String },
}

impl Text {
    pub fn new(store: &mut Store, text: impl Into<String>) -> Self {
        let text = text.into();
        if text.len() < INLINE_BYTES { Self::Inline(text) } else { Self::Shared { blob: put_blob(store, text.into()) } }
    }

    pub fn read(&self, store: &Store) -> Result<Cow<'_, str>> {
        match self {
            Self::Inline(text) => Ok(text.into()),
            Self::Shared { blob } => String::from_utf8(get_blob(store, blob)?)
                .map(Cow::Owned)
                .map_err(|_| error!(StoreDamaged, "the stored value blob/{blob} is not text")),
        }
    }
}

/// Returns the digest that `get_blob` takes.
pub fn put_blob(store: &mut Store, bytes: Vec<u8>) -> String {
    let digest = sha256_hex(&bytes);
    store.put_bytes(format!("blob/{digest}"), bytes);
    digest
}

pub fn get_blob(store: &Store, digest: &str) -> Result<Vec<u8>> {
    store.require_bytes(&format!("blob/{digest}")).map(Rc::unwrap_or_clone)
}

pub fn sha256_hex(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().fold(String::with_capacity(64), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
}
