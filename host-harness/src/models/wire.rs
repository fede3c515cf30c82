//! What the wire formats share when they shape a request.

use super::draft::Decoder;
use super::failure::failure;
use super::table::Provider;
use crate::wit::model::{Failure, FailureKind, Part, ToolCall, ToolSpec};
use crate::wit::types::Route;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sha2::{Digest, Sha256};

/// The shortest limit that a provider sets on a call's id.
const MAX_CALL_ID_BYTES: usize = 40;

/// What Gemini takes in place of a signature, on a call that another model made.
pub(super) const UNSIGNED_GEMINI_CALL: &str = "skip_thought_signature_validator";

/// A request, and what reads its answer.
pub(super) struct Outgoing {
    /// What follows the base URL.
    pub path: String,
    pub headers: Vec<(&'static str, String)>,
    pub body: bytes::Bytes,
    pub decoder: Box<dyn Decoder>,
}

/// Wraps what a provider needs back, so that it returns to no other route, where it would be refused.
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
    format!("call_{}", hex::encode(&Sha256::digest(id)[..16]))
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

/// An effort in tokens, for the models that take no level.
pub(super) fn thinking_budget(effort: &str) -> u32 {
    match effort {
        "minimal" | "low" => 1024,
        "medium" => 8000,
        _ => 24_000,
    }
}

/// A user's parts in either of OpenAI's formats: plain text, or blocks if there is an image, which goes as a data URL.
pub(super) fn user_content(parts: Vec<Part>, text_type: &str, image_block: fn(String) -> Value) -> Value {
    let mut parts = join_texts(parts);
    if let [Part::Text(text)] = &mut parts[..] {
        return std::mem::take(text).into();
    }
    let block = |part| match part {
        Part::Text(text) => Some(object([("type", text_type.into()), ("text", text.into())])),
        Part::Image(image) => Some(image_block(format!("data:{};base64,{}", image.media_type, image.base64))),
        _ => None,
    };
    parts.into_iter().filter_map(block).collect()
}
