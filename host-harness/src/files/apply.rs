//! Changing files: every change is checked, and only then is any made.

use super::Guard;
use super::open::{READ, absolute, fs_error, hidden, is_missing, open_exact};
use crate::wit::filesystem::{Change, Expected, FsError, Grant, Zone};
use rustix::fs::{Access, AtFlags, Mode, OFlags, RenameFlags};
use rustix::io::Errno;
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

pub(super) fn apply(guard: &Guard, changes: &[Change], grant: &Grant) -> Result<(), FsError> {
    check_paths(guard, changes, grant)?;
    let found = changes.iter().map(check_state).collect::<Result<Vec<_>, _>>()?;
    for (index, (change, old)) in changes.iter().zip(&found).enumerate() {
        make(change, old.as_ref()).map_err(|error| {
            let made: Vec<String> = changes[..index].iter().map(describe).collect();
            let made = if made.is_empty() { "none".to_owned() } else { made.join(", ") };
            FsError::Failed(format!("could not {}: {error}. Changes made before it: {made}", describe(change)))
        })?;
    }
    Ok(())
}

fn describe(change: &Change) -> String {
    match change {
        Change::Write(write) => format!("write {}", write.path),
        Change::Mkdir(path) => format!("make the folder {path}"),
        Change::Move(moved) => format!("move {} to {}", moved.source, moved.target),
        Change::Remove(remove) => format!("remove {}", remove.path),
    }
}

fn check_paths(guard: &Guard, changes: &[Change], grant: &Grant) -> Result<(), FsError> {
    let mut named: BTreeMap<&Path, &Change> = BTreeMap::new();
    for change in changes {
        let paths = match change {
            Change::Write(write) => vec![&write.path],
            Change::Mkdir(path) => vec![path],
            Change::Move(moved) => vec![&moved.source, &moved.target],
            Change::Remove(remove) => vec![&remove.path],
        };
        for path in paths {
            if named.insert(writable(guard, path, grant)?, change).is_some() {
                return Err(FsError::Failed(format!("{path} occurs twice in one set of changes")));
            }
        }
    }
    for path in named.keys() {
        let is_file = |parent: &&Path| named.get(parent).is_some_and(|change| !matches!(change, Change::Mkdir(_)));
        if let Some(file) = path.ancestors().skip(1).find(is_file) {
            return Err(FsError::Failed(format!("{} cannot be both a file and a folder", file.display())));
        }
    }
    Ok(())
}

fn writable<'a>(guard: &Guard, text: &'a str, grant: &Grant) -> Result<&'a Path, FsError> {
    let path = absolute(text)?;
    let (resolved, zone) = guard.resolve(path).map_err(|error| fs_error(path, error))?;
    let git_control = || FsError::Denied(format!("{text} is read-only: no tool may change git's hooks or settings"));
    match zone {
        Zone::Hidden => Err(hidden(path)),
        Zone::ReadOnly => Err(git_control()),
        _ if resolved.as_os_str() != text => {
            Err(FsError::Changed(format!("{text} now leads to {}", resolved.display())))
        }
        Zone::Outside if !grant.outside.iter().any(|approved| approved == text) => {
            Err(FsError::Denied(format!("{text} is outside the workspace, and nobody approved changing it")))
        }
        Zone::Outside | Zone::Workspace => Ok(path),
    }
}

/// Returns what is known of the file that the change replaces or moves.
fn check_state(change: &Change) -> Result<Option<Metadata>, FsError> {
    let existing = |path: &str, expected: &Expected| {
        expect(Path::new(path), expected)?.ok_or_else(|| fs_error(Path::new(path), ErrorKind::NotFound.into()))
    };
    match change {
        Change::Write(write) => {
            let path = Path::new(&write.path);
            let old = expect(path, &write.expected)?;
            if old.is_some() {
                // Replacing by rename would get round the file's own permissions.
                check_access(path, path)?;
            }
            Ok(old)
        }
        Change::Mkdir(path) if Path::new(path).is_dir() => Ok(None),
        Change::Mkdir(path) => expect(Path::new(path), &Expected::Absent),
        Change::Move(moved) => {
            expect(Path::new(&moved.target), &Expected::Absent)?;
            existing(&moved.source, &moved.expected).map(Some)
        }
        Change::Remove(remove) => existing(&remove.path, &remove.expected).map(Some),
    }
}

/// Checks that `path` is as expected, and that its folder can be changed or made.
fn expect(path: &Path, expected: &Expected) -> Result<Option<Metadata>, FsError> {
    let changed = |how: &str| Err(FsError::Changed(format!("{} {how}", path.display())));
    let found = match path.symlink_metadata() {
        Ok(metadata) => Some(metadata),
        Err(error) if is_missing(&error) => None,
        Err(error) => return Err(fs_error(path, error)),
    };
    match (expected, &found) {
        (Expected::Absent, None) => {}
        (Expected::Absent, Some(_)) => return changed("already exists"),
        (Expected::Sha256(_), None) => return changed("no longer exists"),
        (Expected::Sha256(_), Some(metadata)) if !metadata.is_file() => return changed("is not a regular file"),
        (Expected::Sha256(digest), Some(_)) => {
            if sha256(path).map_err(|error| fs_error(path, error))? != *digest {
                return changed("has changed since it was read");
            }
        }
    }
    let folder = path.ancestors().skip(1).find(|parent| parent.exists()).unwrap_or(path);
    if !folder.is_dir() {
        return Err(FsError::Failed(format!("{}: {} is not a folder", path.display(), folder.display())));
    }
    check_access(path, folder)?;
    Ok(found)
}

fn check_access(path: &Path, needed: &Path) -> Result<(), FsError> {
    rustix::fs::access(needed, Access::WRITE_OK).map_err(|error| fs_error(path, error.into()))
}

fn sha256(path: &Path) -> io::Result<String> {
    let mut reader = BufReader::with_capacity(64 << 10, open_exact(path, READ)?);
    let mut hasher = Sha256::new();
    while let piece @ [_, ..] = reader.fill_buf()? {
        hasher.update(piece);
        let length = piece.len();
        reader.consume(length);
    }
    Ok(hex::encode(hasher.finalize()))
}

fn make(change: &Change, old: Option<&Metadata>) -> io::Result<()> {
    match change {
        Change::Write(write) => Slot::of(Path::new(&write.path))?.fill(&write.bytes[..], old, old.is_some()),
        Change::Mkdir(path) => open_or_make_folder(Path::new(path), Mode::RWXU).map(drop),
        Change::Move(moved) => {
            let (source, target) = (Slot::of(Path::new(&moved.source))?, Slot::of(Path::new(&moved.target))?);
            match target.take(&source.folder, source.name, false) {
                Ok(()) => source.folder.sync_all(),
                Err(error) if error.kind() == ErrorKind::CrossesDevices => {
                    target.fill(open_exact(Path::new(&moved.source), READ)?, old, false)?;
                    source.remove()
                }
                Err(error) => Err(error),
            }
        }
        Change::Remove(remove) => Slot::of(Path::new(&remove.path))?.remove(),
    }
}

fn open_or_make_folder(path: &Path, mode: Mode) -> io::Result<File> {
    match open_exact(path, OFlags::DIRECTORY) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let slot = Slot::of(path)?;
            match rustix::fs::mkdirat(&slot.folder, slot.name, mode) {
                Ok(()) | Err(Errno::EXIST) => slot.folder.sync_all()?,
                Err(error) => return Err(error.into()),
            }
            open_exact(path, OFlags::DIRECTORY)
        }
        opened => opened,
    }
}

/// A name in an open folder. Working through the folder's descriptor keeps a new link from redirecting a change.
struct Slot<'a> {
    folder: File,
    name: &'a OsStr,
}

impl<'a> Slot<'a> {
    /// Makes missing parents.
    fn of(path: &'a Path) -> io::Result<Self> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidFilename)?;
        Ok(Self { folder: open_or_make_folder(parent, Mode::from_raw_mode(0o777))?, name })
    }

    /// Puts a whole file here, with the owner and mode of `like`, or changes nothing.
    fn fill(&self, mut content: impl Read, like: Option<&Metadata>, replace: bool) -> io::Result<()> {
        let draft_name = format!(".pbot-{:016x}.tmp", fastrand::u64(..));
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mode = Mode::from_raw_mode(if like.is_some() { 0o600 } else { 0o666 });
        let mut draft = File::from(rustix::fs::openat(&self.folder, &draft_name, flags, mode)?);
        let mut finish = || {
            io::copy(&mut content, &mut draft)?;
            if let Some(like) = like {
                // Only root can give a file away; for others the file becomes theirs, as with any editor.
                let _ = std::os::unix::fs::fchown(&draft, Some(like.uid()), Some(like.gid()));
                draft.set_permissions(like.permissions())?;
            }
            draft.sync_all()?;
            self.take(&self.folder, draft_name.as_ref(), replace)
        };
        finish().inspect_err(|_| {
            let _ = rustix::fs::unlinkat(&self.folder, &draft_name, AtFlags::empty());
        })
    }

    /// Renames a file to here, durably.
    fn take(&self, folder: &File, name: &OsStr, replace: bool) -> io::Result<()> {
        let flags = if replace { RenameFlags::empty() } else { RenameFlags::NOREPLACE };
        match rustix::fs::renameat_with(folder, name, &self.folder, self.name, flags) {
            // Network disks take no flags.
            Err(Errno::INVAL | Errno::NOTSUP) => rustix::fs::renameat(folder, name, &self.folder, self.name)?,
            renamed => renamed?,
        }
        self.folder.sync_all()
    }

    fn remove(&self) -> io::Result<()> {
        rustix::fs::unlinkat(&self.folder, self.name, AtFlags::empty())?;
        self.folder.sync_all()
    }
}
