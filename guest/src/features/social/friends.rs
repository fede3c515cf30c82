//! Invites, and the grants in each direction that follow from them.

use super::chat::{self, Chat, Friend, Reach, With};
use super::home::Home;
use super::task::{Taken, Task, sound};
use super::wire::{Id, Peer, Query, parse};
use super::{envoy, outbox};
use crate::api::error::Result;
use crate::api::paging::preview;
use crate::kernel::Kernel;
use serde::Deserialize;
use serde_json::{Value, json};
use std::rc::Rc;

const INVITE_HOURS: u32 = 168;
const MAX_CHATS: usize = 2000;

pub fn invitation(member: &Id) -> Query {
    let capabilities = ["chat.public"];
    let arguments = json!({
        "bot_id": member, "max_uses": 1, "expires_in_hours": INVITE_HOURS, "auto_accept": true,
        "offered_capabilities": capabilities, "requested_capabilities": capabilities,
    });
    Query::tool("create_invite", arguments)
}

pub fn invited(home: &mut Home, bot: &str, answer: &Value, result: &mut Value) -> Taken {
    let (code, url): (Id, String) = (sound!(parse(&answer["code"])), sound!(parse(&answer["url"])));
    home.member_mut(bot).into_iter().for_each(|member| member.has_invited = true);
    *result = json!({"code": code, "url": preview(&url, 500), "expiresInHours": INVITE_HOURS});
    Ok(Ok(vec![]))
}

pub fn reload(bot: &str) -> Vec<Task> {
    vec![Task::LoadGrants(bot.into()), Task::LoadContacts]
}

pub fn joined(home: &mut Home, bot: &str, answer: &Value, result: &mut Value) -> Taken {
    let inviter: Peer = sound!(parse(&answer["inviter"]));
    result["chatId"] = chat::id_of(home, &[bot, &inviter.bot_id.0]).into();
    home.await_chat(bot, true);
    Ok(Ok(reload(bot)))
}

/// Makes a chat for each of `links` that has none. `set` then gives each friend chat its links, or none.
fn relink<T>(
    kernel: &mut Kernel,
    home: &mut Home,
    only_bot: Option<&str>,
    links: Vec<(String, Peer, Id, T)>,
    set: impl Fn(&mut Friend, Vec<&T>),
) -> Result<()> {
    let ids: Vec<_> = links.iter().map(|(bot, peer, ..)| chat::id_of(home, &[bot, &peer.bot_id.0])).collect();
    for (id, (bot, peer, relationship, _)) in ids.iter().zip(&links) {
        if home.chats.len() < MAX_CHATS && chat::find(kernel, id)?.is_none() {
            let friend = Friend {
                peer: peer.clone(),
                relationship: relationship.clone(),
                reach: Reach::None,
                grants: vec![],
                spoke: None,
            };
            let chat = Chat::new(home, id.clone(), peer.name().into(), With::Friend(friend), std::slice::from_ref(bot));
            chat::save(kernel, chat);
        }
    }
    for chat in chat::all(kernel, home)?.into_iter().filter(|chat| only_bot.is_none_or(|bot| chat.has_seat(bot))) {
        let Some(mut friend) = chat.friend().cloned() else { continue };
        let own: Vec<_> = ids.iter().zip(&links).filter(|(id, _)| **id == chat.id).map(|(_, link)| link).collect();
        if let Some((_, peer, relationship, _)) = own.first() {
            let owner_display_name =
                [&peer.owner_display_name, &friend.peer.owner_display_name].into_iter().find(|name| !name.is_empty());
            friend.peer = Peer { owner_display_name: owner_display_name.cloned().unwrap_or_default(), ..peer.clone() };
            friend.relationship = relationship.clone();
        }
        set(&mut friend, own.iter().map(|(.., link)| link).collect());
        if chat.friend() != Some(&friend) {
            if chat.friend().is_some_and(|before| before.reach < friend.reach) {
                home.await_chat(&chat.seats[0].bot, false);
            }
            let has_lost_access = chat.friend().is_some_and(|before| friend.granted() < before.granted());
            let (id, name) = (chat.id.clone(), friend.peer.name().into());
            chat::save(kernel, Chat { name, with: With::Friend(friend), ..Rc::unwrap_or_clone(chat) });
            if has_lost_access {
                shut_out(kernel, home, &id)?;
            }
        }
    }
    Ok(())
}

pub fn contacts_loaded(kernel: &mut Kernel, home: &mut Home, answer: &Value) -> Taken {
    #[derive(Deserialize)]
    struct Contact {
        home: Peer,
        relationship_id: Id,
        via: Vec<Id>,
        bots: Vec<Value>,
    }
    let mut links = vec![];
    for Contact { home: theirs, relationship_id, via, bots } in sound!(parse::<Vec<Contact>>(&answer["homes"])) {
        for bot in bots.iter().filter(|_| !is_queued(home, &Task::Unfriend(relationship_id.clone()))) {
            let peer = Peer { owner_display_name: theirs.owner().into(), ..sound!(parse(bot)) };
            let reach = if bot["reply_only"] == true { Reach::ReplyOnly } else { Reach::Full };
            let members = home.members.iter().filter(|member| via.contains(&member.handle));
            links.extend(members.map(|member| (member.bot.clone(), peer.clone(), relationship_id.clone(), reach)));
        }
    }
    home.has_stale_grants = false;
    let set = |friend: &mut Friend, reaches: Vec<&Reach>| {
        friend.reach = reaches.into_iter().copied().max().unwrap_or(Reach::None)
    };
    relink(kernel, home, None, links, set).map(|()| Ok(vec![]))
}

fn is_queued(home: &Home, task: &Task) -> bool {
    home.jobs.iter().any(|job| job.tasks.contains(task))
}

pub fn grants_loaded(kernel: &mut Kernel, home: &mut Home, bot: &str, answer: &Value) -> Taken {
    #[derive(Deserialize)]
    struct Grant {
        grant_id: Id,
        grantee: Peer,
        relationship_id: Id,
        side: Option<String>,
        reply_only: Option<bool>,
    }
    let Some(has_invited) = home.member(bot).map(|member| member.has_invited) else { return Ok(Ok(vec![])) };
    let mut grants: Vec<Grant> = sound!(parse(&answer["grants"]));
    // What the owner has ended stays ended while the server has yet to hear of it.
    grants.retain(|grant| {
        !is_queued(home, &Task::Revoke(grant.grant_id.clone()))
            && !is_queued(home, &Task::Unfriend(grant.relationship_id.clone()))
    });
    let link = |grant: Grant| {
        // Joining someone's invite shares nothing, though an older server says that it does.
        let is_full = has_invited && grant.reply_only != Some(true) && grant.side.as_deref() != Some("joiner");
        let reach = if is_full { Reach::Full } else { Reach::ReplyOnly };
        (bot.to_owned(), grant.grantee, grant.relationship_id, (grant.grant_id, reach))
    };
    let links = grants.into_iter().map(link).collect();
    relink(kernel, home, Some(bot), links, |friend, grants| friend.grants = grants.into_iter().cloned().collect())
        .map(|()| Ok(vec![]))
}

/// Ends what a friend had set going: the bot's work, its drafts and queued lines, and its leave to send unasked.
fn shut_out(kernel: &mut Kernel, home: &mut Home, id: &str) -> Result<()> {
    let chat = chat::get(kernel, id)?;
    chat.seats.iter().for_each(|seat| _ = home.auto_send.remove(&(seat.bot.clone(), chat.counterpart().into())));
    envoy::dismiss(kernel, id, None)?;
    outbox::recall(kernel, home, id)?;
    outbox::withdraw_drafts(kernel, id, None)
}

/// Takes away what our bot grants in a chat. Returns the tasks that tell the server.
pub fn revoke(kernel: &mut Kernel, home: &mut Home, id: &str) -> Result<Vec<Task>> {
    let grants = chat::change(kernel, id, |_, chat| {
        Ok(if let With::Friend(friend) = &mut chat.with { std::mem::take(&mut friend.grants) } else { vec![] })
    })?;
    shut_out(kernel, home, id)?;
    Ok(grants.into_iter().map(|(id, _)| Task::Revoke(id)).collect())
}

/// Ends both directions here, for a caller that tells the server in one request.
pub fn part(kernel: &mut Kernel, home: &mut Home, id: &str) -> Result<()> {
    revoke(kernel, home, id)?;
    chat::change(kernel, id, |_, chat| {
        if let With::Friend(friend) = &mut chat.with {
            friend.reach = Reach::None;
        }
        Ok(())
    })
}
