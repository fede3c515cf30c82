use super::*;

const API: &str = "gemini";
const MODEL: &str = "gemini-3.8-flash";

fn parts(parts: Value) -> Value {
    json!({"candidates": [{"content": {"parts": parts}}]})
}

pub fn tool_turn() -> Vec<Value> {
    let usage = json!({"promptTokenCount": 100, "cachedContentTokenCount": 40, "candidatesTokenCount": 7, "thoughtsTokenCount": 20});
    vec![
        json!({"usageMetadata": {"promptTokenCount": 100}}),
        parts(json!([{"text": "Hm.", "thought": true}, {"text": "Look"}])),
        parts(json!([{"text": "ing."}, {"text": "", "thoughtSignature": "S1"}])),
        parts(json!([{"functionCall": {"id": "a", "name": "find", "args": {"q": 1}}, "thoughtSignature": "S2"}])),
        parts(json!([{"functionCall": {"id": "b", "name": "find"}}])),
        json!({"candidates": [{"finishReason": "STOP"}], "usageMetadata": usage}),
    ]
}

#[tokio::test]
async fn each_signature_returns_on_its_own_part() {
    let mock = Mock::new(API, [stream(API, &tool_turn())]).await;
    let reply = mock.ask(hello(MODEL)).await.unwrap();
    assert_eq!((&reply.stop, reply.tokens), (&Stop::Finished, tokens([60, 40, 0, 27])));
    let body = mock.body_of(after(MODEL, &reply)).await;
    let expected = json!([
        {"text": "Looking.", "thoughtSignature": "S1"},
        {"functionCall": {"id": "a", "name": "find", "args": {"q": 1}}, "thoughtSignature": "S2"},
        {"functionCall": {"id": "b", "name": "find", "args": {}}},
    ]);
    assert_eq!(body["contents"][1]["parts"], expected);
    assert_eq!(body["contents"][2]["parts"][1]["functionResponse"]["id"], "b");
    assert_eq!(body["tools"][0]["functionDeclarations"][0]["parametersJsonSchema"], json!({"type": "object"}));
    assert_eq!(mock.server.last().path, "/v1beta/models/gemini-3.8-flash:streamGenerateContent?alt=sse");

    let foreign = mock.body_of(after("gemini-3.1-pro-preview", &reply)).await;
    assert_eq!(foreign["contents"][1]["parts"][1]["thoughtSignature"], "skip_thought_signature_validator");
}

#[tokio::test]
async fn blocked_and_malformed_replies_are_not_finished() {
    let blocked = json!({"promptFeedback": {"blockReason": "SAFETY"}});
    assert_eq!(outcome(API, stream(API, &[blocked])).await.unwrap().stop, Stop::Other("SAFETY".into()));
    let malformed = json!({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]});
    assert_eq!(outcome(API, stream(API, &[malformed])).await.unwrap_err().kind, FailureKind::Transient);
}

#[tokio::test]
async fn effort_cap_and_images_are_sent() {
    let mock = Mock::new(API, [answer(API, "hi")]).await;
    let config = json!({"thinkingConfig": {"thinkingLevel": "LOW"}, "maxOutputTokens": 77});
    assert_eq!(mock.body_of(tuned(MODEL, "low")).await["generationConfig"], config);
    let expected = json!([{"text": "one\n\ntwo"}, {"inline_data": {"mime_type": "image/png", "data": "AAAA"}}]);
    assert_eq!(mock.body_of(with_image(MODEL)).await["contents"][0]["parts"], expected);
}
