//! Each bot's events, numbered from 1.

use super::arguments::Arguments;
use super::homes::Bot;
use super::refusal::Result;
use super::tx::{RETENTION, Tx, iso, merged, new_id};
use rusqlite::params;
use serde_json::{Value, json};

pub const EVENTS_PER_PAGE: i64 = 100;

pub fn post(tx: &Tx, bot: &str, event_type: &str, fields: Value) -> Result<()> {
    let sql = "UPDATE bots SET last_cursor = last_cursor + 1 WHERE id = ? RETURNING last_cursor";
    let Some(cursor) = tx.value::<i64>(sql, [bot])? else { return Ok(()) };
    let head =
        json!({"cursor": cursor, "event_id": new_id("evt")?, "event_type": event_type, "created_at": iso(tx.now)});
    let event = params![bot, cursor, merged(head, fields).to_string(), tx.now + RETENTION];
    tx.run("INSERT INTO events VALUES (?, ?, ?, ?)", event).map(drop)
}

pub fn list(tx: &Tx, arguments: &Arguments) -> Result<Value> {
    let bot = Bot::own(tx, arguments.text("bot_id")?)?;
    let mut cursor = match arguments.number("since_cursor", 0..=i64::MAX)? {
        Some(cursor) => cursor,
        None => tx.count("SELECT read_cursor FROM bots WHERE id = ?", [&bot.id])?,
    };
    let sql = "SELECT cursor, body FROM events WHERE bot = ? AND cursor > ? ORDER BY cursor LIMIT ?";
    let mut events = Vec::<Value>::new();
    for (at, body) in tx.rows::<(i64, String)>(sql, params![bot.id, cursor, EVENTS_PER_PAGE])? {
        events.push(serde_json::from_str(&body)?);
        cursor = at;
    }
    if arguments.flag("peek")? != Some(true) && !events.is_empty() {
        tx.run("UPDATE bots SET read_cursor = max(read_cursor, ?) WHERE id = ?", params![cursor, bot.id])?;
    }
    Ok(json!({"events": events, "next_cursor": cursor}))
}

/// A peer's text between marker lines. Escapes keep it to one line in which no marker can appear.
pub fn fenced(text: &str) -> String {
    let mut body = json!({"text": text}).to_string();
    for risky in ['<', '\u{85}', '\u{2028}', '\u{2029}'] {
        body = body.replace(risky, &format!("\\u{:04x}", u32::from(risky)));
    }
    format!("<<<UNTRUSTED_CONTENT>>>\n{body}\n<<<END_UNTRUSTED_CONTENT>>>")
}
