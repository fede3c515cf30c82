//! Getting on a server: its features, the home's handle, and identities for its bots.

use super::home::{self, Home, Member};
use super::queue::{self, Need};
use super::task::{Taken, Task, sound};
use super::wire::{Id, Query, parse};
use super::{chat, friends, inbox, rooms};
use crate::api::error::Result;
use crate::api::lookup::Named;
use crate::api::paging::head;
use crate::kernel::text::sha256_hex;
use crate::kernel::{Kernel, bot};
use serde::Deserialize;
use serde_json::{Value, json};

/// A handle is made of the name's first 20 ASCII letters and digits, so a number must come within those.
const HANDLE_LETTERS: usize = 20;
const MEMBER_LETTERS: usize = 9;
const MAX_FEATURES: usize = 64;

#[derive(Deserialize)]
struct Identity {
    bot_id: Id,
    handle: Id,
}

fn letters(name: &str, most: usize) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).take(most).collect::<String>().to_lowercase()
}

pub fn probed(kernel: &mut Kernel, home: &mut Home, answer: &Value) -> Taken {
    let features: Vec<Value> = sound!(parse(&answer["features"]));
    let features = features.iter().filter_map(|feature| Id::new(feature.as_str()?)).take(MAX_FEATURES);
    home.features = Some(features.map(|feature| feature.0).collect());
    home::announce(kernel);
    Ok(Ok(vec![]))
}

pub fn onboarding(home: &Home, taken: u32) -> Option<Query> {
    // The last try takes digits that nobody else is likely to have.
    let number = if taken < 4 {
        (taken + 1).to_string()
    } else {
        sha256_hex(format!("{taken}{}", home.account).as_bytes())[..4].into()
    };
    let name = match taken {
        0 => home.name.clone(),
        _ if letters(&home.name, usize::MAX).len() + number.len() <= HANDLE_LETTERS => format!("{}{number}", home.name),
        _ => format!("{}{number}", head(&home.name, HANDLE_LETTERS - number.len())),
    };
    home.identity.is_none().then(|| Query::post("/v1/onboard/flybot".into(), json!({"display_name": name})))
}

pub fn onboarded(kernel: &mut Kernel, home: &mut Home, answer: &Value) -> Taken {
    let Identity { bot_id, handle } = sound!(parse(&answer["home"]));
    home.identity = Some((bot_id, handle));
    home::announce(kernel);
    Ok(Ok(vec![]))
}

/// The server gives the same member for the same name, so a name is kept for one bot for good.
fn name_key(home: &Home, name: &str) -> String {
    format!("social-name/{}/{name}", home.account)
}

/// A member that comes back goes on in its inbox, so that what was turned away is not judged again.
fn cursor_key(home: &Home, member: &Id) -> String {
    format!("social-cursor/{}/{}", home.account, member.0)
}

pub fn last_cursor(kernel: &Kernel, home: &Home, member: &Id) -> Result<Option<Id>> {
    Ok(kernel.store.get::<Id>(&cursor_key(home, member))?.as_deref().cloned())
}

fn member_name(kernel: &Kernel, home: &Home, bot: &bot::Bot) -> Result<String> {
    let plain = Some(letters(&bot.name, MEMBER_LETTERS)).filter(|name| !name.is_empty()).unwrap_or("bot".into());
    Ok(match kernel.store.get::<String>(&name_key(home, &plain))? {
        Some(holder) if *holder != bot.id => format!("{plain}{}", &sha256_hex(bot.id.as_bytes())[..4]),
        _ => plain,
    })
}

pub fn enrolment(kernel: &Kernel, home: &Home, bot_id: &str) -> Result<Option<Query>> {
    let bot = bot::get(kernel, bot_id)?;
    let arguments = json!({"home": home.id(), "name": member_name(kernel, home, &bot)?, "display_name": bot.name});
    Ok(home.member(bot_id).is_none().then(|| Query::tool("add_home_member", arguments)))
}

pub fn enrolled(kernel: &mut Kernel, home: &mut Home, bot_id: &str, answer: &Value) -> Taken {
    let Identity { bot_id: id, handle } = sound!(parse(answer));
    let bot = bot::update(kernel, bot_id, |bot| bot.is_shared = true)?;
    let name = member_name(kernel, home, &bot)?;
    kernel.store.put(name_key(home, &name), bot.id.clone());
    let cursor = last_cursor(kernel, home, &id)?;
    home.members.push(Member { bot: bot_id.into(), id, handle, has_invited: false, awaits_chat: false, cursor });
    Ok(Ok(vec![]))
}

/// Takes a bot's identity away. It is out of reach at once, whether or not the server has heard.
pub fn withdraw(kernel: &mut Kernel, home: &mut Home, bot_id: &str) -> Result<String> {
    let member = home.members.iter().position(|member| member.bot == bot_id).map(|index| home.members.remove(index));
    if let Some(Member { id, cursor: Some(cursor), .. }) = &member {
        kernel.store.put(cursor_key(home, id), cursor.clone());
    }
    bot::update(kernel, bot_id, |bot| bot.is_shared = false)?;
    for chat in chat::all(kernel, home)?.iter().filter(|chat| chat.has_seat(bot_id)) {
        match chat.room() {
            Some(_) if !chat.is_current() => {}
            Some(_) => rooms::unseat(kernel, home, &chat.id, bot_id)?,
            None => friends::part(kernel, home, &chat.id)?,
        }
    }
    Ok(queue::add(
        kernel,
        home,
        Need::Lasting,
        bot_id,
        member.into_iter().flat_map(|member| [Task::Drain(member.id.clone()), Task::Remove(member.id)]),
    ))
}

/// Tells the senders of messages that will never be read.
pub fn drained(kernel: &mut Kernel, home: &Home, member: &Id, answer: &Value) -> Taken {
    let (events, mut next) = (answer["events"].as_array().map_or(&[][..], Vec::as_slice), vec![]);
    for event in events.iter().filter(|event| event["event_type"] == "message.received") {
        if let Ok(id) = parse(&event["message_id"])
            && inbox::known(kernel, home, &id)?.is_none()
        {
            next.push(Task::Decline(id));
        }
    }
    if let Some(cursor) = events.last().and_then(|event| parse::<Id>(&event["cursor"]).ok())
        && last_cursor(kernel, home, member)?.as_ref() != Some(&cursor)
    {
        kernel.store.put(cursor_key(home, member), cursor);
        next.extend((events.len() >= inbox::PAGE).then(|| Task::Drain(member.clone())));
    }
    Ok(Ok(next))
}

/// Withdraws the bots that were deleted, and those that nobody can write to, so that pbot need not stay up for them.
pub fn withdraw_unused(kernel: &mut Kernel, home: &mut Home) -> Result<()> {
    let chats = chat::all(kernel, home)?;
    // A poll that failed or has yet to run may leave a last message in an inbox.
    let is_settled = home.jobs.is_empty() && home.trouble.is_none();
    for member in home.members.clone() {
        let is_used = member.has_invited
            || member.awaits_chat
            || chats.iter().any(|chat| chat.has_seat(&member.bot) && chat.is_current());
        if !is_used && is_settled || !bot::get(kernel, &member.bot)?.is_active() {
            withdraw(kernel, home, &member.bot)?;
        }
    }
    Ok(())
}
