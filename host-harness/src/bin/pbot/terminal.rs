//! Writing to the terminal. Text from models and users is never allowed to act as a control sequence.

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

pub fn print_json(value: &serde_json::Value) {
    let _ = std::io::stdout().write_all(format!("{value:#}\n").as_bytes());
}

/// Progress or a remark, on standard error.
pub fn note(text: &str) {
    let _ = std::io::stderr().write_all((clean(text) + "\n").as_bytes());
}
