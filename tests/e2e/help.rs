//! The examples in `--help`, and shell completions.

use crate::support::{World, assert_contains, component, say, text};
use pbot::catalog::Catalog;
use std::process::Command;

const FOR_HOSTS: [&str; 2] = ["relay", "inbox"];
/// These run until they are stopped, or download, so their examples are only parsed.
const NOT_RUN: [&str; 4] = ["serve", "web", "mcp", "python"];

fn help(world: &World, command: &[&str]) -> String {
    let mut help = world.command(&[command, &["--help"]].concat());
    help.env("COLUMNS", "100");
    World::launch(help).finish().exited(0).stdout
}

/// The lines of a section of the help that are indented once.
fn section(help: &str, heading: &str) -> Vec<String> {
    let lines = help.lines().skip_while(|line| *line != heading).skip(1).take_while(|line| !line.is_empty());
    lines.filter(|line| !line.starts_with("   ")).map(|line| line.trim().to_owned()).collect()
}

fn names(help: &str, heading: &str) -> Vec<String> {
    section(help, heading).iter().map(|line| line.split(' ').next().unwrap().to_owned()).collect()
}

fn assert_is_accepted(world: &World, example: &str) {
    let words = shlex::split(example).unwrap();
    assert_eq!(words[0], "pbot", "an example is broken across lines: {example}");
    let mut words: Vec<_> = words[1..].iter().map(String::as_str).take_while(|word| *word != ">").collect();
    if NOT_RUN.contains(&words[0]) {
        words.push("--help");
    }
    let run = world.pbot(&[&["--json"], &words[..]].concat());
    let printed: serde_json::Value = serde_json::from_str(&run.stdout).unwrap_or_default();
    match printed.get("error").filter(|error| error.is_object()) {
        // It is well formed, and names something that this workspace lacks.
        Some(error) => assert!(!["USAGE", "INVALID_INPUT"].contains(&text(&error["code"])), "{example}: {error}"),
        None => assert!(!run.stdout.is_empty(), "{example}: {}", run.stderr),
    }
}

fn furnished() -> World {
    let world = World::new();
    world.model.rule(|_| Some(say("Done.")));
    world.write("notes.md", "Notes");
    world.write("team.recipe.json", include_str!("../../examples/review.recipe.json"));
    world
}

#[test]
fn every_command_for_people_has_examples_that_are_accepted() {
    let world = furnished();
    let overview = help(&world, &[]);
    section(&overview, "Examples:").iter().for_each(|example| assert_is_accepted(&world, example));

    let world = furnished();
    let commands = names(&overview, "Commands:");
    for command in Catalog::parse(&component().catalog().unwrap()).unwrap().commands {
        let (is_listed, is_for_hosts) = (commands.contains(&command.name), FOR_HOSTS.contains(&command.name.as_str()));
        assert!(is_listed != is_for_hosts || command.tool.is_some(), "{}", command.name);
    }
    for command in commands.iter().filter(|command| *command != "help") {
        let examples = section(&help(&world, &[command]), "Examples:");
        assert!(!examples.is_empty(), "{command} has no example");
        examples.iter().for_each(|example| assert_is_accepted(&world, example));
    }
}

#[test]
fn an_actions_help_has_only_its_own_examples() {
    assert_eq!(section(&help(&World::new(), &["agent", "wait"]), "Examples:"), ["pbot agent wait Reviewer"]);
}

/// What bash offers for each line, whose last word is the one being typed.
fn completed(world: &World, lines: &[String]) -> Vec<Vec<String>> {
    const DRIVER: &str = r#"
        source completions.bash
        for line; do
            read -ra COMP_WORDS <<< "pbot $line"
            [[ $line == *" " || -z $line ]] && COMP_WORDS+=("")
            COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            _pbot pbot "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}"
            echo "${COMPREPLY[*]}"
        done"#;
    world.write("completions.bash", world.pbot(&["completions", "bash"]).exited(0).stdout);
    let output =
        Command::new("bash").args(["-c", DRIVER, "bash"]).args(lines).current_dir(&world.root).output().unwrap();
    let offers = String::from_utf8(output.stdout).unwrap();
    assert_eq!(offers.lines().count(), lines.len(), "{}", String::from_utf8_lossy(&output.stderr));
    offers.lines().map(|offer| offer.split_whitespace().map(String::from).collect()).collect()
}

#[test]
fn bash_completes_every_command_action_flag_and_choice_of_the_catalog() {
    use heck::ToKebabCase;

    let world = World::new();
    let catalog = Catalog::parse(&component().catalog().unwrap()).unwrap();
    let listed = names(&help(&world, &[]), "Commands:");
    let mut expected = vec![];
    for command in catalog.commands.iter().filter(|command| listed.contains(&command.name) && command.name != "discuss")
    {
        expected.push((String::new(), command.name.clone()));
        for action in &command.actions {
            let line = format!("{} {} ", command.name, action.name);
            expected.extend((!action.name.is_empty()).then(|| (format!("{} ", command.name), action.name.clone())));
            for field in &action.fields {
                let flag = format!("--{}", field.name.to_kebab_case());
                expected.extend((!field.positional).then(|| (format!("{line}--"), flag.clone())));
                let before = if field.positional { line.clone() } else { format!("{line}{flag} ") };
                let choices = field.schema["enum"].as_array().into_iter().flatten();
                expected.extend(choices.map(|choice| (before.clone(), text(choice).to_owned())));
            }
        }
    }
    let (lines, words): (Vec<_>, Vec<_>) = expected.into_iter().unzip();
    for ((line, word), offer) in lines.iter().zip(words).zip(completed(&world, &lines)) {
        assert!(offer.contains(&word), "after {line:?}, {word} is not among {offer:?}");
    }
}

#[test]
fn bash_completes_the_command_lines_own_commands_and_nothing_hidden() {
    let cases = [
        ("disc", "discuss"),
        ("discuss Why --mode ", "roundRobin parallel"),
        ("--json web --no", "--no-open"),
        ("social serve --trust", "--trust-proxy"),
        ("completions z", "zsh"),
        ("precomp", ""),
        ("create_", ""),
        ("serve --teth", ""),
    ];
    let offers = completed(&World::new(), &cases.map(|(line, _)| line.to_owned()));
    assert_eq!(offers.iter().map(|offer| offer.join(" ")).collect::<Vec<_>>(), cases.map(|(_, offer)| offer));
}

#[test]
fn completions_need_no_valid_settings() {
    let world = World::with_settings("not toml");
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        assert_contains(&world.pbot(&["completions", shell]).exited(0).stdout, "max-concurrent");
    }
}
