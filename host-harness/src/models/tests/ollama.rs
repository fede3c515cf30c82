use super::*;

const API: &str = "ollama";

pub fn tool_turn() -> Vec<Value> {
    let calls =
        [("a", 1), ("b", 2)].map(|(id, q)| json!({"id": id, "function": {"name": "find", "arguments": {"q": q}}}));
    vec![
        json!({"message": {"thinking": "Hm."}}),
        json!({"message": {"content": "", "tool_calls": calls}}),
        json!({"done": true, "done_reason": "stop", "prompt_eval_count": 30, "eval_count": 4}),
    ]
}

#[tokio::test]
async fn a_tool_turn_goes_back_with_one_message_for_each_result() {
    let mock = Mock::new(API, [stream(API, &tool_turn())]).await;
    let reply = mock.ask(hello("m")).await.unwrap();
    assert_eq!(reply.tokens, tokens([30, 0, 0, 4]));
    let messages = &mock.body_of(after("m", &reply)).await["messages"];
    assert_eq!(messages[2]["thinking"], "Hm.");
    assert_eq!(messages[2]["tool_calls"], tool_turn()[1]["message"]["tool_calls"]);
    assert_eq!(messages[4], json!({"role": "tool", "content": "done", "tool_name": "find", "tool_call_id": "b"}));
    assert_eq!(mock.server.last().path, "/api/chat");
}

#[tokio::test]
async fn the_window_effort_cap_and_images_are_sent() {
    let mock = Mock::with(API, "context_window = 9000", [answer(API, "hi")]).await;
    let body = mock.body_of(tuned("m", "none")).await;
    assert_eq!((&body["options"], &body["think"]), (&json!({"num_ctx": 9000, "num_predict": 77}), &json!(false)));
    assert_eq!(body["truncate"], false);
    let message = &mock.body_of(with_image("m")).await["messages"][1];
    assert_eq!((&message["content"], &message["images"]), (&json!("one\n\ntwo"), &json!(["AAAA"])));
}
