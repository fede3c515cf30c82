//! Anthropic's Messages API.

use super::chat::message;
use super::draft::{Decoder, Draft, text};
use super::failure::failure;
use super::table::Provider;
use super::wire::{self, Outgoing, Seal, object};
use crate::wit::model::{Failure, FailureKind, Message, Part, Reasoning, Request, Speaker, Stop, Tokens};
use serde_json::{Value, json};
use std::collections::HashMap;

/// The API refuses a smaller `budget_tokens`.
const MIN_THINKING_BUDGET: u32 = 1024;

pub(super) fn encode(provider: &Provider, request: Request, seal: &Seal) -> Result<Outgoing, Failure> {
    let claude = Claude::named(&request.route.model);
    // The API needs a cap, and refuses one above the model's limit.
    let limit = provider.max_output_tokens.unwrap_or(claude.output_limit());
    let cap = request.max_output_tokens.map_or(limit, |cap| cap.min(limit));
    let mut body = request.thinking.map_or(json!({}), |effort| claude.thinking(&effort, cap));
    body["model"] = request.route.model.into();
    body["max_tokens"] = cap.into();
    body["stream"] = true.into();
    if !request.system.is_empty() {
        body["system"] = json!([{"type": "text", "text": request.system, "cache_control": {"type": "ephemeral"}}]);
    }
    wire::add_tools(&mut body, request.tools, |tool, schema| {
        object([("name", tool.name.into()), ("description", tool.description.into()), ("input_schema", schema)])
    })?;
    body["messages"] = messages(request.messages, seal)?.into();
    let mut headers = wire::key_header(provider, "x-api-key", "");
    headers.push(("anthropic-version", "2023-06-01".to_owned()));
    let path = wire::versioned(provider, "v1", "messages");
    Ok(Outgoing { path, headers, body: body.to_string().into(), decoder: Box::<Events>::default() })
}

/// What a model's name says of the options that it takes.
struct Claude<'a> {
    name: &'a str,
    /// Absent for another maker's model behind this API.
    version: Option<(u8, u8)>,
}

impl<'a> Claude<'a> {
    fn named(name: &'a str) -> Self {
        let words = name.split_once("claude-").unwrap_or_default().1.split(['-', '.', '@']);
        let mut numbers = words.filter_map(|word| word.parse().ok());
        Self { name, version: numbers.next().map(|major| (major, numbers.next().unwrap_or(0))) }
    }

    fn is_since(&self, version: (u8, u8)) -> bool {
        self.version >= Some(version)
    }

    fn output_limit(&self) -> u32 {
        match self.version {
            Some((5.., _)) if !self.name.contains("sonnet") => 128_000,
            Some((5.., _) | (4, 5..)) => 64_000,
            Some((3, ..7)) => 4096,
            _ => 32_000,
        }
    }

    /// The fields of a request that set `effort`. Where thinking cannot be turned off, `none` is the least of it.
    fn thinking(&self, effort: &str, cap: u32) -> Value {
        let always_thinks = self.is_since((5, 5)) || self.name.contains("fable") || self.name.contains("mythos");
        // A budget counts against the cap, and must leave room for the answer.
        let budget = wire::thinking_budget(effort).min(cap / 2);
        let adaptive = |effort| json!({"thinking": {"type": "adaptive"}, "output_config": {"effort": effort}});
        match effort {
            "none" if always_thinks && self.name.contains("sonnet") => json!({"thinking": {"type": "between_tools"}}),
            "none" if always_thinks => adaptive("low"),
            "none" => json!({"thinking": {"type": "disabled"}}),
            _ if always_thinks || self.is_since((4, 6)) => adaptive(effort),
            _ if budget < MIN_THINKING_BUDGET => json!({}),
            _ => json!({"thinking": {"type": "enabled", "budget_tokens": budget}}),
        }
    }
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

/// The blocks that need remembering, by `index`. Gateways interleave those of parallel calls.
#[derive(Default)]
struct Events(HashMap<Option<u64>, Block>);

enum Block {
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
        let index = event["index"].as_u64();
        match text(&event["type"]) {
            "message_start" => usage(&event["message"]["usage"], draft),
            "content_block_start" => {
                let block = &event["content_block"];
                self.start(index, block, draft);
                self.content(index, block, draft)?;
            }
            "content_block_delta" => self.content(index, &event["delta"], draft)?,
            "content_block_stop" => {
                if let Some(Block::Thinking { signature }) = self.0.get_mut(&index) {
                    draft.seal_reasoning(&std::mem::take(signature).into());
                }
            }
            "message_delta" => {
                usage(&event["usage"], draft);
                let reason = text(&event["delta"]["stop_reason"]);
                draft.promised_call |= reason == "tool_use";
                draft.stop = Some(match reason {
                    "" => return Ok(()),
                    "end_turn" | "tool_use" | "stop_sequence" => Stop::Finished,
                    "max_tokens" | "model_context_window_exceeded" => Stop::Length,
                    other => Stop::Other(other.to_owned()),
                });
            }
            "message_stop" => draft.closed = true,
            _ => {}
        }
        Ok(())
    }

    fn end(&mut self, draft: &mut Draft) {
        self.0.drain().for_each(|(_, block)| block.close(draft));
    }
}

impl Block {
    fn close(self, draft: &mut Draft) {
        if let Self::ToolUse { position, input } = self
            && input.as_object().is_some_and(|input| !input.is_empty())
            && draft.call(position).is_some_and(|call| call.arguments.is_empty())
        {
            draft.arguments(position, &input);
        }
    }
}

impl Events {
    fn start(&mut self, index: Option<u64>, block: &Value, draft: &mut Draft) {
        if let Some(earlier) = self.0.remove(&index) {
            earlier.close(draft);
        }
        let started = match text(&block["type"]) {
            "thinking" => Block::Thinking { signature: String::new() },
            "redacted_thinking" => return draft.seal_reasoning(block),
            "tool_use" => {
                let position = draft.open_call(text(&block["id"]), text(&block["name"]));
                Block::ToolUse { position, input: block["input"].clone() }
            }
            _ => return,
        };
        draft.grow(size_of::<Block>() + block["input"].to_string().len());
        self.0.insert(index, started);
    }

    fn content(&mut self, index: Option<u64>, piece: &Value, draft: &mut Draft) -> Result<(), Failure> {
        draft.text(text(&piece["text"]));
        match self.0.get_mut(&index) {
            Some(Block::ToolUse { position, .. }) => draft.arguments(*position, &piece["partial_json"]),
            _ if !text(&piece["partial_json"]).is_empty() => {
                return Err(failure(FailureKind::Transient, "arguments came for a tool call that had not begun"));
            }
            Some(Block::Thinking { signature }) => {
                draft.reasoning(text(&piece["thinking"]));
                draft.grow(text(&piece["signature"]).len());
                signature.push_str(text(&piece["signature"]));
            }
            None => {}
        }
        Ok(())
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
