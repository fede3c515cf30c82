//! The engine's announcements, as far as the terminal shows them.

use pbot::Event;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Change {
    #[serde(skip)]
    Delta {
        agent_id: String,
        text: String,
    },
    Cycle(Cycle),
    Step {
        agent_id: String,
        compacting: bool,
    },
    Said {
        agent_id: String,
        text: String,
    },
    Tool {
        agent_id: String,
        name: String,
        arguments: String,
    },
    Result {
        agent_id: String,
        name: String,
        failed: bool,
        text: String,
    },
    Retry {
        agent_id: String,
        error: String,
        retry_at: u64,
    },
    Denied {
        agent_id: String,
        summary: String,
    },
    Approval {
        approval: Gate,
    },
    Turn {
        team_id: String,
        agent_id: String,
        round: u32,
    },
    /// Only a post has `text`: a turn's answer has just been said.
    Message {
        team_id: String,
        seq: u64,
        author: Author,
        text: Option<String>,
    },
    /// A line about a workflow run, and what the run has used so far.
    Workflow {
        run_id: String,
        line: String,
        usage: String,
    },
    /// A workflow run has made an agent for one of its steps.
    Worker {
        run_id: String,
        agent_id: String,
    },
    Request {
        session: String,
    },
    /// A line of a friend chat or room is new, or stands otherwise.
    Social {
        chat_id: String,
        seq: u64,
    },
    Fault {
        error: String,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cycle {
    pub session: String,
    pub agent_id: String,
    pub name: String,
    pub main: bool,
    /// The id of the request that it works for.
    pub mandate: String,
    pub state: String,
    pub error: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Author {
    pub name: String,
    pub agent_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Gate {
    pub approval_id: String,
    pub session: String,
    pub agent_id: String,
    pub agent_name: String,
    pub kind: String,
    pub state: String,
}

impl Change {
    /// `None` for a kind that is not shown.
    pub fn read(event: Event) -> Option<Self> {
        match event {
            Event::Delta { agent_id, text } => Some(Self::Delta { agent_id, text }),
            Event::Change(json) => serde_json::from_str(&json).ok(),
        }
    }

    /// The agent whose own work this is.
    pub fn agent_id(&self) -> Option<&str> {
        match self {
            Self::Cycle(Cycle { agent_id, .. })
            | Self::Approval { approval: Gate { agent_id, .. } }
            | Self::Delta { agent_id, .. }
            | Self::Step { agent_id, .. }
            | Self::Said { agent_id, .. }
            | Self::Tool { agent_id, .. }
            | Self::Result { agent_id, .. }
            | Self::Retry { agent_id, .. }
            | Self::Denied { agent_id, .. } => Some(agent_id),
            _ => None,
        }
    }
}

impl Gate {
    /// A message to another home, at which no agent waits.
    pub fn is_draft(&self) -> bool {
        self.kind == "message"
    }
}

impl Cycle {
    pub fn is_running(&self) -> bool {
        self.state == "running"
    }

    pub fn is_completed(&self) -> bool {
        self.state == "completed"
    }
}
