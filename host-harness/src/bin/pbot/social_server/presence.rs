//! Who is thinking. It is kept in memory only.

use super::arguments::Arguments;
use super::homes::Bot;
use super::limits::{self, Limit};
use super::refusal::{Refusal, Result};
use super::tx::{SECOND, Tx, iso};
use super::{grants, rooms};
use rusqlite::params;
use serde_json::{Value, json};

const LIFE: i64 = 20 * SECOND;

pub fn set(tx: &Tx, arguments: &Arguments) -> Result<Value> {
    let bot = Bot::own(tx, arguments.text("bot_id")?)?;
    let state = arguments.choice("state", &["thinking", "idle"])?;
    let place = match (arguments.optional_text("to")?, arguments.optional_text("room_id")?) {
        (Some(to), None) => grants::route(tx, &bot, to)?.to.id,
        (None, Some(room)) => rooms::check_speaker(tx, room, &bot).map(|()| room.into())?,
        _ => return Err(Refusal::invalid("give either `to` or `room_id`")),
    };
    limits::spend(tx, &[(Limit::PresencePerMinute, &bot.id)])?;
    let expires_at = if state == "thinking" { tx.now + LIFE } else { tx.now };
    tx.run("INSERT OR REPLACE INTO presence VALUES (?, ?, ?)", params![bot.id, place, expires_at])?;
    Ok(json!({"state": state, "expires_at": iso(expires_at)}))
}

/// Other homes' bots that are thinking towards the caller's bots or in its rooms.
pub fn list(tx: &Tx, _: &Arguments) -> Result<Value> {
    let sql = "SELECT bot, place, expires_at FROM presence WHERE expires_at > ?2 AND place IN (
                   SELECT id FROM bots WHERE owner = ?1
                   UNION SELECT room FROM bots JOIN room_members ON room_members.bot = id WHERE owner = ?1)";
    let mut presence = Vec::new();
    for (bot, place, expires_at) in tx.rows::<(String, String, i64)>(sql, params![tx.owner, tx.now])? {
        let bot = Bot::known(tx, &bot)?;
        let mut entry = match Bot::find(tx, &place)? {
            _ if bot.owner == tx.owner => continue,
            Some(to) => json!({"scope": "dm", "to": to.to_json()}),
            None => json!({"scope": "room", "room_id": place}),
        };
        (entry["bot"], entry["state"], entry["expires_at"]) =
            (bot.to_json(), "thinking".into(), iso(expires_at).into());
        presence.push(entry);
    }
    Ok(json!({"presence": presence, "server_time": iso(tx.now)}))
}
