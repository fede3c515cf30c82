//! The reference host for the pbot engine: wasmtime, and ready-made models, files, tools and storage.
//!
//! Every rule lives in the component. A program lends it [`Storage`], a [`Model`] and a
//! [`Filesystem`], its own or the ones here, and sends it commands:
//!
//! ```no_run
#![doc = include_str!("../../examples/embed.rs")]
//! ```

#![warn(missing_docs)]

mod capabilities;
pub mod catalog;
pub mod files;
pub mod models;
mod private;
mod runtime;
mod secrets;
pub mod settings;
pub mod social;
pub mod store;
pub mod tools;
pub mod wit;

pub use capabilities::{Filesystem, Http, Model, Pipes, Processes, Storage, Thread, Tools};
pub use runtime::{Caps, Component, Deltas, Event, Host, Lent, Setup, Wasm};
pub use secrets::Secrets;
pub use store::sqlite::SqliteStorage;
