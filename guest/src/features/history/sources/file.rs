//! Reading a file of any known kind. What is wrong with it becomes a warning that names it.

use super::{Draft, dsh, personal_bot, pi};
use crate::Host;
use crate::api::error::Error;
use crate::api::view::count;
use crate::kernel::attachment::absolute;
use crate::wit::filesystem::{DirEntry, FileKind, Metadata};
use ruzstd::decoding::{FrameDecoder, StreamingDecoder};
use serde::Deserialize;
use serde::de::IgnoredAny;
use std::io::Read;

const MAX_BYTES: u64 = 256 << 20;
const TOO_LARGE: &str = "it is over the limit of 256 MiB for one session";
const READ_BYTES: u32 = 8 << 20;
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xB5, 0x2F, 0xFD];
pub const UNKNOWN: &str = "it is not a Personal Bot archive, a pi session or a dsh session log";

/// The first line of a log. Only dsh has `createdAt`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    r#type: String,
    id: String,
    created_at: Option<IgnoredAny>,
}

/// A log, taken in a line at a time.
pub(super) trait Log {
    fn take(&mut self, line: &str) -> serde_json::Result<()>;
    fn finish(self: Box<Self>) -> Draft;
}

pub fn skipped(path: &str, why: &str) -> String {
    format!("{path} was skipped: {why}")
}

/// Whatever could be read of the file, and a warning if that is not all of it.
pub fn read(host: &dyn Host, path: &str, size: u64) -> (Option<Draft>, Option<String>) {
    let mut faults = vec![];
    match bytes(host, path, size, &mut faults).and_then(|bytes| parse(path, &bytes, &mut faults)) {
        Ok(draft) if faults.is_empty() => (Some(draft), None),
        Ok(draft) => (Some(draft), Some(format!("{path} was read only in part: {}", faults.join("; ")))),
        Err(why) => (None, Some(skipped(path, faults.first().unwrap_or(&why)))),
    }
}

fn bytes(host: &dyn Host, path: &str, size: u64, faults: &mut Vec<String>) -> Result<Vec<u8>, String> {
    if size > MAX_BYTES {
        return Err(TOO_LARGE.into());
    }
    let mut bytes = Vec::with_capacity(size as usize);
    for offset in (0..size).step_by(READ_BYTES as usize) {
        let length = (size - offset).min(READ_BYTES.into()) as u32;
        bytes.extend(host.fs_read(path, offset, length).map_err(|cause| Error::from(cause).message)?.bytes);
    }
    if !bytes.starts_with(&ZSTD_MAGIC) {
        return Ok(bytes);
    }
    let (mut frames, mut plain, mut decoder) = (&bytes[..], vec![], FrameDecoder::new());
    while !frames.is_empty() {
        let (at, whole) = (bytes.len() - frames.len(), plain.len());
        let frame = StreamingDecoder::new_with_decoder(&mut frames, &mut decoder).ok();
        if frame.and_then(|frame| frame.take(MAX_BYTES + 1 - whole as u64).read_to_end(&mut plain).ok()).is_none() {
            plain.truncate(whole);
            faults.push(format!("its compressed data is torn or damaged from byte {at}"));
            break;
        }
        if plain.len() as u64 > MAX_BYTES {
            return Err(TOO_LARGE.into());
        }
    }
    Ok(plain)
}

fn parse(path: &str, bytes: &[u8], faults: &mut Vec<String>) -> Result<Draft, String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    let lines = (1_u32..).zip(text.lines()).flat_map(|(number, line)| line.split('\r').map(move |line| (number, line)));
    let mut lines = lines.filter(|(_, line)| !line.trim().is_empty());
    let Some((_, first)) = lines.next() else { return Err("it is empty".into()) };
    let header = serde_json::from_str::<Header>(first).ok().filter(|header| header.r#type == "session");
    let draft = match header {
        None if first.trim_start().starts_with('{') && text.contains("\"sessionId\"") => {
            personal_bot::read(path, &text)?
        }
        None => return Err(format!("{UNKNOWN}; those begin with a JSON object that names the session")),
        Some(Header { id, created_at, .. }) => {
            let mut log = if created_at.is_some() { dsh::log(id, path) } else { pi::log(id, path) };
            let unreadable: Vec<_> = lines.filter(|(_, line)| log.take(line).is_err()).map(|(at, _)| at).collect();
            faults.extend(unreadable.split_first().map(|(first, rest)| match rest.len() {
                0 => format!("line {first} is torn or damaged"),
                more => format!("line {first} and {} are torn or damaged", count(more as u64, "other")),
            }));
            log.finish()
        }
    };
    faults.extend(malformed.then(|| "some of it is not UTF-8".into()));
    Ok(draft)
}

/// Describes an entry of `folder`, or what it links to.
pub fn through_link(host: &dyn Host, folder: &str, entry: &DirEntry) -> Option<Metadata> {
    if entry.metadata.kind != FileKind::Symlink {
        return Some(entry.metadata);
    }
    host.fs_stat(&host.fs_resolve(&absolute(folder, &entry.name)).ok()?.path).ok()?
}
