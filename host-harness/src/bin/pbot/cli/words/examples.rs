//! Examples in `--help`. A feature command's come from the catalog; here are those of the command line's own.

use std::fmt::Display;

pub fn of_own_command(parser: clap::Command) -> clap::Command {
    let examples: &[&str] = match parser.get_name() {
        "ask" => {
            &[r#"ask "Have two specialists review src/""#, r#"ask "What is missing here?" --file notes.md --read-only"#]
        }
        "discuss" => &[
            r#"discuss "Postgres or a broker?" --member Architect=Design --member Critic=Risks"#,
            r#"discuss "Name it" --member Poet=Ideas --member Lawyer=Law --mode parallel --rounds 3"#,
        ],
        "run" => &[r#"run team.recipe.json "Add rate limiting""#],
        "serve" => &["serve"],
        "web" => &["web", "web --no-open --port 8080"],
        "mcp" => &["mcp --session editor"],
        "doctor" => &["doctor"],
        "backup" => &["backup", "backup before-upgrade"],
        "restore" => &["restore before-upgrade --replace"],
        "stop" => &["stop"],
        "completions" => &[
            "completions bash > ~/.local/share/bash-completion/completions/pbot",
            "completions zsh > ~/.zfunc/_pbot",
            "completions fish > ~/.config/fish/completions/pbot.fish",
        ],
        _ => &[],
    };
    shown(parser, examples)
}

/// Each example is the words after `pbot`.
pub fn shown(parser: clap::Command, examples: impl IntoIterator<Item = impl Display>) -> clap::Command {
    let lines: String = examples.into_iter().map(|words| format!("\n  pbot {words}")).collect();
    if lines.is_empty() { parser } else { parser.after_help(format!("Examples:{lines}")) }
}
