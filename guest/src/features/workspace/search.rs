//! The `find` and `grep` tools.

use super::disk::{self, relative};
use super::walk::{Stop, Walk};
use super::{PATH, answer, budget};
use crate::api::error::{Result, error, refuse};
use crate::api::field::{Field, Kind, Shape};
use crate::api::validate::Args;
use crate::features::action::Tool;
use crate::kernel::Kernel;
use crate::kernel::tokens::weight;
use crate::turn::tool::{ToolStep, ToolUser};
use crate::wit::filesystem::FileKind;
use regex::bytes::{Regex, RegexBuilder};
use std::ops::ControlFlow;

const NAME_PATTERN: Field = Field::new("pattern", Kind::Line { max: 256 }, "");
const TEXT_PATTERN: Field = Field::new("pattern", Kind::Verbatim { max: 2000 }, "");
const GLOB: Field = Field::new("glob", Kind::Line { max: 256 }, "");
const IGNORE_CASE: Field = Field::new("ignoreCase", Kind::Flag, "");
const LIMIT: Field = Field::new("limit", Kind::int(1, u32::MAX, 200), "");

/// Each group of alternatives multiplies the work of a match.
const MAX_GLOB_GROUPS: usize = 3;
const MAX_REGEX_BYTES: usize = 2 << 20;
const CHUNK_BYTES: usize = 256 << 10;
const BYTES_BETWEEN_CLOCK_CHECKS: usize = 4 << 10;
/// Of a long line, this much is shown on each side of where the match starts.
const EXCERPT_BYTES: usize = 150;

pub const FIND: Tool = Tool {
    name: "find",
    description: "Find files by glob, such as *.rs or src/**/*.{ts,js}. Honours .gitignore.",
    shape: Shape { required: &[NAME_PATTERN], optional: &[PATH, LIMIT] },
    writes: false,
    run: find,
};

pub const GREP: Tool = Tool {
    name: "grep",
    description: "Find lines by regex. Honours .gitignore.",
    shape: Shape { required: &[TEXT_PATTERN], optional: &[PATH, GLOB, IGNORE_CASE, LIMIT] },
    writes: false,
    run: grep,
};

/// With a slash it matches a path; with none, a name at any depth. A leading `!` inverts it.
struct Glob<'a> {
    pattern: &'a str,
    is_inverted: bool,
}

impl<'a> Glob<'a> {
    fn new(given: &'a str) -> Result<Self> {
        let groups = given.matches('{').count();
        if groups > MAX_GLOB_GROUPS || groups != given.matches('}').count() {
            refuse!(InvalidInput, "the glob {given} must have at most {MAX_GLOB_GROUPS} {{a,b}} groups, each closed");
        }
        let pattern = given.trim_start_matches('!').trim_start_matches("./").trim_end_matches('/');
        Ok(Self { pattern, is_inverted: given.starts_with('!') })
    }

    /// Models write a path from the searched folder, from their own or from the root.
    fn matches(&self, search: &Search, path: &str) -> bool {
        let is_match = |text: &str| fast_glob::glob_match(self.pattern, text);
        self.is_inverted
            != match self.pattern.contains('/') {
                true if self.pattern.starts_with('/') => is_match(path),
                true => is_match(relative(&search.start, path)) || is_match(relative(search.cwd, path)),
                false => path.rsplit('/').next().is_some_and(is_match),
            }
    }
}

/// Where a search looks, and what it has found.
struct Search<'a> {
    cwd: &'a str,
    start: String,
    start_kind: FileKind,
    found: String,
    results_left: u32,
    weight_left: usize,
}

impl<'a> Search<'a> {
    fn new(kernel: &Kernel, user: &ToolUser<'a>, args: &Args) -> Result<Self> {
        let (cwd, given) = (&user.agent.config.cwd, args.maybe_text(&PATH).unwrap_or("."));
        let start = disk::locate(kernel, &user.agent.config, given)?.path;
        let Some(found) = kernel.host.fs_stat(&start)? else {
            refuse!(NotFound, "{given} does not exist (looked for {start})");
        };
        let (results_left, weight_left) = (args.int(&LIMIT), budget(user));
        Ok(Self { cwd, start, start_kind: found.kind, found: String::new(), results_left, weight_left })
    }

    fn add(&mut self, path: &str, rest: &str) -> ControlFlow<Stop> {
        let line = format!("{}{rest}\n", relative(self.cwd, path));
        let Some(left) = self.results_left.checked_sub(1).zip(self.weight_left.checked_sub(weight(&line))) else {
            return ControlFlow::Break(Stop::Full);
        };
        (self.results_left, self.weight_left) = left;
        self.found.push_str(&line);
        ControlFlow::Continue(())
    }

    fn run(
        mut self,
        kernel: &Kernel,
        mut visit: impl FnMut(&mut Self, &mut Walk, &str, FileKind) -> ControlFlow<Stop>,
    ) -> Result<ToolStep> {
        let (mut walk, start) = (Walk::new(kernel), self.start.clone());
        let stop = match self.start_kind {
            FileKind::Directory => walk.run(&start, |walk, path, kind| visit(&mut self, walk, path, kind))?,
            kind => visit(&mut self, &mut walk, &start, kind).break_value(),
        };
        let mut text = self.found;
        text.push_str(match stop {
            Some(Stop::Full) if self.results_left == 0 => "[There are more. Raise limit, or narrow path or pattern.]",
            Some(Stop::Full) => "[There are more than fit. Narrow path or pattern.]",
            Some(Stop::Tired) => "[Stopped early, with files not yet searched. Narrow path.]",
            None if text.is_empty() => "No matches.",
            None => "",
        });
        if walk.unreadable > 0 {
            text.push_str(&format!("\n[Files or folders that could not be read: {}.]", walk.unreadable));
        }
        Ok(answer(text))
    }
}

fn find(kernel: &mut Kernel, user: &ToolUser, args: &Args) -> Result<ToolStep> {
    let glob = Glob::new(args.text(&NAME_PATTERN))?;
    Search::new(kernel, user, args)?.run(kernel, |search, _, path, kind| match glob.matches(search, path) {
        true => search.add(path, if kind == FileKind::Directory { "/" } else { "" }),
        false => ControlFlow::Continue(()),
    })
}

fn grep(kernel: &mut Kernel, user: &ToolUser, args: &Args) -> Result<ToolStep> {
    let regex = RegexBuilder::new(args.text(&TEXT_PATTERN))
        .case_insensitive(args.flag(&IGNORE_CASE))
        .size_limit(MAX_REGEX_BYTES)
        .build()
        .map_err(|cause| {
            error!(InvalidInput, "pattern must be a regex, with \\ before a literal ( [ {{ or *: {cause}")
        })?;
    let glob = args.maybe_text(&GLOB).map(Glob::new).transpose()?;
    Search::new(kernel, user, args)?.run(kernel, |search, walk, path, kind| {
        match kind == FileKind::File && glob.as_ref().is_none_or(|glob| glob.matches(search, path)) {
            true => grep_file(search, walk, &regex, path),
            false => ControlFlow::Continue(()),
        }
    })
}

/// Reads a chunk at a time, and passes over binary files.
fn grep_file(search: &mut Search, walk: &mut Walk, regex: &Regex, path: &str) -> ControlFlow<Stop> {
    let (mut offset, mut number, mut unchecked) = (0, 1, 0);
    loop {
        let Ok(chunk) = walk.kernel.host.fs_read(path, offset, CHUNK_BYTES as u32) else {
            walk.unreadable += 1;
            return ControlFlow::Continue(());
        };
        let (mut bytes, is_last) = (chunk.bytes.as_slice(), chunk.bytes.len() < CHUNK_BYTES);
        if bytes.contains(&0) {
            return ControlFlow::Continue(());
        }
        if !is_last && let Some(feed) = bytes.iter().rposition(|byte| *byte == b'\n') {
            bytes = &bytes[..=feed];
        }
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).filter(|_| offset == 0).unwrap_or(bytes);
        for raw in text.split_inclusive(|byte| *byte == b'\n') {
            let line = raw.strip_suffix(b"\r\n").or_else(|| raw.strip_suffix(b"\n")).unwrap_or(raw);
            if let Some(hit) = regex.find(line) {
                search.add(path, &format!(":{number}:{}", excerpt(line, hit.start())))?;
            }
            number += usize::from(line.len() < raw.len());
            unchecked += raw.len();
            if unchecked > BYTES_BETWEEN_CLOCK_CHECKS {
                unchecked = 0;
                walk.check_time()?;
            }
        }
        if is_last {
            return ControlFlow::Continue(());
        }
        offset += bytes.len() as u64;
    }
}

fn excerpt(line: &[u8], at: usize) -> String {
    let start = at.saturating_sub(EXCERPT_BYTES).min(line.len().saturating_sub(2 * EXCERPT_BYTES));
    let end = line.len().min(start + 2 * EXCERPT_BYTES);
    let (text, mark) = (String::from_utf8_lossy(&line[start..end]), |is_cut| if is_cut { "…" } else { "" });
    format!("{}{}{}", mark(start > 0), text.trim_matches(char::REPLACEMENT_CHARACTER), mark(end < line.len()))
}
