//! A command's result, which callers get as its own type, as JSON or as text for people.

use crate::wit::command::Span;
use serde::Serialize;
use serde_json::Value;
use std::any::Any;

pub const SCRIPTED: &str = "[Scripted: these answers come from a file, not from a model]";

pub trait View: Any {
    fn json(&self) -> String;
    fn text(&self) -> String;

    /// The parts of the text that should stand out.
    fn emphasis(&self) -> Vec<Span> {
        vec![]
    }
}

/// A [`View`] whose JSON is its serde form.
pub trait Show: Serialize + 'static {
    fn show(&self) -> String;
}

impl<T: Show> View for T {
    fn json(&self) -> String {
        to_json(self)
    }

    fn text(&self) -> String {
        self.show()
    }
}

/// A result that no typed export returns.
pub struct Plain {
    pub json: Value,
    pub text: String,
}

impl View for Plain {
    fn json(&self) -> String {
        self.json.to_string()
    }

    fn text(&self) -> String {
        self.text.clone()
    }
}

pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("the engine's types have string or integer keys, so they always encode")
}

/// For a format that omits what is absent.
pub fn without_nulls(mut object: Value) -> Value {
    object.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    object
}

pub fn add_fields(json: &mut Value, more: &Value) {
    more.as_object().into_iter().flatten().for_each(|(field, value)| json[field] = value.clone());
}

/// A unit enum case as JSON spells it.
pub fn word(case: impl Serialize) -> String {
    to_json(&case).trim_matches('"').to_owned()
}

/// "1 call", "2 calls".
pub fn count(number: impl Into<u64>, noun: &str) -> String {
    match number.into() {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

/// Rows in aligned columns, or `when_empty` if there is only the heading.
pub fn table<const N: usize>(heading: [&str; N], rows: Vec<[String; N]>, when_empty: &str) -> String {
    use unicode_width::UnicodeWidthStr;
    if rows.is_empty() {
        return when_empty.into();
    }
    let rows: Vec<_> = std::iter::once(heading.map(String::from)).chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell}{}", " ".repeat(width + 2 - cell.width())));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
