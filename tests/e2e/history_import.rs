//! History: Personal Bot's archives, and importing pi and dsh sessions.

use crate::history::*;
use crate::support::*;
use std::fs;

const PI_ARCHIVE: &str = ".pi/pbot/history/6b8e4d13-90fa-4273-bc5d-1a7f2e9c0468.json";

fn texts(world: &World, id: &str) -> Vec<Value> {
    each(&exported(world, &[id]), "/text")
}

#[test]
fn archives_in_the_workspace_answer_at_once_and_are_never_modified() {
    let world = with_archives();
    let before = fs::read(world.root.join(PI_ARCHIVE)).unwrap();
    let expected = json!([
        {"id": format!("{GARDEN}:1:dsh:33"), "kind": "summary", "parents": [GARDEN], "name": "Balcony garden"},
        {"id": format!("{GARDEN}:0:dsh:3"), "host": "dsh", "from": "2026-11-03T09:00:00.000Z", "ready": true, "completed": true,
         "preview": "用户： How much sun do tomatoes need? 助手： Six to eight hours a day."},
        {"id": format!("{LAKE}:0:a1000008"), "host": "pi", "snippet": "用户：\nWho waters the Tomatoes?\n\n助手：\nAsk a neighbour."},
    ]);
    assert_has(
        &search(&world, " TOMATO "),
        json!({"total": 3, "nextOffset": null, "warnings": [], "matches": expected}),
    );
    assert_eq!(fs::read(world.root.join(PI_ARCHIVE)).unwrap(), before);
    assert_eq!(fs::read_dir(world.root.join(".pi/pbot/history")).unwrap().count(), 1);
    assert!(world.model.seen().is_empty());
}

#[test]
fn an_archive_is_followed_as_it_changes_and_when_it_goes() {
    let world = with_archives();
    assert_eq!(total(&world, "neighbour"), 2);
    let changed = fs::read_to_string(world.root.join(PI_ARCHIVE)).unwrap().replace("neighbour", "friend");
    world.write(PI_ARCHIVE, &changed);
    assert_eq!((total(&world, "neighbour"), total(&world, "friend")), (0, 2));

    world.write(PI_ARCHIVE, &changed[..200]);
    let found = search(&world, "friend");
    assert_eq!(found["total"], 2);
    assert_contains(text(&found["warnings"][0]), PI_ARCHIVE);

    fs::remove_file(world.root.join(PI_ARCHIVE)).unwrap();
    assert_has(&search(&world, "friend"), json!({"total": 0, "warnings": []}));
    assert_eq!(world.stored_copies("Lake weekend") + world.stored_copies("friend"), 0);
}

#[test]
fn one_damaged_archive_hides_only_itself() {
    let world = with_archives();
    let archive = fs::read_to_string(world.root.join(PI_ARCHIVE)).unwrap();
    world.write(PI_ARCHIVE, archive.replacen(":0:a1000004", ":0:lost", 1));
    world.write(".dsh/pbot/history/dsh-empty.json", "");
    world.write(".dsh/pbot/history/.tmp-1", "{");
    let found = search(&world, "tomato");
    assert_eq!(each(&found["matches"], "/host"), ["dsh", "dsh"]);
    assert_eq!(found["warnings"].as_array().unwrap().len(), 2);
    assert_contains(text(&found["warnings"][0]), "dsh-empty.json was skipped: it is empty");
    assert_contains(text(&found["warnings"][1]), "a1000004, which is missing");
    assert_eq!(world.ok(&["status"])["history"]["warnings"], found["warnings"]);
}

#[test]
fn a_name_cut_inside_a_character_is_still_read() {
    let world = with_archives();
    let archive = fs::read_to_string(world.root.join(PI_ARCHIVE)).unwrap();
    world.write(PI_ARCHIVE, archive.replace("Lake weekend", "Lake \\ud83d"));
    assert!(text(&world.ok(&["history", "read", LAKE])["node"]["name"]).starts_with("Lake \u{fffd}"));
}

#[test]
fn two_hosts_with_one_id_are_two_sessions() {
    let world = with_archives();
    let archive = fs::read_to_string(world.root.join(format!(".dsh/pbot/history/{GARDEN}.json"))).unwrap();
    world.write(".pi/pbot/history/twin.json", archive);
    let found = world.ok(&["history", "search", "--session-id", "8d2e61b0-44a7-4c19-b3f5-0e9a7c215d84"]);
    assert_eq!(each(&found["matches"], "/id"), [GARDEN, GARDEN]);
    assert_contains(&world.refused(&["history", "read", GARDEN], "AMBIGUOUS"), "pi or dsh");
    assert_eq!(world.ok(&["history", "read", GARDEN, "--host", "pi"])["node"]["source"]["host"], "pi");
}

#[test]
fn a_copied_workspace_reads_the_same_without_the_original_logs() {
    let world = with_archives();
    world.write("logs/a.jsonl", fixture("pi/branch-compaction.jsonl"));
    world.ok(&["history", "import", "logs"]);
    let before = search(&world, "用户");
    world.await_no_owner();
    fs::remove_dir_all(world.root.join("logs")).unwrap();
    let copy = world.root.with_file_name("copy");
    assert!(std::process::Command::new("cp").arg("-R").args([&world.root, &copy]).status().unwrap().success());
    assert_eq!(world.ok(&["-C", copy.to_str().unwrap(), "history", "search", "用户"]), before);
}

#[test]
fn a_pi_session_is_cut_by_branch_and_keeps_what_was_compacted() {
    let world = World::new();
    world.write("a.jsonl", fixture("pi/branch-compaction.jsonl"));
    assert_has(&world.ok(&["history", "import", "a.jsonl"]), json!({"files": 1, "added": 6, "warnings": []}));
    let found = search(&world, "请记住");
    assert_has(&found, json!({"total": 1, "matches": [{"name": "示例会话 🧪"}]}));
    assert_eq!(found["matches"][0]["parents"].as_array().unwrap().len(), 2, "both branches hold the first exchange");
    assert_eq!((total(&world, "压缩之前"), total(&world, "压缩之后")), (1, 1));
    for housekeeping in ["summary c4", "quiet note", "先想一想"] {
        assert_eq!(total(&world, housekeeping), 0, "{housekeeping}");
    }
}

#[test]
fn failed_and_aborted_pi_turns_are_incomplete() {
    let world = World::new();
    world.write("a.jsonl", fixture("pi/tools-error-abort.jsonl"));
    world.ok(&["history", "import", "a.jsonl"]);
    let lines = exported(&world, &[]);
    assert_eq!(each(&lines, "/completed"), [true, true, false, false, true]);
    assert_eq!(each(&lines, "/text")[2..4], ["用户：\nFAIL 503", "用户：\nSLOW 请停止\n\n助手：\n回答 c55"]);
}

#[test]
fn a_dsh_log_reads_the_same_compressed_or_plain() {
    let [compressed, plain] = ["session.jsonl.zstd", "decoded.jsonl"].map(|name| {
        let world = World::new();
        world.write(format!("sessions/--demo--/s/{name}"), fixture(&format!("dsh/{name}")));
        assert_has(&world.ok(&["history", "import", "sessions"]), json!({"added": 8, "warnings": []}));
        assert_eq!(total(&world, "专家完成") + total(&world, "[removed]"), 0, "notices and context are left out");
        exported(&world, &[])
    });
    assert_eq!(compressed, plain);
    assert_eq!(each(&plain, "/completed"), [true, true, true, true, false, false, true, true]);
    assert_has(&plain[6], json!({"entryIds": ["dsh:157", "dsh:171", "dsh:180"], "name": "摘要 📝 summary c18"}));
}

#[test]
fn branches_share_their_start_and_no_summary_crosses_them() {
    let world = World::new();
    let mut log = PiLog::new("s");
    let trunk = log.turns(None, "t", 4);
    log.turns(Some(&trunk), "a", 4);
    let tip = log.turns(Some(&trunk), "b", 4);
    log.turn(Some(&tip), "tail", "cut", "aborted");
    world.write("s.jsonl", log.text());
    assert_eq!(world.ok(&["history", "import", "s.jsonl"])["added"], 13);
    let session = world.ok(&["history", "read", "s"])["node"].clone();
    assert_eq!(each(&session["children"], "/kind"), ["summary", "summary", "summary", "exchange"]);
    assert_eq!(session["completed"], false);
    for (summary, branch) in each(&session["children"], "/id").iter().zip(["t", "a", "b"]) {
        let node = &world.ok(&["history", "read", text(summary)])["node"];
        assert_has(node, json!({"ready": false, "text": "", "parents": [{"kind": "session"}]}));
        let previews: Vec<_> =
            (0..4).map(|turn| format!("用户： ask {branch}{turn} 助手： answer {branch}{turn}")).collect();
        assert_eq!(each(&node["children"], "/preview"), previews);
    }
}

#[test]
fn importing_again_adds_only_what_is_new_and_an_older_copy_changes_nothing() {
    let world = World::new();
    let mut log = PiLog::new("s");
    log.turns(None, "t", 4);
    let whole = log.text();
    world.write("under-way.jsonl", &whole[..whole.trim_end().rfind('\n').unwrap()]);
    world.write("ended.jsonl", &whole);
    let added = |file| world.ok(&["history", "import", file])["added"].clone();
    assert_eq!([added("under-way.jsonl"), added("under-way.jsonl")], [4, 0]);
    assert_eq!(texts(&world, "s")[3], "用户：\nask t3");
    assert_eq!([added("ended.jsonl"), added("ended.jsonl"), added("under-way.jsonl")], [1, 0, 0]);
    assert_eq!(texts(&world, "s")[3..], ["用户：\nask t3\n\n助手：\nanswer t3"]);
    assert_eq!(each(&world.ok(&["history", "read", "s"])["node"]["children"], "/completed"), [true]);
}

#[test]
fn a_file_with_a_bom_crlf_or_blank_lines_reads_as_a_clean_one() {
    let files = ["pi/branch-compaction.jsonl", "dsh/decoded.jsonl", &format!("archives/dsh/{GARDEN}.json")];
    let import = |alter: fn(String) -> String| {
        let world = World::new();
        for (index, file) in files.iter().enumerate() {
            world.write(format!("in/{index}.JSONL"), alter(String::from_utf8(fixture(file)).unwrap()));
        }
        assert_has(&world.ok(&["history", "import", "in"]), json!({"files": 3, "warnings": []}));
        exported(&world, &[])
    };
    assert_eq!(import(|clean| format!("\u{feff}\r\n{}", clean.replace('\n', "\r\n \r\n"))), import(|clean| clean));
}

#[test]
fn an_entry_whose_id_could_not_be_typed_is_named_as_damaged() {
    let world = World::new();
    let log = String::from_utf8(fixture("pi/branch-compaction.jsonl")).unwrap();
    let (head, tail) = log.rsplit_once(r#""type":"message","id":""#).unwrap();
    world.write("in.jsonl", format!(r#"{head}"type":"message","id":"a\n{tail}"#));
    assert_contains(
        &world.ok(&["history", "import", "in.jsonl"])["warnings"].to_string(),
        "line 28 is torn or damaged",
    );
}

#[test]
fn damaged_torn_and_unknown_files_are_named_and_the_rest_is_imported() {
    let world = World::new();
    let (pi, zstd) = (fixture("pi/tools-error-abort.jsonl"), fixture("dsh/session.jsonl.zstd"));
    world.write("in/torn.jsonl", &pi[..pi.len() - 30]);
    world.write("in/torn.jsonl.zstd", &zstd[..zstd.len() - 30]);
    world.write("in/other.json", "{\"a\": 1}");
    world.write("in/photo.png", [0x89, 0, 1]);
    world.write("in/whole.jsonl", fixture("pi/branch-compaction.jsonl"));
    let report = world.ok(&["history", "import", "in"]);
    assert_has(&report, json!({"files": 3, "skipped": 2, "added": 5 + 8 + 6}));
    let warnings = report["warnings"].to_string();
    for part in [
        "torn.jsonl was read only in part: line 20 is",
        "torn.jsonl.zstd was read only",
        "other.json was skipped",
        "photo.png was skipped",
    ] {
        assert_contains(&warnings, part);
    }
    assert_contains(
        &world.pbot(&["history", "import", "in/other.json"]).exited(1).stdout,
        "it is not a Personal Bot archive",
    );
    assert_contains(&world.refused(&["history", "import", "in", "nowhere"], "NOT_FOUND"), "nowhere does not exist");
}
