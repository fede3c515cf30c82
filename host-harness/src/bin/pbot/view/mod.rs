//! Showing work as it happens, for `ask`, `discuss` and the chat.
//!
//! Only pbot's own lines start in the first column. Other people's text is cleaned, and wrapped here rather than by
//! the terminal, so that every line of it is indented.

mod card;
mod change;
mod crew;
mod editor;
mod keyboard;
mod markdown;
mod prompt;
mod screen;
mod speech;
mod transcript;

pub use change::Change;
pub use crew::Crew;
pub use editor::History;
pub use prompt::{Entry, Prompt};
pub use screen::{INDENT, Screen, chop, frames, one_line};
pub use speech::Speech;
pub use transcript::Transcript;
