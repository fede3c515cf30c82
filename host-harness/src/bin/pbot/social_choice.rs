//! `pbot social server URL`. It is the host's own command, since the engine may never choose where requests go.

use crate::context::Context;
use crate::failure::{Coded, Failure, Result};
use crate::owner::Client;
use crate::terminal;
use clap::{Arg, Command};
use serde_json::{Value, json};

pub const ACTION: &str = "server";

/// With the two actions that are not the engine's.
pub fn extend(social: Command) -> Command {
    let url = Arg::new("url").value_name("URL").required(true).help("An https:// address, or http:// on this machine");
    social
        .subcommand(Command::new(ACTION).about("Check a server, and make it the one in your settings.").arg(url))
        .subcommand(Command::new("serve").about("Run a server for yourself and your friends."))
}

/// Returns the new address, the one before, and what the server says of itself.
pub async fn choose(settings_file: &std::path::Path, url: &str) -> Result<Value> {
    let address =
        pbot::social::parse_address(url).map_err(|rule| Failure::new("INVALID_INPUT", format!("the server {rule}")))?;
    let platform = pbot::social::probe(&address).await.coded("UNAVAILABLE")?;
    let previous = pbot::social::save_address(settings_file, &address).coded("INVALID_SETTINGS")?;
    Ok(json!({"server": address, "previous": previous.filter(|previous| *previous != address), "platform": platform}))
}

pub async fn run(context: &Context, owner: Option<&Client>, url: &str, as_json: bool) -> Result<()> {
    let chosen = choose(&context.settings_file, url).await?;
    if let Some(owner) = owner {
        owner.configure(context, None);
    }
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let features: Vec<_> = chosen["platform"]["features"].as_array().into_iter().flatten().map(text).collect();
    let mut lines =
        vec![format!("The server is now {}, with the features: {}.", text(&chosen["server"]), features.join(", "))];
    lines.push(match chosen["previous"].as_str() {
        Some(previous) => format!(
            "A new server is a new identity. Your friends and sharing stay on {previous}, and come back if you choose it again."
        ),
        None => "`pbot social connect YOUR-NAME` makes this workspace's home there.".into(),
    });
    terminal::print_either(as_json, &chosen, &lines.join("\n"));
    Ok(())
}
