//! History: pbot's own exchanges, searching, reading, forgetting and exporting.

use crate::support::*;
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

pub const GARDEN: &str = "dsh-3f1c9a52-7b04-4e6d-9a21-5c8e0d47b613";
pub const LAKE: &str = "6b8e4d13-90fa-4273-bc5d-1a7f2e9c0468";
const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/history");

pub fn fixture(name: &str) -> Vec<u8> {
    fs::read(Path::new(FIXTURES).join(name)).unwrap()
}

pub fn iso(second: i64) -> String {
    jiff::Timestamp::from_second(second).unwrap().to_string()
}

pub fn with_archives() -> World {
    let world = World::new();
    for host in ["pi", "dsh"] {
        for file in fs::read_dir(format!("{FIXTURES}/archives/{host}")).unwrap().map(Result::unwrap) {
            world.write(
                Path::new(&format!(".{host}/pbot/history")).join(file.file_name()),
                fs::read(file.path()).unwrap(),
            );
        }
    }
    world
}

#[track_caller]
pub fn search(world: &World, query: &str) -> Value {
    world.call("history", json!({"action": "search", "query": query}))
}

#[track_caller]
pub fn total(world: &World, query: &str) -> u64 {
    search(world, query)["total"].as_u64().unwrap()
}

/// The lines of an export, as a list.
#[track_caller]
pub fn exported(world: &World, arguments: &[&str]) -> Value {
    let output = world.pbot(&[&["history", "export", "--format", "jsonl"], arguments].concat()).exited(0).stdout;
    output.trim().lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect()
}

/// A pi session file in the making. Each entry is a second after the last.
pub struct PiLog(Vec<Value>);

impl PiLog {
    pub fn new(id: &str) -> Self {
        Self(vec![json!({"type": "session", "version": 3, "id": id, "timestamp": "2026-01-01T00:00:00.000Z"})])
    }

    fn push(&mut self, parent: Option<&str>, message: Value) -> String {
        let id = format!("{:08x}", self.0.len());
        let time = iso(1_767_225_600 + self.0.len() as i64);
        self.0.push(json!({"type": "message", "id": id, "parentId": parent, "timestamp": time, "message": message}));
        id
    }

    /// Returns the id of its last entry.
    pub fn turn(&mut self, parent: Option<&str>, question: &str, answer: &str, stop: &str) -> String {
        let asked = self.push(parent, json!({"role": "user", "content": question}));
        self.push(
            Some(&asked),
            json!({"role": "assistant", "content": [{"type": "text", "text": answer}], "stopReason": stop}),
        )
    }

    pub fn turns(&mut self, parent: Option<&str>, tag: &str, count: usize) -> String {
        let next = |last: Option<String>, turn| {
            Some(self.turn(last.as_deref(), &format!("ask {tag}{turn}"), &format!("answer {tag}{turn}"), "stop"))
        };
        (0..count).fold(parent.map(String::from), next).unwrap()
    }

    pub fn text(&self) -> String {
        self.0.iter().map(|line| format!("{line}\n")).collect()
    }

    pub fn import(&self, world: &World) {
        world.write("log.jsonl", self.text());
        world.ok(&["history", "import", "log.jsonl"]);
    }
}

#[test]
fn a_turn_is_one_exchange_of_its_inputs_and_answer_without_tool_traffic() {
    let world = World::new();
    world.write("notes.txt", "only-in-the-tool-result");
    let agent = world.start("A", "the question")["agentId"].clone();
    let held = world.model.next();
    world.ok(&["chat", "A", "the steer", "--file", "notes.txt"]);
    held.answer(say("thinking aloud").and_call("read", json!({"path": "notes.txt"})));
    world.model.reply(say("the answer"));
    world.settled("A");
    let found = search(&world, "THE QUESTION");
    assert_has(
        &found,
        json!({"total": 1, "matches": [{"host": "pbot", "name": "A", "sessionId": agent, "completed": true}]}),
    );
    let node = &world.ok(&["history", "read", text(&found["matches"][0]["id"])])["node"];
    assert_eq!(node["text"], "协调者要求：\nthe question\n\n用户：\nthe steer\n[附件 notes.txt]\n\n助手：\nthe answer");
    assert_eq!(node["source"]["entryIds"].as_array().unwrap().len(), 3);
    assert_eq!(total(&world, "only-in-the-tool-result") + total(&world, "aloud"), 0);
}

#[test]
fn truncated_failed_stopped_and_interrupted_turns_are_incomplete() {
    let world = World::new();
    world.start("A", "task truncated");
    world.model.reply(say("partial").finish(Some("length")));
    world.settled("A");
    world.ok(&["agent", "send", "A", "task failed"]);
    world.model.reply(Answer::error(400, "no"));
    world.settled("A");
    world.ok(&["agent", "send", "A", "task interrupted"]);
    let _held = world.model.next();
    world.kill_owner();
    world.ok(&["agent", "resume", "A", "task stopped"]);
    let _held = world.model.next();
    world.ok(&["agent", "stop", "A"]);
    let lines = exported(&world, &[]);
    assert_eq!(each(&lines, "/completed"), [false; 4]);
    assert_eq!(lines[0]["text"], "协调者要求：\ntask truncated\n\n助手：\npartial");
}

#[test]
fn a_turn_that_only_a_notice_began_is_no_exchange() {
    let world = World::new();
    let asking = world.spawn(&["ask", "delegate it"]);
    world.model.reply(call("pbot_agent", json!({"action": "start", "name": "A", "message": "do it"})));
    world.model.next_where(Request::is_coordinator).answer(say("delegated"));
    until("the coordinator's turn ends", || (total(&world, "delegated") == 1).then_some(()));
    let specialist = world.model.reply(say("did it"));
    assert!(!specialist.tool_names().contains(&"pbot_history"));
    world.model.reply(say("after the notice"));
    asking.finish().exited(0);
    assert_eq!((total(&world, "助手："), total(&world, "after the notice")), (2, 0));
}

#[test]
fn the_coordinator_searches_and_reads_but_cannot_forget_and_its_searches_are_no_hits() {
    let world = with_archives();
    // Enough for several blocks, so that its search goes in slices.
    let mut log = PiLog::new("long");
    log.turns(None, "t", 9000);
    log.import(&world);
    let asking = world.spawn(&["ask", "look it up"]);
    let first = world.model.reply(
        call(
            "pbot_history",
            json!({"action": "search", "query": "tomato", "id": "", "host": null, "childrenOffset": 0}),
        )
        .and_call("pbot_history", json!({"action": "read", "id": format!("{LAKE}:0:a1000008")}))
        .and_call("pbot_history", json!({"action": "forget", "id": LAKE})),
    );
    let tool = first.body["tools"].as_array().unwrap().iter().find(|tool| tool["function"]["name"] == "pbot_history");
    assert_eq!(tool.unwrap()["function"]["parameters"]["properties"]["action"]["enum"], json!(["search", "read"]));
    let results = world.model.reply(say("found")).tool_results();
    asking.finish().exited(0);
    assert_eq!(serde_json::from_str::<Value>(&results[0]).unwrap(), search(&world, "tomato"));
    assert_contains(&results[1], "Ask a neighbour");
    assert_contains(&results[2], "only a person may use history forget");
}

#[test]
fn compacted_turns_of_a_closed_team_are_found_and_the_compaction_is_not() {
    let world = World::with_settings("context_window = 8000");
    let is_first = AtomicBool::new(true);
    world.model.rule(move |request| {
        let planted = if is_first.swap(false, Ordering::SeqCst) { "ID-4417" } else { "" };
        Some(say(&if request.is_compaction() {
            "housekeeping".into()
        } else {
            format!("{planted} {}", "word ".repeat(900))
        }))
    });
    world.team(&["A"]);
    world.ok(&["team", "run", "T", "go", "--mode", "roundRobin", "--rounds", "10"]);
    world.settled_team();
    world.ok(&["team", "close", "T"]);
    assert!(world.model.seen().iter().filter(|request| request.is_compaction()).count() >= 2);
    for _ in 0..2 {
        assert_eq!((total(&world, "id-4417"), total(&world, "housekeeping"), total(&world, "word word")), (1, 0, 10));
    }
}

#[test]
fn a_key_that_a_tool_prints_reaches_neither_the_store_nor_an_export() {
    let world = World::new();
    world.write("env.txt", format!("KEY={}", World::KEY));
    world.model.rule(|request| {
        Some(
            request
                .tool_results()
                .last()
                .map_or_else(|| call("read", json!({"path": "env.txt"})), |result| say(result)),
        )
    });
    world.ok(&["ask", "show it"]);
    let export = world.pbot(&["history", "export"]).exited(0).stdout;
    assert_contains(&export, "KEY=");
    assert!(!export.contains(World::KEY));
    assert_eq!((total(&world, &World::KEY[1..]), world.stored_copies(World::KEY)), (0, 0));
}

#[test]
fn filters_and_pages_follow_the_contract() {
    let world = with_archives();
    let ids = |mut input: Value| {
        input["action"] = "search".into();
        each(&world.call("history", input)["matches"], "/id")
    };
    let sessions = search(&world, " ");
    assert_eq!(each(&sessions["matches"], "/id")[1..], [GARDEN, LAKE]);
    assert_has(&sessions["matches"][2], json!({"kind": "session", "snippet": "Lake weekend", "parents": []}));
    assert_eq!(total(&world, "Lake weekend"), 1, "the summary matches, and the name does not");
    assert_eq!(ids(json!({"host": "pi"})), [LAKE]);
    for session in ["e5f70c28-3b91-4d46-8a02-7d4c1b6f9e53", "Lake weekend", &LAKE[..8]] {
        assert_eq!(ids(json!({"query": "tomato", "sessionId": session})), [format!("{LAKE}:0:a1000008")]);
    }
    assert!(ids(json!({"sessionId": "unknown"})).is_empty());
    // It runs from 23:59:50 on the 3rd to 00:00:05 on the 4th.
    let budget = [format!("{GARDEN}:0:dsh:33")];
    assert_eq!(ids(json!({"query": "budget", "from": "2026-11-04T08:00:05+08:00"})), budget);
    assert_eq!(ids(json!({"query": "budget", "to": "2026-11-03T23:59:50Z"})), budget);
    assert!(ids(json!({"query": "budget", "from": "2026-11-04T00:00:05.001Z"})).is_empty());
    assert!(ids(json!({"query": "budget", "to": "2026-11-03"})).is_empty());
    let page = |offset| world.ok(&["history", "search", "tomato", "--limit", "2", "--offset", offset]);
    assert_has(&page("0"), json!({"total": 3, "nextOffset": 2, "matches": [{}, {}]}));
    assert_has(&page("2"), json!({"total": 3, "nextOffset": null, "matches": [{"host": "pi"}]}));
    assert_has(&page("9"), json!({"total": 3, "nextOffset": null, "matches": []}));
    let refused = |flags: &[&str]| world.refused(&[&["history", "search"], flags].concat(), "INVALID_INPUT");
    assert_contains(&refused(&["--from", "2026-11-05", "--to", "2026-11-04"]), "is after to");
    assert_contains(&refused(&["--from", "whenever"]), "is not a date");
    assert_contains(&refused(&["--to", "01/02/2026"]), "could be 2026-02-01 or 2026-01-02");
    assert_contains(&refused(&["--limit", "51"]), "from 1 to 50");
}

#[test]
fn people_get_whole_local_days_and_highlighted_snippets() {
    let world = with_archives();
    let shown = |zone: &str, day: &str| {
        let mut command = world.command(&["history", "search", "BUDGET", "--from", day, "--to", day]);
        command.env("TZ", zone).env("CLICOLOR_FORCE", "1");
        World::launch(command).finish().exited(0).stdout
    };
    assert_contains(&shown("UTC0", "3 Nov 2026"), "用户： Set a \u{1b}[31m\u{1b}[1mbudget\u{1b}[0m.");
    assert_eq!(shown("CST-8", "2026-11-03"), "No matches.\n");
    assert_contains(&shown("CST-8", "2026/11/04"), "2026-11-04 08:00  dsh exchange");
}

#[test]
fn a_snippet_surrounds_the_first_hit_and_text_and_children_come_in_pages() {
    let world = World::new();
    let mut log = PiLog::new("s");
    let long = format!("{}Needle{}", "İ😀".repeat(100), "😀".repeat(300));
    log.turn(None, &long, "a", "stop");
    (0..24).for_each(|_| drop(log.turns(None, "t", 1)));
    log.import(&world);
    let hit = search(&world, "needle")["matches"][0].clone();
    assert_eq!(hit["snippet"], format!("😀{}Needle{}", "İ😀".repeat(26), "😀".repeat(157)));
    let (mut joined, mut next) = (String::new(), json!(0));
    while !next.is_null() {
        let node =
            &world.call("history", json!({"action": "read", "id": hit["id"], "offset": next, "limit": 333}))["node"];
        joined.push_str(text(&node["text"]));
        next = node["nextOffset"].clone();
    }
    assert_eq!(joined, format!("用户：\n{long}\n\n助手：\na"));
    assert_eq!(world.ok(&["history", "read", "s"])["node"]["nextChildrenOffset"], 20);
    let rest = world.ok(&["history", "read", "s", "--children-offset", "20"]);
    assert_has(&rest["node"], json!({"children": [{}, {}, {}, {}, {}], "nextChildrenOffset": null}));
    world.refused(&["history", "read", "s", "--children-offset", "26"], "INVALID_INPUT");
    world.refused(&["history", "read", &format!("{}x", text(&hit["id"]))], "NOT_FOUND");
}

#[test]
fn a_forgotten_exchange_takes_its_summaries_and_stays_forgotten() {
    let world = with_archives();
    let (file, id) = (format!(".dsh/pbot/history/{GARDEN}.json"), format!("{GARDEN}:0:dsh:25"));
    assert_has(&world.ok(&["history", "forget", &id]), json!({"exchanges": 1, "summaries": 1, "copies": [file]}));
    world.write(&file, fs::read_to_string(world.root.join(&file)).unwrap().replace("basil", "thyme"));
    assert_eq!(world.ok(&["history", "import", ".dsh"])["warnings"], json!([]));
    assert_eq!((total(&world, "yellow"), total(&world, "thyme"), world.stored_copies("yellow")), (0, 1, 0));
    world.refused(&["history", "read", &id], "NOT_FOUND");
    let summary = format!("{GARDEN}:1:dsh:33");
    assert_has(&world.ok(&["history", "read", &summary])["node"], json!({"ready": false, "children": [{}, {}, {}]}));
    assert_contains(&world.refused(&["history", "forget", &summary], "INVALID_INPUT"), "that is a summary");
}

#[test]
fn forgotten_text_leaves_the_index_the_name_and_the_file_on_disk() {
    let world = World::new();
    let mut log = PiLog::new("s");
    let first = log.turn(None, "my password is zqxjkv", "noted", "stop");
    log.turns(Some(&first), "t", 4200);
    log.import(&world);
    let id = search(&world, "zqxjkv")["matches"][0]["id"].clone();
    assert_eq!(world.stored_copies("zqxjkv"), 3, "in the text, the index and the session's name");
    world.ok(&["history", "forget", text(&id)]);
    world.await_no_owner();
    for file in fs::read_dir(world.root.join(".pbot")).unwrap() {
        let bytes = fs::read(file.unwrap().path()).unwrap_or_default();
        assert!(memchr::memmem::find(&bytes, b"zqxjkv").is_none());
    }
    assert_eq!((total(&world, "zqxjkv"), total(&world, "answer")), (0, 4200));
}

#[test]
fn forgetting_an_own_session_names_its_records_and_later_turns_are_archived() {
    let world = World::new();
    world.model.rule(|_| Some(say("ok")));
    world.ok(&["ask", "first secret"]);
    let session = search(&world, "")["matches"][0]["id"].clone();
    assert_contains(&world.pbot(&["history", "forget", text(&session)]).exited(0).stdout, "the coordinator's records");
    assert_eq!(total(&world, ""), 0);
    world.ok(&["ask", "second"]);
    assert_eq!((total(&world, "secret"), total(&world, "second")), (0, 1));
    assert_eq!(search(&world, "")["matches"][0]["name"], "用户： second 助手： ok");
}

#[test]
fn an_export_keeps_text_as_text_and_replaces_no_file() {
    let world = with_archives();
    let mut log = PiLog::new("s");
    log.turn(None, "<b>*hi*\n```\n# not a heading", "\u{1b}[2J\u{85}\u{202e}", "stop");
    log.import(&world);
    let markdown = world.pbot(&["history", "export", "s"]).exited(0).stdout;
    assert!(markdown.starts_with("# 用户： \\<b\\>\\*hi\\*"), "{markdown}");
    assert_contains(&markdown, "~~~\n用户：\n<b>*hi*\n```\n");
    assert!(text(&exported(&world, &["s"])[0]["text"]).ends_with("\u{1b}[2J\u{85}\u{202e}"));
    assert_eq!(each(&exported(&world, &["--host", "dsh", "--from", "2026-11-04 10:02"]), "/kind"), ["exchange"; 2]);

    let outside = world.home.join("out");
    let to_folder = ["history", "export", "--folder", outside.to_str().unwrap()];
    assert_has(&world.ok(&to_folder), json!({"sessions": 4, "exchanges": 15}));
    assert_eq!(fs::read_dir(&outside).unwrap().count(), 4);
    assert_contains(&world.refused(&to_folder, "CONFLICT"), "is not empty");
}
