//! Messages between bots: who may write to whom, and how answers travel back up.

use super::{BOT, shape, target};
use crate::api::error::{Result, refuse};
use crate::api::field::{Field, Kind};
use crate::api::view::{Plain, count, word};
use crate::features::action::{Access, Action, Call, Callers, Outcome, TIMEOUT, done};
use crate::kernel::agent::{self, Input, Life};
use crate::kernel::attachment::Attachment;
use crate::kernel::bot::{self, Bot};
use crate::kernel::errand::{self, Errand};
use crate::kernel::fact::Fact;
use crate::kernel::mandate::{self, Authority, Confinement, Party};
use crate::kernel::notice::{self, Notice, NoticeKind};
use crate::kernel::record::{Piece, Source};
use crate::kernel::run::{self, Subject};
use crate::kernel::text::Text;
use crate::kernel::tokens::{WEIGHT_PER_TOKEN, shorten};
use crate::kernel::{Kernel, trace};
use crate::wit::agent::{CycleState, Delivery};
use crate::wit::types::{Role, Route};
use serde_json::{Value, json};
use std::rc::Rc;

const MESSAGE: Field = Field::new("message", Kind::MESSAGE, "Complete in itself: the bot sees nothing else");
const TEXT: Field = Field::new("text", Kind::MESSAGE, "What to say. If the bot is at work, this steers it");
const FILES: Field = Field::new("files", Kind::FILES, "Text files or images to attach");
const REQUEST_ID: Field = Field::new("requestId", Kind::REFERENCE, "As it was returned when the message was sent");

pub const MESSAGE_BOT: Action = Action::new("", "", &[BOT, MESSAGE], &[], message_bot).callers(Callers::Bots);
pub const SEND: Action =
    Action::new("send", "Write to a bot yourself, and return at once.", &[BOT, TEXT], &[FILES], send)
        .callers(Callers::Human);
pub const WAIT: Action =
    Action::new("wait", "Wait for the answer to a message.", &[REQUEST_ID], &[TIMEOUT], wait).access(Access::Wait);
pub const STOP: Action = Action::new("stop", "Stop a bot's work, and all the work beneath it.", &[BOT], &[], stop);

fn route(call: &Call) -> Result<Route> {
    let Some(route) = &call.origin.caller.model else { refuse!(NoModel, "no model is configured") };
    Ok(route.clone())
}

fn send(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let (bot, root) = (target(kernel, call)?, kernel.options.workspace_root.clone());
    let agent_id = bot::agent_for(kernel, &bot, None, &route(call)?)?;
    let pieces = Attachment::message(kernel, call.args.text(&TEXT), &root, &call.args.texts(&FILES))?;
    let authority = call.authority(kernel, 0)?;
    let input = Input::new(kernel, Source::User, Delivery::Steer, pieces, authority);
    let steered = agent::get(kernel, &agent_id)?.running_cycle().and_then(|cycle| cycle.step.clone());
    let id = steered.map_or(input.request_id.clone(), |step| step.run);
    agent::enqueue(kernel, &agent_id, input)?;
    let text = format!("Queued for {}. `pbot tree wait {id}` gives the answer.", bot.name);
    done(Plain { json: json!({"status": "queued", "botId": bot.id, "requestId": id}), text })
}

/// The bot that `me` means, if the send policy lets `me` write to it.
fn recipient(kernel: &Kernel, me: &Bot, wanted: &str, is_confined: bool) -> Result<Rc<Bot>> {
    let above = me.parent().map(String::from).or((!me.is_root()).then(|| bot::root_id(&me.session)));
    let mut near = bot::children(kernel, me)?;
    near.extend(above.filter(|_| !is_confined).map(|id| bot::get(kernel, &id)).transpose()?);
    if let Some(bot) = near.iter().find(|bot| bot.id == wanted || shape::is_same_name(&bot.name, wanted)) {
        return Ok(bot.clone());
    }
    let names = near.iter().map(|bot| bot.name.as_str()).collect::<Vec<_>>().join(", ");
    let reach = if near.is_empty() { "nobody, so do the work yourself".into() } else { names };
    if is_confined {
        refuse!(Forbidden, "in this chat you may message only your direct children: {reach}");
    }
    let bot = bot::find(kernel, &me.session, BOT.name, wanted)?;
    // Two bots that friends can reach may also reach each other, across the tree's border.
    let crosses_border = me.is_shared && bot.is_shared && !(me.is_in_tree() && bot.is_in_tree());
    if bot.id == me.id {
        refuse!(InvalidInput, "a bot cannot message itself; you may message {reach}");
    } else if !(me.is_root() || crosses_border || near.iter().any(|near| near.id == bot.id)) {
        let rule =
            if me.is_in_tree() { "its parent and its direct children" } else { "the root, while outside the tree" };
        refuse!(Forbidden, "a bot may message only {rule}, and {} is not one; you may message {reach}", bot.name);
    }
    Ok(bot)
}

/// That of the request which a message is a part of, one hop further on.
fn onward_authority(kernel: &mut Kernel, call: &Call) -> Result<Authority> {
    let is_hosted = call.origin.tool_user.is_none() && *call.role() == Role::Coordinator;
    let mut authority = match mandate::of_last_prompt(kernel, call.session())?.filter(|_| is_hosted) {
        Some(prompted) => Authority {
            by: Party::Coordinator,
            read_only: call.origin.caller.read_only,
            unattended: call.origin.caller.unattended,
            ..Rc::unwrap_or_clone(prompted)
        },
        None => call.authority(kernel, 0)?,
    };
    if authority.by == Party::Coordinator {
        authority.hop = mandate::get(kernel, &authority.mandate)?.hop;
    }
    let max_hops = shape::limits(kernel, call.session())?.max_hops;
    if authority.hop >= max_hops {
        refuse!(
            LimitReached,
            "this request has passed from bot to bot {max_hops} times, which is the limit; send no more, and answer with what you have"
        );
    }
    Ok(Authority { hop: authority.hop + 1, ..authority })
}

fn message_bot(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let (me, mut authority) = (call.bot(kernel)?, onward_authority(kernel, call)?);
    let bot = recipient(kernel, &me, call.args.text(&BOT).trim(), authority.confined.is_some())?;
    let message = call.args.text(&MESSAGE);
    if bot.is_root() {
        return tell_root(kernel, &me, &authority, message);
    }
    if let Some(confined) = authority.confined.as_mut().map(Rc::<Confinement>::make_mut) {
        confined.through.push(bot.id.clone());
    }
    let agent_id = bot::agent_for(kernel, &bot, authority.confined.as_deref(), &route(call)?)?;
    let tie = if bot.parent() == Some(&me.id) { ", your parent" } else { "" };
    let pieces = vec![Piece::text(&mut kernel.store, format!("[From the bot {}{tie}]\n{message}", json!(me.name)))];
    let part_of = call.origin.tool_user.and_then(|user| Some(user.agent.running_cycle()?.step.as_ref()?.run.as_str()));
    let input = Input::new(kernel, Source::Delegated, Delivery::FollowUp, pieces, authority);
    let id = errand::send(kernel, &agent_id, input, part_of)?;
    let note = "End your turn when all is sent. You are woken once every answer is in.";
    done(Plain {
        json: json!({"sent": bot.name, "requestId": id, "note": note}),
        text: format!("Sent to {} as {id}.", bot.name),
    })
}

/// The root takes notices, not errands, since its loop may be a host's own.
fn tell_root(kernel: &mut Kernel, me: &Bot, authority: &Authority, message: &str) -> Result<Outcome> {
    trace::told(kernel, &me.session, (authority.by.clone(), Party::Coordinator), trace::Role::Report, message);
    let facts = json!({"bot": me.name, "agentId": me.id, "state": "message"});
    notify_root(kernel, &me.session, kernel.new_id(), authority, facts, message.into())?;
    let note = "It gives no answer here. If it has one, that comes as a new message.";
    done(Plain { json: json!({"sent": "Chief", "note": note}), text: note.into() })
}

fn notify_root(
    kernel: &mut Kernel,
    session: &str,
    topic: String,
    authority: &Authority,
    facts: Value,
    report: String,
) -> Result<()> {
    mandate::raise_hop(kernel, authority)?;
    let (report, mandates) = (Some(Text::new(&mut kernel.store, report)), vec![authority.mandate.clone()]);
    let notice = Notice { kind: NoticeKind::Bot, time: kernel.now, topic, mandates, facts, report, quiet: false };
    notice::post(kernel, session, notice);
    Ok(())
}

/// What the engine knows of an errand, and its answer. To a parent, that begins with the trace line.
fn account(kernel: &Kernel, errand: &Errand, asker: &str) -> Result<(Value, String)> {
    let (agent, mut answer) = (agent::get(kernel, &errand.agent)?, errand.answer(&kernel.store)?);
    let mut facts = json!({"bot": agent.name, "agentId": agent.id, "state": errand.state()});
    if let Some(error) = errand.error() {
        facts["error"] = error.into();
    }
    if let Some(shortfall) = errand.shortfall_beneath() {
        facts["unfinished"] = shortfall.into();
    }
    if errand.authority.confined.is_none() && bot::get(kernel, &agent.id)?.parent() == Some(asker) {
        let path = bot::path(kernel, &agent.id)?;
        answer = format!("{path}\n{}", answer.strip_prefix(&format!("{path}\n")).unwrap_or(&answer));
    }
    Ok((facts, answer))
}

/// The coordinator's errands for one request that are over, while others are not.
fn held_key(errand: &Errand) -> String {
    format!("tree-held/{}", errand.authority.mandate)
}

pub fn judge(kernel: &mut Kernel, fact: &Fact) -> Result<()> {
    let Fact::ErrandEnded { errand } = fact else { return Ok(()) };
    match &errand.parent {
        Some(parent) => report_to_bot(kernel, errand::get(kernel, parent)?.as_ref(), errand),
        None if errand.authority.by == Party::Coordinator => report_to_root(kernel, errand),
        None => Ok(()),
    }
}

fn report_to_bot(kernel: &mut Kernel, parent: &Errand, errand: &Errand) -> Result<()> {
    let (mut facts, answer) = account(kernel, errand, &parent.agent)?;
    // All the answers together may take half of the parent's window.
    let room = agent::get(kernel, &parent.agent)?.context.window as usize * WEIGHT_PER_TOKEN / 2 / parent.parts();
    facts["answer"] = shorten(&answer, room, "ask the bot for what you lack").into();
    let report = Piece::text(&mut kernel.store, facts.to_string());
    errand::report(kernel, &parent.id, errand, report)
}

pub fn is_from_root(run: &run::Run) -> bool {
    matches!(run.subject, Subject::Errand(_)) && run.authority.by == Party::Coordinator
}

/// The root too is woken once, when every answer is in.
fn report_to_root(kernel: &mut Kernel, errand: &Errand) -> Result<()> {
    let (key, session) = (held_key(errand), agent::get(kernel, &errand.agent)?.session.clone());
    let is_intended = errand.ending.as_ref().is_some_and(|ending| ending.intended);
    let held = kernel.store.upsert(&key, |held: &mut Vec<String>| {
        held.extend((!is_intended).then(|| errand.id.clone()));
        held.clone()
    })?;
    if run::open(kernel)?.iter().any(|run| is_from_root(run) && run.authority.mandate == errand.authority.mandate) {
        return Ok(());
    }
    kernel.store.delete(key);
    for id in held {
        let errand = errand::get(kernel, &id)?;
        let (mut facts, answer) = account(kernel, &errand, &bot::root_id(&session))?;
        facts["cycleId"] = json!(errand.cycle);
        notify_root(kernel, &session, id, &errand.authority, facts, answer)?;
    }
    Ok(())
}

fn wait(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let id = call.args.text(&REQUEST_ID);
    let errand = errand::find(kernel, id)?;
    let agent = errand.as_ref().map(|errand| agent::get(kernel, &errand.agent)).transpose()?;
    let Some((errand, agent)) = errand.zip(agent).filter(|(_, agent)| agent.session == call.session()) else {
        refuse!(NotFound, "requestId: no bot of this session was sent {id:?}; give the whole id")
    };
    if errand.is_over && *call.role() == Role::Coordinator {
        if kernel.store.get::<Vec<String>>(&held_key(&errand))?.is_some() {
            kernel.store.update(&held_key(&errand), |held: &mut Vec<String>| held.retain(|held| held != id))?;
        }
        for notice in notice::waiting(kernel, call.session())?.iter().filter(|notice| notice.topic == id) {
            notice::acknowledge(kernel, call.session(), notice.time, id);
        }
    }
    let (state, error) = match errand.shortfall_beneath().filter(|_| errand.state() == CycleState::Completed) {
        Some(shortfall) => (CycleState::Failed, Some(format!("unfinished work: {shortfall}"))),
        None => (errand.state(), errand.error().map(String::from)),
    };
    call.wait(kernel.now, errand.is_over.then(|| state == CycleState::Completed), || {
        let answer = errand.answer(&kernel.store)?;
        let usage = mandate::get(kernel, &errand.authority.mandate)?.usage;
        let scripted = agent.config.scripted;
        let verdict = match state {
            CycleState::Completed => usage.marked_summary(scripted),
            _ => format!("{}: {}", word(state), error.as_deref().unwrap_or("no answer yet")),
        };
        let json = json!({
            "requestId": id, "botId": agent.id, "name": agent.name, "state": state, "answer": answer,
            "error": error, "usage": usage, "scripted": scripted,
        });
        Ok(Plain { json, text: format!("{answer}\n\n[{verdict}]").trim_start().into() })
    })
}

fn stop(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let (bot, ending) = (target(kernel, call)?, call.stop_ending());
    let working = bot::at_work(kernel, &bot)?;
    working.iter().try_for_each(|agent| agent::stop(kernel, &agent.id, &ending, Life::Stopped))?;
    let requests: usize = working.iter().map(|agent| agent.errands.len()).sum();
    done(Plain {
        json: json!({"botId": bot.id, "stopped": requests}),
        text: format!("Stopped {} of {}, and the work beneath.", count(requests as u64, "request"), bot.name),
    })
}
