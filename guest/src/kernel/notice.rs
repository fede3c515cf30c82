//! Notices: reports on their way to a session's coordinator. One is deleted in the commit that
//! puts it into the coordinator's context, so it arrives exactly once.

use super::Kernel;
use super::agent::Agent;
use super::cycle::Cycle;
use super::text::Text;
use crate::api::error::Result;
use serde::{Deserialize, Serialize};

/// More than can be delivered in one step.
const MAX_FETCHED: u32 = 256;

#[derive(Clone, Serialize, Deserialize)]
pub struct Notice {
    pub kind: NoticeKind,
    pub time: u64,
    /// With `time`, tells one notice from another.
    pub topic: String,
    /// The requests whose work this reports.
    pub mandates: Vec<String>,
    /// What the engine knows, as one JSON object.
    pub facts: serde_json::Value,
    pub report: Option<Text>,
    /// Waking the coordinator would tell it only of what it did itself.
    pub quiet: bool,
}

/// In order of priority.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum NoticeKind {
    Workflow,
    Batch,
    Bot,
    Cycle,
}

fn key(session: &str, time: u64, topic: &str) -> String {
    format!("notice/{session}/{time:015}/{topic}")
}

pub fn cycle_topic(agent: &Agent, cycle: &Cycle) -> String {
    format!("{}:{}", agent.id, cycle.id)
}

pub fn post(kernel: &mut Kernel, session: &str, notice: Notice) {
    kernel.announce(serde_json::json!({"type": "notice", "session": session}));
    kernel.store.put(key(session, notice.time, &notice.topic), notice);
}

/// The newest that are waiting, newest first.
pub fn waiting(kernel: &Kernel, session: &str) -> Result<Vec<Notice>> {
    kernel.store.last_rows(&format!("notice/{session}/"), MAX_FETCHED)
}

pub fn acknowledge(kernel: &mut Kernel, session: &str, time: u64, topic: &str) {
    kernel.store.delete(key(session, time, topic));
}
