//! The workspace's owner, and the command line's handling of bad input.

use crate::support::*;
use rustix::process::Signal;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;

#[test]
fn reads_and_refusals_in_a_fresh_folder_leave_nothing_behind() {
    let world = World::new();
    let status = json!({"host": "pbot", "workspaceRoot": world.root, "sessionId": "main", "model": {"provider": "local", "model": "m"}});
    assert_has(&world.ok(&["status"]), status);
    std::fs::remove_file(world.settings_file()).unwrap();
    assert_has(&world.ok(&["status"]), json!({"model": null, "agents": [], "teams": []}));
    assert_contains(&world.refused(&["discuss", "q", "--member", "A=a"], "NO_MODEL"), "API_KEY");
    assert_eq!(std::fs::read_dir(&world.root).unwrap().count(), 0);
    assert_contains(&world.refused(&["agent", "start"], "NO_MODEL"), "API_KEY");
}

#[test]
fn bad_input_gets_a_coded_error_that_names_the_field_and_stores_nothing() {
    let world = World::new();
    world.ok(&["agent", "start", "--name", "A"]);
    let revision = || world.store().query_row("SELECT number FROM revision", [], |row| row.get::<_, i64>(0)).unwrap();
    let before = revision();
    let cases = [
        (r#"{"action": "list""#, "not valid JSON"),
        ("[]", "one JSON object"),
        ("{}", "action must be one of start, list"),
        (r#"{"action":"start","noExtensions":true}"#, "noExtensions is an option of the pi runner"),
        (r#"{"action":"start","agentId":"A"}"#, "agentId belongs to another action"),
        (r#"{"action":"start","name":"a\nb"}"#, "name must be one line of 1-64"),
        (r#"{"action":"start","tools":[]}"#, "tools must be a list of 1-"),
        (r#"{"action":"start","message":"x","tools":["pbot_agent"]}"#, "\"pbot_agent\" is not a tool"),
        (r#"{"action":"read","agentId":"A","limit":16001}"#, "limit must be a whole number from 1 to 16000; got 16001"),
        (r#"{"action":"read","agentId":"A","offset":-1}"#, "offset must be"),
        (r#"{"action":"send","agentId":"A","message":"x","delivery":"now"}"#, "one of steer, followUp"),
    ];
    for (input, expected) in cases {
        let error = world.pbot(&["agent", input]).exited(1).json()["error"].take();
        assert_eq!(error["code"], "INVALID_INPUT");
        assert_contains(text(&error["message"]), expected);
    }
    assert_contains(&world.refused(&["agent", "send", "A", &"x".repeat(24_001)], "INVALID_INPUT"), "24001 characters");
    assert_contains(
        &world.refused(&["discuss", "q", "--member", "B=b", "--max-concurrent", "2"], "INVALID_INPUT"),
        "maxConcurrent",
    );
    let mut keyless = world.command(&["--json", "--model", "deepseek/m", "agent", "start", "task"]);
    keyless.env_remove("LOCAL_KEY");
    assert_contains(text(&World::launch(keyless).finish().exited(1).json()["error"]["message"]), "DEEPSEEK_API_KEY");
    for usage in [
        &["agnet"][..],
        &["agent"],
        &["agent", "lst"],
        &["agent", "list", "--nope"],
        &["discuss", "q", "--member", "A"],
    ] {
        world.refused(usage, "USAGE");
    }
    assert_eq!(revision(), before);
}

#[test]
fn help_comes_from_the_catalog_and_people_get_plain_text() {
    let world = World::new();
    assert_contains(&world.pbot(&["--help"]).exited(0).stdout, "Manage specialists");
    assert_contains(&world.pbot(&["team", "run", "--help"]).exited(0).stdout, "--max-concurrent <N>");
    world.start("A", "task");
    world.model.reply(say("plain \x1b[2Jtext\x07"));
    world.ok(&["agent", "wait", "a"]);
    assert_contains(&world.pbot(&["agent", "read", "A"]).stdout, r"plain \u{1b}[2Jtext\u{7}");
    let failed = world.pbot(&["agent", "read", "B"]).exited(1);
    assert!(failed.stdout.is_empty() && failed.stderr.starts_with("error [NOT_FOUND]"));
}

#[test]
fn the_owner_is_private_stays_while_a_specialist_is_live_and_ends_on_stop() {
    let world = World::new();
    let deep = world.root.join("a-long-folder-name/".repeat(8));
    std::fs::create_dir_all(&deep).unwrap();
    let in_deep = |arguments: &[&str]| world.ok(&[&["-C", deep.to_str().unwrap()], arguments].concat());
    in_deep(&["agent", "start", "--name", "A"]);
    assert_eq!(in_deep(&["agent", "status", "A"])["state"], "idle");
    assert_eq!(std::fs::metadata(deep.join(".pbot")).unwrap().permissions().mode() & 0o777, 0o700);
    assert_eq!(std::fs::read_to_string(deep.join(".pbot/.gitignore")).unwrap(), "*\n");
    world.refused(&["-C", deep.to_str().unwrap(), "serve"], "CONFLICT");
    assert_eq!((in_deep(&["stop"]), in_deep(&["stop"])), (json!({"stopped": true}), json!({"stopped": false})));
    assert_eq!(in_deep(&["agent", "status", "A"])["state"], "stopped");
}

#[test]
fn one_commands_end_never_interrupts_anothers_work() {
    for signal in [Signal::INT, Signal::KILL] {
        let world = World::new();
        let discussion = world.spawn(&["--json", "discuss", "q", "--member", "M=m"]);
        let _turn = world.model.next();
        world.start("A", "other work");
        let other = world.model.next();
        discussion.signal(signal);
        assert_ne!(discussion.finish().code, Some(0));
        other.answer(say("unharmed"));
        assert_has(&world.settled("A"), json!({"report": "unharmed", "cycles": [{"state": "completed"}]}));
    }
}

#[test]
fn a_running_owner_takes_up_changed_providers_and_refuses_another_build() {
    let world = World::new();
    world.ok(&["agent", "start"]);
    let other = ModelServer::start();
    world.configure(&format!("[providers.other]\napi = 'openai-chat'\nbase_url = 'http://127.0.0.1:{}'", other.port));
    world.ok(&["agent", "start", "task", "--model", "other/x"]);
    let request = other.reply(say("done"));
    assert_eq!((&request.body["model"], request.authorization), (&json!("x"), None));

    let mut socket = std::os::unix::net::UnixStream::connect(world.root.join(".pbot/owner.sock")).unwrap();
    writeln!(socket, "{}", json!({"hello": {"build": "0.0.1+old", "component": null}})).unwrap();
    let refusal = BufReader::new(socket).lines().next().unwrap().unwrap();
    assert!(refusal.contains("OWNER_MISMATCH") && refusal.contains("0.0.1+old") && refusal.contains("pbot stop"));
}

#[test]
fn another_component_file_can_be_loaded_and_junk_is_refused() {
    let world = World::new();
    world.write("junk.wasm", "junk");
    world.refused(&["--component", "junk.wasm", "status"], "INVALID_COMPONENT");
    // A trailing custom section makes this another build.
    world.write("other.wasm", [pbot::Wasm::embedded().bytes(), b"\0\x02\x01x"].concat());
    world.ok(&["agent", "start"]);
    world.refused(&["--component", "other.wasm", "status"], "OWNER_MISMATCH");
    world.ok(&["stop"]);
    world.ok(&["--component", "other.wasm", "agent", "start", "task", "--name", "A"]);
    world.model.reply(say("done"));
    assert_eq!(world.settled("A")["report"], "done");
    assert_eq!(std::fs::read_dir(world.home.join(".cache/pbot")).unwrap().count(), 2, "its code and its catalog");
}

#[test]
fn a_running_owner_takes_up_changed_limits_and_tools_but_no_key_from_a_read() {
    let world = World::new();
    world.start("A", "task");
    let first = world.model.next();
    let mut read = world.command(&["agent", "list"]);
    read.env("LOCAL_KEY", "sk-another-account");
    World::launch(read).finish().exited(0);
    first.answer(call("no_such_tool", json!({})));
    let second = world.model.reply(say("done"));
    assert_eq!(second.authorization, Some(format!("Bearer {}", World::KEY)));
    world.settled("A");

    world.configure("[limits]\nmax_steps = 1\n[shell]\nnetwork = true");
    world.ok(&["agent", "send", "A", "again"]);
    assert_ne!(world.model.reply(call("no_such_tool", json!({}))).body["tools"], second.body["tools"]);
    assert_has(&world.settled("A")["cycle"], json!({"cause": "stepLimit"}));
}

#[test]
fn a_reader_that_is_slow_to_take_the_output_does_not_hold_the_workspace() {
    let world = World::new();
    world.model.rule(|_| Some(say(&"long ".repeat(100_000))));
    world.ok(&["ask", "hello"]);
    let mut export = world.command(&["history", "export"]).stdout(std::process::Stdio::piped()).spawn().unwrap();
    std::io::Read::read_exact(export.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    world.ok(&["status"]);
    drop(export.stdout.take());
    export.wait().unwrap();
}
