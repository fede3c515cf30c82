//! When summaries are written. They cost money, so each job has a budget, makes one call at a time
//! and only while no agent works, and ends when a person writes.

mod job;

use super::sources::own;
use super::{HISTORY, HOST, ID, archive, host_of, refresh, resumed};
use crate::api::error::{Result, refuse};
use crate::api::field::{Field, Kind};
use crate::api::view::{Plain, to_json};
use crate::features::action::{Action, Call, Callers, Outcome};
use crate::kernel::effect::Ended;
use crate::kernel::fact::{Fact, HostedTurn};
use crate::kernel::store::Store;
use crate::kernel::{Kernel, agent, mandate, run};
use crate::wit::agent::CycleState;
use crate::wit::command::{Fraction, Pending};
use crate::wit::history::SourceHost;
use crate::wit::types::{Caller, Role, Route, Usage};
use job::Job;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::rc::Rc;

const KEY: &str = "history/organizer";
/// For each request to a coordinator. It covers the longest summary, made in parts.
const UNASKED_CALLS: u32 = 16;

const CALLS: Field = Field::new("calls", Kind::int(1, 100_000, 50), "The most model calls to make");

pub const SUMMARIZE: Action =
    Action::new("summarize", "Write pending summaries with the current model.", &[], &[ID, HOST, CALLS], summarize)
        .words(1)
        .callers(Callers::Human);

#[derive(Clone, Default, Serialize, Deserialize)]
struct Organizer {
    /// Of every summary call ever made here.
    usage: Usage,
    due: Option<Due>,
    /// The latest. It is kept when over, for the command that awaits it.
    job: Option<Job>,
}

/// A session whose coordinator has ended a turn normally, and whose summaries may thus be written.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Due {
    session: String,
    route: Route,
    /// The host runs that coordinator, and stays up by itself.
    is_hosted: bool,
}

impl Organizer {
    fn get(store: &Store) -> Result<Rc<Self>> {
        store.get_or_default(KEY)
    }

    /// What is due or under way, unless a person's own job comes first.
    fn unasked(&self) -> Option<&Due> {
        match self.open_job() {
            Some(job) => job.unasked_for.as_ref().map(|begun| self.due.as_ref().unwrap_or(begun)),
            None => self.due.as_ref(),
        }
    }

    fn open_job(&self) -> Option<&Job> {
        self.job.as_ref().filter(|job| !job.is_over)
    }
}

/// Whether a summary is being written, and what all have cost.
pub fn state(store: &Store) -> Result<(bool, Usage)> {
    Organizer::get(store).map(|organizer| (organizer.open_job().is_some_and(Job::is_calling), organizer.usage))
}

fn with_open_job(
    kernel: &mut Kernel,
    work: impl FnOnce(&mut Kernel, &mut Job, &mut Usage) -> Result<()>,
) -> Result<()> {
    let organizer = Organizer::get(&kernel.store)?;
    let Some(mut job) = organizer.open_job().cloned() else { return Ok(()) };
    let mut usage = organizer.usage;
    work(kernel, &mut job, &mut usage)?;
    kernel.store.update(KEY, |organizer: &mut Organizer| (organizer.job, organizer.usage) = (Some(job), usage))
}

fn set_due(kernel: &mut Kernel, due: Option<Due>) -> Result<()> {
    if Organizer::get(&kernel.store)?.due == due {
        return Ok(());
    }
    kernel.store.upsert(KEY, |organizer: &mut Organizer| organizer.due = due)
}

pub fn cancel(kernel: &mut Kernel, why: &str) -> Result<()> {
    set_due(kernel, None)?;
    with_open_job(kernel, |kernel, job, usage| job.cancel(kernel, usage, why))
}

pub fn judge(kernel: &mut Kernel, fact: &Fact) -> Result<()> {
    match fact {
        Fact::HumanInput { .. } | Fact::Hosted { turn: HostedTurn::Prompted, .. } => {
            cancel(kernel, "a person wrote to an agent")
        }
        Fact::CycleEnded { agent, cycle } if agent.is_main() => {
            let due = Due { session: agent.session.clone(), route: agent.config.route.clone(), is_hosted: false };
            set_due(kernel, (cycle.state() == CycleState::Completed).then_some(due))
        }
        Fact::Hosted { session, turn: HostedTurn::Answered(route) } => {
            set_due(kernel, Some(Due { session: session.clone(), route: route.clone(), is_hosted: true }))
        }
        Fact::Hosted { session, turn: HostedTurn::Left }
            if Organizer::get(&kernel.store)?.unasked().is_some_and(|due| due.session == *session) =>
        {
            cancel(kernel, "its session was left")
        }
        _ => Ok(()),
    }
}

pub fn on_call_ended(kernel: &mut Kernel, ended: Ended) -> Result<()> {
    let Ended::Model(outcome) = ended else { return Ok(()) };
    with_open_job(kernel, |kernel, job, usage| job.take_reply(kernel, usage, outcome))
}

fn is_quiet(kernel: &Kernel) -> Result<bool> {
    Ok(!agent::live(kernel)?.iter().any(|agent| agent.has_work()) && run::open(kernel)?.is_empty())
}

/// Each tick: writes summaries that nobody asked for, in an owner that stays up anyway.
/// `is_attended` says whether a person is at a session's chat.
pub fn organize(kernel: &mut Kernel, is_attended: fn(&Kernel, &str) -> Result<bool>) -> Result<()> {
    let organizer = Organizer::get(&kernel.store)?;
    let job = organizer.open_job();
    let Some(due) = organizer.unasked() else { return set_due(kernel, None) };
    let (session, main) = (&due.session, agent::main(kernel, &due.session)?);
    let is_busy = is_attended(kernel, session)? || agent::live(kernel)?.iter().any(|agent| !agent.is_main());
    if !due.is_hosted && !main.as_ref().is_some_and(|main| main.is_live() && (is_busy || main.has_work())) {
        return cancel(kernel, "the owner is leaving");
    }
    if job.is_some_and(Job::is_calling) || !is_quiet(kernel)? {
        return Ok(());
    }
    if job.is_none() {
        if !refresh::catch_up(kernel)? {
            kernel.wake_by(kernel.now);
            return Ok(());
        }
        let mut sessions = vec![];
        for agent in agent::specialists(kernel, session)?.iter().chain(&main) {
            sessions.extend(archive::native(&kernel.store, Some(SourceHost::Pbot), own::session_id(agent))?);
        }
        for host in [SourceHost::Pi, SourceHost::Dsh].into_iter().filter(|_| due.is_hosted) {
            sessions.extend(archive::native(&kernel.store, Some(host), session)?);
        }
        let caller = Caller {
            session: session.clone(),
            role: Role::Coordinator,
            call_id: None,
            model: Some(due.route.clone()),
            thinking: None,
            read_only: true,
            unattended: true,
            max_tokens: None,
            max_calls: Some(UNASKED_CALLS),
        };
        let job = Job::new(kernel, &caller, sessions, Some(due.clone()))?;
        kernel.store.update(KEY, |organizer: &mut Organizer| organizer.job = Some(job))?;
    }
    set_due(kernel, None)?;
    with_open_job(kernel, |kernel, job, _| job.advance(kernel))
}

/// Only this call moves its job on, so giving up on the command stops the spending.
fn summarize(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let id = match resumed::<String>(call)? {
        Some(id) => id,
        None => match refresh::first(kernel)? {
            Some(pending) => return Ok(pending),
            None => begin(kernel, call)?,
        },
    };
    let own_job =
        |kernel: &Kernel| match Organizer::get(&kernel.store)?.job.clone().filter(|job| job.authority.mandate == id) {
            Some(job) => Ok(job),
            None => refuse!(Conflict, "another {} summarize has taken over; what was written is kept", HISTORY.name),
        };
    if !own_job(kernel)?.is_calling() && is_quiet(kernel)? {
        with_open_job(kernel, |kernel, job, _| job.advance(kernel))?;
    }
    let job = own_job(kernel)?;
    if !job.is_over {
        let progress = Some(Fraction { done: job.written.into(), total: job.wanted.min(call.args.int(&CALLS)).into() });
        return Ok(Outcome::Pending(Pending { continuation: to_json(&id), retry_at: None, progress, aside: false }));
    }
    let (usage, pending) = (mandate::get(kernel, &id)?.usage, job.wanted.saturating_sub(job.written));
    let error = job.error.filter(|_| pending > 0);
    let mut text = format!("Summaries written: {}; still pending: {pending}. {}.", job.written, usage.summary());
    text.extend(error.as_ref().map(|error| format!("\nStopped short: {error}")));
    let json = json!({"written": job.written, "pending": pending, "usage": usage, "error": error});
    Ok(Outcome::Done { view: Box::new(Plain { json, text }), succeeded: pending == 0 })
}

fn begin(kernel: &mut Kernel, call: &Call) -> Result<String> {
    let sessions = match call.args.maybe_text(&ID) {
        Some(id) => vec![archive::find(&kernel.store, host_of(call)?, id)?.0.number],
        None => {
            let mut all = archive::all_sessions(&kernel.store, host_of(call)?)?;
            all.sort_by_key(|session| session.to);
            all.iter().map(|session| session.number).collect()
        }
    };
    let calls = call.args.int(&CALLS).min(call.origin.caller.max_calls.unwrap_or(u32::MAX));
    let job = Job::new(kernel, &Caller { max_calls: Some(calls), ..call.origin.caller.clone() }, sessions, None)?;
    cancel(kernel, "another request took over")?;
    let id = job.authority.mandate.clone();
    kernel.store.upsert(KEY, |organizer: &mut Organizer| organizer.job = Some(job)).map(|()| id)
}
