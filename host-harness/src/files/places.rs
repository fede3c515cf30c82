//! The names of the places that no tool may touch.

use std::path::{Path, PathBuf};

/// A workspace's store.
pub(crate) const STORE: &str = ".pbot";
pub(crate) const GIT: &str = ".git";

/// The parts of a git folder that make git run a program. `commondir` says where to find the others.
pub(crate) const GIT_CONTROLS: [&str; 4] = ["hooks", "config", "config.worktree", "commondir"];

/// The parts of a git folder that hold further git folders.
pub(crate) const GIT_NESTS: [&str; 2] = ["modules", "worktrees"];

/// `/proc` shows this process's environment. The others are second names that macOS has for every file.
pub(super) const SYSTEM: [&str; 5] = ["/proc", "/.vol", "/.nofollow", "/.resolve", "/System/Volumes/Data"];

/// Under the home folder. A closing `/` marks a folder.
pub(super) const CREDENTIALS: &[&str] = &[
    ".ssh/",
    ".aws/",
    ".azure/",
    ".gnupg/",
    ".kube/",
    ".docker/",
    ".oci/",
    ".password-store/",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".my.cnf",
    ".git-credentials",
    ".vault-token",
    ".bash_history",
    ".zsh_history",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".gem/credentials",
    ".terraform.d/credentials.tfrc.json",
    ".cache/huggingface/token",
    ".config/gh/",
    ".config/gcloud/",
    ".config/glab-cli/",
    ".config/op/",
    ".config/rclone/",
    ".config/sops/",
    ".config/containers/auth.json",
    ".config/git/credentials",
    ".local/share/keyrings/",
    "Library/Keychains/",
    // Other agents' sign-ins. Their transcripts stay readable, for history search.
    ".claude.json",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".gemini/oauth_creds.json",
    ".pi/agent/auth.json",
    ".dsh/.env",
    ".dsh/.credentials.yaml",
    ".config/github-copilot/",
    ".local/share/opencode/auth.json",
];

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
