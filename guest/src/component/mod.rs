//! The WebAssembly face of the engine: its exports, and its imports as a [`Host`](crate::Host).

mod imports;
mod typed;

use crate::Engine;
use crate::api::error::{Result, error};
use crate::wit::types::Caller;
use crate::wit::{command, driver, generated};
use std::cell::RefCell;
use std::rc::Rc;

thread_local! {
    static ENGINE: RefCell<Option<Engine>> = const { RefCell::new(None) };
}

struct Component;

generated::export!(Component with_types_in generated);

fn with_engine<T>(work: impl FnOnce(&mut Engine) -> Result<T>) -> Result<T> {
    ENGINE.with_borrow_mut(|engine| work(engine.as_mut().ok_or_else(|| error!(Conflict, "call driver.open first"))?))
}

impl driver::Guest for Component {
    fn open(options: driver::Options, opening: driver::Opening) -> Result<()> {
        ENGINE.take();
        ENGINE.set(Some(Engine::open(Rc::new(imports::Imports), options, &opening)?));
        Ok(())
    }

    fn set_limits(limits: driver::Limits) -> Result<()> {
        with_engine(|engine| {
            engine.set_limits(limits);
            Ok(())
        })
    }

    fn tick() -> Result<driver::Progress> {
        with_engine(Engine::tick)
    }
}

impl command::Guest for Component {
    fn catalog() -> String {
        crate::catalog()
    }

    fn call(caller: Caller, invocation: command::Invocation) -> Result<command::Outcome> {
        with_engine(|engine| engine.call(&caller, &invocation))
    }
}
