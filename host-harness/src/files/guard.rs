//! Which zone a path is in.

use super::places::{GIT, PLACES, STORE, git_folders};
use crate::wit::filesystem::Zone;
use rustix::io::Errno;
use std::io;
use std::ops::ControlFlow;
use std::path::{Component, Path, PathBuf};

/// As in Linux.
const MAX_LINKS: u32 = 40;

/// A protected file or folder, which need not exist.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    /// Holds no link, except perhaps in its last place.
    pub path: PathBuf,
    /// What it would be if it were made.
    pub is_folder: bool,
}

impl Place {
    /// A place's own name and its target, which differ if it is a link.
    pub fn both(path: &Path, is_folder: bool) -> [Self; 2] {
        let own = match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) => real(&Path::new(".").join(parent)).join(name),
            _ => real(path),
        };
        let target = if own.is_symlink() { real(&own) } else { own.clone() };
        [own, target].map(|path| Self { path, is_folder })
    }
}

/// The places that the file tools and the shell must keep out of, or must not change.
pub struct Guard {
    root: PathBuf,
    hidden: Vec<Place>,
    read_only: Vec<Place>,
    folded_hidden: Vec<String>,
    folded_read_only: Vec<String>,
}

impl Guard {
    /// Guards a workspace. `private` names further files and folders to hide, such as pbot's settings.
    pub fn new(workspace_root: &Path, private: Vec<PathBuf>) -> Self {
        let moved = |variable: &str, usual: &'static str| {
            std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute()).map(|path| (usual, path))
        };
        let home = std::env::home_dir().map(|home| ("", home));
        let homes = [home, moved("XDG_CONFIG_HOME", ".config/"), moved("XDG_DATA_HOME", ".local/share/")];
        Self::with_homes(workspace_root, private, homes.into_iter().flatten())
    }

    /// Each of `homes` is the start of some names of credentials, and the folder that stands for it.
    pub(crate) fn with_homes(
        workspace_root: &Path,
        private: Vec<PathBuf>,
        homes: impl IntoIterator<Item = (&'static str, PathBuf)>,
    ) -> Self {
        let root = real(workspace_root);
        let mut named = vec![(root.join(STORE), true)];
        named.extend(private.into_iter().map(|path| {
            let is_folder = path.extension().is_none();
            (path, is_folder)
        }));
        for (start, home) in homes {
            for name in PLACES.credentials.iter().filter_map(|name| name.strip_prefix(start)) {
                let path = home.join(name.trim_end_matches('/'));
                if name.ends_with('/') {
                    named.extend(linked_files(&path).map(|file| (file, false)));
                }
                named.push((path, name.ends_with('/')));
            }
        }
        let mut hidden: Vec<Place> = named.iter().flat_map(|(path, is_folder)| Place::both(path, *is_folder)).collect();
        hidden.sort();
        hidden.dedup_by(|a, b| a.path == b.path);

        let hidden_paths = hidden.iter().map(|place| place.path.as_path()).chain(PLACES.system.iter().map(Path::new));
        let controls = git_folders(&root).into_iter().flat_map(|git| git_controls(&git));
        let read_only: Vec<Place> = controls.collect();
        Self {
            folded_hidden: hidden_paths.map(fold).collect(),
            folded_read_only: read_only.iter().map(|place| fold(&place.path)).collect(),
            root,
            hidden,
            read_only,
        }
    }

    /// The workspace root, with no link left in it.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The hidden places that are known by their path, not just by their name.
    pub(crate) fn hidden(&self) -> &[Place] {
        &self.hidden
    }

    /// The hooks and settings of the workspace's own repository, wherever they really are.
    pub(crate) fn read_only(&self) -> &[Place] {
        &self.read_only
    }

    /// The zone of a path that holds no link, `.` or `..`.
    pub(crate) fn zone(&self, path: &Path) -> Zone {
        let folded = fold(path);
        let within = |places: &[String]| places.iter().any(|place| folded.starts_with(place));
        if folded.split('/').any(|name| name == STORE) || within(&self.folded_hidden) {
            Zone::Hidden
        } else if controls_git(&folded) || within(&self.folded_read_only) {
            Zone::ReadOnly
        } else if path.starts_with(&self.root) {
            Zone::Workspace
        } else {
            Zone::Outside
        }
    }

    /// Where an absolute path leads. A link in a protected place passes that protection on to its target.
    pub(crate) fn resolve(&self, path: &Path) -> io::Result<(PathBuf, Zone)> {
        let mut through_read_only = false;
        let resolved = follow(path, |link| match self.zone(link) {
            Zone::Hidden => ControlFlow::Break(()),
            zone => {
                through_read_only |= zone == Zone::ReadOnly;
                ControlFlow::Continue(())
            }
        })?;
        let zone = match self.zone(&resolved) {
            Zone::Workspace | Zone::Outside if through_read_only => Zone::ReadOnly,
            zone => zone,
        };
        Ok((resolved, zone))
    }
}

/// Follows links as far as the path exists, dangling ones too. Stops at a link that `at_link` breaks on.
fn follow(path: &Path, mut at_link: impl FnMut(&Path) -> ControlFlow<()>) -> io::Result<PathBuf> {
    let mut resolved = PathBuf::new();
    let mut rest = path.to_path_buf();
    'links: for _ in 0..=MAX_LINKS {
        let mut components = rest.components();
        while let Some(component) = components.next() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => drop(resolved.pop()),
                Component::RootDir | Component::Prefix(_) => resolved.push(component),
                Component::Normal(name) => {
                    resolved.push(name);
                    let target = match std::fs::read_link(&resolved) {
                        Ok(target) => target,
                        Err(error) if error.kind() == io::ErrorKind::InvalidFilename => return Err(error),
                        Err(_) => continue,
                    };
                    if at_link(&resolved).is_break() {
                        return Ok(resolved);
                    }
                    resolved.pop();
                    rest = target.join(components.as_path());
                    continue 'links;
                }
            }
        }
        return Ok(resolved);
    }
    Err(Errno::LOOP.into())
}

/// Where a path leads, or the path itself if that cannot be told.
pub(crate) fn real(path: &Path) -> PathBuf {
    let resolved = std::path::absolute(path).and_then(|path| follow(&path, |_| ControlFlow::Continue(())));
    resolved.unwrap_or_else(|_| path.to_owned())
}

/// What makes git run programs in one git folder, with the scripts that its hooks link to.
pub(crate) fn git_controls(git: &Path) -> Vec<Place> {
    let own = PLACES.git_controls.iter().flat_map(|name| Place::both(&git.join(name), *name == "hooks"));
    own.chain(linked_files(&git.join("hooks")).flat_map(|hook| Place::both(&hook, false))).collect()
}

/// The links to files directly in a folder, as dotfile managers make them.
fn linked_files(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    links.map(|entry| entry.path()).filter(|path| path.is_file())
}

/// One spelling for all the names that a case-blind disk takes for the same, closed by a `/`.
fn fold(path: &Path) -> String {
    let text = path.to_string_lossy();
    let mut folded = if text.is_ascii() {
        text.to_ascii_lowercase()
    } else {
        // HFS+ skips these marks, and by way of upper case `ſ` becomes `s`.
        let skipped =
            |c| matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
        text.replace(skipped, "").to_uppercase().to_lowercase()
    };
    folded.push('/');
    folded
}

fn controls_git(folded: &str) -> bool {
    let mut names = folded.split_terminator('/');
    while names.any(|name| name == GIT) {
        let mut inside = names.clone();
        let Some(first) = inside.next() else { return true };
        let is_control = |name: &str| PLACES.git_controls.contains(&name);
        if is_control(first) || PLACES.git_nests.contains(&first) && inside.any(is_control) {
            return true;
        }
    }
    false
}
