//! The reads that the page is built on. `tests/web/` drives the page and its server.

use crate::support::*;

#[test]
fn a_teams_latest_messages_are_paged_from_either_side() {
    let world = World::new();
    let team = world.team(&["A"])["teamId"].clone();
    let seqs = |mut input: Value| {
        (input["action"], input["teamId"]) = ("latest".into(), team.clone());
        each(&world.call("team", input)["messages"], "/seq")
    };
    assert!(seqs(json!({})).is_empty());
    for text in ["one", "two", "three", &"🍐".repeat(3000)] {
        world.call("post", json!({"teamId": team, "text": text}));
    }
    assert_eq!(seqs(json!({"count": 2})), [3, 4]);
    assert_eq!(seqs(json!({"count": 2, "beforeSeq": 4})), [2, 3]);
    assert_eq!(seqs(json!({"afterSeq": 1, "beforeSeq": 99})), [2, 3, 4]);
    assert!(seqs(json!({"afterSeq": 9})).is_empty() && seqs(json!({"beforeSeq": 1})).is_empty());
    let last = world.call("team", json!({"action": "latest", "teamId": team, "count": 1}));
    assert_has(&last["messages"][0], json!({"nextOffset": 4000, "totalLength": 6000}));
}

#[test]
fn detailed_records_name_files_and_queued_input_and_status_adds_up_tokens() {
    let world = World::new();
    world.write("notes.txt", "eleven pears");
    world.ok(&["agent", "start", "Count.", "--name", "A", "--file", "notes.txt"]);
    let asked = world.model.next();
    world.ok(&["chat", "A", "And plums.", "--delivery", "followUp"]);
    let records = world.ok(&["records", "A", "--detailed"]);
    assert_has(&records["events"][1], json!({"text": "Count.", "files": ["notes.txt"], "truncated": false}));
    assert_has(&records["queued"][0], json!({"source": "user", "text": "And plums."}));
    asked.answer(say("Eleven."));
    world.model.reply(say("None."));
    let used = world.settled("A")["usage"].take();
    assert_eq!(used["modelCalls"], 2);
    assert_eq!(world.ok(&["status", "--usage"])["usage"]["total"], used);
}
