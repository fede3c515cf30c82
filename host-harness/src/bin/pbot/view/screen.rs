//! Lines that scroll away for good, above a footer that is redrawn in place. Nothing is written until `draw`.

use crate::terminal::{clean, clean_with_emphasis};
use console::{Style, Term, measure_text_width, truncate_str};
use pbot::wit::command::Span;
use std::io::{IsTerminal, Write, stderr, stdout};
use std::time::Duration;
use tokio::time::{Interval, MissedTickBehavior};

/// What sets other people's text off from pbot's own lines.
pub const INDENT: &str = "  ";
const TAB: &str = "    ";
const FRAME: Duration = Duration::from_millis(40);

#[derive(Clone, Copy, PartialEq)]
enum Stream {
    Answers,
    Progress,
}

/// A row of the footer, and a column.
pub type Cursor = (usize, usize);

pub struct Screen {
    /// Standard output is a terminal.
    pub is_rich: bool,
    /// Standard error is a terminal, and so can have a footer.
    pub is_live: bool,
    pub width: usize,
    pub height: usize,
    unwritten: Vec<(Stream, String)>,
    /// Progress that waits for a line of plain output to end, since both may go to the same place.
    deferred: Option<String>,
    footer: Vec<String>,
    cursor: Cursor,
    is_at_gap: bool,
}

/// The times at which to draw, however fast text arrives.
pub fn frames() -> Interval {
    let mut frames = tokio::time::interval(FRAME);
    frames.set_missed_tick_behavior(MissedTickBehavior::Delay);
    frames
}

/// Other people's text, fit to stand inside one of pbot's lines.
pub fn one_line(text: &str) -> String {
    clean(&text.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// Other people's text, such that its width on a terminal is known.
pub fn printable(text: &str) -> String {
    clean(text).replace('\t', TAB)
}

/// A line in rows of at most `width` columns, with every space kept.
pub fn chop(line: &str, width: usize) -> Vec<String> {
    let mut word = textwrap::core::Word::from("");
    word.word = line;
    let rows: Vec<_> = word.break_apart(width.max(2)).map(|row| row.word.to_owned()).collect();
    if rows.is_empty() { vec![String::new()] } else { rows }
}

/// A line in rows that break between words.
pub fn wrap(line: &str, width: usize, first: &str, rest: &str) -> Vec<String> {
    let options = textwrap::Options::new(width).initial_indent(first).subsequent_indent(rest);
    let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(line, options).into_iter().map(String::from).collect()
}

impl Screen {
    pub fn new() -> Self {
        let is_capable = std::env::var_os("TERM").is_none_or(|name| name != "dumb");
        let mut screen = Self {
            is_rich: is_capable && stdout().is_terminal(),
            is_live: is_capable && stderr().is_terminal(),
            width: 80,
            height: 24,
            unwritten: vec![],
            deferred: None,
            footer: vec![],
            cursor: (0, 0),
            is_at_gap: true,
        };
        screen.measure();
        screen
    }

    /// Takes the terminal's present size.
    pub fn measure(&mut self) {
        if let Some((rows, columns)) = Term::stderr().size_checked().or_else(|| Term::stdout().size_checked()) {
            // Terminals differ over what filling the last column does.
            (self.height, self.width) = (usize::from(rows).max(4), usize::from(columns).max(12) - 1);
        }
    }

    fn queue(&mut self, stream: Stream, text: &str) {
        match self.unwritten.last_mut() {
            Some((last, queued)) if *last == stream => queued.push_str(text),
            _ => self.unwritten.push((stream, text.into())),
        }
    }

    /// Text for standard output that is already clean. It may stop in mid-line only where that is not a terminal.
    pub fn write(&mut self, text: &str) {
        self.queue(Stream::Answers, text);
        self.is_at_gap = false;
        if !text.ends_with('\n') {
            self.deferred.get_or_insert_default();
        } else if let Some(progress) = self.deferred.take() {
            self.queue(Stream::Progress, &progress);
        }
    }

    pub fn write_rows(&mut self, rows: Vec<String>) {
        rows.into_iter().for_each(|row| self.write(&(row + "\n")));
    }

    /// One blank line on standard output, unless it has just had one.
    pub fn gap(&mut self) {
        if !self.is_at_gap {
            self.write("\n");
            self.is_at_gap = true;
        }
    }

    /// One of pbot's own lines, on standard output.
    pub fn heading(&mut self, style: Style, text: &str) {
        let text = one_line(text);
        let rows = if self.is_rich { wrap(&text, self.width, "", INDENT) } else { vec![text] };
        self.write_rows(rows.iter().map(|row| style.apply_to(row).to_string()).collect());
    }

    /// Rows for standard error that are already clean.
    pub fn progress(&mut self, style: Style, rows: Vec<String>) {
        let style = style.for_stderr();
        let text: String = rows.iter().map(|row| format!("{}\n", style.apply_to(row))).collect();
        self.is_at_gap &= !(self.is_live && self.is_rich);
        match &mut self.deferred {
            Some(deferred) => deferred.push_str(&text),
            None => self.queue(Stream::Progress, &text),
        }
    }

    fn remark(&mut self, style: Style, mark: &str, text: &str) {
        let width = if self.is_live { self.width } else { usize::MAX };
        self.progress(style, wrap(&one_line(text), width, mark, INDENT));
    }

    pub fn note(&mut self, text: &str) {
        self.remark(Style::new().dim(), "· ", text);
    }

    /// A note that is cut to one row of a terminal.
    pub fn brief_note(&mut self, text: &str) {
        let width = if self.is_live { self.width - INDENT.len() } else { usize::MAX };
        self.note(&truncate_str(&one_line(text), width, "…"));
    }

    pub fn warn(&mut self, text: &str) {
        self.remark(Style::new().yellow(), "! ", text);
    }

    /// Lines of other people's text, on standard error.
    pub fn quote(&mut self, style: Style, text: &str) {
        let width = if self.is_live { self.width } else { usize::MAX };
        self.progress(style, printable(text).lines().flat_map(|line| wrap(line, width, INDENT, INDENT)).collect());
    }

    /// A command's output, which may be a table, on standard output.
    pub fn verbatim(&mut self, text: &str, emphasis: &[Span]) {
        let (text, width) = (clean_with_emphasis(text, emphasis).replace('\t', TAB), self.width - INDENT.len());
        self.write_rows(text.lines().flat_map(|line| chop(line, width)).map(|row| format!("{INDENT}{row}")).collect());
    }

    /// Writes what is queued, and puts `footer` under it. Without a `cursor`, that is left at the footer's end.
    pub fn draw(&mut self, mut footer: Vec<String>, cursor: Option<Cursor>) {
        let hidden = if self.is_live { footer.len().saturating_sub(self.height - 1) } else { footer.len() };
        footer.drain(..hidden);
        footer.iter_mut().for_each(|row| *row = truncate_str(row, self.width, "…").into());
        let last_row = footer.len().saturating_sub(1);
        let end = (last_row, footer.last().map_or(0, |row| measure_text_width(row)));
        let cursor = cursor.map_or(end, |(row, column)| (row.saturating_sub(hidden).min(last_row), column));
        if self.unwritten.is_empty() && (&footer, cursor) == (&self.footer, self.cursor) {
            return;
        }
        let body = std::mem::take(&mut self.unwritten);
        let has_footer = !(footer.is_empty() && self.footer.is_empty());
        if has_footer {
            self.queue(Stream::Progress, &format!("{BEGIN_UPDATE}{}", self.erasure()));
        }
        body.iter().for_each(|(stream, text)| self.queue(*stream, text));
        if has_footer {
            let (rows, rise, column) = (footer.join("\n"), up(last_row - cursor.0), cursor.1 + 1);
            self.queue(Stream::Progress, &format!("{rows}{rise}\x1b[{column}G{END_UPDATE}"));
        }
        (self.footer, self.cursor) = (footer, cursor);
        for (stream, text) in self.unwritten.drain(..) {
            // A reader that has gone, as `head` does, is no failure of the work.
            let _ = match stream {
                Stream::Answers => stdout().write_all(text.as_bytes()).and_then(|()| stdout().flush()),
                Stream::Progress => stderr().write_all(text.as_bytes()),
            };
        }
    }

    /// Writes what is queued, and leaves no footer.
    pub fn settle(&mut self) {
        self.draw(vec![], None);
    }

    /// Goes to the footer's start and clears from there. A terminal that has been narrowed has folded its rows.
    fn erasure(&self) -> String {
        let ((row, column), columns) = (self.cursor, self.width + 1);
        let above = self.footer.iter().take(row).map(|row| measure_text_width(row).div_ceil(columns).max(1));
        // Clearing down from the top left corner would make some terminals keep the old footer in their scrollback.
        format!("\r{}\x1b[K\x1b[C\x1b[J\r", up(above.sum::<usize>() + column / columns))
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.settle();
    }
}

/// Between these, a terminal that knows them shows nothing half drawn.
const BEGIN_UPDATE: &str = "\x1b[?2026h";
const END_UPDATE: &str = "\x1b[?2026l";

fn up(rows: usize) -> String {
    if rows == 0 { String::new() } else { format!("\x1b[{rows}A") }
}
