//! The `inbox` command, for a host whose own main model is the coordinator, as in dsh and pi.
//!
//! Such a host's log and this store share no transaction. A notice therefore stays until the host
//! shows a receipt for it from its saved log, and the host looks there before it delivers one.

use super::notices::compose;
use crate::api::error::{Result, refuse};
use crate::api::field::{Field, Kind};
use crate::api::view::Plain;
use crate::features::action::{Access, Action, Call, Callers, Command, Outcome, done};
use crate::features::toolbox::hosted_role;
use crate::features::{Routed, route_message};
use crate::kernel::agent::{self, Life};
use crate::kernel::cycle::Ending;
use crate::kernel::fact::{Fact, HostedTurn};
use crate::kernel::notice::{self, Notice};
use crate::kernel::{Kernel, mandate, run};
use crate::wit::agent::CycleCause;
use crate::wit::team::PauseCause;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::BTreeMap;

const ALARMS_KEY: &str = "inbox-alarms";
/// The weight of one delivery, about 8,000 tokens. What does not fit comes with the next.
const ROOM: usize = 32_000;

const IDLE: Field = Field::new("idle", Kind::Flag, "It is idle: give notices only if they should wake it");
const TEXT: Field = Field::new("text", Kind::Verbatim { max: 1_000_000 }, "The message");
const RECEIPTS: Field =
    Field::new("receipts", Kind::List { item: &Kind::Line { max: 512 }, min: 1, max: 256 }, "As `fetch` returned them");

pub const INBOX: Command = Command {
    name: "inbox",
    summary: "For hosts: take notices to a coordinator that the host itself runs.",
    tool: None,
    actions: &[
        Action::new("role", "Give its role, with this workspace's additions.", &[], &[], role).access(Access::Read),
        Action::new("fetch", "Give the notices to deliver now, as one message with receipts.", &[], &[IDLE], fetch),
        Action::new("saved", "These notices are in the coordinator's saved log.", &[RECEIPTS], &[], saved),
        Action::new(
            "prompted",
            "A person wrote to it: notices may wake it, and the text goes to any workflow chosen.",
            &[],
            &[TEXT],
            prompted,
        )
        .callers(Callers::Human),
        Action::new("answered", "Its turn ended normally: summaries may be written.", &[], &[], answered)
            .callers(Callers::Human),
        Action::new("aborted", "Its turn was aborted: pause its teams, and let nothing wake it.", &[], &[], aborted)
            .callers(Callers::Human),
        Action::new("closed", "Its session closed: pause its teams and stop its specialists.", &[], &[], closed)
            .callers(Callers::Human),
    ],
};

/// A session with no alarm is never woken.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Alarm {
    Set,
    /// It rings once, and is set again when a notice is consumed.
    Rung,
}

type Alarms = BTreeMap<String, Alarm>;

fn alarm(kernel: &Kernel, session: &str) -> Result<Option<Alarm>> {
    Ok(kernel.store.get_or_default::<Alarms>(ALARMS_KEY)?.get(session).copied())
}

fn set_alarm(kernel: &mut Kernel, session: &str, state: Option<Alarm>) -> Result<()> {
    if alarm(kernel, session)? == state {
        return Ok(());
    }
    kernel.store.upsert(ALARMS_KEY, |alarms: &mut Alarms| match state {
        Some(state) => drop(alarms.insert(session.into(), state)),
        None => drop(alarms.remove(session)),
    })
}

pub fn silence_inboxes(kernel: &mut Kernel) -> Result<()> {
    if kernel.store.get_bytes(ALARMS_KEY)?.is_some() {
        kernel.store.delete(ALARMS_KEY.into());
    }
    Ok(())
}

fn noted(call: &Call) -> Result<Outcome> {
    done(Plain { json: json!({"sessionId": call.session()}), text: "Noted.".into() })
}

fn role(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let text = hosted_role(kernel, call.session())?;
    done(Plain { json: json!({"text": text}), text })
}

fn fetch(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let mut due = notice::waiting(kernel, call.session())?;
    due.reverse();
    if call.args.flag(&IDLE) {
        if alarm(kernel, call.session())? == Some(Alarm::Set) && due.iter().any(|notice| !notice.quiet) {
            set_alarm(kernel, call.session(), Some(Alarm::Rung))?;
        } else {
            due.clear();
        }
    }
    let text = compose(kernel, &mut due, ROOM)?.join("\n\n");
    let receipts: Vec<_> = due.iter().map(|Notice { time, topic, .. }| format!("{time}/{topic}")).collect();
    done(Plain { json: json!({"text": text, "receipts": receipts}), text })
}

fn saved(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    for receipt in call.args.texts(&RECEIPTS) {
        let Some((Ok(time), topic)) = receipt.split_once('/').map(|(time, topic)| (time.parse(), topic)) else {
            refuse!(InvalidInput, "receipts: {receipt:?} is not a receipt that fetch returned");
        };
        notice::acknowledge(kernel, call.session(), time, topic);
    }
    let again = alarm(kernel, call.session())?.and(Some(Alarm::Set));
    set_alarm(kernel, call.session(), again)?;
    noted(call)
}

fn prompted(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    set_alarm(kernel, call.session(), Some(Alarm::Set))?;
    kernel.note(Fact::Hosted { session: call.session().into(), turn: HostedTurn::Prompted });
    let authority = call.authority(kernel, 0)?;
    mandate::note_prompt(kernel, call.session(), authority.clone());
    let Some(text) = call.args.maybe_text(&TEXT) else { return noted(call) };
    let Routed { foreground_run, note, warnings } = route_message(kernel, call.origin.caller, text, &authority, None)?;
    // The host waits for the run, if any, before its coordinator answers, and shows it the note.
    done(Plain {
        json: json!({"sessionId": call.session(), "runId": foreground_run, "note": note, "warnings": warnings}),
        text: "Noted.".into(),
    })
}

fn answered(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    // With nobody there, the host is about to leave.
    if let Some(route) = call.origin.caller.model.clone().filter(|_| !call.origin.caller.unattended) {
        kernel.note(Fact::Hosted { session: call.session().into(), turn: HostedTurn::Answered(route) });
    }
    noted(call)
}

fn aborted(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    halt(kernel, call.session(), "the coordinator's turn was aborted")?;
    noted(call)
}

fn closed(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    const REASON: &str = "the coordinator's session closed";
    halt(kernel, call.session(), REASON)?;
    for agent in agent::live(kernel)?.iter().filter(|agent| agent.session == call.session()) {
        agent::stop(kernel, &agent.id, &Ending::new(CycleCause::Stopped, REASON), Life::Stopped)?;
    }
    noted(call)
}

fn halt(kernel: &mut Kernel, session: &str, reason: &str) -> Result<()> {
    for run in run::open(kernel)?.iter().filter(|run| run.session == session) {
        run::pause(kernel, &run.id, PauseCause::CoordinatorStopped, reason.into())?;
    }
    kernel.note(Fact::Hosted { session: session.into(), turn: HostedTurn::Left });
    set_alarm(kernel, session, None)
}
