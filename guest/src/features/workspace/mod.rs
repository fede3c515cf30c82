//! The user's files: the tools that read and change them, `init`, and what they tell agents.

mod change;
mod disk;
mod edit;
mod front_matter;
mod init;
mod instructions;
mod ledger;
mod patch;
#[cfg(test)]
mod properties;
mod read;
mod search;
mod skills;
mod walk;
mod write;

use crate::api::field::{Field, Kind};
use crate::turn::tool::{ToolOutput, ToolStep, ToolUser};
pub use init::{INIT, on_applied as on_init_applied};
pub use instructions::{hosted_instructions, instructions};
pub use ledger::confirm as on_files_changed;
pub use read::READ;
pub use search::{FIND, GREP};
pub use skills::{SKILL, SKILLS, withholds};
pub use write::{APPLY_PATCH, EDIT, WRITE};

const PATH: Field = Field::new("path", Kind::PATH, "");

const MAX_RESULT_WEIGHT: usize = 50_000;
/// Kept back for the note that says how to go on.
const NOTE_WEIGHT: usize = 400;

/// What the body of a result may weigh.
fn budget(user: &ToolUser) -> usize {
    user.room.min(MAX_RESULT_WEIGHT).saturating_sub(NOTE_WEIGHT).max(NOTE_WEIGHT)
}

fn answer(text: impl Into<String>) -> ToolStep {
    ToolStep::Done(ToolOutput::text(text))
}
