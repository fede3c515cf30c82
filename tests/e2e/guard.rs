//! Who may write where: the write guard, approvals and the read-only ceiling.

use crate::files::{act, content, patch, staffed};
use crate::support::*;
use std::fs;
use std::os::unix::fs::symlink;

fn write(path: &str) -> Answer {
    call("write", json!({"path": path, "content": "written"}))
}

/// Has the coordinator make a call that needs approval, and returns the approval.
fn ask_for(world: &World, answer: Answer) -> Value {
    world.ok(&["session", "send", "go"]);
    world.model.reply(answer);
    until("it asks", || world.ok(&["approval", "list"])["approvals"].get(0).cloned())
}

/// Returns the result of the call, once the coordinator is idle again.
fn decide(world: &World, decision: &str) -> String {
    world.ok(&["approval", decision, "coordinator"]);
    let result = world.model.reply(say("done")).last();
    until("it is idle", || {
        (world.ok(&["session", "list"])["sessions"][0]["coordinator"]["state"] != "busy").then_some(())
    });
    result
}

#[test]
fn a_specialist_is_refused_outside_the_workspace_with_no_prompt() {
    let world = staffed(World::new(), &["A"]);
    world.write("../home/out", "outside\n");
    world.write("in", "inside\n");
    symlink(world.home.join("out"), world.root.join("link")).unwrap();
    symlink(&world.home, world.root.join("door")).unwrap();
    symlink(world.home.join("new"), world.root.join("dangling")).unwrap();
    assert_eq!(act(&world, "A", "read", json!({"path": "link"})), "outside\n");
    for (tool, arguments) in [
        ("edit", json!({"path": "link", "oldText": "outside", "newText": "x"})),
        ("write", json!({"path": "../home/new", "content": "x"})),
        ("write", json!({"path": "dangling", "content": "x"})),
        ("apply_patch", patch("*** Update File: in\n*** Move to: ../home/new")),
        ("apply_patch", patch("*** Update File: in\n*** Move to: door/new")),
        ("apply_patch", patch("*** Update File: door/out\n*** Move to: stolen")),
        ("apply_patch", patch("*** Update File: in\n-inside\n+x\n*** Add File: door/new\n+x")),
    ] {
        assert_contains(&act(&world, "A", tool, arguments), "is outside the workspace");
    }
    assert_eq!([content(&world, "in"), content(&world, "link")], ["inside\n", "outside\n"]);
    assert!(!world.home.join("new").exists());
    assert_eq!(world.ok(&["approval", "list", "--all"])["approvals"], json!([]));

    symlink("in", world.root.join("alias")).unwrap();
    assert_contains(&act(&world, "A", "apply_patch", patch("*** Delete File: alias")), "alias is a link");
    act(&world, "A", "edit", json!({"path": "alias", "oldText": "inside", "newText": "through"}));
    assert!(content(&world, "in") == "through\n" && world.root.join("alias").is_symlink());
}

#[test]
fn paths_start_from_the_agents_folder_and_the_guard_stays_at_the_root() {
    let world = World::new();
    world.write("sub/a", "");
    world.ok(&["agent", "start", "--name", "In", "--cwd", "sub"]);
    world.ok(&["agent", "start", "--name", "Out", "--cwd", "../home"]);
    act(&world, "In", "apply_patch", patch("*** Add File: b\n+b\n*** Add File: ../c\n+c"));
    assert_eq!([content(&world, "sub/b"), content(&world, "c")], ["b\n", "c\n"]);
    assert_contains(&act(&world, "Out", "write", json!({"path": "d", "content": "d"})), "outside the workspace");
}

#[test]
fn protected_places_are_refused_even_to_the_coordinator_with_no_prompt() {
    let world = World::new();
    world.write("../home/.ssh/id_test", "made-up credential");
    world.write(".git/config", "[core]\n");
    symlink(world.home.join(".ssh"), world.root.join("keys")).unwrap();
    world.ok(&["session", "send", "go"]);
    let answer = write(".git/hooks/pre-commit")
        .and_call("edit", json!({"path": ".git/config", "oldText": "core", "newText": "x"}))
        .and_call("write", json!({"path": ".pbot/note", "content": ""}))
        .and_call("read", json!({"path": "keys/id_test"}))
        .and_call("read", json!({"path": world.settings_file()}))
        .and_call("grep", json!({"pattern": "made-up|base_url", "path": world.home}));
    world.model.reply(answer);
    let results = world.model.reply(say("done")).tool_results();
    let expected = ["is read-only", "is read-only", "is protected", "is protected", "is protected", "No matches."];
    assert_eq!(results.len(), expected.len());
    results.iter().zip(expected).for_each(|(result, expected)| assert_contains(result, expected));
    assert_eq!(world.ok(&["approval", "list", "--all"])["approvals"], json!([]));
}

#[test]
fn an_approval_outlives_a_restart_and_covers_one_call() {
    let world = World::new();
    let both = patch("*** Add File: in\n+a\n*** Add File: ../home/out\n+for the person to see");
    let approval = ask_for(&world, call("apply_patch", both));
    assert_contains(text(&approval["summary"]), &format!("outside the workspace: {}/out\n", world.home.display()));
    assert_contains(text(&approval["summary"]), "+for the person to see");
    world.pbot(&["stop"]).exited(0);
    world.await_no_owner();
    assert_eq!(world.ok(&["approval", "list"])["approvals"], json!([approval]));
    assert!(!world.root.join("in").exists() && !world.home.join("out").exists());

    assert_contains(&decide(&world, "approve"), "Done");
    assert_eq!([content(&world, "in"), content(&world, "../home/out")], ["a\n", "for the person to see\n"]);
    world.refused(&["approval", "approve", text(&approval["approvalId"])], "CONFLICT");
    ask_for(&world, write("../home/out"));
    assert_contains(&decide(&world, "reject"), "Denied");
    assert_eq!(content(&world, "../home/out"), "for the person to see\n");
}

#[test]
fn an_approved_call_is_dropped_if_its_target_or_the_file_has_changed() {
    let world = World::new();
    let door = world.root.join("door");
    ["../home/a/x", "../home/b/x", "inner/x"].iter().for_each(|path| world.write(path, "old old"));
    for elsewhere in ["../home/b", "inner"] {
        symlink("../home/a", &door).unwrap();
        ask_for(&world, write("door/new"));
        fs::remove_file(&door).and_then(|()| symlink(elsewhere, &door)).unwrap();
        assert_contains(&decide(&world, "approve"), "has changed since it was approved");
        assert!(!door.join("new").exists() && !world.home.join("a/new").exists());
        fs::remove_file(&door).unwrap();
    }
    ask_for(&world, call("apply_patch", patch("*** Delete File: ../home/a/x")));
    world.write("../home/a/x", "newer");
    assert_contains(&decide(&world, "approve"), "has changed since it was approved");
    assert_eq!(content(&world, "../home/a/x"), "newer");
}

#[test]
fn a_headless_request_is_denied_what_needs_approval() {
    let world = World::new();
    let asking = world.spawn(&["ask", "go"]);
    world.model.reply(write("../home/out"));
    assert_contains(&world.model.reply(say("could not")).last(), "Denied: this needs the user's approval");
    assert_contains(&asking.finish().stdout, "could not");
    assert!(!world.home.join("out").exists());
    assert_eq!(world.ok(&["approval", "list"])["approvals"], json!([]));
}

/// The coordinator makes `calls` in turn, and each specialist tries to write the file `by-worker`.
fn delegate(world: &World, calls: Vec<(&'static str, Value)>) {
    world.model.rule(move |request| {
        let is_answered = request.messages().last()?["role"] == "tool";
        Some(match (request.is_coordinator(), calls.get(request.tool_results().len())) {
            (true, Some((tool, arguments))) => call(tool, arguments.clone()),
            (false, _) if !is_answered => write("by-worker"),
            _ => say(&request.last()),
        })
    });
}

#[test]
fn read_only_is_a_ceiling_on_all_that_a_request_starts_resumes_or_runs() {
    let world = staffed(World::new(), &["Old", "Idle"]);
    world.ok(&["agent", "stop", "Old"]);
    world.team(&["Member"]);
    let agent =
        |action: &str, name: &str| ("pbot_agent", json!({"action": action, "agentId": name, "message": "write"}));
    let calls = vec![
        ("write", json!({"path": "by-worker", "content": ""})),
        ("pbot_agent", json!({"action": "start", "name": "New", "message": "write"})),
        agent("resume", "Old"),
        agent("send", "Idle"),
        ("pbot_team", json!({"action": "run", "teamId": "T", "instruction": "write", "mode": "parallel"})),
    ];
    delegate(&world, calls);
    world.pbot(&["--read-only", "ask", "go"]).exited(0);
    for name in ["New", "Old", "Idle", "Member"] {
        assert_contains(text(&world.settled(name)["report"]), "this work is read-only");
    }
    assert!(!world.root.join("by-worker").exists());
    world.refused(&["--read-only", "init"], "FORBIDDEN");
}

#[test]
fn a_coordinator_with_no_write_tool_can_have_a_worker_write() {
    let world = World::new();
    let start = json!({"action": "start", "message": "write"});
    delegate(&world, vec![("write", json!({"path": "own", "content": ""})), ("pbot_agent", start)]);
    world.pbot(&["ask", "go", "--tools", "pbot_agent"]).exited(0);
    let seen = world.model.seen();
    assert_eq!(seen[0].tool_names(), ["pbot_agent"]);
    assert_contains(&seen[1].last(), "you have no tool \"write\"");
    assert!(content(&world, "by-worker") == "written" && !world.root.join("own").exists());
}
