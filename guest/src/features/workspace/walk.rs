//! Visiting the files under a folder as git sees them, within a bound on work.

use super::disk::relative;
use crate::api::error::Result;
use crate::kernel::Kernel;
use crate::kernel::attachment::absolute;
use crate::wit::filesystem::{DirEntry, FileKind};
use std::ops::ControlFlow;

/// A search holds up every other agent, so it gets this long.
const MAX_MS: u64 = 1000;
const MAX_ENTRIES: u32 = 100_000;
const MAX_IGNORE_BYTES: u32 = 256 << 10;

/// Why a search ended before it had seen everything.
pub enum Stop {
    Full,
    Tired,
}

pub struct Walk<'a> {
    pub kernel: &'a Kernel,
    /// Files and folders that could not be read.
    pub unreadable: u32,
    deadline: u64,
    entries_left: u32,
    /// Each ignore file in force, outermost first, with its folder.
    rules: Vec<(String, Vec<Rule>)>,
}

impl<'a> Walk<'a> {
    pub fn new(kernel: &'a Kernel) -> Self {
        let deadline = kernel.host.now_ms() + MAX_MS;
        Self { kernel, unreadable: 0, deadline, entries_left: MAX_ENTRIES, rules: vec![] }
    }

    pub fn check_time(&self) -> ControlFlow<Stop> {
        if self.kernel.host.now_ms() > self.deadline {
            ControlFlow::Break(Stop::Tired)
        } else {
            ControlFlow::Continue(())
        }
    }

    /// Visits every entry that is not ignored, in order of name. Links are not followed.
    /// `start` itself is searched even if it is ignored.
    pub fn run(
        &mut self,
        start: &str,
        mut visit: impl FnMut(&mut Self, &str, FileKind) -> ControlFlow<Stop>,
    ) -> Result<Option<Stop>> {
        let root = &self.kernel.options.workspace_root;
        let above: Vec<_> = std::path::Path::new(start).ancestors().filter(|folder| folder.starts_with(root)).collect();
        if !above.is_empty() {
            self.add_rules(root, ".git/info/exclude");
        }
        above.iter().skip(1).rev().for_each(|folder| self.add_rules(&folder.to_string_lossy(), ".gitignore"));

        let mut open = vec![self.enter(start)?];
        while let Some(Folder { path, entries, outer_rules }) = open.last_mut() {
            let Some(DirEntry { name, metadata }) = entries.next() else {
                self.rules.truncate(*outer_rules);
                open.pop();
                continue;
            };
            let (path, is_folder) = (absolute(path, &name), metadata.kind == FileKind::Directory);
            if let ControlFlow::Break(stop) = self.check_time() {
                return Ok(Some(stop));
            }
            if name == ".git" || self.ignores(&path, is_folder) {
                continue;
            }
            if let ControlFlow::Break(stop) = visit(self, &path, metadata.kind) {
                return Ok(Some(stop));
            }
            if is_folder && self.entries_left > 0 {
                match self.enter(&path) {
                    Ok(folder) => open.push(folder),
                    Err(_) => self.unreadable += 1,
                }
            }
        }
        Ok((self.entries_left == 0).then_some(Stop::Tired))
    }

    fn enter(&mut self, path: &str) -> Result<Folder> {
        let (entries, outer_rules) = (self.kernel.host.fs_list(path, "", self.entries_left)?, self.rules.len());
        self.entries_left = self.entries_left.saturating_sub(entries.len() as u32);
        if entries.iter().any(|entry| entry.name == ".gitignore") {
            self.add_rules(path, ".gitignore");
        }
        Ok(Folder { path: path.into(), entries: entries.into_iter(), outer_rules })
    }

    fn add_rules(&mut self, folder: &str, file: &str) {
        if let Ok(chunk) = self.kernel.host.fs_read(&absolute(folder, file), 0, MAX_IGNORE_BYTES) {
            let (text, ..) = encoding_rs::UTF_8.decode(&chunk.bytes);
            self.rules.push((folder.into(), text.lines().filter_map(Rule::parse).collect()));
        }
    }

    /// The last rule that matches decides.
    fn ignores(&self, path: &str, is_folder: bool) -> bool {
        let name = path.rsplit('/').next().unwrap_or(path);
        let deciding = self.rules.iter().rev().find_map(|(folder, rules)| {
            let inner = relative(folder, path).trim_start_matches('/');
            rules.iter().rfind(|rule| {
                (is_folder || !rule.folders_only)
                    && fast_glob::glob_match(&rule.glob, if rule.is_anchored { inner } else { name })
            })
        });
        deciding.is_some_and(|rule| !rule.includes)
    }
}

/// A line of an ignore file.
struct Rule {
    glob: String,
    includes: bool,
    folders_only: bool,
    /// It matches a path from the ignore file's folder, and not a name at any depth.
    is_anchored: bool,
}

impl Rule {
    fn parse(line: &str) -> Option<Self> {
        let line = if line.ends_with("\\ ") { line } else { line.trim_end_matches(' ') };
        let pattern = line.strip_prefix('!').unwrap_or(line).trim_end_matches('/');
        // To git, braces and any later `!` are plain characters.
        let glob = pattern.trim_start_matches('/');
        let literal_start = String::from(if glob.starts_with('!') { "\\" } else { "" });
        (!pattern.is_empty() && !line.starts_with('#')).then(|| Self {
            glob: literal_start + &glob.replace('{', "\\{"),
            includes: line.starts_with('!'),
            folders_only: line.ends_with('/'),
            is_anchored: pattern.contains('/'),
        })
    }
}

struct Folder {
    path: String,
    entries: std::vec::IntoIter<DirEntry>,
    /// How many ignore files were in force outside it.
    outer_rules: usize,
}
