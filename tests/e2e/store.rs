//! The store: its format, backups, the doctor, and PostgreSQL.

mod fixture;
#[cfg(feature = "postgres")]
mod postgres;

use crate::support::*;
use crate::workflow_runs::{define, members};
use std::fs;

fn failing_checks(report: &Value) -> Vec<Value> {
    let checks = each(&report["checks"], "").into_iter();
    checks.filter(|check| check["ok"] == false).map(|check| check["name"].clone()).collect()
}

#[test]
fn the_doctor_names_each_problem_shows_no_key_and_leaves_nothing_behind() {
    let world = World::new();
    let healthy = world.pbot(&["doctor"]).exited(0).stdout;
    assert!(healthy.contains("local/m") && !healthy.contains(World::KEY));
    assert_eq!(fs::read_dir(&world.root).unwrap().count(), 0);

    world.configure("[runners.pi]\npath = '/no/such/pi'");
    let mut command = world.command(&["--json", "--model", "deepseek/m", "doctor"]);
    command.env("PATH", "/nowhere");
    assert_eq!(failing_checks(&World::launch(command).finish().exited(1).json()), ["model", "sandbox", "pi"]);

    for settings in ["store = 'postgres://u:hunter22@h/d'", "[store]\nurl = 'postgres://u:hunter22@h/d?hunter22=1'"] {
        world.write(world.settings_file(), settings);
        let said = world.pbot(&["doctor"]).exited(1).stdout;
        assert!(said.contains("[store]") && !said.contains("hunter22"), "{said}");
    }
}

#[test]
fn a_backup_taken_during_work_restores_elsewhere_with_the_library() {
    let world = World::new();
    define(&world, members(&["a"]), json!({}));
    world.start("A", "task");
    world.model.reply(say("kept"));
    world.settled("A");
    world.start("B", "task");
    let in_flight = world.model.next();
    let folder = world.ok(&["backup"])["folder"].take();
    assert_contains(&world.refused(&["backup", text(&folder)], "STORAGE_FAILED"), "already exists");
    world.refused(&["restore", text(&folder), "--replace"], "CONFLICT");
    in_flight.answer(say("later"));
    assert_eq!(world.settled("B")["report"], "later");

    let other = World::new();
    assert_contains(&other.refused(&["restore", "."], "STORAGE_FAILED"), "not a backup");
    assert_has(&other.ok(&["restore", text(&folder)]), json!({"library": true, "replaced": null}));
    assert_eq!(each(&other.ok(&["agent", "list"])["agents"], "/cycle/state"), ["completed", "interrupted"]);
    assert_eq!(other.ok(&["workflow", "list"]), world.ok(&["workflow", "list"]));
    other.ok(&["doctor"]);

    world.ok(&["stop"]);
    assert_contains(&world.refused(&["restore", text(&folder)], "STORAGE_FAILED"), "--replace");
    let replaced = world.ok(&["restore", text(&folder), "--replace"])["replaced"].take();
    assert_eq!(world.ok(&["agent", "status", "B"])["cycle"]["state"], "interrupted");
    world.ok(&["restore", text(&replaced), "--replace", "--library"]);
    assert_eq!(world.ok(&["agent", "read", "B"])["report"], "later");
}

#[test]
fn a_torn_file_is_reported_and_a_backup_brings_the_workspace_back() {
    let world = World::new();
    world.ok(&["agent", "start", "--name", "A"]);
    world.ok(&["backup", "../saved"]);
    world.ok(&["stop"]);
    fs::File::options().write(true).open(world.root.join(".pbot/store.db")).unwrap().set_len(5000).unwrap();
    assert_eq!(failing_checks(&world.pbot(&["--json", "doctor"]).exited(1).json()), ["store"]);
    world.refused(&["agent", "list"], "STORAGE_FAILED");
    world.ok(&["restore", "../saved", "--replace"]);
    world.ok(&["agent", "status", "A"]);
}

#[test]
fn rows_of_a_newer_format_are_refused_untouched() {
    let world = World::new();
    world.ok(&["agent", "start"]);
    world.kill_owner();
    assert_eq!(world.store().execute("UPDATE entries SET value = x'3939' WHERE key = 'format'", []), Ok(1));
    let before = fs::read(world.root.join(".pbot/store.db")).unwrap();
    for command in [&["status"][..], &["agent", "start"]] {
        assert_contains(&world.refused(command, "UNAVAILABLE"), "format version 99");
    }
    assert_eq!(fs::read(world.root.join(".pbot/store.db")).unwrap(), before);
}
