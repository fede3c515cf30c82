//! Rules that hold in every format, which differ only in spelling.

use super::*;
use FailureKind::*;

/// The events of `api` that call `find` as `a`. `arguments` is JSON text, or empty.
fn calling(api: &str, arguments: &str) -> Vec<Value> {
    let parsed: Value = serde_json::from_str(arguments).unwrap_or_default();
    let function = |arguments: Value| json!([{"id": "a", "function": {"name": "find", "arguments": arguments}}]);
    match api {
        "openai-responses" => {
            vec![responses::done(
                json!({"type": "function_call", "call_id": "a", "name": "find", "arguments": arguments}),
            )]
        }
        "anthropic" => anthropic::block(0, anthropic::tool_use("a"), &[json!({"partial_json": arguments})]),
        "gemini" => vec![gemini::parts(json!([{"functionCall": {"id": "a", "name": "find", "args": parsed}}]))],
        "ollama" => vec![json!({"message": {"tool_calls": function(parsed)}})],
        _ => vec![json!({"choices": [{"delta": {"tool_calls": function(arguments.into())}}]})],
    }
}

/// The event of `api` that ends a turn at the output limit.
fn running_out(api: &str) -> Value {
    match api {
        "openai-responses" => {
            json!({"type": "response.incomplete", "response": {"incomplete_details": {"reason": "max_output_tokens"}}})
        }
        "anthropic" => json!({"type": "message_delta", "delta": {"stop_reason": "max_tokens"}}),
        "gemini" => json!({"candidates": [{"finishReason": "MAX_TOKENS"}]}),
        "ollama" => json!({"done": true, "done_reason": "length"}),
        _ => json!({"choices": [{"finish_reason": "length"}]}),
    }
}

/// An event with both text and a stop reason, in the formats whose proxies send nothing else.
fn saying_and_stopping(api: &str, text: &str) -> Value {
    match api {
        "gemini" => json!({"candidates": [{"content": {"parts": [{"text": text}]}, "finishReason": "STOP"}]}),
        _ => json!({"choices": [{"delta": {"content": text}, "finish_reason": "stop"}]}),
    }
}

/// Each value under one of `names`, at any depth.
fn found<'a>(value: &'a Value, names: &[&str]) -> Vec<&'a Value> {
    match value {
        Value::Array(items) => items.iter().flat_map(|item| found(item, names)).collect(),
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(name, field)| if names.contains(&name.as_str()) { vec![field] } else { found(field, names) })
            .collect(),
        _ => Vec::new(),
    }
}

async fn sent(api: &str, request: Request) -> Value {
    Mock::new(api, [answer(api, "hi")]).await.body_of(request).await
}

#[tokio::test]
async fn a_call_counts_under_a_plain_stop_and_no_arguments_are_an_empty_object() {
    for api in HTTP_APIS {
        for (written, given) in [("{\"q\":1}", "{\"q\":1}"), ("", "{}")] {
            let events = [calling(api, written), vec![stopping(api)]].concat();
            assert_eq!(outcome(api, stream(api, &events)).await, Ok(finished([call("a", "find", given)])), "{api}");
        }
        let body = sent(api, after("m", &finished([call("a", "find", "{}")]))).await;
        let arguments =
            found(&body, &["arguments", "args"]).pop().unwrap_or(&body["messages"][1]["content"][0]["input"]);
        assert!(*arguments == json!({}) || arguments == "{}", "{body}");
    }
}

#[tokio::test]
async fn cut_arguments_are_handed_on_unrepaired() {
    for api in ["openai-chat", "deepseek", "openai-responses", "anthropic"] {
        let events = [calling(api, "{\"q\": \"rm -r /tm"), vec![stopping(api)]].concat();
        assert_eq!(outcome(api, stream(api, &events)).await.unwrap().parts, [call("a", "find", "{\"q\": \"rm -r /tm")]);
    }
}

#[tokio::test]
async fn calls_without_ids_stay_apart() {
    let gemini = gemini::parts(json!([{"functionCall": {"name": "f", "args": {}}}]));
    let ollama = json!({"message": {"tool_calls": [{"function": {"index": 0, "name": "f", "arguments": {}}}]}});
    for (api, event) in [("gemini", gemini), ("ollama", ollama)] {
        let reply = outcome(api, stream(api, &[event.clone(), event, stopping(api)])).await;
        assert_eq!(reply, Ok(finished([call("", "f", "{}"), call("", "f", "{}")])), "{api}");
    }
}

#[tokio::test]
async fn a_call_before_an_error_is_not_handed_on() {
    for api in HTTP_APIS {
        let error = json!({"error": {"code": 502, "message": "Provider disconnected"}});
        let events = [calling(api, "{}"), vec![error, stopping(api)]].concat();
        assert_eq!(outcome(api, stream(api, &events)).await.unwrap_err().kind, Transient, "{api}");
    }
}

#[tokio::test]
async fn a_reply_that_stops_for_a_call_and_holds_none_is_no_answer() {
    let arguments = json!({"type": "response.function_call_arguments.delta", "output_index": 1, "delta": "{"});
    for (api, ending) in [
        ("openai-chat", vec![json!({"choices": [{"finish_reason": "tool_calls"}]})]),
        ("deepseek", vec![json!({"choices": [{"finish_reason": "tool_calls"}]})]),
        ("anthropic", vec![json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}})]),
        ("openai-responses", vec![arguments, stopping("openai-responses")]),
    ] {
        let failure =
            outcome(api, stream(api, &[vec![saying(api, "I will look.")], ending].concat())).await.unwrap_err();
        assert!(failure.kind == Transient && failure.message.contains("tool call"), "{failure:?}");
    }
}

#[tokio::test]
async fn call_markup_that_came_as_text_is_no_answer_unless_it_is_quoted() {
    for api in HTTP_APIS {
        for bar in ["｜", "|", "‖", "｜｜", " | "] {
            let events = [
                saying(api, &format!("I will look.<{bar}DS")),
                saying(api, &format!("ML{bar}tool_calls>")),
                stopping(api),
            ];
            let failure = outcome(api, stream(api, &events)).await.unwrap_err();
            assert!(failure.kind == Transient && failure.message.contains("as text"), "{failure:?}");
        }
        for prose in ["It begins `<｜DSML｜invoke>`.", "```\n<|DSML|invoke>\n```", "| DSML | a format |"] {
            assert_eq!(outcome(api, answer(api, prose)).await, Ok(finished([text(prose)])));
        }
    }
}

#[tokio::test]
async fn the_output_limit_is_reported_and_a_later_stop_does_not_hide_it() {
    for api in HTTP_APIS {
        for ending in [vec![running_out(api)], vec![running_out(api), stopping(api)]] {
            let reply = outcome(api, stream(api, &[vec![saying(api, "half")], ending].concat())).await;
            assert_eq!(reply, Ok(Reply { stop: Stop::Length, ..finished([text("half")]) }), "{api}");
        }
    }
}

#[tokio::test]
async fn a_stop_on_every_chunk_neither_shortens_a_reply_nor_hides_a_cut() {
    for api in ["openai-chat", "deepseek", "gemini"] {
        let [first, second] = ["one ", "two"].map(|text| framed(api, &[saying_and_stopping(api, text)]));
        let whole = Response::ok(format!("{first}{second}")).in_chunks_of(first.len());
        assert_eq!(outcome(api, whole).await, Ok(finished([text("one two")])), "{api}");
        for cut in [Response::ok(first.clone()).then_cut(), Response::ok(format!("{first}{}", &second[..20]))] {
            assert_eq!(outcome(api, cut).await.unwrap_err().partial_text, "one ", "{api}");
        }
    }
}

#[tokio::test]
async fn the_last_event_ends_the_reply_though_the_connection_stays_open() {
    for api in HTTP_APIS.into_iter().filter(|api| *api != "gemini") {
        let body = framed(api, &[saying(api, "hi"), stopping(api)]) + trailer(api);
        assert_eq!(outcome(api, Response::ok(body).then_repeat("\n")).await, Ok(finished([text("hi")])), "{api}");
    }
}

#[tokio::test]
async fn a_plain_error_under_http_200_is_classified() {
    let error = json!({"error": {"code": 402, "message": "No credit."}});
    for api in HTTP_APIS {
        for body in [format!("\n\n{error}"), format!("[{error}]")] {
            assert_eq!(outcome(api, Response::ok(body)).await.unwrap_err().kind, Quota, "{api}");
        }
    }
}

#[tokio::test]
async fn an_event_may_span_lines_and_follow_a_byte_order_mark() {
    for api in HTTP_APIS.into_iter().filter(|api| *api != "ollama") {
        let spread = format!("{:#}", saying(api, "hi")).replace('\n', "\r\ndata:");
        let body = format!("\u{feff}data:{spread}\r\n\r\nunknown: field\r\n{}", framed(api, &[stopping(api)]));
        assert_eq!(outcome(api, Response::ok(body).in_chunks_of(1)).await, Ok(finished([text("hi")])), "{api}");
    }
}

#[tokio::test]
async fn repeated_usage_is_not_added_up() {
    let usage = |api, output: u64| match api {
        "openai-responses" => json!({"response": {"usage": {"input_tokens": 10, "output_tokens": output}}}),
        "anthropic" => json!({"type": "message_delta", "usage": {"input_tokens": 10, "output_tokens": output}}),
        "gemini" => json!({"usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": output}}),
        _ => json!({"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": output}}),
    };
    // Ollama counts once, in its last event.
    for api in HTTP_APIS.into_iter().filter(|api| *api != "ollama") {
        let events = [usage(api, 1), saying(api, "hi"), usage(api, 3), stopping(api)];
        assert_eq!(outcome(api, stream(api, &events)).await.unwrap().tokens, tokens([10, 0, 0, 3]), "{api}");
        assert_eq!(outcome(api, stream(api, &events[..3])).await.unwrap_err().tokens, tokens([10, 0, 0, 3]), "{api}");
    }
}

#[tokio::test]
async fn another_providers_call_ids_are_made_valid_and_stay_paired() {
    let long = "x".repeat(70);
    let ids = ["functions.find:0", "functions.find:1", &long];
    let reply = finished(ids.map(|id| call(id, "find", "{}")));
    for api in ["openai-chat", "openai-responses", "anthropic", "gemini"] {
        let body = sent(api, after("gpt-6-sol", &reply)).await;
        let ids = found(&body, &["id", "call_id", "tool_call_id", "tool_use_id"]);
        let (calls, results) = ids.split_at(3);
        assert!(calls == results && calls[0] != calls[1], "{body}");
        for id in calls.iter().map(|id| id.as_str().unwrap()) {
            assert!(id.len() <= 40 && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'), "{id}");
        }
    }
}

#[tokio::test]
async fn signed_reasoning_goes_to_no_other_provider() {
    for (from, events) in tool_turns() {
        let reply = outcome(from, stream(from, &events)).await.unwrap();
        for to in HTTP_APIS {
            let server = Server::start([answer(to, "hi")]).await;
            let providers = providers(&format!("[providers.q]\napi = '{to}'\nbase_url = '{}'", server.url), &[]);
            let request = Request { route: route("q", "m"), ..after("m", &reply) };
            providers.complete(request, Deltas::default()).await.unwrap();
            let body = server.last().body.to_string();
            assert!(!["S1", "S2", "E1", "E2", "redacted"].iter().any(|secret| body.contains(secret)), "{from}: {body}");
        }
    }
}

#[tokio::test]
async fn a_request_has_one_leading_system_prompt_an_unaltered_schema_and_no_forced_call() {
    let schema = json!({"type": "object", "additionalProperties": false, "properties": {"a": {"const": 1}}});
    for api in HTTP_APIS {
        let mut request = after("m", &finished([call("a", "find", "{}")]));
        request.messages.push(user([text("[pbot] A notice.")]));
        request.tools[0].parameters = schema.to_string();
        let body = sent(api, request).await;
        let place = match api {
            "openai-responses" => "/instructions",
            "anthropic" => "/system/0/text",
            "gemini" => "/systemInstruction/parts/0/text",
            _ => "/messages/0/content",
        };
        assert_eq!(body.pointer(place).unwrap(), "Be brief.", "{api}");
        assert!(found(&body, &["role"])[1..].iter().all(|role| *role != "system"), "{body}");
        let name = match api {
            "anthropic" => "input_schema",
            "gemini" => "parametersJsonSchema",
            _ => "parameters",
        };
        assert_eq!(found(&body, &[name]), [&schema], "{api}");
        assert!(found(&body, &["tool_choice", "toolConfig"]).is_empty(), "{body}");
    }
}

#[tokio::test]
async fn a_longer_conversation_leaves_the_earlier_request_as_it_was() {
    for (api, events) in tool_turns() {
        let mock = Mock::new(api, [stream(api, &events)]).await;
        let mut request = after("m", &mock.ask(hello("m")).await.unwrap());
        let earlier = mock.body_of(request.clone()).await;
        request
            .messages
            .extend([Message { speaker: Speaker::Assistant, parts: vec![text("Found.")] }, user([text("More")])]);
        let mut later = mock.body_of(request).await;
        let list = ["messages", "contents", "input"].into_iter().find(|name| earlier[name].is_array()).unwrap();
        later[list].as_array_mut().unwrap().truncate(earlier[list].as_array().unwrap().len());
        // The cache mark moves to the end, and is no part of what a signature covers.
        let unmarked = |body: &Value| body.to_string().replace(r#","cache_control":{"type":"ephemeral"}"#, "");
        assert_eq!(unmarked(&later), unmarked(&earlier), "{api}");
    }
}
