//! When a failed model request is tried again. A provider that throttles one agent rests for all.

use crate::api::error::Result;
use crate::kernel::Kernel;
use crate::kernel::agent::Agent;
use crate::kernel::cycle::{self, Phase};
use crate::kernel::record::{self, Event};
use crate::wit::model::{Failure, FailureKind};
use serde_json::json;
use std::collections::BTreeMap;

const COOLDOWNS_KEY: &str = "cooldowns";
const MAX_BACKOFF_MS: u64 = 60_000;
/// Past this, failing with the provider's message serves a person better than a silent wait.
const MAX_RETRY_AFTER_MS: u64 = 15 * 60_000;
const MAX_OVERFLOWS: u32 = 3;
/// Agents that wait for one provider come back spread over this long.
const STAGGER_MS: u64 = 256;

/// When each provider may be called again.
type Cooldowns = BTreeMap<String, u64>;

/// How many attempts a request gets, and the first pause, which then doubles.
fn policy(kind: FailureKind) -> (u32, u64) {
    match kind {
        FailureKind::RateLimited => (8, 1000),
        FailureKind::Transient => (5, 400),
        FailureKind::Unreachable => (4, 250),
        _ => (1, 0),
    }
}

/// When an agent may call its model, if it is ready from `not_before`.
pub(super) fn due_at(kernel: &Kernel, agent: &Agent, not_before: u64) -> Result<u64> {
    let cooldown = kernel.store.get_or_default::<Cooldowns>(COOLDOWNS_KEY)?.get(&agent.config.route.provider).copied();
    let stagger = agent.id.bytes().fold(0, |sum, byte| (sum * 31 + u64::from(byte)) % STAGGER_MS);
    Ok(cooldown.map_or(0, |until| until + stagger).max(not_before))
}

/// Arranges another attempt, and says whether there will be one.
pub(super) fn schedule(kernel: &mut Kernel, agent: &Agent, failure: &Failure) -> Result<bool> {
    let Some(progress) = agent.work.as_ref().map(|work| &work.progress) else { return Ok(false) };
    let attempt = progress.attempts + 1;
    let overflowed = failure.kind == FailureKind::Overflow;
    let (max_attempts, first_pause_ms) = policy(failure.kind);
    let pause_ms = failure.retry_after_ms.unwrap_or((first_pause_ms << progress.attempts.min(16)).min(MAX_BACKOFF_MS));
    let exhausted = if overflowed { progress.overflows >= MAX_OVERFLOWS } else { attempt >= max_attempts };
    if exhausted || pause_ms > MAX_RETRY_AFTER_MS {
        return Ok(false);
    }
    let not_before = kernel.now + pause_ms;
    if failure.kind == FailureKind::RateLimited || failure.retry_after_ms.is_some() {
        kernel.store.upsert(COOLDOWNS_KEY, |cooldowns: &mut Cooldowns| {
            let until = cooldowns.entry(agent.config.route.provider.clone()).or_default();
            *until = not_before.max(*until);
        })?;
    }
    cycle::update(kernel, &agent.id, |work| {
        work.progress.attempts = attempt;
        work.progress.overflows += u32::from(overflowed);
        work.progress.compacted &= !overflowed;
    })?;
    record::append(kernel, &agent.id, Event::Retry { attempt, error: failure.message.clone() })?;
    wait(kernel, &agent.id, not_before, &failure.message)?;
    Ok(true)
}

/// Holds an agent's next call back, and tells viewers why.
pub(super) fn wait(kernel: &mut Kernel, agent_id: &str, not_before: u64, cause: &str) -> Result<()> {
    kernel.announce(json!({"type": "retry", "agentId": agent_id, "error": cause, "retryAt": not_before}));
    cycle::enter(kernel, agent_id, Phase::Ready { not_before, retry: Some(cause.into()) })
}

/// A new host may have another key or endpoint. If not, the provider will ask again.
pub fn forget_cooldowns(kernel: &mut Kernel) -> Result<()> {
    if !kernel.store.get_or_default::<Cooldowns>(COOLDOWNS_KEY)?.is_empty() {
        kernel.store.delete(COOLDOWNS_KEY.into());
    }
    Ok(())
}
