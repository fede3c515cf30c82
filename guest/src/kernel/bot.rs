//! Bots: long-lived identities with a place in their session's tree, whose root is the coordinator.
//! A bot's id is that of the agent which holds its conversation with the owner.

use super::agent::{self, Config, Kind};
use super::log::Log;
use super::mandate::Confinement;
use super::{Kernel, errand};
use crate::api::error::{Result, refuse};
use crate::api::lookup::{Named, pick};
use crate::wit::types::Route;
use serde::{Deserialize, Serialize};
use std::rc::Rc;

const ROOT_NAME: &str = "Chief";
const ROOT_PREFIX: &str = "chief:";

#[derive(Clone, Serialize, Deserialize)]
pub struct Bot {
    pub id: String,
    pub session: String,
    pub name: String,
    pub role: String,
    /// The user's own instructions, which nothing else ever changes.
    pub prompt: String,
    pub created_at: u64,
    pub place: Place,
    pub children: Vec<String>,
    /// It keeps its own model, rather than taking that of whoever writes to it.
    pub is_pinned: bool,
    /// A friend or a room can reach it.
    pub is_shared: bool,
    /// In an outside chat, it may know of its children and pass work to them.
    #[serde(default)]
    pub lends_children: bool,
    /// When a tidy found it unused. Work since then voids the mark.
    pub idle_at: Option<u64>,
    /// No tidy touches it before this time.
    pub spared_until: u64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Place {
    Root,
    Under(String),
    /// No related bot had room for it.
    Outside,
    Archived,
    Deleted,
}

impl Named for Bot {
    fn id(&self) -> &str {
        &self.id
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn is_current(&self) -> bool {
        self.is_active()
    }
}

impl Bot {
    pub fn new(id: String, session: &str, name: &str, role: &str, created_at: u64) -> Self {
        Self {
            id,
            session: session.into(),
            name: name.into(),
            role: role.into(),
            prompt: String::new(),
            created_at,
            place: Place::Outside,
            children: vec![],
            is_pinned: false,
            is_shared: false,
            lends_children: false,
            idle_at: None,
            spared_until: 0,
        }
    }

    pub fn is_root(&self) -> bool {
        self.place == Place::Root
    }

    pub fn is_in_tree(&self) -> bool {
        matches!(self.place, Place::Root | Place::Under(_))
    }

    pub fn is_active(&self) -> bool {
        !matches!(self.place, Place::Archived | Place::Deleted)
    }

    pub fn parent(&self) -> Option<&str> {
        if let Place::Under(parent) = &self.place { Some(parent) } else { None }
    }

    pub fn ensure_active(&self) -> Result<()> {
        match self.place {
            Place::Archived => refuse!(Conflict, "{} is archived; the user can restore it with `tree move`", self.name),
            Place::Deleted => refuse!(Conflict, "{} was deleted", self.name),
            _ => Ok(()),
        }
    }
}

fn key(id: &str) -> String {
    format!("bot/{id}")
}

fn roster(session: &str) -> Log<String> {
    Log::new("bots", session)
}

pub fn root_id(session: &str) -> String {
    format!("{ROOT_PREFIX}{session}")
}

/// Every session has a root, which is stored once something changes it.
pub fn get(kernel: &Kernel, id: &str) -> Result<Rc<Bot>> {
    let Some(session) = id.strip_prefix(ROOT_PREFIX) else { return kernel.store.require(&key(id)) };
    let root = || Rc::new(Bot { place: Place::Root, ..Bot::new(id.into(), session, ROOT_NAME, "", 0) });
    Ok(kernel.store.get(&key(id))?.unwrap_or_else(root))
}

pub fn update(kernel: &mut Kernel, id: &str, change: impl FnOnce(&mut Bot)) -> Result<Rc<Bot>> {
    let mut bot = Rc::unwrap_or_clone(get(kernel, id)?);
    change(&mut bot);
    Ok(kernel.store.put(key(id), bot))
}

/// Makes a bot that is outside the tree.
pub fn create(kernel: &mut Kernel, session: &str, name: &str, role: &str, config: Config) -> Result<Rc<Bot>> {
    const MAX_BOTS: u32 = 10_000;
    if roster(session).len(&kernel.store)? >= MAX_BOTS {
        refuse!(LimitReached, "a session may make {MAX_BOTS} bots in all; reuse one, or use another session");
    }
    let id = agent::create(kernel, session, Some(name), Config { kind: Kind::Bot, ..config }, None)?.id.clone();
    roster(session).append(&mut kernel.store, id.clone())?;
    Ok(kernel.store.put(key(&id), Bot::new(id.clone(), session, name, role, kernel.now)))
}

/// The root, then the others that are not deleted, oldest first.
pub fn all(kernel: &Kernel, session: &str) -> Result<Vec<Rc<Bot>>> {
    let ids = [Rc::new(root_id(session))].into_iter().chain(roster(session).all(&kernel.store)?);
    let mut bots = ids.map(|id| get(kernel, &id)).collect::<Result<Vec<_>>>()?;
    bots.retain(|bot| bot.place != Place::Deleted);
    Ok(bots)
}

/// By id, name or id prefix. `field` names the input in errors.
pub fn find(kernel: &Kernel, session: &str, field: &str, wanted: &str) -> Result<Rc<Bot>> {
    let wanted = wanted.trim();
    match kernel.store.get::<Bot>(&key(wanted))? {
        Some(bot) if bot.session == session && bot.place != Place::Deleted => Ok(bot),
        _ if wanted.eq_ignore_ascii_case("coordinator") => get(kernel, &root_id(session)),
        _ => pick(field, "bot", wanted, all(kernel, session)?),
    }
}

pub fn children(kernel: &Kernel, bot: &Bot) -> Result<Vec<Rc<Bot>>> {
    bot.children.iter().map(|id| get(kernel, id)).collect()
}

/// From the root down to the bot itself.
pub fn lineage(kernel: &Kernel, id: &str) -> Result<Vec<Rc<Bot>>> {
    let mut line = vec![get(kernel, id)?];
    while let Some(parent) = line[0].parent().filter(|parent| line.iter().all(|bot| bot.id != *parent)) {
        line.insert(0, get(kernel, parent)?);
    }
    Ok(line)
}

/// As in `Chief → Work → Dev`.
pub fn path(kernel: &Kernel, id: &str) -> Result<String> {
    Ok(lineage(kernel, id)?.iter().map(|bot| bot.name.as_str()).collect::<Vec<_>>().join(" → "))
}

/// The bot and all beneath it, parents first.
pub fn branch(kernel: &Kernel, id: &str) -> Result<Vec<Rc<Bot>>> {
    let (mut bots, mut next) = (vec![get(kernel, id)?], 0);
    while let Some(bot) = bots.get(next).cloned() {
        bots.extend(children(kernel, &bot)?);
        next += 1;
    }
    Ok(bots)
}

/// The one that talks with the owner. A root has none until it is written to, or if its loop is a host's own.
pub fn own_agent(kernel: &Kernel, bot: &Bot) -> Result<Option<Rc<agent::Agent>>> {
    if bot.is_root() { agent::main(kernel, &bot.session) } else { agent::get(kernel, &bot.id).map(Some) }
}

/// The bot that an agent is, or stands in for in its running cycle.
pub fn of_agent(kernel: &Kernel, agent: &agent::Agent) -> Result<Option<Rc<Bot>>> {
    let confined = agent.running_cycle().and_then(|cycle| cycle.authority.confined.as_ref());
    let id = match agent.config.kind {
        Kind::Main => Some(root_id(&agent.session)),
        Kind::Bot => Some(agent.id.clone()),
        Kind::Envoy => confined.and_then(|confined| confined.through.last().cloned()),
        Kind::Specialist | Kind::Worker => None,
    };
    id.map(|id| get(kernel, &id)).transpose()
}

/// The agents that have errands for a bot: its own, and its envoys. The root answers for every bot.
pub fn at_work(kernel: &Kernel, bot: &Bot) -> Result<Vec<Rc<agent::Agent>>> {
    let mut working = vec![];
    for agent in agent::live(kernel)?.into_iter().filter(|agent| agent.session == bot.session) {
        let Some(errand) = agent.errands.first().map(|id| errand::get(kernel, id)).transpose()? else { continue };
        let stands_for = errand.authority.confined.as_ref().and_then(|confined| confined.through.last());
        if bot.is_root() || *stands_for.unwrap_or(&agent.id) == bot.id {
            working.push(agent);
        }
    }
    Ok(working)
}

/// The agent that is to take an errand for `bot`: its own, or its envoy to an outside chat. Unless
/// the bot is pinned or at work, that agent takes `route` as its model.
pub fn agent_for(kernel: &mut Kernel, bot: &Bot, confined: Option<&Confinement>, route: &Route) -> Result<String> {
    bot.ensure_active()?;
    let own = (!bot.is_root()).then(|| agent::get(kernel, &bot.id)).transpose()?;
    let route = own.as_ref().filter(|_| bot.is_pinned).map_or(route, |own| &own.config.route).clone();
    let envoy_key = confined.map(|confined| format!("envoy/{}/{}", confined.chat, bot.id));
    let known = match &envoy_key {
        Some(key) => kernel.store.get::<String>(key)?.map(|id| agent::get(kernel, &id)).transpose()?,
        None => own,
    };
    if let Some(agent) = known.as_ref().filter(|agent| agent.is_live() || agent.config.route == route) {
        return Ok(agent.id.clone());
    }
    let scripted = kernel.host.model_describe(&route, None)?.scripted;
    if let Some(known) = known {
        let config = Config { route, scripted, thinking: None, ..(*known.config).clone() };
        return agent::update(kernel, &known.id, |agent| agent.config = Rc::new(config)).map(|()| known.id.clone());
    }
    let Some(key) = envoy_key else { refuse!(InvalidInput, "{} is the coordinator: use `ask` or the chat", bot.name) };
    let config = Config { no_skills: true, ..Config::new(kernel, Kind::Envoy, route, scripted) };
    let id = agent::create(kernel, &bot.session, Some(&format!("{} (outside)", bot.name)), config, None)?.id.clone();
    kernel.store.put(key, id.clone());
    Ok(id)
}
