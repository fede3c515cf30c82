//! Face-to-face rooms, and which of our bots a line there is for.

use super::chat::{self, Ask, Chat, Room, RoomStatus, Seat, With};
use super::home::Home;
use super::task::{Taken, Task, sound};
use super::wire::{Id, Message, Peer, Query, parse};
use super::{envoy, inbox, outbox};
use crate::api::error::Result;
use crate::kernel::Kernel;
use serde::Deserialize;
use serde_json::{Value, json};
use std::rc::Rc;

/// Marks a person's line on a server that cannot. Anyone can write it, so it starts no bot.
const HUMAN: &str = "FLYBOT-FACE-HUMAN\n";
const MAX_MEMBERS: usize = 8;
/// How long other homes' bots have to take a plain line that all of ours passed on.
const WAIT_FOR_OTHERS_MS: u64 = 20_000;
const TO_EVERYONE: [&str; 10] = [
    "everyone",
    "everybody",
    "yourselves",
    "all of you",
    "each of you",
    "you all",
    "both of you",
    "你们",
    "大家",
    "各位",
];

#[derive(Deserialize)]
struct View {
    room_id: Id,
    status: RoomStatus,
    members: Vec<Peer>,
    #[serde(default)]
    events: Vec<Value>,
}

pub fn as_human(who: &str, text: &str) -> String {
    format!("{HUMAN}{}", json!({"v": 1, "who": who, "text": text}))
}

pub fn joining(home: &Home, code: &str, bots: &[String]) -> Query {
    let handles: Vec<_> = bots.iter().filter_map(|bot| home.member(bot)).map(|member| &member.handle).collect();
    Query::post("/v1/face-rooms/join".into(), json!({"code": code, "bots": handles}))
}

/// Reads the room, or posts `verb` to it.
pub fn query(kernel: &Kernel, id: &str, verb: Option<&str>) -> Result<Option<Query>> {
    let chat = chat::get(kernel, id)?;
    Ok(chat.room().and_then(|room| {
        let path = format!("/v1/face-rooms/{}", room.id.0);
        match (verb, &room.cursor) {
            (Some(verb), _) => Some(Query::post(format!("{path}/{verb}"), json!({}))),
            _ if room.status == RoomStatus::Closed => None,
            (None, Some(cursor)) => Some(Query::get(format!("{path}?after={}", cursor.0))),
            (None, None) => Some(Query::get(path)),
        }
    }))
}

pub fn joined(
    kernel: &mut Kernel,
    home: &mut Home,
    (code, bots): (&str, &[String]),
    answer: &Value,
    result: &mut Value,
) -> Taken {
    let View { room_id, status, members, .. } = sound!(parse(answer));
    let id = chat::id_of(home, &[&room_id.0]);
    let known = chat::find(kernel, &id)?;
    let cursor = known.as_ref().and_then(|chat| chat.room()?.cursor.clone());
    let (in_turn, owes_answer, answer_at, last_speaker) = Default::default();
    let with = With::Room(Room { id: room_id, status, members, cursor, in_turn, owes_answer, answer_at, last_speaker });
    let mut chat = match known {
        Some(known) => Chat { with, ..Rc::unwrap_or_clone(known) },
        None => Chat::new(home, id.clone(), format!("Room {code}"), with, &[]),
    };
    let newcomers: Vec<_> =
        bots.iter().filter(|bot| !chat.has_seat(bot)).map(|bot| Seat::new(bot, chat.lines)).collect();
    chat.seats.extend(newcomers);
    chat::save(kernel, chat);
    result["chatId"] = id.as_str().into();
    Ok(Ok(vec![Task::PollRoom(id)]))
}

pub fn polled(kernel: &mut Kernel, home: &mut Home, id: &str, answer: &Value) -> Taken {
    let View { status, mut members, events, .. } = sound!(parse(answer));
    members.truncate(MAX_MEMBERS);
    let mut chat = Rc::unwrap_or_clone(chat::get(kernel, id)?);
    let With::Room(room) = &mut chat.with else { return Ok(Ok(vec![])) };
    if room.status == RoomStatus::Closed || events.is_empty() && (room.status, &room.members) == (status, &members) {
        return Ok(Ok(vec![]));
    }
    let first_cursor = room.cursor.clone();
    (room.status, room.members) = (if status == RoomStatus::Closed { room.status } else { status }, members);
    for event in events.iter().take(inbox::PAGE) {
        let (event_id, cursor): (Id, Id) = (sound!(parse(&event["event_id"])), sound!(parse(&event["event_cursor"])));
        let kind = event["type"].as_str().unwrap_or_default();
        if inbox::known(kernel, home, &event_id)?.is_some() {
        } else if kind == "room.message" {
            hear(kernel, home, &mut chat, &event_id, sound!(parse(event)))?;
        } else if let Some(verb @ ("joined" | "left")) = kind.strip_prefix("member.") {
            let member: Peer = sound!(parse(&event["member"]));
            inbox::remember(kernel, home, &event_id, (id.into(), chat.lines));
            chat.note(kernel, format!("{}'s {} {verb}.", member.owner(), member.name()));
        }
        if let With::Room(room) = &mut chat.with {
            room.cursor = Some(cursor);
        }
    }
    let has_more = events.len() >= inbox::PAGE && chat.room().is_some_and(|room| room.cursor != first_cursor);
    chat::save(kernel, chat);
    if status == RoomStatus::Closed && !has_more {
        close(kernel, home, id)?;
    }
    Ok(Ok(has_more.then(|| Task::PollRoom(id.into())).into_iter().collect()))
}

fn hear(kernel: &mut Kernel, home: &mut Home, chat: &mut Chat, id: &Id, mut message: Message) -> Result<()> {
    if home.identity.as_ref().is_some_and(|(_, own)| own.0 == message.from.handle.home()) {
        return Ok(());
    }
    let is_stamped = message.typed_by_owner == Some(true) && home.supports("typed_by_owner");
    let envelope = message.text.strip_prefix(HUMAN).filter(|_| !home.supports("typed_by_owner"));
    let unwrapped =
        envelope.and_then(|json| Some(serde_json::from_str::<Value>(json).ok()?["text"].as_str()?.to_owned()));
    let by_person = is_stamped || unwrapped.is_some();
    message.text = unwrapped.unwrap_or(message.text);
    inbox::take_in(kernel, home, chat, id, &message, by_person)?;
    if is_stamped {
        let listed = message.mentions.iter().flatten().filter_map(|handle| Id::new(handle.as_str()?));
        route(kernel, home, chat, &message.text, listed.collect(), false);
    } else if let (With::Room(room), false) = (&mut chat.with, by_person) {
        room.heard_bot(Some(message.from.handle));
    }
    Ok(())
}

impl Room {
    /// The last plain line has been answered.
    pub fn heard_bot(&mut self, handle: Option<Id>) {
        (self.in_turn, self.owes_answer, self.answer_at, self.last_speaker) = (vec![], false, None, handle);
    }

    /// The members that `text` calls on with `@`, by the longest name on the roster that follows each.
    pub fn mentioned(&self, text: &str) -> Vec<Id> {
        let (text, mut called) = (text.to_lowercase(), vec![]);
        for (at, _) in
            text.match_indices('@').filter(|(at, _)| !text[..*at].ends_with(|c: char| c.is_ascii_alphanumeric()))
        {
            let length = |name: &str| {
                let rest = text[at + 1..].strip_prefix(&name.to_lowercase()).filter(|_| !name.is_empty())?;
                (!rest.starts_with(|c: char| c.is_ascii_alphanumeric())).then_some(name.len())
            };
            let best = |peer: &Peer| {
                [&peer.handle.0, &peer.label, &peer.display_name, "all"].into_iter().filter_map(length).max()
            };
            let longest = self.members.iter().filter_map(best).max();
            called.extend(
                self.members
                    .iter()
                    .filter(|peer| longest.is_some() && best(peer) == longest)
                    .map(|peer| peer.handle.clone()),
            );
        }
        called.sort();
        called.dedup();
        called
    }
}

/// Calls on the bots of ours that a person's line is for. `listed` are its mentions, if it came with any.
pub fn route(kernel: &mut Kernel, home: &mut Home, chat: &mut Chat, text: &str, listed: Vec<Id>, is_ours: bool) {
    let With::Room(room) = &mut chat.with else { return };
    let called = if listed.is_empty() { room.mentioned(text) } else { listed };
    let handle = |bot: &String| home.member(bot).map(|member| &member.handle);
    let mut bots: Vec<_> = chat.seats.iter().map(|seat| seat.bot.clone()).collect();
    let is_to_everyone = TO_EVERYONE.iter().any(|words| text.to_lowercase().contains(words));
    (room.in_turn, room.owes_answer, room.answer_at) = (vec![], is_ours && called.is_empty(), None);
    if !called.is_empty() {
        bots.retain(|bot| handle(bot).is_some_and(|handle| called.contains(handle)));
    } else if !is_to_everyone {
        bots.sort_by_key(|bot| handle(bot) != room.last_speaker.as_ref());
        room.in_turn = bots.split_off(bots.len().min(1));
    }
    let ask = if called.is_empty() { Ask::May } else { Ask::Must };
    bots.iter().for_each(|bot| envoy::call_on(kernel, home, chat, bot, ask));
}

/// One of our bots has left a plain line to the others.
pub fn on_pass(kernel: &mut Kernel, home: &mut Home, chat: &mut Chat) {
    let With::Room(room) = &mut chat.with else { return };
    if !room.in_turn.is_empty() {
        let next = room.in_turn.remove(0);
        envoy::call_on(kernel, home, chat, &next, Ask::May);
    } else if room.owes_answer && chat.seats.iter().all(Seat::is_idle) {
        let has_others = room.members.iter().any(|peer| home.member_by_handle(&peer.handle).is_none());
        (room.owes_answer, room.answer_at) =
            (false, Some(kernel.now + if has_others { WAIT_FOR_OTHERS_MS } else { 0 }));
    }
}

/// Takes one of our bots out of a room, which ends for us with the last.
pub fn unseat(kernel: &mut Kernel, home: &mut Home, id: &str, bot: &str) -> Result<()> {
    if chat::get(kernel, id)?.seats.len() == 1 {
        return close(kernel, home, id);
    }
    envoy::dismiss(kernel, id, Some(bot))?;
    outbox::withdraw_drafts(kernel, id, Some(bot))?;
    chat::change(kernel, id, |_, chat| {
        chat.seats.retain(|seat| seat.bot != bot);
        Ok(())
    })
}

pub fn close(kernel: &mut Kernel, home: &mut Home, id: &str) -> Result<()> {
    home.auto_send.retain(|(_, counterpart)| counterpart != id);
    envoy::dismiss(kernel, id, None)?;
    outbox::withdraw_drafts(kernel, id, None)?;
    chat::change(kernel, id, |_, chat| {
        if let With::Room(room) = &mut chat.with {
            room.heard_bot(None);
            room.status = RoomStatus::Closed;
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mention_is_read_by_the_roster_and_not_up_to_the_next_space() {
        let members = [("new.a.home", "New"), ("newbot.a.home", "New Bot"), ("anvil.b.home", "Anvil")];
        let members = members.map(|(handle, name)| json!({"bot_id": "x", "handle": handle, "display_name": name}));
        let room = json!({"id": "r", "status": "open", "members": members, "in_turn": [], "owes_answer": false});
        let room: Room = serde_json::from_value(room).unwrap();
        let called = |text| room.mentioned(text).into_iter().map(|handle| handle.0).collect::<Vec<_>>().join(" ");
        assert_eq!(called("@New Bot hi"), "newbot.a.home");
        assert_eq!(called("@anvil，hi and @new."), "anvil.b.home new.a.home");
        assert_eq!(called("@anvil.b.home?"), "anvil.b.home");
        assert_eq!(called("me@anvil, @Anvils and @allen"), "");
        assert_eq!(room.mentioned("@ALL hello").len(), 3);
    }
}
