//! Running a feature command from the catalog, and printing its result.

use super::args::{Cli, Options};
use super::words::{self, Input};
use crate::context::Context;
use crate::failure::{Coded, Failure, Result};
use crate::owner::Client;
use crate::{social_choice, terminal};
use anyhow::Context as _;
use clap::{CommandFactory, FromArgMatches};
use indicatif::{ProgressBar, ProgressStyle};
use pbot::catalog::{Access, Catalog, Command};
use pbot::wit::command::{Fraction, Invocation, Reply};
use pbot::wit::types::Caller;
use serde_json::Value;
use std::ffi::OsString;
use std::sync::{Arc, OnceLock};

/// `as_json` is set once it is known that the user wants JSON, so that an error takes that form too.
pub async fn run(context: &Context, name: &str, arguments: &[OsString], as_json: &mut bool) -> Result<bool> {
    let mut client = Client::find(context).await?;
    let outcome = async {
        let catalog = match &client {
            Some(client) => client.catalog().await?,
            None => local_catalog(context)?,
        };
        let Some(command) = catalog.command(name) else {
            return Err(super::usage(full_parser(&catalog).try_get_matches_from(arguments).err(), name));
        };
        let parser = Cli::command().subcommand(parser_of(command));
        let matches = parser.try_get_matches_from(arguments).map_err(|error| super::usage(Some(error), name))?;
        let mut options = Options::from_arg_matches(&matches).map_err(|error| super::usage(Some(error), name))?;
        let choice = matches.subcommand_matches(name).and_then(|own| own.subcommand().filter(|_| name == "social"));
        if let Some((social_choice::ACTION, choice)) = choice {
            let url = choice.get_one::<String>("url").map_or("", String::as_str);
            return social_choice::run(context, client.as_ref(), url, *as_json).await.map(|()| None);
        } else if let Some(("serve", _)) = choice {
            return Err(Failure::usage("write `pbot social serve` with its own options after it"));
        }
        let mut typist_offset = None;
        let input =
            match words::input(command, matches.subcommand_matches(name).unwrap_or(&matches), &mut options.model)? {
                Input::Words(fields) => {
                    typist_offset = Some(utc_offset());
                    Value::Object(fields).to_string()
                }
                Input::Json(json) => {
                    *as_json = true;
                    if json == "-" { read_standard_input()? } else { json }
                }
            };
        let caller = options.caller(context.route(options.model.as_deref())?);
        let access = catalog.access(name, &input);
        let client = match &client {
            Some(client) => client,
            None => client.insert(Client::open(context, access.into()).await?),
        };
        if access == Access::Write {
            client.configure(context, caller.model.as_ref());
        }
        let invocation = Invocation { want_text: !*as_json, typist_offset, ..Invocation::new(name, input) };
        call_with_progress(client, &caller, invocation).await.map(Some)
    };
    let outcome = outcome.await;
    if let Some(client) = client {
        client.close().await;
    }
    // Only now, since a pager may take its time, and the workspace must not wait for it.
    let Some(reply) = outcome? else { return Ok(true) };
    match &reply.text {
        Some(text) => terminal::print_with_emphasis(text, &reply.emphasis),
        None => terminal::print_json(&serde_json::from_str(&reply.json).coded("INVALID_COMPONENT")?),
    }
    Ok(reply.succeeded)
}

/// Seconds ahead of UTC. Date libraries index every zone first, which takes longer than most commands.
pub fn utc_offset() -> i32 {
    // SAFETY: `tm` is plain data, for which zeroes are valid, and both pointers are to live values.
    unsafe {
        let mut local: libc::tm = std::mem::zeroed();
        libc::localtime_r(&libc::time(std::ptr::null_mut()), &mut local);
        local.tm_gmtoff as i32
    }
}

pub fn local_catalog(context: &Context) -> Result<Catalog> {
    Catalog::parse(&context.component()?.catalog().coded("INVALID_COMPONENT")?).coded("INVALID_COMPONENT")
}

/// With every command, for help and for suggestions.
pub fn full_parser(catalog: &Catalog) -> clap::Command {
    let parser = Cli::command()
        .mut_subcommands(words::examples::of_own_command)
        .allow_external_subcommands(false)
        .external_subcommand_value_parser(None::<clap::builder::ValueParser>);
    let features: Vec<_> =
        catalog.commands.iter().filter(|command| parser.find_subcommand(&command.name).is_none()).collect();
    parser.subcommands(features.into_iter().map(parser_of))
}

fn parser_of(command: &Command) -> clap::Command {
    let parser = words::parser(command);
    if command.name == "social" { social_choice::extend(parser) } else { parser }
}

pub fn read_standard_input() -> Result<String> {
    const MAX_MIB: u64 = 16;
    let mut input = std::io::Read::take(std::io::stdin(), (MAX_MIB << 20) + 1);
    let text = std::io::read_to_string(&mut input).context("standard input must be UTF-8 text");
    if input.limit() == 0 {
        return Err(Failure::new("INVALID_INPUT", format!("standard input must be at most {MAX_MIB} MiB")));
    }
    text.coded("INVALID_INPUT")
}

async fn call_with_progress(client: &Client, caller: &Caller, invocation: Invocation) -> Result<Reply> {
    let bar = Arc::new(OnceLock::new());
    let shown = bar.clone();
    let on_progress = move |Fraction { done, total }| {
        let style = || {
            ProgressStyle::with_template("{wide_bar} {percent}% {eta}").unwrap_or_else(|_| ProgressStyle::default_bar())
        };
        let bar = shown.get_or_init(|| ProgressBar::new(total).with_style(style()));
        bar.set_length(total);
        bar.set_position(done);
    };
    let reply = client.invoke(caller, invocation, on_progress).await;
    bar.get().into_iter().for_each(ProgressBar::finish_and_clear);
    reply
}
