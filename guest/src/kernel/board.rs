//! Boards: logs of public messages, and the excerpts of them that conversations refer to.

use super::log::Log;
use super::store::Store;
use super::text::Text;
use super::tokens::{head_by_weight, weight};
use crate::api::error::Result;
use crate::api::paging::{head, utf16_len};
use crate::api::view::{to_json, word};
use crate::wit::team::{AnswerSource, Author};
use serde::{Deserialize, Serialize};
use std::cell::OnceCell;
use std::rc::Rc;

/// Room in an excerpt for its opening and closing lines, and for one message's heading and fences.
const FRAME_WEIGHT: usize = 900;

#[derive(Clone, Serialize, Deserialize)]
pub struct Post {
    pub operation_id: String,
    pub author: Author,
    pub text: Text,
    pub reply_to: Option<u32>,
    pub run_id: Option<String>,
    pub source: Option<AnswerSource>,
    /// Every member is shown every message, so its rendering and weight are worked out once.
    #[serde(skip)]
    pub shown: OnceCell<(String, usize)>,
}

/// The messages `first..=last` of a board, as one step showed them.
#[derive(Clone, Serialize, Deserialize)]
pub struct Excerpt {
    board: String,
    first: u32,
    pub last: u32,
    /// How much of the last message fitted, in UTF-16 units, if not all of it.
    cut_at: Option<u32>,
    /// Later messages existed and did not fit.
    more: bool,
}

pub struct Board(Log<Post>);

impl Board {
    pub fn new(id: &str) -> Self {
        Self(Log::new("post", id))
    }

    /// Messages count from 1, so this is also how many there are.
    pub fn last_seq(&self, store: &Store) -> Result<u32> {
        self.0.len(store)
    }

    pub fn get(&self, store: &Store, seq: u32) -> Result<Rc<Post>> {
        self.0.get(store, seq - 1)
    }

    pub fn append(&self, store: &mut Store, post: Post) -> Result<u32> {
        Ok(self.0.append(store, post)? + 1)
    }
}

impl Post {
    fn shown(&self, store: &Store, seq: u32) -> Result<&(String, usize)> {
        if let Some(shown) = self.shown.get() {
            return Ok(shown);
        }
        let text = self.render(seq, &self.text.read(store)?);
        let weight = weight(&text);
        Ok(self.shown.get_or_init(|| (text, weight)))
    }

    fn render(&self, seq: u32, body: &str) -> String {
        let reply = self.reply_to.map(|seq| format!(", in reply to #{seq}")).unwrap_or_default();
        format!("\n\n#{seq} from {} {}{reply}\n{}", word(self.author.kind), to_json(&self.author.name), fenced(body))
    }
}

impl Excerpt {
    /// As many of the messages after `seen` as fit in `budget`. Only one that would never fit is cut.
    pub fn unseen(store: &Store, board_id: &str, seen: u32, budget: usize) -> Result<Option<Self>> {
        let board = Board::new(board_id);
        let newest = board.last_seq(store)?;
        if seen >= newest {
            return Ok(None);
        }
        let first = seen + 1;
        let mut room = budget.saturating_sub(FRAME_WEIGHT).max(FRAME_WEIGHT);
        let (mut last, mut cut_at) = (first, None);
        for seq in first..=newest {
            let post = board.get(store, seq)?;
            let &(_, weight) = post.shown(store, seq)?;
            if weight > room {
                if seq == first {
                    let body = post.text.read(store)?;
                    let fitting = fitting_body(&body, room);
                    cut_at = (fitting.len() < body.len()).then(|| utf16_len(fitting) as u32);
                }
                break;
            }
            room -= weight;
            last = seq;
        }
        Ok(Some(Self { board: board_id.into(), first, last, cut_at, more: last < newest }))
    }

    pub fn render(&self, store: &Store) -> Result<String> {
        let board = Board::new(&self.board);
        let posts = (self.first..=self.last).map(|seq| board.get(store, seq)).collect::<Result<Vec<_>>>()?;
        let known_bytes = posts.iter().filter_map(|post| post.shown.get()).map(|(text, _)| text.len()).sum::<usize>();
        let mut text = String::with_capacity(known_bytes + FRAME_WEIGHT);
        text.push_str("Public messages that are new to you:");
        for (post, seq) in posts.iter().zip(self.first..) {
            match self.cut_at.filter(|_| seq == self.last) {
                None => text.push_str(&post.shown(store, seq)?.0),
                Some(offset) => {
                    text.push_str(&post.render(seq, head(&post.text.read(store)?, offset as usize)));
                    text.push_str(&format!(
                        "\n[Cut: nextOffset={offset}. Read on with pbot_team_message, seq {seq}, offset {offset}.]"
                    ));
                }
            }
        }
        if self.more {
            let (last, next) = (self.last, self.last + 1);
            text.push_str(&format!(
                "\n\n[More did not fit: remainingFromSeq={next}. Read on with pbot_team_message, afterSeq {last}.]"
            ));
        }
        Ok(text)
    }
}

/// The longest start of `body` that fits in `room` with its fences.
fn fitting_body(body: &str, room: usize) -> &str {
    let fitting = head_by_weight(body, room);
    // A shorter start needs no longer fence, and none needs one much longer than half of it.
    let fences = (2 * fence(fitting).len()).min(room / 2);
    head_by_weight(body, room - fences)
}

/// A code fence that `body` cannot close: the shorter of the two kinds.
fn fence(body: &str) -> String {
    let longest_run = |mark: char| body.split(|c| c != mark).map(str::len).max().unwrap_or(0).max(2);
    let (ticks, tildes) = (longest_run('`'), longest_run('~'));
    if ticks <= tildes { "`".repeat(ticks + 1) } else { "~".repeat(tildes + 1) }
}

/// `body`, verbatim, in a fence that it cannot close.
pub fn fenced(body: &str) -> String {
    let fence = fence(body);
    format!("{fence}\n{body}\n{fence}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_of_fence_marks_fits_its_room_and_cannot_close_its_fence() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..500 {
            let body: String = (0..random.usize(1..5))
                .map(|_| ["`", "~", "\0", "a\n"][random.usize(0..4)].repeat(random.usize(1..900)))
                .collect();
            let room = random.usize(100..2000);
            let fitting = fitting_body(&body, room);
            assert!(!fitting.is_empty() && !fitting.contains(&fence(fitting)));
            assert!(weight(&fenced(fitting)) <= room + 8);
        }
    }
}
