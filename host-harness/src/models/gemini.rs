//! Gemini's own API.

use super::draft::{Decoder, Draft, items, text, tokens};
use super::failure::failure;
use super::table::Provider;
use super::wire::{self, Outgoing, Seal, object};
use crate::wit::model::{Failure, FailureKind, Message, Part, Request, Speaker, Stop};
use serde_json::{Value, json};

pub(super) fn encode(provider: &Provider, request: Request, seal: &Seal) -> Result<Outgoing, Failure> {
    let model = request.route.model.trim_start_matches("models/");
    // From Gemini 3 on, thinking is set by level and calls must be signed.
    let is_old = model.starts_with("gemini-2");
    let mut contents = Vec::new();
    for Message { speaker, parts } in request.messages {
        let (role, parts) =
            if speaker == Speaker::Assistant { ("model", parts) } else { ("user", wire::join_texts(parts)) };
        let parts = encode_parts(parts, seal, !is_old)?;
        if !parts.is_empty() {
            contents.push(object([("role", role.into()), ("parts", parts.into())]));
        }
    }
    let mut body = object([("contents", contents.into())]);
    if !request.system.is_empty() {
        body["systemInstruction"] = json!({"parts": [{"text": request.system}]});
    }
    // `parameters` takes only a small subset of JSON Schema.
    wire::add_tools(&mut body, request.tools, |tool, schema| {
        object([("name", tool.name.into()), ("description", tool.description.into()), ("parametersJsonSchema", schema)])
    })?;
    if let Some(tools) = body.get_mut("tools") {
        *tools = vec![object([("functionDeclarations", tools.take())])].into();
    }
    if let Some(effort) = request.thinking {
        body["generationConfig"]["thinkingConfig"] = if is_old {
            json!({"thinkingBudget": wire::thinking_budget(&effort)})
        } else {
            json!({"thinkingLevel": effort.to_uppercase()})
        };
    }
    if let Some(cap) = request.max_output_tokens {
        body["generationConfig"]["maxOutputTokens"] = cap.into();
    }
    Ok(Outgoing {
        path: wire::versioned(provider, "v1beta", &format!("models/{model}:streamGenerateContent?alt=sse")),
        headers: wire::key_header(provider, "x-goog-api-key", ""),
        body: body.to_string().into(),
        decoder: Box::new(Events),
    })
}

fn encode_parts(parts: Vec<Part>, seal: &Seal, mut needs_signed_call: bool) -> Result<Vec<Value>, Failure> {
    let (mut encoded, mut signature) = (Vec::new(), None);
    for part in parts {
        let mut part = match part {
            Part::Reasoning(reasoning) => {
                signature = seal.open_text(reasoning.opaque.as_deref()).or(signature);
                continue;
            }
            Part::Text(text) => object([("text", text.into())]),
            Part::Image(image) => {
                object([("inlineData", object([("mimeType", image.media_type.into()), ("data", image.base64.into())]))])
            }
            Part::ToolCall(call) => {
                // Only the first call of a message is checked.
                let unsigned = std::mem::take(&mut needs_signed_call).then(|| wire::UNSIGNED_GEMINI_CALL.to_owned());
                signature = seal.open_text(call.opaque.as_deref()).or(signature).or(unsigned);
                let (args, id) = (wire::arguments(&call)?, wire::portable_id(call.id));
                object([("functionCall", object([("id", id.into()), ("name", call.name.into()), ("args", args)]))])
            }
            Part::ToolResult(result) => {
                let response = object([(if result.failed { "error" } else { "output" }, result.text.into())]);
                let (id, name) = (("id", wire::portable_id(result.call_id).into()), ("name", result.name.into()));
                object([("functionResponse", object([id, name, ("response", response)]))])
            }
        };
        if let Some(signature) = signature.take() {
            part["thoughtSignature"] = signature.into();
        }
        encoded.push(part);
    }
    Ok(encoded)
}

struct Events;

impl Decoder for Events {
    fn event(&mut self, event: &Value, draft: &mut Draft) -> Result<(), Failure> {
        let usage = &event["usageMetadata"];
        let cache_read = &usage["cachedContentTokenCount"];
        if let Some(mut tokens) =
            tokens(&usage["promptTokenCount"], cache_read, &Value::Null, &usage["candidatesTokenCount"])
        {
            tokens.output = tokens.output.saturating_add(usage["thoughtsTokenCount"].as_u64().unwrap_or(0));
            draft.tokens = Some(tokens);
        }
        let candidate = &event["candidates"][0];
        items(&candidate["content"]["parts"]).iter().for_each(|part| read_part(part, draft));
        let reason = event["promptFeedback"]["blockReason"].as_str().unwrap_or(text(&candidate["finishReason"]));
        draft.stop = Some(match reason {
            "" | "FINISH_REASON_UNSPECIFIED" => return Ok(()),
            "STOP" => Stop::Finished,
            "MAX_TOKENS" => Stop::Length,
            reason @ ("MALFORMED_FUNCTION_CALL" | "MALFORMED_RESPONSE") => {
                return Err(failure(FailureKind::Transient, format!("the reply ended with `{reason}`")));
            }
            other => Stop::Other(other.to_owned()),
        });
        Ok(())
    }
}

fn read_part(part: &Value, draft: &mut Draft) {
    let signature = &part["thoughtSignature"];
    if let Some(call) = part.get("functionCall").filter(|call| !call.is_null()) {
        let position = draft.open_call(text(&call["id"]), text(&call["name"]));
        draft.arguments(position, &call["args"]);
        return draft.seal_call(position, signature);
    }
    if part["thought"] == true {
        draft.reasoning(text(&part["text"]));
    } else {
        draft.text(text(&part["text"]));
    }
    if signature.is_string() {
        // A text's signature comes with its last piece. Kept just before the text, it goes back on it.
        let signed = draft.parts.pop_if(|last| matches!(last, Part::Text(_)));
        draft.seal_reasoning(signature);
        draft.parts.extend(signed);
    }
}
