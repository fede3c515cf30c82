//! History: one searchable archive of past exchanges, from this workspace's agents and from other hosts.
//!
//! `sources` give drafts of sessions, `archive` merges them into trees of exchanges and summaries,
//! and `index` keeps their text. Long work goes in slices, each a commit, with agents served between.

mod archive;
mod export;
pub mod feed;
mod forget;
mod import;
mod index;
pub mod read;
mod refresh;
mod rows;
pub mod search;
mod sources;
mod summaries;
mod view;
mod warnings;

use super::action::{Call, Command};
use crate::api::error::Result;
use crate::api::field::{Field, Kind};
use crate::api::view::{Plain, count};
use crate::kernel::Kernel;
use crate::kernel::fact::Fact;
use crate::wit::history::SourceHost;
use serde::de::DeserializeOwned;
use serde_json::json;
pub use summaries::{on_call_ended, organize};

/// In the order of their numbers in stored rows.
const HOSTS: [SourceHost; 3] = [SourceHost::Pbot, SourceHost::Pi, SourceHost::Dsh];
const WRITE_SLICE_MS: u64 = 25;

const ID: Field = Field::new("id", Kind::Line { max: 1024 }, "As search gave it; for a session, its name serves too");
const HOST: Field =
    Field::new("host", Kind::Choice { values: &["pbot", "pi", "dsh"], default: None }, "Only this host's sessions");
const OFFSET: Field = Field::new("offset", Kind::OFFSET, "The last page's nextOffset");

pub const HISTORY: Command = Command {
    name: "history",
    summary: "Search past exchanges of every session, from pbot, pi and dsh. Summaries are only leads: check the exchanges.",
    tool: Some("pbot_history"),
    actions: &[
        search::SEARCH,
        read::READ,
        import::IMPORT,
        export::EXPORT,
        forget::FORGET,
        summaries::SUMMARIZE,
        feed::FEED,
    ],
};

pub fn judge(kernel: &mut Kernel, fact: &Fact) -> Result<()> {
    // A run keeps its own record, and its planner's and reviewer's prompts are only housekeeping.
    // A friend's words would lose their fence in an excerpt, and be summarised outside that friend's budget.
    if let Fact::CycleEnded { agent, .. } = fact
        && !matches!(agent.config.kind, crate::kernel::agent::Kind::Worker | crate::kernel::agent::Kind::Envoy)
    {
        sources::own::mark(&mut kernel.store, &agent.id)?;
    }
    summaries::judge(kernel, fact)
}

/// For `status`, which must stay quick, and so brings nothing up to date.
pub fn state(kernel: &Kernel) -> Result<Plain> {
    let (totals, warnings) = (archive::totals(&kernel.store)?, warnings::all(&kernel.store)?);
    let (organizing, usage) = summaries::state(&kernel.store)?;
    let loaded = !sources::own::is_behind(&kernel.store)?;
    let mut text = format!("{} indexed", count(totals.exchanges, "exchange"));
    text.extend((!loaded).then_some(", and new ones to add at the next search"));
    text.extend((totals.pending > 0).then(|| format!("; summaries pending: {}", totals.pending)));
    text.extend((usage.model_calls > 0).then(|| format!("; summaries took {}", usage.summary())));
    text.extend(organizing.then_some("; summarising now"));
    text.push_str(&warnings::show(&warnings));
    let json = json!({
        "loaded": loaded, "organizing": organizing, "pending": loaded.then_some(totals.pending),
        "exchanges": totals.exchanges, "usage": usage, "warnings": warnings,
    });
    Ok(Plain { json, text })
}

fn host_of(call: &Call) -> Result<Option<SourceHost>> {
    call.args.typed(&HOST)
}

fn is_slice_over(kernel: &Kernel, slice_ms: u64) -> bool {
    kernel.host.now_ms() >= kernel.now + slice_ms
}

/// What `Outcome::again` was given, or `None` while the archive is still being brought up to date.
fn resumed<T: DeserializeOwned>(call: &Call) -> Result<Option<T>> {
    Ok(call.resumed()?.flatten())
}

pub fn on_restart(kernel: &mut Kernel) -> Result<()> {
    summaries::cancel(kernel, "the host restarted")
}
