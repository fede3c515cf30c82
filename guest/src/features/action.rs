//! How a feature declares a command or a tool, and what its handler is given.

use super::request_key;
use crate::api::error::{Result, error, refuse};
use crate::api::field::{Field, Kind, Shape};
use crate::api::paging::preview;
use crate::api::validate::{Args, Writer, validate};
use crate::api::view::{View, to_json};
use crate::kernel::bot::{self, Bot};
use crate::kernel::cycle::Ending;
use crate::kernel::mandate::{self, Authority, Party};
use crate::kernel::{Kernel, agent};
use crate::turn::tool::{ToolStep, ToolUser};
use crate::wit::agent::CycleCause;
use crate::wit::command::{Fraction, Pending};
use crate::wit::types::{Caller, Role};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use std::rc::Rc;

const MAX_SESSION_NAME: usize = 128;

pub const TIMEOUT: Field = Field::new(
    "timeoutSeconds",
    Kind::Int { min: 1, max: 86_400, default: None },
    "Give up waiting after this long. The work goes on.",
);

pub struct Command {
    pub name: &'static str,
    pub summary: &'static str,
    /// Its name as a model's tool, if it is one.
    pub tool: Option<&'static str>,
    pub actions: &'static [Action],
}

#[derive(Clone, Copy)]
pub struct Action {
    /// Empty for the only action of a command that takes no `action` field.
    pub name: &'static str,
    pub summary: &'static str,
    pub shape: Shape,
    /// How many of its first fields a command line may give without flags.
    pub words: usize,
    pub access: Access,
    pub callers: Callers,
    pub run: fn(&mut Kernel, &Call) -> Result<Outcome>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Access {
    Read,
    Query,
    Wait,
    Write,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Callers {
    Human,
    /// A person or the coordinator.
    Managers,
    /// The tree's bots too.
    Bots,
    /// Specialists too.
    Anyone,
}

/// A model's tool that is not a command.
pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    pub shape: Shape,
    /// It changes files, so read-only work may not use it.
    pub writes: bool,
    pub run: fn(&mut Kernel, &ToolUser, &Args) -> Result<ToolStep>,
}

/// Where a call comes from.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub caller: &'a Caller,
    /// Set when one of this engine's own agents calls.
    pub tool_user: Option<&'a ToolUser<'a>>,
    pub continuation: Option<&'a str>,
}

pub struct Call<'a> {
    pub origin: Origin<'a>,
    pub args: Args,
}

pub enum Outcome {
    Done { view: Box<dyn View>, succeeded: bool },
    Pending(Pending),
}

pub fn done(view: impl View) -> Result<Outcome> {
    Ok(Outcome::Done { view: Box::new(view), succeeded: true })
}

impl Action {
    /// A write that managers may make, with its required fields as words. The methods below vary it.
    pub const fn new(
        name: &'static str,
        summary: &'static str,
        required: &'static [Field],
        optional: &'static [Field],
        run: fn(&mut Kernel, &Call) -> Result<Outcome>,
    ) -> Self {
        let shape = Shape { required, optional };
        Self { name, summary, shape, words: required.len(), access: Access::Write, callers: Callers::Managers, run }
    }

    pub const fn access(self, access: Access) -> Self {
        Self { access, ..self }
    }

    pub const fn callers(self, callers: Callers) -> Self {
        Self { callers, ..self }
    }

    pub const fn words(self, words: usize) -> Self {
        Self { words, ..self }
    }

    pub const fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }
}

impl Command {
    /// One that exists to be a model's tool of the same name.
    pub const fn tool(name: &'static str, summary: &'static str, action: &'static [Action; 1]) -> Self {
        Self { name, summary, tool: Some(name), actions: action }
    }

    /// A first action called `show` that needs no field is taken when the input names none.
    pub fn default_action(&self) -> Option<&Action> {
        self.actions.first().filter(|first| first.name == "show" && first.shape.required.is_empty())
    }

    /// Validates `input` and runs the action that it names.
    pub fn run(
        &self,
        kernel: &mut Kernel,
        origin: Origin,
        mut input: Map<String, Value>,
        writer: Writer,
    ) -> Result<Outcome> {
        let Caller { session, role, .. } = origin.caller;
        if session.is_empty()
            || session.len() > MAX_SESSION_NAME
            || session.contains(|c: char| c == '/' || c.is_control())
        {
            refuse!(
                InvalidInput,
                "a session name must be 1-{MAX_SESSION_NAME} bytes, with no slash or control character"
            );
        }
        let action = self.choose(&mut input, role)?;
        let subject = format!("{} {}", self.name, action.name);
        let subject = subject.trim_end();
        match (action.callers, role) {
            (Callers::Human, Role::Coordinator | Role::Member(_)) => {
                refuse!(Forbidden, "only a person may use {subject}")
            }
            (Callers::Managers, Role::Member(_)) => refuse!(Forbidden, "a specialist may not use {subject}"),
            (Callers::Bots, Role::Member(id)) if !agent::get(kernel, id)?.config.kind.takes_errands() => {
                refuse!(Forbidden, "a specialist may not use {subject}")
            }
            _ => {}
        }
        let keyed = request_key::take(&mut input, subject, action.access)?;
        let foreign: Vec<_> = self.actions.iter().flat_map(|action| action.shape.fields()).collect();
        let args = validate(subject, action.shape, &foreign, input, writer)?;
        let call = Call { origin, args };
        match keyed {
            Some(keyed) => keyed.run_once(kernel, session, |kernel| (action.run)(kernel, &call)),
            None => (action.run)(kernel, &call),
        }
    }

    fn choose(&self, input: &mut Map<String, Value>, role: &Role) -> Result<&Action> {
        if let [only] = self.actions
            && only.name.is_empty()
        {
            return Ok(only);
        }
        let wanted = input.shift_remove("action").unwrap_or_default();
        let default = self.default_action().filter(|_| wanted.is_null() && *role == Role::Human);
        if let Some(action) = self.actions.iter().find(|action| wanted == action.name).or(default) {
            return Ok(action);
        }
        let names: Vec<_> = self.actions.iter().map(|action| action.name).collect();
        let got =
            if wanted.is_null() { "it is missing".into() } else { format!("got {}", preview(&wanted.to_string(), 64)) };
        refuse!(InvalidInput, "action must be one of {}; {got}", names.join(", "))
    }
}

impl Outcome {
    /// Asks to be called again after the next tick, with `state`.
    pub fn later(state: &impl Serialize) -> Result<Self> {
        Ok(Self::Pending(Pending { continuation: to_json(state), retry_at: None, progress: None, aside: false }))
    }

    /// Asks to be called again at once.
    pub fn again(kernel: &Kernel, state: &impl Serialize, progress: Option<Fraction>) -> Result<Self> {
        Ok(Self::Pending(Pending { continuation: to_json(state), retry_at: Some(kernel.now), progress, aside: false }))
    }

    /// As `again`, when all that is left is reading.
    pub fn aside(kernel: &Kernel, state: &impl Serialize) -> Result<Self> {
        let (continuation, retry_at) = (to_json(state), Some(kernel.now));
        Ok(Self::Pending(Pending { continuation, retry_at, progress: None, aside: true }))
    }
}

impl Call<'_> {
    /// The state that this call was last pending with.
    pub fn resumed<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let state = self.origin.continuation.map(serde_json::from_str).transpose();
        state.map_err(|_| error!(InvalidInput, "the continuation is not one that this command gave"))
    }

    /// For work that this call stops.
    pub fn stop_ending(&self) -> Ending {
        let intended = *self.role() == Role::Coordinator;
        let reason = if intended { "the coordinator stopped it" } else { "the user stopped it" };
        Ending { intended, ..Ending::new(CycleCause::Stopped, reason) }
    }

    pub fn session(&self) -> &str {
        &self.origin.caller.session
    }

    pub fn role(&self) -> &Role {
        &self.origin.caller.role
    }

    /// The bot that calls. A person and the coordinator act as the root.
    pub fn bot(&self, kernel: &Kernel) -> Result<Rc<Bot>> {
        let Role::Member(id) = self.role() else { return bot::get(kernel, &bot::root_id(self.session())) };
        let bot = bot::of_agent(kernel, agent::get(kernel, id)?.as_ref())?;
        bot.ok_or_else(|| error!(Forbidden, "only a bot may do this"))
    }

    /// For the work that this call starts: the calling agent's own, or else a new mandate.
    pub fn authority(&self, kernel: &mut Kernel, planned_calls: u32) -> Result<Authority> {
        match self.origin.tool_user {
            Some(user) => {
                Ok(Authority { read_only: user.is_read_only(), by: Party::of(self.role()), ..user.authority.clone() })
            }
            None => mandate::grant(kernel, self.origin.caller, planned_calls),
        }
    }

    /// The outcome of a `wait` action. `succeeded` is `None` while the work is not over; if
    /// `TIMEOUT` passes first, the view is given as it stands, and has not succeeded.
    pub fn wait<V: View>(
        &self,
        now: u64,
        succeeded: Option<bool>,
        view: impl FnOnce() -> Result<V>,
    ) -> Result<Outcome> {
        let deadline = match self.origin.continuation {
            Some(continuation) => continuation.parse().ok(),
            None => self.args.maybe_int(&TIMEOUT).map(|seconds| now + u64::from(seconds) * 1000),
        };
        if succeeded.is_none() && deadline.is_none_or(|deadline| now < deadline) {
            let continuation = deadline.map(|deadline| deadline.to_string()).unwrap_or_default();
            return Ok(Outcome::Pending(Pending { continuation, retry_at: deadline, progress: None, aside: false }));
        }
        Ok(Outcome::Done { view: Box::new(view()?), succeeded: succeeded.unwrap_or(false) })
    }
}
