//! The log of every change to the tree, and undoing the last reorganisation.

use super::shape::{self, Obstacle};
use crate::api::dates::DAY_MS;
use crate::api::error::{Result, refuse};
use crate::kernel::Kernel;
use crate::kernel::bot::{self, Place};
use crate::kernel::log::Log;
use serde::{Deserialize, Serialize};
use std::rc::Rc;

const SPARED_AFTER_UNDO_MS: u64 = 14 * DAY_MS;

/// One change to the tree, made of steps.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub time: u64,
    pub cause: Cause,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Cause {
    /// A person or a bot asked for just this.
    Request,
    Undo,
    /// These two are the tree's own doing, and can be undone.
    FullLevel,
    Tidy,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    pub bot: String,
    /// Absent for a bot that this step made.
    pub from: Option<Place>,
    pub to: Place,
    pub text: String,
}

pub fn log(session: &str) -> Log<Entry> {
    Log::new("tree-log", session)
}

fn undoable_key(session: &str) -> String {
    format!("tree-undo/{session}")
}

/// The last reorganisation, unless it has been undone.
pub fn undoable(kernel: &Kernel, session: &str) -> Result<Option<Rc<Entry>>> {
    kernel.store.get::<u32>(&undoable_key(session))?.map(|index| log(session).get(&kernel.store, *index)).transpose()
}

/// Changes to the tree, which are logged as one entry.
#[derive(Default)]
pub struct Journal {
    pub steps: Vec<Step>,
}

impl Journal {
    /// Checks nothing. `verb` is as in "Archived".
    pub fn put(&mut self, kernel: &mut Kernel, verb: &str, id: &str, to: Place) -> Result<()> {
        let from = shape::put(kernel, id, to)?;
        self.note(kernel, verb, id, Some(from))
    }

    pub fn move_under(&mut self, kernel: &mut Kernel, id: &str, parent: &str) -> Result<()> {
        self.put(kernel, "Moved", id, Place::Under(parent.into()))
    }

    /// Logs that a bot has come to where it is now.
    pub fn note(&mut self, kernel: &Kernel, verb: &str, id: &str, from: Option<Place>) -> Result<()> {
        let bot = bot::get(kernel, id)?;
        let place = match &bot.place {
            place if from.as_ref() == Some(place) => String::new(),
            Place::Under(parent) => format!(" under {}", bot::get(kernel, parent)?.name),
            Place::Outside => " outside the tree".into(),
            _ => String::new(),
        };
        self.steps.push(Step {
            bot: id.into(),
            from,
            to: bot.place.clone(),
            text: format!("{verb} {}{place}", bot.name),
        });
        Ok(())
    }

    /// Returns the steps in words.
    pub fn close(self, kernel: &mut Kernel, session: &str, cause: Cause) -> Result<Vec<String>> {
        let texts: Vec<_> = self.steps.iter().map(|step| step.text.clone()).collect();
        if !texts.is_empty() {
            let index = log(session).append(&mut kernel.store, Entry { time: kernel.now, cause, steps: self.steps })?;
            if matches!(cause, Cause::FullLevel | Cause::Tidy) {
                kernel.store.put(undoable_key(session), index);
            }
            shape::announce(kernel, session);
        }
        Ok(texts)
    }
}

/// Steps, in the words in which they were logged.
#[derive(Default, Serialize)]
pub struct Undone {
    pub restored: Vec<String>,
    pub kept: Vec<String>,
}

pub fn undo(kernel: &mut Kernel, session: &str) -> Result<Undone> {
    let Some(entry) = undoable(kernel, session)? else {
        refuse!(NotFound, "there is no reorganisation to undo; only the last can be, and only once")
    };
    kernel.store.delete(undoable_key(session));
    let (mut journal, mut undone) = (Journal::default(), Undone::default());
    let new_leads: Vec<_> =
        entry.steps.iter().filter(|step| step.from.is_none()).map(|step| step.bot.as_str()).collect();
    for step in entry.steps.iter().rev() {
        let is_restored = revert(kernel, &mut journal, step, &new_leads)?;
        if is_restored { &mut undone.restored } else { &mut undone.kept }.push(step.text.clone());
    }
    journal.close(kernel, session, Cause::Undo).map(|_| undone)
}

/// Says whether the step could be taken back.
fn revert(kernel: &mut Kernel, journal: &mut Journal, step: &Step, new_leads: &[&str]) -> Result<bool> {
    let bot = bot::get(kernel, &step.bot)?;
    let back = step.from.clone().unwrap_or(Place::Archived);
    if step.from.is_none() && bot.place == back {
        return Ok(true);
    }
    // A new lead that this leaves empty gives up its own place.
    let emptied =
        bot.parent().filter(|lead| new_leads.contains(lead)).map(|lead| bot::get(kernel, lead)).transpose()?;
    let emptied = emptied.filter(|lead| lead.children.len() == 1 && lead.place == back && !lead.is_shared);
    let may_go = match &back {
        _ if bot.place != step.to => false,
        _ if bot.place == back => true,
        Place::Under(parent) => match shape::obstacle(kernel, &bot, parent)? {
            Some(Obstacle::Full) => emptied.is_some(),
            obstacle => obstacle.is_none(),
        },
        _ => bot.children.is_empty() && !(bot.is_shared && back == Place::Archived),
    };
    if may_go {
        journal.put(kernel, if step.from.is_some() { "Restored" } else { "Archived" }, &bot.id, back)?;
        let spared_until = kernel.now + SPARED_AFTER_UNDO_MS;
        bot::update(kernel, &bot.id, |bot| (bot.idle_at, bot.spared_until) = (None, spared_until))?;
        emptied.map_or(Ok(()), |lead| journal.put(kernel, "Archived", &lead.id, Place::Archived))?;
    }
    Ok(may_go)
}
