//! Choosing a specialist's loop and model, when it starts and afterwards.

use super::start::{self, MODEL, PROVIDER};
use super::{AGENT_ID, show, target};
use crate::api::error::{Result, refuse};
use crate::api::field::{Field, Kind};
use crate::api::validate::Args;
use crate::features::action::{Action, Call, Callers, Outcome};
use crate::features::toolbox::THINKING;
use crate::kernel::agent::{self, Agent, Config};
use crate::kernel::runner::{self, PI, PiOptions, Runner};
use crate::kernel::{Kernel, lease, record};
use crate::wit::types::Route;
use std::rc::Rc;

/// Those that pi has by default come first.
pub const PI_TOOLS: [&str; 8] = ["read", "bash", "edit", "write", "pbot_team_message", "grep", "find", "ls"];
pub const USUAL_PI_TOOLS: usize = 4;
const PI_EFFORTS: [&str; 8] = ["none", "off", "minimal", "low", "medium", "high", "xhigh", "max"];

pub const RUNNER: Field = Field::new(
    "runner",
    Kind::Choice { values: Runner::NAMES, default: None },
    "Its agent loop. pi only if the user asks for it",
);
pub const NO_EXTENSIONS: Field = Field::new("noExtensions", Kind::Flag, "pi only: load none");
pub const NO_PROMPT_TEMPLATES: Field = Field::new("noPromptTemplates", Kind::Flag, "pi only: load none");
pub const NO_CONTEXT_FILES: Field = Field::new("noContextFiles", Kind::Flag, "pi only: read no AGENTS.md");
const PI_FLAGS: [&Field; 3] = [&NO_EXTENSIONS, &NO_PROMPT_TEMPLATES, &NO_CONTEXT_FILES];

pub const SWITCH: Action = Action::new(
    "switch",
    "Change its agent loop or model, between cycles. Its conversation is kept.",
    &[AGENT_ID],
    &[RUNNER, PROVIDER, MODEL, THINKING, NO_EXTENSIONS, NO_PROMPT_TEMPLATES, NO_CONTEXT_FILES],
    switch,
)
.callers(Callers::Human);

/// The runner that `args` name, or else `present`.
pub fn choose(args: &Args, present: Runner) -> Result<Runner> {
    let [no_extensions, no_prompt_templates, no_context_files] = PI_FLAGS.map(|flag| args.flag(flag));
    let pi_flag = PI_FLAGS.into_iter().find(|flag| args.flag(flag));
    match (args.maybe_text(&RUNNER), pi_flag) {
        (None, None) => Ok(present),
        (Some(PI), _) => {
            Ok(Runner::Pi(PiOptions { no_extensions, no_prompt_templates, no_context_files, relayed: false }))
        }
        (_, None) => Ok(Runner::Builtin),
        (_, Some(flag)) => refuse!(InvalidInput, "{} is an option of the pi runner; give it with runner pi", flag.name),
    }
}

/// The provider and model that `args` name. Without a provider, a model may be written `PROVIDER/MODEL`.
fn named(args: &Args) -> (Option<&str>, Option<&str>) {
    match (args.maybe_text(&PROVIDER), args.maybe_text(&MODEL)) {
        (None, Some(model)) if let Some(both) = model.split_once('/') => Some(both).unzip(),
        apart => apart,
    }
}

/// pi has providers of its own, so a model comes from the call or from `fallback`, never from the session.
pub fn pi_route(args: &Args, fallback: Route) -> Result<Route> {
    match named(args) {
        (None, Some(_)) if runner::is_left_to_pi(&fallback) => {
            refuse!(InvalidInput, "model: write PROVIDER/MODEL, as `pi --list-models` shows them")
        }
        (provider, model) => start::choose_route(provider, model, Some(&fallback)),
    }
}

/// Refuses limits that pi cannot be held to.
pub fn ensure_pi_honours(config: &Config) -> Result<()> {
    if let Some(objection) = config.runner.objection(config.read_only, false) {
        refuse!(Forbidden, "{objection}");
    }
    if let Some(unknown) = config.tools.iter().flatten().find(|tool| !PI_TOOLS.contains(&tool.as_str())) {
        refuse!(InvalidInput, "tools: the pi runner has no tool {unknown:?}; it has {}", PI_TOOLS.join(", "));
    }
    if let Some(effort) = config.thinking.as_ref().filter(|effort| !PI_EFFORTS.contains(&effort.as_str())) {
        refuse!(InvalidInput, "thinking: pi has no effort {effort:?}; it has {}", PI_EFFORTS.join(", "));
    }
    Ok(())
}

fn switch(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let (agent, args) = (target(kernel, call)?, &call.args);
    if [&RUNNER, &PROVIDER, &MODEL, &THINKING].iter().all(|field| args.maybe_text(field).is_none()) {
        refuse!(InvalidInput, "switch needs a runner, a model or thinking to change to");
    }
    if agent.config.kind != agent::Kind::Specialist {
        refuse!(Conflict, "{} is not a specialist, so it cannot be switched", agent.name);
    }
    lease::ensure_free(kernel, &agent)?;
    if agent.has_work() {
        refuse!(Conflict, "{} has work running or queued; wait for it or stop it first", agent.name);
    }
    let mut config = Config { runner: choose(args, agent.config.runner)?, ..(*agent.config).clone() };
    let stays = config.runner.is_pi() == agent.config.runner.is_pi();
    let present = stays.then(|| config.route.clone());
    config.thinking = args.maybe_text(&THINKING).map(String::from).or(config.thinking.filter(|_| stays));
    if config.runner.is_pi() {
        let default = runner::default_route(&runner::settings(kernel)?);
        (config.route, config.scripted) = (pi_route(args, present.unwrap_or(default))?, false);
        ensure_pi_honours(&Config { read_only: config.read_only || call.origin.caller.read_only, ..config.clone() })?;
    } else {
        let inherited = present.as_ref().or(call.origin.caller.model.as_ref());
        let (provider, model) = named(args);
        config.route = start::choose_route(provider, model, inherited)?;
        config.scripted = kernel.host.model_describe(&config.route, config.thinking.as_deref())?.scripted;
    }
    reconfigure(kernel, &agent, config)?;
    show(kernel, &agent.id)
}

pub fn reconfigure(kernel: &mut Kernel, agent: &Agent, config: Config) -> Result<()> {
    if config.runner != agent.config.runner {
        runner::dismiss(kernel, agent)?;
    }
    // What one model or loop has signed is of no use to another.
    let is_foreign = config.route != agent.config.route || config.runner.is_pi() != agent.config.runner.is_pi();
    let since = if is_foreign { record::log(&agent.id).len(&kernel.store)? } else { agent.context.since };
    agent::update(kernel, &agent.id, |agent| (agent.config, agent.context.since) = (Rc::new(config), since))
}
