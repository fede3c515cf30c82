//! Skills: instructions that are listed in the prompt and loaded on demand.

use super::front_matter::Document;
use super::{answer, budget, disk};
use crate::api::error::{Result, error, refuse};
use crate::api::field::{Field, Kind, Shape};
use crate::api::paging::preview;
use crate::api::validate::Args;
use crate::api::view::{Plain, table};
use crate::features::action::{Access, Action, Call, Callers, Command, Outcome, Tool, done};
use crate::kernel::Kernel;
use crate::kernel::agent::Config;
use crate::kernel::attachment::absolute;
use crate::kernel::tokens::{head_by_weight, weight};
use crate::turn::tool::{ToolStep, ToolUser};
use crate::wit::filesystem::{FileKind, FsError};
use serde::Serialize;
use serde_json::json;

const PROJECT_FOLDER: &str = ".agents/skills";
const BUNDLED: [&str; 2] =
    [include_str!("skills/project-maintenance.md"), include_str!("skills/provider-connections.md")];
const MAX_PER_FOLDER: u32 = 256;
/// Front matter must end within this.
const HEAD_BYTES: usize = 8 << 10;
const MAX_BODY_BYTES: usize = 256 << 10;
const MAX_NAME: usize = 64;
const MAX_DESCRIPTION: usize = 1024;

const NAME: Field = Field::new("name", Kind::REFERENCE, "");

pub const SKILL: Tool = Tool {
    name: "skill",
    description: "Load a skill's instructions.",
    shape: Shape { required: &[NAME], optional: &[] },
    writes: false,
    run: load,
};

pub const SKILLS: Command = Command {
    name: "skills",
    summary: "List the skills that agents are offered, and any that cannot be read.",
    tool: None,
    actions: &[Action::new("", "", &[], &[], list).access(Access::Read).callers(Callers::Human)],
};

#[derive(Serialize)]
struct Skill {
    name: String,
    description: String,
    /// Of its SKILL.md; none if it is bundled.
    path: Option<String>,
    #[serde(skip)]
    bundled: &'static str,
}

#[derive(Serialize)]
struct Problem {
    name: String,
    error: String,
}

#[derive(Default, Serialize)]
struct Found {
    skills: Vec<Skill>,
    problems: Vec<Problem>,
}

/// Whether `noSkills` keeps this tool from an agent.
pub fn withholds(config: &Config, tool: &str) -> bool {
    config.no_skills && tool == SKILL.name
}

impl Skill {
    /// One with no `name` takes its folder's.
    fn parse(text: &str, folder: &str, path: Option<&str>) -> Result<Self> {
        let fault = |what: &str| error!(InvalidInput, "{} {what}", path.unwrap_or(folder));
        let document =
            Document::parse(text).ok_or_else(|| fault("must start with front matter between two --- lines"))?;
        let description =
            document.value("description").ok_or_else(|| fault("has no description in its front matter"))?;
        Ok(Self {
            name: preview(document.value("name").as_deref().unwrap_or(folder), MAX_NAME),
            description: preview(&description, MAX_DESCRIPTION),
            path: path.map(String::from),
            bundled: "",
        })
    }

    /// `None` for a folder with no skill in it.
    fn read(kernel: &Kernel, parent: &str, folder: &str) -> Result<Option<Self>> {
        for file in ["SKILL.md", "skill.md"] {
            let path = absolute(parent, &format!("{folder}/{file}"));
            if let Some(head) = disk::prose(kernel, &path, HEAD_BYTES)? {
                return Self::parse(&head.text, folder, Some(&path)).map(Some);
            }
        }
        Ok(None)
    }
}

impl Found {
    /// The project's, then the user's, then the bundled ones. The first of a name wins.
    fn discover(kernel: &Kernel) -> Self {
        let (mut found, project) = (Self::default(), absolute(&kernel.options.workspace_root, PROJECT_FOLDER));
        for parent in std::iter::once(&project).chain(&kernel.options.skill_folders) {
            match kernel.host.fs_list(parent, "", MAX_PER_FOLDER) {
                Err(FsError::NotFound(_)) => {}
                Err(cause) => found.add(parent, Err(cause.into())),
                Ok(entries) => {
                    for entry in entries.iter().filter(|entry| entry.metadata.kind != FileKind::File) {
                        found.add(&entry.name, Skill::read(kernel, parent, &entry.name));
                    }
                    if entries.len() == MAX_PER_FOLDER as usize {
                        found.add(
                            parent,
                            Err(error!(LimitReached, "only {MAX_PER_FOLDER} entries of {parent} are read")),
                        );
                    }
                }
            }
        }
        for bundled in BUNDLED {
            found.add("bundled", Skill::parse(bundled, "", None).map(|skill| Some(Skill { bundled, ..skill })));
        }
        found
    }

    fn add(&mut self, folder: &str, skill: Result<Option<Skill>>) {
        match skill {
            Ok(Some(skill)) if self.named(&skill.name).is_none() => self.skills.push(skill),
            Ok(_) => {}
            Err(cause) => self.problems.push(Problem { name: folder.into(), error: cause.message }),
        }
    }

    fn named(&self, name: &str) -> Option<&Skill> {
        self.skills.iter().find(|skill| skill.name.eq_ignore_ascii_case(name))
    }
}

/// The list for the system prompt. If it would outweigh `room`, descriptions are cut before any skill is.
pub fn prompt(kernel: &Kernel, room: usize) -> String {
    let skills = Found::discover(kernel).skills;
    let list = |length: usize| -> String {
        skills.iter().map(|skill| format!("\n- {}: {}", skill.name, preview(&skill.description, length))).collect()
    };
    let fitting = [MAX_DESCRIPTION, 200, 60].into_iter().map(list).find(|text| weight(text) <= room);
    let text =
        fitting.unwrap_or_else(|| format!("{}… (an unknown name lists them all)", head_by_weight(&list(0), room)));
    format!("\n\nWhen a task fits one of these skills, first load it with the skill tool:{text}")
}

fn load(kernel: &mut Kernel, user: &ToolUser, args: &Args) -> Result<ToolStep> {
    let (name, found) = (args.text(&NAME).trim(), Found::discover(kernel));
    let Some(skill) = found.named(name) else {
        if let Some(problem) = found.problems.iter().find(|problem| problem.name == name) {
            refuse!(InvalidInput, "the skill {name} cannot be used: {}", problem.error);
        }
        let names: Vec<_> = found.skills.iter().map(|skill| skill.name.as_str()).collect();
        refuse!(NotFound, "there is no skill {name}; there are {}", names.join(", "));
    };
    let body = |text| Document::parse(text).map_or(text, |document| document.body);
    let Some(path) = &skill.path else { return Ok(answer(body(skill.bundled))) };
    let Some(file) = disk::prose(kernel, path, MAX_BODY_BYTES)? else { refuse!(NotFound, "{path} is gone") };
    let whole = body(&file.text);
    let shown = head_by_weight(whole, budget(user));
    let mark = if file.is_cut || shown.len() < whole.len() { "\n[Cut here; read the file for the rest.]" } else { "" };
    Ok(answer(format!("From {path}; its paths are relative to that folder.\n\n{shown}{mark}")))
}

fn list(kernel: &mut Kernel, _: &Call) -> Result<Outcome> {
    let found = Found::discover(kernel);
    let row = |skill: &Skill| {
        let source =
            skill.path.as_deref().map_or("bundled", |path| disk::relative(&kernel.options.workspace_root, path));
        [skill.name.clone(), source.into(), preview(&skill.description, 60)]
    };
    let mut text = table(["SKILL", "FROM", "DESCRIPTION"], found.skills.iter().map(row).collect(), "No skills.");
    text.extend(found.problems.iter().map(|problem| format!("\nNot offered: {}", problem.error)));
    done(Plain { json: json!(found), text })
}
