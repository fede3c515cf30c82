//! Why a request was not carried out.

use serde_json::{Value, json};
use std::fmt::Display;

pub type Result<T, E = Refusal> = std::result::Result<T, E>;

#[derive(Clone)]
pub struct Refusal {
    /// The HTTP status, where the request came by REST.
    pub status: u16,
    pub code: &'static str,
    message: String,
    details: Vec<(&'static str, Value)>,
    /// Whether what the request wrote so far is committed. Usually it is undone.
    pub keeps_effects: bool,
}

impl Refusal {
    pub fn new(status: u16, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), details: Vec::new(), keeps_effects: false }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(400, "invalid_arguments", message)
    }

    /// The cause is for the operator. A client learns only that it may try again.
    pub fn internal(cause: impl Display) -> Self {
        tracing::error!("a request failed: {cause}");
        Self::new(500, "internal_error", "the server could not do this; try again")
    }

    pub fn with(mut self, name: &'static str, value: impl Into<Value>) -> Self {
        self.details.push((name, value.into()));
        self
    }

    pub fn retry_in(self, wait_ms: i64) -> Self {
        self.with("retry_after", (wait_ms + 999) / 1000)
    }

    pub fn keeping_effects(self) -> Self {
        Self { keeps_effects: true, ..self }
    }

    pub fn is_internal(&self) -> bool {
        self.status >= 500
    }

    pub fn to_json(&self) -> Value {
        let mut error = json!({"code": self.code, "message": self.message});
        for (name, value) in &self.details {
            error[name] = value.clone();
        }
        error
    }
}

impl<E: std::error::Error> From<E> for Refusal {
    fn from(cause: E) -> Self {
        Self::internal(cause)
    }
}
