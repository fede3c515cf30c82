//! The foot of the screen, where the user types: a message in the chat, or the answer to a card.

use super::card::Card;
use super::editor::Editor;
use super::keyboard::Keyboard;
use super::screen::Screen;
use crate::failure::{Coded, Result};
use crate::owner::Client;
use console::{Style, measure_text_width};
use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use pbot::wit::types::Caller;
use serde_json::{Value, json};
use std::collections::HashSet;
use std::time::{Duration, Instant};

/// A card takes keys only once it has been on the screen this long with none pressed and nothing typed,
/// so that what was typed for something else is never its answer.
const QUIET: Duration = Duration::from_millis(700);
/// Announcements may be missed, so the engine is asked this often as well.
const REFRESH: Duration = Duration::from_secs(1);

pub enum Entry {
    /// A line that is no answer to a card.
    Line(String),
    /// Input for the `approval` command.
    Decision(Value),
    /// Ctrl-C.
    Interrupt,
    /// Ctrl-D on an empty line.
    End,
    /// The terminal has gone.
    Hangup,
}

/// By default it appears, and reads keys, only while there is a card.
#[derive(Default)]
pub struct Prompt {
    pub editor: Editor,
    keyboard: Option<Keyboard>,
    /// For the chat, which always has a line to type on: whether a line is a command, and so never an answer.
    is_command: Option<fn(&str) -> bool>,
    /// The first is shown.
    cards: Vec<Card>,
    /// The drafts that the user has left for later.
    put_off: HashSet<String>,
    quiet_since: Option<Instant>,
    is_answering: bool,
    refreshed_at: Option<Instant>,
}

impl Prompt {
    pub fn for_chat(is_command: fn(&str) -> bool) -> Result<Self> {
        let keyboard = Some(Keyboard::open().coded("HOST_ERROR")?);
        Ok(Self { keyboard, is_command: Some(is_command), ..Self::default() })
    }

    pub fn has_card(&self) -> bool {
        !self.cards.is_empty()
    }

    /// Has the next `refresh` ask the engine.
    pub fn expire(&mut self) {
        self.refreshed_at = None;
    }

    /// Brings the cards up to date with the pending approvals that are `ours`, if that is due.
    pub async fn refresh(
        &mut self,
        client: &Client,
        caller: &Caller,
        screen: &mut Screen,
        ours: impl Fn(&str) -> bool,
    ) -> Result<()> {
        if self.refreshed_at.is_some_and(|time| time.elapsed() < REFRESH) {
            return Ok(());
        }
        self.refreshed_at = Some(Instant::now());
        let listed = client.call(caller, "approval", json!({"action": "list"})).await?.0["approvals"].take();
        let mut pending: Vec<Card> = serde_json::from_value(listed).coded("INVALID_COMPONENT")?;
        pending.retain(|card| card.session == caller.session && ours(&card.agent_id));
        // Nothing waits for a draft, so it stands behind the other cards, and only in the chat.
        pending
            .retain(|card| !card.is_draft() || self.is_command.is_some() && !self.put_off.contains(&card.approval_id));
        pending.sort_by_key(Card::is_draft);
        if let Some(shown) = self.cards.first() {
            match pending.iter().position(|card| card.approval_id == shown.approval_id) {
                Some(index) => drop(pending.remove(index)),
                None => {
                    screen.brief_note(&format!("No longer waiting for you: {}", shown.topic()));
                    self.dismiss();
                    self.cards.clear();
                }
            }
        }
        self.cards.truncate(1);
        self.cards.extend(pending);
        let wants_keys = self.has_card() || self.is_command.is_some();
        if wants_keys != self.keyboard.is_some() {
            self.keyboard = wants_keys.then(Keyboard::open).transpose().coded("HOST_ERROR")?;
        }
        Ok(())
    }

    /// Takes the first card away. Half an answer to it is no message, and is left for Up to recall.
    fn dismiss(&mut self) -> Card {
        if std::mem::take(&mut self.is_answering) {
            self.editor.take();
        }
        self.quiet_since = None;
        self.expire();
        self.cards.remove(0)
    }

    pub async fn decide(&mut self, client: &Client, caller: &Caller, decision: Value, screen: &mut Screen) {
        match client.call(caller, "approval", decision).await {
            Ok((gate, _)) => {
                self.editor.clear();
                let topic = self.dismiss().topic();
                match (gate["kind"] == "question" && gate["state"] == "approved", gate["answer"].as_str()) {
                    (true, Some(answer)) => screen.note(&format!("{topic} You answered: {answer}")),
                    _ => screen.note(&format!("You {} {topic}", gate["state"].as_str().unwrap_or_default())),
                }
            }
            Err(failure) => screen.warn(&failure.message),
        }
    }

    /// The next key or paste. Safe to cancel.
    pub async fn key(&mut self) -> Option<Event> {
        match &mut self.keyboard {
            Some(keyboard) => keyboard.next().await,
            None => std::future::pending().await,
        }
    }

    pub fn press(&mut self, event: Option<Event>, screen: &mut Screen) -> Option<Entry> {
        let Some(event) = event else {
            self.keyboard = None;
            return Some(Entry::Hangup);
        };
        self.quiet_since = None;
        let card = self.cards.first().filter(|_| self.is_answering);
        if let Event::Key(KeyEvent { code, modifiers, .. }) = event {
            match (code, modifiers == KeyModifiers::CONTROL) {
                (KeyCode::Char('c'), true) => return Some(Entry::Interrupt),
                (KeyCode::Char('d'), true) if self.editor.text().is_empty() => return Some(Entry::End),
                (KeyCode::Esc, _) if card.is_some_and(Card::is_draft) => {
                    let id = self.dismiss().approval_id;
                    screen.note(&format!("It stays held. `/pbot approval approve {id:.8}` sends it."));
                    self.put_off.insert(id);
                    return None;
                }
                (KeyCode::Esc, _) => return card.map(|card| Entry::Decision(card.command("reject", ""))),
                (KeyCode::Char('z'), true) => {
                    screen.settle();
                    self.is_answering = false;
                    self.keyboard.iter().for_each(Keyboard::suspend);
                    return None;
                }
                _ => {}
            }
        }
        if (card.is_none() && self.is_command.is_none()) || !self.editor.edit(&event) {
            return None;
        }
        let line = self.editor.text();
        if let Some(command) = card.and_then(|card| card.edit_command(line)) {
            self.editor.clear();
            self.editor.edit(&Event::Paste(command));
            self.editor.edit(&Event::Key(KeyCode::Left.into()));
            return None;
        }
        match card.filter(|_| !self.is_command.is_some_and(|is_command| is_command(line))) {
            None => Some(Entry::Line(self.editor.take())),
            Some(card) => card.decision(line).map(Entry::Decision).or_else(|| {
                screen.warn(&format!("That is no answer. {}.", card.how_to_answer()));
                self.editor.take();
                None
            }),
        }
    }

    /// Draws the screen, with `footer` above the card and the line.
    pub fn draw(&mut self, screen: &mut Screen, mut footer: Vec<String>) {
        let (waiting, mut label) = (self.cards.len().saturating_sub(1), "› ");
        if let Some(card) = self.cards.first_mut() {
            let is_empty = self.editor.text().is_empty() || self.is_command.is_none();
            self.is_answering |= is_empty && self.quiet_since.is_some_and(|time| time.elapsed() >= QUIET);
            let advice = match (self.is_answering, is_empty) {
                (true, _) => card.how_to_answer(),
                (false, true) => "One moment…",
                (false, false) => "To answer, first send or clear your line",
            };
            label = if self.is_answering { card.prompt() } else { label };
            footer.extend(card.rows(waiting, advice, screen));
        }
        let cursor = (self.is_answering || self.is_command.is_some()).then(|| {
            let margin = measure_text_width(label);
            let (rows, (row, column)) = self.editor.rows(screen.width - margin, (screen.height / 3).max(1));
            let cursor = (footer.len() + row, margin + column);
            let first = Style::new().for_stderr().green().bold().apply_to(label).to_string();
            let margins = std::iter::once(first).chain(std::iter::repeat(" ".repeat(margin)));
            footer.extend(margins.zip(rows).map(|(margin, row)| margin + &row));
            cursor
        });
        screen.draw(footer, cursor);
        self.quiet_since = self.quiet_since.or_else(|| Some(Instant::now())).filter(|_| self.has_card());
    }
}
