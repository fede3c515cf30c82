//! Agents: a configuration, an inbox, and at most one running cycle.

use super::cycle::{self, Cycle, Ending, Phase, Work};
use super::fact::Fact;
use super::log::Log;
use super::mandate::Authority;
use super::record::{Piece, Source};
use super::run::StepRef;
use super::runner::Runner;
use super::{Kernel, Stamp, errand, trace};
use crate::api::error::{Result, refuse};
use crate::api::lookup::{Named, pick};
use crate::wit::agent::Delivery;
use crate::wit::types::{Route, Usage};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::BTreeSet;
use std::rc::Rc;

const LIVE_KEY: &str = "live";
const MAX_QUEUED_INPUTS: usize = 100;

#[derive(Clone, Serialize, Deserialize)]
pub struct Agent {
    pub id: String,
    pub session: String,
    pub name: String,
    pub created_at: u64,
    pub config: Rc<Config>,
    pub life: Life,
    /// Counts starts and resumes.
    pub generation: u32,
    /// The mandate that began this generation.
    pub started_by: Option<String>,
    pub inbox: Vec<Input>,
    pub work: Option<Work>,
    /// When it began to do, or wait for, what it does now. Agents are served in this order.
    pub since: Stamp,
    /// The last run that reserved it; `lease::holder` says whether that still holds.
    pub lease: Option<String>,
    /// The last public message that it was shown, and on which board.
    pub seen: Option<(String, u32)>,
    /// How a cycle fell short, until new input follows it. Work that was already queued does not make up for it.
    pub shortfall: Option<String>,
    /// Those given to it that are not over.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errands: Vec<String>,
    pub context: Context,
    pub usage: Usage,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Config {
    pub kind: Kind,
    pub cwd: String,
    pub route: Route,
    pub thinking: Option<String>,
    pub scripted: bool,
    /// The tools that it is limited to, if it is.
    pub tools: Option<Vec<String>>,
    pub no_skills: bool,
    /// Started under a read-only request, and so read-only for life.
    pub read_only: bool,
    pub max_output_tokens: Option<u32>,
    pub runner: Runner,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    /// A session's coordinator.
    Main,
    Specialist,
    /// Made for one step of a run. It is in no list, and under no cap.
    Worker,
    /// In the tree, under no cap, and live only while it has errands.
    Bot,
    /// A bot's stand-in for one outside chat, which shares nothing of its conversation with the owner.
    Envoy,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Life {
    Live,
    Stopped,
    /// Stopped by damage to its stored state.
    Broken(String),
}

/// How its records become a request.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Context {
    /// Of the instructions, tools and model last used.
    pub digest: String,
    /// That model's context window, in tokens.
    pub window: u32,
    /// Reasoning before this record is bound to a context that is gone, and is not sent.
    pub since: u32,
    /// Images before this record were in a request that the provider refused, and are not sent.
    pub images_since: u32,
    /// The latest compaction record.
    pub compaction: Option<u32>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Input {
    pub request_id: String,
    pub source: Source,
    pub delivery: Delivery,
    pub pieces: Vec<Piece>,
    pub authority: Authority,
    /// Set when a run issued it.
    pub step: Option<Assignment>,
}

/// What a run adds to an input.
#[derive(Clone, Serialize, Deserialize)]
pub struct Assignment {
    pub step: StepRef,
    /// Shown once, after the task.
    pub briefing: Vec<Piece>,
    /// Its unseen messages are shown before each model call.
    pub board: Option<String>,
}

impl Named for Agent {
    fn id(&self) -> &str {
        &self.id
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn is_current(&self) -> bool {
        self.is_live()
    }
}

impl Input {
    pub fn new(kernel: &Kernel, source: Source, delivery: Delivery, pieces: Vec<Piece>, authority: Authority) -> Self {
        Self { request_id: kernel.new_id(), source, delivery, pieces, authority, step: None }
    }

    pub fn is_human_steer(&self) -> bool {
        self.source == Source::User && self.delivery == Delivery::Steer
    }
}

impl Kind {
    /// All that it does is errands, so it may delegate.
    pub fn takes_errands(self) -> bool {
        matches!(self, Self::Bot | Self::Envoy)
    }
}

impl Config {
    /// At the workspace's root, with the usual tools.
    pub fn new(kernel: &Kernel, kind: Kind, route: Route, scripted: bool) -> Self {
        Self {
            kind,
            cwd: kernel.options.workspace_root.clone(),
            route,
            thinking: None,
            scripted,
            tools: None,
            no_skills: false,
            read_only: false,
            max_output_tokens: None,
            runner: Runner::default(),
        }
    }

    pub fn allows(&self, tool: &str) -> bool {
        self.tools.as_ref().is_none_or(|tools| tools.iter().any(|allowed| allowed == tool))
    }
}

impl Agent {
    pub fn is_live(&self) -> bool {
        self.life == Life::Live
    }

    pub fn is_main(&self) -> bool {
        self.config.kind == Kind::Main
    }

    pub fn has_work(&self) -> bool {
        self.work.is_some() || !self.inbox.is_empty()
    }

    pub fn phase(&self) -> Option<&Phase> {
        self.work.as_ref().map(|work| &work.phase)
    }

    pub fn running_cycle(&self) -> Option<&Cycle> {
        self.work.as_ref().map(|work| &work.cycle)
    }

    /// Whether any of its running or queued work belongs to a mandate.
    pub fn works_for(&self, mandate: &str) -> bool {
        self.running_cycle().is_some_and(|cycle| cycle.mandates.iter().any(|id| id == mandate))
            || self.inbox.iter().any(|input| input.authority.mandate == mandate)
    }
}

fn key(id: &str) -> String {
    ["agent/", id].concat()
}

fn roster(session: &str) -> Log<String> {
    Log::new("specialists", session)
}

fn mains() -> Log<String> {
    Log::new("mains", "all")
}

pub fn get(kernel: &Kernel, id: &str) -> Result<Rc<Agent>> {
    kernel.store.require(&key(id))
}

pub fn update<R>(kernel: &mut Kernel, id: &str, change: impl FnOnce(&mut Agent) -> R) -> Result<R> {
    kernel.store.update(&key(id), change)
}

/// A session's specialists, oldest first.
pub fn specialists(kernel: &Kernel, session: &str) -> Result<Vec<Rc<Agent>>> {
    roster(session).all(&kernel.store)?.iter().map(|id| get(kernel, id)).collect()
}

/// A session's live specialists and its `most` newest, oldest first, and how many others it has.
pub fn recent_specialists(kernel: &Kernel, session: &str, most: u32) -> Result<(Vec<Rc<Agent>>, u32)> {
    let (roster, mut agents) = (roster(session), live(kernel)?);
    let newest = roster.last_few(&kernel.store, most)?;
    agents.retain(|agent| {
        agent.session == session && agent.config.kind == Kind::Specialist && newest.iter().all(|id| **id != agent.id)
    });
    agents.sort_by_key(|agent| agent.created_at);
    agents.extend(newest.iter().map(|id| get(kernel, id)).collect::<Result<Vec<_>>>()?);
    let others = roster.len(&kernel.store)?.saturating_sub(agents.len() as u32);
    Ok((agents, others))
}

/// A session's coordinator, once someone has written to it.
pub fn main(kernel: &Kernel, session: &str) -> Result<Option<Rc<Agent>>> {
    kernel.store.get::<String>(&format!("main/{session}"))?.map(|id| get(kernel, &id)).transpose()
}

/// Every session's coordinator, oldest first.
pub fn all_mains(kernel: &Kernel) -> Result<Vec<Rc<Agent>>> {
    mains().all(&kernel.store)?.iter().map(|id| get(kernel, id)).collect()
}

/// One of a session's specialists, by id, name or id prefix. `field` names the input in errors.
pub fn find(kernel: &Kernel, session: &str, field: &str, wanted: &str) -> Result<Rc<Agent>> {
    match kernel.store.get::<Agent>(&key(wanted))? {
        Some(agent) if agent.session == session && !agent.is_main() => Ok(agent),
        _ => pick(field, "specialist", wanted, specialists(kernel, session)?),
    }
}

pub fn live_ids(kernel: &Kernel) -> Result<Rc<BTreeSet<String>>> {
    kernel.store.get_or_default(LIVE_KEY)
}

/// The live agents of every session.
pub fn live(kernel: &Kernel) -> Result<Vec<Rc<Agent>>> {
    live_ids(kernel)?.iter().map(|id| get(kernel, id)).collect()
}

/// Makes an idle agent, live unless it takes errands. Its name defaults to the start of its id.
pub fn create(
    kernel: &mut Kernel,
    session: &str,
    name: Option<&str>,
    config: Config,
    by: Option<&Authority>,
) -> Result<Rc<Agent>> {
    let id = kernel.new_id();
    match config.kind {
        Kind::Worker | Kind::Bot | Kind::Envoy => {}
        Kind::Specialist => drop(roster(session).append(&mut kernel.store, id.clone())?),
        Kind::Main => {
            kernel.store.put(format!("main/{session}"), id.clone());
            mains().append(&mut kernel.store, id.clone())?;
        }
    }
    let agent = Agent {
        name: name.unwrap_or(crate::api::lookup::short_id(&id)).trim().into(),
        id: id.clone(),
        session: session.into(),
        created_at: kernel.now,
        config: Rc::new(config),
        life: Life::Stopped,
        generation: 0,
        started_by: None,
        inbox: vec![],
        work: None,
        since: kernel.stamp(),
        lease: None,
        seen: None,
        shortfall: None,
        errands: vec![],
        context: Context::default(),
        usage: Usage::default(),
    };
    if !kernel.store.put(key(&id), agent).config.kind.takes_errands() {
        revive(kernel, &id, by)?;
    }
    get(kernel, &id)
}

/// Begins a new generation of a stopped agent.
pub fn revive(kernel: &mut Kernel, id: &str, by: Option<&Authority>) -> Result<()> {
    update(kernel, id, |agent| {
        agent.generation += 1;
        agent.started_by = by.map(|authority| authority.mandate.clone());
    })?;
    set_life(kernel, id, Life::Live)
}

fn set_life(kernel: &mut Kernel, id: &str, life: Life) -> Result<()> {
    let is_live = life == Life::Live;
    set_listed_live(kernel, id, is_live)?;
    update(kernel, id, |agent| agent.life = life)?;
    let agent = get(kernel, id)?;
    kernel.announce(json!({
        "type": "agent", "session": agent.session, "agentId": id, "name": agent.name, "live": is_live,
    }));
    Ok(())
}

pub fn set_listed_live(kernel: &mut Kernel, id: &str, is_live: bool) -> Result<()> {
    kernel.store.upsert(LIVE_KEY, |live: &mut BTreeSet<String>| {
        if is_live {
            live.insert(id.into())
        } else {
            live.remove(id)
        };
    })
}

/// Accepts input for a live agent. The next tick delivers it.
pub fn enqueue(kernel: &mut Kernel, id: &str, input: Input) -> Result<()> {
    let agent = get(kernel, id)?;
    if agent.config.kind == Kind::Envoy && input.authority.confined.is_none() {
        refuse!(Forbidden, "this is {}'s conversation with someone else, and takes nothing private", agent.name);
    }
    let steers = input.delivery == Delivery::Steer && agent.work.is_some();
    if agent.config.kind.takes_errands() && input.step.is_none() && !steers {
        return errand::send(kernel, id, input, None).map(drop);
    }
    if !agent.is_live() {
        refuse!(Conflict, "{} is stopped, so nothing was queued; resume it with a new message", agent.name);
    }
    if agent.inbox.len() >= MAX_QUEUED_INPUTS {
        refuse!(LimitReached, "{} already has {MAX_QUEUED_INPUTS} inputs queued; wait for it", agent.name);
    }
    trace::queued(kernel, &agent, &input)?;
    if input.source == Source::User {
        kernel.note(Fact::HumanInput { agent });
    }
    let stamp = kernel.stamp();
    update(kernel, id, |agent| {
        if !agent.has_work() {
            agent.since = stamp;
        }
        agent.shortfall = None;
        agent.inbox.push(input);
    })
}

/// Removes the queued inputs that `unwanted` picks. Each leaves a cycle that says how it ended.
pub fn withdraw(kernel: &mut Kernel, id: &str, ending: &Ending, unwanted: impl Fn(&Input) -> bool) -> Result<()> {
    if !get(kernel, id)?.inbox.iter().any(&unwanted) {
        return Ok(());
    }
    let withdrawn: Vec<Input> =
        update(kernel, id, |agent| agent.inbox.extract_if(.., |input| unwanted(input)).collect())?;
    withdrawn.iter().try_for_each(|input| cycle::end_unstarted(kernel, id, input, ending))
}

/// Ends its running and queued work as `ending` says, and leaves it in `life`.
pub fn stop(kernel: &mut Kernel, id: &str, ending: &Ending, life: Life) -> Result<()> {
    let agent = get(kernel, id)?;
    if !agent.is_live() {
        return Ok(());
    }
    super::lease::give_up(kernel, id)?;
    cycle::end(kernel, id, ending)?;
    let reason = ending.error.as_deref().unwrap_or_default();
    agent.errands.iter().try_for_each(|errand| errand::stop(kernel, errand, reason, ending.intended))?;
    withdraw(kernel, id, ending, |_| true)?;
    set_life(kernel, id, life)
}
