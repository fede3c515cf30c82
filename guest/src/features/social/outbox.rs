//! Lines of ours, from draft to delivery. What a bot writes is held at a gate, unless auto-send is on.
//!
//! The server holds lines too. A line that a person typed or approved is released there by its id.
//! One that went by auto-send, and that the server's own checks held, comes back to the person.

use super::chat::{self, Author, Chat, File, Friend, Line, Reach, RoomStatus, State, With};
use super::home::{self, Home};
use super::queue::{self, Need};
use super::task::{Place, Taken, Task, sound};
use super::wire::{Id, Query, Trouble, parse};
use super::{inbox, rooms, schedule, view};
use crate::api::error::{Result, refuse};
use crate::api::view::Plain;
use crate::kernel::gate::{self, Gate, GateState};
use crate::kernel::mandate::Party;
use crate::kernel::text::Text;
use crate::kernel::{Kernel, bot, trace};
use serde_json::{Value, json};

pub const MAX_TEXT: usize = gate::MAX_DRAFT;
const MAX_WAITING: usize = 500;

pub struct Draft<'a> {
    pub bot: &'a str,
    pub text: &'a str,
    pub files: Vec<File>,
    pub writer: Writer,
}

#[derive(PartialEq)]
pub enum Writer {
    Owner,
    /// In its conversation with the owner.
    Bot,
    Envoy,
}

fn hold_key(gate_id: &str) -> String {
    format!("social-hold/{gate_id}")
}

fn held_line(kernel: &Kernel, gate_id: &str) -> Result<Place> {
    kernel.store.require(&hold_key(gate_id)).map(std::rc::Rc::unwrap_or_clone)
}

pub fn ensure_open(home: &Home, chat: &Chat, bot: &str) -> Result<()> {
    match &chat.with {
        With::Friend(Friend { peer, reach, .. }) if *reach == Reach::None || home.member(bot).is_none() => {
            refuse!(
                Forbidden,
                "@{} cannot be reached, as the access has ended; its owner can send a new invite",
                peer.handle.0
            )
        }
        With::Room(room) if room.status == RoomStatus::Candidate => {
            refuse!(Conflict, "{} is still gathering; `pbot social enter` opens it", chat.name)
        }
        With::Room(room) if room.status == RoomStatus::Closed => refuse!(Conflict, "{} has ended", chat.name),
        _ => Ok(()),
    }
}

/// Returns the line's seq, and its job unless it is held.
pub fn write(kernel: &mut Kernel, home: &mut Home, chat: &mut Chat, draft: Draft) -> Result<(u32, Option<String>)> {
    let (Draft { text, files, writer, .. }, bot) = (&draft, bot::get(kernel, draft.bot)?);
    ensure_open(home, chat, &bot.id)?;
    if home.jobs.len() + gate::held_ids(kernel)?.len() >= MAX_WAITING {
        refuse!(
            LimitReached,
            "{MAX_WAITING} messages already wait for approval or for the server; nothing more was queued"
        );
    }
    let is_typed = *writer == Writer::Owner;
    let (author, name) = if is_typed { (Author::You, &home.name) } else { (Author::Bot, &bot.name) };
    let line = Line {
        bot: Some(bot.id.clone()),
        files: files.clone(),
        mentions: chat.room().filter(|_| is_typed).map(|room| room.mentioned(text)).unwrap_or_default(),
        is_vouched: is_typed,
        is_known_to_envoy: *writer == Writer::Envoy,
        ..Line::new(kernel, author, name, text)
    };
    let seq = chat.append(kernel, line);
    if is_typed || files.is_empty() && home.auto_sends(&bot.id, chat) {
        return Ok((seq, Some(send(kernel, home, chat, seq)?)));
    }
    hold(kernel, chat, seq, None).map(|()| (seq, None))
}

fn hold(kernel: &mut Kernel, chat: &Chat, seq: u32, reason: Option<&str>) -> Result<()> {
    let line = chat::line(kernel, &chat.id, seq)?;
    let (bot, text) =
        (bot::get(kernel, line.bot.as_deref().unwrap_or_default())?, line.text.read(&kernel.store)?.into_owned());
    let mut heading = format!("Send to {}", chat.title());
    heading.extend(
        line.files
            .iter()
            .map(|file| format!(", with {} ({} bytes, SHA-256 {})", file.name, file.size, &file.sha256[..12])),
    );
    heading.extend(reason.map(|reason| format!(" ({reason})")));
    let id = gate::hold(kernel, &bot, &heading, text)?;
    kernel.store.put(hold_key(&id), (chat.id.clone(), seq));
    chat::update_line(kernel, &chat.id, seq, |line| {
        (line.state, line.approval_id, line.reason) = (State::Held, Some(id), reason.map(String::from))
    })
}

/// Returns its job.
fn send(kernel: &mut Kernel, home: &mut Home, chat: &mut Chat, seq: u32) -> Result<String> {
    chat::update_line(kernel, &chat.id, seq, |line| (line.state, line.reason) = (State::Queued, None))?;
    let (line, place) = (chat::line(kernel, &chat.id, seq)?, (chat.id.clone(), seq));
    let bot = bot::get(kernel, line.bot.as_deref().unwrap_or_default())?;
    chat.hops = if line.is_vouched { 0 } else { chat.hops };
    let (to, role) = match &mut chat.with {
        With::Friend(friend) => {
            friend.spoke = Some((kernel.now, line.author == Author::Bot));
            (friend.peer.handle.0.clone(), trace::Role::Post)
        }
        With::Room(room) => {
            if line.author == Author::Bot {
                room.heard_bot(home.member(&bot.id).map(|member| member.handle.clone()));
            }
            (chat.name.clone(), trace::Role::Room)
        }
    };
    let from = if line.author == Author::You {
        Party::Person
    } else if bot.is_root() {
        Party::Coordinator
    } else {
        Party::Agent(bot.id.clone())
    };
    let text = line.text.read(&kernel.store)?.into_owned();
    trace::told(kernel, &bot.session, (from, Party::Outsider(to)), role, &text);
    home.attend(kernel.now);
    let uploads = (0..line.files.len()).map(|index| Task::Upload(place.clone(), index));
    let tasks = if line.held_as.is_some() {
        vec![Task::Release(place.clone())]
    } else {
        uploads.chain([Task::Post(place.clone())]).collect()
    };
    Ok(queue::add(kernel, home, Need::Lasting, &chat.id, tasks))
}

pub fn on_decided(kernel: &mut Kernel, gate: &Gate) -> Result<()> {
    let (id, seq) = held_line(kernel, &gate.approval_id)?;
    let (address, line) = (chat::get(kernel, &id)?.address.clone(), chat::line(kernel, &id, seq)?);
    if line.state != State::Held {
        return Ok(());
    }
    home::change(kernel, &address, |kernel, home| {
        if gate.state != GateState::Approved {
            let reason = (gate.state == GateState::Withdrawn).then(|| "the access ended before it was approved".into());
            chat::update_line(kernel, &id, seq, |line| (line.state, line.reason) = (State::Rejected, reason))?;
            line.held_as
                .iter()
                .for_each(|_| drop(queue::add(kernel, home, Need::Lasting, &id, [Task::Release((id.clone(), seq))])));
            return Ok(());
        }
        let text = Text::new(&mut kernel.store, gate.draft.clone().unwrap_or_default());
        chat::update_line(kernel, &id, seq, |line| {
            line.is_known_to_envoy &= line.text == text;
            line.differs_from_held = line.held_as.is_some() && line.text != text;
            (line.text, line.is_vouched) = (text, true);
        })?;
        chat::change(kernel, &id, |kernel, chat| send(kernel, home, chat, seq).map(drop))
    })
}

/// Withdraws a chat's held drafts, or one bot's.
pub fn withdraw_drafts(kernel: &mut Kernel, chat: &str, bot: Option<&str>) -> Result<()> {
    for id in gate::held_ids(kernel)?.iter() {
        let is_bots = gate::get(kernel, id).map(|gate| bot.is_none_or(|bot| gate.agent_id == bot))?;
        if is_bots && held_line(kernel, id)?.0 == chat {
            gate::withdraw(kernel, id)?;
        }
    }
    Ok(())
}

/// Keeps a chat's bot from sending the lines that it has queued. Their jobs then find nothing to ask.
pub fn recall(kernel: &mut Kernel, home: &Home, id: &str) -> Result<()> {
    for job in home.jobs.iter().filter(|job| job.lane == id) {
        let Some((task, (_, seq))) = job.tasks.front().and_then(|task| Some((task, task.outgoing()?))) else {
            continue;
        };
        let may_have_left = !matches!(task, Task::Upload(..)) && queue::is_unsure(kernel, job)?;
        chat::update_line(kernel, id, *seq, |line| {
            if line.author == Author::Bot && line.state == State::Queued {
                line.state = if may_have_left { State::Unknown } else { State::Rejected };
                line.reason = Some("the access ended before it was known to be sent".into());
            }
        })?;
    }
    Ok(())
}

/// How the line of an approved draft stands, and whether that is well. `None` while the server is about to say.
pub fn delivery(kernel: &Kernel, gate_id: &str) -> Result<Option<(Plain, bool)>> {
    let (id, seq) = &held_line(kernel, gate_id)?;
    let (line, home) = (chat::line(kernel, id, *seq)?, schedule::online_home(kernel)?);
    let is_moving = |home: &Home| {
        let mut lane = home.jobs.iter().filter(|job| job.lane == *id).peekable();
        lane.peek().is_some() && lane.all(|job| job.trouble.is_none())
    };
    if line.state == State::Queued && home.is_some_and(|home| is_moving(&home)) {
        return Ok(None);
    }
    let text = view::fate(&line).map_or("It was sent.".into(), |fate| format!("Its state is {fate}."));
    let json = json!({"state": line.state, "reason": line.reason});
    Ok(Some((Plain { json, text }, matches!(line.state, State::Sent | State::Queued))))
}

/// The chat of each draft that awaits a person.
pub fn chats_with_drafts(kernel: &Kernel) -> Result<Vec<String>> {
    gate::held_ids(kernel)?.iter().map(|id| Ok(held_line(kernel, id)?.0)).collect()
}

pub fn posting(kernel: &Kernel, home: &Home, (id, seq): &Place) -> Result<Option<Query>> {
    let (chat, line) = (chat::get(kernel, id)?, chat::line(kernel, id, *seq)?);
    if line.state != State::Queued {
        return Ok(None);
    }
    let (text, is_typed) = (line.text.read(&kernel.store)?, line.author == Author::You);
    // A bot that has lost its identity is refused by the server, which fails the line.
    let from = line.bot.as_ref().and_then(|bot| home.member(bot)).map(|member| &member.id);
    let stamp = (is_typed && home.supports("typed_by_owner")).then_some(true);
    Ok(Some(match &chat.with {
        With::Friend(friend) => {
            let files: Vec<_> = line.files.iter().map(|file| &file.remote).collect();
            let files = (!files.is_empty()).then_some(files);
            let arguments = json!({"from_bot_id": from, "to": friend.peer.handle, "text": text, "attachments": files, "typed_by_owner": stamp});
            Query::tool("send_as_member", arguments)
        }
        With::Room(room) => {
            let mentions = Some(&line.mentions).filter(|handles| !handles.is_empty() && home.supports("mentions"));
            let text = if is_typed && stamp.is_none() { rooms::as_human(&home.name, &text) } else { text.into_owned() };
            let body = json!({"text": text, "bot_id": from, "typed_by_owner": stamp, "mentions": mentions});
            Query::post(format!("/v1/face-rooms/{}/messages", room.id.0), body)
        }
    }))
}

pub fn posted(kernel: &mut Kernel, home: &Home, place @ (id, seq): &Place, answer: &Value) -> Taken {
    let message = answer.get("message").unwrap_or(answer);
    inbox::remember(kernel, home, &sound!(parse(&message["message_id"])), place.clone());
    match message["status"].as_str() {
        Some("delivered") => return released(kernel, place),
        Some("pending_approval") => {}
        _ => return Ok(Err(Trouble::Unknown("it did not say whether the message was delivered".into()))),
    }
    let held_as: Id = sound!(parse(&message["approval_id"]));
    chat::update_line(kernel, id, *seq, |line| {
        // It was recalled on its way, and has not left after all.
        line.state = if line.state == State::Unknown { State::Rejected } else { line.state };
        line.held_as = Some(held_as);
    })?;
    let line = chat::line(kernel, id, *seq)?;
    if line.is_vouched || line.state == State::Rejected {
        return Ok(Ok(vec![Task::Release(place.clone())]));
    }
    hold(kernel, chat::get(kernel, id)?.as_ref(), *seq, Some("the server's checks held it")).map(|()| Ok(vec![]))
}

pub fn release(kernel: &Kernel, (id, seq): &Place) -> Result<Option<Query>> {
    let line = chat::line(kernel, id, *seq)?;
    let (decision, payload) = match line.state {
        State::Queued if line.differs_from_held => {
            ("approved_with_edits", Some(json!({"text": line.text.read(&kernel.store)?})))
        }
        State::Queued => ("approved", None),
        State::Rejected => ("rejected", None),
        _ => return Ok(None),
    };
    Ok(Some(Query::tool(
        "decide_approval",
        json!({"approval_id": line.held_as, "decision": decision, "edited_payload": payload}),
    )))
}

pub fn released(kernel: &mut Kernel, (id, seq): &Place) -> Taken {
    chat::update_line(kernel, id, *seq, |line| {
        if matches!(line.state, State::Queued | State::Unknown) {
            (line.state, line.reason) = (State::Sent, None);
        }
    })?;
    Ok(Ok(vec![]))
}
