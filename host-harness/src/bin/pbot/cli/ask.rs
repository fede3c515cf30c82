//! `pbot ask`: one request to the coordinator, and all the work that it leads to.

use super::args::{Ask, Options};
use super::feature::read_standard_input;
use super::follow::{Outcome, Viewer, Work, follow, is_attended, text};
use super::with_owner;
use crate::context::Context;
use crate::failure::{Coded, Failure, Result};
use crate::signals::Signals;
use crate::terminal;
use crate::view::{Change, Crew, Screen, Speech};
use console::Style;
use serde_json::{Value, json};
use std::io::IsTerminal;
use std::time::Duration;

pub async fn run(context: &Context, options: &Options, ask: Ask) -> Result<bool> {
    let send = json!({
        "action": "send", "text": request(&ask.text).await?, "files": ask.files, "once": true,
        "thinking": ask.equipment.thinking, "tools": ask.equipment.tools,
    });
    let (mut signals, mut screen) = (Signals::install()?, Screen::new());
    with_owner(context, options, true, async |client, mut caller| {
        caller.unattended = !is_attended(&screen);
        let events = Some(client.watch());
        let sent = client.call(&caller, "session", send).await?.0;
        warn(&sent, &mut screen);
        let mut progress = Progress {
            request_id: text(&sent["requestId"]).into(),
            coordinator_id: text(&sent["agentId"]).into(),
            session: caller.session.clone(),
            ..Progress::default()
        };
        let target = json!({"requestId": progress.request_id});
        let work = Work { client, caller: &caller, command: "session", target, events };
        let Outcome { value: mut result, succeeded, .. } =
            follow(work, &mut progress, &mut screen, &mut signals).await?;
        result["warnings"] = sent["warnings"].clone();
        screen.settle();
        match text(&result["answer"]) {
            _ if options.json => terminal::print_json(&result),
            "" => {}
            answer if screen.is_rich => Speech::of(answer).finish(&mut screen),
            answer => terminal::print(answer.trim_end_matches('\n')),
        }
        conclude(&result, &mut screen);
        screen.settle();
        Ok(succeeded)
    })
    .await
}

/// Shows what the engine had to say as it accepted a request.
pub fn warn(sent: &Value, screen: &mut Screen) {
    sent["warnings"].as_array().into_iter().flatten().for_each(|warning| screen.warn(text(warning)));
}

/// Says why a request is unfinished, if it is, and what it used.
pub fn conclude(result: &Value, screen: &mut Screen) {
    if result["state"] != "completed" {
        let cause = result["cause"].as_str().map(|cause| format!(" ({cause})")).unwrap_or_default();
        screen.warn(&format!("Request {}{cause}: {}", text(&result["state"]), text(&result["error"])));
    }
    screen.note(text(&result["usageSummary"]));
}

/// The words, and then whatever is piped in.
async fn request(words: &[String]) -> Result<String> {
    let piped = if std::io::stdin().is_terminal() { String::new() } else { read_piped().await? };
    let words = words.join(" ");
    let parts = [words.as_str(), piped.trim_start_matches('\u{feff}').trim_end()];
    let parts: Vec<_> = parts.into_iter().filter(|part| !part.trim().is_empty()).collect();
    if parts.is_empty() {
        return Err(Failure::usage(
            "the request is empty: give it as words (pbot ask \"…\") or on standard input. \
             The chat needs a terminal, and has no --json; `pbot --help` lists the other commands",
        ));
    }
    Ok(parts.join("\n\n"))
}

async fn read_piped() -> Result<String> {
    let mut reading = tokio::task::spawn_blocking(read_standard_input);
    let read = match tokio::time::timeout(Duration::from_secs(1), &mut reading).await {
        Ok(read) => read,
        Err(_) => {
            terminal::note("Waiting for standard input to end. If there is none, add </dev/null.");
            reading.await
        }
    };
    read.coded("HOST_ERROR")?
}

#[derive(Default)]
struct Progress {
    request_id: String,
    coordinator_id: String,
    session: String,
    crew: Crew,
    /// The coordinator's last words. They are the answer, unless more work follows.
    said: String,
}

impl Viewer for Progress {
    fn take_in(&mut self, change: &Change, screen: &mut Screen) {
        let is_coordinators = change.agent_id() == Some(&self.coordinator_id) && self.crew.has(&self.coordinator_id);
        let goes_on = change.agent_id().is_some_and(|id| self.crew.has(id))
            && matches!(change, Change::Tool { .. } | Change::Step { .. });
        if goes_on {
            self.pass_on(screen);
        }
        self.crew.take_in(change, screen, |cycle| cycle.mandate == self.request_id);
        match change {
            Change::Said { text, .. } if is_coordinators => text.trim().clone_into(&mut self.said),
            Change::Approval { approval: gate }
                if gate.is_draft() && gate.state == "pending" && gate.session == self.session =>
            {
                screen.warn(&format!(
                    "{}'s message is held, not sent. `pbot approval list` shows it, and `pbot approval approve {:.8}` sends it.",
                    gate.agent_name, gate.approval_id
                ));
            }
            Change::Cycle(_) if is_coordinators && self.crew.is_busy() => self.pass_on(screen),
            _ => {}
        }
    }

    fn show(&mut self, screen: &mut Screen) -> Vec<String> {
        self.crew.status("", screen).into_iter().collect()
    }

    fn follows(&self, agent_id: &str) -> bool {
        self.crew.has(agent_id)
    }
}

impl Progress {
    /// Shows the coordinator's last words as a note.
    fn pass_on(&mut self, screen: &mut Screen) {
        if !self.said.is_empty() {
            screen.note("coordinator:");
            screen.quote(Style::new().dim(), &std::mem::take(&mut self.said));
        }
    }
}
