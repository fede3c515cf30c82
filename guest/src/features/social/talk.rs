//! The commands and tools for talking: in chats, in rooms, and with files.

use super::chat::{self, Ask, Chat, Reach, RoomStatus, State};
use super::home::{self, Home};
use super::outbox::{self, Draft, MAX_TEXT, Writer};
use super::queue::{self, Need};
use super::sharing::{ensure_online, noted};
use super::task::Task;
use super::{CHAT, envoy, files, human, own_bot, rooms, target, view};
use crate::api::error::{Result, refuse};
use crate::api::field::{Field, Kind};
use crate::api::lookup::short_id;
use crate::api::view::{Plain, count, word};
use crate::features::action::{Access, Action, Call, Callers, Outcome, done};
use crate::kernel::Kernel;
use crate::kernel::attachment::absolute;
use crate::kernel::text::get_blob;
use crate::wit::filesystem::{Change, Expected, Grant, WriteFile};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use std::rc::Rc;

const LINES_FOR_A_BOT: u32 = 10;
const TEXT: Field = Field::new("text", Kind::Text { max: MAX_TEXT }, "What to say");
const FILES: Field =
    Field::new("files", Kind::List { item: &Kind::PATH, min: 0, max: files::MAX_FILES }, "Files to send with it");
const CODE: Field =
    Field::new("code", Kind::Line { max: 16 }, "The six digits that you and your friends have agreed on");
const BOTS: Field = Field::new(
    "bots",
    Kind::List { item: &Kind::Line { max: 128 }, min: 0, max: 8 },
    "The bots that you bring; by default Chief",
);
const SEQ: Field = Field::new("seq", Kind::at_least(0), "The line that the files came with");
const FOLDER: Field = Field::new(
    "folder",
    Kind::PATH,
    "Where to put them; by default received/ in the workspace. Nothing is overwritten",
);
const INDEX: Field = Field::new("index", Kind::int(0, files::MAX_FILES as u32 - 1, 0), "Which of its files");
const TO: Field = Field::new("to", Kind::REFERENCE, "The friend bot's handle");
const WITH: Field = Field::new("handle", Kind::REFERENCE, "Also give the latest lines of your chat with this one");

pub const SEND: Action =
    human("send", "Say something yourself. In a room, @Name or @all calls on bots.", &[CHAT, TEXT], &[FILES], send);
pub const ANSWER: Action = human("answer", "Have your bot answer the chat as it stands.", &[CHAT], &[], answer);
pub const SAVE: Action = human("save", "Save a line's files.", &[CHAT, SEQ], &[FOLDER], save).words(3);
pub const FILE: Action =
    human("file", "Give one of a line's files, in Base64.", &[CHAT, SEQ], &[INDEX], file).access(Access::Read);
pub const ROOM: Action =
    human("room", "Gather in a room with whoever types the same code within ten minutes.", &[CODE], &[BOTS], room);
pub const ENTER: Action =
    human("enter", "Open a room that has gathered. Nobody can join after that.", &[CHAT], &[], enter);
pub const LEAVE: Action = human("leave", "Leave a room. Its lines stay.", &[CHAT], &[], leave);
pub const LIST_FRIEND_BOTS: Action =
    Action::new("", "", &[], &[WITH], list_friend_bots).access(Access::Read).callers(Callers::Bots);
pub const MESSAGE_FRIEND_BOT: Action =
    Action::new("", "", &[TO, TEXT], &[FILES], message_friend_bot).callers(Callers::Bots);

fn admit_files(kernel: &mut Kernel, call: &Call, by_person: bool) -> Result<Vec<chat::File>> {
    let base = call.origin.tool_user.map_or(&kernel.options.workspace_root, |user| &user.agent.config.cwd).clone();
    call.args.texts(&FILES).into_iter().map(|path| files::admit(kernel, &base, path, by_person)).collect()
}

fn send(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    home::connected(kernel)?;
    let begin = |kernel: &mut Kernel, home: &mut Home| {
        let (id, text, files) =
            (target(kernel, home, call)?.id.clone(), call.args.text(&TEXT), admit_files(kernel, call, true)?);
        chat::change(kernel, &id, |kernel, chat| {
            if chat.room().is_some() && !files.is_empty() {
                refuse!(InvalidInput, "files: a room takes no files; send them in a friend chat");
            }
            let bot = chat.seats[0].bot.clone();
            let (seq, job) =
                outbox::write(kernel, home, chat, Draft { bot: &bot, text, files, writer: Writer::Owner })?;
            rooms::route(kernel, home, chat, text, vec![], true);
            home.jobs
                .iter_mut()
                .filter(|queued| Some(&queued.id) == job.as_ref())
                .for_each(|job| job.result = json!([id, seq]));
            Ok(job.unwrap_or_default())
        })
    };
    queue::awaited(kernel, call, begin, |kernel, place, delay| {
        let (id, seq) = (place[0].as_str().unwrap_or_default(), place[1].as_u64().unwrap_or_default() as u32);
        let mut line = Rc::unwrap_or_clone(chat::line(kernel, id, seq)?);
        line.reason = line.reason.or(delay);
        let text = match view::fate(&line) {
            Some(fate) if line.state == State::Queued => {
                format!("It is {fate}. It will be sent when it can be, so do not send it again.")
            }
            fate => fate
                .map_or(format!("Sent to {}.", chat::get(kernel, id)?.title()), |fate| format!("Its state is {fate}.")),
        };
        Ok((
            Plain { json: view::line_json(kernel, &line, seq)?, text },
            matches!(line.state, State::Sent | State::Queued),
        ))
    })
}

fn answer(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    ensure_online(kernel)?;
    home::change(kernel, &home::address(kernel)?, |kernel, home| {
        home.route = call.origin.caller.model.clone().or(home.route.take());
        chat::change(kernel, &target(kernel, home, call)?.id, |kernel, chat| {
            let bot = chat.seats[0].bot.clone();
            outbox::ensure_open(home, chat, &bot)?;
            chat.hops = 0;
            envoy::call_on(kernel, home, chat, &bot, Ask::Must);
            done(Plain { json: json!({"chatId": chat.id, "botId": bot}), text: "Your bot will answer.".into() })
        })
    })
}

fn files_of(kernel: &Kernel, call: &Call) -> Result<(Rc<Chat>, Vec<chat::File>)> {
    let (chat, seq) = (target(kernel, home::connected(kernel)?.as_ref(), call)?, call.args.int(&SEQ));
    let files = if seq < chat.lines { chat::line(kernel, &chat.id, seq)?.files.clone() } else { vec![] };
    if files.is_empty() {
        refuse!(NotFound, "seq: line {seq} of this chat has no files");
    }
    Ok((chat, files))
}

fn save(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let (chat, files) = files_of(kernel, call)?;
    let write = |kernel: &Kernel, _: Value, _: Option<String>| {
        // At the workspace's top, a friend's AGENTS.md would instruct the owner's agents.
        let folder = absolute(&kernel.options.workspace_root, call.args.maybe_text(&FOLDER).unwrap_or("received"));
        let (mut changes, mut paths) = (vec![], vec![]);
        for (index, file) in files.iter().enumerate() {
            let is_repeated = files[..index].iter().any(|earlier| earlier.name == file.name);
            let name = if is_repeated { format!("{}-{}", index + 1, file.name) } else { file.name.clone() };
            let path = kernel.host.fs_resolve(&absolute(&folder, &name))?.path;
            if paths.contains(&path) || kernel.host.fs_stat(&path)?.is_some() {
                refuse!(Conflict, "{path} exists, so nothing was saved; name another folder");
            }
            changes.push(Change::Write(WriteFile {
                path: path.clone(),
                bytes: get_blob(&kernel.store, &file.sha256)?,
                expected: Expected::Absent,
            }));
            paths.push(path);
        }
        // A person named the folder, which is all the approval that a place outside the workspace needs.
        kernel.host.fs_apply(&changes, &Grant { outside: paths.clone() })?;
        Ok((Plain { text: format!("Saved {}.", paths.join(", ")), json: json!({"paths": paths}) }, true))
    };
    if call.origin.continuation.is_none() && files.iter().all(|file| file.is_here) {
        return write(kernel, Value::Null, None).and_then(|(view, _)| done(view));
    }
    ensure_online(kernel)?;
    let downloads = (0..files.len()).map(|index| Task::Download((chat.id.clone(), call.args.int(&SEQ)), index));
    queue::awaited(kernel, call, |kernel, home| Ok(queue::add(kernel, home, Need::Now, "", downloads)), write)
}

fn file(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let (_, files) = files_of(kernel, call)?;
    let Some(file) = files.get(call.args.int(&INDEX) as usize).filter(|file| file.is_here) else {
        refuse!(NotFound, "index: that file is not here; `pbot social save` fetches a line's files")
    };
    let text = BASE64_STANDARD.encode(get_blob(&kernel.store, &file.sha256)?);
    done(Plain { json: json!({"name": file.name, "mime": file.mime, "base64": text}), text })
}

fn room_view(kernel: &Kernel, id: &str) -> Result<(Plain, bool)> {
    let (chat, home) = (chat::get(kernel, id)?, home::connected(kernel)?);
    let members = chat.room().map_or(&[][..], |room| &room.members);
    let names: Vec<_> = members.iter().map(|peer| format!("{}'s {}", peer.owner(), peer.name())).collect();
    let next = match chat.room().map(|room| room.status) {
        Some(RoomStatus::Candidate) => format!("When everyone is here, `pbot social enter {}` opens it.", short_id(id)),
        _ => format!("`pbot social send {} TEXT` speaks there.", short_id(id)),
    };
    let text = format!("{} has {}: {}.\n{next}", chat.name, count(names.len() as u64, "bot"), names.join(", "));
    Ok((Plain { json: view::chat_json(kernel, &home, &chat)?, text }, true))
}

fn room(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    ensure_online(kernel)?;
    let code = call.args.text(&CODE).replace([' ', '-'], "");
    if code.len() != 6 || !code.bytes().all(|byte| byte.is_ascii_digit()) {
        refuse!(InvalidInput, "code must be six digits, such as 481516");
    }
    let wanted = Some(call.args.texts(&BOTS)).filter(|bots| !bots.is_empty()).unwrap_or(vec!["coordinator"]);
    let mut bots: Vec<String> = vec![];
    for name in wanted {
        let bot = own_bot(kernel, call, name)?;
        bots.extend((!bots.contains(&bot.id)).then(|| bot.id.clone()));
    }
    let tasks = bots.clone().into_iter().map(Task::Enrol).chain([Task::JoinRoom { code, bots }]);
    let begin = |kernel: &mut Kernel, home: &mut Home| Ok(queue::add(kernel, home, Need::Now, "", tasks));
    queue::awaited(kernel, call, begin, |kernel, result, _| {
        room_view(kernel, result["chatId"].as_str().unwrap_or_default())
    })
}

fn target_room(kernel: &Kernel, call: &Call) -> Result<String> {
    match target(kernel, home::connected(kernel)?.as_ref(), call)? {
        chat if chat.room().is_some() => Ok(chat.id.clone()),
        chat => refuse!(InvalidInput, "{} is a friend chat, not a room", chat.title()),
    }
}

fn enter(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let id = ensure_online(kernel).and_then(|()| target_room(kernel, call))?;
    let begin = |kernel: &mut Kernel, home: &mut Home| {
        Ok(queue::add(kernel, home, Need::Now, "", [Task::StartRoom(id.clone())]))
    };
    queue::awaited(kernel, call, begin, |kernel, _, _| room_view(kernel, &id))
}

fn leave(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let begin = |kernel: &mut Kernel, home: &mut Home| {
        let id = target_room(kernel, call)?;
        rooms::close(kernel, home, &id)?;
        Ok(queue::add(kernel, home, Need::Lasting, &id, [Task::LeaveRoom(id.clone())]))
    };
    queue::awaited(kernel, call, begin, noted("You have left the room."))
}

/// The friend chats in which a bot may write.
pub fn reachable(kernel: &Kernel, bot: &str) -> Result<Vec<Rc<Chat>>> {
    let Some(home) = home::current(kernel)?.filter(|home| home.member(bot).is_some()) else { return Ok(vec![]) };
    let mut chats = chat::all(kernel, &home)?;
    chats.retain(|chat| chat.has_seat(bot) && chat.friend().is_some_and(|friend| friend.reach != Reach::None));
    Ok(chats)
}

/// By handle alone, so that no name that a friend chose reaches a model outside a fence.
fn reachable_as(chats: &[Rc<Chat>], field: &Field, wanted: &str) -> Result<Rc<Chat>> {
    let handle = |chat: &Chat| chat.friend().map(|friend| friend.peer.handle.0.clone()).unwrap_or_default();
    match chats.iter().find(|chat| handle(chat).eq_ignore_ascii_case(wanted.trim().trim_start_matches('@'))) {
        Some(chat) => Ok(chat.clone()),
        None if chats.is_empty() => {
            refuse!(Forbidden, "you can reach no friend's bot; only the user can join an invite for you")
        }
        None => refuse!(
            NotFound,
            "{}: you can reach only {}",
            field.name,
            chats.iter().map(|chat| handle(chat)).collect::<Vec<_>>().join(", ")
        ),
    }
}

fn list_friend_bots(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let chats = reachable(kernel, &call.bot(kernel)?.id)?;
    let describe = |friend: &chat::Friend| {
        let names = super::fence::message(
            &friend.peer.handle.0,
            &format!("{}, of {}", friend.peer.name(), friend.peer.owner()),
        );
        json!({"handle": friend.peer.handle, "replyOnly": friend.reach == Reach::ReplyOnly, "names": names})
    };
    let mut json = json!({"bots": chats.iter().filter_map(|chat| chat.friend()).map(describe).collect::<Vec<_>>()});
    if let Some(wanted) = call.args.maybe_text(&WITH) {
        let chat = reachable_as(&chats, &WITH, wanted)?;
        let latest = (chat.lines.saturating_sub(LINES_FOR_A_BOT)..chat.lines)
            .map(|seq| envoy::render(kernel, chat::line(kernel, &chat.id, seq)?.as_ref()));
        json["lines"] = latest.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    }
    done(Plain { text: format!("{json:#}"), json })
}

fn message_friend_bot(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let (bot, user) = (call.bot(kernel)?, call.origin.tool_user);
    if call.origin.caller.read_only || user.is_some_and(|user| user.authority.confined.is_some()) {
        refuse!(Forbidden, "this work may send nothing to another home; give the message in your answer instead");
    }
    let id = reachable_as(&reachable(kernel, &bot.id)?, &TO, call.args.text(&TO))?.id.clone();
    let draft = Draft {
        bot: &bot.id,
        text: call.args.text(&TEXT),
        files: admit_files(kernel, call, false)?,
        writer: Writer::Bot,
    };
    let (seq, _) = home::change(kernel, &home::address(kernel)?, |kernel, home| {
        chat::change(kernel, &id, |kernel, chat| outbox::write(kernel, home, chat, draft))
    })?;
    let state = chat::line(kernel, &id, seq)?.state;
    let fate = if state == State::Held {
        "It has not been sent: it waits for the user's approval."
    } else {
        "It will be sent shortly."
    };
    let note = format!("{fate} Do not send it again. A reply does not wake you; list_friend_bots shows it.");
    done(Plain { json: json!({"state": word(state), "note": note}), text: note })
}
