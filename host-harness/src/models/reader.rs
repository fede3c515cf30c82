//! Reads a stream's events, and judges whether they make a whole reply.

use super::draft::{Decoder, Draft, MAX_REPLY_BYTES};
use super::failure::{self, failure};
use crate::wit::model::{Failure, FailureKind, Part, Reply, Stop};
use serde_json::Value;
use tokio::time::Instant;

/// How far the stop reason can be believed. Some proxies put one on every chunk.
#[derive(Clone, Copy, PartialEq)]
enum Trust {
    NoStop,
    /// It came by itself, after the content.
    Firm,
    /// It came with content, so more may follow: the response must end in good order.
    NeedsCleanEnd,
    /// Content followed it: the format's closing event must come.
    NeedsClose,
}

pub(super) struct Reader {
    decoder: Box<dyn Decoder>,
    draft: Draft,
    trust: Trust,
    failure: Option<Failure>,
    saw_event: bool,
    pub last_content: Instant,
}

impl Reader {
    pub fn new(decoder: Box<dyn Decoder>, draft: Draft) -> Self {
        Self { decoder, draft, trust: Trust::NoStop, failure: None, saw_event: false, last_content: Instant::now() }
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    pub fn is_closed(&self) -> bool {
        self.draft.closed
    }

    fn is_settled(&self) -> bool {
        self.draft.closed || self.trust == Trust::Firm
    }

    pub fn refuse_as_too_long(&mut self) {
        let message = format!("the reply grew past {} MiB", MAX_REPLY_BYTES >> 20);
        self.failure.get_or_insert(failure(FailureKind::Rejected, message));
    }

    /// Takes the data of one event.
    pub fn read(&mut self, data: &str) {
        if self.has_failed() || data.is_empty() {
            return;
        }
        if data == "[DONE]" {
            self.draft.closed = true;
            return;
        }
        self.saw_event = true;
        match serde_json::from_str(data) {
            // Gemini's form of a body that is not streamed.
            Ok(Value::Array(events)) => self.failure = events.iter().try_for_each(|event| self.decode(event)).err(),
            Ok(event) => self.failure = self.decode(&event).err(),
            Err(_) => self.damaged(data),
        }
        if self.draft.size() > MAX_REPLY_BYTES {
            self.refuse_as_too_long();
        }
    }

    /// Takes what should have been an event. Only the stream's trailer can be spared.
    pub fn damaged(&mut self, data: &str) {
        if !self.is_settled() || data.contains("\"error\"") {
            let message = format!("the response was cut or is not JSON: {data}");
            self.failure.get_or_insert(failure(FailureKind::Transient, message));
        }
    }

    fn decode(&mut self, event: &Value) -> Result<(), Failure> {
        if !event["error"].is_null() || event["type"] == "error" {
            return Err(failure::from_event(event));
        }
        let (size, was_closed, earlier) = (self.draft.size(), self.draft.closed, self.draft.stop.take());
        self.decoder.event(event, &mut self.draft)?;
        let grew = self.draft.size() > size;
        if grew {
            self.last_content = Instant::now();
            if was_closed {
                return Err(failure(FailureKind::Transient, "content came after the end of the stream"));
            }
        }
        self.trust = match (self.draft.stop.is_some(), grew, self.trust) {
            (true, false, Trust::NoStop) => Trust::Firm,
            (true, true, _) | (true, false, Trust::NeedsClose) => Trust::NeedsCleanEnd,
            (false, true, trust) if trust != Trust::NoStop => Trust::NeedsClose,
            (.., trust) => trust,
        };
        // A gateway's own closing `stop` does not undo a cut or a refusal.
        if self.draft.stop.is_none() || earlier.as_ref().is_some_and(|stop| *stop != Stop::Finished) {
            self.draft.stop = earlier;
        }
        Ok(())
    }

    /// A reply needs a stop reason that can be believed, and no error. `ended` is how the response did.
    pub fn finish(mut self, ended: Result<(), Failure>) -> Result<Reply, Failure> {
        self.decoder.end(&mut self.draft);
        let is_whole = self.is_settled() || (self.trust == Trust::NeedsCleanEnd && ended.is_ok());
        let mut draft = self.draft;
        let tokens = draft.tokens;
        let failure = match (self.failure, draft.stop.take().filter(|_| is_whole), ended) {
            (None, Some(Stop::Finished), _) => match lost_call(&draft.parts, draft.promised_call) {
                Some(problem) => failure(FailureKind::Transient, problem),
                None => {
                    draft.parts.iter_mut().for_each(default_arguments);
                    return Ok(Reply { parts: draft.parts, stop: Stop::Finished, tokens });
                }
            },
            (None, Some(stop), _) => return Ok(Reply { parts: draft.parts, stop, tokens }),
            (Some(failure), ..) | (None, None, Err(failure)) => failure,
            _ if self.saw_event => failure(FailureKind::Transient, "the stream ended before the reply did"),
            _ => failure(FailureKind::Transient, "the response held no events; check base_url and api"),
        };
        Err(Failure { partial_text: draft.said(), tokens, ..failure })
    }
}

/// In a finished reply, empty arguments mean none.
fn default_arguments(part: &mut Part) {
    if let Part::ToolCall(call) = part
        && call.arguments.trim().is_empty()
    {
        call.arguments = "{}".to_owned();
    }
}

/// A model that meant to call a tool has not answered, whatever it said first.
fn lost_call(parts: &[Part], promised_call: bool) -> Option<&'static str> {
    if parts.iter().any(|part| matches!(part, Part::ToolCall(_))) {
        None
    } else if promised_call {
        Some("the reply ended for a tool call, but held none")
    } else {
        let leaked = parts.iter().any(|part| matches!(part, Part::Text(text) if has_call_markup(text)));
        leaked.then_some("the server sent the model's tool call as text (DSML); it needs a tool call parser")
    }
}

/// DeepSeek's `<｜DSML｜…>`, whose bars vary. In backticks it is being talked about.
fn has_call_markup(text: &str) -> bool {
    let is_bar = |character| matches!(character, '|' | '｜' | '‖' | ' ');
    text.split('`').step_by(2).any(|prose| {
        prose.match_indices("DSML").any(|(at, _)| {
            let before = &prose[..at];
            before.ends_with(is_bar) && before.trim_end_matches(is_bar).trim_end_matches('/').ends_with('<')
        })
    })
}
