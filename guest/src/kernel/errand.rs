//! Errands: requests to a bot, which may pass parts of one on as further errands.
//!
//! An errand is a run that grows. Its first step is the request. While errands that it has sent are
//! out, its agent holds no slot; their reports then become its next step. It is over when a step ends
//! with nothing out, and whatever is still out when it fails is stopped.

use super::agent::{self, Assignment, Input, Life};
use super::cycle::{Cycle, Ending};
use super::fact::Fact;
use super::mandate::Authority;
use super::record::{self, Piece, Source};
use super::run::{self, Issue, Plan, Run, Step, StepRef, Subject, Verdict};
use super::store::Store;
use super::text::Text;
use super::{Kernel, bot, trace};
use crate::api::error::{Result, refuse};
use crate::api::paging::preview;
use crate::api::view::word;
use crate::wit::agent::{CycleCause, CycleState, Delivery};
use crate::wit::team::PauseCause;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::BTreeMap;
use std::rc::Rc;

const GIST_LENGTH: usize = 200;
const SHORTFALL_LENGTH: usize = 2000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Errand {
    /// That of its first input, and of its run.
    pub id: String,
    pub agent: String,
    /// The errand that it is a part of.
    pub parent: Option<String>,
    /// As it was sent, but for `hop`, which rises with the reports that come in.
    pub authority: Authority,
    /// How the request begins.
    gist: String,
    /// The errands that it has sent, and that have yet to report.
    pub out: Vec<String>,
    /// Those that have come in, and that its agent has yet to see.
    reports: Vec<Piece>,
    /// By their agents, the parts whose latest attempt fell short.
    unfinished: BTreeMap<String, String>,
    /// Its latest cycle, and the last thing that was said in it.
    pub cycle: Option<String>,
    answer: Option<Text>,
    pub ending: Option<Ending>,
    pub is_over: bool,
}

impl Errand {
    pub fn state(&self) -> CycleState {
        self.ending.as_ref().filter(|_| self.is_over).map_or(CycleState::Running, |ending| ending.state)
    }

    pub fn error(&self) -> Option<&str> {
        self.ending.as_ref()?.error.as_deref()
    }

    pub fn answer(&self, store: &Store) -> Result<String> {
        self.answer.as_ref().map_or(Ok(String::new()), |answer| Ok(answer.read(store)?.into_owned()))
    }

    pub fn shortfall_beneath(&self) -> Option<String> {
        let all = Vec::from_iter(self.unfinished.values().map(String::as_str)).join("; ");
        (!all.is_empty()).then(|| preview(&all, SHORTFALL_LENGTH))
    }

    /// False if its input was withdrawn unread, for that is filed as a cycle under the input's own id.
    pub fn has_begun(&self) -> bool {
        self.cycle.as_ref().is_some_and(|cycle| *cycle != self.id)
    }

    /// How many reports its next step will hold.
    pub fn parts(&self) -> usize {
        (self.out.len() + self.reports.len()).max(1)
    }

    fn awaits_more(&self) -> bool {
        !self.out.is_empty() || !self.reports.is_empty()
    }
}

fn key(id: &str) -> String {
    format!("errand/{id}")
}

pub fn get(kernel: &Kernel, id: &str) -> Result<Rc<Errand>> {
    kernel.store.require(&key(id))
}

pub fn find(kernel: &Kernel, id: &str) -> Result<Option<Rc<Errand>>> {
    kernel.store.get(&key(id))
}

fn update<R>(kernel: &mut Kernel, id: &str, change: impl FnOnce(&mut Errand) -> R) -> Result<R> {
    kernel.store.update(&key(id), change)
}

/// Gives `input` to a bot, waking it if need be, as a part of `parent` if there is one.
pub fn send(kernel: &mut Kernel, agent_id: &str, mut input: Input, parent: Option<&str>) -> Result<String> {
    let agent = agent::get(kernel, agent_id)?;
    if agent.config.kind == agent::Kind::Bot {
        bot::get(kernel, agent_id)?.ensure_active()?;
    }
    match &agent.life {
        Life::Live => {}
        Life::Stopped => agent::revive(kernel, agent_id, None)?,
        Life::Broken(error) => refuse!(Conflict, "{}'s stored state is damaged: {error}", agent.name),
    }
    let (id, authority) = (input.request_id.clone(), input.authority.clone());
    let plan = Plan {
        session: agent.session.clone(),
        subject: Subject::Errand(agent_id.into()),
        authority: authority.clone(),
        concurrency: 1,
        deadline_at: None,
        reserved: vec![],
        steps: vec![Step { after: vec![] }],
    };
    run::start_as(kernel, &id, plan)?;
    let errand = Errand {
        id: id.clone(),
        agent: agent_id.into(),
        parent: parent.map(String::from),
        authority,
        gist: preview(&record::render_pieces(&kernel.store, &input.pieces)?, GIST_LENGTH),
        out: vec![],
        reports: vec![],
        unfinished: BTreeMap::new(),
        cycle: None,
        answer: None,
        ending: None,
        is_over: false,
    };
    kernel.store.put(key(&id), errand);
    agent::update(kernel, agent_id, |agent| agent.errands.push(id.clone()))?;
    if let Some(parent) = parent {
        update(kernel, parent, |parent| parent.out.push(id.clone()))?;
    }
    input.delivery = Delivery::FollowUp;
    issue(kernel, StepRef { run: id.clone(), index: 0 }, agent_id, input).map(|()| id)
}

fn issue(kernel: &mut Kernel, step: StepRef, agent: &str, mut input: Input) -> Result<()> {
    input.step = Some(Assignment { step: step.clone(), briefing: vec![], board: None });
    run::issue(kernel, &step, Issue { agent: agent.into(), input, time_limit_ms: None })
}

/// Hands the report of an errand that is over to the one that it was a part of.
pub fn report(kernel: &mut Kernel, parent: &str, part: &Errand, report: Piece) -> Result<()> {
    let shortfall = run::get(kernel, &part.id)?.shortfall.clone().or(part.shortfall_beneath());
    update(kernel, parent, |parent| {
        parent.unfinished.remove(&part.agent);
        parent.unfinished.extend(shortfall.map(|shortfall| (part.agent.clone(), shortfall)));
        parent.out.retain(|id| *id != part.id);
        parent.reports.push(report);
        parent.authority.hop = parent.authority.hop.max(part.authority.hop);
    })?;
    go_on(kernel, parent)
}

/// Issues the next step, once the last has ended and every report is in.
fn go_on(kernel: &mut Kernel, id: &str) -> Result<()> {
    let errand = get(kernel, id)?;
    let Some(step) = run::ready(kernel, id)?.pop().filter(|_| errand.out.is_empty()) else { return Ok(()) };
    let heading = format!(
        "[pbot notice, not from the user] The bots that you wrote to have all ended; each answer is that bot's own \
         claim. Now finish the request that began {}.",
        json!(errand.gist)
    );
    let mut pieces = vec![Piece::text(&mut kernel.store, heading)];
    update(kernel, id, |errand| pieces.append(&mut errand.reports))?;
    let input = Input::new(kernel, Source::Notice, Delivery::FollowUp, pieces, errand.authority.clone());
    issue(kernel, step, &errand.agent, input)
}

/// Stops an errand, and all beneath it. If that is `intended`, it counts as no failure.
pub fn stop(kernel: &mut Kernel, id: &str, reason: &str, intended: bool) -> Result<()> {
    if intended {
        run::intend_to_end(kernel, id)?;
    }
    run::abort(kernel, id, PauseCause::CoordinatorStopped, reason)
}

pub fn judge(kernel: &mut Kernel, fact: &Fact) -> Result<()> {
    match fact {
        Fact::CycleEnded { agent, cycle } if agent.config.kind.takes_errands() => {
            // Steering that came too late for a cycle that failed is a request of its own.
            let late: Vec<_> = agent::update(kernel, &agent.id, |agent| {
                let is_idle = agent.work.is_none();
                agent.inbox.extract_if(.., |input| is_idle && input.step.is_none()).collect()
            })?;
            late.into_iter().try_for_each(|input| send(kernel, &agent.id, input, None).map(drop))?;
            cycle.step.as_ref().map_or(Ok(()), |step| on_step_ended(kernel, step, cycle))
        }
        Fact::RunHalted { run } if matches!(run.subject, Subject::Errand(_)) => on_halt(kernel, &run.id),
        _ => Ok(()),
    }
}

fn on_step_ended(kernel: &mut Kernel, step: &StepRef, cycle: &Cycle) -> Result<()> {
    let completed = cycle.state() == CycleState::Completed;
    let goes_on = update(kernel, &step.run, |errand| {
        let goes_on = completed && errand.awaits_more();
        (errand.cycle, errand.answer) = (Some(cycle.id.clone()), cycle.report.clone());
        errand.ending = cycle.ending.clone().filter(|_| !goes_on);
        goes_on
    })?;
    if goes_on {
        run::extend(kernel, &step.run, Step { after: vec![] })?;
    }
    run::settle(kernel, step, cycle, if completed { Verdict::Succeeded } else { Verdict::Failed })?;
    go_on(kernel, &step.run)
}

fn on_halt(kernel: &mut Kernel, id: &str) -> Result<()> {
    let (run, errand) = (run::get(kernel, id)?, get(kernel, id)?);
    if errand.is_over {
        return Ok(());
    }
    errand.out.iter().try_for_each(|part| stop(kernel, part, "the work that it was a part of has ended", true))?;
    if !run.is_settled() {
        return Ok(());
    }
    let (ending, agent) = (ending_of(&run, &errand), agent::get(kernel, &errand.agent)?);
    let shortfall = ending.error.as_ref().filter(|_| !ending.intended);
    run::conclude(kernel, id, shortfall.map(|error| format!("{}'s part {}: {error}", agent.name, word(ending.state))))?;
    update(kernel, id, |errand| (errand.ending, errand.is_over) = (Some(ending), true))?;
    let is_idle = agent::update(kernel, &agent.id, |agent| {
        agent.errands.retain(|open| open != id);
        agent.errands.is_empty() && !agent.has_work()
    })?;
    if is_idle {
        // Asleep, it costs no tick anything and keeps no host up.
        agent::stop(kernel, &agent.id, &Ending::COMPLETED, Life::Stopped)?;
    }
    let errand = get(kernel, id)?;
    trace::answered(kernel, id, errand.state());
    kernel.note(Fact::ErrandEnded { errand });
    Ok(())
}

fn ending_of(run: &Run, errand: &Errand) -> Ending {
    let own = errand.ending.clone().filter(|ending| ending.cause != Some(CycleCause::Withdrawn) || run.pause.is_none());
    let (cause, reason) = run.pause.clone().unwrap_or((PauseCause::CoordinatorStopped, "it was stopped".into()));
    let cause = if cause == PauseCause::Restart { CycleCause::Restart } else { CycleCause::Stopped };
    let ending = own.unwrap_or_else(|| Ending::new(cause, reason));
    Ending { intended: ending.intended || run.ended_as_intended, ..ending }
}
