//! Building and checking the virtual environment.

use crate::Secrets;
use crate::tools::capture::Capture;
use crate::tools::{environment, process};
use anyhow::{Context, Result, bail, ensure};
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::process::Command;

const LIMIT: Duration = Duration::from_secs(15 * 60);
const LOCK_POLL: Duration = Duration::from_millis(100);

/// Written first, so that a half-made environment is known to be ours.
const REQUIREMENTS: &str = "pbot-requirements.lock";
/// Written last. It holds the requirements that were verified.
const STAMP: &str = "pbot-ready";

const INTERPRETERS: [&str; 5] = ["python3", "python3.14", "python3.13", "python3.12", "python3.11"];
const IS_SUITABLE: &str = "import ensurepip, sys, venv; sys.exit(sys.version_info < (3, 11))";

#[derive(PartialEq)]
pub(super) enum Goal {
    /// A stamp is proof enough.
    Present,
    Verified,
}

pub(in crate::tools) struct Installer {
    folder: PathBuf,
    workspace_root: PathBuf,
    secrets: Secrets,
    pub requirements: &'static str,
    pub trial: &'static str,
}

impl Installer {
    pub(super) fn new(folder: PathBuf, workspace_root: PathBuf, secrets: Secrets) -> Self {
        let (requirements, trial) = (include_str!("requirements.lock"), include_str!("trial.py"));
        Self { folder, workspace_root, secrets, requirements, trial }
    }

    pub(super) fn venv(&self) -> PathBuf {
        self.folder.join(".venv")
    }

    fn python(&self) -> PathBuf {
        self.venv().join("bin/python")
    }

    /// Fails if something that pbot must not use or change is in the environment's place.
    pub(super) fn is_ready(&self) -> Result<bool> {
        let venv = self.venv();
        let Ok(found) = venv.symlink_metadata() else { return Ok(false) };
        let is_unused = || venv.read_dir().is_ok_and(|mut entries| entries.next().is_none());
        let fault = match fs::read_to_string(venv.join("pyvenv.cfg")) {
            _ if found.is_symlink() => "is a symbolic link",
            Ok(config) if inherits_system_packages(&config) => "inherits the system's packages",
            Err(_) if !venv.join(REQUIREMENTS).exists() && !is_unused() => "holds other data",
            Err(_) => return Ok(false),
            Ok(_) => {
                let stamp = fs::read_to_string(venv.join(STAMP));
                return Ok(stamp.is_ok_and(|stamp| stamp == self.requirements) && self.python().exists());
            }
        };
        bail!("{} {fault}. Move it away, then run `pbot python setup`.", venv.display())
    }

    pub(super) async fn prepare(&self, goal: Goal) -> Result<()> {
        let work = async {
            let _lock = self.lock().await.with_context(|| format!("could not lock {}", self.folder.display()))?;
            if self.is_ready()? && goal == Goal::Present { Ok(()) } else { self.build().await }
        };
        tokio::time::timeout(LIMIT, work).await.context("preparing Python took more than 15 minutes")?
    }

    /// The file is never removed, or two installers could each hold a lock on their own copy.
    async fn lock(&self) -> Result<File> {
        fs::create_dir_all(&self.folder)?;
        let file = File::options().append(true).create(true).open(self.folder.join(".venv.lock"))?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL).await,
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
        }
    }

    async fn build(&self) -> Result<()> {
        let venv = self.venv();
        let existed = venv.join("pyvenv.cfg").exists();
        fs::create_dir_all(&venv)?;
        fs::write(venv.join(REQUIREMENTS), self.requirements)?;
        if !existed || self.verify().await.is_err() {
            fs::write(venv.join(STAMP), "")?;
            if self.pip(&["--version"]).await.is_err() {
                self.create().await?;
            }
            self.install(&[]).await.context("could not install the libraries")?;
            match self.verify().await {
                // The versions are right, so files must be damaged.
                Err(_) if existed => {
                    self.install(&["--force-reinstall"]).await.context("could not reinstall the libraries")?;
                    self.verify().await?;
                }
                verified => verified?,
            }
        }
        if !self.is_ready()? {
            fs::write(venv.join(STAMP), self.requirements)?;
        }
        Ok(())
    }

    async fn create(&self) -> Result<()> {
        // `venv` keeps links to an interpreter that has since been removed.
        for entry in fs::read_dir(self.venv().join("bin")).into_iter().flatten().flatten() {
            if !entry.path().exists() {
                fs::remove_file(entry.path())?;
            }
        }
        for name in INTERPRETERS {
            for python in environment::trusted_programs(name, &self.workspace_root) {
                if self.run(&python, &["-c", IS_SUITABLE]).await.is_ok() {
                    return self.run(&python, &["-m", "venv", ".venv"]).await.context("could not make the environment");
                }
            }
        }
        bail!(
            "Python 3.11 or newer, with venv and ensurepip, is not on PATH. Install it, then run `pbot python setup`."
        )
    }

    async fn verify(&self) -> Result<()> {
        // With no index, this succeeds only if every version is already right.
        self.install(&["--no-index"]).await.context("the installed versions are not the locked ones")?;
        self.pip(&["check"]).await.context("the libraries conflict")?;
        self.run(&self.python(), &["-c", self.trial]).await.context("the trial calculation failed")
    }

    async fn install(&self, options: &[&str]) -> Result<()> {
        let list = format!("--requirement=.venv/{REQUIREMENTS}");
        self.pip(&[&["install", "--quiet", "--no-deps", "--only-binary=:all:", "--retries=2", &list], options].concat())
            .await
    }

    async fn pip(&self, arguments: &[&str]) -> Result<()> {
        let pip = ["-m", "pip", "--isolated", "--no-input", "--no-cache-dir", "--disable-pip-version-check"];
        self.run(&self.python(), &[&pip, arguments].concat()).await
    }

    async fn run(&self, python: &Path, arguments: &[&str]) -> Result<()> {
        let mut command = Command::new(python);
        command.arg("-I").args(arguments).current_dir(&self.folder).env_clear();
        command.envs(environment::unsandboxed(&self.workspace_root, &self.secrets));
        command.env("PIP_CONFIG_FILE", "/dev/null").env("MPLCONFIGDIR", self.venv().join(".mpl"));
        let mut output = Capture::new(900, &self.secrets);
        let status = process::run(command, LIMIT, &mut output).await?;
        ensure!(status.is_some_and(|status| status.success()), "{}", output.into_text().trim());
        Ok(())
    }
}

fn inherits_system_packages(config: &str) -> bool {
    config.lines().filter_map(|line| line.split_once('=')).any(|(key, value)| {
        key.trim().eq_ignore_ascii_case("include-system-site-packages") && value.trim().eq_ignore_ascii_case("true")
    })
}
