//! One process owns a workspace and serves the others over a private socket.
//!
//! A command that finds no owner starts one as its child, tethered to it: the child dies with the
//! command, unless it has taken other work, and is waited for unless something is still live.

mod client;
mod folder;
mod protocol;
mod server;
mod service;
pub mod stores;

pub use client::{Client, Need, OWNER_GONE, stop};
pub use folder::Folder;
pub use server::{serve, stand_by};
