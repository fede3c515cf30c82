//! Batches: a team's rounds as a kernel run, and the judgement of each turn.

use super::{TEAM_ID, Team, get, key, messages, show, target};
use crate::api::error::{Result, refuse};
use crate::api::field::{Field, Kind};
use crate::api::view::word;
use crate::features::action::{Action, Call, Outcome};
use crate::kernel::agent::{self, Agent, Assignment, Input, Life};
use crate::kernel::cycle::{Cycle, Ending};
use crate::kernel::fact::Fact;
use crate::kernel::log::Log;
use crate::kernel::notice::{self, Notice, NoticeKind};
use crate::kernel::record::{Piece, Source};
use crate::kernel::run::{self, Issue, Plan, Run, Step, StepRef, Subject, Verdict};
use crate::kernel::text::Text;
use crate::kernel::{Kernel, lease};
use crate::wit::agent::{CycleCause, CycleState, Delivery};
use crate::wit::team::{Mode, PauseCause, Request, RequestState};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// What each turn adds to the default budget, so that a large batch is not cut short by it.
const CALLS_PER_TURN: u32 = 20;

pub const MODES: &[&str] = &["roundRobin", "parallel"];
pub const MODE_HELP: &str = "roundRobin takes members in order; parallel runs each round's members together";
pub const INSTRUCTION: Field = Field::new("instruction", Kind::MESSAGE, "What each member is asked in every round");
const MODE: Field = Field::new("mode", Kind::Choice { values: MODES, default: None }, MODE_HELP);
pub const ROUNDS: Field = Field::new("rounds", Kind::int(1, 10, 2), "How many times each member speaks");
pub const MAX_CONCURRENT: Field = Field::new(
    "maxConcurrent",
    Kind::Int { min: 1, max: 50, default: None },
    "Members at work at once in parallel mode; by default 2",
);
pub const DEADLINE: Field =
    Field::new("timeoutSeconds", Kind::int(1, 86_400, 900), "For run, the whole batch's deadline; for wait, how long");

pub const RUN: Action = Action::new(
    "run",
    "Start a batch of rounds, and return at once. Members must be idle.",
    &[TEAM_ID, INSTRUCTION, MODE],
    &[ROUNDS, MAX_CONCURRENT, DEADLINE],
    run,
)
.words(2);

#[derive(Clone, Serialize, Deserialize)]
pub struct Batch {
    pub run: String,
    pub instruction: Text,
    pub mode: Mode,
    pub rounds: u32,
    /// The members were started for this batch alone, and nobody awaits a notice of it.
    pub one_off: bool,
}

/// A turn that ended without being published.
#[derive(Clone, Serialize, Deserialize)]
pub struct Unresolved {
    pub request: Request,
    /// The member's generation then.
    pub generation: u32,
}

pub fn unresolved(team_id: &str) -> Log<Unresolved> {
    Log::new("unresolved", team_id)
}

/// Steps are numbered round by round, in member order. Rounds count from 1.
pub fn round_of(team: &Team, step: u32) -> u32 {
    step / team.members.len() as u32 + 1
}

fn run(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let team = target(kernel, call)?;
    start(kernel, call, &team, call.args.typed(&MODE)?, false)?;
    show(kernel, &team.id)
}

/// Starts a batch with the call's instruction, rounds, concurrency and deadline.
pub fn start(kernel: &mut Kernel, call: &Call, team: &Team, mode: Mode, one_off: bool) -> Result<()> {
    team.ensure_open()?;
    let (args, size) = (&call.args, team.members.len() as u32);
    let concurrency = match (mode, args.maybe_int(&MAX_CONCURRENT)) {
        (Mode::RoundRobin, None | Some(1)) => 1,
        (Mode::RoundRobin, Some(_)) => {
            refuse!(InvalidInput, "maxConcurrent must be 1 for roundRobin; use parallel for more")
        }
        (Mode::Parallel, Some(wanted)) if wanted > size => {
            refuse!(InvalidInput, "maxConcurrent must be from 1 to {size}, the number of members; got {wanted}")
        }
        (Mode::Parallel, wanted) => wanted.unwrap_or(size.min(2)),
    };
    if team.latest_run(kernel)?.is_some_and(|run| run.is_running()) {
        refuse!(TeamBusy, "{} is already running a batch; wait for it or pause it", team.name);
    }
    team.members.iter().try_for_each(|member| ensure_ready(agent::get(kernel, &member.agent)?.as_ref()))?;
    let rounds = args.int(&ROUNDS);
    let step = |index: u32| {
        let round_start = index / size * size;
        let after = if mode == Mode::RoundRobin {
            index.saturating_sub(1)..index
        } else {
            round_start.saturating_sub(size)..round_start
        };
        Step { after: vec![after] }
    };
    let plan = Plan {
        session: team.session.clone(),
        subject: Subject::Team(team.id.clone()),
        authority: call.authority(kernel, rounds * size * CALLS_PER_TURN)?,
        concurrency,
        deadline_at: Some(kernel.now + u64::from(args.int(&DEADLINE)) * 1000),
        reserved: team.members.iter().map(|member| member.agent.clone()).collect(),
        steps: (0..rounds * size).map(step).collect(),
    };
    let run = run::start(kernel, plan)?;
    let batch =
        Batch { run, instruction: Text::new(&mut kernel.store, args.text(&INSTRUCTION)), mode, rounds, one_off };
    kernel.store.update(&key(&team.id), |team: &mut Team| team.batch = Some(batch))?;
    schedule(kernel, get(kernel, &team.id)?.as_ref())
}

fn ensure_ready(agent: &Agent) -> Result<()> {
    let obstacle = if !agent.is_live() {
        "is stopped; resume it first"
    } else if agent.has_work() {
        "has work running or queued; wait for it first"
    } else if !agent.config.allows(messages::TOOL) {
        "was started without the pbot_team_message tool"
    } else {
        return Ok(());
    };
    refuse!(TeamNotReady, "the member {} {obstacle}", agent.name)
}

fn schedule(kernel: &mut Kernel, team: &Team) -> Result<()> {
    let Some(batch) = &team.batch else { return Ok(()) };
    let authority = run::get(kernel, &batch.run)?.authority.clone();
    for step in run::ready(kernel, &batch.run)? {
        let member = &team.members[step.index as usize % team.members.len()];
        let agent = agent::get(kernel, &member.agent)?;
        if !agent.is_live() || agent.has_work() {
            let reason = format!("{} was not free when its turn came", agent.name);
            return run::pause(kernel, &batch.run, PauseCause::MemberUnavailable, reason);
        }
        let round = round_of(team, step.index);
        let heading = format!(
            "Team task, round {round} of {} (teamId {}, runId {}). Your final answer is published to the team. Instruction:",
            batch.rounds, team.id, batch.run
        );
        let task = vec![Piece::Text(Text::Inline(heading)), Piece::Text(batch.instruction.clone())];
        let identity = Text::Inline(format!("You are {} ({}). Your role:", member.name, member.agent));
        let briefing = [team.briefing.clone(), identity, member.role.clone()].map(Piece::Text).into();
        kernel.announce(json!({"type": "turn", "teamId": team.id, "agentId": member.agent, "round": round}));
        let assignment = Some(Assignment { step: step.clone(), briefing, board: Some(team.id.clone()) });
        let input = Input {
            step: assignment,
            ..Input::new(kernel, Source::Delegated, Delivery::FollowUp, task, authority.clone())
        };
        run::issue(kernel, &step, Issue { agent: member.agent.clone(), input, time_limit_ms: None })?;
    }
    Ok(())
}

pub fn judge(kernel: &mut Kernel, fact: &Fact) -> Result<()> {
    match fact {
        Fact::CycleEnded { agent, cycle } => {
            cycle.step.as_ref().map_or(Ok(()), |step| judge_turn(kernel, agent, cycle, step))
        }
        Fact::HumanInput { agent } => match lease::holder(kernel, agent)? {
            Some(run) => {
                run::pause(kernel, &run.id, PauseCause::HumanInput, format!("the user chatted with {}", agent.name))
            }
            None => Ok(()),
        },
        Fact::RunHalted { run } => on_halt(kernel, run),
        _ => Ok(()),
    }
}

/// Publishes a clean answer; anything else stays unresolved and pauses the batch.
fn judge_turn(kernel: &mut Kernel, agent: &Agent, cycle: &Cycle, step: &StepRef) -> Result<()> {
    let Subject::Team(team_id) = &run::get(kernel, &step.run)?.subject else { return Ok(()) };
    let team = get(kernel, team_id)?;
    let state = match (cycle.state(), &cycle.report) {
        _ if !cycle.is_unmixed() => RequestState::Mixed,
        (CycleState::Completed, Some(answer)) => {
            messages::publish(kernel, &team, agent, cycle, answer.clone())?;
            run::settle(kernel, step, cycle, Verdict::Succeeded)?;
            return schedule(kernel, &team);
        }
        (CycleState::Cancelled, _) => RequestState::Cancelled,
        (CycleState::Interrupted, _) => RequestState::Uncertain,
        _ => RequestState::Failed,
    };
    let request = Request {
        request_id: cycle.request_ids[0].clone(),
        agent_id: agent.id.clone(),
        run_id: step.run.clone(),
        round: round_of(&team, step.index),
        active: false,
        state,
        cycle_id: Some(cycle.id.clone()),
    };
    unresolved(&team.id).append(&mut kernel.store, Unresolved { request, generation: agent.generation })?;
    let error = cycle.error().map(|error| format!(": {error}")).unwrap_or_default();
    run::settle(
        kernel,
        step,
        cycle,
        Verdict::Pause(PauseCause::MemberFailed, format!("{}'s turn {}{error}", agent.name, word(state))),
    )
}

fn on_halt(kernel: &mut Kernel, run: &Run) -> Result<()> {
    let Subject::Team(team_id) = &run.subject else { return Ok(()) };
    let team = get(kernel, team_id)?;
    let mut active_count = 0;
    for issued in run.in_flight.values() {
        active_count += u32::from(agent::get(kernel, &issued.agent)?.work.is_some());
    }
    if active_count == 0 && !run.is_settled() {
        // Its last turns have just ended, and are about to be judged.
        return Ok(());
    }
    let mut facts = json!({
        "type": "batch", "name": team.name, "teamId": team.id, "runId": run.id, "state": run.state(),
        "activeCount": active_count, "published": run.succeeded(),
    });
    if let Some((cause, reason)) = &run.pause {
        (facts["cause"], facts["reason"]) = (json!(cause), json!(reason));
    }
    kernel.announce(facts.clone());
    if team.batch.as_ref().is_some_and(|batch| batch.one_off) {
        return if run.is_settled() { release_members(kernel, &team) } else { Ok(()) };
    }
    let notice = Notice {
        kind: NoticeKind::Batch,
        time: kernel.now,
        topic: format!("{}:{}", run.id, if run.is_settled() { "settled" } else { "draining" }),
        mandates: vec![run.authority.mandate.clone()],
        facts,
        report: None,
        quiet: false,
    };
    notice::post(kernel, &team.session, notice);
    Ok(())
}

/// Stops the members, except any that a person has given other work.
fn release_members(kernel: &mut Kernel, team: &Team) -> Result<()> {
    for member in &team.members {
        if !agent::get(kernel, &member.agent)?.has_work() {
            agent::stop(
                kernel,
                &member.agent,
                &Ending::new(CycleCause::Stopped, "its discussion ended"),
                Life::Stopped,
            )?;
        }
    }
    Ok(())
}
