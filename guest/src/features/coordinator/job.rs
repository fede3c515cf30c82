//! Jobs: a person's request to a coordinator, followed through all the work that it leads to.
//! A job's id is its mandate's. It is over when none of that work is left and no notice of it is unread.

use crate::api::error::{Result, refuse};
use crate::api::view::{Plain, word};
use crate::kernel::agent::{self, Agent, Input, Life};
use crate::kernel::cycle::{self, Ending};
use crate::kernel::fact::Fact;
use crate::kernel::mandate::{self, Authority};
use crate::kernel::notice::{self, Notice};
use crate::kernel::record::Source;
use crate::kernel::run::{self, Subject};
use crate::kernel::text::Text;
use crate::kernel::{Kernel, lease};
use crate::wit::agent::{Counts, CycleCause, CycleState, Delivery};
use crate::wit::team::PauseCause;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::BTreeMap;
use std::rc::Rc;

/// The jobs that are not over, or that may yet be woken.
const WATCHED_KEY: &str = "watched-jobs";

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    authority: Authority,
    pub session: String,
    main: String,
    /// The coordinator's generation. After a restart nothing wakes it until a person writes.
    generation: u32,
    started_at: u64,
    pub once: bool,
    /// A person is at the chat, so work that they start themselves wakes the coordinator too.
    standing: bool,
    over: bool,
    /// How the coordinator's latest cycle ended. Anything but completion ends the waking.
    ending: Option<Ending>,
    answer: Option<Text>,
    /// Delegated work whose latest attempt did not complete, by agent or team.
    unfinished: BTreeMap<String, String>,
    /// Over all its cycles, the coordinator's included.
    counts: Counts,
    denied: Vec<String>,
}

impl Job {
    pub fn id(&self) -> &str {
        &self.authority.mandate
    }

    fn state(&self) -> CycleState {
        match &self.ending {
            _ if !self.over => CycleState::Running,
            Some(ending) if ending.state != CycleState::Completed || self.unfinished.is_empty() => ending.state,
            _ => CycleState::Failed,
        }
    }

    /// `None` until it is over.
    pub fn succeeded(&self) -> Option<bool> {
        self.over.then(|| self.state() == CycleState::Completed)
    }

    fn is_armed(&self, main: &Agent) -> bool {
        let went_well = self.ending.as_ref().is_none_or(|ending| ending.state == CycleState::Completed);
        went_well && main.is_live() && main.generation == self.generation
    }

    fn account(&mut self, subject: &str, trouble: Option<String>) {
        self.unfinished.remove(subject);
        self.unfinished.extend(trouble.map(|trouble| (subject.to_owned(), trouble)));
    }

    pub fn started(&self, notice: &Notice) -> bool {
        notice.mandates.iter().any(|id| id == self.id())
    }

    /// Whether the notice is for this job to deal with, rather than for one of `all` the others.
    pub fn claims(&self, notice: &Notice, all: &[Rc<Job>]) -> bool {
        let adopts = self.standing && notice.time >= self.started_at && !all.iter().any(|job| job.started(notice));
        adopts || self.started(notice)
    }

    pub fn view(&self, kernel: &Kernel) -> Result<Plain> {
        let answer = self.answer.as_ref().map(|answer| answer.read(&kernel.store)).transpose()?.unwrap_or_default();
        let unfinished: Vec<_> = self.unfinished.values().collect();
        let mut error = self.ending.as_ref().and_then(|ending| ending.error.clone());
        if self.over && !unfinished.is_empty() {
            let list = unfinished.iter().map(|line| line.as_str()).collect::<Vec<_>>().join("; ");
            error = Some(format!("{}unfinished work: {list}", error.map(|error| error + "; ").unwrap_or_default()));
        }
        let usage = mandate::get(kernel, self.id())?.usage;
        let scripted = agent::get(kernel, &self.main)?.config.scripted;
        let json = json!({
            "requestId": self.id(), "sessionId": self.session, "state": self.state(), "answer": answer, "error": error,
            "cause": self.ending.as_ref().and_then(|ending| ending.cause), "unfinished": unfinished, "usage": usage,
            "usageSummary": usage.marked_summary(scripted), "scripted": scripted, "counts": self.counts,
            "denied": self.denied,
        });
        let verdict = error.map(|error| format!("\n\n[{}: {error}]", word(self.state()))).unwrap_or_default();
        Ok(Plain { json, text: format!("{answer}{verdict}").trim_start().into() })
    }
}

fn key(id: &str) -> String {
    format!("job/{id}")
}

pub fn find(kernel: &Kernel, session: &str, id: &str) -> Result<Rc<Job>> {
    match kernel.store.get::<Job>(&key(id))?.filter(|job| job.session == session) {
        Some(job) => Ok(job),
        None => {
            refuse!(NotFound, "requestId: this session has no request {id:?}; give the whole id that send returned")
        }
    }
}

pub fn watched(kernel: &Kernel) -> Result<Vec<Rc<Job>>> {
    kernel.store.get_or_default::<Vec<String>>(WATCHED_KEY)?.iter().map(|id| kernel.store.require(&key(id))).collect()
}

fn update(kernel: &mut Kernel, id: &str, change: impl FnOnce(&mut Job)) -> Result<()> {
    kernel.store.update(&key(id), change)
}

pub fn any_under_way(kernel: &Kernel, main: &Agent) -> Result<bool> {
    Ok(watched(kernel)?.iter().any(|job| job.main == main.id && !job.over && job.once))
}

/// Whether a person is at the session's chat.
pub fn is_attended(kernel: &Kernel, session: &str) -> Result<bool> {
    Ok(watched(kernel)?.iter().any(|job| job.session == session && job.standing))
}

/// The ids of a session's requests that are under way, but for those sent with `once`, which are their sender's alone.
pub fn open_in_chat(kernel: &Kernel, session: &str) -> Result<Vec<String>> {
    let jobs = watched(kernel)?.into_iter().filter(|job| job.session == session && !job.over && !job.once);
    Ok(jobs.map(|job| job.id().into()).collect())
}

/// The authority of the coordinator's running cycle, if that is a chat's and so can be steered.
pub fn steerable(kernel: &Kernel, main: &Agent) -> Result<Option<Authority>> {
    let Some(cycle) = main.running_cycle() else { return Ok(None) };
    let job = kernel.store.get::<Job>(&key(&cycle.authority.mandate))?;
    Ok(job.filter(|job| !job.once).map(|job| job.authority.clone()))
}

pub fn open(kernel: &mut Kernel, main: &Agent, authority: Authority, once: bool) -> Result<()> {
    if !once {
        end_standing(kernel, &main.session)?;
    }
    let id = authority.mandate.clone();
    let job = Job {
        authority,
        session: main.session.clone(),
        main: main.id.clone(),
        generation: main.generation,
        started_at: kernel.now,
        once,
        standing: !once,
        over: false,
        ending: None,
        answer: None,
        unfinished: BTreeMap::new(),
        counts: Counts::default(),
        denied: vec![],
    };
    kernel.store.put(key(&id), job);
    kernel.store.upsert(WATCHED_KEY, |watched: &mut Vec<String>| watched.push(id))
}

pub fn end_standing(kernel: &mut Kernel, session: &str) -> Result<()> {
    let mut standing = watched(kernel)?.into_iter().filter(|job| job.session == session && job.standing);
    standing.try_for_each(|job| update(kernel, job.id(), |job| job.standing = false))
}

/// Cancels the coordinator's work for a job, and everything that it has started.
pub fn cancel(kernel: &mut Kernel, job: &Job) -> Result<()> {
    const REASON: &str = "the user stopped the request";
    let ending = Ending::new(CycleCause::Stopped, REASON);
    update(kernel, job.id(), |job| job.ending = Some(ending.clone()))?;
    for run in run::open(kernel)?.iter().filter(|run| run.authority.mandate == job.id()) {
        run::abort(kernel, &run.id, PauseCause::CoordinatorStopped, REASON)?;
    }
    for agent in agent::live(kernel)? {
        match agent.running_cycle().map(|cycle| &cycle.mandates[..]) {
            Some([only]) if only == job.id() => cycle::end(kernel, &agent.id, &ending)?,
            // A cycle that another request has joined goes on for that one.
            Some([_, _, ..]) => {
                cycle::update(kernel, &agent.id, |work| work.cycle.mandates.retain(|id| id != job.id()))?
            }
            _ => {}
        }
        agent::withdraw(kernel, &agent.id, &ending, |input| input.authority.mandate == job.id())?;
    }
    Ok(())
}

/// Keeps each job's answer, and its account of what was done and what is unfinished.
pub fn judge(kernel: &mut Kernel, fact: &Fact) -> Result<()> {
    match fact {
        Fact::CycleEnded { agent, cycle } => update_watched(kernel, &cycle.mandates, |job| {
            job.counts.add(&cycle.counts);
            job.denied.extend_from_slice(&cycle.denied);
            if agent.is_main() {
                job.ending.clone_from(&cycle.ending);
                job.answer = cycle.report.clone().or(job.answer.take());
            } else if cycle.step.is_none() {
                job.account(
                    &agent.id,
                    agent.shortfall.as_ref().map(|shortfall| format!("{}'s {shortfall}", agent.name)),
                );
            }
        }),
        Fact::RunHalted { run } => {
            let run = run::get(kernel, &run.id)?;
            let (Subject::Team(subject) | Subject::Workflow(subject) | Subject::Errand(subject)) = &run.subject;
            let paused = run.pause.as_ref().filter(|_| !matches!(run.subject, Subject::Errand(_)));
            let paused = paused.map(|(_, reason)| format!("a team paused: {reason}"));
            let trouble = run.shortfall.clone().or(paused).filter(|_| !run.ended_as_intended);
            update_watched(kernel, std::slice::from_ref(&run.authority.mandate), |job| {
                job.account(subject, trouble.clone())
            })
        }
        _ => Ok(()),
    }
}

fn update_watched(kernel: &mut Kernel, mandates: &[String], change: impl Fn(&mut Job)) -> Result<()> {
    let watched = kernel.store.get_or_default::<Vec<String>>(WATCHED_KEY)?;
    mandates.iter().filter(|id| watched.contains(id)).try_for_each(|id| update(kernel, id, &change))
}

/// Wakes idle coordinators that have notices, and ends the jobs that have nothing left.
pub fn review_jobs(kernel: &mut Kernel) -> Result<()> {
    let jobs = watched(kernel)?;
    for job in &jobs {
        let main = agent::get(kernel, &job.main)?;
        let is_armed = job.is_armed(&main);
        let has_news =
            notice::waiting(kernel, &job.session)?.iter().any(|notice| !notice.quiet && job.claims(notice, &jobs));
        if has_news && is_armed && !main.has_work() {
            // The notices themselves are taken just before the model call.
            let wake = Input::new(kernel, Source::Notice, Delivery::FollowUp, vec![], job.authority.clone());
            agent::enqueue(kernel, &main.id, wake)?;
        }
        let live = agent::live(kernel)?;
        let over = !(has_news && is_armed
            || live.iter().any(|agent| agent.works_for(job.id()))
            || run::open(kernel)?.iter().any(|run| run.authority.mandate == job.id()));
        if over != job.over {
            update(kernel, job.id(), |job| {
                job.over = over;
                if over && has_news && job.state() == CycleState::Completed {
                    job.ending = Some(Ending::new(
                        CycleCause::Restart,
                        "the host stopped before the coordinator had seen every report",
                    ));
                }
            })?;
            kernel.announce(json!({"type": "request", "session": job.session, "requestId": job.id(), "over": over}));
        }
        if over && !(job.standing && is_armed) {
            retire(kernel, job, &live)?;
        }
    }
    Ok(())
}

fn retire(kernel: &mut Kernel, job: &Job, live: &[Rc<Agent>]) -> Result<()> {
    for agent in live.iter().filter(|agent| job.once && agent.started_by.as_deref() == Some(job.id())) {
        if !agent.has_work() && lease::holder(kernel, agent)?.is_none() {
            agent::stop(kernel, &agent.id, &Ending::new(CycleCause::Stopped, "its request was over"), Life::Stopped)?;
        }
    }
    kernel.store.upsert(WATCHED_KEY, |watched: &mut Vec<String>| watched.retain(|id| id != job.id()))
}
