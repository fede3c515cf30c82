//! OpenAI's Responses API, with nothing stored on the server.

use super::chat::message;
use super::draft::{Decoder, Draft, items, text, tokens};
use super::failure::{self, failure};
use super::table::Provider;
use super::wire::{self, Outgoing, Seal, object};
use crate::wit::model::{Failure, FailureKind, Message, Part, Request, Speaker, Stop};
use serde_json::{Value, json};
use std::collections::HashSet;

/// The API refuses a lower cap.
const MIN_OUTPUT_TOKENS: u32 = 16;

pub(super) fn encode(provider: &Provider, request: Request, seal: &Seal) -> Result<Outgoing, Failure> {
    let mut input = Vec::new();
    for Message { speaker, parts } in request.messages {
        if speaker == Speaker::User {
            input.push(message("user", user_content(parts)));
        } else {
            input.extend(wire::without_trailing_reasoning(parts).into_iter().filter_map(|part| input_item(part, seal)));
        }
    }
    // Models that do not reason refuse to be asked for their reasoning.
    let reasons = !request.route.model.starts_with("gpt-4");
    let (model, input) = (("model", request.route.model.into()), ("input", input.into()));
    let mut body = object([model, ("store", false.into()), ("stream", true.into()), input]);
    if !request.system.is_empty() {
        body["instructions"] = request.system.into();
    }
    if reasons {
        body["include"] = json!(["reasoning.encrypted_content"]);
    }
    if let Some(effort) = request.thinking {
        body["reasoning"] = json!({"effort": effort});
    }
    if let Some(cap) = request.max_output_tokens {
        body["max_output_tokens"] = cap.max(MIN_OUTPUT_TOKENS).into();
    }
    // In strict mode the model must supply every field.
    wire::add_tools(&mut body, request.tools, |tool, schema| {
        let (name, description) = (("name", tool.name.into()), ("description", tool.description.into()));
        object([("type", "function".into()), name, description, ("parameters", schema), ("strict", false.into())])
    })?;
    let (path, headers) = ("responses".to_owned(), wire::bearer(provider));
    Ok(Outgoing { path, headers, body: body.to_string().into(), decoder: Box::<Events>::default() })
}

fn user_content(parts: Vec<Part>) -> Value {
    wire::user_content(parts, "input_text", |url| object([("type", "input_image".into()), ("image_url", url.into())]))
}

fn input_item(part: Part, seal: &Seal) -> Option<Value> {
    let kind = |name: &str| ("type", name.into());
    Some(match part {
        Part::Text(text) => {
            let content = vec![object([kind("output_text"), ("text", text.into())])];
            object([kind("message"), ("role", "assistant".into()), ("content", content.into())])
        }
        Part::Reasoning(reasoning) => {
            let encrypted = seal.open_text(reasoning.opaque.as_deref())?;
            object([kind("reasoning"), ("encrypted_content", encrypted.into()), ("summary", json!([]))])
        }
        Part::ToolCall(call) => {
            let id = ("call_id", wire::portable_id(call.id).into());
            object([kind("function_call"), id, ("name", call.name.into()), ("arguments", call.arguments.into())])
        }
        Part::ToolResult(result) => {
            let id = ("call_id", wire::portable_id(result.call_id).into());
            object([kind("function_call_output"), id, ("output", result.text.into())])
        }
        Part::Image(_) => return None,
    })
}

#[derive(Default)]
struct Events {
    /// Whether the current message's text has come as deltas.
    streamed: bool,
    refused: bool,
    /// The `output_index` of each call that has begun and not ended.
    open_calls: HashSet<Option<u64>>,
}

impl Decoder for Events {
    fn event(&mut self, event: &Value, draft: &mut Draft) -> Result<(), Failure> {
        let (delta, response) = (text(&event["delta"]), &event["response"]);
        let usage = &response["usage"];
        let cached = &usage["input_tokens_details"];
        let reported = tokens(
            &usage["input_tokens"],
            &cached["cached_tokens"],
            &cached["cache_write_tokens"],
            &usage["output_tokens"],
        );
        draft.tokens = reported.or(draft.tokens);
        match text(&event["type"]) {
            "response.output_text.delta" | "response.refusal.delta" => {
                self.streamed = true;
                self.refused |= event["type"] == "response.refusal.delta";
                draft.text(delta);
            }
            "response.reasoning_text.delta" | "response.reasoning_summary_text.delta" => draft.reasoning(delta),
            // A call is taken whole, from its finished item.
            "response.function_call_arguments.delta" => {
                self.open_calls.insert(event["output_index"].as_u64());
                draft.grow(size_of::<u64>() + delta.len());
            }
            "response.output_item.done" => {
                self.open_calls.remove(&event["output_index"].as_u64());
                self.item(&event["item"], draft);
            }
            "response.failed" => return Err(failure::from_event(&response["error"])),
            kind @ ("response.completed" | "response.incomplete") => {
                if !response["error"].is_null() {
                    return Err(failure::from_event(response));
                }
                self.reconcile(items(&response["output"]), draft);
                let completed = kind == "response.completed" && matches!(text(&response["status"]), "" | "completed");
                if completed && !self.open_calls.is_empty() {
                    return Err(failure(FailureKind::Transient, "the reply ended inside a tool call"));
                }
                draft.closed = true;
                draft.stop = Some(match text(&response["incomplete_details"]["reason"]) {
                    "max_output_tokens" => Stop::Length,
                    "" if self.refused => Stop::Other("refusal".to_owned()),
                    "" if completed => Stop::Finished,
                    "" => Stop::Other("incomplete".to_owned()),
                    reason => Stop::Other(reason.to_owned()),
                });
            }
            _ => {}
        }
        Ok(())
    }
}

impl Events {
    /// The last event's output is the reply. Some servers leave it empty, and then what was streamed stands.
    fn reconcile(&mut self, output: &[Value], draft: &mut Draft) {
        if output.is_empty() {
            return;
        }
        let messages = output.iter().filter(|item| item["type"] == "message");
        let said: String = messages.flat_map(|item| items(&item["content"])).map(block_text).collect();
        let calls = output.iter().filter(|item| item["type"] == "function_call").count();
        let streamed_calls = draft.parts.iter().filter(|part| matches!(part, Part::ToolCall(_))).count();
        if (said, calls) != (draft.said(), streamed_calls) {
            draft.start_over();
            *self = Self::default();
            output.iter().for_each(|item| self.item(item, draft));
        }
        self.open_calls.clear();
    }

    fn item(&mut self, item: &Value, draft: &mut Draft) {
        match text(&item["type"]) {
            "reasoning" if item["encrypted_content"].is_string() => draft.seal_reasoning(&item["encrypted_content"]),
            "function_call" => {
                let position = draft.open_call(text(&item["call_id"]), text(&item["name"]));
                draft.arguments(position, &item["arguments"]);
            }
            "message" => {
                let content = items(&item["content"]);
                self.refused |= content.iter().any(|block| block["type"] == "refusal");
                if !std::mem::take(&mut self.streamed) {
                    content.iter().for_each(|block| draft.text(block_text(block)));
                }
            }
            _ => {}
        }
    }
}

fn block_text(block: &Value) -> &str {
    text(&block[if block["type"] == "refusal" { "refusal" } else { "text" }])
}
