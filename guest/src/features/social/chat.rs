//! Chats: one of our bots with a friend's, or a room. Each has its lines in order.

use super::home::{self, Home};
use super::wire::{FileRef, Id, Peer};
use crate::api::error::{Result, refuse};
use crate::api::lookup::{Named, pick, short_id};
use crate::kernel::Kernel;
use crate::kernel::text::{Text, sha256_hex};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::rc::Rc;

#[derive(Clone, Serialize, Deserialize)]
pub struct Chat {
    pub id: String,
    pub address: String,
    pub name: String,
    pub with: With,
    /// Our bots in it. A friend chat has one.
    pub seats: Vec<Seat>,
    pub lines: u32,
    /// Turns of our bots since a person typed or approved a line.
    pub hops: u32,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum With {
    Friend(Friend),
    Room(Room),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Friend {
    pub peer: Peer,
    pub relationship: Id,
    /// What the peer grants our bot.
    pub reach: Reach,
    /// What our bot grants the peer, by grant id.
    pub grants: Vec<(Id, Reach)>,
    /// When our side last sent a line, and whether our bot wrote that.
    pub spoke: Option<(u64, bool)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reach {
    None,
    ReplyOnly,
    Full,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Room {
    pub id: Id,
    pub status: RoomStatus,
    pub members: Vec<Peer>,
    pub cursor: Option<Id>,
    /// Our bots that have yet to be offered the last plain line, in order.
    pub in_turn: Vec<String>,
    /// Our owner typed that line, so our first bot answers if nobody else has.
    pub owes_answer: bool,
    /// When it does so, once all ours have passed.
    pub answer_at: Option<u64>,
    /// The handle of the bot that spoke last.
    pub last_speaker: Option<Id>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RoomStatus {
    Candidate,
    Open,
    Closed,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Seat {
    pub bot: String,
    /// How many lines its envoy has been shown.
    pub seen: u32,
    /// Those of them that it was told await approval.
    pub told_held: Vec<u32>,
    pub due: Option<Ask>,
    /// Its running errand, what that was asked, and how many lines it had seen before.
    pub answering: Option<(String, Ask, u32)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ask {
    /// Only if the line is for it.
    May,
    Must,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Line {
    pub time: u64,
    pub author: Author,
    pub name: String,
    /// For a line of ours, the bot in whose name it goes.
    pub bot: Option<String>,
    /// For a line of theirs.
    pub handle: Option<Id>,
    pub text: Text,
    pub files: Vec<File>,
    /// The handles that a typed room line calls on.
    pub mentions: Vec<Id>,
    pub state: State,
    pub reason: Option<String>,
    pub approval_id: Option<String>,
    /// A person typed or approved it, which releases the server's hold too.
    pub is_vouched: bool,
    /// Its envoy wrote just this, and so need not be shown it.
    pub is_known_to_envoy: bool,
    /// The server's draft of it.
    pub held_as: Option<Id>,
    /// A person has edited it since the server took that.
    pub differs_from_held: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Author {
    You,
    Bot,
    Friend,
    FriendBot,
    System,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Received,
    Held,
    Rejected,
    Queued,
    Sent,
    Failed,
    /// It may have arrived, and this server cannot tell a repeat, so it is not sent again.
    Unknown,
    NotDelivered,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct File {
    pub name: String,
    pub mime: String,
    pub size: u64,
    /// Of its bytes, which are stored under this once `is_here`.
    pub sha256: String,
    pub is_here: bool,
    pub remote: Option<FileRef>,
    pub error: Option<String>,
}

impl Named for Chat {
    fn id(&self) -> &str {
        &self.id
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn is_current(&self) -> bool {
        match &self.with {
            // Leave to reply is nothing when neither side may begin.
            With::Friend(friend) => friend.reach.max(friend.granted()) == Reach::Full,
            With::Room(room) => room.status != RoomStatus::Closed,
        }
    }
}

impl Chat {
    pub fn new(home: &mut Home, id: String, name: String, with: With, bots: &[String]) -> Self {
        home.chats.push(id.clone());
        let seats = bots.iter().map(|bot| Seat::new(bot, 0)).collect();
        Self { id, address: home.address.clone(), name, with, seats, lines: 0, hops: 0 }
    }

    pub fn friend(&self) -> Option<&Friend> {
        if let With::Friend(friend) = &self.with { Some(friend) } else { None }
    }

    pub fn room(&self) -> Option<&Room> {
        if let With::Room(room) = &self.with { Some(room) } else { None }
    }

    pub fn has_seat(&self, bot: &str) -> bool {
        self.seats.iter().any(|seat| seat.bot == bot)
    }

    /// Who auto-send and the budget are for: a person's home, or the room.
    pub fn counterpart(&self) -> &str {
        self.friend().map_or(&self.id, |friend| friend.peer.handle.home())
    }

    /// For a person who decides what goes there.
    pub fn title(&self) -> String {
        self.friend().map_or(self.name.clone(), |Friend { peer, .. }| {
            format!("{}'s {} (@{})", peer.owner(), peer.name(), peer.handle.0)
        })
    }

    /// Returns the new line's seq.
    pub fn append(&mut self, kernel: &mut Kernel, line: Line) -> u32 {
        put_line(kernel, &self.id, self.lines, line);
        self.lines += 1;
        self.lines - 1
    }

    pub fn note(&mut self, kernel: &mut Kernel, text: String) {
        let line = Line::new(kernel, Author::System, "pbot", &text);
        self.append(kernel, line);
    }
}

impl Seat {
    pub fn new(bot: &str, seen: u32) -> Self {
        Self { bot: bot.into(), seen, told_held: vec![], due: None, answering: None }
    }

    pub fn is_idle(&self) -> bool {
        self.due.is_none() && self.answering.is_none()
    }
}

impl Friend {
    pub fn granted(&self) -> Reach {
        self.grants.iter().map(|(_, reach)| *reach).max().unwrap_or(Reach::None)
    }
}

impl Line {
    pub fn new(kernel: &mut Kernel, author: Author, name: &str, text: &str) -> Self {
        Self {
            time: kernel.now,
            author,
            name: name.into(),
            bot: None,
            handle: None,
            text: Text::new(&mut kernel.store, text),
            files: vec![],
            mentions: vec![],
            state: State::Received,
            reason: None,
            approval_id: None,
            is_vouched: false,
            is_known_to_envoy: false,
            held_as: None,
            differs_from_held: false,
        }
    }
}

/// The same for the same parties on the same server.
pub fn id_of(home: &Home, parties: &[&str]) -> String {
    sha256_hex(format!("{} {}", home.address, parties.join(" ")).as_bytes())[..24].into()
}

fn key(id: &str) -> String {
    format!("social-chat/{id}")
}

fn line_key(id: &str, seq: u32) -> String {
    format!("social-line/{id}/{seq:010}")
}

pub fn find(kernel: &Kernel, id: &str) -> Result<Option<Rc<Chat>>> {
    kernel.store.get(&key(id))
}

pub fn get(kernel: &Kernel, id: &str) -> Result<Rc<Chat>> {
    kernel.store.require(&key(id))
}

pub fn all(kernel: &Kernel, home: &Home) -> Result<Vec<Rc<Chat>>> {
    home.chats.iter().map(|id| get(kernel, id)).collect()
}

/// By id or name, or by a friend's handle, home or own name. Friends choose their names, so a name never wins over an
/// id or a handle, or over another chat's name.
pub fn choose(field: &str, wanted: &str, chats: Vec<Rc<Chat>>) -> Result<Rc<Chat>> {
    let bare = wanted.trim().trim_start_matches('@').to_lowercase();
    let fitting = |words: fn(&Chat) -> Vec<&str>| -> Vec<Rc<Chat>> {
        chats.iter().filter(|chat| words(chat).iter().any(|word| word.to_lowercase() == bare)).cloned().collect()
    };
    let mut named = fitting(|chat| {
        let handles = chat.friend().into_iter().flat_map(|Friend { peer, .. }| [&peer.handle.0, peer.handle.home()]);
        handles.chain([&chat.id, short_id(&chat.id)]).collect()
    });
    if named.is_empty() {
        named = fitting(|chat| {
            chat.friend().iter().map(|friend| friend.peer.owner()).chain([chat.name.as_str()]).collect()
        });
    }
    if named.iter().any(|chat| chat.is_current()) {
        named.retain(|chat| chat.is_current());
    }
    match &named[..] {
        [only] => Ok(only.clone()),
        [] => pick(field, "chat", wanted.trim(), chats),
        several => {
            let ids: Vec<_> =
                several.iter().map(|chat| format!("{} for {}", short_id(&chat.id), chat.title())).collect();
            refuse!(Ambiguous, "{field}: {wanted:?} fits more than one chat; use an id: {}", ids.join(", "))
        }
    }
}

pub fn save(kernel: &mut Kernel, chat: Chat) {
    home::announce(kernel);
    kernel.store.put(key(&chat.id), chat);
}

/// `change` must not come here again for the same chat.
pub fn change<R>(kernel: &mut Kernel, id: &str, change: impl FnOnce(&mut Kernel, &mut Chat) -> Result<R>) -> Result<R> {
    let mut chat = Rc::unwrap_or_clone(get(kernel, id)?);
    let result = change(kernel, &mut chat)?;
    save(kernel, chat);
    Ok(result)
}

pub fn line(kernel: &Kernel, id: &str, seq: u32) -> Result<Rc<Line>> {
    kernel.store.require(&line_key(id, seq))
}

fn put_line(kernel: &mut Kernel, id: &str, seq: u32, line: Line) {
    kernel.announce(json!({"type": "social", "chatId": id, "seq": seq}));
    kernel.store.put(line_key(id, seq), line);
}

pub fn update_line(kernel: &mut Kernel, id: &str, seq: u32, change: impl FnOnce(&mut Line)) -> Result<()> {
    let mut line = Rc::unwrap_or_clone(line(kernel, id, seq)?);
    change(&mut line);
    put_line(kernel, id, seq, line);
    Ok(())
}
