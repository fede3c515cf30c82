//! Finding a thing by id, name or id prefix.

use super::error::{Result, refuse};
use super::paging::preview;

/// A shorter prefix is more likely a mistyped name, and could pick a stranger.
const MIN_PREFIX: usize = 4;
const MAX_LISTED: usize = 10;

pub trait Named {
    fn id(&self) -> &str;
    fn name(&self) -> &str;
    /// Live or open. Of several with one name, the current one is meant.
    fn is_current(&self) -> bool {
        true
    }
}

/// `what` names the field and its kind in errors, as in "agentId: no specialist".
pub fn pick<T: Named>(field: &str, what: &str, wanted: &str, all: Vec<std::rc::Rc<T>>) -> Result<std::rc::Rc<T>> {
    let lower = wanted.to_lowercase();
    let tests: [&dyn Fn(&T) -> bool; 4] = [
        &|item| item.id() == wanted,
        &|item| item.name() == wanted,
        &|item| item.name().to_lowercase() == lower,
        &|item| wanted.len() >= MIN_PREFIX && item.id().starts_with(&lower),
    ];
    for (index, test) in tests.iter().enumerate() {
        let mut found: Vec<_> = all.iter().filter(|item| test(item)).collect();
        let by_name = matches!(index, 1 | 2);
        if by_name && found.iter().any(|item| item.is_current()) {
            found.retain(|item| item.is_current());
        }
        match found[..] {
            [] => {}
            [only] => return Ok(only.clone()),
            _ => refuse!(Ambiguous, "{field}: {wanted:?} fits more than one {what}; use an id: {}", list(found)),
        }
    }
    let known =
        if all.is_empty() { "there is none".into() } else { format!("there are {}", list(all.iter().collect())) };
    refuse!(NotFound, "{field}: no {what} {:?}; {known}", preview(wanted, 64))
}

fn list<T: Named>(items: Vec<&std::rc::Rc<T>>) -> String {
    let mut names: Vec<_> = items.iter().rev().take(MAX_LISTED).map(|item| label(item.as_ref())).collect();
    if items.len() > MAX_LISTED {
        names.push(format!("and {} more", items.len() - MAX_LISTED));
    }
    names.join(", ")
}

/// A name with enough of its id to tell it from a namesake.
pub fn label(item: &impl Named) -> String {
    format!("{} ({})", item.name(), short_id(item.id())).trim_start().into()
}

pub fn short_id(id: &str) -> &str {
    id.get(..8).unwrap_or(id)
}
