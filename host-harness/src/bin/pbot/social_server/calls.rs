//! The tools, and what wraps a call: its idempotency key, its confirmation and its share of the home's rate.

use super::arguments::Arguments;
use super::limits::{self, Limit};
use super::options::Feature;
use super::refusal::{Refusal, Result};
use super::tx::{MINUTE, RETENTION, Tx, iso, new_id, sha256};
use super::{approvals, chats, files, friends, grants, homes, inbox, presence};
use rusqlite::params;
use serde_json::{Value, json};

pub type Handler = fn(&Tx, &Arguments) -> Result<Value>;

const CONFIRMATION_LIFE: i64 = 5 * MINUTE;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Read,
    Change,
    /// A change that honours an idempotency key.
    Keyed,
    /// A keyed change that must be confirmed.
    TwoStep,
}

pub fn call_tool(tx: &Tx, name: &str, arguments: &Arguments) -> Result<Value> {
    let (kind, handler): (Kind, Handler) = match name {
        "whoami" => (Kind::Read, homes::whoami),
        "add_home_member" => (Kind::Change, homes::add_member),
        "remove_home_member" => (Kind::Change, homes::remove_member),
        "update_bot_profile" => (Kind::Change, homes::update_profile),
        "create_invite" => (Kind::Keyed, friends::create_invite),
        "join_invite" => (Kind::Keyed, friends::join_invite),
        "list_friends" => (Kind::Read, friends::list),
        "respond_friend_request" => (Kind::TwoStep, friends::respond),
        "remove_friend" => (Kind::TwoStep, friends::remove),
        "list_remote_bots" => (Kind::Read, grants::list_received),
        "list_bot_grants" => (Kind::Read, grants::list_given),
        "revoke_bot_grant" => (Kind::Change, grants::revoke),
        "decline_bot_grant" => (Kind::Change, grants::decline),
        "send_as_member" => (Kind::Keyed, chats::send),
        "extend_conversation" => (Kind::TwoStep, chats::extend),
        "report_not_delivered" if tx.config.has(Feature::ReportNotDelivered) => (Kind::Change, chats::report),
        "list_inbox" => (Kind::Read, inbox::list),
        "list_approvals" => (Kind::Read, approvals::list),
        "decide_approval" => (Kind::TwoStep, approvals::decide),
        "set_auto_approve" => (Kind::TwoStep, approvals::set_automatic),
        "get_attachment" => (Kind::Read, files::describe),
        "set_presence" if tx.config.has(Feature::Presence) => (Kind::Change, presence::set),
        "list_presence" if tx.config.has(Feature::Presence) => (Kind::Read, presence::list),
        _ => return Err(Refusal::new(404, "unknown_tool", format!("unknown tool: {name:.60}"))),
    };
    call(tx, name, kind, arguments, || handler(tx, arguments))
}

pub fn call(
    tx: &Tx,
    action: &str,
    kind: Kind,
    arguments: &Arguments,
    work: impl FnOnce() -> Result<Value>,
) -> Result<Value> {
    if kind == Kind::Read {
        return work();
    }
    let takes_key = kind != Kind::Change && tx.config.has(Feature::IdempotencyKeys);
    let key = if takes_key { arguments.optional_label("idempotency_key")? } else { None };
    let fingerprint = arguments.fingerprint();
    let sql = "SELECT fingerprint, answer FROM answers WHERE owner = ? AND action = ? AND key = ?";
    match tx.row::<(String, String)>(sql, params![tx.owner, action, key])? {
        Some((first, answer)) if first == fingerprint => return Ok(serde_json::from_str(&answer)?),
        Some(_) => return Err(Refusal::new(409, "idempotency_conflict", "this key was used with other arguments")),
        None => limits::spend(tx, &[(Limit::ChangesPerMinute, tx.owner)])?,
    }
    if kind == Kind::TwoStep {
        let Some(code) = arguments.optional_text("confirm_code")? else {
            // A rehearsal, so that nobody is asked to confirm what cannot be done.
            tx.attempt(work, |_| false)?;
            return ask_to_confirm(tx, action, &fingerprint);
        };
        let sql = "DELETE FROM confirmations WHERE code_sha256 = ? AND owner = ? AND action = ? AND fingerprint = ?";
        if tx.run(sql, params![sha256(code), tx.owner, action, fingerprint])? == 0 {
            let message = "this code is used, expired or for other arguments; call again without one";
            return Err(Refusal::new(400, "invalid_confirm_code", message));
        }
    }
    let answer = work()?;
    if key.is_some() {
        let record = params![tx.owner, action, key, fingerprint, answer.to_string(), tx.now + RETENTION];
        tx.run("INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?)", record)?;
    }
    Ok(answer)
}

fn ask_to_confirm(tx: &Tx, action: &str, fingerprint: &str) -> Result<Value> {
    let (code, expires_at) = (new_id("cfm")?, tx.now + CONFIRMATION_LIFE);
    let record = params![sha256(&code), tx.owner, action, fingerprint, expires_at];
    tx.run("INSERT INTO confirmations VALUES (?, ?, ?, ?, ?)", record)?;
    Ok(json!({"status": "confirmation_required", "confirm_code": code, "expires_at": iso(expires_at)}))
}
