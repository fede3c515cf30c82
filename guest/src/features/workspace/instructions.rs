//! What the workspace adds to an agent's built-in role. It depends only on files and the agent's configuration.

use super::disk::{self, relative};
use super::init::{AGENTS_FILE, FOLDERS, folder_line};
use super::skills;
use crate::api::error::{Result, error};
use crate::kernel::Kernel;
use crate::kernel::agent::Agent;
use crate::kernel::attachment::absolute;
use crate::kernel::tokens::{WEIGHT_PER_TOKEN, head_by_weight, weight};
use crate::wit::filesystem::FileKind;
use std::path::Path;

/// For all instruction files together; less if that would pass a quarter of the model's window.
const MAX_WEIGHT: usize = 64 << 10;
/// Many projects have one or two folders of these names for reasons of their own.
const MIN_CONVENTIONAL_FOLDERS: usize = 3;
const COORDINATOR_FILE: &str = "agents/coordinator.md";
const CONVENTIONS: &str = "Look there for earlier work before you start, and save there what should outlast this \
    conversation, with its sources. Update a file rather than add a near copy.";

/// Sections, each after an empty line.
pub fn instructions(kernel: &Kernel, agent: &Agent) -> Result<String> {
    let room = MAX_WEIGHT.min(agent.context.window as usize * WEIGHT_PER_TOKEN / 4);
    let files = instruction_files(kernel, agent, room)?;
    let mut text = conventions(kernel, &files) + &files;
    if !skills::withholds(&agent.config, skills::SKILL.name) && agent.config.allows(skills::SKILL.name) {
        text.push_str(&skills::prompt(kernel, room / 2));
    }
    Ok(text)
}

/// For a coordinator that a host runs. Such a host loads AGENTS.md and skills itself.
pub fn hosted_instructions(kernel: &Kernel) -> Result<String> {
    let files = sections(kernel, &[absolute(&kernel.options.workspace_root, COORDINATOR_FILE)], MAX_WEIGHT)?;
    Ok(conventions(kernel, &files) + &files)
}

/// Leaves out the lines that `files` already has, as the AGENTS.md from `init` does.
fn conventions(kernel: &Kernel, files: &str) -> String {
    let is_there = |(name, _): &&(&str, &str)| {
        let found = kernel.host.fs_stat(&absolute(&kernel.options.workspace_root, name));
        matches!(found, Ok(Some(found)) if found.kind == FileKind::Directory)
    };
    let present: Vec<_> = FOLDERS.iter().filter(is_there).collect();
    if present.len() < MIN_CONVENTIONAL_FOLDERS {
        return String::new();
    }
    let names: Vec<_> = present.iter().map(|(name, _)| format!("{name}/")).collect();
    let lines: String = present.into_iter().map(folder_line).filter(|line| !files.contains(line.trim_end())).collect();
    let (root, names) = (&kernel.options.workspace_root, names.join(", "));
    format!("\n\nThe workspace {root} keeps its materials in {names}.\n{lines}{CONVENTIONS}")
}

/// The role file, then each AGENTS.md from the root down to the agent's folder.
fn instruction_files(kernel: &Kernel, agent: &Agent, room: usize) -> Result<String> {
    let root = &kernel.options.workspace_root;
    let role = if agent.is_main() { COORDINATOR_FILE } else { "agents/general-purpose.md" };
    let below_root =
        Path::new(&agent.config.cwd).ancestors().filter(|folder| folder.starts_with(root) && *folder != root);
    let mut paths: Vec<_> = below_root.map(|folder| absolute(&folder.to_string_lossy(), AGENTS_FILE)).collect();
    paths.extend([absolute(root, AGENTS_FILE), absolute(root, role)]);
    sections(kernel, &paths, room)
}

/// One for each of `paths` that exists, the last first.
fn sections(kernel: &Kernel, paths: &[String], room: usize) -> Result<String> {
    let root = &kernel.options.workspace_root;
    let mut files = vec![];
    for path in paths.iter().rev() {
        // Twice the room, so that CRLF and UTF-16 are cut where a plain file is.
        let prose = disk::prose(kernel, path, 2 * room + 8).map_err(|cause| {
            error!(Unavailable, "the instructions in {} cannot be read: {}", relative(root, path), cause.message)
        })?;
        files.extend(prose.filter(|prose| !prose.text.is_empty()).map(|prose| (path, prose)));
    }
    let share = fair_share(files.iter().map(|(_, prose)| weight(&prose.text)).collect(), room);
    let section = |(path, prose): &(&String, disk::Prose)| {
        let shown = head_by_weight(&prose.text, share);
        let is_cut = prose.is_cut || shown.len() < prose.text.len();
        let mark = if is_cut { format!("\n[Cut here; read {path} for the rest.]") } else { String::new() };
        format!("\n\nThe user's instructions in {}:\n{shown}{mark}", relative(root, path))
    };
    Ok(files.iter().map(section).collect())
}

/// The most that any one may weigh for all to fit in `room`, so that a long file crowds out no short one.
fn fair_share(mut weights: Vec<usize>, mut room: usize) -> usize {
    weights.sort_unstable();
    for (index, weight) in weights.iter().enumerate() {
        let share = room / (weights.len() - index);
        if *weight > share {
            return share;
        }
        room -= weight;
    }
    usize::MAX
}
