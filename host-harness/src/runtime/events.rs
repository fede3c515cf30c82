//! The live feed for viewers. Nothing here is stored.

use std::sync::{Arc, Mutex, PoisonError};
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

#[derive(Clone, Default)]
pub(crate) struct Viewers(Arc<Mutex<Vec<mpsc::Sender<Event>>>>);

impl Viewers {
    pub fn subscribe(&self) -> mpsc::Receiver<Event> {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(sender);
        receiver
    }

    pub fn publish(&self, event: impl Fn() -> Event) {
        let mut viewers = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        viewers.retain(|viewer| !matches!(viewer.try_send(event()), Err(mpsc::error::TrySendError::Closed(_))));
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
            self.viewers.publish(|| Event::Delta { agent_id: agent_id.clone(), text: text.to_owned() });
        }
    }
}
