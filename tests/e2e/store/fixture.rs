//! The fixture of format version 1, which every later release must open.
//!
//! Its lines are rows, and then commands with what they answered. `PBOT_WRITE_FIXTURE=1` makes it again.

use crate::history::with_archives;
use crate::social_server::SocialServer;
use crate::support::*;
use crate::workflow_runs::{define, members};
use base64::prelude::{BASE64_STANDARD, Engine};
use pbot::wit::storage::{Range, Scope, Write};
use pbot::{SqliteStorage, Storage};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/store/version-1.jsonl");
const SCOPES: [(Scope, &str); 2] = [(Scope::Workspace, "workspace"), (Scope::Library, "library")];

fn storage(world: &World) -> SqliteStorage {
    let library = world.home.join(".local/share/pbot/library/library.db");
    SqliteStorage::open(&world.root.join(".pbot/store.db"), &library).unwrap()
}

/// Uses each feature, and gives the commands that read the results.
fn use_everything(world: &World, server: &str) -> Vec<Vec<String>> {
    world.model.rule(|request| match request.last().as_str() {
        "write" => Some(call("write", json!({"path": "note.txt", "content": "a note"}))),
        "ask" => Some(call("ask_user", json!({"question": "Which one?"}))),
        "long" => Some(say(&"A long answer 🦀. ".repeat(60))),
        _ => Some(say("An answer.")),
    });
    world.ok(&["timeline", "on"]);
    world.ok(&["history", "search", "tomato"]);
    world.write("attached.txt", "an attachment");
    world.ok(&["ask", "Hello", "--file", "attached.txt"]);
    world.team(&["A", "B"]);
    for task in ["write", "long"] {
        world.call("agent", json!({"action": "send", "agentId": "A", "message": task, "requestKey": task}));
        world.settled("A");
    }
    world.ok(&["team", "run", "T", "Discuss", "--mode", "parallel", "--rounds", "1"]);
    world.settled_team();
    world.ok(&["post", "T", "A post"]);
    define(world, members(&["a", "b"]), json!({"executionOrder": ["a", "b"]}));
    let run = world.ok(&["run", "W", "A goal"]);
    world.ok(&["--session", "other", "workflow", "mode", "--state", "team", "--workflow-id", "W"]);
    world.ok(&["tree", "on"]);
    world.ok(&["tree", "create", "Scout", "Finds things"]);
    world.ok(&["tree", "wait", text(&world.ok(&["tree", "send", "Scout", "Look"])["requestId"])]);
    let friend = World::new();
    for (home, name) in [(world, "Ann"), (&friend, "Bob")] {
        home.ok(&["social", "server", server]);
        home.ok(&["social", "connect", name]);
    }
    world.ok(&["social", "join", text(&friend.ok(&["social", "invite", "Chief"])["url"])]);
    world.ok(&["social", "send", "Bob", "Hello, Bob"]);
    world.ok(&["social", "sync"]);
    world.start("Asker", "ask");
    until("it asks", || world.ok(&["approval", "list"])["approvals"].get(0).map(drop));
    world.ok(&["stop"]);
    world.ok(&["status"]);
    let reads = "agent list,agent read A,records A,records coordinator,team list,team read T,approval list,\
        workflow list,workflow members,workflow versions W,tree log,\
        history search answer,social read Bob";
    let reads = reads.split(',').map(String::from).chain([format!("workflow show {}", text(&run["id"]))]);
    reads.map(|line| line.split(' ').map(String::from).collect()).collect()
}

fn make() -> Vec<Value> {
    let (world, server) = (with_archives(), SocialServer::start(&[]));
    let reads = use_everything(&world, &server.url);
    let mut lines = vec![json!({"settings": format!("[social]\nserver = '{}'", server.url)})];
    for words in reads {
        lines.push(json!({"command": words, "gives": world.ok(&words.iter().map(String::as_str).collect::<Vec<_>>())}));
    }
    let everything = Range { start: String::new(), end: char::MAX.into(), limit: u32::MAX, descending: false };
    for (scope, name) in SCOPES {
        lines.extend(storage(&world).scan(scope, &everything).unwrap().into_iter().map(
            |entry| match std::str::from_utf8(&entry.value) {
                Ok(value) if !value.contains('\0') => json!({name: entry.key, "text": value}),
                _ => json!({name: entry.key, "base64": BASE64_STANDARD.encode(&entry.value)}),
            },
        ));
    }
    lines
}

#[test]
fn a_store_of_version_1_reads_back_whole_and_its_agents_go_on() {
    if std::env::var_os("PBOT_WRITE_FIXTURE").is_some() {
        std::fs::write(FILE, make().iter().map(|line| format!("{line}\n")).collect::<String>()).unwrap();
    }
    let lines: Vec<Value> = std::fs::read_to_string(FILE).unwrap().lines().map(|line| line.parse().unwrap()).collect();
    // The commands only read, so they never call the server that the settings name.
    let world = World::with_settings(text(&lines[0]["settings"]));
    let mut rows = 0;
    for (scope, name) in SCOPES {
        let write = |line: &Value| {
            let key = line[name].as_str()?.into();
            let value = line["text"].as_str().map(Vec::from);
            Some(Write { key, value: value.or_else(|| BASE64_STANDARD.decode(text(&line["base64"])).ok()) })
        };
        let writes: Vec<_> = lines.iter().filter_map(write).collect();
        storage(&world).commit(scope, 0, &writes).unwrap();
        rows += writes.len();
    }
    assert!(world.ok(&["store", "check"])["rows"].as_u64().unwrap() >= rows as u64);
    for line in lines.iter().filter(|line| line["command"].is_array()) {
        let words: Vec<_> = line["command"].as_array().unwrap().iter().map(text).collect();
        let mut expected = line["gives"].clone();
        // The folder that the workspace is in now.
        expected.as_object_mut().unwrap().remove("projectKey");
        assert_has(&world.ok(&words), expected);
    }
    world.ok(&["timeline", "show"]);
    assert_contains(&world.ok(&["tree", "show"]).to_string(), "Finds things");

    assert!(!world.root.join(".pbot/owner.log").exists(), "a read started an owner");

    world.configure("");
    world.ok(&["approval", "approve", "Asker", "--answer", "The first"]);
    assert_contains(&world.model.reply(say("done")).last(), "The first");
    assert_eq!(world.settled("Asker")["report"], "done");
}
