//! The user's files, behind the guard that the file tools and the shell's sandbox share.

mod apply;
mod filesystem;
mod guard;
mod open;
pub(crate) mod places;
#[cfg(test)]
pub(crate) mod tests;

pub use filesystem::GuardedFilesystem;
pub use guard::Guard;
pub(crate) use guard::real;
#[cfg(target_os = "linux")]
pub(crate) use {guard::Place, guard::git_controls, open::open_exact};
