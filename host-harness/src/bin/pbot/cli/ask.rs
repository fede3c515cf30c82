//! `pbot ask`: one request to the coordinator, and all the work that it leads to.

use super::args::{Ask, Options};
use super::with_owner;
use crate::context::Context;
use crate::failure::Result;
use crate::terminal;
use serde_json::json;

pub async fn run(context: &Context, options: &Options, ask: Ask) -> Result<bool> {
    let send = json!({
        "action": "send", "text": ask.text.join(" "), "files": ask.files, "once": true,
        "thinking": ask.equipment.thinking, "tools": ask.equipment.tools,
    });
    with_owner(context, options, async |client, mut caller| {
        caller.unattended = true;
        let request_id = client.call(&caller, "session", send).await?.0["requestId"].take();
        let wait = || client.call(&caller, "session", json!({"action": "wait", "requestId": request_id}));
        let (result, succeeded) = tokio::select! {
            ended = wait() => ended?,
            _ = tokio::signal::ctrl_c() => {
                client.call(&caller, "session", json!({"action": "stop", "requestId": request_id})).await?;
                wait().await?
            }
        };
        terminal::print_json(&result);
        Ok(succeeded)
    })
    .await
}
