//! `history forget`: the only way in which anything that was archived for good leaves.

use super::archive::{self, Editor};
use super::{HOST, ID, host_of, refresh, summaries};
use crate::api::error::{Result, refuse};
use crate::api::view::{Plain, count};
use crate::features::action::{Action, Call, Callers, Outcome, done};
use crate::kernel::Kernel;
use crate::wit::history::NodeKind;
use serde_json::json;

pub const FORGET: Action =
    Action::new("forget", "Erase a session or an exchange, with its summaries, for good.", &[ID], &[HOST], forget)
        .callers(Callers::Human);

fn forget(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    if call.origin.caller.read_only {
        refuse!(Forbidden, "this call is read-only, so nothing was forgotten");
    }
    if let Some(pending) = refresh::first(kernel)? {
        return Ok(pending);
    }
    let (session, node) = archive::find(&kernel.store, host_of(call)?, call.args.text(&ID))?;
    let mut editor = Editor::open(&kernel.store, session.number)?;
    match node.kind() {
        NodeKind::Session => editor.forget_all(kernel.now as i64),
        NodeKind::Exchange => editor.forget(&node.id),
        NodeKind::Summary => {
            refuse!(InvalidInput, "id: that is a summary; forget the exchanges under it, or its session")
        }
    }
    // A summary in the making holds a copy of what it is made from.
    summaries::cancel(kernel, "something was forgotten meanwhile")?;
    let erased = editor.save(&mut kernel.store)? as u32;
    let exchanges = session.exchanges - archive::session(&kernel.store, session.number)?.exchanges;
    let (id, copies, summaries) = (session.full_id(&node.id), &session.originals, erased - exchanges);
    let text = format!(
        "Forgot {}, and erased {summaries} {}. Copies remain outside the history, in:{}\nand in any export, or conversation that has read it.",
        count(exchanges, "exchange"),
        if summaries == 1 { "summary" } else { "summaries" },
        copies.iter().flat_map(|copy| ["\n  ", copy]).collect::<String>()
    );
    done(Plain { json: json!({"id": id, "exchanges": exchanges, "summaries": summaries, "copies": copies}), text })
}
