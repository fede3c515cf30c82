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

use crate::context::{Context, workspace_root};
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
    // Made only for the commands that need it, so that broken settings stand in the way of no other.
    let context = || Context::new(directory.as_deref(), component.as_deref());
    let Some(command) = command else { return chat::run(&context()?, &options).await };
    match command {
        Command::Ask(ask) => return ask::run(&context()?, &options, ask).await,
        Command::Discuss(discuss) => return discuss::run(&context()?, &options, discuss).await,
        Command::Run(run) => return run::run(&context()?, &options, run).await,
        Command::Doctor => return Ok(doctor::run(context(), &options).await),
        Command::Feature(feature) if feature.len() > 1 && feature[..2] == ["social", "serve"] => {
            crate::social_server::run(&feature[1..]).await?;
        }
        Command::Feature(feature) => {
            *as_json |= feature.get(1).is_some_and(|word| words::is_json(&word.to_string_lossy()));
            return feature::run(&context()?, &feature[0].to_string_lossy(), arguments, as_json).await;
        }
        Command::Web(web) => crate::web::run(context()?, &options, web).await?,
        Command::Mcp => mcp::run(context()?, &options).await?,
        Command::Backup { folder } => backup::back_up(&context()?, &options, folder).await?,
        Command::Restore(restore) => backup::restore(&context()?, &options, restore).await?,
        Command::Serve { standby: true, .. } => owner::stand_by(&context()?).await?,
        Command::Serve { tethered, .. } => owner::serve(&context()?, tethered).await?,
        Command::Stop => {
            let stopped = owner::stop(&workspace_root(directory.as_deref())?).await;
            let text = if stopped { "Stopped." } else { "Nothing is running here." };
            terminal::print_either(*as_json, &json!({"stopped": stopped}), text);
        }
        Command::Completions { shell } => completions::print(shell)?,
        Command::Precompile { wasm } => {
            let context = context()?;
            Component::load(&context.wasm, context.program_folder().as_slice()).coded("INVALID_COMPONENT")?;
            wasm.map_or(Ok(()), |file| std::fs::write(file, context.wasm.bytes())).coded("HOST_ERROR")?;
        }
    }
    Ok(true)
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
