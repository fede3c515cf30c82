//! A reply as it arrives, and the rule for when it is whole.

use super::failure::{self, failure};
use super::wire::Seal;
use crate::Deltas;
use crate::wit::model::{Failure, FailureKind, Part, Reasoning, Reply, Stop, Tokens, ToolCall};
use serde_json::Value;
use tokio::time::Instant;

/// Several times the longest reply that any model writes.
pub(super) const MAX_REPLY_BYTES: usize = 16 << 20;

pub(super) fn too_long() -> Failure {
    failure(FailureKind::Rejected, format!("the reply grew past {} MiB", MAX_REPLY_BYTES >> 20))
}

/// Reads one wire format's events into a [`Draft`].
pub(super) trait Decoder: Send {
    fn event(&mut self, event: &Value, draft: &mut Draft) -> Result<(), Failure>;

    /// Adds whatever could not be added until the stream was over.
    fn end(&mut self, _draft: &mut Draft) {}
}

pub(super) struct Draft {
    pub parts: Vec<Part>,
    pub stop: Option<Stop>,
    pub tokens: Option<Tokens>,
    pub seal: Seal,
    /// Roughly the memory that the content takes. Keep-alives add nothing to it.
    size: usize,
    deltas: Deltas,
}

impl Draft {
    /// Counts content that a decoder holds or adds by itself.
    pub fn grow(&mut self, bytes: usize) {
        self.size += bytes;
    }

    /// Returns the new part's position.
    fn push(&mut self, part: Part) -> usize {
        self.size += size_of::<Part>();
        self.parts.push(part);
        self.parts.len() - 1
    }

    pub fn text(&mut self, more: &str) {
        if more.is_empty() {
            return;
        }
        self.grow(more.len());
        self.deltas.send(more);
        match self.parts.last_mut() {
            Some(Part::Text(text)) => text.push_str(more),
            _ => _ = self.push(Part::Text(more.to_owned())),
        }
    }

    /// Adds to the last part if that is reasoning that has not been sealed.
    pub fn reasoning(&mut self, more: &str) {
        self.grow(more.len());
        match self.parts.last_mut() {
            Some(Part::Reasoning(Reasoning { text, opaque: None })) => text.push_str(more),
            _ if more.is_empty() => {}
            _ => _ = self.push(Part::Reasoning(Reasoning { text: more.to_owned(), opaque: None })),
        }
    }

    /// Ends a stretch of reasoning, which may have had no text, with what the provider needs back.
    pub fn seal_reasoning(&mut self, data: &Value) {
        let sealed = self.seal.close(data);
        self.grow(sealed.len());
        match self.parts.last_mut() {
            Some(Part::Reasoning(Reasoning { opaque: opaque @ None, .. })) => *opaque = Some(sealed),
            _ => _ = self.push(Part::Reasoning(Reasoning { text: String::new(), opaque: Some(sealed) })),
        }
    }

    /// Begins a tool call and returns its position.
    pub fn open_call(&mut self, id: &str, name: &str) -> usize {
        self.grow(id.len() + name.len());
        self.push(Part::ToolCall(ToolCall { id: id.into(), name: name.into(), arguments: String::new(), opaque: None }))
    }

    pub fn call(&mut self, position: usize) -> Option<&mut ToolCall> {
        match self.parts.get_mut(position) {
            Some(Part::ToolCall(call)) => Some(call),
            _ => None,
        }
    }

    /// Adds to a call's arguments, which come as pieces of JSON text or as one JSON value.
    pub fn arguments(&mut self, position: usize, more: &Value) {
        let Some(ToolCall { arguments, .. }) = self.call(position) else { return };
        let before = arguments.len();
        match more {
            Value::Null => {}
            Value::String(piece) => arguments.push_str(piece),
            whole => arguments.push_str(&whole.to_string()),
        }
        let added = arguments.len() - before;
        self.grow(added);
    }

    /// Keeps what the provider needs back with a call, if anything.
    pub fn seal_call(&mut self, position: usize, data: &Value) {
        if !data.is_null() {
            let sealed = self.seal.close(data);
            self.grow(sealed.len());
            if let Some(call) = self.call(position) {
                call.opaque = Some(sealed);
            }
        }
    }
}

/// The text of a JSON string, and nothing for any other value.
pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items of a JSON array, and none for any other value.
pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Usage from a provider whose input count includes the cached tokens.
pub(super) fn tokens(input: &Value, cache_read: &Value, cache_write: &Value, output: &Value) -> Option<Tokens> {
    let [cache_read, cache_write, output] = [cache_read, cache_write, output].map(|count| count.as_u64().unwrap_or(0));
    let uncached_input = input.as_u64()?.saturating_sub(cache_read).saturating_sub(cache_write);
    Some(Tokens { uncached_input, cache_read, cache_write, output })
}

/// One stream's state.
pub(super) struct Reader {
    decoder: Box<dyn Decoder>,
    draft: Draft,
    failure: Option<Failure>,
    saw_event: bool,
    pub last_content: Instant,
}

impl Reader {
    pub fn new(decoder: Box<dyn Decoder>, seal: Seal, deltas: Deltas) -> Self {
        let draft = Draft { parts: Vec::new(), stop: None, tokens: None, seal, size: 0, deltas };
        Self { decoder, draft, failure: None, saw_event: false, last_content: Instant::now() }
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// Takes the data of one event.
    pub fn read(&mut self, data: &str) {
        if self.has_failed() || data.is_empty() || data == "[DONE]" {
            return;
        }
        self.saw_event = true;
        let size = self.draft.size;
        self.failure = self.decode(data).err();
        if self.draft.size > size {
            self.last_content = Instant::now();
        }
    }

    fn decode(&mut self, data: &str) -> Result<(), Failure> {
        let event: Value = match serde_json::from_str(data) {
            Ok(event) => event,
            // Only the stream's trailer was damaged.
            Err(_) if self.draft.stop.is_some() && !data.contains("\"error\"") => return Ok(()),
            Err(_) => {
                return Err(failure(FailureKind::Transient, format!("the response was cut or is not JSON: {data}")));
            }
        };
        if !event["error"].is_null() || event["type"] == "error" {
            return Err(failure::from_event(&event));
        }
        self.decoder.event(&event, &mut self.draft)?;
        if self.draft.size > MAX_REPLY_BYTES {
            return Err(too_long());
        }
        Ok(())
    }

    /// A reply needs a stop reason and no error. Once it has one, how the connection `ended` does not matter.
    pub fn finish(&mut self, ended: Result<(), Failure>) -> Result<Reply, Failure> {
        self.decoder.end(&mut self.draft);
        let (mut parts, tokens) = (std::mem::take(&mut self.draft.parts), self.draft.tokens);
        let failure = match (self.failure.take(), self.draft.stop.take(), ended) {
            (None, Some(stop), _) => {
                for part in &mut parts {
                    // Empty arguments mean none, unless the reply was stopped before they came.
                    if let Part::ToolCall(call) = part
                        && call.arguments.trim().is_empty()
                        && stop == Stop::Finished
                    {
                        call.arguments = "{}".to_owned();
                    }
                }
                return Ok(Reply { parts, stop, tokens });
            }
            (Some(failure), ..) | (None, None, Err(failure)) => failure,
            _ if self.saw_event => failure(FailureKind::Transient, "the stream ended before the reply did"),
            _ => failure(FailureKind::Transient, "the response held no events; check base_url and api"),
        };
        let texts = parts.into_iter().filter_map(|part| if let Part::Text(text) = part { Some(text) } else { None });
        Err(Failure { partial_text: texts.collect(), tokens, ..failure })
    }
}
