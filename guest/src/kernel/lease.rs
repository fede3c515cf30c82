//! Leases: a run's exclusive hold on its agents. Whether one holds is worked out from the run, so
//! that none can be left behind.

use super::Kernel;
use super::agent::{self, Agent};
use super::run::{self, Run};
use crate::api::error::{Result, refuse};
use crate::wit::team::PauseCause;
use std::rc::Rc;

/// A running run holds all its agents; a paused one only those that still work for it.
pub fn holder(kernel: &Kernel, agent: &Agent) -> Result<Option<Rc<Run>>> {
    let Some(run_id) = &agent.lease else { return Ok(None) };
    let run = run::get(kernel, run_id)?;
    let holds = run.is_running() || run.in_flight.values().any(|issued| issued.agent == agent.id);
    Ok(holds.then_some(run))
}

pub fn ensure_free(kernel: &Kernel, agent: &Agent) -> Result<()> {
    if holder(kernel, agent)?.is_some() {
        refuse!(TeamBusy, "{} is reserved by its team; pause the team and let its turn finish first", agent.name);
    }
    Ok(())
}

pub(super) fn take(kernel: &mut Kernel, agent_id: &str, run_id: &str) -> Result<()> {
    ensure_free(kernel, agent::get(kernel, agent_id)?.as_ref())?;
    agent::update(kernel, agent_id, |agent| agent.lease = Some(run_id.into()))
}

/// Pauses the run that holds an agent which is about to stop.
pub(super) fn give_up(kernel: &mut Kernel, agent_id: &str) -> Result<()> {
    let agent = agent::get(kernel, agent_id)?;
    let Some(run) = holder(kernel, &agent)? else { return Ok(()) };
    run::pause(kernel, &run.id, PauseCause::MemberUnavailable, format!("{} was stopped", agent.name))
}
