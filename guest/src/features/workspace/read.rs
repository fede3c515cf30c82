//! The `read` tool: a page of a text file or of a folder's names, or an image.

use super::disk::{self, MAX_FILE_BYTES};
use super::{PATH, answer, budget, ledger};
use crate::api::error::{Result, refuse};
use crate::api::field::{Field, Kind, Shape};
use crate::api::validate::Args;
use crate::api::view::count;
use crate::features::action::Tool;
use crate::kernel::Kernel;
use crate::kernel::attachment::{Attachment, image_type};
use crate::kernel::text::sha256_hex;
use crate::kernel::tokens::{WEIGHT_PER_TOKEN, head_by_weight, weight};
use crate::turn::tool::{ToolOutput, ToolStep, ToolUser};
use crate::wit::filesystem::{DirEntry, FileKind};

const OFFSET: Field = Field::new("offset", Kind::int(1, u32::MAX, 1), "First line, from 1");
const LIMIT: Field = Field::new("limit", Kind::int(1, u32::MAX, 2000), "");
const BYTE: Field = Field::new("byte", Kind::OFFSET, "Only if told to");

/// How far one call looks into a huge file for a line.
const MAX_SCAN_BYTES: u64 = 256 << 20;
const SCAN_STEP: u32 = 1 << 20;
const MAX_LISTED: u32 = 20_000;

pub const READ: Tool = Tool {
    name: "read",
    description: "Read a text file by lines, view an image or list a folder.",
    shape: Shape { required: &[PATH], optional: &[OFFSET, LIMIT, BYTE] },
    writes: false,
    run: read,
};

/// The part that a call asks for: from byte `byte`, pass `skip` lines, and give up to `limit`.
struct Wanted<'a> {
    name: &'a str,
    byte: usize,
    skip: usize,
    limit: usize,
    budget: usize,
}

struct Page {
    text: String,
    /// Whole lines.
    lines: usize,
    /// Of the source.
    bytes: usize,
}

fn read(kernel: &mut Kernel, user: &ToolUser, args: &Args) -> Result<ToolStep> {
    let name = args.text(&PATH);
    let path = disk::locate(kernel, &user.agent.config, name)?.path;
    let (byte, limit) = (args.int(&BYTE) as usize, args.int(&LIMIT) as usize);
    let wanted = Wanted { name, byte, skip: args.int(&OFFSET) as usize - 1, limit, budget: budget(user) };
    let Some(found) = kernel.host.fs_stat(&path)? else {
        // Not an `Err`, which would undo this note: the agent now knows that the file is gone.
        ledger::note_seen(kernel, user.agent, &path, None)?;
        let text = format!("Error: {name} does not exist (looked for {path})");
        return Ok(ToolStep::Done(ToolOutput { failed: true, ..ToolOutput::text(text) }));
    };
    if found.kind == FileKind::Directory {
        return wanted.of_text(&listing(&kernel.host.fs_list(&path, "", MAX_LISTED)?)).map(answer);
    }
    if found.size > MAX_FILE_BYTES as u64 {
        return wanted.of_huge_file(kernel, &path, found.size).map(answer);
    }
    let chunk = disk::load(kernel, &path, &found)?;
    ledger::note_seen(kernel, user.agent, &path, Some(sha256_hex(&chunk.bytes)))?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&chunk.bytes);
    if let Some(media_type) = image_type(&chunk.bytes).filter(|_| malformed || text.contains('\0')) {
        let images = vec![Attachment::image(&mut kernel.store, name, media_type, chunk.bytes)?];
        return Ok(ToolStep::Done(ToolOutput { images, ..ToolOutput::text(format!("{name} ({media_type})")) }));
    }
    if text.contains('\0') {
        let text = format!("Error: {}", binary(name, &chunk.bytes, found.size));
        return Ok(ToolStep::Done(ToolOutput { failed: true, ..ToolOutput::text(text) }));
    }
    let mut page = wanted.of_text(&text)?;
    if chunk.masked {
        page.push_str("\n[A key in this file is shown as asterisks.]");
    }
    if malformed {
        page.push_str("\n[This file is not UTF-8; \u{fffd} stands for what could not be read.]");
    }
    Ok(answer(page))
}

fn binary(name: &str, head: &[u8], size: u64) -> String {
    let kind = infer::get(head).map_or("binary data", |kind| kind.mime_type());
    format!(
        "{name} is not text ({kind}, {}); read takes text, and PNG, JPEG, GIF or WebP up to 5 MiB",
        count(size, "byte")
    )
}

fn listing(entries: &[DirEntry]) -> String {
    let line = |DirEntry { name, metadata }: &DirEntry| match metadata.kind {
        FileKind::Directory => format!("{name}/\n"),
        FileKind::Symlink => format!("{name} (link)\n"),
        FileKind::File | FileKind::Other => format!("{name}\n"),
    };
    let more = (entries.len() == MAX_LISTED as usize).then(|| "[There may be more; use find.]\n".into());
    entries.iter().map(line).chain(more).collect()
}

/// Where the line after the first `skip` starts, or else how many line feeds there are.
fn skip_lines(bytes: &[u8], skip: usize) -> Result<usize, usize> {
    let Some(last) = skip.checked_sub(1) else { return Ok(0) };
    let feeds = || bytes.iter().enumerate().filter(|(_, byte)| **byte == b'\n');
    let total = bytes.iter().filter(|byte| **byte == b'\n').count();
    (total >= skip).then(|| feeds().nth(last)).flatten().map(|(at, _)| at + 1).ok_or(total)
}

impl Wanted<'_> {
    fn of_text(&self, text: &str) -> Result<String> {
        if text.is_empty() {
            return Ok(format!("[{} is empty.]", self.name));
        }
        let (bytes, total) = (text.as_bytes(), || text.lines().count());
        let start = bytes.get(self.byte..).and_then(|rest| skip_lines(rest, self.skip).ok()).map(|at| self.byte + at);
        let Some(start) = start.filter(|start| *start < bytes.len()) else {
            refuse!(InvalidInput, "that is past the end of {}, which has {}", self.name, count(total() as u64, "line"));
        };
        let Page { text: page, lines, bytes: length } = self.page(&bytes[start..]);
        let (end, first) = (start + length, self.skip + 1);
        Ok(match end == bytes.len() {
            true => page,
            false if lines == 0 || self.byte > 0 => format!("{page}\n[{}]", go_on(end as u64, bytes.len() as u64)),
            false => {
                let next = first + lines;
                format!("{page}\n[Lines {first}-{} of {}. Continue with offset={next}.]", next - 1, total())
            }
        })
    }

    fn of_huge_file(&self, kernel: &Kernel, path: &str, size: u64) -> Result<String> {
        let head = kernel.host.fs_read(path, 0, 8192)?.bytes;
        if head.contains(&0) {
            refuse!(InvalidInput, "{}", binary(self.name, &head, size));
        }
        let (mut start, mut skip) = (self.byte as u64, self.skip);
        while skip > 0 && start < size {
            if start - self.byte as u64 >= MAX_SCAN_BYTES {
                refuse!(
                    LimitReached,
                    "that line is too far into {} for one call; go on with byte={start} and offset={}",
                    self.name,
                    skip + 1
                );
            }
            let bytes = kernel.host.fs_read(path, start, SCAN_STEP)?.bytes;
            (start, skip) = match skip_lines(&bytes, skip) {
                Ok(at) => (start + at as u64, 0),
                Err(passed) => (start + u64::from(SCAN_STEP), skip - passed),
            };
        }
        if start >= size {
            refuse!(InvalidInput, "that is past the end of {}, which has {}", self.name, count(size, "byte"));
        }
        // More than a page can use, so a line that this cuts never passes for a whole one.
        let window = kernel.host.fs_read(path, start, self.budget as u32 * 2 + 8)?.bytes;
        let Page { text, bytes, .. } = self.page(&window);
        let end = start + bytes as u64;
        Ok(if end >= size { text } else { format!("{text}\n[{}]", go_on(end, size)) })
    }

    /// Whole lines from the start of `bytes`, or a part of the first if even that is too long.
    fn page(&self, bytes: &[u8]) -> Page {
        let (mut page, mut left) = (Page { text: String::new(), lines: 0, bytes: 0 }, self.budget);
        for raw in bytes.split_inclusive(|byte| *byte == b'\n').take(self.limit) {
            let line = String::from_utf8_lossy(raw).replace("\r\n", "\n");
            let Some(rest) = left.checked_sub(weight(&line)) else { break };
            page.text.push_str(&line);
            (left, page.lines, page.bytes) = (rest, page.lines + 1, page.bytes + raw.len());
        }
        if page.lines == 0 {
            let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            page.bytes = head_by_weight(valid, self.budget).len().max(self.budget / WEIGHT_PER_TOKEN).min(bytes.len());
            page.text = String::from_utf8_lossy(&bytes[..page.bytes]).into_owned();
        }
        page
    }
}

fn go_on(end: u64, size: u64) -> String {
    format!("{} more. Continue with byte={end} and no offset.", count(size - end, "byte"))
}
