use super::*;
use crate::files::tests::KEY;
use crate::tools::capture::Capture;
use crate::tools::sandbox::{Policy, seatbelt};

const FAMILY: &str = "exec 3>pulse; (sleep 600 & wait) & echo up >&3; echo begun; sleep 600";

#[tokio::test]
async fn output_is_in_order_and_ends_with_the_exit_status() {
    let site = Site::new();
    let bench = Bench::new(&site, "work").await;
    assert_eq!(bench.bash("echo a; echo b >&2; cat; printf c").await.text, "a\nb\nc\n[exit status 0]");
    assert_says(&bench.bash("pwd; exit 3").await, true, &format!("{}\n[exit status 3]", bench.root));
    assert_says(&bench.bash("kill -TERM $$").await, true, "[exit status 143]");
    let padded = json!({"command": "sleep 0.2", "timeoutSeconds": null, "network": null, "other": null});
    assert_says(&bench.run("bash", padded).await, false, "[exit status 0]");
}

#[tokio::test]
async fn bad_calls_say_what_would_be_valid() {
    let site = Site::new();
    let bench = Bench::new(&site, "work").await;
    for (arguments, advice) in [
        (json!([]), "must be an object"),
        (json!({"cmd": "ls"}), "unknown field `cmd`; bash takes `command`"),
        (json!({"command": ["ls"]}), "must be a string"),
        (json!({"command": "a\0b"}), "NUL"),
        (json!({"command": "x".repeat(200_000)}), "put it in a file"),
        (json!({"command": "ls", "timeoutSeconds": -1}), "from 1 to 3600"),
        (json!({"command": "ls", "timeoutSeconds": 1e300}), "from 1 to 3600"),
        (json!({"command": "ls", "network": "yes"}), "true or false"),
    ] {
        assert_eq!(bench.tools.needs_approval(&bench.call("bash", arguments.clone())), None);
        assert_says(&bench.run("bash", arguments).await, true, advice);
    }
    assert_says(&bench.run("zsh", json!({})).await, true, "there is no tool zsh");
    for folder in ["work/missing", "work/.pbot"] {
        let call = Call { cwd: site.path(folder), ..bench.bash_call("ls") };
        assert_says(&bench.tools.run(call).await, true, "missing or protected");
    }
}

#[tokio::test]
async fn long_output_keeps_its_start_and_end() {
    let site = Site::new();
    let output = Bench::new(&site, "work").await.bash(&format!("echo {KEY}; yes | head -c 50000000; echo last")).await;
    assert!(output.text.starts_with("*****") && output.text.ends_with("last\n[exit status 0]"));
    assert!(output.text.contains("[... 49975451 bytes left out ...]") && output.text.len() < 25_000);
}

#[test]
fn a_key_is_masked_wherever_the_cut_falls() {
    for before in 0..200 {
        for after in 0..200 {
            let mut capture = Capture::new(60, &secrets());
            let text = format!("{}{KEY}{}", "#".repeat(before), "#".repeat(after));
            text.as_bytes().chunks(7).for_each(|piece| capture.push(piece));
            let shown = capture.into_text();
            let kept = shown.lines().filter(|line| !line.starts_with("[..."));
            assert!(kept.flat_map(str::chars).all(|c| c == '#' || c == '*'), "{shown}");
        }
    }
}

#[tokio::test]
async fn every_process_ends_with_its_call() {
    let site = Site::new();
    let mut pulse = Pulse::at(&site.path("work/pulse"));
    for bench in [Bench::new(&site, "work").await, Bench::new(&site, "work").await.without_sandbox()] {
        let start = |arguments| tokio::spawn(bench.tools.run(Call { approved: true, ..bench.call("bash", arguments) }));

        let cancelled = start(json!({"command": FAMILY}));
        pulse.started().await;
        cancelled.abort();
        pulse.ended().await;

        // On a busy machine, a short limit may end the command before it has begun.
        for seconds in [1, 4, 16, 64] {
            let late = start(json!({"command": FAMILY, "timeoutSeconds": seconds})).await.unwrap();
            pulse.ended().await;
            if late.text.contains("begun") || seconds == 64 {
                assert_says(&late, true, &format!("begun\n[stopped after {seconds} s"));
                break;
            }
        }

        let leaving = start(json!({"command": "exec 3>pulse; sleep 600 &"})).await.unwrap();
        assert_says(&leaving, false, "[exit status 0]");
        pulse.ended().await;
    }
}

#[tokio::test]
async fn every_process_ends_when_the_host_is_killed() {
    let site = Site::new();
    if let Ok(note) = std::env::var(RERUN) {
        let (kind, pulse) = note.split_once(' ').unwrap();
        std::fs::hard_link(pulse, site.path("work/pulse")).unwrap();
        let bench = Bench::new(&site, "work").await;
        let bench = if kind == "plain" { bench.without_sandbox() } else { bench };
        bench.tools.run(Call { approved: true, ..bench.bash_call(FAMILY) }).await;
        return;
    }
    let mut pulse = Pulse::at(&site.path("pulse"));
    for kind in ["sandboxed", "plain"] {
        let mut host = rerun(&format!("{kind} {}", site.path("pulse")));
        let mut host = host.env("TMPDIR", site.path("")).stdout(Stdio::null()).spawn().unwrap();
        pulse.started().await;
        host.kill().unwrap();
        assert!(!host.wait().unwrap().success());
        pulse.ended().await;
    }
}

#[tokio::test]
async fn commands_inherit_only_allowed_variables() {
    if std::env::var(RERUN).is_err() {
        let variables = [("SOME_API_KEY", "unconfigured"), ("WANTED", "yes"), ("LC_KEY", KEY)];
        return assert_passes(rerun("").envs(variables));
    }
    let site = Site::new();
    let bench = Bench::from_settings(&site, "shell.pass_env = ['WANTED']").await;
    let output = bench.bash("env; cat /proc/[0-9]*/environ; true").await;
    assert_says(&output, false, "WANTED=yes");
    assert!(!output.text.contains("SOME_API_KEY") && !output.text.contains("LC_KEY"), "{output:?}");
}

#[tokio::test]
async fn with_no_sandbox_each_command_needs_approval_and_read_only_fails() {
    let site = Site::new();
    let bench = Bench::new(&site, "work").await.without_sandbox();
    let call = bench.bash_call("echo > made");
    assert!(bench.tools.needs_approval(&call).unwrap().ends_with("no sandbox (none for this test): echo > made"));
    assert_says(&bench.tools.run(call.clone()).await, true, "needs the user's approval");

    let read_only = Call { read_only: true, approved: true, ..call.clone() };
    assert_eq!(bench.tools.needs_approval(&read_only), None);
    assert_says(&bench.tools.run(read_only).await, true, "read-only session");
    assert_eq!(site.text("work/made"), None);
    assert!(!bench.tools.run(Call { approved: true, ..call }).await.failed && site.text("work/made").is_some());
}

#[test]
fn a_seatbelt_profile_takes_paths_only_as_parameters() {
    let site = Site::new();
    let (guard, temp) = (site.guard("wo\"rk"), std::path::Path::new("/private/tmp/shell"));
    let arguments = |read_only| {
        seatbelt::arguments(&Policy {
            guard: &guard,
            cwd: guard.root(),
            temp,
            venv: None,
            read_only,
            network: false,
            runner: None,
        })
    };
    let writable = arguments(false);
    assert_eq!(writable[1].to_str().unwrap(), format!("-DP1={}", site.path("wo\"rk")));
    let profile = writable.last().unwrap().to_str().unwrap();
    assert!(!profile.contains("wo\"rk") && !profile.contains("network"));
    let grants = |arguments: &[std::ffi::OsString]| {
        arguments.last().unwrap().to_str().unwrap().matches("(allow file-write* ").count()
    };
    assert_eq!((grants(&writable), grants(&arguments(true))), (2, 1));
}
