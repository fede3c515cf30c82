//! Writing to the terminal. Text from models and users is never allowed to act as a control sequence.

use pbot::wit::command::Span;
use std::io::Write;

/// `text` with each control character but newline and tab, and each override of text direction, made visible.
pub fn clean(text: &str) -> String {
    let mut cleaned = String::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\n' | '\t' => cleaned.push(character),
            '\r' if characters.peek() == Some(&'\n') => {}
            '\u{202d}' | '\u{202e}' => cleaned.extend(character.escape_default()),
            _ if character.is_control() => cleaned.extend(character.escape_default()),
            _ => cleaned.push(character),
        }
    }
    cleaned
}

// Write errors are ignored here: a reader that has gone, as `head` does, is no failure of the work.

/// A result, on standard output.
pub fn print(text: &str) {
    let _ = std::io::stdout().write_all((clean(text) + "\n").as_bytes());
}

/// A result, with some parts of it in colour where the output takes any.
pub fn print_with_emphasis(text: &str, emphasis: &[Span]) {
    let _ = std::io::stdout().write_all((clean_with_emphasis(text, emphasis) + "\n").as_bytes());
}

pub fn clean_with_emphasis(text: &str, emphasis: &[Span]) -> String {
    let (mut shown, mut rest, mut units) = (String::new(), text, 0);
    let mut take_until = |end: u32| {
        let within = rest.chars().take_while(|character| {
            let is_within = units < end;
            units += u32::from(is_within) * character.len_utf16() as u32;
            is_within
        });
        let taken;
        (taken, rest) = rest.split_at(within.map(char::len_utf8).sum());
        clean(taken)
    };
    for span in emphasis {
        shown += &take_until(span.start);
        shown += &console::style(take_until(span.end)).red().bold().to_string();
    }
    shown + &clean(rest)
}

pub fn print_json(value: &serde_json::Value) {
    let _ = std::io::stdout().write_all(format!("{value:#}\n").as_bytes());
}

pub fn print_either(as_json: bool, value: &serde_json::Value, text: &str) {
    if as_json { print_json(value) } else { print(text) }
}

/// Progress or a remark, on standard error.
pub fn note(text: &str) {
    let _ = std::io::stderr().write_all((clean(text) + "\n").as_bytes());
}
