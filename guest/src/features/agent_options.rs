//! The options that equip an agent: its loop, model, folder and tools. Every feature that makes one takes them.

use super::action::Call;
use super::toolbox;
use crate::api::error::{Error, Result, error, refuse};
use crate::api::field::{Field, Kind};
use crate::api::validate::Args;
use crate::kernel::Kernel;
use crate::kernel::agent::{self, Config};
use crate::kernel::attachment::absolute;
use crate::kernel::runner::{PI, PiOptions, Runner, default_route, is_left_to_pi, settings};
use crate::wit::filesystem::{FileKind, Zone};
use crate::wit::model::FailureKind;
use crate::wit::types::{Role, Route};

/// Those that pi has by default come first.
pub const PI_TOOLS: [&str; 8] = ["read", "bash", "edit", "write", "pbot_team_message", "grep", "find", "ls"];
pub const USUAL_PI_TOOLS: usize = 4;
const PI_EFFORTS: [&str; 8] = ["none", "off", "minimal", "low", "medium", "high", "xhigh", "max"];

pub const PROVIDER: Field = Field::new("provider", Kind::Line { max: 128 }, "By default the session's provider");
pub const MODEL: Field = Field::new("model", Kind::Line { max: 128 }, "By default the session's model");
pub const CWD: Field = Field::new("cwd", Kind::PATH, "Its working folder; by default the workspace root");
pub const NO_SKILLS: Field = Field::new("noSkills", Kind::Flag, "Offer it no skills");
pub const RUNNER: Field = Field::new(
    "runner",
    Kind::Choice { values: Runner::NAMES, default: None },
    "Its agent loop. pi only if the user asks for it",
);
pub const NO_EXTENSIONS: Field = Field::new("noExtensions", Kind::Flag, "pi only: load none");
pub const NO_PROMPT_TEMPLATES: Field = Field::new("noPromptTemplates", Kind::Flag, "pi only: load none");
pub const NO_CONTEXT_FILES: Field = Field::new("noContextFiles", Kind::Flag, "pi only: read no AGENTS.md");
const PI_FLAGS: [&Field; 3] = [&NO_EXTENSIONS, &NO_PROMPT_TEMPLATES, &NO_CONTEXT_FILES];

/// A new specialist's or bot's configuration, from whichever of the start options the call has.
pub fn configure(kernel: &Kernel, call: &Call, has_task: bool) -> Result<Config> {
    let (args, caller) = (&call.args, call.origin.caller);
    if let chosen @ Runner::Pi(_) = choose_runner(args, Runner::Builtin)? {
        return configure_pi(kernel, call, chosen);
    }
    let route = choose_route(args.maybe_text(&PROVIDER), args.maybe_text(&MODEL), caller.model.as_ref())?;
    let is_inherited = caller.model.as_ref() == Some(&route);
    let thinking = args.maybe_text(&toolbox::THINKING).or(caller.thinking.as_deref().filter(|_| is_inherited));
    let by_person = caller.role == Role::Human;
    let scripted = match kernel.host.model_describe(&route, thinking) {
        Ok(info) if info.listed || is_inherited || by_person => info.scripted,
        Ok(_) => return Err(unlisted(&route)),
        // As in Personal Bot, a person's task for a provider that the host lacks is accepted, and its cycle fails.
        Err(failure) if failure.kind == FailureKind::UnknownProvider && has_task && by_person => false,
        Err(failure) => return Err(failure.into()),
    };
    Ok(Config {
        kind: agent::Kind::Specialist,
        cwd: working_folder(kernel, args.maybe_text(&CWD))?,
        route,
        thinking: thinking.map(String::from),
        scripted,
        tools: toolbox::restriction(kernel, agent::Kind::Specialist, &args.texts(&toolbox::TOOLS_FIELD))?,
        no_skills: args.flag(&NO_SKILLS),
        read_only: caller.read_only,
        max_output_tokens: None,
        runner: Default::default(),
    })
}

fn configure_pi(kernel: &Kernel, call: &Call, chosen: Runner) -> Result<Config> {
    let (args, caller, settings) = (&call.args, call.origin.caller, settings(kernel)?);
    let route = pi_route(args, default_route(&settings))?;
    let is_the_users = route == default_route(&settings)
        || caller.model.as_ref() == Some(&route)
        || kernel.host.model_describe(&route, None).is_ok_and(|info| info.listed);
    if caller.role != Role::Human && !is_the_users {
        return Err(unlisted(&route));
    }
    let tools = args.texts(&toolbox::TOOLS_FIELD);
    let config = Config {
        runner: chosen,
        cwd: working_folder(kernel, args.maybe_text(&CWD).or(settings.cwd.as_deref()))?,
        thinking: args.maybe_text(&toolbox::THINKING).map(String::from),
        tools: (!tools.is_empty()).then(|| tools.into_iter().map(String::from).collect()),
        no_skills: args.flag(&NO_SKILLS),
        read_only: caller.read_only,
        ..Config::new(kernel, agent::Kind::Specialist, route, false)
    };
    ensure_pi_honours(&config).map(|()| config)
}

fn unlisted(route: &Route) -> Error {
    error!(
        Forbidden,
        "model: {route} is not listed in the user's settings; leave out provider and model to use your own"
    )
}

pub fn choose_route(provider: Option<&str>, model: Option<&str>, inherited: Option<&Route>) -> Result<Route> {
    match (provider, model, inherited) {
        (Some(provider), Some(model), _) => Ok(Route { provider: provider.into(), model: model.into() }),
        (None, Some(model), Some(inherited)) => Ok(Route { provider: inherited.provider.clone(), model: model.into() }),
        (provider, None, Some(inherited)) if provider.is_none_or(|name| name == inherited.provider) => {
            Ok(inherited.clone())
        }
        (Some(provider), None, _) => {
            refuse!(InvalidInput, "model is missing: name one of provider {provider}'s models")
        }
        _ => refuse!(NoModel, "no model is configured"),
    }
}

pub fn working_folder(kernel: &Kernel, cwd: Option<&str>) -> Result<String> {
    let root = &kernel.options.workspace_root;
    let Some(cwd) = cwd else { return Ok(root.clone()) };
    let resolved = kernel.host.fs_resolve(&absolute(root, cwd))?;
    if resolved.zone == Zone::Hidden {
        refuse!(Forbidden, "cwd: {cwd} is a protected folder");
    }
    match kernel.host.fs_stat(&resolved.path)? {
        Some(found) if found.kind == FileKind::Directory => Ok(resolved.path),
        Some(_) => refuse!(InvalidInput, "cwd: {cwd} is not a folder"),
        None => refuse!(NotFound, "cwd: the folder {cwd} does not exist (looked for {})", resolved.path),
    }
}

/// The runner that `args` name, or else `present`.
pub fn choose_runner(args: &Args, present: Runner) -> Result<Runner> {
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
fn named_model(args: &Args) -> (Option<&str>, Option<&str>) {
    match (args.maybe_text(&PROVIDER), args.maybe_text(&MODEL)) {
        (None, Some(model)) if let Some(both) = model.split_once('/') => Some(both).unzip(),
        apart => apart,
    }
}

/// pi has providers of its own, so a model comes from the call or from `fallback`, never from the session.
pub fn pi_route(args: &Args, fallback: Route) -> Result<Route> {
    match named_model(args) {
        (None, Some(_)) if is_left_to_pi(&fallback) => {
            refuse!(InvalidInput, "model: write PROVIDER/MODEL, as `pi --list-models` shows them")
        }
        (provider, model) => choose_route(provider, model, Some(&fallback)),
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
