use super::*;

const API: &str = "gemini";
const MODEL: &str = "gemini-3.8-flash";

pub fn parts(parts: Value) -> Value {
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
    let result = json!({"id": "b", "name": "find", "response": {"output": "done"}});
    assert_eq!(body["contents"][2]["parts"][1]["functionResponse"], result);
    assert_eq!(body["tools"][0]["functionDeclarations"][0]["parametersJsonSchema"], json!({"type": "object"}));
    assert_eq!(mock.server.last().path, "/v1beta/models/gemini-3.8-flash:streamGenerateContent?alt=sse");

    for (model, stand_in) in
        [("gemini-flash-latest", json!("skip_thought_signature_validator")), ("gemini-2.5-pro", Value::Null)]
    {
        let foreign = &mock.body_of(after(model, &reply)).await["contents"][1]["parts"];
        assert_eq!([0, 1, 2].map(|at| &foreign[at]["thoughtSignature"]), [&Value::Null, &stand_in, &Value::Null]);
    }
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
    let old = mock.body_of(tuned("gemini-2.5-pro", "low")).await;
    assert_eq!(old["generationConfig"]["thinkingConfig"], json!({"thinkingBudget": 1024}));
    let expected = json!([{"text": "one\n\ntwo"}, {"inlineData": {"mimeType": "image/png", "data": "AAAA"}}]);
    assert_eq!(mock.body_of(with_image(MODEL)).await["contents"][0]["parts"], expected);
}

#[tokio::test]
async fn a_proxy_that_spells_out_empty_fields_is_understood() {
    let chunk = |reason: &str| {
        let candidate = json!({"content": {"parts": [{"text": "a", "functionCall": null}]}, "finishReason": reason});
        json!({"candidates": [candidate], "promptFeedback": {"blockReason": null}})
    };
    let events = [chunk("FINISH_REASON_UNSPECIFIED"), chunk("STOP")];
    assert_eq!(outcome(API, stream(API, &events)).await, Ok(finished([text("aa")])));
}
