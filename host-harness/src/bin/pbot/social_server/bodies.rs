//! Bodies, read and written in bounded memory.

use super::arguments::Arguments;
use super::refusal::{Refusal, Result};
use axum::body::{Body, HttpBody};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{StreamExt, stream};
use serde_json::Value;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::sync::{Mutex, OwnedMutexGuard, Semaphore, SemaphorePermit};

/// Enough for anything but a file.
pub const MAX_SMALL: usize = 128 << 10;
const MAX_LARGE: usize = 28 << 20;
const DEADLINE: Duration = Duration::from_secs(120);
/// Each holds a few copies of its file in memory.
const LARGE_AT_ONCE: usize = 4;
/// A multiple of 3, so that only the last piece is padded.
const PIECE_BYTES: u64 = 3 << 15;

/// Turns at sending a large body. A home has one at a time, so a slow one cannot keep the others waiting.
pub struct Turns {
    all: Semaphore,
    homes: Mutex<HashMap<String, Weak<Mutex<()>>>>,
}

pub type Turn<'a> = (OwnedMutexGuard<()>, SemaphorePermit<'a>);

impl Turns {
    pub fn new() -> Self {
        Self { all: Semaphore::new(LARGE_AT_ONCE), homes: Mutex::default() }
    }

    async fn take(&self, owner: &str) -> Result<Turn<'_>> {
        let mut homes = self.homes.lock().await;
        homes.retain(|_, queue| queue.strong_count() > 0);
        let queue = homes.get(owner).and_then(Weak::upgrade).unwrap_or_default();
        homes.insert(owner.into(), Arc::downgrade(&queue));
        drop(homes);
        Ok((queue.lock_owned().await, self.all.acquire().await?))
    }
}

pub fn too_large() -> Refusal {
    Refusal::new(413, "payload_too_large", "a body may have at most 128 KiB, or 28 MiB for an upload")
}

/// With `uploader`, the body may be large, and then comes with the turn that it took.
pub async fn read<'a>(body: Body, uploader: Option<(&'a Turns, &str)>) -> Result<(Vec<u8>, Option<Turn<'a>>)> {
    let most = if uploader.is_some() { MAX_LARGE } else { MAX_SMALL };
    if body.size_hint().lower() > most as u64 {
        return Err(too_large());
    }
    let reading = async {
        let (mut pieces, mut bytes, mut turn) = (body.into_data_stream(), Vec::new(), None);
        while let Some(piece) = pieces.next().await {
            bytes.extend_from_slice(&piece.map_err(|_| Refusal::invalid("the body was cut short"))?);
            if bytes.len() > most {
                return Err(too_large());
            }
            if let Some((turns, owner)) = uploader.filter(|_| turn.is_none() && bytes.len() > MAX_SMALL) {
                turn = Some(turns.take(owner).await?);
            }
        }
        Ok((bytes, turn))
    };
    let late = |_| Refusal::new(408, "request_timeout", "the body took too long to arrive");
    tokio::time::timeout(DEADLINE, reading).await.map_err(late)?
}

pub async fn read_arguments(body: Body) -> Result<Arguments> {
    let (bytes, _) = read(body, None).await?;
    let parsed = if bytes.is_empty() { Ok(Value::Null) } else { serde_json::from_slice(&bytes) };
    Arguments::new(parsed.map_err(|cause| Refusal::invalid(format!("the body is not JSON: {cause}")))?)
}

/// `before`, a file in base64 as the client takes it, and `after`. Also gives the length of all three.
pub fn around_file(before: &str, file: File, after: &str) -> Result<(Body, u64)> {
    let length = (before.len() + after.len()) as u64 + file.metadata()?.len().div_ceil(3) * 4;
    let next_piece = |file: File| {
        let mut piece = Vec::new();
        (&file).take(PIECE_BYTES).read_to_end(&mut piece)?;
        io::Result::Ok((!piece.is_empty()).then(|| (BASE64_STANDARD.encode(piece), file)))
    };
    let content =
        stream::try_unfold(
            file,
            move |file| async move { tokio::task::spawn_blocking(move || next_piece(file)).await? },
        );
    let text = |text: &str| stream::iter([Ok(text.to_owned())]);
    Ok((Body::from_stream(text(before).chain(content).chain(text(after))), length))
}
