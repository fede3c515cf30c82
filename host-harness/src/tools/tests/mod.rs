mod mcp;
mod python;
#[cfg(feature = "registry-tests")]
mod registry;
#[cfg(target_os = "linux")]
mod sandbox;
mod shell;

use super::python::Python;
use super::{HostTools, McpServer, ShellSettings};
use crate::Tools;
use crate::files::tests::{Site, secrets};
use crate::wit::tools::{Call, Output};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::io::Read;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

/// Host tools in a made-up workspace.
struct Bench {
    tools: HostTools,
    root: String,
}

fn python_at(site: &Site, root: &str) -> Python {
    Python::new(site.path("data/python").into(), site.path(root).as_ref(), secrets())
}

impl Bench {
    async fn new(site: &Site, root: &str) -> Self {
        let shell = ShellSettings { python: false, ..Default::default() };
        Self::with(site, root, shell, BTreeMap::new(), python_at(site, root)).await
    }

    async fn with(
        site: &Site,
        root: &str,
        shell: ShellSettings,
        mcp: BTreeMap<String, McpServer>,
        python: Python,
    ) -> Self {
        let tools = HostTools::with_python(site.guard(root), shell, mcp, secrets(), Arc::new(python)).await;
        Self { tools, root: site.path(root) }
    }

    async fn from_settings(site: &Site, text: &str) -> Self {
        let settings = crate::settings::Settings::parse(text, "config.toml".as_ref()).unwrap();
        Self::with(site, "work", settings.shell, settings.mcp, python_at(site, "work")).await
    }

    fn without_sandbox(self) -> Self {
        assert!(self.tools.shell.sandbox.set(Err("none for this test".into())).is_ok());
        self
    }

    fn call(&self, name: &str, arguments: Value) -> Call {
        let (name, arguments, cwd) = (name.to_owned(), arguments.to_string(), self.root.clone());
        Call { name, arguments, session: "main".into(), cwd, read_only: false, approved: false }
    }

    fn bash_call(&self, command: &str) -> Call {
        self.call("bash", json!({"command": command}))
    }

    async fn run(&self, name: &str, arguments: Value) -> Output {
        self.tools.run(self.call(name, arguments)).await
    }

    async fn bash(&self, command: &str) -> Output {
        self.tools.run(self.bash_call(command)).await
    }
}

#[track_caller]
fn assert_says(output: &Output, failed: bool, text: &str) {
    assert!(output.failed == failed && output.text.contains(text), "expected {text:?} in {output:?}");
}

async fn until(mut condition: impl FnMut() -> bool) {
    let met = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), met).await.expect("the condition was never met");
}

/// A named pipe that processes hold open for as long as they live.
struct Pulse(std::fs::File);

impl Pulse {
    fn at(path: &str) -> Self {
        assert!(Command::new("mkfifo").arg(path).status().unwrap().success());
        let flags = rustix::fs::OFlags::NONBLOCK | rustix::fs::OFlags::CLOEXEC;
        Self(rustix::fs::open(path, flags, rustix::fs::Mode::empty()).unwrap().into())
    }

    async fn started(&mut self) {
        until(|| matches!(self.0.read(&mut [0; 64]), Ok(1..))).await;
    }

    async fn ended(&mut self) {
        until(|| matches!(self.0.read(&mut [0; 64]), Ok(0))).await;
    }
}

/// Set when a test runs itself again, to have a process with an environment or a fate of its own.
const RERUN: &str = "PBOT_TEST_RERUN";

/// The command that runs the calling test alone, with `RERUN` set to `note`.
fn rerun(note: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap()]).env(RERUN, note).stdin(Stdio::null());
    command
}

#[track_caller]
fn assert_passes(rerun: &mut Command) {
    let report = String::from_utf8(rerun.output().unwrap().stdout).unwrap();
    assert!(report.contains("ok. 1 passed"), "{report}");
}
