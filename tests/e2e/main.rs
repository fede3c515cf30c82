//! End to end: the real binary, component, SQLite and HTTP. Only the model is scripted.

mod agents;
mod files;
mod guard;
mod shell;
mod support;
mod workspace;
