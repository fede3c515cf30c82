//! The primitives that every feature stands on. The kernel records facts; features judge them.

pub mod agent;
pub mod attachment;
pub mod board;
pub mod bot;
pub mod cycle;
pub mod effect;
pub mod errand;
pub mod fact;
pub mod gate;
pub mod lease;
pub mod log;
pub mod mandate;
pub mod notice;
pub mod record;
pub mod run;
pub mod runner;
pub mod specialist;
pub mod store;
pub mod text;
pub mod tokens;
pub mod trace;

use crate::Host;
use crate::api::error::{Error, Result, refuse};
use crate::wit::driver::Options;
use crate::wit::storage::Scope;
use fact::Fact;
use std::rc::Rc;
use store::Store;

/// One transaction's worth of state: buffered writes, and what must wait for their commit.
pub struct Kernel {
    pub host: Rc<dyn Host>,
    pub options: Options,
    pub store: Store,
    /// Opened when first used, and only for one transaction, since other workspaces write it too.
    library: Option<Store>,
    /// When this command or tick began.
    pub now: u64,
    /// This is a second instance, which only reads, and which no agent waits for.
    pub is_reader: bool,
    /// The last commit failed only because another workspace wrote the library first.
    pub lost_library_race: bool,
    /// The soonest time at which something is due.
    wake_at: Option<u64>,
    facts: Vec<Fact>,
    /// How many of `facts` have been handed out to be judged.
    judged: usize,
    outbox: Vec<effect::Order>,
    changes: Vec<String>,
    marks: Vec<trace::Mark>,
}

/// A time, and a place among the writes of that transaction.
pub type Stamp = (u64, usize);

/// What a committed transaction leaves for the engine to pass on.
pub struct Committed {
    pub changes: Vec<String>,
    pub applied: Vec<effect::Applied>,
}

impl Kernel {
    pub fn open(host: Rc<dyn Host>, options: Options) -> Result<Self> {
        let store = Store::open(host.clone(), Scope::Workspace)?;
        let now = host.now_ms();
        let (library, is_reader, lost_library_race, wake_at, facts, judged, outbox, changes, marks) =
            Default::default();
        Ok(Self {
            host,
            options,
            store,
            library,
            now,
            is_reader,
            lost_library_race,
            wake_at,
            facts,
            judged,
            outbox,
            changes,
            marks,
        })
    }

    pub fn begin(&mut self) {
        self.now = self.host.now_ms();
        (self.wake_at, self.library) = (None, None);
    }

    /// The user's library.
    pub fn library(&mut self) -> Result<&mut Store> {
        let library = self.library.take().map_or_else(|| Store::open(self.host.clone(), Scope::Library), Ok)?;
        Ok(self.library.insert(library))
    }

    pub fn stamp(&self) -> Stamp {
        (self.now, self.store.savepoint())
    }

    pub fn new_id(&self) -> String {
        uuid::Builder::from_random_bytes(self.host.random()).into_uuid().to_string()
    }

    /// Asks for a tick at `time` or sooner. Each tick must ask anew.
    pub fn wake_by(&mut self, time: u64) {
        self.wake_at = Some(self.wake_at.map_or(time, |soonest| soonest.min(time)));
    }

    pub fn wake_at(&self) -> Option<u64> {
        self.wake_at
    }

    /// Tells viewers of a change, once it is committed.
    pub fn announce(&mut self, change: serde_json::Value) {
        self.changes.push(change.to_string());
    }

    /// Tells viewers of damage that holds up no other work. A failing store is passed on.
    pub fn report(&mut self, error: Error) -> Result<()> {
        if error.is_fatal() {
            return Err(error);
        }
        self.announce(serde_json::json!({"type": "fault", "error": error.message}));
        Ok(())
    }

    pub fn note(&mut self, fact: Fact) {
        self.facts.push(fact);
    }

    pub fn take_facts(&mut self) -> Vec<Fact> {
        self.facts[std::mem::replace(&mut self.judged, self.facts.len())..].to_vec()
    }

    /// Runs `work`, and undoes all that it did if it fails.
    pub fn attempt<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (savepoint, facts, judged) = (self.store.savepoint(), self.facts.len(), self.judged);
        let (outbox, changes, marks) = (self.outbox.len(), self.changes.len(), self.marks.len());
        let library_savepoint = self.library.as_ref().map_or(0, Store::savepoint);
        work(self).inspect_err(|_| {
            self.library.iter_mut().for_each(|library| library.roll_back(library_savepoint));
            self.store.roll_back(savepoint);
            self.facts.truncate(facts);
            self.judged = judged;
            self.outbox.truncate(outbox);
            self.changes.truncate(changes);
            self.marks.truncate(marks);
        })
    }

    /// Commits, and only then starts effects.
    pub fn commit(&mut self) -> Result<Committed> {
        let (outbox, changes) = (std::mem::take(&mut self.outbox), std::mem::take(&mut self.changes));
        (self.facts, self.judged) = (vec![], 0);
        let marks = std::mem::take(&mut self.marks);
        // A damaged trace must hold up no work. Reading the timeline reports it.
        drop(self.attempt(|kernel| trace::flush(&mut kernel.store, kernel.now, marks)));
        if self.is_reader && self.store.savepoint() > 0 {
            self.store.roll_back(0);
            refuse!(Forbidden, "this instance only reads");
        }
        if let Some(mut library) = self.library.take()
            && let Err(error) = library.commit()
        {
            self.store.roll_back(0);
            self.lost_library_race = library.is_stale();
            return Err(error);
        }
        self.store.commit()?;
        Ok(Committed { changes, applied: effect::carry_out(self.host.as_ref(), outbox) })
    }
}
