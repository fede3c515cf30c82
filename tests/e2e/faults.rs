//! The real binary under faults.

#[cfg(target_os = "linux")]
mod disk;
pub mod kills;

use crate::support::*;
use std::process::Command;

#[test]
fn twenty_racing_commands_share_one_owner_also_after_a_kill() {
    let world = World::new();
    for wave in 1..=2 {
        let racers: Vec<_> =
            (0..20).map(|index| world.spawn(if index % 2 == 0 { &["status"] } else { &["agent", "start"] })).collect();
        racers.into_iter().for_each(|racer| drop(racer.finish().exited(0)));
        let states = each(&world.ok(&["agent", "list"])["agents"], "/state");
        assert_eq!((states.len(), states.iter().filter(|state| *state == "idle").count()), (10 * wave, 10));
        world.kill_owner();
    }
}

/// `provoke` must trap the guest. Meanwhile another agent has a model call in flight.
fn survives_a_trap(caps: &str, provoke: impl FnOnce(&World)) {
    let world = World::with_settings(&format!("[component]\n{caps}"));
    world.start("Bystander", "task");
    let (in_flight, owner) = (world.model.next(), world.owner());
    provoke(&world);
    in_flight.answer(say("unharmed"));
    assert_has(&world.settled("Bystander"), json!({"report": "unharmed", "cycle": {"usage": {"modelCalls": 1}}}));
    assert_eq!(world.owner(), owner);
    world.ok(&["store", "check"]);
}

#[test]
fn a_command_that_passes_the_memory_cap_fails_alone_and_stores_nothing() {
    survives_a_trap("memory_mib = 8", |world| {
        world.write("huge.json", json!({"action": "start", "message": "x".repeat(12 << 20)}).to_string());
        let mut command = world.command(&["agent", "-"]);
        command.stdin(std::fs::File::open(world.root.join("huge.json")).unwrap());
        assert_contains(&World::launch(command).finish().exited(1).stdout, "crashed");
        assert_eq!(each(&world.ok(&["agent", "list"])["agents"], "/name"), ["Bystander"]);
    });
}

#[test]
fn a_call_that_outlasts_the_time_cap_fails_alone_and_stores_nothing() {
    survives_a_trap("cpu_seconds = 2", |world| {
        // SQLite waits five seconds for this lock, however fast the machine is.
        let other_writer = world.store();
        other_writer.execute_batch("BEGIN IMMEDIATE").unwrap();
        assert_contains(&world.refused(&["agent", "start"], "UNAVAILABLE"), "cap of 2s");
        drop(other_writer);
        assert_eq!(each(&world.ok(&["agent", "list"])["agents"], "/name"), ["Bystander"]);
    });
}

#[test]
fn an_upgrade_under_a_running_owner_leaves_its_work_whole_and_says_what_to_do() {
    let (world, built) = (World::new(), std::path::Path::new(env!("CARGO_BIN_EXE_pbot")));
    let (installed, embedded) = (world.home.join("pbot"), pbot::Wasm::embedded());
    // By another process, since a program cannot run while any fork of this one has it open for writing.
    let install = |file| assert!(Command::new("install").arg(file).arg(&installed).status().unwrap().success());
    let run = |arguments: &[&str]| {
        let mut command = Command::new(&installed);
        command.arg("--json").args(arguments).current_dir(&world.root).env_clear().env("HOME", &world.home);
        command.env("LOCAL_KEY", World::KEY);
        World::launch(command).finish()
    };
    // The new release differs in its build id, and shares the compiled code.
    let (old_id, new_id) = (embedded.id(), "0123456789abcdef");
    for entry in built.parent().unwrap().read_dir().unwrap().flatten() {
        let name = entry.file_name().into_string().unwrap();
        for id in [old_id, new_id].into_iter().filter(|_| name.contains(old_id)) {
            std::fs::copy(entry.path(), world.home.join(name.replace(old_id, id))).unwrap();
        }
    }
    let mut release = std::fs::read(built).unwrap();
    for at in memchr::memmem::find_iter(&release, old_id).collect::<Vec<_>>() {
        release[at..at + new_id.len()].copy_from_slice(new_id.as_bytes());
    }
    world.write(world.home.join("release"), release);

    install(built.to_owned());
    run(&["agent", "start", "task", "--name", "A"]).exited(0);
    let in_flight = world.model.next();
    install(world.home.join("release"));
    assert_has(&run(&["agent", "start"]).exited(1).json(), json!({"error": {"code": "OWNER_MISMATCH"}}));
    in_flight.answer(say("by the old build"));
    world.ok(&["agent", "wait", "A"]);
    assert_eq!(run(&["stop"]).json()["stopped"], true);
    assert_eq!(run(&["agent", "read", "A"]).exited(0).json()["report"], "by the old build");
}

#[test]
fn a_damaged_record_is_named_and_hides_nothing_else() {
    let world = World::new();
    world.model.rule(|request| Some(say(&format!("did {}", request.last()))));
    let id = ["B", "A"].map(|name| world.start(name, name)["agentId"].take())[1].clone();
    ["A", "B"].iter().for_each(|name| drop(world.settled(name)));
    world.ok(&["stop"]);
    let key = format!("record/{}/0000000001", text(&id));
    assert_eq!(world.store().execute("UPDATE entries SET value = x'00' WHERE key = ?", [&key]), Ok(1));

    assert_contains(&world.pbot(&["doctor"]).exited(1).stdout, &key);
    assert_eq!(each(&world.ok(&["agent", "list"])["agents"], "/name"), ["B", "A"]);
    assert_eq!(world.ok(&["agent", "read", "A"])["report"], "did A");
    world.refused(&["agent", "resume", "A", "more"], "STORE_DAMAGED");
    world.ok(&["agent", "resume", "B", "more"]);
    assert_eq!(world.settled("B")["report"], "did more");
    world.ok(&["backup"]);
}
