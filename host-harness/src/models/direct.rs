//! Streams a reply without genai, for the two APIs where none of its hooks reaches what is needed.

use super::attempt::SharedReader;
use super::draft::{MAX_REPLY_BYTES, too_long};
use super::failure;
use super::table::Provider;
use crate::wit::model::Failure;
use reqwest::Url;
use reqwest::header::CONTENT_TYPE;
use std::time::Duration;

const MAX_ERROR_BYTES: usize = 64 << 10;

/// How long to wait for the end of the body after `[DONE]`. Only a finished response frees its connection for reuse.
const LINGER: Duration = Duration::from_millis(100);

pub(super) enum Framing {
    ServerSentEvents,
    JsonLines,
}

pub(super) async fn stream(
    client: reqwest::Client,
    url: Url,
    provider: &Provider,
    body: Vec<u8>,
    framing: Framing,
    reader: &SharedReader,
) -> Result<(), Failure> {
    let broke = |error: reqwest::Error| failure::from_transport(&error);
    let mut post = client.post(url).header(CONTENT_TYPE, "application/json").body(body);
    if let Some(key) = &provider.key {
        post = post.bearer_auth(&key.0);
    }
    let mut response = post.send().await.map_err(broke)?;
    let mut pending = Vec::new();
    if !response.status().is_success() {
        while pending.len() < MAX_ERROR_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            pending.extend_from_slice(&chunk);
        }
        return Err(failure::from_status(response.status(), response.headers(), &String::from_utf8_lossy(&pending)));
    }
    let mut lines = Lines { framing, reader, data: String::new(), stray: String::new(), done: false };
    while let Some(chunk) = response.chunk().await.map_err(broke)? {
        // Lines are split as bytes, since a chunk can end inside a character.
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &chunk) {
            pending.extend_from_slice(&chunk[start..end]);
            lines.take(&pending);
            pending.clear();
            start = end + 1;
        }
        pending.extend_from_slice(&chunk[start..]);
        if pending.len() + lines.data.len() + lines.stray.len() > MAX_REPLY_BYTES {
            return Err(too_long());
        }
        if reader.lock().has_failed() {
            return Ok(());
        }
        if lines.done {
            let _ = tokio::time::timeout(LINGER, response.chunk()).await;
            return Ok(());
        }
    }
    lines.take(&pending);
    lines.take(b"");
    reader.lock().read(&lines.stray);
    Ok(())
}

struct Lines<'a> {
    framing: Framing,
    reader: &'a SharedReader,
    /// The event so far.
    data: String,
    /// Lines that belong to no event: the server answered with a plain body, often an error.
    stray: String,
    done: bool,
}

impl Lines<'_> {
    fn take(&mut self, line: &[u8]) {
        let line = String::from_utf8_lossy(line);
        let line = line.trim();
        match (&self.framing, line.split_once(':')) {
            (Framing::JsonLines, _) => self.reader.lock().read(line),
            _ if line.is_empty() => {
                self.done |= self.data == "[DONE]";
                self.reader.lock().read(&self.data);
                self.data.clear();
            }
            (_, Some(("data", data))) => self.data.push_str(data.trim_start()),
            (_, Some(("" | "event" | "id" | "retry", _))) => {}
            _ => self.stray.push_str(line),
        }
    }
}
