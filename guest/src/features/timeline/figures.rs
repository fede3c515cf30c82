//! A window of the timeline, and the figures that follow from it.

use super::replay::{Events, Exchange, Lane, Turn};
use crate::wit::agent::CycleState;
use serde::Serialize;
use std::collections::{BTreeMap, HashMap, HashSet};

const MAX_TURNS: usize = 2000;
const MAX_EXCHANGES: usize = 3000;
/// A shorter pause is drawn as it is.
const QUIET_MS: u64 = 5000;

pub type Span = (u64, u64);

#[derive(Serialize)]
pub struct Timeline {
    pub on: bool,
    pub from: u64,
    pub to: u64,
    pub lanes: Vec<Lane>,
    pub turns: Vec<Turn>,
    pub rounds: Vec<Round>,
    pub exchanges: Vec<Exchange>,
    pub edges: Vec<Edge>,
    pub utilization: Vec<Utilization>,
    /// The stretches in which anything happened. A drawing may skip the rest.
    pub active: Vec<Span>,
    pub coverage: Coverage,
    /// Only the newest turns and exchanges are listed. The figures count them all.
    pub truncated: bool,
}

#[derive(Serialize)]
pub struct Coverage {
    /// Nothing is known of the time before this.
    pub since: Option<u64>,
    pub complete: bool,
}

/// A team's round, or a workflow's whole run.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Round {
    pub lane: String,
    pub run_id: String,
    pub round: Option<u32>,
    pub start: u64,
    pub end: u64,
}

/// The times are of answered requests alone.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Edge {
    pub from: String,
    pub to: String,
    pub requests: usize,
    pub answered: usize,
    pub unanswered: usize,
    pub median_ms: Option<u64>,
    pub max_ms: Option<u64>,
    pub total_wait_ms: u64,
}

/// `model_ms` is turn time outside tool calls, not a model's latency. `idle_ms` is recorded time
/// with no running turn, which says nothing of waiting.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Utilization {
    pub lane: String,
    pub busy_ms: u64,
    pub model_ms: u64,
    pub tool_ms: u64,
    pub idle_ms: u64,
}

/// The spans within `window`, in order, joined where they are no more than `gap` apart.
fn union(spans: impl Iterator<Item = Span>, (from, to): Span, gap: u64) -> Vec<Span> {
    let mut spans: Vec<_> =
        spans.map(|(start, end)| (start.max(from), end.min(to))).filter(|(start, end)| start <= end).collect();
    spans.sort_unstable();
    spans.dedup_by(|next, joined| {
        let joins = next.0 <= joined.1 + gap;
        joined.1 = if joins { joined.1.max(next.1) } else { joined.1 };
        joins
    });
    spans
}

fn total(spans: impl Iterator<Item = Span>, window: Span) -> u64 {
    union(spans, window, 0).iter().map(|(start, end)| end - start).sum()
}

impl Exchange {
    pub fn wait_ms(&self) -> u64 {
        self.ended_at - self.sent_at
    }

    pub fn is_answered(&self) -> bool {
        self.state == Some(CycleState::Completed)
    }
}

impl Timeline {
    pub fn new(Events { mut lanes, mut turns, mut exchanges }: Events, since: Option<u64>, from: u64, to: u64) -> Self {
        turns.retain(|turn| turn.end >= from && turn.start <= to);
        exchanges.retain(|exchange| exchange.ended_at >= from && exchange.sent_at <= to);
        let ends = exchanges.iter().flat_map(|exchange| [&exchange.from, &exchange.to]);
        let used: HashSet<_> = turns.iter().map(|turn| &turn.lane).chain(ends).collect();
        lanes.retain(|lane| used.contains(&lane.id));
        lanes.sort_by_key(|lane| lane.kind != "you");
        let moments = exchanges.iter().map(|exchange| (exchange.sent_at, exchange.sent_at));
        let active = union(turns.iter().map(|turn| (turn.start, turn.end)).chain(moments), (from, to), QUIET_MS);
        let recorded = (since.unwrap_or(from).max(from).min(to), to);
        let (rounds, edges, utilization) =
            (rounds(&exchanges), edges(&exchanges), utilization(&lanes, &turns, recorded));
        let truncated = turns.len() > MAX_TURNS || exchanges.len() > MAX_EXCHANGES;
        turns.drain(..turns.len().saturating_sub(MAX_TURNS));
        exchanges.drain(..exchanges.len().saturating_sub(MAX_EXCHANGES));
        let (on, coverage) = (since.is_some(), Coverage { since, complete: since.is_some_and(|since| since <= from) });
        Self { on, from, to, lanes, turns, rounds, exchanges, edges, utilization, active, coverage, truncated }
    }

    pub fn lane_names(&self) -> HashMap<&str, &str> {
        self.lanes.iter().map(|lane| (lane.id.as_str(), lane.name.as_str())).collect()
    }
}

fn rounds(exchanges: &[Exchange]) -> Vec<Round> {
    let mut rounds = BTreeMap::new();
    for exchange in exchanges {
        let Some(key @ (run_id, round)) = &exchange.round else { continue };
        let (lane, start) = (exchange.from.clone(), exchange.sent_at);
        let round = rounds.entry(key).or_insert(Round { lane, run_id: run_id.clone(), round: *round, start, end: 0 });
        round.end = round.end.max(exchange.ended_at);
    }
    let mut rounds: Vec<_> = rounds.into_values().collect();
    rounds.sort_by_key(|round| (round.start, round.round));
    rounds
}

/// The most waited on first.
fn edges(exchanges: &[Exchange]) -> Vec<Edge> {
    let mut requests: BTreeMap<_, Vec<&Exchange>> = BTreeMap::new();
    for exchange in exchanges.iter().filter(|exchange| exchange.state.is_some()) {
        requests.entry((&exchange.from, &exchange.to)).or_default().push(exchange);
    }
    let edge = |((from, to), requests): ((&String, &String), Vec<&Exchange>)| {
        let mut waits: Vec<_> =
            requests.iter().filter(|request| request.is_answered()).map(|request| request.wait_ms()).collect();
        waits.sort_unstable();
        Edge {
            from: from.clone(),
            to: to.clone(),
            requests: requests.len(),
            answered: waits.len(),
            unanswered: requests.len() - waits.len(),
            median_ms: waits.get(waits.len() / 2).map(|upper| upper.midpoint(waits[(waits.len() - 1) / 2])),
            max_ms: waits.last().copied(),
            total_wait_ms: waits.iter().sum(),
        }
    };
    let mut edges: Vec<_> = requests.into_iter().map(edge).collect();
    edges.sort_by_key(|edge| std::cmp::Reverse(edge.total_wait_ms));
    edges
}

fn utilization(lanes: &[Lane], turns: &[Turn], window: Span) -> Vec<Utilization> {
    let mut by_lane: HashMap<&str, Vec<&Turn>> = HashMap::new();
    turns.iter().for_each(|turn| by_lane.entry(&turn.lane).or_default().push(turn));
    let of_lane = |lane: &Lane| {
        let turns = by_lane.get(lane.id.as_str())?;
        let busy_ms = total(turns.iter().map(|turn| (turn.start, turn.end)), window);
        let tools = turns.iter().flat_map(|turn| turn.tools.iter().map(|tool| (tool.start, tool.end.min(turn.end))));
        let (tool_ms, idle_ms) = (total(tools, window), window.1 - window.0 - busy_ms);
        Some(Utilization { lane: lane.id.clone(), busy_ms, model_ms: busy_ms - tool_ms, tool_ms, idle_ms })
    };
    lanes.iter().filter_map(of_lane).collect()
}
