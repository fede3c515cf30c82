//! The engine's command catalog, for hosts that build flags, help or tool lists from it.

use serde::Deserialize;
use serde_json::Value;

/// Every command of a component.
#[derive(Debug, Deserialize)]
pub struct Catalog {
    /// In the order that help should list them.
    pub commands: Vec<Command>,
}

/// One command, such as `agent`.
#[derive(Debug, Deserialize)]
pub struct Command {
    /// What [`Host::call`](crate::Host::call) takes.
    pub name: String,
    /// One line for people.
    pub summary: String,
    /// Lines as a person types them, from the command's name on. One for hosts or models has none.
    pub examples: Vec<String>,
    /// Present when a coordinating model may use it.
    pub tool: Option<Tool>,
    /// Chosen by the input's `action` field, unless there is only one and it has no name.
    pub actions: Vec<Action>,
    /// The one taken when the input names none.
    #[serde(rename = "defaultAction")]
    pub default_action: Option<String>,
}

/// A command as a model's tool.
#[derive(Debug, Deserialize)]
pub struct Tool {
    /// What the model calls it.
    pub name: String,
    /// Lists the actions.
    pub description: String,
    /// One flat JSON Schema object.
    pub parameters: serde_json::Map<String, Value>,
}

/// One thing that a command can do.
#[derive(Debug, Deserialize)]
pub struct Action {
    /// Empty for a command's only action.
    pub name: String,
    /// One line for people.
    pub summary: String,
    /// What it needs of a host.
    pub access: Access,
    /// Required ones first.
    pub fields: Vec<Field>,
}

/// What an action needs of a host.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub enum Access {
    /// It answers at once and starts nothing.
    Read,
    /// It starts nothing, but may first update an index in the store.
    Query,
    /// It starts nothing, and may take long.
    Wait,
    /// It may start work.
    Write,
}

/// One field of an action's input.
#[derive(Debug, Deserialize)]
pub struct Field {
    /// In camel case.
    pub name: String,
    /// The action is refused without it.
    pub required: bool,
    /// A command line may give it without a flag.
    pub positional: bool,
    /// JSON Schema, with description, bounds and default.
    pub schema: Value,
}

impl Catalog {
    /// Reads what `command.catalog` returns.
    pub fn parse(json: &str) -> serde_json::Result<Self> {
        serde_json::from_str(json)
    }

    /// The command of that name.
    pub fn command(&self, name: &str) -> Option<&Command> {
        self.commands.iter().find(|command| command.name == name)
    }

    /// What a call needs. One that the engine will refuse outright needs no more than a read.
    pub fn access(&self, name: &str, input: &str) -> Access {
        let input: Value = serde_json::from_str(input.trim_start_matches('\u{feff}')).unwrap_or_default();
        let mut actions = self.command(name).into_iter().flat_map(|command| &command.actions);
        let action = actions.find(|action| action.name.is_empty() || input["action"] == action.name);
        action.map_or(Access::Read, |action| action.access)
    }
}
