//! Gemini's own API.

use super::draft::{Decoder, Draft, items, text, tokens};
use super::failure::failure;
use super::table::Provider;
use super::wire::{self, Outgoing, Seal};
use crate::wit::model::{Failure, FailureKind, Part, Request, Stop, ToolSpec};
use genai::ModelIden;
use genai::adapter::AdapterKind;
use genai::chat::{ChatOptions, Tool};
use serde_json::Value;

pub(super) fn encode(provider: &Provider, request: Request, seal: &Seal) -> Result<Outgoing, Failure> {
    let model = request.route.model.trim_start_matches("models/");
    let messages =
        request.messages.into_iter().map(|message| wire::genai_message(message.speaker, message.parts, seal));
    let mut chat = wire::genai_request(request.system, messages.collect::<Result<_, _>>()?);
    if !request.tools.is_empty() {
        chat.tools = Some(request.tools.into_iter().map(tool).collect::<Result<_, _>>()?);
    }
    Ok(Outgoing {
        model: ModelIden::new(AdapterKind::Gemini, model),
        path: wire::versioned(provider, "v1beta", &format!("models/{model}:streamGenerateContent?alt=sse")),
        headers: wire::key_header(provider, "x-goog-api-key", ""),
        chat,
        options: ChatOptions {
            max_tokens: request.max_output_tokens,
            reasoning_effort: wire::genai_effort(request.thinking.as_deref()),
            ..ChatOptions::default()
        },
    })
}

fn tool(spec: ToolSpec) -> Result<Tool, Failure> {
    let schema = wire::schema(&spec)?;
    Ok(Tool::new(spec.name).with_description(spec.description).with_schema(schema))
}

pub(super) struct Events;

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
        let reason = event["promptFeedback"].get("blockReason").unwrap_or(&candidate["finishReason"]);
        draft.stop = Some(match text(reason) {
            "" => return Ok(()),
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
    if let Some(call) = part.get("functionCall") {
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
