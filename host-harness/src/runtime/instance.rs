//! One instance of the component, within its caps.

use super::imports::{Lent, Services};
use super::{Caps, Component, watchdog};
use crate::wit::Exports;
use anyhow::{Result, anyhow};
use wasmtime::{Store, StoreLimitsBuilder, Trap};

pub struct Instance {
    component: Component,
    caps: Caps,
    store: Store<Lent>,
    exports: Exports,
}

impl Instance {
    pub fn new(component: &Component, lent: Lent, caps: Caps) -> Result<Self> {
        let mut store = Store::new(component.linked.engine(), lent);
        store.data_mut().limits =
            StoreLimitsBuilder::new().memory_size(caps.memory_bytes).trap_on_grow_failure(true).build();
        store.limiter(|lent| &mut lent.limits);
        watchdog::allow(&mut store, caps.call_time);
        let exports = component.watchdog.watch(|| component.linked.instantiate(&mut store))?;
        Ok(Self { component: component.clone(), caps, store, exports })
    }

    pub fn lent(&mut self) -> &mut Lent {
        self.store.data_mut()
    }

    /// An error is a trap, after which only `replace` is of use.
    pub fn run<T>(&mut self, call: impl FnOnce(&mut Store<Lent>, &Exports) -> wasmtime::Result<T>) -> Result<T> {
        watchdog::allow(&mut self.store, self.caps.call_time);
        let outcome = self.component.watchdog.watch(|| call(&mut self.store, &self.exports));
        outcome.map_err(|trap| match trap.downcast_ref() {
            Some(Trap::Interrupt) => anyhow!("it ran past its cap of {:?} for one call", self.caps.call_time),
            _ => anyhow!("{trap:#} {}", self.store.data().last_words()),
        })
    }

    /// A second instance that is lent a reader of this one's storage, if that has any.
    pub fn reader(&mut self) -> Option<Self> {
        let Services { storage, model, filesystem, calls, .. } = self.lent().services().ok()?;
        let (storage, model, filesystem) = (storage.reader()?, model.clone(), filesystem.clone());
        let services = Services {
            storage,
            model,
            filesystem,
            tools: None,
            http: None,
            processes: None,
            calls: calls.unheard(),
            viewers: Default::default(),
        };
        Self::new(&self.component, Lent::new(Some(services)), self.caps).ok()
    }

    /// A fresh instance, which is lent all that this one was.
    pub fn replace(&mut self) -> Result<()> {
        let lent = self.lent().hand_over();
        *self = Self::new(&self.component, lent, self.caps)?;
        Ok(())
    }
}
