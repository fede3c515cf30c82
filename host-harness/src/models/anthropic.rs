//! Anthropic's Messages API.

use super::chat::message;
use super::draft::{Decoder, Draft, text};
use super::table::Provider;
use super::wire::{self, Outgoing, Seal, object};
use crate::wit::model::{Failure, Message, Part, Reasoning, Request, Speaker, Stop, Tokens};
use genai::ModelIden;
use genai::adapter::AdapterKind;
use genai::chat::{CacheControl, ChatOptions};
use serde_json::{Value, json};

pub(super) fn encode(provider: &Provider, request: Request, seal: &Seal) -> Result<Outgoing, Failure> {
    // genai needs the name to choose the thinking options. The suffix stops it reading `-max` as an effort.
    let model = ModelIden::new(AdapterKind::Anthropic, format!("{}-x", request.route.model));
    // These go in the extra body because genai moves thinking blocks to the front of their message, and would turn
    // a tool named `web_search` into Anthropic's own.
    let messages = messages(request.messages, seal)?;
    let mut body = object([("model", request.route.model.into()), ("messages", messages.into())]);
    wire::add_tools(&mut body, request.tools, |tool, schema| {
        object([("name", tool.name.into()), ("description", tool.description.into()), ("input_schema", schema)])
    })?;
    let mut headers = wire::key_header(provider, "x-api-key", "");
    headers.push(("anthropic-version", "2023-06-01".to_owned()));
    Ok(Outgoing {
        model,
        path: wire::versioned(provider, "v1", "messages"),
        headers,
        chat: wire::genai_request(request.system, Vec::new()),
        options: ChatOptions {
            max_tokens: request.max_output_tokens,
            reasoning_effort: wire::genai_effort(request.thinking.as_deref()),
            cache_control: Some(CacheControl::Ephemeral),
            extra_body: Some(body),
            ..ChatOptions::default()
        },
    })
}

fn messages(conversation: Vec<Message>, seal: &Seal) -> Result<Vec<Value>, Failure> {
    let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
    for Message { speaker, parts } in conversation {
        let (role, parts) = if speaker == Speaker::Assistant {
            ("assistant", wire::without_trailing_reasoning(parts))
        } else {
            ("user", wire::join_texts(parts))
        };
        for part in parts {
            let Some(block) = block(part, seal)? else { continue };
            match turns.last_mut() {
                Some((last_role, blocks)) if *last_role == role => blocks.push(block),
                _ => turns.push((role, vec![block])),
            }
        }
    }
    // Nothing is cached without a mark. The next request begins with all of this one.
    if let Some(("user", blocks)) = turns.last_mut()
        && let Some(block) = blocks.last_mut()
    {
        block["cache_control"] = json!({"type": "ephemeral"});
    }
    Ok(turns.into_iter().map(|(role, blocks)| message(role, blocks)).collect())
}

fn block(part: Part, seal: &Seal) -> Result<Option<Value>, Failure> {
    Ok(Some(match part {
        // The API refuses blank text.
        Part::Text(text) if text.trim().is_empty() => return Ok(None),
        Part::Text(text) => object([("type", "text".into()), ("text", text.into())]),
        Part::Image(image) => {
            let (media_type, data) = (("media_type", image.media_type.into()), ("data", image.base64.into()));
            object([("type", "image".into()), ("source", object([("type", "base64".into()), media_type, data]))])
        }
        Part::Reasoning(Reasoning { text, opaque }) => match seal.open(opaque.as_deref()) {
            Some(signature @ Value::String(_)) => {
                object([("type", "thinking".into()), ("thinking", text.into()), ("signature", signature)])
            }
            redacted => return Ok(redacted.filter(Value::is_object)),
        },
        Part::ToolCall(call) => {
            let (input, id) = (wire::arguments(&call)?, wire::portable_id(call.id));
            object([("type", "tool_use".into()), ("id", id.into()), ("name", call.name.into()), ("input", input)])
        }
        Part::ToolResult(result) => object([
            ("type", "tool_result".into()),
            ("tool_use_id", wire::portable_id(result.call_id).into()),
            ("content", result.text.into()),
            ("is_error", result.failed.into()),
        ]),
    }))
}

/// The block that is streaming. Blocks come one after another.
#[derive(Default)]
pub(super) enum Events {
    #[default]
    Other,
    Thinking {
        signature: String,
    },
    ToolUse {
        position: usize,
        /// Some gateways send the input here, and no deltas.
        input: Value,
    },
}

impl Decoder for Events {
    fn event(&mut self, event: &Value, draft: &mut Draft) -> Result<(), Failure> {
        match text(&event["type"]) {
            "message_start" => usage(&event["message"]["usage"], draft),
            "content_block_start" => {
                let block = &event["content_block"];
                match text(&block["type"]) {
                    "thinking" => *self = Self::Thinking { signature: String::new() },
                    "redacted_thinking" => draft.seal_reasoning(block),
                    "tool_use" => {
                        let position = draft.open_call(text(&block["id"]), text(&block["name"]));
                        *self = Self::ToolUse { position, input: block["input"].clone() };
                    }
                    _ => {}
                }
                self.content(block, draft);
            }
            "content_block_delta" => self.content(&event["delta"], draft),
            "content_block_stop" => match std::mem::take(self) {
                Self::Thinking { signature } => draft.seal_reasoning(&signature.into()),
                Self::ToolUse { position, input } => {
                    let given = input.as_object().is_some_and(|input| !input.is_empty());
                    if given && draft.call(position).is_some_and(|call| call.arguments.is_empty()) {
                        draft.arguments(position, &input);
                    }
                }
                Self::Other => {}
            },
            "message_delta" => {
                usage(&event["usage"], draft);
                draft.stop = Some(match text(&event["delta"]["stop_reason"]) {
                    "" => return Ok(()),
                    "end_turn" | "tool_use" | "stop_sequence" => Stop::Finished,
                    "max_tokens" | "model_context_window_exceeded" => Stop::Length,
                    other => Stop::Other(other.to_owned()),
                });
            }
            _ => {}
        }
        Ok(())
    }
}

impl Events {
    fn content(&mut self, piece: &Value, draft: &mut Draft) {
        match self {
            Self::Other => draft.text(text(&piece["text"])),
            Self::Thinking { signature } => {
                draft.reasoning(text(&piece["thinking"]));
                draft.grow(text(&piece["signature"]).len());
                signature.push_str(text(&piece["signature"]));
            }
            Self::ToolUse { position, .. } => draft.arguments(*position, &piece["partial_json"]),
        }
    }
}

/// Each count is a running total, and a later event may repeat only some of them.
fn usage(usage: &Value, draft: &mut Draft) {
    let names = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"];
    let counts = names.map(|name| usage[name].as_u64());
    if counts.iter().any(Option::is_some) {
        let Tokens { uncached_input, cache_read, cache_write, output } =
            draft.tokens.get_or_insert(Tokens { uncached_input: 0, cache_read: 0, cache_write: 0, output: 0 });
        for (bucket, count) in [uncached_input, cache_read, cache_write, output].into_iter().zip(counts) {
            *bucket = count.filter(|&count| count > 0).unwrap_or(*bucket);
        }
    }
}
