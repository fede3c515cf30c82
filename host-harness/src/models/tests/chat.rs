use super::*;

const CHAT: &str = "openai-chat";

fn piece(delta: Value) -> Value {
    json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}], "usage": null, "error": null})
}

fn call_piece(index: Option<u32>, id: Option<&str>, name: Option<&str>, arguments: &str) -> Value {
    piece(json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]}))
}

fn finish(reason: &str) -> Value {
    json!({"choices": [{"delta": {}, "finish_reason": reason}]})
}

pub fn tool_turn() -> Vec<Value> {
    let usage = json!({"prompt_tokens": 100, "prompt_cache_hit_tokens": 64, "completion_tokens": 9});
    vec![
        piece(json!({"reasoning_content": "Look "})),
        piece(json!({"reasoning_content": "it up."})),
        call_piece(Some(0), Some("c1"), Some("find"), "{\"q\": "),
        call_piece(Some(0), None, None, "1}"),
        finish("tool_calls"),
        json!({"choices": [], "usage": usage}),
    ]
}

/// The assistant message that goes back to `model` after model `m` streamed `events`.
async fn replayed(api: &str, events: &[Value], model: &str) -> Value {
    let mock = Mock::new(api, [stream(api, events)]).await;
    let reply = mock.ask(hello("m")).await.unwrap();
    mock.body_of(after(model, &reply)).await["messages"][2].take()
}

#[tokio::test]
async fn recorded_llama_streams_are_read() {
    let said =
        outcome(CHAT, Response::ok(include_str!("../../../../tests/fixtures/llama-sse/text.sse"))).await.unwrap();
    assert!(matches!(&said.parts[..], [Part::Text(_)]));
    assert_eq!(said.tokens, tokens([21, 3, 0, 8]));

    let called = outcome(CHAT, Response::ok(include_str!("../../../../tests/fixtures/llama-sse/tool-call.sse"))).await;
    assert_eq!(
        called.unwrap().parts,
        [call("uSTEt6twG3Bc51jwGMA6yRrDhhRiy3wI", "get_weather", r#"{"city": "Paris"}"#)]
    );
}

#[tokio::test]
async fn a_tool_turn_goes_back_with_its_reasoning() {
    for api in [CHAT, "deepseek"] {
        let mock = Mock::new(api, [stream(api, &tool_turn())]).await;
        let reply = mock.ask(hello("m")).await.unwrap();
        assert_eq!(reply.tokens, tokens([36, 64, 0, 9]));
        let mut request = after("m", &reply);
        request.messages.push(user([text("one"), text("two")]));
        let body = mock.body_of(request).await;
        let calls = json!([{"id": "c1", "type": "function", "function": {"name": "find", "arguments": "{\"q\": 1}"}}]);
        let messages = json!([
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Hello"},
            {"role": "assistant", "content": "", "reasoning_content": "Look it up.", "tool_calls": calls},
            {"role": "tool", "content": "done", "tool_call_id": "c1"},
            {"role": "user", "content": "one\n\ntwo"},
        ]);
        assert_eq!(body["messages"], messages);
        assert_eq!(body["tools"][0]["function"]["parameters"], json!({"type": "object"}));
        assert_eq!((&body["stream"], &body["stream_options"]), (&json!(true), &json!({"include_usage": true})));
        assert_eq!(mock.server.last().path, "/chat/completions");
    }
}

#[tokio::test]
async fn deepseek_gets_the_reasoning_field_even_when_there_was_none() {
    let called = [call_piece(Some(0), Some("c1"), Some("find"), "{}"), finish("tool_calls")];
    assert_eq!(replayed("deepseek", &called, "m").await["reasoning_content"], "");
    assert_eq!(replayed(CHAT, &called, "m").await.get("reasoning_content"), None);
    let through_a_gateway = [&[piece(json!({"reasoning_content": ""}))], &called[..]].concat();
    assert_eq!(replayed(CHAT, &through_a_gateway, "m").await["reasoning_content"], "");
}

#[tokio::test]
async fn reasoning_returns_under_its_own_name_and_only_to_its_own_model() {
    let named = [piece(json!({"reasoning": "Hm.", "content": "Yes."})), finish("stop")];
    assert_eq!(replayed(CHAT, &named, "m").await, json!({"role": "assistant", "content": "Yes.", "reasoning": "Hm."}));
    assert_eq!(replayed(CHAT, &named, "other").await, json!({"role": "assistant", "content": "Yes."}));

    let encrypted = json!({"type": "reasoning.encrypted", "data": "E", "index": 0});
    let detailed = [
        piece(json!({"reasoning_details": [{"type": "reasoning.text", "text": "H", "signature": "", "index": 0}]})),
        piece(json!({"reasoning_details": [{"type": "reasoning.text", "text": "m.", "signature": "S", "index": 0}]})),
        piece(json!({"reasoning_details": [encrypted]})),
        finish("stop"),
    ];
    let whole = json!([{"type": "reasoning.text", "text": "Hm.", "signature": "S", "index": 0}, encrypted]);
    assert_eq!(replayed(CHAT, &detailed, "m").await["reasoning_details"], whole);
}

#[tokio::test]
async fn geminis_signature_returns_on_its_call() {
    let extra = json!({"google": {"thought_signature": "S"}});
    let calls =
        json!([{"id": "a", "function": {"name": "f"}, "extra_content": extra}, {"id": "b", "function": {"name": "f"}}]);
    let calls = &replayed(CHAT, &[piece(json!({"tool_calls": calls})), finish("stop")], "m").await["tool_calls"];
    assert_eq!((calls[0].get("extra_content"), calls[1].get("extra_content")), (Some(&extra), None));
}

#[test]
fn googles_own_endpoint_gets_a_stand_in_for_a_missing_signature() {
    use crate::models::{Api, Provider, chat::Body};
    let request = after("m", &finished([call("a", "f", "{}"), call("b", "f", "{}")]));
    let base_url = "https://generativelanguage.googleapis.com/v1beta/openai".into();
    let provider = Provider { base_url, ..Provider::new(Api::OpenaiChat) };
    let outgoing = Body::new(&provider, &request).unwrap().extend(&provider, request.messages, None);
    let calls = &serde_json::from_slice::<Value>(&outgoing.body).unwrap()["messages"][2]["tool_calls"];
    assert_eq!(calls[0]["extra_content"]["google"]["thought_signature"], "skip_thought_signature_validator");
    assert_eq!(calls[1].get("extra_content"), None);
}

#[tokio::test]
async fn a_held_conversation_is_sent_as_the_whole_would_be_wherever_it_was_cut() {
    for api in [CHAT, "deepseek"] {
        let mock = Mock::new(api, [stream(api, &tool_turn())]).await;
        let mut request = after("m", &mock.ask(hello("m")).await.unwrap());
        // Answers with no reasoning come first, and must gain the field once a later one has it.
        let plain = |words| [user([text(words)]), Message { speaker: Speaker::Assistant, parts: vec![text("é]}")] }];
        request.messages.splice(..0, [plain("one"), plain("two")].concat());
        request.max_output_tokens = Some(7);
        let whole = mock.body_of(request.clone()).await;
        assert_eq!(whole["messages"][2]["reasoning_content"], "");
        for cut in 0..request.messages.len() {
            let mut thread = mock.providers.hold(&request).unwrap();
            thread.extend(request.messages[..cut].to_vec(), Some(12345), Deltas::default()).await.unwrap();
            thread.extend(request.messages[cut..].to_vec(), Some(7), Deltas::default()).await.unwrap();
            assert_eq!(mock.server.last().body, whole, "{api} at {cut}");
        }
    }
}

#[test]
fn a_held_conversation_is_given_up_when_the_key_changes() {
    let text = "[providers.p]\napi = 'openai-chat'\nbase_url = 'http://127.0.0.1:1'\napi_key_env = 'KEY'";
    let providers = providers(text, &[("KEY", KEY)]);
    let thread = providers.hold(&hello("m")).unwrap();
    configure(&providers, text, &[("KEY", KEY)]);
    assert!(thread.is_current());
    configure(&providers, text, &[("KEY", "sk-another-0123456789")]);
    assert!(!thread.is_current());
}

#[tokio::test]
async fn parallel_calls_stay_apart_whatever_the_server_leaves_out() {
    let (zero, one, a, b, f) = (Some(0), Some(1), Some("a"), Some("b"), Some("f"));
    let streams = [
        [(zero, a, f, "{\"x\":"), (one, b, f, "{\"x\":"), (zero, None, None, "1}"), (one, None, None, "2}")],
        [(zero, a, f, "{\"x\":"), (zero, None, None, "1}"), (zero, b, f, "{\"x\":"), (zero, None, None, "2}")],
        [(None, a, f, "{\"x\":"), (None, None, None, "1}"), (None, b, f, "{\"x\":"), (None, b, f, "2}")],
        [(None, a, f, "{\"x\":"), (None, b, f, "{\"x\":"), (None, a, None, "1}"), (None, b, None, "2}")],
        [(zero, None, f, "{\"x\":"), (zero, None, f, "1}"), (zero, None, f, "{\"x\":"), (zero, None, None, "2}")],
    ];
    for pieces in streams {
        let mut events = pieces.map(|(index, id, name, arguments)| call_piece(index, id, name, arguments)).to_vec();
        events.push(finish("stop"));
        let ids = if pieces[0].1.is_some() { ["a", "b"] } else { ["", ""] };
        let expected = finished([call(ids[0], "f", "{\"x\":1}"), call(ids[1], "f", "{\"x\":2}")]);
        assert_eq!(outcome(CHAT, stream(CHAT, &events)).await, Ok(expected), "{pieces:?}");
    }
}

#[tokio::test]
async fn arguments_come_as_written_and_empty_ones_are_an_object_only_in_a_finished_reply() {
    for (written, reason, given) in
        [("{\"x\": ", "tool_calls", "{\"x\": "), ("", "tool_calls", "{}"), ("", "length", "")]
    {
        let events = [call_piece(Some(0), Some("a"), Some("f"), written), finish(reason)];
        assert_eq!(outcome(CHAT, stream(CHAT, &events)).await.unwrap().parts, [call("a", "f", given)]);
    }
}

#[tokio::test]
async fn the_stream_is_read_past_a_stop_and_the_latest_usage_is_kept() {
    let event = |text: &str, output: u32| {
        let cached = json!({"cached_tokens": 4, "cache_write_tokens": 5});
        let usage = json!({"prompt_tokens": 10, "completion_tokens": output, "prompt_tokens_details": cached, "prompt_cache_hit_tokens": null});
        json!({"choices": [{"delta": {"content": text}, "finish_reason": "stop"}], "usage": usage})
    };
    let reply = outcome(CHAT, stream(CHAT, &[event("a", 1), event("b", 2)])).await;
    assert_eq!(reply, Ok(Reply { tokens: tokens([1, 4, 5, 2]), ..finished([text("ab")]) }));
}

#[tokio::test]
async fn finish_reasons_are_told_apart() {
    let stop = async |event| outcome(CHAT, stream(CHAT, &[event])).await.map(|reply| reply.stop).map_err(|f| f.kind);
    assert_eq!(stop(finish("length")).await, Ok(Stop::Length));
    assert_eq!(stop(finish("content_filter")).await, Ok(Stop::Other("content_filter".into())));
    for reason in ["", "error", "insufficient_system_resource"] {
        assert_eq!(stop(finish(reason)).await, Err(FailureKind::Transient));
    }
    let malformed = json!({"choices": [{"finish_reason": "stop", "native_finish_reason": "MALFORMED_FUNCTION_CALL"}]});
    assert_eq!(stop(malformed).await, Err(FailureKind::Transient));
}

#[tokio::test]
async fn a_refusal_is_not_finished() {
    let reply = outcome(CHAT, stream(CHAT, &[piece(json!({"refusal": "No."})), finish("stop")])).await;
    assert_eq!(reply, Ok(Reply { stop: Stop::Other("refusal".into()), ..finished([text("No.")]) }));
}

#[tokio::test]
async fn content_after_the_stop_counts_once_done_has_come() {
    let body = framed(CHAT, &[saying(CHAT, "a"), finish("stop"), saying(CHAT, "b")]);
    assert_eq!(outcome(CHAT, Response::ok(body.clone() + trailer(CHAT))).await, Ok(finished([text("ab")])));
    assert_eq!(outcome(CHAT, Response::ok(body)).await.unwrap_err().kind, FailureKind::Transient);
}

#[tokio::test]
async fn an_answer_to_a_request_that_ollama_trimmed_is_refused() {
    let ask = async |read: u32| {
        let usage = json!({"choices": [], "system_fingerprint": "fp_ollama", "usage": {"prompt_tokens": read}});
        let mock = Mock::new(CHAT, [stream(CHAT, &[saying(CHAT, "hi"), finish("stop"), usage])]).await;
        mock.ask(Request { messages: vec![user([text(&"word ".repeat(10_000))])], ..hello("m") }).await
    };
    assert_eq!(ask(10_010).await.unwrap().parts, [text("hi")]);
    let failure = ask(4096).await.unwrap_err();
    assert!(failure.kind == FailureKind::Rejected && failure.message.contains("only 4096 tokens"), "{failure:?}");
}

#[tokio::test]
async fn a_model_that_wants_responses_says_how_to_get_it() {
    let error = json!({"error": {"message": "To use function tools, use /v1/responses."}});
    let failure = outcome(CHAT, Response::status(400, "", error.to_string())).await.unwrap_err();
    assert!(failure.message.contains("api = \"openai-responses\""), "{failure:?}");
}

#[tokio::test]
async fn a_server_that_does_not_stream_is_understood() {
    let whole = json!({"choices": [{"message": {"content": "hi"}, "finish_reason": "stop"}]});
    assert_eq!(outcome(CHAT, Response::ok(format!("\n\n{whole:#}"))).await, Ok(finished([text("hi")])));
}

#[tokio::test]
async fn the_cap_and_effort_go_under_the_names_that_the_model_honours() {
    let chat = Mock::new(CHAT, [answer(CHAT, "hi")]).await;
    let body = chat.body_of(tuned("gpt-6-sol", "none")).await;
    assert_eq!((body.get("max_tokens"), &body["max_completion_tokens"]), (None, &json!(77)));
    assert_eq!((body.get("prompt_cache_options"), &body["reasoning_effort"]), (None, &json!("none")));
    assert_eq!(chat.body_of(tuned("qwen", "low")).await["max_tokens"], 77);

    let deepseek = Mock::with("deepseek", "max_output_tokens = 50", [answer(CHAT, "hi")]).await;
    let body = deepseek.body_of(tuned("deepseek-flash", "none")).await;
    assert_eq!((body.get("reasoning_effort"), &body["thinking"]), (None, &json!({"type": "disabled"})));
    assert_eq!(body["max_tokens"], 50);
    assert_eq!(deepseek.body_of(tuned("deepseek-flash", "max")).await["reasoning_effort"], "max");
}

#[tokio::test]
async fn an_image_goes_as_a_data_url() {
    let body = Mock::new(CHAT, [answer(CHAT, "hi")]).await.body_of(with_image("m")).await;
    let image = json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}});
    assert_eq!(body["messages"][1]["content"], json!([{"type": "text", "text": "one\n\ntwo"}, image]));
}
