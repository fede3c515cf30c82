//! Runners: which loop an agent works in, and the child process of one that works in pi's.

use super::Kernel;
use super::agent::Agent;
use super::cycle::Ending;
use super::effect;
use super::mandate::Authority;
use super::record::CallRef;
use super::text::Text;
use crate::api::error::{Error, Result, error, refuse};
use crate::wit::process::{ProcessError, Program};
use crate::wit::types::Route;
use serde::{Deserialize, Serialize};
use std::rc::Rc;

pub const PI: &str = "pi";
pub const OLDEST_PI: [u32; 3] = [1, 11, 0];
/// A child's last line, on which pi drops its request and kills its commands.
pub const ABORT: &str = r#"{"type":"abort"}"#;
/// Stands for the model that pi would choose, until it has said which that is.
const DEFAULT_MODEL: &str = "default";

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Runner {
    #[default]
    Builtin,
    Pi(PiOptions),
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct PiOptions {
    pub no_extensions: bool,
    pub no_prompt_templates: bool,
    pub no_context_files: bool,
    /// It is a host's own session: it takes a step only when the host asks for one, and has the host's tools.
    pub relayed: bool,
}

/// An agent's running pi. It outlasts a cycle that completes, until it has been idle for a while.
#[derive(Clone, Serialize, Deserialize)]
pub struct Child {
    pub effect: u64,
    /// The engine's tools that it was started with.
    pub lent: Vec<String>,
    /// Absent while it starts.
    pub greeting: Option<Greeting>,
    /// The model and reasoning effort that it has accepted.
    pub model: Option<(Route, Option<String>)>,
    /// The size of its conversation, as last known.
    pub tokens: u64,
    /// Why it is being ended. Its cycle fails once its standard error has arrived.
    pub fault: Option<String>,
}

/// What a child says of itself when it has started.
#[derive(Clone, Serialize, Deserialize)]
pub struct Greeting {
    pub system: Text,
    pub tools: Vec<String>,
    /// The slash commands of its extensions, which a task must not set off.
    pub commands: Vec<String>,
}

/// Where a cycle stands with its child.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Exchange {
    /// The question that the child is held at.
    pub question: Option<String>,
    /// It is held at the last moment at which input can reach its next model call.
    pub takes_input: bool,
    /// It knows every input before this record.
    pub told: u32,
    /// The last input may be a prompt template, whose expansion is to be recorded.
    pub expands: bool,
    /// The tool calls that it has been allowed to run. It runs them side by side.
    pub begun: Vec<CallRef>,
    /// How the cycle ends if the child settles now.
    pub verdict: Option<Ending>,
    /// The text of a model call that failed.
    pub partial: Option<Text>,
}

impl Exchange {
    /// The child has been given nothing of this cycle.
    pub fn is_unused(&self) -> bool {
        self.told == 0
    }
}

impl Runner {
    pub const NAMES: &[&str] = &["builtin", PI];

    pub fn name(self) -> &'static str {
        Self::NAMES[usize::from(self.is_pi())]
    }

    pub fn is_pi(self) -> bool {
        self != Self::Builtin
    }

    pub fn is_relayed(self) -> bool {
        matches!(self, Self::Pi(PiOptions { relayed: true, .. }))
    }

    /// Why it cannot do work under these limits, if it cannot.
    pub fn objection(self, read_only: bool, confined: bool) -> Option<String> {
        let kind = if read_only { "read-only work" } else { "work that an outsider drives" };
        (self.is_pi() && (read_only || confined))
            .then(|| format!("pi's tools bypass pbot's guard, so the pi runner takes no {kind}; use the built-in one"))
    }

    pub fn ensure_may(self, authority: &Authority) -> Result<()> {
        match self.objection(authority.read_only, authority.confined.is_some()) {
            Some(objection) => refuse!(Forbidden, "{objection}"),
            None => Ok(()),
        }
    }
}

pub fn how_to_install() -> String {
    let [major, minor, patch] = OLDEST_PI;
    format!("pbot needs pi {major}.{minor}.{patch} or newer: npm install -g @earendil-works/pi-coding-agent")
}

impl From<ProcessError> for Error {
    fn from(cause: ProcessError) -> Self {
        match cause {
            ProcessError::Declined(advice) => error!(Unavailable, "the pi runner is off: {advice}"),
            ProcessError::Missing(place) => error!(Unavailable, "pi was not found {place}; {}", how_to_install()),
        }
    }
}

/// The user's settings for pi. Refuses if it is not allowed or not installed.
pub fn settings(kernel: &Kernel) -> Result<Program> {
    Ok(kernel.host.process_describe(PI)?)
}

/// The model for work that names none.
pub fn default_route(settings: &Program) -> Route {
    settings.model.clone().unwrap_or_else(|| Route { provider: PI.into(), model: DEFAULT_MODEL.into() })
}

pub fn is_left_to_pi(route: &Route) -> bool {
    route.provider == PI && route.model == DEFAULT_MODEL
}

fn key(agent_id: &str) -> String {
    format!("child/{agent_id}")
}

pub fn child(kernel: &Kernel, agent_id: &str) -> Result<Option<Rc<Child>>> {
    kernel.store.get(&key(agent_id))
}

pub fn adopt(kernel: &mut Kernel, agent_id: &str, child: Child) {
    kernel.store.put(key(agent_id), child);
}

pub fn update(kernel: &mut Kernel, agent_id: &str, change: impl FnOnce(&mut Child)) -> Result<()> {
    kernel.store.update(&key(agent_id), change)
}

/// Aborts and ends an agent's child, if it has one. The next is rebuilt from the records.
pub fn dismiss(kernel: &mut Kernel, agent: &Agent) -> Result<()> {
    if agent.config.runner.is_pi()
        && let Some(child) = child(kernel, &agent.id)?
    {
        effect::cancel(kernel, child.effect)?;
        kernel.store.delete(key(&agent.id));
    }
    Ok(())
}
