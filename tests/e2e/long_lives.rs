//! Agents that run for long: budgets, repetition, compaction and stable requests.

use crate::support::*;
use std::sync::atomic::{AtomicUsize, Ordering};

fn estimated_tokens(request: &Request) -> usize {
    request.body.to_string().len() / 4
}

#[test]
fn a_call_budget_is_shared_by_everything_that_a_request_starts() {
    let world = World::new();
    world.model.rule(|request| {
        let start = json!({"action": "start", "message": format!("task {}", request.messages().len())});
        Some(if request.is_coordinator() {
            call("pbot_agent", start.clone()).and_call("pbot_agent", start)
        } else {
            say("done")
        })
    });
    let result = world.pbot(&["--json", "--max-calls", "9", "ask", "delegate for ever"]).exited(1).json();
    assert_has(&result, json!({"state": "failed", "cause": "budgetExhausted", "usage": {"modelCalls": 9}}));
    assert_eq!(world.model.seen().len(), 9);
}

#[test]
fn parallel_calls_cannot_jointly_overshoot_a_token_budget() {
    static LEDGER: AtomicUsize = AtomicUsize::new(0);
    let world = World::new();
    world.model.rule(|request| {
        let cap = request.body.get("max_tokens").or(request.body.get("max_completion_tokens"))?.as_u64()? as usize;
        let (input, output) = (estimated_tokens(request), cap.min(9000));
        LEDGER.fetch_add(input + output, Ordering::SeqCst);
        Some(say("answer").usage(Some(json!({"prompt_tokens": input, "completion_tokens": output}))))
    });
    let members = ["A=a", "B=b", "C=c", "D=d", "E=e", "F=f"];
    let discuss = [
        &["--json", "--max-tokens", "40000", "discuss", "q", "--mode", "parallel", "--max-concurrent", "6", "--member"]
            [..],
        &members,
    ];
    let run = world.pbot(&discuss.concat()).exited(1).json()["run"].take();
    assert_contains(text(&run["reason"]), "budget of 40000 tokens");
    assert_eq!(run["usage"]["totalTokens"], LEDGER.load(Ordering::SeqCst));
    assert!((30_000..=40_000).contains(&LEDGER.load(Ordering::SeqCst)));
}

#[test]
fn a_restart_does_not_reset_a_budget() {
    let world = World::new();
    world.ok(&["--max-calls", "2", "agent", "start", "task", "--name", "A"]);
    world.model.reply(call("ask_user", json!({"question": "Go on?"})));
    until("A asks", || world.ok(&["approval", "list"])["approvals"].get(0).cloned());
    world.ok(&["stop"]);
    world.ok(&["approval", "approve", "A"]);
    world.model.reply(call("no_such_tool", json!({})));
    assert_has(&world.settled("A")["cycle"], json!({"cause": "budgetExhausted", "usage": {"modelCalls": 2}}));
}

#[test]
fn repeating_calls_and_results_gets_one_warning_and_then_a_stop() {
    for (period, expected_requests) in [(1, 5), (2, 10)] {
        let world = World::new();
        world
            .model
            .rule(move |request| Some(call("no_such_tool", json!({"n": request.tool_results().len() % period}))));
        world.start("A", "task");
        assert_has(&world.settled("A")["cycle"], json!({"state": "failed", "cause": "repetition"}));
        let requests = world.model.seen();
        assert_eq!(requests.len(), expected_requests);
        assert_eq!(requests.last().unwrap().transcript().matches("same tool calls").count(), 1);
    }
}

#[test]
fn the_same_call_with_changing_results_goes_on() {
    let world = World::new();
    world.team(&["A"]);
    let post = json!({"action": "post", "teamId": "T", "text": "again"});
    world.model.rule(move |request| {
        Some(if request.tool_results().len() < 12 { call("pbot_team_message", post.clone()) } else { say("done") })
    });
    world.ok(&["team", "run", "T", "go", "--mode", "parallel", "--rounds", "1"]);
    assert_eq!(world.ok(&["team", "wait", "T"])["lastSeq"], 13);
}

#[test]
fn each_request_extends_the_last_across_rename_team_stop_resume_and_restart() {
    let world = World::new();
    world.model.rule(|_| {
        Some(Answer::Stream {
            deltas: vec![json!({"reasoning_content": "hm", "content": "ok"})],
            finish: Some("stop"),
            usage: None,
        })
    });
    world.team(&["A"]);
    let steps: [&[&str]; 9] = [
        &["agent", "send", "A", "one"],
        &["team", "run", "T", "two", "--mode", "parallel"],
        &["agent", "rename", "A", "a"],
        &["agent", "send", "A", "three"],
        &["agent", "stop", "A"],
        &["agent", "resume", "A", "four"],
        &["stop"],
        &["agent", "resume", "A", "five"],
        &["team", "run", "T", "six", "--mode", "parallel"],
    ];
    for step in steps {
        world.ok(step);
        world.ok(&["team", "wait", "T"]);
        world.ok(&["agent", "wait", "A"]);
    }
    let requests = world.model.seen();
    assert_eq!(requests.len(), 8);
    for pair in requests.windows(2) {
        assert!(pair[1].messages().starts_with(pair[0].messages()) && pair[1].body["tools"] == pair[0].body["tools"]);
    }
}

#[test]
fn a_large_team_in_a_small_window_never_sends_an_oversize_request() {
    let world = World::with_settings("context_window = 32000");
    world.model.rule(|request| {
        Some(say(&if request.is_compaction() { "summary".into() } else { request.member().repeat(20_000 / 3) }))
    });
    let members: Vec<_> = (10..60).map(|number| format!("m{number}=role")).collect();
    let mut discuss =
        vec!["discuss", "q", "--mode", "parallel", "--rounds", "10", "--max-concurrent", "50", "--member"];
    discuss.extend(members.iter().map(String::as_str));
    let team = world.ok(&discuss);

    let requests = world.model.seen();
    assert_has(
        &team["run"],
        json!({"published": 500, "usage": {"modelCalls": requests.len(), "totalTokens": requests.len() * 110}}),
    );
    assert!(requests.iter().all(|request| estimated_tokens(request) < 32_000));
    assert!(requests.iter().any(Request::is_compaction));
    let last = requests.iter().rfind(|request| !request.is_compaction()).unwrap();
    assert!(last.transcript().contains("remainingFromSeq=") && last.transcript().contains("originals are records"));
    let per_agent: u64 =
        each(&world.ok(&["agent", "list"])["agents"], "/usage/totalTokens").iter().filter_map(Value::as_u64).sum();
    assert_eq!(per_agent, team["run"]["usage"]["totalTokens"]);
}

#[test]
fn after_a_junk_summary_the_task_roster_and_finished_steps_are_still_there() {
    let world = World::new();
    let ask = world.spawn(&["--json", "ask", "<the task>"]);
    let start = |name: &str| json!({"action": "start", "name": name, "message": "<child task>"});
    let coordinator = || world.model.next_where(Request::is_coordinator);
    coordinator().answer(say(&"filler ".repeat(8000)).and_call("pbot_agent", start("Reviewer")));
    coordinator().answer(call("no_such_tool", json!({})));
    coordinator().answer(Answer::error(400, "This model's maximum context length is 9000 tokens"));
    let compacting = world.model.next_where(Request::is_compaction);
    world.model.reply(say("<child report>"));
    world.ok(&["agent", "wait", "Reviewer"]);
    compacting.answer(say("junk"));

    let after = world.model.reply(say("waiting"));
    for expected in ["<the task>", "- Reviewer (", "- pbot_agent {\"action\":\"start\"", "junk"] {
        assert_contains(&after.transcript(), expected);
    }
    assert!(after.is_coordinator() && !after.transcript().contains("filler filler"));
    assert_eq!(world.model.reply(say("done")).transcript().matches("<child report>").count(), 1);
    ask.finish().exited(0);
    assert_contains(&world.ok(&["records", "coordinator", "--offset", "0"]).to_string(), "filler filler");
}

#[test]
fn a_compacted_specialist_keeps_its_role_apart_from_its_current_task() {
    let world = World::with_settings("context_window = 8000");
    world
        .model
        .rule(|request| Some(say(&if request.is_compaction() { String::new() } else { "filler ".repeat(1200) })));
    world.start("A", "<review only>");
    for _ in 0..4 {
        world.settled("A");
        world.ok(&["agent", "send", "A", "<next>"]);
    }
    world.ok(&["agent", "wait", "A"]);
    let last = world.model.seen().pop().unwrap();
    assert_contains(&last.transcript(), "do not do it again\n<review only>");
    assert_eq!(last.last(), "<next>");
}

#[test]
fn input_that_can_never_fit_fails_without_a_call_and_the_agent_lives_on() {
    let world = World::with_settings("context_window = 4000");
    world.model.rule(|_| Some(say("fine")));
    world.start("A", &"x".repeat(20_000));
    assert_has(&world.settled("A")["cycle"], json!({"cause": "contextOverflow", "usage": {"modelCalls": 0}}));
    world.ok(&["agent", "send", "A", "something small"]);
    world.ok(&["agent", "wait", "A"]);
    assert!(world.model.seen().iter().all(|request| estimated_tokens(request) < 4000));
}

#[test]
fn a_steer_brings_its_own_budget() {
    let world = World::new();
    world.start("A", "task");
    let first = world.model.next();
    world.ok(&["--max-calls", "1", "agent", "send", "A", "and this"]);
    world.model.rule(|request| Some(call("no_such_tool", json!({"step": request.messages().len()}))));
    first.answer(say("so far"));
    assert_has(&world.settled("A")["cycle"], json!({"cause": "budgetExhausted", "usage": {"modelCalls": 2}}));
}

#[test]
fn an_outsized_usage_figure_does_not_lock_a_short_conversation() {
    for usage in [
        json!({"prompt_tokens": 3000, "completion_tokens": 200_000}),
        json!({"prompt_tokens": 900_000, "completion_tokens": 1}),
    ] {
        let world = World::new();
        world.model.rule(move |_| Some(say("fine").usage(Some(usage.clone()))));
        for _ in 0..3 {
            world.ok(&["ask", "hello"]);
        }
    }
}
