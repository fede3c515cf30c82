//! `init`, and the instructions and skills that agents take from files.

use crate::files::{act, content, staffed, step};
use crate::support::*;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

const FOLDERS: [&str; 6] = ["areas/", "projects/", "knowledge/", "providers/", "scratch/", "agents/"];

/// The first request of a new cycle.
fn prompt(world: &World, agent: &str) -> Request {
    world.ok(&["agent", "send", agent, "go on"]);
    let request = world.model.reply(say("done"));
    world.settled(agent);
    request
}

fn skill(world: &World, folder: &str, text: &str) {
    world.write(format!(".agents/skills/{folder}/SKILL.md"), text);
}

#[test]
fn init_makes_what_is_missing_and_overwrites_nothing() {
    let world = World::new();
    assert_has(&world.ok(&["init"]), json!({"created": ([&FOLDERS[..], &["AGENTS.md"]].concat()), "existing": []}));
    for folder in FOLDERS {
        assert_eq!(world.root.join(folder).metadata().unwrap().permissions().mode() & 0o777, 0o700);
        assert_contains(&content(&world, "AGENTS.md"), folder);
    }
    world.write("AGENTS.md", "mine");
    fs::remove_dir(world.root.join("scratch")).unwrap();
    assert_contains(&world.pbot(&["init"]).exited(0).stdout, "Created scratch/ in ");
    assert_contains(&world.pbot(&["init"]).exited(0).stdout, "already set up");
    assert_eq!(content(&world, "AGENTS.md"), "mine");
    assert!(world.model.seen().is_empty());
}

#[test]
fn init_stops_at_a_link_or_file_in_a_folders_place_but_leaves_a_linked_agents_file_alone() {
    let world = World::new();
    symlink(&world.home, world.root.join("areas")).unwrap();
    assert_contains(&world.refused(&["init"], "CONFLICT"), "areas is a symbolic link");
    fs::remove_file(world.root.join("areas")).unwrap();
    world.write("knowledge", "a file");
    assert_contains(&world.refused(&["init"], "CONFLICT"), "knowledge is a file");
    assert!(world.root.join("projects").is_dir() && !world.root.join("providers").exists());
    fs::remove_file(world.root.join("knowledge")).unwrap();
    symlink(world.home.join("target"), world.root.join("AGENTS.md")).unwrap();
    assert_has(&world.ok(&["init"]), json!({"existing": ["areas/", "projects/", "AGENTS.md"]}));
    assert!(!world.home.join("target").exists());
}

#[test]
fn each_agent_gets_its_role_file_and_the_agents_files_down_to_its_folder() {
    let world = World::new();
    for path in ["AGENTS.md", "a/AGENTS.md", "a/b/AGENTS.md", "other/AGENTS.md", "../AGENTS.md"] {
        world.write(path, format!("<{path}>"));
    }
    world.write("agents/coordinator.md", "<lead>");
    world.write("agents/general-purpose.md", "<worker>");
    let marks = |request: Request| -> Vec<String> {
        request.system().lines().filter(|line| line.starts_with('<')).map(String::from).collect()
    };
    world.ok(&["agent", "start", "--name", "A", "--cwd", "a/b"]);
    assert_eq!(marks(prompt(&world, "A")), ["<worker>", "<AGENTS.md>", "<a/AGENTS.md>", "<a/b/AGENTS.md>"]);
    world.ok(&["--session", "other", "session", "send", "hello"]);
    assert_eq!(marks(world.model.reply(say("hello"))), ["<lead>", "<AGENTS.md>"]);
}

#[test]
fn the_prompt_changes_only_when_the_words_in_its_files_do() {
    let world = staffed(World::new(), &["A"]);
    assert!(!prompt(&world, "A").system().contains("scratch/"));
    world.ok(&["init"]);
    assert_eq!(prompt(&world, "A").system().matches("may be deleted at any time").count(), 1);
    world.write("AGENTS.md", "Use tabs.\nBe brief.\n");
    let first = prompt(&world, "A");
    assert_contains(&first.system(), "Use tabs.\nBe brief.");
    assert_contains(&first.system(), "may be deleted at any time");
    world.write("AGENTS.md", "\u{feff}Use tabs.\r\nBe brief.\r\n\r\n");
    let second = prompt(&world, "A");
    assert_eq!((first.system(), &first.body["tools"]), (second.system(), &second.body["tools"]));
}

#[test]
fn long_instructions_are_cut_with_a_mark_and_crowd_out_no_short_ones() {
    let world = World::with_settings("context_window = 16000");
    world.write("AGENTS.md", "死锁 rule\n".repeat(100_000));
    world.write("a/AGENTS.md", "the nearest rule");
    (0..200).for_each(|number| {
        skill(&world, &format!("s{number}"), &format!("---\ndescription: {}\n---", "long ".repeat(300)))
    });
    world.ok(&["agent", "start", "--name", "A", "--cwd", "a"]);
    let system = prompt(&world, "A").system();
    assert!(system.len() < 26_000, "{}", system.len());
    for expected in ["[Cut here; read ", "the nearest rule", "- s199: ", "- provider-connections: "] {
        assert_contains(&system, expected);
    }
}

#[test]
fn a_role_file_that_cannot_be_read_fails_the_cycle_by_name() {
    let world = World::new();
    fs::create_dir_all(world.root.join("agents/general-purpose.md")).unwrap();
    world.start("A", "task");
    assert_contains(text(&world.settled("A")["cycle"]["error"]), "agents/general-purpose.md cannot be read");
    fs::remove_dir(world.root.join("agents/general-purpose.md")).unwrap();
    world.write("agents/general-purpose.md", b"caf\xe9");
    world.ok(&["agent", "send", "A", "again"]);
    assert_contains(text(&world.settled("A")["cycle"]["error"]), "save it as UTF-8");
    assert!(world.model.seen().is_empty());
    world.write("agents/general-purpose.md", "mended");
    assert_contains(&prompt(&world, "A").system(), "mended");
}

#[test]
fn skills_are_listed_by_precedence_and_loaded_on_demand() {
    let world = staffed(World::new(), &["A"]);
    skill(&world, "deploy", "---\nname: deploy\ndescription: the project's\n---\nproject steps");
    world.write("../home/.agents/skills/deploy/SKILL.md", "---\nname: deploy\ndescription: hidden\n---\nuser steps");
    world.write(
        "../home/.agents/skills/own/SKILL.md",
        "---\nname: project-maintenance\ndescription: the user's\n---\nmy way",
    );
    let system = prompt(&world, "A").system();
    assert_contains(
        &system,
        "\n- deploy: the project's\n- project-maintenance: the user's\n- provider-connections: Connect",
    );
    assert!(!system.contains("steps") && !system.contains("hidden"));
    let load = |name: &str| act(&world, "A", "skill", json!({"name": name}));
    assert_contains(
        &load("deploy"),
        "project/.agents/skills/deploy/SKILL.md; its paths are relative to that folder.\n\nproject steps",
    );
    assert!(load("project-maintenance").ends_with("my way"));
    assert!(load("provider-connections").starts_with("# Connecting a data source"));
    assert_contains(&load("../deploy"), "there are deploy, project-maintenance, provider-connections");

    world.ok(&["agent", "start", "--name", "Plain", "--no-skills"]);
    let request = step(&world, "Plain", "skill", json!({"name": "deploy"}));
    assert!(!request.system().contains("skill") && !request.tool_names().contains(&"skill"));
    assert_contains(&request.last(), "you have no tool \"skill\"");
}

#[test]
fn front_matter_is_read_as_people_write_it_and_a_broken_skill_hides_only_itself() {
    let world = staffed(World::new(), &["A"]);
    let forms = [
        "---\ndescription: Use when: it's late # a comment\n---\n",
        "\u{feff}---\r\nmetadata:\r\n  description: not this\r\ndescription: \"Use when: it\\u0027s late\"\r\n---\r\n",
        "\n--- \nDescription: 'Use when:\n  it''s late'\n---",
        "---\ndescription: >-\n  Use when:\n\n  it's late\nlicense: MIT\n---\n",
        "---\ndescription: |\n  Use when:\n  it's late\n---\n",
        "---\ndescription:\n  Use when: it's\n  late\n...\n",
    ];
    forms.iter().enumerate().for_each(|(number, form)| skill(&world, &format!("s{number}"), form));
    skill(&world, "bare", "# No front matter");
    skill(&world, "mute", "---\nname: mute\ndescription:\n---\n");
    let listed = world.ok(&["skills"]);
    assert_eq!(each(&listed["skills"], "/description")[..forms.len()], ["Use when: it's late"; 6]);
    assert_eq!(each(&listed["problems"], "/name"), ["bare", "mute"]);
    assert_contains(&world.pbot(&["skills"]).stdout, "bare/SKILL.md must start with front matter");
    assert_contains(&act(&world, "A", "skill", json!({"name": "mute"})), "has no description");
}
