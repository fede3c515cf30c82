//! The `session` command: talking to a session's coordinator, a main agent on the common loop.

mod inbox;
mod job;
mod notices;

use super::Routed;
use super::action::{Access, Action, Call, Callers, Command, Outcome, TIMEOUT, done};
use super::toolbox::{self, THINKING, TOOLS_FIELD};
use crate::api::error::{Result, refuse};
use crate::api::field::{Field, Kind};
use crate::api::lookup::short_id;
use crate::api::paging::preview;
use crate::api::view::{Plain, count, table, word};
use crate::kernel::agent::{self, Agent, Config, Input};
use crate::kernel::attachment::Attachment;
use crate::kernel::record::{self, Event, Piece, Source};
use crate::kernel::{Kernel, cycle, gate, specialist};
use crate::wit::agent::Delivery;
pub use inbox::{INBOX, silence_inboxes};
pub use job::{is_attended, judge, review_jobs};
pub use notices::deliver_notices;
use serde_json::json;
use std::rc::Rc;

const TEXT: Field = Field::new("text", Kind::Text { max: 1_000_000 }, "What you want");
const FILES: Field = Field::new("files", Kind::FILES, "Text files or images to attach");
const ONCE: Field = Field::new(
    "once",
    Kind::Flag,
    "A request of its own: it steers nothing, and the specialists that it starts are stopped when it is over",
);
const REQUEST_ID: Field = Field::new("requestId", Kind::REFERENCE, "As `send` returned it");

pub const SESSION: Command = Command {
    name: "session",
    summary: "Talk to a session's coordinator. `ask` and the chat are built on this.",
    tool: None,
    actions: &[
        Action::new(
            "send",
            "Give it a request, or steer the one in hand.",
            &[TEXT],
            &[FILES, ONCE, THINKING, TOOLS_FIELD],
            send,
        )
        .callers(Callers::Human),
        Action::new("wait", "Wait for a request and all the work that it started.", &[REQUEST_ID], &[TIMEOUT], wait)
            .access(Access::Wait),
        Action::new("stop", "Cancel a request and all its work; by default every open one.", &[], &[REQUEST_ID], stop)
            .words(1)
            .callers(Callers::Human),
        Action::new("leave", "From now on, wake it only for work that it started.", &[], &[], leave)
            .callers(Callers::Human),
        Action::new("status", "Show its last exchange, and the chat's requests under way.", &[], &[], status)
            .access(Access::Read)
            .callers(Callers::Human),
        Action::new("list", "List the workspace's sessions.", &[], &[], list)
            .access(Access::Read)
            .callers(Callers::Human),
    ],
};

fn send(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let once = call.args.flag(&ONCE);
    let main = equip(kernel, call)?;
    if let Some(gate) = gate::awaited_by(kernel, &main)?.filter(|_| once) {
        let id = short_id(&gate.approval_id);
        refuse!(
            Conflict,
            "this session's coordinator is waiting for approval {id}; decide that first, or use another session"
        );
    }
    let root = kernel.options.workspace_root.clone();
    let pieces = Attachment::message(kernel, call.args.text(&TEXT), &root, &call.args.texts(&FILES))?;
    let chat_requests = if once { vec![] } else { job::open_in_chat(kernel, call.session())? };
    if let Some(request_id) = super::add_to_held(kernel, &chat_requests, &pieces)? {
        let warning = "A workflow is at work on your last message. The coordinator will get this one when it ends.";
        return queued(&main, &request_id, Delivery::Steer, &[warning.into()]);
    }
    let (delivery, mut authority) = match job::steerable(kernel, &main)?.filter(|_| !once) {
        Some(authority) => (Delivery::Steer, authority),
        None => {
            let authority = call.authority(kernel, 0)?;
            job::open(kernel, &main, authority.clone(), once)?;
            (Delivery::FollowUp, authority)
        }
    };
    authority.read_only |= call.origin.caller.read_only;
    let request_id = authority.mandate.clone();
    let mut input = Input::new(kernel, Source::User, delivery, pieces, authority);
    let routed = match delivery {
        Delivery::Steer => Routed::default(),
        Delivery::FollowUp => {
            let whole = record::render_pieces(&kernel.store, &input.pieces)?;
            super::route_message(kernel, call.origin.caller, &whole, &input.authority, Some(&input))?
        }
    };
    input.pieces.extend(routed.note.map(|note| Piece::text(&mut kernel.store, note)));
    if routed.foreground_run.is_none() {
        agent::enqueue(kernel, &main.id, input)?;
    }
    queued(&main, &request_id, delivery, &routed.warnings)
}

fn queued(main: &Agent, request_id: &str, delivery: Delivery, warnings: &[String]) -> Result<Outcome> {
    let json = json!({
        "requestId": request_id, "agentId": main.id, "delivery": delivery, "scripted": main.config.scripted,
        "warnings": warnings,
    });
    done(Plain {
        json,
        text: warnings.iter().fold(format!("Queued as request {request_id}."), |text, line| text + "\n" + line),
    })
}

/// The session's coordinator, live and configured as this call asks.
fn equip(kernel: &mut Kernel, call: &Call) -> Result<Rc<Agent>> {
    let Some(route) = call.origin.caller.model.clone() else { refuse!(NoModel, "no model is configured") };
    let thinking = call.args.maybe_text(&THINKING);
    let scripted = kernel.host.model_describe(&route, thinking)?.scripted;
    let config = Config {
        thinking: thinking.map(String::from),
        tools: toolbox::restriction(kernel, agent::Kind::Main, &call.args.texts(&TOOLS_FIELD))?,
        ..Config::new(kernel, agent::Kind::Main, route, scripted)
    };
    let Some(main) = agent::main(kernel, call.session())? else {
        return agent::create(kernel, call.session(), Some("coordinator"), config, None);
    };
    if *main.config != config {
        if main.has_work() || job::any_under_way(kernel, &main)? {
            refuse!(
                Conflict,
                "this session's coordinator is at work with another model or other tools; wait, or use another session"
            );
        }
        agent::update(kernel, &main.id, |main| main.config = Rc::new(config))?;
    }
    if !main.is_live() {
        record::verify(kernel, &main)?;
        agent::revive(kernel, &main.id, None)?;
    }
    agent::get(kernel, &main.id)
}

fn wait(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let job = job::find(kernel, call.session(), call.args.text(&REQUEST_ID))?;
    call.wait(kernel.now, job.succeeded(), || job.view(kernel))
}

fn stop(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let mut jobs = match call.args.maybe_text(&REQUEST_ID) {
        Some(id) => vec![job::find(kernel, call.session(), id)?],
        None => job::watched(kernel)?,
    };
    jobs.retain(|job| job.session == call.session() && job.succeeded().is_none());
    jobs.iter().try_for_each(|job| job::cancel(kernel, job))?;
    super::judge_strictly(kernel)?;
    review_jobs(kernel)?;
    done(Plain {
        json: json!({"stopped": jobs.len()}),
        text: format!("Stopped {}.", count(jobs.len() as u64, "request")),
    })
}

fn leave(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    job::end_standing(kernel, call.session())?;
    review_jobs(kernel)?;
    done(Plain { json: json!({"sessionId": call.session()}), text: "Left the session.".into() })
}

fn status(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let main = agent::main(kernel, call.session())?;
    let (message, answer) = main.as_ref().map(|main| last_exchange(kernel, main)).transpose()?.unwrap_or_default();
    let open = job::open_in_chat(kernel, call.session())?;
    done(Plain {
        text: format!(
            "{} under way.\nlast message  {}\nlast answer   {}",
            count(open.len() as u64, "request"),
            preview(&message, 200),
            preview(&answer, 200)
        ),
        json: json!({
            "sessionId": call.session(), "coordinator": main.map(|main| specialist::view(kernel, &main)).transpose()?,
            "openRequestIds": open, "lastMessage": message, "lastAnswer": answer,
        }),
    })
}

/// The person's last message, and the last thing that the coordinator has said in full since.
fn last_exchange(kernel: &Kernel, main: &Agent) -> Result<(String, String)> {
    let (store, log, mut answer) = (&kernel.store, record::log(&main.id), String::new());
    for seq in (0..log.len(store)?).rev() {
        match &log.get(store, seq)?.event {
            Event::Assistant { said, cut: false, .. } if answer.is_empty() => answer = record::spoken(store, said)?,
            Event::Input { source: Source::User, pieces, .. } => {
                return Ok((record::render_pieces(store, pieces)?, answer));
            }
            _ => {}
        }
    }
    Ok((String::new(), answer))
}

fn list(kernel: &mut Kernel, _: &Call) -> Result<Outcome> {
    let (mut sessions, mut rows) = (vec![], vec![]);
    for main in agent::all_mains(kernel)? {
        let latest = cycle::latest(kernel, &main)?;
        let answer = latest.map(|cycle| cycle.report_text(&kernel.store)).transpose()?.unwrap_or_default();
        let view = specialist::view(kernel, &main)?;
        rows.push([
            main.session.clone(),
            if main.has_work() { view.activity.clone() } else { "idle".into() },
            preview(&answer, 60),
        ]);
        sessions.push(json!({"sessionId": main.session, "coordinator": view, "lastAnswer": preview(&answer, 400)}));
    }
    done(Plain {
        json: json!({"sessions": sessions}),
        text: table(["SESSION", "NOW", "LAST ANSWER"], rows, "No sessions."),
    })
}

/// The specialists, live and newer ones first, for a coordinator whose conversation is compacted.
pub fn roster(kernel: &Kernel, session: &str) -> Result<String> {
    let mut agents = agent::specialists(kernel, session)?;
    agents.sort_by_key(|agent| agent.is_live());
    let line = |agent: &Rc<Agent>| {
        let last = cycle::latest(kernel, agent)?.map_or("none".into(), |cycle| word(cycle.state()));
        Ok(format!("- {} ({}): {}; latest cycle: {last}\n", agent.name, agent.id, word(specialist::state(agent))))
    };
    agents.iter().rev().take(100).map(line).collect()
}
