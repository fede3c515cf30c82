//! Accepting a run: its definitions are checked and frozen, and it is stored, before any model is called.

use super::answers::Plan;
use super::definition::{ContextMode, Member, PlanningContext, Recipe, ResponseMode, Routes, is_session_model};
use super::execution::Execution;
use super::prompts::GOAL_LENGTH;
use super::record::{self, Duty, Frozen, Planner, Record, Status, Step, StoredPlan};
use crate::api::error::{Result, refuse};
use crate::api::lookup::short_id;
use crate::api::paging::utf16_len;
use crate::features::agent_options::{PI_TOOLS, USUAL_PI_TOOLS};
use crate::features::toolbox;
use crate::kernel::agent::{self, Input};
use crate::kernel::mandate::{self, Authority};
use crate::kernel::record::Piece;
use crate::kernel::run::{self, Subject};
use crate::kernel::text::Text;
use crate::kernel::{Kernel, record as events, runner};
use crate::wit::types::{Caller, Route};
use std::collections::BTreeMap;
use std::rc::Rc;

const MAX_MEMBERS: usize = 256;
/// Of the conversation, for the planner and for forked members.
const MAX_MESSAGES: usize = 200;

pub struct Order<'a> {
    pub caller: &'a Caller,
    pub authority: Authority,
    pub recipe: Recipe,
    pub is_from_library: bool,
    pub task: &'a str,
    pub response_mode: ResponseMode,
    /// Routes that cannot be used become the caller's model.
    pub maps_routes: bool,
    /// The person's message that led to it.
    pub message_id: Option<String>,
    pub held: Option<Input>,
    pub images: Vec<Piece>,
    pub retry: Option<Retry>,
}

pub struct Retry {
    pub of: String,
    pub plan: StoredPlan,
    /// Completed steps whose results stand.
    pub reused: Vec<Step>,
}

impl<'a> Order<'a> {
    /// For a saved workflow, with its own response mode.
    pub fn new(caller: &'a Caller, authority: Authority, recipe: Recipe, task: &'a str) -> Self {
        let response_mode = recipe.squad.response_mode.unwrap_or(ResponseMode::Foreground);
        Self {
            caller,
            authority,
            recipe,
            is_from_library: true,
            task,
            response_mode,
            maps_routes: false,
            message_id: None,
            held: None,
            images: vec![],
            retry: None,
        }
    }
}

pub fn accept(kernel: &mut Kernel, mut order: Order) -> Result<Rc<Record>> {
    let (session, task) = (&order.caller.session, Text::new(&mut kernel.store, order.task));
    ensure_not_active(kernel, session, &order.recipe.squad.id, &task)?;
    let frozen = freeze(kernel, &order)?;
    let workflow = frozen.recipe.squad.clone();
    let planner = choose_planner(kernel, &order, &frozen.recipe);
    if let Some(tokens) = workflow.token_budget {
        mandate::narrow(kernel, &mut order.authority, tokens);
    }
    let plan = run::Plan {
        session: session.clone(),
        subject: Subject::Workflow(workflow.id.clone()),
        authority: order.authority,
        concurrency: if workflow.is_parallel() { workflow.max_concurrency.unwrap_or(u32::MAX) } else { 1 },
        deadline_at: None,
        reserved: vec![],
        steps: vec![],
    };
    let mut record = Record {
        id: run::start(kernel, plan)?,
        number: 0,
        session: session.clone(),
        workflow_id: workflow.id.clone(),
        workflow_name: workflow.name.clone(),
        task,
        response_mode: order.response_mode,
        status: Status::Planning,
        started_at: kernel.now,
        ended_at: None,
        steps: vec![],
        error: None,
        retry_of: order.retry.as_ref().map(|retry| retry.of.clone()),
        message_id: order.message_id,
        held: order.held,
    };
    record.enter(kernel, frozen)?;
    let mut execution = Execution::of(kernel, record)?;
    match (order.retry, &workflow.execution_order, planner) {
        (Some(retry), ..) => execution.adopt(retry.plan, retry.reused)?,
        (None, Some(order), _) => {
            let plan = Plan::of_everyone(order, &workflow, "The workflow has a fixed order.");
            execution.adopt(StoredPlan { plan, planner: Planner::DeterministicFallback, warning: None }, vec![])?;
        }
        (None, None, Some((planner, route))) => execution.add(Step::new(Duty::Plan(planner, route)), vec![])?,
        (None, None, None) => execution.fall_back("there is no model to plan with")?,
    }
    execution.proceed()
}

fn ensure_not_active(kernel: &Kernel, session: &str, workflow_id: &str, task: &Text) -> Result<()> {
    for run in run::open(kernel)? {
        let is_same = run.session == session && matches!(&run.subject, Subject::Workflow(id) if id == workflow_id);
        if is_same && record::get(kernel, &run.id)?.task == *task {
            refuse!(Conflict, "this workflow is already running this task, as run {}", short_id(&run.id));
        }
    }
    Ok(())
}

/// The leader plans only where there is no conversation whose model would.
fn choose_planner(kernel: &Kernel, order: &Order, recipe: &Recipe) -> Option<(Planner, Route)> {
    let leader =
        recipe.squad.leader_agent_id.as_ref().filter(|_| order.message_id.is_none()).and_then(|id| recipe.member(id));
    let main = order.caller.model.clone().filter(|route| kernel.host.model_describe(route, None).is_ok());
    leader
        .filter(|leader| !leader.runner().is_pi())
        .map(|leader| (Planner::SquadLeader, leader.routes.primary()))
        .or(main.map(|route| (Planner::MainAgent, route)))
}

fn freeze(kernel: &mut Kernel, order: &Order) -> Result<Frozen> {
    let mut frozen = Frozen {
        recipe: order.recipe.clone(),
        tools: BTreeMap::new(),
        is_from_library: order.is_from_library,
        conversation: vec![],
        images: order.images.clone(),
        notes: vec![],
        scripted: false,
    };
    if utf16_len(order.task) > GOAL_LENGTH {
        frozen.notes.push(format!("The goal is over {GOAL_LENGTH} characters, so members see only its start and end. Put long material in a file."));
    }
    if !(1..=MAX_MEMBERS).contains(&order.recipe.agents.len()) {
        refuse!(InvalidDispatch, "a workflow needs 1-{MAX_MEMBERS} members to run");
    }
    for (index, member) in order.recipe.agents.iter().enumerate() {
        let mut resolve = |route| resolve(kernel, order, member, route, &mut frozen);
        let routes = Routes::new(resolve(member.routes.primary())?, member.routes.fallback().map(resolve).transpose()?);
        frozen.recipe.agents[index].routes = routes;
        if member.runner().is_pi() && member.max_tokens.is_some() {
            frozen
                .notes
                .push(format!("{}: pi sets its own limit on an answer, so maxTokens is not applied", member.name));
        }
        frozen.tools.extend(scope(kernel, member)?.map(|tools| (member.id.clone(), tools)));
    }
    let workflow = &order.recipe.squad;
    let plans_with_it = order.message_id.is_some() && workflow.planning_context != Some(PlanningContext::Current);
    if let Some(main) = agent::main(kernel, &order.caller.session)?
        && (plans_with_it || workflow.context_mode == Some(ContextMode::Fork))
    {
        let dialogue = events::dialogue(&kernel.store, &main.id, MAX_MESSAGES)?;
        frozen.conversation = dialogue.into_iter().map(|message| Text::new(&mut kernel.store, message)).collect();
    }
    Ok(frozen)
}

fn resolve(kernel: &Kernel, order: &Order, member: &Member, route: Route, frozen: &mut Frozen) -> Result<Route> {
    if member.runner().is_pi() {
        if let Some(objection) = member.runner().objection(order.caller.read_only, false) {
            refuse!(Forbidden, "the member {} cannot run: {objection}", member.name);
        }
        let default = runner::default_route(&runner::settings(kernel)?);
        return Ok(if is_session_model(&route) { default } else { route });
    }
    let own = (!is_session_model(&route)).then(|| kernel.host.model_describe(&route, None));
    let (route, info) = match (own, &order.caller.model) {
        (Some(Ok(info)), _) => (route, info),
        (None, None) => refuse!(NoModel, "{} uses the session's model, and no model is configured", member.name),
        (None, Some(model)) => (model.clone(), kernel.host.model_describe(model, None)?),
        (Some(Err(_)), Some(model)) if order.maps_routes => {
            let (name, Route { provider, model: wanted }) = (&member.name, &route);
            frozen.notes.push(format!(
                "{name}: {provider}/{wanted} is not configured, so {}/{} is used",
                model.provider, model.model
            ));
            (model.clone(), kernel.host.model_describe(model, None)?)
        }
        (Some(Err(failure)), _) => refuse!(
            InvalidDispatch,
            "the member {} cannot use {}/{}: {}. Configure it, or run with --model to use that model instead",
            member.name,
            route.provider,
            route.model,
            failure.message
        ),
    };
    frozen.scripted |= info.scripted;
    Ok(route)
}

/// The tools that a member is limited to, if it is. None of them can delegate.
fn scope(kernel: &Kernel, member: &Member) -> Result<Option<Vec<String>>> {
    let Some(scope) = &member.tool_scope else { return Ok(None) };
    let (known, usual) = match member.runner().is_pi() {
        true => (PI_TOOLS.map(String::from).into(), USUAL_PI_TOOLS),
        false => (toolbox::tool_names(kernel, agent::Kind::Worker), usize::MAX),
    };
    if let Some(unknown) = scope.allow.iter().flatten().find(|name| !known.contains(name)) {
        refuse!(
            InvalidDispatch,
            "the member {} allows {unknown:?}, which is no tool that it can have; there are {}",
            member.name,
            known.join(", ")
        );
    }
    let mut tools = scope.allow.clone().unwrap_or_else(|| known.into_iter().take(usual).collect());
    tools.retain(|name| !scope.deny.iter().flatten().any(|denied| denied == name));
    Ok(Some(tools))
}
