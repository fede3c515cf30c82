//! The user's files, behind the guard that the file tools and the shell's sandbox share.

mod apply;
mod filesystem;
mod guard;
mod open;
mod places;
#[cfg(test)]
pub(crate) mod tests;

pub use filesystem::GuardedFilesystem;
pub use guard::Guard;
