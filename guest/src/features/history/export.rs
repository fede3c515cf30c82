//! `history export`: sessions as Markdown or JSON Lines, printed or written to a folder.

use super::archive::{self, Node, ROOT, Session};
use super::index::shelf;
use super::{HOST, ID, WRITE_SLICE_MS, host_of, is_slice_over, refresh, resumed};
use crate::api::dates::{self, FROM, TO, iso};
use crate::api::error::{Result, refuse};
use crate::api::field::{Field, Kind};
use crate::api::view::{Show, count, word};
use crate::features::action::{Access, Action, Call, Callers, Outcome, done};
use crate::kernel::Kernel;
use crate::kernel::attachment::absolute;
use crate::kernel::board::fenced;
use crate::kernel::store::Store;
use crate::wit::command::Fraction;
use crate::wit::filesystem::{Change, Expected, Grant, WriteFile};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::HashMap;
use std::ops::RangeInclusive;

const MAX_PRINTED_BYTES: usize = 32 << 20;
const MAX_FILE_STEM: usize = 80;

const FORMAT: Field = Field::new("format", Kind::choice(&["markdown", "jsonl"]), "Markdown, or JSON Lines");
const FOLDER: Field = Field::new("folder", Kind::PATH, "Write a file for each session into this new or empty folder");

pub const EXPORT: Action = Action::new(
    "export",
    "Print or save the whole history, one session or one node.",
    &[],
    &[ID, FORMAT, FOLDER, HOST, FROM, TO],
    export,
)
.words(1)
.access(Access::Query)
.callers(Callers::Human);

#[derive(Serialize, Deserialize)]
struct Export {
    /// Yet to be written. The next is last.
    sessions: Vec<u32>,
    total: u64,
    /// The local id of what is wanted from each.
    node: String,
    report: Report,
}

#[derive(Default, Serialize, Deserialize)]
struct Report {
    sessions: u32,
    exchanges: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    folder: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
}

impl Show for Report {
    fn show(&self) -> String {
        let (exchanges, sessions) = (count(self.exchanges, "exchange"), count(self.sessions, "session"));
        match &self.folder {
            Some(folder) => format!("Wrote {exchanges} of {sessions} to {folder}"),
            None => self.text.as_deref().unwrap_or_default().trim_end().into(),
        }
    }
}

fn export(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let (bounds, is_markdown) = (dates::bounds(&call.args, kernel.now)?, call.args.text(&FORMAT) == "markdown");
    let Some(mut export) = resumed::<Export>(call)? else {
        if let Some(pending) = refresh::first(kernel)? {
            return Ok(pending);
        }
        let export = plan(kernel, call)?;
        return if export.report.folder.is_some() {
            Outcome::again(kernel, &export, None)
        } else {
            Outcome::aside(kernel, &export)
        };
    };
    let mut printed = String::new();
    while let Some(number) = export.sessions.pop() {
        let session = archive::session(&kernel.store, number)?;
        let nodes = contents(&kernel.store, &session, &export.node, &bounds)?;
        if nodes.is_empty() {
            continue;
        }
        export.report.sessions += 1;
        export.report.exchanges += nodes.iter().filter(|(node, _)| node.level == 0).count() as u32;
        let text = if is_markdown { markdown(&session, &nodes) } else { json_lines(&session, &nodes) };
        let Some(folder) = &export.report.folder else {
            printed.push_str(&text);
            if printed.len() > MAX_PRINTED_BYTES {
                refuse!(
                    LimitReached,
                    "that is over 32 MiB, too much to print; give a folder, or narrow it by id or date"
                );
            }
            continue;
        };
        let stem = session.id.chars().take(MAX_FILE_STEM).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' });
        let path =
            format!("{folder}/{number:05}-{}.{}", String::from_iter(stem), if is_markdown { "md" } else { "jsonl" });
        // A person named this folder, which is all the approval that a place outside the workspace needs.
        let grant = Grant { outside: vec![path.clone()] };
        kernel
            .host
            .fs_apply(&[Change::Write(WriteFile { path, bytes: text.into(), expected: Expected::Absent })], &grant)?;
        if is_slice_over(kernel, WRITE_SLICE_MS) {
            let done = export.total.saturating_sub(export.sessions.len() as u64);
            return Outcome::again(kernel, &export, Some(Fraction { done, total: export.total }));
        }
    }
    done(Report { text: export.report.folder.is_none().then_some(printed), ..export.report })
}

fn plan(kernel: &Kernel, call: &Call) -> Result<Export> {
    let (store, host) = (&kernel.store, host_of(call)?);
    let (sessions, node) = match call.args.maybe_text(&ID) {
        Some(id) => archive::find(store, host, id).map(|(session, node)| (vec![session.number], node.id))?,
        None => {
            let mut all = archive::all_sessions(store, host)?;
            all.sort_by_key(|session| session.from);
            (all.iter().rev().map(|session| session.number).collect(), ROOT.into())
        }
    };
    let mut report = Report::default();
    if let Some(given) = call.args.maybe_text(&FOLDER) {
        if call.origin.caller.read_only {
            refuse!(Forbidden, "this call is read-only, so no file was written; leave out folder to print");
        }
        let folder = kernel.host.fs_resolve(&absolute(&kernel.options.workspace_root, given))?.path;
        if kernel.host.fs_stat(&folder)?.is_some() && !kernel.host.fs_list(&folder, "", 1)?.is_empty() {
            refuse!(Conflict, "folder: {folder} is not empty, and an export replaces nothing; name a new one");
        }
        report.folder = Some(folder);
    }
    Ok(Export { total: sessions.len() as u64, sessions, node, report })
}

/// The wanted nodes that have text, with it. Each summary follows what it covers.
fn contents(
    store: &Store,
    session: &Session,
    wanted: &str,
    bounds: &RangeInclusive<i64>,
) -> Result<Vec<(Node, String)>> {
    let mut nodes = session.nodes(store)?;
    nodes.retain(|node| {
        (wanted == ROOT || node.id == wanted) && node.to >= *bounds.start() && node.from <= *bounds.end()
    });
    nodes.sort_by_key(|node| (node.to, node.level));
    let mut texts = HashMap::new();
    shelf::visit(store, nodes.iter().filter_map(|node| node.serial).collect(), |stored| {
        stored.text().map(|text| drop(texts.insert(stored.serial, text.to_owned())))
    })?;
    Ok(nodes.into_iter().filter_map(|node| texts.remove(&node.serial?).map(|text| (node, text))).collect())
}

fn json_lines(session: &Session, nodes: &[(Node, String)]) -> String {
    let line = |(node, text): &(Node, String)| {
        let parents: Vec<_> = node.parents.iter().map(|id| session.full_id(id)).collect();
        let line = json!({
            "host": session.host, "id": session.full_id(&node.id), "kind": node.kind(), "sessionId": session.session_id,
            "name": session.name, "from": iso(node.from), "to": iso(node.to), "completed": node.completed,
            "entryIds": node.entry_ids, "parents": parents, "text": text,
        });
        // JSON lets these stand bare, but a terminal's filter or a reader of lines would alter them.
        line.to_string().chars().fold(String::new(), |mut line, character| {
            match character {
                '\u{7f}'..='\u{9f}' | '\u{2028}'..='\u{202e}' => {
                    line.push_str(&format!("\\u{:04x}", u32::from(character)))
                }
                _ => line.push(character),
            }
            line
        }) + "\n"
    };
    nodes.iter().map(line).collect()
}

/// `text` on one line, where none of it can act as markup.
fn inline(text: &str) -> String {
    let escaped = text.chars().flat_map(|c| "\\`*_[]<>&#~|".contains(c).then_some('\\').into_iter().chain([c]));
    escaped.map(|character| if character.is_control() { ' ' } else { character }).collect()
}

fn markdown(session: &Session, nodes: &[(Node, String)]) -> String {
    let title =
        format!("# {}\n\n{} session {}\n\n", inline(&session.name), word(session.host), inline(&session.session_id));
    nodes.iter().fold(title, |document, (node, text)| {
        let (kind, id) = (word(node.kind()), inline(&session.full_id(&node.id)));
        let state = if node.completed { "" } else { ", incomplete" };
        document + &format!("## {} ({kind}{state})\n\n{id}\n\n{}\n\n", iso(node.from), fenced(text))
    })
}
