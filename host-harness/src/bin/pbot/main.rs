//! The `pbot` command line.

mod cli;
mod context;
mod failure;
mod owner;
mod signals;
mod social_choice;
mod social_server;
mod terminal;
mod view;
mod web;

use std::process::ExitCode;

fn main() -> ExitCode {
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_max_level(tracing::Level::WARN)
        .with_target(false)
        // Its complaint that the log cannot be written would panic, as on a full disk.
        .log_internal_errors(false)
        .init();
    match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => {
            let code = runtime.block_on(cli::run(std::env::args_os().collect()));
            // A thread that still waits on standard input must not hold up the exit.
            runtime.shutdown_background();
            code
        }
        Err(cause) => failure::Failure::new("HOST_ERROR", format!("cannot start: {cause}")).report(false),
    }
}
