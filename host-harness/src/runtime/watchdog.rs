//! The clock behind the CPU cap. It runs only while the guest does, so an idle host never wakes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;
use wasmtime::Engine;

pub const EPOCH: Duration = Duration::from_millis(250);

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
