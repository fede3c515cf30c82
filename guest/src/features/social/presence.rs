//! Who is thinking. It is told and asked for only while it matters, and nothing depends on it.

use super::chat::{self, Ask, With};
use super::home::{self, Home};
use super::task::{Taken, sound};
use super::wire::{Id, Peer, Query, parse};
use crate::api::error::Result;
use crate::kernel::Kernel;
use serde::Deserialize;
use serde_json::{Value, json};

pub const RESEND_MS: u64 = 10_000;
const LASTS_MS: u64 = 20_000;
const MAX_SHOWN: usize = 64;

/// The chats and bots that owe an answer and are at work on it. One that may yet pass says nothing.
pub fn thinkers(kernel: &Kernel, home: &Home) -> Result<Vec<(String, String)>> {
    let mut thinkers = vec![];
    for id in home.busy_chats.iter().filter(|_| home.supports("presence")) {
        let chat = chat::get(kernel, id)?;
        let seats = chat.seats.iter().filter(|seat| matches!(seat.answering, Some((_, Ask::Must, _))));
        thinkers.extend(seats.map(|seat| (id.clone(), seat.bot.clone())));
    }
    Ok(thinkers)
}

pub fn query(kernel: &Kernel, home: &Home, id: &str, bot: &str) -> Result<Option<Query>> {
    let chat = chat::get(kernel, id)?;
    let (to, room) = match &chat.with {
        With::Friend(friend) => (Some(&friend.peer.handle), None),
        With::Room(room) => (None, Some(&room.id)),
    };
    let is_thinking = thinkers(kernel, home)?.contains(&(id.into(), bot.into()));
    let arguments = |id| json!({"bot_id": id, "state": "thinking", "to": to, "room_id": room});
    Ok(home.member(bot).filter(|_| is_thinking).map(|member| Query::tool("set_presence", arguments(&member.id))))
}

pub fn loaded(kernel: &mut Kernel, home: &mut Home, answer: &Value) -> Taken {
    #[derive(Deserialize)]
    struct Entry {
        bot: Peer,
        room_id: Option<Id>,
        state: String,
    }
    let entries =
        sound!(parse::<Vec<Entry>>(&answer["presence"])).into_iter().filter(|entry| entry.state == "thinking");
    let thinking: Vec<_> =
        entries.take(MAX_SHOWN).map(|entry| (entry.bot.handle, entry.room_id, kernel.now + LASTS_MS)).collect();
    if !thinking.is_empty() || !home.thinking.is_empty() {
        home::announce(kernel);
    }
    home.thinking = thinking;
    Ok(Ok(vec![]))
}
