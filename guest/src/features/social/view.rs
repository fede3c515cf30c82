//! Social as people are shown it.

use super::chat::{self, Author, Chat, Line, Reach, State, With};
use super::home::{self, Home};
use super::{CHAT, lending, outbox, target};
use crate::api::dates::{self, Clock};
use crate::api::error::Result;
use crate::api::field::{Field, Kind};
use crate::api::lookup::{Named, short_id};
use crate::api::paging::preview;
use crate::api::view::{Plain, add_fields, count, table, word};
use crate::features::action::{Access, Action, Call, Callers, Outcome, done};
use crate::kernel::{Kernel, bot};
use serde_json::{Value, json};

const BEFORE: Field = Field::new("before", Kind::at_least(0), "Only lines before this seq; by default the latest");
const LIMIT: Field = Field::new("limit", Kind::int(1, 200, 30), "How many lines");

pub const SHOW: Action =
    Action::new("show", "Show the connection, who has access to which bot, and the chats.", &[], &[], |kernel, _| {
        done(overview(kernel)?)
    })
    .access(Access::Read)
    .callers(Callers::Human);
pub const READ: Action = Action::new("read", "Read a chat or room.", &[CHAT], &[BEFORE, LIMIT], read)
    .access(Access::Read)
    .callers(Callers::Human);

/// A word for the connection, and the reason for it.
fn status(address: Option<&str>, home: &Home) -> (&'static str, Option<String>) {
    let trouble = home.trouble.clone().or(home.jobs.iter().find_map(|job| job.trouble.clone()));
    match address {
        None => ("off", Some("no server is set; `pbot social server URL` sets one".into())),
        _ if home.identity.is_none() => {
            ("disconnected", Some("`pbot social connect YOUR-NAME` makes a home there".into()))
        }
        _ if home.is_paused => ("paused", Some("`pbot social connect` goes on".into())),
        _ if trouble.is_some() => ("trouble", trouble),
        _ => ("connected", None),
    }
}

/// The connection, in a few words and as fields.
pub fn connection(kernel: &Kernel) -> Result<Plain> {
    let (endpoint, home) = (home::endpoint(kernel), home::current(kernel)?.unwrap_or_default());
    let address = endpoint.as_ref().map(|endpoint| endpoint.address.as_str());
    let ((state, reason), handle) = (status(address, &home), home.identity.as_ref().map(|(_, handle)| &handle.0));
    let is_running = endpoint.as_ref().is_some_and(|endpoint| endpoint.online);
    let mut text = state.to_owned();
    text.extend(address.map(|address| format!(", on {address}")));
    text.extend(handle.map(|handle| format!(" as @{handle}")));
    text.extend(reason.iter().map(|reason| format!(": {reason}")));
    if !is_running && home.has_business() {
        text.push_str(". pbot is not running, so nothing is sent or fetched until `pbot social sync`");
    }
    let json = json!({"state": state, "reason": reason, "server": address, "handle": handle, "running": is_running});
    Ok(Plain { json, text })
}

pub fn chat_json(kernel: &Kernel, home: &Home, chat: &Chat) -> Result<Value> {
    describe(kernel, home, chat, &outbox::chats_with_drafts(kernel)?)
}

fn describe(kernel: &Kernel, home: &Home, chat: &Chat, with_drafts: &[String]) -> Result<Value> {
    let seat = |seat: &chat::Seat| {
        let is_auto = home.auto_sends(&seat.bot, chat);
        let is_answering = !seat.is_idle();
        Ok(
            json!({"botId": seat.bot, "name": bot::get(kernel, &seat.bot)?.name, "autoSend": is_auto, "answering": is_answering}),
        )
    };
    let peer = |peer: &super::wire::Peer| {
        let room = chat.room().map(|room| &room.id);
        let is_thinking = home
            .thinking
            .iter()
            .any(|(handle, place, until)| *handle == peer.handle && place.as_ref() == room && kernel.now < *until);
        let is_ours = home.member_by_handle(&peer.handle).is_some();
        json!({"handle": peer.handle, "name": peer.name(), "owner": peer.owner(), "ours": is_ours, "thinking": is_thinking})
    };
    let last = chat.lines.checked_sub(1).map(|seq| chat::line(kernel, &chat.id, seq)).transpose()?;
    let mut json = json!({
        "chatId": chat.id, "name": chat.name, "title": chat.title(), "current": chat.is_current(), "lines": chat.lines,
        "bots": chat.seats.iter().map(seat).collect::<Result<Vec<_>>>()?,
        "held": with_drafts.iter().filter(|id| **id == chat.id).count(),
        "lastAt": last.as_ref().map(|line| line.time),
        "lastState": last.as_ref().map(|line| line.state),
        "lastText": last.map(|line| line.text.read(&kernel.store).map(|text| preview(&text, 80))).transpose()?,
    });
    let more = match &chat.with {
        With::Friend(friend) => {
            json!({"kind": "friend", "peers": [peer(&friend.peer)], "youMay": friend.reach, "theyMay": friend.granted()})
        }
        With::Room(room) => {
            json!({"kind": "room", "peers": room.members.iter().map(peer).collect::<Vec<_>>(), "status": room.status})
        }
    };
    add_fields(&mut json, &more);
    Ok(json)
}

fn chat_row(chat: &Chat, json: &Value) -> [String; 5] {
    let bots = json["bots"].as_array().into_iter().flatten();
    let bots: Vec<_> = bots
        .map(|bot| {
            format!(
                "{}{}",
                bot["name"].as_str().unwrap_or_default(),
                if bot["autoSend"] == true { " (auto-send)" } else { "" }
            )
        })
        .collect();
    let state = match &chat.with {
        With::Room(room) => format!("{}, {}", word(room.status), count(room.members.len() as u64, "bot")),
        With::Friend(friend) => match (friend.reach == Reach::Full, friend.granted() == Reach::Full) {
            (true, true) => "shared both ways".into(),
            (true, false) => "shared with you".into(),
            (false, true) => "has access to yours".into(),
            (false, false) => "ended".into(),
        },
    };
    let news = match json["held"].as_u64() {
        Some(held @ 1..) => format!("{held} to approve"),
        _ => {
            let trouble = json["lastState"].as_str().filter(|state| !["sent", "received"].contains(state));
            let mark = trouble.map(|state| format!("[{state}] ")).unwrap_or_default();
            mark + &preview(json["lastText"].as_str().unwrap_or_default(), 40)
        }
    };
    [short_id(&chat.id).into(), chat.title(), bots.join(", "), state, news]
}

pub fn overview(kernel: &Kernel) -> Result<Plain> {
    let (Plain { mut json, text: heading }, home) = (connection(kernel)?, home::current(kernel)?.unwrap_or_default());
    let (chats, with_drafts) = (chat::all(kernel, &home)?, outbox::chats_with_drafts(kernel)?);
    let chat_jsons =
        chats.iter().map(|chat| describe(kernel, &home, chat, &with_drafts)).collect::<Result<Vec<_>>>()?;
    let (mut bots, mut bot_rows) = (vec![], vec![]);
    for member in &home.members {
        let (bot, lending) = (bot::get(kernel, &member.bot)?, lending::get(kernel, &member.bot)?);
        let has_access = |chat: &&std::rc::Rc<Chat>| {
            chat.has_seat(&bot.id) && chat.friend().is_some_and(|friend| friend.granted() == Reach::Full)
        };
        let people: Vec<_> =
            chats.iter().filter(has_access).filter_map(|chat| Some((&chat.id, &chat.friend()?.peer))).collect();
        let names: Vec<_> =
            people.iter().map(|(_, peer)| format!("{} (@{})", peer.owner(), peer.handle.home())).collect();
        let lent = Vec::from_iter(lending.others.iter().cloned()).join(", ");
        bot_rows.push([
            bot.name.clone(),
            format!("@{}", member.handle.0),
            names.join(", "),
            if lent.is_empty() { "nothing".into() } else { lent },
        ]);
        let access: Vec<_> = people
            .iter()
            .map(|(id, peer)| json!({"chatId": id, "name": peer.owner(), "person": peer.handle.home()}))
            .collect();
        bots.push(json!({"botId": bot.id, "session": bot.session, "name": bot.name, "handle": member.handle, "access": access, "others": lending.others}));
    }
    let chat_rows = chats.iter().zip(&chat_jsons).map(|(chat, json)| chat_row(chat, json)).collect();
    let blocks = [
        format!("Social is {heading}."),
        table(["BOT", "HANDLE", "PEOPLE WITH ACCESS", "LENDS"], bot_rows, ""),
        table(["CHAT", "WITH", "YOUR BOTS", "STATE", "LATEST"], chat_rows, ""),
    ];
    let more = json!({
        "name": home.name, "features": home.features, "limits": home.limits, "polledAt": home.polled_at, "bots": bots,
        "chats": chat_jsons,
    });
    add_fields(&mut json, &more);
    Ok(Plain { json, text: blocks.into_iter().filter(|block| !block.is_empty()).collect::<Vec<_>>().join("\n\n") })
}

pub fn line_json(kernel: &Kernel, line: &Line, seq: u32) -> Result<Value> {
    let file = |file: &chat::File| json!({"name": file.name, "size": file.size, "mime": file.mime, "here": file.is_here, "error": file.error});
    Ok(json!({
        "seq": seq, "time": line.time, "author": line.author, "name": line.name, "handle": line.handle, "botId": line.bot,
        "text": line.text.read(&kernel.store)?, "files": line.files.iter().map(file).collect::<Vec<_>>(),
        "state": line.state, "reason": line.reason, "approvalId": line.approval_id,
    }))
}

/// How a line of ours stands, unless it is simply sent.
pub fn fate(line: &Line) -> Option<String> {
    let approval = line.approval_id.as_deref().filter(|_| line.state == State::Held);
    let advice = approval.map(|id| format!("; `pbot approval approve {}` sends it", short_id(id))).unwrap_or_default();
    let reason = line.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    (!matches!(line.state, State::Received | State::Sent)).then(|| format!("{}{reason}{advice}", word(line.state)))
}

fn read(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let (home, clock) = (home::connected(kernel)?, Clock::of(&call.args));
    let chat = target(kernel, &home, call)?;
    let end = call.args.maybe_int(&BEFORE).map_or(chat.lines, |before| before.min(chat.lines));
    let first = end.saturating_sub(call.args.int(&LIMIT));
    let (mut lines, mut blocks) = (vec![], vec![chat.title()]);
    for seq in first..end {
        let line = chat::line(kernel, &chat.id, seq)?;
        let who = match (line.author, &line.handle) {
            (Author::You, _) => "You".into(),
            (Author::FriendBot, Some(handle)) => format!("{} (the bot @{})", line.name, handle.0),
            (_, Some(handle)) => format!("{} (@{})", line.name, handle.home()),
            _ => line.name.clone(),
        };
        let mut block = format!("{seq}  {}  {who}", clock.show(&dates::iso(line.time as i64)));
        block.extend(fate(&line).map(|fate| format!("  [{fate}]")));
        // Indented, so that no text can pass for another line's heading.
        block.extend(line.text.read(&kernel.store)?.lines().map(|text| format!("\n    {text}")));
        block.extend(line.files.iter().map(|file| {
            format!(
                "\n  file {}, {} bytes{}",
                file.name,
                file.size,
                file.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default()
            )
        }));
        blocks.push(block);
        lines.push(line_json(kernel, &line, seq)?);
    }
    let json =
        json!({"chat": chat_json(kernel, &home, &chat)?, "lines": lines, "earlier": (first > 0).then_some(first)});
    done(Plain { json, text: blocks.join("\n\n") })
}
