//! A workspace's `.pbot` folder: its store, its lock and its socket.

use anyhow::{Context, Result, ensure};
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::Errno;
use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use tokio::net::{UnixListener, UnixStream};

const SOCKET: &str = "owner.sock";
const LOCK: &str = "owner.lock";

pub struct Folder(PathBuf);

/// Ownership of a workspace. The system releases it when the process ends, however that happens.
#[expect(dead_code, reason = "held for their locks")]
pub struct Lock {
    /// Under a POSIX lock, which every host can take: Node takes it through SQLite.
    file: File,
    /// Under `flock`, since a POSIX lock does not keep a process from itself. Released last.
    folder: File,
}

impl Folder {
    pub fn of(workspace_root: &Path) -> Self {
        Self(workspace_root.join(".pbot"))
    }

    pub fn store_file(&self) -> PathBuf {
        self.0.join("store.db")
    }

    /// Where backups go by default, out of agents' sight.
    pub fn backups(&self) -> Result<PathBuf> {
        if self.0.symlink_metadata().is_ok() {
            self.prepare().with_context(|| format!("cannot use {}", self.0.display()))?;
        }
        Ok(self.0.join("backups"))
    }

    pub fn chat_history_file(&self) -> PathBuf {
        self.0.join("chat-history.jsonl")
    }

    pub fn log_file(&self) -> PathBuf {
        self.0.join("owner.log")
    }

    /// Makes the folder if need be. `None` when another process owns the workspace.
    pub fn try_lock(&self) -> Result<Option<Lock>> {
        let lock = || {
            self.prepare()?;
            let folder = File::open(&self.0)?;
            match folder.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(cause)) => return Err(anyhow::Error::from(cause)),
            }
            let file = File::options().create(true).append(true).open(self.0.join(LOCK))?;
            match fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
                Ok(()) => Ok(Some(Lock { file, folder })),
                Err(Errno::AGAIN | Errno::ACCESS) => Ok(None),
                Err(cause) => Err(cause.into()),
            }
        };
        lock().with_context(|| format!("cannot use {}", self.0.display()))
    }

    fn prepare(&self) -> Result<()> {
        match DirBuilder::new().mode(0o700).create(&self.0) {
            Ok(()) => {}
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {}
            Err(cause) => return Err(cause.into()),
        }
        // A checkout can bring its own `.pbot`, whose links would lead pbot's writes elsewhere.
        let metadata = fs::symlink_metadata(&self.0)?;
        ensure!(metadata.is_dir(), "it is not a plain folder");
        ensure!(metadata.uid() == rustix::process::geteuid().as_raw(), "it belongs to another user");
        for entry in fs::read_dir(&self.0)?.flatten() {
            ensure!(
                !entry.file_type().is_ok_and(|kind| kind.is_symlink()),
                "{} is a symbolic link",
                entry.path().display()
            );
        }
        if metadata.mode() & 0o077 != 0 {
            fs::set_permissions(&self.0, Permissions::from_mode(0o700))?;
        }
        // Also later, since a kill or a full disk may have come between the folder and this file.
        let ignore_file = self.0.join(".gitignore");
        if !fs::metadata(&ignore_file).is_ok_and(|found| found.len() > 0) {
            fs::write(ignore_file, "*\n")?;
        }
        Ok(())
    }

    pub fn listen(&self, _: &Lock) -> Result<UnixListener> {
        self.remove_socket();
        self.with_socket_path(|path| UnixListener::bind(path))
            .with_context(|| format!("cannot listen in {}", self.0.display()))
    }

    pub fn remove_socket(&self) {
        let _ = fs::remove_file(self.0.join(SOCKET));
    }

    /// `None` when no owner of this user's is listening.
    pub fn connect(&self) -> Option<UnixStream> {
        fs::symlink_metadata(self.0.join(SOCKET)).ok().filter(|metadata| !metadata.is_symlink())?;
        let stream = self.with_socket_path(|path| std::os::unix::net::UnixStream::connect(path)).ok()?;
        stream.set_nonblocking(true).ok()?;
        UnixStream::from_std(stream).ok().filter(is_own_user)
    }

    /// A socket's path may hold only about 100 bytes, so a long one is reached from inside its folder.
    fn with_socket_path<T>(&self, open: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
        match open(&self.0.join(SOCKET)) {
            Err(cause) if cause.kind() == ErrorKind::InvalidInput => {
                let previous = std::env::current_dir()?;
                std::env::set_current_dir(&self.0)?;
                let opened = open(Path::new(SOCKET));
                std::env::set_current_dir(previous).and(opened)
            }
            opened => opened,
        }
    }
}

pub fn is_own_user(stream: &UnixStream) -> bool {
    stream.peer_cred().is_ok_and(|peer| peer.uid() == rustix::process::geteuid().as_raw())
}
