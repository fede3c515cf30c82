//! The team commands' results, as JSON and for people.

use super::Team;
use super::batch::{self, Unresolved};
use crate::api::error::Result;
use crate::api::lookup::short_id;
use crate::api::paging::preview;
use crate::api::view::{SCRIPTED, Show, table, word};
use crate::kernel::board::Board;
use crate::kernel::run::Run;
use crate::kernel::{Kernel, agent, specialist};
use crate::wit::team::{Batch, Member, Page, Request, RequestState, TeamStatus};
use serde::Serialize;

#[derive(Serialize)]
pub struct Teams {
    pub teams: Vec<TeamStatus>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stored {
    team_id: String,
    pub seq: u32,
    status: &'static str,
}

impl Stored {
    pub fn new(team: &Team, seq: u32) -> Self {
        Self { team_id: team.id.clone(), seq, status: "stored" }
    }
}

pub fn status(kernel: &Kernel, team: &Team) -> Result<TeamStatus> {
    let mut members = vec![];
    for member in &team.members {
        let agent = agent::get(kernel, &member.agent)?;
        let role = member.role.read(&kernel.store)?.into_owned();
        members.push(Member {
            agent_id: agent.id.clone(),
            role,
            name: agent.name.clone(),
            state: specialist::state(&agent),
        });
    }
    let latest = team.latest_run(kernel)?;
    let unresolved = unresolved(kernel, team, latest.as_deref())?;
    let run = team.batch.as_ref().zip(latest).map(|(batch, run)| batch_view(kernel, batch, &run)).transpose()?;
    Ok(TeamStatus {
        team_id: team.id.clone(),
        name: team.name.clone(),
        closed: team.closed,
        owned: true,
        brief: team.brief.read(&kernel.store)?.into_owned(),
        last_seq: Board::new(&team.id).last_seq(&kernel.store)?,
        active_count: unresolved.iter().filter(|request| request.active).count() as u32,
        members,
        unresolved,
        run,
        scripted: team.scripted,
    })
}

fn batch_view(kernel: &Kernel, batch: &batch::Batch, run: &Run) -> Result<Batch> {
    Ok(Batch {
        run_id: run.id.clone(),
        instruction: batch.instruction.read(&kernel.store)?.into_owned(),
        mode: batch.mode,
        state: run.state(),
        rounds: batch.rounds,
        max_concurrent: run.concurrency,
        deadline_at: run.deadline_at.unwrap_or(u64::MAX),
        scheduled: run.issued(),
        published: run.succeeded(),
        cause: run.pause.as_ref().map(|(cause, _)| *cause),
        reason: run.pause.as_ref().map(|(_, reason)| reason.clone()),
        usage: run.usage,
    })
}

fn unresolved(kernel: &Kernel, team: &Team, latest: Option<&Run>) -> Result<Vec<Request>> {
    let mut requests = vec![];
    for ended in batch::unresolved(&team.id).all(&kernel.store)? {
        let Unresolved { mut request, generation } = Unresolved::clone(&ended);
        if request.state == RequestState::Uncertain && agent::get(kernel, &request.agent_id)?.generation > generation {
            request.state = RequestState::Interrupted;
        }
        requests.push(request);
    }
    let Some(run) = latest else { return Ok(requests) };
    for (step, issued) in &run.in_flight {
        let agent = agent::get(kernel, &issued.agent)?;
        let cycle = agent.running_cycle().filter(|cycle| cycle.request_ids[0] == issued.request_id);
        requests.push(Request {
            request_id: issued.request_id.clone(),
            agent_id: agent.id.clone(),
            run_id: run.id.clone(),
            round: batch::round_of(team, *step),
            active: cycle.is_some(),
            state: if cycle.is_some() { RequestState::Accepted } else { RequestState::Queued },
            cycle_id: cycle.map(|cycle| cycle.id.clone()),
        });
    }
    Ok(requests)
}

impl TeamStatus {
    fn progress(&self) -> String {
        let Some(batch) = &self.run else { return "no batch yet".into() };
        let reason = batch.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        let turns = batch.rounds * self.members.len() as u32;
        format!("{}, {} of {turns} answers published{reason}", word(batch.state), batch.published)
    }

    /// What its latest batch has used.
    pub fn cost(&self) -> Option<String> {
        self.run.as_ref().map(|batch| batch.usage.marked_summary(self.scripted))
    }
}

impl Show for TeamStatus {
    fn show(&self) -> String {
        let closed = if self.closed { "closed; " } else { "" };
        let mut text = format!("{} ({}): {closed}{}", self.name, self.team_id, self.progress());
        text.extend(self.cost().map(|cost| format!("\n{cost}")));
        let row = |member: &Member| {
            let requests = self.unresolved.iter().filter(|request| request.agent_id == member.agent_id);
            let requests: Vec<_> =
                requests.map(|request| format!("round {} {}", request.round, word(request.state))).collect();
            [member.name.clone(), word(member.state), preview(&member.role, 50), requests.join(", ")]
        };
        format!(
            "{text}\n\n{}",
            table(["MEMBER", "STATE", "ROLE", "UNRESOLVED"], self.members.iter().map(row).collect(), "")
        )
    }
}

impl Show for Teams {
    fn show(&self) -> String {
        let row = |team: &TeamStatus| {
            let state = if team.closed { "closed".into() } else { preview(&team.progress(), 70) };
            [short_id(&team.team_id).into(), team.name.clone(), team.members.len().to_string(), state]
        };
        table(["ID", "TEAM", "MEMBERS", "STATE"], self.teams.iter().map(row).collect(), "No teams.")
    }
}

impl Show for Page {
    fn show(&self) -> String {
        let mut blocks = vec![];
        for message in &self.messages {
            let reply = message.reply_to.map(|seq| format!(", in reply to #{seq}")).unwrap_or_default();
            // Indented, so that a body cannot pass for another message's heading.
            let body = message.text.replace('\n', "\n  ");
            blocks.push(format!(
                "#{} {} ({}){reply}\n  {body}",
                message.seq,
                message.author.name,
                word(message.author.kind)
            ));
            blocks.extend(
                message
                    .next_offset
                    .map(|offset| format!("[Cut: read on with --seq {} --offset {offset}]", message.seq)),
            );
        }
        blocks.extend(self.next_after_seq.map(|seq| format!("[More: read on with --after-seq {seq}]")));
        blocks.extend(self.scripted.then(|| SCRIPTED.into()));
        if blocks.is_empty() { "No messages.".into() } else { blocks.join("\n\n") }
    }
}

impl Show for Stored {
    fn show(&self) -> String {
        format!("Stored as message #{}.", self.seq)
    }
}
