//! Creating, changing, moving and deleting bots, for a person and for bots alike.

use super::journal::{Cause, Journal};
use super::{BOT, organise, shape, target, view};
use crate::api::error::{Result, refuse};
use crate::api::field::{Field, Kind};
use crate::api::paging::{head, utf16_len};
use crate::api::view::Plain;
use crate::features::action::{Action, Call, Callers, Outcome, done};
use crate::features::{agent_options, toolbox};
use crate::kernel::agent::{self, Life};
use crate::kernel::bot::{self, Bot, Place};
use crate::kernel::cycle::Ending;
use crate::kernel::{Kernel, gate};
use crate::wit::agent::CycleCause;
use serde_json::json;
use std::rc::Rc;

const MAX_NAME: usize = 40;
const MAX_ROLE: usize = 1000;
const NAME_KIND: Kind = Kind::Line { max: MAX_NAME };
const NAME: Field = Field::new("name", NAME_KIND, "Short, and unlike its siblings' names");
const ROLE: Field = Field::new("role", Kind::Text { max: MAX_ROLE }, "What it is responsible for");
const ROLE_DESCRIPTION: Field = Field::new("role_description", ROLE.kind, "Its lasting responsibility, not one task");
const PROMPT: Field = Field::new("prompt", Kind::Verbatim { max: 24_000 }, "Your own instructions for it");
const PARENT: Field = Field::new("parent", Kind::REFERENCE, "By default its role decides");
const OWN_PARENT: Field = Field::new("parent", Kind::REFERENCE, "A bot in your branch; by default you");
const NEW_PARENT: Field = Field::new("parent", Kind::REFERENCE, "Its new parent");
const PROVIDER: Field = Field::new("provider", Kind::Line { max: 128 }, "Keep it on this provider");
const MODEL: Field = Field::new(
    "model",
    Kind::Line { max: 128 },
    "Keep it on this model; by default it uses that of whoever writes to it",
);
const TEAM: Field = Field::new("team", Kind::Line { max: MAX_NAME - 5 }, "The lead is named after it");
const MEMBERS: Field =
    Field::new("members", Kind::List { item: &Kind::Text { max: MAX_ROLE }, min: 2, max: 8 }, "Each as \"Name: role\"");

pub const CREATE: Action = Action::new(
    "create",
    "Make a bot.",
    &[NAME, ROLE],
    &[PARENT, PROMPT, PROVIDER, MODEL, toolbox::TOOLS_FIELD],
    create,
)
.callers(Callers::Human);
pub const EDIT: Action = Action::new("edit", "Change its name, role or prompt.", &[BOT], &[NAME, ROLE, PROMPT], edit)
    .callers(Callers::Human);
pub const MOVE: Action =
    Action::new("move", "Move it with its branch, or bring it back from the archive.", &[BOT], &[PARENT], relocate)
        .words(2)
        .callers(Callers::Human);
pub const DELETE: Action =
    Action::new("delete", "Stop it and remove it. Its children move up, and its records stay.", &[BOT], &[], delete)
        .callers(Callers::Human);
pub const CREATE_CHILD: Action =
    Action::new("", "", &[NAME, ROLE_DESCRIPTION], &[OWN_PARENT], create_child).callers(Callers::Bots);
pub const CREATE_TEAM: Action =
    Action::new("", "", &[TEAM, MEMBERS], &[OWN_PARENT], create_team).callers(Callers::Bots);
pub const MOVE_BOT: Action = Action::new("", "", &[BOT, NEW_PARENT], &[], relocate);

fn clean_name(kernel: &Kernel, session: &str, name: &str) -> Result<String> {
    let name = name.split_whitespace().collect::<Vec<_>>().join(" ");
    let root = bot::get(kernel, &bot::root_id(session))?;
    if name.is_empty() || utf16_len(&name) > MAX_NAME || name.contains(char::is_control) {
        refuse!(InvalidInput, "a bot's name must be one line of 1-{MAX_NAME} characters");
    }
    if shape::is_same_name(&name, &root.name) || shape::is_same_name(&name, "coordinator") {
        refuse!(Conflict, "{name} is the root's name; choose another");
    }
    Ok(name)
}

fn make(kernel: &mut Kernel, call: &Call, name: &str, role: &str) -> Result<Rc<Bot>> {
    shape::limits(kernel, call.session())?;
    let (name, config) = (clean_name(kernel, call.session(), name)?, agent_options::configure(kernel, call, false)?);
    // Read-only binds a request, and a bot outlives that.
    bot::create(kernel, call.session(), &name, role.trim(), agent::Config { read_only: false, ..config })
}

/// Puts a bot under `parent`, or where its role says. `from` is absent for a new one.
fn settle(kernel: &mut Kernel, bot: &Bot, parent: Option<&Bot>, from: Option<Place>) -> Result<Vec<String>> {
    let (mut own, mut others) = (Journal::default(), Journal::default());
    match parent {
        Some(parent) => {
            shape::ensure_fits(kernel, bot, parent)?;
            shape::put(kernel, &bot.id, Place::Under(parent.id.clone()))?;
        }
        None => {
            shape::put(kernel, &bot.id, Place::Outside)?;
            organise::place(kernel, &mut others, bot)?;
        }
    }
    own.note(kernel, if from.is_some() { "Moved" } else { "Created" }, &bot.id, from)?;
    if !others.steps.is_empty() {
        others.note(kernel, "Placed", &bot.id, Some(Place::Outside))?;
    }
    Ok([own.close(kernel, &bot.session, Cause::Request)?, others.close(kernel, &bot.session, Cause::FullLevel)?]
        .concat())
}

fn named_parent(kernel: &Kernel, call: &Call) -> Result<Option<Rc<Bot>>> {
    call.args.maybe_text(&PARENT).map(|wanted| bot::find(kernel, call.session(), PARENT.name, wanted)).transpose()
}

fn changed(kernel: &Kernel, id: &str, changes: Vec<String>) -> Result<Outcome> {
    let json = json!({"bot": view::card(kernel, bot::get(kernel, id)?.as_ref())?, "changes": changes});
    done(Plain { json, text: changes.join("\n") })
}

fn create(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let (args, parent) = (&call.args, named_parent(kernel, call)?);
    let id = &make(kernel, call, args.text(&NAME), args.text(&ROLE))?.id;
    let is_pinned = args.says_something(&MODEL) || args.says_something(&PROVIDER);
    let bot = bot::update(kernel, id, |bot| (bot.prompt, bot.is_pinned) = (args.text(&PROMPT).into(), is_pinned))?;
    let changes = settle(kernel, &bot, parent.as_deref(), None)?;
    changed(kernel, id, changes)
}

/// The calling bot, and the bot in its branch that the call names as parent.
fn own_parent(kernel: &Kernel, call: &Call) -> Result<(Rc<Bot>, Rc<Bot>)> {
    let me = call.bot(kernel)?;
    let Some(wanted) = call.args.maybe_text(&OWN_PARENT) else { return Ok((me.clone(), me)) };
    let parent = crate::api::lookup::pick(OWN_PARENT.name, "bot in your branch", wanted, bot::branch(kernel, &me.id)?)?;
    Ok((me, parent))
}

fn create_child(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let (me, parent) = own_parent(kernel, call)?;
    let (name, role) = (call.args.text(&NAME), call.args.text(&ROLE_DESCRIPTION));
    let is_twin = super::roles::twin_test(name, role);
    if shape::child_named(kernel, &parent, name)?.is_none()
        && let Some(twin) = bot::branch(kernel, &me.id)?.into_iter().skip(1).find(|bot| is_twin(&bot.name, &bot.role))
    {
        let note = format!("Nothing was created: {} already has this role. Use it.", bot::path(kernel, &twin.id)?);
        return done(Plain { json: json!({"reused": view::brief(&twin), "note": note}), text: note });
    }
    let bot = make(kernel, call, name, role)?;
    let text = settle(kernel, &bot, Some(&parent), None)?.join("\n");
    done(Plain { json: json!({"created": view::brief(&bot)}), text })
}

fn create_team(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let (team, (_, parent)) = (call.args.text(&TEAM).trim(), own_parent(kernel, call)?);
    let lead = make(kernel, call, &format!("{team} Lead"), &format!("Leads the {team} bots"))?;
    let (mut lines, mut members) = (settle(kernel, &lead, Some(&parent), None)?, vec![]);
    for member in call.args.texts(&MEMBERS) {
        let Some((name, role)) = member.split_once([':', '：']) else {
            refuse!(InvalidInput, "members: write each as \"Name: role\"; got {:?}", head(member, 64))
        };
        let bot = make(kernel, call, name, role)?;
        lines.extend(settle(kernel, &bot, Some(bot::get(kernel, &lead.id)?.as_ref()), None)?);
        members.push(view::brief(&bot));
    }
    done(Plain { json: json!({"created": view::brief(&lead), "members": members}), text: lines.join("\n") })
}

fn below_root(kernel: &Kernel, call: &Call) -> Result<Rc<Bot>> {
    match target(kernel, call)? {
        bot if bot.is_root() => refuse!(Forbidden, "{} is the root, and stays where it is", bot.name),
        bot => Ok(bot),
    }
}

fn relocate(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    shape::limits(kernel, call.session())?;
    let (bot, parent) = (below_root(kernel, call)?, named_parent(kernel, call)?);
    if parent.is_none() && bot.is_in_tree() {
        refuse!(InvalidInput, "parent is missing: {} is in the tree, so name the bot to move it under", bot.name);
    }
    let bot = bot::update(kernel, &bot.id, |bot| bot.idle_at = None)?;
    let changes = settle(kernel, &bot, parent.as_deref(), Some(bot.place.clone()))?;
    changed(kernel, &bot.id, changes)
}

fn rename(kernel: &mut Kernel, journal: &mut Journal, bot: &Bot, name: String) -> Result<()> {
    agent::update(kernel, &bot.id, |agent| agent.name.clone_from(&name))?;
    bot::update(kernel, &bot.id, |bot| bot.name = name)?;
    journal.note(kernel, &format!("Renamed {} to", bot.name), &bot.id, Some(bot.place.clone()))
}

fn edit(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let (args, bot, mut journal) = (&call.args, target(kernel, call)?, Journal::default());
    if let Some(name) = args.maybe_text(&NAME).filter(|name| *name != bot.name) {
        let name = clean_name(kernel, call.session(), below_root(kernel, call).map(|_| name)?)?;
        let parent = bot.parent().map(|parent| bot::get(kernel, parent)).transpose()?;
        if let Some(parent) = parent
            && shape::child_named(kernel, &parent, &name)?.is_some_and(|twin| twin.id != bot.id)
        {
            refuse!(Conflict, "{} already has a child named {name}; choose another name", parent.name);
        }
        rename(kernel, &mut journal, &bot, name)?;
    }
    let (role, prompt) = (args.maybe_text(&ROLE).unwrap_or(&bot.role), args.maybe_text(&PROMPT).unwrap_or(&bot.prompt));
    bot::update(kernel, &bot.id, |bot| (bot.role, bot.prompt) = (role.trim().into(), prompt.into()))?;
    journal.note(kernel, "Edited", &bot.id, Some(bot.place.clone()))?;
    let changes = journal.close(kernel, call.session(), Cause::Request)?;
    changed(kernel, &bot.id, changes)
}

fn delete(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let (bot, mut own, mut others) = (below_root(kernel, call)?, Journal::default(), Journal::default());
    for agent in bot::at_work(kernel, &bot)? {
        agent::stop(kernel, &agent.id, &Ending::new(CycleCause::Stopped, "the user deleted it"), Life::Stopped)?;
    }
    for id in gate::held_ids(kernel)?.iter() {
        if gate::get(kernel, id)?.agent_id == bot.id {
            gate::withdraw(kernel, id)?;
        }
    }
    own.put(kernel, "Deleted", &bot.id, Place::Deleted)?;
    if let Some(parent) = bot.parent() {
        for child in bot::children(kernel, &bot)? {
            let heir = bot::get(kernel, parent)?;
            let (mut name, mut number) = (child.name.clone(), 1);
            while shape::child_named(kernel, &heir, &name)?.is_some() {
                number += 1;
                name = format!("{} {number}", head(&child.name, MAX_NAME - 4));
            }
            if number > 1 {
                rename(kernel, &mut own, &child, name)?;
            }
            own.move_under(kernel, &child.id, parent)?;
        }
        organise::make_room(kernel, &mut others, bot::get(kernel, parent)?.as_ref())?;
    }
    let changes =
        [own.close(kernel, &bot.session, Cause::Request)?, others.close(kernel, &bot.session, Cause::FullLevel)?];
    changed(kernel, &bot.id, changes.concat())
}
