//! A user's home, settings and workspace, with a model server, in which to run the real binary.

use super::{ModelServer, PATIENCE, text, until};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Once;

pub const PBOT: &str = env!("CARGO_BIN_EXE_pbot");

/// For a host in this process. It shares the binary's compiled code.
pub fn component() -> pbot::Component {
    pbot::Component::load(&pbot::Wasm::embedded(), &[Path::new(PBOT).with_file_name("")]).unwrap()
}

pub struct World {
    _folder: tempfile::TempDir,
    pub home: PathBuf,
    pub root: PathBuf,
    pub model: ModelServer,
}

/// A command that has ended. Its code is `None` if a signal ended it.
#[derive(Debug)]
pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A command under way. Dropping it kills it.
pub struct Running {
    pub child: Child,
    stdout: tempfile::NamedTempFile,
    stderr: tempfile::NamedTempFile,
}

impl Run {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not one JSON value: {self:#?}"))
    }

    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }
}

impl Running {
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn stdout_so_far(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.stdout.path()).unwrap()).into()
    }

    pub fn stderr_so_far(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.stderr.path()).unwrap()).into()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn finish(mut self) -> Run {
        let code = until("the command ends", || self.child.try_wait().unwrap()).code();
        Run { code, stdout: self.stdout_so_far(), stderr: self.stderr_so_far() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl World {
    pub const KEY: &str = "sk-test-0123456789abcdef";

    pub fn new() -> Self {
        Self::with_settings("")
    }

    /// `more` continues the table of the provider `local`, and may add others.
    pub fn with_settings(more: &str) -> Self {
        static COMPILED: Once = Once::new();
        COMPILED.call_once(|| assert!(Command::new(PBOT).arg("precompile").status().unwrap().success()));
        let folder = tempfile::tempdir().unwrap();
        let base = folder.path().canonicalize().unwrap();
        let world =
            Self { _folder: folder, home: base.join("home"), root: base.join("project"), model: ModelServer::start() };
        fs::create_dir(&world.root).unwrap();
        world.configure(more);
        world
    }

    pub fn settings_file(&self) -> PathBuf {
        self.home.join(".config/pbot/config.toml")
    }

    pub fn configure(&self, more: &str) {
        let provider = format!(
            "api = 'openai-chat'\nbase_url = 'http://127.0.0.1:{}/v1'\napi_key_env = 'LOCAL_KEY'",
            self.model.port
        );
        self.write(self.settings_file(), format!("model = 'local/m'\n[providers.local]\n{provider}\n{more}\n"));
    }

    /// A relative path is in the workspace.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        self.program(PBOT, arguments)
    }

    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&self.root).stdin(Stdio::null()).env_clear();
        command.env("HOME", &self.home).env("PATH", std::env::var_os("PATH").unwrap()).env("LOCAL_KEY", Self::KEY);
        command
    }

    pub fn launch(mut command: Command) -> Running {
        let (stdout, stderr) = (tempfile::NamedTempFile::new().unwrap(), tempfile::NamedTempFile::new().unwrap());
        let child = command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()).spawn().unwrap();
        Running { child, stdout, stderr }
    }

    pub fn spawn(&self, arguments: &[&str]) -> Running {
        Self::launch(self.command(arguments))
    }

    pub fn pbot(&self, arguments: &[&str]) -> Run {
        self.spawn(arguments).finish()
    }

    /// The JSON result of a command line that must succeed.
    #[track_caller]
    pub fn ok(&self, arguments: &[&str]) -> Value {
        self.pbot(&[&["--json"], arguments].concat()).exited(0).json()
    }

    /// The message of a command line that must be refused with `code`.
    #[track_caller]
    pub fn refused(&self, arguments: &[&str], code: &str) -> String {
        let error = self.pbot(&[&["--json"], arguments].concat()).exited(if code == "USAGE" { 2 } else { 1 }).json();
        assert_eq!(error["error"]["code"], code, "{error:#}");
        text(&error["error"]["message"]).into()
    }

    #[track_caller]
    pub fn call(&self, command: &str, input: Value) -> Value {
        self.ok(&[command, &input.to_string()])
    }

    #[track_caller]
    pub fn start(&self, name: &str, task: &str) -> Value {
        self.call("agent", json!({"action": "start", "name": name, "message": task}))
    }

    /// A specialist's latest report, once it has no work left, however that ended.
    #[track_caller]
    pub fn settled(&self, name: &str) -> Value {
        self.pbot(&["agent", "wait", name]);
        self.ok(&["agent", "read", name])
    }

    /// Starts idle members, and forms the team `T` of them.
    pub fn team(&self, members: &[&str]) -> Value {
        let seat = |name: &&str| json!({"agentId": self.ok(&["agent", "start", "--name", name])["agentId"], "role": format!("role of {name}")});
        self.call("team", json!({"action": "create", "name": "T", "brief": "the brief", "members": members.iter().map(seat).collect::<Vec<_>>()}))
    }

    /// The team `T` once its batch is over, however that ended.
    pub fn settled_team(&self) -> Value {
        self.pbot(&["--json", "team", "wait", "T"]).json()
    }

    pub fn owner(&self) -> Option<Pid> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
        let stream = runtime.block_on(tokio::net::UnixStream::connect(self.root.join(".pbot/owner.sock"))).ok()?;
        Pid::from_raw(stream.peer_cred().ok()?.pid()?)
    }

    pub fn owner_log(&self) -> String {
        fs::read_to_string(self.root.join(".pbot/owner.log")).unwrap()
    }

    /// `kill -9`.
    pub fn kill_owner(&self) {
        kill_process(self.owner().expect("an owner is up"), Signal::KILL).unwrap();
        self.await_no_owner();
    }

    pub fn await_no_owner(&self) {
        let folder = fs::File::open(self.root.join(".pbot")).unwrap();
        until("the workspace is free", || folder.try_lock().ok());
        // Closing would not do, since a child that another test is starting may hold a copy.
        folder.unlock().unwrap();
    }

    /// The store, for a test that looks into it or damages it.
    pub fn store(&self) -> rusqlite::Connection {
        let store = rusqlite::Connection::open(self.root.join(".pbot/store.db")).unwrap();
        store.busy_timeout(PATIENCE).map(|()| store).unwrap()
    }

    /// How many times `needle` occurs in the store's values.
    pub fn stored_copies(&self, needle: &str) -> usize {
        let store = self.store();
        let mut select = store.prepare("SELECT value FROM entries").unwrap();
        let values = select.query_map([], |row| row.get::<_, Vec<u8>>(0)).unwrap();
        values.map(|value| String::from_utf8_lossy(&value.unwrap()).matches(needle).count()).sum()
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let _ = self.command(&["stop"]).output();
    }
}
