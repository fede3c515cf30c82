//! The `filesystem` import over the real disk.

use super::Guard;
use super::open::{READ, absolute, fs_error, hidden, is_missing, met_link, open_exact};
use crate::wit::filesystem::{Change, Chunk, DirEntry, FileKind, FsError, Grant, Metadata, Resolved, Zone};
use crate::{Filesystem, Secrets};
use rustix::fs::{AtFlags, Dir, FileType, Stat};
use std::borrow::Cow;
use std::ffi::CString;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

const MAX_READ_BYTES: u32 = 64 << 20;

/// The real disk, as far as a [`Guard`] allows.
pub struct GuardedFilesystem {
    guard: Arc<Guard>,
    secrets: Secrets,
}

impl GuardedFilesystem {
    /// Reads mask whatever is in `secrets` at the time.
    pub fn new(guard: Arc<Guard>, secrets: Secrets) -> Self {
        Self { guard, secrets }
    }

    fn visible(&self, path: &Path) -> Result<PathBuf, FsError> {
        match self.guard.resolve(path).map_err(|error| fs_error(path, error))? {
            (_, Zone::Hidden) => Err(hidden(path)),
            (resolved, _) => Ok(resolved),
        }
    }

    /// Opens what `path` leads to. One with no link in it, the usual case, takes a single system call.
    fn open(&self, path: &Path) -> Result<(PathBuf, File), FsError> {
        let plain: PathBuf = path.components().collect();
        if !plain.components().any(|part| part == Component::ParentDir) && self.guard.zone(&plain) != Zone::Hidden {
            match open_exact(&plain, READ) {
                Err(error) if met_link(&error) => {}
                opened => return Ok((plain, opened.map_err(|error| fs_error(path, error))?)),
            }
        }
        let resolved = self.visible(path)?;
        let file = open_exact(&resolved, READ).map_err(|error| fs_error(path, error))?;
        Ok((resolved, file))
    }

    fn read_masked(&self, mut file: File, size: u64, offset: u64, length: u64) -> io::Result<Chunk> {
        let margin = self.secrets.margin() as u64;
        let lead = offset.min(margin);
        let wanted = lead + length + margin;
        if offset > lead {
            file.seek(SeekFrom::Start(offset - lead))?;
        }
        let mut bytes = Vec::with_capacity(wanted.min(size - (offset - lead)) as usize);
        file.take(wanted).read_to_end(&mut bytes)?;

        let asked = bytes.len().min(lead as usize)..bytes.len().min((lead + length) as usize);
        // A key that lies wholly in the margin leaves the chunk as it was.
        let stars = |bytes: &[u8]| memchr::memchr_iter(b'*', &bytes[asked.clone()]).count();
        let stars_before = stars(&bytes);
        let masked = self.secrets.mask_bytes(&mut bytes) && stars(&bytes) != stars_before;
        bytes.truncate(asked.end);
        bytes.drain(..asked.start);
        Ok(Chunk { bytes, masked })
    }

    fn entries(&self, path: &Path, folder: File, after: &str, limit: usize) -> io::Result<Vec<DirEntry>> {
        let mut folder = Dir::new(folder)?;
        let mut names: Vec<(String, CString)> = Vec::new();
        for entry in &mut folder {
            let entry = entry?;
            let name: Cow<str> = entry.file_name().to_string_lossy();
            if *name > *after && name != "." && name != ".." {
                names.push((name.into_owned(), entry.file_name().to_owned()));
            }
        }
        names.sort_unstable();
        let mut entries = Vec::new();
        for (name, raw_name) in names {
            if entries.len() == limit {
                break;
            }
            if self.guard.zone(&path.join(&name)) != Zone::Hidden {
                match rustix::fs::statat(folder.fd()?, &raw_name, AtFlags::SYMLINK_NOFOLLOW) {
                    Ok(stat) => entries.push(DirEntry { name, metadata: metadata(&stat) }),
                    Err(rustix::io::Errno::NOENT) => {}
                    Err(error) => return Err(error.into()),
                }
            }
        }
        Ok(entries)
    }
}

impl Filesystem for GuardedFilesystem {
    fn resolve(&self, path: &str) -> Result<Resolved, FsError> {
        let given = absolute(path)?;
        let (resolved, zone) = self.guard.resolve(given).map_err(|error| fs_error(given, error))?;
        match resolved.into_os_string().into_string() {
            Ok(path) => Ok(Resolved { path, zone }),
            Err(_) => Err(FsError::Failed(format!("{path} leads to a name that is not UTF-8"))),
        }
    }

    fn stat(&self, path: &str) -> Result<Option<Metadata>, FsError> {
        let path = absolute(path)?;
        let place = match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) => self.visible(parent)?.join(name),
            _ => self.visible(path)?,
        };
        if self.guard.zone(&place) == Zone::Hidden {
            return Err(hidden(path));
        }
        match rustix::fs::lstat(&place).map_err(io::Error::from) {
            Ok(stat) => Ok(Some(metadata(&stat))),
            Err(error) if is_missing(&error) => Ok(None),
            Err(error) => Err(fs_error(path, error)),
        }
    }

    fn read(&self, path: &str, offset: u64, length: u32) -> Result<Chunk, FsError> {
        if length > MAX_READ_BYTES {
            return Err(FsError::Failed(format!("{path}: one read takes at most {MAX_READ_BYTES} bytes")));
        }
        let given = absolute(path)?;
        let (_, file) = self.open(given)?;
        let metadata = file.metadata().map_err(|error| fs_error(given, error))?;
        if !metadata.is_file() {
            let kind = if metadata.is_dir() { "a folder" } else { "a pipe or a device" };
            return Err(FsError::Failed(format!("{path} is {kind}, not a regular file")));
        }
        let size = metadata.len();
        self.read_masked(file, size, offset.min(size), length.into()).map_err(|error| fs_error(given, error))
    }

    fn list(&self, path: &str, after: &str, limit: u32) -> Result<Vec<DirEntry>, FsError> {
        let given = absolute(path)?;
        let (resolved, folder) = self.open(given)?;
        self.entries(&resolved, folder, after, limit as usize).map_err(|error| match error.kind() {
            io::ErrorKind::NotADirectory => FsError::Failed(format!("{path} is not a folder")),
            _ => fs_error(given, error),
        })
    }

    fn apply(&self, changes: &[Change], grant: &Grant) -> Result<(), FsError> {
        super::apply::apply(&self.guard, changes, grant)
    }
}

fn metadata(stat: &Stat) -> Metadata {
    let kind = match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile => FileKind::File,
        FileType::Directory => FileKind::Directory,
        FileType::Symlink => FileKind::Symlink,
        _ => FileKind::Other,
    };
    let modified_ns = i128::from(stat.st_mtime) * 1_000_000_000 + i128::from(stat.st_mtime_nsec);
    Metadata { kind, size: stat.st_size as u64, modified_ns: modified_ns.clamp(0, u64::MAX.into()) as u64 }
}
