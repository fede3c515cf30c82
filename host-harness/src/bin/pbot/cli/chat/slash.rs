//! The lines that start with a slash.

use crate::cli::feature::utc_offset;
use crate::cli::words::{self, Input};
use crate::failure::{Failure, Result};
use clap::{Arg, ArgAction};
use pbot::catalog::Catalog;
use pbot::wit::command::Invocation;
use serde_json::Value;

pub const HELP: &str = "\
Type a message for the coordinator. While it works, a message steers it.

/pbot            Show the status
/pbot COMMAND …  Run a command
/pbot help       List the commands
/help            Show this
/exit, Ctrl-D    Leave; work goes on
Ctrl-C           Stop the work
Alt-Enter        Start a new line
Up, Down         Recall a line";

/// Stands in for `#` while a line is split, so that "see #3" is not cut off as a comment.
const HASH: &str = "\0";

pub enum Slash {
    Exit,
    Text(String),
    Call(Call),
}

pub struct Call {
    pub invocation: Invocation,
    /// In place of the chat's model.
    pub model: Option<String>,
}

fn first_word(line: &str) -> (&str, &str) {
    let line = line.trim();
    line.split_once(char::is_whitespace).map_or((line, ""), |(word, rest)| (word, rest.trim_start()))
}

pub fn is_command(line: &str) -> bool {
    matches!(first_word(line).0, "/pbot" | "/help" | "/exit" | "/quit")
}

/// `None` for a message, as a line that starts with a path such as `/etc/hosts` is.
pub fn read(line: &str, catalog: &Catalog, width: usize) -> Option<Result<Slash>> {
    let (word, rest) = first_word(line);
    Some(match word.strip_prefix('/').filter(|name| name.chars().all(char::is_alphabetic))? {
        "pbot" => command(if rest.is_empty() { "status" } else { rest }, catalog, width),
        "help" => Ok(Slash::Text(HELP.into())),
        "exit" | "quit" => Ok(Slash::Exit),
        name if catalog.command(name).is_some() => Err(Failure::usage(format!("write it as /pbot {name} …"))),
        _ => Err(Failure::usage(format!("there is no command {word}; /help lists them"))),
    })
}

fn command(line: &str, catalog: &Catalog, width: usize) -> Result<Slash> {
    let words = match first_word(line) {
        // JSON needs no quoting here.
        (name, json) if json.starts_with(['{', '[']) => vec![name.into(), json.into()],
        _ => shlex::split(&line.replace('#', HASH)).ok_or_else(|| Failure::usage("a quotation mark is not closed"))?,
    };
    let matches = match parser(catalog)
        .term_width(width)
        .try_get_matches_from(words.iter().map(|word| word.replace(HASH, "#")))
    {
        Ok(matches) => matches,
        Err(help) if !help.use_stderr() => return Ok(Slash::Text(help.to_string())),
        Err(error) => return Err(crate::cli::usage(Some(error), "")),
    };
    let named = matches.subcommand().and_then(|(name, matches)| Some((catalog.command(name)?, matches)));
    let (command, matches) = named.ok_or_else(|| Failure::usage("name a command; /pbot help lists them"))?;
    let mut model = matches.get_one::<String>("model").cloned();
    let (input, want_text, typist_offset) = match words::input(command, matches, &mut model)? {
        Input::Json(json) => (json, false, None),
        Input::Words(fields) => (Value::Object(fields).to_string(), !matches.get_flag("json"), Some(utc_offset())),
    };
    let invocation = Invocation { want_text, typist_offset, ..Invocation::new(&command.name, input) };
    Ok(Slash::Call(Call { invocation, model }))
}

fn parser(catalog: &Catalog) -> clap::Command {
    let json = Arg::new("json").long("json").action(ArgAction::SetTrue).help("Show the result as JSON");
    let model = Arg::new("model").long("model").value_name("PROVIDER/MODEL").help("The model, instead of the chat's");
    clap::Command::new("/pbot")
        .bin_name("/pbot")
        .no_binary_name(true)
        .args([json.global(true), model.global(true)])
        .subcommands(catalog.commands.iter().map(words::parser))
}
