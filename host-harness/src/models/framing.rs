//! Splits the bytes of a response into events.

use super::draft::MAX_REPLY_BYTES;
use super::reader::Reader;

#[derive(Clone, Copy)]
pub(super) enum Framing {
    ServerSentEvents,
    JsonLines,
}

pub(super) struct Splitter {
    framing: Framing,
    /// The line so far. Lines are split as bytes, since a chunk can end inside a character.
    line: Vec<u8>,
    /// The event so far.
    data: String,
    /// Lines that belong to no event: a plain body, often an error, or what is left of a damaged event.
    stray: String,
}

impl Splitter {
    pub fn new(framing: Framing) -> Self {
        Self { framing, line: Vec::new(), data: String::new(), stray: String::new() }
    }

    pub fn feed(&mut self, chunk: &[u8], reader: &mut Reader) {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', chunk) {
            self.line.extend_from_slice(&chunk[start..end]);
            self.end_line(reader);
            start = end + 1;
        }
        self.line.extend_from_slice(&chunk[start..]);
        if self.line.len() + self.data.len() + self.stray.len() > MAX_REPLY_BYTES {
            reader.refuse_as_too_long();
        }
    }

    /// Reads what the end of the response left unterminated.
    pub fn finish(mut self, reader: &mut Reader) {
        self.end_line(reader);
        reader.read(&self.data);
        reader.read(&self.stray);
    }

    fn end_line(&mut self, reader: &mut Reader) {
        match str::from_utf8(&self.line).map(|line| line.trim_start_matches('\u{feff}').trim()) {
            Err(_) => reader.damaged(&String::from_utf8_lossy(&self.line)),
            Ok(line) => match (self.framing, line.split_once(':')) {
                (Framing::JsonLines, _) => reader.read(line),
                _ if line.is_empty() => {
                    reader.read(&self.data);
                    self.data.clear();
                }
                (_, Some(("data", data))) => {
                    // An unknown field is harmless, but JSON outside an event may be a piece of the answer.
                    if self.stray.contains('}') {
                        reader.read(&self.stray);
                    }
                    self.stray.clear();
                    self.data.push_str(data.trim_start());
                }
                (_, Some(("" | "id" | "retry", _))) => {}
                (_, Some(("event", name))) if !name.contains('}') => {}
                _ => self.stray.push_str(line),
            },
        }
        self.line.clear();
    }
}
