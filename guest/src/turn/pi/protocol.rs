//! The lines that pass between the engine and `pi --mode rpc`, with `extension.mjs` loaded.

use crate::wit::model::{Image, Part, Reasoning, Tokens, ToolCall};
use crate::wit::types::Route;
use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::sync::LazyLock;

/// These repeat what other lines say.
pub const IGNORED: &[&str] = &[
    r#"{"type":"agent_start""#,
    r#"{"type":"agent_end""#,
    r#"{"type":"turn_"#,
    r#"{"type":"message_start""#,
    r#"{"type":"message_end","message":{"role":"system""#,
    r#"{"type":"message_end","message":{"role":"toolResult""#,
    r#"{"type":"tool_execution_start""#,
    r#"{"type":"entry_appended""#,
    r#"{"type":"queue_update""#,
    r#"{"type":"response","command":"prompt","success":true,"data":{"disposition":"started""#,
];
/// pi waits for no answer to these, and a line that it does wait on mostly follows at once. Together they cost one commit.
pub const UNHURRIED: &[&str] = &[r#"{"type":"message_"#, r#"{"type":"tool_execution_"#];

const UPDATE: &str = r#"{"type":"message_update""#;
/// The title of the extension's dialogs.
const OURS: &str = "pbot";
const DIALOGS: [&str; 4] = ["select", "confirm", "input", "editor"];

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Line {
    Response {
        id: Option<String>,
        command: String,
        error: Option<String>,
        #[serde(default)]
        data: Value,
    },
    MessageUpdate {
        assistant_message_event: Update,
    },
    MessageEnd {
        message: Message,
    },
    ToolExecutionEnd {
        tool_call_id: String,
        result: Option<ToolOutcome>,
        is_error: bool,
    },
    AutoRetryStart {
        attempt: u32,
        delay_ms: f64,
        error_message: String,
    },
    AgentSettled,
    ExtensionUiRequest(Dialog),
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Update {
    TextDelta {
        delta: String,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "role", rename_all = "camelCase")]
pub enum Message {
    Assistant(Answer),
    User {
        content: Content,
    },
    /// From one of the user's extensions.
    Custom {
        content: Content,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    pub content: Vec<Block>,
    #[serde(default)]
    pub api: String,
    pub usage: Option<Usage>,
    pub stop_reason: String,
    pub error_message: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Content {
    Text(String),
    Blocks(Vec<Block>),
}

#[derive(Deserialize)]
pub struct ToolOutcome {
    pub content: Option<Content>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Block {
    Text {
        text: String,
    },
    Image {
        data: String,
        mime_type: String,
    },
    Thinking {
        thinking: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        thinking_signature: Option<String>,
        #[serde(default)]
        redacted: bool,
    },
    ToolCall {
        id: String,
        name: String,
        arguments: Value,
        #[serde(skip_serializing_if = "Option::is_none")]
        thought_signature: Option<String>,
    },
    #[serde(other)]
    Other,
}

/// What a provider needs back with a block, as it is kept in a record's `opaque`.
#[derive(Default, Serialize, Deserialize)]
pub struct Seal {
    pub api: String,
    pub signature: Option<String>,
    pub redacted: bool,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    input: Option<f64>,
    output: Option<f64>,
    cache_read: Option<f64>,
    cache_write: Option<f64>,
}

#[derive(Deserialize)]
pub struct Dialog {
    pub id: String,
    method: String,
    title: Option<String>,
    placeholder: Option<String>,
}

/// What the extension asks. pi waits for the answer.
#[derive(Deserialize)]
#[serde(tag = "ask", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Question {
    Hello(Hello),
    /// May it call the model, now that every tool call has its result?
    Step,
    /// May it call the model again, to retry or to compact?
    Call,
    /// May it run one of its own tools?
    Tool {
        id: String,
        name: String,
    },
    /// What is the result of a call to a lent tool?
    Run {
        id: String,
    },
    /// How do these read with the host's keys masked?
    Mask {
        texts: Value,
    },
    Compacted {
        summary: String,
        usage: Option<Usage>,
        kept_answers: u32,
    },
}

#[derive(Deserialize)]
pub struct Hello {
    pub version: String,
    pub model: Option<Route>,
    pub system: String,
    pub tools: Vec<String>,
    pub commands: Vec<String>,
}

pub fn parse<T: for<'a> Deserialize<'a>>(json: &str) -> Option<T> {
    // JavaScript may cut a string in the middle of a character, and write the half that is left.
    static ESCAPES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)").expect("the pattern is valid"));
    let mend = |escape: &Captures| if escape.get(1).is_some() { "\u{fffd}".into() } else { escape[0].to_owned() };
    serde_json::from_str(json).or_else(|_| serde_json::from_str(&ESCAPES.replace_all(json, mend))).ok()
}

impl Line {
    /// `None` for junk.
    pub fn parse(line: &str) -> Option<Self> {
        // Most lines are updates, whose usage is not worth reading.
        match line
            .strip_prefix(UPDATE)
            .and_then(|rest| rest.strip_suffix('}')?.split_once(r#""assistantMessageEvent":"#))
        {
            Some((_, update)) if let Some(update) = parse(update) => {
                Some(Self::MessageUpdate { assistant_message_event: update })
            }
            _ if line.trim().is_empty() => Some(Self::Other),
            _ => parse(line),
        }
    }
}

impl Dialog {
    pub fn question(&self) -> Option<Question> {
        self.placeholder.as_deref().filter(|_| self.title.as_deref() == Some(OURS)).and_then(parse)
    }

    pub fn awaits_answer(&self) -> bool {
        DIALOGS.contains(&self.method.as_str())
    }
}

impl Usage {
    /// pi writes zeroes where the provider reported nothing.
    pub fn tokens(self) -> Option<Tokens> {
        // A provider's odd number must not cost the answer that it came with.
        let whole = |count: Option<f64>| u64::from(count.unwrap_or_default() as u32);
        let tokens = Tokens {
            uncached_input: whole(self.input),
            cache_read: whole(self.cache_read),
            cache_write: whole(self.cache_write),
            output: whole(self.output),
        };
        (tokens.total() > 0).then_some(tokens)
    }
}

impl Content {
    pub fn split(self) -> (String, Vec<Image>) {
        let blocks = match self {
            Self::Text(text) => return (text, vec![]),
            Self::Blocks(blocks) => blocks,
        };
        let (mut texts, mut images) = (vec![], vec![]);
        for block in blocks {
            match block {
                Block::Text { text } => texts.push(text),
                Block::Image { data, mime_type } => images.push(Image { media_type: mime_type, base64: data }),
                _ => {}
            }
        }
        (texts.join("\n"), images)
    }
}

impl Block {
    pub fn into_part(self, api: &str) -> Option<Part> {
        let seal = |signature, redacted| json!(Seal { api: api.into(), signature, redacted }).to_string();
        Some(match self {
            Self::Text { text } => Part::Text(text),
            Self::Thinking { thinking, thinking_signature, redacted } => {
                Part::Reasoning(Reasoning { text: thinking, opaque: Some(seal(thinking_signature, redacted)) })
            }
            Self::ToolCall { id, name, arguments, thought_signature } => {
                let opaque = thought_signature.map(|signature| seal(Some(signature), false));
                Part::ToolCall(ToolCall { id, name, arguments: arguments.to_string(), opaque })
            }
            Self::Image { .. } | Self::Other => return None,
        })
    }

    pub fn image(image: Image) -> Self {
        Self::Image { data: image.base64, mime_type: image.media_type }
    }
}

pub fn prompt(message: &str, images: &[Block]) -> Value {
    json!({"type": "prompt", "message": message, "images": images})
}

/// Its response carries the id of the question that is to be answered once the input is queued.
pub fn steer(question: &str, message: &str, images: &[Block]) -> Value {
    json!({"id": question, "type": "steer", "message": message, "images": images})
}

pub fn set_model(route: &Route) -> Value {
    json!({"type": "set_model", "provider": route.provider, "modelId": route.model})
}

pub fn set_thinking(effort: &str) -> Value {
    json!({"type": "set_thinking_level", "level": if effort == "none" { "off" } else { effort }})
}

pub fn answer(question: &str, answer: &Value) -> Value {
    json!({"type": "extension_ui_response", "id": question, "value": answer.to_string()})
}

pub fn go_on(question: &str) -> Value {
    answer(question, &json!({}))
}

pub fn decline(dialog: &str) -> Value {
    json!({"type": "extension_ui_response", "id": dialog, "cancelled": true})
}
