//! Rust types for the contract in `wit/`, which documents their meaning.

#[allow(missing_docs, clippy::all)]
mod generated {
    wasmtime::component::bindgen!({
        path: "../wit",
        world: "engine",
        imports: { default: trappable },
        additional_derives: [PartialEq, serde::Serialize, serde::Deserialize],
    });
}

pub use generated::exports::pbot::engine::{agent, command, driver, history, team};
pub use generated::pbot::engine::{filesystem, http, model, process, storage, tools, types};
pub use generated::{Engine as Exports, EnginePre as ExportsPre};
