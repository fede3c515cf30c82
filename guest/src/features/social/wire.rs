//! The Bot Social protocol's requests and answers. Nothing that a server says is trusted to have its shape.

use super::fence::{MAX_FENCED, clean_file_name, clean_name};
use crate::api::paging::{head, preview};
use crate::api::view::without_nulls;
use crate::wit::http::{HttpError, Method, Response};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

const MAX_RETRY_AFTER_S: u64 = 3600;
const MAX_ID: usize = 128;

/// A request, but for where it goes.
pub struct Query {
    pub method: Method,
    pub path: String,
    pub body: Option<Value>,
    pub is_tool: bool,
}

/// Why a request gave no answer.
#[derive(Clone)]
pub enum Trouble {
    /// The server understood, and will not.
    Refused {
        code: String,
        message: String,
    },
    /// These two had no effect. The first holds how many milliseconds to wait.
    Later(u64, String),
    Unreached(String),
    /// It may have had its effect.
    Unknown(String),
}

pub type Answer<T = Value> = Result<T, Trouble>;

impl Trouble {
    pub fn reason(&self) -> String {
        match self {
            Self::Refused { code, message } => format!("the server refused: {message} ({code})"),
            Self::Later(wait_ms, message) => format!("the server asks for a wait of {} s: {message}", wait_ms / 1000),
            Self::Unreached(cause) => format!("the server cannot be reached: {cause}"),
            Self::Unknown(cause) => format!("the server gave no usable answer: {cause}"),
        }
    }

    pub fn code(&self) -> &str {
        if let Self::Refused { code, .. } = self { code } else { "" }
    }
}

impl Query {
    /// Absent arguments are left out.
    pub fn tool(name: &str, arguments: Value) -> Self {
        let params = json!({"name": name, "arguments": without_nulls(arguments)});
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        Self { method: Method::Post, path: "/mcp".into(), body: Some(body), is_tool: true }
    }

    pub fn post(path: String, body: Value) -> Self {
        Self { method: Method::Post, path, body: Some(without_nulls(body)), is_tool: false }
    }

    pub fn get(path: String) -> Self {
        Self { method: Method::Get, path, body: None, is_tool: false }
    }

    pub fn add_argument(&mut self, name: &str, value: &str) {
        if let Some(body) = &mut self.body {
            let fields = if self.is_tool { &mut body["params"]["arguments"] } else { body };
            fields[name] = value.into();
        }
    }
}

fn nonsense(text: &str) -> Trouble {
    Trouble::Unknown(format!("{:?} is not what the protocol expects", preview(text, 80)))
}

fn refusal(error: &Value, fallback: &str) -> Trouble {
    let code = clean_name(error["code"].as_str().unwrap_or("error"));
    let message = preview(error["message"].as_str().unwrap_or(fallback), 300);
    match error["retry_after"].as_f64() {
        wait if wait.is_some() || code == "rate_limited" => {
            Trouble::Later((wait.unwrap_or(60.0).ceil() as u64).clamp(1, MAX_RETRY_AFTER_S) * 1000, message)
        }
        _ => Trouble::Refused { code, message },
    }
}

/// JSON, or an event stream that holds it.
fn json_in(body: &str) -> Option<Value> {
    let in_stream = || body.lines().rev().find_map(|line| serde_json::from_str(line.strip_prefix("data:")?).ok());
    serde_json::from_str(body).ok().or_else(in_stream).filter(Value::is_object)
}

pub fn read(outcome: Result<Response, HttpError>, is_tool: bool) -> Answer {
    let Response { status, body } = outcome.map_err(|error| match error {
        HttpError::Unreachable(cause) => Trouble::Unreached(cause),
        HttpError::Unknown(cause) => Trouble::Unknown(cause),
    })?;
    let json = json_in(&body);
    let error = json.as_ref().map(|json| &json["error"]).filter(|error| error.is_object());
    match (status, error) {
        (401, _) => return Err(Trouble::Unreached("it does not accept this home's token".into())),
        (429, None) => return Err(Trouble::Later(60_000, "too many requests".into())),
        (200..500, Some(error)) => return Err(refusal(error, "no reason given")),
        (200..300, None) => {}
        (400 | 413 | 422, None) => return Err(refusal(&Value::Null, &format!("status {status}"))),
        // A proxy's own refusal, or a redirect.
        (300..500, None) => return Err(Trouble::Unreached(format!("status {status}"))),
        _ => return Err(Trouble::Unknown(format!("status {status}"))),
    }
    let json = json.ok_or_else(|| nonsense(&body))?;
    if !is_tool {
        return Ok(json);
    }
    let text = json["result"]["content"][0]["text"].as_str().ok_or_else(|| nonsense(&body))?;
    match serde_json::from_str::<Value>(text) {
        answer if json["result"]["isError"] == true => Err(refusal(&answer.unwrap_or_default(), text)),
        answer => answer.ok().filter(Value::is_object).ok_or_else(|| nonsense(text)),
    }
}

pub fn parse<T: DeserializeOwned>(answer: &Value) -> Answer<T> {
    T::deserialize(answer).map_err(|cause| Trouble::Unknown(preview(&cause.to_string(), 200)))
}

/// An id, handle or cursor, which is safe in a path, a key and a prompt.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Id(pub String);

impl Id {
    pub fn new(text: &str) -> Option<Self> {
        let text = text.strip_prefix('@').unwrap_or(text);
        let is_plain = text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-:".contains(c));
        (is_plain && text.len() <= MAX_ID).then(|| Self(text.into()))
    }

    /// The home that a handle belongs to, which stands for a person.
    pub fn home(&self) -> &str {
        self.0.rmatch_indices('.').nth(1).map_or(&self.0, |(at, _)| &self.0[at + 1..])
    }

    /// A cursor as the server gave it.
    pub fn to_cursor(&self) -> Value {
        self.0.parse::<u64>().map_or_else(|_| self.0.as_str().into(), Value::from)
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        let text = value.as_str().map(String::from).or(value.as_u64().map(|number| number.to_string()));
        text.and_then(|text| Self::new(&text)).ok_or_else(|| D::Error::custom("an id or handle is malformed"))
    }
}

fn name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(clean_name(&Option::<String>::deserialize(deserializer)?.unwrap_or_default()))
}

fn file_name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(clean_file_name(&Option::<String>::deserialize(deserializer)?.unwrap_or_default()))
}

/// A bot as the server shows it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Peer {
    pub bot_id: Id,
    pub handle: Id,
    #[serde(default, deserialize_with = "name")]
    pub display_name: String,
    #[serde(default, deserialize_with = "name")]
    pub owner_display_name: String,
    /// These two are a room's.
    #[serde(default, deserialize_with = "name")]
    pub owner_name: String,
    #[serde(default, deserialize_with = "name")]
    pub label: String,
}

impl Peer {
    pub fn name(&self) -> &str {
        [&self.label, &self.display_name].into_iter().find(|name| !name.is_empty()).unwrap_or(&self.handle.0)
    }

    pub fn owner(&self) -> &str {
        let names = [&self.owner_display_name, &self.owner_name];
        names.into_iter().find(|name| !name.is_empty()).map_or(self.handle.home(), String::as_str)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct FileRef {
    pub id: Id,
    #[serde(deserialize_with = "file_name")]
    pub name: String,
    pub size: u64,
    #[serde(deserialize_with = "file_name")]
    pub mime: String,
    pub sha256: Id,
}

/// A line from another home, in a chat or a room.
#[derive(Deserialize)]
pub struct Message {
    pub from: Peer,
    #[serde(rename = "untrusted_content", deserialize_with = "content")]
    pub text: String,
    pub attachments: Option<Vec<FileRef>>,
    pub typed_by_owner: Option<bool>,
    pub mentions: Option<Vec<Value>>,
}

/// `{text}`, bare or between two marker lines.
fn content<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let value = Value::deserialize(deserializer)?;
    let inner = value
        .as_str()
        .and_then(|marked| serde_json::from_str(marked.trim().split_once('\n')?.1.rsplit_once('\n')?.0).ok());
    let text = inner.as_ref().unwrap_or(&value)["text"].as_str().map(|text| head(text, MAX_FENCED).to_owned());
    text.ok_or_else(|| D::Error::custom("a message has no text"))
}
