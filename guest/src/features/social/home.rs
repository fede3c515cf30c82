//! A workspace's identity on one server. Each server has its own, so that changing back restores it.

use super::chat::Chat;
use super::queue::Job;
use super::wire::Id;
use crate::api::error::{Result, refuse};
use crate::kernel::Kernel;
use crate::wit::http::Endpoint;
use crate::wit::types::Route;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::BTreeSet;
use std::rc::Rc;

pub const SERVICE: &str = "social";
/// For this long after anything happens, the server is polled more often.
const ATTENTION_MS: u64 = 2 * 60 * 1000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Home {
    pub address: String,
    /// Tells the host whose token to use.
    pub account: String,
    pub name: String,
    /// Its own bot id and handle, once it is onboarded.
    pub identity: Option<(Id, Id)>,
    pub is_paused: bool,
    /// Absent until a probe has succeeded.
    pub features: Option<BTreeSet<String>>,
    pub members: Vec<Member>,
    /// An event has said that they changed.
    pub has_stale_grants: bool,
    pub chats: Vec<String>,
    /// The bots whose messages need no approval, each with a person's home or a room's chat.
    pub auto_send: BTreeSet<(String, String)>,
    pub limits: Limits,
    /// For a root with no model of its own here: that of the person's last command.
    pub route: Option<Route>,
    pub jobs: Vec<Job>,
    /// The chats in which a bot is due to answer, or is answering.
    pub busy_chats: BTreeSet<String>,
    /// Why the last poll failed.
    pub trouble: Option<String>,
    pub polled_at: u64,
    pub probed_at: u64,
    pub attended_until: u64,
    pub presence_sent_at: u64,
    /// Other homes' bots that are thinking: handle, room, and until when.
    pub thinking: Vec<(Id, Option<Id>, u64)>,
}

/// A local bot that has an identity on the server.
#[derive(Clone, Serialize, Deserialize)]
pub struct Member {
    pub bot: String,
    pub id: Id,
    pub handle: Id,
    /// Until its owner invites someone, nobody can start it, whatever the server says.
    pub has_invited: bool,
    /// It has joined an invite, or may have, and that chat has yet to appear.
    #[serde(default)]
    pub awaits_chat: bool,
    pub cursor: Option<Id>,
}

/// What others can make the bots do.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    /// These two are for one person or room in 24 hours.
    pub daily_calls: u32,
    pub daily_tokens: u32,
    /// Turns of a bot in one chat with no person's line or approval between.
    pub max_hops: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self { daily_calls: 100, daily_tokens: 1_000_000, max_hops: 6 }
    }
}

impl Home {
    pub fn supports(&self, feature: &str) -> bool {
        self.features.as_ref().is_some_and(|features| features.contains(feature))
    }

    pub fn id(&self) -> Option<&Id> {
        self.identity.as_ref().map(|(id, _)| id)
    }

    pub fn member(&self, bot: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.bot == bot)
    }

    pub fn member_mut(&mut self, bot: &str) -> Option<&mut Member> {
        self.members.iter_mut().find(|member| member.bot == bot)
    }

    pub fn await_chat(&mut self, bot: &str, awaits: bool) {
        self.member_mut(bot).into_iter().for_each(|member| member.awaits_chat = awaits);
    }

    pub fn member_by_handle(&self, handle: &Id) -> Option<&Member> {
        self.members.iter().find(|member| member.handle == *handle)
    }

    pub fn auto_sends(&self, bot: &str, chat: &Chat) -> bool {
        self.auto_send.contains(&(bot.into(), chat.counterpart().into()))
    }

    /// Whether a message could arrive or has yet to leave.
    pub fn has_business(&self) -> bool {
        !self.is_paused && (!self.members.is_empty() || !self.jobs.is_empty())
    }

    pub fn attend(&mut self, now: u64) {
        self.attended_until = now + ATTENTION_MS;
    }
}

fn key(address: &str) -> String {
    format!("social-home/{address}")
}

pub fn endpoint(kernel: &Kernel) -> Option<Endpoint> {
    kernel.host.http_describe(SERVICE)
}

/// The home on the configured server, if a person has begun to make one.
pub fn current(kernel: &Kernel) -> Result<Option<Rc<Home>>> {
    Ok(endpoint(kernel).map(|endpoint| kernel.store.get(&key(&endpoint.address))).transpose()?.flatten())
}

pub fn address(kernel: &Kernel) -> Result<String> {
    let Some(endpoint) = endpoint(kernel) else {
        refuse!(
            Unavailable,
            "no Bot Social server is set; `pbot social server URL` sets one, and `pbot social serve` runs one"
        )
    };
    Ok(endpoint.address)
}

pub fn connected(kernel: &Kernel) -> Result<Rc<Home>> {
    match current(kernel)?.filter(|home| home.identity.is_some()) {
        Some(home) => Ok(home),
        None => refuse!(
            Conflict,
            "this workspace has no home on {}; `pbot social connect YOUR-NAME` makes one",
            address(kernel)?
        ),
    }
}

/// Changes the home on a server, which begins empty. `change` must not come here again.
pub fn change<R>(
    kernel: &mut Kernel,
    address: &str,
    change: impl FnOnce(&mut Kernel, &mut Home) -> Result<R>,
) -> Result<R> {
    let new = || Home { address: address.into(), account: kernel.new_id(), ..Home::default() };
    let mut home = kernel.store.get(&key(address))?.map_or_else(new, Rc::unwrap_or_clone);
    let result = change(kernel, &mut home)?;
    kernel.store.put(key(address), home);
    Ok(result)
}

pub fn announce(kernel: &mut Kernel) {
    kernel.announce(json!({"type": "social"}));
}
