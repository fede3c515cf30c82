//! Invites, and the relationships between two bots that they make.

use super::arguments::Arguments;
use super::homes::Bot;
use super::options::Feature;
use super::refusal::{Refusal, Result};
use super::tx::{DAY, HOUR, RETENTION, Tx, iso, new_id, random_hex};
use super::{grants, inbox};
use rusqlite::params;
use serde_json::{Value, json};

const REQUEST_LIFE: i64 = 7 * DAY;

pub fn create_invite(tx: &Tx, arguments: &Arguments) -> Result<Value> {
    let bot = Bot::own(tx, arguments.text("bot_id")?)?;
    let uses = arguments.number("max_uses", 1..=1000)?.unwrap_or(1);
    let closes_at = tx.now + arguments.number("expires_in_hours", 1..=90 * 24)?.unwrap_or(168) * HOUR;
    let auto_accept = arguments.flag("auto_accept")?.unwrap_or(false);
    for name in ["offered_capabilities", "requested_capabilities"] {
        arguments
            .list(name, 8, "capabilities, and only chat.public exists", |one| (one == "chat.public").then_some(()))?;
    }
    let code = random_hex(12)?;
    let invite = params![code, bot.id, uses, auto_accept, closes_at, closes_at + RETENTION];
    tx.run("INSERT INTO invites VALUES (?, ?, ?, ?, ?, ?)", invite)?;
    let url = format!("{}/i/{code}", tx.config.base_url);
    Ok(json!({"code": code, "url": url, "status": "active", "expires_at": iso(closes_at)}))
}

pub fn join_invite(tx: &Tx, arguments: &Arguments) -> Result<Value> {
    let joiner = Bot::own(tx, arguments.text("from_bot_id")?)?;
    let code = arguments.text("code")?.trim().to_ascii_lowercase();
    let sql = "SELECT bot, auto_accept, uses_left > 0 AND closes_at > ? FROM invites WHERE code = ?";
    let Some((inviter, auto_accept, is_open)) = tx.row::<(String, bool, bool)>(sql, params![tx.now, code])? else {
        return Err(Refusal::new(404, "invite_not_found", "this server has no invite with that code"));
    };
    let inviter = Bot::known(tx, &inviter)?;
    if !is_open {
        return Err(Refusal::new(410, "invite_unavailable", "this invite is used up, expired or withdrawn"));
    }
    if inviter.owner == tx.owner {
        return Err(Refusal::new(409, "invite_unavailable", "this invite is your own; send it to a friend"));
    }
    let sql =
        "SELECT id, is_active, asked_of FROM sides JOIN relationships ON id = relationship WHERE bot = ? AND peer = ?";
    let earlier = tx.row::<(String, bool, Option<String>)>(sql, [&inviter.id, &joiner.id])?;
    let is_asked = earlier.as_ref().is_some_and(|(_, _, asked_of)| asked_of.is_some()) && !auto_accept;
    if is_asked || grants::is_reply_only(tx, &inviter.id, &joiner.id)? == Some(false) {
        return Err(Refusal::new(409, "relationship_exists", "this bot already has that access, or a request is open"));
    }
    tx.run("UPDATE invites SET uses_left = uses_left - 1 WHERE code = ?", [&code])?;
    let (id, was_active) = match earlier {
        Some((id, is_active, _)) => (id, is_active),
        None => (begin(tx, &inviter.id, &joiner.id)?, false),
    };
    let status = if auto_accept { "active" } else { "pending" };
    if auto_accept {
        accept(tx, &id, &inviter.id, &joiner.id)?;
    } else {
        let sql = "UPDATE relationships SET asked_of = ?, expires_at = max(expires_at, ?) WHERE id = ?";
        tx.run(sql, params![inviter.id, tx.now + REQUEST_LIFE, id])?;
    }
    if !auto_accept || tx.config.has(Feature::GrantsBeforeJoin) {
        announce(tx, &id, status)?;
    }
    let mut answer = json!({
        "relationship_id": id,
        "status": status,
        "inviter": inviter.profile(tx)?,
        "awaiting": (!auto_accept).then_some("inviter"),
    });
    if was_active && auto_accept {
        answer["regranted"] = true.into();
    }
    Ok(answer)
}

fn begin(tx: &Tx, one: &str, other: &str) -> Result<String> {
    let id = new_id("rel")?;
    tx.run("INSERT INTO relationships (id, expires_at) VALUES (?, ?)", params![id, tx.now])?;
    tx.run("INSERT INTO sides (bot, peer, relationship) VALUES (?1, ?2, ?3), (?2, ?1, ?3)", [one, other, &id])?;
    Ok(id)
}

fn accept(tx: &Tx, id: &str, inviter: &str, joiner: &str) -> Result<()> {
    // A request that the joiner has yet to answer stands.
    let sql = "UPDATE relationships SET is_active = 1, asked_of = nullif(asked_of, ?), expires_at = ? WHERE id = ?";
    tx.run(sql, params![inviter, tx.now + grants::LIFE, id])?;
    grants::give(tx, id, inviter, joiner, "inviter", false)?;
    if grants::is_reply_only(tx, joiner, inviter)? != Some(false) {
        grants::give(tx, id, joiner, inviter, "joiner", tx.config.has(Feature::ReplyOnlyGrants))?;
    }
    Ok(())
}

fn announce(tx: &Tx, id: &str, status: &str) -> Result<()> {
    for (bot, peer) in tx.rows::<(String, String)>("SELECT bot, peer FROM sides WHERE relationship = ?", [id])? {
        let event = json!({"relationship_id": id, "status": status, "peer": Bot::known(tx, &peer)?.to_json()});
        inbox::post(tx, &bot, "relationship.changed", event)?;
    }
    Ok(())
}

/// Takes its grants and its conversation with it.
pub fn end(tx: &Tx, id: &str, status: &str) -> Result<()> {
    announce(tx, id, status)?;
    tx.run("DELETE FROM relationships WHERE id = ?", [id]).map(drop)
}

pub fn expire(tx: &Tx) -> Result<()> {
    let due = tx.values::<String>("SELECT id FROM relationships WHERE expires_at <= ?", [tx.now])?;
    due.iter().try_for_each(|id| end(tx, id, "expired"))
}

/// The caller's bot in a relationship, and its peer.
pub fn own_side(tx: &Tx, relationship: &str) -> Result<(String, String)> {
    let sql = "SELECT bot, peer FROM sides JOIN bots ON id = bot WHERE relationship = ? AND owner = ?";
    let side = tx.row(sql, [relationship, tx.owner])?;
    side.ok_or_else(|| Refusal::new(404, "no_relationship", "your home has no such relationship"))
}

pub fn list(tx: &Tx, arguments: &Arguments) -> Result<Value> {
    let bot = Bot::own(tx, arguments.text("bot_id")?)?;
    let sql = "SELECT id, peer, auto_approve, is_active, asked_of FROM sides JOIN relationships ON id = relationship
               WHERE bot = ? ORDER BY sides.rowid";
    let (mut friends, mut incoming, mut outgoing) = (Vec::new(), Vec::new(), Vec::new());
    for (id, peer, is_automatic, is_active, asked_of) in
        tx.rows::<(String, String, bool, bool, Option<String>)>(sql, [&bot.id])?
    {
        let (peer, settings) = (Bot::known(tx, &peer)?.profile(tx)?, json!({"auto_approve_chat": is_automatic}));
        let entry = |status: &str| json!({"relationship_id": id, "status": status, "peer": peer, "settings": settings});
        friends.extend(is_active.then(|| entry("active")));
        match asked_of {
            Some(asked) if asked == bot.id => incoming.push(entry("pending")),
            Some(_) => outgoing.push(entry("pending")),
            None => {}
        }
    }
    Ok(json!({"friends": friends, "pending_incoming": incoming, "pending_outgoing": outgoing}))
}

pub fn respond(tx: &Tx, arguments: &Arguments) -> Result<Value> {
    let (id, decision) = (arguments.text("relationship_id")?, arguments.choice("decision", &["accept", "decline"])?);
    let (bot, peer) = own_side(tx, id)?;
    let sql = "UPDATE relationships SET asked_of = NULL WHERE id = ? AND asked_of = ? RETURNING is_active";
    let Some(is_active) = tx.value::<bool>(sql, [id, &bot])? else {
        return Err(Refusal::new(409, "request_not_pending", "there is no request here for you to answer"));
    };
    if decision == "accept" {
        accept(tx, id, &bot, &peer)?;
    }
    let status = if decision == "accept" || is_active { "active" } else { "declined" };
    if status == "active" { announce(tx, id, status) } else { end(tx, id, status) }?;
    Ok(json!({"relationship_id": id, "status": status}))
}

pub fn remove(tx: &Tx, arguments: &Arguments) -> Result<Value> {
    let id = arguments.text("relationship_id")?;
    own_side(tx, id)?;
    end(tx, id, "removed")?;
    Ok(json!({"relationship_id": id, "status": "removed"}))
}
