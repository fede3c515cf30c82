//! History: when summaries are written, and what they cost.

use crate::history::*;
use crate::support::*;

fn is_summary(request: &Request) -> bool {
    request.system().starts_with("You write summaries")
}

fn summary_calls(world: &World) -> usize {
    world.model.seen().iter().filter(|request| is_summary(request)).count()
}

/// Agents are answered at once, and summaries are held.
fn holding_summaries() -> World {
    let world = World::new();
    world.model.rule(|request| (!is_summary(request)).then(|| say("answer")));
    world
}

fn state(world: &World) -> Value {
    world.ok(&["status"])["history"].clone()
}

/// Four exchanges in the main session, in an owner that a specialist keeps up.
fn fill_a_group(world: &World) {
    (0..3).for_each(|turn| drop(world.ok(&["ask", &format!("question {turn}")])));
    world.ok(&["agent", "start", "--name", "idle"]);
    world.ok(&["ask", "question 3"]);
}

fn with_imported(turns: usize) -> World {
    let world = World::new();
    let mut log = PiLog::new("s");
    log.turns(None, "t", turns);
    log.import(&world);
    world
}

#[test]
fn headless_commands_and_queries_call_for_no_summary() {
    let world = holding_summaries();
    (0..5).for_each(|_| drop(world.ok(&["ask", "question"])));
    world.ok(&["discuss", "topic", "--member", "A=a", "--rounds", "4"]);
    assert_has(&state(&world), json!({"loaded": false, "pending": null}));
    assert_eq!(total(&world, "answer"), 9);
    world.await_no_owner();
    assert_has(&state(&world), json!({"loaded": true, "organizing": false, "pending": 2, "usage": {"modelCalls": 0}}));
    assert_eq!(summary_calls(&world), 0);
}

#[test]
fn an_idle_owner_summarises_its_own_sessions_and_counts_the_cost() {
    let world = holding_summaries();
    let mut log = PiLog::new("imported");
    log.turns(None, "t", 4);
    log.import(&world);
    fill_a_group(&world);
    let held = world.model.next();
    assert_eq!(held.request.last().matches("用户：\nquestion").count(), 4);
    assert!(held.request.tool_names().is_empty());
    assert_has(&state(&world), json!({"organizing": true, "pending": 1}));
    held.answer(say("the gist"));
    until("the summary is stored", || (total(&world, "the gist") == 1).then_some(()));
    assert_has(
        &state(&world),
        json!({"organizing": false, "pending": 0, "usage": {"modelCalls": 1, "totalTokens": 110}}),
    );
    assert_eq!((summary_calls(&world), total(&world, "You write summaries")), (1, 0));
}

#[test]
fn a_person_cancels_a_summary_and_none_keeps_the_owner_up() {
    let world = holding_summaries();
    fill_a_group(&world);
    let held = world.model.next();
    world.ok(&["ask", "another"]);
    held.expect_abandoned();
    let again = world.model.next();
    world.ok(&["agent", "stop", "idle"]);
    again.expect_abandoned();
    world.await_no_owner();
    assert_has(&state(&world), json!({"pending": 1, "warnings": [], "usage": {"modelCalls": 2, "unmeteredCalls": 2}}));
}

#[test]
fn a_chat_gets_summaries_until_the_person_leaves() {
    let world = holding_summaries();
    let _owner = world.spawn(&["serve"]);
    until("the owner is up", || world.owner());
    for _ in 0..4 {
        let request = world.ok(&["session", "send", "question"]);
        world.ok(&["session", "wait", text(&request["requestId"])]);
    }
    let held = world.model.next();
    world.ok(&["session", "leave"]);
    held.expect_abandoned();
}

#[test]
fn summaries_wait_until_no_agent_works() {
    let world = World::new();
    world.model.rule(|request| request.is_coordinator().then(|| say("answer")));
    world.start("busy", "long task");
    let task = world.model.next();
    fill_a_group(&world);
    assert_has(&state(&world), json!({"organizing": false}));
    assert_eq!(summary_calls(&world), 0);
    task.answer(say("done"));
    assert!(is_summary(&world.model.next().request));
}

#[test]
fn a_request_summarises_the_lowest_level_first_within_its_budget() {
    let world = with_imported(16);
    world.model.rule(|request| Some(say(if request.last().contains("ask t") { "low gist" } else { "high gist" })));
    let first = world.pbot(&["--json", "history", "summarize", "--calls", "3"]).exited(1).json();
    assert_has(&first, json!({"written": 3, "pending": 2, "error": "the budget of 3 model calls is spent"}));
    assert_has(
        &world.ok(&["history", "summarize", "s"]),
        json!({"written": 2, "pending": 0, "usage": {"totalTokens": 220}}),
    );
    assert_eq!((total(&world, "low gist"), total(&world, "high gist"), summary_calls(&world)), (4, 1, 5));
    assert_eq!(world.ok(&["history", "import", "log.jsonl"])["added"], 0);
    assert_eq!(total(&world, "gist"), 5);

    let exchange = search(&world, "ask t5")["matches"][0]["id"].clone();
    assert_eq!(world.ok(&["history", "forget", text(&exchange)])["summaries"], 2);
    assert_eq!(world.ok(&["history", "summarize"])["written"], 2);
    assert!(world.model.seen()[5..].iter().all(|request| !request.last().contains("ask t5")));
}

#[test]
fn a_failed_summary_stays_pending_and_its_warning_outlives_a_refresh() {
    let world = with_imported(4);
    for (answer, why) in [(Answer::error(401, "bad key"), "bad key"), (say("cut").finish(Some("length")), "cut off")] {
        world.model.rule(move |_| Some(answer.clone()));
        assert_has(
            &world.pbot(&["--json", "history", "summarize"]).exited(1).json(),
            json!({"written": 0, "pending": 1}),
        );
        world.ok(&["history", "import", "log.jsonl"]);
        assert_contains(text(&search(&world, "")["warnings"][0]), why);
    }
    world.model.rule(|_| Some(say("gist")));
    world.ok(&["history", "summarize"]);
    assert_has(&search(&world, "gist"), json!({"total": 1, "warnings": []}));
}

#[test]
fn a_summary_of_exchanges_that_have_since_changed_is_dropped() {
    let world = with_imported(4);
    let summarizing = world.spawn(&["history", "summarize"]);
    let late = world.model.next();
    world.write("log.jsonl", std::fs::read_to_string(world.root.join("log.jsonl")).unwrap().replace("t2", "newer"));
    world.ok(&["history", "import", "log.jsonl"]);
    late.answer(say("stale gist"));
    assert_contains(&world.model.reply(say("fresh gist")).last(), "answer newer");
    summarizing.finish().exited(0);
    assert_eq!((total(&world, "stale gist"), total(&world, "fresh gist")), (0, 1));
}

#[test]
fn long_input_is_summarised_in_parts_that_fit_and_must_shrink() {
    let world = World::with_settings("context_window = 4000");
    let mut log = PiLog::new("s");
    (0..4).fold(None, |last: Option<String>, _| Some(log.turn(last.as_deref(), "q", &"字".repeat(1200), "stop")));
    log.import(&world);
    world.model.rule(|request| Some(say(&request.last())));
    assert_contains(&world.pbot(&["history", "summarize"]).exited(1).stdout, "no shorter");
    world.model.rule(|request| Some(say(if request.last().contains('字') { "part" } else { "whole" })));
    assert_has(&world.ok(&["history", "summarize"]), json!({"written": 1, "usage": {"modelCalls": 4}}));
    assert!(world.model.seen().iter().all(|request| request.last().chars().count() <= 2000));
    assert_eq!((total(&world, "whole"), total(&world, "part")), (1, 0));
}

#[test]
fn a_hosts_session_is_summarised_after_its_turn_but_not_by_a_later_owner() {
    let world = with_imported(4);
    let inbox = |session, action| drop(world.ok(&["--session", session, "inbox", action]));
    world.ok(&["agent", "start", "--name", "idle"]);
    inbox("s", "answered");
    let summary = world.model.next_where(is_summary);
    inbox("another", "closed");
    assert_eq!(state(&world)["organizing"], true);
    world.kill_owner();
    drop(summary);
    world.ok(&["agent", "start", "--name", "later"]);
    assert_has(&state(&world), json!({"organizing": false, "warnings": []}));
    assert_eq!(summary_calls(&world), 1);
}
