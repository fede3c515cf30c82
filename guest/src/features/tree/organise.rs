//! Placing a bot by its role, and grouping the bots of a level under leads.

use super::journal::Journal;
use super::roles::{Key, Profile};
use super::shape::{self, Obstacle};
use crate::api::error::Result;
use crate::api::paging::head;
use crate::kernel::Kernel;
use crate::kernel::agent::{self, Config, Kind};
use crate::kernel::bot::{self, Bot, Place};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

const MAX_LABEL: usize = 32;

/// Why a level is grouped.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    /// It has too many bots, so any tie will do.
    Room,
    Neatness,
}

fn profiled(kernel: &Kernel, bots: Vec<Rc<Bot>>) -> Result<Vec<(Profile, Rc<Bot>)>> {
    bots.into_iter().map(|bot| Ok((shape::profile(kernel, &bot)?, bot))).collect()
}

/// Finds a place for a bot that is outside the tree, if any related bot has or can make room. Only the
/// moves of other bots are logged.
pub fn place(kernel: &mut Kernel, journal: &mut Journal, bot: &Bot) -> Result<()> {
    let (own, root) = (shape::profile(kernel, bot)?, bot::root_id(&bot.session));
    // Breadth first, so the shallowest of equals comes first.
    let others = profiled(kernel, bot::branch(kernel, &root)?.split_off(1))?;
    let namesakes = others.iter().filter(|(other, _)| other.is_namesake(&own));
    let leads = own
        .keys
        .iter()
        .filter(|key| !matches!(key, Key::Word(_)))
        .flat_map(|key| others.iter().filter(move |(other, lead)| other.can_lead(key, !lead.children.is_empty())));
    for parent in namesakes.chain(leads).map(|(_, other)| &other.id).chain([&root]) {
        let chosen = match shape::obstacle(kernel, bot, parent)? {
            None => Some(parent.clone()),
            Some(Obstacle::Full) if squeeze_in(kernel, journal, bot, parent)? => return Ok(()),
            Some(Obstacle::Full) if *parent != root => closest_child(kernel, bot, &own, parent)?,
            Some(_) => None,
        };
        if let Some(parent) = chosen {
            return shape::put(kernel, &bot.id, Place::Under(parent)).map(drop);
        }
    }
    Ok(())
}

/// Says whether grouping a full level made room for the bot.
fn squeeze_in(kernel: &mut Kernel, journal: &mut Journal, bot: &Bot, parent: &str) -> Result<bool> {
    let earlier = shape::put(kernel, &bot.id, Place::Under(parent.into()))?;
    let was_full_only = bot::get(kernel, parent)?.children.len() as u32 == max_children(kernel, bot)? + 1;
    let has_room = was_full_only && group(kernel, journal, parent, Need::Room)?;
    journal.steps.retain(|step| step.bot != bot.id);
    if !has_room {
        shape::put(kernel, &bot.id, earlier)?;
    }
    Ok(has_room)
}

fn max_children(kernel: &Kernel, bot: &Bot) -> Result<u32> {
    Ok(shape::settings(kernel, &bot.session)?.limits.max_children)
}

fn closest_child(kernel: &Kernel, bot: &Bot, own: &Profile, lead: &str) -> Result<Option<String>> {
    let mut members = profiled(kernel, bot::children(kernel, bot::get(kernel, lead)?.as_ref())?)?;
    members.retain(|(member, _)| member.keys.intersection(&own.keys).any(Key::is_close));
    members.sort_by(|(a, _), (b, _)| b.likeness(own).total_cmp(&a.likeness(own)));
    for (_, member) in members {
        if shape::obstacle(kernel, bot, &member.id)?.is_none() {
            return Ok(Some(member.id.clone()));
        }
    }
    Ok(None)
}

/// Groups a level until it is within its limit. One that cannot be keeps all its bots.
pub fn make_room(kernel: &mut Kernel, journal: &mut Journal, parent: &Bot) -> Result<()> {
    while bot::get(kernel, &parent.id)?.children.len() as u32 > max_children(kernel, parent)?
        && group(kernel, journal, &parent.id, Need::Room)?
    {}
    Ok(())
}

/// Moves the level's best group under a lead, and says whether it had one. The level is then smaller.
pub fn group(kernel: &mut Kernel, journal: &mut Journal, parent_id: &str, need: Need) -> Result<bool> {
    let parent = bot::get(kernel, parent_id)?;
    if parent.children.len() < 2 {
        return Ok(false);
    }
    let above = profiled(kernel, bot::lineage(kernel, parent_id)?.split_off(1))?;
    let is_taken = |key: &Key| {
        above.iter().any(|(lead, _)| lead.can_lead(key, true) || matches!(key, Key::Area(_)) && lead.keys.contains(key))
    };
    let mut level = profiled(kernel, bot::children(kernel, &parent)?)?;
    level.retain(|(_, bot)| need == Need::Room || bot.spared_until <= kernel.now);
    let mut groups: BTreeMap<&Key, Vec<Rc<Bot>>> = BTreeMap::new();
    for (profile, bot) in &level {
        let keys = profile.keys.iter().filter(|key| (need == Need::Room || key.is_close()) && !is_taken(key));
        keys.for_each(|key| groups.entry(key).or_default().push(bot.clone()));
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    let alike = |a: &(&Key, _), b: &(&Key, _)| std::mem::discriminant(a.0) == std::mem::discriminant(b.0);
    groups.chunk_by_mut(alike).for_each(|ties| ties.sort_by_key(|(_, members)| Reverse(members.len())));
    for (key, members) in groups {
        let leads = level.iter().filter(|(profile, bot)| profile.can_lead(key, !bot.children.is_empty()));
        let lead = leads.min_by_key(|(profile, _)| !profile.is_named_for(key)).map(|(_, bot)| bot);
        let has_moved = match lead {
            Some(lead) => gather(kernel, journal, &members, &lead.id)?,
            None => gather_under_new_lead(kernel, journal, &parent, (key, members), need)?,
        };
        if has_moved {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Says whether any of `members` could move.
fn gather(kernel: &mut Kernel, journal: &mut Journal, members: &[Rc<Bot>], lead: &str) -> Result<bool> {
    let before = journal.steps.len();
    for member in members {
        if shape::obstacle(kernel, member, lead)?.is_none() {
            journal.move_under(kernel, &member.id, lead)?;
        }
    }
    Ok(journal.steps.len() > before)
}

fn gather_under_new_lead(
    kernel: &mut Kernel,
    journal: &mut Journal,
    parent: &Bot,
    (key, candidates): (&Key, Vec<Rc<Bot>>),
    need: Need,
) -> Result<bool> {
    let room_below = shape::settings(kernel, &parent.session)?.limits.max_depth - shape::depth(kernel, &parent.id)?;
    let mut members = vec![];
    for bot in candidates {
        members.extend((shape::height(kernel, &bot)? < room_below).then_some(bot));
    }
    let label = key.label(members.iter().map(|bot| bot.name.as_str()));
    let name = format!("{} Lead", head(&label, MAX_LABEL));
    let is_enough = match need {
        Need::Room => members.len() >= 2,
        Need::Neatness => (3..parent.children.len()).contains(&members.len()),
    };
    if !is_enough || shape::child_named(kernel, parent, &name)?.is_some() {
        return Ok(false);
    }
    let model = agent::get(kernel, &members[0].id)?.config.clone();
    let config = Config::new(kernel, Kind::Bot, model.route.clone(), model.scripted);
    let lead = bot::create(kernel, &parent.session, &name, &format!("Leads the {label} bots"), config)?;
    shape::put(kernel, &lead.id, Place::Under(parent.id.clone()))?;
    journal.note(kernel, "Created", &lead.id, None)?;
    gather(kernel, journal, &members, &lead.id)
}
