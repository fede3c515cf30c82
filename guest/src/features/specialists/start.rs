//! Starting a specialist.

use super::{FILES, MESSAGE, NAME, assign};
use crate::api::error::{Result, refuse};
use crate::api::field::{Field, Kind};
use crate::api::lookup::label;
use crate::features::action::{Action, Call, Outcome, done};
use crate::features::agent_options::{
    CWD, MODEL, NO_CONTEXT_FILES, NO_EXTENSIONS, NO_PROMPT_TEMPLATES, NO_SKILLS, PROVIDER, RUNNER, configure,
};
use crate::features::toolbox;
use crate::kernel::attachment::Attachment;
use crate::kernel::{Kernel, agent, specialist};
use crate::wit::agent::{Accepted, Delivery};

const MAX_LIVE: usize = 50;

const PROMPTS: Field =
    Field::new("prompts", Kind::List { item: &Kind::MESSAGE, min: 0, max: 32 }, "More text, joined after the message");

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
