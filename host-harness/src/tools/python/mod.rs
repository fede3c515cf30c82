//! The Python environment that all of a user's workspaces share.

mod install;

use super::environment::Environment;
use crate::Secrets;
use crate::files::real;
use crate::wit::tools::PythonState;
use anyhow::{Result, anyhow};
use install::{Goal, Installer};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub(super) struct Python {
    pub(super) installer: Installer,
    attempts: Mutex<Attempts>,
    first_use: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Attempts {
    running: usize,
    last_error: Option<String>,
}

/// Counts as a running attempt until it is dropped.
struct Attempt(Arc<Python>);

impl Drop for Attempt {
    fn drop(&mut self) {
        self.0.attempts().running -= 1;
    }
}

impl Python {
    /// The environment is `.venv` in `folder`.
    pub fn new(folder: PathBuf, workspace_root: &Path, secrets: Secrets) -> Self {
        let installer = Installer::new(real(&folder), workspace_root.to_owned(), secrets);
        Self { installer, attempts: Mutex::default(), first_use: tokio::sync::Mutex::default() }
    }

    fn attempts(&self) -> MutexGuard<'_, Attempts> {
        self.attempts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn ready_folder(&self) -> Option<PathBuf> {
        matches!(self.installer.is_ready(), Ok(true)).then(|| self.installer.venv())
    }

    /// Reads two small files and starts no process.
    pub fn state(&self) -> PythonState {
        let attempts = self.attempts();
        match self.installer.is_ready() {
            _ if attempts.running > 0 => PythonState::Preparing,
            Ok(true) => PythonState::Ready(self.installer.venv().display().to_string()),
            Ok(false) => attempts.last_error.clone().map_or(PythonState::Unprepared, PythonState::Error),
            Err(error) => PythonState::Error(format!("{error:#}")),
        }
    }

    /// Checks the environment and repairs it. The state is `Preparing` from this call on.
    pub fn prepare(self: &Arc<Self>) -> impl Future<Output = Result<PathBuf>> + use<> {
        self.attempt(Goal::Verified)
    }

    /// Builds the environment if there is none. A failure is not tried again, or every command would wait for it.
    pub async fn prepare_once(self: &Arc<Self>) -> Result<()> {
        let _turn = self.first_use.lock().await;
        match self.state() {
            PythonState::Ready(_) => Ok(()),
            PythonState::Error(cause) => Err(anyhow!(cause)),
            PythonState::Unprepared | PythonState::Preparing => self.attempt(Goal::Present).await.map(drop),
        }
    }

    fn attempt(self: &Arc<Self>, goal: Goal) -> impl Future<Output = Result<PathBuf>> + use<> {
        self.attempts().running += 1;
        let attempt = Attempt(self.clone());
        async move {
            let python = &attempt.0;
            let error = python.installer.prepare(goal).await.err().map(|error| format!("{error:#}"));
            python.attempts().last_error.clone_from(&error);
            error.map_or_else(|| Ok(python.installer.venv()), |error| Err(anyhow!(error)))
        }
    }
}

pub(super) fn activate(venv: &Path, variables: &mut Environment) {
    let mut path = OsString::from(venv.join("bin"));
    path.push(":");
    path.push(variables.remove("PATH").unwrap_or_else(|| "/usr/bin:/bin".into()));
    variables.extend([("PATH".into(), path), ("VIRTUAL_ENV".into(), venv.into())]);
    variables.insert("PYTHONNOUSERSITE".into(), "1".into());
    variables.retain(|name, _| name != "PYTHONHOME" && name != "PYTHONPATH");
}

/// Whether a shell command calls Python by its bare name. A wrong guess costs one early installation at most.
pub(super) fn is_invoked_by(command: &str) -> bool {
    const LEAD_INS: [&str; 16] = [
        "!", "{", "if", "then", "elif", "else", "while", "until", "do", "time", "timeout", "env", "exec", "nice",
        "nohup", "xargs",
    ];
    let leads_in = |word: &&str| {
        LEAD_INS.contains(word) || word.contains('=') || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
    };
    let mut programs = command
        .split([';', '&', '|', '(', '`', '\n'])
        .filter_map(|part| part.split_whitespace().find(|w| !leads_in(w)));
    programs.any(|program| ["python", "python3", "pip", "pip3"].contains(&program))
}
