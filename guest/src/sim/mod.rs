//! The engine on virtual time, with a host in memory.

mod host;
mod timeline;
mod tree;
mod world;
