//! `history read`: one node's text, with its parents and children.

use super::{HOST, ID, OFFSET, archive, host_of, refresh, view, warnings};
use crate::api::dates::Clock;
use crate::api::error::{Result, refuse};
use crate::api::field::{Field, Kind};
use crate::api::paging::{page, preview};
use crate::api::view::Show;
use crate::features::action::{Access, Action, Call, Callers, Outcome, done};
use crate::kernel::Kernel;
use crate::wit::history::{Brief, Node, NodeKind, NodeSource};
use serde::Serialize;

const CHILDREN_PER_PAGE: usize = 20;

const LIMIT: Field = Field::new("limit", Kind::int(1, 24_000, 12_000), "Characters of text");
const CHILDREN_OFFSET: Field = Field::new("childrenOffset", Kind::OFFSET, "The last page's nextChildrenOffset");

pub const READ: Action =
    Action::new("read", "Read an exchange, summary or session.", &[ID], &[HOST, OFFSET, LIMIT, CHILDREN_OFFSET], read)
        .access(Access::Query)
        .callers(Callers::Bots);

#[derive(Serialize)]
pub struct Reading {
    pub node: Node,
    warnings: Vec<String>,
    #[serde(skip)]
    clock: Clock,
}

fn read(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    if let Some(pending) = refresh::first(kernel)? {
        return Ok(pending);
    }
    let (args, store) = (&call.args, &kernel.store);
    let (session, node) = archive::find(store, host_of(call)?, args.text(&ID))?;
    let text = session.text(store, &node)?;
    let page = page(&text, OFFSET.name, args.int(&OFFSET), args.int(&LIMIT))?;
    let linked = |ids: &[String]| {
        let nodes = ids.iter().map(|id| session.linked(store, id));
        nodes.filter(|node| !node.as_ref().is_ok_and(|node| node.forgotten)).collect::<Result<Vec<_>>>()
    };
    let briefs = |nodes: &[archive::Node]| {
        nodes.iter().map(|node| Ok(view::brief(&session, node, &session.text(store, node)?))).collect::<Result<_>>()
    };
    let (children, first) = (linked(&node.children)?, args.int(&CHILDREN_OFFSET) as usize);
    if first > children.len() {
        refuse!(InvalidInput, "childrenOffset {first} is past the end; it must be from 0 to {}", children.len());
    }
    let (end, warnings) = (children.len().min(first + CHILDREN_PER_PAGE), warnings::all(store)?);
    let node = Node {
        brief: view::brief(&session, &node, &text),
        text: page.text.into(),
        total_length: page.total_length,
        next_offset: page.next_offset,
        parents: briefs(&linked(&node.parents)?)?,
        children: briefs(&children[first..end])?,
        next_children_offset: (end < children.len()).then_some(end as u32),
        source: NodeSource { host: session.host, session_id: session.session_id.clone(), entry_ids: node.entry_ids },
        warnings: warnings.clone(),
    };
    done(Reading { node, warnings, clock: Clock::of(args) })
}

impl Show for Reading {
    fn show(&self) -> String {
        let Node { brief, text, next_offset, parents, children, next_children_offset, .. } = &self.node;
        let heading = view::heading(brief, self.clock);
        let mut blocks = vec![format!("{heading}\n{} (session {})", preview(&brief.name, 80), brief.session_id)];
        blocks.extend((brief.kind != NodeKind::Session && brief.ready).then(|| text.clone()));
        blocks.extend(next_offset.map(|offset| format!("[For the rest, add --offset {offset}.]")));
        let line = |brief: &Brief| format!("\n  {}\n    {}", view::heading(brief, self.clock), brief.preview);
        for (title, briefs) in [("Part of:", parents), ("Made of:", children)] {
            let lines = briefs.iter().map(|brief| line(brief).trim_end().to_owned());
            blocks.extend((!briefs.is_empty()).then(|| title.to_owned() + &lines.collect::<String>()));
        }
        blocks.extend(next_children_offset.map(|offset| format!("[For more, add --children-offset {offset}.]")));
        blocks.join("\n\n") + &warnings::show(&self.warnings)
    }
}
