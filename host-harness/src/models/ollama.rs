//! Ollama's own API, the only one in which it can be told the window. Its default is a few thousand tokens, past
//! which it drops the start of the conversation without a word.

use super::chat::{function_tool, message};
use super::draft::{Decoder, Draft, items, text, tokens};
use super::table::Provider;
use super::wire::{self, Outgoing, object};
use crate::wit::model::{Failure, Message, Part, Request, Speaker, Stop};
use serde_json::{Value, json};

pub(super) fn encode(provider: &Provider, request: Request) -> Result<Outgoing, Failure> {
    let mut messages = Vec::from_iter((!request.system.is_empty()).then(|| message("system", request.system)));
    for Message { speaker, parts } in request.messages {
        let mut entry = message(if speaker == Speaker::User { "user" } else { "assistant" }, "");
        let (mut content, mut thinking, mut images, mut calls) = (String::new(), String::new(), Vec::new(), Vec::new());
        for part in parts {
            match part {
                Part::Text(text) => wire::append_paragraph(&mut content, text),
                Part::Reasoning(reasoning) => wire::append_paragraph(&mut thinking, reasoning.text),
                Part::Image(image) => images.push(Value::from(image.base64)),
                Part::ToolCall(call) => {
                    let function = object([("arguments", wire::arguments(&call)?), ("name", call.name.into())]);
                    calls.push(object([("id", call.id.into()), ("function", function)]));
                }
                Part::ToolResult(result) => {
                    let mut entry = message("tool", result.text);
                    entry["tool_name"] = result.name.into();
                    entry["tool_call_id"] = result.call_id.into();
                    messages.push(entry);
                }
            }
        }
        if speaker != Speaker::Tool {
            entry["content"] = content.into();
            entry["thinking"] = thinking.into();
            entry["images"] = images.into();
            entry["tool_calls"] = calls.into();
            messages.push(entry);
        }
    }
    let mut body = object([("model", request.route.model.into()), ("messages", messages.into())]);
    body["stream"] = true.into();
    // An error is better than an answer to part of the conversation.
    body["truncate"] = false.into();
    body["options"] = json!({"num_ctx": provider.context_window});
    if let Some(cap) = request.max_output_tokens {
        body["options"]["num_predict"] = cap.into();
    }
    if let Some(effort) = request.thinking {
        body["think"] = if effort == "none" { false.into() } else { effort.into() };
    }
    wire::add_tools(&mut body, request.tools, function_tool)?;
    let (path, headers) = ("api/chat".to_owned(), wire::bearer(provider));
    Ok(Outgoing { path, headers, body: body.to_string().into(), decoder: Box::new(Events) })
}

struct Events;

impl Decoder for Events {
    fn event(&mut self, event: &Value, draft: &mut Draft) -> Result<(), Failure> {
        let message = &event["message"];
        draft.reasoning(text(&message["thinking"]));
        draft.text(text(&message["content"]));
        for call in items(&message["tool_calls"]) {
            let position = draft.open_call(text(&call["id"]), text(&call["function"]["name"]));
            draft.arguments(position, &call["function"]["arguments"]);
        }
        if event["done"] == true {
            draft.closed = true;
            let cache_read = &event["prompt_eval_cached_count"];
            draft.tokens = tokens(&event["prompt_eval_count"], cache_read, &Value::Null, &event["eval_count"]);
            draft.stop = Some(match text(&event["done_reason"]) {
                "stop" | "" => Stop::Finished,
                "length" => Stop::Length,
                other => Stop::Other(other.to_owned()),
            });
        }
        Ok(())
    }
}
