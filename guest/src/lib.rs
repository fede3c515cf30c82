//! The pbot engine. It builds as a WebAssembly component, and natively against any [`Host`].
//!
//! Layers, each using only those before it: `api`, `kernel`, `turn`, `features`, `engine`.

pub mod api;
#[cfg(target_arch = "wasm32")]
mod component;
mod engine;
mod features;
mod host;
mod kernel;
#[cfg(test)]
mod sim;
mod turn;
pub mod wit;

pub use engine::Engine;
pub use features::catalog::catalog;
pub use host::Host;
