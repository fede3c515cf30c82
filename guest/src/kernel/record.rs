//! Records: everything that happened in an agent's conversation, in order. Requests are built
//! from them, and they are never rewritten, compaction included.

use super::agent::Agent;
use super::attachment::Attachment;
use super::board::Excerpt;
use super::log::Log;
use super::store::Store;
use super::text::Text;
use super::{Kernel, cycle, trace};
use crate::api::error::{Error, Result, refuse};
use crate::wit::agent::CycleState;
use crate::wit::types::Route;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub time: u64,
    pub event: Event,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Event {
    TurnStart {
        cycle: String,
    },
    /// The instructions, tools or model are new from here on.
    Context {
        route: Route,
        system: Text,
        tools: Vec<String>,
    },
    Input {
        source: Source,
        request: Option<String>,
        pieces: Vec<Piece>,
    },
    /// `tokens` is the size of its request. `cut` marks the text of an attempt that failed, which the model is not shown again.
    Assistant {
        said: Vec<Said>,
        tokens: Option<u64>,
        cut: bool,
    },
    /// A tool call has begun. Its arguments are in the assistant message.
    ToolCall {
        call: CallRef,
        name: String,
    },
    ToolResult {
        call: CallRef,
        name: String,
        pieces: Vec<Piece>,
        failed: bool,
    },
    Retry {
        attempt: u32,
        error: String,
    },
    /// Requests now hold `summary` in place of the records before `keep_from`.
    Compaction {
        summary: Text,
        keep_from: u32,
    },
    TurnEnd {
        cycle: String,
        state: CycleState,
        error: Option<String>,
    },
}

/// Where input came from. Only `User` is a person.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Source {
    #[serde(rename = "user")]
    User,
    #[serde(rename = "pbot-input")]
    Delegated,
    #[serde(rename = "pbot-team-context")]
    TeamContext,
    /// From the engine: a completion notice or a warning.
    #[serde(rename = "pbot-notice")]
    Notice,
}

/// Part of an input or a tool result.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Piece {
    Text(Text),
    Attachment(Attachment),
    Posts(Excerpt),
}

/// Part of an assistant message.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Said {
    Text(Text),
    Reasoning { text: String, opaque: Option<String> },
    Call { id: String, name: String, arguments: String, opaque: Option<String> },
}

/// A tool call, as the `part`-th thing said in the assistant message at `seq`.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct CallRef {
    pub seq: u32,
    pub part: u32,
}

pub struct ToolCall {
    pub id: String,
    pub name: String,
    pub arguments: String,
}

pub fn log(agent_id: &str) -> Log<Record> {
    Log::new("record", agent_id)
}

/// Returns the new record's seq.
pub fn append(kernel: &mut Kernel, agent_id: &str, event: Event) -> Result<u32> {
    trace::recorded(kernel, agent_id, &event);
    log(agent_id).append(&mut kernel.store, Record { time: kernel.now, event })
}

/// Tells the agent something in the engine's own name.
pub fn append_notice(kernel: &mut Kernel, agent_id: &str, text: impl Into<String>) -> Result<()> {
    let pieces = vec![Piece::text(&mut kernel.store, text)];
    append(kernel, agent_id, Event::Input { source: Source::Notice, request: None, pieces }).map(drop)
}

/// Refuses an agent whose conversation cannot be read whole, rather than let it go on with a gap.
pub fn verify(kernel: &Kernel, agent: &Agent) -> Result<()> {
    let log = log(&agent.id);
    let written = cycle::log(&agent.id).all(&kernel.store)?.iter().map(|cycle| cycle.records.end).max().unwrap_or(0);
    let first = agent.context.compaction.unwrap_or(0);
    let unreadable = (first..written.max(log.len(&kernel.store)?)).find_map(|seq| log.get(&kernel.store, seq).err());
    unreadable.map_or(Ok(()), |cause| {
        Err(Error { message: format!("{}'s conversation cannot be read: {}", agent.name, cause.message), ..cause })
    })
}

/// The last `limit` things that a person and the agent said to each other, oldest first.
pub fn dialogue(store: &Store, agent_id: &str, limit: usize) -> Result<Vec<String>> {
    let (log, mut messages) = (log(agent_id), vec![]);
    for seq in (0..log.len(store)?).rev() {
        let (speaker, text) = match &log.get(store, seq)?.event {
            _ if messages.len() == limit => break,
            Event::Input { source: Source::User, pieces, .. } => ("User", render_pieces(store, pieces)?),
            Event::Assistant { said, cut: false, .. } => ("Assistant", spoken(store, said)?),
            _ => continue,
        };
        messages.extend((!text.trim().is_empty()).then(|| format!("{speaker}: {text}")));
    }
    messages.reverse();
    Ok(messages)
}

impl CallRef {
    pub fn read(self, store: &Store, agent_id: &str) -> Result<ToolCall> {
        let record = log(agent_id).get(store, self.seq)?;
        if let Event::Assistant { said, .. } = &record.event
            && let Some(Said::Call { id, name, arguments, .. }) = said.get(self.part as usize)
        {
            return Ok(ToolCall { id: id.clone(), name: name.clone(), arguments: arguments.clone() });
        }
        refuse!(StoreDamaged, "record {} of {agent_id} has lost a tool call", self.seq)
    }
}

impl Piece {
    pub fn text(store: &mut Store, text: impl Into<String>) -> Self {
        Self::Text(Text::new(store, text))
    }

    /// The piece as the model reads it. An image gives only its label.
    pub fn render(&self, store: &Store) -> Result<String> {
        match self {
            Self::Text(text) => Ok(text.read(store)?.into_owned()),
            Self::Attachment(attachment) => attachment.render(store),
            Self::Posts(excerpt) => excerpt.render(store),
        }
    }
}

pub fn render_pieces(store: &Store, pieces: &[Piece]) -> Result<String> {
    Ok(pieces.iter().map(|piece| piece.render(store)).collect::<Result<Vec<_>>>()?.join("\n\n"))
}

/// The answer text of an assistant message, without reasoning or calls.
pub fn spoken(store: &Store, said: &[Said]) -> Result<String> {
    said.iter().filter_map(|part| if let Said::Text(text) = part { Some(text.read(store)) } else { None }).collect()
}
