//! Text, and exact substring search over it.

pub mod fold;
mod postings;
pub mod scan;
pub mod shelf;
mod terms;
