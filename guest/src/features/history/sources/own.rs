//! pbot's own conversations. When a cycle ends, its agent is only marked, so that a turn costs next
//! to nothing. Its exchanges are cut from the records, which never change, before anyone can ask.

use super::{Draft, Entry, Exchange, attachment_mark};
use crate::api::error::Result;
use crate::features::history::archive::{self, Place};
use crate::features::history::rows::unless_fatal;
use crate::features::history::warnings;
use crate::kernel::agent::{self, Agent};
use crate::kernel::attachment::Content;
use crate::kernel::record::{self, Event, Piece, Source};
use crate::kernel::store::Store;
use crate::kernel::{Kernel, cycle};
use crate::wit::agent::CycleState;
use crate::wit::history::{EntryRole, SourceHost};
use serde::{Deserialize, Serialize};

const UNCUT: &str = "history/uncut/";
const CYCLES_AT_ONCE: u32 = 256;

#[derive(Clone, Serialize, Deserialize)]
struct Uncut {
    agent: String,
    first_cycle: u32,
}

fn uncut_key(agent_id: &str) -> String {
    format!("{UNCUT}{agent_id}")
}

/// How many of an agent's cycles have been cut.
fn cursor_key(agent_id: &str) -> String {
    format!("history/cut/{agent_id}")
}

pub fn mark(store: &mut Store, agent_id: &str) -> Result<()> {
    if store.get::<Uncut>(&uncut_key(agent_id))?.is_none() {
        let first_cycle = *store.get_or_default(&cursor_key(agent_id))?;
        store.put(uncut_key(agent_id), Uncut { agent: agent_id.into(), first_cycle });
    }
    Ok(())
}

pub fn is_behind(store: &Store) -> Result<bool> {
    Ok(!store.last_rows::<Uncut>(UNCUT, 1)?.is_empty())
}

/// A coordinator goes by its session's name, and a specialist by its id.
pub fn session_id(agent: &Agent) -> &str {
    if agent.is_main() { &agent.session } else { &agent.id }
}

/// Archives some ended cycles, and says whether there were any. Damaged ones are left out, with a warning.
pub fn cut_next(kernel: &mut Kernel) -> Result<bool> {
    let Some(Uncut { agent, first_cycle }) = kernel.store.last_rows(UNCUT, 1)?.pop() else { return Ok(false) };
    let ended = unless_fatal(cycle::log(&agent).len(&kernel.store))?.unwrap_or(first_cycle);
    let until = ended.min(first_cycle + CYCLES_AT_ONCE);
    kernel.store.put(cursor_key(&agent), until);
    kernel.store.delete(uncut_key(&agent));
    if until < ended {
        mark(&mut kernel.store, &agent)?;
    }
    let fault = unless_fatal(kernel.attempt(|kernel| archive_cycles(kernel, &agent, first_cycle..until)))?;
    if let Some(why) = fault.unwrap_or_else(Some) {
        let warning = format!("some turns of agent {agent} could not be archived: {why}");
        warnings::set(&mut kernel.store, &agent, Some(warning))?;
    }
    Ok(true)
}

/// Returns why a cycle was left out, if any was.
fn archive_cycles(kernel: &mut Kernel, agent_id: &str, cycles: std::ops::Range<u32>) -> Result<Option<String>> {
    let agent = agent::get(kernel, agent_id)?;
    let original = match agent.is_main() {
        true => format!("the coordinator's records in session {}", agent.session),
        false => format!("the records and reports of specialist {agent_id}, and the notices that quote them"),
    };
    let mut draft = Draft::new(SourceHost::Pbot, session_id(&agent).into(), original);
    draft.title = (!agent.is_main()).then(|| agent.name.clone());
    let (mut fault, mut in_team) = (None, false);
    for index in cycles {
        let exchange = cycle::log(agent_id).get(&kernel.store, index).and_then(|cycle| {
            in_team |= cycle.step.is_some();
            cut(&kernel.store, agent_id, &cycle)
        });
        match unless_fatal(exchange)? {
            Ok(exchange) => draft.exchanges.extend(exchange),
            Err(why) => fault = Some(why),
        }
    }
    if in_team {
        draft.original.push_str(", and its public team messages");
    }
    archive::merge(&mut kernel.store, draft, None).map(|_| fault)
}

fn cut(store: &Store, agent_id: &str, cycle: &cycle::Cycle) -> Result<Option<Exchange>> {
    let (mut inputs, mut answer) = (vec![], None);
    for seq in cycle.records.clone() {
        let record = record::log(agent_id).get(store, seq)?;
        let entry = |role, text| Entry { id: format!("pbot:{seq}"), role, text, time: record.time as i64 };
        match &record.event {
            Event::Input { source: source @ (Source::User | Source::Delegated), pieces, .. } => {
                let role = if *source == Source::User { EntryRole::User } else { EntryRole::Delegated };
                let parts = pieces.iter().map(|piece| match piece {
                    Piece::Attachment(attachment) => {
                        Ok(attachment_mark(matches!(attachment.content, Content::Image { .. }), Some(&attachment.name)))
                    }
                    piece => piece.render(store),
                });
                inputs.push(entry(role, parts.collect::<Result<Vec<_>>>()?.join("\n")));
            }
            Event::Assistant { said, .. } => {
                let text = Some(record::spoken(store, said)?).filter(|text| !text.trim().is_empty());
                answer = text.map(|text| entry(EntryRole::Assistant, text)).or(answer);
            }
            _ => {}
        }
    }
    Ok(Exchange::new(inputs.iter().chain(&answer), cycle.state() == CycleState::Completed, Place::Last))
}
