//! The `agent` and `chat` commands: managing specialists and talking to them.

pub mod relay;
mod report;
pub mod start;
mod switch;
pub mod view;

use super::action::{Access, Action, Call, Callers, Command, Outcome, TIMEOUT, done};
use crate::api::error::{Result, refuse};
use crate::api::field::{Field, Kind};
use crate::api::view::Plain;
use crate::kernel::agent::{self, Agent, Input, Life};
use crate::kernel::attachment::Attachment;
use crate::kernel::cycle::{self};
use crate::kernel::fact::Fact;
use crate::kernel::mandate::Authority;
use crate::kernel::notice::{self, Notice, NoticeKind};
use crate::kernel::record::{self, Piece, Source};
use crate::kernel::{Kernel, lease, specialist};
use crate::wit::agent::{Accepted, CycleState, Delivery};
use serde_json::json;
use std::rc::Rc;
use view::Specialists;

const AGENT_ID: Field = Field::new("agentId", Kind::REFERENCE, "The specialist's id or name");
const RECENT: u32 = 60;
const ALL: Field = Field::new("all", Kind::Flag, "List every stopped one too");
const NAME: Field = Field::new("name", Kind::NAME, "A short name");
const MESSAGE: Field = Field::new("message", Kind::MESSAGE, "The task, complete in itself");
const TEXT: Field = Field::new("text", Kind::Verbatim { max: 24_000 }, "What to say");
const FILES: Field = Field::new("files", Kind::FILES, "Text files or images to attach");
const DELIVERY: Field = Field::new(
    "delivery",
    Kind::choice(&["steer", "followUp"]),
    "steer joins the current work; followUp waits until it ends",
);

pub const AGENT: Command = Command {
    name: "agent",
    summary: "Manage specialists: long-lived agents, each with its own conversation.",
    tool: Some("pbot_agent"),
    actions: &[
        start::ACTION,
        Action::new("list", "List the live specialists, and the newest stopped ones.", &[], &[ALL], list)
            .access(Access::Read),
        Action::new("status", "Show its state and latest cycle.", &[AGENT_ID], &[], status).access(Access::Read),
        Action::new("send", "Give a live specialist a task.", &[AGENT_ID, MESSAGE], &[DELIVERY], send),
        Action::new("rename", "Rename it.", &[AGENT_ID, NAME], &[], rename),
        switch::ACTION,
        report::ACTION,
        Action::new("stop", "Cancel its work and free its place. Its conversation is kept.", &[AGENT_ID], &[], stop),
        Action::new("resume", "Give a stopped specialist a new task.", &[AGENT_ID, MESSAGE], &[], resume),
        Action::new("wait", "Wait until it has no work left.", &[AGENT_ID], &[TIMEOUT], wait).access(Access::Wait),
    ],
};

pub const CHAT: Command = Command {
    name: "chat",
    summary: "Talk to a specialist yourself. This pauses its team.",
    tool: None,
    actions: &[Action::new("", "", &[AGENT_ID], &[TEXT, DELIVERY, FILES], chat).words(2).callers(Callers::Human)],
};

fn target(kernel: &Kernel, call: &Call) -> Result<Rc<Agent>> {
    agent::find(kernel, call.session(), AGENT_ID.name, call.args.text(&AGENT_ID))
}

fn show(kernel: &Kernel, id: &str) -> Result<Outcome> {
    done(specialist::view(kernel, agent::get(kernel, id)?.as_ref())?)
}

/// Queues delegated work, and says that it is accepted.
fn assign(
    kernel: &mut Kernel,
    id: &str,
    pieces: Vec<Piece>,
    delivery: Delivery,
    authority: Authority,
) -> Result<Outcome> {
    agent::get(kernel, id)?.config.runner.ensure_may(&authority)?;
    let input = Input::new(kernel, Source::Delegated, delivery, pieces, authority);
    let request_id = Some(input.request_id.clone());
    agent::enqueue(kernel, id, input)?;
    done(Accepted { agent: specialist::view(kernel, agent::get(kernel, id)?.as_ref())?, request_id })
}

/// Unless `all` are wanted, the live ones and the newest, so that a list stays short however many have been stopped.
pub fn listed(kernel: &Kernel, session: &str, all: bool) -> Result<Specialists> {
    let (agents, earlier) = if all {
        (agent::specialists(kernel, session)?, 0)
    } else {
        agent::recent_specialists(kernel, session, RECENT)?
    };
    Ok(Specialists {
        agents: agents.iter().map(|agent| specialist::view(kernel, agent)).collect::<Result<_>>()?,
        earlier: earlier.try_into().ok(),
    })
}

fn list(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    done(listed(kernel, call.session(), call.args.flag(&ALL))?)
}

fn status(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    show(kernel, &target(kernel, call)?.id)
}

fn send(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let agent = target(kernel, call)?;
    lease::ensure_free(kernel, &agent)?;
    let pieces = vec![Piece::text(&mut kernel.store, call.args.text(&MESSAGE))];
    let authority = call.authority(kernel, 0)?;
    assign(kernel, &agent.id, pieces, call.args.typed(&DELIVERY)?, authority)
}

fn rename(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let id = &target(kernel, call)?.id;
    agent::update(kernel, id, |agent| agent.name = call.args.text(&NAME).trim().into())?;
    show(kernel, id)
}

fn stop(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let id = &target(kernel, call)?.id;
    agent::stop(kernel, id, &call.stop_ending(), Life::Stopped)?;
    show(kernel, id)
}

fn resume(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let agent = target(kernel, call)?;
    lease::ensure_free(kernel, &agent)?;
    if agent.config.kind == agent::Kind::Worker {
        refuse!(Conflict, "{} was one step of a run; retry the run instead", agent.name);
    }
    if agent.is_live() {
        refuse!(Conflict, "{} is not stopped; use send", agent.name);
    }
    start::ensure_room(kernel, call.session(), 1)?;
    record::verify(kernel, &agent)?;
    let authority = call.authority(kernel, 0)?;
    agent::revive(kernel, &agent.id, Some(&authority))?;
    let pieces = vec![Piece::text(&mut kernel.store, call.args.text(&MESSAGE))];
    assign(kernel, &agent.id, pieces, Delivery::FollowUp, authority)
}

fn wait(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let agent = target(kernel, call)?;
    let completed = || Ok(cycle::latest(kernel, &agent)?.is_none_or(|cycle| cycle.state() == CycleState::Completed));
    let completed: Result<_> = (!agent.has_work()).then(completed).transpose();
    call.wait(kernel.now, completed?.map(|completed| completed && agent.shortfall.is_none()), || {
        specialist::view(kernel, &agent)
    })
}

fn chat(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let agent = target(kernel, call)?;
    let pieces = Attachment::message(kernel, call.args.text(&TEXT), &agent.config.cwd, &call.args.texts(&FILES))?;
    if pieces.is_empty() {
        refuse!(InvalidInput, "chat needs non-blank text, or files");
    }
    let authority = call.authority(kernel, 0)?;
    agent.config.runner.ensure_may(&authority)?;
    let input = Input::new(kernel, Source::User, call.args.typed(&DELIVERY)?, pieces, authority);
    let json = json!({"status": "queued", "messageId": input.request_id});
    agent::enqueue(kernel, &agent.id, input)?;
    done(Plain { json, text: format!("Queued for {}.", agent.name) })
}

/// Tells the coordinator of each specialist's cycle that ends, except team turns.
pub fn judge(kernel: &mut Kernel, fact: &Fact) -> Result<()> {
    let Fact::CycleEnded { agent, cycle } = fact else { return Ok(()) };
    if agent.is_main() || agent.config.kind.takes_errands() || agent.config.runner.is_relayed() || cycle.step.is_some()
    {
        return Ok(());
    }
    let mut facts = json!({
        "name": agent.name, "agentId": agent.id, "cycleId": cycle.id, "state": cycle.state(), "source": cycle.source,
        "counts": cycle.counts,
    });
    if let Some(error) = cycle.error() {
        facts["error"] = error.into();
    }
    let earlier_length = report::earlier_length(kernel, cycle)?;
    if earlier_length > 0 {
        facts["earlierLength"] = earlier_length.into();
    }
    let notice = Notice {
        kind: NoticeKind::Cycle,
        time: kernel.now,
        topic: notice::cycle_topic(agent, cycle),
        mandates: cycle.mandates.clone(),
        facts,
        report: cycle.report.clone(),
        quiet: cycle.ended_as_intended(),
    };
    notice::post(kernel, &agent.session, notice);
    Ok(())
}
