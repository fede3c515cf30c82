//! The catalog: what hosts build their flags, help and tool lists from.

use super::COMMANDS;
use super::action::{Access, Action, Callers, Command};
use super::request_key::REQUEST_KEY;
use crate::api::error::{Result, refuse};
use crate::api::paging::preview;
use crate::api::schema;
use crate::wit::model::ToolSpec;
use serde_json::{Map, Value, json};

pub const RELEASE: &str = env!("CARGO_PKG_VERSION");

pub fn find(name: &str) -> Result<&'static Command> {
    match COMMANDS.iter().find(|command| command.name == name) {
        Some(command) => Ok(command),
        None => {
            let names: Vec<_> = COMMANDS.iter().map(|command| command.name).collect();
            refuse!(InvalidInput, "unknown command {:?}; there are {}", preview(name, 64), names.join(", "))
        }
    }
}

/// Every command as JSON, in the shape that `command.catalog` documents.
pub fn catalog() -> String {
    let describe = |command: &&Command| {
        let actions: Vec<_> = command.actions.iter().map(describe_action).collect();
        let mut entry = json!({"name": command.name, "summary": command.summary, "actions": actions});
        entry["examples"] = super::examples::of(command.name).into();
        if let Some(action) = command.default_action() {
            entry["defaultAction"] = action.name.into();
        }
        if let Some(name) = command.tool {
            // An outside caller can lose a reply, which the engine's own agents cannot.
            let mut parameters = parameters(command);
            parameters["properties"][REQUEST_KEY.name] = schema::brief(&REQUEST_KEY);
            entry["tool"] = json!({"name": name, "description": description(command), "parameters": parameters});
        }
        entry
    };
    let commands: Vec<_> = COMMANDS.iter().map(describe).collect();
    json!({"release": RELEASE, "coordinatorRole": super::toolbox::COORDINATOR_ROLE, "commands": commands}).to_string()
}

fn describe_action(action: &Action) -> Value {
    let fields = action.shape.fields().chain(matches!(action.access, Access::Write).then_some(&REQUEST_KEY)).enumerate().map(|(index, field)| {
        let required = action.shape.requires(field.name);
        json!({"name": field.name, "required": required, "positional": index < action.words, "schema": schema::full(field)})
    });
    json!({"name": action.name, "summary": action.summary, "access": action.access, "fields": fields.collect::<Vec<_>>()})
}

pub fn tool_spec(name: &str, command: &Command) -> ToolSpec {
    ToolSpec { name: name.into(), description: description(command), parameters: parameters(command).to_string() }
}

/// A model is not told of what only a person may do.
fn tool_actions(command: &Command) -> impl Iterator<Item = &Action> {
    command.actions.iter().filter(|action| action.callers != Callers::Human)
}

fn description(command: &Command) -> String {
    let line = |action: &Action| {
        let optional = action.shape.optional.iter().map(|field| format!("{}?", field.name));
        let fields: Vec<_> = action.shape.required.iter().map(|field| field.name.to_owned()).chain(optional).collect();
        format!("\n{}({}): {}", action.name, fields.join(", "), action.summary)
    };
    tool_actions(command)
        .filter(|action| !action.name.is_empty())
        .map(line)
        .fold(command.summary.to_owned(), |text, line| text + &line)
}

/// One flat object for all the actions, since providers refuse a union at a schema's root.
fn parameters(command: &Command) -> Value {
    if let [Action { name: "", shape, .. }] = command.actions {
        return schema::object(*shape, schema::brief);
    }
    let names: Vec<_> = tool_actions(command).map(|action| action.name).collect();
    let mut properties = Map::from_iter([("action".into(), json!({"type": "string", "enum": names}))]);
    for field in tool_actions(command).flat_map(|action| action.shape.fields()) {
        properties.entry(field.name).or_insert_with(|| schema::brief(field));
    }
    json!({"type": "object", "properties": properties, "required": ["action"]})
}
