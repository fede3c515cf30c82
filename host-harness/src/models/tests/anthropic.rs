use super::*;

const API: &str = "anthropic";

pub fn block(index: u32, start: Value, deltas: &[Value]) -> Vec<Value> {
    let mut events = vec![json!({"type": "content_block_start", "index": index, "content_block": start})];
    events.extend(deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})));
    events.push(json!({"type": "content_block_stop", "index": index}));
    events
}

pub fn tool_use(id: &str) -> Value {
    json!({"type": "tool_use", "id": id, "name": "find", "input": {}})
}

pub fn tool_turn() -> Vec<Value> {
    let usage = json!({"input_tokens": 5, "cache_read_input_tokens": 70, "cache_creation_input_tokens": 20, "output_tokens": 1});
    let thinking = json!({"type": "thinking", "thinking": ""});
    [
        vec![json!({"type": "message_start", "message": {"usage": usage}}), json!({"type": "ping"})],
        block(0, thinking.clone(), &[json!({"signature": "S1"})]),
        block(1, json!({"type": "redacted_thinking", "data": "R"}), &[]),
        block(2, json!({"type": "text", "text": ""}), &[json!({"citation": {}}), json!({"text": "Looking."})]),
        block(3, thinking, &[json!({"thinking": "Hm."}), json!({"signature": "S2"})]),
        block(4, tool_use("t1"), &[json!({"partial_json": "{\"q\":"}), json!({"partial_json": "1}"})]),
        block(5, tool_use("t2"), &[json!({"partial_json": ""})]),
        vec![json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 30}})],
        vec![json!({"type": "message_stop"})],
    ]
    .concat()
}

#[tokio::test]
async fn thinking_blocks_go_back_unaltered_and_in_place() {
    let mock = Mock::new(API, [stream(API, &tool_turn())]).await;
    let reply = mock.ask(hello("m")).await.unwrap();
    assert_eq!(reply.tokens, tokens([5, 70, 20, 30]));
    let mut request = after("m", &reply);
    request.messages.push(user([text("Also this.")]));
    let body = mock.body_of(request).await;
    let blocks = json!([
        {"type": "thinking", "thinking": "", "signature": "S1"},
        {"type": "redacted_thinking", "data": "R"},
        {"type": "text", "text": "Looking."},
        {"type": "thinking", "thinking": "Hm.", "signature": "S2"},
        {"type": "tool_use", "id": "t1", "name": "find", "input": {"q": 1}},
        {"type": "tool_use", "id": "t2", "name": "find", "input": {}},
    ]);
    assert_eq!(body["messages"][1], json!({"role": "assistant", "content": blocks}));
    let results = json!([
        {"type": "tool_result", "tool_use_id": "t1", "content": "done", "is_error": false},
        {"type": "tool_result", "tool_use_id": "t2", "content": "done", "is_error": false},
        {"type": "text", "text": "Also this.", "cache_control": {"type": "ephemeral"}},
    ]);
    assert_eq!(body["messages"][2], json!({"role": "user", "content": results}));
    assert_eq!(body["system"], json!([{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}]));
    assert_eq!(
        body["tools"],
        json!([{"name": "web_search", "description": "Searches.", "input_schema": {"type": "object"}}])
    );
    assert_eq!(mock.server.last().path, "/v1/messages");

    let for_another_model = mock.body_of(after("other", &reply)).await;
    assert!(!for_another_model.to_string().contains("thinking"));
}

#[tokio::test]
async fn interleaved_calls_keep_their_own_arguments() {
    let pieces = |value: &str| [json!({"partial_json": "{\"q\":"}), json!({"partial_json": value})];
    let (first, second) = (block(0, tool_use("a"), &pieces("1}")), block(1, tool_use("b"), &pieces("2}")));
    let mut events: Vec<_> = first.into_iter().zip(second).flat_map(<[Value; 2]>::from).collect();
    events.extend(block(2, json!({"type": "tool_use", "id": "c", "name": "find", "input": {"q": 3}}), &[]));
    events.push(stopping(API));
    let calls = [("a", "{\"q\":1}"), ("b", "{\"q\":2}"), ("c", "{\"q\":3}")].map(|(id, input)| call(id, "find", input));
    assert_eq!(outcome(API, stream(API, &events)).await, Ok(finished(calls)));
}

#[tokio::test]
async fn blank_text_is_not_sent() {
    let reply = finished([text(" "), call("a", "find", "{}")]);
    let body = Mock::new(API, [answer(API, "hi")]).await.body_of(after("m", &reply)).await;
    assert_eq!(body["messages"][1]["content"], json!([tool_use("a")]));
}

#[tokio::test]
async fn each_model_gets_only_the_thinking_options_that_it_takes() {
    let mock = Mock::new(API, [answer(API, "hi")]).await;
    let kind = |name: &str| json!({"type": name});
    let budget = |tokens: u32| json!({"type": "enabled", "budget_tokens": tokens});
    for (model, effort, cap, thinking, sent_effort) in [
        ("claude-opus-5-5", "none", None, kind("adaptive"), Some("low")),
        ("claude-haiku-5-5", "none", None, kind("adaptive"), Some("low")),
        ("claude-fable-5-1", "none", None, kind("adaptive"), Some("low")),
        ("claude-sonnet-5-5", "none", None, kind("between_tools"), None),
        ("claude-opus-5", "none", None, kind("disabled"), None),
        ("deepseek-flash", "none", None, kind("disabled"), None),
        ("anthropic/claude-sonnet-5.5", "xhigh", None, kind("adaptive"), Some("xhigh")),
        ("claude-sonnet-4-6", "high", None, kind("adaptive"), Some("high")),
        ("claude-sonnet-4-20250514", "medium", None, budget(8000), None),
        ("claude-haiku-4-5", "high", Some(8000), budget(4000), None),
        ("claude-haiku-4-5", "high", Some(500), Value::Null, None),
    ] {
        let body = mock.body_of(Request { max_output_tokens: cap, ..tuned(model, effort) }).await;
        assert_eq!((&body["thinking"], body["output_config"]["effort"].as_str()), (&thinking, sent_effort), "{model}");
    }
}

#[tokio::test]
async fn the_cap_stays_within_the_models_limit_unless_the_settings_give_another() {
    for (setting, model, asked, sent) in [
        ("", "claude-opus-5-5", None, 128_000),
        ("", "claude-haiku-4-5-20251001", Some(100_000), 64_000),
        ("", "other", None, 32_000),
        ("max_output_tokens = 100000", "other", None, 100_000),
    ] {
        let mock = Mock::with(API, setting, [answer(API, "hi")]).await;
        assert_eq!(mock.body_of(Request { max_output_tokens: asked, ..hello(model) }).await["max_tokens"], sent);
    }
}

#[tokio::test]
async fn only_an_ended_turn_is_finished() {
    let other = |name: &str| Stop::Other(name.into());
    for (reason, stop) in [
        ("max_tokens", Stop::Length),
        ("model_context_window_exceeded", Stop::Length),
        ("refusal", other("refusal")),
        ("pause_turn", other("pause_turn")),
    ] {
        let events = [json!({"type": "message_delta", "delta": {"stop_reason": reason}})];
        assert_eq!(outcome(API, stream(API, &events)).await.unwrap().stop, stop);
    }
}

#[tokio::test]
async fn effort_cap_and_images_are_sent() {
    let mock = Mock::new(API, [answer(API, "hi")]).await;
    let body = mock.body_of(tuned("claude-opus-5-5", "max")).await;
    assert_eq!((&body["output_config"], &body["thinking"]), (&json!({"effort": "max"}), &json!({"type": "adaptive"})));
    assert_eq!(body["max_tokens"], 77);
    let body = mock.body_of(with_image("m")).await;
    let source = json!({"type": "base64", "media_type": "image/png", "data": "AAAA"});
    assert_eq!(body["messages"][0]["content"][1]["source"], source);
    assert!(body["max_tokens"].is_u64());
}
