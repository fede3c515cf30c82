//! Owning a workspace across machines: a token in its row, which a silent holder loses.
//!
//! Only the server's clock decides when a lease runs out. Safety never rests on it: each commit names the token.

use super::link::Link;
use crate::store::settings::host_name;
use crate::store::{OwnedElsewhere, Tenure, random};
use anyhow::Result;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

pub const REPLACED: &str = "another host has taken over this workspace";
const BEATS_PER_LEASE: u32 = 5;
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(50);

/// After a restart of the server, a holder has a whole lease in which to show that it is alive.
const TAKE: &str = "
    UPDATE pbot_stores SET token = $2, seat = $3, holder = $4, expires = clock_timestamp() + make_interval(secs => $5)
    WHERE id = $1 AND (token IS NULL OR seat = $3
        OR greatest(expires, pg_postmaster_start_time() + make_interval(secs => $5)) < clock_timestamp())
    RETURNING id";
const HOLDER: &str = "SELECT token, beats, holder FROM pbot_stores WHERE id = $1";
const BEAT: &str = "
    UPDATE pbot_stores SET beats = beats + 1, expires = clock_timestamp() + make_interval(secs => $3)
    WHERE id = $1 AND token = $2 RETURNING id";
const RELEASE: &str =
    "UPDATE pbot_stores SET token = NULL, seat = NULL, holder = NULL, expires = NULL WHERE id = $1 AND token = $2";

/// Renewed on a thread and connection of its own, so a busy engine keeps it.
pub struct Lease {
    pub token: i64,
    pub length: Duration,
    pub tenure: Tenure,
    /// Dropping it stops the renewals.
    _heart: mpsc::Sender<()>,
}

impl Lease {
    /// A holder is waited for until it leaves, runs out or is seen to renew.
    pub fn take(link: &mut Link, store: i64, seat: &str, length: Duration) -> Result<Self> {
        let (token, seconds) = (random(), length.as_secs_f64());
        let holder = format!("process {} on {}", std::process::id(), host_name());
        let mut last_seen = None;
        while link.query(TAKE, &[&store, &token, &seat, &holder, &seconds])?.is_empty() {
            let rows = link.query(HOLDER, &[&store])?;
            let row = rows.first().ok_or_else(|| anyhow::anyhow!("the workspace was deleted from the database"))?;
            let seen: (Option<i64>, i64) = (row.get(0), row.get(1));
            if last_seen.replace(seen).is_some_and(|last| last.0.is_some() && last.0 == seen.0 && last.1 != seen.1) {
                return Err(OwnedElsewhere(row.get(2)).into());
            }
            thread::sleep(LOOK_AGAIN_AFTER);
        }
        let (tenure, (stop, stopped)) = (Tenure::default(), mpsc::channel());
        let (mut link, held) = (Link::new(link.dial.clone()), tenure.clone());
        thread::spawn(move || {
            while stopped.recv_timeout(length / BEATS_PER_LEASE) == Err(RecvTimeoutError::Timeout) {
                if link.query(BEAT, &[&store, &token, &seconds]).is_ok_and(|rows| rows.is_empty()) {
                    return held.end(REPLACED);
                }
            }
        });
        Ok(Self { token, length, tenure, _heart: stop })
    }

    /// If the server cannot be told, the lease runs out instead.
    pub fn release(self, link: &mut Link, store: i64) {
        drop(link.query(RELEASE, &[&store, &self.token]));
    }
}

impl Tenure {
    pub(super) fn end(&self, reason: &str) {
        self.0.send_modify(|first| *first = first.take().or_else(|| Some(reason.into())));
    }

    pub(super) fn reason_ended(&self) -> Option<String> {
        self.0.borrow().clone()
    }
}
