//! `store check`: reading every stored row, to find damage before work meets it.

use super::action::{Access, Action, Call, Callers, Command, Outcome};
use crate::api::error::{Result, refuse};
use crate::api::view::{Show, count};
use crate::kernel::Kernel;
use crate::kernel::agent::Agent;
use crate::kernel::board::Post;
use crate::kernel::cycle::Cycle;
use crate::kernel::errand::Errand;
use crate::kernel::gate::Gate;
use crate::kernel::log::Log;
use crate::kernel::mandate::Mandate;
use crate::kernel::record::Record;
use crate::kernel::run::Run;
use crate::kernel::store::{Row, Store, decode, format};
use crate::kernel::text::sha256_hex;
use crate::wit::storage::{Entry, Range};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const ROWS_PER_SLICE: u32 = 64;
const MAX_LISTED: usize = 20;
/// Not JSON. A search that meets damage in these warns of it.
const BINARY: [&str; 3] = ["history/index/", "history/nodes/", "history/text/"];

pub const STORE: Command = Command {
    name: "store",
    summary: "The workspace's stored state.",
    tool: None,
    actions: &[Action::new("check", "Read every row of it and of the library, and list any damage.", &[], &[], check)
        .access(Access::Read)
        .callers(Callers::Human)],
};

#[derive(Default, Deserialize, Serialize)]
struct Findings {
    format: u32,
    rows: u64,
    damaged: u64,
    /// The first few.
    problems: Vec<String>,
}

impl Show for Findings {
    fn show(&self) -> String {
        let total = format!("Format {}: {}, {} damaged", self.format, count(self.rows, "row"), self.damaged);
        [&[total][..], &self.problems].concat().join("\n")
    }
}

fn check(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let fresh = || (String::new(), Findings { format: format::VERSION, ..Findings::default() });
    let (from, mut findings) = call.resumed()?.unwrap_or_else(fresh);
    if let Some(next) = findings.examine(&kernel.store, from)? {
        return Outcome::aside(kernel, &(next, findings));
    }
    let mut next = Some(String::new());
    while let Some(from) = next {
        next = findings.examine(kernel.library()?, from)?;
    }
    Ok(Outcome::Done { succeeded: findings.damaged == 0, view: Box::new(findings) })
}

impl Findings {
    /// One slice. Gives the key at which the next begins.
    fn examine(&mut self, store: &Store, start: String) -> Result<Option<String>> {
        let entries = store.scan(Range { start, end: char::MAX.into(), limit: ROWS_PER_SLICE, descending: false })?;
        for entry in &entries {
            self.rows += 1;
            match verify(store, entry) {
                Ok(()) => {}
                Err(error) if error.is_fatal() => return Err(error),
                Err(error) => {
                    self.damaged += 1;
                    let is_listed = self.problems.len() < MAX_LISTED && !self.problems.contains(&error.message);
                    self.problems.extend(is_listed.then_some(error.message));
                }
            }
        }
        Ok(entries.get(ROWS_PER_SLICE as usize - 1).map(|last| format!("{}\0", last.key)))
    }
}

fn verify(store: &Store, Entry { key, value }: &Entry) -> Result<()> {
    fn fits<T: Row>(key: &str, value: &[u8]) -> Result<()> {
        decode::<T>(key, value).map(drop)
    }
    if BINARY.iter().any(|prefix| key.starts_with(prefix)) {
        return Ok(());
    }
    match key.split('/').collect::<Vec<_>>()[..] {
        ["blob", digest] if sha256_hex(value) == digest => return Ok(()),
        ["blob", _] => refuse!(StoreDamaged, "the stored value {key} does not match its digest"),
        ["record" | "cycle" | "post" | "specialists" | "mains" | "teams" | "gates", _] => {
            for index in 0..decode::<u32>(key, value)? {
                store.require_bytes(&format!("{key}/{index:010}"))?;
            }
        }
        ["specialists" | "mains", _, _] => {
            store.require_bytes(&format!("agent/{}", decode::<String>(key, value)?))?;
        }
        [kind @ ("record" | "cycle" | "post"), owner, index] => {
            if index.parse::<u32>().is_ok_and(|index| Log::<()>::new(kind, owner).len(store).is_ok_and(|n| n <= index))
            {
                refuse!(StoreDamaged, "the stored value {kind}/{owner} does not count all its entries");
            }
            match kind {
                "record" => fits::<Record>(key, value)?,
                "cycle" => fits::<Cycle>(key, value)?,
                _ => fits::<Post>(key, value)?,
            }
        }
        ["agent", _] => fits::<Agent>(key, value)?,
        ["errand", _] => fits::<Errand>(key, value)?,
        ["gate", _] => fits::<Gate>(key, value)?,
        ["mandate", _] => fits::<Mandate>(key, value)?,
        ["run", _] => fits::<Run>(key, value)?,
        _ => {}
    }
    require_blobs(store, &decode(key, value)?)
}

/// The long texts that a row refers to.
fn require_blobs(store: &Store, value: &Value) -> Result<()> {
    match (value, value["blob"].as_str()) {
        (_, Some(digest)) if digest.len() == 64 => store.require_bytes(&format!("blob/{digest}")).map(drop),
        (Value::Object(fields), _) => fields.values().try_for_each(|field| require_blobs(store, field)),
        (Value::Array(items), _) => items.iter().try_for_each(|item| require_blobs(store, item)),
        _ => Ok(()),
    }
}
