//! The `status` command: the workspace and one session at a glance.

use super::action::{Access, Action, Call, Command, Outcome, done};
use super::catalog::RELEASE;
use super::{approval, history, python, social, specialists, team, tree};
use crate::api::error::Result;
use crate::api::field::{Field, Kind};
use crate::api::view::count;
use crate::api::view::{Plain, Show, table};
use crate::kernel::agent::Agent;
use crate::kernel::{Kernel, gate};
use crate::wit::types::Usage;
use serde_json::json;
use std::collections::BTreeMap;

const USAGE: Field = Field::new("usage", Kind::Flag, "Add the tokens that agents of every session have used, by model");
const ALL: Field = Field::new("all", Kind::Flag, "List every specialist and team, not only the live and the newest");

pub const STATUS: Command = Command {
    name: "status",
    summary: "Show the workspace, model, live and recent specialists and teams, and pending approvals.",
    tool: None,
    actions: &[Action::new("", "", &[], &[USAGE, ALL], status).access(Access::Read)],
};

fn status(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let (options, session, model) = (&kernel.options, call.session(), &call.origin.caller.model);
    let all = call.args.flag(&ALL);
    let agents = specialists::listed(kernel, session, all)?;
    let (teams, earlier_teams) = if all { (team::all(kernel, session)?, 0) } else { team::recent(kernel, session)? };
    let approvals = approval::Approvals { approvals: gate::pending(kernel)? };
    let (python, history) = (python::state(kernel), history::state(kernel)?);
    let (tree, social) = (tree::glance(kernel, session)?, social::connection(kernel)?);
    let model_error =
        model.as_ref().and_then(|route| kernel.host.model_describe(route, None).err()).map(|failure| failure.message);
    let model_text = match (model, &model_error) {
        (None, _) => "none configured".into(),
        (Some(route), None) => route.to_string(),
        (Some(route), Some(error)) => format!("{route} (unusable: {error})"),
    };
    let mut blocks = vec![
        format!(
            "pbot {RELEASE} on {}\nworkspace  {}\nsession    {session}\nmodel      {model_text}\npython     {}\nhistory    {}\ntree       {}\nsocial     {}",
            options.host, options.workspace_root, python.text, history.text, tree.text, social.text
        ),
        agents.show(),
        teams.show(),
    ];
    blocks.extend(
        (earlier_teams > 0)
            .then(|| format!("… and {}, which `team list` shows.", count(earlier_teams, "earlier team"))),
    );
    blocks.extend((!approvals.approvals.is_empty()).then(|| approvals.show()));
    let mut json = json!({
        "host": options.host, "release": RELEASE, "workspaceRoot": options.workspace_root, "sessionId": session,
        "model": model, "modelError": model_error, "python": python.json, "controlError": null,
        "history": history.json, "agents": agents.agents, "teams": teams.teams, "approvals": approvals.approvals,
        "tree": tree.json, "social": social.json,
    });
    if let Some((_, effort)) = model.as_ref().zip(call.origin.caller.thinking.as_deref()) {
        json["model"]["reasoningEffort"] = effort.into();
    }
    if earlier_teams > 0 {
        json["earlierTeams"] = earlier_teams.into();
    }
    if let Some(earlier) = agents.earlier {
        json["earlierAgents"] = earlier.get().into();
    }
    if call.args.flag(&USAGE) {
        let usage = usage(kernel)?;
        json["usage"] = usage.json;
        blocks.push(usage.text);
    }
    done(Plain { json, text: blocks.join("\n\n") })
}

/// An agent's whole use is put down to its present model.
fn usage(kernel: &Kernel) -> Result<Plain> {
    let mut by_model = BTreeMap::<String, Usage>::new();
    for Agent { config, usage, .. } in kernel.store.last_rows("agent/", u32::MAX)? {
        if usage.model_calls > 0 {
            by_model.entry(config.route.to_string()).or_default().add(&usage);
        }
    }
    let rows = by_model.iter().map(|(model, usage)| [model.clone(), usage.summary()]).collect();
    Ok(Plain {
        json: json!({"total": by_model.values().sum::<Usage>(), "byModel": by_model}),
        text: table(["MODEL", "USED"], rows, "No model has been called."),
    })
}
