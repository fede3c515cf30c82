//! Bare `pbot`: a chat with the session's coordinator.

mod conversation;
mod friends;
mod slash;

use super::args::{Ask, Options};
use super::ask;
use super::follow::is_attended;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::owner::{Client, Folder, Need, OWNER_GONE};
use crate::signals::Signals;
use crate::view::{History, Prompt, Screen};
use console::Style;
use conversation::Conversation;
use pbot::wit::types::{Caller, Error, ErrorCode};
use serde_json::json;

/// What lasts from one connection to the next.
struct Chat<'a> {
    context: &'a Context,
    caller: Caller,
    screen: Screen,
    prompt: Prompt,
    signals: Signals,
}

pub async fn run(context: &Context, options: &Options) -> Result<bool> {
    let mut screen = Screen::new();
    if options.json || !screen.is_rich || !is_attended(&screen) {
        return ask::run(context, options, Ask::default()).await;
    }
    let Some(route) = context.route(options.model.as_deref())? else {
        return Err(Error { code: ErrorCode::NoModel, message: "no model is configured".into() }.into());
    };
    let title = format!("pbot · {}/{} · session {}", route.provider, route.model, options.session);
    screen.heading(Style::new().bold(), &title);
    screen.note("/help for commands, Ctrl-D to leave");
    let (caller, signals) = (options.caller(Some(route)), Signals::install()?);
    let mut chat = Chat { context, caller, screen, prompt: Prompt::for_chat(slash::is_command)?, signals };
    let mut is_first = true;
    loop {
        chat.screen.settle();
        let client = Client::open(context, Need::Work).await?;
        client.untether();
        client.configure(context, chat.caller.model.as_ref());
        chat.prompt.editor.history = History::load(Folder::of(&context.root).chat_history_file());
        let outcome = Conversation::open(&mut chat, &client, std::mem::take(&mut is_first)).await?.run().await;
        if !outcome.as_ref().is_err_and(|failure| failure.code == OWNER_GONE) {
            let left = client.call(&chat.caller, "session", json!({"action": "leave"})).await;
            drop(chat);
            client.close().await;
            return left.and(outcome);
        }
        chat.screen.warn("The workspace's owner has gone, and any work under way was interrupted. Reconnecting.");
    }
}

fn owner_gone() -> Failure {
    Failure::new(OWNER_GONE, "the workspace's owner has gone")
}
