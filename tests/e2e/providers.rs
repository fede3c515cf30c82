//! What providers demand of a whole conversation, and what the engine does when they fail.

use crate::support::*;

fn thinking(answer: Answer) -> Answer {
    let Answer::Stream { mut deltas, finish, usage } = answer else { return answer };
    deltas.insert(0, json!({"reasoning_content": "<thought>"}));
    Answer::Stream { deltas, finish, usage }
}

/// Each call is answered by the messages right after it, and nothing else is a result.
#[track_caller]
fn assert_calls_are_paired(request: &Request) {
    let mut open = Vec::new();
    for message in request.messages() {
        if message["role"] == "tool" {
            assert!(!open.is_empty() && open.remove(0) == message["tool_call_id"], "{:#}", request.body);
        } else {
            assert!(open.is_empty(), "{:#}", request.body);
            open = message.get("tool_calls").map(|calls| each(calls, "/id")).unwrap_or_default();
        }
    }
    assert!(open.is_empty(), "{:#}", request.body);
}

#[test]
fn an_address_variable_and_a_model_name_need_no_settings_and_reach_a_running_owner() {
    let world = World::new();
    std::fs::remove_file(world.settings_file()).unwrap();
    for (name, key) in [("A", None), ("B", Some(World::KEY))] {
        let server = ModelServer::start();
        let mut start = world.command(&["--model", "openai/org/m", "agent", "start", "task", "--name", name]);
        start.env("OPENAI_BASE_URL", format!("http://127.0.0.1:{}/v1", server.port));
        start.envs(key.map(|key| ("OPENAI_API_KEY", key)));
        World::launch(start).finish().exited(0);
        let held = server.next();
        assert_eq!(held.request.body["model"], "org/m");
        assert_eq!(held.request.authorization, key.map(|key| format!("Bearer {key}")));
        held.answer(say("done"));
        assert_has(&world.settled(name), json!({"report": "done", "cycle": {"state": "completed"}}));
    }
}

#[test]
fn a_call_that_was_lost_cut_or_sent_as_text_is_asked_for_again_and_never_published() {
    let world = World::new();
    world.start("A", "task");
    let first = world.model.reply(say("<｜DSML｜invoke name=\"read\">"));
    assert_eq!(world.model.reply(say("I will look.").finish(Some("tool_calls"))).body, first.body);
    assert_eq!(world.model.reply(call("no_such_tool", json!({})).finish(None)).body, first.body);
    assert_eq!(world.model.reply(say("whole")).body, first.body);
    assert_has(
        &world.settled("A"),
        json!({"report": "whole", "cycle": {"state": "completed", "counts": {"toolCalls": 0}}}),
    );
}

#[test]
fn a_failure_is_retried_only_as_often_as_can_help() {
    let world = World::new();
    let error = |code, message| Answer::Status { code, headers: "retry-after: 0\r\n", body: json!({"error": message}) };
    for (name, answer, calls, cause) in [
        ("template", error(500, "System message must be at the beginning."), 5, "modelFailed"),
        ("overloaded", error(529, "overloaded_error"), 8, "modelFailed"),
        ("quota", error(429, "insufficient_quota"), 1, "modelFailed"),
        ("credit", error(402, "no credit"), 1, "modelFailed"),
        ("invalid", error(400, "no such model"), 1, "modelFailed"),
        ("filtered", say("half").finish(Some("content_filter")), 1, "refused"),
    ] {
        let before = world.model.seen().len();
        world.model.rule(move |_| Some(answer.clone()));
        world.start(name, "task");
        assert_has(&world.settled(name)["cycle"], json!({"state": "failed", "cause": cause}));
        assert_eq!(world.model.seen().len() - before, calls, "{name}");
    }
}

#[test]
fn a_call_in_a_reply_that_hit_the_limit_is_not_run_but_has_a_result() {
    let world = World::new();
    world.start("A", "task");
    world.model.reply(call("ask_user", json!({"question": "Which?"})).finish(Some("length")));
    assert_has(&world.settled("A")["cycle"], json!({"cause": "truncated"}));
    world.ok(&["agent", "send", "A", "again"]);
    let next = world.model.reply(say("done"));
    assert_calls_are_paired(&next);
    assert_contains(&next.tool_results()[0], "Not run");
}

#[test]
fn compaction_keeps_calls_with_their_results_and_drops_the_reasoning_from_before_it() {
    let world = World::with_settings("context_window = 12000");
    let steps = std::sync::atomic::AtomicUsize::new(0);
    world.model.rule(move |request| {
        if request.is_compaction() {
            return Some(say("summary"));
        }
        let step = steps.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        let work =
            say(&"filler ".repeat(400)).and_call("one", json!({"step": step})).and_call("two", json!({"step": step}));
        Some(if step < 20 { thinking(work) } else { say("done") })
    });
    world.start("A", "task");
    assert_has(&world.settled("A"), json!({"report": "done"}));
    let requests = world.model.seen();
    requests.iter().for_each(assert_calls_are_paired);
    let at = requests.iter().position(Request::is_compaction).expect("the conversation was compacted");
    let has_thought = |request: &Request| request.body.to_string().contains("<thought>");
    assert_eq!([at - 1, at + 1, at + 2].map(|at| has_thought(&requests[at])), [true, false, true]);
    assert!(!requests[at + 1].tool_results().is_empty());
}

#[test]
fn every_tool_has_a_schema_that_all_providers_take() {
    fn check(schema: &Value) {
        for keyword in ["oneOf", "anyOf", "allOf", "$schema", "$ref", "additionalProperties", "propertyNames", "const"]
        {
            assert!(schema.get(keyword).is_none(), "{schema:#}");
        }
        assert_eq!(schema["type"] == "array", schema.get("items").is_some(), "{schema:#}");
        let properties = schema["properties"].as_object().into_iter().flat_map(|fields| fields.values());
        properties.chain(schema.get("items")).for_each(check);
    }
    let world = World::new();
    world.model.rule(|_| Some(say("done")));
    world.ok(&["ask", "question"]);
    world.start("A", "task");
    world.settled("A");
    for request in world.model.seen() {
        for schema in each(&request.body["tools"], "/function/parameters") {
            assert_eq!(schema["type"], "object");
            check(&schema);
        }
    }
}
