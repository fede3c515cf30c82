//! The names of the places that no tool may touch.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// A workspace's store.
pub(crate) const STORE: &str = ".pbot";
pub(crate) const GIT: &str = ".git";

/// The lists in `places.json`, which the Node host reads too.
#[derive(serde::Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'static"))]
pub(crate) struct Places {
    /// The parts of a git folder that make git run a program. `commondir` says where to find the others.
    pub git_controls: Vec<&'static str>,
    /// The parts of a git folder that hold further git folders.
    pub git_nests: Vec<&'static str>,
    /// `/proc` shows this process's environment. The others are second names that macOS has for every file.
    pub system: Vec<&'static str>,
    /// Under the home folder. A closing `/` marks a folder. Other agents' sign-ins are among them; their
    /// transcripts stay readable, for history search.
    pub credentials: Vec<&'static str>,
}

pub(crate) static PLACES: LazyLock<Places> =
    LazyLock::new(|| serde_json::from_str(include_str!("places.json")).expect("places.json has these lists"));

/// The git folders of the work tree at `folder`: `.git` or what it points to, and the one that it shares.
pub(crate) fn git_folders(folder: &Path) -> Vec<PathBuf> {
    let pointer = |file: PathBuf, prefix: &str| {
        let text = file.is_file().then(|| std::fs::read_to_string(&file).ok())??;
        file.parent()?.join(text.strip_prefix(prefix)?.trim()).canonicalize().ok()
    };
    let own = pointer(folder.join(GIT), "gitdir:").or_else(|| folder.join(GIT).canonicalize().ok());
    let shared = own.as_ref().and_then(|own| pointer(own.join("commondir"), ""));
    own.into_iter().chain(shared).filter(|path| path.is_dir()).collect()
}
