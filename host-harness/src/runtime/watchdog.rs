//! The clock behind the CPU cap. It runs only while the guest does, so an idle host never wakes.

use rustix::time::{ClockId, clock_gettime};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;
use wasmtime::{Engine, Store, UpdateDeadline};

const EPOCH: Duration = Duration::from_millis(250);

/// Interrupts the guest once this thread has computed for `cap` more. Waiting does not count: a trap is blamed on the
/// result in hand, which a stalled store or disk must not cost.
pub fn allow<T>(store: &mut Store<T>, cap: Duration) {
    let computed = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let before = computed();
    store.set_epoch_deadline(1);
    store.epoch_deadline_callback(move |_| {
        Ok(if computed() - before > cap { UpdateDeadline::Interrupt } else { UpdateDeadline::Continue(1) })
    });
}

pub struct Watchdog {
    shared: Arc<Shared>,
    thread: Thread,
}

#[derive(Default)]
struct Shared {
    running_calls: AtomicUsize,
    is_dropped: AtomicBool,
}

impl Watchdog {
    pub fn new(engine: Engine) -> Self {
        let shared = Arc::new(Shared::default());
        let watched = shared.clone();
        let clock = thread::spawn(move || {
            while !watched.is_dropped.load(Ordering::SeqCst) {
                if watched.running_calls.load(Ordering::SeqCst) == 0 {
                    thread::park();
                }
                thread::sleep(EPOCH);
                engine.increment_epoch();
            }
        });
        Self { shared, thread: clock.thread().clone() }
    }

    pub fn watch<T>(&self, call: impl FnOnce() -> T) -> T {
        self.shared.running_calls.fetch_add(1, Ordering::SeqCst);
        self.thread.unpark();
        let result = call();
        self.shared.running_calls.fetch_sub(1, Ordering::SeqCst);
        result
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.shared.is_dropped.store(true, Ordering::SeqCst);
        self.thread.unpark();
    }
}
