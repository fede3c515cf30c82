//! A model that may say anything, call any tool that it has or has not, and fail in every way.

use super::host::SHELL;
use super::inputs::{CATALOG, Inputs, items};
use super::mangle;
use super::world::{call, say, text_of};
use crate::wit::model::{Failure, FailureKind, Part, Reply, Request, Stop, Tokens};
use serde_json::json;

const FAILURES: [FailureKind; 7] = [
    FailureKind::Unauthorized,
    FailureKind::Rejected,
    FailureKind::Overflow,
    FailureKind::Quota,
    FailureKind::RateLimited,
    FailureKind::Unreachable,
    FailureKind::Transient,
];
/// Called more often than the rest, since they lead to more work.
const BUSY_TOOLS: [&str; 8] = [
    SHELL,
    "write",
    "message_bot",
    "create_child_bot",
    "pbot_agent",
    "pbot_team_message",
    "message_friend_bot",
    "ask_user",
];

fn tool_call(inputs: &mut Inputs, request: &Request) -> Part {
    let busy: Vec<_> = request.tools.iter().filter(|tool| BUSY_TOOLS.contains(&tool.name.as_str())).collect();
    let tool = if inputs.one_in(3) { inputs.random.choice(&request.tools) } else { inputs.random.choice(busy) };
    let name = tool.filter(|_| !inputs.one_in(20)).map_or(SHELL, |tool| &tool.name);
    let command = items(&CATALOG["commands"]).iter().find(|command| command["tool"]["name"] == name);
    let arguments = match (name, command) {
        ("pbot_agent", Some(command)) if inputs.random.bool() => inputs.for_action(command, "start"),
        (_, Some(command)) => inputs.for_action(command, ""),
        (SHELL, _) => {
            json!({"command": format!("{}{}", if inputs.one_in(3) { "sudo " } else { "" }, inputs.token("cmd"))})
        }
        ("write", _) => json!({"path": format!("out/{}.txt", inputs.random.u8(..3)), "content": inputs.token("put")}),
        ("ask_user", _) => json!({"question": "Which?"}),
        _ => json!({"path": "note.txt"}),
    };
    call(name, arguments)
}

fn plan(inputs: &mut Inputs) -> String {
    let order = ["delivery-analyst", "delivery-builder", "delivery-tester", "delivery-reviewer"];
    let assignment =
        |(index, id)| json!({"agentId": id, "task": "do it", "dependsOn": order[..inputs.random.usize(..=index)]});
    let assignments: Vec<_> = order.iter().enumerate().map(assignment).collect();
    json!({"decision": "run", "reason": "", "summary": "", "memberOrder": order, "assignments": assignments})
        .to_string()
}

/// Its text begins with `token`. A `calm` one simply finishes.
pub fn outcome(inputs: &mut Inputs, request: &Request, token: &str, is_calm: bool) -> Result<Reply, Failure> {
    let texts = request.messages.iter().flat_map(|message| &message.parts).map(text_of);
    let prompt: String = std::iter::once(request.system.as_str()).chain(texts).collect();
    let output = inputs.random.u64(1..400).min(request.max_output_tokens.map_or(u64::MAX, u64::from));
    let tokens = Some(Tokens { uncached_input: prompt.len() as u64 / 4, cache_read: 0, cache_write: 0, output });
    let tokens = tokens.filter(|_| !inputs.one_in(10));
    let verdict = match () {
        () if prompt.contains("You plan a workflow") => plan(inputs),
        () if prompt.contains("You review a workflow") => {
            json!({"approved": inputs.random.bool(), "feedback": "more"}).to_string()
        }
        () => String::new(),
    };
    let verdict = if inputs.one_in(5) { mangle::text(&mut inputs.random, &verdict) } else { verdict };
    let (mut parts, mut stop) = (vec![say(&format!("{token} {verdict}"))], Stop::Finished);
    match if is_calm { 0 } else { inputs.random.u8(..40) } {
        0..=15 => {}
        16..=33 => parts.extend((0..inputs.random.u8(1..=3)).map(|_| tool_call(inputs, request))),
        34 => stop = if inputs.random.bool() { Stop::Length } else { Stop::Other("filtered".into()) },
        35 => parts.clear(),
        _ => {
            let (kind, retry_after_ms) = (inputs.random.choice(FAILURES).unwrap(), inputs.one_in(3).then_some(2000));
            let partial_text = if inputs.one_in(3) { "half an ans".into() } else { String::new() };
            return Err(Failure {
                kind,
                message: "the model failed".into(),
                retry_after_ms,
                partial_text,
                tokens: None,
            });
        }
    }
    Ok(Reply { parts, stop, tokens })
}
