//! The agent loop. Each call advances one agent until it must wait for something.

mod compaction;
mod conversation;
pub mod pi;
mod repetition;
mod reply;
mod retry;
mod step;
pub mod tool;

use crate::api::error::Result;
use crate::api::error::{Error, ErrorCode};
use crate::kernel::Kernel;
use crate::kernel::agent::{self, Agent};
use crate::kernel::cycle::{self, Ending, Phase};
use crate::kernel::effect;
use crate::wit::agent::CycleCause;
use crate::wit::model::ToolSpec;
pub use conversation::Conversations;
pub use reply::on_model_ended;
pub use retry::forget_cooldowns;
use std::rc::Rc;
use tool::{ToolStep, ToolUse};

const DEFAULT_MAX_CONCURRENT_CALLS: u32 = 64;

/// What goes before an agent's conversation in every request.
pub struct Prelude {
    pub system: String,
    pub tools: Vec<ToolSpec>,
    /// Of both.
    pub digest: String,
}

/// What the features supply to the loop.
pub trait Equipment {
    /// Asked once a cycle. It must not change unless the user's files or settings have.
    fn prelude(&self, kernel: &Kernel, agent: &Agent) -> Result<Rc<Prelude>>;
    /// Adds to the agent's records what it should see before its next model call, within `room`.
    fn before_step(&self, kernel: &mut Kernel, agent: &Agent, room: usize) -> Result<()>;
    /// What the agent must still know after compaction, from stored state.
    fn standing_facts(&self, kernel: &Kernel, agent: &Agent) -> Result<Option<String>>;
    /// An error goes back to the model as a failed result, and leaves no other trace.
    fn run_tool(&self, kernel: &mut Kernel, tool_use: ToolUse) -> Result<ToolStep>;
    /// The host has made the changes of the agent's last `ToolStep::Change`.
    fn on_files_changed(&self, kernel: &mut Kernel, agent: &Agent) -> Result<()>;
}

pub struct Turn<'a> {
    pub kernel: &'a mut Kernel,
    pub equipment: &'a dyn Equipment,
    pub conversations: &'a mut Conversations,
    pub heard: &'a mut pi::Heard,
}

/// Whether `advance` could do anything for this agent.
pub fn may_advance(agent: &Agent) -> bool {
    match agent.phase() {
        None => !agent.inbox.is_empty(),
        Some(phase) => {
            !matches!(phase, Phase::Calling { .. } | Phase::Acting { .. } | Phase::Starting { .. } | Phase::Running)
        }
    }
}

/// Takes the agent's next step, and says whether it had one to take.
pub fn advance(turn: &mut Turn, agent_id: &str) -> Result<bool> {
    let agent = agent::get(turn.kernel, agent_id)?;
    let is_pi = agent.config.runner.is_pi();
    if is_pi && pi::turn_away(turn.kernel, &agent)? {
        return Ok(true);
    }
    match agent.phase() {
        None if agent.inbox.is_empty() || !slot_is_free(turn.kernel)? => Ok(false),
        None => {
            let input = agent::update(turn.kernel, agent_id, |agent| agent.inbox.remove(0))?;
            cycle::begin(turn.kernel, agent_id, input).map(|()| true)
        }
        Some(Phase::Ready { .. }) if is_pi => Ok(slot_is_free(turn.kernel)? && pi::call_model(turn, &agent)?),
        Some(Phase::Ready { not_before, retry }) => {
            let due = retry::due_at(turn.kernel, &agent, *not_before)?;
            if due > turn.kernel.now {
                turn.kernel.wake_by(due);
                if retry.is_none() {
                    retry::wait(turn.kernel, agent_id, due, "the provider has asked for a pause")?;
                }
                return Ok(false);
            }
            Ok(slot_is_free(turn.kernel)? && step::call_model(turn, &agent)?)
        }
        Some(Phase::Dispatching) => tool::begin_next(turn, &agent).map(|()| true),
        Some(Phase::Asking { gate }) => tool::after_gate(turn, &agent, gate),
        Some(Phase::Waiting { continuation, .. }) => tool::keep_waiting(turn, &agent, continuation),
        Some(Phase::Calling { .. } | Phase::Acting { .. } | Phase::Starting { .. } | Phase::Running) => Ok(false),
    }
}

/// Only a model call in flight holds a slot.
fn slot_is_free(kernel: &Kernel) -> Result<bool> {
    let slots = kernel.options.limits.max_concurrent_calls.unwrap_or(DEFAULT_MAX_CONCURRENT_CALLS).max(1);
    Ok(effect::count_model_calls(kernel)? < slots as usize)
}

fn fail(kernel: &mut Kernel, agent_id: &str, cause: CycleCause, error: impl Into<String>) -> Result<()> {
    cycle::end(kernel, agent_id, &Ending::new(cause, error))
}

/// Fails a cycle whose context cannot be assembled. Trouble with the store is passed on instead.
fn fail_to_read(kernel: &mut Kernel, agent_id: &str, error: Error) -> Result<()> {
    match error.code {
        ErrorCode::StorageFailed | ErrorCode::StoreDamaged => Err(error),
        _ => fail(kernel, agent_id, CycleCause::Unreadable, error.message),
    }
}
