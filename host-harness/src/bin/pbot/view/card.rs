//! An approval or a question, as it is put to the user.

use super::screen::{INDENT, Screen, one_line, printable, wrap};
use console::Style;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Card {
    pub approval_id: String,
    pub session: String,
    pub agent_id: String,
    agent_name: String,
    kind: String,
    summary: String,
    /// A held message's text.
    draft: Option<String>,
    /// It was too tall for the footer, so it has been written out above.
    #[serde(skip)]
    is_written: bool,
}

impl Card {
    fn is_question(&self) -> bool {
        self.kind == "question"
    }

    pub fn is_draft(&self) -> bool {
        self.draft.is_some()
    }

    pub fn prompt(&self) -> &'static str {
        match () {
            () if self.is_question() => "answer › ",
            () if self.is_draft() => "send? › ",
            () => "allow? › ",
        }
    }

    pub fn how_to_answer(&self) -> &'static str {
        match () {
            () if self.is_question() => "Type your answer, or Esc to decline",
            () if self.is_draft() => "Type y, n or e (edit), then Enter; Esc leaves it for later",
            () => "Type y or n, then Enter",
        }
    }

    /// If `line` asks to edit a draft: the chat's command that sends it, for the user to change.
    pub fn edit_command(&self, line: &str) -> Option<String> {
        let draft = self.draft.as_ref().filter(|_| ["e", "edit"].contains(&line.trim().to_lowercase().as_str()))?;
        let quoted = printable(draft).replace('\\', "\\\\").replace('"', "\\\"");
        Some(format!("/pbot approval approve {:.8} --text=\"{quoted}\"", self.approval_id))
    }

    /// The `approval` command that a line stands for, if it is an answer at all.
    pub fn decision(&self, line: &str) -> Option<Value> {
        let line = line.trim();
        let (word, note) = line.split_once([' ', ',', '\n']).unwrap_or((line, ""));
        match (word.to_lowercase().as_str(), note.trim()) {
            _ if self.is_question() => (!line.is_empty()).then(|| self.command("approve", line)),
            // "yes, but only …" is no consent to the call as it stands.
            ("y" | "yes", "") => Some(self.command("approve", "")),
            ("n" | "no", note) => Some(self.command("reject", note)),
            _ => None,
        }
    }

    pub fn command(&self, action: &str, answer: &str) -> Value {
        json!({"action": action, "approvalId": self.approval_id, "answer": Some(answer).filter(|text| !text.is_empty())})
    }

    /// For the line that is left once it has gone.
    pub fn topic(&self) -> String {
        format!("{}: {}", self.agent_name, self.summary)
    }

    /// Its rows for the footer, which end in `advice`. Nothing that is being approved is ever left out.
    pub fn rows(&mut self, waiting: usize, advice: &str, screen: &mut Screen) -> Vec<String> {
        let frame = Style::new().for_stderr().yellow();
        let edge = |mark: &str, text: &str, width| {
            wrap(text, width, mark, "│ ").into_iter().map(|row| frame.apply_to(row).to_string()).collect::<Vec<_>>()
        };
        let asks = if self.is_question() { "asks" } else { "needs your approval" };
        let others = if waiting > 0 { format!(" ({waiting} more waiting)") } else { String::new() };
        let title = edge("╭ ", &format!("{} {asks}{others}", one_line(&self.agent_name)), screen.width);
        let summary = printable(&self.summary);
        let lines = summary.lines().flat_map(|line| wrap(line, screen.width - 1, INDENT, INDENT));
        let mut body: Vec<_> = lines.map(|row| format!("{}{row}", frame.apply_to("│"))).collect();
        if self.is_written || title.len() + body.len() > screen.height / 2 {
            if !std::mem::replace(&mut self.is_written, true) {
                screen.progress(Style::new(), [title.clone(), body].concat());
            }
            body = edge("│ ", "It is long, so it is written out above.", screen.width);
        }
        [title, body, edge("╰ ", advice, screen.width)].concat()
    }
}
