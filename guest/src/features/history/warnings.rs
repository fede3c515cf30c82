//! What could not be read or summarised. Each warning stays until its cause is put right.

use crate::api::error::Result;
use crate::kernel::store::Store;
use std::collections::BTreeMap;

const KEY: &str = "history/warnings";
const MAX_SHOWN: usize = 20;

/// By subject: a path, an agent or a kind of work.
type Warnings = BTreeMap<String, String>;

pub fn set(store: &mut Store, subject: &str, warning: Option<String>) -> Result<()> {
    if store.get_or_default::<Warnings>(KEY)?.get(subject) == warning.as_ref() {
        return Ok(());
    }
    store.upsert(KEY, |warnings: &mut Warnings| match warning {
        Some(warning) => drop(warnings.insert(subject.into(), warning)),
        None => drop(warnings.remove(subject)),
    })
}

pub fn all(store: &Store) -> Result<Vec<String>> {
    let warnings = store.get_or_default::<Warnings>(KEY)?;
    let rest = (warnings.len() > MAX_SHOWN).then(|| format!("and {} more", warnings.len() - MAX_SHOWN));
    Ok(warnings.values().take(MAX_SHOWN).cloned().chain(rest).collect())
}

/// To follow other text.
pub fn show(warnings: &[String]) -> String {
    warnings.iter().flat_map(|warning| ["\nwarning: ", warning]).collect()
}
