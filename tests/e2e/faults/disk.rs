//! A small file system of the test's own, in a user namespace, which fills up or turns read-only even for root.

use crate::support::*;
use std::process::{Child, Command, Stdio};

struct Disk {
    world: World,
    /// Keeps the namespace until its input closes.
    holder: Child,
}

impl Disk {
    fn new() -> Self {
        let world = World::new();
        let script = "mount -t tmpfs -o size=8m disk \"$0\" && echo && exec cat";
        let mut command = Command::new("unshare");
        command.args(["-Urm", "sh", "-c", script]).arg(&world.root).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut holder = command.spawn().unwrap();
        std::io::Read::read_exact(holder.stdout.as_mut().unwrap(), &mut [0]).expect("the disk is mounted");
        Self { world, holder }
    }

    /// Runs a script in the workspace, where `$0` is pbot.
    fn run(&self, script: &str) -> (bool, String) {
        let holder = self.holder.id().to_string();
        let mut command =
            self.world.program("nsenter", &["-U", "-m", "--preserve-credentials", "-t", &holder, "sh", "-c"]);
        command.arg(format!("cd \"$1\" && {script}")).arg(PBOT).arg(&self.world.root);
        let run = World::launch(command).finish();
        (run.code == Some(0), run.stdout + &run.stderr)
    }

    #[track_caller]
    fn expect(&self, succeeds: bool, script: &str, says: &str) {
        let (succeeded, said) = self.run(script);
        assert!(succeeded == succeeds && said.contains(says), "{script}: {said}");
    }

    fn fill(&self) {
        self.expect(false, "cat /dev/zero > filler", "No space");
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        self.run("$0 stop");
        drop(self.holder.wait());
    }
}

#[test]
fn a_full_disk_refuses_commands_starts_no_effect_and_keeps_a_paid_answer_until_there_is_room() {
    let disk = Disk::new();
    disk.expect(true, "$0 agent start task --name A", "");
    let in_flight = disk.world.model.next();
    disk.fill();
    disk.expect(false, "$0 agent start other --name B", "full");
    in_flight.answer(call("bash", json!({"command": "echo ran >> effects"})));
    disk.expect(false, "$0 agent wait A", "STORAGE_FAILED");
    disk.expect(false, "$0 doctor", "No space");
    disk.expect(true, "test ! -e effects && rm filler", "");

    disk.world.model.reply(say("done"));
    disk.expect(true, "$0 agent wait A && test $(wc -l < effects) = 1 && $0 store check", "");
    disk.expect(false, "$0 agent status B", "NOT_FOUND");
    assert_eq!(disk.world.model.seen().len(), 2);
}

#[test]
fn a_disk_that_is_full_from_the_start_leaves_nothing_half_made() {
    let disk = Disk::new();
    disk.fill();
    disk.expect(false, "$0 agent start", "No space");
    disk.expect(true, "rm filler && $0 agent start && cat .pbot/.gitignore", "*");
}

#[test]
fn a_read_only_folder_is_named_as_the_cause_and_can_still_be_backed_up() {
    let disk = Disk::new();
    disk.world.model.rule(|_| Some(say("kept")));
    disk.expect(true, "$0 agent start task --name A && $0 agent wait A && $0 stop", "");
    disk.expect(true, "mount -o remount,bind,ro \"$1\"", "");
    disk.expect(false, "$0 agent resume A more", "Read-only file system");
    disk.expect(false, "$0 doctor", "Read-only file system");
    disk.expect(true, "$0 backup ../saved", "");
    // Outside the namespace the workspace is an empty folder.
    disk.world.ok(&["restore", "../saved"]);
    assert_eq!(disk.world.ok(&["agent", "read", "A"])["report"], "kept");
    assert_eq!(disk.world.model.seen().len(), 1);
}
