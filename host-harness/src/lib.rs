mod capabilities;
pub mod files;
pub mod models;
mod runtime;
mod secrets;
pub mod settings;
pub mod tools;
pub mod wit;

pub use capabilities::{Filesystem, Model, Storage, Tools};
pub use runtime::{Deltas, Event};
pub use secrets::Secrets;
