//! A team's public messages: posting, publishing and reading.

use super::view::Stored;
use super::{TEAM_ID, Team, target};
use crate::api::error::{Result, refuse};
use crate::api::field::{Field, Kind};
use crate::api::paging::{page, utf16_len};
use crate::api::view::word;
use crate::features::action::{Access, Action, Call, Callers, Command, Outcome, done};
use crate::kernel::Kernel;
use crate::kernel::agent::{self, Agent};
use crate::kernel::board::{Board, Post};
use crate::kernel::cycle::Cycle;
use crate::kernel::mandate::Party;
use crate::kernel::run::Subject;
use crate::kernel::text::Text;
use crate::kernel::trace;
use crate::wit::team::{AnswerSource, Author, AuthorKind, Message, Page};
use crate::wit::types::Role;
use serde_json::json;

pub const TOOL: &str = "pbot_team_message";
/// The limit counts bodies, so without this a page of very short messages could be huge.
const MAX_MESSAGES_PER_PAGE: usize = 1000;
/// Of each message that `latest` gives.
const OPENING_LENGTH: u32 = 4000;

const AFTER_SEQ: Field = Field::new("afterSeq", Kind::OFFSET, "Read the messages after this one");
const SEQ: Field = Field::new("seq", Kind::at_least(1), "Read only this message");
const OFFSET: Field = Field::new("offset", Kind::OFFSET, "With seq: where to begin in it");
const LIMIT: Field = Field::new("limit", Kind::int(1, 16_000, 16_000), "Page size in characters");
const BEFORE_SEQ: Field = Field::new("beforeSeq", Kind::at_least(1), "Only messages before this one");
const COUNT: Field = Field::new("count", Kind::int(1, 100, 30), "How many messages");
const TEXT: Field = Field::new("text", Kind::MESSAGE, "The message");
const REPLY_TO: Field = Field::new("replyTo", Kind::at_least(1), "The seq that it answers");

pub const READ: Action =
    Action::new("read", "Read public messages.", &[TEAM_ID], &[AFTER_SEQ, SEQ, OFFSET, LIMIT], read)
        .access(Access::Read)
        .callers(Callers::Anyone);
pub const LATEST: Action = Action::new(
    "latest",
    "Read the latest public messages, each up to 4,000 characters.",
    &[TEAM_ID],
    &[AFTER_SEQ, BEFORE_SEQ, COUNT],
    latest,
)
.access(Access::Read)
.callers(Callers::Human);
const POST_ACTION: Action =
    Action::new("post", "Add one. It wakes nobody.", &[TEAM_ID, TEXT], &[REPLY_TO], post).callers(Callers::Anyone);

pub const POST: Command = Command {
    name: "post",
    summary: "Add a public message to a team. It wakes nobody.",
    tool: None,
    actions: &[POST_ACTION.named("")],
};

pub const TEAM_MESSAGE: Command = Command {
    name: "team-message",
    summary: "A team's public messages. Members' final answers are published by themselves.",
    tool: Some(TOOL),
    actions: &[READ, POST_ACTION],
};

fn read(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let (team, args) = (target(kernel, call)?, &call.args);
    let board = Board::new(&team.id);
    let last_seq = board.last_seq(&kernel.store)?;
    let (after_seq, offset, only) = (args.int(&AFTER_SEQ), args.int(&OFFSET), args.maybe_int(&SEQ));
    if after_seq > last_seq {
        refuse!(InvalidInput, "afterSeq {after_seq} is past the last message; it must be from 0 to {last_seq}");
    }
    let seqs = match only {
        Some(seq) if seq > last_seq => refuse!(NotFound, "seq: there is no message {seq}; the last is {last_seq}"),
        Some(seq) => seq..=seq,
        None if offset > 0 => refuse!(InvalidInput, "offset needs seq, to say which message it is in"),
        None => after_seq + 1..=last_seq,
    };
    let (mut messages, mut room) = (vec![], args.int(&LIMIT));
    for seq in seqs.take(MAX_MESSAGES_PER_PAGE) {
        let message = message(kernel, &board, seq, offset, room)?;
        let Some(left) = room.checked_sub(utf16_len(&message.text) as u32).or(messages.is_empty().then_some(0)) else {
            break;
        };
        room = if message.next_offset.is_some() { 0 } else { left };
        messages.push(message);
        if room == 0 {
            break;
        }
    }
    let next_after_seq = messages.last().map(|message| message.seq).filter(|seq| only.is_none() && *seq < last_seq);
    done(Page { team_id: team.id.clone(), messages, last_seq, next_after_seq, scripted: team.scripted })
}

fn latest(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let (team, args) = (target(kernel, call)?, &call.args);
    let board = Board::new(&team.id);
    let last_seq = board.last_seq(&kernel.store)?;
    let last = args.maybe_int(&BEFORE_SEQ).map_or(last_seq, |before| last_seq.min(before - 1));
    let after = last.saturating_sub(args.int(&COUNT)).max(args.int(&AFTER_SEQ));
    let messages = (after..last).map(|index| message(kernel, &board, index + 1, 0, OPENING_LENGTH));
    let (messages, next_after_seq) = (messages.collect::<Result<_>>()?, (last < last_seq).then_some(last));
    done(Page { team_id: team.id.clone(), messages, last_seq, next_after_seq, scripted: team.scripted })
}

fn message(kernel: &Kernel, board: &Board, seq: u32, offset: u32, limit: u32) -> Result<Message> {
    let post = board.get(&kernel.store, seq)?;
    let text = post.text.read(&kernel.store)?;
    let page = page(&text, OFFSET.name, offset, limit)?;
    Ok(Message {
        seq,
        operation_id: post.operation_id.clone(),
        author: post.author.clone(),
        text: page.text.into(),
        reply_to: post.reply_to,
        run_id: post.run_id.clone(),
        source: post.source.clone(),
        offset,
        total_length: page.total_length,
        next_offset: page.next_offset,
    })
}

fn post(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let team = target(kernel, call)?;
    let (text, reply_to) = (call.args.text(&TEXT), call.args.maybe_int(&REPLY_TO));
    let member = if let Role::Member(id) = call.role() { Some(agent::get(kernel, id)?) } else { None };
    let author = match (&member, call.role()) {
        (Some(agent), _) => author_of(agent),
        (None, Role::Human) => Author { kind: AuthorKind::User, name: "User".into(), agent_id: None },
        (None, _) => Author { kind: AuthorKind::Coordinator, name: "Coordinator".into(), agent_id: None },
    };
    let call_id = call.origin.caller.call_id.clone().unwrap_or_else(|| kernel.new_id());
    let operation_id = match &member {
        Some(agent) => format!("post:{}:{}:{call_id}", agent.id, agent.generation),
        None => format!("post:{}:{}:{call_id}", word(author.kind), call.session()),
    };
    let (board, operation_key) = (Board::new(&team.id), format!("posted/{}/{operation_id}", team.id));
    if let Some(seq) = kernel.store.get::<u32>(&operation_key)? {
        let first = board.get(&kernel.store, *seq)?;
        if first.reply_to != reply_to || first.text.read(&kernel.store)? != text {
            refuse!(Conflict, "call {call_id} already posted message {seq}, with other content");
        }
        return done(Stored::new(&team, *seq));
    }
    team.ensure_open()?;
    let run_id = member.map(|agent| own_turn(&team, &agent)).transpose()?;
    let last_seq = board.last_seq(&kernel.store)?;
    if let Some(seq) = reply_to.filter(|seq| *seq > last_seq) {
        refuse!(NotFound, "replyTo: there is no message {seq}; the last is {last_seq}");
    }
    let parties = (Party::of(call.role()), Party::Group(Subject::Team(team.id.clone())));
    trace::told(kernel, &team.session, parties, trace::Role::Post, text);
    let text = Text::new(&mut kernel.store, text);
    let seq = append(
        kernel,
        &team,
        Post { operation_id, author, text, reply_to, run_id, source: None, shown: Default::default() },
    )?;
    kernel.store.put(operation_key, seq);
    done(Stored::new(&team, seq))
}

/// The run of the team turn that a member is in, which is the only time that it may post.
fn own_turn(team: &Team, agent: &Agent) -> Result<String> {
    let public_work = agent.work.as_ref().filter(|work| work.public_board() == Some(&team.id));
    match public_work.and_then(|work| work.cycle.step.as_ref()) {
        Some(step) => Ok(step.run.clone()),
        None => {
            refuse!(Forbidden, "a member may post only during its own team turn, before any private input joins it")
        }
    }
}

pub fn publish(kernel: &mut Kernel, team: &Team, agent: &Agent, cycle: &Cycle, answer: Text) -> Result<()> {
    let request_id = cycle.request_ids[0].clone();
    let post = Post {
        operation_id: format!("result:{request_id}"),
        author: author_of(agent),
        text: answer,
        reply_to: None,
        run_id: cycle.step.as_ref().map(|step| step.run.clone()),
        source: Some(AnswerSource { request_id, cycle_id: cycle.id.clone() }),
        shown: Default::default(),
    };
    append(kernel, team, post).map(drop)
}

fn author_of(agent: &Agent) -> Author {
    Author { kind: AuthorKind::Member, name: agent.name.clone(), agent_id: Some(agent.id.clone()) }
}

fn append(kernel: &mut Kernel, team: &Team, post: Post) -> Result<u32> {
    let mut change =
        json!({"type": "message", "teamId": team.id, "author": post.author, "automatic": post.source.is_some()});
    if post.source.is_none() {
        change["text"] = post.text.read(&kernel.store)?.into();
    }
    let seq = Board::new(&team.id).append(&mut kernel.store, post)?;
    change["seq"] = seq.into();
    kernel.announce(change);
    Ok(seq)
}
