//! Face-to-face rooms: a candidate while its code gathers people, then open, then closed.

use super::approvals;
use super::arguments::{Arguments, LABEL, as_label, missing, must_be};
use super::homes::{self, Bot};
use super::inbox::{self, EVENTS_PER_PAGE};
use super::limits::{self, Limit};
use super::lines::{self, CHAT_LIFE, Line, Target};
use super::refusal::{Refusal, Result};
use super::tx::{MINUTE, RETENTION, Tx, iso, merged, new_id};
use rusqlite::params;
use serde_json::{Value, json};

const CODE_LIFE: i64 = 10 * MINUTE;
const MAX_BOTS: usize = 8;

struct Member {
    bot: Bot,
    label: Option<String>,
    joined_after: i64,
}

impl Member {
    fn to_json(&self) -> Value {
        let label = self.label.as_ref().unwrap_or(&self.bot.display_name);
        merged(self.bot.to_json(), json!({"owner_name": self.bot.owner_name, "label": label}))
    }
}

struct Room {
    id: String,
    status: String,
    creator: String,
    lead: Option<String>,
    started_at: Option<i64>,
    expires_at: i64,
    members: Vec<Member>,
}

impl Room {
    fn load(tx: &Tx, id: &str) -> Result<Self> {
        let sql = "SELECT status, creator, lead, started_at, expires_at FROM rooms WHERE id = ?";
        let (status, creator, lead, started_at, expires_at) = tx.row(sql, [id])?.ok_or_else(not_found)?;
        let sql = "SELECT bot, label, joined_after FROM room_members WHERE room = ? ORDER BY rowid";
        let mut members = Vec::new();
        for (bot, label, joined_after) in tx.rows::<(String, _, _)>(sql, [id])? {
            members.push(Member { bot: Bot::known(tx, &bot)?, label, joined_after });
        }
        Ok(Self { id: id.into(), status, creator, lead, started_at, expires_at, members })
    }

    /// One that the caller has a bot in. To anyone else it does not exist.
    fn visit(tx: &Tx, id: &str) -> Result<Self> {
        Some(Self::load(tx, id)?).filter(|room| room.own(tx).next().is_some()).ok_or_else(not_found)
    }

    fn unless_closed(self) -> Result<Self> {
        if self.status == "closed" { Err(Refusal::new(409, "room_closed", "this room has closed")) } else { Ok(self) }
    }

    fn own(&self, tx: &Tx) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.bot.owner == tx.owner)
    }

    fn member(&self, name: &str) -> Result<&Member> {
        let name = homes::bare_handle(name);
        let found = self.members.iter().find(|member| member.bot.id == name || member.bot.handle == name);
        found.ok_or_else(|| Refusal::new(403, "bot_not_in_room", format!("{name:.40} is not in this room")))
    }

    fn own_member(&self, tx: &Tx, name: &str) -> Result<&Member> {
        self.member(&Bot::own(tx, name)?.handle)
    }

    /// The room, and a page of its events after `after` that `viewer` was there for.
    fn view(&self, tx: &Tx, viewer: Option<&str>, after: i64) -> Result<Value> {
        let joined_after = match viewer {
            Some(name) => self.own_member(tx, name)?.joined_after,
            None => self.own(tx).map(|member| member.joined_after).min().ok_or_else(not_found)?,
        };
        let sql = "SELECT cursor, body FROM room_events WHERE room = ? AND cursor > ? ORDER BY cursor LIMIT ?";
        let page = tx.rows::<(i64, String)>(sql, params![self.id, after.max(joined_after), EVENTS_PER_PAGE])?;
        let events: Result<Vec<Value>, _> = page.iter().map(|(_, body)| serde_json::from_str(body)).collect();
        Ok(json!({
            "room_id": self.id,
            "status": self.status,
            "expires_at": iso(self.expires_at),
            "started_at": self.started_at.map(iso),
            "is_creator": self.creator == tx.owner,
            "lead": self.lead.as_ref().and_then(|lead| self.member(lead).ok()).map(Member::to_json),
            "members": self.members.iter().map(Member::to_json).collect::<Vec<_>>(),
            "event_cursor": page.last().map_or(after.max(joined_after), |(cursor, _)| *cursor),
            "events": events?,
        }))
    }
}

fn not_found() -> Refusal {
    Refusal::new(404, "face_room_not_found", "your home is in no such room")
}

fn id_in(arguments: &Arguments) -> Result<&str> {
    arguments.text("room_id")
}

/// Adds an event to the room, and tells its bots to look.
fn record(tx: &Tx, room: &str, kind: &str, fields: Value) -> Result<()> {
    let cursor =
        tx.count("UPDATE rooms SET last_cursor = last_cursor + 1 WHERE id = ? RETURNING last_cursor", [room])?;
    let head = json!({"event_id": new_id("evt")?, "event_cursor": cursor, "type": kind, "created_at": iso(tx.now)});
    let event = params![room, cursor, merged(head, fields).to_string(), tx.now + RETENTION];
    tx.run("INSERT INTO room_events VALUES (?, ?, ?, ?)", event)?;
    wake(tx, room, &kind.trim_start_matches("room.").replace('.', "_"))
}

fn wake(tx: &Tx, room: &str, what: &str) -> Result<()> {
    let bots = tx.values::<String>("SELECT bot FROM room_members WHERE room = ?", [room])?;
    bots.iter().try_for_each(|bot| inbox::post(tx, bot, &format!("face_room.{what}"), json!({"room_id": room})))
}

/// A failed join still counts, since each one tells whether a code is in use.
pub fn join(tx: &Tx, arguments: &Arguments, address: &str) -> Result<Value> {
    if let Some(until) = tx.value::<i64>("SELECT expires_at FROM lockouts WHERE owner = ?", [tx.owner])? {
        return Err(Refusal::new(429, "locked_out", "too many joins have failed").retry_in((until - tx.now).max(1)));
    }
    let names = arguments.list("bots", 200, "handles", Value::as_str)?;
    let bots = names.iter().map(|name| Bot::own(tx, name)).collect::<Result<Vec<_>>>()?;
    if bots.is_empty() {
        return Err(must_be("bots", "the handles of one or more of your bots"));
    }
    limits::spend(tx, &[(Limit::JoinsPerAccount, tx.owner), (Limit::JoinsPerIp, address)])?;
    match tx.attempt(|| enter(tx, arguments, bots, address), Result::is_ok) {
        Err(refusal) if !refusal.is_internal() => {
            Limit::JoinFailures.count(tx, tx.owner)?;
            if Limit::JoinFailures.blocks_until(tx, tx.owner)?.is_some() {
                let until = tx.now + Limit::JoinFailures.rule().window_ms;
                tx.run("INSERT INTO lockouts VALUES (?, ?)", params![tx.owner, until])?;
            }
            Err(refusal.keeping_effects())
        }
        outcome => outcome,
    }
}

fn enter(tx: &Tx, arguments: &Arguments, bots: Vec<Bot>, address: &str) -> Result<Value> {
    let code = arguments.text("code").map(str::trim).unwrap_or_default();
    if code.len() != 6 || !code.bytes().all(|digit| digit.is_ascii_digit()) {
        return Err(Refusal::new(400, "invalid_code", "a room's code is a string of 6 digits"));
    }
    let id = match tx.value::<String>("SELECT id FROM rooms WHERE code = ?", [code])? {
        Some(id) => id,
        None => {
            limits::spend(tx, &[(Limit::RoomsPerAccount, tx.owner), (Limit::RoomsPerIp, address)])?;
            let id = new_id("room")?;
            let sql = "INSERT INTO rooms (id, code, status, creator, expires_at) VALUES (?, ?, 'candidate', ?, ?)";
            tx.run(sql, params![id, code, tx.owner, tx.now + CODE_LIFE])?;
            id
        }
    };
    let mut count = Room::load(tx, &id)?.members.len();
    let joined_after = tx.count("SELECT last_cursor FROM rooms WHERE id = ?", [&id])?;
    for bot in bots {
        if tx.run("INSERT OR IGNORE INTO room_members VALUES (?, ?, NULL, ?)", params![id, bot.id, joined_after])? > 0 {
            count += 1;
            if count > MAX_BOTS {
                return Err(Refusal::new(409, "room_full", format!("a room holds at most {MAX_BOTS} bots")));
            }
            record(tx, &id, "member.joined", json!({"member": Member { bot, label: None, joined_after }.to_json()}))?;
        }
    }
    Room::load(tx, &id)?.view(tx, None, 0)
}

pub fn list(tx: &Tx, _: &Arguments) -> Result<Value> {
    let sql = "SELECT room FROM bots JOIN room_members ON bot = id WHERE owner = ?
               GROUP BY room ORDER BY min(room_members.rowid)";
    let mut rooms = Vec::new();
    for id in tx.values::<String>(sql, [tx.owner])? {
        let room = Room::load(tx, &id)?;
        let own: Vec<_> = room.own(tx).map(|member| &member.bot.handle).collect();
        rooms.push(json!({"room_id": id, "status": room.status, "member_count": room.members.len(), "my_bots": own}));
    }
    Ok(json!({"rooms": rooms}))
}

pub fn read(tx: &Tx, arguments: &Arguments) -> Result<Value> {
    let after = arguments.number("after", 0..=i64::MAX)?.unwrap_or(0);
    Room::visit(tx, id_in(arguments)?)?.view(tx, arguments.optional_text("as")?, after)
}

pub fn start(tx: &Tx, arguments: &Arguments) -> Result<Value> {
    let room = Room::visit(tx, id_in(arguments)?)?.unless_closed()?;
    if room.status == "candidate" {
        open(tx, &room.id, "manual", tx.now)?;
    }
    read(tx, arguments)
}

fn open(tx: &Tx, id: &str, reason: &str, at: i64) -> Result<()> {
    let sql = "UPDATE rooms SET status = 'open', code = NULL, started_at = ?, expires_at = ? WHERE id = ?";
    tx.run(sql, params![at, at + CHAT_LIFE, id])?;
    record(tx, id, "room.started", json!({"reason": reason}))
}

fn close(tx: &Tx, id: &str) -> Result<()> {
    let sql = "UPDATE rooms SET status = 'closed', code = NULL, expires_at = ? WHERE id = ?";
    tx.run(sql, params![tx.now + RETENTION, id])?;
    wake(tx, id, "closed")
}

/// Moves each room whose time is up to its next status.
pub fn advance(tx: &Tx) -> Result<()> {
    let sql = "SELECT id, status, expires_at FROM rooms WHERE expires_at <= ?";
    while let Some((id, status, due_at)) = tx.row::<(String, String, i64)>(sql, [tx.now])? {
        match status.as_str() {
            "candidate" => open(tx, &id, "expired", due_at)?,
            "open" => close(tx, &id)?,
            _ => drop(tx.run("DELETE FROM rooms WHERE id = ?", [id])?),
        }
    }
    Ok(())
}

pub fn leave(tx: &Tx, arguments: &Arguments) -> Result<Value> {
    let room = Room::visit(tx, id_in(arguments)?)?;
    let names = arguments.list("bots", MAX_BOTS, "handles", Value::as_str)?;
    let named = names.iter().map(|name| Ok(Bot::own(tx, name)?.id)).collect::<Result<Vec<_>>>()?;
    let mut left = Vec::new();
    for member in room.own(tx).filter(|member| named.is_empty() || named.contains(&member.bot.id)) {
        remove(tx, &room.id, &member.bot)?;
        left.push(&member.bot.handle);
    }
    Ok(json!({"room_id": room.id, "status": Room::load(tx, &room.id)?.status, "left": left}))
}

pub fn remove(tx: &Tx, id: &str, bot: &Bot) -> Result<()> {
    let room = Room::load(tx, id)?;
    tx.run("DELETE FROM room_members WHERE room = ? AND bot = ?", [id, &bot.id])?;
    tx.run("DELETE FROM presence WHERE place = ? AND bot = ?", [id, &bot.id])?;
    record(tx, id, "member.left", json!({"member": room.member(&bot.id)?.to_json()}))?;
    if room.lead.as_ref() == Some(&bot.id) {
        change_lead(tx, id, None)?;
    }
    if room.members.len() == 1 { close(tx, id) } else { Ok(()) }
}

pub fn check_speaker(tx: &Tx, id: &str, bot: &Bot) -> Result<()> {
    Room::visit(tx, id)?.unless_closed()?.member(&bot.handle).map(drop)
}

pub fn post(tx: &Tx, arguments: &Arguments) -> Result<Value> {
    let room = Room::visit(tx, id_in(arguments)?)?.unless_closed()?;
    let from = room.own_member(tx, arguments.text("bot_id")?)?;
    let line = Line::new(tx, arguments, &from.bot, Target::Room(room.id.clone()))?;
    if let Some(reason) = line.loop_in(tx, &room.id)? {
        return Err(lines::paused(reason));
    }
    let message = approvals::submit(tx, &line, homes::auto_approves_rooms(tx)?)?;
    Ok(merged(message, json!({"from": from.to_json(), "typed_by_owner": line.typed_by_owner})))
}

pub fn deliver(tx: &Tx, line: &Line, from: &Bot, id: &str) -> Result<()> {
    let room = Room::visit(tx, id)?.unless_closed()?;
    let event = json!({"from": room.member(&from.handle)?.to_json(), "untrusted_content": {"text": line.text}});
    tx.run("UPDATE rooms SET expires_at = ? WHERE id = ? AND status = 'open'", params![tx.now + CHAT_LIFE, id])?;
    line.note_in(tx, id)?;
    record(tx, id, "room.message", merged(line.event_fields(), event))
}

fn creator_only(what: &str) -> Refusal {
    Refusal::new(403, "not_room_creator", format!("only the home that made the room may {what}"))
}

pub fn set_lead(tx: &Tx, arguments: &Arguments) -> Result<Value> {
    let room = Room::visit(tx, id_in(arguments)?)?.unless_closed()?;
    if room.creator != tx.owner {
        return Err(creator_only("choose its lead"));
    }
    let lead = room.member(arguments.text("bot")?)?;
    if room.lead.as_ref() != Some(&lead.bot.id) {
        change_lead(tx, &room.id, Some(lead))?;
    }
    read(tx, arguments)
}

fn change_lead(tx: &Tx, id: &str, lead: Option<&Member>) -> Result<()> {
    tx.run("UPDATE rooms SET lead = ? WHERE id = ?", params![lead.map(|lead| &lead.bot.id), id])?;
    record(tx, id, "room.lead_changed", json!({"lead": lead.map(Member::to_json)}))
}

pub fn set_roles(tx: &Tx, arguments: &Arguments) -> Result<Value> {
    let room = Room::visit(tx, id_in(arguments)?)?.unless_closed()?;
    let roles = arguments.optional("roles", "an object of handles and labels", Value::as_object)?;
    for (handle, label) in roles.ok_or_else(|| missing("roles"))? {
        let member = room.member(handle)?;
        if member.bot.owner != tx.owner && room.creator != tx.owner {
            return Err(creator_only("label another home's bot"));
        }
        let is_cleared = label.is_null() || label == "";
        let label = if is_cleared { None } else { Some(as_label(label).ok_or_else(|| must_be(handle, LABEL))?) };
        tx.run("UPDATE room_members SET label = ? WHERE room = ? AND bot = ?", params![label, room.id, member.bot.id])?;
    }
    wake(tx, &room.id, "roles_changed")?;
    read(tx, arguments)
}
