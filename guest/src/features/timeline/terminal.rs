//! The timeline as text: swimlanes with quiet time skipped, and who waits on whom.

use super::figures::{Edge, Span, Timeline};
use super::replay::{Exchange, Lane};
use crate::api::paging::preview;
use crate::api::view::{Show, count, table, word};
use crate::wit::agent::CycleState;
use std::cmp::Reverse;

const COLUMNS: u64 = 48;
const MAX_LANES: usize = 40;
const MAX_ROWS: usize = 10;
const LEGEND: &str = "█ turn  ▒ tool call  ─ awaiting an answer  ▸ message sent  ┊ quiet time skipped
Model is turn time outside tool calls, not a model's latency. No turn does not mean waiting.
A wait runs from when a message reached the inbox, not from when it was read.";

fn duration(milliseconds: u64) -> String {
    match milliseconds {
        ..1000 => format!("{milliseconds} ms"),
        1000..60_000 => format!("{:.1} s", milliseconds as f64 / 1000.0),
        60_000..3_600_000 => format!("{} min {} s", milliseconds / 60_000, milliseconds / 1000 % 60),
        _ => format!("{} h {} min", milliseconds / 3_600_000, milliseconds / 60_000 % 60),
    }
}

impl Timeline {
    fn active_ms(&self) -> u64 {
        self.active.iter().map(|(start, end)| end - start).sum()
    }

    /// The column of a moment, counting active time alone.
    fn column(&self, time: u64) -> usize {
        let elapsed: u64 = self.active.iter().map(|(start, end)| time.clamp(*start, *end) - start).sum();
        (elapsed * COLUMNS / self.active_ms().max(1)).min(COLUMNS - 1) as usize
    }

    fn bar(&self, lane: &Lane) -> String {
        let mut cells = [' '; COLUMNS as usize];
        self.active.iter().skip(1).for_each(|(start, _)| cells[self.column(*start)] = '┊');
        let mut paint = |(start, end): Span, cell| cells[self.column(start)..=self.column(end)].fill(cell);
        let sent = || self.exchanges.iter().filter(|exchange| exchange.from == lane.id);
        sent().for_each(|exchange| paint((exchange.sent_at, exchange.ended_at), '─'));
        sent().for_each(|exchange| paint((exchange.sent_at, exchange.sent_at), '▸'));
        for turn in self.turns.iter().filter(|turn| turn.lane == lane.id) {
            paint((turn.start, turn.end), '█');
            turn.tools.iter().filter(|tool| tool.end > tool.start).for_each(|tool| paint((tool.start, tool.end), '▒'));
        }
        format!("│{}│", String::from_iter(cells))
    }

    fn swimlanes(&self) -> String {
        let row = |lane: &Lane| {
            let used = self.utilization.iter().find(|used| used.lane == lane.id);
            let [model, tools, idle] =
                used.map(|used| [used.model_ms, used.tool_ms, used.idle_ms].map(duration)).unwrap_or_default();
            [preview(&lane.name, 20), self.bar(lane), model, tools, idle]
        };
        let scale = format!(" {} active", duration(self.active_ms()));
        let rows = self.lanes.iter().take(MAX_LANES).map(row).collect();
        let rest = self.lanes.len().saturating_sub(MAX_LANES) as u64;
        let note = if rest > 0 {
            format!("\n… and {}, which --json and the page show.", count(rest, "more lane"))
        } else {
            String::new()
        };
        table(["LANE", &scale, "MODEL", "TOOLS", "NO TURN"], rows, "") + &note
    }

    fn waits(&self) -> Vec<String> {
        let names = self.lane_names();
        let pair = |from: &str, to: &str| [from, to].map(|id| preview(names.get(id).unwrap_or(&id), 20)).join(" → ");
        let edge = |edge: &Edge| {
            let [median, most] = [edge.median_ms, edge.max_ms].map(|time| time.map(duration).unwrap_or_default());
            [pair(&edge.from, &edge.to), edge.requests.to_string(), edge.unanswered.to_string(), median, most]
        };
        let edges = self.edges.iter().take(MAX_ROWS).map(edge).collect();
        let mut open: Vec<_> =
            self.exchanges.iter().filter(|exchange| exchange.state.is_some() && !exchange.is_answered()).collect();
        open.sort_by_key(|exchange| (exchange.state != Some(CycleState::Running), Reverse(exchange.wait_ms())));
        let unanswered = |exchange: &&Exchange| {
            [pair(&exchange.from, &exchange.to), word(exchange.state), duration(exchange.wait_ms())]
        };
        vec![
            table(["WHO WAITS ON WHOM", "REQUESTS", "UNANSWERED", "MEDIAN", "LONGEST"], edges, ""),
            table(["UNANSWERED", "STATE", "WAITED"], open.iter().take(MAX_ROWS).map(unanswered).collect(), ""),
        ]
    }
}

impl Show for Timeline {
    fn show(&self) -> String {
        let Some(since) = self.coverage.since else {
            return "The timeline is off; `pbot timeline on` turns it on.".into();
        };
        let mut heading = format!("The last {}", duration(self.to - self.from));
        heading.extend(
            (!self.coverage.complete)
                .then(|| format!(", of which {} recorded", duration(self.to.saturating_sub(since)))),
        );
        heading.extend(self.truncated.then_some(". Only the newest turns are drawn; the figures count them all"));
        if self.lanes.is_empty() {
            return heading + ": nothing happened in this session.";
        }
        let mut blocks = [vec![heading, self.swimlanes()], self.waits(), vec![LEGEND.into()]].concat();
        blocks.retain(|block| !block.is_empty());
        blocks.join("\n\n")
    }
}
