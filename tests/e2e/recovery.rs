//! Crashes, damage and provider faults: nothing is lost, repeated or shown as better than it is.

use crate::support::*;
use rustix::process::Signal;

#[test]
fn accepted_work_reads_interrupted_once_after_a_crash_however_often_recovery_runs() {
    let world = World::new();
    world.start("A", "task");
    let _in_flight = world.model.next();
    let queued = world.ok(&["agent", "send", "A", "never seen", "--delivery", "followUp"])["requestId"].take();
    world.kill_owner();
    for _ in 0..3 {
        let cycles = json!([{"state": "interrupted"}, {"state": "interrupted", "cycleId": queued}]);
        assert_has(&world.ok(&["agent", "read", "A"]), json!({"state": "stopped", "cycles": cycles}));
    }
    world.pbot(&["agent", "wait", "A"]).exited(1);
    assert_eq!(world.model.seen().len(), 1);
    world.ok(&["agent", "resume", "A", "go on"]);
    let transcript = world.model.reply(say("done")).transcript();
    assert!(
        transcript.starts_with("task\n[pbot] The work above ended as interrupted")
            && transcript.ends_with("asked to.\ngo on")
    );
}

#[test]
fn a_restart_never_delivers_a_queued_team_request() {
    let world = World::with_settings("[limits]\nmax_concurrent_calls = 1");
    world.team(&["A", "B"]);
    world.ok(&["team", "run", "T", "go", "--mode", "parallel"]);
    let _a = world.model.next();
    world.kill_owner();
    let unresolved = json!([{"state": "cancelled"}, {"state": "uncertain"}]);
    assert_has(
        &world.settled_team(),
        json!({"activeCount": 0, "unresolved": unresolved, "run": {"state": "paused", "cause": "restart"}}),
    );
    world.ok(&["agent", "resume", "B", "something else"]);
    assert_eq!(world.model.reply(say("done")).transcript(), "something else");
}

#[test]
fn killing_a_discussion_keeps_each_published_answer_once_and_restarts_no_call() {
    let world = World::new();
    let discussion =
        world.spawn(&["--json", "discuss", "T", "--member", "A=a", "--member", "B=b", "--mode", "parallel"]);
    world.model.next_where(|request| request.member() == "A").answer(say("a1"));
    let b = world.model.next();
    world.ok(&["agent", "wait", "A"]);
    discussion.signal(Signal::KILL);
    b.expect_abandoned();
    world.await_no_owner();

    for _ in 0..2 {
        assert_has(
            &world.settled_team(),
            json!({"unresolved": [{"state": "uncertain"}], "run": {"state": "paused", "published": 1}}),
        );
        assert_eq!(each(&world.ok(&["team", "read", "T"])["messages"], "/text"), ["a1"]);
    }
    assert_eq!(each(&world.ok(&["agent", "list"])["agents"], "/cycle/state"), ["completed", "interrupted"]);
    assert_eq!(world.model.seen().len(), 2);
    world.ok(&["agent", "resume", "B", "where were we?"]);
    assert_has(&world.ok(&["team", "status", "T"]), json!({"unresolved": [{"state": "interrupted"}]}));
}

#[test]
fn a_kill_at_any_point_of_a_busy_run_leaves_answers_and_cycles_in_step() {
    for requests_before_kill in [1, 7, 19, 33] {
        let world = World::new();
        world.model.rule(|request| (!request.last().contains("round 10 of")).then(|| say(&request.member())));
        world.team(&["A", "B", "C", "D", "E"]);
        world.ok(&["team", "run", "T", "go", "--mode", "parallel", "--rounds", "10", "--max-concurrent", "3"]);
        until("the run is far enough", || (world.model.seen().len() >= requests_before_kill).then_some(()));
        world.kill_owner();

        let messages = world.ok(&["team", "read", "T"])["messages"].take();
        let mut published = each(&messages, "/source/cycleId");
        let cycles = ["A", "B", "C", "D", "E"].map(|name| world.ok(&["agent", "read", name])["cycles"].take());
        let completed =
            cycles.iter().flat_map(|cycles| cycles.as_array().unwrap()).filter(|cycle| cycle["state"] == "completed");
        let mut completed: Vec<_> = completed.map(|cycle| cycle["cycleId"].clone()).collect();
        published.sort_by_key(Value::to_string);
        completed.sort_by_key(Value::to_string);
        assert_eq!(published, completed);
        let team = world.settled_team();
        assert_eq!(team["run"]["scheduled"], published.len() + each(&team["unresolved"], "").len());
    }
}

#[test]
fn a_lost_or_unreadable_conversation_refuses_resume_and_leaves_status_working() {
    for damage in ["DELETE FROM entries", "UPDATE entries SET value = x'7b'"] {
        let world = World::new();
        world.start("A", "task");
        world.model.reply(say("done"));
        world.settled("A");
        world.ok(&["stop"]);
        world.store().execute(&format!("{damage} WHERE key LIKE 'record/%'"), []).unwrap();

        assert_has(&world.ok(&["agent", "status", "A"]), json!({"state": "stopped", "cycle": {"state": "completed"}}));
        assert_contains(&world.refused(&["agent", "resume", "A", "again"], "STORE_DAMAGED"), "record/");
        assert_has(&world.ok(&["status"]), json!({"agents": [{"state": "stopped"}]}));
        assert_eq!(world.model.seen().len(), 1);
    }
}

#[test]
fn a_cut_stream_shows_as_retrying_and_is_never_an_answer() {
    let world = World::new();
    world.start("A", "task");
    let first = world.model.reply(say("half").finish(None));
    let second = world.model.next();
    assert_contains(text(&world.ok(&["agent", "status", "A"])["activity"]), "retrying");
    assert_eq!(second.request.body, first.body);
    second.answer(say("whole"));
    assert_has(
        &world.settled("A"),
        json!({"report": "whole", "cycle": {"usage": {"modelCalls": 2, "unmeteredCalls": 1}}}),
    );

    world.model.rule(|_| Some(say("never whole").finish(None)));
    world.ok(&["agent", "send", "A", "again"]);
    assert_has(
        &world.settled("A"),
        json!({"report": "never whole", "cycle": {"state": "failed", "usage": {"modelCalls": 5}}}),
    );
}

#[test]
fn keep_alive_comments_do_not_hold_a_dead_call_open() {
    let world = World::with_settings("idle_timeout_seconds = 1");
    world.start("A", "task");
    let dead = world.model.next();
    world.model.rule(|_| Some(say("done")));
    dead.keep_alive_until_abandoned();
    assert_has(&world.settled("A"), json!({"report": "done", "cycle": {"state": "completed"}}));
}

#[test]
fn a_rate_limit_rests_the_whole_provider_and_then_all_finish() {
    let world = World::new();
    world.start("A", "task");
    let limited_at = std::time::Instant::now();
    world.model.reply(Answer::Status {
        code: 429,
        headers: "retry-after: 2\r\n",
        body: json!({"error": {"message": "slow down"}}),
    });
    until("A backs off", || text(&world.ok(&["agent", "status", "A"])["activity"]).contains("retrying").then_some(()));
    world.start("B", "other task");
    world.model.next_where(|request| request.last() == "other task").answer(say("b"));
    assert!(limited_at.elapsed().as_secs() >= 2);
    world.model.reply(say("a"));
    world.ok(&["agent", "wait", "A"]);
    world.ok(&["agent", "wait", "B"]);
}

#[test]
fn a_dead_endpoint_or_a_rejected_key_fails_the_cycle_and_names_the_cause() {
    let (address, _reservation) = reserve_port();
    let world = World::with_settings(&format!("[providers.dead]\napi = 'openai-chat'\nbase_url = 'http://{address}'"));
    world.ok(&["--model", "dead/m", "agent", "start", "task", "--name", "A"]);
    assert_contains(text(&world.settled("A")["cycle"]["error"]), &address.port().to_string());

    world.start("B", "task");
    world.model.reply(Answer::error(401, &format!("bad key {}", World::KEY)));
    assert_contains(text(&world.settled("B")["cycle"]["error"]), "bad key ***");
    assert_eq!((world.stored_copies(World::KEY), world.model.seen().len()), (0, 1));
}

#[test]
fn broken_tool_calls_go_back_as_errors_and_are_replayed_as_valid_json() {
    let world = World::new();
    world.start("A", "task");
    world.model.reply(
        say("")
            .and_raw_call("ask_user", "{\"question\": \"cut o")
            .and_raw_call("ask_user", "")
            .and_raw_call("nope", "[1]"),
    );
    let second = world.model.reply(call("ask_user", json!({"question": 5})));
    assert_eq!(each(&second.messages()[2]["tool_calls"], "/function/arguments"), ["{}", "{}", "{}"]);
    let third = world.model.reply(say("done"));
    for (result, expected) in
        third.tool_results().iter().zip(["not valid JSON", "question is missing", "one JSON object", "got 5"])
    {
        assert_contains(result, expected);
    }
    let mut ids: Vec<_> = third.messages().iter().filter_map(|message| message["tool_call_id"].as_str()).collect();
    ids.sort_unstable();
    ids.dedup();
    assert_eq!(ids.len(), 4);
    assert_has(
        &world.settled("A")["cycle"],
        json!({"state": "completed", "counts": {"toolCalls": 4, "toolFailures": 4}}),
    );
}
