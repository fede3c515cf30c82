//! The line being typed, and the lines typed before.

use super::screen::{Cursor, chop, printable};
use console::measure_text_width;
use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use tui_input::backend::crossterm::to_input_request;
use tui_input::{Input, InputRequest};

const HISTORY_LENGTH: usize = 1000;

/// Kept as one JSON string a line. It is a convenience, so a file that cannot be read or written is done without.
#[derive(Default)]
pub struct History {
    file: Option<PathBuf>,
    lines: Vec<String>,
}

impl History {
    pub fn load(file: PathBuf) -> Self {
        let stored = fs::read_to_string(&file).unwrap_or_default();
        let mut kept: Vec<_> = stored.lines().collect();
        if kept.len() > 2 * HISTORY_LENGTH {
            kept.drain(..kept.len() - HISTORY_LENGTH);
            let _ = fs::write(&file, kept.join("\n") + "\n");
        }
        Self { lines: kept.iter().filter_map(|line| serde_json::from_str(line).ok()).collect(), file: Some(file) }
    }

    fn add(&mut self, line: &str) {
        if line.trim().is_empty() || self.lines.last().is_some_and(|last| last == line) {
            return;
        }
        self.lines.push(line.into());
        if let Some(file) = &self.file {
            let opened = File::options().create(true).append(true).mode(0o600).open(file);
            let _ = opened.and_then(|mut file| file.write_all(format!("{}\n", serde_json::json!(line)).as_bytes()));
        }
    }
}

#[derive(Default)]
pub struct Editor {
    input: Input,
    pub history: History,
    /// While an old line is shown: how far back it is, and the line that was being typed.
    recalled: Option<(usize, String)>,
}

impl Editor {
    pub fn text(&self) -> &str {
        self.input.value()
    }

    pub fn clear(&mut self) -> String {
        self.recalled = None;
        self.input.value_and_reset()
    }

    /// Clears the line, and keeps it in the history.
    pub fn take(&mut self) -> String {
        let line = self.clear();
        self.history.add(&line);
        line
    }

    /// Says whether the event ends the line.
    pub fn edit(&mut self, event: &Event) -> bool {
        const ALT: KeyModifiers = KeyModifiers::ALT;
        let (code, modifiers) = match event {
            Event::Key(KeyEvent { code, modifiers, .. }) => (*code, *modifiers),
            Event::Paste(text) => {
                self.insert(&text.replace("\r\n", "\n").replace('\r', "\n"));
                return false;
            }
            _ => return false,
        };
        let request = match (code, modifiers) {
            (KeyCode::Enter, ALT | KeyModifiers::SHIFT) => Some(InputRequest::InsertChar('\n')),
            (KeyCode::Enter, _) | (KeyCode::Char('j'), KeyModifiers::CONTROL) => {
                if !self.halves().0.ends_with('\\') {
                    return true;
                }
                self.input.handle(InputRequest::DeletePrevChar);
                Some(InputRequest::InsertChar('\n'))
            }
            (KeyCode::Up, _) | (KeyCode::Char('p'), KeyModifiers::CONTROL) => self.recall(1),
            (KeyCode::Down, _) | (KeyCode::Char('n'), KeyModifiers::CONTROL) => self.recall(-1),
            (KeyCode::Tab, _) => Some(InputRequest::InsertChar('\t')),
            (KeyCode::Char('d'), KeyModifiers::CONTROL) => Some(InputRequest::DeleteNextChar),
            (KeyCode::Char('d'), ALT) => Some(InputRequest::DeleteNextWord),
            (KeyCode::Char('b') | KeyCode::Left, ALT) => Some(InputRequest::GoToPrevWord),
            (KeyCode::Char('f') | KeyCode::Right, ALT) => Some(InputRequest::GoToNextWord),
            _ => to_input_request(event),
        };
        request.map(|request| self.input.handle(request));
        false
    }

    /// The text before the cursor, and the rest.
    fn halves(&self) -> (&str, &str) {
        let text = self.text();
        text.split_at(text.char_indices().nth(self.input.cursor()).map_or(text.len(), |(at, _)| at))
    }

    fn insert(&mut self, text: &str) {
        let (before, after) = self.halves();
        self.input = Input::new([before, text, after].concat()).with_cursor(self.input.cursor() + text.chars().count());
    }

    fn recall(&mut self, further: isize) -> Option<InputRequest> {
        let (back, draft) = self.recalled.take().unwrap_or_else(|| (0, self.text().into()));
        let lines = &self.history.lines;
        let back = back.saturating_add_signed(further).min(lines.len());
        self.input = Input::new(lines.get(lines.len() - back).unwrap_or(&draft).clone());
        self.recalled = (back > 0).then_some((back, draft));
        None
    }

    /// At most `height` rows around the cursor, and its place in them.
    pub fn rows(&self, width: usize, height: usize) -> (Vec<String>, Cursor) {
        let rows_of = |text| printable(text).split('\n').flat_map(|line| chop(line, width)).collect::<Vec<_>>();
        let (rows, before) = (rows_of(self.text()), rows_of(self.halves().0));
        let first = before.len().saturating_sub(height);
        let column = before.last().map_or(0, |row| measure_text_width(row));
        (rows.into_iter().skip(first).take(height).collect(), (before.len() - 1 - first, column))
    }
}
