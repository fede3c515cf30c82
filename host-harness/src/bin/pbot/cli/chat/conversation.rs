//! The chat for as long as one connection to the owner lasts.

use super::friends::Friends;
use super::slash::{self, Call, Slash};
use super::{Chat, OWNER_GONE, owner_gone};
use crate::cli::ask::{conclude, warn};
use crate::cli::follow::text;
use crate::failure::{Coded, Failure, Result};
use crate::owner::Client;
use crate::view::{Change, Crew, Entry, INDENT, Screen, Speech, Transcript, frames, one_line};
use console::Style;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use pbot::Event;
use pbot::catalog::Catalog;
use pbot::wit::command::Reply;
use serde_json::{Value, json};
use std::collections::HashSet;
use tokio::sync::mpsc::UnboundedReceiver;

/// How much of a long message of the user's is shown back.
const MAX_ECHOED_LINES: usize = 12;

type Pending<'a, T> = FuturesUnordered<LocalBoxFuture<'a, Result<T>>>;

pub struct Conversation<'a, 'context> {
    chat: &'a mut Chat<'context>,
    client: &'a Client,
    events: UnboundedReceiver<Event>,
    catalog: Catalog,
    crew: Crew,
    friends: Friends,
    coordinator_id: String,
    is_scripted: bool,
    transcript: Transcript,
    /// What the coordinator was last seen to say.
    said: String,
    /// The requests under way, and a `wait` for each.
    request_ids: HashSet<String>,
    requests: Pending<'a, Value>,
    /// `/pbot` commands under way.
    commands: Pending<'a, Reply>,
    /// The last key was a Ctrl-C with nothing to stop.
    is_leaving: bool,
}

impl<'a, 'context> Conversation<'a, 'context> {
    pub async fn open(chat: &'a mut Chat<'context>, client: &'a Client, recap: bool) -> Result<Self> {
        let mut this = Self {
            events: client.watch(),
            catalog: client.catalog().await?,
            chat,
            client,
            crew: Crew::default(),
            friends: Friends::default(),
            coordinator_id: String::new(),
            is_scripted: false,
            transcript: Transcript::default(),
            said: String::new(),
            request_ids: HashSet::new(),
            requests: Pending::new(),
            commands: Pending::new(),
            is_leaving: false,
        };
        let session = this.resume_requests().await?;
        this.muster(&session).await?;
        text(&session["lastAnswer"]).clone_into(&mut this.said);
        if recap && session["lastMessage"] != "" {
            this.echo(text(&session["lastMessage"]));
            this.say(text(&session["lastAnswer"]));
            let cycle = &session["coordinator"]["cycle"];
            if let Some(error) = cycle["error"].as_str() {
                this.chat.screen.warn(&format!("That ended as {}: {error}", text(&cycle["state"])));
            }
        }
        this.chat.prompt.expire();
        Ok(this)
    }

    async fn call(&self, name: &str, input: Value) -> Result<Value> {
        Ok(self.client.call(&self.chat.caller, name, input).await?.0)
    }

    /// Waits for every request that is under way, whoever sent or woke it. Gives the session's status.
    async fn resume_requests(&mut self) -> Result<Value> {
        let session = self.call("session", json!({"action": "status"})).await?;
        text(&session["coordinator"]["agentId"]).clone_into(&mut self.coordinator_id);
        self.is_scripted = session["coordinator"]["scripted"] == true;
        session["openRequestIds"].as_array().into_iter().flatten().for_each(|id| self.await_request(text(id)));
        Ok(session)
    }

    /// Finds out who is at work.
    async fn muster(&mut self, session: &Value) -> Result<()> {
        let listed = self.call("agent", json!({"action": "list"})).await?;
        let tree = self.call("tree", json!({"action": "show"})).await?;
        let agents = [&tree["bots"], &listed["agents"]].into_iter().filter_map(Value::as_array).flatten();
        for agent in
            agents.chain([&session["coordinator"]]).filter(|agent| matches!(text(&agent["state"]), "busy" | "working"))
        {
            let id = text(&agent["agentId"]);
            self.crew.add(id, text(&agent["name"]), id == self.coordinator_id, "working");
        }
        Ok(())
    }

    fn await_request(&mut self, id: &str) {
        if self.request_ids.insert(id.into()) {
            let (client, caller, wait) =
                (self.client, self.chat.caller.clone(), json!({"action": "wait", "requestId": id}));
            self.requests.push(async move { Ok(client.call(&caller, "session", wait).await?.0) }.boxed_local());
        }
    }

    /// Says whether the user ended it, rather than a signal.
    pub async fn run(mut self) -> Result<bool> {
        let ending = self.converse().await;
        if self.transcript.has_news() {
            self.transcript.mark("The chat missed the rest of that.");
            self.show_transcript();
        }
        if ending.is_ok() && (self.crew.is_busy() || !self.request_ids.is_empty()) {
            self.chat.screen.note("The work goes on. Come back to this session to follow it; `pbot stop` ends it.");
        }
        ending
    }

    async fn converse(&mut self) -> Result<bool> {
        let (mut frames, mut is_stale) = (frames(), true);
        loop {
            let is_moving = self.crew.is_busy() || self.chat.prompt.has_card();
            let must_draw = std::mem::replace(&mut is_stale, true) || is_moving;
            let handled = tokio::select! {
                biased;
                () = self.chat.signals.next() => return Ok(false),
                key = self.chat.prompt.key() => match self.chat.prompt.press(key, &mut self.chat.screen) {
                    Some(Entry::Hangup) => return Ok(false),
                    Some(Entry::End) => return Ok(true),
                    entry => self.on_entry(entry).await,
                },
                _ = frames.tick(), if must_draw => {
                    is_stale = false;
                    self.draw().await.map(|()| false)
                }
                event = self.events.recv() => self.on_event(event.ok_or_else(owner_gone)?).await.map(|()| false),
                Some(result) = self.requests.next() => self.on_request_over(&result?).await.map(|()| false),
                Some(reply) = self.commands.next() => reply.and_then(|reply| self.on_reply(&reply)).map(|()| false),
            };
            match handled {
                Ok(true) => return Ok(true),
                Ok(false) => {}
                Err(failure) if failure.code == OWNER_GONE => return Err(failure),
                Err(Failure { code, message }) => {
                    let (first, rest) = message.split_once('\n').unwrap_or((&message, ""));
                    self.chat.screen.warn(&format!("error [{code}]: {first}"));
                    self.chat.screen.quote(Style::new(), rest);
                }
            }
        }
    }

    async fn draw(&mut self) -> Result<()> {
        self.chat.screen.measure();
        self.show_transcript();
        let Chat { caller, screen, prompt, .. } = &mut *self.chat;
        let refreshed = prompt.refresh(self.client, caller, screen, |_| true).await;
        let mut footer = self.transcript.tail(screen);
        footer.push(String::new());
        footer.extend(self.crew.status("", screen));
        let hint = match () {
            () if self.is_leaving => "Ctrl-C again, or Ctrl-D, to leave",
            () if !self.commands.is_empty() => "A command is running; Ctrl-C stops waiting for it",
            () => "",
        };
        footer.extend((!hint.is_empty()).then(|| console::style(hint).dim().to_string()));
        prompt.draw(screen, footer);
        refreshed
    }

    fn show_transcript(&mut self) {
        self.transcript.show(&mut self.chat.screen, |screen| introduce(screen, self.is_scripted));
    }

    fn say(&mut self, answer: &str) {
        if !answer.trim().is_empty() {
            introduce(&mut self.chat.screen, self.is_scripted);
            Speech::of(answer).finish(&mut self.chat.screen);
        }
    }

    fn echo(&mut self, message: &str) {
        let screen = &mut self.chat.screen;
        screen.gap();
        for line in message.lines().take(MAX_ECHOED_LINES) {
            screen.heading(Style::new().bold(), &format!("› {}", one_line(line)));
        }
        if let left_out @ 1.. = message.lines().count().saturating_sub(MAX_ECHOED_LINES) {
            screen.note(&format!("and {left_out} more lines"));
        }
    }

    async fn on_event(&mut self, event: Event) -> Result<()> {
        let Some(change) = Change::read(event) else { return Ok(()) };
        let session = &self.chat.caller.session;
        match &change {
            Change::Approval { .. } => self.chat.prompt.expire(),
            Change::Social { chat_id, seq } => {
                let read = self.call("social", Friends::query(chat_id, *seq)).await?;
                self.friends.show(&read, &mut self.chat.screen);
            }
            Change::Fault { error } => self.chat.screen.warn(error),
            Change::Request { session: theirs } if theirs == session => drop(self.resume_requests().await?),
            Change::Cycle(cycle) if cycle.main && cycle.session == *session && cycle.is_running() => {
                drop(self.resume_requests().await?);
            }
            _ => {}
        }
        if change.agent_id() == Some(&self.coordinator_id) {
            self.transcript.take_in(&change);
            match &change {
                Change::Delta { .. } => {}
                Change::Said { text, .. } if !text.trim().is_empty() => self.said.clone_from(text),
                // A note must come after the words that led to it.
                _ => self.show_transcript(),
            }
        }
        let Chat { caller, screen, .. } = &mut *self.chat;
        self.crew.take_in(&change, screen, |cycle| cycle.session == caller.session);
        Ok(())
    }

    async fn on_request_over(&mut self, result: &Value) -> Result<()> {
        self.request_ids.remove(text(&result["requestId"]));
        self.show_transcript();
        let session = self.resume_requests().await?;
        // Announcements may be missed, and the answer must not be.
        if result["answer"] == session["lastAnswer"] && result["answer"] != self.said {
            self.said = text(&result["answer"]).into();
            self.say(text(&result["answer"]));
        }
        conclude(result, &mut self.chat.screen);
        Ok(())
    }

    fn on_reply(&mut self, reply: &Reply) -> Result<()> {
        let screen = &mut self.chat.screen;
        match &reply.text {
            Some(text) => screen.verbatim(text, &reply.emphasis),
            None => {
                let value: Value = serde_json::from_str(&reply.json).coded("INVALID_COMPONENT")?;
                screen.verbatim(&format!("{value:#}"), &[]);
            }
        }
        if !reply.succeeded {
            screen.warn("That work failed or is unfinished.");
        }
        Ok(())
    }

    /// Says whether to leave.
    async fn on_entry(&mut self, entry: Option<Entry>) -> Result<bool> {
        let was_leaving = std::mem::take(&mut self.is_leaving);
        let Chat { caller, screen, prompt, .. } = &mut *self.chat;
        match entry {
            Some(Entry::Decision(decision)) => prompt.decide(self.client, caller, decision, screen).await,
            Some(Entry::Line(line)) if !line.trim().is_empty() => return self.on_line(&line).await,
            Some(Entry::Interrupt) if !self.commands.is_empty() => {
                self.commands.clear();
                screen.note("No longer waiting for the command. What it started goes on.");
            }
            // By id, since another terminal's `ask` may be under way in this session too.
            Some(Entry::Interrupt) if !self.request_ids.is_empty() => {
                for id in &self.request_ids {
                    self.call("session", json!({"action": "stop", "requestId": id})).await?;
                }
            }
            Some(Entry::Interrupt) if was_leaving => return Ok(true),
            Some(Entry::Interrupt) => self.is_leaving = prompt.editor.take().is_empty(),
            _ => {}
        }
        Ok(false)
    }

    async fn on_line(&mut self, line: &str) -> Result<bool> {
        self.show_transcript();
        self.echo(line);
        match slash::read(line, &self.catalog, self.chat.screen.width - INDENT.len()).transpose()? {
            Some(Slash::Exit) => return Ok(true),
            Some(Slash::Text(help)) => self.chat.screen.quote(Style::new(), &help),
            Some(Slash::Call(call)) => self.start(call)?,
            None => {
                let sent = self.call("session", json!({"action": "send", "text": line})).await?;
                self.await_request(text(&sent["requestId"]));
                warn(&sent, &mut self.chat.screen);
                if sent["delivery"] == "steer" && sent["warnings"][0].is_null() {
                    self.chat.screen.note("The coordinator reads that before its next step.");
                }
            }
        }
        Ok(false)
    }

    fn start(&mut self, Call { invocation, model }: Call) -> Result<()> {
        let (client, context, mut caller) = (self.client, self.chat.context, self.chat.caller.clone());
        if let Some(model) = model {
            caller.model = context.route(Some(&model))?;
            client.configure(context, caller.model.as_ref());
        }
        // The first poll sends it, so that it keeps its place among lines that are entered together.
        let mut run = async move { client.invoke(&caller, invocation, drop).await }.boxed_local();
        let ended = (&mut run).now_or_never();
        self.commands.push(ended.map_or(run, |ended| std::future::ready(ended).boxed_local()));
        Ok(())
    }
}

fn introduce(screen: &mut Screen, is_scripted: bool) {
    screen.gap();
    screen.heading(Style::new().bold().green(), if is_scripted { "● coordinator (scripted)" } else { "● coordinator" });
}
