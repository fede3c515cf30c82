//! The `*** Begin Patch` format: parsing it, and applying its hunks to a file's text.

use super::edit::{first_end, lines, split_bom};
use crate::api::error::{Result, refuse};
use crate::api::paging::preview;
use std::cell::OnceCell;

const MAX_FILES: usize = 200;
const MAX_HUNKS: usize = 1000;
const BEGIN: &str = "*** Begin Patch";
const END: &str = "*** End Patch";

pub enum Operation<'a> {
    Add { path: &'a str, text: String },
    Delete { path: &'a str },
    Update { path: &'a str, move_to: Option<&'a str>, hunks: Vec<Hunk<'a>> },
}

#[derive(Default)]
pub struct Hunk<'a> {
    /// The text of its `@@` lines: lines that come before it in the file, in order.
    anchors: Vec<&'a str>,
    /// Each with its mark: a space, `-` or `+`.
    lines: Vec<(char, &'a str)>,
    ends_file: bool,
}

impl<'a> Hunk<'a> {
    fn old_lines(&self) -> impl Iterator<Item = &'a str> {
        self.lines.iter().filter(|(mark, _)| *mark != '+').map(|(_, line)| *line)
    }
}

/// What surrounds the two markers, such as a code fence, is passed over.
pub fn parse(patch: &str) -> Result<Vec<Operation<'_>>> {
    let all: Vec<_> = split_bom(patch).1.lines().zip(1..).collect();
    let Some(begin) = all.iter().position(|(line, _)| line.trim() == BEGIN) else {
        refuse!(InvalidInput, "the patch must start with the line \"{BEGIN}\"");
    };
    let Some(end) = all.iter().rposition(|(line, _)| line.trim() == END).filter(|end| *end > begin) else {
        refuse!(InvalidInput, "the patch must end with the line \"{END}\"; it may have been cut short");
    };
    let is_heading = |line: &str| ["Add", "Delete", "Update"].iter().any(|verb| heading(line, verb).is_some());
    let sections = all[begin + 1..end].chunk_by(|_, (next, _)| !is_heading(next));
    let operations = sections.filter_map(|section| parse_section(section).transpose()).collect::<Result<Vec<_>>>()?;
    let hunks = |operation: &Operation| if let Operation::Update { hunks, .. } = operation { hunks.len() } else { 0 };
    if operations.is_empty() {
        refuse!(InvalidInput, "the patch names no file");
    }
    if operations.len() > MAX_FILES || operations.iter().map(hunks).sum::<usize>() > MAX_HUNKS {
        refuse!(LimitReached, "a patch may have {MAX_FILES} files and {MAX_HUNKS} hunks; split it");
    }
    Ok(operations)
}

fn heading<'a>(line: &'a str, verb: &str) -> Option<&'a str> {
    named(line.strip_prefix("*** ")?.strip_prefix(verb)?, " File:")
}

fn named<'a>(line: &'a str, label: &str) -> Option<&'a str> {
    Some(line.strip_prefix(label)?.trim()).filter(|path| !path.is_empty() && !path.contains(char::is_control))
}

type Numbered<'a> = (&'a str, usize);

fn unexpected<T>((line, number): Numbered, expected: &str) -> Result<T> {
    refuse!(InvalidInput, "line {number} of the patch, {:?}, must {expected}", preview(line, 80))
}

/// Empty lines at the end only set one part off from the next.
fn without_gap<'a, 'b>(lines: &'b [Numbered<'a>]) -> &'b [Numbered<'a>] {
    &lines[..lines.iter().rposition(|(line, _)| !line.is_empty()).map_or(0, |last| last + 1)]
}

fn parse_section<'a>(section: &[Numbered<'a>]) -> Result<Option<Operation<'a>>> {
    const HEADING: &str = "be \"*** Add File: PATH\", \"*** Update File: PATH\" or \"*** Delete File: PATH\"";
    let Some(((first, _), body)) = without_gap(section).split_first() else { return Ok(None) };
    if let Some(path) = heading(first, "Add") {
        let line = |numbered: &Numbered| match numbered.0.strip_prefix('+') {
            None if !numbered.0.is_empty() => unexpected(*numbered, "start with +, as it belongs to a new file"),
            added => Ok(format!("{}\n", added.unwrap_or_default())),
        };
        return Ok(Some(Operation::Add { path, text: body.iter().map(line).collect::<Result<_>>()? }));
    }
    if let Some(path) = heading(first, "Update") {
        let move_to = body.first().and_then(|(line, _)| named(line, "*** Move to:"));
        let hunks = parse_hunks(&body[usize::from(move_to.is_some())..])?;
        if hunks.is_empty() && move_to.is_none() {
            return unexpected(section[0], "be followed by a hunk or by \"*** Move to: PATH\"");
        }
        return Ok(Some(Operation::Update { path, move_to, hunks }));
    }
    let deleted = heading(first, "Delete");
    match section[usize::from(deleted.is_some())..].iter().find(|(line, _)| !line.trim().is_empty()) {
        Some(stray) => unexpected(*stray, HEADING),
        None => Ok(deleted.map(|path| Operation::Delete { path })),
    }
}

fn parse_hunks<'a>(body: &[Numbered<'a>]) -> Result<Vec<Hunk<'a>>> {
    let (mut hunks, mut hunk) = (vec![], Hunk::default());
    for part in body.chunk_by(|_, (next, _)| !next.starts_with("@@")) {
        for &(line, number) in without_gap(part) {
            match (line.strip_prefix("@@"), line.chars().next()) {
                // The line numbers of a unified diff are seldom right, and say nothing that context does not.
                (Some(rest), _) if rest.trim_start().starts_with('-') && rest.contains("@@") => {}
                (Some(rest), _) => {
                    hunk.anchors.extend(Some(rest.trim_end_matches('@').trim()).filter(|anchor| !anchor.is_empty()));
                }
                (_, Some(mark @ (' ' | '-' | '+'))) => hunk.lines.push((mark, &line[1..])),
                (_, None) => hunk.lines.push((' ', "")),
                _ if line.trim_end() == "*** End of File" => hunk.ends_file = true,
                _ => return unexpected((line, number), "start with a space, - or +, or be an @@ line"),
            }
        }
        if !hunk.lines.is_empty() {
            hunks.push(std::mem::take(&mut hunk));
        }
    }
    Ok(hunks)
}

/// Lines match exactly if they can, else but for trailing space, else but for indentation too.
const TRIMS: [fn(&str) -> &str; 3] = [|line| line, str::trim_end, str::trim];

/// Lines joined with a line feed before and after each, so that runs of them are found in linear time.
struct Joined {
    text: String,
    /// Of the line feed before each line, and then of the last.
    feeds: Vec<usize>,
}

impl Joined {
    fn new<'a>(lines: impl Iterator<Item = &'a str>) -> Self {
        let mut joined = Self { text: "\n".into(), feeds: vec![0] };
        for line in lines {
            joined.text.push_str(line);
            joined.feeds.push(joined.text.len());
            joined.text.push('\n');
        }
        joined
    }

    /// The first line, from `from` on, at whose line feed or within which `needle` starts.
    fn find(&self, needle: &str, from: usize) -> Option<usize> {
        let start = *self.feeds.get(from)?;
        let at = start + self.text[start..].find(needle)?;
        Some(self.feeds.partition_point(|feed| *feed <= at) - 1)
    }
}

struct Target<'a> {
    lines: Vec<(&'a str, &'a str)>,
    views: [OnceCell<Joined>; 3],
}

impl Target<'_> {
    fn view(&self, level: usize) -> &Joined {
        self.views[level].get_or_init(|| Joined::new(self.lines.iter().map(|(line, _)| TRIMS[level](line))))
    }

    /// The line at which the first of `hunks` starts.
    fn place(&self, hunks: &[Hunk], cursor: usize) -> Result<usize, String> {
        let (hunk, trimmed) = (&hunks[0], || self.view(TRIMS.len() - 1));
        let mut anchored = None;
        for anchor in &hunk.anchors {
            let from = anchored.unwrap_or(cursor);
            let found = trimmed().find(&format!("\n{anchor}\n"), from).or_else(|| trimmed().find(anchor, from));
            // An anchor that an earlier hunk has passed, such as its class, still holds.
            if found.is_none() && trimmed().find(anchor, 0).is_none() {
                return Err(format!("names a line that is not there: {:?}", preview(anchor, 80)));
            }
            anchored = found.or(anchored);
        }
        let length = hunk.old_lines().count();
        if length == 0 {
            return Ok(anchored.filter(|_| !hunk.ends_file).map_or(self.lines.len(), |anchor| anchor + 1));
        }
        let from =
            anchored.unwrap_or(cursor).max(if hunk.ends_file { self.lines.len().saturating_sub(length) } else { 0 });
        for (level, trim) in TRIMS.iter().enumerate() {
            let (view, needle) = (self.view(level), Joined::new(hunk.old_lines().map(trim)).text);
            let mut places = std::iter::successors(view.find(&needle, from), |last| view.find(&needle, last + 1));
            let Some(first) = places.next() else { continue };
            // Hunks that are alike take the places in turn.
            let alike = hunks[1..].iter().filter(|later| later.old_lines().eq(hunk.old_lines())).count();
            return match places.nth(alike).filter(|_| anchored.is_none()) {
                None => Ok(first),
                Some(other) => {
                    Err(format!("fits both line {} and line {}; give more context or an @@ line", first + 1, other + 1))
                }
            };
        }
        let opening = preview(hunk.old_lines().find(|line| !line.trim().is_empty()).unwrap_or_default(), 80);
        Err(format!(
            "does not match from line {} on (it starts {opening:?}); read the file, and keep hunks in order",
            from + 1
        ))
    }
}

/// Context lines stay as the file has them, and a file with no final line end gains none.
pub fn apply(file: &str, hunks: &[Hunk]) -> Result<String> {
    let (bom, text) = split_bom(file);
    let target = Target { lines: lines(text).collect(), views: Default::default() };
    let (mut result, mut cursor) = (vec![], 0);
    for (index, hunk) in hunks.iter().enumerate() {
        let start = match target.place(&hunks[index..], cursor) {
            Ok(start) => start,
            Err(fault) => refuse!(InvalidInput, "hunk {} {fault}", index + 1),
        };
        result.extend_from_slice(&target.lines[cursor..start]);
        cursor = start;
        for &(mark, line) in &hunk.lines {
            match mark {
                '+' => result.push((line, target.lines.get(cursor.saturating_sub(1)).map_or("", |(_, end)| end))),
                ' ' => result.push(target.lines[cursor]),
                _ => {}
            }
            cursor += usize::from(mark != '+');
        }
    }
    result.extend_from_slice(&target.lines[cursor..]);
    let (usual, is_open_ended) = (first_end(text), !text.is_empty() && !text.ends_with('\n'));
    let mut out = String::from(bom);
    for (index, (line, end)) in result.iter().enumerate() {
        out.push_str(line);
        if !is_open_ended || index + 1 < result.len() {
            out.push_str(if end.is_empty() { usual } else { end });
        }
    }
    Ok(out)
}
