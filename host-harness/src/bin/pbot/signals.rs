//! The signals that ask a command to stop.

use crate::failure::{Coded, Result};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use tokio::signal::unix::{Signal, SignalKind, signal};

const INTERRUPTED: i32 = 128 + libc::SIGINT;

pub struct Signals(Vec<Signal>);

impl Signals {
    /// From now on Ctrl-C and `SIGTERM` wait for `next`.
    pub fn for_server() -> Result<Self> {
        Self::listen([]).coded("HOST_ERROR")
    }

    /// So does a closed terminal. A second Ctrl-C ends the process, even in a blocked write.
    pub fn install() -> Result<Self> {
        let install = || {
            let was_interrupted = Arc::new(AtomicBool::new(false));
            signal_hook::flag::register_conditional_shutdown(libc::SIGINT, INTERRUPTED, was_interrupted.clone())?;
            signal_hook::flag::register(libc::SIGINT, was_interrupted)?;
            // SAFETY: ignoring a signal runs no code. The old disposition tells of `nohup`, which must keep working.
            let is_under_nohup = unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) } == libc::SIG_IGN;
            Self::listen((!is_under_nohup).then(SignalKind::hangup))
        };
        install().coded("HOST_ERROR")
    }

    fn listen(more: impl IntoIterator<Item = SignalKind>) -> std::io::Result<Self> {
        let kinds = [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(more);
        kinds.map(signal).collect::<Result<_, _>>().map(Self)
    }

    pub async fn next(&mut self) {
        futures_util::future::select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}
