//! Real packages from npm, used by a specialist.

use crate::support::*;
use std::process::Command;

#[test]
fn a_real_mcp_server_serves_a_specialists_tool_call() {
    let world = World::new();
    let (package, prefix) = ("@modelcontextprotocol/server-everything", world.home.join("npm"));
    let mut install = Command::new("npm");
    install.args(["install", "--silent", "--ignore-scripts", &format!("{package}@2026.8.31"), "--prefix"]).arg(&prefix);
    assert!(install.status().unwrap().success());
    let script = prefix.join(format!("node_modules/{package}/dist/index.js"));
    world.configure(&format!("[mcp.everything]\ncommand = 'node'\nargs = ['{}']", script.display()));

    world.ok(&["agent", "start", "add them", "--name", "A", "--tools", "mcp__everything__get-sum"]);
    let first = world.model.reply(call("mcp__everything__get-sum", json!({"a": 20, "b": 22})));
    assert_eq!(first.tool_names(), ["mcp__everything__get-sum"]);
    assert_contains(&world.model.reply(say("done")).last(), "42");
}
