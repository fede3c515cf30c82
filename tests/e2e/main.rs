//! End to end: the real binary, component, SQLite and HTTP. Only the model is scripted.

mod agents;
mod conformance;
mod coordinator;
mod discuss;
mod embedding;
mod faults;
mod files;
mod guard;
mod help;
mod history;
mod history_import;
mod history_search;
mod history_summaries;
mod long_lives;
mod owner;
mod providers;
mod records;
mod recovery;
#[cfg(feature = "registry-tests")]
mod registry;
mod runner;
mod shell;
mod social;
mod social_server;
mod store;
mod support;
mod teams;
mod terminal;
mod tree;
mod web;
mod workflow_library;
mod workflow_modes;
mod workflow_runs;
mod workspace;
