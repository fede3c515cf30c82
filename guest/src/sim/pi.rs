//! A stand-in for pi with pbot's extension: it asks before each step, and may fail or die.

use super::audit::Ledger;
use super::inputs::Inputs;
use serde_json::{Value, json};

fn ask(id: &str, question: Value) -> Value {
    json!({"type": "extension_ui_request", "id": id, "method": "input", "title": "pbot", "placeholder": question.to_string()})
}

fn model_call(inputs: &mut Inputs, ledger: &mut Ledger, is_calm: bool) -> Vec<Value> {
    let (token, command) = (inputs.token("ans"), inputs.token("cmd"));
    let answer = |stop: &str, content: Value| {
        let message =
            json!({"role": "assistant", "content": content, "stopReason": stop, "usage": {"input": 9, "output": 3}});
        json!({"type": "message_end", "message": message})
    };
    let (text, settled) = (json!({"type": "text", "text": token}), json!({"type": "agent_settled"}));
    match if is_calm { 0 } else { inputs.random.u8(..8) } {
        0..=3 => {
            ledger.finished.insert(token);
            vec![answer("stop", json!([text])), settled]
        }
        4 => vec![answer(if inputs.random.bool() { "error" } else { "length" }, json!([text])), settled],
        _ => {
            let call = json!({"type": "toolCall", "id": command, "name": "bash", "arguments": {"command": command}});
            vec![
                answer("toolUse", json!([text, call])),
                ask(&command, json!({"ask": "tool", "id": command, "name": "bash"})),
            ]
        }
    }
}

/// What the child writes when it has read `line`.
pub fn react(inputs: &mut Inputs, ledger: &mut Ledger, line: &str, is_calm: bool) -> Vec<Value> {
    let line: Value = line.parse().unwrap();
    let response = |data| vec![json!({"type": "response", "id": line["id"], "command": line["type"], "data": data})];
    match (line["type"].as_str().unwrap(), line["id"].as_str().unwrap_or_default()) {
        ("born", _) => {
            let model = json!({"provider": "pi", "model": "m"});
            vec![ask(
                "hello",
                json!({"ask": "hello", "version": "9.0.0", "model": model, "system": "pi", "tools": ["bash"], "commands": []}),
            )]
        }
        ("set_model" | "steer", _) => response(json!({"contextWindow": 100_000})),
        ("prompt", _) | ("extension_ui_response", "step") => model_call(inputs, ledger, is_calm),
        ("extension_ui_response", command) if command.starts_with("cmd") => {
            if line["value"] == r#"{"refusal":null}"# {
                ledger.side_effect(command);
                ledger.reach("tool calls of pi", 1);
            }
            let result = json!({"content": [{"type": "text", "text": "done"}]});
            let ended =
                json!({"type": "tool_execution_end", "toolCallId": command, "result": result, "isError": false});
            vec![ended, ask("step", json!({"ask": "step"}))]
        }
        _ => vec![],
    }
}

#[test]
fn lines_that_are_offered_again_after_their_commit_do_not_answer_the_next_cycle() {
    use super::world::World;
    use crate::wit::process::{Event, Output};
    let mut world = World::new(1);
    world.host.state().has_pi = true;
    world.call("agent", json!({"action": "start", "name": "P", "message": "one", "runner": "pi"}));
    world.call("agent", json!({"action": "send", "agentId": "P", "message": "two", "delivery": "followUp"}));
    let id = *world.host.state().children.keys().next().unwrap();
    let offer = |world: &mut World, serial, lines: &[Value]| {
        let output = Output::Lines(lines.iter().map(Value::to_string).collect());
        world.host.state().child_events.push(Event { id, serial, output });
        world.tick().unwrap();
    };
    let (mut inputs, mut ledger, mut lines) = (Inputs::new(1), Ledger::default(), vec![]);
    for (serial, heard) in (1..).zip(["born", "set_model", "prompt"]) {
        lines = react(&mut inputs, &mut ledger, &json!({"type": heard}).to_string(), true);
        offer(&mut world, serial, &lines);
    }
    world.reload().unwrap();
    offer(&mut world, 3, &lines);
    let status = world.call("agent", json!({"action": "status", "agentId": "P"}));
    assert_eq!((&status["cycle"]["state"], &status["usage"]["modelCalls"]), (&json!("running"), &json!(1)), "{status}");
}
