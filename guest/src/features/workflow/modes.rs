//! Conversation modes: which workflow, if any, a person's message goes to. Each message can start
//! one run, by its mode or by the coordinator's tool, and the claim is made in the run's own commit.

use super::accept::{Order, accept};
use super::definition::{ActivationMode, ResponseMode, TriggerMode, Workflow};
use super::{TASK, WORKFLOW_ID, library, record, runs, view};
use crate::api::error::{Result, refuse};
use crate::api::field::{Field, Kind};
use crate::api::lookup::short_id;
use crate::api::paging::preview;
use crate::api::view::{Plain, to_json};
use crate::features::action::{Access, Action, Call, Outcome, done};
use crate::kernel::Kernel;
use crate::kernel::agent::Input;
use crate::kernel::attachment::{Attachment, Content};
use crate::kernel::mandate::Authority;
use crate::kernel::record::Piece;
use crate::kernel::run::{self, Subject};
use crate::wit::types::Caller;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::rc::Rc;

const KEY: &str = "workflow-modes";

const STATE: Field = Field::new(
    "state",
    Kind::Choice { values: &["team", "solo", "inherited"], default: None },
    "team uses a workflow; solo uses none; inherited removes this choice",
);
const SCOPE: Field = Field::new(
    "scope",
    Kind::choice(&["session", "next", "project"]),
    "This session, its next message alone, or the workspace's default",
);

pub const MODE: Action = Action::new(
    "mode",
    "Show or choose the workflow that messages to the coordinator go to.",
    &[],
    &[STATE, WORKFLOW_ID, SCOPE],
    mode,
)
.words(2);
pub const OFFERED: Action = Action::new("list", "List them.", &[], &[], offered).access(Access::Read);
pub const DISPATCH: Action = Action::new(
    "run",
    "Start one, and return at once. At most once for each user message.",
    &[WORKFLOW_ID, TASK],
    &[],
    dispatch,
);

/// A workflow's id, or `None` for solo.
type Choice = Option<String>;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Modes {
    project: Option<String>,
    sessions: BTreeMap<String, Choice>,
    next: BTreeMap<String, Choice>,
}

/// What a person's message has been used for.
#[derive(Clone, Serialize, Deserialize)]
struct Claim {
    message_id: String,
    is_solo: bool,
    run: Option<String>,
}

/// What became of a message.
#[derive(Default)]
pub struct Routed {
    /// The run that must end before the coordinator answers.
    pub foreground_run: Option<String>,
    /// For the coordinator, with the message.
    pub note: Option<String>,
    /// For the person.
    pub warnings: Vec<String>,
}

/// The engine's own coordinator works under its message's id. A host's knows only the session's latest.
fn claim_key(session: &str, message_id: Option<&str>) -> String {
    format!("workflow-claim/{session}/{}", message_id.unwrap_or("latest"))
}

fn modes(kernel: &Kernel) -> Result<Rc<Modes>> {
    kernel.store.get_or_default(KEY)
}

fn mode(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let (session, args) = (call.session(), &call.args);
    let library = library::load(kernel)?;
    let choice = match (args.maybe_text(&STATE), args.maybe_text(&WORKFLOW_ID)) {
        (Some("team"), Some(wanted)) => Some(Some(Some(library.workflow(wanted)?.id.clone()))),
        (Some("team"), None) | (_, Some(_)) => {
            refuse!(InvalidInput, "the state team and workflowId must come together")
        }
        (Some("solo"), None) => Some(Some(None)),
        (state, None) => state.map(|_| None),
    };
    if let Some(choice) = choice {
        kernel.store.upsert(KEY, |modes: &mut Modes| {
            let by_session = match args.text(&SCOPE) {
                "project" => return modes.project = choice.flatten(),
                "next" => &mut modes.next,
                _ => &mut modes.sessions,
            };
            by_session.remove(session);
            by_session.extend(choice.map(|choice| (session.to_owned(), choice)));
        })?;
    }
    let modes = modes(kernel)?;
    let describe = |choice: Option<&Choice>| match choice {
        None => (json!({"state": "inherited"}), "inherited".to_owned()),
        Some(None) => (json!({"state": "solo"}), "solo".into()),
        Some(Some(id)) => (
            json!({"state": "team", "workflowId": id}),
            library.workflow_by_id(id).map_or(id, |workflow| &workflow.name).clone(),
        ),
    };
    let [next, own, project] =
        [modes.next.get(session), modes.sessions.get(session), Some(&modes.project)].map(describe);
    let text = format!("next message  {}\nsession       {}\nproject       {}", next.1, own.1, project.1);
    done(Plain { json: json!({"next": next.0, "session": own.0, "project": project.0}), text })
}

/// How many of this workspace's choices name these workflows.
pub fn count_selections(kernel: &Kernel, ids: &[&str]) -> Result<Value> {
    let modes = modes(kernel)?;
    let named = |choices: Vec<&Choice>| choices.into_iter().flatten().filter(|id| ids.contains(&id.as_str())).count();
    let (sessions, next) = (named(modes.sessions.values().collect()), named(modes.next.values().collect()));
    Ok(json!({"sessionModes": sessions, "nextModes": next, "projectDefaults": named(vec![&modes.project])}))
}

pub fn drop_selections(kernel: &mut Kernel, ids: &[&str]) -> Result<()> {
    let is_gone = |id: &String| ids.contains(&id.as_str());
    kernel.store.upsert(KEY, |modes: &mut Modes| {
        modes.project.take_if(|id| is_gone(id));
        [&mut modes.sessions, &mut modes.next]
            .into_iter()
            .for_each(|choices| choices.retain(|_, choice| !choice.iter().any(is_gone)));
    })
}

/// Takes a person's message. `held` is what the coordinator gets when a foreground run has ended.
pub fn on_message(
    kernel: &mut Kernel,
    caller: &Caller,
    text: &str,
    authority: &Authority,
    held: Option<&Input>,
) -> Result<Routed> {
    let (session, modes) = (&caller.session, modes(kernel)?);
    // A message with no words has no goal for a workflow, so it leaves the choice for the next.
    let has_words = !text.trim().is_empty();
    let next = modes.next.get(session).filter(|_| has_words);
    let choice = next.or(modes.sessions.get(session)).unwrap_or(&modes.project);
    if next.is_some() {
        kernel.store.upsert(KEY, |modes: &mut Modes| modes.next.remove(session))?;
    }
    let is_solo = next.or(modes.sessions.get(session)).is_some_and(Option::is_none);
    let mut claim = Claim { message_id: authority.mandate.clone(), is_solo, run: None };
    let mut is_deleted = false;
    let started = kernel.attempt(|kernel| {
        let Some(id) = choice.as_ref().filter(|_| has_words) else { return Ok(Routed::default()) };
        let library = library::load(kernel)?;
        let Some(workflow) = library.workflow_by_id(id) else {
            is_deleted = true;
            refuse!(SquadNotFound, "{id:?} has been deleted");
        };
        if next.is_none() && let Some(note) = left_to_the_coordinator(workflow) {
            return Ok(Routed { note, ..Routed::default() });
        }
        let mut order = Order::new(caller, authority.clone(), library.recipe(workflow)?, text);
        let is_foreground = order.response_mode == ResponseMode::Foreground;
        (order.message_id, order.held) = (Some(claim.message_id.clone()), held.filter(|_| is_foreground).cloned());
        let is_image = |piece: &&Piece| matches!(piece, Piece::Attachment(Attachment { content: Content::Image { .. }, .. }));
        order.images = held.iter().flat_map(|input| &input.pieces).filter(is_image).cloned().collect();
        let record = accept(kernel, order)?;
        claim.run = Some(record.id.clone());
        let note = format!(
            "[pbot] The workflow {} has taken this message, as run {}. Tell the user; do not do its work. A notice will \
             bring its result.",
            to_json(&workflow.name),
            record.id
        );
        let warnings = record.frozen(kernel)?.notes.clone();
        Ok(Routed { note: (!is_foreground).then_some(note), foreground_run: is_foreground.then(|| record.id.clone()), warnings })
    });
    if let Some(id) = choice.as_deref().filter(|_| is_deleted) {
        drop_selections(kernel, &[id])?;
    }
    kernel.store.put(claim_key(session, held.map(|_| authority.mandate.as_str())), claim);
    started.or_else(|error| {
        let warning = format!("The chosen workflow could not start: {}", error.message);
        let note = Some(format!("[pbot] {warning}. Answer the user yourself, and tell them so."));
        Ok(Routed { foreground_run: None, note, warnings: vec![warning] })
    })
}

/// Adds to a message that a foreground run is holding for one of these requests, and says which.
/// The members have their goal already, so only the coordinator will see the addition.
pub fn add_to_held(kernel: &mut Kernel, request_ids: &[String], pieces: &[Piece]) -> Result<Option<String>> {
    for run in run::open(kernel)? {
        if matches!(run.subject, Subject::Workflow(_)) && request_ids.contains(&run.authority.mandate) {
            let mut record = Rc::unwrap_or_clone(record::get(kernel, &run.id)?);
            let Some(held) = &mut record.held else { continue };
            held.pieces.extend_from_slice(pieces);
            record.save(kernel);
            return Ok(Some(run.authority.mandate.clone()));
        }
    }
    Ok(None)
}

/// `Some` when the workflow does not start by itself, with what the coordinator is told.
fn left_to_the_coordinator(workflow: &Workflow) -> Option<Option<String>> {
    let offer = || {
        format!(
            "[pbot] The user has chosen the workflow {}. If this message needs it, start it with pbot_workflow.",
            to_json(&workflow.id)
        )
    };
    match (workflow.activation_mode, workflow.trigger_mode) {
        (Some(ActivationMode::Manual), _) => Some(None),
        (_, Some(TriggerMode::ModelTool)) => Some(Some(offer())),
        _ => None,
    }
}

fn offered(kernel: &mut Kernel, _: &Call) -> Result<Outcome> {
    let describe = |workflow: &Rc<Workflow>| json!({"workflowId": workflow.id, "name": workflow.name, "note": preview(workflow.collab_note.as_deref().unwrap_or_default(), 200)});
    super::transfer::as_document(
        json!({"workflows": library::load(kernel)?.workflows.iter().map(describe).collect::<Vec<_>>()}),
    )
}

fn dispatch(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let key = claim_key(call.session(), call.origin.tool_user.map(|user| user.authority.mandate.as_str()));
    // An MCP client's user writes to the client, so it has no message to claim.
    let claim = kernel.store.get::<Claim>(&key)?.filter(|_| call.origin.caller.call_id.is_some());
    match claim.as_deref() {
        Some(Claim { is_solo: true, .. }) => {
            refuse!(InvalidDispatch, "the user has chosen solo for this message; do the work without a workflow")
        }
        Some(Claim { run: Some(run), .. }) => {
            refuse!(InvalidDispatch, "the user's latest message has already had its workflow, run {}", short_id(run))
        }
        _ => {}
    }
    let library = library::load(kernel)?;
    let recipe = library.recipe(library.workflow(call.args.text(&WORKFLOW_ID))?.as_ref())?;
    let message_id = claim.as_ref().map(|claim| claim.message_id.clone());
    let order = Order { message_id, ..runs::order(kernel, call, recipe, call.args.text(&TASK))? };
    let run = accept(kernel, order)?.id.clone();
    if let Some(claim) = claim {
        kernel.store.put(key, Claim { run: Some(run.clone()), ..Rc::unwrap_or_clone(claim) });
    }
    super::transfer::as_document(view::brief(record::get(kernel, &run)?.as_ref()))
}
