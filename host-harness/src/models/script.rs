//! The `script` provider, which answers from a file of rules.

use super::failure::failure;
use crate::Deltas;
use crate::wit::model::{Failure, FailureKind, Message, Part, Reply, Request, Speaker, Stop, ToolCall};
use serde::Deserialize;
use serde_json::{Map, Value};
use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;

const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `rules`")]
pub(super) struct Script {
    rules: Vec<Rule>,
    /// Absent for all at once.
    words_per_second: Option<NonZeroU32>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a rule, such as {\"when\": [\"hello\"], \"text\": \"Hi.\"}")]
struct Rule {
    /// Phrases that must all be in the last input, in any letter case.
    when: Vec<String>,
    delay_ms: u32,
    text: String,
    tool_calls: Vec<Call>,
    /// Makes the request fail after `text`, with this message.
    error: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `name` and `arguments`")]
struct Call {
    name: String,
    #[serde(default)]
    arguments: Map<String, Value>,
}

pub(super) fn load(path: &Path) -> Result<Script, Failure> {
    let read = || -> anyhow::Result<Script> {
        let metadata = std::fs::metadata(path)?;
        let fits = metadata.is_file() && metadata.len() <= MAX_FILE_BYTES;
        anyhow::ensure!(fits, "it must be a file of at most {} MiB", MAX_FILE_BYTES >> 20);
        Ok(serde_json::from_str(std::fs::read_to_string(path)?.trim_start_matches('\u{feff}'))?)
    };
    read().map_err(|error| failure(FailureKind::Rejected, format!("cannot read the script: {error}")))
}

pub(super) async fn answer(path: &Path, request: Request, deltas: Deltas) -> Result<Reply, Failure> {
    let script = load(path)?;
    let input = last_input(request.messages);
    let lowercase = input.to_lowercase();
    let matches = |rule: &Rule| rule.when.iter().all(|phrase| lowercase.contains(&phrase.to_lowercase()));
    let rule = script.rules.into_iter().find(matches).ok_or_else(|| {
        failure(
            FailureKind::Rejected,
            format!("no rule matches, and a rule without `when` would; the input was: {input}"),
        )
    })?;
    if rule.delay_ms > 0 {
        tokio::time::sleep(Duration::from_millis(rule.delay_ms.into())).await;
    }
    let mut due = tokio::time::Instant::now();
    for word in rule.text.split_inclusive(' ') {
        deltas.send(word);
        if let Some(rate) = script.words_per_second {
            due += Duration::from_secs(1) / rate.get();
            tokio::time::sleep_until(due).await;
        }
    }
    if let Some(message) = rule.error {
        return Err(Failure { partial_text: rule.text, ..failure(FailureKind::Rejected, message) });
    }
    let calls = rule.tool_calls.into_iter().map(|Call { name, arguments }| {
        Part::ToolCall(ToolCall {
            id: String::new(),
            name,
            arguments: Value::from(arguments).to_string(),
            opaque: None,
        })
    });
    let text = Some(rule.text).filter(|text| !text.is_empty()).map(Part::Text);
    Ok(Reply { parts: text.into_iter().chain(calls).collect(), stop: Stop::Finished, tokens: None })
}

/// The texts and tool results since the model last spoke.
fn last_input(mut messages: Vec<Message>) -> String {
    let start = messages.iter().rposition(|message| message.speaker == Speaker::Assistant).map_or(0, |last| last + 1);
    let texts = messages.drain(start..).flat_map(|message| message.parts).filter_map(|part| match part {
        Part::Text(text) => Some(text),
        Part::ToolResult(result) => Some(result.text),
        _ => None,
    });
    texts.collect::<Vec<_>>().join("\n\n")
}
