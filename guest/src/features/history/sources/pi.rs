//! pi's session files. Their entries form a tree, and each branch is cut by itself.

use super::file::Log;
use super::json::{Content, Time};
use super::{Draft, Entry, Exchange, check_id};
use crate::features::history::archive::Place;
use crate::wit::history::{EntryRole, SourceHost};
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    r#type: &'a str,
    /// The oldest files have none, and do not branch.
    id: Option<String>,
    parent_id: Option<&'a str>,
    timestamp: Time,
    message: Option<Message>,
    #[serde(borrow)]
    name: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message {
    role: String,
    content: Option<Content>,
    stop_reason: Option<String>,
}

/// How a branch stands after one of its entries.
#[derive(Clone, Copy, Default)]
struct Branch {
    last_exchange: Option<usize>,
    /// The latest message of the open turn.
    last_input: Option<usize>,
    answer: Option<usize>,
    /// The answer was aborted or failed, so the next input begins a new turn.
    is_broken: bool,
    is_continued: bool,
}

struct Session {
    draft: Draft,
    /// Each with the input before it in its turn.
    messages: Vec<(Entry, Option<usize>)>,
    branches: Vec<Branch>,
    branch_at: FxHashMap<String, usize>,
    exchange_at: FxHashMap<String, usize>,
}

pub(super) fn log(session_id: String, path: &str) -> Box<dyn Log> {
    let (messages, branches, branch_at, exchange_at) = Default::default();
    let draft = Draft::new(SourceHost::Pi, session_id, path.into());
    Box::new(Session { draft, messages, branches, branch_at, exchange_at })
}

impl Session {
    /// Ends a branch's open turn. Branches that part after a turn share its exchange.
    fn close(&mut self, branch: Branch, ended_normally: bool) -> Branch {
        let mut turn: Vec<_> = std::iter::successors(branch.last_input, |&at| self.messages[at].1).collect();
        turn.reverse();
        let entries = turn.into_iter().chain(branch.answer).map(|at| &self.messages[at].0);
        let exchanges = &mut self.draft.exchanges;
        let place = branch.last_exchange.map_or(Place::First, |at| Place::After(exchanges[at].id.clone()));
        let closed = Exchange::new(entries, ended_normally, place).map(|exchange| {
            *self.exchange_at.entry(exchange.id.clone()).or_insert_with(|| {
                exchanges.push(exchange);
                exchanges.len() - 1
            })
        });
        Branch { last_exchange: closed.or(branch.last_exchange), ..Branch::default() }
    }

    fn hear(&mut self, mut branch: Branch, id: String, time: i64, message: Message) -> Branch {
        let Content { text, calls_tool } = message.content.unwrap_or_default();
        let at = Some(self.messages.len());
        match &message.role[..] {
            "user" => {
                if branch.is_broken {
                    branch = self.close(branch, false);
                }
                self.messages.push((Entry { id, role: EntryRole::User, text, time }, branch.last_input));
                Branch { last_input: at, answer: None, ..branch }
            }
            "assistant" if branch.last_input.is_some() => {
                let has_text = !text.trim().is_empty();
                if has_text {
                    self.messages.push((Entry { id, role: EntryRole::Assistant, text, time }, None));
                    branch.answer = at;
                }
                match message.stop_reason.as_deref().unwrap_or("stop") {
                    "stop" if !calls_tool => self.close(branch, has_text),
                    reason => Branch { is_broken: !matches!(reason, "stop" | "toolUse"), ..branch },
                }
            }
            _ => branch,
        }
    }
}

impl Log for Session {
    fn take(&mut self, line: &str) -> serde_json::Result<()> {
        let line: Line = serde_json::from_str(line)?;
        line.id.as_deref().map_or(Ok(()), check_id).map_err(serde::de::Error::custom)?;
        if let ("session_info", Some(name)) = (line.r#type, line.name) {
            self.draft.title = Some(serde_json::from_str::<Content>(name.get())?.text);
        }
        // An entry whose parent was on a damaged line most likely follows the one before it.
        let previous = self.branches.len().checked_sub(1);
        let parent = match line.parent_id {
            Some(parent) => self.branch_at.get(parent).copied().or(previous),
            None => previous.filter(|_| line.id.is_none()),
        };
        let mut branch = parent.map_or_else(Branch::default, |at| {
            self.branches[at].is_continued = true;
            Branch { is_continued: false, ..self.branches[at] }
        });
        let id = line.id.unwrap_or_else(|| self.branches.len().to_string());
        if let Some(message) = line.message.filter(|_| line.r#type == "message") {
            branch = self.hear(branch, id.clone(), line.timestamp.0, message);
        }
        self.branch_at.insert(id, self.branches.len());
        self.branches.push(branch);
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Draft {
        for tip in std::mem::take(&mut self.branches).into_iter().filter(|branch| !branch.is_continued) {
            self.close(tip, false);
        }
        self.draft
    }
}
