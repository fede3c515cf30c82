//! Features. Each declares its commands and tools, and judges the kernel's facts. They depend on
//! the kernel; only `discuss`, `status` and the registries here combine several.

pub mod action;
mod agent_options;
mod approval;
pub mod catalog;
mod coordinator;
mod discuss;
mod examples;
pub mod history;
mod integrity;
#[cfg(test)]
mod layers;
mod python;
mod records;
#[cfg(test)]
mod reference;
mod request_key;
mod social;
pub mod specialists;
mod status;
pub mod team;
mod timeline;
pub mod toolbox;
mod tree;
mod workflow;
mod workspace;

use crate::api::error::{Error, Result};
use crate::api::lookup::Named;
use crate::kernel::effect::{Effect, Ended, Owner};
use crate::kernel::fact::Fact;
use crate::kernel::run::{StepRef, Subject};
use crate::kernel::{Kernel, errand};
use action::{Command, Tool};
pub use social::is_listening;
// Approving a held message waits for its sending.
use social::delivery;
// The one place where a feature may take a person's message before the coordinator does.
use workflow::{Routed, add_to_held, on_message as route_message};

const COMMANDS: &[&Command] = &[
    &status::STATUS,
    &specialists::AGENT,
    &specialists::CHAT,
    &specialists::relay::RELAY,
    &records::RECORDS,
    &team::TEAM,
    &team::POST,
    &team::TEAM_MESSAGE,
    &history::HISTORY,
    &workflow::WORKFLOW,
    &workflow::DISPATCH,
    &tree::TREE,
    &timeline::TIMELINE,
    &social::SOCIAL,
    &discuss::DISCUSS,
    &coordinator::SESSION,
    &coordinator::INBOX,
    &approval::APPROVAL,
    &python::PYTHON,
    &workspace::INIT,
    &workspace::SKILLS,
    &integrity::STORE,
    &tree::CREATE_CHILD_BOT,
    &tree::CREATE_TEAM,
    &tree::LIST_CHILDREN,
    &tree::FIND_BOTS,
    &tree::MOVE_BOT,
    &tree::MESSAGE_BOT,
    &social::LIST_FRIEND_BOTS,
    &social::MESSAGE_FRIEND_BOT,
];

/// Tools for models that are not also commands.
const TOOLS: &[&Tool] = &[
    &workspace::READ,
    &workspace::WRITE,
    &workspace::EDIT,
    &workspace::APPLY_PATCH,
    &workspace::FIND,
    &workspace::GREP,
    &workspace::SKILL,
    &approval::ASK_USER,
];

const JUDGES: &[fn(&mut Kernel, &Fact) -> Result<()>] = &[
    errand::judge,
    tree::judge,
    social::judge,
    timeline::judge,
    specialists::judge,
    team::judge,
    workflow::judge,
    coordinator::judge,
    history::judge,
];

/// Has every feature judge every fact, and the facts that follow from those. A judgement that
/// fails is undone, and `on_damage` decides whether that fails the transaction.
pub fn judge_all(kernel: &mut Kernel, on_damage: impl Fn(&mut Kernel, Error) -> Result<()>) -> Result<()> {
    let judged = |kernel: &mut Kernel, judge: &dyn Fn(&mut Kernel) -> Result<()>| match kernel.attempt(judge) {
        Err(error) if !error.is_fatal() => on_damage(kernel, error),
        outcome => outcome,
    };
    let mut facts = kernel.take_facts();
    while !facts.is_empty() {
        for fact in &facts {
            JUDGES.iter().try_for_each(|judge| judged(kernel, &|kernel| judge(kernel, fact)))?;
        }
        facts = kernel.take_facts();
        if facts.is_empty() {
            // Only now can it be told whether any work is left.
            judged(kernel, &coordinator::review_jobs)?;
            facts = kernel.take_facts();
        }
    }
    Ok(())
}

/// For a command, which any damage refuses whole.
pub fn judge_strictly(kernel: &mut Kernel) -> Result<()> {
    judge_all(kernel, |_, error| Err(error))
}

/// Nothing wakes a coordinator, and nothing is spent unasked, until a person writes.
pub fn on_restart(kernel: &mut Kernel) -> Result<()> {
    coordinator::silence_inboxes(kernel)?;
    kernel.attempt(history::on_restart).or_else(|error| kernel.report(error))
}

/// An effect that a feature started outside any cycle has ended.
pub fn on_effect_ended(kernel: &mut Kernel, feature: &str, ended: Ended) -> Result<()> {
    if let Ended::Http(outcome) = ended {
        social::on_ended(kernel, outcome)?;
    } else if feature == python::PYTHON.name {
        python::announce(kernel);
    } else if feature == workspace::INIT.name {
        workspace::on_init_applied(kernel, ended);
    } else if feature == history::HISTORY.name {
        history::on_call_ended(kernel, ended)?;
    }
    Ok(())
}

/// Work that no command or fact calls for. It runs last in each tick.
pub const CHORES: &[fn(&mut Kernel) -> Result<()>] =
    &[tree::tidy_daily, social::chore, |kernel| history::organize(kernel, coordinator::is_attended)];

/// Whether an effect is no reason for a host to stay up.
pub fn is_dispensable(effect: &Effect) -> bool {
    matches!(&effect.owner, Owner::Feature(name) if name == history::HISTORY.name)
}

/// For the timeline: the name of a team or workflow, and the round that a step is in.
fn describe_step(kernel: &Kernel, subject: &Subject, step: Option<&StepRef>) -> Result<(String, Option<u32>)> {
    let Subject::Team(id) = subject else {
        return Ok((step.and_then(|step| workflow::name_of_run(kernel, &step.run)).unwrap_or("workflow".into()), None));
    };
    let team = team::get(kernel, id)?;
    Ok((team.name().into(), step.map(|step| team::batch::round_of(&team, step.index))))
}
