//! How an agent and its cycles are shown to callers.

use super::Kernel;
use super::agent::{Agent, Life};
use super::cycle::{self, Cycle, Phase};
use super::runner::PI;
use crate::api::error::Result;
use crate::api::lookup::short_id;
use crate::api::paging::preview;
use crate::api::view::{Show, count, word};
use crate::wit::agent::{self as view, AgentState, Specialist};

pub fn state(agent: &Agent) -> AgentState {
    match &agent.life {
        Life::Stopped if agent.config.kind.takes_errands() => AgentState::Idle,
        Life::Stopped => AgentState::Stopped,
        Life::Broken(_) => AgentState::Error,
        Life::Live if agent.work.is_none() && !agent.inbox.is_empty() && agent.context.digest.is_empty() => {
            AgentState::Starting
        }
        Life::Live if agent.has_work() || !agent.errands.is_empty() => AgentState::Busy,
        Life::Live => AgentState::Idle,
    }
}

fn activity(agent: &Agent) -> String {
    let Some(work) = &agent.work else {
        return match (agent.inbox.is_empty(), agent.errands.is_empty()) {
            (false, _) => "queued".into(),
            (true, false) => "waiting for other bots".into(),
            (true, true) => word(state(agent)),
        };
    };
    let step = work.progress.steps + 1;
    match &work.phase {
        Phase::Ready { retry: Some(cause), .. } => format!("retrying after: {}", preview(cause, 200)),
        Phase::Ready { .. } => "waiting for its turn to call the model".into(),
        Phase::Calling { summarise_before: Some(_), .. } => "compacting its conversation".into(),
        Phase::Calling { .. } if work.progress.attempts > 0 => {
            format!("retrying the model call (step {step}, attempt {})", work.progress.attempts + 1)
        }
        Phase::Calling { .. } => format!("calling the model (step {step})"),
        Phase::Dispatching => "running tools".into(),
        Phase::Acting { tool, .. } => format!("running {tool}"),
        Phase::Asking { gate } => format!("waiting for you to decide approval {}", short_id(gate)),
        Phase::Waiting { tool, .. } => format!("waiting in {tool}"),
        Phase::Starting { .. } => "starting pi".into(),
        Phase::Running if work.calls.is_empty() => "waiting for pi".into(),
        Phase::Running => "running tools in pi".into(),
    }
}

pub fn cycle_view(cycle: &Cycle) -> view::Cycle {
    view::Cycle {
        cycle_id: cycle.id.clone(),
        state: cycle.state(),
        source: cycle.source,
        request_ids: cycle.request_ids.clone(),
        started_at: cycle.started_at,
        finished_at: cycle.finished_at,
        cause: cycle.cause(),
        error: cycle.error().map(String::from),
        usage: cycle.usage,
        counts: cycle.counts.clone(),
    }
}

pub fn view(kernel: &Kernel, agent: &Agent) -> Result<Specialist> {
    let cycle = cycle::latest(kernel, agent)?;
    let error = match &agent.life {
        Life::Broken(error) => Some(error.clone()),
        _ => agent.shortfall.clone().filter(|_| cycle.as_ref().is_some_and(|cycle| cycle.error().is_none())),
    };
    Ok(Specialist {
        agent_id: agent.id.clone(),
        name: agent.name.clone(),
        state: state(agent),
        activity: activity(agent),
        since: cycle.as_ref().and_then(|cycle| cycle.finished_at).unwrap_or(0).max(agent.since.0),
        cwd: agent.config.cwd.clone(),
        created_at: agent.created_at,
        owned: true,
        runner: agent.config.runner.name().into(),
        provider: agent.config.route.provider.clone(),
        model: agent.config.route.model.clone(),
        thinking: agent.config.thinking.clone(),
        scripted: agent.config.scripted,
        usage: agent.usage,
        cycle: cycle.as_deref().map(cycle_view),
        error,
    })
}

impl Specialist {
    pub fn route(&self) -> String {
        let remark = if self.runner == PI {
            " (in pi)"
        } else if self.scripted {
            " (scripted)"
        } else {
            ""
        };
        format!("{}/{}{remark}", self.provider, self.model)
    }
}

impl Show for Specialist {
    fn show(&self) -> String {
        let mut lines =
            vec![format!("{} ({}): {}", self.name, self.agent_id, self.activity), format!("  model  {}", self.route())];
        lines.extend(self.error.iter().map(|error| format!("  error  {error}")));
        if let Some(cycle) = &self.cycle {
            let error = cycle.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
            lines.push(format!("  cycle  {} {}{error}", short_id(&cycle.cycle_id), word(cycle.state)));
            lines.push(format!("  usage  {}", cycle.usage.summary()));
            let view::Counts { tool_calls, tool_failures, files_changed } = &cycle.counts;
            if *tool_calls > 0 {
                let files = count(files_changed.len() as u64, "file");
                lines.push(format!("  tools  {}, {tool_failures} failed, {files} changed", count(*tool_calls, "call")));
            }
        }
        lines.join("\n")
    }
}
