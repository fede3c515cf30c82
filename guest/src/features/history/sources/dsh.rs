//! dsh's session logs: one exchange for each turn that has input from a person or a coordinator.

use super::file::Log;
use super::json::Content;
use super::{Draft, Entry, Exchange};
use crate::wit::history::{EntryRole, SourceHost};
use serde::Deserialize;
use serde_json::from_str;
use serde_json::value::RawValue;

/// Rows of packed deltas have none of the optional fields.
#[derive(Deserialize)]
struct Event<'a> {
    r#type: String,
    seq: Option<u64>,
    time: Option<i64>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Message {
    content: Content,
    source: Option<Kind>,
}

#[derive(Deserialize)]
struct Kind {
    kind: String,
}

#[derive(Deserialize)]
struct Answer {
    message: Message,
    #[serde(default)]
    interrupted: bool,
}

#[derive(Deserialize)]
struct TurnEnd {
    reason: Kind,
}

#[derive(Deserialize)]
struct Title {
    title: Content,
}

struct Session {
    draft: Draft,
    inputs: Vec<Entry>,
    answer: Option<Entry>,
    /// The turn's last assistant message is a whole answer.
    is_answered: bool,
}

pub(super) fn log(session_id: String, path: &str) -> Box<dyn Log> {
    let draft = Draft::new(SourceHost::Dsh, session_id, path.into());
    Box::new(Session { draft, inputs: vec![], answer: None, is_answered: false })
}

impl Session {
    fn close(&mut self, ended_normally: bool) {
        let entries = self.inputs.iter().chain(&self.answer);
        let exchange = Exchange::new(entries, ended_normally && self.is_answered, self.draft.next_place());
        self.draft.exchanges.extend(exchange);
        (self.inputs, self.answer, self.is_answered) = (vec![], None, false);
    }
}

impl Log for Session {
    fn take(&mut self, line: &str) -> serde_json::Result<()> {
        let Event { r#type, seq: Some(seq), time: Some(time), data: Some(data) } = from_str(line)? else {
            return Ok(());
        };
        let entry = |role, content: Content| Entry { id: format!("dsh:{seq}"), role, text: content.text, time };
        match &r#type[..] {
            "user/message" => {
                let Message { content, source } = from_str(data.get())?;
                match source.as_ref().map(|source| &source.kind[..]) {
                    Some("user") => self.inputs.push(entry(EntryRole::User, content)),
                    Some("pbot-input") => self.inputs.push(entry(EntryRole::Delegated, content)),
                    _ => {}
                }
            }
            "assistant/message" => {
                let Answer { message, interrupted } = from_str(data.get())?;
                let has_text = !message.content.text.trim().is_empty();
                self.is_answered = has_text && !interrupted;
                if has_text {
                    self.answer = Some(entry(EntryRole::Assistant, message.content));
                }
            }
            "turn/start" => self.close(false),
            "turn/end" => self.close(from_str::<TurnEnd>(data.get())?.reason.kind == "completed"),
            "session/title" => self.draft.title = Some(from_str::<Title>(data.get())?.title.text),
            _ => {}
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Draft {
        self.close(false);
        self.draft
    }
}
