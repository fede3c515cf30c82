//! `docs/commands.md` is made from the catalog, and this test keeps it so.

use super::COMMANDS;
use super::action::{Action, Callers, Command};
use std::fmt::Write;

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/commands.md");
const OPENING: &str = "\
# Commands

Made from the engine's catalog by `make reference`. [The command line](cli.md) says how to give these as
words or as JSON. Required fields are in bold, and lengths count UTF-16 units.
";

fn describe(page: &mut String, command: &Command, action: &Action) -> std::fmt::Result {
    if !action.name.is_empty() {
        writeln!(page, "\n### {} {}\n\n{}", command.name, action.name, action.summary)?;
    }
    if action.callers == Callers::Human {
        writeln!(page, "\nFor people only.")?;
    }
    if action.shape.fields().next().is_some() {
        writeln!(page, "\n| Field | Value | Default | Meaning |\n|---|---|---|---|")?;
    }
    for field in action.shape.fields() {
        let name = if action.shape.requires(field.name) { format!("**{}**", field.name) } else { field.name.into() };
        let default = field.kind.default().map(|value| value.to_string().replace('"', "")).unwrap_or_default();
        writeln!(page, "| {name} | {} | {default} | {} |", field.kind.expectation(), field.about)?;
    }
    Ok(())
}

#[test]
fn the_command_reference_is_current() {
    let mut page = OPENING.to_owned();
    for command in COMMANDS {
        let tool = command.tool.map(|name| format!(" Models use it as `{name}`.")).unwrap_or_default();
        let tool = if command.tool == Some(command.name) { " A tool for models.".into() } else { tool };
        writeln!(page, "\n## {}\n\n{}{tool}", command.name, command.summary).unwrap();
        let examples = super::examples::of(command.name);
        // `pbot discuss` is the command line's own, and takes no action.
        let program = if command.name == "discuss" { "/pbot" } else { "pbot" };
        if !examples.is_empty() {
            writeln!(page, "\n```sh\n{program} {}\n```", examples.join(&format!("\n{program} "))).unwrap();
        }
        command.actions.iter().for_each(|action| describe(&mut page, command, action).unwrap());
    }
    if std::env::var_os("PBOT_WRITE_REFERENCE").is_some() {
        std::fs::write(FILE, &page).unwrap();
    }
    assert!(std::fs::read_to_string(FILE).is_ok_and(|known| known == page), "run `make reference`");
}
