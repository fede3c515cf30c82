//! The sandbox on Linux.

use super::mounts::{self, Mount, Mounts};
use super::{Launch, Policy, seccomp, try_out};
use crate::files::open_exact;
use crate::tools::environment::trusted_programs;
use anyhow::{Context, Result};
use rustix::fs::OFlags;
use rustix::io::{FdFlags, fcntl_setfd};
use std::io::Write;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// With a process of ours as number 1, bubblewrap returns only when the whole namespace is empty.
const INIT: [&str; 4] = ["/bin/sh", "-c", r#""$@"; exit $?"#, "sandbox"];

pub(in crate::tools) struct Sandbox {
    program: PathBuf,
    filter: Vec<u8>,
}

impl Sandbox {
    /// Fails with the reason why this machine has no sandbox.
    pub fn probe(root: &Path) -> Result<Self> {
        let program = trusted_programs("bwrap", root).into_iter().next().context("bubblewrap is not installed")?;
        let sandbox = Self { program, filter: seccomp::filter()? };
        try_out(sandbox.command(&mounts::system(), Path::new("/"), false)?)?;
        Ok(sandbox)
    }

    pub fn launch(&self, policy: &Policy, program: &Path) -> Result<Launch> {
        let (mounts, pins) = mounts::plan(policy)?;
        let mut command = self.command(&mounts, policy.cwd, policy.network)?;
        command.arg(program);
        Ok(Launch { command, pins })
    }

    fn command(&self, mounts: &Mounts, cwd: &Path, network: bool) -> Result<Command> {
        let mut passed: Vec<OwnedFd> = Vec::new();
        let mut pass = |descriptor: OwnedFd| {
            let number = descriptor.as_raw_fd().to_string();
            passed.push(descriptor);
            number
        };
        let mut command = Command::new(&self.program);
        command.args(["--unshare-pid", "--unshare-ipc", "--as-pid-1", "--die-with-parent", "--cap-drop", "ALL"]);
        command.args((!network).then_some("--unshare-net"));
        let (filter, mut writer) = std::io::pipe()?;
        writer.write_all(&self.filter)?;
        command.args(["--seccomp", &pass(filter.into())]);

        // By descriptor, so that a command which is already running cannot swap a source for a link.
        let mut source = |path: &Path| {
            let opened = open_exact(path, OFlags::PATH).with_context(|| format!("could not open {}", path.display()));
            opened.map(|file| pass(file.into()))
        };
        let mut emptied = Vec::new();
        for (path, mount) in mounts {
            match mount {
                Mount::ReadOnly => command.args(["--ro-bind-fd", &source(path)?]),
                Mount::Writable => command.args(["--bind-fd", &source(path)?]),
                Mount::Replaced(other) => command.args(["--bind-fd", &source(other)?]),
                Mount::Shown(other) => command.args(["--ro-bind-fd", &source(other)?]),
                Mount::Hidden if path.is_dir() => {
                    emptied.push(path);
                    command.args(["--perms", "0111", "--tmpfs"])
                }
                Mount::Hidden => command.args(["--ro-bind", "/dev/null"]),
                Mount::Devices => command.arg("--dev"),
                Mount::Processes => command.arg("--proc"),
            }
            .arg(path);
        }
        for path in emptied {
            command.arg("--remount-ro").arg(path);
        }
        command.arg("--chdir").arg(cwd).arg("--").args(INIT).current_dir("/");
        let inherited = open_descriptors()?;
        let hand_over = move || {
            // What pbot's own parent left open, such as a socket, would be a way out. A closed number is harmless.
            for &number in &inherited {
                // SAFETY: this only sets a flag of the child's own descriptor.
                unsafe { libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC) };
            }
            Ok(passed.iter().try_for_each(|descriptor| fcntl_setfd(descriptor, FdFlags::empty()))?)
        };
        // SAFETY: the closure makes only system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(hand_over) };
        Ok(command)
    }
}

/// All but the three standard ones.
fn open_descriptors() -> std::io::Result<Vec<RawFd>> {
    let numbers =
        std::fs::read_dir("/proc/self/fd")?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    Ok(numbers.filter(|&number| number > 2).collect())
}
