//! The timeline: who worked and who waited, from the kernel's trace.

mod export;
mod figures;
mod replay;
mod terminal;

use super::action::{Access, Action, Call, Callers, Command, Outcome, done};
use crate::api::dates::{self, TO};
use crate::api::error::{Result, refuse};
use crate::api::field::{Field, Kind};
use crate::api::view::Plain;
use crate::kernel::fact::Fact;
use crate::kernel::{Kernel, trace};
use figures::Timeline;
use serde_json::json;

const DEFAULT_WINDOW_MS: u32 = 15 * 60 * 1000;
const WINDOW_MS: Field = Field::new(
    "windowMs",
    Kind::Int { min: 30_000, max: trace::MAX_AGE_MS as u32, default: None },
    "How far back to look; by default 15 minutes, or for export all that is kept",
);
const MINUTES: Field = Field::new("minutes", Kind::Int { min: 1, max: 1440, default: None }, "The same, in minutes");
const WINDOW: &[Field] = &[WINDOW_MS, MINUTES, TO];

const fn reading(name: &'static str, summary: &'static str, run: fn(&mut Kernel, &Call) -> Result<Outcome>) -> Action {
    Action::new(name, summary, &[], WINDOW, run).access(Access::Read).callers(Callers::Human)
}

pub const TIMELINE: Command = Command {
    name: "timeline",
    summary: "Where time goes: who worked, and who waited on whom. It holds ids, names and times, and no text.",
    tool: None,
    actions: &[
        reading("show", "Draw this session's lanes, waits and utilisation.", show),
        Action::new("on", "Record from now on, in every session.", &[], &[], on).callers(Callers::Human),
        Action::new("off", "Stop recording, and delete what was recorded.", &[], &[], off).callers(Callers::Human),
        reading("export", "Print it as a trace that Perfetto opens.", export),
    ],
};

fn switched(kernel: &mut Kernel, text: &str) -> Result<Outcome> {
    kernel.announce(json!({"type": "timeline"}));
    done(Plain { json: json!({"on": trace::is_on(kernel)}), text: text.into() })
}

fn on(kernel: &mut Kernel, _: &Call) -> Result<Outcome> {
    trace::turn_on(kernel);
    switched(kernel, "The timeline is recording. `pbot timeline` shows it.")
}

fn off(kernel: &mut Kernel, _: &Call) -> Result<Outcome> {
    trace::turn_off(kernel)?;
    switched(kernel, "The timeline is off, and what it had recorded is deleted.")
}

fn query(kernel: &Kernel, call: &Call, default_ms: u32) -> Result<Timeline> {
    let length = match (call.args.maybe_int(&WINDOW_MS), call.args.maybe_int(&MINUTES)) {
        (Some(_), Some(_)) => refuse!(InvalidInput, "give windowMs or minutes, not both"),
        (milliseconds, minutes) => milliseconds.or(minutes.map(|minutes| minutes * 60_000)).unwrap_or(default_ms),
    };
    let to = (*dates::bounds(&call.args, kernel.now)?.end()).clamp(0, kernel.now as i64) as u64;
    let events = replay::replay(kernel, call.session())?;
    let since = trace::get(&kernel.store)?.map(|trace| trace.since);
    Ok(Timeline::new(events, since, to.saturating_sub(length.into()), to))
}

fn show(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    done(query(kernel, call, DEFAULT_WINDOW_MS)?)
}

fn export(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    if !trace::is_on(kernel) {
        refuse!(Conflict, "the timeline is off, so there is nothing to export; `pbot timeline on` turns it on");
    }
    let json = export::trace_events(&query(kernel, call, trace::MAX_AGE_MS as u32)?);
    done(Plain { text: json.to_string(), json })
}

/// A request is answered when its cycle ends, unless it began an errand, which may take several.
pub fn judge(kernel: &mut Kernel, fact: &Fact) -> Result<()> {
    if let Fact::CycleEnded { agent, cycle } = fact {
        let own = cycle.request_ids.iter().skip(agent.config.kind.takes_errands().into());
        own.for_each(|request| trace::answered(kernel, request, cycle.state()));
    }
    Ok(())
}
