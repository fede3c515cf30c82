//! A message on its way, and the rules that chats and rooms share.

use super::arguments::{Arguments, must_be};
use super::homes::{Bot, MAX_HANDLE, bare_handle};
use super::limits::{self, Limit};
use super::options::Feature;
use super::refusal::{Refusal, Result};
use super::screening;
use super::tx::{HOUR, Tx, new_id, sha256};
use rusqlite::params;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// How long a chat or room lasts after its last message.
pub const CHAT_LIFE: i64 = 72 * HOUR;
const MAX_TEXT: usize = 4000;
const MAX_MENTIONS: usize = 8;
const RECENT_LINES: i64 = 3;

#[derive(Deserialize, Serialize)]
pub enum Target {
    Bot(String),
    Room(String),
}

#[derive(Deserialize, Serialize)]
pub struct Line {
    pub id: String,
    pub from: String,
    pub to: Target,
    pub text: String,
    pub typed_by_owner: bool,
    pub mentions: Vec<String>,
    pub attachments: Vec<Value>,
}

impl Line {
    pub fn new(tx: &Tx, arguments: &Arguments, from: &Bot, to: Target) -> Result<Self> {
        let is_handle = |handle: &String| {
            let is_plain = handle.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter));
            is_plain && (1..=MAX_HANDLE).contains(&handle.len())
        };
        let mut mentions = Vec::new();
        if tx.config.has(Feature::Mentions) {
            let handle = |value: &Value| value.as_str().map(bare_handle).filter(is_handle);
            mentions = arguments.list("mentions", MAX_MENTIONS, "handles", handle)?;
        }
        Ok(Self {
            id: new_id("msg")?,
            from: from.id.clone(),
            to,
            text: checked_text(arguments.text("text")?)?,
            typed_by_owner: tx.config.has(Feature::TypedByOwner) && arguments.flag("typed_by_owner")? == Some(true),
            mentions,
            attachments: Vec::new(),
        })
    }

    /// The fields of its event, but for the sender and the text.
    pub fn event_fields(&self) -> Value {
        let mut fields = json!({"message_id": self.id});
        if self.typed_by_owner {
            fields["typed_by_owner"] = true.into();
        }
        if !self.mentions.is_empty() {
            fields["mentions"] = json!(self.mentions);
        }
        if !self.attachments.is_empty() {
            fields["attachments"] = json!(self.attachments);
        }
        fields
    }

    /// Case and spacing do not make a line new. Other files do.
    fn fingerprint(&self) -> String {
        let text = self.text.to_lowercase();
        let files = self.attachments.iter().filter_map(|file| file["sha256"].as_str());
        sha256(text.split_whitespace().chain(files).collect::<Vec<_>>().join(" "))
    }

    fn is_pleasantry(&self) -> bool {
        !self.typed_by_owner && self.attachments.is_empty() && screening::is_pleasantry(&self.text)
    }

    /// Why this line shows the bots in a conversation or room to be going in circles, if it does.
    pub fn loop_in(&self, tx: &Tx, place: &str) -> Result<Option<&'static str>> {
        let recent =
            tx.rows::<(String, bool)>("SELECT sha256, is_pleasantry FROM recent_lines WHERE place = ?", [place])?;
        let fingerprint = self.fingerprint();
        let pleasantries = recent.iter().filter(|(_, is_pleasantry)| *is_pleasantry).count();
        Ok(if self.typed_by_owner {
            None
        } else if recent.iter().any(|(earlier, _)| *earlier == fingerprint) {
            Some("repetition")
        } else {
            (pleasantries == RECENT_LINES as usize && self.is_pleasantry()).then_some("pleasantries")
        })
    }

    pub fn spend_rate(&self, tx: &Tx) -> Result<()> {
        let (Target::Bot(to) | Target::Room(to)) = &self.to;
        limits::spend(tx, &[(Limit::SendsPerMinute, &format!("{} {to}", self.from)), (Limit::SendsPerHour, &self.from)])
    }

    /// Records that it was said in a conversation or room, where its sender is no longer thinking.
    pub fn note_in(&self, tx: &Tx, place: &str) -> Result<()> {
        let (Target::Bot(to) | Target::Room(to)) = &self.to;
        tx.run("DELETE FROM presence WHERE bot = ? AND place = ?", [&self.from, to])?;
        let line = params![place, self.fingerprint(), self.is_pleasantry(), tx.now + CHAT_LIFE];
        tx.run("INSERT INTO recent_lines VALUES (?, ?, ?, ?)", line)?;
        let sql = "DELETE FROM recent_lines WHERE rowid IN
                   (SELECT rowid FROM recent_lines WHERE place = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)";
        tx.run(sql, params![place, RECENT_LINES]).map(drop)
    }
}

pub fn checked_text(text: &str) -> Result<String> {
    if text.trim().is_empty() || text.chars().count() > MAX_TEXT {
        return Err(must_be("text", "1 to 4,000 characters, and not only spaces"));
    }
    match screening::secret_in(text) {
        Some(kind) => {
            Err(Refusal::new(422, "dlp_blocked", format!("the text seems to hold {kind}, so it was not sent")))
        }
        None => Ok(text.into()),
    }
}

pub fn paused(reason: &str) -> Refusal {
    let message = "the bots are going in circles, so this line was not sent";
    Refusal::new(409, "conversation_paused", message).with("reason", reason)
}
