//! Who may message whom. A grant lets one bot reach another, and without one nothing passes.

use super::arguments::Arguments;
use super::homes::Bot;
use super::inbox;
use super::lines::CHAT_LIFE;
use super::options::Feature;
use super::refusal::{Refusal, Result};
use super::tx::{DAY, Tx, iso, merged, new_id};
use rusqlite::params;
use serde_json::{Value, json};

pub const LIFE: i64 = 90 * DAY;

/// `None` if `grantee` has no grant to `bot`.
pub fn is_reply_only(tx: &Tx, bot: &str, grantee: &str) -> Result<Option<bool>> {
    tx.value("SELECT reply_only FROM grants WHERE bot = ? AND grantee = ?", [bot, grantee])
}

pub fn give(tx: &Tx, relationship: &str, bot: &str, grantee: &str, side: &str, reply_only: bool) -> Result<()> {
    let id = new_id("grt")?;
    let grant = params![id, bot, grantee, relationship, side, reply_only, tx.now + LIFE];
    tx.run("INSERT OR REPLACE INTO grants VALUES (?, ?, ?, ?, ?, ?, ?)", grant)?;
    if tx.config.has(Feature::GrantsBeforeJoin) {
        announce(tx, &id, "active")?;
    }
    Ok(())
}

fn announce(tx: &Tx, id: &str, status: &str) -> Result<()> {
    let (bot, grantee, relationship): (String, String, String) =
        tx.the_row("SELECT bot, grantee, relationship FROM grants WHERE id = ?", [id])?;
    let event = json!({
        "grant_id": id,
        "status": status,
        "relationship_id": relationship,
        "bot": Bot::known(tx, &bot)?.to_json(),
        "grantee": Bot::known(tx, &grantee)?.to_json(),
    });
    [bot, grantee].iter().try_for_each(|told| inbox::post(tx, told, "grant.changed", event.clone()))
}

fn end(tx: &Tx, id: &str, status: &str) -> Result<()> {
    announce(tx, id, status)?;
    // Trust that was given with the grant does not come back with a later one.
    let sql = "UPDATE sides SET auto_approve = 0 WHERE (bot, peer) = (SELECT bot, grantee FROM grants WHERE id = ?)";
    tx.run(sql, [id])?;
    tx.run("DELETE FROM grants WHERE id = ?", [id]).map(drop)
}

pub fn expire(tx: &Tx) -> Result<()> {
    let due = tx.values::<String>("SELECT id FROM grants WHERE expires_at <= ?", [tx.now])?;
    due.iter().try_for_each(|id| end(tx, id, "expired"))
}

pub fn revoke(tx: &Tx, arguments: &Arguments) -> Result<Value> {
    end_own(tx, arguments, "bot", "revoked")
}

pub fn decline(tx: &Tx, arguments: &Arguments) -> Result<Value> {
    end_own(tx, arguments, "grantee", "declined")
}

/// `column` is the end of the grant that must be the caller's.
fn end_own(tx: &Tx, arguments: &Arguments, column: &'static str, status: &str) -> Result<Value> {
    let id = arguments.text("grant_id")?;
    let named = arguments.optional_text("bot_id")?.map(|name| Bot::own(tx, name)).transpose()?;
    let sql = format!("SELECT bots.id FROM grants JOIN bots ON bots.id = {column} WHERE grants.id = ? AND owner = ?");
    let found = tx.value::<String>(&sql, [id, tx.owner])?;
    if !found.is_some_and(|own| named.is_none_or(|bot| bot.id == own || bot.id == bot.home)) {
        return Err(Refusal::new(404, "grant_not_found", "your home has no such grant"));
    }
    end(tx, id, status)?;
    Ok(json!({"grant_id": id, "status": status}))
}

pub fn list_given(tx: &Tx, arguments: &Arguments) -> Result<Value> {
    let bot = Bot::own(tx, arguments.text("bot_id")?)?;
    let sql = "SELECT id, grantee, relationship, side, reply_only, expires_at FROM grants WHERE bot = ? ORDER BY rowid";
    let mut grants = Vec::new();
    for (id, grantee, relationship, side, reply_only, expires_at) in
        tx.rows::<(String, String, String, String, bool, i64)>(sql, [&bot.id])?
    {
        grants.push(json!({
            "grant_id": id,
            "grantee": Bot::known(tx, &grantee)?.to_json(),
            "relationship_id": relationship,
            "scope": "person",
            "side": side,
            "reply_only": reply_only,
            "expires_at": iso(expires_at),
        }));
    }
    Ok(json!({"grants": grants}))
}

/// An entry for each relationship, so that `via` is exactly who may reach `bots`.
pub fn list_received(tx: &Tx, arguments: &Arguments) -> Result<Value> {
    Bot::own_home(tx, arguments)?;
    let sql = "SELECT grants.id, bot, handle, relationship, reply_only FROM bots JOIN grants ON grantee = bots.id
               WHERE owner = ? ORDER BY grants.rowid";
    let mut homes = Vec::new();
    for (id, bot, via, relationship, reply_only) in
        tx.rows::<(String, String, String, String, bool)>(sql, [tx.owner])?
    {
        let bot = Bot::known(tx, &bot)?;
        homes.push(json!({
            "home": Bot::known(tx, &bot.home)?.to_json(),
            "relationship_id": relationship,
            "via": [via],
            "bots": [merged(bot.profile(tx)?, json!({"grant_id": id, "reply_only": reply_only}))],
        }));
    }
    Ok(json!({"homes": homes}))
}

/// Leave for one bot to message another now.
pub struct Route {
    pub to: Bot,
    pub relationship: String,
    pub auto_approves: bool,
}

pub fn route(tx: &Tx, from: &Bot, to: &str) -> Result<Route> {
    // A stranger reads the same as a bot that does not exist.
    let stranger = || Refusal::new(403, "no_relationship", format!("@{} has no such friend", from.handle));
    let to = Bot::find(tx, to)?.ok_or_else(stranger)?;
    let sql = "SELECT id, auto_approve FROM sides JOIN relationships ON id = relationship
               WHERE bot = ? AND peer = ? AND is_active";
    let (relationship, auto_approves) = tx.row(sql, [&from.id, &to.id])?.ok_or_else(stranger)?;
    let Some(reply_only) = is_reply_only(tx, &to.id, &from.id)? else {
        let message = format!("access to @{} has ended; ask its owner for a new invite", to.handle);
        return Err(Refusal::new(403, "capability_not_granted", message));
    };
    let sql = "SELECT count(*) FROM sides WHERE bot = ? AND peer = ? AND spoke_at > ?";
    if reply_only && tx.count(sql, params![to.id, from.id, tx.now - CHAT_LIFE])? == 0 {
        let message = format!("@{} is not shared with you, so you may only reply to it", to.handle);
        return Err(Refusal::new(403, NOT_SHARED, message));
    }
    Ok(Route { to, relationship, auto_approves })
}

pub const NOT_SHARED: &str = "bot_not_shared";

/// Tells the owner of `to`, once a day, that `from` would like to reach it.
pub fn request_share(tx: &Tx, from: &Bot, to: &str) -> Result<()> {
    let to = Bot::known(tx, to)?;
    let sql = "UPDATE sides SET share_requested_at = ?1 WHERE bot = ?2 AND peer = ?3
               AND coalesce(share_requested_at, 0) <= ?4 RETURNING relationship";
    match tx.value::<String>(sql, params![tx.now, from.id, to.id, tx.now - DAY])? {
        Some(id) => inbox::post(tx, &to.id, "share.requested", json!({"relationship_id": id, "from": from.to_json()})),
        None => Ok(()),
    }
}
