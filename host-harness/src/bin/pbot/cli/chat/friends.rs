//! What happens in friend chats and rooms, as the chat shows it.

use crate::cli::follow::text;
use crate::view::Screen;
use console::Style;
use serde_json::{Value, json};
use std::collections::HashSet;

/// Each line is shown once in each state, however often it is announced.
#[derive(Default)]
pub struct Friends {
    shown: HashSet<String>,
}

impl Friends {
    /// Input for the `social` command.
    pub fn query(chat_id: &str, seq: u64) -> Value {
        json!({"action": "read", "chat": chat_id, "before": seq + 1, "limit": 1})
    }

    /// Takes the answer to `query`. A held draft has its card instead.
    pub fn show(&mut self, read: &Value, screen: &mut Screen) {
        let (chat, line) = (&read["chat"], &read["lines"][0]);
        let (id, title) = (text(&chat["chatId"]), text(&chat["title"]));
        let [author, name, state, said] = ["author", "name", "state", "text"].map(|field| text(&line[field]));
        if !self.shown.insert(format!("{id} {} {state}", line["seq"])) {
            return;
        }
        match (author, state) {
            ("system", _) => screen.note(&format!("{title}: {said}")),
            ("friend" | "friendBot", _) => {
                let kind = if author == "friend" { "person" } else { "bot" };
                let place = if chat["kind"] == "room" { title } else { "chat" };
                screen.gap();
                let heading = format!("● {name} (outside {kind}, @{}) in {place} {id:.8}", text(&line["handle"]));
                screen.heading(Style::new().bold().cyan(), &heading);
                screen.quote(Style::new(), said);
                for file in line["files"].as_array().into_iter().flatten() {
                    let (name, seq) = (text(&file["name"]), &line["seq"]);
                    screen.note(&format!("With the file {name}; `/pbot social save {id:.8} {seq}` saves it."));
                }
            }
            ("bot", "sent") => {
                screen.note(&format!("{name} sent to {title}:"));
                screen.quote(Style::new().dim(), said);
            }
            (_, "failed" | "notDelivered" | "unknown") => {
                let fate = if state == "unknown" { "may not have reached" } else { "did not reach" };
                screen.warn(&format!("{name}'s message {fate} {title}: {}", text(&line["reason"])));
            }
            _ => {}
        }
    }
}
