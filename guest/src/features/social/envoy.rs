//! Answering for a bot in an outside chat: a confined errand to its envoy, under a daily budget.

use super::chat::{self, Ask, Author, Chat, Line, Seat, State, With};
use super::home::{self, Home};
use super::outbox::{self, Draft, MAX_TEXT, Writer};
use super::task::Task;
use super::{fence, files, lending, rooms};
use crate::api::dates::DAY_MS;
use crate::api::error::{Result, refuse};
use crate::api::paging::{head, preview, utf16_len};
use crate::api::view::to_json;
use crate::kernel::agent::Input;
use crate::kernel::errand::{self, Errand};
use crate::kernel::mandate::{Authority, Confinement, Party};
use crate::kernel::record::{Piece, Source};
use crate::kernel::{Kernel, bot};
use crate::wit::agent::{CycleCause, CycleState, Delivery};
use serde::{Deserialize, Serialize};
use std::rc::Rc;

pub const ROLE: &str = include_str!("role.md");
const PASS: &str = "PASS";
const MAX_LINES_SHOWN: u32 = 30;

/// What one person or room may use in a day.
#[derive(Clone, Serialize, Deserialize)]
pub struct Allowance {
    authority: Authority,
    limits: (u32, u32),
    until: u64,
    pub file_bytes: u64,
}

/// Changes the chat's allowance, which is renewed when its day is over or the limits have changed.
pub fn spend<R>(kernel: &mut Kernel, home: &Home, chat: &Chat, change: impl FnOnce(&mut Allowance) -> R) -> Result<R> {
    let key = format!("social-allowance/{}/{}", home.account, chat.counterpart());
    let limits @ (calls, tokens) = (home.limits.daily_calls, home.limits.daily_tokens);
    if kernel.store.get::<Allowance>(&key)?.is_none_or(|known| known.until <= kernel.now || known.limits != limits) {
        let authority = Authority::new(kernel, Party::Person, calls, Some(tokens.into()));
        kernel.store.put(key.clone(), Allowance { authority, limits, until: kernel.now + DAY_MS, file_bytes: 0 });
    }
    kernel.store.update(&key, change)
}

/// Has a bot look at the chat's new lines, once it is free.
pub fn call_on(kernel: &mut Kernel, home: &mut Home, chat: &mut Chat, bot: &str, ask: Ask) {
    if chat.hops == home.limits.max_hops {
        let text = format!(
            "The bots have taken {} turns with no word from a person, and stop here. Write to go on.",
            chat.hops
        );
        chat.note(kernel, text);
        chat.hops += 1;
    }
    if chat.hops < home.limits.max_hops {
        chat.seats.iter_mut().filter(|seat| seat.bot == bot).for_each(|seat| seat.due = seat.due.max(Some(ask)));
        home.busy_chats.insert(chat.id.clone());
    }
}

fn awaits_files(home: &Home, chat: &Chat) -> bool {
    let is_download = |task: &Task| matches!(task, Task::Download((id, _), _) if *id == chat.id);
    home.jobs.iter().any(|job| job.trouble.is_none() && job.tasks.iter().any(is_download))
}

/// When there is next something for `serve` to do in a busy chat.
pub fn due_at(home: &Home, chat: &Chat) -> Option<u64> {
    let is_ready =
        chat.seats.iter().any(|seat| seat.due.is_some() && seat.answering.is_none()) && !awaits_files(home, chat);
    (is_ready || is_over(chat)).then_some(0).or(chat.room().and_then(|room| room.answer_at))
}

fn is_over(chat: &Chat) -> bool {
    chat.room().is_none_or(|room| room.answer_at.is_none()) && chat.seats.iter().all(Seat::is_idle)
}

/// Starts the bots that are due in a chat.
pub fn serve(kernel: &mut Kernel, home: &mut Home, id: &str) -> Result<()> {
    chat::change(kernel, id, |kernel, chat| {
        if let With::Room(room) = &mut chat.with
            && room.answer_at.take_if(|time| *time <= kernel.now).is_some()
            && let Some(first) = chat.seats.first_mut()
        {
            first.due = Some(Ask::Must);
        }
        let is_ready = !awaits_files(home, chat);
        for index in (0..chat.seats.len()).filter(|_| is_ready) {
            let seat = &mut chat.seats[index];
            let Some(ask) = seat.due.take_if(|_| seat.answering.is_none()) else { continue };
            match kernel.attempt(|kernel| begin(kernel, home, chat, index, ask)) {
                Ok((errand, told_held)) => {
                    let seat = &mut chat.seats[index];
                    seat.told_held = told_held;
                    seat.answering = Some((errand, ask, std::mem::replace(&mut seat.seen, chat.lines)));
                    chat.hops += u32::from(chat.room().is_none());
                    kernel.wake_by(kernel.now);
                }
                Err(error) if error.is_fatal() => return Err(error),
                Err(error) => chat.note(kernel, format!("Your bot cannot answer: {}", error.message)),
            }
        }
        if is_over(chat) {
            home.busy_chats.remove(id);
        }
        Ok(())
    })
}

/// Gives the errand, and the drafts that its envoy now believes to be held.
fn begin(kernel: &mut Kernel, home: &Home, chat: &Chat, index: usize, ask: Ask) -> Result<(String, Vec<u32>)> {
    let (seat, bot) = (&chat.seats[index], bot::get(kernel, &chat.seats[index].bot)?);
    let own = bot::own_agent(kernel, &bot)?;
    let Some(route) = own.map(|agent| agent.config.route.clone()).or(home.route.clone()) else {
        refuse!(NoModel, "no model is configured")
    };
    let confined = Confinement { chat: chat.id.clone(), through: vec![bot.id.clone()] };
    let agent_id = bot::agent_for(kernel, &bot, Some(&confined), &route)?;
    let mut texts = vec![setting(chat, home.member(&bot.id).map_or("", |member| &member.handle.0))];
    let first = seat.seen.max(chat.lines.saturating_sub(MAX_LINES_SHOWN));
    texts.extend((first > seat.seen).then(|| format!("[{} earlier lines are left out.]", first - seat.seen)));
    let mut told_held = vec![];
    for seq in seat.told_held.iter().copied().filter(|seq| *seq < first).chain(first..chat.lines) {
        let line = chat::line(kernel, &chat.id, seq)?;
        let is_own = line.bot.as_ref() == Some(&bot.id) && line.is_known_to_envoy;
        told_held.extend((is_own && line.state == State::Held).then_some(seq));
        if !is_own {
            texts.extend(render(kernel, &line)?);
        } else if seq >= first {
            texts.extend(fate(line.state, "your last message"));
        } else if line.state != State::Held {
            let which = format!("your earlier message {}", to_json(&preview(&line.text.read(&kernel.store)?, 60)));
            texts.push(fate(line.state, &which).unwrap_or_else(|| format!("[Your owner approved {which}.]")));
        }
    }
    texts.push(match (ask, chat.room()) {
        (Ask::May, _) => {
            format!("[Nobody was named. Answer only if the last line is for you or fits your role; else say {PASS}.]")
        }
        (Ask::Must, Some(_)) => "[You are asked to answer.]".into(),
        (Ask::Must, None) => format!("[Answer, or say {PASS} if nothing more needs saying.]"),
    });
    let authority = Authority {
        by: Party::Outsider(chat.friend().map_or(chat.name.clone(), |friend| friend.peer.handle.0.clone())),
        read_only: !lending::get(kernel, &bot.id)?.may_change(),
        unattended: true,
        confined: Some(Rc::new(confined)),
        ..spend(kernel, home, chat, |allowance| allowance.authority.clone())?
    };
    let pieces = vec![Piece::text(&mut kernel.store, texts.join("\n\n"))];
    let input = Input::new(kernel, Source::Delegated, Delivery::FollowUp, pieces, authority);
    Ok((errand::send(kernel, &agent_id, input, None)?, told_held))
}

/// An envoy's conversation holds its drafts, which it would otherwise take for said.
fn fate(state: State, which: &str) -> Option<String> {
    match state {
        State::Rejected => Some(format!("[Your owner rejected {which}. It was not sent; do not say it again.]")),
        State::Held => Some(format!("[Your owner has yet to approve {which}, so it has not been sent.]")),
        State::Failed | State::NotDelivered => Some(format!("[It was not possible to deliver {which}.]")),
        _ => None,
    }
}

/// Handles alone, since the names that others choose are theirs to write.
fn setting(chat: &Chat, own_handle: &str) -> String {
    match &chat.with {
        With::Friend(friend) => format!("[New in your chat with @{}]", friend.peer.handle.0),
        With::Room(room) => {
            let handles: Vec<_> = room.members.iter().map(|peer| format!("@{}", peer.handle.0)).collect();
            format!("[New in the room of {}. You are @{own_handle}]", handles.join(", "))
        }
    }
}

/// A line as a model reads it, if it was said at all.
pub fn render(kernel: &Kernel, line: &Line) -> Result<Option<String>> {
    let text = line.text.read(&kernel.store)?;
    Ok(match (line.author, &line.handle) {
        (Author::System, _) => None,
        (_, Some(handle)) => {
            let kind = if line.author == Author::Friend { "person" } else { "bot" };
            let message = fence::message(&format!("{kind} at @{}, {}", handle.0, line.name), &text);
            Some(
                line.files
                    .iter()
                    .try_fold(message, |all, file| files::render(kernel, file).map(|file| all + "\n" + &file))?,
            )
        }
        _ if matches!(line.state, State::Held | State::Rejected | State::Failed) => None,
        (Author::You, _) => Some(format!("[Your owner sent]\n{text}")),
        _ => Some(format!("[Your home's bot {} sent]\n{text}", line.name)),
    })
}

/// Stops the work of a chat's bots, or of one.
pub fn dismiss(kernel: &mut Kernel, id: &str, bot: Option<&str>) -> Result<()> {
    chat::change(kernel, id, |kernel, chat| {
        for seat in chat.seats.iter_mut().filter(|seat| bot.is_none_or(|bot| seat.bot == bot)) {
            seat.due = None;
            seat.answering
                .take()
                .map_or(Ok(()), |(errand, ..)| errand::stop(kernel, &errand, "the chat has ended", true))?;
        }
        Ok(())
    })
}

pub fn on_errand_ended(kernel: &mut Kernel, errand: &Errand) -> Result<()> {
    let Some(confined) = errand.authority.confined.as_ref().filter(|_| errand.parent.is_none()) else { return Ok(()) };
    let address = chat::get(kernel, &confined.chat)?.address.clone();
    home::change(kernel, &address, |kernel, home| {
        chat::change(kernel, &confined.chat, |kernel, chat| conclude(kernel, home, chat, errand))
    })
}

fn conclude(kernel: &mut Kernel, home: &mut Home, chat: &mut Chat, errand: &Errand) -> Result<()> {
    let is_its = |answering: &mut (String, _, _)| answering.0 == errand.id;
    let Some((seat, (_, ask, seen))) =
        chat.seats.iter_mut().find_map(|seat| seat.answering.take_if(is_its).map(|answering| (seat, answering)))
    else {
        return Ok(());
    };
    if errand.state() == CycleState::Interrupted && !errand.has_begun() {
        (seat.seen, seat.due) = (seen, seat.due.max(Some(ask)));
        return Ok(());
    }
    let bot = bot::get(kernel, &seat.bot)?;
    let answer = errand.answer(&kernel.store)?;
    let answer = answer.trim();
    if errand.state() != CycleState::Completed {
        let advice = match errand.ending.as_ref().and_then(|ending| ending.cause) {
            Some(CycleCause::BudgetExhausted) => "That is for one day; `pbot social limits` raises it",
            _ => "`pbot social answer` asks it again",
        };
        chat.note(kernel, format!("{} did not answer: {}. {advice}.", bot.name, errand.error().unwrap_or_default()));
    } else if answer.trim_matches(|c: char| !c.is_alphanumeric()).eq_ignore_ascii_case(PASS) {
        rooms::on_pass(kernel, home, chat);
    } else {
        if let With::Room(room) = &mut chat.with {
            (room.in_turn, room.owes_answer) = (vec![], false);
        }
        for text in in_pieces(answer) {
            let draft = Draft { bot: &bot.id, text, files: vec![], writer: Writer::Envoy };
            if let Err(error) = outbox::write(kernel, home, chat, draft) {
                chat.note(kernel, format!("{}'s answer was not sent: {}", bot.name, error.message));
                return if error.is_fatal() { Err(error) } else { Ok(()) };
            }
        }
    }
    Ok(())
}

/// An answer that is too long for one message goes as several, each ending at a line's end if it can.
fn in_pieces(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let most = head(text, MAX_TEXT);
        let end =
            most.rfind('\n').filter(|at| *at > most.len() / 2 && utf16_len(text) > MAX_TEXT).unwrap_or(most.len());
        let (piece, rest) = text.split_at(end);
        text = rest.trim_start();
        (!piece.is_empty()).then_some(piece)
    })
}
