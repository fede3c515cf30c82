//! Following work to its end: showing it, putting its questions to the user, and stopping it on a signal.

use crate::failure::{Coded, Result};
use crate::owner::Client;
use crate::signals::Signals;
use crate::view::{Change, Entry, Prompt, Screen, frames};
use pbot::Event;
use pbot::wit::command::{Invocation, Reply};
use pbot::wit::types::Caller;
use serde_json::Value;
use std::io::IsTerminal;
use tokio::sync::mpsc::UnboundedReceiver;

/// A command's way of showing its own work.
pub trait Viewer {
    fn take_in(&mut self, change: &Change, screen: &mut Screen);
    /// Writes what is due, and gives the rows that may yet change.
    fn show(&mut self, screen: &mut Screen) -> Vec<String>;
    /// Whether this agent's approvals are for this command to ask.
    fn follows(&self, agent_id: &str) -> bool;
}

/// Work that has been accepted.
pub struct Work<'a> {
    pub client: &'a Client,
    pub caller: &'a Caller,
    /// A command with the actions `wait` and `stop`.
    pub command: &'a str,
    /// The field that names the work.
    pub target: Value,
    /// Subscribed to before the work began.
    pub events: Option<UnboundedReceiver<Event>>,
}

pub struct Outcome {
    pub value: Value,
    pub text: String,
    pub succeeded: bool,
}

/// Whether somebody is there to be asked.
pub fn is_attended(screen: &Screen) -> bool {
    screen.is_live && std::io::stdin().is_terminal()
}

pub async fn follow(
    Work { client, caller, command, target, mut events }: Work<'_>,
    viewer: &mut impl Viewer,
    screen: &mut Screen,
    signals: &mut Signals,
) -> Result<Outcome> {
    let input = |action: &str| {
        let mut input = target.clone();
        input["action"] = action.into();
        input
    };
    let wait = Invocation { want_text: true, ..Invocation::new(command, input("wait").to_string()) };
    let mut ended = std::pin::pin!(client.invoke(caller, wait, drop));
    let (mut prompt, mut frames) = ((!caller.unattended).then(Prompt::default), frames());
    let reply = loop {
        let is_shown = events.is_some() || prompt.is_some();
        let must_stop = tokio::select! {
            biased;
            () = signals.next() => true,
            Some((key, prompt)) = async { let prompt = prompt.as_mut()?; Some((prompt.key().await, prompt)) } => {
                match prompt.press(key, screen) {
                    Some(Entry::Decision(decision)) => {
                        prompt.decide(client, caller, decision, screen).await;
                        false
                    }
                    entry => matches!(entry, Some(Entry::Interrupt | Entry::Hangup)),
                }
            }
            _ = frames.tick(), if is_shown => {
                screen.measure();
                let footer = viewer.show(screen);
                match &mut prompt {
                    Some(prompt) => {
                        prompt.refresh(client, caller, screen, |agent_id| viewer.follows(agent_id)).await?;
                        prompt.draw(screen, footer);
                    }
                    None => screen.draw(footer, None),
                }
                false
            }
            Some(event) = async { events.as_mut()?.recv().await } => {
                let change = Change::read(event);
                if let Some(Change::Approval { .. }) = change {
                    prompt.iter_mut().for_each(Prompt::expire);
                }
                change.iter().for_each(|change| viewer.take_in(change, screen));
                false
            }
            reply = &mut ended => break reply,
        };
        if must_stop {
            // The terminal is given back first, so that a second Ctrl-C leaves it in order.
            prompt = None;
            client.call(caller, command, input("stop")).await?;
        }
    };
    while let Some(event) = events.as_mut().and_then(|events| events.try_recv().ok()) {
        Change::read(event).iter().for_each(|change| viewer.take_in(change, screen));
    }
    let Reply { json, text, succeeded, .. } = reply?;
    let value = serde_json::from_str(&json).coded("INVALID_COMPONENT")?;
    Ok(Outcome { value, text: text.unwrap_or_default(), succeeded })
}

/// A string in a command's result; empty if it is absent.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
