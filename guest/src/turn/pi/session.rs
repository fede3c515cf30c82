//! An agent's conversation as a pi session file.

use super::protocol::{self, Block, Seal};
use crate::kernel::agent::Agent;
use crate::wit::model::{Message, Part, Speaker};
use serde_json::{Value, json};

/// As provider, model and API, this makes pi adapt a message as it would one from another model.
const FOREIGN: &str = "pbot";

pub fn file(agent: &Agent, messages: &[Message], now: u64) -> String {
    let time = chrono::DateTime::from_timestamp_millis(now as i64).unwrap_or_default().to_rfc3339();
    let header = json!({"type": "session", "version": 3, "id": agent.id, "timestamp": time, "cwd": agent.config.cwd});
    let mut text = format!("{header}\n");
    let id = |index: usize| format!("{index:08x}");
    for (index, mut message) in messages.iter().flat_map(|message| convert(agent, message)).enumerate() {
        message["timestamp"] = now.into();
        let parent = index.checked_sub(1).map(id);
        let entry =
            json!({"type": "message", "id": id(index), "parentId": parent, "timestamp": time, "message": message});
        text.push_str(&format!("{entry}\n"));
    }
    text
}

fn convert(agent: &Agent, message: &Message) -> Vec<Value> {
    let mut api = None;
    let mut unseal = |opaque: &Option<String>| {
        let seal = opaque.as_deref().and_then(protocol::parse::<Seal>);
        seal.inspect(|seal| api = Some(seal.api.clone())).unwrap_or_default()
    };
    let (mut content, mut results) = (vec![], vec![]);
    for part in &message.parts {
        match part {
            Part::Text(text) => content.push(Block::Text { text: text.clone() }),
            Part::Image(image) => content.push(Block::image(image.clone())),
            Part::Reasoning(reasoning) => {
                let Seal { signature, redacted, .. } = unseal(&reasoning.opaque);
                content.push(Block::Thinking {
                    thinking: reasoning.text.clone(),
                    thinking_signature: signature,
                    redacted,
                });
            }
            Part::ToolCall(call) => content.push(Block::ToolCall {
                id: call.id.clone(),
                name: call.name.clone(),
                arguments: protocol::parse(&call.arguments).unwrap_or_else(|| json!({})),
                thought_signature: unseal(&call.opaque).signature,
            }),
            Part::ToolResult(result) => results.push(json!({
                "role": "toolResult", "toolCallId": result.call_id, "toolName": result.name,
                "content": [Block::Text { text: result.text.clone() }], "isError": result.failed,
            })),
        }
    }
    match message.speaker {
        Speaker::User => vec![json!({"role": "user", "content": content})],
        Speaker::Tool => results,
        Speaker::Assistant => {
            // Only what the present model sealed is still in the conversation.
            let route = &agent.config.route;
            let [api, provider, model] =
                api.as_deref().map_or([FOREIGN; 3], |api| [api, &route.provider, &route.model]);
            let has_calls = content.iter().any(|block| matches!(block, Block::ToolCall { .. }));
            let cost = json!({"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0, "total": 0});
            vec![json!({
                "role": "assistant", "content": content, "api": api, "provider": provider, "model": model,
                "usage": {"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0, "totalTokens": 0, "cost": cost},
                "stopReason": if has_calls { "toolUse" } else { "stop" },
            })]
        }
    }
}
