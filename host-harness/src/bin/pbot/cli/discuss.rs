//! `pbot discuss`: a team of new specialists, from start to end.

use super::args::{Discuss, Options};
use super::with_owner;
use crate::context::Context;
use crate::failure::Result;
use crate::terminal;
use serde_json::json;

pub async fn run(context: &Context, options: &Options, discuss: Discuss) -> Result<bool> {
    let members: Vec<_> = discuss.members.iter().map(|(name, role)| json!({"name": name, "role": role})).collect();
    let start = json!({
        "action": "start", "instruction": discuss.instruction, "members": members, "mode": discuss.mode,
        "rounds": discuss.rounds, "maxConcurrent": discuss.max_concurrent, "timeoutSeconds": discuss.timeout_seconds,
        "thinking": discuss.equipment.thinking, "tools": discuss.equipment.tools,
    });
    with_owner(context, options, async |client, caller| {
        let team_id = client.call(&caller, "discuss", start).await?.0["teamId"].take();
        let (team, succeeded) = tokio::select! {
            ended = client.call(&caller, "team", json!({"action": "wait", "teamId": team_id})) => ended?,
            _ = tokio::signal::ctrl_c() => (client.call(&caller, "discuss", json!({"action": "stop", "teamId": team_id})).await?.0, false),
        };
        terminal::print_json(&team);
        Ok(succeeded)
    })
    .await
}
