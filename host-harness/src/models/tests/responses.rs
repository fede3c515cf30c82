use super::*;

const API: &str = "openai-responses";

pub fn done(item: Value) -> Value {
    json!({"type": "response.output_item.done", "item": item})
}

pub fn tool_turn() -> Vec<Value> {
    let cached = json!({"cached_tokens": 60, "cache_write_tokens": 30});
    let usage = json!({"input_tokens": 100, "input_tokens_details": cached, "output_tokens": 12});
    vec![
        json!({"type": "response.created", "response": {"error": null, "usage": null}}),
        done(json!({"type": "reasoning", "id": "r1", "encrypted_content": "E1"})),
        saying(API, "Looking."),
        done(json!({"type": "message", "content": [{"type": "output_text", "text": "Looking."}]})),
        done(json!({"type": "reasoning", "id": "r2", "encrypted_content": "E2"})),
        json!({"type": "response.function_call_arguments.delta", "delta": "{\"q\":1}"}),
        done(json!({"type": "function_call", "call_id": "c1", "name": "find", "arguments": "{\"q\":1}"})),
        json!({"type": "response.completed", "response": {"id": "r", "status": "completed", "usage": usage}}),
    ]
}

#[tokio::test]
async fn encrypted_reasoning_goes_back_in_place_and_nothing_is_stored() {
    let mock = Mock::new(API, [stream(API, &tool_turn())]).await;
    let reply = mock.ask(hello("gpt-6.2-sol")).await.unwrap();
    assert_eq!(reply.tokens, tokens([10, 60, 30, 12]));
    let expected = json!({
        "model": "gpt-6.2-sol",
        "store": false,
        "stream": true,
        "instructions": "Be brief.",
        "include": ["reasoning.encrypted_content"],
        "input": [
            {"role": "user", "content": "Hello"},
            {"type": "reasoning", "encrypted_content": "E1", "summary": []},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Looking."}]},
            {"type": "reasoning", "encrypted_content": "E2", "summary": []},
            {"type": "function_call", "call_id": "c1", "name": "find", "arguments": "{\"q\":1}"},
            {"type": "function_call_output", "call_id": "c1", "output": "done"},
        ],
        "tools": [
            {"type": "function", "name": "web_search", "description": "Searches.", "parameters": {"type": "object"}, "strict": false},
        ],
    });
    assert_eq!(mock.body_of(after("gpt-6.2-sol", &reply)).await, expected);
    assert_eq!(mock.server.last().path, "/responses");
}

#[tokio::test]
async fn incomplete_refused_and_failed_responses_are_not_finished() {
    let cut =
        json!({"type": "response.incomplete", "response": {"incomplete_details": {"reason": "max_output_tokens"}}});
    assert_eq!(outcome(API, stream(API, &[cut])).await.unwrap().stop, Stop::Length);

    let refused = [done(json!({"type": "message", "content": [{"type": "refusal"}]})), stopping(API)];
    assert_eq!(outcome(API, stream(API, &refused)).await.unwrap().stop, Stop::Other("refusal".into()));

    let unfinished = json!({"type": "response.completed", "response": {"status": "cancelled"}});
    assert_eq!(outcome(API, stream(API, &[unfinished])).await.unwrap().stop, Stop::Other("incomplete".into()));

    let error = json!({"code": "context_length_exceeded", "message": "Too long."});
    let failed = json!({"type": "response.failed", "response": {"error": error}});
    assert_eq!(outcome(API, stream(API, &[failed])).await.unwrap_err().kind, FailureKind::Overflow);
}

#[tokio::test]
async fn effort_cap_and_images_are_sent() {
    let mock = Mock::new(API, [answer(API, "hi")]).await;
    let body = mock.body_of(tuned("m", "xhigh")).await;
    assert_eq!((&body["reasoning"], &body["max_output_tokens"]), (&json!({"effort": "xhigh"}), &json!(77)));
    let body = mock.body_of(with_image("m")).await;
    assert_eq!(body["input"][0]["content"][1]["image_url"], "data:image/png;base64,AAAA");
}

#[tokio::test]
async fn the_last_event_supplies_what_the_stream_left_out() {
    let said = json!({"type": "message", "content": [{"type": "output_text", "text": "I will look."}]});
    let called = json!({"type": "function_call", "call_id": "c1", "name": "find", "arguments": "{}"});
    let completed = json!({"type": "response.completed", "response": {"output": [said, called]}});
    for streamed in [vec![], vec![saying(API, "I will")], vec![done(said.clone())], vec![done(said), done(called)]] {
        let reply = outcome(API, stream(API, &[streamed, vec![completed.clone()]].concat())).await;
        assert_eq!(reply, Ok(finished([text("I will look."), call("c1", "find", "{}")])));
    }
}
