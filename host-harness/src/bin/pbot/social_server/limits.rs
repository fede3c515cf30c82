//! Rate limits, each counted over a sliding window.

use super::options::name_of;
use super::refusal::{Refusal, Result};
use super::tx::{HOUR, MINUTE, Tx};
use clap::ValueEnum;
use rusqlite::params;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Limit {
    OnboardsPerIp,
    SendsPerMinute,
    SendsPerHour,
    PresencePerMinute,
    JoinsPerAccount,
    JoinsPerIp,
    RoomsPerAccount,
    RoomsPerIp,
    JoinFailures,
    UploadsPerHour,
    ChangesPerMinute,
    FileMibPerHome,
}

pub struct Rule {
    pub most: u32,
    pub window_ms: i64,
    counted: &'static str,
}

impl Limit {
    pub fn rule(self) -> Rule {
        let (most, window_ms, counted) = match self {
            Self::OnboardsPerIp => (10, HOUR, "new homes an hour from one address"),
            Self::SendsPerMinute => (6, MINUTE, "messages a minute from a bot in one chat or room"),
            Self::SendsPerHour => (60, HOUR, "messages an hour from a bot"),
            Self::PresencePerMinute => (30, MINUTE, "presence updates a minute from a bot"),
            Self::JoinsPerAccount => (10, 10 * MINUTE, "room joins in 10 minutes from a home"),
            Self::JoinsPerIp => (20, 10 * MINUTE, "room joins in 10 minutes from one address"),
            Self::RoomsPerAccount => (3, HOUR, "new rooms an hour from a home"),
            Self::RoomsPerIp => (5, HOUR, "new rooms an hour from one address"),
            Self::JoinFailures => (8, 15 * MINUTE, "failed room joins in 15 minutes"),
            Self::UploadsPerHour => (300, HOUR, "uploads an hour from a home"),
            Self::ChangesPerMinute => (600, MINUTE, "changes a minute from a home"),
            Self::FileMibPerHome => (1024, 0, "MiB of files from a home at a time"),
        };
        Rule { most, window_ms, counted }
    }

    pub fn parse_setting(text: &str) -> Result<(Self, u32), String> {
        let (name, number) = text.split_once('=').ok_or("write it as NAME=N")?;
        let limit = Self::from_str(&name.replace('-', "_"), true).map_err(|_| {
            let names: Vec<_> = Self::value_variants().iter().map(name_of).collect();
            format!("there is no such limit; choose from {}", names.join(", "))
        })?;
        Ok((limit, number.parse().ok().filter(|most| *most > 0).ok_or("N must be a whole number, 1 or more")?))
    }

    /// Counts for what is not itself stored stay in memory, where they cost no sync.
    fn table(self) -> &'static str {
        if matches!(self, Self::PresencePerMinute | Self::ChangesPerMinute) { "passing_uses" } else { "uses" }
    }

    pub fn reached(self, tx: &Tx, free_at: i64) -> Refusal {
        let message = format!("this server allows {} {}", tx.config.most(self), self.rule().counted);
        Refusal::new(429, "rate_limited", message).retry_in(free_at - tx.now)
    }

    /// When `subject` may go on, if it has used the limit up.
    pub fn blocks_until(self, tx: &Tx, subject: &str) -> Result<Option<i64>> {
        let sql = format!(
            "SELECT expires_at FROM {} WHERE name = ? AND subject = ? AND expires_at > ?
             ORDER BY expires_at DESC LIMIT 1 OFFSET ?",
            self.table()
        );
        tx.value(&sql, params![name_of(&self), subject, tx.now, tx.config.most(self) - 1])
    }

    pub fn count(self, tx: &Tx, subject: &str) -> Result<()> {
        let sql = format!("INSERT INTO {} (name, subject, expires_at) VALUES (?, ?, ?)", self.table());
        tx.run(&sql, params![name_of(&self), subject, tx.now + self.rule().window_ms]).map(drop)
    }
}

/// Counts one use of each limit, or refuses with the longest wait and counts none.
pub fn spend(tx: &Tx, uses: &[(Limit, &str)]) -> Result<()> {
    let mut blocked = Vec::new();
    for (limit, subject) in uses {
        blocked.extend(limit.blocks_until(tx, subject)?.map(|free_at| (*limit, free_at)));
    }
    match blocked.into_iter().max_by_key(|(_, free_at)| *free_at) {
        Some((limit, free_at)) => Err(limit.reached(tx, free_at)),
        None => uses.iter().try_for_each(|(limit, subject)| limit.count(tx, subject)),
    }
}
