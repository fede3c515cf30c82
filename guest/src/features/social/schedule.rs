//! What social does by itself, at the end of each tick: polling, starting bots, and the next request.

use super::home::{self, Home};
use super::task::Task;
use super::{account, chat, envoy, lending, presence, queue};
use crate::api::error::Result;
use crate::api::lookup::Named;
use crate::kernel::Kernel;
use std::rc::Rc;

const POLL_MS: u64 = 15_000;
const ATTENDED_POLL_MS: u64 = 4000;
const PROBE_MS: u64 = 60 * 60 * 1000;
const FAILED_PROBE_MS: u64 = 60_000;

pub fn online_home(kernel: &Kernel) -> Result<Option<Rc<Home>>> {
    let is_online = home::endpoint(kernel).is_some_and(|endpoint| endpoint.online);
    Ok(if is_online { home::current(kernel)?.filter(|home| !home.is_paused) } else { None })
}

pub fn is_listening(kernel: &Kernel) -> Result<bool> {
    Ok(online_home(kernel)?.is_some_and(|home| home.has_business()))
}

fn poll_at(home: &Home, now: u64) -> Option<u64> {
    let interval = if now < home.attended_until { ATTENDED_POLL_MS } else { POLL_MS };
    (!home.members.is_empty()).then_some(home.polled_at + interval)
}

fn presence_at(kernel: &Kernel, home: &Home) -> Result<Option<u64>> {
    Ok((!presence::thinkers(kernel, home)?.is_empty()).then_some(home.presence_sent_at + presence::RESEND_MS))
}

/// When there is next something to do.
fn due_at(kernel: &Kernel, home: &Home) -> Result<Option<u64>> {
    let is_free = !queue::is_in_flight(kernel)?;
    let jobs = queue::at_the_front(home).filter(|_| is_free).map(|(_, job)| job.not_before);
    let chats = home
        .busy_chats
        .iter()
        .map(|id| Ok(envoy::due_at(home, chat::get(kernel, id)?.as_ref())))
        .collect::<Result<Vec<_>>>()?;
    Ok(jobs.chain(chats.into_iter().flatten()).chain(poll_at(home, kernel.now)).chain(presence_at(kernel, home)?).min())
}

pub fn chore(kernel: &mut Kernel) -> Result<()> {
    let Some(home) = online_home(kernel)? else { return Ok(()) };
    let mut due = due_at(kernel, &home)?;
    if due.is_some_and(|time| time <= kernel.now) {
        due =
            home::change(kernel, &home.address, |kernel, home| work(kernel, home).and_then(|()| due_at(kernel, home)))?;
    }
    due.into_iter().for_each(|time| kernel.wake_by(time));
    Ok(())
}

fn work(kernel: &mut Kernel, home: &mut Home) -> Result<()> {
    let now = kernel.now;
    if poll_at(home, now).is_some_and(|time| time <= now) {
        polls(kernel, home)?.into_iter().for_each(|task| queue::routine(kernel, home, task));
    }
    for id in home.busy_chats.clone() {
        if envoy::due_at(home, chat::get(kernel, &id)?.as_ref()).is_some_and(|time| time <= now) {
            envoy::serve(kernel, home, &id)?;
        }
    }
    if presence_at(kernel, home)?.is_some_and(|time| time <= now) {
        home.presence_sent_at = now;
        presence::thinkers(kernel, home)?
            .into_iter()
            .for_each(|(chat, bot)| queue::routine(kernel, home, Task::ShowThinking { chat, bot }));
    }
    if queue::is_in_flight(kernel)? { Ok(()) } else { queue::start_next(kernel, home) }
}

/// One round of polling. Now and then it also asks for what an event could have failed to tell.
pub fn polls(kernel: &mut Kernel, home: &mut Home) -> Result<Vec<Task>> {
    account::withdraw_unused(kernel, home)?;
    lending::forget_gone_connectors(kernel)?;
    let (now, mut tasks) = (kernel.now, vec![]);
    let is_probing = now >= home.probed_at + if home.features.is_some() { PROBE_MS } else { FAILED_PROBE_MS };
    let grants = || home.members.iter().map(|member| Task::LoadGrants(member.bot.clone())).chain([Task::LoadContacts]);
    tasks.extend(is_probing.then_some(Task::Probe));
    tasks.extend(grants().filter(|_| home.has_stale_grants));
    tasks.extend(home.members.iter().map(|member| Task::Poll(member.bot.clone(), None)));
    // After the inboxes, so that what a friend wrote before leaving is judged by the access that they had then.
    tasks.extend(grants().filter(|_| is_probing && !home.has_stale_grants));
    (home.polled_at, home.probed_at) = (now, if is_probing { now } else { home.probed_at });
    let rooms: Vec<_> =
        chat::all(kernel, home)?.into_iter().filter(|chat| chat.room().is_some() && chat.is_current()).collect();
    tasks.extend(
        rooms
            .iter()
            .filter(|_| home.features.is_some() || home.probed_at == now)
            .map(|chat| Task::PollRoom(chat.id.clone())),
    );
    tasks.extend((now < home.attended_until && home.supports("presence")).then_some(Task::LoadThinking));
    Ok(tasks)
}
