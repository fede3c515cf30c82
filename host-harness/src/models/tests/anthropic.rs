use super::*;

const API: &str = "anthropic";

fn block(start: Value, deltas: &[Value]) -> Vec<Value> {
    let mut events = vec![json!({"type": "content_block_start", "content_block": start})];
    events.extend(deltas.iter().map(|delta| json!({"type": "content_block_delta", "delta": delta})));
    events.push(json!({"type": "content_block_stop"}));
    events
}

pub fn tool_turn() -> Vec<Value> {
    let usage = json!({"input_tokens": 5, "cache_read_input_tokens": 70, "cache_creation_input_tokens": 20, "output_tokens": 1});
    let thinking = json!({"type": "thinking", "thinking": ""});
    let tool = |id: &str| json!({"type": "tool_use", "id": id, "name": "find", "input": {}});
    [
        vec![json!({"type": "message_start", "message": {"usage": usage}}), json!({"type": "ping"})],
        block(thinking.clone(), &[json!({"signature": "S1"})]),
        block(json!({"type": "redacted_thinking", "data": "R"}), &[]),
        block(json!({"type": "text", "text": ""}), &[json!({"citation": {}}), json!({"text": "Looking."})]),
        block(thinking, &[json!({"thinking": "Hm."}), json!({"signature": "S2"})]),
        block(tool("t1"), &[json!({"partial_json": "{\"q\":"}), json!({"partial_json": "1}"})]),
        block(tool("t2"), &[json!({"partial_json": ""})]),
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
async fn another_providers_call_ids_are_made_valid_and_stay_paired() {
    let reply = finished([text(" "), call("functions.find:0", "find", "{}"), call("functions.find:1", "find", "{}")]);
    let body = Mock::new(API, [answer(API, "hi")]).await.body_of(after("m", &reply)).await;
    let (calls, results) = (&body["messages"][1]["content"], &body["messages"][2]["content"]);
    assert_ne!(calls[0]["id"], calls[1]["id"]);
    for position in 0..2 {
        assert!(calls[position]["id"].as_str().unwrap().chars().all(|c| c.is_ascii_alphanumeric() || c == '_'));
        assert_eq!(calls[position]["id"], results[position]["tool_use_id"]);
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
