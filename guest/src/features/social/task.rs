//! Every kind of request to the server: what it asks, what its answer means, and whether it may be repeated.

use super::chat::{self, State};
use super::home::Home;
use super::wire::{Answer, Id, Query, Trouble};
use super::{account, files, friends, inbox, outbox, presence, rooms};
use crate::api::error::Result;
use crate::kernel::Kernel;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// A line, by its chat and its seq.
pub type Place = (String, u32);

/// A bare string is a local bot's id, or for a room's tasks its chat's.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Task {
    Probe,
    /// With how many handles were taken.
    Onboard(u32),
    Enrol(String),
    /// Declines what is left in the inbox of a member that is about to be removed, by the server's id of it.
    Drain(Id),
    /// These three hold the server's id of a member, a grant and a relationship.
    Remove(Id),
    Revoke(Id),
    Unfriend(Id),
    Invite(String),
    Join {
        bot: String,
        code: Id,
    },
    LoadContacts,
    LoadGrants(String),
    /// For a relationship, or else for rooms.
    AutoApprove(Option<Id>, bool),
    /// With the message, if any, for whose sake the grants have just been loaded again.
    Poll(String, Option<Id>),
    Decline(Id),
    Upload(Place, usize),
    Post(Place),
    /// Approves or rejects the server's draft, as the line's state says.
    Release(Place),
    Download(Place, usize),
    JoinRoom {
        code: String,
        bots: Vec<String>,
    },
    PollRoom(String),
    StartRoom(String),
    LeaveRoom(String),
    ShowThinking {
        chat: String,
        bot: String,
    },
    LoadThinking,
}

/// What may be done when it is not known whether a request took effect.
#[derive(PartialEq)]
pub enum Repeat {
    Harmless,
    /// Harmless too, but only under a key does a repeat tell what the first did.
    BetterKeyed,
    /// Unless under a key.
    Never,
}

/// What follows from an answer, unless that is nonsense.
pub type Taken = Result<Answer<Vec<Task>>>;

/// The `?` of an [`Answer`], in a function that gives a [`Taken`].
macro_rules! sound {
    ($answer:expr) => {
        match $answer {
            Ok(value) => value,
            Err(trouble) => return Ok(Err(trouble)),
        }
    };
}
pub(super) use sound;

impl Task {
    /// `None` when there is nothing left to ask.
    pub fn query(&self, kernel: &Kernel, home: &Home) -> Result<Option<Query>> {
        let member = |bot: &str| home.member(bot).map(|member| &member.id);
        Ok(match self {
            Self::Probe => Some(Query::get("/v1/platform".into())),
            Self::Onboard(taken) => account::onboarding(home, *taken),
            Self::Enrol(bot) => account::enrolment(kernel, home, bot)?,
            Self::Drain(id) => Some(inbox::query(id, account::last_cursor(kernel, home, id)?.as_ref())),
            Self::Remove(id) => Some(Query::tool("remove_home_member", json!({"home": home.id(), "member": id}))),
            Self::Revoke(id) => Some(Query::tool("revoke_bot_grant", json!({"grant_id": id}))),
            Self::Unfriend(id) => Some(Query::tool("remove_friend", json!({"relationship_id": id}))),
            Self::Invite(bot) => member(bot).map(friends::invitation),
            Self::Join { bot, code } => {
                member(bot).map(|id| Query::tool("join_invite", json!({"code": code, "from_bot_id": id})))
            }
            Self::LoadContacts => home.id().map(|id| Query::tool("list_remote_bots", json!({"home": id}))),
            Self::LoadGrants(bot) => member(bot).map(|id| Query::tool("list_bot_grants", json!({"bot_id": id}))),
            Self::AutoApprove(Some(id), on) => {
                Some(Query::tool("set_auto_approve", json!({"relationship_id": id, "auto_approve_chat": on})))
            }
            Self::AutoApprove(None, on) => {
                Some(Query::tool("set_auto_approve", json!({"auto_approve_face_rooms": on})))
            }
            Self::Poll(bot, _) => home.member(bot).map(|member| inbox::query(&member.id, member.cursor.as_ref())),
            Self::Decline(id) => home
                .supports("report_not_delivered")
                .then(|| Query::tool("report_not_delivered", json!({"message_id": id, "reason": "not_shared_yet"}))),
            Self::Upload(place, index) => files::upload(kernel, home, place, *index)?,
            Self::Post(place) => outbox::posting(kernel, home, place)?,
            Self::Release(place) => outbox::release(kernel, place)?,
            Self::Download(place, index) => files::download(kernel, home, place, *index)?,
            Self::JoinRoom { code, bots } => Some(rooms::joining(home, code, bots)),
            Self::PollRoom(chat) => rooms::query(kernel, chat, None)?,
            Self::StartRoom(chat) => rooms::query(kernel, chat, Some("start"))?,
            Self::LeaveRoom(chat) => rooms::query(kernel, chat, Some("leave"))?,
            Self::ShowThinking { chat, bot } => presence::query(kernel, home, chat, bot)?,
            Self::LoadThinking => Some(Query::tool("list_presence", json!({}))),
        })
    }

    /// `result` is for the command that waits.
    pub fn take(&self, kernel: &mut Kernel, home: &mut Home, answer: &Value, result: &mut Value) -> Taken {
        match self {
            Self::Probe => account::probed(kernel, home, answer),
            Self::Onboard(_) => account::onboarded(kernel, home, answer),
            Self::Enrol(bot) => account::enrolled(kernel, home, bot, answer),
            Self::Drain(id) => account::drained(kernel, home, id, answer),
            Self::Invite(bot) => friends::invited(home, bot, answer, result),
            Self::Join { bot, .. } => friends::joined(home, bot, answer, result),
            Self::LoadContacts => friends::contacts_loaded(kernel, home, answer),
            Self::LoadGrants(bot) => friends::grants_loaded(kernel, home, bot, answer),
            Self::Poll(bot, doubted) => inbox::polled(kernel, home, bot, doubted.as_ref(), answer),
            Self::Upload(place, index) => files::uploaded(kernel, place, *index, answer),
            Self::Post(place) => outbox::posted(kernel, home, place, answer),
            Self::Release(place) => outbox::released(kernel, place),
            Self::Download(place, index) => files::downloaded(kernel, place, *index, answer),
            Self::JoinRoom { code, bots } => rooms::joined(kernel, home, (code, bots), answer, result),
            Self::PollRoom(chat) => rooms::polled(kernel, home, chat, answer),
            Self::StartRoom(chat) => Ok(Ok(vec![Self::PollRoom(chat.clone())])),
            Self::LoadThinking => presence::loaded(kernel, home, answer),
            Self::Remove(_) | Self::Revoke(_) | Self::Unfriend(_) | Self::AutoApprove(..) | Self::Decline(_) => {
                Ok(Ok(vec![]))
            }
            Self::LeaveRoom(_) | Self::ShowThinking { .. } => Ok(Ok(vec![])),
        }
    }

    /// What to do in place of a task that was refused, if the refusal is no failure.
    pub fn recover(
        &self,
        kernel: &mut Kernel,
        home: &mut Home,
        trouble: &Trouble,
        was_tried: bool,
    ) -> Result<Option<Vec<Self>>> {
        const MAX_TAKEN_HANDLES: u32 = 5;
        Ok(match (self, trouble.code()) {
            (_, "") => None,
            (Self::Onboard(taken @ ..MAX_TAKEN_HANDLES), "handle_taken") => Some(vec![Self::Onboard(taken + 1)]),
            (Self::PollRoom(chat), "face_room_not_found" | "room_closed") => {
                rooms::close(kernel, home, chat).map(|()| Some(vec![]))?
            }
            (Self::Join { bot, .. }, "relationship_exists") if was_tried => Some(friends::reload(bot)),
            (Self::Revoke(_), "grant_not_found") | (Self::Remove(_), "bot_not_found") => Some(vec![]),
            // No refusal may keep the member on the server.
            (Self::Drain(_) | Self::Decline(_), _) if matches!(trouble, Trouble::Refused { .. }) => Some(vec![]),
            (Self::Unfriend(_), "no_relationship") | (Self::LeaveRoom(_), "face_room_not_found" | "room_closed") => {
                Some(vec![])
            }
            _ => None,
        })
    }

    pub fn repeat(&self) -> Repeat {
        match self {
            Self::Post(_) => Repeat::Never,
            Self::Release(_) | Self::Upload(..) | Self::Invite(_) | Self::Join { .. } => Repeat::BetterKeyed,
            _ => Repeat::Harmless,
        }
    }

    pub fn is_poll(&self) -> bool {
        matches!(self, Self::Poll(..) | Self::PollRoom(_) | Self::LoadContacts | Self::LoadGrants(_))
    }

    /// Who wrote a room's line can be told only once the server's features are known.
    pub fn needs_features(&self) -> bool {
        matches!(self, Self::PollRoom(_))
    }

    pub fn outgoing(&self) -> Option<&Place> {
        if let Self::Upload(place, _) | Self::Post(place) | Self::Release(place) = self { Some(place) } else { None }
    }

    pub fn shows_its_own_failure(&self) -> bool {
        self.outgoing().is_some()
    }

    pub fn put_off(&self, kernel: &mut Kernel, reason: &str) -> Result<()> {
        self.outgoing().map_or(Ok(()), |(chat, seq)| {
            chat::update_line(kernel, chat, *seq, |line| line.reason = Some(reason.into()))
        })
    }

    /// `is_unsure` when an earlier try may have taken effect.
    pub fn give_up(&self, kernel: &mut Kernel, home: &mut Home, reason: &str, is_unsure: bool) -> Result<()> {
        if let (Self::Join { bot, .. }, true) = (self, is_unsure) {
            home.await_chat(bot, true);
        }
        if let Self::Download((chat, seq), index) = self {
            return chat::update_line(kernel, chat, *seq, |line| line.files[*index].error = Some(reason.into()));
        }
        let Some((chat, seq)) = self.outgoing() else { return Ok(()) };
        let state = if is_unsure && !matches!(self, Self::Upload(..)) { State::Unknown } else { State::Failed };
        chat::update_line(kernel, chat, *seq, |line| {
            if line.state == State::Queued {
                (line.state, line.reason) = (state, Some(reason.into()));
            }
        })
    }
}
