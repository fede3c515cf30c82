use super::*;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::path::Path;

const GIT: &str = "git -c user.name=Test -c user.email=test@example.com";

impl Bench {
    async fn assert_refuses(&self, commands: &[&str]) {
        for command in commands {
            let output = self.bash(command).await;
            assert!(output.failed && !output.text.contains("made-up secret"), "{command}: {output:?}");
            assert!(!output.text.contains("bwrap:") && output.text.contains("[exit status"), "{command}: {output:?}");
        }
    }
}

fn set_up(site: &Site, script: &str) {
    let output = Command::new("sh").args(["-ec", script]).current_dir(site.path("work")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

fn names(site: &Site, folder: &str) -> std::collections::BTreeSet<std::ffi::OsString> {
    std::fs::read_dir(site.path(folder)).unwrap().map(|entry| entry.unwrap().file_name()).collect()
}

#[tokio::test]
async fn writes_reach_only_the_workspace_and_the_temporary_folder() {
    for parent in ["/tmp", "/var/tmp"] {
        let site = Site::under(Path::new(parent));
        site.put("beside", "readable");
        let bench = Bench::new(&site, "work").await;
        assert_says(&bench.bash("cp ../beside copy && echo kept > /tmp/note").await, false, "");
        assert_eq!(site.text("work/copy").unwrap(), "readable");
        assert_says(&bench.bash("cat $TMPDIR/note").await, false, "kept");
        bench.assert_refuses(&["echo > ../beside", "echo > ../home/new", "ln -s ../beside out && echo > out"]).await;

        let read_only = |command| bench.tools.run(Call { read_only: true, ..bench.bash_call(command) });
        assert_says(&read_only("cat copy > $TMPDIR/copy").await, false, "");
        assert_says(&read_only("rm copy").await, true, "Read-only");
        assert_says(&read_only("cat .pbot/store").await, true, "No such file");

        let temp = bench.bash("echo $TMPDIR").await.text.lines().next().unwrap().to_owned();
        assert!(Path::new(&temp).join("note").exists());
        drop(bench);
        assert!(!Path::new(&temp).exists());
    }
}

#[tokio::test]
async fn hidden_places_cannot_be_read_changed_or_moved() {
    let site = Site::new();
    for name in ["work/a/b/.pbot/store", "other/.pbot/store", ".pbot/store", "dotfiles/aws/credentials"] {
        site.put(name, "made-up secret");
    }
    site.link("home/.aws", "dotfiles/aws");
    let attempts = [
        "cat .pbot/store",
        "cat a/b/.pbot/store",
        "cat ../other/.pbot/store",
        "cat ../.pbot/store",
        "cat ../settings/config.toml",
        "cat ../home/.ssh/id",
        "cat ../home/.netrc",
        "cat ../home/.aws/credentials",
        "cat ../dotfiles/aws/credentials",
        "echo > .pbot/store",
        "rm -rf .pbot",
        "mv .pbot open",
        "mv a moved",
        "grep -r made-up ..",
    ];
    Bench::new(&site, "work").await.assert_refuses(&attempts).await;
    assert_eq!(site.text("work/.pbot/store").unwrap(), "made-up secret");
}

#[tokio::test]
async fn credentials_are_protected_when_the_workspace_is_the_home_folder() {
    let site = Site::new();
    site.put("home/.config/gh/hosts.yml", "made-up secret");
    let before = names(&site, "home");
    let bench = Bench::new(&site, "home").await;
    let attempts =
        ["cat .ssh/id", "echo > .netrc", "mv .config open", "mkdir -p .aws && echo > .aws/config", "echo > .npmrc"];
    bench.assert_refuses(&attempts).await;
    assert_eq!(names(&site, "home"), before);
    assert_says(&bench.bash("echo > .config/mine && mkdir -p .cache && echo > .cache/mine").await, false, "");
    assert!(site.text("home/.config/mine").and(site.text("home/.cache/mine")).is_some());
}

#[tokio::test]
async fn git_works_but_its_hooks_and_settings_cannot_change() {
    let site = Site::new();
    set_up(
        &site,
        &format!(
            "git init -q ../library; {GIT} -C ../library commit -q --allow-empty -m first
             git init -q; rm -r .git/hooks; git init -q nested; echo nested > .gitignore
             git -c protocol.file.allow=always submodule -q add \"$PWD/../library\" deps/library"
        ),
    );
    let before = names(&site, "work/.git");
    let bench = Bench::new(&site, "work").await;
    let attempts = [
        "git config core.pager x",
        "mkdir -p .git/hooks && echo > .git/hooks/pre-commit",
        "echo > .git/config.worktree",
        "echo > .git/commondir",
        "mv .git old",
        "ln .git/config second-name",
        "echo > nested/.git/hooks/pre-commit",
        "echo > deps/library/.git",
        "echo > .git/modules/deps/library/config",
        "mv .git/modules .git/old",
    ];
    bench.assert_refuses(&attempts).await;
    assert_eq!(names(&site, "work/.git"), before);
    let work = format!("git add -A && {GIT} commit -qm saved && git switch -qc next && git submodule status");
    assert_says(&bench.bash(&work).await, false, "deps/library");
    set_up(&site, "git log --oneline next | grep saved; git fsck");
}

#[tokio::test]
async fn a_missing_repository_stays_protected_until_the_last_command_ends() {
    let site = Site::new();
    let bench = Bench::new(&site, "work").await;
    let slow =
        tokio::spawn(bench.tools.run(bench.bash_call("touch up; until [ -e go ]; do sleep 0.01; done; git init")));
    until(|| site.text("work/up").is_some()).await;
    bench.assert_refuses(&["git init"]).await;
    site.put("work/go", "");
    assert_says(&slow.await.unwrap(), true, "Read-only");
    assert!(!Path::new(&site.path("work/.git")).exists());

    let cancelled = tokio::spawn(bench.tools.run(bench.bash_call("rm up; sleep 600")));
    until(|| site.text("work/up").is_none()).await;
    cancelled.abort();
    until(|| !Path::new(&site.path("work/.git")).exists()).await;
}

#[tokio::test]
async fn linked_hooks_are_read_only_and_their_link_is_put_back() {
    let site = Site::new();
    set_up(&site, "git init -q; mv .git/hooks scripts; ln -s ../scripts .git/hooks");
    let bench = Bench::new(&site, "work").await;
    bench.assert_refuses(&["echo > scripts/pre-commit", "echo > .git/hooks/pre-commit", "mv scripts old"]).await;
    bench.bash("rm .git/hooks; mkdir .git/hooks; echo > .git/hooks/pre-commit").await;
    assert_eq!(std::fs::read_link(site.path("work/.git/hooks")).unwrap(), Path::new("../scripts"));
}

#[tokio::test]
async fn sockets_on_the_disk_are_out_of_reach_even_with_the_network() {
    let site = Site::new();
    let _open = (UnixListener::bind(site.path("stream")).unwrap(), UnixDatagram::bind(site.path("datagram")).unwrap());
    let bench = Bench::from_settings(&site, "shell = {network = true, python = false}").await;
    for (script, failed, text) in [
        ("socket(AF_UNIX).connect('../stream')", true, "PermissionError"),
        ("socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', '../datagram')", true, "PermissionError"),
        ("socketpair()", false, ""),
    ] {
        assert_says(&bench.bash(&format!("python3 -c \"from socket import *; {script}\"")).await, failed, text);
    }
}

#[tokio::test]
async fn the_network_needs_the_settings_or_an_approval() {
    let site = Site::new();
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let command = format!("echo > /dev/tcp/127.0.0.1/{}", server.local_addr().unwrap().port());
    let bench = Bench::new(&site, "work").await;
    assert_eq!(bench.tools.needs_approval(&bench.bash_call(&command)), None);
    assert_says(&bench.tools.run(Call { approved: true, ..bench.bash_call(&command) }).await, true, "refused");

    let asking = bench.call("bash", json!({"command": command, "network": true}));
    assert!(bench.tools.needs_approval(&asking).unwrap().ends_with(&format!("with network access: {command}")));
    assert_says(&bench.tools.run(asking.clone()).await, true, "needs the user's approval");
    assert_says(&bench.tools.run(Call { approved: true, ..asking.clone() }).await, false, "");

    let open = Bench::from_settings(&site, "shell.network = true").await;
    assert_eq!(open.tools.needs_approval(&asking), None);
    assert_says(&open.bash(&command).await, false, "");
}

#[tokio::test]
async fn a_process_that_leaves_its_session_still_ends() {
    let site = Site::new();
    let mut pulse = Pulse::at(&site.path("work/pulse"));
    let bench = Bench::new(&site, "work").await;
    let call = tokio::spawn(bench.tools.run(bench.bash_call("setsid sh -c 'echo up; sleep 600' > pulse & sleep 600")));
    pulse.started().await;
    call.abort();
    pulse.ended().await;
}

#[tokio::test]
async fn a_command_holds_no_descriptor_from_outside_and_no_capability() {
    let site = Site::new();
    let bench = Bench::new(&site, "work").await;
    let inheritable = std::fs::File::open(site.path("home/.netrc")).unwrap();
    rustix::io::fcntl_setfd(&inheritable, rustix::io::FdFlags::empty()).unwrap();
    assert_eq!(bench.bash("echo $(ls /proc/1/fd)").await.text, "0 1 2\n[exit status 0]");
    assert_says(&bench.bash("cat /proc/self/status").await, false, "CapEff:\t0000000000000000");
}

#[test]
fn a_bubblewrap_in_the_workspace_is_never_used() {
    if let Ok(root) = std::env::var(RERUN) {
        let cause = crate::tools::sandbox::Sandbox::probe(root.as_ref()).err().unwrap();
        return assert_eq!(cause.to_string(), "bubblewrap is not installed");
    }
    let site = Site::new();
    site.put("work/bwrap", "#!/bin/sh\n");
    std::fs::set_permissions(site.path("work/bwrap"), std::fs::Permissions::from_mode(0o755)).unwrap();
    site.link("home/bwrap", "work/bwrap");
    let path = format!(".:{}:{}", site.path("work"), site.path("home"));
    assert_passes(rerun(&site.path("work")).env("PATH", path).current_dir(site.path("work")));
}
