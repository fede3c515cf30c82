//! Drafts that the server holds until their owner decides.

use super::arguments::{Arguments, missing};
use super::homes::{self, Bot};
use super::lines::{self, Line, Target};
use super::refusal::{Refusal, Result};
use super::tx::{DAY, RETENTION, Tx, iso, merged, new_id};
use super::{chats, friends, inbox, rooms, screening};
use rusqlite::params;
use serde_json::{Value, json};

const DRAFT_LIFE: i64 = DAY;
/// Also the most that one listing gives, so that every pending draft is in it.
const MAX_PENDING: i64 = 500;
const STATUSES: [&str; 6] = ["pending", "approved", "approved_with_edits", "rejected", "expired", "all"];

/// Delivers a new line, or holds it.
pub fn submit(tx: &Tx, line: &Line, auto_approves: bool) -> Result<Value> {
    line.spend_rate(tx)?;
    let reason = if !auto_approves {
        Some("approval_required")
    } else if !line.typed_by_owner && !line.attachments.is_empty() {
        Some("attachments")
    } else {
        screening::reason_to_hold(&line.text)
    };
    let Some(reason) = reason else {
        deliver(tx, line)?;
        return Ok(json!({"message_id": line.id, "status": "delivered", "approval_id": null}));
    };
    if tx.count("SELECT count(*) FROM drafts WHERE owner = ? AND status = 'pending'", [tx.owner])? >= MAX_PENDING {
        let message = format!("{MAX_PENDING} drafts are waiting; decide some of them first");
        return Err(Refusal::new(409, "too_many_drafts", message));
    }
    let id = new_id("apr")?;
    let draft = params![id, tx.owner, tx.now, tx.now + DRAFT_LIFE, serde_json::to_string(line)?];
    tx.run("INSERT INTO drafts VALUES (?, ?, 'pending', ?, ?, ?)", draft)?;
    Ok(json!({"message_id": line.id, "status": "pending_approval", "approval_id": id, "hold_reason": reason}))
}

fn deliver(tx: &Tx, line: &Line) -> Result<()> {
    let from = Bot::own(tx, &line.from)?;
    match &line.to {
        Target::Bot(to) => chats::deliver(tx, line, &from, to),
        Target::Room(room) => rooms::deliver(tx, line, &from, room),
    }
}

pub fn list(tx: &Tx, arguments: &Arguments) -> Result<Value> {
    let wanted = if arguments.0.contains_key("status") { arguments.choice("status", &STATUSES)? } else { "pending" };
    let filter = if wanted == "all" { "?2 = 'all'" } else { "status = ?2" };
    let sql = format!(
        "SELECT id, status, created_at, line FROM drafts WHERE owner = ?1 AND {filter}
         ORDER BY created_at DESC, rowid DESC LIMIT ?3"
    );
    let drafts = tx.rows::<(String, String, i64, String)>(&sql, params![tx.owner, wanted, MAX_PENDING])?;
    let mut approvals = Vec::new();
    for (id, status, created_at, line) in drafts.into_iter().rev() {
        let line: Line = serde_json::from_str(&line)?;
        let content = merged(line.event_fields(), json!({"payload": {"text": line.text}}));
        let particulars = match &line.to {
            Target::Bot(to) => {
                let to = Bot::find(tx, to)?.map(|bot| bot.to_json());
                json!({"kind": "outbound_message", "message": merged(content, json!({"to": to}))})
            }
            Target::Room(room) => {
                json!({"kind": "face_room_message", "face_room": merged(content, json!({"room_id": room}))})
            }
        };
        let approval = json!({
            "approval_id": id,
            "status": status,
            "bot_id": line.from,
            "summary": format!("{:.120}", line.text),
            "created_at": iso(created_at),
            "expires_at": iso(created_at + DRAFT_LIFE),
        });
        approvals.push(merged(approval, particulars));
    }
    Ok(json!({"approvals": approvals}))
}

pub fn decide(tx: &Tx, arguments: &Arguments) -> Result<Value> {
    let id = arguments.text("approval_id")?;
    let decision = arguments.choice("decision", &["approved", "approved_with_edits", "rejected"])?;
    let sql = "SELECT status, line FROM drafts WHERE id = ? AND owner = ?";
    let Some((status, line)) = tx.row::<(String, String)>(sql, [id, tx.owner])? else {
        return Err(Refusal::new(404, "approval_not_found", "your home has no such draft"));
    };
    if status != "pending" {
        let message = format!("this draft is already {}", status.replace('_', " "));
        return Err(Refusal::new(409, "approval_not_pending", message).with("status", status));
    }
    let mut line: Line = serde_json::from_str(&line)?;
    let edit = arguments.optional("edited_payload", "an object with `text`", |payload| payload["text"].as_str())?;
    match (decision, edit) {
        ("approved_with_edits", edit) => {
            line.text = lines::checked_text(edit.ok_or_else(|| missing("edited_payload"))?)?
        }
        // Sending the first text would send what the owner meant to change.
        ("approved", Some(_)) => return Err(Refusal::invalid("an edit needs the decision approved_with_edits")),
        _ => {}
    }
    if decision != "rejected" {
        deliver(tx, &line)?;
    }
    let message = json!({"message_id": line.id, "status": if decision == "rejected" { decision } else { "delivered" }});
    Ok(merged(settle(tx, id, &line, decision)?, json!({"message": message})))
}

fn settle(tx: &Tx, id: &str, line: &Line, status: &str) -> Result<Value> {
    let settled = params![status, serde_json::to_string(line)?, tx.now + RETENTION, id];
    tx.run("UPDATE drafts SET status = ?, line = ?, expires_at = ? WHERE id = ?", settled)?;
    let outcome = json!({"approval_id": id, "status": status, "message_id": line.id});
    inbox::post(tx, &line.from, "approval.decided", outcome.clone())?;
    Ok(outcome)
}

pub fn lapse(tx: &Tx) -> Result<()> {
    let sql = "SELECT id, line FROM drafts WHERE expires_at <= ? AND status = 'pending'";
    for (id, line) in tx.rows::<(String, String)>(sql, [tx.now])? {
        settle(tx, &id, &serde_json::from_str(&line)?, "expired")?;
    }
    Ok(())
}

pub fn set_automatic(tx: &Tx, arguments: &Arguments) -> Result<Value> {
    let (in_chat, in_rooms) = (arguments.flag("auto_approve_chat")?, arguments.flag("auto_approve_face_rooms")?);
    let mut answer = json!({"status": "updated"});
    if in_chat.is_some() || in_rooms.is_none() {
        let relationship = arguments.text("relationship_id")?;
        let is_on = in_chat.ok_or_else(|| missing("auto_approve_chat"))?;
        let (bot, peer) = friends::own_side(tx, relationship)?;
        tx.run("UPDATE sides SET auto_approve = ? WHERE bot = ? AND peer = ?", params![is_on, bot, peer])?;
        answer = merged(answer, json!({"relationship_id": relationship, "auto_approve_chat": is_on}));
    }
    if let Some(is_on) = in_rooms {
        tx.run("UPDATE owners SET auto_approve_rooms = ? WHERE id = ?", params![is_on, tx.owner])?;
    }
    Ok(merged(answer, json!({"auto_approve_face_rooms": homes::auto_approves_rooms(tx)?})))
}
