//! The stored queue of requests to the server, one in flight at a time.
//!
//! A job's tasks are done in order, and jobs of one lane keep their order. A task is tried again only
//! if it surely had no effect, is harmless to repeat, or goes under an idempotency key.

use super::home::{self, Home, SERVICE};
use super::task::{Repeat, Task};
use super::wire::{self, Answer, Trouble};
use crate::api::dates::DAY_MS;
use crate::api::error::{Result, error};
use crate::api::view::Plain;
use crate::features::action::{Call, Outcome};
use crate::kernel::Kernel;
use crate::kernel::effect::{self, Action, Owner};
use crate::wit::http::{HttpError, Request, Response};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::{BTreeSet, VecDeque};

const FLIGHT_KEY: &str = "social-flight";
const MAX_BACKOFF_MS: u64 = 60_000;
/// A server forgets keys in time. After this, a repeat might count as new.
const KEY_LIFE_MS: u64 = 7 * DAY_MS;
const TRIES_WHILE_A_PERSON_WAITS: u32 = 3;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Job {
    pub id: String,
    pub lane: String,
    pub tasks: VecDeque<Task>,
    pub need: Need,
    /// A command waits for how it ends.
    is_awaited: bool,
    /// What its tasks have to tell that command.
    pub result: Value,
    /// These are of the task in hand.
    confirm_code: Option<String>,
    failures: u32,
    unsure_since: Option<u64>,
    pub not_before: u64,
    /// By the server, so that nothing may bring that time forward.
    pub is_told_to_wait: bool,
    pub trouble: Option<String>,
    /// How many of its tasks are done.
    done: u32,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Need {
    /// It stays until the server has dealt with it.
    #[default]
    Lasting,
    /// A person wants it now or not at all.
    Now,
    /// The next poll does it again.
    Routine,
}

#[derive(Clone, Serialize, Deserialize)]
struct Flight {
    address: String,
    job: String,
    is_tool: bool,
    is_keyed: bool,
}

/// How an awaited job ended.
#[derive(Clone, Serialize, Deserialize)]
enum Ending {
    Done(Value),
    Refused(String),
    Failed(String),
}

fn ending_key(job: &str) -> String {
    format!("social-ending/{job}")
}

pub fn add(kernel: &Kernel, home: &mut Home, need: Need, lane: &str, tasks: impl IntoIterator<Item = Task>) -> String {
    let id = kernel.new_id();
    home.jobs.push(Job {
        id: id.clone(),
        lane: lane.into(),
        tasks: tasks.into_iter().collect(),
        need,
        ..Job::default()
    });
    id
}

/// Adds a routine task, unless one like it has yet to begin.
pub fn routine(kernel: &Kernel, home: &mut Home, task: Task) {
    if !home.jobs.iter().any(|job| job.need == Need::Routine && job.tasks.contains(&task)) {
        add(kernel, home, Need::Routine, "", [task]);
    }
}

/// Runs a command that waits for the job which `begin` adds. `view` is given the job's result, and for a
/// lasting job that has been put off, the reason. It says whether the command succeeded.
pub fn awaited(
    kernel: &mut Kernel,
    call: &Call,
    begin: impl FnOnce(&mut Kernel, &mut Home) -> Result<String>,
    view: impl FnOnce(&Kernel, Value, Option<String>) -> Result<(Plain, bool)>,
) -> Result<Outcome> {
    let address = home::address(kernel)?;
    let Some(id) = &call.resumed::<String>()? else {
        return Outcome::later(&home::change(kernel, &address, |kernel, home| {
            home.route = call.origin.caller.model.clone().or(home.route.take());
            home.attend(kernel.now);
            let id = begin(kernel, home)?;
            home.jobs.iter_mut().filter(|job| job.id == id).for_each(|job| job.is_awaited = true);
            Ok(id)
        })?);
    };
    let (result, delay) = match kernel.store.get::<Ending>(&ending_key(id))?.as_deref() {
        Some(Ending::Done(result)) => (result.clone(), None),
        Some(Ending::Refused(reason)) => return Err(error!(Conflict, "{reason}")),
        Some(Ending::Failed(reason)) => return Err(error!(Unavailable, "{reason}")),
        None => {
            let home = home::current(kernel)?.unwrap_or_default();
            let Some(job) = home.jobs.iter().find(|job| job.id == *id) else {
                return Err(error!(Conflict, "the server was changed before it answered"));
            };
            let in_lane = home.jobs.iter().filter(|other| other.lane == job.lane && other.need == Need::Lasting);
            let paused = home.is_paused.then(|| "social is paused".to_owned());
            match paused.or(in_lane.into_iter().find_map(|job| job.trouble.clone())) {
                delay @ Some(_) if job.need == Need::Lasting => (job.result.clone(), delay),
                _ if home.is_paused => return Err(error!(Conflict, "social was paused before the server answered")),
                _ => return Outcome::later(id),
            }
        }
    };
    kernel.store.delete(ending_key(id));
    if delay.is_some() {
        home::change(kernel, &address, |_, home| {
            home.jobs.iter_mut().filter(|job| job.id == *id).for_each(|job| job.is_awaited = false);
            Ok(())
        })?;
    }
    view(kernel, result, delay).map(|(view, succeeded)| Outcome::Done { view: Box::new(view), succeeded })
}

pub fn is_in_flight(kernel: &Kernel) -> Result<bool> {
    Ok(kernel.store.get::<Flight>(FLIGHT_KEY)?.is_some())
}

/// Whether the task that a job has in hand may already have taken effect.
pub fn is_unsure(kernel: &Kernel, job: &Job) -> Result<bool> {
    Ok(job.unsure_since.is_some() || kernel.store.get::<Flight>(FLIGHT_KEY)?.is_some_and(|flight| flight.job == job.id))
}

/// The jobs that no earlier one holds up, with their places.
pub fn at_the_front(home: &Home) -> impl Iterator<Item = (usize, &Job)> {
    let mut lanes = BTreeSet::new();
    home.jobs.iter().enumerate().filter(move |(_, job)| {
        let is_first = job.lane.is_empty() || lanes.insert(&job.lane);
        is_first
            && (home.features.is_some()
                || job.need == Need::Now
                || !job.tasks.front().is_some_and(Task::needs_features))
    })
}

/// Starts the first request that is due.
pub fn start_next(kernel: &mut Kernel, home: &mut Home) -> Result<()> {
    while let Some((index, job)) = { at_the_front(home).find(|(_, job)| job.not_before <= kernel.now) } {
        let query = job.tasks.front().map(|task| task.query(kernel, home)).transpose()?.flatten();
        let Some(mut query) = query else {
            let job = home.jobs.remove(index);
            advance(kernel, home, job, index, vec![]);
            continue;
        };
        let is_keyed = job.tasks[0].repeat() != Repeat::Harmless && home.supports("idempotency_keys");
        if is_keyed {
            query.add_argument("idempotency_key", &format!("{}-{}", job.id, job.done));
        }
        job.confirm_code.iter().for_each(|code| query.add_argument("confirm_code", code));
        let (address, account, body) =
            (home.address.clone(), home.account.clone(), query.body.map(|body| body.to_string()));
        let flight = Flight { address: address.clone(), job: job.id.clone(), is_tool: query.is_tool, is_keyed };
        kernel.store.put(FLIGHT_KEY.into(), flight);
        let request =
            Request { service: SERVICE.into(), address, account, method: query.method, path: query.path, body };
        return effect::start(kernel, Owner::Feature(SERVICE.into()), Action::Http(request)).map(drop);
    }
    Ok(())
}

pub fn on_ended(kernel: &mut Kernel, outcome: std::result::Result<Response, HttpError>) -> Result<()> {
    let flight = kernel.store.require::<Flight>(FLIGHT_KEY)?;
    kernel.store.delete(FLIGHT_KEY.into());
    home::change(kernel, &flight.address, |kernel, home| {
        let Some(index) = home.jobs.iter().position(|job| job.id == flight.job) else { return Ok(()) };
        let mut job = home.jobs.remove(index);
        match absorb(kernel, home, &mut job, wire::read(outcome, flight.is_tool))? {
            Ok(Some(next)) => advance(kernel, home, job, index, next),
            Ok(None) => home.jobs.insert(index, job),
            Err(trouble) => set_back(kernel, home, job, index, trouble, flight.is_keyed)?,
        }
        Ok(())
    })
}

/// Gives the tasks that follow from an answer, or `None` if the task must be repeated to confirm it.
fn absorb(kernel: &mut Kernel, home: &mut Home, job: &mut Job, answer: Answer) -> Result<Answer<Option<Vec<Task>>>> {
    let was_confirming = job.confirm_code.take().is_some();
    let Some(task) = job.tasks.front().cloned() else { return Ok(Ok(Some(vec![]))) };
    match answer {
        Ok(answer) if answer["status"] == "confirmation_required" => {
            job.confirm_code = answer["confirm_code"].as_str().filter(|_| !was_confirming).map(String::from);
            Ok(job.confirm_code.as_ref().map(|_| None).ok_or(Trouble::Unreached("it took no confirmation".into())))
        }
        Err(trouble) if trouble.code() == "invalid_confirm_code" => Ok(Err(Trouble::Unreached(trouble.reason()))),
        Ok(answer) => {
            // An answer that turns out to be nonsense halfway must leave no trace.
            let (mut changed, mut result) = (home.clone(), job.result.clone());
            let mut found = None;
            let taken = kernel.attempt(|kernel| match task.take(kernel, &mut changed, &answer, &mut result)? {
                Ok(next) => Ok(next),
                Err(trouble) => Err(error!(Unavailable, "{}", found.insert(trouble).reason())),
            });
            match taken {
                Ok(next) => {
                    (*home, job.result) = (changed, result);
                    Ok(Ok(Some(next)))
                }
                Err(error) if error.is_fatal() => Err(error),
                Err(error) => Ok(Err(found.unwrap_or(Trouble::Unknown(error.message)))),
            }
        }
        Err(trouble) => Ok(task.recover(kernel, home, &trouble, job.unsure_since.is_some())?.map(Some).ok_or(trouble)),
    }
}

/// The task in hand is done, and `next` come before the rest.
fn advance(kernel: &mut Kernel, home: &mut Home, mut job: Job, index: usize, next: Vec<Task>) {
    let was_poll = job.tasks.pop_front().is_some_and(|task| task.is_poll());
    if job.trouble.take().is_some() || was_poll && home.trouble.take().is_some() {
        home::announce(kernel);
    }
    next.into_iter().rev().for_each(|task| job.tasks.push_front(task));
    (job.failures, job.unsure_since, job.done) = (0, None, job.done + 1);
    if !job.tasks.is_empty() {
        home.jobs.insert(index.min(home.jobs.len()), job);
    } else if job.is_awaited {
        kernel.store.put(ending_key(&job.id), Ending::Done(job.result));
    }
}

fn set_back(
    kernel: &mut Kernel,
    home: &mut Home,
    mut job: Job,
    index: usize,
    trouble: Trouble,
    is_keyed: bool,
) -> Result<()> {
    let (task, reason, now) = (job.tasks[0].clone(), trouble.reason(), kernel.now);
    job.failures += 1;
    if matches!(trouble, Trouble::Unknown(_)) {
        job.unsure_since.get_or_insert(now);
    }
    let may_repeat = match (&trouble, job.unsure_since) {
        (Trouble::Refused { .. }, _) => false,
        (Trouble::Unknown(_), Some(since)) if task.repeat() == Repeat::Never => is_keyed && now < since + KEY_LIFE_MS,
        _ => true,
    };
    let stays = match job.need {
        Need::Lasting => may_repeat,
        Need::Now => may_repeat && is_keyed && job.unsure_since.is_some() && job.failures < TRIES_WHILE_A_PERSON_WAITS,
        Need::Routine => false,
    };
    if job.trouble.as_ref().or(home.trouble.as_ref()) != Some(&reason) {
        home::announce(kernel);
    }
    if stays {
        let backoff = (1000 << (job.failures - 1).min(6)).min(MAX_BACKOFF_MS);
        job.not_before = now + if let Trouble::Later(wait_ms, _) = trouble { wait_ms } else { backoff };
        job.is_told_to_wait = matches!(trouble, Trouble::Later(..));
        task.put_off(kernel, &reason)?;
        job.trouble = Some(reason);
        home.jobs.insert(index, job);
        return Ok(());
    }
    if task.is_poll() {
        home.trouble = Some(reason.clone());
        home.polled_at = if let Trouble::Later(wait_ms, _) = trouble { now + wait_ms } else { home.polled_at };
    }
    let is_unsure = job.unsure_since.is_some() && task.repeat() != Repeat::Harmless;
    job.tasks.iter().try_for_each(|task| task.give_up(kernel, home, &reason, is_unsure))?;
    if job.is_awaited {
        let ending = match trouble {
            _ if job.need == Need::Lasting && task.shows_its_own_failure() => Ending::Done(job.result),
            Trouble::Refused { .. } => Ending::Refused(reason),
            _ if is_unsure => {
                Ending::Failed(format!("{reason}. It may have taken effect; `pbot social sync` will show"))
            }
            _ => Ending::Failed(reason),
        };
        kernel.store.put(ending_key(&job.id), ending);
    }
    Ok(())
}
