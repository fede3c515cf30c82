//! Chat Completions, as spoken by DeepSeek, OpenAI and compatible servers.

use super::draft::{Decoder, Draft, items, text, tokens};
use super::failure::{self, failure};
use super::table::{Api, Provider, parse_base_url};
use super::wire::{self, Outgoing, Seal, object};
use crate::wit::model::{Failure, FailureKind, Message, Part, Reasoning, Request, Speaker, Stop, ToolSpec};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::Arc;

/// Ordinary text has about four bytes to a token. With twice that, part of it was not counted.
const MAX_BYTES_PER_TOKEN: u64 = 8;

/// The names under which servers stream reasoning, and take it back.
const REASONING_FIELDS: [&str; 2] = ["reasoning_content", "reasoning"];

/// How the servers that speak this format differ.
struct Dialect {
    seal: Seal,
    deepseek: bool,
    /// OpenAI's own models, wherever they are served.
    openai: bool,
    google: bool,
}

/// A request's JSON, with its messages near the end so that more can be added in place.
pub(super) struct Body {
    dialect: Dialect,
    json: Arc<Vec<u8>>,
    /// Where the last message ends.
    end: usize,
    text_bytes: u64,
    /// DeepSeek, also behind a gateway, refuses an assistant message that lacks `reasoning_content`.
    needs_reasoning: bool,
    /// Until that is known, where each assistant message ends.
    assistant_ends: Vec<usize>,
}

/// Lends a body's bytes to the request in flight.
struct Sent(Arc<Vec<u8>>);

impl AsRef<[u8]> for Sent {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

#[derive(Serialize)]
struct Head {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Function<Declaration>>,
    #[serde(flatten)]
    options: Value,
    messages: [(); 0],
}

#[derive(Default, Serialize)]
struct Entry {
    role: &'static str,
    content: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Function<Invocation>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_details: Option<Box<Value>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Function<T> {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    function: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Box<Value>>,
}

#[derive(Serialize)]
struct Declaration {
    name: String,
    description: String,
    parameters: Box<RawValue>,
}

#[derive(Serialize)]
struct Invocation {
    name: String,
    arguments: String,
}

impl Body {
    /// With all of `request` but its messages and its cap.
    pub fn new(provider: &Provider, request: &Request) -> Result<Self, Failure> {
        let base = parse_base_url(&provider.base_url).map_err(|problem| failure(FailureKind::Rejected, problem))?;
        let (host, model) = (base.host_str().unwrap_or_default(), &request.route.model);
        let deepseek = provider.api == Api::Deepseek || host == "api.deepseek.com";
        let openai = host == "api.openai.com"
            || host.ends_with(".openai.azure.com")
            || matches!(model.as_bytes(), [b'g', b'p', b't', b'-', b'5'..=b'9', ..] | [b'o', b'1'..=b'9', ..]);
        let (seal, google) = (Seal::new(&request.route), host.ends_with(".googleapis.com"));
        let dialect = Dialect { seal, deepseek, openai: openai && !deepseek, google };

        let mut options = json!({"model": model, "stream": true, "stream_options": {"include_usage": true}});
        match request.thinking.as_deref() {
            Some("none") if deepseek => options["thinking"] = json!({"type": "disabled"}),
            Some(effort) => options["reasoning_effort"] = effort.into(),
            None => {}
        }
        let declare = |tool: &ToolSpec| {
            let (name, description) = (tool.name.clone(), tool.description.clone());
            Ok(Function {
                id: None,
                function: Declaration { parameters: wire::schema(tool)?, name, description },
                extra_content: None,
            })
        };
        let head =
            Head { tools: request.tools.iter().map(declare).collect::<Result<_, Failure>>()?, options, messages: [] };
        let json = serde_json::to_vec(&head).expect("a body has only string keys");
        let end = json.len() - "]}".len();
        let mut body = Self {
            dialect,
            json: Arc::new(json),
            end,
            text_bytes: 0,
            needs_reasoning: deepseek,
            assistant_ends: vec![],
        };
        body.append(
            (!request.system.is_empty()).then(|| Entry::new("system", request.system.as_str())).into_iter().collect(),
        );
        Ok(body)
    }

    /// Adds `messages`, and gives the request as it then stands.
    pub fn extend(&mut self, provider: &Provider, messages: Vec<Message>, max_output_tokens: Option<u32>) -> Outgoing {
        self.append(self.dialect.entries(messages));
        // OpenAI refuses the old name, and most others ignore the new one.
        let name = if self.dialect.openai { "max_completion_tokens" } else { "max_tokens" };
        let cap = max_output_tokens.map(|cap| format!(",\"{name}\":{cap}")).unwrap_or_default();
        Arc::make_mut(&mut self.json).extend_from_slice(format!("]{cap}}}").as_bytes());
        Outgoing {
            path: "chat/completions".to_owned(),
            headers: wire::bearer(provider),
            body: bytes::Bytes::from_owner(Sent(self.json.clone())),
            decoder: Box::new(Events { sent_bytes: self.text_bytes, ..Events::default() }),
        }
    }

    fn append(&mut self, entries: Vec<Entry>) {
        let json = Arc::make_mut(&mut self.json);
        json.truncate(self.end);
        self.needs_reasoning |= entries.iter().any(|entry| entry.reasoning_content.is_some());
        if self.needs_reasoning {
            for end in self.assistant_ends.drain(..).rev() {
                json.splice(end - 1..end - 1, *br#","reasoning_content":"""#);
            }
        }
        for mut entry in entries {
            let is_assistant = entry.role == "assistant";
            entry.reasoning_content =
                entry.reasoning_content.or((is_assistant && self.needs_reasoning).then(String::new));
            json.extend((!json.ends_with(b"[")).then_some(b','));
            serde_json::to_writer(&mut *json, &entry).expect("a body has only string keys");
            self.assistant_ends.extend((is_assistant && !self.needs_reasoning).then_some(json.len()));
            self.text_bytes += entry.content.as_str().map_or(0, str::len) as u64;
        }
        self.end = json.len();
    }
}

pub(super) fn function_tool(tool: ToolSpec, schema: Value) -> Value {
    let function =
        object([("name", tool.name.into()), ("description", tool.description.into()), ("parameters", schema)]);
    object([("type", "function".into()), ("function", function)])
}

pub(super) fn message(role: &str, content: impl Into<Value>) -> Value {
    object([("role", role.into()), ("content", content.into())])
}

impl Entry {
    fn new(role: &'static str, content: impl Into<Value>) -> Self {
        Self { role, content: content.into(), ..Self::default() }
    }
}

impl Dialect {
    fn entries(&self, conversation: Vec<Message>) -> Vec<Entry> {
        let mut messages = Vec::with_capacity(conversation.len());
        for Message { speaker, parts } in conversation {
            match speaker {
                Speaker::User => messages.push(Entry::new("user", user_content(parts))),
                Speaker::Assistant => messages.push(self.assistant(parts)),
                Speaker::Tool => messages.extend(parts.into_iter().filter_map(|part| {
                    let Part::ToolResult(result) = part else { return None };
                    Some(Entry { tool_call_id: Some(self.call_id(result.call_id)), ..Entry::new("tool", result.text) })
                })),
            }
        }
        messages
    }

    fn assistant(&self, parts: Vec<Part>) -> Entry {
        let (mut entry, mut content) = (Entry::new("assistant", Value::Null), String::new());
        for part in parts {
            match part {
                Part::Text(text) => wire::append_paragraph(&mut content, text),
                Part::Reasoning(Reasoning { text, opaque }) => match self.seal.open(opaque.as_deref()) {
                    _ if self.deepseek => entry.reasoning_content = Some(text),
                    Some(field) if field == REASONING_FIELDS[0] => entry.reasoning_content = Some(text),
                    Some(field) if field == REASONING_FIELDS[1] => entry.reasoning = Some(text),
                    Some(details @ Value::Array(_)) => entry.reasoning_details = Some(details.into()),
                    _ => {}
                },
                Part::ToolCall(call) => {
                    let unsigned = || json!({"google": {"thought_signature": wire::UNSIGNED_GEMINI_CALL}});
                    let needs_signature = self.google && entry.tool_calls.is_empty();
                    let extra = self.seal.open(call.opaque.as_deref()).or_else(|| needs_signature.then(unsigned));
                    let function = Invocation { name: call.name, arguments: call.arguments };
                    entry.tool_calls.push(Function {
                        id: Some(self.call_id(call.id)),
                        function,
                        extra_content: extra.map(Box::new),
                    });
                }
                Part::Image(_) | Part::ToolResult(_) => {}
            }
        }
        Entry { content: content.into(), ..entry }
    }

    /// Other servers may have put meaning into an id, so theirs go back untouched.
    fn call_id(&self, id: String) -> String {
        if self.openai { wire::portable_id(id) } else { id }
    }
}

fn user_content(parts: Vec<Part>) -> Value {
    wire::user_content(parts, "text", |url| {
        object([("type", "image_url".into()), ("image_url", object([("url", url.into())]))])
    })
}

#[derive(Default)]
struct Events {
    /// The length of the request's text.
    sent_bytes: u64,
    refused: bool,
    reasoning: String,
    reasoning_field: Option<&'static str>,
    reasoning_details: Vec<Value>,
    /// The position of the latest call under each `index`.
    calls: HashMap<u64, usize>,
    /// The position of each call that has an id, by `index` and id.
    named_calls: HashMap<(Option<u64>, String), usize>,
    last_call: Option<usize>,
}

impl Decoder for Events {
    fn event(&mut self, event: &Value, draft: &mut Draft) -> Result<(), Failure> {
        let usage = &event["usage"];
        let details = &usage["prompt_tokens_details"];
        let cache_read =
            usage.get("prompt_cache_hit_tokens").filter(|hits| hits.is_u64()).unwrap_or(&details["cached_tokens"]);
        let reported =
            tokens(&usage["prompt_tokens"], cache_read, &details["cache_write_tokens"], &usage["completion_tokens"]);
        draft.tokens = reported.or(draft.tokens);
        self.check_nothing_was_dropped(event)?;

        let choice = &event["choices"][0];
        // A server that does not stream sends the whole message at once.
        let delta = &choice[if choice["delta"].is_null() && draft.parts.is_empty() { "message" } else { "delta" }];
        self.reasoning(delta, draft);
        draft.text(text(&delta["content"]));
        // Mistral's reasoning models stream content as blocks.
        items(&delta["content"]).iter().for_each(|block| draft.text(text(&block["text"])));
        draft.text(text(&delta["refusal"]));
        self.refused |= !text(&delta["refusal"]).is_empty();
        items(&delta["tool_calls"]).iter().for_each(|call| self.tool_call(call, draft));

        if !choice["error"].is_null() {
            return Err(failure::from_event(choice));
        }
        let native = text(&choice["native_finish_reason"]);
        let reason = if native == "MALFORMED_FUNCTION_CALL" { native } else { text(&choice["finish_reason"]) };
        draft.promised_call |= matches!(reason, "tool_calls" | "function_call");
        draft.stop = Some(match reason.to_ascii_lowercase().as_str() {
            "" => return Ok(()),
            "stop" if self.refused => Stop::Other("refusal".to_owned()),
            "stop" | "tool_calls" | "function_call" | "end_turn" | "eos" => Stop::Finished,
            "length" | "max_tokens" | "model_length" => Stop::Length,
            "error" | "abort" | "insufficient_system_resource" | "malformed_function_call" => {
                return Err(failure(FailureKind::Transient, format!("the reply ended with `{reason}`")));
            }
            _ => Stop::Other(reason.to_owned()),
        });
        Ok(())
    }

    fn end(&mut self, draft: &mut Draft) {
        let details = std::mem::take(&mut self.reasoning_details);
        let replay = if details.is_empty() { self.reasoning_field.map(Value::from) } else { Some(details.into()) };
        if let Some(replay) = replay {
            let text = std::mem::take(&mut self.reasoning);
            draft.parts.insert(0, Part::Reasoning(Reasoning { text, opaque: Some(draft.seal.close(&replay)) }));
        }
    }
}

impl Events {
    /// In this format Ollama cannot be given a window, and trims a longer request without a word.
    fn check_nothing_was_dropped(&self, event: &Value) -> Result<(), Failure> {
        match event["usage"]["prompt_tokens"].as_u64() {
            Some(read @ 1..)
                if event["system_fingerprint"] == "fp_ollama" && read < self.sent_bytes / MAX_BYTES_PER_TOKEN =>
            {
                let advice = "use the `ollama` provider or api, which sets the window";
                Err(failure(FailureKind::Rejected, format!("Ollama read only {read} tokens of the request; {advice}")))
            }
            _ => Ok(()),
        }
    }

    fn reasoning(&mut self, delta: &Value, draft: &mut Draft) {
        // Some servers send the same text under both names.
        if let Some(field) = REASONING_FIELDS.into_iter().find(|field| !text(&delta[field]).is_empty()) {
            self.reasoning_field = Some(field);
            self.reasoning.push_str(text(&delta[field]));
            draft.grow(text(&delta[field]).len());
        } else if delta["reasoning_content"].is_string() {
            self.reasoning_field.get_or_insert("reasoning_content");
        }
        for detail in items(&delta["reasoning_details"]) {
            draft.grow(detail.to_string().len());
            self.reasoning_detail(detail);
        }
    }

    /// OpenRouter streams a signed block in pieces, and the signature holds only for the whole.
    fn reasoning_detail(&mut self, detail: &Value) {
        let Some(fields) = detail.as_object() else { return };
        let continued = |last: &&mut Value| {
            matches!(text(&detail["type"]), "reasoning.text" | "reasoning.summary")
                && (&last["type"], &last["index"]) == (&detail["type"], &detail["index"])
                && text(&last["signature"]).is_empty()
        };
        let Some(last) = self.reasoning_details.last_mut().filter(continued) else {
            return self.reasoning_details.push(detail.clone());
        };
        for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
            match (name.as_str(), &mut last[name]) {
                ("text" | "summary", Value::String(so_far)) => so_far.push_str(text(value)),
                (_, slot) => *slot = value.clone(),
            }
        }
    }

    /// Servers leave out `index` or `id`, or give every call index 0, so a new id is what opens a new call.
    fn tool_call(&mut self, delta: &Value, draft: &mut Draft) {
        let (id, name, index) = (text(&delta["id"]), text(&delta["function"]["name"]), delta["index"].as_u64());
        let arguments = &delta["function"]["arguments"];
        let open = index.map_or(self.last_call, |index| self.calls.get(&index).copied()).filter(|&position| {
            draft.call(position).is_some_and(|call| match (id, name) {
                (_, "") => true,
                ("", _) => call.name.is_empty() || (call.name == name && !starts_over(&call.arguments, arguments)),
                _ => call.id == id || call.name.is_empty(),
            })
        });
        let named = self.named_calls.get(&(index, id.to_owned())).copied();
        let position = named.or(open).unwrap_or_else(|| draft.open_call(id, name));
        if open.is_none() && !id.is_empty() {
            self.named_calls.insert((index, id.to_owned()), position);
        }
        if let Some(call) = draft.call(position) {
            for (field, value) in [(&mut call.id, id), (&mut call.name, name)] {
                if field.is_empty() {
                    field.push_str(value);
                }
            }
        }
        self.calls.extend(index.map(|index| (index, position)));
        self.last_call = Some(position);
        draft.arguments(position, arguments);
        draft.seal_call(position, &delta["extra_content"]);
    }
}

/// Whether `next` begins a second object after a whole one.
fn starts_over(so_far: &str, next: &Value) -> bool {
    (next.is_object() || text(next).starts_with('{')) && serde_json::from_str::<serde::de::IgnoredAny>(so_far).is_ok()
}
