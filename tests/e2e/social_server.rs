//! `pbot social serve`, as a client meets it.

mod approvals;
mod chats;
mod durability;
mod files;
mod friends;
mod operating;
mod rooms;
mod support;

pub use support::SocialServer;
