//! Counting a query's matches and keeping the first of them, one block at a time.

use super::fold::Needle;
use super::postings;
use super::shelf::{self, Block, Label, Stored};
use super::terms::{Probes, probes};
use crate::api::error::Result;
use crate::kernel::store::Store;
use crate::wit::history::SourceHost;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

pub struct Filter {
    pub host: Option<SourceHost>,
    /// By number.
    pub sessions: Option<Vec<u32>>,
    pub from: i64,
    pub to: i64,
}

#[derive(Serialize, Deserialize)]
pub struct Match {
    pub to: i64,
    pub id: String,
    pub session: u32,
}

/// How many nodes have matched so far, and the first `wanted` of them.
#[derive(Serialize, Deserialize)]
pub struct Tally {
    pub total: u32,
    pub best: Vec<Match>,
    wanted: usize,
}

pub struct Query {
    pub needle: Needle,
    probes: Probes,
}

impl Filter {
    pub fn admits(&self, label: &Label) -> bool {
        self.overlaps(label.from, label.to)
            && self.host.is_none_or(|host| host == label.host)
            && self.sessions.as_ref().is_none_or(|sessions| sessions.contains(&label.session))
    }

    fn overlaps(&self, from: i64, to: i64) -> bool {
        to >= self.from && from <= self.to
    }

    fn admits_all_of(&self, block: &Block) -> bool {
        self.host.is_none() && self.sessions.is_none() && self.from <= block.from && block.to <= self.to
    }
}

impl Tally {
    pub fn new(wanted: usize) -> Self {
        Self { total: 0, best: vec![], wanted }
    }

    /// Whether a node that ends at this time could be among the first.
    fn has_room_for(&self, to: i64) -> bool {
        self.best.get(self.wanted - 1).is_none_or(|last| to >= last.to)
    }

    /// Counts a match. `trim` must follow before the next block.
    pub fn add(&mut self, label: &Label, id: &str) {
        self.total += 1;
        self.best.push(Match { to: label.to, id: id.into(), session: label.session });
    }

    pub fn trim(&mut self) {
        self.best.sort_by(|a, b| (Reverse(a.to), &a.id, a.session).cmp(&(Reverse(b.to), &b.id, b.session)));
        self.best.truncate(self.wanted);
    }
}

impl Query {
    pub fn new(needle: Needle) -> Self {
        Self { probes: probes(&needle.folded), needle }
    }

    pub fn scan(&self, store: &Store, block: &Block, filter: &Filter, tally: &mut Tally) -> Result<()> {
        if !filter.overlaps(block.from, block.to) {
            return Ok(());
        }
        let check = |tally: &mut Tally, stored: Stored| {
            if filter.admits(&stored.label)
                && (self.needle.is_verbatim_in(stored.body) || self.needle.is_in(stored.text()?))
            {
                tally.add(&stored.label, stored.id);
            }
            Ok(())
        };
        shelf::visit(store, block.unindexed().collect(), |stored| check(tally, stored))?;
        tally.trim();
        let Some(index) = block.index else { return Ok(()) };
        let candidates = index.candidates(store, &self.probes)?;
        let count = postings::count(&candidates);
        if count == 0 || (self.probes.are_exact && filter.admits_all_of(block) && !tally.has_room_for(block.to)) {
            tally.total += count;
            return Ok(());
        }
        let mut admitted = index.labels(store, (0..candidates.len()).filter(|&slot| candidates[slot]))?;
        admitted.retain(|(_, label)| filter.admits(label));
        let serials =
            |slots: &[(usize, Label)]| slots.iter().map(|(slot, _)| block.first + *slot as u32).collect::<Vec<_>>();
        if !self.probes.are_exact {
            return shelf::visit(store, serials(&admitted), |stored| check(tally, stored));
        }
        // Only those that may be shown are read, for the ids that break ties.
        let matched = admitted.len();
        let mut ends: Vec<_> = admitted.iter().map(|(_, label)| Reverse(label.to)).collect();
        let earliest = if matched > tally.wanted { ends.select_nth_unstable(tally.wanted - 1).1.0 } else { i64::MIN };
        admitted.retain(|(_, label)| label.to >= earliest && tally.has_room_for(label.to));
        tally.total += (matched - admitted.len()) as u32;
        shelf::visit(store, serials(&admitted), |stored| {
            tally.add(&stored.label, stored.id);
            Ok(())
        })
    }
}
