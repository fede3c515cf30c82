//! One message of a model's, shown as it arrives: as Markdown on a terminal, and otherwise as it is, indented.

use super::markdown::Markdown;
use super::screen::{INDENT, Screen};
use crate::terminal::clean;

/// More than a screenful, so that a line without end costs no more to redraw.
const MAX_TAIL_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct Speech {
    text: String,
    /// How many bytes of `text` have been written.
    shown: usize,
    markdown: Markdown,
    /// Its place on the screen has been taken, even if only in the footer.
    pub is_introduced: bool,
}

impl Speech {
    pub fn of(text: &str) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn push(&mut self, delta: &str) {
        self.text.push_str(delta);
    }

    pub fn is_blank(&self) -> bool {
        self.text.trim_start().is_empty()
    }

    fn has_begun(&self) -> bool {
        self.shown > 0
    }

    /// Takes the whole message in place of what was streamed, unless something else has been written already.
    pub fn complete(&mut self, text: &str) -> bool {
        let agrees = text.starts_with(&self.text[..self.shown]);
        if agrees {
            text.clone_into(&mut self.text);
        }
        agrees
    }

    /// What is yet to be written, without the blank lines at either end of the message.
    fn rest(&self) -> (usize, &str) {
        let blank = &self.text[..self.text.len() - self.text.trim_start().len()];
        let start = self.shown.max(blank.rfind('\n').map_or(0, |end| end + 1));
        (start, self.text[start..].trim_end())
    }

    /// Writes all that can no longer change.
    pub fn show(&mut self, screen: &mut Screen) {
        let (start, rest) = self.rest();
        if !screen.is_rich && !rest.is_empty() {
            let mut lines = clean(rest).replace('\n', &format!("\n{INDENT}"));
            while lines.contains(&format!("\n{INDENT}\n")) {
                lines = lines.replace(&format!("\n{INDENT}\n"), "\n\n");
            }
            screen.write(&if self.has_begun() { lines } else { format!("{INDENT}{lines}") });
            self.shown = start + rest.len();
        } else if let Some(end) = rest.rfind('\n').map(|end| start + end + 1) {
            for line in self.text[start..end].lines() {
                screen.write_rows(self.markdown.line(line, screen.width));
            }
            self.shown = end;
        }
    }

    /// The rows that may yet change, for the footer. Call `show` first.
    pub fn tail(&self, screen: &Screen) -> Vec<String> {
        let (mut markdown, rest) = (self.markdown.clone(), self.rest().1);
        let rest = &rest[rest.ceil_char_boundary(rest.len().saturating_sub(MAX_TAIL_BYTES))..];
        if !screen.is_rich || rest.is_empty() {
            return vec![];
        }
        [markdown.line(rest, screen.width), markdown.finish(screen.width)].concat()
    }

    pub fn finish(mut self, screen: &mut Screen) {
        self.show(screen);
        let rest = self.rest().1.to_owned();
        if screen.is_rich && !rest.is_empty() {
            screen.write_rows(self.markdown.line(&rest, screen.width));
        } else if !screen.is_rich && self.has_begun() {
            screen.write("\n");
        }
        screen.write_rows(self.markdown.finish(screen.width));
    }
}
