//! `pbot completions SHELL`: a script made from the command line's own commands and the catalog's.

use super::{feature, words};
use crate::context::Context;
use crate::failure::Result;
use crate::{social_server, terminal};
use clap::builder::{Resettable, Str};
use clap::{Arg, Command, CommandFactory};
use clap_complete::Shell;
use heck::ToKebabCase;
use pbot::catalog::Catalog;

pub fn print(shell: Shell) -> Result<()> {
    let catalog = feature::local_catalog(&Context::bare())?;
    let parser = feature::full_parser(&catalog)
        .mut_subcommand("discuss", |discuss| discuss.mut_args(|arg| with_discuss_choices(arg, &catalog)))
        .mut_subcommand("social", |social| {
            social.mut_subcommand("serve", |_| social_server::options::Options::command())
        });
    let mut script = vec![];
    clap_complete::generate(shell, &mut offered(&parser), "pbot", &mut script);
    terminal::print(String::from_utf8_lossy(&script).trim_end());
    Ok(())
}

/// `pbot discuss` has flags of its own, whose values go to the catalog's fields of the same names.
fn with_discuss_choices(arg: Arg, catalog: &Catalog) -> Arg {
    let actions = catalog.command("discuss").into_iter().flat_map(|command| &command.actions);
    match actions.flat_map(|action| &action.fields).find(|field| arg.get_long() == Some(&field.name.to_kebab_case())) {
        Some(field) => words::with_choices(arg, field),
        None => arg,
    }
}

/// The generators would offer hidden commands and flags too, and zsh would expect a JSON word before each action.
fn offered(parser: &Command) -> Command {
    let is_offered = |arg: &&Arg| !(arg.is_hide_set() || arg.is_positional() && parser.has_subcommands());
    Command::new(parser.get_name().to_owned())
        .about(parser.get_about().cloned().unwrap_or_default())
        .version(Resettable::from(parser.get_version().map(|version| Str::from(version.to_owned()))))
        .disable_help_subcommand(true)
        .args(parser.get_arguments().filter(is_offered).cloned())
        .subcommands(parser.get_subcommands().filter(|command| !command.is_hide_set()).map(offered))
}
