//! The pi runner with a stand-in for pi: refusals, and children that misbehave. `tests/hosts/` has the real one.

use crate::support::*;
use std::fs;
use std::os::unix::fs::PermissionsExt;

const INSTALL: &str = "npm install -g @earendil-works/pi-coding-agent";
const START: [&str; 7] = ["agent", "start", "task", "--name", "P", "--runner", "pi"];

/// Every script holds a lock in each of its processes, so that a test can tell when all have gone.
const PRELUDE: &str = r#"#!/bin/sh
exec 9>>alive; flock -s 9; sleep 900 &
ask() { printf '{"type":"extension_ui_request","id":"q","method":"input","title":"pbot","placeholder":"%s"}\n' \
  "$(printf %s "$1" | sed 's/"/\\"/g')"; }
await() { while read -r line; do case $line in *"\"type\":\"$1\""*) return;; esac; done; exit; }
hello() { ask '{"ask":"hello","version":"'$1'","model":{"provider":"p","model":"m"},"system":"","tools":[],"commands":[]}'; }
ready() { hello 1.11.0; await set_model; echo '{"type":"response","command":"set_model","success":true}'; await prompt; }
delta() { printf '{"type":"message_update","assistantMessageEvent":{"type":"text_delta","delta":"%s"}}\n' "$1"; }
answer() { printf '{"type":"message_end","message":{"role":"assistant","content":[%s],"stopReason":"stop"}}\n' "$1"; }
say() { answer '{"type":"text","text":"'"$1"'"}'; echo '{"type":"agent_settled"}'; }
until_told() { until [ -e "$1" ]; do sleep 0.02; done; }
"#;

fn with_pi(script: &str, settings: &str) -> World {
    let world = World::with_settings(&format!("[runners.pi]\npath = '~/bin/pi'\n{settings}"));
    let program = world.home.join("bin/pi");
    world.write(&program, format!("{PRELUDE}{script}"));
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    world
}

fn await_no_child(world: &World) {
    until("the child and all that it started have gone", || {
        fs::File::open(world.root.join("alive")).ok()?.try_lock().ok()
    });
}

#[track_caller]
fn failure_of(script: &str, settings: &str) -> String {
    let world = with_pi(script, settings);
    world.ok(&START);
    let read = world.settled("P");
    assert_has(&read, json!({"state": "idle", "cycle": {"state": "failed", "cause": "runnerFailed"}}));
    await_no_child(&world);
    text(&read["cycle"]["error"]).into()
}

#[test]
fn the_runner_is_off_until_the_settings_allow_it_and_pi_is_installed() {
    let world = World::new();
    assert_contains(&world.refused(&START, "UNAVAILABLE"), "[runners.pi]");
    world.configure("[runners.pi]\npath = 'no-such-pi'");
    assert_contains(&world.refused(&START, "UNAVAILABLE"), INSTALL);
    world.configure("[runners.pi]\nmodel = 'm'");
    assert_contains(&world.refused(&START, "INVALID_SETTINGS"), "PROVIDER/MODEL");
    world.configure("[runners.pi]\nidle_seconds = '5'");
    assert_contains(&world.refused(&START, "INVALID_SETTINGS"), "idle_seconds: must be a whole number from 0");
    world.configure("");
    assert_eq!(world.ok(&["agent", "list"])["agents"], json!([]));
}

#[test]
fn limits_and_options_that_a_runner_cannot_honour_are_refused() {
    let world = with_pi("exit 1", "");
    let start_with = |more: &[&str], code| world.refused(&[&START[..], more].concat(), code);
    assert_contains(&start_with(&["--read-only"], "FORBIDDEN"), "read-only");
    assert_contains(&start_with(&["--tools", "apply_patch"], "INVALID_INPUT"), "no tool \"apply_patch\"");
    assert_contains(&start_with(&["--thinking", "lots"], "INVALID_INPUT"), "no effort");
    for flag in ["--no-extensions", "--no-prompt-templates", "--no-context-files"] {
        assert_contains(&world.refused(&["agent", "start", flag], "INVALID_INPUT"), "pi runner");
    }
    world.ok(&["--read-only", "agent", "start", "--name", "Reader"]);
    world.refused(&["agent", "switch", "Reader", "--runner", "pi"], "FORBIDDEN");
    world.start("Busy", "task");
    world.refused(&["agent", "switch", "Busy", "--runner", "pi"], "CONFLICT");
}

#[test]
fn read_only_work_that_comes_later_never_reaches_pi() {
    let world = with_pi("exit 1", "");
    world.team(&["P"]);
    world.ok(&["agent", "switch", "P", "--runner", "pi"]);
    world.refused(&["--read-only", "agent", "send", "P", "task"], "FORBIDDEN");
    world.refused(&["--read-only", "chat", "P", "hello"], "FORBIDDEN");
    world.ok(&["--read-only", "team", "run", "T", "go", "--mode", "parallel"]);
    assert_contains(text(&world.settled_team()["run"]["reason"]), "takes no read-only work");
    assert!(!world.root.join("alive").exists());
}

#[test]
fn a_pi_that_is_too_old_fails_with_the_install_command() {
    assert_contains(
        &failure_of("hello 0.80.4; wait", ""),
        &format!("0.80.4 is too old; pbot needs pi 1.11.0 or newer: {INSTALL}"),
    );
    let error = failure_of("echo 'Unknown option --extension' >&2; exit 2", "");
    [INSTALL, "status 2", "Unknown option"].iter().for_each(|part| assert_contains(&error, part));
}

#[test]
fn a_child_that_crashes_hangs_or_prints_junk_fails_its_cycle_with_its_stderr() {
    let complain = format!("echo 'boom {}' >&2", World::KEY);
    for (script, settings, cause) in [
        (format!("ready; {complain}; exit 3"), "", "exited with status 3"),
        (format!("ready; {complain}; yes junk"), "", "not in its protocol: \"junk\""),
        (format!("ready; {complain}; head -c 70000000 /dev/zero; wait"), "", "a line of over 64 MiB"),
        (format!("{complain}; ready; trap '' TERM; wait"), "timeout_seconds = 10", "wrote nothing for 10 s"),
    ] {
        let error = failure_of(&script, settings);
        [cause, "boom ****"].iter().for_each(|part| assert_contains(&error, part));
    }
}

#[test]
fn an_answer_outlives_a_child_that_dies_before_it_settles() {
    let world = with_pi(r#"ready; answer '{"type":"text","text":"half a pair \ud83d"}'"#, "");
    world.ok(&START);
    assert_has(&world.settled("P"), json!({"report": "half a pair \u{fffd}", "cycle": {"state": "failed"}}));
}

#[test]
fn streamed_text_reaches_the_terminal_and_costs_no_commit() {
    let script = "ready; delta 'first\\n'; until_told more; for n in $(seq 50); do delta 'word '; sleep 0.01; done
        delta 'last\\n'; until_told end; say final; wait";
    let world = with_pi(script, "");
    let discussion = world.spawn(&["discuss", "Why?", "--member", "A=Asks", "--rounds", "1", "--runner", "pi"]);
    let revision_at = |words: &str| {
        until("the words are shown", || discussion.stdout_so_far().contains(words).then_some(()));
        world.store().query_row("SELECT number FROM revision", [], |row| row.get::<_, i64>(0)).unwrap()
    };
    let before = revision_at("first");
    world.write("more", "");
    assert_eq!(revision_at("last"), before);
    world.write("end", "");
    discussion.finish().exited(0);
    assert_eq!(world.stored_copies("word word"), 0);
    await_no_child(&world);
}

#[test]
fn a_child_may_run_a_tool_only_after_the_call_is_stored_and_a_failed_commit_loses_nothing() {
    let script = r#"ready; touch ready; until_told go
        answer '{"type":"toolCall","id":"c","name":"bash","arguments":{}}'
        ask '{"ask":"tool","id":"c","name":"bash"}'; await extension_ui_response; touch ran
        echo '{"type":"tool_execution_end","toolCallId":"c","result":{"content":"out"},"isError":false}'
        ask '{"ask":"step"}'; await extension_ui_response; say done; wait"#;
    let world = with_pi(script, "idle_seconds = 0");
    world.ok(&START);
    until("the child has its task", || world.root.join("ready").exists().then_some(()));
    let store = world.store();
    store
        .execute_batch("CREATE TRIGGER full BEFORE INSERT ON entries BEGIN SELECT RAISE(FAIL, 'disk full'); END")
        .unwrap();
    world.write("go", "");
    assert_contains(&world.refused(&["agent", "wait", "P"], "STORAGE_FAILED"), "disk full");
    assert!(!world.root.join("ran").exists());
    store.execute_batch("DROP TRIGGER full").unwrap();
    let cycle = json!({"state": "completed", "counts": {"toolCalls": 1}, "usage": {"modelCalls": 2}});
    assert_has(&world.settled("P"), json!({"report": "done", "cycle": cycle}));
    await_no_child(&world);
}

#[test]
fn a_childs_model_call_holds_a_slot_and_waits_for_one() {
    let script = r#"ready; touch ready; until_told go; answer ''
        ask '{"ask":"call"}'; await extension_ui_response; touch admitted; say done; wait"#;
    let world = with_pi(script, "[limits]\nmax_concurrent_calls = 1");
    world.ok(&START);
    until("the child has its task", || world.root.join("ready").exists().then_some(()));
    assert_has(&world.start("B", "task"), json!({"activity": "queued"}));
    assert_has(&world.ok(&["agent", "status", "B"]), json!({"activity": "queued"}));
    world.write("go", "");
    let held = world.model.next();
    until("the child waits", || {
        text(&world.ok(&["agent", "status", "P"])["activity"]).contains("its turn").then_some(())
    });
    assert!(!world.root.join("admitted").exists());
    held.answer(say("done"));
    assert_has(&world.settled("P"), json!({"report": "done"}));
}

#[test]
fn a_line_that_traps_the_engine_fails_its_own_cycle_and_another_child_carries_on() {
    let script = "ready; if mkdir first; then until_told go; say done; else head -c 60000000 /dev/zero; echo; fi; wait";
    let world = with_pi(script, "idle_seconds = 0\n[component]\nmemory_mib = 48");
    world.ok(&START);
    until("the child has its task", || world.root.join("first").exists().then_some(()));
    world.ok(&["agent", "start", "task", "--name", "Q", "--runner", "pi"]);
    assert_contains(text(&world.settled("Q")["cycle"]["error"]), "crashed the engine");
    world.write("go", "");
    assert_has(&world.settled("P"), json!({"report": "done", "cycle": {"state": "completed"}}));
    await_no_child(&world);
}

#[test]
fn killing_the_owner_ends_a_child_that_reads_no_more() {
    let world = with_pi("ready; touch ready; wait", "");
    world.ok(&START);
    until("the child has its task", || world.root.join("ready").exists().then_some(()));
    world.kill_owner();
    await_no_child(&world);
    assert_has(&world.ok(&["agent", "status", "P"]), json!({"state": "stopped", "cycle": {"state": "interrupted"}}));
}
