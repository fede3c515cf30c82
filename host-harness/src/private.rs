//! Folders and files that only the user may read.

use std::fs::{DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;
use tempfile::{NamedTempFile, TempDir};

const FOLDER_MODE: u32 = 0o700;

/// With its parents, unless it exists.
pub fn make_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(FOLDER_MODE).create(folder)
}

pub fn temp_folder(parent: &Path, prefix: &str) -> io::Result<TempDir> {
    tempfile::Builder::new().prefix(prefix).permissions(Permissions::from_mode(FOLDER_MODE)).tempdir_in(parent)
}

/// Durably, and whole or not at all. Makes the file's folder if need be.
pub fn replace(file: &Path, content: impl AsRef<[u8]>) -> io::Result<()> {
    let folder = file.parent().ok_or(ErrorKind::InvalidFilename)?;
    make_folder(folder)?;
    let mut draft = NamedTempFile::new_in(folder)?;
    draft.write_all(content.as_ref())?;
    draft.as_file().sync_all()?;
    draft.persist(file)?;
    File::open(folder)?.sync_all()
}
