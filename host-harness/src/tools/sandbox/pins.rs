//! Protection for places that cannot be mounted over as they are: missing ones and links.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, UNIX_EPOCH};

/// As a time of change, this marks a stand-in that nobody has written to, even one that a crash left behind.
const MARK: Duration = Duration::from_secs(86_399);

/// A killed command's processes take a moment to end, and removing a stand-in would unmount it under them.
const LINGER: Duration = Duration::from_millis(250);

/// How many commands rely on each stand-in.
static USERS: Mutex<BTreeMap<PathBuf, usize>> = Mutex::new(BTreeMap::new());

fn users() -> MutexGuard<'static, BTreeMap<PathBuf, usize>> {
    USERS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn is_untouched(path: &Path) -> bool {
    path.symlink_metadata().and_then(|found| found.modified()).is_ok_and(|time| time == UNIX_EPOCH + MARK)
}

enum Pin {
    StandIn(PathBuf),
    Link { path: PathBuf, target: PathBuf },
}

impl Drop for Pin {
    fn drop(&mut self) {
        match self {
            Self::StandIn(path) => {
                let mut users = users();
                let remaining = users.remove(path).unwrap_or(1) - 1;
                if remaining > 0 {
                    users.insert(path.clone(), remaining);
                } else if is_in_place(path) && fs::remove_dir(&path).is_err() && is_untouched(path) {
                    let _ = fs::remove_file(path);
                }
            }
            Self::Link { path, target } if is_in_place(path) && fs::read_link(&path).ok().as_ref() != Some(target) => {
                let _ = fs::rename(&path, path.with_added_extension(format!("refused-{:08x}", fastrand::u32(..))));
                let restored = std::os::unix::fs::symlink(target, &path);
                tracing::warn!(?restored, "a command changed the protected link {}", path.display());
            }
            Self::Link { .. } => {}
        }
    }
}

/// No link has taken the place of a folder above it.
fn is_in_place(path: &Path) -> bool {
    path.parent().is_some_and(|parent| crate::files::real(parent) == parent)
}

/// What one command's sandbox has put in the workspace, or must put back.
#[derive(Default)]
pub(in crate::tools) struct Pins(Vec<Pin>);

impl Pins {
    /// Sees to it that something is at `path`, whose folder must exist, until the command has ended.
    pub(super) fn hold(&mut self, path: &Path, is_folder: bool) -> io::Result<()> {
        let mut users = users();
        if !users.contains_key(path) && !is_untouched(path) {
            match make_stand_in(path, is_folder) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(()),
                made => made?,
            }
        }
        *users.entry(path.to_owned()).or_default() += 1;
        self.0.push(Pin::StandIn(path.to_owned()));
        Ok(())
    }

    /// Keeps another command's stand-in, if that is what is at `path`.
    pub(super) fn share(&mut self, path: &Path) {
        if let Some(count) = users().get_mut(path) {
            *count += 1;
            self.0.push(Pin::StandIn(path.to_owned()));
        }
    }

    /// Puts a link back afterwards, setting aside whatever took its place.
    pub(super) fn restore_later(&mut self, path: &Path, target: PathBuf) {
        self.0.push(Pin::Link { path: path.to_owned(), target });
    }

    /// For when no process of the command is left.
    pub fn release(mut self) {
        drop(InnerFirst(std::mem::take(&mut self.0)));
    }
}

impl Drop for Pins {
    fn drop(&mut self) {
        let pins = InnerFirst(std::mem::take(&mut self.0));
        if let (false, Ok(runtime)) = (pins.0.is_empty(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move {
                tokio::time::sleep(LINGER).await;
                drop(pins);
            });
        }
    }
}

struct InnerFirst(Vec<Pin>);

impl Drop for InnerFirst {
    fn drop(&mut self) {
        self.0.drain(..).rev().for_each(drop);
    }
}

fn make_stand_in(path: &Path, is_folder: bool) -> io::Result<()> {
    let made = if is_folder {
        DirBuilder::new().mode(0o700).create(path)?;
        File::open(path)?
    } else {
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
        if path.ends_with("commondir") {
            // Git stops at an empty one. This one says what having none says.
            file.write_all(b".\n")?;
        }
        file
    };
    // Some disks keep no times, and there a stand-in file is left behind.
    let _ = made.set_modified(UNIX_EPOCH + MARK);
    Ok(())
}
