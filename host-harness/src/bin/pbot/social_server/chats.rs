//! Direct messages, and the conversation that each relationship has at a time.

use super::arguments::Arguments;
use super::homes::Bot;
use super::lines::{self, CHAT_LIFE, Line, Target};
use super::refusal::{Refusal, Result};
use super::tx::{RETENTION, Tx, iso, merged, new_id};
use super::{approvals, files, grants, inbox};
use rusqlite::params;
use serde_json::{Value, json};

pub fn send(tx: &Tx, arguments: &Arguments) -> Result<Value> {
    let (from, to) = (Bot::own(tx, arguments.text("from_bot_id")?)?, arguments.text("to")?);
    let route = match grants::route(tx, &from, to) {
        Err(refusal) if refusal.code == grants::NOT_SHARED => {
            grants::request_share(tx, &from, to)?;
            return Err(refusal.keeping_effects());
        }
        route => route?,
    };
    let mut line = Line::new(tx, arguments, &from, Target::Bot(route.to.id.clone()))?;
    line.attachments = files::unsent(tx, arguments)?;
    let (conversation, is_paused) = conversation_of(tx, &route.relationship)?;
    if is_paused && !line.typed_by_owner {
        return Err(lines::paused("paused").with("conversation_id", conversation));
    }
    if let Some(reason) = line.loop_in(tx, &conversation)? {
        tx.run("UPDATE conversations SET is_paused = 1 WHERE id = ?", [&conversation])?;
        for (bot, peer) in [(&from, &route.to), (&route.to, &from)] {
            let event = json!({"conversation_id": conversation, "reason": reason, "peer": peer.to_json()});
            inbox::post(tx, &bot.id, "conversation.paused", event)?;
        }
        return Err(lines::paused(reason).with("conversation_id", conversation).keeping_effects());
    }
    files::bind(tx, &line, None)?;
    let message = approvals::submit(tx, &line, route.auto_approves)?;
    Ok(json!({"conversation_id": conversation, "typed_by_owner": line.typed_by_owner, "message": message}))
}

/// Its id, and whether it is paused. One is begun if the last has expired.
fn conversation_of(tx: &Tx, relationship: &str) -> Result<(String, bool)> {
    let sql = "INSERT INTO conversations (id, relationship, expires_at) VALUES (?1, ?2, ?3)
               ON CONFLICT (relationship) DO UPDATE SET expires_at = ?3 RETURNING id, is_paused";
    tx.the_row(sql, params![new_id("cnv")?, relationship, tx.now + CHAT_LIFE])
}

/// The grant is checked again, since it may have ended while the line was held.
pub fn deliver(tx: &Tx, line: &Line, from: &Bot, to: &str) -> Result<()> {
    let (conversation, _) = conversation_of(tx, &grants::route(tx, from, to)?.relationship)?;
    if line.typed_by_owner {
        tx.run("UPDATE conversations SET is_paused = 0 WHERE id = ?", [&conversation])?;
    }
    line.note_in(tx, &conversation)?;
    files::bind(tx, line, Some(to))?;
    tx.run("UPDATE sides SET spoke_at = ? WHERE bot = ? AND peer = ?", params![tx.now, from.id, to])?;
    tx.run("INSERT INTO deliveries VALUES (?, ?, ?, 0, ?)", params![line.id, from.id, to, tx.now + RETENTION])?;
    let content = inbox::fenced(&line.text);
    let event = json!({"conversation_id": conversation, "from": from.to_json(), "untrusted_content": content});
    inbox::post(tx, to, "message.received", merged(line.event_fields(), event))
}

pub fn extend(tx: &Tx, arguments: &Arguments) -> Result<Value> {
    let (id, expires_at) = (arguments.text("conversation_id")?, tx.now + CHAT_LIFE);
    let sql = "UPDATE conversations SET is_paused = 0, expires_at = ? WHERE id = ? AND EXISTS (
                   SELECT 1 FROM sides JOIN bots ON bots.id = bot
                   WHERE sides.relationship = conversations.relationship AND owner = ?)";
    if tx.run(sql, params![expires_at, id, tx.owner])? == 0 {
        return Err(Refusal::new(404, "conversation_not_found", "your home has no such conversation"));
    }
    tx.run("DELETE FROM recent_lines WHERE place = ?", [id])?;
    Ok(json!({"conversation_id": id, "status": "active", "expires_at": iso(expires_at)}))
}

/// The recipient's home says that it did not pass a message on. The sender is told once.
pub fn report(tx: &Tx, arguments: &Arguments) -> Result<Value> {
    let (id, reason) = (arguments.text("message_id")?, arguments.choice("reason", &["not_shared_yet"])?);
    let sql = "SELECT sender, recipient FROM deliveries JOIN bots ON id = recipient WHERE message = ? AND owner = ?";
    let Some((sender, recipient)) = tx.row::<(String, String)>(sql, [id, tx.owner])? else {
        return Err(Refusal::new(404, "message_not_found", "your home received no such message"));
    };
    if tx.run("UPDATE deliveries SET is_reported = 1 WHERE message = ? AND NOT is_reported", [id])? > 0 {
        let event = json!({"message_id": id, "reason": reason, "to": Bot::known(tx, &recipient)?.to_json()});
        inbox::post(tx, &sender, "message.not_delivered", event)?;
    }
    Ok(json!({"message_id": id, "status": "reported"}))
}
