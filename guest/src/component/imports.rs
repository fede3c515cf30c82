//! [`Host`] over the component's real imports.

use crate::Host;
use crate::wit::filesystem::{self, Change, Chunk, DirEntry, FsError, Grant, Metadata, Resolved};
use crate::wit::storage::{self, Entry, Range, Scope, StorageError, Write};
use crate::wit::types::Route;
use crate::wit::{http, model, process, tools};
use std::time::UNIX_EPOCH;

pub struct Imports;

/// Each trait method passes its arguments on to the import named after it.
macro_rules! forward {
    ($($method:ident($($name:ident: $kind:ty),*) $(-> $result:ty)? = $import:path;)*) => {
        $(fn $method(&self, $($name: $kind),*) $(-> $result)? {
            $import($($name),*)
        })*
    };
}

impl Host for Imports {
    fn now_ms(&self) -> u64 {
        UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
    }

    fn random(&self) -> [u8; 16] {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).expect("WASI's random source has no way to fail");
        bytes
    }

    forward! {
        storage_revision(scope: Scope) -> Result<u64, StorageError> = storage::revision;
        storage_get(scope: Scope, key: &str) -> Result<Option<Vec<u8>>, StorageError> = storage::get;
        storage_scan(scope: Scope, range: &Range) -> Result<Vec<Entry>, StorageError> = storage::scan;
        storage_commit(scope: Scope, expected: u64, writes: &[Write]) -> Result<u64, StorageError> = storage::commit;

        model_describe(route: &Route, thinking: Option<&str>) -> Result<model::ModelInfo, model::Failure> = model::describe;
        model_start(id: u64, request: &model::Request) = model::start;
        model_holds(agent_id: &str, id: u64) -> bool = model::holds;
        model_extend(id: u64, agent_id: &str, messages: &[model::Message], cap: Option<u32>) = model::extend;
        model_release(agent_id: &str) = model::release;
        model_cancel(id: u64) = model::cancel;
        model_poll() -> Vec<model::Ended> = model::poll;

        fs_resolve(path: &str) -> Result<Resolved, FsError> = filesystem::resolve;
        fs_stat(path: &str) -> Result<Option<Metadata>, FsError> = filesystem::stat;
        fs_read(path: &str, offset: u64, length: u32) -> Result<Chunk, FsError> = filesystem::read;
        fs_list(path: &str, after: &str, limit: u32) -> Result<Vec<DirEntry>, FsError> = filesystem::list;
        fs_apply(changes: &[Change], grant: &Grant) -> Result<(), FsError> = filesystem::apply;

        tools_list() -> Vec<model::ToolSpec> = tools::list;
        tools_needs_approval(call: &tools::Call) -> Option<String> = tools::needs_approval;
        tools_start(id: u64, call: &tools::Call) = tools::start;
        tools_cancel(id: u64) = tools::cancel;
        tools_poll() -> Vec<tools::Ended> = tools::poll;
        tools_python() -> Option<tools::PythonState> = tools::python;
        tools_prepare_python(id: u64) = tools::prepare_python;

        process_describe(name: &str) -> Result<process::Program, process::ProcessError> = process::describe;
        process_spawn(id: u64, launch: &process::Launch) = process::spawn;
        process_write_line(id: u64, line: &str) = process::write_line;
        process_end(id: u64) = process::end;
        process_poll() -> Vec<process::Event> = process::poll;

        http_describe(service: &str) -> Option<http::Endpoint> = http::describe;
        http_start(id: u64, request: &http::Request) = http::start;
        http_cancel(id: u64) = http::cancel;
        http_poll() -> Vec<http::Ended> = http::poll;
    }
}
