//! The component's imports as a trait, so that the engine also runs natively.

use crate::wit::filesystem::{Change, Chunk, DirEntry, FsError, Grant, Metadata, Resolved};
use crate::wit::storage::{Entry, Range, Scope, StorageError, Write};
use crate::wit::types::Route;
use crate::wit::{http, model, process, tools};

/// Each method is the import of the same name; `wit/` states its guarantees.
pub trait Host {
    fn now_ms(&self) -> u64;
    fn random(&self) -> [u8; 16];

    fn storage_revision(&self, scope: Scope) -> Result<u64, StorageError>;
    fn storage_get(&self, scope: Scope, key: &str) -> Result<Option<Vec<u8>>, StorageError>;
    fn storage_scan(&self, scope: Scope, range: &Range) -> Result<Vec<Entry>, StorageError>;
    fn storage_commit(&self, scope: Scope, expected_revision: u64, writes: &[Write]) -> Result<u64, StorageError>;

    fn model_describe(&self, route: &Route, thinking: Option<&str>) -> Result<model::ModelInfo, model::Failure>;
    fn model_start(&self, id: u64, request: &model::Request);
    fn model_holds(&self, agent_id: &str, id: u64) -> bool;
    fn model_extend(&self, id: u64, agent_id: &str, messages: &[model::Message], max_output_tokens: Option<u32>);
    fn model_release(&self, agent_id: &str);
    fn model_cancel(&self, id: u64);
    fn model_poll(&self) -> Vec<model::Ended>;

    fn fs_resolve(&self, path: &str) -> Result<Resolved, FsError>;
    fn fs_stat(&self, path: &str) -> Result<Option<Metadata>, FsError>;
    fn fs_read(&self, path: &str, offset: u64, length: u32) -> Result<Chunk, FsError>;
    fn fs_list(&self, path: &str, after: &str, limit: u32) -> Result<Vec<DirEntry>, FsError>;
    fn fs_apply(&self, changes: &[Change], grant: &Grant) -> Result<(), FsError>;

    fn tools_list(&self) -> Vec<model::ToolSpec>;
    fn tools_needs_approval(&self, call: &tools::Call) -> Option<String>;
    fn tools_start(&self, id: u64, call: &tools::Call);
    fn tools_cancel(&self, id: u64);
    fn tools_poll(&self) -> Vec<tools::Ended>;
    fn tools_python(&self) -> Option<tools::PythonState>;
    fn tools_prepare_python(&self, id: u64);

    fn process_describe(&self, name: &str) -> Result<process::Program, process::ProcessError>;
    fn process_spawn(&self, id: u64, launch: &process::Launch);
    fn process_write_line(&self, id: u64, line: &str);
    fn process_end(&self, id: u64);
    fn process_poll(&self) -> Vec<process::Event>;

    fn http_describe(&self, service: &str) -> Option<http::Endpoint>;
    fn http_start(&self, id: u64, request: &http::Request);
    fn http_cancel(&self, id: u64);
    fn http_poll(&self) -> Vec<http::Ended>;
}
