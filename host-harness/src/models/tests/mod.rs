//! Every provider against a loopback server that is scripted byte by byte.

mod anthropic;
mod chat;
mod damage;
mod failures;
mod formats;
mod gemini;
mod ollama;
mod responses;
mod script;
mod server;
mod settings;

use super::Providers;
use crate::settings::Settings;
use crate::wit::model::*;
use crate::wit::types::Route;
use crate::{Deltas, Model, Secrets};
use serde_json::{Value, json};
use server::{Response, Server};

const KEY: &str = "sk-test-0123456789";
const HTTP_APIS: [&str; 6] = ["openai-chat", "deepseek", "openai-responses", "anthropic", "gemini", "ollama"];

fn settings(text: &str) -> anyhow::Result<Settings> {
    Settings::parse(text, "/settings/config.toml".as_ref())
}

fn environment<'a>(variables: &'a [(&str, &str)]) -> impl Fn(&str) -> Option<String> + 'a {
    |name| variables.iter().find(|(known, _)| *known == name).map(|(_, value)| (*value).to_owned())
}

fn configure(providers: &Providers, text: &str, variables: &[(&str, &str)]) {
    providers.configure(settings(text).unwrap().provider_table_in(None, &environment(variables)));
}

fn providers(text: &str, variables: &[(&str, &str)]) -> Providers {
    let providers = Providers::new(Secrets::default());
    configure(&providers, text, variables);
    providers
}

/// Provider `p`, with a key, and the server behind it.
struct Mock {
    server: Server,
    providers: Providers,
}

impl Mock {
    async fn new(api: &str, responses: impl IntoIterator<Item = Response>) -> Self {
        Self::with(api, "api_key_env = 'KEY'", responses).await
    }

    async fn with(api: &str, more_settings: &str, responses: impl IntoIterator<Item = Response>) -> Self {
        let server = Server::start(responses).await;
        let text = format!("[providers.p]\napi = '{api}'\nbase_url = '{}'\n{more_settings}", server.url);
        Self { server, providers: providers(&text, &[("KEY", KEY)]) }
    }

    async fn ask(&self, request: Request) -> Result<Reply, Failure> {
        self.providers.complete(request, Deltas::default()).await
    }

    /// The body that `request` is sent with, whatever the answer.
    async fn body_of(&self, request: Request) -> Value {
        let _ = self.ask(request).await;
        self.server.last().body
    }
}

async fn outcome(api: &str, response: Response) -> Result<Reply, Failure> {
    Mock::new(api, [response]).await.ask(hello("m")).await
}

fn route(provider: &str, model: &str) -> Route {
    Route { provider: provider.into(), model: model.into() }
}

fn hello(model: &str) -> Request {
    Request {
        route: route("p", model),
        agent_id: None,
        system: "Be brief.".into(),
        messages: vec![user([text("Hello")])],
        tools: Vec::new(),
        thinking: None,
        max_output_tokens: None,
    }
}

/// The request that follows `reply`: each of its calls has a result, and a tool is on offer.
fn after(model: &str, reply: &Reply) -> Request {
    let mut request = hello(model);
    let result = |part: &Part| {
        let Part::ToolCall(ToolCall { id, name, .. }) = part.clone() else { return None };
        Some(Part::ToolResult(ToolResult { call_id: id, name, text: "done".into(), failed: false }))
    };
    request.messages.push(Message { speaker: Speaker::Assistant, parts: reply.parts.clone() });
    request.messages.push(Message { speaker: Speaker::Tool, parts: reply.parts.iter().filter_map(result).collect() });
    let parameters = json!({"type": "object"}).to_string();
    request.tools.push(ToolSpec { name: "web_search".into(), description: "Searches.".into(), parameters });
    request
}

fn with_image(model: &str) -> Request {
    let image = Part::Image(Image { media_type: "image/png".into(), base64: "AAAA".into() });
    Request { messages: vec![user([text("one"), text("two"), image])], ..hello(model) }
}

fn tuned(model: &str, thinking: &str) -> Request {
    Request { thinking: Some(thinking.into()), max_output_tokens: Some(77), ..hello(model) }
}

fn user(parts: impl Into<Vec<Part>>) -> Message {
    Message { speaker: Speaker::User, parts: parts.into() }
}

fn text(text: &str) -> Part {
    Part::Text(text.into())
}

fn call(id: &str, name: &str, arguments: &str) -> Part {
    Part::ToolCall(ToolCall { id: id.into(), name: name.into(), arguments: arguments.into(), opaque: None })
}

fn finished(parts: impl Into<Vec<Part>>) -> Reply {
    Reply { parts: parts.into(), stop: Stop::Finished, tokens: None }
}

fn tokens([uncached_input, cache_read, cache_write, output]: [u64; 4]) -> Option<Tokens> {
    Some(Tokens { uncached_input, cache_read, cache_write, output })
}

/// Events as `api` frames them.
fn framed(api: &str, events: &[Value]) -> String {
    let frame = |event: &Value| match event["type"].as_str() {
        _ if api == "ollama" => format!("{event}\n"),
        Some(name) => format!("event: {name}\ndata: {event}\n\n"),
        None => format!("data: {event}\n\n"),
    };
    events.iter().map(frame).collect()
}

fn stream(api: &str, events: &[Value]) -> Response {
    Response::ok(framed(api, events))
}

/// An event of `api` that carries answer text.
fn saying(api: &str, text: &str) -> Value {
    match api {
        "openai-responses" => json!({"type": "response.output_text.delta", "delta": text}),
        "anthropic" => json!({"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}}),
        "gemini" => json!({"candidates": [{"content": {"parts": [{"text": text}]}}]}),
        "ollama" => json!({"message": {"content": text}, "done": false}),
        _ => json!({"choices": [{"delta": {"content": text}}]}),
    }
}

/// The event of `api` that ends a turn.
fn stopping(api: &str) -> Value {
    match api {
        "openai-responses" => json!({"type": "response.completed", "response": {}}),
        "anthropic" => json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}}),
        "gemini" => json!({"candidates": [{"finishReason": "STOP"}]}),
        "ollama" => json!({"done": true, "done_reason": "stop"}),
        _ => json!({"choices": [{"delta": {}, "finish_reason": "stop"}]}),
    }
}

/// What `api` sends after its stop reason and usage.
fn trailer(api: &str) -> &'static str {
    match api {
        "openai-chat" | "deepseek" => "data: [DONE]\n\n",
        "anthropic" => "event: message_stop\ndata: {\"type\":\"message_stop\"}\n\n",
        _ => "",
    }
}

/// A turn with reasoning, tool calls and usage, in each format.
fn tool_turns() -> [(&'static str, Vec<Value>); 6] {
    [
        ("openai-chat", chat::tool_turn()),
        ("deepseek", chat::tool_turn()),
        ("openai-responses", responses::tool_turn()),
        ("anthropic", anthropic::tool_turn()),
        ("gemini", gemini::tool_turn()),
        ("ollama", ollama::tool_turn()),
    ]
}

fn answer(api: &str, text: &str) -> Response {
    stream(api, &[saying(api, text), stopping(api)])
}

fn watched() -> (Deltas, tokio::sync::mpsc::Receiver<crate::Event>) {
    let deltas = Deltas { agent_id: Some("a".into()), ..Deltas::default() };
    let events = deltas.viewers.subscribe();
    (deltas, events)
}

fn delta(text: &str) -> crate::Event {
    crate::Event::Delta { agent_id: "a".into(), text: text.into() }
}

#[tokio::test]
async fn text_survives_any_chunking_and_keep_alives() {
    for api in HTTP_APIS {
        let keep_alive = if api == "ollama" { "\n" } else { ": keep-alive\n\n\n" };
        let events = [saying(api, "naïve 日本"), saying(api, " 🦀"), stopping(api)];
        let body = format!("{keep_alive}{}", framed(api, &events));
        for body in [body.replace('\n', "\r\n"), body] {
            let reply = outcome(api, Response::ok(body).in_chunks_of(1)).await;
            assert_eq!(reply, Ok(finished([text("naïve 日本 🦀")])), "{api}");
        }
    }
}

#[tokio::test]
async fn text_is_shown_before_the_stream_ends_and_dropping_the_request_hangs_up() {
    for api in HTTP_APIS {
        let mock = Mock::new(api, [stream(api, &[saying(api, "early")]).then_repeat("\n")]).await;
        let (deltas, mut events) = watched();
        tokio::select! {
            ended = mock.providers.complete(hello("m"), deltas) => panic!("{api} ended: {ended:?}"),
            event = events.recv() => assert_eq!(event, Some(delta("early"))),
        }
        mock.server.hung_up().await;
    }
}

#[tokio::test]
async fn the_key_goes_in_the_providers_own_header_and_only_when_configured() {
    for api in HTTP_APIS {
        let keyed = Mock::new(api, [answer(api, "hi")]).await;
        keyed.ask(hello("m")).await.unwrap();
        let expected = match api {
            "anthropic" => ("x-api-key".to_owned(), KEY.to_owned()),
            "gemini" => ("x-goog-api-key".to_owned(), KEY.to_owned()),
            _ => ("authorization".to_owned(), format!("Bearer {KEY}")),
        };
        assert_eq!(keyed.server.last().credentials, [expected]);

        let keyless = Mock::with(api, "", [answer(api, "hi")]).await;
        keyless.ask(hello("m")).await.unwrap();
        assert_eq!(keyless.server.last().credentials, [], "{api}");
    }
}

#[tokio::test]
async fn a_connection_serves_many_requests() {
    for api in HTTP_APIS {
        let body = framed(api, &[saying(api, "hi"), stopping(api)]) + trailer(api);
        let mock = Mock::new(api, [Response::ok(body)]).await;
        for _ in 0..10 {
            mock.ask(hello("m")).await.unwrap();
        }
        // A request may set out just before the last one's connection is back in the pool.
        assert!(mock.server.last().connection < 5, "{api}");
    }
}

#[tokio::test]
async fn model_names_are_sent_as_written() {
    for api in HTTP_APIS.into_iter().filter(|api| *api != "gemini") {
        let body = Mock::new(api, [answer(api, "hi")]).await.body_of(hello("team::qwen/qwen3-max")).await;
        assert_eq!(body["model"], "team::qwen/qwen3-max");
        for effort in ["reasoning_effort", "reasoning", "thinking", "think", "tools"] {
            assert_eq!(body.get(effort), None, "{api}");
        }
    }
}

#[tokio::test]
async fn reasoning_that_led_to_nothing_is_not_sent_back() {
    for (api, events) in [("anthropic", anthropic::tool_turn()), ("openai-responses", responses::tool_turn())] {
        let mock = Mock::new(api, [stream(api, &events)]).await;
        let mut reply = mock.ask(hello("m")).await.unwrap();
        reply.parts.retain(|part| matches!(part, Part::Reasoning(_)));
        let with_reasoning = mock.body_of(after("m", &reply)).await;
        assert_eq!(with_reasoning, mock.body_of(after("m", &finished([]))).await, "{api}");
    }
}
