//! The daily tidy: archiving the long idle, merging duplicates, and grouping related bots. It deletes nothing.

use super::journal::{Cause, Journal};
use super::organise::{self, Need};
use super::roles;
use super::shape::{self, Obstacle};
use crate::api::dates::DAY_MS;
use crate::api::error::Result;
use crate::kernel::Kernel;
use crate::kernel::agent::{self, Agent};
use crate::kernel::bot::{self, Bot, Place};
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

const IDLE_AFTER_MS: u64 = 14 * DAY_MS;
const ARCHIVE_AFTER_MS: u64 = 30 * DAY_MS;

/// Tidies each tree that is due, and asks for a tick when the next is.
pub fn daily(kernel: &mut Kernel) -> Result<()> {
    for (session, settings) in shape::all_settings(kernel)?.iter() {
        match settings.tidied_at.map(|time| time + DAY_MS) {
            Some(due) if due <= kernel.now => {
                // Noted first, so that a tidy which meets damage is not tried at every tick.
                let now = kernel.now;
                shape::configure(kernel, session, |settings| settings.tidied_at = Some(now))?;
                kernel.wake_by(now + DAY_MS);
                kernel
                    .attempt(|kernel| tidy(kernel, session))
                    .or_else(|error| kernel.report(error).map(|()| vec![]))?;
            }
            due => due.into_iter().for_each(|due| kernel.wake_by(due)),
        }
    }
    Ok(())
}

/// Returns what it did, in words.
pub fn tidy(kernel: &mut Kernel, session: &str) -> Result<Vec<String>> {
    let mut journal = Journal::default();
    for bot in bot::all(kernel, session)? {
        if may_retire(kernel, &bot)? && bot.children.is_empty() {
            age(kernel, &mut journal, &bot)?;
        }
    }
    merge_duplicates(kernel, &mut journal, session)?;
    for parent in bot::branch(kernel, &bot::root_id(session))? {
        organise::make_room(kernel, &mut journal, &parent)?;
        while organise::group(kernel, &mut journal, &parent.id, Need::Neatness)? {}
    }
    for bot in bot::all(kernel, session)? {
        if bot.place == Place::Outside && bot.spared_until <= kernel.now {
            organise::place(kernel, &mut journal, &bot)?;
            if bot::get(kernel, &bot.id)?.is_in_tree() {
                journal.note(kernel, "Moved", &bot.id, Some(Place::Outside))?;
            }
        }
    }
    journal.close(kernel, session, Cause::Tidy)
}

fn may_retire(kernel: &Kernel, bot: &Bot) -> Result<bool> {
    let is_spared = bot.is_root() || bot.is_shared || !bot.is_active() || bot.spared_until > kernel.now;
    Ok(!is_spared && !agent::get(kernel, &bot.id)?.is_live())
}

/// When it was marked idle, unless it has worked since.
pub fn idle_since(bot: &Bot, agent: &Agent) -> Option<u64> {
    bot.idle_at.filter(|marked_at| agent.since.0 < *marked_at)
}

fn age(kernel: &mut Kernel, journal: &mut Journal, bot: &Bot) -> Result<()> {
    let (now, agent) = (kernel.now, agent::get(kernel, &bot.id)?);
    match idle_since(bot, &agent) {
        Some(marked_at) if marked_at + ARCHIVE_AFTER_MS <= now => {
            journal.put(kernel, "Archived", &bot.id, Place::Archived)
        }
        None if agent.since.0 + IDLE_AFTER_MS <= now => {
            bot::update(kernel, &bot.id, |bot| bot.idle_at = Some(now))?;
            journal.note(kernel, "Marked as idle:", &bot.id, Some(bot.place.clone()))
        }
        _ => Ok(()),
    }
}

fn merge_duplicates(kernel: &mut Kernel, journal: &mut Journal, session: &str) -> Result<()> {
    let (mut profiles, mut ids) = (vec![], vec![]);
    for bot in bot::all(kernel, session)? {
        if may_retire(kernel, &bot)? && bot.created_at + DAY_MS <= kernel.now {
            profiles.push(shape::profile(kernel, &bot)?);
            ids.push(bot.id.clone());
        }
    }
    let mut by_mark: HashMap<u64, Vec<usize>> = HashMap::new();
    for (index, marks) in roles::marks(&profiles).iter().enumerate() {
        let alike: BTreeSet<_> = marks.iter().filter_map(|mark| by_mark.get(mark)).flatten().copied().collect();
        for older in alike.into_iter().filter(|older| profiles[*older].duplicates(&profiles[index])) {
            let (older, newer) = (bot::get(kernel, &ids[older])?, bot::get(kernel, &ids[index])?);
            let rank = |bot: &Bot, other: &Bot| (other.parent() == Some(&bot.id), bot.is_in_tree(), bot.children.len());
            let (survivor, other) =
                if rank(&newer, &older) > rank(&older, &newer) { (newer, older) } else { (older, newer) };
            if survivor.is_active() && other.is_active() {
                merge(kernel, journal, &survivor, &other)?;
            }
        }
        if bot::get(kernel, &ids[index])?.is_active() {
            marks.iter().for_each(|mark| by_mark.entry(*mark).or_default().push(index));
        }
    }
    Ok(())
}

/// Does nothing if a limit would break.
fn merge(kernel: &mut Kernel, journal: &mut Journal, survivor: &Bot, other: &Bot) -> Result<()> {
    let heirs: Vec<Rc<Bot>> = bot::children(kernel, other)?;
    let staying = survivor.children.iter().filter(|child| **child != other.id).count();
    let max_children = shape::settings(kernel, &other.session)?.limits.max_children as usize;
    let mut fits = heirs.is_empty() || staying + heirs.len() <= max_children;
    for heir in &heirs {
        fits &= matches!(shape::obstacle(kernel, heir, &survivor.id)?, None | Some(Obstacle::Full));
    }
    if !fits {
        return Ok(());
    }
    heirs.iter().try_for_each(|heir| journal.move_under(kernel, &heir.id, &survivor.id))?;
    journal.put(kernel, &format!("Merged into {} and archived", survivor.name), &other.id, Place::Archived)
}
