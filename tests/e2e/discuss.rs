//! What `discuss` and `ask` print when their output is piped, and how they stop.

use crate::support::*;
use rustix::process::Signal;
use std::io::Write;
use std::process::Stdio;

const PAIR: &[&str] = &["discuss", "q", "--member", "A=a", "--member", "B=b"];

fn pair<'a>(more: &[&'a str]) -> Vec<&'a str> {
    [PAIR, more].concat()
}

#[test]
fn answers_go_to_stdout_under_headings_and_usage_to_stderr() {
    let world = World::new();
    world.model.rule(|request| Some(say(&format!("\n**{}** speaks\r\n\n● B\x1b[2J\n", request.member()))));
    let run = world.pbot(PAIR).exited(0);
    let turn = |name| format!("● {name}\n  **{name}** speaks\n\n  ● B\\u{{1b}}[2J\n");
    let round = |number| format!("── Round {number} of 2 ──\n\n{}\n{}", turn("A"), turn("B"));
    assert_eq!(run.stdout, format!("{}\n{}", round(1), round(2)));
    assert_eq!(run.stderr, "· 4 model calls, 440 tokens (240 input, 160 cache read, 0 cache write, 40 output)\n");

    let run = world.pbot(&pair(&["--json"])).exited(0);
    assert_has(&run.json(), json!({"lastSeq": 4, "run": {"state": "finished", "usage": {"totalTokens": 440}}}));
}

#[test]
fn one_member_holds_the_floor_while_the_others_wait() {
    let world = World::new();
    let running = world.spawn(&pair(&["--mode", "parallel", "--rounds", "1"]));
    let [a, mut b] = ["A", "B"].map(|name| world.model.next_where(|request| request.member() == name));
    b.stream("first");
    until("it streams", || running.stdout_so_far().ends_with("● B\n  first").then_some(()));
    a.answer(say("second"));
    until("A has answered", || (world.ok(&["team", "status", "q"])["lastSeq"] == 1).then_some(()));
    b.answer(say(" and last"));
    assert_eq!(running.finish().exited(0).stdout, "── Round 1 of 1 ──\n\n● B\n  first and last\n\n● A\n  second\n");
}

#[test]
fn retries_posts_and_failures_are_marked() {
    let world = World::new();
    let running = world.spawn(PAIR);
    let mut cut = world.model.next();
    cut.stream("half");
    until("it streams", || running.stdout_so_far().ends_with("half").then_some(()));
    drop(cut);
    world.model.reply(call("pbot_team_message", json!({"action": "post", "teamId": "q", "text": "by the way"})));
    world.model.reply(say("whole"));
    world.model.reply(say("too long").finish(Some("length")));
    let run = running.finish().exited(1);
    assert_contains(&run.stdout, "  half\n! That attempt failed and does not count. Trying again.\n  whole\n");
    assert_contains(&run.stdout, "● B\n  too long\n! Not published. The turn ended as failed");
    for progress in ["! A: retrying", "· A: pbot_team_message post", "· A posted #1:\n  by the way\n", "unknown cost"]
    {
        assert_contains(&run.stderr, progress);
    }
    assert_contains(&run.stderr, "! The discussion paused (memberFailed): B's turn failed: the answer was cut off");
}

#[test]
fn a_signal_stops_a_discussion_and_keeps_what_was_published() {
    // SAFETY: this installs no handler. Under `nohup`, the command would inherit that the signal is ignored.
    unsafe { libc::signal(libc::SIGHUP, libc::SIG_DFL) };
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let world = World::new();
        let running = world.spawn(PAIR);
        world.model.reply(say("kept"));
        let held = world.model.next();
        running.signal(signal);
        let run = running.finish().exited(1);
        held.expect_abandoned();
        assert_contains(&run.stdout, "● A\n  kept\n");
        assert_contains(&run.stderr, "(requested): the user stopped the discussion\n· 2 model calls, 110 tokens");
        assert_eq!(each(&world.ok(&["team", "read", "q"])["messages"], "/text"), ["kept"]);
        assert_eq!(each(&world.ok(&["agent", "list"])["agents"], "/state"), ["stopped", "stopped"]);
    }
}

#[test]
fn a_second_interrupt_ends_a_command_whose_owner_is_stuck() {
    let world = World::new();
    let mut running = world.spawn(PAIR);
    let (_held, owner) = (world.model.next(), world.owner().unwrap());
    rustix::process::kill_process(owner, Signal::STOP).unwrap();
    until("it ends", || {
        running.signal(Signal::INT);
        (!running.is_running()).then_some(())
    });
    rustix::process::kill_process(owner, Signal::CONT).unwrap();
    running.finish().exited(130);
}

#[test]
fn a_closed_stdout_is_no_failure() {
    let world = World::new();
    world.model.rule(|_| Some(say("unread")));
    let mut child = world.command(PAIR).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.starts_with("· 4 model calls".as_bytes()), "{output:?}");
}

#[test]
fn scripted_answers_are_marked_and_their_cost_is_unknown() {
    let world = World::new();
    world.write("s.json", r#"{"rules": [{"text": "from a file"}]}"#);
    let run = world.pbot(&pair(&["--model", "script/s.json"])).exited(0);
    assert_eq!(run.stdout.matches(" (scripted)\n  from a file\n").count(), 4, "{run:#?}");
    assert_eq!(run.stderr, "· 4 model calls, tokens unknown (scripted)\n");
    let run = world.pbot(&["ask", "go", "--model", "script/s.json"]).exited(0);
    assert_eq!((&*run.stdout, &*run.stderr), ("from a file\n", "· 1 model call, tokens unknown (scripted)\n"));
}

#[test]
fn ask_prints_only_the_final_answer_on_stdout() {
    let world = World::new();
    let running = world.spawn(&["ask", "go"]);
    let delegate = json!({"action": "start", "name": "Aide", "message": "look"});
    world
        .model
        .reply(say("Delegating.").and_call("pbot_agent", delegate).and_call("ask_user", json!({"question": "Ok?"})));
    world.model.next_where(Request::is_coordinator).answer(say("Waiting."));
    until("its note shows", || running.stderr_so_far().contains("· coordinator:\n  Waiting.\n").then_some(()));
    world.model.reply(say("looked"));
    world.model.reply(say("# The *answer*"));
    let run = running.finish().exited(0);
    assert_eq!(run.stdout, "# The *answer*\n");
    for progress in ["  Delegating.\n", "Aide started", "Aide completed", "nobody is here to ask: Ok?", "4 model calls"]
    {
        assert_contains(&run.stderr, progress);
    }
    assert!(!run.stderr.contains("*answer*"), "{run:#?}");
}

#[test]
fn piped_input_follows_the_words_and_is_the_whole_request_of_bare_pbot() {
    let world = World::new();
    for (arguments, request) in [(&["ask", "sum", "up"][..], "sum up\n\nthe log"), (&[], "the log")] {
        let mut command = world.command(arguments);
        command.stdin(Stdio::piped());
        let mut running = World::launch(command);
        until("it says so", || running.stderr_so_far().contains("Waiting for standard input").then_some(()));
        running.child.stdin.take().unwrap().write_all("\u{feff}the log\r\n".as_bytes()).unwrap();
        assert_eq!(world.model.reply(say("ok")).last(), request);
        assert_eq!(running.finish().exited(0).stdout, "ok\n");
    }
    assert_contains(&world.refused(&["ask", " "], "USAGE"), "the request is empty");
    assert_contains(&world.refused(&[], "USAGE"), "The chat needs a terminal");
    let mut endless = world.command(&["ask"]);
    endless.stdin(std::fs::File::open("/dev/zero").unwrap());
    assert_contains(&World::launch(endless).finish().exited(1).stderr, "at most 16 MiB");
}

#[test]
fn an_ask_that_fails_or_is_stopped_says_why() {
    let world = World::new();
    let running = world.spawn(&["ask", "go"]);
    world.model.reply(Answer::error(400, "no such model"));
    let run = running.finish().exited(1);
    assert!(run.stdout.is_empty() && run.stderr.contains("no such model"), "{run:#?}");

    let running = world.spawn(&["ask", "go"]);
    world.model.reply(call("pbot_agent", json!({"action": "start", "name": "Aide", "message": "look"})));
    let held = [world.model.next(), world.model.next()];
    running.signal(Signal::TERM);
    assert_contains(&running.finish().exited(1).stderr, "! Request cancelled (stopped): the user stopped the request");
    held.into_iter().for_each(Held::expect_abandoned);
}

#[test]
fn answers_come_whole_when_the_stream_overflows() {
    let world = World::new();
    let answer = (0..80_000).map(|word| format!("{word} ")).collect::<String>() + "end";
    world.write("s.json", json!({"rules": [{"text": answer}]}).to_string());
    let run = world.pbot(&pair(&["--model", "script/s.json", "--rounds", "1", "--mode", "parallel"])).exited(0);
    assert_eq!(run.stdout.matches(&answer).count(), 2);
}
