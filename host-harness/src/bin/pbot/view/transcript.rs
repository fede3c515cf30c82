//! What one agent says, in order, kept until there is room to show it.

use super::{Change, Screen, Speech};
use console::Style;
use std::collections::VecDeque;

enum Part {
    Speech(Speech),
    /// pbot's word on the speech before it.
    Mark(String),
}

#[derive(Default)]
pub struct Transcript {
    ended: VecDeque<Part>,
    /// The model call under way. Text without one is a summary for compaction, or came after its call was cancelled.
    streaming: Option<Speech>,
}

impl Transcript {
    pub fn take_in(&mut self, change: &Change) {
        match change {
            Change::Delta { text, .. } => self.streaming.iter_mut().for_each(|speech| speech.push(text)),
            Change::Step { compacting, .. } => {
                self.discard(CUT_SHORT);
                self.streaming = (!compacting).then(Speech::default);
            }
            Change::Said { text, .. } => {
                if !self.streaming.as_mut().is_some_and(|speech| speech.complete(text)) {
                    self.discard("Some of that was lost on the way. In full:");
                }
                let speech = self.streaming.take().unwrap_or_else(|| Speech::of(text));
                self.ended.extend((!speech.is_blank()).then_some(Part::Speech(speech)));
            }
            Change::Retry { .. } => self.discard("That attempt failed and does not count. Trying again."),
            Change::Cycle(_) => self.discard(CUT_SHORT),
            _ => {}
        }
    }

    /// Ends the call under way, and says `why` if any of it has been shown.
    fn discard(&mut self, why: &str) {
        if let Some(speech) = self.streaming.take().filter(|speech| speech.is_introduced) {
            self.ended.extend([Part::Speech(speech), Part::Mark(why.into())]);
        }
    }

    pub fn mark(&mut self, text: &str) {
        let cut = self.streaming.take().filter(|speech| !speech.is_blank());
        self.ended.extend(cut.map(Part::Speech).into_iter().chain([Part::Mark(text.into())]));
    }

    pub fn has_news(&self) -> bool {
        !self.ended.is_empty() || self.streaming.as_ref().is_some_and(|speech| !speech.is_blank())
    }

    /// Writes what has ended, and all of the rest that can no longer change. `introduce` comes before each speech.
    pub fn show(&mut self, screen: &mut Screen, mut introduce: impl FnMut(&mut Screen)) {
        let mut open = |speech: &mut Speech, screen: &mut Screen| {
            if !std::mem::replace(&mut speech.is_introduced, true) {
                introduce(screen);
            }
        };
        for part in self.ended.drain(..) {
            match part {
                Part::Speech(mut speech) => {
                    open(&mut speech, screen);
                    speech.finish(screen);
                }
                Part::Mark(text) => screen.heading(Style::new().yellow(), &format!("! {text}")),
            }
        }
        if let Some(speech) = self.streaming.as_mut().filter(|speech| !speech.is_blank()) {
            open(speech, screen);
            speech.show(screen);
        }
    }

    pub fn tail(&self, screen: &Screen) -> Vec<String> {
        self.streaming.as_ref().map(|speech| speech.tail(screen)).unwrap_or_default()
    }
}

const CUT_SHORT: &str = "That was cut short.";
