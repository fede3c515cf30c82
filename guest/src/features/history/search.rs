//! `history search`: every node that holds some characters, or with no query, every session.

use super::archive::{self, ROOT};
use super::index::fold::Needle;
use super::index::scan::{Filter, Match, Query, Tally};
use super::index::shelf::Shelf;
use super::rows::unless_fatal;
use super::{HOST, OFFSET, host_of, is_slice_over, refresh, resumed, view, warnings};
use crate::api::dates::{self, Clock, FROM, TO};
use crate::api::error::{ErrorCode, Result};
use crate::api::field::{Field, Kind};
use crate::api::paging::{head, preview, utf16_len};
use crate::api::view::{View, to_json};
use crate::features::action::{Access, Action, Call, Callers, Outcome, done};
use crate::kernel::Kernel;
use crate::kernel::store::Store;
use crate::wit::command::Span;
use crate::wit::history::{Hit, Hits, NodeKind, SourceHost};
use serde::{Deserialize, Serialize};

/// Short, since agents wait for it where no second instance takes the search over.
const SLICE_MS: u64 = 4;
const SESSIONS_PER_PART: u32 = 256;
const SNIPPET_LENGTH: usize = 400;
const SNIPPET_LEAD: usize = 80;
/// Of a snippet on a terminal.
const SHOWN_LENGTH: usize = 220;

const QUERY: Field = Field::new(
    "query",
    Kind::Verbatim { max: 24_000 },
    "Exact characters, in any case. Without it, sessions are listed",
);
const SESSION_ID: Field = Field::new("sessionId", Kind::REFERENCE, "Only this session, by a match's sessionId");
const LIMIT: Field = Field::new("limit", Kind::int(1, 50, 20), "The page's size");

pub const SEARCH: Action = Action::new(
    "search",
    "Find exchanges and summaries, the latest first.",
    &[],
    &[QUERY, HOST, SESSION_ID, FROM, TO, OFFSET, LIMIT],
    search,
)
.words(1)
.access(Access::Query)
.callers(Callers::Bots);

#[derive(Serialize, Deserialize)]
struct Search {
    /// Of the shelf when this began.
    epoch: u64,
    /// Blocks, or runs of sessions, yet to be looked through. The next is last.
    parts: Vec<u32>,
    tally: Tally,
    faults: Vec<String>,
}

pub struct Found {
    pub hits: Hits,
    needle: Option<Needle>,
    offset: u32,
    clock: Clock,
}

fn search(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let (args, host) = (&call.args, host_of(call)?);
    let (from, to) = dates::bounds(args, kernel.now)?.into_inner();
    let under_way: Option<Search> = resumed(call)?;
    let is_new = under_way.is_none();
    if is_new && let Some(pending) = refresh::first(kernel)? {
        return Ok(pending);
    }
    let store = &kernel.store;
    let sessions = args.maybe_text(&SESSION_ID).map(|id| sessions_meant(store, host, id)).transpose()?;
    let (filter, query) = (Filter { host, sessions, from, to }, Needle::new(args.text(&QUERY)).map(Query::new));
    let (shelf, offset) = (Shelf::get(store)?, args.int(&OFFSET));
    let mut search = match under_way.filter(|search| search.epoch == shelf.epoch) {
        Some(search) => search,
        None => Search::new(store, &shelf, query.is_some(), offset.saturating_add(args.int(&LIMIT)))?,
    };
    let mut must_yield = is_new && search.parts.len() > 1;
    while let Some(&part) = search.parts.last() {
        if must_yield && !kernel.is_reader {
            return Outcome::aside(kernel, &search);
        }
        search.parts.pop();
        let scanned = match &query {
            Some(query) => shelf
                .blocks
                .get(part as usize)
                .map_or(Ok(()), |block| query.scan(store, block, &filter, &mut search.tally)),
            None => list_sessions(store, part, &filter, &mut search.tally),
        };
        search.faults.extend(unless_fatal(scanned)?.err());
        search.tally.trim();
        // A deep page makes each pause dearer, so it gets fewer.
        must_yield = is_slice_over(kernel, SLICE_MS + search.tally.best.len() as u64 / 100);
    }
    let needle = query.map(|query| query.needle);
    done(Found { hits: search.finish(store, needle.as_ref(), offset)?, needle, offset, clock: Clock::of(args) })
}

/// By their id in their host, or else as `read` finds one. An unknown session has no matches.
fn sessions_meant(store: &Store, host: Option<SourceHost>, wanted: &str) -> Result<Vec<u32>> {
    let native = archive::native(store, host, wanted)?;
    if !native.is_empty() {
        return Ok(native);
    }
    match archive::find(store, host, wanted) {
        Err(error) if error.code == ErrorCode::NotFound => Ok(vec![]),
        found => Ok(vec![found?.0.number]),
    }
}

fn list_sessions(store: &Store, part: u32, filter: &Filter, tally: &mut Tally) -> Result<()> {
    for session in archive::sessions(store, part * SESSIONS_PER_PART..(part + 1) * SESSIONS_PER_PART)? {
        let label = session.label(session.from, session.to);
        if filter.admits(&label) {
            tally.add(&label, &session.id);
        }
    }
    Ok(())
}

impl Search {
    fn new(store: &Store, shelf: &Shelf, has_query: bool, wanted: u32) -> Result<Self> {
        let count = match has_query {
            true => shelf.blocks.len() as u32,
            false => archive::totals(store)?.numbered.div_ceil(SESSIONS_PER_PART),
        };
        let mut parts: Vec<_> = (0..count).collect();
        if has_query {
            // With the latest blocks first, most of the others need only be counted.
            parts.sort_by_key(|&part| shelf.blocks[part as usize].to);
        }
        Ok(Self { epoch: shelf.epoch, parts, tally: Tally::new(wanted as usize), faults: vec![] })
    }

    fn finish(self, store: &Store, needle: Option<&Needle>, offset: u32) -> Result<Hits> {
        let Self { tally: Tally { total, best, .. }, mut faults, .. } = self;
        let mut matches = vec![];
        for found in best.iter().skip(offset as usize) {
            match unless_fatal(hit(store, found, needle))? {
                Ok(hit) => matches.push(hit),
                Err(why) => faults.push(why),
            }
        }
        let mut warnings = warnings::all(store)?;
        warnings.extend(faults.first().map(|why| format!("some matches may be missing: {why}")));
        Ok(Hits { matches, total, next_offset: Some(best.len() as u32).filter(|&end| end < total), warnings })
    }
}

fn hit(store: &Store, found: &Match, needle: Option<&Needle>) -> Result<Hit> {
    let session = archive::session(store, found.session)?;
    let node = session.linked(store, found.id.split_once(':').map_or(ROOT, |(_, local)| local))?;
    let text = session.text(store, &node)?;
    let first = needle.and_then(|needle| needle.places(&text, 1).pop()).map_or(0, |place| place.start);
    Ok(Hit {
        brief: view::brief(&session, &node, &text),
        parents: node.parents.iter().map(|id| session.full_id(id)).collect(),
        snippet: head(&text[back_from(&text, first, SNIPPET_LEAD)..], SNIPPET_LENGTH).into(),
    })
}

/// The byte that lies at most `units` before `at`.
fn back_from(text: &str, at: usize, units: usize) -> usize {
    let mut passed = 0;
    let within = text[..at].char_indices().rev().take_while(|(_, character)| {
        passed += character.len_utf16();
        passed <= units
    });
    within.last().map_or(at, |(start, _)| start)
}

impl Found {
    fn render(&self) -> (String, Vec<Span>) {
        let Hits { matches, total, next_offset, warnings } = &self.hits;
        let (mut text, mut emphasis) = (String::new(), vec![]);
        for Hit { brief, snippet, .. } in matches {
            text.push_str(&view::heading(brief, self.clock));
            if brief.kind != NodeKind::Session {
                text.push_str(&format!("\n  in {}", preview(&brief.name, 60)));
            }
            text.push_str("\n  ");
            let (line, start) = (preview(snippet, SHOWN_LENGTH), utf16_len(&text));
            // The line has lost its runs of white space, so the query must lose them too.
            let needle = self.needle.as_ref().and_then(|needle| Needle::new(&preview(&needle.folded, usize::MAX / 2)));
            let unit = |byte: usize| (start + utf16_len(&line[..byte])) as u32;
            let places = needle.map(|needle| needle.places(&line, SHOWN_LENGTH)).unwrap_or_default();
            emphasis.extend(places.into_iter().map(|place| Span { start: unit(place.start), end: unit(place.end) }));
            text.extend([&line, "\n\n"]);
        }
        let noun = if self.needle.is_some() { "Matches" } else { "Sessions" };
        text.push_str(&match (total, matches.len() as u32) {
            (0, _) => format!("No {}.", noun.to_lowercase()),
            (_, 0) => format!("{noun}: {total}, and none from offset {}.", self.offset),
            (_, shown) => format!("{noun} {}-{} of {total}.", self.offset + 1, self.offset + shown),
        });
        text.extend(next_offset.map(|offset| format!(" For more, add --offset {offset}.")));
        (text + &warnings::show(warnings), emphasis)
    }
}

impl View for Found {
    fn json(&self) -> String {
        to_json(&self.hits)
    }

    fn text(&self) -> String {
        self.render().0
    }

    fn emphasis(&self) -> Vec<Span> {
        self.render().1
    }
}
