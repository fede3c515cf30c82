//! Two real homes and the real server.

mod containment;
mod endings;
mod friends;
mod rooms;
mod terminal;
mod troubles;

use crate::social_server::SocialServer;
use crate::support::*;
use std::ops::Deref;

const UNHURRIED: [&str; 2] = ["--limit=sends_per_minute=999", "--limit=sends_per_hour=999"];

struct Home(World);

impl Deref for Home {
    type Target = World;

    fn deref(&self) -> &World {
        &self.0
    }
}

impl Home {
    fn on(url: &str, name: &str) -> Self {
        let home = Self(World::new());
        home.social(&["server", url]);
        home.social(&["connect", name]);
        home
    }

    #[track_caller]
    fn social(&self, words: &[&str]) -> Value {
        self.ok(&[&["social"], words].concat())
    }

    #[track_caller]
    fn share(&self, bot: &str, friend: &Home) {
        friend.social(&["join", text(&self.social(&["invite", bot])["url"])]);
        self.social(&["sync"]);
    }

    /// The lines that people and bots have said, or would.
    fn lines(&self, chat: &str) -> Vec<Value> {
        let lines = self.social(&["read", chat, "--limit", "200"])["lines"].as_array().unwrap().clone();
        lines.into_iter().filter(|line| line["author"] != "system").collect()
    }

    /// What has come from other homes by now.
    fn heard(&self, chat: &str) -> Vec<Value> {
        self.social(&["sync"]);
        self.lines(chat)
            .into_iter()
            .filter(|line| line["state"] == "received")
            .map(|line| line["text"].clone())
            .collect()
    }

    #[track_caller]
    fn await_heard(&self, chat: &str, expected: &[&str]) {
        let heard = until("enough has come", || Some(self.heard(chat)).filter(|heard| heard.len() >= expected.len()));
        assert_eq!(heard, expected);
    }

    #[track_caller]
    fn await_draft(&self) -> Value {
        until("a draft is held", || self.ok(&["approval", "list"])["approvals"].get(0).cloned())
    }

    #[track_caller]
    fn decide(&self, decision: &[&str]) -> Value {
        self.ok(&[&["approval", decision[0], text(&self.await_draft()["approvalId"])], &decision[1..]].concat())
    }

    /// Fetches what a friend has sent, and gives the model request that it starts.
    #[track_caller]
    fn asked(&self) -> Held {
        self.social(&["sync"]);
        self.model.next()
    }
}

/// Ann's Chief is shared with Bob.
fn friends(flags: &[&str]) -> (SocialServer, Home, Home) {
    let server = SocialServer::start(&[flags, &UNHURRIED].concat());
    let (ann, bob) = (Home::on(&server.url, "Ann"), Home::on(&server.url, "Bob"));
    ann.share("Chief", &bob);
    (server, ann, bob)
}
