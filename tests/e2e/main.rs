//! End to end: the real binary, component, SQLite and HTTP. Only the model is scripted.

mod agents;
mod coordinator;
mod embedding;
mod files;
mod guard;
mod long_lives;
mod owner;
mod records;
mod recovery;
mod shell;
mod conformance;
mod support;
mod teams;
mod workspace;
