//! Ends whatever has had its time.

use super::refusal::Result;
use super::tx::Tx;
use super::{approvals, friends, grants, rooms};

/// Tables whose expired rows nobody needs to hear of.
const FORGOTTEN: [&str; 14] = [
    "answers",
    "bots",
    "confirmations",
    "conversations",
    "deliveries",
    "drafts",
    "events",
    "invites",
    "lockouts",
    "passing_uses",
    "presence",
    "recent_lines",
    "room_events",
    "uses",
];

/// Gives the ids of the files to delete once this is committed.
pub fn sweep(tx: &Tx) -> Result<Vec<String>> {
    approvals::lapse(tx)?;
    grants::expire(tx)?;
    friends::expire(tx)?;
    rooms::advance(tx)?;
    for table in FORGOTTEN {
        tx.run(&format!("DELETE FROM {table} WHERE expires_at <= ?"), [tx.now])?;
    }
    tx.values("DELETE FROM attachments WHERE expires_at <= ? RETURNING id", [tx.now])
}
