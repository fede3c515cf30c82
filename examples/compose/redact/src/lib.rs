//! Wraps the `model` import: no email address in a request's text reaches the provider.

use exports::pbot::engine::model::{Ended, Failure, Guest, Message, ModelInfo, Part, Request, Route};
use pbot::engine::model as provider;
use regex_lite::Regex;
use std::sync::LazyLock;

wit_bindgen::generate!({
    path: "../../../wit",
    inline: "
        package example:redact;
        world redact {
            import pbot:engine/model@0.1.0;
            export pbot:engine/model@0.1.0;
        }",
    world: "example:redact/redact",
    generate_all,
    // The import and the export then share their Rust types, so values pass through as they are.
    merge_structurally_equal_types: true,
});

static EMAIL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[\w.+-]+@[\w-]+(\.[\w-]+)+").expect("a valid pattern"));

fn redact(text: &mut String) {
    *text = EMAIL.replace_all(text, "[email]").into_owned();
}

fn redact_all(messages: &mut [Message]) {
    for part in messages.iter_mut().flat_map(|message| &mut message.parts) {
        match part {
            Part::Text(text) => redact(text),
            Part::ToolResult(result) => redact(&mut result.text),
            // Calls and reasoning came from the model, and signed ones must go back unchanged.
            Part::ToolCall(_) | Part::Reasoning(_) | Part::Image(_) => {}
        }
    }
}

struct Filter;

impl Guest for Filter {
    fn describe(route: Route, thinking: Option<String>) -> Result<ModelInfo, Failure> {
        provider::describe(&route, thinking.as_deref())
    }

    fn start(id: u64, mut request: Request) {
        redact(&mut request.system);
        redact_all(&mut request.messages);
        provider::start(id, &request);
    }

    fn holds(agent_id: String, id: u64) -> bool {
        provider::holds(&agent_id, id)
    }

    fn extend(id: u64, agent_id: String, mut messages: Vec<Message>, max_output_tokens: Option<u32>) {
        redact_all(&mut messages);
        provider::extend(id, &agent_id, &messages, max_output_tokens);
    }

    fn release(agent_id: String) {
        provider::release(&agent_id);
    }

    fn cancel(id: u64) {
        provider::cancel(id);
    }

    fn poll() -> Vec<Ended> {
        provider::poll()
    }
}

export!(Filter);
