//! The programs that the user allows as agent loops. Each runs in the shell's sandbox, with its own settings and the
//! network added.

mod pipes;
mod settings;

use super::environment::{self, Environment};
use super::sandbox::{Launch, Policy, Runner, Sandbox};
use super::scratch::Scratch;
use crate::files::places::STORE;
use crate::files::{Guard, real};
use crate::wit::process::{self, Argument, Exit, ProcessError, Program};
use crate::{Pipes, Processes, Secrets, private};
use anyhow::{Context, Result, ensure};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use pipes::Log;
pub use settings::{PiSettings, RunnerSettings};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

const PI: &str = "pi";
/// pi reads these too. Any other key reaches it only through `pass_env`.
const KEYS: [&str; 4] = ["ANTHROPIC_API_KEY", "DEEPSEEK_API_KEY", "GEMINI_API_KEY", "OPENAI_API_KEY"];
const SETTINGS_FOLDER: &str = "PI_CODING_AGENT_DIR";

/// Lends the programs that `[runners]` allows. Clones share their settings.
#[derive(Clone)]
pub struct Runners(Arc<Shared>);

struct Shared {
    guard: Arc<Guard>,
    secrets: Secrets,
    /// With the program's path, once it has been found.
    pi: Mutex<Option<(PiSettings, Option<PathBuf>)>>,
    sandbox: OnceLock<Option<Sandbox>>,
    /// Shared by this host's children.
    temp: Scratch,
}

impl Runners {
    /// Lends nothing until it is configured.
    pub fn new(guard: Arc<Guard>, secrets: Secrets) -> Self {
        let (pi, sandbox, temp) = Default::default();
        Self(Arc::new(Shared { guard, secrets, pi, sandbox, temp }))
    }

    /// For the children that start from now on.
    pub fn configure(&self, settings: RunnerSettings) {
        *self.0.pi.lock().unwrap_or_else(PoisonError::into_inner) = settings.pi.map(|pi| (pi, None));
    }
}

impl Processes for Runners {
    fn describe(&self, name: &str) -> Result<Program, ProcessError> {
        let (PiSettings { model, cwd, idle_seconds, timeout_seconds, .. }, _) = self.0.find(name)?;
        Ok(Program { model, cwd, idle_seconds, timeout_seconds })
    }

    fn run(&self, launch: process::Launch, pipes: Pipes) -> BoxFuture<'static, Exit> {
        let shared = self.0.clone();
        let run = async move {
            let secrets = shared.secrets.clone();
            let prepare = move || shared.prepare(&launch).map(|prepared| (prepared, launch));
            let ((prepared, log), launch) = tokio::task::spawn_blocking(prepare).await??;
            pipes::converse(prepared, launch, pipes, secrets, log).await
        };
        let failed = |error| Exit { cause: format!("did not start: {error:#}"), stderr: String::new() };
        run.map(move |exit| exit.unwrap_or_else(failed)).boxed()
    }
}

impl Shared {
    fn find(&self, name: &str) -> Result<(PiSettings, PathBuf), ProcessError> {
        let mut pi = self.pi.lock().unwrap_or_else(PoisonError::into_inner);
        let Some((settings, program)) = pi.as_mut().filter(|_| name == PI) else {
            let advice = "its tools bypass pbot's guard; to allow it, add a [runners.pi] table to your settings";
            return Err(ProcessError::Declined(advice.into()));
        };
        let wanted = settings.path.as_deref().unwrap_or(PI.as_ref());
        if program.is_none() {
            *program = match wanted.to_str().filter(|_| wanted.is_relative()) {
                Some(name) => environment::trusted_programs(name, self.guard.root()).into_iter().next(),
                None => wanted.is_file().then(|| wanted.into()),
            };
        }
        let place = if wanted.is_relative() { "on PATH, outside the workspace, as" } else { "at" };
        let program = program.clone().ok_or_else(|| ProcessError::Missing(format!("{place} {}", wanted.display())))?;
        Ok((settings.clone(), program))
    }

    fn prepare(&self, launch: &process::Launch) -> Result<(Launch, Log)> {
        let (settings, program) = self.find(&launch.name).ok().context("it is no longer allowed or installed")?;
        let cwd = real(Path::new(&launch.cwd));
        ensure!(cwd.is_dir(), "the working folder {} is missing", launch.cwd);
        let folder = self.guard.root().join(STORE).join(PI).join(plain(&launch.folder)?);
        if folder.symlink_metadata().is_ok() {
            fs::remove_dir_all(&folder).with_context(|| format!("cannot empty {}", folder.display()))?;
        }
        let make =
            |folder: &Path| private::make_folder(folder).with_context(|| format!("cannot make {}", folder.display()));
        let temp = self.temp.path("pbot-pi-")?.join("tmp");
        make(&folder).and_then(|()| make(&temp))?;
        let variables = self.environment(&settings, &temp);

        let mut prepared = match self.sandbox.get_or_init(|| Sandbox::probe(self.guard.root()).ok()) {
            None => Launch::plain(&program, &cwd),
            Some(sandbox) => {
                let usual = || Some(std::env::home_dir()?.join(".pi/agent"));
                let own =
                    variables.get(SETTINGS_FOLDER).map(PathBuf::from).or_else(usual).context("HOME is not set")?;
                let (own, scratch) = (real(&cwd.join(own)), temp.with_file_name("settings"));
                make(&own).and_then(|()| make(&scratch))?;
                let node = environment::trusted_programs("node", self.guard.root()).into_iter().take(1);
                let programs = node.chain([program.clone()]).flat_map(|path| [real(&path), path]).collect();
                let runner = Some(Runner { programs, folder: &folder, settings: &own, scratch: &scratch });
                let guard = &*self.guard;
                let policy =
                    Policy { guard, cwd: &cwd, temp: &temp, venv: None, read_only: false, network: true, runner };
                sandbox.launch(&policy, &program)?
            }
        };
        for argument in &launch.arguments {
            match argument {
                Argument::Text(text) => prepared.command.arg(text),
                Argument::File(file) => {
                    let path = folder.join(plain(&file.name)?);
                    fs::write(&path, &file.text).with_context(|| format!("cannot write {}", path.display()))?;
                    prepared.command.arg(path)
                }
            };
        }
        prepared.command.env_clear().envs(variables);
        Ok((prepared, Log::open(settings.debug.then(|| folder.with_added_extension("log")))?))
    }

    fn environment(&self, settings: &PiSettings, temp: &Path) -> Environment {
        let mut variables = environment::unsandboxed(self.guard.root(), &self.secrets);
        for (name, value) in std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value))) {
            if name.starts_with("PI_") || KEYS.contains(&name.as_str()) || settings.pass_env.contains(&name) {
                if ["_KEY", "_TOKEN"].iter().any(|end| name.ends_with(end)) {
                    self.secrets.add(value.to_string_lossy().trim());
                }
                variables.insert(name, value);
            }
        }
        environment::use_temp(&mut variables, temp);
        variables.insert("PBOT_CHILD".into(), "1".into());
        variables
    }
}

fn plain(name: &str) -> Result<&str> {
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(|each| each.is_ascii_alphanumeric() || matches!(each, '-' | '.'));
    ensure!(is_plain, "{name:?} is not a plain file name");
    Ok(name)
}
