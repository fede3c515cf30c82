//! A request's arguments, read with errors that name the field. `null` counts as absent.

use super::refusal::{Refusal, Result};
use super::tx::sha256;
use serde_json::{Map, Value};
use std::ops::RangeInclusive;

pub struct Arguments(pub Map<String, Value>);

impl Arguments {
    pub fn new(value: Value) -> Result<Self> {
        match value {
            Value::Object(fields) => Ok(Self(fields.into_iter().filter(|(_, value)| !value.is_null()).collect())),
            Value::Null => Ok(Self(Map::new())),
            _ => Err(Refusal::invalid("the arguments must be a JSON object")),
        }
    }

    pub fn optional<'a, T>(
        &'a self,
        name: &str,
        kind: &str,
        read: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<Option<T>> {
        self.0.get(name).map(|value| read(value).ok_or_else(|| must_be(name, kind))).transpose()
    }

    pub fn optional_text(&self, name: &str) -> Result<Option<&str>> {
        self.optional(name, "a string", Value::as_str)
    }

    pub fn text(&self, name: &str) -> Result<&str> {
        self.optional_text(name)?.ok_or_else(|| missing(name))
    }

    /// One short line, such as a name.
    pub fn optional_label(&self, name: &str) -> Result<Option<&str>> {
        self.optional(name, LABEL, as_label)
    }

    pub fn label(&self, name: &str) -> Result<&str> {
        self.optional_label(name)?.ok_or_else(|| missing(name))
    }

    pub fn choice(&self, name: &str, choices: &[&str]) -> Result<&str> {
        let kind = format!("one of {}", choices.join(", "));
        let chosen = self.optional(name, &kind, |value| value.as_str().filter(|text| choices.contains(text)))?;
        chosen.ok_or_else(|| must_be(name, &kind))
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        self.optional(name, "true or false", Value::as_bool)
    }

    /// Also as digits in a string, which is how a query brings it.
    pub fn number(&self, name: &str, range: RangeInclusive<i64>) -> Result<Option<i64>> {
        let kind = format!("a whole number from {} to {}", range.start(), range.end());
        let read = |value: &Value| value.as_i64().or_else(|| value.as_str()?.parse().ok());
        self.optional(name, &kind, |value| read(value).filter(|number| range.contains(number)))
    }

    pub fn list<'a, T>(
        &'a self,
        name: &str,
        most: usize,
        kind: &str,
        read: impl Fn(&'a Value) -> Option<T>,
    ) -> Result<Vec<T>> {
        let read_all = |value: &'a Value| value.as_array().filter(|all| all.len() <= most)?.iter().map(read).collect();
        Ok(self.optional(name, &format!("a list of at most {most} {kind}"), read_all)?.unwrap_or_default())
    }

    /// The same for two calls that ask for the same thing.
    pub fn fingerprint(&self) -> String {
        let asked = self.0.iter().filter(|(name, _)| !matches!(name.as_str(), "confirm_code" | "idempotency_key"));
        let mut asked = Value::Object(asked.map(|(name, value)| (name.clone(), value.clone())).collect());
        asked.sort_all_objects();
        sha256(asked.to_string())
    }
}

pub const LABEL: &str = "one line of 1 to 200 characters";

pub fn as_label(value: &Value) -> Option<&str> {
    let is_plain = |text: &&str| (1..=200).contains(&text.chars().count()) && !text.contains(char::is_control);
    value.as_str().map(str::trim).filter(is_plain)
}

pub fn missing(name: &str) -> Refusal {
    Refusal::invalid(format!("`{name}` is missing"))
}

pub fn must_be(name: &str, kind: &str) -> Refusal {
    Refusal::invalid(format!("`{name}` must be {kind}"))
}
