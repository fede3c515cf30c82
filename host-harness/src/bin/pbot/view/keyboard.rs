//! Reading keys. The terminal is in raw mode for as long as a `Keyboard` lives.

use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste, Event, EventStream};
use crossterm::execute;
use futures_util::StreamExt;
use rustix::termios::{OptionalActions, OutputModes, tcgetattr, tcsetattr};
use std::io::{self, stderr, stdin};

pub struct Keyboard(EventStream);

impl Keyboard {
    pub fn open() -> io::Result<Self> {
        enter()?;
        Ok(Self(EventStream::new()))
    }

    /// `None` once the terminal has gone.
    pub async fn next(&mut self) -> Option<Event> {
        self.0.next().await?.ok()
    }

    /// Does what Ctrl-Z would have done, and returns when the shell resumes the process.
    pub fn suspend(&self) {
        leave();
        let _ = signal_hook::low_level::raise(libc::SIGTSTP);
        let _ = enter();
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        leave();
    }
}

fn enter() -> io::Result<()> {
    crossterm::terminal::enable_raw_mode()?;
    // Only input is to be raw: a newline still returns to the first column, whoever writes it.
    let mut modes = tcgetattr(stdin())?;
    modes.output_modes |= OutputModes::OPOST;
    tcsetattr(stdin(), OptionalActions::Now, &modes)?;
    execute!(stderr(), EnableBracketedPaste)
}

fn leave() {
    // These fail only when the terminal has gone.
    let _ = execute!(stderr(), DisableBracketedPaste);
    let _ = crossterm::terminal::disable_raw_mode();
}
