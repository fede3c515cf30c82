//! The `records` command: an agent's complete event log.

use super::action::{Access, Action, Call, Callers, Command, Outcome, done};
use crate::api::error::{Result, refuse};
use crate::api::field::{Field, Kind};
use crate::api::paging::{head, page, preview};
use crate::api::view::{Plain, SCRIPTED, table, word};
use crate::kernel::agent::{self, Agent, Input};
use crate::kernel::record::{self, Event, Piece, Said, Source};
use crate::kernel::{Kernel, specialist};
use serde_json::{Value, json};

const PREVIEW_LENGTH: usize = 800;
/// Of what a person or the agent said, in a detailed list.
const SPEECH_LENGTH: usize = 24_000;

const AGENT_ID: Field = Field::new("agentId", Kind::REFERENCE, "A specialist's id or name, or `coordinator`");
const SEQ: Field = Field::new("seq", Kind::at_least(0), "Read this one event, instead of listing them");
const OFFSET: Field = Field::new("offset", Kind::at_least(0), "The first event to list; by default the latest page");
const LIMIT: Field = Field::new("limit", Kind::int(1, 100, 30), "How many events to list");
const DETAILED: Field =
    Field::new("detailed", Kind::Flag, "In JSON, list each event's text and details, and the input that is queued");
const FORMAT: Field = Field::new("format", Kind::choice(&["json", "text"]), "How to give the one event");
const TEXT_OFFSET: Field = Field::new("textOffset", Kind::OFFSET, "Where to begin in the one event");
const TEXT_LIMIT: Field = Field::new("textLimit", Kind::int(2, 24_000, 12_000), "Page size for the one event");

pub const RECORDS: Command = Command {
    name: "records",
    summary: "Read everything that happened in an agent's conversation.",
    tool: None,
    actions: &[Action::new(
        "",
        "",
        &[AGENT_ID],
        &[SEQ, OFFSET, LIMIT, DETAILED, FORMAT, TEXT_OFFSET, TEXT_LIMIT],
        records,
    )
    .access(Access::Read)
    .callers(Callers::Human)],
};

/// An event with its stored references filled in.
struct Expanded {
    /// `seq`, `type`, `time` and, for input, `source`.
    heading: Value,
    text: String,
    details: Value,
}

fn records(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let wanted = call.args.text(&AGENT_ID);
    let main = agent::main(kernel, call.session())?.filter(|main| wanted == main.name || wanted == main.id);
    let agent = main.map_or_else(|| agent::find(kernel, call.session(), AGENT_ID.name, wanted), Ok)?;
    let total = record::log(&agent.id).len(&kernel.store)?;
    let seq = call.args.maybe_int(&SEQ);
    let (misplaced, advice): (&[Field], _) = match seq {
        Some(_) => (&[OFFSET, LIMIT, DETAILED], "with seq, page by textOffset and textLimit"),
        None => (&[FORMAT, TEXT_OFFSET, TEXT_LIMIT], "it needs seq"),
    };
    if let Some(field) = misplaced.iter().find(|field| call.args.says_something(field)) {
        refuse!(InvalidInput, "{} does not apply here: {advice}", field.name);
    }
    let mut view = match seq {
        Some(seq) => read_one(kernel, call, &agent, seq, total)?,
        None => list(kernel, call, &agent, total)?,
    };
    if agent.config.scripted {
        view.text = format!("{}\n\n{SCRIPTED}", view.text);
    }
    view.json["agent"] = json!(specialist::view(kernel, &agent)?);
    view.json["cursor"] = json!(total.checked_sub(1));
    done(view)
}

fn list(kernel: &Kernel, call: &Call, agent: &Agent, total: u32) -> Result<Plain> {
    let limit = call.args.int(&LIMIT);
    let offset = call.args.maybe_int(&OFFSET).unwrap_or(total.saturating_sub(limit));
    if offset > total {
        refuse!(InvalidInput, "offset {offset} is past the end; it must be from 0 to {total}");
    }
    let end = total.min(offset + limit);
    let (mut events, mut rows, is_detailed) = (vec![], vec![], call.args.flag(&DETAILED));
    for seq in offset..end {
        let Expanded { mut heading, text, details } = expand(kernel, agent, seq)?;
        if is_detailed {
            add_details(kernel, &mut heading, &record::log(&agent.id).get(&kernel.store, seq)?.event, &text, &details)?;
        }
        let text = if text.is_empty() { details.to_string() } else { text };
        let kind = [&heading["type"], &heading["source"]].map(|part| part.as_str().unwrap_or_default()).join(" ");
        rows.push([seq.to_string(), kind, preview(&text, 100)]);
        if !is_detailed {
            heading["preview"] = head(&text, PREVIEW_LENGTH).into();
        }
        events.push(heading);
    }
    let header =
        json!({"id": agent.id, "parentSession": agent.session, "createdAt": agent.created_at, "cwd": agent.config.cwd});
    let next_offset = (end < total).then_some(end);
    let mut json =
        json!({"header": header, "total": total, "offset": offset, "nextOffset": next_offset, "events": events});
    if is_detailed {
        let describe = |input: &Input| {
            let mut queued = json!({"requestId": input.request_id, "source": word(input.source)});
            add_input(kernel, &mut queued, &input.pieces).map(|()| queued)
        };
        let with_words = agent.inbox.iter().filter(|input| !input.pieces.is_empty());
        json["queued"] = with_words.map(describe).collect::<Result<_>>()?;
    }
    Ok(Plain { json, text: table(["SEQ", "TYPE", "PREVIEW"], rows, "No records.") })
}

fn add_text(entry: &mut Value, text: &str, limit: usize) {
    let shown = head(text, limit);
    (entry["text"], entry["truncated"]) = (shown.into(), (shown.len() < text.len()).into());
}

/// What was written, and the names of the files that came with it.
fn add_input(kernel: &Kernel, entry: &mut Value, pieces: &[Piece]) -> Result<()> {
    let (mut files, mut texts) = (vec![], vec![]);
    for piece in pieces {
        match piece {
            Piece::Attachment(attachment) => files.push(attachment.name.as_str()),
            _ => texts.push(piece.render(&kernel.store)?),
        }
    }
    add_text(entry, &texts.join("\n\n"), SPEECH_LENGTH);
    entry["files"] = files.into();
    Ok(())
}

fn add_details(kernel: &Kernel, entry: &mut Value, event: &Event, text: &str, details: &Value) -> Result<()> {
    match event {
        Event::Input { source: Source::User | Source::Delegated, pieces, .. } => add_input(kernel, entry, pieces)?,
        Event::Assistant { .. } => add_text(entry, text, SPEECH_LENGTH),
        _ => add_text(entry, text, PREVIEW_LENGTH),
    }
    // Arguments and reasoning can be as long as any text.
    let brief = details.as_object().into_iter().flatten().filter(|(name, _)| *name != "toolCalls");
    let cut = |value: &Value| value.as_str().map_or_else(|| value.clone(), |text| head(text, PREVIEW_LENGTH).into());
    entry["data"] = brief.map(|(name, value)| (name.clone(), cut(value))).collect();
    Ok(())
}

fn read_one(kernel: &Kernel, call: &Call, agent: &Agent, seq: u32, total: u32) -> Result<Plain> {
    if seq >= total {
        refuse!(NotFound, "seq: {} has no record {seq}; it has {total}, counted from 0", agent.name);
    }
    let Expanded { mut heading, text, mut details } = expand(kernel, agent, seq)?;
    let whole = if call.args.text(&FORMAT) == "text" && !text.is_empty() {
        text
    } else {
        if !text.is_empty() {
            details["text"] = text.into();
        }
        heading["data"] = details;
        format!("{heading:#}")
    };
    let offset = call.args.int(&TEXT_OFFSET);
    let page = page(&whole, TEXT_OFFSET.name, offset, call.args.int(&TEXT_LIMIT))?;
    let rest = page
        .next_offset
        .map(|next| format!("\n\n[Cut at {next} of {}: read on with --text-offset {next}]", page.total_length));
    Ok(Plain {
        json: json!({"seq": seq, "offset": offset, "text": page.text, "totalLength": page.total_length, "nextOffset": page.next_offset}),
        text: format!("{}{}", page.text, rest.unwrap_or_default()),
    })
}

fn expand(kernel: &Kernel, agent: &Agent, seq: u32) -> Result<Expanded> {
    let store = &kernel.store;
    let record = record::log(&agent.id).get(store, seq)?;
    let (kind, text, details) = match &record.event {
        Event::TurnStart { cycle } => ("turn/start", String::new(), json!({"cycleId": cycle})),
        Event::Context { route, system, tools } => {
            ("request/context", system.read(store)?.into_owned(), json!({"model": route, "tools": tools}))
        }
        Event::Input { request, pieces, .. } => {
            ("user/message", record::render_pieces(store, pieces)?, json!({"requestId": request}))
        }
        Event::Assistant { said, cut, .. } => {
            let (mut reasoning, mut calls) = (String::new(), vec![]);
            for part in said {
                match part {
                    Said::Text(_) => {}
                    Said::Reasoning { text, .. } => reasoning.push_str(text),
                    Said::Call { id, name, arguments, .. } => {
                        calls.push(json!({"id": id, "name": name, "arguments": arguments}))
                    }
                }
            }
            (
                "assistant/message",
                record::spoken(store, said)?,
                json!({"toolCalls": calls, "reasoning": reasoning, "cut": cut}),
            )
        }
        Event::ToolCall { call, name } => {
            let record::ToolCall { id, arguments, .. } = call.read(store, &agent.id)?;
            ("tool/call", format!("{name} {arguments}"), json!({"callId": id, "name": name, "arguments": arguments}))
        }
        Event::ToolResult { call, name, pieces, failed } => {
            let details = json!({"callId": call.read(store, &agent.id)?.id, "name": name, "failed": failed});
            ("tool/result", record::render_pieces(store, pieces)?, details)
        }
        Event::Retry { attempt, error } => ("model/retry", error.clone(), json!({"attempt": attempt})),
        Event::Compaction { summary, keep_from } => {
            ("compaction", summary.read(store)?.into_owned(), json!({"keepFrom": keep_from}))
        }
        Event::TurnEnd { cycle, state, error } => {
            ("turn/end", String::new(), json!({"state": state, "error": error, "cycleId": cycle}))
        }
    };
    let mut heading = json!({"seq": seq, "type": kind, "time": record.time});
    if let Event::Input { source, .. } = &record.event {
        heading["source"] = word(source).into();
    }
    Ok(Expanded { heading, text, details })
}
