//! Child processes that never outlive their owner.

use super::capture::Capture;
use rustix::process::{Pid, Signal};
use std::io::{self, PipeWriter, Write};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

/// Its input closes when pbot ends, however that happens.
const WATCHDOG: &str = r#"read group || exit; read _; kill -$1 -$group && sleep 2 && kill -KILL -$group"#;

/// How long to read on after a command has ended, in case something that left its group holds the pipe.
pub(super) const LAST_OUTPUT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    AtOnce,
    /// `SIGTERM`, then `SIGKILL` two seconds later.
    Gently,
}

/// A child in a session of its own, and so with no terminal. Its process group ends when this is dropped.
pub(super) struct ProcessTree {
    pub child: Child,
    group: Option<Pid>,
    ending: Ending,
    watchdog: Child,
    _lifeline: PipeWriter,
}

impl ProcessTree {
    pub fn spawn(mut command: Command, ending: Ending) -> io::Result<Self> {
        let (watched, lifeline) = io::pipe()?;
        let watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG, "pbot-watchdog", if ending == Ending::Gently { "TERM" } else { "KILL" }])
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .current_dir("/")
            .process_group(0)
            .stdin(watched)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        // The child reports itself, so that there is no moment at which it runs unwatched.
        let mut report = lifeline.try_clone()?;
        let enter_session = move || writeln!(report, "{}", rustix::process::setsid()?.as_raw_nonzero());
        // SAFETY: the closure makes only system calls, and neither allocates nor locks.
        let child = unsafe { command.pre_exec(enter_session) }.spawn()?;
        let group = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        Ok(Self { child, group, ending, watchdog, _lifeline: lifeline })
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        if let (Ending::AtOnce, Some(group)) = (self.ending, self.group) {
            // Both fail only if there is nothing left to end.
            let _ = rustix::process::kill_process_group(group, Signal::KILL);
            let _ = self.watchdog.start_kill();
        }
    }
}

/// Runs a command with no input, and both of its outputs in `capture`. Gives `None` if `limit` ended it.
pub(super) async fn run(
    mut command: Command,
    limit: Duration,
    capture: &mut Capture,
) -> io::Result<Option<ExitStatus>> {
    let (reader, writer) = io::pipe()?;
    let mut output = pipe::Receiver::from_owned_fd(reader.into())?;
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    let mut tree = ProcessTree::spawn(command, Ending::AtOnce)?;
    let status = tokio::select! {
        status = tokio::time::timeout(limit, tree.child.wait()) => status.ok().transpose()?,
        never = async { capture.fill(&mut output).await; std::future::pending().await } => never,
    };
    drop(tree);
    let _ = tokio::time::timeout(LAST_OUTPUT, capture.fill(&mut output)).await;
    Ok(status)
}
