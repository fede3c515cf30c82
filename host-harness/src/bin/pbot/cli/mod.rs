//! Reading the command line and running what it names.

mod args;
mod ask;
mod backup;
mod chat;
mod completions;
mod discuss;
mod doctor;
mod feature;
mod follow;
mod mcp;
mod run;
mod words;

use crate::context::Context;
use crate::failure::{Coded, Failure, Result};
use crate::owner::{self, Client, Need};
use crate::terminal;
pub use args::Options;
use args::{Cli, Command};
use clap::Parser;
use clap::error::ErrorKind;
use pbot::Component;
use pbot::wit::types::Caller;
use serde_json::json;
use std::ffi::OsString;
use std::process::ExitCode;

pub async fn run(arguments: Vec<OsString>) -> ExitCode {
    let mut as_json = arguments.iter().take_while(|word| *word != "--").any(|word| word == "--json");
    match dispatch(&arguments, &mut as_json).await {
        Ok(succeeded) => ExitCode::from(u8::from(!succeeded)),
        Err(failure) => failure.report(as_json),
    }
}

/// Says whether the work succeeded.
async fn dispatch(arguments: &[OsString], as_json: &mut bool) -> Result<bool> {
    let Cli { directory, component, options, command } = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli,
        Err(error) if matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::InvalidSubcommand) => {
            let parser = feature::full_parser(&feature::local_catalog(&Context::bare())?);
            return Err(usage(parser.try_get_matches_from(arguments).err().or(Some(error)), ""));
        }
        Err(error) => return Err(usage(Some(error), "")),
    };
    if let Some(Command::Completions { shell }) = command {
        return completions::print(shell).map(|()| true);
    }
    if let Some(Command::Stop) = command {
        // Broken settings must not stand in the way of stopping.
        let stopped = owner::stop(&crate::context::workspace_root(directory.as_deref())?).await;
        match (*as_json, stopped) {
            (true, _) => terminal::print_json(&json!({"stopped": stopped})),
            (false, true) => terminal::print("Stopped."),
            (false, false) => terminal::print("Nothing is running here."),
        }
        return Ok(true);
    }
    if let Some(Command::Doctor) = command {
        return Ok(doctor::run(Context::new(directory.as_deref(), component.as_deref()), &options).await);
    }
    if let Some(Command::Feature(feature)) = &command {
        if feature.len() > 1 && feature[..2] == ["social", "serve"] {
            return crate::social_server::run(&feature[1..]).await.map(|()| true);
        }
        *as_json |= feature.get(1).is_some_and(|word| words::is_json(&word.to_string_lossy()));
    }
    let context = Context::new(directory.as_deref(), component.as_deref())?;
    match command {
        None | Some(Command::Stop | Command::Doctor | Command::Completions { .. }) => {
            chat::run(&context, &options).await
        }
        Some(Command::Ask(ask)) => ask::run(&context, &options, ask).await,
        Some(Command::Discuss(discuss)) => discuss::run(&context, &options, discuss).await,
        Some(Command::Run(run)) => run::run(&context, &options, run).await,
        Some(Command::Web(web)) => crate::web::run(context, &options, web).await.map(|()| true),
        Some(Command::Mcp) => mcp::run(context, &options).await.map(|()| true),
        Some(Command::Backup { folder }) => backup::back_up(&context, &options, folder).await.map(|()| true),
        Some(Command::Restore(restore)) => backup::restore(&context, &options, restore).await.map(|()| true),
        Some(Command::Serve { standby: true, .. }) => owner::stand_by(&context).await.map(|()| true),
        Some(Command::Serve { tethered, .. }) => owner::serve(&context, tethered).await.map(|()| true),
        Some(Command::Feature(words)) => feature::run(&context, &words[0].to_string_lossy(), arguments, as_json).await,
        Some(Command::Precompile { wasm }) => {
            Component::load(&context.wasm, context.program_folder().as_slice()).coded("INVALID_COMPONENT")?;
            wasm.map_or(Ok(()), |file| std::fs::write(file, context.wasm.bytes())).coded("HOST_ERROR").map(|()| true)
        }
    }
}

/// A parser's complaint as a failure. Help and the version are printed, and end the process.
fn usage(error: Option<clap::Error>, command: &str) -> Failure {
    match error {
        Some(error) if !error.use_stderr() => error.exit(),
        Some(error) => Failure::usage(error.to_string().trim_start_matches("error: ").trim_end()),
        None => Failure::usage(format!("unknown command {command:?}; `pbot --help` lists them")),
    }
}

/// Runs `work` with an owner that can call models, and parts from it in good order.
async fn with_owner<T>(
    context: &Context,
    options: &Options,
    needs_model: bool,
    work: impl AsyncFnOnce(&Client, Caller) -> Result<T>,
) -> Result<T> {
    let caller = options.caller(context.route(options.model.as_deref())?);
    // With no model the engine will refuse, and that should leave no store behind.
    let client =
        Client::open(context, if caller.model.is_some() || !needs_model { Need::Work } else { Need::Read }).await?;
    client.configure(context, caller.model.as_ref());
    let outcome = work(&client, caller).await;
    client.close().await;
    outcome
}
