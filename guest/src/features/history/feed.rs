//! `history feed`: how a host that embeds the engine archives its own conversations.

use super::archive::{self, Place};
use super::sources::{Draft, Entry, Exchange};
use crate::api::dates;
use crate::api::error::{Result, error, refuse};
use crate::api::field::{Field, Kind};
use crate::api::validate::MAX_INPUT_BYTES;
use crate::api::view::{Show, count};
use crate::features::action::{Action, Call, Callers, Outcome, done};
use crate::kernel::Kernel;
use crate::wit::history::{self as wit, EntryRole};
use serde::Serialize;

const HOST: Field = Field::new("host", Kind::Choice { values: &["pi", "dsh"], default: None }, "Whose session it is");
const SESSION_ID: Field = Field::new("sessionId", Kind::REFERENCE, "Its id in that host");
const NAME: Field = Field::new("name", Kind::Verbatim { max: 4096 }, "Its title");
const BRANCH: Field = Field::new("branch", Kind::Flag, "These are a whole branch, rather than what follows the latest");
const ENTRY: Kind = Kind::Object(&[
    Field::new("id", Kind::REFERENCE, "Unique in its session"),
    Field::new("role", Kind::Choice { values: &["user", "delegated", "assistant"], default: None }, ""),
    Field::new("text", Kind::Verbatim { max: MAX_INPUT_BYTES }, ""),
    Field::new("time", Kind::NAME, "ISO 8601, with a zone"),
]);
const EXCHANGE: Kind = Kind::Object(&[
    Field::new("entries", Kind::List { item: &ENTRY, min: 1, max: 1000 }, "Its inputs, and then its answer if any"),
    Field::new("completed", Kind::Flag, "The turn ended normally"),
]);
const EXCHANGES: Field = Field::new("exchanges", Kind::List { item: &EXCHANGE, min: 0, max: 10_000 }, "Oldest first");

pub const FEED: Action = Action::new(
    "feed",
    "For a host: add its own exchanges, as JSON.",
    &[HOST, SESSION_ID, EXCHANGES],
    &[NAME, BRANCH],
    feed,
)
.words(0)
.callers(Callers::Human);

#[derive(Serialize)]
pub struct Fed {
    pub added: u32,
}

impl Show for Fed {
    fn show(&self) -> String {
        format!("Added {}.", count(self.added, "exchange"))
    }
}

fn feed(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let args = &call.args;
    let original = format!("{}'s own log of the session {}", args.text(&HOST), args.text(&SESSION_ID));
    let mut draft = Draft::new(args.typed(&HOST)?, args.text(&SESSION_ID).into(), original);
    draft.title = args.maybe_text(&NAME).map(String::from);
    for (index, wit::Exchange { entries, completed }) in (0..).zip(args.typed::<Vec<_>>(&EXCHANGES)?) {
        let entries = entries.into_iter().map(|wit::Entry { id, role, text, time }| match dates::exact(&time) {
            Some(time) => Ok(Entry { id, role, text, time }),
            None => Err(error!(InvalidInput, "exchanges[{index}]: the time {time:?} must be ISO 8601, with a zone")),
        });
        let entries = entries.collect::<Result<Vec<_>>>()?;
        let place = if args.flag(&BRANCH) { draft.next_place() } else { Place::Last };
        let answers_last = entries.iter().rev().skip(1).all(|entry| entry.role != EntryRole::Assistant);
        match Exchange::new(&entries, completed, place).filter(|_| answers_last) {
            Some(exchange) => draft.exchanges.push(exchange),
            None => {
                refuse!(InvalidInput, "exchanges[{index}] must have one or more inputs, and then at most one answer")
            }
        }
    }
    done(Fed { added: archive::merge(&mut kernel.store, draft, None)?.added })
}
