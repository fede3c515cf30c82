//! Errors as the command line reports them.

use crate::terminal;
use heck::ToShoutySnakeCase;
use pbot::settings::HOW_TO_CONFIGURE;
use pbot::wit::types::{Error, ErrorCode};
use serde::{Deserialize, Serialize};
use std::process::ExitCode;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

const USAGE: &str = "USAGE";

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Failure {
    pub code: String,
    pub message: String,
}

impl Failure {
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into() }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(USAGE, message)
    }

    /// Prints it, as JSON on standard output or for people on standard error.
    pub fn report(&self, as_json: bool) -> ExitCode {
        if as_json {
            terminal::print_json(&serde_json::json!({"error": self}));
        } else {
            terminal::note(&format!("error [{}]: {}", self.code, self.message));
        }
        ExitCode::from(if self.code == USAGE { 2 } else { 1 })
    }
}

impl From<Error> for Failure {
    fn from(Error { code, mut message }: Error) -> Self {
        if code == ErrorCode::NoModel {
            message = format!("{message}. To use one:\n{HOW_TO_CONFIGURE}");
        }
        Self { code: format!("{code:?}").trim_start_matches("ErrorCode::").to_shouty_snake_case(), message }
    }
}

pub trait Coded<T> {
    /// Gives an error, with its causes, a code.
    fn coded(self, code: &str) -> Result<T>;
}

impl<T, E: Into<anyhow::Error>> Coded<T> for Result<T, E> {
    fn coded(self, code: &str) -> Result<T> {
        self.map_err(|cause| Failure::new(code, format!("{:#}", cause.into())))
    }
}
