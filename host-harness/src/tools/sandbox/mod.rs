//! The operating system's sandbox around a shell command.

#[cfg(target_os = "linux")]
mod bubblewrap;
#[cfg(target_os = "linux")]
mod mounts;
#[cfg(target_os = "linux")]
mod pins;
#[cfg(any(not(target_os = "linux"), test))]
pub(super) mod seatbelt;
#[cfg(target_os = "linux")]
mod seccomp;
#[cfg(target_os = "linux")]
mod survey;

#[cfg(not(target_os = "linux"))]
pub(super) use seatbelt::{Pins, Sandbox};
#[cfg(target_os = "linux")]
pub(super) use {bubblewrap::Sandbox, pins::Pins};

use crate::files::Guard;
use anyhow::{Result, ensure};
use std::path::{Path, PathBuf};
use std::process::Command;

/// What one command may do. No path holds a link.
pub(super) struct Policy<'a> {
    pub guard: &'a Guard,
    pub cwd: &'a Path,
    /// Always writable.
    pub temp: &'a Path,
    /// Always readable, and never writable.
    pub venv: Option<&'a Path>,
    pub read_only: bool,
    pub network: bool,
    pub runner: Option<Runner<'a>>,
}

/// What pi needs beyond what a shell command does.
pub(super) struct Runner<'a> {
    /// Must be visible.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    pub programs: Vec<PathBuf>,
    /// Its session file's, which is writable.
    pub folder: &'a Path,
    /// Its own settings. It may read them, lock them and renew its credentials, but may not add code for the user's
    /// own pi to run.
    pub settings: &'a Path,
    /// Takes whatever it adds to `settings`.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    pub scratch: &'a Path,
}

/// In a runner's settings.
const CREDENTIALS: &str = "auth.json";

/// A program that awaits its arguments, and what must stay in place while it runs.
pub(super) struct Launch {
    pub command: Command,
    pub pins: Pins,
}

impl Launch {
    pub fn plain(program: &Path, cwd: &Path) -> Self {
        let mut command = Command::new(program);
        command.current_dir(cwd);
        Self { command, pins: Pins::default() }
    }
}

/// Runs an empty script under a sandbox's command line.
fn try_out(mut sandbox: Command) -> Result<()> {
    let output = sandbox.args(["/bin/sh", "-c", ":"]).env_clear().output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{} failed: {}", sandbox.get_program().display(), complaint.trim());
    Ok(())
}
