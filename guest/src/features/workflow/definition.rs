//! Members and workflows as they are saved. Files call them agents and squads. An omitted field
//! stays omitted, so that what was imported exports the same.

use crate::api::lookup::Named;
use crate::kernel::runner::{PI, PiOptions, Runner};
use crate::wit::types::Route;
use serde::{Deserialize, Serialize};

/// As provider and model, stands for the model of whoever runs the workflow.
pub const SESSION_MODEL: &str = "default";
const DEFAULT_HANDOFF_LENGTH: u32 = 16_000;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    pub id: String,
    pub name: String,
    pub system_prompt: String,
    #[serde(flatten)]
    pub routes: Routes,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_scope: Option<ToolScope>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runner: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Routes {
    pub provider: String,
    pub model: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback_provider: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback_model: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolScope {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deny: Option<Vec<String>>,
}

/// Declares a struct whose fields after the `;` may be omitted.
macro_rules! with_omitted {
    ($name:ident { $($required:ident: $kind:ty),*; $($optional:ident: $optional_kind:ty),* $(,)? }) => {
        #[derive(Clone, PartialEq, Serialize, Deserialize)]
        #[serde(rename_all = "camelCase")]
        pub struct $name {
            $(pub $required: $kind,)*
            $(#[serde(skip_serializing_if = "Option::is_none")] pub $optional: Option<$optional_kind>,)*
        }
    };
}

/// Declares an enum of words, in kebab case.
macro_rules! words {
    ($($name:ident { $($case:ident),* })*) => {$(
        #[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum $name { $($case),* }
    )*};
}
pub(super) use words;

with_omitted!(Workflow {
    id: String,
    name: String,
    members: Vec<String>;
    collab_note: String,
    execution_order: Vec<String>,
    execution_mode: ExecutionMode,
    context_mode: ContextMode,
    leader_agent_id: String,
    trigger_mode: TriggerMode,
    failure_policy: FailurePolicy,
    max_concurrency: u32,
    member_timeout_ms: u64,
    token_budget: u64,
    handoff_summary_max_chars: u32,
    activation_mode: ActivationMode,
    member_selection_mode: SelectionMode,
    response_mode: ResponseMode,
    planning_context: PlanningContext,
    planner_max_tokens: u64,
    quality_gate: QualityGate,
});

with_omitted!(QualityGate { reviewer_agent_id: String, repair_agent_id: String, max_rounds: u32; criteria: String });

words! {
    ExecutionMode { Serial, Parallel }
    ContextMode { Spawn, Fork, Chain }
    TriggerMode { Guaranteed, ModelTool }
    FailurePolicy { Continue, Stop, RetryOnce }
    ActivationMode { Always, Smart, Manual }
    SelectionMode { All, Adaptive }
    ResponseMode { Foreground, Background }
    PlanningContext { Current, Recent, Full }
}

/// A workflow with exactly its members: a recipe's body, a version, and what a run is frozen with.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub squad: Workflow,
    pub agents: Vec<Member>,
}

impl Member {
    pub fn runner(&self) -> Runner {
        if self.runner.as_deref() == Some(PI) { Runner::Pi(PiOptions::default()) } else { Runner::Builtin }
    }
}

impl Routes {
    pub fn primary(&self) -> Route {
        Route { provider: self.provider.clone(), model: self.model.clone() }
    }

    pub fn fallback(&self) -> Option<Route> {
        Some(Route { provider: self.fallback_provider.clone()?, model: self.fallback_model.clone()? })
    }

    pub fn new(primary: Route, fallback: Option<Route>) -> Self {
        let (fallback_provider, fallback_model) = fallback.map(|route| (route.provider, route.model)).unzip();
        Self { provider: primary.provider, model: primary.model, fallback_provider, fallback_model }
    }
}

pub fn is_session_model(route: &Route) -> bool {
    route.provider == SESSION_MODEL && route.model == SESSION_MODEL
}

impl Workflow {
    pub fn is_parallel(&self) -> bool {
        self.execution_mode == Some(ExecutionMode::Parallel)
    }

    pub fn handoff_length(&self) -> usize {
        self.handoff_summary_max_chars.unwrap_or(DEFAULT_HANDOFF_LENGTH) as usize
    }

    pub fn uses(&self, member_id: &str) -> bool {
        self.members.iter().any(|id| id == member_id)
    }

    /// Every place that refers to a member.
    pub fn references(&mut self) -> impl Iterator<Item = &mut String> {
        let gate =
            self.quality_gate.iter_mut().flat_map(|gate| [&mut gate.reviewer_agent_id, &mut gate.repair_agent_id]);
        self.members
            .iter_mut()
            .chain(self.execution_order.iter_mut().flatten())
            .chain(&mut self.leader_agent_id)
            .chain(gate)
    }
}

impl Recipe {
    pub fn member(&self, id: &str) -> Option<&Member> {
        self.agents.iter().find(|member| member.id == id)
    }

    pub fn name_of<'a>(&'a self, id: &'a str) -> &'a str {
        self.member(id).map_or(id, |member| &member.name)
    }
}

macro_rules! named {
    ($($kind:ty),*) => {$(
        impl Named for $kind {
            fn id(&self) -> &str {
                &self.id
            }

            fn name(&self) -> &str {
                &self.name
            }
        }
    )*};
}
named!(Member, Workflow);
