//! Reading a cycle's report.

use super::{AGENT_ID, target};
use crate::api::error::Result;
use crate::api::field::{Field, Kind};
use crate::api::lookup::pick;
use crate::api::paging::{page, utf16_len};
use crate::features::action::{Access, Action, Call, Outcome, done};
use crate::kernel::agent::Agent;
use crate::kernel::cycle::{self, Cycle};
use crate::kernel::record::{self, Event};
use crate::kernel::{Kernel, notice, specialist};
use crate::wit::agent::{CycleBrief, Report, ReportPart, Specialist};
use crate::wit::types::Role;
use std::rc::Rc;

const CYCLE_ID: Field = Field::new("cycleId", Kind::REFERENCE, "By default the latest cycle");
const PART: Field = Field::new(
    "part",
    Kind::choice(&["report", "all"]),
    "report is the cycle's last message; all is everything it said",
);
const OFFSET: Field = Field::new("offset", Kind::OFFSET, "Where to begin: the last page's nextOffset");
const LIMIT: Field = Field::new("limit", Kind::int(1, 16_000, 16_000), "Page size in characters");

pub const ACTION: Action =
    Action::new("read", "Read a cycle's report, without waiting.", &[AGENT_ID], &[CYCLE_ID, PART, OFFSET, LIMIT], read)
        .access(Access::Read);

fn read(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let agent = target(kernel, call)?;
    let mut cycles = cycle::log(&agent.id).all(&kernel.store)?;
    cycles.extend(agent.running_cycle().cloned().map(Rc::new));
    let briefs = cycles.iter().map(|cycle| CycleBrief { cycle_id: cycle.id.clone(), state: cycle.state() }).collect();
    let cycle = match call.args.maybe_text(&CYCLE_ID) {
        Some(wanted) => Some(pick(CYCLE_ID.name, &format!("cycle of {}", agent.name), wanted, cycles)?),
        None => cycles.pop(),
    };
    let text = match (&cycle, call.args.typed(&PART)?) {
        (None, _) => String::new(),
        (Some(cycle), ReportPart::Report) => cycle.report_text(&kernel.store)?,
        (Some(cycle), ReportPart::All) => everything_said(kernel, &agent, cycle)?,
    };
    let page = page(&text, OFFSET.name, call.args.int(&OFFSET), call.args.int(&LIMIT))?;
    if let Some((cycle, finished_at)) = cycle.as_ref().and_then(|cycle| Some((cycle, cycle.finished_at?)))
        && *call.role() == Role::Coordinator
    {
        notice::acknowledge(kernel, call.session(), finished_at, &notice::cycle_topic(&agent, cycle));
    }
    done(Report {
        agent: Specialist { cycle: cycle.as_deref().map(specialist::cycle_view), ..specialist::view(kernel, &agent)? },
        cycles: briefs,
        report: page.text.into(),
        total_length: page.total_length,
        next_offset: page.next_offset,
        earlier_length: cycle.map_or(Ok(0), |cycle| earlier_length(kernel, &cycle))?,
    })
}

pub fn earlier_length(kernel: &Kernel, cycle: &Cycle) -> Result<u32> {
    Ok(cycle.spoken_length.saturating_sub(utf16_len(&cycle.report_text(&kernel.store)?) as u32))
}

fn everything_said(kernel: &Kernel, agent: &Agent, cycle: &Cycle) -> Result<String> {
    let log = record::log(&agent.id);
    let end = if cycle.ending.is_some() { cycle.records.end } else { log.len(&kernel.store)? };
    let mut messages = vec![];
    for seq in cycle.records.start..end {
        if let Event::Assistant { said, .. } = &log.get(&kernel.store, seq)?.event {
            messages.push(record::spoken(&kernel.store, said)?);
        }
    }
    messages.retain(|text| !text.trim().is_empty());
    Ok(messages.join("\n\n"))
}
