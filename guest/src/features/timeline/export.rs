//! The timeline in the Trace Event format, which Perfetto and Chromium open.

use super::figures::Timeline;
use crate::api::view::add_fields;
use serde_json::{Value, json};
use std::collections::HashMap;

pub fn trace_events(timeline: &Timeline) -> Value {
    let threads: HashMap<&str, usize> = timeline.lanes.iter().map(|lane| lane.id.as_str()).zip(1..).collect();
    let names = timeline.lane_names();
    let mut events = vec![json!({"ph": "M", "pid": 1, "name": "process_name", "args": {"name": "pbot"}})];
    let mut add = |phase: &str, lane: &str, category: &str, name: &str, time: u64, more: Value| {
        let mut event =
            json!({"ph": phase, "pid": 1, "tid": threads.get(lane), "cat": category, "name": name, "ts": time * 1000});
        add_fields(&mut event, &more);
        events.push(event);
    };
    let lasting = |start: u64, end: u64, args: Value| json!({"dur": (end - start) * 1000, "args": args});
    for lane in &timeline.lanes {
        add("M", &lane.id, "", "thread_name", 0, json!({"args": {"name": lane.name}}));
    }
    for turn in &timeline.turns {
        let args = json!({"state": turn.state, "lost": turn.lost});
        add("X", &turn.lane, "turn", "turn", turn.start, lasting(turn.start, turn.end, args));
        for tool in &turn.tools {
            add(
                "X",
                &turn.lane,
                "tool",
                &tool.name,
                tool.start,
                lasting(tool.start, tool.end.min(turn.end), json!({"ok": tool.ok})),
            );
        }
    }
    // Rounds and waits overlap freely, which only asynchronous events may.
    for (round, number) in timeline.rounds.iter().zip(0..) {
        let lane = names.get(round.lane.as_str()).unwrap_or(&"");
        let name = round.round.map_or(format!("{lane}: run"), |round| format!("{lane}: round {round}"));
        add("b", &round.lane, "round", &name, round.start, json!({"id": number}));
        add("e", &round.lane, "round", &name, round.end, json!({"id": number}));
    }
    let takers: HashMap<_, _> =
        timeline.turns.iter().flat_map(|turn| turn.requests.iter().map(move |id| (id, turn))).collect();
    for (exchange, id) in timeline.exchanges.iter().zip(0..) {
        let [from, to] = [&exchange.from, &exchange.to].map(|lane| names.get(lane.as_str()).unwrap_or(&""));
        let args =
            json!({"role": exchange.role, "hop": exchange.hop, "length": exchange.length, "state": exchange.state});
        add("X", &exchange.from, "message", &format!("to {to}"), exchange.sent_at, lasting(0, 0, args));
        if let Some(turn) = takers.get(&exchange.id).filter(|turn| turn.start >= exchange.sent_at) {
            add("s", &exchange.from, "message", "message", exchange.sent_at, json!({"id": id}));
            add("f", &turn.lane, "message", "message", turn.start, json!({"id": id, "bp": "e"}));
        }
        if exchange.state.is_some() {
            add("b", &exchange.from, "wait", &format!("{from} waits on {to}"), exchange.sent_at, json!({"id": id}));
            add("e", &exchange.from, "wait", &format!("{from} waits on {to}"), exchange.ended_at, json!({"id": id}));
        }
    }
    json!({"displayTimeUnit": "ms", "traceEvents": events})
}
