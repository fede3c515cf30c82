//! A host in memory, on virtual time, that can fail a commit or die at any call with an effect.

use crate::Host;
use crate::kernel::text::sha256_hex;
use crate::wit::filesystem::{Change, Chunk, DirEntry, Expected, FileKind, FsError, Grant, Metadata, Resolved, Zone};
use crate::wit::storage::{Entry, Range, Scope, StorageError, Write};
use crate::wit::types::Route;
use crate::wit::{http, model, process, tools};
use std::cell::{RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet, VecDeque};

pub const ROOT: &str = "/work";
pub const SERVER: &str = "https://social.test";
pub const SHELL: &str = "bash";

/// What befalls the host at the next few commits and effects.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Only a commit can fail so.
    Refusal,
    DeathBefore,
    DeathAfter,
}

/// Something that the engine had the outside world do.
pub enum Deed {
    Model(model::Request),
    Tool(tools::Call),
    Files(Vec<Change>),
    Http,
    Spawn,
}

#[derive(Default)]
pub struct State {
    pub now: u64,
    pub random: Option<fastrand::Rng>,
    pub context_window: u32,
    pub has_server: bool,
    stores: [(u64, BTreeMap<String, Vec<u8>>); 2],
    pub files: BTreeMap<String, Vec<u8>>,
    pub models: BTreeMap<u64, model::Request>,
    pub held: BTreeMap<String, (u64, model::Request)>,
    times_asked: u32,
    pub tools: BTreeMap<u64, tools::Call>,
    pub requests: BTreeMap<u64, http::Request>,
    /// The lines that each child has yet to read. `None` closes its input.
    pub children: BTreeMap<u64, VecDeque<Option<String>>>,
    pub has_pi: bool,
    /// Model calls whose outcomes the engine has said that it does not want.
    pub cancelled: BTreeSet<u64>,
    /// These four are offered until a tick has taken them for good.
    pub ended_models: Vec<model::Ended>,
    pub ended_tools: Vec<tools::Ended>,
    pub ended_requests: Vec<http::Ended>,
    pub child_events: Vec<process::Event>,
    pub last_serial: u64,
    /// With their effects' ids, for whoever judges from outside.
    pub deeds: Vec<(Option<u64>, Deed)>,
    /// With how many commits and effects come first.
    pub fault: Option<(u32, Fault)>,
    /// Nothing that the engine does has any effect now.
    pub is_dead: bool,
}

#[derive(Default)]
pub struct SimHost(RefCell<State>);

impl State {
    /// Says whether a commit or an effect happens.
    fn pass(&mut self, is_commit: bool) -> bool {
        match &mut self.fault {
            _ if self.is_dead => false,
            None => true,
            Some((_, Fault::Refusal)) if !is_commit => true,
            Some((0, fault)) => {
                let fault = *fault;
                (self.fault, self.is_dead) = (None, fault != Fault::Refusal);
                fault == Fault::DeathAfter
            }
            Some((countdown, _)) => {
                *countdown -= 1;
                true
            }
        }
    }

    fn does(&mut self, id: Option<u64>, deed: Deed) -> bool {
        let happens = self.pass(false);
        self.deeds.extend(happens.then_some((id, deed)));
        happens
    }

    pub fn stored(&self, scope: Scope) -> &BTreeMap<String, Vec<u8>> {
        &self.stores[scope as usize].1
    }

    fn kind_at(&self, path: &str) -> Option<Metadata> {
        let is_folder = || path == ROOT || self.files.keys().any(|file| file.starts_with(&format!("{path}/")));
        match self.files.get(path) {
            Some(bytes) => Some(Metadata { kind: FileKind::File, size: bytes.len() as u64, modified_ns: 0 }),
            None => is_folder().then_some(Metadata { kind: FileKind::Directory, size: 0, modified_ns: 0 }),
        }
    }
}

impl SimHost {
    pub fn state(&self) -> RefMut<'_, State> {
        self.0.borrow_mut()
    }
}

impl Host for SimHost {
    fn now_ms(&self) -> u64 {
        self.state().now
    }

    fn random(&self) -> [u8; 16] {
        self.state().random.as_mut().expect("a world seeds its host").u128(..).to_le_bytes()
    }

    fn storage_revision(&self, scope: Scope) -> Result<u64, StorageError> {
        Ok(self.state().stores[scope as usize].0)
    }

    fn storage_get(&self, scope: Scope, key: &str) -> Result<Option<Vec<u8>>, StorageError> {
        Ok(self.state().stored(scope).get(key).cloned())
    }

    fn storage_scan(&self, scope: Scope, range: &Range) -> Result<Vec<Entry>, StorageError> {
        let state = self.state();
        let entries = state.stored(scope).range(range.start.clone()..range.end.clone());
        let entry = |(key, value): (&String, &Vec<u8>)| Entry { key: key.clone(), value: value.clone() };
        let limit = range.limit as usize;
        Ok(if range.descending {
            entries.rev().take(limit).map(entry).collect()
        } else {
            entries.take(limit).map(entry).collect()
        })
    }

    fn storage_commit(&self, scope: Scope, expected_revision: u64, writes: &[Write]) -> Result<u64, StorageError> {
        let mut state = self.state();
        if !state.pass(true) {
            return Err(StorageError::Failed("the disk is full".into()));
        }
        let (revision, entries) = &mut state.stores[scope as usize];
        if *revision != expected_revision {
            return Err(StorageError::Stale(*revision));
        }
        for Write { key, value } in writes {
            match value {
                Some(value) => entries.insert(key.clone(), value.clone()),
                None => entries.remove(key),
            };
        }
        *revision += 1;
        Ok(*revision)
    }

    fn model_describe(&self, _: &Route, _: Option<&str>) -> Result<model::ModelInfo, model::Failure> {
        Ok(model::ModelInfo { context_window: self.state().context_window, listed: true, scripted: false })
    }

    fn model_start(&self, id: u64, request: &model::Request) {
        let mut state = self.state();
        if state.does(Some(id), Deed::Model(request.clone())) {
            state.models.insert(id, request.clone());
            state.held.extend(request.agent_id.clone().map(|agent_id| (agent_id, (id, request.clone()))));
        }
    }

    fn model_holds(&self, agent_id: &str, id: u64) -> bool {
        // Now and then it has lost one, as after a change of settings.
        let mut state = self.state();
        state.times_asked += 1;
        state.held.get(agent_id).is_some_and(|(latest, _)| *latest == id) && !state.times_asked.is_multiple_of(7)
    }

    fn model_extend(&self, id: u64, agent_id: &str, messages: &[model::Message], max_output_tokens: Option<u32>) {
        let (_, base) = self.state().held.get(agent_id).cloned().expect("only a request that is held is extended");
        let messages = [&base.messages, messages].concat();
        self.model_start(id, &model::Request { messages, max_output_tokens, ..base });
    }

    fn model_release(&self, agent_id: &str) {
        self.state().held.remove(agent_id);
    }

    fn model_cancel(&self, id: u64) {
        self.state().models.remove(&id);
        self.state().cancelled.insert(id);
    }

    fn model_poll(&self) -> Vec<model::Ended> {
        self.state().ended_models.clone()
    }

    fn fs_resolve(&self, path: &str) -> Result<Resolved, FsError> {
        let mut parts = vec![];
        for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
            if part == ".." { parts.truncate(parts.len().saturating_sub(1)) } else { parts.push(part) }
        }
        let path = format!("/{}", parts.join("/"));
        let zone = if format!("{path}/").starts_with(&format!("{ROOT}/")) { Zone::Workspace } else { Zone::Outside };
        Ok(Resolved { path, zone })
    }

    fn fs_stat(&self, path: &str) -> Result<Option<Metadata>, FsError> {
        Ok(self.state().kind_at(path))
    }

    fn fs_read(&self, path: &str, offset: u64, length: u32) -> Result<Chunk, FsError> {
        let state = self.state();
        let bytes = state.files.get(path).ok_or_else(|| FsError::NotFound(format!("{path} does not exist")))?;
        Ok(Chunk { bytes: bytes.iter().skip(offset as usize).take(length as usize).copied().collect(), masked: false })
    }

    fn fs_list(&self, path: &str, after: &str, limit: u32) -> Result<Vec<DirEntry>, FsError> {
        let state = self.state();
        state.kind_at(path).ok_or_else(|| FsError::NotFound(format!("{path} does not exist")))?;
        let below = state.files.keys().filter_map(|file| file.strip_prefix(path)?.strip_prefix('/')?.split('/').next());
        let names: BTreeSet<_> = below.filter(|name| *name > after).collect();
        let entry =
            |name: &str| Some(DirEntry { name: name.into(), metadata: state.kind_at(&format!("{path}/{name}"))? });
        Ok(names.into_iter().filter_map(entry).take(limit as usize).collect())
    }

    fn fs_apply(&self, changes: &[Change], _: &Grant) -> Result<(), FsError> {
        let mut state = self.state();
        let mut files = state.files.clone();
        for change in changes {
            let (path, expected) = match change {
                Change::Write(write) => (&write.path, &write.expected),
                Change::Move(moved) => (&moved.source, &moved.expected),
                Change::Remove(removed) => (&removed.path, &removed.expected),
                Change::Mkdir(_) => continue,
            };
            let old = files.remove(path);
            if old.as_ref().map_or(Expected::Absent, |bytes| Expected::Sha256(sha256_hex(bytes))) != *expected {
                return Err(FsError::Changed(format!("{path} has changed")));
            }
            match change {
                Change::Write(write) => files.extend([(write.path.clone(), write.bytes.clone())]),
                Change::Move(moved) => files.extend(old.map(|bytes| (moved.target.clone(), bytes))),
                _ => {}
            }
        }
        if !state.does(None, Deed::Files(changes.to_vec())) {
            return Err(FsError::Failed("the host has died".into()));
        }
        state.files = files;
        Ok(())
    }

    fn tools_list(&self) -> Vec<model::ToolSpec> {
        vec![model::ToolSpec { name: SHELL.into(), description: "Runs a command.".into(), parameters: "{}".into() }]
    }

    fn tools_needs_approval(&self, call: &tools::Call) -> Option<String> {
        call.arguments.contains("sudo").then(|| "It leaves the sandbox.".into())
    }

    fn tools_start(&self, id: u64, call: &tools::Call) {
        let mut state = self.state();
        if state.does(Some(id), Deed::Tool(call.clone())) {
            state.tools.insert(id, call.clone());
        }
    }

    fn tools_cancel(&self, id: u64) {
        self.state().tools.remove(&id);
    }

    fn tools_poll(&self) -> Vec<tools::Ended> {
        self.state().ended_tools.clone()
    }

    fn tools_python(&self) -> Option<tools::PythonState> {
        None
    }

    fn tools_prepare_python(&self, _: u64) {
        unreachable!("this host offers no Python");
    }

    fn process_describe(&self, name: &str) -> Result<process::Program, process::ProcessError> {
        let program = process::Program { model: None, cwd: None, idle_seconds: None, timeout_seconds: None };
        self.state()
            .has_pi
            .then_some(program)
            .ok_or(process::ProcessError::Declined(format!("this host has no {name}")))
    }

    fn process_spawn(&self, id: u64, _: &process::Launch) {
        let mut state = self.state();
        if state.does(Some(id), Deed::Spawn) {
            state.children.insert(id, [Some(r#"{"type":"born"}"#.into())].into());
        }
    }

    fn process_write_line(&self, id: u64, line: &str) {
        let mut state = self.state();
        if state.pass(false) {
            state.children.get_mut(&id).into_iter().for_each(|input| input.push_back(Some(line.into())));
        }
    }

    fn process_end(&self, id: u64) {
        self.state().children.get_mut(&id).into_iter().for_each(|input| input.push_back(None));
    }

    fn process_poll(&self) -> Vec<process::Event> {
        self.state().child_events.clone()
    }

    fn http_describe(&self, _: &str) -> Option<http::Endpoint> {
        self.state().has_server.then(|| http::Endpoint { address: SERVER.into(), online: true })
    }

    fn http_start(&self, id: u64, request: &http::Request) {
        let mut state = self.state();
        if state.does(Some(id), Deed::Http) {
            state.requests.insert(id, request.clone());
        }
    }

    fn http_cancel(&self, id: u64) {
        self.state().requests.remove(&id);
    }

    fn http_poll(&self) -> Vec<http::Ended> {
        self.state().ended_requests.clone()
    }
}
