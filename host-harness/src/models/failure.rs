//! Sorts what went wrong into the kinds that the engine acts on.

use crate::Secrets;
use crate::wit::model::{Failure, FailureKind};
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;
use std::time::{Duration, SystemTime};

const MAX_MESSAGE_CHARS: usize = 600;

// Providers share no error codes, so these are looked for anywhere in the lowercased body.
const QUOTA: &[&str] =
    &["insufficient_quota", "spend_limit_reached", "credit balance is too low", "billing_error", "api usage limits"];
const THROTTLED: &[&str] = &["rate_limit", "rate limit", "overloaded", "resource_exhausted", "throttl"];
const BAD_KEY: &[&str] = &["authentication_error", "invalid_api_key", "api_key_invalid"];
/// llama.cpp's "Context size has been exceeded" is not here: other requests filled the context, so a retry can work.
const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "maximum context length",
    "exceeds the context",
    "exceed context limit",
    "exceeds the available context",
    "prompt is too long",
    "prompt too long",
    "input token count",
    "exceed_context_size_error",
];

pub(super) fn failure(kind: FailureKind, message: impl Into<String>) -> Failure {
    Failure { kind, message: message.into(), retry_after_ms: None, partial_text: String::new(), tokens: None }
}

/// Makes the message one masked line of bounded length that begins with `prefix`.
pub(super) fn presentable(mut failure: Failure, prefix: &str, secrets: &Secrets) -> Failure {
    // Masking comes first: a key that the bound cut in two would not be recognised.
    let masked = secrets.mask(&format!("{prefix}{}", failure.message));
    let mut characters = masked.trim().chars().map(|c| if c.is_control() { ' ' } else { c });
    failure.message = characters.by_ref().take(MAX_MESSAGE_CHARS).collect();
    failure.message.extend(characters.next().map(|_| '…'));
    failure
}

/// A request that got no whole HTTP response.
pub(super) fn from_transport(error: &reqwest::Error) -> Failure {
    let outermost: &dyn std::error::Error = error;
    let cause = std::iter::successors(Some(outermost), |error| error.source()).last().unwrap_or(error);
    if error.is_connect() {
        failure(FailureKind::Unreachable, format!("cannot connect: {cause}"))
    } else if error.is_builder() {
        failure(FailureKind::Rejected, format!("cannot send this: {cause}"))
    } else {
        failure(FailureKind::Transient, format!("the connection broke: {cause}"))
    }
}

/// A response with a status other than success.
pub(super) fn from_status(status: StatusCode, headers: &HeaderMap, body: &str) -> Failure {
    let json = serde_json::from_str(body).unwrap_or(Value::Null);
    let mut failure = classify(Some(status.as_u16().into()), &json, body);
    if status.is_redirection() {
        failure.message = "redirects are not followed; set base_url to the final address".to_owned();
    }
    failure.message = format!("HTTP {}: {}", status.as_u16(), failure.message);
    failure.retry_after_ms = retry_after(headers).map(milliseconds).or(failure.retry_after_ms);
    if status == StatusCode::SERVICE_UNAVAILABLE && failure.retry_after_ms.is_some() {
        failure.kind = FailureKind::RateLimited;
    }
    failure
}

/// An error that came inside a stream.
pub(super) fn from_event(event: &Value) -> Failure {
    classify(None, event, &event.to_string())
}

fn classify(status: Option<u64>, json: &Value, body: &str) -> Failure {
    let json = json.get(0).unwrap_or(json);
    let error = json.get("error").unwrap_or(json);
    let status = status.or(error["code"].as_u64().filter(|code| (400..600).contains(code)));
    let lowercase = body.to_lowercase();
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| lowercase.contains(phrase));
    let kind = match status {
        Some(402) => FailureKind::Quota,
        Some(429) if mentions(&["perday"]) => FailureKind::Quota,
        _ if mentions(QUOTA) => FailureKind::Quota,
        Some(401 | 403) => FailureKind::Unauthorized,
        // Before overflow, since throttling can mention tokens too.
        Some(429 | 529) => FailureKind::RateLimited,
        None | Some(413 | 500..) if mentions(THROTTLED) => FailureKind::RateLimited,
        _ if mentions(BAD_KEY) => FailureKind::Unauthorized,
        _ if status == Some(413) || mentions(OVERFLOW) => FailureKind::Overflow,
        None if mentions(&["invalid_request_error", "invalid_prompt"]) => FailureKind::Rejected,
        None | Some(408 | 409 | 425 | 500..) => FailureKind::Transient,
        Some(_) => FailureKind::Rejected,
    };
    let mut message = error["message"].as_str().or(error.as_str()).unwrap_or(body).to_owned();
    if kind == FailureKind::Rejected && mentions(&["/v1/responses"]) {
        message.push_str(" (set api = \"openai-responses\" for this provider)");
    }
    let details = error["details"].as_array().into_iter().flatten();
    let delay = details.filter_map(|detail| seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?)).next();
    Failure { retry_after_ms: delay.map(milliseconds), ..failure(kind, message) }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    if let Some(thousandfold) = header("retry-after-ms").and_then(seconds) {
        return Some(thousandfold / 1000);
    }
    let value = header("retry-after")?;
    let until_date =
        || Some(httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).unwrap_or_default());
    seconds(value).or_else(until_date)
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()
}

fn milliseconds(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}
