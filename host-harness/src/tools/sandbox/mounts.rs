//! Decides what a command sees at each path.

use super::survey::survey;
use super::{CREDENTIALS, Pins, Policy, Runner};
use crate::files::{Place, real};
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

const TMP: &str = "/tmp";

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Mount {
    ReadOnly,
    Writable,
    Hidden,
    /// Another place, writable.
    Replaced(PathBuf),
    /// Another place, read-only.
    Shown(PathBuf),
    Devices,
    Processes,
}

/// In this map's order, a folder comes before everything under it.
pub(super) type Mounts = BTreeMap<PathBuf, Mount>;

pub(super) fn system() -> Mounts {
    [("/", Mount::ReadOnly), ("/dev", Mount::Devices), ("/proc", Mount::Processes)]
        .map(|(path, mount)| (path.into(), mount))
        .into()
}

pub(super) fn plan(policy: &Policy) -> Result<(Mounts, Pins)> {
    let root = policy.guard.root();
    let mut plan = Plan { mounts: system(), pins: Pins::default(), root };
    plan.mounts.insert(TMP.into(), Mount::Replaced(policy.temp.to_owned()));
    let home = std::env::home_dir().map(|home| real(&home));
    let programs = policy.runner.iter().flat_map(|runner| &runner.programs).map(PathBuf::as_path);
    let settings = policy.runner.as_ref().map(|runner| runner.settings);
    for needed in
        [Some(root), Some(policy.cwd), policy.venv, home.as_deref(), settings].into_iter().flatten().chain(programs)
    {
        // What the command needs from the real /tmp shows through, with its surroundings.
        let top = needed.ancestors().find(|folder| folder.parent() == Some(Path::new(TMP)));
        if let Some(top) = top.filter(|top| top.exists() && root != Path::new(TMP)) {
            plan.mounts.insert(top.to_owned(), Mount::ReadOnly);
        }
    }
    plan.mounts.insert(root.to_owned(), if policy.read_only { Mount::ReadOnly } else { Mount::Writable });
    plan.anchor_parents(policy.temp)?;
    plan.mounts.insert(policy.temp.to_owned(), Mount::Writable);

    let found = survey(policy.guard);
    let hidden = found.hidden.into_iter().map(|place| (place, Mount::Hidden));
    let mut places: Vec<_> = hidden.chain(found.read_only.into_iter().map(|place| (place, Mount::ReadOnly))).collect();
    places.sort_by(|(a, _), (b, _)| a.path.cmp(&b.path));
    places.dedup();
    places.retain(|(place, _)| settings.is_none_or(|folder| place.path != real(&folder.join(CREDENTIALS))));
    for (place, mount) in places {
        plan.protect(&place, mount).with_context(|| format!("could not protect {}", place.path.display()))?;
    }
    if let Some(venv) = policy.venv {
        plan.anchor_parents(venv)?;
        plan.mounts.insert(venv.to_owned(), Mount::ReadOnly);
    }
    if let Some(runner) = &policy.runner {
        plan.admit(runner).with_context(|| format!("could not lend {}", runner.settings.display()))?;
    }
    Ok((plan.mounts, plan.pins))
}

struct Plan<'a> {
    mounts: Mounts,
    pins: Pins,
    root: &'a Path,
}

impl Plan<'_> {
    fn covering(&self, path: &Path) -> Option<&Mount> {
        path.ancestors().find_map(|folder| self.mounts.get(folder))
    }

    fn admit(&mut self, runner: &Runner) -> std::io::Result<()> {
        self.mounts.insert(runner.folder.to_owned(), Mount::Writable);
        self.anchor_parents(runner.settings)?;
        // Its locks are new entries beside its files, so the folder itself must be writable, and cannot be the real one.
        self.mounts.insert(runner.settings.to_owned(), Mount::Replaced(runner.scratch.to_owned()));
        // An earlier child's mount point for a file that has since been deleted would read as an empty file.
        for entry in std::fs::read_dir(runner.scratch)?.flatten() {
            if entry.metadata().is_ok_and(|found| found.len() == 0) && !runner.settings.join(entry.file_name()).exists()
            {
                let _ = std::fs::remove_file(entry.path());
            }
        }
        for entry in std::fs::read_dir(runner.settings)? {
            let path = entry?.path();
            let Some(source) = path.canonicalize().ok().filter(|_| path.extension() != Some("lock".as_ref())) else {
                continue;
            };
            let mount = if path.ends_with(CREDENTIALS) { Mount::Replaced(source) } else { Mount::Shown(source) };
            self.mounts.entry(path).or_insert(mount);
        }
        Ok(())
    }

    fn protect(&mut self, place: &Place, mount: Mount) -> std::io::Result<()> {
        let path = &place.path;
        match self.covering(path) {
            Some(Mount::Writable) => {
                match self.anchor_parents(path).and_then(|()| self.pins.hold(path, place.is_folder)) {
                    // The command may not make it either.
                    Err(error)
                        if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) => {}
                    Err(error) if error.kind() == ErrorKind::NotADirectory => {}
                    held => held?,
                }
                if let Ok(target) = std::fs::read_link(path) {
                    self.pins.restore_later(path, target);
                }
            }
            Some(Mount::ReadOnly) if mount == Mount::Hidden => self.pins.share(path),
            _ => return Ok(()),
        }
        if path.symlink_metadata().is_ok_and(|found| !found.is_symlink()) {
            self.mounts.insert(path.clone(), mount);
        }
        Ok(())
    }

    /// A mount moves along when a folder above it is renamed, but a mount point itself cannot be renamed.
    fn anchor_parents(&mut self, path: &Path) -> std::io::Result<()> {
        let parents: Vec<&Path> = path.ancestors().skip(1).take_while(|parent| parent.starts_with(self.root)).collect();
        for parent in parents.into_iter().rev().skip(1) {
            if self.covering(parent) == Some(&Mount::Writable) && !self.mounts.contains_key(parent) {
                self.pins.hold(parent, true)?;
                self.mounts.insert(parent.to_owned(), Mount::Writable);
            }
        }
        Ok(())
    }
}
