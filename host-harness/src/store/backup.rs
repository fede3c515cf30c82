//! Backups, which are a folder of two SQLite files wherever the store is, and restoring them.

use super::pointer::{self, Found, Pointer};
use super::{Server, Stores, explain};
use crate::wit::storage::{Entry, Range, Scope, Write};
use crate::{SqliteStorage, Storage, private};
use anyhow::{Context, Result, bail, ensure};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use tempfile::TempDir;

const STORE: &str = "store.db";
const LIBRARY: &str = "library.db";
/// SQLite's own, beside a store.
const COMPANIONS: [&str; 2] = ["-wal", "-shm"];
const PAGE_ROWS: u32 = 64;
const COMMIT_BYTES: usize = 8 << 20;

/// What a restore did.
pub struct Restored {
    /// Of the workspace.
    pub rows: u64,
    /// Whether the library was replaced or filled too.
    pub library: bool,
}

impl Stores {
    /// Makes `folder`, with the workspace as it stood after one commit, and the library. Gives the workspace's rows.
    pub fn back_up(&self, folder: &Path) -> Result<u64> {
        let is_free = fs::read_dir(folder).map_or(!folder.exists(), |mut entries| entries.next().is_none());
        ensure!(is_free, "{} already exists, and is not an empty folder", folder.display());
        let (mut source, _copy) = self.source()?;
        write_backup(&mut *source, folder)
    }

    /// Makes a backup this workspace's store, where the settings say. The caller holds the workspace's lock.
    ///
    /// A store that exists is replaced only if `replace`, and all that is replaced is first kept in `aside`.
    pub fn restore(&self, folder: &Path, replace: bool, library: bool, aside: &Path) -> Result<Restored> {
        let is_backup = [STORE, LIBRARY].iter().all(|name| folder.join(name).is_file());
        ensure!(is_backup, "{} is not a backup: it must hold {STORE} and {LIBRARY}", folder.display());
        let mut backup = SqliteStorage::inspect(&folder.join(STORE), &folder.join(LIBRARY))?;
        let mut saved = SqliteStorage::inspect(&folder.join(LIBRARY), &folder.join(LIBRARY))?;
        if let Some(damage) = backup.damage().first() {
            bail!("the backup cannot be used: {damage}");
        }
        let refuse_unless_replacing = |exists: bool| {
            ensure!(replace || !exists, "this workspace already has a store; add --replace to set it aside");
            Ok(())
        };
        let found = pointer::read(&self.workspace_file).unwrap_or(Found::Sqlite);
        let Some(settings) = &self.settings else {
            refuse_unless_replacing(!matches!(found, Found::Nothing))?;
            let draft = draft_beside(&self.workspace_file)?;
            let mut filled = SqliteStorage::open(&draft.path().join(STORE), &self.library_file)?;
            let rows = copy_workspace(&mut backup, &mut filled)?;
            let library = restore_library(&mut saved, &mut filled, library, aside)?;
            drop(filled);
            self.set_aside(aside)?;
            move_into_place(&draft.path().join(STORE), &self.workspace_file)?;
            return Ok(Restored { rows, library });
        };
        let name = settings.name_of(&self.workspace_root);
        let (pointer, is_local) = match found {
            Found::Pointer(pointer) => (Pointer { name, ..pointer }, false),
            other => (Pointer::new(name), matches!(other, Found::Sqlite)),
        };
        refuse_unless_replacing(is_local)?;
        let mut storage = Server::new(settings)?.own(&pointer.name, &self.seat(&pointer), false)?;
        if storage.revision(Scope::Workspace).map_err(explain)? > 0 {
            refuse_unless_replacing(true)?;
            write_backup(&mut storage, &if is_local { aside.join("postgres") } else { aside.into() })?;
        }
        let library = restore_library(&mut saved, &mut storage, library, aside)?;
        let rows = storage.refill(|storage| copy_workspace(&mut backup, storage))?;
        if is_local {
            self.set_aside(aside)?;
        }
        pointer.write(&self.workspace_file).map(|()| Restored { rows, library })
    }

    /// The store where it is now, which for a move is not yet where the settings say.
    fn source(&self) -> Result<(Box<dyn Storage>, Option<TempDir>)> {
        if !matches!(pointer::read(&self.workspace_file)?, Found::Sqlite) {
            let settings = self.locate()?.context("this workspace has no store yet")?;
            return Ok((Box::new(Server::new(settings)?.inspect(&settings.name_of(&self.workspace_root))?), None));
        }
        let cause = match SqliteStorage::inspect(&self.workspace_file, &self.library_file) {
            Ok(storage) => return Ok((Box::new(storage), None)),
            Err(cause) => cause,
        };
        // With no owner up, SQLite must write beside a store to read it, which a full or read-only disk forbids.
        let copy = tempfile::tempdir()?;
        for ending in ["", "-wal"] {
            let file = with_ending(&self.workspace_file, ending);
            if file.exists() {
                fs::copy(file, with_ending(&copy.path().join(STORE), ending))?;
            }
        }
        let storage = SqliteStorage::inspect(&copy.path().join(STORE), &self.library_file).map_err(|_| cause)?;
        Ok((Box::new(storage), Some(copy)))
    }

    /// As files, since the store may be too damaged to read. Its name is left for the new one to take in one step.
    fn set_aside(&self, aside: &Path) -> Result<()> {
        for ending in std::iter::once("").chain(COMPANIONS) {
            let (file, kept) = (with_ending(&self.workspace_file, ending), with_ending(&aside.join(STORE), ending));
            if file.exists() {
                private::make_folder(aside)?;
                fs::copy(&file, &kept)
                    .and_then(|_| File::open(&kept)?.sync_all())
                    .context("cannot keep the old store")?;
            }
        }
        if aside.join(STORE).exists() && !aside.join(LIBRARY).exists() {
            keep_library(&mut *self.library_alone()?, aside)?;
        }
        let companions = COMPANIONS.iter().map(|ending| with_ending(&self.workspace_file, ending));
        Ok(companions.filter(|file| file.exists()).try_for_each(fs::remove_file)?)
    }
}

fn write_backup(source: &mut dyn Storage, folder: &Path) -> Result<u64> {
    let mut write = || {
        let draft = draft_beside(folder)?;
        let mut backup = SqliteStorage::open(&draft.path().join(STORE), &draft.path().join(LIBRARY))?;
        source.stand_still(true);
        let rows = copy_workspace(source, &mut backup);
        source.stand_still(false);
        let rows = rows?;
        replace_library(source, &mut backup)?;
        backup.seal()?;
        move_into_place(draft.path(), folder).map(|()| rows)
    };
    write().with_context(|| format!("cannot back up into {}", folder.display()))
}

fn copy_workspace(from: &mut dyn Storage, to: &mut dyn Storage) -> Result<u64> {
    let (mut revision, mut rows) = (to.revision(Scope::Workspace).map_err(explain)?, 0);
    in_batches(from, Scope::Workspace, |entries| {
        rows += entries.len() as u64;
        let writes: Vec<_> =
            entries.into_iter().map(|Entry { key, value }| Write { key, value: Some(value) }).collect();
        revision = to.commit(Scope::Workspace, revision, &writes).map_err(explain)?;
        Ok(())
    })?;
    Ok(rows)
}

fn in_batches(from: &mut dyn Storage, scope: Scope, mut take: impl FnMut(Vec<Entry>) -> Result<()>) -> Result<()> {
    let mut range = Range { start: String::new(), end: char::MAX.into(), limit: PAGE_ROWS, descending: false };
    let (mut batch, mut bytes) = (vec![], 0);
    loop {
        let page = from.scan(scope, &range).map_err(explain)?;
        let Some(last) = page.last() else { return if batch.is_empty() { Ok(()) } else { take(batch) } };
        range.start = format!("{}\0", last.key);
        bytes += page.iter().map(|entry| entry.key.len() + entry.value.len()).sum::<usize>();
        batch.extend(page);
        if bytes >= COMMIT_BYTES {
            take(std::mem::take(&mut batch))?;
            bytes = 0;
        }
    }
}

/// A small scope as it stood after one commit, and that revision.
fn read_whole(from: &mut dyn Storage, scope: Scope) -> Result<(Vec<Entry>, u64)> {
    loop {
        let (mut all, revision) = (vec![], from.revision(scope).map_err(explain)?);
        in_batches(from, scope, |entries| {
            all.extend(entries);
            Ok(())
        })?;
        if from.revision(scope).map_err(explain)? == revision {
            return Ok((all, revision));
        }
    }
}

pub(super) fn replace_library(from: &mut dyn Storage, to: &mut dyn Storage) -> Result<()> {
    put_library(read_whole(from, Scope::Library)?.0, to)
}

fn put_library(entries: Vec<Entry>, to: &mut dyn Storage) -> Result<()> {
    let (old, revision) = read_whole(to, Scope::Library)?;
    let mut values: BTreeMap<_, _> = old.into_iter().map(|entry| (entry.key, None)).collect();
    values.extend(entries.into_iter().map(|entry| (entry.key, Some(entry.value))));
    let writes: Vec<_> = values.into_iter().map(|(key, value)| Write { key, value }).collect();
    if !writes.is_empty() {
        to.commit(Scope::Library, revision, &writes).map_err(explain)?;
    }
    Ok(())
}

/// `saved` has the backup's library as its workspace scope, so that the file is only read.
fn restore_library(saved: &mut SqliteStorage, to: &mut dyn Storage, is_asked: bool, aside: &Path) -> Result<bool> {
    let is_in_use = to.revision(Scope::Library).map_err(explain)? > 0;
    if is_in_use && !is_asked {
        return Ok(false);
    }
    if is_in_use && !aside.join(LIBRARY).exists() {
        keep_library(to, aside)?;
    }
    put_library(read_whole(saved, Scope::Workspace)?.0, to).map(|()| true)
}

fn keep_library(from: &mut dyn Storage, aside: &Path) -> Result<()> {
    replace_library(from, &mut SqliteStorage::open(":memory:".as_ref(), &aside.join(LIBRARY))?)
}

fn draft_beside(path: &Path) -> Result<TempDir> {
    let parent = path.parent().context("it has no parent folder")?;
    private::make_folder(parent)?;
    Ok(private::temp_folder(parent, ".pbot-draft-")?)
}

fn move_into_place(draft: &Path, path: &Path) -> Result<()> {
    File::open(draft)?.sync_all()?;
    fs::rename(draft, path)?;
    Ok(File::open(path.parent().unwrap_or(path))?.sync_all()?)
}

fn with_ending(file: &Path, ending: &str) -> PathBuf {
    let mut name = file.as_os_str().to_owned();
    name.push(ending);
    name.into()
}
