//! Teams: fixed groups of specialists that work in rounds and share a board of public messages.

pub mod batch;
mod messages;
pub mod view;

use super::action::{Access, Action, Call, Command, Outcome, TIMEOUT, done};
use crate::api::error::{Result, refuse};
use crate::api::field::{Field, Kind};
use crate::api::lookup::{Named, pick};
use crate::api::view::{to_json, word};
use crate::kernel::Kernel;
use crate::kernel::agent::{self, Agent};
use crate::kernel::log::Log;
use crate::kernel::run::{self, Run};
use crate::kernel::text::Text;
use crate::wit::team::{BatchState, PauseCause, Seat};
use crate::wit::types::Role;
pub use batch::judge;
pub use messages::{POST, TEAM_MESSAGE, TOOL};
use serde::{Deserialize, Serialize};
use std::rc::Rc;
use view::Teams;

pub const TEAM_ID: Field = Field::new("teamId", Kind::REFERENCE, "The team's id or name");
pub const ROLE: Field = Field::new("role", Kind::Text { max: 4000 }, "What this member is responsible for");
const NAME: Field = Field::new("name", Kind::NAME, "A short name");
const BRIEF: Field = Field::new("brief", Kind::MESSAGE, "The shared goal and background");
const SEAT: Kind = Kind::Object(&[Field::new("agentId", Kind::REFERENCE, "A specialist's id or name"), ROLE]);
const MEMBERS: Field = Field::new("members", Kind::List { item: &SEAT, min: 1, max: 50 }, "In speaking order");

pub const TEAM: Command = Command {
    name: "team",
    summary: "Manage teams: specialists that work in rounds and see one another's answers.",
    tool: Some("pbot_team"),
    actions: &[
        Action::new("create", "Form a team of existing specialists.", &[NAME, BRIEF, MEMBERS], &[], create).words(2),
        Action::new("list", "List the teams, closed ones too.", &[], &[], list).access(Access::Read),
        Action::new("status", "Show its latest batch and unresolved turns.", &[TEAM_ID], &[], status)
            .access(Access::Read),
        messages::READ,
        messages::LATEST,
        batch::RUN,
        Action::new("pause", "Start no more turns; those under way finish.", &[TEAM_ID], &[], pause),
        Action::new("close", "Close a team that has no work. Members and messages stay.", &[TEAM_ID], &[], close),
        Action::new("wait", "Wait until its batch is over.", &[TEAM_ID], &[TIMEOUT], wait).access(Access::Wait),
    ],
};

#[derive(Clone, Serialize, Deserialize)]
pub struct Team {
    pub id: String,
    session: String,
    name: String,
    brief: Text,
    members: Vec<Member>,
    /// The brief and the roster as members read them. Fixed, so that a rename changes no request.
    briefing: Text,
    scripted: bool,
    closed: bool,
    batch: Option<batch::Batch>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Member {
    agent: String,
    /// When the team was formed.
    name: String,
    role: Text,
}

impl Named for Team {
    fn id(&self) -> &str {
        &self.id
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn is_current(&self) -> bool {
        !self.closed
    }
}

impl Team {
    pub fn latest_run(&self, kernel: &Kernel) -> Result<Option<Rc<Run>>> {
        self.batch.as_ref().map(|batch| run::get(kernel, &batch.run)).transpose()
    }

    /// `None` until its batch is over.
    pub fn succeeded(&self, kernel: &Kernel) -> Result<Option<bool>> {
        let Some(run) = self.latest_run(kernel)? else { return Ok(Some(true)) };
        Ok(run.is_settled().then(|| run.state() == BatchState::Finished))
    }

    fn ensure_open(&self) -> Result<()> {
        if self.closed {
            refuse!(Conflict, "the team {} is closed; create another", self.name);
        }
        Ok(())
    }
}

fn key(id: &str) -> String {
    format!("team/{id}")
}

/// Holds the id of the open team that an agent is in.
fn seat_key(agent_id: &str) -> String {
    format!("seat/{agent_id}")
}

fn index(session: &str) -> Log<String> {
    Log::new("teams", session)
}

pub fn get(kernel: &Kernel, id: &str) -> Result<Rc<Team>> {
    kernel.store.require(&key(id))
}

fn teams(kernel: &Kernel, session: &str) -> Result<Vec<Rc<Team>>> {
    index(session).all(&kernel.store)?.iter().map(|id| get(kernel, id)).collect()
}

/// The team that a call names. A specialist can name only its own.
pub fn target(kernel: &Kernel, call: &Call) -> Result<Rc<Team>> {
    let wanted = call.args.text(&TEAM_ID);
    let is_visible = |team: &Rc<Team>| {
        let Role::Member(caller) = call.role() else { return team.session == call.session() };
        team.session == call.session() && team.members.iter().any(|member| member.agent == *caller)
    };
    match kernel.store.get(&key(wanted))?.filter(is_visible) {
        Some(team) => Ok(team),
        None => {
            pick(TEAM_ID.name, "team", wanted, teams(kernel, call.session())?.into_iter().filter(is_visible).collect())
        }
    }
}

pub fn show(kernel: &Kernel, id: &str) -> Result<Outcome> {
    done(view::status(kernel, get(kernel, id)?.as_ref())?)
}

pub fn all(kernel: &Kernel, session: &str) -> Result<Teams> {
    Ok(Teams { teams: teams(kernel, session)?.iter().map(|team| view::status(kernel, team)).collect::<Result<_>>()? })
}

/// The teams of live specialists, and then the newest, with how many others there are.
pub fn recent(kernel: &Kernel, session: &str) -> Result<(Teams, u32)> {
    const RECENT: u32 = 3;
    let mut ids = index(session).last_few(&kernel.store, RECENT)?;
    for agent in agent::live(kernel)?.iter().filter(|agent| agent.session == session) {
        if let Some(id) = kernel.store.get(&seat_key(&agent.id))?.filter(|id| !ids.contains(id)) {
            ids.insert(0, id);
        }
    }
    let teams = ids.iter().map(|id| view::status(kernel, get(kernel, id)?.as_ref())).collect::<Result<_>>()?;
    Ok((Teams { teams }, index(session).len(&kernel.store)?.saturating_sub(ids.len() as u32)))
}

/// The open teams, one line each, for a coordinator whose conversation is compacted.
pub fn roster(kernel: &Kernel, session: &str) -> Result<String> {
    let line = |team: &Rc<Team>| {
        let members: Vec<_> = team.members.iter().map(|member| member.name.as_str()).collect();
        let batch = team.latest_run(kernel)?.map_or("none".into(), |run| word(run.state()));
        Ok(format!("- team {} ({}): {}; latest batch: {batch}\n", team.name, team.id, members.join(", ")))
    };
    teams(kernel, session)?.iter().rev().filter(|team| !team.closed).map(line).collect()
}

fn create(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let seats: Vec<Seat> = call.args.typed(&MEMBERS)?;
    let mut members = vec![];
    for (index, seat) in seats.into_iter().enumerate() {
        members.push((
            agent::find(kernel, call.session(), &format!("members[{index}].agentId"), &seat.agent_id)?,
            seat.role,
        ));
    }
    let team = form(kernel, call.session(), call.args.text(&NAME), call.args.text(&BRIEF), members)?;
    show(kernel, &team.id)
}

/// Stores a team of these agents, each with its role.
pub fn form(
    kernel: &mut Kernel,
    session: &str,
    name: &str,
    brief: &str,
    seats: Vec<(Rc<Agent>, String)>,
) -> Result<Rc<Team>> {
    let (id, name) = (kernel.new_id(), name.trim());
    let mut briefing = format!("Team {}. Brief:\n{brief}\n\nMembers and their roles:", to_json(&name));
    let scripted = seats.iter().any(|(agent, _)| agent.config.scripted);
    let mut members = vec![];
    for (agent, role) in seats {
        match kernel.store.get::<String>(&seat_key(&agent.id))? {
            Some(team) if *team == id => refuse!(InvalidInput, "members: {} is listed twice", agent.name),
            Some(team) => refuse!(
                Conflict,
                "members: {} is in the open team {}; close that first",
                agent.name,
                get(kernel, &team)?.name
            ),
            None => kernel.store.put(seat_key(&agent.id), id.clone()),
        };
        briefing.push_str(&format!("\n- {} ({}): {role}", agent.name, agent.id));
        members.push(Member {
            agent: agent.id.clone(),
            name: agent.name.clone(),
            role: Text::new(&mut kernel.store, role),
        });
    }
    briefing.push_str(
        "\n\nDo not wait for replies: end your turn with your answer. Do not reveal your private conversation.",
    );
    index(session).append(&mut kernel.store, id.clone())?;
    let (brief, briefing) = (Text::new(&mut kernel.store, brief), Text::new(&mut kernel.store, briefing));
    let team = Team {
        id: id.clone(),
        session: session.into(),
        name: name.into(),
        brief,
        members,
        briefing,
        scripted,
        closed: false,
        batch: None,
    };
    Ok(kernel.store.put(key(&id), team))
}

fn list(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    done(all(kernel, call.session())?)
}

fn status(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    show(kernel, &target(kernel, call)?.id)
}

fn pause(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let team = target(kernel, call)?;
    if let Some(run) = team.latest_run(kernel)? {
        let by = if *call.role() == Role::Human { "the user" } else { "the coordinator" };
        if *call.role() == Role::Coordinator {
            run::intend_to_end(kernel, &run.id)?;
        }
        run::pause(kernel, &run.id, PauseCause::Requested, format!("{by} paused it"))?;
    }
    show_judged(kernel, &team.id)
}

/// The team as it is once the facts so far have been judged.
pub fn show_judged(kernel: &mut Kernel, id: &str) -> Result<Outcome> {
    super::judge_strictly(kernel)?;
    show(kernel, id)
}

fn close(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let team = target(kernel, call)?;
    if team.latest_run(kernel)?.is_some_and(|run| !run.is_settled()) {
        refuse!(TeamBusy, "{} still has work under way; pause it, and wait until activeCount is 0", team.name);
    }
    if !team.closed {
        team.members.iter().for_each(|member| kernel.store.delete(seat_key(&member.agent)));
        kernel.store.update(&key(&team.id), |team: &mut Team| team.closed = true)?;
    }
    show(kernel, &team.id)
}

fn wait(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let team = target(kernel, call)?;
    call.wait(kernel.now, team.succeeded(kernel)?, || view::status(kernel, &team))
}
