//! The live feed for viewers. Nothing here is stored.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tokio::sync::mpsc;

/// A viewer this far behind misses events, rather than holding memory without bound.
const BACKLOG: usize = 65_536;

/// Something that a viewer may want to show. Commands, not events, give the truth.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Event {
    /// A committed change, as a JSON object with a `type`.
    Change(String),
    /// Answer text as it streams. The attempt that it belongs to may yet fail.
    Delta {
        /// The agent that is speaking.
        agent_id: String,
        /// The new text.
        text: String,
    },
}

impl Event {
    /// What a child streams passes through the engine, and comes out among its changes.
    fn of(change: &str) -> Self {
        let delta = || {
            let delta: serde_json::Value = serde_json::from_str(change).ok()?;
            Some(Self::Delta { agent_id: delta["agentId"].as_str()?.into(), text: delta["text"].as_str()?.into() })
        };
        change.starts_with(r#"{"type":"delta""#).then(delta).flatten().unwrap_or_else(|| Self::Change(change.into()))
    }
}

#[derive(Clone, Default)]
pub(crate) struct Viewers(Arc<Mutex<Feed>>);

#[derive(Default)]
struct Feed {
    viewers: Vec<mpsc::Sender<Event>>,
    held: Option<Vec<Event>>,
}

impl Feed {
    fn send(&mut self, event: impl Fn() -> Event) {
        self.viewers.retain(|viewer| !matches!(viewer.try_send(event()), Err(mpsc::error::TrySendError::Closed(_))));
    }
}

impl Viewers {
    fn feed(&self) -> MutexGuard<'_, Feed> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn subscribe(&self) -> mpsc::Receiver<Event> {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        self.feed().viewers.push(sender);
        receiver
    }

    /// Holds streamed text back until `publish`, so that none overtakes the news of the step that it belongs to.
    pub fn hold(&self) {
        let mut feed = self.feed();
        feed.held = (!feed.viewers.is_empty()).then(Vec::new);
    }

    pub fn publish(&self, changes: &[String]) {
        let mut feed = self.feed();
        changes.iter().for_each(|change| feed.send(|| Event::of(change)));
        feed.held.take().into_iter().flatten().for_each(|delta| feed.send(|| delta.clone()));
    }

    fn stream(&self, delta: impl Fn() -> Event) {
        let mut feed = self.feed();
        match &mut feed.held {
            Some(held) => held.push(delta()),
            None => feed.send(delta),
        }
    }
}

/// Where a [`Model`](crate::Model) sends answer text as it streams. The default discards it.
#[derive(Clone, Default)]
pub struct Deltas {
    pub(crate) viewers: Viewers,
    pub(crate) agent_id: Option<String>,
}

impl Deltas {
    /// Shows `text` to whoever is watching.
    pub fn send(&self, text: &str) {
        if let Some(agent_id) = &self.agent_id {
            self.viewers.stream(|| Event::Delta { agent_id: agent_id.clone(), text: text.to_owned() });
        }
    }
}
