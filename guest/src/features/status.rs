//! The `status` command: the workspace and one session at a glance.

use super::action::{Access, Action, Call, Command, Outcome, done};
use super::catalog::RELEASE;
use super::{approval, history, python, specialists, team};
use crate::api::error::Result;
use crate::api::view::{Plain, Show};
use crate::kernel::{Kernel, gate};
use serde_json::json;

pub const STATUS: Command = Command {
    name: "status",
    summary: "Show the workspace, model, specialists, teams and pending approvals.",
    tool: None,
    actions: &[Action::new("", "", &[], &[], status).access(Access::Read)],
};

fn status(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let (options, session, model) = (&kernel.options, call.session(), &call.origin.caller.model);
    let (agents, teams) = (specialists::all(kernel, session)?, team::all(kernel, session)?);
    let approvals = approval::Approvals { approvals: gate::pending(kernel)? };
    let (python, history) = (python::state(kernel), history::state(kernel)?);
    let model_error =
        model.as_ref().and_then(|route| kernel.host.model_describe(route, None).err()).map(|failure| failure.message);
    let model_text = match (model, &model_error) {
        (None, _) => "none configured".into(),
        (Some(route), None) => format!("{}/{}", route.provider, route.model),
        (Some(route), Some(error)) => format!("{}/{} (unusable: {error})", route.provider, route.model),
    };
    let mut blocks = vec![
        format!(
            "pbot {RELEASE} on {}\nworkspace  {}\nsession    {session}\nmodel      {model_text}\npython     {}\nhistory    {}",
            options.host, options.workspace_root, python.text, history.text
        ),
        agents.show(),
        teams.show(),
    ];
    blocks.extend((!approvals.approvals.is_empty()).then(|| approvals.show()));
    let json = json!({
        "host": options.host, "release": RELEASE, "workspaceRoot": options.workspace_root, "sessionId": session,
        "model": model, "modelError": model_error, "python": python.json, "controlError": null,
        "history": history.json, "agents": agents.agents, "teams": teams.teams, "approvals": approvals.approvals,
    });
    done(Plain { json, text: blocks.join("\n\n") })
}
