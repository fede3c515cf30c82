//! The tree as people and bots are shown it.

use super::journal::{self, Entry};
use super::{messages, shape, tidy};
use crate::api::dates::{self, Clock};
use crate::api::error::Result;
use crate::api::field::{Field, Kind};
use crate::api::lookup::short_id;
use crate::api::paging::preview;
use crate::api::view::{Plain, count, word};
use crate::features::action::{Access, Action, Call, Callers, Outcome, done};
use crate::kernel::bot::{self, Bot, Place};
use crate::kernel::{Kernel, agent, cycle, run, specialist};
use crate::wit::agent::CycleState;
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::rc::Rc;

const STALLED_AFTER_MS: u64 = 12 * 60 * 1000;
const MAX_FOUND: usize = 50;
const ARCHIVED: Field = Field::new("archived", Kind::Flag, "Include archived bots");
const LIMIT: Field = Field::new("limit", Kind::int(1, 1000, 20), "How many changes, from the newest");
const QUERY: Field = Field::new("query", Kind::Line { max: 256 }, "Words in a name or role");

pub const SHOW: Action = Action::new("show", "Draw the tree, with what each bot is doing.", &[], &[ARCHIVED], show)
    .access(Access::Read)
    .callers(Callers::Human);
pub const LOG: Action = Action::new("log", "List the changes to the tree.", &[], &[LIMIT], log).access(Access::Read);
pub const LIST_CHILDREN: Action =
    Action::new("", "", &[], &[], list_children).access(Access::Read).callers(Callers::Bots);
pub const FIND_BOTS: Action = Action::new("", "", &[], &[QUERY], find_bots).access(Access::Read).callers(Callers::Bots);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Card {
    bot_id: String,
    /// Absent for a root that has not spoken, or whose loop is a host's own.
    agent_id: Option<String>,
    name: String,
    role: String,
    prompt: String,
    parent_id: Option<String>,
    children: Vec<String>,
    /// `working`, `waiting`, `failed` or `idle`.
    state: &'static str,
    activity: String,
    since: Option<u64>,
    /// Of `outside`, `archived`, `deleted`, `unused` and `shared`.
    tags: Vec<&'static str>,
    model: Option<String>,
}

pub fn brief(bot: &Bot) -> Value {
    json!({"id": bot.id, "name": bot.name, "role": bot.role})
}

/// The root has no errand of its own to say so.
fn awaits_bots(kernel: &Kernel, session: &str) -> Result<bool> {
    Ok(run::open(kernel)?.iter().any(|run| run.session == session && messages::is_from_root(run)))
}

pub fn card(kernel: &Kernel, bot: &Bot) -> Result<Card> {
    let agent = bot::own_agent(kernel, bot)?;
    let view = agent.as_ref().map(|agent| specialist::view(kernel, agent)).transpose()?;
    let last = agent.as_ref().map(|agent| cycle::latest(kernel, agent)).transpose()?.flatten();
    let (state, activity) = match (&agent, &view, &last) {
        (Some(agent), Some(view), _) if agent.has_work() => ("working", view.activity.clone()),
        (Some(agent), Some(view), _) if !agent.errands.is_empty() => ("waiting", view.activity.clone()),
        _ if bot.is_root() && awaits_bots(kernel, &bot.session)? => ("waiting", "waiting for its bots".into()),
        (_, _, Some(last)) if last.state() == CycleState::Failed => ("failed", last.error().unwrap_or_default().into()),
        _ => ("idle", String::new()),
    };
    let tags = [
        ("outside", bot.place == Place::Outside),
        ("archived", bot.place == Place::Archived),
        ("deleted", bot.place == Place::Deleted),
        ("unused", bot.is_active() && agent.as_ref().and_then(|agent| tidy::idle_since(bot, agent)).is_some()),
        ("shared", bot.is_shared),
    ];
    Ok(Card {
        bot_id: bot.id.clone(),
        agent_id: agent.map(|agent| agent.id.clone()),
        name: bot.name.clone(),
        role: bot.role.clone(),
        prompt: bot.prompt.clone(),
        parent_id: bot.parent().map(String::from),
        children: bot.children.clone(),
        state,
        activity,
        since: view.as_ref().map(|view| view.since),
        tags: tags.into_iter().filter(|(_, applies)| *applies).map(|(tag, _)| tag).collect(),
        model: view.filter(|_| bot.is_pinned).map(|view| view.route()),
    })
}

impl Card {
    fn line(&self) -> String {
        let mut line = self.name.clone();
        line.extend(self.parent_id.iter().map(|_| format!(" ({})", short_id(&self.bot_id))));
        line.extend((!self.role.is_empty()).then(|| format!(": {}", preview(&self.role, 60))));
        line.extend(self.tags.iter().map(|tag| format!("  [{tag}]")));
        line.extend((self.state != "idle").then(|| format!("  [{}: {}]", self.state, preview(&self.activity, 80))));
        line
    }

    fn draw(&self, cards: &HashMap<&str, &Card>, indent: &str, lines: &mut Vec<String>) {
        for (index, child) in self.children.iter().filter_map(|id| cards.get(id.as_str())).enumerate() {
            let (twig, below) =
                if index + 1 == self.children.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            lines.push(format!("{indent}{twig}{}", child.line()));
            child.draw(cards, &format!("{indent}{below}"), lines);
        }
    }
}

fn entry_json(entry: &Entry) -> Value {
    let changes: Vec<_> = entry.steps.iter().map(|step| &step.text).collect();
    json!({"time": entry.time, "cause": entry.cause, "changes": changes})
}

pub fn show(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let settings = shape::settings(kernel, call.session())?;
    let (archived, mut bots): (Vec<_>, Vec<_>) =
        bot::all(kernel, call.session())?.into_iter().partition(|bot| bot.place == Place::Archived);
    let hidden = if call.args.flag(&ARCHIVED) { 0 } else { archived.len() };
    bots.extend(archived.into_iter().skip(hidden));
    let cards = bots.iter().map(|bot| card(kernel, bot)).collect::<Result<Vec<_>>>()?;
    let by_id = cards.iter().map(|card| (card.bot_id.as_str(), card)).collect();
    let mut lines = vec![];
    for top in cards.iter().filter(|card| card.parent_id.is_none()) {
        lines.push(top.line());
        top.draw(&by_id, "", &mut lines);
    }
    let last = journal::undoable(kernel, call.session())?;
    lines.extend((hidden > 0).then(|| format!("\n{} archived; --archived lists them.", count(hidden as u64, "bot"))));
    lines.extend(last.iter().map(|entry| {
        let steps: String = entry.steps.iter().take(10).map(|step| format!("\n  {}", step.text)).collect();
        format!(
            "\nThe last reorganisation ({}; `pbot tree undo` takes it back):{steps}",
            count(entry.steps.len() as u64, "change")
        )
    }));
    lines.extend((!settings.is_on()).then(|| "\nThe tree is off; `pbot tree on` turns it on.".into()));
    let json = json!({
        "on": settings.is_on(), "limits": settings.limits, "bots": cards, "hiddenArchived": hidden,
        "lastReorganisation": last.as_deref().map(entry_json),
    });
    done(Plain { json, text: lines.join("\n") })
}

/// For `status`.
pub fn glance(kernel: &Kernel, session: &str) -> Result<Plain> {
    let (is_on, root) = (shape::settings(kernel, session)?.is_on(), bot::get(kernel, &bot::root_id(session))?);
    let bots = bot::all(kernel, session)?.iter().filter(|bot| bot.is_active() && !bot.is_root()).count();
    let at_work = bot::at_work(kernel, &root)?.len();
    let mut text = if is_on { "on" } else { "off" }.to_owned();
    text.extend((bots + at_work > 0).then(|| format!("; {}, {at_work} at work", count(bots as u64, "bot"))));
    Ok(Plain { json: json!({"on": is_on, "bots": bots, "atWork": at_work}), text })
}

fn log(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let (log, clock) = (journal::log(call.session()), Clock::of(&call.args));
    let newest = (0..log.len(&kernel.store)?).rev().take(call.args.int(&LIMIT) as usize);
    let entries = newest.map(|index| log.get(&kernel.store, index)).collect::<Result<Vec<_>>>()?;
    let block = |entry: &Rc<Entry>| {
        let heading = format!("{}  {}", clock.show(&dates::iso(entry.time as i64)), word(entry.cause));
        entry.steps.iter().fold(heading, |text, step| text + "\n  " + &step.text)
    };
    let text = if entries.is_empty() {
        "No changes.".into()
    } else {
        entries.iter().map(block).collect::<Vec<_>>().join("\n")
    };
    done(Plain { json: json!({"entries": entries.iter().map(|entry| entry_json(entry)).collect::<Vec<_>>()}), text })
}

fn list_children(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let (me, limits) = (call.bot(kernel)?, shape::limits(kernel, call.session())?);
    let mut children = vec![];
    for bot in bot::children(kernel, &me)? {
        let (agent, mut child) = (agent::get(kernel, &bot.id)?, brief(&bot));
        child["load"] = u32::from(agent.work.is_some()).into();
        if let Some(open_for) = agent.running_cycle().map(|cycle| kernel.now.saturating_sub(cycle.started_at)) {
            (child["openForMs"], child["stalled"]) = (open_for.into(), (open_for >= STALLED_AFTER_MS).into());
        }
        children.push(child);
    }
    let json = json!({"children": children, "depth": shape::depth(kernel, &me.id)?, "limits": limits});
    done(Plain { text: format!("{json:#}"), json })
}

fn find_bots(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    shape::limits(kernel, call.session())?;
    let (me, query) = (call.bot(kernel)?, call.args.text(&QUERY).to_lowercase());
    let mut found = bot::branch(kernel, &me.id)?.split_off(1);
    found.retain(|bot| {
        let text = format!("{} {}", bot.name, bot.role).to_lowercase();
        query.split_whitespace().all(|word| text.contains(word))
    });
    let describe =
        |bot: &Rc<Bot>| Ok(json!({"id": bot.id, "path": bot::path(kernel, &bot.id)?, "role": preview(&bot.role, 200)}));
    let bots = found.iter().take(MAX_FOUND).map(describe).collect::<Result<Vec<_>>>()?;
    let json = json!({"bots": bots, "total": found.len()});
    done(Plain { text: format!("{json:#}"), json })
}
