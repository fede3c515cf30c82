//! `pbot doctor`: whether this machine and workspace are fit for work. It calls no model.

use super::args::Options;
use super::follow::text;
use crate::context::Context;
use crate::failure::{Coded, Failure, Result};
use crate::owner::stores::{self, OWNER_ELSEWHERE};
use crate::owner::{Client, Folder, Need};
use crate::terminal;
use pbot::files::Guard;
use pbot::models::Providers;
use pbot::settings::HOW_TO_CONFIGURE;
use pbot::tools::{HostTools, Runners};
use pbot::wit::process::ProcessError;
use pbot::wit::tools::Call;
use pbot::{Model, Processes, Secrets, Tools};
use serde::Serialize;
use serde_json::json;
use std::io::Write;
use std::sync::Arc;

#[derive(Serialize)]
struct Check {
    name: &'static str,
    ok: bool,
    detail: String,
}

#[derive(Default)]
struct Checks {
    made: Vec<Check>,
    secrets: Secrets,
}

impl Checks {
    fn add(&mut self, name: &'static str, outcome: Result<String>) -> bool {
        let ok = outcome.is_ok();
        self.made.push(Check {
            name,
            ok,
            detail: self.secrets.mask(&outcome.unwrap_or_else(|failure| failure.message)),
        });
        ok
    }
}

fn problem(message: impl Into<String>) -> Failure {
    Failure::new("UNAVAILABLE", message)
}

/// Says whether all is well.
pub async fn run(context: Result<Context>, options: &Options) -> bool {
    let mut checks = Checks::default();
    match context {
        Ok(context) => examine(&context, options, &mut checks).await,
        Err(failure) => {
            checks.add(if failure.code == "INVALID_SETTINGS" { "settings" } else { "workspace" }, Err(failure));
        }
    }
    let ok = checks.made.iter().all(|check| check.ok);
    if options.json {
        terminal::print_json(&json!({"ok": ok, "checks": checks.made}));
    } else {
        for Check { name, ok, detail } in &checks.made {
            let detail = detail.replace('\n', &format!("\n{:19}", ""));
            terminal::print(&format!("{:9}{name:10}{detail}", if *ok { "ok" } else { "PROBLEM" }));
        }
    }
    ok
}

async fn examine(context: &Context, options: &Options, checks: &mut Checks) {
    let (Context { root, settings, settings_file, .. }, secrets) = (context, checks.secrets.clone());
    let missing = if settings_file.exists() { "" } else { " does not exist, so the defaults apply" };
    checks.add("settings", Ok(format!("{}{missing}", settings_file.display())));
    checks.add("model", model(context, options, &secrets));

    let guard = Arc::new(Guard::new(root, vec![]));
    let tools = HostTools::start(guard.clone(), settings.shell.clone(), settings.mcp.clone(), secrets.clone()).await;
    checks.add("sandbox", sandbox(context, &tools));
    if !settings.mcp.is_empty() {
        let names: Vec<_> = settings.mcp.keys().map(String::as_str).collect();
        checks.add("mcp", unless(tools.warnings(), names.join(", ")));
    }
    if settings.runners.pi.is_some() {
        let runners = Runners::new(guard, secrets);
        runners.configure(settings.runners.clone());
        let absent = |error| match error {
            ProcessError::Missing(place) => problem(format!("it was not found {place}")),
            other => problem(format!("{other:?}")),
        };
        checks.add("pi", runners.describe("pi").map(|_| "allowed and found".into()).map_err(absent));
    }
    if let Some(address) = &settings.social.server {
        let platform = pbot::social::probe(address).await.coded("UNAVAILABLE");
        checks.add("social", platform.map(|platform| format!("{} at {address}", text(&platform["name"]))));
    }

    checks.add("disk", disk(context));
    let health = stores::with(context, |stores| stores.examine()).await;
    if checks.add("store", health.and_then(|health| unless(health.problems, health.place))) {
        checks.add("rows", rows(context, options).await);
    }
}

fn unless(problems: Vec<String>, detail: String) -> Result<String> {
    if problems.is_empty() { Ok(detail) } else { Err(problem(problems.join("\n"))) }
}

fn model(context: &Context, options: &Options, secrets: &Secrets) -> Result<String> {
    let route = context.route(options.model.as_deref())?;
    let route = route.ok_or_else(|| problem(format!("none is configured. To use one:\n{HOW_TO_CONFIGURE}")))?;
    let providers = Providers::new(secrets.clone());
    providers.configure(context.settings.provider_table(Some(&route)));
    providers.describe(&route, None).map_err(|failure| problem(failure.message))?;
    Ok(format!("{}/{}, with any key that it needs", route.provider, route.model))
}

/// The shell asks a person before a plain command only when it has no sandbox.
fn sandbox(context: &Context, tools: &HostTools) -> Result<String> {
    let call = Call {
        session: String::new(),
        name: "bash".into(),
        arguments: json!({"command": "true"}).to_string(),
        cwd: context.root.to_string_lossy().into(),
        read_only: false,
        approved: false,
    };
    match tools.needs_approval(&call) {
        None => Ok("shell commands are confined".into()),
        Some(question) => Err(problem(format!("every shell command will need your approval, as in:\n{question}"))),
    }
}

/// Tries a write where the store is, or would be.
fn disk(context: &Context) -> Result<String> {
    let store_file = Folder::of(&context.root).store_file();
    let folder = store_file.parent().filter(|folder| folder.is_dir()).unwrap_or(&context.root);
    let tried = tempfile::tempfile_in(folder).and_then(|mut file| file.write_all(&[1; 64 << 10]).and(file.sync_all()));
    tried.map_err(|cause| problem(format!("cannot write in {}: {cause}", folder.display())))?;
    let space = rustix::fs::statvfs(folder).coded("HOST_ERROR")?;
    Ok(format!("{} free", indicatif::HumanBytes(space.f_bavail * space.f_frsize)))
}

async fn rows(context: &Context, options: &Options) -> Result<String> {
    let client = match Client::open(context, Need::Read).await {
        Err(Failure { code, message }) if code == OWNER_ELSEWHERE => return Ok(format!("not read: {message}")),
        client => client?,
    };
    let outcome = client.call(&options.caller(None), "store", json!({"action": "check"})).await;
    client.close().await;
    let found = outcome?.0;
    let problems = found["problems"].as_array().into_iter().flatten().map(|problem| text(problem).into());
    unless(problems.collect(), format!("{} read, in format {}", found["rows"], found["format"]))
}
