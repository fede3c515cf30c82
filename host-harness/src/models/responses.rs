//! OpenAI's Responses API, with nothing stored on the server.

use super::draft::{Decoder, Draft, items, text, tokens};
use super::failure;
use super::table::Provider;
use super::wire::{self, NEUTRAL_MODEL, Outgoing, Seal, object};
use crate::wit::model::{Failure, Message, Part, Request, Stop};
use genai::ModelIden;
use genai::adapter::AdapterKind;
use genai::chat::ChatOptions;
use serde_json::{Value, json};

pub(super) fn encode(provider: &Provider, request: Request, seal: &Seal) -> Result<Outgoing, Failure> {
    let mut messages = Vec::new();
    for Message { speaker, parts } in request.messages {
        // genai moves a message's reasoning to its front, so each stretch of reasoning begins a message.
        let mut stretch = Vec::new();
        for part in wire::without_trailing_reasoning(parts) {
            if matches!(part, Part::Reasoning(_)) && !stretch.is_empty() {
                messages.push(wire::genai_message(speaker, std::mem::take(&mut stretch), seal)?);
            }
            stretch.push(part);
        }
        messages.push(wire::genai_message(speaker, stretch, seal)?);
    }
    // Models that do not reason refuse to be asked for their reasoning.
    let reasons = !request.route.model.starts_with("gpt-4");
    let mut body = object([("model", request.route.model.into())]);
    if reasons {
        body["include"] = json!(["reasoning.encrypted_content"]);
    }
    // genai would turn a tool named `web_search` into OpenAI's own.
    wire::add_tools(&mut body, request.tools, |tool, schema| {
        let (name, description) = (("name", tool.name.into()), ("description", tool.description.into()));
        object([("type", "function".into()), name, description, ("parameters", schema), ("strict", false.into())])
    })?;
    Ok(Outgoing {
        model: ModelIden::new(AdapterKind::OpenAIResp, NEUTRAL_MODEL),
        path: "responses".to_owned(),
        headers: wire::bearer(provider),
        chat: wire::genai_request(request.system, messages),
        options: ChatOptions {
            max_tokens: request.max_output_tokens,
            reasoning_effort: wire::genai_effort(request.thinking.as_deref()),
            extra_body: Some(body),
            ..ChatOptions::default()
        },
    })
}

#[derive(Default)]
pub(super) struct Events {
    /// Whether the current message's text has come as deltas.
    streamed: bool,
    saw_item: bool,
    refused: bool,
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
                draft.text(delta);
            }
            "response.reasoning_text.delta" | "response.reasoning_summary_text.delta" => draft.reasoning(delta),
            // A call is taken whole, from its finished item.
            "response.function_call_arguments.delta" => draft.grow(delta.len()),
            "response.output_item.done" => {
                self.saw_item = true;
                self.item(&event["item"], draft);
            }
            "response.failed" => return Err(failure::from_event(&response["error"])),
            kind @ ("response.completed" | "response.incomplete") => {
                if !self.saw_item {
                    items(&response["output"]).iter().for_each(|item| self.item(item, draft));
                }
                draft.stop = Some(match text(&response["incomplete_details"]["reason"]) {
                    "max_output_tokens" => Stop::Length,
                    "" if self.refused => Stop::Other("refusal".to_owned()),
                    "" if kind == "response.completed" => Stop::Finished,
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
                    content.iter().for_each(|block| draft.text(text(&block["text"])));
                }
            }
            _ => {}
        }
    }
}
