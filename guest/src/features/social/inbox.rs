//! A member's inbox. Its events and its cursor are stored in one commit, so each is taken in once.

use super::chat::{self, Ask, Author, Chat, Line, Reach, State, With};
use super::home::Home;
use super::queue::{self, Need};
use super::task::{Place, Taken, Task, sound};
use super::wire::{Id, Message, Query, parse};
use super::{envoy, files, friends};
use crate::api::error::Result;
use crate::kernel::Kernel;
use serde_json::{Value, json};

pub const PAGE: usize = 100;
/// For this long after our side has written, a friend with no grant of their own may reply.
const REPLY_WINDOW_MS: u64 = 72 * 60 * 60 * 1000;
/// Begins a line of a group chat that another client carries over direct messages.
const ROOM_SHARE: &str = "FLYBOT-ROOM-SHARE";

pub fn query(member: &Id, cursor: Option<&Id>) -> Query {
    Query::tool("list_inbox", json!({"bot_id": member, "since_cursor": cursor.map(Id::to_cursor), "peek": true}))
}

fn known_key(home: &Home, message_id: &Id) -> String {
    format!("social-message/{}/{}", home.account, message_id.0)
}

/// The line that the server knows by this id, whichever way it went.
pub fn known(kernel: &Kernel, home: &Home, message_id: &Id) -> Result<Option<Place>> {
    Ok(kernel.store.get::<Place>(&known_key(home, message_id))?.map(std::rc::Rc::unwrap_or_clone))
}

pub fn remember(kernel: &mut Kernel, home: &Home, message_id: &Id, place: Place) {
    kernel.store.put(known_key(home, message_id), place);
}

pub fn polled(kernel: &mut Kernel, home: &mut Home, bot: &str, doubted: Option<&Id>, answer: &Value) -> Taken {
    let events: Vec<Value> = sound!(parse(&answer["events"]));
    let Some(first_cursor) = home.member(bot).map(|member| member.cursor.clone()) else { return Ok(Ok(vec![])) };
    let mut next = vec![];
    for event in events.iter().take(PAGE) {
        let cursor: Id = sound!(parse(&event["cursor"]));
        match event["event_type"].as_str().unwrap_or_default() {
            "message.received" => {
                let (id, message) = (sound!(parse(&event["message_id"])), sound!(parse(event)));
                if !next.is_empty() || !receive(kernel, home, bot, &id, message)? {
                    if !next.is_empty() || doubted != Some(&id) {
                        // The grants may have changed since they were loaded, so the event is judged again.
                        return Ok(Ok([friends::reload(bot), vec![Task::Poll(bot.into(), Some(id))]].concat()));
                    }
                    queue::add(kernel, home, Need::Routine, "", [Task::Decline(id)]);
                }
            }
            "relationship.changed" | "grant.changed" => (next, home.has_stale_grants) = (friends::reload(bot), true),
            "message.not_delivered" => {
                settle(kernel, home, event, State::NotDelivered, "their bot is not shared with you")?
            }
            "approval.decided" => match event["status"].as_str() {
                Some("approved" | "approved_with_edits") => settle(kernel, home, event, State::Sent, "")?,
                Some("expired") => settle(kernel, home, event, State::Failed, "the server's draft of it lapsed")?,
                _ => {}
            },
            kind if kind.starts_with("face_room.") => home.attend(kernel.now),
            _ => {}
        }
        home.member_mut(bot).into_iter().for_each(|member| member.cursor = Some(cursor.clone()));
    }
    let has_more = events.len() >= PAGE && home.member(bot).is_some_and(|member| member.cursor != first_cursor);
    next.extend(has_more.then(|| Task::Poll(bot.into(), None)));
    Ok(Ok(next))
}

/// Takes the server's later word on a line of ours.
fn settle(kernel: &mut Kernel, home: &Home, event: &Value, state: State, reason: &str) -> Result<()> {
    let Ok(id) = parse(&event["message_id"]) else { return Ok(()) };
    let Some((chat, seq)) = known(kernel, home, &id)? else { return Ok(()) };
    let line = chat::line(kernel, &chat, seq)?;
    match (line.state, state) {
        (State::Held, State::Failed) => {
            line.approval_id.iter().try_for_each(|id| crate::kernel::gate::withdraw(kernel, id))?
        }
        (State::Sent, State::NotDelivered) | (State::Queued, State::Sent) | (State::Unknown, _) => {}
        _ => return Ok(()),
    }
    chat::update_line(kernel, &chat, seq, |line| {
        (line.state, line.reason) = (state, (!reason.is_empty()).then(|| reason.into()))
    })
}

/// Says whether its sender may reach the bot.
fn receive(kernel: &mut Kernel, home: &mut Home, bot: &str, id: &Id, message: Message) -> Result<bool> {
    if known(kernel, home, id)?.is_some() {
        return Ok(true);
    }
    let chat_id = chat::id_of(home, &[bot, &message.from.bot_id.0]);
    let chat = chat::find(kernel, &chat_id)?;
    let friend = chat.as_ref().and_then(|chat| chat.friend());
    let spoke = friend.and_then(|friend| friend.spoke).filter(|(time, _)| kernel.now < time + REPLY_WINDOW_MS);
    let starts_bot = match (friend.map_or(Reach::None, |friend| friend.granted()), spoke) {
        // Their bot's answer to what the owner typed is for the owner, even where our bot is shared.
        (Reach::Full, Some((_, false))) if message.typed_by_owner != Some(true) => false,
        (Reach::Full, _) => true,
        (Reach::ReplyOnly, Some((_, by_bot))) => by_bot,
        _ => return Ok(false),
    };
    let is_typed = message.typed_by_owner == Some(true) && home.supports("typed_by_owner");
    chat::change(kernel, &chat_id, |kernel, chat| {
        take_in(kernel, home, chat, id, &message, is_typed)?;
        if let (With::Friend(friend), false) = (&mut chat.with, starts_bot) {
            // Only the first answer is for the owner alone.
            friend.spoke = friend.spoke.filter(|_| friend.granted() != Reach::Full);
        }
        if starts_bot && !message.text.starts_with(ROOM_SHARE) {
            envoy::call_on(kernel, home, chat, bot, Ask::Must);
        }
        Ok(true)
    })
}

/// Adds a line from another home to a chat or room.
pub fn take_in(
    kernel: &mut Kernel,
    home: &mut Home,
    chat: &mut Chat,
    id: &Id,
    message: &Message,
    by_person: bool,
) -> Result<()> {
    let Message { from, text, attachments, .. } = message;
    let (author, name) = if by_person { (Author::Friend, from.owner()) } else { (Author::FriendBot, from.name()) };
    let line = Line::new(kernel, author, name, text);
    let files = files::expect(kernel, home, chat, attachments.as_deref().unwrap_or_default())?;
    let seq = chat.append(kernel, Line { handle: Some(from.handle.clone()), files, ..line });
    remember(kernel, home, id, (chat.id.clone(), seq));
    chat.hops = if by_person { 0 } else { chat.hops };
    home.attend(kernel.now);
    home.thinking.retain(|(handle, ..)| *handle != from.handle);
    Ok(())
}
