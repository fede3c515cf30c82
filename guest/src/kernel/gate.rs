//! Gates: one-time decisions that only a person can make, each bound to what it approves.

use super::Kernel;
use super::agent::{self, Agent};
use super::bot::Bot;
use super::cycle::Phase;
use super::fact::Fact;
use super::log::Log;
use super::text::sha256_hex;
use crate::api::error::{Result, refuse};
use crate::api::lookup::Named;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::rc::Rc;

const HELD_KEY: &str = "held-gates";
pub const MAX_DRAFT: usize = 4000;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Gate {
    pub approval_id: String,
    pub session: String,
    pub agent_id: String,
    pub agent_name: String,
    pub created_at: u64,
    pub kind: GateKind,
    /// What is asked, in full.
    pub summary: String,
    /// Of exactly what an approval would allow.
    pub digest: String,
    pub state: GateState,
    /// The answer to a question, or a note with a decision.
    pub answer: Option<String>,
    /// A held message's text: the draft, or what the person made of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub draft: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum GateKind {
    Approval,
    Question,
    /// A message to another home. Its author does not wait for the decision.
    Message,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum GateState {
    Pending,
    Approved,
    Rejected,
    /// Its agent's work ended before anyone decided.
    Withdrawn,
}

/// What a tool wants a person to decide.
pub struct Request {
    pub kind: GateKind,
    pub summary: String,
    pub digest: String,
}

impl Named for Gate {
    fn id(&self) -> &str {
        &self.approval_id
    }

    fn name(&self) -> &str {
        &self.agent_name
    }

    fn is_current(&self) -> bool {
        self.state == GateState::Pending
    }
}

fn key(id: &str) -> String {
    format!("gate/{id}")
}

fn index() -> Log<String> {
    Log::new("gates", "all")
}

pub fn get(kernel: &Kernel, id: &str) -> Result<Rc<Gate>> {
    kernel.store.require(&key(id))
}

/// Of every session, oldest first.
pub fn all(kernel: &Kernel) -> Result<Vec<Rc<Gate>>> {
    index().all(&kernel.store)?.iter().map(|id| get(kernel, id)).collect()
}

/// Of every session, oldest first.
pub fn pending(kernel: &Kernel) -> Result<Vec<Rc<Gate>>> {
    let live = agent::live(kernel)?;
    let mut gates =
        live.iter().filter_map(|agent| awaited_by(kernel, agent).transpose()).collect::<Result<Vec<_>>>()?;
    gates.extend(held_ids(kernel)?.iter().map(|id| get(kernel, id)).collect::<Result<Vec<_>>>()?);
    gates.sort_by_key(|gate| gate.created_at);
    Ok(gates)
}

/// The undecided gate that an agent waits at. Such an agent has nothing in flight.
pub fn awaited_by(kernel: &Kernel, agent: &Agent) -> Result<Option<Rc<Gate>>> {
    let Some(Phase::Asking { gate }) = agent.phase() else { return Ok(None) };
    Ok(Some(get(kernel, gate)?).filter(|gate| gate.state == GateState::Pending))
}

/// Returns the new gate's id.
pub fn open(kernel: &mut Kernel, agent: &Agent, request: Request) -> Result<String> {
    add(kernel, [&agent.session, &agent.id, &agent.name], request, None)
}

/// Opens a gate for a bot's message, at which nobody waits. `heading` says where it would go.
pub fn hold(kernel: &mut Kernel, bot: &Bot, heading: &str, draft: String) -> Result<String> {
    let summary = format!("{heading}:\n{draft}");
    let request = Request { kind: GateKind::Message, digest: sha256_hex(summary.as_bytes()), summary };
    let id = add(kernel, [&bot.session, &bot.id, &bot.name], request, Some(draft))?;
    kernel.store.upsert(HELD_KEY, |held: &mut Vec<String>| held.push(id.clone())).map(|()| id)
}

/// The undecided gates that `hold` opened, oldest first.
pub fn held_ids(kernel: &Kernel) -> Result<Rc<Vec<String>>> {
    kernel.store.get_or_default(HELD_KEY)
}

fn add(kernel: &mut Kernel, asker: [&String; 3], request: Request, draft: Option<String>) -> Result<String> {
    let (id, [session, agent_id, agent_name]) = (kernel.new_id(), asker.map(String::clone));
    index().append(&mut kernel.store, id.clone())?;
    let (Request { kind, summary, digest }, state, created_at) = (request, GateState::Pending, kernel.now);
    let approval_id = id.clone();
    save(
        kernel,
        Gate {
            approval_id,
            session,
            agent_id,
            agent_name,
            created_at,
            kind,
            summary,
            digest,
            state,
            answer: None,
            draft,
        },
    );
    Ok(id)
}

/// `edited` takes the place of a held message's draft.
pub fn decide(
    kernel: &mut Kernel,
    id: &str,
    state: GateState,
    answer: Option<&str>,
    edited: Option<&str>,
) -> Result<Rc<Gate>> {
    let mut gate = Rc::unwrap_or_clone(get(kernel, id)?);
    if gate.state != GateState::Pending {
        refuse!(Conflict, "approval {id} is already {}; each is decided once", crate::api::view::word(gate.state));
    }
    if let Some(edited) = edited {
        let Some(draft) = gate.draft.replace(edited.into()) else {
            refuse!(InvalidInput, "text: approval {id} is not a message, so there is nothing to edit")
        };
        gate.summary = [gate.summary.strip_suffix(&draft).unwrap_or_default(), edited].concat();
        gate.digest = sha256_hex(gate.summary.as_bytes());
    }
    let gate = save(kernel, Gate { state, answer: answer.map(String::from), ..gate });
    if gate.kind == GateKind::Message {
        kernel.store.update(HELD_KEY, |held: &mut Vec<String>| held.retain(|held| held != id))?;
        kernel.note(Fact::HoldDecided { gate: gate.clone() });
    }
    Ok(gate)
}

pub fn withdraw(kernel: &mut Kernel, id: &str) -> Result<()> {
    if get(kernel, id)?.state == GateState::Pending {
        decide(kernel, id, GateState::Withdrawn, None, None)?;
    }
    Ok(())
}

fn save(kernel: &mut Kernel, gate: Gate) -> Rc<Gate> {
    kernel.announce(json!({"type": "approval", "session": gate.session, "approval": gate}));
    kernel.store.put(key(&gate.approval_id), gate)
}
