//! Chatting with a specialist, attachments, and reading its records.

use crate::support::*;

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x06\0\0\0\x1f\x15\xc4\x89";

#[test]
fn attachments_outlive_their_files_and_are_relative_to_the_right_folder() {
    let world = World::new();
    world.write("root.txt", "\u{feff}from the root");
    world.write("sub/notes.txt", "from the cwd");
    world.write("sub/picture.dat", PNG);
    world.ok(&["agent", "start", "--name", "A", "--cwd", "sub", "--file", "root.txt"]);
    let first = world.model.next();
    assert_eq!(first.request.last(), "Attached file root.txt:\n```\nfrom the root\n```");
    world.ok(&["chat", "A", "--file", "notes.txt", "--file", "picture.dat", "--delivery", "followUp"]);
    std::fs::remove_file(world.root.join("sub/notes.txt")).unwrap();
    std::fs::remove_file(world.root.join("sub/picture.dat")).unwrap();
    first.answer(say("read it"));

    let second = world.model.reply(say("saw it"));
    assert_contains(&second.last(), "from the cwd");
    assert_contains(&second.body.to_string(), "data:image/png;base64,iVBORw0KGgo");
    assert_has(&world.settled("A"), json!({"cwd": world.root.join("sub"), "cycle": {"source": "interactive"}}));
}

#[test]
fn a_bad_attachment_is_refused_by_name_and_queues_nothing() {
    let world = World::new();
    world.write("folder/a.txt", "a");
    world.write("program.bin", [0u8, 159, 146, 150]);
    world.write("huge.txt", "x".repeat(2 << 20));
    world.ok(&["agent", "start", "--name", "A"]);
    let cases = [
        ("folder", "INVALID_INPUT"),
        ("program.bin", "INVALID_INPUT"),
        ("huge.txt", "LIMIT_REACHED"),
        ("missing.txt", "NOT_FOUND"),
        (".pbot", "FORBIDDEN"),
    ];
    for (file, code) in cases {
        assert_contains(&world.refused(&["chat", "A", "look", "--file", "folder/a.txt", "--file", file], code), file);
    }
    world.refused(&["chat", "A", " "], "INVALID_INPUT");
    world.refused(&["agent", "start", "--cwd", "missing"], "NOT_FOUND");
    assert_has(&world.ok(&["agent", "list"]), json!({"agents": [{"state": "idle", "cycle": null}]}));
}

#[test]
fn records_list_every_event_and_page_through_one() {
    let world = World::new();
    let answer = "é😀".repeat(500);
    world.start("A", "task");
    world.model.reply(call("no_such_tool", json!({"x": 1})));
    world.model.reply(say(&answer));
    world.settled("A");
    world.ok(&["agent", "stop", "A"]);

    let all = world.ok(&["records", "A"]);
    let types = [
        "turn/start",
        "user/message",
        "request/context",
        "assistant/message",
        "tool/call",
        "tool/result",
        "assistant/message",
        "turn/end",
    ];
    assert_eq!(each(&all["events"], "/type"), types);
    assert_has(&all, json!({"agent": {"state": "stopped"}, "total": 8, "offset": 0, "nextOffset": null}));
    assert_has(&all["events"][1], json!({"seq": 1, "source": "pbot-input", "preview": "task"}));
    assert_eq!(text(&all["events"][6]["preview"]).encode_utf16().count(), 799);
    assert_has(&world.ok(&["records", "A", "--limit", "3"]), json!({"offset": 5, "nextOffset": null}));
    assert_has(
        &world.ok(&["records", "A", "--limit", "3", "--offset", "0"]),
        json!({"events": [{}, {}, {}], "nextOffset": 3}),
    );

    let read = |seq: u32, format: &str| {
        let (mut joined, mut offset) = (String::new(), json!(0));
        while !offset.is_null() {
            let mut page = world.call(
                "records",
                json!({"agentId": "A", "seq": seq, "format": format, "textOffset": offset, "textLimit": 401}),
            );
            joined.push_str(text(&page["text"]));
            offset = page["nextOffset"].take();
        }
        joined
    };
    assert_eq!(read(6, "text"), answer);
    assert_has(&read(6, "json").parse().unwrap(), json!({"seq": 6, "data": {"text": answer}}));
    assert_has(&read(7, "text").parse().unwrap(), json!({"data": {"state": "completed"}}));
    world.refused(&["records", "A", "--seq", "8"], "NOT_FOUND");
    world.refused(&["records", "A", "--offset", "9"], "INVALID_INPUT");
    assert_contains(&world.refused(&["records", "A", "--seq", "1", "--offset", "2"], "INVALID_INPUT"), "textOffset");
}

#[test]
fn a_model_that_refuses_images_fails_one_cycle_and_not_all_that_follow() {
    let world = World::new();
    world.write("picture.png", PNG);
    world.model.rule(|request| {
        Some(if request.body.to_string().contains("image_url") { Answer::error(400, "text only") } else { say("fine") })
    });
    world.ok(&["agent", "start", "look", "--name", "A", "--file", "picture.png"]);
    assert_contains(text(&world.settled("A")["cycle"]["error"]), "left out of later requests");
    world.ok(&["agent", "send", "A", "never mind"]);
    world.ok(&["agent", "wait", "A"]);
}
