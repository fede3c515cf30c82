//! The real binary under faults.

#[cfg(target_os = "linux")]
mod disk;
pub mod kills;
mod upgrades;

use crate::support::*;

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

#[test]
fn a_command_that_passes_the_memory_cap_fails_alone_and_stores_nothing() {
    let world = World::with_settings("[component]\nmemory_mib = 8");
    world.start("Bystander", "task");
    let (in_flight, owner) = (world.model.next(), world.owner());
    world.write("huge.json", json!({"action": "start", "message": "x".repeat(12 << 20)}).to_string());
    let mut command = world.command(&["agent", "-"]);
    command.stdin(std::fs::File::open(world.root.join("huge.json")).unwrap());
    assert_contains(&World::launch(command).finish().exited(1).stdout, "crashed");
    assert_eq!(each(&world.ok(&["agent", "list"])["agents"], "/name"), ["Bystander"]);

    in_flight.answer(say("unharmed"));
    assert_has(&world.settled("Bystander"), json!({"report": "unharmed", "cycle": {"usage": {"modelCalls": 1}}}));
    assert_eq!(world.owner(), owner);
    world.ok(&["store", "check"]);
}

#[test]
fn waiting_for_the_store_does_not_count_against_the_time_cap() {
    let world = World::with_settings("[component]\ncpu_seconds = 2");
    world.start("A", "task");
    let (in_flight, other_writer) = (world.model.next(), world.store());
    // SQLite waits five seconds for this lock, however fast the machine is.
    other_writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    in_flight.answer(say("paid for"));
    until("the owner complains", || Some(world.owner_log()).filter(|log| !log.is_empty()));
    drop(other_writer);
    assert_has(&world.settled("A"), json!({"report": "paid for", "cycle": {"usage": {"modelCalls": 1}}}));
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
