//! The one validator behind JSON commands, typed exports and model tools.

use super::error::{Result, error, refuse};
use super::field::{Field, Kind, Shape};
use super::paging::{preview, utf16_len};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub const MAX_INPUT_BYTES: usize = 16 << 20;

/// Who wrote the input. Some models fill in every field, so their empty values count as absent.
#[derive(Clone, Copy, PartialEq)]
pub enum Writer {
    Program,
    /// A person who typed words, with how many seconds their clock is ahead of UTC.
    Typist(i32),
    Model,
}

/// Input that has passed validation.
pub struct Args(Map<String, Value>, Writer);

pub fn parse_object(json: &str) -> Result<Map<String, Value>> {
    if json.len() > MAX_INPUT_BYTES {
        refuse!(LimitReached, "the input is {} bytes; the limit is {MAX_INPUT_BYTES}", json.len());
    }
    match serde_json::from_str(json.trim_start_matches('\u{feff}')) {
        Ok(Value::Object(object)) => Ok(object),
        Ok(other) => refuse!(InvalidInput, "the input must be one JSON object; got {}", describe(&other)),
        Err(cause) => refuse!(InvalidInput, "the input is not valid JSON ({cause}); give one object, in double quotes"),
    }
}

/// Checks `input` against `shape`. `foreign` holds the fields of the command's other actions,
/// which are tolerated when they say nothing. `subject` names the action in errors.
pub fn validate(
    subject: &str,
    shape: Shape,
    foreign: &[&Field],
    input: Map<String, Value>,
    writer: Writer,
) -> Result<Args> {
    let mut accepted = Map::new();
    for (name, value) in input {
        if let Some(field) = shape.fields().find(|field| field.name == name) {
            let padding = writer == Writer::Model && !shape.requires(&name) && is_empty(&value);
            match check(&name, &field.kind, &value) {
                Ok(()) => drop(accepted.insert(name, value)),
                Err(_) if padding || value.is_null() => {}
                Err(error) => return Err(error),
            }
            continue;
        }
        let mut twins = foreign.iter().filter(|field| field.name == name).peekable();
        if twins.peek().is_none() {
            refuse!(InvalidInput, "unknown field {:?}: {subject} {}", preview(&name, 64), shape.usage());
        }
        // A model that must fill in a choice has no empty value for it, and takes the first.
        let is_filler = |field: &&Field| match field.kind {
            Kind::Choice { values, default: None } => writer == Writer::Model && value == values[0],
            kind => kind.default().as_ref() == Some(&value),
        };
        if !is_empty(&value) && !twins.any(is_filler) {
            refuse!(InvalidInput, "field {name} belongs to another action: {subject} {}", shape.usage());
        }
    }
    if let Some(Field { name, kind, .. }) = shape.required.iter().find(|field| !accepted.contains_key(field.name)) {
        refuse!(InvalidInput, "{name} is missing; it must be {}: {subject} {}", kind.expectation(), shape.usage());
    }
    Ok(Args(accepted, writer))
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.iter().all(is_empty),
        Value::Object(fields) => fields.values().all(is_empty),
    }
}

fn check(path: &str, kind: &Kind, value: &Value) -> Result<()> {
    let valid = match (kind, value) {
        (Kind::Line { max }, Value::String(text)) => {
            let breaks = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
            !text.trim().is_empty() && utf16_len(text) <= *max && !text.contains(breaks)
        }
        (Kind::Text { max }, Value::String(text)) => !text.trim().is_empty() && utf16_len(text) <= *max,
        (Kind::Verbatim { max }, Value::String(text)) => utf16_len(text) <= *max,
        (Kind::Int { min, max, .. }, _) => whole(value).is_some_and(|number| (*min..=*max).contains(&number)),
        (Kind::Flag, Value::Bool(_)) | (Kind::Json, Value::Object(_)) => true,
        (Kind::Choice { values, .. }, Value::String(text)) => values.contains(&text.as_str()),
        (Kind::List { item, min, max }, Value::Array(items)) if (*min..=*max).contains(&items.len()) => {
            for (index, value) in items.iter().enumerate() {
                check(&format!("{path}[{index}]"), item, value)?;
            }
            true
        }
        (Kind::Object(fields), Value::Object(object)) => {
            if let Some(name) = object.keys().find(|name| fields.iter().all(|field| field.name != *name)) {
                refuse!(InvalidInput, "unknown field {:?}: {path} must be {}", preview(name, 64), kind.expectation());
            }
            for field in *fields {
                check(&format!("{path}.{}", field.name), &field.kind, &value[field.name])?;
            }
            true
        }
        _ => false,
    };
    if !valid {
        refuse!(InvalidInput, "{path} must be {}; got {}", kind.expectation(), describe(value));
    }
    Ok(())
}

/// Gemini writes whole numbers as `2.0`.
fn whole(value: &Value) -> Option<u32> {
    let number = value.as_f64()?;
    (f64::from(number as u32) == number).then_some(number as u32)
}

fn describe(value: &Value) -> String {
    match value {
        Value::Null => "nothing".into(),
        Value::String(text) if text.len() > 60 => format!("text of {} characters", utf16_len(text)),
        Value::Array(items) => format!("a list of {}", items.len()),
        Value::Object(_) => "an object".into(),
        scalar => scalar.to_string(),
    }
}

impl Args {
    /// Present when a person typed these as words.
    pub fn utc_offset(&self) -> Option<i32> {
        if let Writer::Typist(offset) = self.1 { Some(offset) } else { None }
    }

    /// Whether the field is given, and neither empty nor at its default.
    pub fn says_something(&self, field: &Field) -> bool {
        self.0.get(field.name).is_some_and(|value| !is_empty(value) && field.kind.default().as_ref() != Some(value))
    }

    pub fn maybe_text(&self, field: &Field) -> Option<&str> {
        let default = if let Kind::Choice { default, .. } = field.kind { default } else { None };
        self.0.get(field.name).and_then(Value::as_str).or(default)
    }

    /// Empty when the field is absent and has no default.
    pub fn text(&self, field: &Field) -> &str {
        self.maybe_text(field).unwrap_or_default()
    }

    pub fn maybe_int(&self, field: &Field) -> Option<u32> {
        let default = if let Kind::Int { default, .. } = field.kind { default } else { None };
        self.0.get(field.name).and_then(whole).or(default)
    }

    /// Zero when the field is absent and has no default.
    pub fn int(&self, field: &Field) -> u32 {
        self.maybe_int(field).unwrap_or_default()
    }

    pub fn flag(&self, field: &Field) -> bool {
        self.0.get(field.name) == Some(&Value::Bool(true))
    }

    /// The items of a list of strings; none when it is absent.
    pub fn texts(&self, field: &Field) -> Vec<&str> {
        self.0.get(field.name).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str).collect()
    }

    /// A choice or a list of objects as its Rust type.
    pub fn typed<T: DeserializeOwned>(&self, field: &Field) -> Result<T> {
        let value = self.0.get(field.name).cloned().or_else(|| field.kind.default()).unwrap_or_default();
        serde_json::from_value(value).map_err(|cause| error!(InvalidInput, "{}: {cause}", field.name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    const NAME: Field = Field::new("name", Kind::NAME, "");
    const TOOLS: Field = Field::new("tools", Kind::List { item: &Kind::NAME, min: 1, max: 2 }, "");
    const LIMIT: Field = Field::new("limit", Kind::int(1, 100, 30), "");

    fn run(input: Value, writer: Writer) -> Result<Args> {
        let shape = Shape { required: &[NAME], optional: &[TOOLS] };
        validate("start", shape, &[&LIMIT], parse_object(&input.to_string())?, writer)
    }

    fn refusal(input: Value) -> String {
        run(input, Writer::Program).err().expect("a refusal").message
    }

    #[test]
    fn a_foreign_field_passes_only_when_it_says_nothing() {
        for silent in [json!(null), json!(0), json!(30), json!(""), json!([])] {
            assert!(run(json!({"name": "a", "limit": silent}), Writer::Program).is_ok());
        }
        assert!(
            refusal(json!({"name": "a", "limit": 5})).contains("limit belongs to another action: start takes name")
        );
        assert!(refusal(json!({"name": "a", "other": null})).contains("unknown field \"other\""));
    }

    #[test]
    fn an_empty_optional_field_is_absent_only_from_a_model() {
        assert!(run(json!({"name": "a", "tools": [""]}), Writer::Model).unwrap().texts(&TOOLS).is_empty());
        assert!(refusal(json!({"name": "a", "tools": []})).starts_with("tools must be a list of 1-2"));
        assert!(run(json!({"name": ""}), Writer::Model).is_err());
    }

    #[test]
    fn lengths_count_utf16_units_and_errors_give_the_path() {
        assert!(run(json!({"name": "😀".repeat(32)}), Writer::Program).is_ok());
        assert!(refusal(json!({"name": "😀".repeat(33)})).ends_with("got text of 66 characters"));
        assert!(refusal(json!({"name": "a", "tools": ["b", "c\nd"]})).starts_with("tools[1] must be one line"));
        assert!(refusal(json!({"name": null})).starts_with("name is missing"));
    }
}
