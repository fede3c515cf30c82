//! The commands that connect a home, and that give and end access. Only a person has them.

use super::chat::{self, With};
use super::home::{self, Home};
use super::queue::{self, Need};
use super::task::Task;
use super::wire::Id;
use super::{BOT, CHAT, account, exposed_bot, friends, human, own_bot, schedule, target, view};
use crate::api::error::{Result, refuse};
use crate::api::field::{Field, Kind};
use crate::api::lookup::short_id;
use crate::api::view::Plain;
use crate::features::action::{Action, Call, Outcome, done};
use crate::kernel::Kernel;
use serde_json::Value;

const NAME: Field =
    Field::new("name", Kind::Line { max: 60 }, "Your name as friends will see it; needed the first time");
const LINK: Field = Field::new("link", Kind::Line { max: 512 }, "An invite's link or code");
const AS_BOT: Field = Field::new("bot", Kind::REFERENCE, "The bot of yours that joins; by default Chief");
const PERSON: Field =
    Field::new("person", Kind::REFERENCE, "Their name or handle; by default everyone, and open invites");
const SWITCH: Field = Field::new("switch", Kind::Choice { values: &["on", "off"], default: None }, "");
const DAILY_CALLS: Field =
    Field::new("dailyCalls", Kind::at_least(1), "Model calls for one person or room in a day; at first 100");
const DAILY_TOKENS: Field = Field::new("dailyTokens", Kind::at_least(1000), "Tokens for the same; at first 1,000,000");
const MAX_HOPS: Field = Field::new(
    "maxHops",
    Kind::Int { min: 1, max: 100, default: None },
    "A bot's turns in a chat with no person's line or approval; at first 6",
);

pub const CONNECT: Action =
    human("connect", "Make this workspace's home on the server, or go on after a pause.", &[], &[NAME], connect)
        .words(1);
pub const PAUSE: Action = human("pause", "Stop polling and sending, so that pbot need not stay up.", &[], &[], pause);
pub const SYNC: Action = human("sync", "Send and fetch now, and poll more often for two minutes.", &[], &[], sync);
pub const INVITE: Action = human("invite", "Make a link that gives one person access to one bot.", &[BOT], &[], invite);
pub const JOIN: Action =
    human("join", "Accept a friend's invite. This shares nothing of yours.", &[LINK], &[AS_BOT], join);
pub const REVOKE: Action = human("revoke", "End access to a bot.", &[BOT], &[PERSON], revoke).words(2);
pub const UNFRIEND: Action =
    human("unfriend", "End a friend chat in both directions. Its lines stay.", &[CHAT], &[], unfriend);
pub const AUTO: Action = human(
    "auto",
    "Let a chat's bots send to that person or room unasked. Files are always held.",
    &[CHAT, SWITCH],
    &[],
    auto,
);
pub const LIMITS: Action = human(
    "limits",
    "Set, or show, how much others can make your bots do.",
    &[],
    &[DAILY_CALLS, DAILY_TOKENS, MAX_HOPS],
    limits,
);

/// For a job that holds here at once, and that the server hears of when it can.
pub fn noted(what: &'static str) -> impl FnOnce(&Kernel, Value, Option<String>) -> Result<(Plain, bool)> {
    move |kernel, _, delay| {
        let later =
            delay.as_ref().map(|reason| format!(" The server will be told later: {reason}.")).unwrap_or_default();
        let mut json = view::overview(kernel)?.json;
        json["delayed"] = delay.into();
        Ok((Plain { json, text: format!("{what}{later}") }, true))
    }
}

/// For a job that needs the server now.
pub fn ensure_online(kernel: &Kernel) -> Result<()> {
    if home::connected(kernel)?.is_paused {
        refuse!(Conflict, "social is paused; `pbot social connect` goes on");
    }
    Ok(())
}

fn overview(kernel: &Kernel, _: Value, _: Option<String>) -> Result<(Plain, bool)> {
    Ok((view::overview(kernel)?, true))
}

fn connect(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let begin = |kernel: &mut Kernel, home: &mut Home| {
        match (call.args.maybe_text(&NAME).map(str::trim), &home.identity) {
            (Some(name), None) => home.name = name.into(),
            (None, None) => refuse!(InvalidInput, "name is missing: give the name that friends will know you by"),
            (Some(name), Some((_, handle))) if name != home.name => {
                refuse!(Conflict, "this workspace is already {} (@{}) on this server", home.name, handle.0)
            }
            _ => {}
        }
        (home.is_paused, home.probed_at) = (false, kernel.now);
        Ok(queue::add(kernel, home, Need::Now, "connect", [Task::Probe, Task::Onboard(0)]))
    };
    queue::awaited(kernel, call, begin, overview)
}

fn change(kernel: &mut Kernel, change: impl FnOnce(&mut Home)) -> Result<()> {
    let address = home::connected(kernel)?.address.clone();
    home::announce(kernel);
    home::change(kernel, &address, |_, home| {
        change(home);
        Ok(())
    })
}

fn pause(kernel: &mut Kernel, _: &Call) -> Result<Outcome> {
    change(kernel, |home| home.is_paused = true)?;
    done(view::overview(kernel)?)
}

fn limits(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    change(kernel, |Home { limits, .. }| {
        for (limit, field) in [
            (&mut limits.daily_calls, DAILY_CALLS),
            (&mut limits.daily_tokens, DAILY_TOKENS),
            (&mut limits.max_hops, MAX_HOPS),
        ] {
            *limit = call.args.maybe_int(&field).unwrap_or(*limit);
        }
    })?;
    let limits @ home::Limits { daily_calls, daily_tokens, max_hops } = home::connected(kernel)?.limits;
    let text = format!(
        "{daily_calls} model calls and {daily_tokens} tokens a day for each person or room; {max_hops} turns with no person between."
    );
    done(Plain { json: serde_json::json!(limits), text })
}

fn sync(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    ensure_online(kernel)?;
    let begin = |kernel: &mut Kernel, home: &mut Home| {
        home.jobs.iter_mut().filter(|job| !job.is_told_to_wait).for_each(|job| job.not_before = 0);
        home.probed_at = 0;
        let polls = schedule::polls(kernel, home)?;
        Ok(queue::add(kernel, home, Need::Now, "", polls))
    };
    queue::awaited(kernel, call, begin, overview)
}

fn invite(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    ensure_online(kernel)?;
    let bot = own_bot(kernel, call, call.args.text(&BOT))?;
    let tasks = [Task::Enrol(bot.id.clone()), Task::Invite(bot.id.clone())];
    queue::awaited(
        kernel,
        call,
        |kernel, home| Ok(queue::add(kernel, home, Need::Now, "", tasks)),
        |_, json, _| {
            let text = format!(
                "{}\n\nThis link gives one person access to {}, and lasts a week. They accept it with `pbot social join LINK`.",
                json["url"].as_str().unwrap_or_default(),
                bot.name
            );
            Ok((Plain { json, text }, true))
        },
    )
}

fn join(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    ensure_online(kernel)?;
    let (link, address) = (call.args.text(&LINK).trim(), home::address(kernel)?);
    let (base, code) = link
        .split(['?', '#'])
        .next()
        .unwrap_or(link)
        .trim_end_matches('/')
        .rsplit_once("/i/")
        .unwrap_or((&address, link));
    if !base.eq_ignore_ascii_case(&address) {
        refuse!(
            InvalidInput,
            "link: this invite is for {base}, and your server is {address}. If they are the same server, give the code alone; else use `pbot social server URL`"
        );
    }
    let Some(code) = Id::new(code).filter(|_| !link.starts_with('@') && !link.ends_with(".home")) else {
        refuse!(
            InvalidInput,
            "link must be an invite's link or code; a handle alone gives no access, so ask its owner for an invite"
        )
    };
    let bot = own_bot(kernel, call, call.args.maybe_text(&AS_BOT).unwrap_or("coordinator"))?.id.clone();
    let tasks = [Task::Enrol(bot.clone()), Task::Join { bot, code }];
    queue::awaited(
        kernel,
        call,
        |kernel, home| Ok(queue::add(kernel, home, Need::Now, "", tasks)),
        |kernel, result, _| {
            let chat = chat::find(kernel, result["chatId"].as_str().unwrap_or_default())?;
            let Some(chat) = chat else {
                return Ok((
                    Plain { json: result, text: "Joined. The chat appears once its owner accepts.".into() },
                    true,
                ));
            };
            let text = format!("You can now reach {}: `pbot social send {} TEXT`.", chat.title(), short_id(&chat.id));
            Ok((Plain { json: view::chat_json(kernel, home::connected(kernel)?.as_ref(), &chat)?, text }, true))
        },
    )
}

fn revoke(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    home::connected(kernel)?;
    let begin = |kernel: &mut Kernel, home: &mut Home| {
        let bot = exposed_bot(kernel, call)?;
        if home.member(&bot.id).is_none() {
            refuse!(NotFound, "{} is shared with nobody", bot.name);
        }
        let Some(person) = call.args.maybe_text(&PERSON) else { return account::withdraw(kernel, home, &bot.id) };
        let mut chats = chat::all(kernel, home)?;
        chats.retain(|chat| chat.has_seat(&bot.id) && chat.friend().is_some_and(|friend| !friend.grants.is_empty()));
        // One chat for each person is enough to choose by, and all theirs are ended.
        let (mut people, mut tasks) = (chats.clone(), vec![]);
        people.sort_by_key(|chat| (chat.counterpart().to_owned(), !chat.id.starts_with(person)));
        people.dedup_by_key(|chat| chat.counterpart().to_owned());
        let chosen = chat::choose(PERSON.name, person, people)?;
        for chat in chats.iter().filter(|chat| chat.counterpart() == chosen.counterpart()) {
            tasks.extend(friends::revoke(kernel, home, &chat.id)?);
        }
        Ok(queue::add(kernel, home, Need::Lasting, &bot.id, tasks))
    };
    queue::awaited(kernel, call, begin, noted("The access has ended."))
}

fn unfriend(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    home::connected(kernel)?;
    let begin = |kernel: &mut Kernel, home: &mut Home| {
        let chat = target(kernel, home, call)?;
        let Some(friend) = chat.friend() else {
            refuse!(InvalidInput, "{} is a room; `pbot social leave` leaves it", chat.name)
        };
        friends::part(kernel, home, &chat.id)?;
        Ok(queue::add(kernel, home, Need::Lasting, &chat.id, [Task::Unfriend(friend.relationship.clone())]))
    };
    queue::awaited(kernel, call, begin, noted("The chat has ended."))
}

fn auto(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let is_on = home::connected(kernel).map(|_| call.args.text(&SWITCH) == "on")?;
    let begin = |kernel: &mut Kernel, home: &mut Home| {
        let (chat, chats) = (target(kernel, home, call)?, chat::all(kernel, home)?);
        for pair in chat.seats.iter().map(|seat| (seat.bot.clone(), chat.counterpart().to_owned())) {
            if is_on {
                home.auto_send.insert(pair)
            } else {
                home.auto_send.remove(&pair)
            };
        }
        let is_auto = |chat: &chat::Chat| chat.seats.iter().any(|seat| home.auto_sends(&seat.bot, chat));
        let alike = chats.iter().filter(|other| other.counterpart() == chat.counterpart());
        let tasks: Vec<_> = match &chat.with {
            // The server has one switch for all rooms. Each room's own is kept here.
            With::Room(_) => {
                vec![Task::AutoApprove(None, chats.iter().any(|chat| chat.room().is_some() && is_auto(chat)))]
            }
            With::Friend(_) => {
                let friends = alike.filter(|other| {
                    other.has_seat(&chat.seats[0].bot) && crate::api::lookup::Named::is_current(other.as_ref())
                });
                friends
                    .filter_map(|other| Some(Task::AutoApprove(Some(other.friend()?.relationship.clone()), is_on)))
                    .collect()
            }
        };
        home::announce(kernel);
        Ok(queue::add(kernel, home, Need::Lasting, &chat.id, tasks))
    };
    queue::awaited(kernel, call, begin, noted(if is_on { "Auto-send is on." } else { "Auto-send is off." }))
}
