//! What each agent last saw of a file, and which agent last changed it.

use crate::api::error::Result;
use crate::kernel::Kernel;
use crate::kernel::agent::{self, Agent};
use crate::kernel::text::sha256_hex;
use serde::{Deserialize, Serialize};

/// One file's part in a change that the host has yet to make.
#[derive(Clone, Serialize, Deserialize)]
pub struct Planned {
    pub path: String,
    /// Of the new content; `None` for a removal.
    pub digest: Option<String>,
    /// Whether the agent then knows the file. One that edits a file unread does not.
    pub is_known: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct LastChange {
    agent: String,
    digest: Option<String>,
}

/// Paths may be longer than keys.
fn file_key(path: &str, row: &str) -> String {
    format!("file/{}/{row}", &sha256_hex(path.as_bytes())[..32])
}

fn plan_key(agent: &Agent) -> String {
    format!("file-plan/{}", agent.id)
}

/// The digest of the file as the agent last read or wrote it.
pub fn seen(kernel: &Kernel, agent: &Agent, path: &str) -> Result<Option<String>> {
    Ok(kernel.store.get::<String>(&file_key(path, &agent.id))?.map(|digest| digest.to_string()))
}

pub fn note_seen(kernel: &mut Kernel, agent: &Agent, path: &str, digest: Option<String>) -> Result<()> {
    if seen(kernel, agent, path)? != digest {
        match digest {
            Some(digest) => drop(kernel.store.put(file_key(path, &agent.id), digest)),
            None => kernel.store.delete(file_key(path, &agent.id)),
        }
    }
    Ok(())
}

/// The name of the agent that left the file as it is now, if one did.
pub fn author(kernel: &Kernel, path: &str, digest: Option<&str>) -> Result<Option<String>> {
    let last = kernel.store.get::<LastChange>(&file_key(path, "changed"))?;
    let last = last.filter(|last| last.digest.as_deref() == digest);
    last.map(|last| Ok(agent::get(kernel, &last.agent)?.name.clone())).transpose()
}

pub fn plan(kernel: &mut Kernel, agent: &Agent, files: Vec<Planned>) {
    kernel.store.put(plan_key(agent), files);
}

/// The host has made the changes that the agent last planned.
pub fn confirm(kernel: &mut Kernel, agent: &Agent) -> Result<()> {
    let files = kernel.store.get_or_default::<Vec<Planned>>(&plan_key(agent))?;
    kernel.store.delete(plan_key(agent));
    for Planned { path, digest, is_known } in files.iter() {
        kernel.store.put(file_key(path, "changed"), LastChange { agent: agent.id.clone(), digest: digest.clone() });
        note_seen(kernel, agent, path, digest.clone().filter(|_| *is_known))?;
    }
    Ok(())
}
