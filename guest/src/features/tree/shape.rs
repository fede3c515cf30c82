//! The tree's limits, and the one way in which a bot changes its place.

use super::roles::Profile;
use crate::api::error::{Result, refuse};
use crate::kernel::Kernel;
use crate::kernel::bot::{self, Bot, Place};
use crate::kernel::record::{self, Event};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::rc::Rc;

const KEY: &str = "trees";
const RECENT_RECORDS: u32 = 30;

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    /// The root counts as 1.
    pub max_depth: u32,
    pub max_children: u32,
    pub max_hops: u32,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Settings {
    pub limits: Limits,
    /// Absent while the tree is off.
    pub tidied_at: Option<u64>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { limits: Limits { max_depth: 5, max_children: 8, max_hops: 40 }, tidied_at: None }
    }
}

impl Settings {
    pub fn is_on(&self) -> bool {
        self.tidied_at.is_some()
    }
}

/// By session.
pub fn all_settings(kernel: &Kernel) -> Result<Rc<BTreeMap<String, Settings>>> {
    kernel.store.get_or_default(KEY)
}

pub fn settings(kernel: &Kernel, session: &str) -> Result<Settings> {
    Ok(all_settings(kernel)?.get(session).copied().unwrap_or_default())
}

pub fn configure(kernel: &mut Kernel, session: &str, change: impl FnOnce(&mut Settings)) -> Result<()> {
    announce(kernel, session);
    kernel.store.upsert(KEY, |all: &mut BTreeMap<String, Settings>| change(all.entry(session.into()).or_default()))
}

pub fn announce(kernel: &mut Kernel, session: &str) {
    kernel.announce(serde_json::json!({"type": "tree", "session": session}));
}

/// The limits of a tree that is on.
pub fn limits(kernel: &Kernel, session: &str) -> Result<Limits> {
    match settings(kernel, session)? {
        settings if settings.is_on() => Ok(settings.limits),
        _ => refuse!(Conflict, "the bot tree is off in this session; the user can turn it on with `pbot tree on`"),
    }
}

pub fn is_same_name(a: &str, b: &str) -> bool {
    let letters =
        |name: &str| name.chars().filter(|c| !c.is_whitespace()).flat_map(char::to_lowercase).collect::<String>();
    letters(a) == letters(b)
}

pub fn child_named(kernel: &Kernel, parent: &Bot, name: &str) -> Result<Option<Rc<Bot>>> {
    Ok(bot::children(kernel, parent)?.into_iter().find(|child| is_same_name(&child.name, name)))
}

pub fn depth(kernel: &Kernel, id: &str) -> Result<u32> {
    Ok(bot::lineage(kernel, id)?.len() as u32)
}

/// A leaf's is 1.
pub fn height(kernel: &Kernel, bot: &Bot) -> Result<u32> {
    bot::children(kernel, bot)?.iter().try_fold(1, |most, child| Ok(most.max(1 + height(kernel, child)?)))
}

pub fn profile(kernel: &Kernel, bot: &Bot) -> Result<Profile> {
    let (log, mut tools) = (record::log(&bot.id), String::new());
    let end = log.len(&kernel.store)?;
    for seq in end.saturating_sub(RECENT_RECORDS)..end {
        // The engine's own tools, such as `write` and `edit`, say nothing of a bot's field.
        if let Event::ToolCall { name, .. } = &log.get(&kernel.store, seq)?.event
            && name.starts_with("mcp__")
        {
            tools.extend([name, " "]);
        }
    }
    Ok(Profile::new(&bot.name, &bot.role, &bot.prompt, &tools))
}

/// The rule that a move would break.
#[derive(Clone, Copy, PartialEq)]
pub enum Obstacle {
    NotInTree,
    OwnBranch,
    Name,
    Depth,
    /// Given only when no other rule stands in the way.
    Full,
}

pub fn obstacle(kernel: &Kernel, bot: &Bot, parent_id: &str) -> Result<Option<Obstacle>> {
    let (limits, line) = (settings(kernel, &bot.session)?.limits, bot::lineage(kernel, parent_id)?);
    let parent = bot::get(kernel, parent_id)?;
    Ok(if !parent.is_in_tree() {
        Some(Obstacle::NotInTree)
    } else if line.iter().any(|above| above.id == bot.id) {
        Some(Obstacle::OwnBranch)
    } else if child_named(kernel, &parent, &bot.name)?.is_some_and(|twin| twin.id != bot.id) {
        Some(Obstacle::Name)
    } else if line.len() as u32 + height(kernel, bot)? > limits.max_depth {
        Some(Obstacle::Depth)
    } else {
        let others = parent.children.iter().filter(|child| **child != bot.id).count();
        (others as u32 >= limits.max_children).then_some(Obstacle::Full)
    })
}

/// Refuses a move that breaks a rule, and says what can be done instead.
pub fn ensure_fits(kernel: &Kernel, bot: &Bot, parent: &Bot) -> Result<()> {
    let Limits { max_depth, max_children, .. } = settings(kernel, &bot.session)?.limits;
    let (name, above) = (&bot.name, &parent.name);
    match obstacle(kernel, bot, &parent.id)? {
        None => Ok(()),
        Some(Obstacle::NotInTree) => {
            refuse!(Conflict, "{above} is not in the tree, so it can have no children; choose a parent that is")
        }
        Some(Obstacle::OwnBranch) => refuse!(Conflict, "{name} cannot go under {above}, which is in its own branch"),
        Some(Obstacle::Name) => refuse!(
            Conflict,
            "{above} already has a child named {name} (case and spaces do not count); message that one, or choose \
             another name"
        ),
        Some(Obstacle::Depth) => refuse!(
            LimitReached,
            "the tree may be {max_depth} levels deep, so {name} does not fit under {above}; do the work at this level"
        ),
        Some(Obstacle::Full) => {
            let names: Vec<_> = bot::children(kernel, parent)?.iter().map(|child| child.name.clone()).collect();
            refuse!(
                LimitReached,
                "a bot may have {max_children} children, and {above} has {}; give the work to one of them, or name one \
                 as the parent",
                names.join(", ")
            )
        }
    }
}

/// Checks nothing. Returns the place that it left.
pub fn put(kernel: &mut Kernel, id: &str, place: Place) -> Result<Place> {
    let before = bot::get(kernel, id)?;
    if let Some(parent) = before.parent() {
        bot::update(kernel, parent, |parent| parent.children.retain(|child| child != id))?;
    }
    if let Place::Under(parent) = &place {
        bot::update(kernel, parent, |parent| parent.children.push(id.into()))?;
    }
    bot::update(kernel, id, |bot| bot.place = place)?;
    Ok(before.place.clone())
}
