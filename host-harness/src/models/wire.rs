//! What the wire formats share when they shape a request.

use super::failure::failure;
use super::table::Provider;
use crate::wit::model::{Failure, FailureKind, Image, Part, Speaker, ToolCall, ToolSpec};
use crate::wit::types::Route;
use genai::ModelIden;
use genai::chat::{self, ChatMessage, ChatOptions, ChatRequest, ChatRole, ContentPart};
use serde::de::DeserializeOwned;
use serde_json::Value;
use sha2::{Digest, Sha256};

/// The model name that genai is given where the true one goes in the extra body. genai reads meaning into names: it
/// would cut `qwen3-max` to `qwen3`, and turn prompt caching off for recent OpenAI models.
pub(super) const NEUTRAL_MODEL: &str = "model";

/// The shortest limit that a provider sets on a call's id.
const MAX_CALL_ID_BYTES: usize = 40;

/// A request for genai to send.
pub(super) struct Outgoing {
    pub model: ModelIden,
    /// What follows the base URL.
    pub path: String,
    pub headers: Vec<(&'static str, String)>,
    pub chat: ChatRequest,
    pub options: ChatOptions,
}

/// Wraps what a provider needs back, so that it returns to no other route, where it would be refused.
#[derive(Clone)]
pub(super) struct Seal(String);

impl Seal {
    pub fn new(route: &Route) -> Self {
        Self(format!("{}/{}\n", route.provider, route.model))
    }

    pub fn close(&self, data: &Value) -> String {
        format!("{}{data}", self.0)
    }

    pub fn open(&self, opaque: Option<&str>) -> Option<Value> {
        serde_json::from_str(opaque?.strip_prefix(&self.0)?).ok()
    }

    pub fn open_text(&self, opaque: Option<&str>) -> Option<String> {
        serde_json::from_value(self.open(opaque)?).ok()
    }
}

/// A JSON object that takes its values; `json!` would copy them.
pub(super) fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Value::Object(fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

pub(super) fn key_header(provider: &Provider, name: &'static str, scheme: &str) -> Vec<(&'static str, String)> {
    provider.key.iter().map(|key| (name, format!("{scheme}{}", key.0))).collect()
}

pub(super) fn bearer(provider: &Provider) -> Vec<(&'static str, String)> {
    key_header(provider, "authorization", "Bearer ")
}

/// Some APIs' base URLs are written both with and without the version.
pub(super) fn versioned(provider: &Provider, version: &str, path: &str) -> String {
    let last = provider.base_url.split('?').next().and_then(|base| base.trim_end_matches('/').rsplit('/').next());
    if matches!(last, Some("v1" | "v1beta" | "v1alpha")) { path.to_owned() } else { format!("{version}/{path}") }
}

/// An id that every provider takes. It depends on `id` alone, so a call and its result stay paired.
pub(super) fn portable_id(id: String) -> String {
    if id.len() <= MAX_CALL_ID_BYTES && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)) {
        return id;
    }
    Sha256::digest(id).iter().take(16).fold("call_".to_owned(), |id, byte| format!("{id}{byte:02x}"))
}

pub(super) fn arguments(call: &ToolCall) -> Result<Value, Failure> {
    parse(&call.arguments, "arguments", &call.name)
}

pub(super) fn schema<T: DeserializeOwned>(tool: &ToolSpec) -> Result<T, Failure> {
    parse(&tool.parameters, "parameters", &tool.name)
}

fn parse<T: DeserializeOwned>(json: &str, what: &str, tool: &str) -> Result<T, Failure> {
    serde_json::from_str(json)
        .map_err(|error| failure(FailureKind::Rejected, format!("the {what} of `{tool}` are not JSON: {error}")))
}

/// Adds the tools, if any, to a request body: some servers refuse an empty list.
pub(super) fn add_tools(
    body: &mut Value,
    tools: Vec<ToolSpec>,
    shape: fn(ToolSpec, Value) -> Value,
) -> Result<(), Failure> {
    if !tools.is_empty() {
        body["tools"] =
            tools.into_iter().map(|tool| schema(&tool).map(|schema| shape(tool, schema))).collect::<Result<_, _>>()?;
    }
    Ok(())
}

pub(super) fn append_paragraph(text: &mut String, paragraph: String) {
    if text.is_empty() {
        *text = paragraph;
    } else {
        text.extend(["\n\n", &paragraph]);
    }
}

/// A user's parts with each run of texts made one.
pub(super) fn join_texts(parts: Vec<Part>) -> Vec<Part> {
    let mut joined = Vec::new();
    for part in parts {
        match (joined.last_mut(), part) {
            (Some(Part::Text(text)), Part::Text(next)) => append_paragraph(text, next),
            (_, part) => joined.push(part),
        }
    }
    joined
}

/// Anthropic and OpenAI refuse reasoning that led to nothing, as in a reply that was cut short.
pub(super) fn without_trailing_reasoning(mut parts: Vec<Part>) -> Vec<Part> {
    while parts.pop_if(|last| matches!(last, Part::Reasoning(_))).is_some() {}
    parts
}

pub(super) fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type, image.base64)
}

/// A message in genai's terms, for the APIs whose `opaque` is one signature.
pub(super) fn genai_message(speaker: Speaker, parts: Vec<Part>, seal: &Seal) -> Result<ChatMessage, Failure> {
    let (role, parts) = match speaker {
        Speaker::User => (ChatRole::User, join_texts(parts)),
        Speaker::Assistant => (ChatRole::Assistant, parts),
        Speaker::Tool => (ChatRole::Tool, parts),
    };
    let mut content = Vec::new();
    for part in parts {
        content.push(match part {
            Part::Text(text) => ContentPart::Text(text),
            Part::Image(image) => ContentPart::Binary(chat::Binary::from_base64(image.media_type, image.base64, None)),
            Part::Reasoning(reasoning) => match seal.open_text(reasoning.opaque.as_deref()) {
                Some(signature) => ContentPart::ThoughtSignature(signature),
                None => continue,
            },
            Part::ToolCall(call) => ContentPart::ToolCall(chat::ToolCall {
                fn_arguments: arguments(&call)?,
                thought_signatures: seal.open_text(call.opaque.as_deref()).map(|signature| vec![signature]),
                call_id: portable_id(call.id),
                fn_name: call.name,
            }),
            Part::ToolResult(result) => ContentPart::ToolResponse(chat::ToolResponse {
                call_id: portable_id(result.call_id),
                fn_name: Some(result.name),
                content: result.text,
            }),
        });
    }
    Ok(ChatMessage::new(role, content))
}

pub(super) fn genai_request(system: String, messages: Vec<ChatMessage>) -> ChatRequest {
    ChatRequest { system: Some(system).filter(|system| !system.is_empty()), messages, ..ChatRequest::default() }
}

pub(super) fn genai_effort(thinking: Option<&str>) -> Option<chat::ReasoningEffort> {
    thinking.and_then(chat::ReasoningEffort::from_keyword)
}
