//! The `init` command: folders for a project's materials, and an AGENTS.md that maps them.

use crate::api::error::{Error, Result, refuse};
use crate::api::view::Plain;
use crate::features::action::{Action, Call, Callers, Command, Outcome, done};
use crate::kernel::Kernel;
use crate::kernel::attachment::absolute;
use crate::kernel::effect::{self, Ended, Owner};
use crate::wit::filesystem::{Change, Expected, FileKind, Grant, WriteFile};
use serde::{Deserialize, Serialize};
use serde_json::json;

pub const FOLDERS: [(&str, &str); 6] = [
    ("areas", "standing goals, constraints, decisions and reviews"),
    ("projects", "one folder a task: its brief, sources, conclusions and deliverables"),
    ("knowledge", "concepts, methods and definitions that will be used again"),
    ("providers", "how to use each outside data source or tool, in <id>/GUIDE.md"),
    ("scratch", "scripts, data and downloads that may be deleted at any time"),
    ("agents", "extra instructions: coordinator.md, and general-purpose.md for specialists"),
];
pub const AGENTS_FILE: &str = "AGENTS.md";
/// Why the latest attempt failed, if it did.
const FAILURE_KEY: &str = "init-failure";

pub const INIT: Command = Command {
    name: "init",
    summary: "Create any missing folders for project materials, and AGENTS.md. Nothing is overwritten.",
    tool: None,
    actions: &[Action::new("", "", &[], &[], init).callers(Callers::Human)],
};

/// Also the continuation of a call.
#[derive(Default, Serialize, Deserialize)]
struct Attempt {
    effect: u64,
    created: Vec<String>,
    existing: Vec<String>,
    /// What stands in a folder's place. Those before it are still made.
    obstacle: Option<String>,
}

pub fn folder_line((name, purpose): &(&str, &str)) -> String {
    format!("- `{name}/`: {purpose}\n")
}

fn init(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    if call.origin.caller.read_only {
        refuse!(Forbidden, "init creates files, so it cannot run read-only");
    }
    let attempt = call.resumed()?.map_or_else(|| begin(kernel), Ok)?;
    if effect::find(kernel, attempt.effect)?.is_some() {
        return Outcome::later(&attempt);
    }
    let Attempt { created, existing, obstacle, .. } = attempt;
    if let Some(failure) = kernel.store.get::<String>(FAILURE_KEY)?.filter(|_| !created.is_empty()) {
        refuse!(Unavailable, "init did not finish: {failure}");
    }
    if let Some(obstacle) = obstacle {
        refuse!(Conflict, "{obstacle}, where init needs a real folder; move it away and run init again");
    }
    let root = &kernel.options.workspace_root;
    let text = match created.is_empty() {
        true => format!("{root} is already set up; nothing was changed."),
        false => format!("Created {} in {root}.", created.join(", ")),
    };
    done(Plain { json: json!({"workspaceRoot": root, "created": created, "existing": existing}), text })
}

fn begin(kernel: &mut Kernel) -> Result<Attempt> {
    let (mut attempt, mut changes) = (Attempt::default(), vec![]);
    for name in FOLDERS.iter().map(|(name, _)| format!("{name}/")).chain([AGENTS_FILE.into()]) {
        let path = absolute(&kernel.options.workspace_root, name.trim_end_matches('/'));
        match kernel.host.fs_stat(&path)?.map(|found| found.kind) {
            None => {
                changes.push(if name == AGENTS_FILE { template(path) } else { Change::Mkdir(path) });
                attempt.created.push(name);
            }
            Some(kind) if kind == FileKind::Directory || name == AGENTS_FILE => attempt.existing.push(name),
            Some(kind) => {
                let what = if kind == FileKind::Symlink { "a symbolic link" } else { "a file" };
                attempt.obstacle = Some(format!("{path} is {what}"));
                break;
            }
        }
    }
    if !changes.is_empty() {
        let action = effect::Action::Files(changes, Grant { outside: vec![] });
        attempt.effect = effect::start(kernel, Owner::Feature(INIT.name.into()), action)?;
    }
    Ok(attempt)
}

fn template(path: String) -> Change {
    let text = format!("# This workspace\n\n{}", FOLDERS.iter().map(folder_line).collect::<String>());
    Change::Write(WriteFile { path, bytes: text.into_bytes(), expected: Expected::Absent })
}

pub fn on_applied(kernel: &mut Kernel, ended: Ended) {
    match ended {
        Ended::Files(Err(cause)) => drop(kernel.store.put(FAILURE_KEY.into(), Error::from(cause).message)),
        _ => kernel.store.delete(FAILURE_KEY.into()),
    }
    kernel.announce(json!({"type": "init"}));
}
