//! A reply as it arrives.

use super::wire::Seal;
use crate::Deltas;
use crate::wit::model::{Failure, Part, Reasoning, Stop, Tokens, ToolCall};
use serde_json::Value;

/// Several times the longest reply that any model writes.
pub(super) const MAX_REPLY_BYTES: usize = 16 << 20;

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
    /// The stop reason says that a tool was called.
    pub promised_call: bool,
    /// The format's last event has come.
    pub closed: bool,
    pub seal: Seal,
    /// Roughly the memory that the content takes. Keep-alives add nothing to it.
    size: usize,
    deltas: Deltas,
}

impl Draft {
    pub fn new(seal: Seal, deltas: Deltas) -> Self {
        Self { parts: Vec::new(), stop: None, tokens: None, promised_call: false, closed: false, seal, size: 0, deltas }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// The answer text so far.
    pub fn said(&self) -> String {
        self.parts
            .iter()
            .filter_map(|part| if let Part::Text(text) = part { Some(text.as_str()) } else { None })
            .collect()
    }

    /// Drops the content, to take it again. Viewers are not shown any text twice.
    pub fn start_over(&mut self) {
        if self.parts.drain(..).any(|part| matches!(part, Part::Text(_))) {
            self.deltas = Deltas::default();
        }
    }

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
