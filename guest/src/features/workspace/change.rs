//! One call's changes to files. Every write passes here: the guard, the check for stale reads, and approval.

use super::ledger::{self, Planned};
use super::{answer, disk, edit};
use crate::api::error::{Result, error, refuse};
use crate::api::view::{count, to_json};
use crate::kernel::Kernel;
use crate::kernel::attachment::absolute;
use crate::kernel::text::sha256_hex;
use crate::kernel::tokens::shorten;
use crate::turn::tool::{ToolStep, ToolUser};
use crate::wit::filesystem::{Change, Expected, FileKind, Grant, MoveFile, RemoveFile, WriteFile, Zone};
use std::rc::Rc;

/// Of all the files that one call loads.
const MAX_LOADED_BYTES: usize = 32 << 20;
/// How much of a change a person is shown when asked to approve it.
const SHOWN_WEIGHT: usize = 6000;
const OUTSIDER: &str = "something outside the file tools";

pub struct Changes<'a> {
    kernel: &'a mut Kernel,
    user: &'a ToolUser<'a>,
    drafts: Vec<Draft>,
    loaded_bytes: usize,
}

/// A file as it is on disk, and as the call has left it so far.
struct Draft {
    /// Resolved.
    path: String,
    is_outside: bool,
    before: Option<Content>,
    after: Option<Content>,
    /// The agent has read or written all of `after`.
    is_known: bool,
    moved_from: Option<usize>,
}

#[derive(Clone)]
struct Content {
    bytes: Rc<Vec<u8>>,
    digest: String,
}

impl Content {
    fn new(bytes: Vec<u8>) -> Self {
        Self { digest: sha256_hex(&bytes), bytes: Rc::new(bytes) }
    }

    fn text(&self, path: &str) -> Result<&str> {
        std::str::from_utf8(&self.bytes).ok().filter(|text| !text.contains('\0')).ok_or_else(|| {
            error!(InvalidInput, "{path} is not UTF-8 text, so rewriting it would damage it; convert it with the shell")
        })
    }
}

fn digest(content: &Option<Content>) -> Option<&str> {
    content.as_ref().map(|content| content.digest.as_str())
}

impl<'a> Changes<'a> {
    pub fn new(kernel: &'a mut Kernel, user: &'a ToolUser<'a>) -> Self {
        Self { kernel, user, drafts: vec![], loaded_bytes: 0 }
    }

    /// Makes or replaces a whole file.
    pub fn write(&mut self, path: &str, text: &str) -> Result<()> {
        let index = self.open(path)?;
        let draft = &self.drafts[index];
        let text = match draft.before.as_ref().filter(|old| !old.bytes.is_empty()) {
            None => text.to_owned(),
            Some(old) => {
                let old_text = old.text(path)?;
                if !draft.is_known {
                    let author = ledger::author(self.kernel, &draft.path, Some(&old.digest))?;
                    let author = author.as_deref().unwrap_or(OUTSIDER);
                    refuse!(
                        Conflict,
                        "{path} exists, last written by {author}, and you have not read it; read it first"
                    );
                }
                edit::overwrite(old_text, text)
            }
        };
        self.drafts[index].is_known = true;
        self.put(index, text)
    }

    /// Changes the text of a file that exists.
    pub fn rewrite(&mut self, path: &str, change: impl FnOnce(&str) -> Result<String>) -> Result<()> {
        let (index, content) = self.open_existing(path)?;
        let text = change(content.text(path)?).map_err(|cause| error!(InvalidInput, "{path}: {}", cause.message))?;
        self.put(index, text)
    }

    pub fn remove(&mut self, path: &str) -> Result<()> {
        self.take(path).map(drop)
    }

    pub fn rename(&mut self, source: &str, target: &str) -> Result<()> {
        let to = self.open(target)?;
        let (from, content) = self.take(source)?;
        if self.drafts[to].after.is_some() {
            refuse!(Conflict, "cannot move {source} to {target}, which exists; delete that first");
        }
        let is_known = self.drafts[from].is_known;
        let draft = &mut self.drafts[to];
        (draft.after, draft.is_known, draft.moved_from) = (Some(content), is_known, Some(from));
        Ok(())
    }

    fn put(&mut self, index: usize, text: String) -> Result<()> {
        if text.len() > disk::MAX_FILE_BYTES {
            refuse!(LimitReached, "{} would be over 8 MiB, too large for the file tools", self.drafts[index].path);
        }
        self.drafts[index].after = Some(Content::new(text.into_bytes()));
        Ok(())
    }

    fn take(&mut self, path: &str) -> Result<(usize, Content)> {
        let (index, content) = self.open_existing(path)?;
        let named = self.kernel.host.fs_stat(&absolute(&self.user.agent.config.cwd, path))?;
        if named.is_some_and(|found| found.kind == FileKind::Symlink) {
            let target = &self.drafts[index].path;
            refuse!(
                InvalidInput,
                "{path} is a link to {target}; name that file, or move or delete the link with the shell"
            );
        }
        self.drafts[index].after = None;
        Ok((index, content))
    }

    fn open_existing(&mut self, path: &str) -> Result<(usize, Content)> {
        let index = self.open(path)?;
        match &self.drafts[index] {
            Draft { after: Some(content), .. } => Ok((index, content.clone())),
            draft => refuse!(NotFound, "{path} does not exist (looked for {})", draft.path),
        }
    }

    /// Loads a file, if this agent may change it and has no stale view of it.
    fn open(&mut self, given: &str) -> Result<usize> {
        let agent = self.user.agent;
        let resolved = disk::locate(self.kernel, &agent.config, given)?;
        let (path, is_outside) = (resolved.path, resolved.zone == Zone::Outside);
        if resolved.zone == Zone::ReadOnly {
            refuse!(Forbidden, "{given} is read-only: no tool may change git's hooks or settings");
        }
        if is_outside && !agent.is_main() {
            let root = &self.kernel.options.workspace_root;
            refuse!(
                Forbidden,
                "{given} is outside the workspace (at {path}); a specialist may write only under {root}"
            );
        }
        if let Some(index) = self.drafts.iter().position(|draft| draft.path == path) {
            return Ok(index);
        }
        let before = self.load(given, &path)?;
        let seen = ledger::seen(self.kernel, agent, &path)?;
        if seen.is_some() && seen.as_deref() != digest(&before) {
            let author = ledger::author(self.kernel, &path, digest(&before))?;
            let (what, author) =
                (if before.is_some() { "changed" } else { "removed" }, author.as_deref().unwrap_or(OUTSIDER));
            refuse!(
                Conflict,
                "{given} was {what} by {author} since you last saw it; read it again, then redo your change"
            );
        }
        let (after, is_known) = (before.clone(), seen.is_some());
        self.drafts.push(Draft { path, is_outside, before, after, is_known, moved_from: None });
        Ok(self.drafts.len() - 1)
    }

    fn load(&mut self, given: &str, path: &str) -> Result<Option<Content>> {
        let Some(found) = self.kernel.host.fs_stat(path)? else { return Ok(None) };
        let chunk = disk::load(self.kernel, path, &found)?;
        if chunk.masked {
            refuse!(
                Forbidden,
                "{given} holds a key that is masked for you, and changing the file could destroy it; ask the user"
            );
        }
        self.loaded_bytes += chunk.bytes.len();
        if self.loaded_bytes > MAX_LOADED_BYTES {
            refuse!(LimitReached, "one call may change at most 32 MiB of files; split it");
        }
        Ok(Some(Content::new(chunk.bytes)))
    }

    /// The step that makes the changes, or that first asks a person, who is shown `details`.
    pub fn finish(self, details: &str) -> Result<ToolStep> {
        let drafts = || self.drafts.iter().filter(|draft| digest(&draft.before) != digest(&draft.after));
        let mut steps: Vec<_> = drafts().filter_map(|draft| self.change(draft)).collect();
        if steps.is_empty() {
            return Ok(answer("Nothing changed: the content is already as you gave it."));
        }
        // If the disk fails part of the way, nothing has yet been removed.
        steps.sort_by_key(|change| matches!(change, Change::Remove(_)));
        let outside: Vec<_> = drafts().filter(|draft| draft.is_outside).map(|draft| draft.path.clone()).collect();
        let list =
            |base: Option<&str>| steps.iter().map(|change| describe(change, base)).collect::<Vec<_>>().join("\n");

        let subject: Vec<_> =
            drafts().map(|draft| (&draft.path, digest(&draft.before), digest(&draft.after))).collect();
        let summary = match outside.is_empty() {
            true => String::new(),
            false => format!(
                "Change files outside the workspace: {}\n{}\n\n{}",
                outside.join(", "),
                list(None),
                shorten(details, SHOWN_WEIGHT, "the agent's records have it all")
            ),
        };
        // Checked even if nothing is outside, since an approved path may have come to lead inside.
        if let Some(ask) = self.user.approval(summary, &to_json(&subject))?.filter(|_| !outside.is_empty()) {
            return Ok(ask);
        }

        let message = format!("Done:\n{}", list(Some(&self.user.agent.config.cwd)));
        let root = &self.kernel.options.workspace_root;
        let files = drafts().map(|draft| disk::relative(root, &draft.path).to_owned()).collect();
        let planned = drafts().map(|draft| Planned {
            path: draft.path.clone(),
            digest: digest(&draft.after).map(String::from),
            is_known: draft.is_known,
        });
        let planned = planned.collect();
        ledger::plan(self.kernel, self.user.agent, planned);
        Ok(ToolStep::Change { changes: steps, grant: Grant { outside }, message, files })
    }

    /// `None` for the source of a move, which its target's change covers.
    fn change(&self, draft: &Draft) -> Option<Change> {
        let path = draft.path.clone();
        let expected =
            |draft: &Draft| digest(&draft.before).map_or(Expected::Absent, |hex| Expected::Sha256(hex.into()));
        match (&draft.after, self.source_of(draft)) {
            (_, Some(source)) => {
                Some(Change::Move(MoveFile { source: source.path.clone(), target: path, expected: expected(source) }))
            }
            (Some(content), None) => {
                Some(Change::Write(WriteFile { path, bytes: content.bytes.to_vec(), expected: expected(draft) }))
            }
            _ if self.drafts.iter().filter_map(|other| self.source_of(other)).any(|source| source.path == path) => None,
            _ => Some(Change::Remove(RemoveFile { path, expected: expected(draft) })),
        }
    }

    /// The file that becomes `draft` by a plain move, which keeps its mode.
    fn source_of(&self, draft: &Draft) -> Option<&Draft> {
        let source = &self.drafts[draft.moved_from?];
        let is_plain = draft.before.is_none() && source.after.is_none() && draft.after.is_some();
        (is_plain && digest(&source.before) == digest(&draft.after)).then_some(source)
    }
}

/// With paths relative to `base`, if there is one.
fn describe(change: &Change, base: Option<&str>) -> String {
    let name = |path: &str| base.map_or(path, |base| disk::relative(base, path)).to_owned();
    match change {
        Change::Write(WriteFile { path, bytes, expected }) => {
            let verb = if *expected == Expected::Absent { "create" } else { "update" };
            format!("{verb} {} ({})", name(path), count(bytes.len() as u64, "byte"))
        }
        Change::Mkdir(path) => format!("create {}/", name(path)),
        Change::Move(MoveFile { source, target, .. }) => format!("move {} to {}", name(source), name(target)),
        Change::Remove(RemoveFile { path, .. }) => format!("delete {}", name(path)),
    }
}
