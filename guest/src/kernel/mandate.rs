//! Mandates: one for each outside request, with the budget that all the work it starts shares.

use super::Kernel;
use super::agent::{self, Agent};
use super::cycle::Phase;
use super::run::Subject;
use crate::api::error::{Result, refuse};
use crate::api::view::count;
use crate::wit::model::Tokens;
use crate::wit::types::{Caller, Role, Usage};
use serde::{Deserialize, Serialize};
use std::rc::Rc;

const DEFAULT_MAX_CALLS: u32 = 1000;
/// The most output that one request may reserve, so that a large budget still admits many at once.
const MAX_OUTPUT_TOKENS: u64 = 16_384;
/// Rather than have less room than this for its answer, an agent waits for the others to finish.
const SMALLEST_SHARE_TOKENS: u64 = 4096;
const MIN_OUTPUT_TOKENS: u64 = 16;

/// What work may do. It passes from a request to everything that the request starts.
#[derive(Clone, Serialize, Deserialize)]
pub struct Authority {
    pub mandate: String,
    /// Further budgets that bind it: a run's own, and those of requests that have joined the work.
    pub allowances: Vec<String>,
    pub read_only: bool,
    pub unattended: bool,
    /// Who last passed it on.
    pub by: Party,
    /// The longest chain of messages between bots that has led to this work.
    pub hop: u32,
    /// Set for work that someone other than the owner drives.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confined: Option<Rc<Confinement>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Party {
    Person,
    Coordinator,
    Agent(String),
    /// A team or a workflow.
    Group(Subject),
    /// Someone in another home, by handle.
    Outsider(String),
}

/// Confined work is done by envoys, in conversations apart from the owner's.
#[derive(Clone, Serialize, Deserialize)]
pub struct Confinement {
    /// The outside chat that it belongs to.
    pub chat: String,
    /// The bots that it has passed through. It may use only what all of them lend to others.
    pub through: Vec<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Mandate {
    max_calls: u32,
    max_tokens: Option<u64>,
    calls: u32,
    /// A call that reports no usage is charged all that it reserved.
    charged_tokens: u64,
    reserved_tokens: u64,
    pub usage: Usage,
    /// The highest hop at which its work has come back to the coordinator.
    pub hop: u32,
}

/// One model call's share of a budget, held until the call ends.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Reservation {
    tokens: u64,
    pub max_output_tokens: Option<u32>,
}

pub enum Admission {
    Granted(Reservation),
    /// Calls in flight hold the rest of the budget, and may give some back.
    Later,
    /// Holds the explanation.
    Exhausted(String),
}

fn key(id: &str) -> String {
    format!("mandate/{id}")
}

pub fn get(kernel: &Kernel, id: &str) -> Result<Rc<Mandate>> {
    kernel.store.require(&key(id))
}

/// A new mandate with the caller's limits. `planned_calls` is what the request itself spells out,
/// which the default limit must not cut short.
pub fn grant(kernel: &mut Kernel, caller: &Caller, planned_calls: u32) -> Result<Authority> {
    if caller.max_calls == Some(0) || caller.max_tokens == Some(0) {
        refuse!(InvalidInput, "a limit on calls or tokens must be 1 or more");
    }
    let max_calls = caller.max_calls.or(kernel.options.limits.max_calls).unwrap_or(DEFAULT_MAX_CALLS + planned_calls);
    let authority = Authority::new(kernel, Party::of(&caller.role), max_calls, caller.max_tokens);
    Ok(Authority { read_only: caller.read_only, unattended: caller.unattended, ..authority })
}

/// Makes `authority` the one that a host's own coordinator works under, until the next prompt.
pub fn note_prompt(kernel: &mut Kernel, session: &str, authority: Authority) {
    kernel.store.put(format!("prompted/{session}"), authority);
}

pub fn of_last_prompt(kernel: &Kernel, session: &str) -> Result<Option<Rc<Authority>>> {
    kernel.store.get(&format!("prompted/{session}"))
}

pub fn raise_hop(kernel: &mut Kernel, Authority { mandate, hop, .. }: &Authority) -> Result<()> {
    kernel.store.update(&key(mandate), |mandate: &mut Mandate| mandate.hop = mandate.hop.max(*hop))
}

/// Limits the work done under `authority` to `max_tokens`, within its mandate's own budget.
pub fn narrow(kernel: &mut Kernel, authority: &mut Authority, max_tokens: u64) {
    authority.allowances.push(create(kernel, u32::MAX, Some(max_tokens)));
}

fn create(kernel: &mut Kernel, max_calls: u32, max_tokens: Option<u64>) -> String {
    let id = kernel.new_id();
    kernel.store.put(key(&id), Mandate { max_calls, max_tokens, ..Mandate::default() });
    id
}

impl Party {
    pub fn of(role: &Role) -> Self {
        match role {
            Role::Human => Self::Person,
            Role::Coordinator => Self::Coordinator,
            Role::Member(id) => Self::Agent(id.clone()),
        }
    }
}

impl Authority {
    /// With a mandate of its own.
    pub fn new(kernel: &mut Kernel, by: Party, max_calls: u32, max_tokens: Option<u64>) -> Self {
        let mandate = create(kernel, max_calls, max_tokens);
        Self { mandate, allowances: vec![], read_only: false, unattended: false, by, hop: 0, confined: None }
    }

    fn budgets(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.mandate).chain(&self.allowances)
    }

    /// Takes on the limits of `other` as well as its own.
    pub fn narrow_to(&mut self, other: &Self) {
        let new: Vec<_> = other.budgets().filter(|id| self.budgets().all(|known| known != *id)).cloned().collect();
        self.allowances.extend(new);
        self.read_only |= other.read_only;
    }

    fn charge(&self, kernel: &mut Kernel, change: impl Fn(&mut Mandate)) -> Result<()> {
        self.budgets().try_for_each(|id| kernel.store.update(&key(id), &change))
    }
}

/// Reserves one model call, of about `input_tokens`, with at most `room_tokens` of output.
pub fn reserve(kernel: &mut Kernel, authority: &Authority, input_tokens: u64, room_tokens: u64) -> Result<Admission> {
    // The input is an estimate, and a hard limit must hold when it is low.
    let input = input_tokens + input_tokens / 3;
    let (wanted, mut output) = (room_tokens.clamp(1, MAX_OUTPUT_TOKENS), None);
    for id in authority.budgets() {
        let mandate = get(kernel, id)?;
        if mandate.calls >= mandate.max_calls {
            return Ok(Admission::Exhausted(format!(
                "the budget of {} is spent",
                count(mandate.max_calls, "model call")
            )));
        }
        let Some(max_tokens) = mandate.max_tokens else { continue };
        let free = max_tokens.saturating_sub(mandate.charged_tokens).saturating_sub(mandate.reserved_tokens);
        let affordable = free.saturating_sub(input);
        // An even share for each agent that has yet to reserve, so that a small budget does not make them take turns.
        let share = (free / unreserved_agents(kernel, authority)?).saturating_sub(input).max(SMALLEST_SHARE_TOKENS);
        let wanted = wanted.min(share);
        if affordable < wanted && mandate.reserved_tokens > 0 {
            return Ok(Admission::Later);
        }
        if affordable < MIN_OUTPUT_TOKENS.min(wanted) {
            let spent =
                format!("the budget of {max_tokens} tokens has {free} left, and the next call needs over {input}");
            return Ok(Admission::Exhausted(spent));
        }
        output = Some(affordable.min(wanted).min(output.unwrap_or(u64::MAX)));
    }
    let reservation = Reservation {
        tokens: output.map_or(0, |output| input + output),
        max_output_tokens: output.map(|output| output as u32),
    };
    authority.charge(kernel, |mandate| {
        mandate.calls += 1;
        mandate.reserved_tokens += reservation.tokens;
    })?;
    Ok(Admission::Granted(reservation))
}

fn unreserved_agents(kernel: &Kernel, authority: &Authority) -> Result<u64> {
    let is_unreserved = |agent: &&Rc<Agent>| {
        agent.works_for(&authority.mandate) && matches!(agent.phase(), None | Some(Phase::Ready { .. }))
    };
    Ok(agent::live(kernel)?.iter().filter(is_unreserved).count().max(1) as u64)
}

/// Ends a reservation with what the call really used, if that is known.
pub fn settle(
    kernel: &mut Kernel,
    authority: &Authority,
    reservation: Reservation,
    tokens: Option<Tokens>,
) -> Result<()> {
    let charge = tokens.map_or(reservation.tokens, |tokens| tokens.total());
    authority.charge(kernel, |mandate| {
        mandate.reserved_tokens -= reservation.tokens;
        mandate.charged_tokens = mandate.charged_tokens.saturating_add(charge);
        mandate.usage.add(&Usage::of_call(tokens));
    })
}

impl Reservation {
    /// For a request that the provider turned away unread: it costs a call, and no tokens.
    pub fn refund(self, kernel: &mut Kernel, authority: &Authority) -> Result<Self> {
        authority.charge(kernel, |mandate| mandate.reserved_tokens -= self.tokens)?;
        Ok(Self { tokens: 0, ..self })
    }
}
