//! Opening a path without following links, so that none can be slipped in after the guard has looked.

use crate::wit::filesystem::FsError;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

/// For reading, without waiting on a FIFO.
pub(super) const READ: OFlags = OFlags::NONBLOCK.union(OFlags::NOCTTY);

/// Fails with `ELOOP` if any part of `path` is a link.
pub(crate) fn open_exact(path: &Path, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::CLOEXEC;
    #[cfg(target_os = "linux")]
    match rustix::fs::openat2(rustix::fs::CWD, path, flags, Mode::empty(), rustix::fs::ResolveFlags::NO_SYMLINKS) {
        // Older kernels and container filters do not have this call.
        Err(Errno::NOSYS | Errno::PERM) => {}
        opened => return Ok(opened?.into()),
    }
    if super::guard::real(path) != path {
        return Err(Errno::LOOP.into());
    }
    /// `O_NOFOLLOW_ANY` on macOS.
    const NO_LINKS: OFlags =
        if cfg!(target_os = "macos") { OFlags::from_bits_retain(0x2000_0000) } else { OFlags::NOFOLLOW };
    Ok(rustix::fs::open(path, flags | NO_LINKS, Mode::empty())?.into())
}

pub(super) fn met_link(error: &io::Error) -> bool {
    Errno::from_io_error(error) == Some(Errno::LOOP)
}

pub(super) fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

pub(super) fn fs_error(path: &Path, error: io::Error) -> FsError {
    let message = format!("{}: {error}", path.display());
    match error.kind() {
        ErrorKind::NotFound => FsError::NotFound(format!("{} does not exist", path.display())),
        ErrorKind::NotADirectory => FsError::NotFound(message),
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => FsError::Denied(message),
        _ => FsError::Failed(message),
    }
}

pub(super) fn hidden(path: &Path) -> FsError {
    FsError::Denied(format!("{} is protected: no tool may use pbot's own data or credentials", path.display()))
}

pub(super) fn absolute(path: &str) -> Result<&Path, FsError> {
    if path.starts_with('/') && !path.contains('\0') {
        Ok(Path::new(path))
    } else {
        Err(FsError::Failed(format!("{path:?} is not a valid absolute path")))
    }
}
