//! Passing lines to and from a child, until it ends or is told to.

use crate::tools::capture::Capture;
use crate::tools::process::{Ending, LAST_OUTPUT, ProcessTree};
use crate::tools::sandbox::Launch;
use crate::wit::process::{self, Exit};
use crate::{Pipes, Secrets};
use anyhow::{Context, Result};
use futures_util::FutureExt;
use futures_util::future::FusedFuture;
use std::fs::File;
use std::io::{PipeReader, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};
use tokio::io::AsyncWriteExt;
use tokio::process::ChildStdin;
use tokio::sync::{mpsc, oneshot};

const MAX_LINE_MIB: usize = 64;
const MAX_STDERR_BYTES: usize = 4 << 10;
const READ_BYTES: usize = 64 << 10;
/// After its input has closed, a child has this long to leave by itself.
const GRACE: Duration = Duration::from_secs(1);
/// How long to await the rest of its output, in case something that left its group holds the pipe.
const LAST_LINES: Duration = Duration::from_secs(5);
/// Unhurried lines gather for this long, so that each does not cost the engine a tick.
const NAP: Duration = Duration::from_millis(15);

/// The protocol log, if the user wants one.
pub struct Log(Option<File>);

impl Log {
    pub fn open(path: Option<PathBuf>) -> Result<Self> {
        let open = |path: PathBuf| {
            let file = File::options().create(true).append(true).mode(0o600).custom_flags(libc::O_NOFOLLOW).open(&path);
            file.with_context(|| format!("cannot open {}", path.display()))
        };
        path.map(open).transpose().map(Self)
    }

    fn note(&self, mark: &str, text: &str) {
        if let Some(mut file) = self.0.as_ref() {
            let time = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
            // A log that cannot be written is no reason to fail the work.
            let _ = file.write_all(format!("{time} {mark} {text}\n").as_bytes());
        }
    }
}

pub async fn converse(
    prepared: Launch,
    launch: process::Launch,
    pipes: Pipes,
    secrets: Secrets,
    log: Log,
) -> Result<Exit> {
    let (Launch { command, pins }, Pipes { input, output }, log) = (prepared, pipes, Arc::new(log));
    let (stdout, childs_end) = std::io::pipe()?;
    let mut command = tokio::process::Command::from(command);
    command.stdin(Stdio::piped()).stdout(childs_end).stderr(Stdio::piped());
    let mut tree = ProcessTree::spawn(command, Ending::AtOnce)?;
    let (stdin, mut stderr) = tree.child.stdin.take().zip(tree.child.stderr.take()).context("it has no pipes")?;
    log.note("start", &launch.name);

    let mut complaints = Capture::new(MAX_STDERR_BYTES, &secrets);
    let ((has_read, reading), readers_log) = (oneshot::channel(), log.clone());
    // On a thread of its own: a pipe that the runtime watched would wake it at every write, even during a nap.
    std::thread::Builder::new()
        .spawn(move || has_read.send(read(stdout, &launch, &*output, &secrets, &readers_log)))?;
    let mut reading = reading.fuse();
    let cause = tokio::select! {
        status = tree.child.wait() => describe(status?),
        () = write(stdin, input, &log).then(|()| tokio::time::sleep(GRACE)) => "was ended".into(),
        Ok(true) = &mut reading => format!("wrote a line of over {MAX_LINE_MIB} MiB"),
        never = complaints.fill(&mut stderr).then(|()| std::future::pending()) => never,
    };
    drop(tree);
    if !reading.is_terminated() {
        let _ = tokio::time::timeout(LAST_LINES, reading).await;
    }
    let _ = tokio::time::timeout(LAST_OUTPUT, complaints.fill(&mut stderr)).await;
    drop(pins);
    let stderr = complaints.into_text();
    log.note("exit", format!("{cause} {stderr}").trim_end());
    Ok(Exit { cause, stderr })
}

/// Returns when the engine has closed the input, even if the child has stopped reading it.
async fn write(mut stdin: ChildStdin, mut input: mpsc::UnboundedReceiver<String>, log: &Log) {
    let (mut queued, mut written) = (Vec::new(), 0);
    loop {
        tokio::select! {
            biased;
            length = stdin.write(&queued[written..]), if written < queued.len() => {
                // A child that has closed its input is about to exit, or to be found silent.
                written = length.map_or(queued.len(), |length| written + length);
                if written == queued.len() {
                    (queued, written) = (Vec::new(), 0);
                }
            }
            line = input.recv() => {
                let Some(line) = line else { return };
                log.note(">", &line);
                queued.extend_from_slice(line.as_bytes());
                queued.push(b'\n');
            }
        }
    }
}

/// Reads to the end, or to a line that is too long, and says whether it met one.
fn read(
    mut stdout: PipeReader,
    launch: &process::Launch,
    output: &(dyn Fn(Vec<String>) + Send + Sync),
    secrets: &Secrets,
    log: &Log,
) -> bool {
    let begins = |line: &[u8], prefixes: &[String]| prefixes.iter().any(|prefix| line.starts_with(prefix.as_bytes()));
    let (mut piece, mut partial, mut lines) = (vec![0; READ_BYTES], Vec::new(), Vec::new());
    let mut has_napped = false;
    loop {
        let is_dry = has_napped && rustix::io::ioctl_fionread(&stdout) == Ok(0);
        let length = if is_dry { 0 } else { stdout.read(&mut piece).unwrap_or(0) };
        let (mut may_nap, mut start) = (false, 0);
        for end in memchr::memchr_iter(b'\n', &piece[..length]) {
            partial.extend_from_slice(&piece[std::mem::replace(&mut start, end + 1)..end]);
            let is_ignored = begins(&partial, &launch.ignored);
            may_nap = is_ignored || begins(&partial, &launch.unhurried);
            if !is_ignored || log.0.is_some() {
                secrets.mask_bytes(&mut partial);
                let line = String::from_utf8_lossy(&partial).into_owned();
                log.note("<", &line);
                lines.extend((!is_ignored).then_some(line));
            }
            partial.clear();
        }
        partial.extend_from_slice(&piece[start..length]);
        has_napped = !has_napped && may_nap && partial.is_empty() && length < READ_BYTES / 2;
        if has_napped {
            std::thread::sleep(NAP);
        } else if !lines.is_empty() {
            output(std::mem::take(&mut lines));
        }
        match partial.len() > MAX_LINE_MIB << 20 {
            true if begins(&partial, &launch.ignored) => partial.truncate(READ_BYTES),
            true => return true,
            false if length == 0 && !is_dry => return false,
            false => {}
        }
    }
}

fn describe(status: ExitStatus) -> String {
    match (status.code(), status.signal()) {
        (Some(code), _) => format!("exited with status {code}"),
        (None, signal) => format!("was killed by signal {}", signal.unwrap_or_default()),
    }
}
