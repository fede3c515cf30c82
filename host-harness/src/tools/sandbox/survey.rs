//! Finds the stores and repositories around a workspace. The guard knows them by name, but a mount needs a path.

use crate::files::places::{GIT, PLACES, STORE, git_folders};
use crate::files::{Guard, Place, git_controls};
use std::collections::VecDeque;
use std::path::{Path, PathBuf};

const MAX_DEPTH: usize = 4;
const MAX_FOLDERS: usize = 2000;
/// Each takes several mounts and open descriptors.
const MAX_GIT_FOLDERS: usize = 64;
const UNSEARCHED: [&str; 5] = [GIT, STORE, "node_modules", "target", ".venv"];

pub(super) struct Survey {
    pub hidden: Vec<Place>,
    pub read_only: Vec<Place>,
}

pub(super) fn survey(guard: &Guard) -> Survey {
    let root = guard.root();
    let below = walk(root, MAX_DEPTH, |folder| !UNSEARCHED.iter().any(|name| folder.ends_with(name)));
    let beside = root.parent().map(|parent| walk(parent, 1, |_| true)).unwrap_or_default();
    let mut found = Survey { hidden: guard.hidden().to_vec(), read_only: guard.read_only().to_vec() };
    let near = below.iter().chain(&beside).map(PathBuf::as_path).chain(root.ancestors());
    for store in near.map(|folder| folder.join(STORE)).filter(|store| store.is_dir()) {
        found.hidden.extend(Place::both(&store, true));
    }

    let mut gits = Vec::new();
    for folder in &below {
        let git = folder.join(GIT);
        if folder != root && git.symlink_metadata().is_err() {
            continue;
        }
        if !is_git(&git) {
            // A pointer to a git folder, or the place where one could be made.
            found.read_only.extend(Place::both(&git, true));
        } else if git.is_symlink() {
            found.read_only.push(Place { path: git, is_folder: true });
        }
        for git in git_folders(folder).into_iter().filter(|git| git.starts_with(root)) {
            add_git_folder(git, &mut gits);
        }
    }
    found.read_only.extend(gits.iter().flat_map(|git| git_controls(git)));
    found
}

fn is_git(folder: &Path) -> bool {
    folder.join("HEAD").is_file() || folder.join("config").is_file()
}

/// Adds a git folder, and those of its submodules and linked work trees.
fn add_git_folder(git: PathBuf, gits: &mut Vec<PathBuf>) {
    if gits.len() < MAX_GIT_FOLDERS && !gits.contains(&git) && is_git(&git) {
        gits.push(git.clone());
        for nest in PLACES.git_nests.iter().map(|name| git.join(name)).filter(|nest| !nest.is_symlink()) {
            for folder in walk(&nest, usize::MAX, |folder| !folder.parent().is_some_and(is_git)) {
                add_git_folder(folder, gits);
            }
        }
    }
}

/// `top` and the wanted folders under it, nearest first. Links are not followed.
fn walk(top: &Path, depth: usize, wanted: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
    let mut found = vec![top.to_owned()];
    let mut waiting = VecDeque::from([(top.to_owned(), depth)]);
    while let Some((folder, depth @ 1..)) = waiting.pop_front() {
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        for path in folders.map(|entry| entry.path()).filter(|path| wanted(path)) {
            if found.len() == MAX_FOLDERS {
                return found;
            }
            waiting.push_back((path.clone(), depth - 1));
            found.push(path);
        }
    }
    found
}
