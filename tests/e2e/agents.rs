//! Specialists: their life cycle, cycles and reports.

use crate::support::*;

#[test]
fn a_specialist_started_without_a_task_calls_no_model_and_has_no_cycle() {
    let world = World::new();
    let started = world.call("agent", json!({"action": "start"}));
    let id = text(&started["agentId"]);
    assert_has(&started, json!({"state": "idle", "name": id[..8], "requestId": null, "cycle": null, "owned": true}));
    assert_has(&world.ok(&["agent", "stop", id]), json!({"state": "stopped", "cycle": null}));
    assert_has(
        &world.ok(&["agent", "read", id]),
        json!({"report": "", "cycles": [], "totalLength": 0, "nextOffset": null}),
    );
    assert!(world.model.seen().is_empty());
    world.await_no_owner();
}

#[test]
fn a_task_is_accepted_at_once_and_reported_with_its_usage() {
    let world = World::new();
    let started =
        world.call("agent", json!({"action": "start", "name": "A", "message": "one", "prompts": ["two", "three"]}));
    assert_has(&started, json!({"state": "starting", "messageStatus": "queued"}));
    let held = world.model.next();
    assert_eq!(held.request.last(), "one\n\ntwo\n\nthree");
    assert_eq!(held.request.authorization, Some(format!("Bearer {}", World::KEY)));
    assert_has(&world.ok(&["agent", "status", "A"]), json!({"state": "busy", "cycle": {"state": "running"}}));
    assert_has(
        &world.pbot(&["--json", "agent", "wait", "A", "--timeout-seconds", "1"]).exited(1).json(),
        json!({"state": "busy"}),
    );
    held.answer(say("done"));
    world.ok(&["agent", "wait", "A"]);
    let usage = json!({"uncachedInputTokens": 60, "cacheReadTokens": 40, "cacheWriteTokens": 0, "outputTokens": 10, "totalTokens": 110});
    let cycle = json!({"state": "completed", "source": "parent", "requestIds": [started["requestId"]], "usage": usage});
    assert_has(&world.ok(&["agent", "read", "A"]), json!({"state": "idle", "report": "done", "cycle": cycle}));
    assert_eq!(world.stored_copies(World::KEY), 0);
}

#[test]
fn usage_that_the_provider_did_not_report_is_unknown() {
    let world = World::new();
    world.start("A", "task");
    world.model.reply(say("done").usage(None));
    let usage = json!({"totalTokens": null, "outputTokens": null, "modelCalls": 1, "unmeteredCalls": 1});
    assert_has(&world.settled("A"), json!({"cycle": {"usage": usage}}));
    assert_contains(&world.pbot(&["agent", "status", "A"]).stdout, "tokens unknown");
}

#[test]
fn another_session_cannot_see_a_specialist() {
    let world = World::new();
    let id = world.ok(&["agent", "start"])["agentId"].take();
    world.refused(&["--session", "other", "agent", "read", text(&id)], "NOT_FOUND");
    world.refused(&["--session", "other", "records", text(&id)], "NOT_FOUND");
    assert_eq!(world.ok(&["--session", "other", "agent", "list"]), json!({"agents": []}));
}

#[test]
fn a_provider_that_does_not_exist_fails_the_cycle_with_an_empty_report() {
    let world = World::new();
    world.ok(&["agent", "start", "task", "--name", "A", "--provider", "nowhere", "--model", "m"]);
    let read = world.settled("A");
    assert_has(&read, json!({"state": "idle", "report": "", "cycle": {"state": "failed", "cause": "modelFailed"}}));
    assert_contains(text(&read["cycle"]["error"]), "nowhere");
    assert_contains(
        &world.refused(&["agent", "start", "--provider", "nowhere", "--model", "m"], "MODEL_UNAVAILABLE"),
        "local",
    );
}

#[test]
fn a_cycle_with_text_fails_if_an_input_never_reached_the_model() {
    let world = World::new();
    world.start("A", "task");
    let first = world.model.next();
    world.ok(&["agent", "send", "A", "and this"]);
    first.answer(say("half of it"));
    assert_eq!(world.model.reply(Answer::error(400, "no")).last(), "and this");
    assert_has(&world.settled("A"), json!({"report": "half of it", "cycles": [{"state": "failed"}]}));
}

#[test]
fn a_steer_reaches_the_next_request_after_the_tool_results_and_a_follow_up_waits() {
    let world = World::new();
    let first = world.start("A", "task")["requestId"].take();
    world.model.reply(call("no_such_tool", json!({"step": 1})));
    let second_step = world.model.next();
    world.ok(&["agent", "send", "A", "later", "--delivery", "followUp"]);
    let steer = world.ok(&["agent", "send", "A", "turn left"])["requestId"].take();
    second_step.answer(call("no_such_tool", json!({"step": 2})));
    let third = world.model.reply(say("turned"));
    assert_eq!(
        each(&third.body["messages"], "/role"),
        ["system", "user", "assistant", "tool", "assistant", "tool", "user"]
    );
    assert_eq!(third.last(), "turn left");
    assert_eq!(world.model.reply(say("later done")).last(), "later");
    let cycles = each(&world.settled("A")["cycles"], "/cycleId");
    let steered = world.ok(&["agent", "read", "A", "--cycle-id", text(&cycles[0])]);
    assert_has(&steered, json!({"report": "turned", "cycles": [{}, {}], "cycle": {"requestIds": [first, steer]}}));
}

#[test]
fn an_old_report_stays_the_same_and_a_stopped_specialist_takes_no_input() {
    let world = World::new();
    world.model.rule(|request| Some(say(&format!("re: {}", request.last()))));
    world.start("A", "first");
    let old = world.settled("A")["cycle"].take();
    world.ok(&["agent", "send", "A", "second"]);
    assert_eq!(world.settled("A")["report"], "re: second");
    world.refused(&["agent", "resume", "A", "again"], "CONFLICT");
    world.ok(&["agent", "stop", "A"]);

    assert_has(
        &world.ok(&["agent", "read", "A", "--cycle-id", text(&old["cycleId"])]),
        json!({"report": "re: first", "cycle": old}),
    );
    assert_contains(&world.refused(&["agent", "send", "A", "more"], "CONFLICT"), "resume");
    world.refused(&["chat", "A", "hello"], "CONFLICT");
    assert_contains(&world.refused(&["agent", "send", "nobody", "more"], "NOT_FOUND"), "there are A");
    assert_has(&world.ok(&["agent", "rename", "A", "B"]), json!({"name": "B", "state": "stopped"}));
    assert_has(&world.ok(&["agent", "stop", "B"]), json!({"state": "stopped"}));

    world.ok(&["agent", "resume", "B", "third"]);
    assert_eq!(world.settled("B")["report"], "re: third");
    assert_eq!(world.model.seen()[2].transcript(), "first\nre: first\nsecond\nre: second\nthird");
}

#[test]
fn stop_abandons_the_request_and_cancels_queued_input() {
    let world = World::new();
    world.start("A", "task");
    let held = world.model.next();
    let queued = world.ok(&["agent", "send", "A", "next", "--delivery", "followUp"])["requestId"].take();
    world.ok(&["agent", "stop", "A"]);
    held.expect_abandoned();
    let cycles = json!([{"state": "cancelled"}, {"state": "cancelled", "cycleId": queued}]);
    assert_has(&world.ok(&["agent", "read", "A"]), json!({"state": "stopped", "cycles": cycles}));
    world.pbot(&["agent", "wait", "A"]).exited(1);
    assert_eq!(world.model.seen().len(), 1);
}

#[test]
fn a_step_cap_a_length_stop_and_an_empty_answer_are_three_named_failures() {
    let world = World::with_settings("[limits]\nmax_steps = 3");
    world.model.rule(|request| {
        let reasoning = vec![json!({"reasoning_content": "hmm"})];
        Some(match (request.messages()[1]["content"].as_str()?, request.tool_results().len()) {
            (_, 0) => say("so far").and_call("no_such_tool", json!({})),
            ("capped", step) => call("no_such_tool", json!({"step": step})),
            ("cut", _) => Answer::Stream { deltas: reasoning, finish: Some("length"), usage: None },
            _ => say(" \n"),
        })
    });
    for (name, cause) in [("capped", "stepLimit"), ("cut", "truncated"), ("blank", "emptyAnswer")] {
        world.start(name, name);
        assert_has(
            &world.settled(name),
            json!({"state": "idle", "report": "so far", "cycle": {"state": "failed", "cause": cause}}),
        );
        world.pbot(&["agent", "wait", name]).exited(1);
    }
}

#[test]
fn reports_page_by_utf16_units_and_earlier_text_stays_readable() {
    let world = World::new();
    let long = "死锁 a😀".repeat(9000);
    world.start("A", "task");
    world.model.reply(say(&long).and_call("no_such_tool", json!({})));
    world.model.reply(say("see above"));
    assert_has(&world.settled("A"), json!({"report": "see above", "earlierLength": 54_000}));
    let (mut joined, mut offset) = (String::new(), json!(0));
    while !offset.is_null() {
        let mut page = world
            .call("agent", json!({"action": "read", "agentId": "A", "part": "all", "offset": offset, "limit": 15_995}));
        joined.push_str(text(&page["report"]));
        offset = page["nextOffset"].take();
    }
    assert_eq!(joined, format!("{long}\n\nsee above"));
    assert_has(&world.ok(&["agent", "read", "A", "--offset", "9"]), json!({"report": "", "nextOffset": null}));
    assert_contains(&world.refused(&["agent", "read", "A", "--offset", "10"], "INVALID_INPUT"), "from 0 to 9");
    world.refused(&["agent", "read", "A", "--cycle-id", "unknown"], "NOT_FOUND");
    assert_eq!(world.model.seen().len(), 2);
}

#[test]
fn stopped_specialists_free_their_places_and_the_cap_lists_idle_ones() {
    let world = World::new();
    world
        .model
        .rule(|request| Some(if request.last().ends_with('0') { Answer::error(400, "no") } else { say("done") }));
    for number in 0..49 {
        world.ok(&["agent", "start", "--name", &format!("idle{number}")]);
    }
    for number in 0..200 {
        let id = world.start("once", &format!("task {number}"))["agentId"].take();
        world.pbot(&["agent", "wait", text(&id)]).exited(i32::from(number % 10 == 0));
        world.ok(&["agent", "stop", "once"]);
    }
    world.ok(&["agent", "start"]);
    assert_contains(&world.refused(&["agent", "start"], "LIMIT_REACHED"), "idle48 (");
    assert_contains(&world.refused(&["agent", "status", "once"], "AMBIGUOUS"), "and 190 more");
    let stopped = world.ok(&["agent", "list"])["agents"][60]["agentId"].take();
    world.refused(&["agent", "resume", &text(&stopped)[..8], "again"], "LIMIT_REACHED");
    world.ok(&["--session", "other", "agent", "start"]);
}

#[test]
fn work_that_was_already_queued_does_not_hide_a_failure() {
    let world = World::new();
    world.start("A", "first");
    let first = world.model.next();
    world.ok(&["agent", "send", "A", "second", "--delivery", "followUp"]);
    first.answer(Answer::error(400, "broken"));
    world.model.reply(say("fine"));
    let waited = world.pbot(&["--json", "agent", "wait", "A"]).exited(1).json();
    assert!(waited["cycle"]["state"] == "completed" && text(&waited["error"]).contains("broken"));
    world.ok(&["agent", "send", "A", "first again"]);
    world.model.reply(say("fine"));
    world.ok(&["agent", "wait", "A"]);
}

#[test]
fn queued_work_waits_behind_a_question_for_as_long_as_it_takes() {
    let world = World::new();
    world.start("A", "first");
    world.model.reply(call("ask_user", json!({"question": "Which?"})));
    until("A asks", || world.ok(&["approval", "list"])["approvals"].get(0).cloned());
    world.ok(&["agent", "send", "A", "second", "--delivery", "followUp"]);
    world.model.rule(|_| Some(say("done")));
    world.ok(&["approval", "approve", "A"]);
    assert_eq!(each(&world.settled("A")["cycles"], "/state"), ["completed", "completed"]);
}

#[test]
fn a_configured_key_in_a_persons_words_is_masked() {
    let world = World::new();
    world.start("A", &format!("KEY={}", World::KEY));
    assert!(world.model.reply(say("done")).last().starts_with("KEY=****"));
    assert_eq!(world.stored_copies(World::KEY), 0);
}

#[test]
fn lists_keep_every_live_specialist_and_its_team_but_only_the_newest_of_the_rest() {
    let world = World::new();
    world.team(&["Old"]);
    for number in 0..62 {
        let id = world.ok(&["agent", "start"])["agentId"].take();
        if number < 4 {
            let members = [json!({"agentId": id, "role": "r"})];
            let team = json!({"action": "create", "name": format!("t{number}"), "brief": "b", "members": members});
            world.ok(&["team", "close", text(&world.call("team", team)["teamId"])]);
        }
        world.ok(&["agent", "stop", text(&id)]);
    }
    let sizes = |status: Value| ["agents", "teams"].map(|list| status[list].as_array().unwrap().len());
    let status = world.ok(&["status"]);
    assert_has(&status, json!({"earlierAgents": 2, "earlierTeams": 1}));
    assert_eq!((text(&status["agents"][0]["name"]), &status["teams"][0]["closed"]), ("Old", &json!(false)));
    assert_eq!((sizes(status), sizes(world.ok(&["status", "--all"]))), ([61, 4], [63, 5]));
    assert_contains(&world.pbot(&["agent", "list"]).stdout, "2 stopped earlier");
    assert_eq!(world.ok(&["agent", "list", "--all"])["agents"].as_array().unwrap().len(), 63);
}

#[test]
fn switch_reads_a_models_name_as_start_does() {
    let world = World::new();
    world.ok(&["agent", "start", "--name", "A"]);
    let switched = world.call("agent", json!({"action": "switch", "agentId": "A", "model": "maker/x"}));
    assert_has(&switched, json!({"provider": "local", "model": "maker/x"}));
    assert_has(&world.ok(&["agent", "switch", "A", "--model", "local/maker/y"]), json!({"model": "maker/y"}));
}
