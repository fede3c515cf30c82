//! The sandboxed shell, as a specialist uses it.

use crate::files::{act, content, staffed};
use crate::support::*;
use std::fs::{self, File, TryLockError};

fn bash(world: &World, command: &str) -> String {
    act(world, "A", "bash", json!({"command": command}))
}

/// Runs `command` while a grandchild holds a lock on the file `lock`, and returns once it is held.
fn run_with_grandchild(world: &World, command: &str) -> File {
    world.write("lock", "");
    world.start("A", "task");
    let holder = "setsid flock lock sh -c 'touch started; sleep 600'";
    world.model.reply(call("bash", json!({"command": format!("{command}; ({holder} &); sleep 600")})));
    until("the grandchild runs", || world.root.join("started").exists().then_some(()));
    let lock = File::open(world.root.join("lock")).unwrap();
    assert!(matches!(lock.try_lock(), Err(TryLockError::WouldBlock)));
    lock
}

#[test]
fn a_command_runs_in_the_workspace_and_its_change_costs_one_read() {
    let world = staffed(World::new(), &["A"]);
    let write = |text: &str| act(&world, "A", "write", json!({"path": "a", "content": text}));
    write("one\n");
    assert_contains(&bash(&world, "echo two >> a; cat a"), "one\ntwo\n");
    assert_contains(&write("three\n"), "changed by something outside the file tools");
    act(&world, "A", "read", json!({"path": "a"}));
    write("three\n");
    assert_eq!(content(&world, "a"), "three\n");
    assert_contains(&bash(&world, "exit 7"), "7");
    assert_has(&world.settled("A")["cycle"]["counts"], json!({"toolCalls": 1, "toolFailures": 1}));
}

#[test]
fn a_command_has_no_key_and_one_that_it_prints_is_masked() {
    let world = staffed(World::new(), &["A"]);
    let environment = bash(&world, "env");
    assert!(environment.contains("PATH=") && !environment.contains("LOCAL_KEY") && !environment.contains("****"));
    world.write("leak", format!("<{}>", World::KEY));
    assert_contains(&bash(&world, "cat leak"), &format!("<{}>", "*".repeat(World::KEY.len())));
    assert!(world.model.seen().iter().all(|request| !request.body.to_string().contains(World::KEY)));
    assert_eq!(world.stored_copies(World::KEY), 0);
}

#[test]
fn a_command_cannot_read_the_store_settings_or_credentials_or_write_outside() {
    let world = staffed(World::new(), &["A"]);
    world.write("../home/.ssh/id_test", "made-up credential");
    world.write("visible", "x");
    let command = "for f in .pbot/store.db ~/.config/pbot/config.toml ~/.ssh/id_test visible; \
        do head -c1 $f >/dev/null 2>&1 && echo \"read $f\"; done; touch ~/out .pbot/out 2>/dev/null";
    let output = bash(&world, command);
    assert_eq!(output.lines().filter(|line| line.starts_with("read ")).collect::<Vec<_>>(), ["read visible"]);
    assert!(!world.home.join("out").exists() && !world.root.join(".pbot/out").exists());
}

#[test]
fn a_read_only_specialists_command_changes_nothing() {
    let world = World::new();
    world.write("a", "as it was");
    world.ok(&["--read-only", "agent", "start", "--name", "A"]);
    assert_contains(&bash(&world, "echo changed > a; cat a"), "as it was");
    assert_eq!(content(&world, "a"), "as it was");
}

#[test]
fn stop_ends_a_commands_grandchild_and_calls_no_model() {
    let world = World::new();
    let lock = run_with_grandchild(&world, "true");
    assert_has(&world.ok(&["agent", "stop", "A"]), json!({"state": "stopped"}));
    until("the grandchild is gone", || lock.try_lock().ok());
    assert_eq!(world.model.seen().len(), 1);
}

#[test]
fn a_quiet_command_outlasts_the_models_idle_limit_but_not_its_own() {
    let world = World::with_settings("idle_timeout_seconds = 2");
    world.model.rule(|request| {
        Some(match request.tool_results().len() {
            0 => call("bash", json!({"command": "until [ -e go ]; do sleep 0.05; done; echo built"})),
            1 => call("bash", json!({"command": "sleep 600", "timeoutSeconds": 1})),
            _ => say("done"),
        })
    });
    world.start("A", "task");
    assert_has(
        &world.pbot(&["--json", "agent", "wait", "A", "--timeout-seconds", "3"]).json(),
        json!({"state": "busy"}),
    );
    world.write("go", "");
    assert_has(&world.settled("A"), json!({"cycle": {"state": "completed", "counts": {"toolFailures": 1}}}));
    let results = world.model.seen().pop().unwrap().tool_results();
    assert_contains(&results[0], "built");
    assert_contains(&results[1].to_lowercase(), "stopped after 1 s");
}

#[test]
fn a_command_in_flight_at_a_crash_ends_is_marked_unknown_and_is_not_run_again() {
    let world = World::new();
    let lock = run_with_grandchild(&world, "echo 1 >> counter");
    world.kill_owner();
    until("the grandchild is gone", || lock.try_lock().ok());
    assert_has(&world.ok(&["agent", "read", "A"]), json!({"state": "stopped", "cycle": {"state": "interrupted"}}));
    world.ok(&["agent", "resume", "A", "go on"]);
    assert_contains(&world.model.reply(say("checked")).tool_results()[0], "unknown outcome");
    world.settled("A");
    assert_eq!(content(&world, "counter"), "1\n");
}

#[test]
fn a_crash_at_any_moment_around_a_command_runs_it_at_most_once_and_hides_no_run() {
    let world = World::new();
    for round in 0..12 {
        let name = format!("A{round}");
        world.start(&name, &name);
        let held = world.model.next_where(|request| request.last() == name);
        held.answer(call("bash", json!({"command": format!("echo 1 >> {name}")})));
        // This only spreads the moments of the crashes.
        std::thread::sleep(std::time::Duration::from_micros(round * round * 400));
        world.kill_owner();
        world.ok(&["agent", "resume", &name, "go on"]);
        let resumed = world.model.next_where(|request| request.last() == "go on");
        let results = resumed.request.tool_results();
        resumed.answer(say("checked"));
        world.settled(&name);
        let runs = fs::read_to_string(world.root.join(&name)).unwrap_or_default().lines().count();
        match results.first().filter(|result| !result.starts_with("Not run")) {
            None => assert_eq!(runs, 0, "{results:?}"),
            Some(result) if result.contains("unknown outcome") => assert!(runs <= 1),
            Some(result) => assert_eq!(runs, 1, "{result}"),
        }
    }
}
