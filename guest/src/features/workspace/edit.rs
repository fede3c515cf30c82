//! Replacing text while keeping a file's byte order mark and line ends. Models see and write LF.

use super::disk::MAX_FILE_BYTES;
use crate::api::error::{Result, refuse};
use std::collections::{HashMap, VecDeque};

const BOM: char = '\u{feff}';

/// A file's byte order mark, which may be empty, and the rest of it.
pub fn split_bom(text: &str) -> (&str, &str) {
    text.split_at(if text.starts_with(BOM) { BOM.len_utf8() } else { 0 })
}

/// Each line and its end, which only the last may lack.
pub fn lines(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split_inclusive('\n').map(|line| {
        let body = line.strip_suffix("\r\n").or_else(|| line.strip_suffix('\n')).unwrap_or(line);
        line.split_at(body.len())
    })
}

/// The end of a file's first line, or else LF.
pub fn first_end(text: &str) -> &str {
    lines(text).next().map(|(_, end)| end).filter(|end| !end.is_empty()).unwrap_or("\n")
}

/// Appends `new`, which replaces `old`. A line that is kept keeps its end; any other takes that of
/// the line in its place, or else `usual`.
fn restyle(out: &mut String, old: &str, new: &str, usual: &str) {
    if !new.contains('\n') || usual == "\n" && !old.contains('\r') {
        return out.push_str(new);
    }
    let old: Vec<_> = lines(old).filter(|(_, end)| !end.is_empty()).collect();
    let mut kept: HashMap<&str, VecDeque<&str>> = HashMap::new();
    old.iter().for_each(|(line, end)| kept.entry(line).or_default().push_back(end));
    for (index, (line, end)) in lines(new).enumerate() {
        out.push_str(line);
        if !end.is_empty() {
            let in_place = old.get(index).map_or(usual, |(_, end)| end);
            out.push_str(kept.get_mut(line).and_then(VecDeque::pop_front).unwrap_or(in_place));
        }
    }
}

/// `new` in the style of the file that it replaces. Text that has CRLF of its own keeps its line ends.
pub fn overwrite(file: &str, new: &str) -> String {
    let (bom, old) = split_bom(file);
    let mut out = String::from(if new.starts_with(BOM) { "" } else { bom });
    if new.contains("\r\n") {
        out.push_str(new)
    } else {
        restyle(&mut out, old, new, first_end(old))
    }
    out
}

/// `file` with its one occurrence of `old`, or with `all` of them, replaced by `new`.
pub fn replace(file: &str, old: &str, new: &str, all: bool) -> Result<String> {
    let (bom, raw) = split_bom(file);
    let [plain, old, new] = [raw, split_bom(old).1, split_bom(new).1].map(|text| text.replace("\r\n", "\n"));
    if old.is_empty() {
        refuse!(InvalidInput, "oldText is empty; give the text to replace, or use write for a whole file");
    }
    let line_of = |at: usize| plain[..at].matches('\n').count() + 1;
    let Some(first) = plain.find(&old) else {
        let opening = old.lines().map(str::trim).find(|line| !line.is_empty());
        let hint =
            opening.and_then(|line| plain.find(line)).map(|at| format!(" (its first line is at line {})", line_of(at)));
        refuse!(
            InvalidInput,
            "oldText was not found{}; it must match exactly, spaces included",
            hint.unwrap_or_default()
        );
    };
    if let Some(last) = plain.rfind(&old).filter(|last| !all && *last != first) {
        let (first, last) = (line_of(first), line_of(last));
        refuse!(
            InvalidInput,
            "oldText occurs more than once, first at line {first} and last at line {last}; include more of the text around it, or set replaceAll"
        );
    }
    // Where each line feed is in `plain`, and how many CRs were dropped up to and including it.
    let mut dropped = 0;
    let feeds: Vec<_> = raw
        .match_indices('\n')
        .map(|(at, _)| {
            dropped += usize::from(raw[..at].ends_with('\r'));
            (at - dropped, dropped)
        })
        .collect();
    let line_index = |at: usize| feeds.partition_point(|(feed, _)| *feed < at);
    let dropped_before = |line: usize| line.checked_sub(1).map_or(0, |previous| feeds[previous].1);
    let to_raw = |at: usize| at + dropped_before(line_index(at));

    let (mut out, mut copied) = (String::from(bom), 0);
    for (at, _) in plain.match_indices(&old) {
        let (start, end) = (to_raw(at), to_raw(at + old.len()));
        let line = line_index(at + old.len() - 1).min(feeds.len().saturating_sub(1));
        let is_crlf = feeds.get(line).is_some_and(|(_, dropped)| *dropped > dropped_before(line));
        out.push_str(&raw[copied..start]);
        restyle(&mut out, &raw[start..end], &new, if is_crlf { "\r\n" } else { "\n" });
        copied = end;
        if out.len() > MAX_FILE_BYTES {
            refuse!(LimitReached, "the result would be over 8 MiB, too large for the file tools");
        }
    }
    Ok(out + &raw[copied..])
}
