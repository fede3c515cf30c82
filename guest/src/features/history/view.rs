//! What search and read both show of a node.

use super::archive::{Node, Session};
use crate::api::dates::{Clock, iso};
use crate::api::paging::{head, preview};
use crate::api::view::word;
use crate::wit::history::Brief;

const PREVIEW_LENGTH: usize = 100;

/// The start of `text` on one line, with no mark where it is cut.
pub fn collapsed(text: &str, limit: usize) -> String {
    head(&preview(text, limit + 2), limit).into()
}

pub fn brief(session: &Session, node: &Node, text: &str) -> Brief {
    Brief {
        host: session.host,
        id: session.full_id(&node.id),
        kind: node.kind(),
        session_id: session.session_id.clone(),
        name: session.name.clone(),
        preview: collapsed(text, PREVIEW_LENGTH),
        from: iso(node.from),
        to: iso(node.to),
        ready: !node.is_pending(),
        completed: node.completed,
    }
}

/// One line for people.
pub fn heading(brief: &Brief, clock: Clock) -> String {
    let state = match (brief.ready, brief.completed) {
        (false, _) => " (pending)",
        (true, false) => " (incomplete)",
        (true, true) => "",
    };
    format!("{}  {} {}{state}  {}", clock.show(&brief.to), word(brief.host), word(brief.kind), brief.id)
}
