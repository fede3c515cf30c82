//! Finding and loading files through the host.

use crate::api::error::{Result, refuse};
use crate::kernel::Kernel;
use crate::kernel::agent::{Config, Kind};
use crate::kernel::attachment::absolute;
use crate::wit::filesystem::{Chunk, FileKind, FsError, Metadata, Resolved, Zone};

/// A larger file is read a page at a time, and is not changed.
pub const MAX_FILE_BYTES: usize = 8 << 20;

/// Where a model's `path` leads from its agent's folder.
pub fn locate(kernel: &Kernel, Config { cwd, kind, .. }: &Config, path: &str) -> Result<Resolved> {
    if path == "~" || path.starts_with("~/") {
        refuse!(InvalidInput, "{path}: ~ is not expanded; give an absolute path, or one relative to {cwd}");
    }
    let resolved = kernel.host.fs_resolve(&absolute(cwd, path))?;
    if resolved.zone == Zone::Hidden {
        refuse!(Forbidden, "{path} is protected: no tool may read or change pbot's own files or credentials");
    }
    if resolved.zone == Zone::Outside && *kind == Kind::Envoy {
        refuse!(Forbidden, "{path} is outside the workspace, which is all that is lent to this chat");
    }
    Ok(resolved)
}

/// `path` relative to `folder` if it lies within it, or else as it is.
pub fn relative<'a>(folder: &str, path: &'a str) -> &'a str {
    path.strip_prefix(folder).and_then(|rest| rest.strip_prefix('/')).unwrap_or(path)
}

/// The whole of a regular file.
pub fn load(kernel: &Kernel, path: &str, found: &Metadata) -> Result<Chunk> {
    if found.kind == FileKind::Directory {
        refuse!(InvalidInput, "{path} is a folder, not a file");
    }
    if found.size <= MAX_FILE_BYTES as u64 {
        let chunk = kernel.host.fs_read(path, 0, MAX_FILE_BYTES as u32 + 1)?;
        if chunk.bytes.len() <= MAX_FILE_BYTES {
            return Ok(chunk);
        }
    }
    refuse!(LimitReached, "{path} is over 8 MiB, too large for the file tools to change; use the shell")
}

/// Up to about `limit` bytes of a text file that a person wrote, with no BOM and LF line ends.
/// `None` if there is no such file.
pub fn prose(kernel: &Kernel, path: &str, limit: usize) -> Result<Option<Prose>> {
    let bytes = match kernel.host.fs_read(path, 0, limit as u32 + 1) {
        Err(FsError::NotFound(_)) => return Ok(None),
        read => read?.bytes,
    };
    let is_cut = bytes.len() > limit;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    // The limit may have split the last character.
    let text = if is_cut { text.trim_end_matches(char::REPLACEMENT_CHARACTER) } else { &text };
    if text.contains('\0') || malformed && (!is_cut || text.contains(char::REPLACEMENT_CHARACTER)) {
        refuse!(InvalidInput, "{path} is not UTF-8 text; save it as UTF-8");
    }
    Ok(Some(Prose { text: text.replace("\r\n", "\n").replace('\r', "\n").trim().into(), is_cut }))
}

pub struct Prose {
    pub text: String,
    /// The file goes on past `text`.
    pub is_cut: bool,
}
