//! From the trace's marks to one session's lanes, turns and exchanges.

use crate::api::error::Result;
use crate::api::view::word;
use crate::features::describe_step;
use crate::kernel::mandate::Party;
use crate::kernel::run::Subject;
use crate::kernel::trace::{self, Mark, Role, Sent};
use crate::kernel::{Kernel, agent};
use crate::wit::agent::CycleState;
use serde::Serialize;
use std::collections::HashMap;

#[derive(Serialize)]
pub struct Lane {
    pub id: String,
    pub name: String,
    /// `you`, `friend`, `team`, `workflow`, or an agent's kind.
    pub kind: String,
}

#[derive(Serialize)]
pub struct Turn {
    pub lane: String,
    pub start: u64,
    /// Now, while it runs.
    pub end: u64,
    pub state: CycleState,
    /// The host stopped, so its end is only the last time at which anything was recorded.
    pub lost: bool,
    /// The exchanges that it took in.
    pub requests: Vec<String>,
    pub tools: Vec<ToolSpan>,
}

#[derive(Serialize)]
pub struct ToolSpan {
    #[serde(skip)]
    part: u32,
    pub name: String,
    pub start: u64,
    pub end: u64,
    /// Absent while it runs.
    pub ok: Option<bool>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Exchange {
    pub id: String,
    pub from: String,
    pub to: String,
    pub role: Role,
    pub hop: u32,
    pub length: usize,
    pub sent_at: u64,
    /// When its work ended, or now while that is `running`.
    pub ended_at: u64,
    /// Absent for a message that expects no answer.
    pub state: Option<CycleState>,
    /// Its run, and its round in that.
    #[serde(skip)]
    pub round: Option<(String, Option<u32>)>,
}

#[derive(Default)]
pub struct Events {
    /// In order of appearance.
    pub lanes: Vec<Lane>,
    pub turns: Vec<Turn>,
    pub exchanges: Vec<Exchange>,
}

struct Replay<'a> {
    kernel: &'a Kernel,
    session: &'a str,
    since: u64,
    events: Events,
    /// By id, whether a lane is this session's.
    lanes: HashMap<String, bool>,
    running: HashMap<String, usize>,
    unanswered: HashMap<String, usize>,
}

pub fn replay(kernel: &Kernel, session: &str) -> Result<Events> {
    let since = trace::get(&kernel.store)?.map_or(0, |trace| trace.since);
    let (events, lanes, running, unanswered) = Default::default();
    let (mut replay, mut time) = (Replay { kernel, session, since, events, lanes, running, unanswered }, since);
    for batch in trace::batches(&kernel.store)? {
        let interrupted = CycleState::Interrupted;
        let is_restart =
            |mark: &Mark| matches!(mark, Mark::TurnEnded(_, state) | Mark::Answered(_, state) if *state == interrupted);
        // Nothing is known of the time between the last mark and a restart. A clock may also go back.
        if !batch.marks.iter().any(is_restart) {
            time = time.max(batch.time);
        }
        batch.marks.into_iter().try_for_each(|mark| replay.apply(mark, time))?;
    }
    Ok(replay.events)
}

impl Replay<'_> {
    /// Adds an agent's lane if it is new, and says whether it is this session's.
    fn agent_lane(&mut self, id: &str) -> Result<bool> {
        if let Some(is_ours) = self.lanes.get(id) {
            return Ok(*is_ours);
        }
        let agent = agent::get(self.kernel, id)?;
        if agent.session == self.session {
            self.lane(id.into(), &agent.name, &word(agent.config.kind));
        }
        Ok(*self.lanes.entry(id.into()).or_default())
    }

    fn lane(&mut self, id: String, name: &str, kind: &str) -> String {
        if self.lanes.insert(id.clone(), true).is_none() {
            self.events.lanes.push(Lane { id: id.clone(), name: name.into(), kind: kind.into() });
        }
        id
    }

    fn party_lane(&mut self, party: &Party, group_name: &str) -> Result<String> {
        Ok(match party {
            Party::Person => self.lane("you".into(), "You", "you"),
            Party::Coordinator => {
                let main = agent::main(self.kernel, self.session)?;
                self.lane(main.map_or("coordinator".into(), |main| main.id.clone()), "coordinator", "main")
            }
            Party::Agent(id) | Party::Group(Subject::Errand(id)) => self.agent_lane(id).map(|_| id.clone())?,
            Party::Group(Subject::Team(id)) => self.lane(format!("team/{id}"), group_name, "team"),
            Party::Group(Subject::Workflow(id)) => self.lane(format!("workflow/{id}"), group_name, "workflow"),
            Party::Outsider(handle) => self.lane(format!("friend/{handle}"), handle, "friend"),
        })
    }

    /// An agent's running turn. One that is not known began at `start`.
    fn turn(&mut self, agent: &str, start: u64) -> Result<Option<&mut Turn>> {
        if !self.agent_lane(agent)? {
            return Ok(None);
        }
        let (turns, end) = (&mut self.events.turns, self.kernel.now.max(start));
        let index = *self.running.entry(agent.into()).or_insert_with(|| {
            let (requests, tools) = Default::default();
            turns.push(Turn {
                lane: agent.into(),
                start,
                end,
                state: CycleState::Running,
                lost: false,
                requests,
                tools,
            });
            turns.len() - 1
        });
        Ok(turns.get_mut(index))
    }

    fn apply(&mut self, mark: Mark, time: u64) -> Result<()> {
        let (since, now) = (self.since, self.kernel.now.max(time));
        match mark {
            Mark::TurnBegan(agent) => _ = self.turn(&agent, time)?,
            Mark::Took(agent, request) => {
                self.turn(&agent, since)?.into_iter().for_each(|turn| turn.requests.push(request.clone()))
            }
            Mark::ToolBegan(agent, part, name) => {
                if let Some(turn) = self.turn(&agent, since)? {
                    turn.tools.push(ToolSpan { part, name, start: time, end: now, ok: None });
                }
            }
            Mark::ToolEnded(agent, part, ok) => {
                let tools = self.turn(&agent, since)?.into_iter().flat_map(|turn| &mut turn.tools);
                tools
                    .filter(|tool| tool.ok.is_none() && tool.part == part)
                    .for_each(|tool| (tool.end, tool.ok) = (time, Some(ok)));
            }
            Mark::TurnEnded(agent, state) => {
                let Some(turn) = self.turn(&agent, since)? else { return Ok(()) };
                (turn.end, turn.state, turn.lost) = (time, state, state == CycleState::Interrupted);
                // The wait of a person or a friend ends with the turn that their message began.
                for request in turn.requests.clone() {
                    self.answer(&request, time, state, |role| role != Role::Request);
                }
                self.running.remove(&agent);
            }
            Mark::Sent(sent) if sent.session == self.session => self.sent(sent, time)?,
            Mark::Sent(_) => {}
            Mark::Answered(request, state) => self.answer(&request, time, state, |_| true),
        }
        Ok(())
    }

    fn answer(&mut self, request: &str, time: u64, state: CycleState, applies: impl Fn(Role) -> bool) {
        let exchange = self.unanswered.get(request).map(|index| &mut self.events.exchanges[*index]);
        if let Some(exchange) = exchange.filter(|exchange| applies(exchange.role)) {
            (exchange.ended_at, exchange.state) = (time, Some(state));
            self.unanswered.remove(request);
        }
    }

    fn sent(&mut self, Sent { id, from, to, role, hop, length, step, .. }: Sent, time: u64) -> Result<()> {
        let (group_name, round) = match [&from, &to] {
            [Party::Group(subject), _] | [_, Party::Group(subject)] => {
                describe_step(self.kernel, subject, step.as_ref())?
            }
            _ => Default::default(),
        };
        let (from, to) = (self.party_lane(&from, &group_name)?, self.party_lane(&to, &group_name)?);
        let state = matches!(role, Role::User | Role::Request | Role::Remote).then_some(CycleState::Running);
        let ended_at = if state.is_some() { self.kernel.now.max(time) } else { time };
        self.unanswered.extend(state.map(|_| (id.clone(), self.events.exchanges.len())));
        let round = step.map(|step| (step.run, round));
        self.events.exchanges.push(Exchange { id, from, to, role, hop, length, sent_at: time, ended_at, state, round });
        Ok(())
    }
}
