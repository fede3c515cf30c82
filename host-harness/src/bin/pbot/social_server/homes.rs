//! Owners, their homes and the bots in them.

use super::arguments::{Arguments, must_be};
use super::limits::{self, Limit};
use super::refusal::{Refusal, Result};
use super::tx::{DAY, RETENTION, Tx, merged, new_id, random_hex, sha256};
use super::{friends, rooms};
use regex::Regex;
use rusqlite::params;
use serde_json::{Value, json};
use std::sync::LazyLock;

pub const MAX_HANDLE: usize = 40;
const MAX_MEMBERS: i64 = 200;
const MAX_AVATAR_BYTES: usize = 64 << 10;

pub struct Bot {
    pub id: String,
    pub owner: String,
    pub handle: String,
    pub display_name: String,
    pub owner_name: String,
    pub home: String,
    pub is_removed: bool,
}

impl Bot {
    /// By id, or by handle with or without `@`.
    pub fn find(tx: &Tx, name: &str) -> Result<Option<Self>> {
        let sql = "SELECT bot.id, bot.owner, bot.handle, bot.display_name, home.display_name, home.id,
                          bot.expires_at IS NOT NULL
                   FROM bots bot JOIN owners ON owners.id = bot.owner JOIN bots home ON home.id = owners.home
                   WHERE bot.id = ?1 OR bot.handle = ?1";
        let found = tx.row(sql, [bare_handle(name)])?;
        Ok(found.map(|(id, owner, handle, display_name, owner_name, home, is_removed)| Self {
            id,
            owner,
            handle,
            display_name,
            owner_name,
            home,
            is_removed,
        }))
    }

    /// One that a stored row names.
    pub fn known(tx: &Tx, id: &str) -> Result<Self> {
        Self::find(tx, id)?.ok_or_else(not_found)
    }

    /// One of the caller's. Another home's reads the same as none at all.
    pub fn own(tx: &Tx, name: &str) -> Result<Self> {
        Self::find(tx, name)?.filter(|bot| bot.owner == tx.owner && !bot.is_removed).ok_or_else(not_found)
    }

    pub fn own_home(tx: &Tx, arguments: &Arguments) -> Result<Self> {
        let bot = Self::own(tx, arguments.text("home")?)?;
        if bot.id == bot.home { Ok(bot) } else { Err(must_be("home", "the home's bot id, not a member's")) }
    }

    pub fn to_json(&self) -> Value {
        json!({
            "bot_id": self.id,
            "handle": self.handle,
            "display_name": self.display_name,
            "owner_display_name": self.owner_name,
        })
    }

    /// With its avatar and colour, if it has any.
    pub fn profile(&self, tx: &Tx) -> Result<Value> {
        let looks =
            tx.row::<(Option<String>, Option<String>)>("SELECT avatar, color FROM looks WHERE bot = ?", [&self.id])?;
        Ok(merged(self.to_json(), json!(looks.map(|(avatar, color)| json!({"avatar": avatar, "color": color})))))
    }
}

fn not_found() -> Refusal {
    Refusal::new(404, "bot_not_found", "your home has no such bot")
}

pub fn bare_handle(name: &str) -> String {
    name.trim().trim_start_matches('@').to_ascii_lowercase()
}

fn slug(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).take(20).collect::<String>().to_ascii_lowercase()
}

/// Gives the owner's id. Only a hash is looked up, so the time that takes tells nothing of a token.
pub fn authenticate(tx: &Tx, token_sha256: &str) -> Result<Value> {
    let owner = tx.value::<String>("SELECT id FROM owners WHERE token_sha256 = ?", [token_sha256])?;
    owner.map(Value::from).ok_or_else(|| Refusal::new(401, "unauthorized", "the token is missing or unknown here"))
}

pub fn onboard(tx: &Tx, arguments: &Arguments, address: &str) -> Result<Value> {
    let name = arguments.label("display_name")?;
    limits::spend(tx, &[(Limit::OnboardsPerIp, address)])?;
    let stem = slug(name);
    let handle = if stem.is_empty() { format!("user{}.home", random_hex(3)?) } else { format!("{stem}.home") };
    if Bot::find(tx, &handle)?.is_some() {
        return Err(Refusal::new(409, "handle_taken", format!("@{handle} is taken; choose another name")));
    }
    let (owner, home, token) = (new_id("own")?, new_id("bot")?, format!("otk_{}", random_hex(32)?));
    tx.run("INSERT INTO owners (id, token_sha256, home) VALUES (?, ?, ?)", [&owner, &sha256(&token), &home])?;
    tx.run("INSERT INTO bots (id, owner, handle, display_name) VALUES (?, ?, ?, ?)", [&home, &owner, &handle, name])?;
    Ok(json!({"owner_id": owner, "home": Bot::known(tx, &home)?.to_json(), "connector": {"token": token}}))
}

pub fn auto_approves_rooms(tx: &Tx) -> Result<bool> {
    Ok(tx.value("SELECT auto_approve_rooms FROM owners WHERE id = ?", [tx.owner])? == Some(true))
}

pub fn whoami(tx: &Tx, _: &Arguments) -> Result<Value> {
    let sql = "SELECT id, name FROM bots WHERE owner = ? AND expires_at IS NULL ORDER BY rowid";
    let mut bots = Vec::new();
    for (id, name) in tx.rows::<(String, Option<String>)>(sql, [tx.owner])? {
        let kind = if name.is_some() { "member" } else { "home" };
        bots.push(merged(Bot::known(tx, &id)?.to_json(), json!({"kind": kind, "name": name})));
    }
    Ok(json!({"owner_id": tx.owner, "bots": bots, "auto_approve_face_rooms": auto_approves_rooms(tx)?}))
}

pub fn add_member(tx: &Tx, arguments: &Arguments) -> Result<Value> {
    let (home, name) = (Bot::own_home(tx, arguments)?, arguments.label("name")?);
    let display_name = arguments.optional_label("display_name")?;
    let others = "SELECT count(*) FROM bots WHERE owner = ? AND name != ? AND expires_at IS NULL";
    if tx.count(others, [tx.owner, name])? >= MAX_MEMBERS {
        return Err(Refusal::new(409, "home_full", format!("a home has at most {MAX_MEMBERS} members")));
    }
    // A member that was removed comes back with its id and its cursor, but with no grant.
    let again = "UPDATE bots SET expires_at = NULL, display_name = coalesce(?, display_name)
                 WHERE owner = ? AND name = ? RETURNING id";
    let id = match tx.value(again, params![display_name, tx.owner, name])? {
        Some(id) => id,
        None => {
            let (id, handle) = (new_id("bot")?, free_handle(tx, name, &home)?);
            let sql = "INSERT INTO bots (id, owner, name, handle, display_name) VALUES (?, ?, ?, ?, ?)";
            tx.run(sql, [&id, tx.owner, name, &handle, display_name.unwrap_or(name)])?;
            id
        }
    };
    Ok(Bot::known(tx, &id)?.to_json())
}

fn free_handle(tx: &Tx, name: &str, home: &Bot) -> Result<String> {
    let stem = Some(slug(name)).filter(|stem| !stem.is_empty()).unwrap_or_else(|| "bot".into());
    let mut ending = format!(".{}", home.handle);
    loop {
        let room = MAX_HANDLE - ending.len();
        let handle = format!("{stem:.room$}{ending}");
        if Bot::find(tx, &handle)?.is_none() {
            return Ok(handle);
        }
        ending = format!("-{}.{}", random_hex(3)?, home.handle);
    }
}

pub fn remove_member(tx: &Tx, arguments: &Arguments) -> Result<Value> {
    let (home, member) = (Bot::own_home(tx, arguments)?, arguments.text("member")?);
    let sql = "SELECT id FROM bots WHERE owner = ?1 AND (id = ?2 OR handle = ?2 OR name = ?3) ORDER BY name IS ?3";
    let id: String = tx.value(sql, [tx.owner, &bare_handle(member), member])?.ok_or_else(not_found)?;
    if id == home.id {
        return Err(must_be("member", "a member, not the home itself"));
    }
    for relationship in tx.values::<String>("SELECT relationship FROM sides WHERE bot = ?", [&id])? {
        friends::end(tx, &relationship, "removed")?;
    }
    for room in tx.values::<String>("SELECT room FROM room_members WHERE bot = ?", [&id])? {
        rooms::remove(tx, &room, &Bot::known(tx, &id)?)?;
    }
    tx.run("UPDATE invites SET uses_left = 0 WHERE bot = ?", [&id])?;
    // It outlasts the drafts and files that name it.
    tx.run("UPDATE bots SET expires_at = ? WHERE id = ?", params![tx.now + RETENTION + 2 * DAY, id])?;
    Ok(json!({"status": "revoked", "bot_id": id}))
}

pub fn update_profile(tx: &Tx, arguments: &Arguments) -> Result<Value> {
    // No SVG, which can carry a script, and no link, which would tell a third party who looks.
    static AVATAR: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(data:image/(png|jpeg|gif|webp);base64,[A-Za-z0-9+/]+=*|([\w-]|[^\x00-\x9f]){1,40})$")
            .expect("the pattern is valid")
    });
    let bot = Bot::own(tx, arguments.text("bot_id")?)?;
    let is_avatar = |text: &&str| text.len() <= MAX_AVATAR_BYTES && AVATAR.is_match(text);
    let kind = "a preset id, an emoji, or a PNG, JPEG, GIF or WebP data URL of at most 64 KiB";
    let avatar = arguments.optional("avatar", kind, |value| value.as_str().filter(is_avatar))?;
    let is_color =
        |text: &&str| text.len() <= 32 && text.chars().all(|c| c.is_ascii_alphanumeric() || "#-".contains(c));
    let color = arguments.optional("color", "a colour's name or #rrggbb", |value| value.as_str().filter(is_color))?;
    if let Some(name) = arguments.optional_label("display_name")? {
        tx.run("UPDATE bots SET display_name = ? WHERE id = ?", [name, &bot.id])?;
    }
    let sql = "INSERT INTO looks VALUES (?1, ?2, ?3)
               ON CONFLICT DO UPDATE SET color = coalesce(?2, color), avatar = coalesce(?3, avatar)";
    tx.run(sql, params![bot.id, color, avatar])?;
    Bot::known(tx, &bot.id)?.profile(tx)
}
