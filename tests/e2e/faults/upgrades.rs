//! Replacing the program on disk while it runs.

use crate::support::*;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const NEW_ID: &str = "0123456789abcdef";

/// Another release, which differs in its build id and shares the compiled code.
fn new_release(world: &World) -> PathBuf {
    let embedded = pbot::Wasm::embedded();
    for entry in Path::new(PBOT).parent().unwrap().read_dir().unwrap().flatten() {
        let name = entry.file_name().into_string().unwrap();
        for id in [embedded.id(), NEW_ID].into_iter().filter(|_| name.contains(embedded.id())) {
            fs::copy(entry.path(), world.home.join(name.replace(embedded.id(), id))).unwrap();
        }
    }
    let (mut release, file) = (fs::read(PBOT).unwrap(), world.home.join("release"));
    for at in memchr::memmem::find_iter(&release, embedded.id()).collect::<Vec<_>>() {
        release[at..at + NEW_ID.len()].copy_from_slice(NEW_ID.as_bytes());
    }
    world.write(&file, release);
    file
}

/// By another process, since a program cannot run while any fork of this one has it open for writing.
fn install(world: &World, release: impl AsRef<Path>) {
    assert!(Command::new("install").arg(release.as_ref()).arg(world.home.join("pbot")).status().unwrap().success());
}

#[test]
fn an_upgrade_under_a_running_owner_leaves_its_work_whole_and_says_what_to_do() {
    let world = World::new();
    let run = |arguments: &[&str]| {
        World::launch(world.program(world.home.join("pbot"), &[&["--json"], arguments].concat())).finish()
    };
    let upgrade = new_release(&world);
    install(&world, PBOT);
    run(&["agent", "start", "task", "--name", "A"]).exited(0);
    let in_flight = world.model.next();
    install(&world, upgrade);
    assert_has(&run(&["agent", "start"]).exited(1).json(), json!({"error": {"code": "OWNER_MISMATCH"}}));
    in_flight.answer(say("by the old build"));
    world.ok(&["agent", "wait", "A"]);
    assert_eq!(run(&["stop"]).json()["stopped"], true);
    assert_eq!(run(&["agent", "read", "A"]).exited(0).json()["report"], "by the old build");
}

#[test]
fn a_server_outlasts_a_reinstall_and_names_an_upgrade_or_a_removal() {
    let world = World::new();
    let upgrade = new_release(&world);
    install(&world, PBOT);
    let mut command = world.program(world.home.join("pbot"), &["mcp"]);
    command.stdin(Stdio::piped());
    let mut server = World::launch(command);
    let mut input = server.child.stdin.take().unwrap();
    let mut ask = |id: usize, method: &str, params: Value| {
        writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})).unwrap();
        until("the server answers", || server.stdout_so_far().rsplit_once('\n')?.0.lines().nth(id).map(String::from))
    };
    let client = json!({"name": "test", "version": "1"});
    ask(0, "initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}));
    let mut start = |id| ask(id, "tools/call", json!({"name": "pbot_agent", "arguments": {"action": "start"}}));

    install(&world, PBOT);
    assert_contains(&start(1), "agentId");
    world.ok(&["stop"]);
    install(&world, upgrade);
    assert_contains(&start(2), "another build of pbot has been installed since this command began");
    world.await_no_owner();
    fs::remove_file(world.home.join("pbot")).unwrap();
    assert_contains(&start(3), &format!("cannot start {}/pbot: ", world.home.display()));
}
