//! A second instance, on a thread of its own, for the long reads that must not hold up agents.

use super::instance::Instance;
use super::worker::{Command, unavailable};
use crate::wit::command::{Outcome, Reply};
use crate::wit::driver::{Opening, Options};
use crate::wit::types::Error;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};

/// Dropping it waits for the read in hand, so that its storage is closed.
pub struct Reader(Option<(Sender<Command>, JoinHandle<()>)>);

struct Desk {
    instance: Instance,
    options: Options,
    is_open: bool,
}

impl Reader {
    /// `instance` must have been lent a storage's `reader`.
    pub fn start(instance: Instance, options: Options) -> Self {
        let (inbox, commands) = mpsc::channel::<Command>();
        let mut desk = Desk { instance, options, is_open: false };
        let thread = thread::spawn(move || {
            for mut command in commands.into_iter().filter(|command| !command.reply.is_closed()) {
                let result = desk.answer(&mut command).unwrap_or_else(|trap| {
                    desk.is_open = false;
                    let cause = desk.instance.replace().err().unwrap_or(trap);
                    Err(unavailable(format!("the read failed, and changed nothing. Cause: {cause:#}")))
                });
                desk.instance.lent().services().into_iter().for_each(|services| services.storage.stand_still(false));
                drop(command.reply.send(result));
            }
        });
        Self(Some((inbox, thread)))
    }

    pub fn take_over(&self, command: Command) {
        self.0.iter().zip([command]).for_each(|((inbox, _), command)| drop(inbox.send(command)));
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if let Some((inbox, thread)) = self.0.take() {
            drop(inbox);
            drop(thread.join());
        }
    }
}

impl Desk {
    /// The outer error is a trap.
    fn answer(&mut self, Command { caller, invocation, .. }: &mut Command) -> anyhow::Result<Result<Reply, Error>> {
        let Self { instance, options, is_open } = self;
        instance.lent().services()?.storage.stand_still(true);
        if !*is_open {
            let opening = &Opening::Reader;
            if let Err(error) =
                instance.run(|store, exports| exports.pbot_engine_driver().call_open(store, options, opening))?
            {
                return Ok(Err(error));
            }
            *is_open = true;
        }
        loop {
            match instance.run(|store, exports| exports.pbot_engine_command().call_call(store, caller, invocation))? {
                Ok(Outcome::Pending(pending)) => invocation.continuation = Some(pending.continuation),
                Ok(Outcome::Done(reply)) => return Ok(Ok(reply)),
                Err(error) => return Ok(Err(error)),
            }
        }
    }
}
