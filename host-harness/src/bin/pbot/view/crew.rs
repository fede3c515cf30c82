//! The agents that a command follows: what each is doing, as notes and as a status line.

use super::change::{Change, Cycle};
use super::screen::{Screen, one_line};
use console::{Style, measure_text_width, truncate_str};
use serde_json::{Map, Value};
use std::collections::HashMap;
use std::time::{Instant, UNIX_EPOCH};

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const THINKING: &str = "thinking";
const WRITING: &str = "writing";

#[derive(Default)]
pub struct Crew {
    /// Those at work, by id.
    workers: HashMap<String, Worker>,
    busy_since: Option<Instant>,
    /// Their turns are one piece of work, whose starts and ends are shown some other way.
    pub is_one_team: bool,
}

struct Worker {
    name: String,
    is_main: bool,
    doing: String,
}

impl Crew {
    pub fn add(&mut self, agent_id: &str, name: &str, is_main: bool, doing: &str) {
        self.busy_since =
            self.busy_since.filter(|_| self.is_busy() || self.is_one_team).or_else(|| Some(Instant::now()));
        self.workers.insert(agent_id.into(), Worker { name: one_line(name), is_main, doing: one_line(doing) });
    }

    pub fn is_busy(&self) -> bool {
        !self.workers.is_empty()
    }

    pub fn has(&self, agent_id: &str) -> bool {
        self.workers.contains_key(agent_id)
    }

    /// Follows the cycles that are `ours`, and notes what happens in them.
    pub fn take_in(&mut self, change: &Change, screen: &mut Screen, ours: impl Fn(&Cycle) -> bool) {
        if let Change::Cycle(cycle) = change {
            if ours(cycle) || self.has(&cycle.agent_id) {
                self.on_cycle(cycle, screen);
            }
            return;
        }
        let Some(Worker { name: who, doing, .. }) = change.agent_id().and_then(|id| self.workers.get_mut(id)) else {
            return;
        };
        match change {
            Change::Delta { .. } if doing == THINKING => WRITING.clone_into(doing),
            Change::Step { compacting: false, .. } => THINKING.clone_into(doing),
            Change::Step { .. } => {
                screen.note(&format!("{who} is condensing its conversation"));
                "condensing".clone_into(doing);
            }
            Change::Tool { name, arguments, .. } => {
                screen.brief_note(&format!("{who}: {name} {}", gist(arguments)));
                *doing = format!("using {}", one_line(name));
            }
            Change::Result { name, failed: true, text, .. } => screen.warn(&format!("{who}: {name} failed: {text}")),
            Change::Retry { error, retry_at, .. } => {
                let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
                let seconds = retry_at.saturating_sub(now).div_ceil(1000);
                screen.warn(&format!("{who}: retrying in {seconds}s after: {error}"));
                "waiting to retry".clone_into(doing);
            }
            Change::Approval { approval } if approval.is_draft() => {}
            Change::Approval { approval } if approval.state == "pending" => "waiting for you".clone_into(doing),
            Change::Approval { .. } => "working".clone_into(doing),
            Change::Denied { summary, .. } => {
                screen.warn(&format!("{who}: denied, as nobody is here to ask: {summary}"))
            }
            _ => {}
        }
    }

    fn on_cycle(&mut self, cycle: &Cycle, screen: &mut Screen) {
        let Cycle { agent_id, name, state, .. } = cycle;
        if cycle.is_running() {
            self.add(agent_id, name, cycle.main, THINKING);
        } else {
            self.workers.remove(agent_id);
        }
        match &cycle.error {
            _ if cycle.main || self.is_one_team => {}
            Some(error) => screen.warn(&format!("{name} {state}: {error}")),
            None => screen.note(&format!("{name} {}", if cycle.is_running() { "started" } else { state })),
        }
    }

    /// One row that names as many of those at work as fit, after `lead`.
    pub fn status(&self, lead: &str, screen: &Screen) -> Option<String> {
        let elapsed = self.busy_since.filter(|_| self.is_busy())?.elapsed();
        let mut workers: Vec<_> = self.workers.values().collect();
        workers.sort_by_key(|worker| (!worker.is_main, &worker.name));
        let spinner = SPINNER[(elapsed.as_millis() / 120) as usize % SPINNER.len()];
        // The terminal may echo `^C` after it.
        let room = screen.width - 2;
        let row = |named: usize| {
            let mut parts: Vec<_> =
                workers[..named].iter().map(|worker| format!("{} {}", worker.name, worker.doing)).collect();
            let others = if named == 0 { "at work" } else { "more" };
            parts.extend((named < workers.len()).then(|| format!("{} {others}", workers.len() - named)));
            format!("{spinner} {}s · {lead}{}", elapsed.as_secs(), parts.join(", "))
        };
        let fitting = (1..=workers.len()).map(row).take_while(|row| measure_text_width(row) <= room).last();
        let row = fitting.unwrap_or_else(|| row(0));
        Some(Style::new().for_stderr().dim().apply_to(truncate_str(&row, room, "…")).to_string())
    }
}

/// A call's arguments without their names, or as they are if they were cut.
fn gist(arguments: &str) -> String {
    let Ok(fields) = serde_json::from_str::<Map<String, Value>>(arguments) else { return arguments.into() };
    let word = |(name, value): (&String, &Value)| match value {
        Value::String(text) => Some(text.clone()),
        Value::Null => None,
        other => Some(format!("{name}={other}")),
    };
    fields.iter().filter_map(word).collect::<Vec<_>>().join(" ")
}
