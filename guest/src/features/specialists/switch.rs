//! Changing a specialist's loop or model.

use super::{AGENT_ID, show, target};
use crate::api::error::{Result, refuse};
use crate::features::action::{Action, Call, Callers, Outcome};
use crate::features::agent_options::{
    MODEL, NO_CONTEXT_FILES, NO_EXTENSIONS, NO_PROMPT_TEMPLATES, PROVIDER, RUNNER, choose_route, choose_runner,
    ensure_pi_honours, pi_route,
};
use crate::features::toolbox::THINKING;
use crate::kernel::agent::{self, Agent, Config};
use crate::kernel::{Kernel, lease, record, runner};
use std::rc::Rc;

pub const ACTION: Action = Action::new(
    "switch",
    "Change its agent loop or model, between cycles. Its conversation is kept.",
    &[AGENT_ID],
    &[RUNNER, PROVIDER, MODEL, THINKING, NO_EXTENSIONS, NO_PROMPT_TEMPLATES, NO_CONTEXT_FILES],
    switch,
)
.callers(Callers::Human);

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
    let mut config = Config { runner: choose_runner(args, agent.config.runner)?, ..(*agent.config).clone() };
    let stays = config.runner.is_pi() == agent.config.runner.is_pi();
    let present = stays.then(|| config.route.clone());
    config.thinking = args.maybe_text(&THINKING).map(String::from).or(config.thinking.filter(|_| stays));
    if config.runner.is_pi() {
        let default = runner::default_route(&runner::settings(kernel)?);
        (config.route, config.scripted) = (pi_route(args, present.unwrap_or(default))?, false);
        ensure_pi_honours(&Config { read_only: config.read_only || call.origin.caller.read_only, ..config.clone() })?;
    } else {
        let inherited = present.as_ref().or(call.origin.caller.model.as_ref());
        config.route = choose_route(args.maybe_text(&PROVIDER), args.maybe_text(&MODEL), inherited)?;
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
