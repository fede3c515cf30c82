//! Starting a specialist.

use super::runner::{self, NO_CONTEXT_FILES, NO_EXTENSIONS, NO_PROMPT_TEMPLATES, RUNNER};
use super::{FILES, MESSAGE, NAME, assign};
use crate::api::error::{Error, Result, error, refuse};
use crate::api::field::{Field, Kind};
use crate::api::lookup::label;
use crate::features::action::{Action, Call, Outcome, done};
use crate::features::toolbox;
use crate::kernel::agent::{self, Config};
use crate::kernel::attachment::{Attachment, absolute};
use crate::kernel::runner::{Runner, default_route, settings};
use crate::kernel::{Kernel, specialist};
use crate::wit::agent::{Accepted, Delivery};
use crate::wit::filesystem::{FileKind, Zone};
use crate::wit::model::FailureKind;
use crate::wit::types::{Role, Route};

const MAX_LIVE: usize = 50;

const PROMPTS: Field =
    Field::new("prompts", Kind::List { item: &Kind::MESSAGE, min: 0, max: 32 }, "More text, joined after the message");
pub const PROVIDER: Field = Field::new("provider", Kind::Line { max: 128 }, "By default the session's provider");
pub const MODEL: Field = Field::new("model", Kind::Line { max: 128 }, "By default the session's model");
pub const CWD: Field = Field::new("cwd", Kind::PATH, "Its working folder; by default the workspace root");
const NO_SKILLS: Field = Field::new("noSkills", Kind::Flag, "Offer it no skills");

pub const ACTION: Action = Action::new(
    "start",
    "Start a specialist, and return at once. Without a task it stays idle.",
    &[],
    &[
        MESSAGE,
        NAME,
        PROMPTS,
        FILES,
        PROVIDER,
        MODEL,
        toolbox::THINKING,
        CWD,
        toolbox::TOOLS_FIELD,
        NO_SKILLS,
        RUNNER,
        NO_EXTENSIONS,
        NO_PROMPT_TEMPLATES,
        NO_CONTEXT_FILES,
    ],
    start,
)
.words(1);

fn start(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let args = &call.args;
    let text: Vec<_> = args.maybe_text(&MESSAGE).into_iter().chain(args.texts(&PROMPTS)).collect();
    let root = kernel.options.workspace_root.clone();
    let pieces = Attachment::message(kernel, &text.join("\n\n"), &root, &args.texts(&FILES))?;
    let config = configure(kernel, call, !pieces.is_empty())?;
    ensure_room(kernel, call.session(), 1)?;
    let authority = call.authority(kernel, 0)?;
    let agent = agent::create(kernel, call.session(), args.maybe_text(&NAME), config, Some(&authority))?;
    if pieces.is_empty() {
        return done(Accepted { agent: specialist::view(kernel, &agent)?, request_id: None });
    }
    assign(kernel, &agent.id, pieces, Delivery::FollowUp, authority)
}

/// A new specialist's configuration, from whichever of the start options the call has.
pub fn configure(kernel: &Kernel, call: &Call, has_task: bool) -> Result<Config> {
    let (args, caller) = (&call.args, call.origin.caller);
    if let chosen @ Runner::Pi(_) = runner::choose(args, Runner::Builtin)? {
        return configure_pi(kernel, call, chosen);
    }
    let route = choose_route(args.maybe_text(&PROVIDER), args.maybe_text(&MODEL), caller.model.as_ref())?;
    let is_inherited = caller.model.as_ref() == Some(&route);
    let parent_thinking =
        call.origin.tool_user.filter(|_| is_inherited).and_then(|user| user.agent.config.thinking.as_deref());
    let thinking = args.maybe_text(&toolbox::THINKING).or(parent_thinking);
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
    let route = runner::pi_route(args, default_route(&settings))?;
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
    runner::ensure_pi_honours(&config).map(|()| config)
}

fn unlisted(Route { provider, model }: &Route) -> Error {
    error!(
        Forbidden,
        "model: {provider}/{model} is not listed in the user's settings; leave out provider and model to use your own"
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

/// Refuses if `more` specialists would pass the session's cap.
pub fn ensure_room(kernel: &Kernel, session: &str, more: usize) -> Result<()> {
    let mut live = agent::live(kernel)?;
    live.retain(|agent| agent.session == session && agent.config.kind == agent::Kind::Specialist);
    if live.len() + more <= MAX_LIVE {
        return Ok(());
    }
    let idle: Vec<_> = live.iter().filter(|agent| !agent.has_work()).map(|agent| label(agent.as_ref())).collect();
    let advice = match idle.is_empty() {
        true => "none is idle, so wait for one or stop it".into(),
        false => format!("stop or reuse an idle one: {}", idle.join(", ")),
    };
    refuse!(LimitReached, "a session may have {MAX_LIVE} live specialists, and this one has {}; {advice}", live.len())
}
