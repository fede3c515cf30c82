//! Putting notices into a coordinator's context.

use super::job;
use crate::api::error::Result;
use crate::api::paging::{head, utf16_len};
use crate::kernel::Kernel;
use crate::kernel::agent::Agent;
use crate::kernel::notice::{self, Notice, NoticeKind};
use crate::kernel::record;
use crate::kernel::tokens::{head_by_weight, weight};

const ITEMS_PER_NOTICE: usize = 8;
const REPORT_LENGTH: usize = 2000;

/// Records the notices that fit in `room`. Those of another `ask` are left for its own cycle.
pub fn deliver_notices(kernel: &mut Kernel, main: &Agent, room: usize) -> Result<()> {
    let Some(cycle) = main.running_cycle() else { return Ok(()) };
    let jobs = job::watched(kernel)?;
    let is_own = |job: &job::Job| cycle.mandates.iter().any(|id| id == job.id());
    // A chat is one conversation, whichever of its messages started the work.
    let is_chat = jobs.iter().any(|job| is_own(job) && !job.once);
    let (mut due, mut unclaimed) = (vec![], vec![]);
    for notice in notice::waiting(kernel, &main.session)? {
        let mut claimants = jobs.iter().filter(|job| job.claims(&notice, &jobs)).peekable();
        if claimants.peek().is_none() {
            unclaimed.push(notice);
        } else if claimants.any(|job| is_own(job) || is_chat && !job.once) {
            due.push(notice);
        }
    }
    // The oldest of its own come first. A backlog of other work trickles in, newest first.
    due.reverse();
    due.extend(unclaimed.into_iter().take(ITEMS_PER_NOTICE));
    let texts = compose(kernel, &mut due, room)?;
    due.iter().for_each(|notice| notice::acknowledge(kernel, &main.session, notice.time, &notice.topic));
    texts.into_iter().try_for_each(|text| record::append_notice(kernel, &main.id, text))
}

/// Cuts `due` to the notices that fit in `room`, and gives the messages that tell of them.
pub fn compose(kernel: &Kernel, due: &mut Vec<Notice>, room: usize) -> Result<Vec<String>> {
    let (mut items, mut used, mut texts) = (vec![], 0, vec![]);
    for notice in due.iter() {
        let line = render(kernel, notice, room)?;
        used += weight(&line);
        if used > room && !items.is_empty() {
            break;
        }
        items.push((notice.kind, notice.time, line));
    }
    due.truncate(items.len());
    items.sort();
    for batch in items.chunk_by(|a, b| a.0 == b.0).flat_map(|of_kind| of_kind.chunks(ITEMS_PER_NOTICE)) {
        let heading = match batch[0].0 {
            NoticeKind::Workflow => {
                "[pbot notice, not from the user] Workflow runs ended. Each handoff is its member's own claim."
            }
            NoticeKind::Batch => {
                "[pbot notice, not from the user] Team batches ended or paused. Read their answers with pbot_team."
            }
            NoticeKind::Bot => "[pbot notice, not from the user] From your bots. Each report is that bot's own claim.",
            NoticeKind::Cycle => {
                "[pbot notice, not from the user] Specialists' cycles ended. Each report is that specialist's own claim."
            }
        };
        texts.push(batch.iter().fold(heading.to_owned(), |text, (_, _, line)| text + "\n" + line));
    }
    Ok(texts)
}

/// One line of JSON, in which a report is a string that cannot pass for anything else.
fn render(kernel: &Kernel, notice: &Notice, room: usize) -> Result<String> {
    let mut facts = notice.facts.clone();
    if let Some(report) = &notice.report {
        let report = report.read(&kernel.store)?;
        // A bot's answer is to be combined with others, so it comes whole if it can.
        let is_answer = notice.kind == NoticeKind::Bot;
        let shown = if is_answer { head_by_weight(&report, room / 2) } else { head(&report, REPORT_LENGTH) };
        facts["report"] = shown.into();
        facts["truncated"] = (shown.len() < report.len()).into();
        if shown.len() < report.len() {
            facts["nextOffset"] = utf16_len(shown).into();
        }
    }
    Ok(facts.to_string())
}
