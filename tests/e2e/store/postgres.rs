//! Hosts on a real PostgreSQL. Each `World` is a machine, with its own folder, lock and socket.

mod server;

use crate::support::*;
use crate::workflow_runs::{define, members};
use pbot::Storage;
use pbot::settings::Settings;
use pbot::store::Server;
use pbot::wit::storage::{Range, Scope, StorageError, Write};
use rustix::process::Signal;
use server::{Cable, Fault, PASSWORD, Postgres};

fn settings(port: u16) -> String {
    format!("[store]\nurl = 'postgres://pbot:{PASSWORD}@127.0.0.1:{port}/postgres'\nlease_seconds = 10\n")
}

fn join(world: &World, port: u16) {
    world.configure(&format!("{}[store.workspaces]\n{:?} = 'shop'", settings(port), world.root));
}

fn machine(port: u16) -> World {
    let world = World::new();
    join(&world, port);
    world
}

fn server(settings: &str) -> Server {
    Server::new(&Settings::parse(settings, "config.toml".as_ref()).unwrap().store.unwrap()).unwrap()
}

#[tokio::test]
async fn every_conformance_scenario_passes() {
    let postgres = Postgres::start();
    let settings = settings(postgres.port);
    crate::conformance::run_all(move |root| {
        Box::new(server(&settings).own(root.to_str().unwrap(), "seat", false).unwrap())
    })
    .await;
}

#[test]
fn keys_of_any_length_keep_their_order_and_a_reader_keeps_its_snapshot() {
    let postgres = Postgres::start();
    let mut storage = server(&settings(postgres.port)).own("w", "seat", false).unwrap();
    let long: String = std::iter::repeat_with(fastrand::alphabetic).take(9000).collect();
    let keys = ["B".into(), "a".into(), "a\0".into(), format!("l{long}1"), format!("l{long}2"), "é".to_owned()];
    let scan = |storage: &mut dyn Storage, descending| {
        let found = storage.scan(Scope::Workspace, &Range { start: "B".into(), end: "ê".into(), limit: 9, descending });
        found.unwrap().into_iter().map(|entry| entry.key).collect::<Vec<_>>()
    };
    let writes = keys.clone().map(|key| Write { key, value: Some(vec![]) });
    for scope in [Scope::Workspace, Scope::Library] {
        assert_eq!(storage.commit(scope, 0, &writes), Ok(1));
    }
    assert_eq!(storage.commit(Scope::Library, 0, &[]), Err(StorageError::Stale(1)));
    let mut reader = storage.reader().unwrap();
    reader.stand_still(true);
    assert_eq!(scan(&mut reader, false), keys);
    storage.commit(Scope::Workspace, 1, &[Write { key: keys[3].clone(), value: None }]).unwrap();
    assert_eq!(scan(&mut reader, false), keys);
    reader.stand_still(false);
    assert_eq!(scan(&mut reader, true), [5, 4, 2, 1, 0].map(|index| keys[index].clone()));
}

#[test]
fn a_failover_loses_no_acknowledged_write_and_the_fenced_host_starts_no_effect() {
    let postgres = Postgres::start();
    let cable = Cable::to(postgres.port);
    let (old, new) = (machine(cable.port), machine(postgres.port));
    old.team(&["A"]);
    old.ok(&["post", "T", "acknowledged"]);
    old.ok(&["agent", "send", "A", "task"]);
    let in_flight = old.model.next();
    assert_contains(&new.refused(&["status"], "OWNER_ELSEWHERE"), "process");
    let standby = new.spawn(&["serve", "--standby"]);

    cable.set(Fault::Silence);
    in_flight.answer(call("write", json!({"path": "effect", "content": "x"})));
    until("the standby takes over", || standby.stderr_so_far().contains("Serving").then_some(()));
    new.ok(&["post", "T", "after"]);
    cable.set(Fault::None);
    old.await_no_owner();

    assert!(!old.root.join("effect").exists() && !new.root.join("effect").exists());
    assert_eq!((old.model.seen().len(), new.model.seen().len()), (1, 0));
    assert_eq!(each(&new.ok(&["team", "read", "T"])["messages"], "/text"), ["acknowledged", "after"]);
    assert_eq!(new.ok(&["agent", "status", "A"])["cycle"]["state"], "interrupted");
    old.refused(&["post", "T", "refused"], "OWNER_ELSEWHERE");

    standby.signal(Signal::KILL);
    assert_eq!(old.ok(&["post", "T", "and back"])["seq"], 3);
}

#[test]
fn a_commit_whose_answer_is_lost_counts_once_and_a_restart_of_the_server_loses_nothing() {
    let postgres = Postgres::start();
    let cable = Cable::to(postgres.port);
    let world = machine(cable.port);
    world.team(&["A"]);
    cable.set(Fault::LoseAnswerTo("just once"));
    assert_eq!(world.ok(&["post", "T", "just once"])["seq"], 1);
    assert!(cable.is_sound(), "no answer was lost");

    world.ok(&["agent", "send", "A", "task"]);
    let in_flight = world.model.next();
    postgres.control(&["stop", "-m", "immediate"]);
    in_flight.answer(say("paid for"));
    assert!(!world.refused(&["post", "T", "never"], "STORAGE_FAILED").contains(PASSWORD));
    postgres.control(&["start"]);
    assert_eq!(world.settled("A")["report"], "paid for");
    assert_eq!(each(&world.ok(&["team", "read", "T"])["messages"], "/text"), ["just once"]);
}

#[test]
fn kills_at_random_points_lose_and_repeat_nothing() {
    let postgres = Postgres::start();
    crate::faults::kills::kill_repeatedly(&machine(postgres.port), 3, &mut fastrand::Rng::with_seed(2));
}

#[test]
fn a_workspace_moves_in_and_out_by_backup_and_is_never_silently_empty() {
    let (postgres, world) = (Postgres::start(), World::new());
    define(&world, members(&["a"]), json!({}));
    world.ok(&["agent", "start", "--name", "A"]);
    world.ok(&["stop"]);
    join(&world, postgres.port);
    assert_contains(&world.refused(&["status"], "STORAGE_FAILED"), "pbot restore");
    world.ok(&["backup", "../first"]);
    world.ok(&["restore", "../first", "--replace"]);
    assert_eq!(machine(postgres.port).ok(&["workflow", "list"]), world.ok(&["workflow", "list"]));
    world.ok(&["agent", "start", "--name", "B"]);
    world.ok(&["backup", "../second"]);
    world.ok(&["stop"]);
    world.ok(&["restore", "../first", "--replace"]);
    assert_eq!(each(&world.ok(&["agent", "list"])["agents"], "/name"), ["A"]);

    world.configure(&settings(postgres.port));
    assert_contains(&world.refused(&["status"], "STORAGE_FAILED"), "[store.workspaces]");
    world.configure("");
    assert_contains(&world.refused(&["status"], "STORAGE_FAILED"), "stored in PostgreSQL");
    world.ok(&["restore", "../second", "--replace"]);
    assert_eq!(each(&world.ok(&["agent", "list"])["agents"], "/name"), ["A", "B"]);
}

#[test]
fn the_password_reaches_no_agent_and_no_error() {
    let postgres = Postgres::start();
    let world = crate::files::staffed(machine(postgres.port), &["A"]);
    world.write("leak", PASSWORD);
    let script = json!({"command": "cat leak ~/.config/pbot/config.toml; env"});
    let seen = crate::files::act(&world, "A", "bash", script);
    assert!(seen.contains("********") && !seen.contains(PASSWORD));

    let mistaken = World::with_settings(&settings(postgres.port).replace(PASSWORD, "a-wrong-one"));
    let error = mistaken.refused(&["status"], "STORAGE_FAILED");
    assert!(error.contains("authentication failed") && !error.contains("a-wrong-one"), "{error}");
}
