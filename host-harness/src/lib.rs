mod capabilities;
pub mod files;
mod runtime;
mod secrets;
pub mod wit;

pub use capabilities::{Filesystem, Model, Storage, Tools};
pub use runtime::{Deltas, Event};
pub use secrets::Secrets;
