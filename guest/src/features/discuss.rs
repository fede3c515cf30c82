//! The `discuss` command: members, a team and a batch in one commit, so that a refusal leaves none of them.

use super::action::{Access, Action, Call, Command, Outcome, TIMEOUT};
use super::agent_options::{MODEL, PROVIDER, RUNNER, configure};
use super::specialists::start;
use super::team::batch::{self, DEADLINE, INSTRUCTION, MAX_CONCURRENT, ROUNDS};
use super::team::{self, ROLE, TEAM_ID};
use super::toolbox::{THINKING, TOOLS_FIELD};
use crate::api::error::{Result, refuse};
use crate::api::field::{Field, Kind};
use crate::api::paging::preview;
use crate::api::view::Plain;
use crate::kernel::{Kernel, agent, run};
use crate::wit::team::PauseCause;
use serde::Deserialize;

const BRIEF: &str = "Work through the instruction together, each from your own role. \
Build on or challenge what the others have said, and do not repeat it.";

const MEMBER: Kind = Kind::Object(&[Field::new("name", Kind::NAME, "A short name"), ROLE]);
const MEMBERS: Field = Field::new("members", Kind::List { item: &MEMBER, min: 1, max: 50 }, "In speaking order");
const MODE: Field = Field::new("mode", Kind::choice(batch::MODES), batch::MODE_HELP);

pub const DISCUSS: Command = Command {
    name: "discuss",
    summary: "Have new specialists discuss a question, and stop them when it is over.",
    tool: None,
    actions: &[
        Action::new(
            "start",
            "Start the members, form a team and run it.",
            &[INSTRUCTION, MEMBERS],
            &[MODE, ROUNDS, MAX_CONCURRENT, DEADLINE, THINKING, TOOLS_FIELD, RUNNER, PROVIDER, MODEL],
            begin,
        )
        .words(1),
        Action::new("wait", "Wait until it is over, and say what it used.", &[TEAM_ID], &[TIMEOUT], wait)
            .access(Access::Wait),
        Action::new("stop", "Cancel the turns under way. What was published stays.", &[TEAM_ID], &[], cancel),
    ],
};

#[derive(Deserialize)]
struct NewMember {
    name: String,
    role: String,
}

fn begin(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let members: Vec<NewMember> = call.args.typed(&MEMBERS)?;
    let mut config = configure(kernel, call, false)?;
    if !config.allows(team::TOOL) {
        config.tools.iter_mut().for_each(|tools| tools.push(team::TOOL.into()));
    }
    start::ensure_room(kernel, call.session(), members.len())?;
    let mut seats: Vec<(std::rc::Rc<agent::Agent>, String)> = vec![];
    for NewMember { name, role } in members {
        if seats.iter().any(|(agent, _)| agent.name == name.trim()) {
            refuse!(InvalidInput, "members: two are named {name:?}; give each its own name");
        }
        seats.push((agent::create(kernel, call.session(), Some(&name), config.clone(), None)?, role));
    }
    let name: String = preview(call.args.text(&INSTRUCTION), 63).replace(char::is_control, " ");
    let team = team::form(kernel, call.session(), &name, BRIEF, seats)?;
    batch::start(kernel, call, &team, call.args.typed(&MODE)?, true)?;
    team::show(kernel, &team.id)
}

fn wait(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let team = team::target(kernel, call)?;
    call.wait(kernel.now, team.succeeded(kernel)?, || {
        let status = team::view::status(kernel, &team)?;
        Ok(Plain { text: status.cost().unwrap_or_default(), json: serde_json::json!(status) })
    })
}

fn cancel(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let team = team::target(kernel, call)?;
    if let Some(run) = team.latest_run(kernel)? {
        run::abort(kernel, &run.id, PauseCause::Requested, "the user stopped the discussion")?;
    }
    team::show_judged(kernel, &team.id)
}
