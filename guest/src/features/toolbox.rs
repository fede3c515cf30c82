//! What an agent is equipped with: its instructions, and tools from the catalog, the features and the host.

use super::action::{Callers, Command, Origin, Outcome, Tool};
use super::{COMMANDS, TOOLS, catalog, coordinator, social, team, tree, workspace};
use crate::api::error::{Error, Result, refuse};
use crate::api::field::{Field, Kind as FieldKind};
use crate::api::paging::preview;
use crate::api::schema;
use crate::api::validate::{Writer, validate};
use crate::kernel::agent::{Agent, Config, Kind};
use crate::kernel::text::sha256_hex;
use crate::kernel::{Kernel, bot};
use crate::turn::tool::{ToolOutput, ToolStep, ToolUse};
use crate::turn::{Equipment, Prelude};
use crate::wit::model::ToolSpec;
use crate::wit::tools;
use crate::wit::types::{Caller, Role};
use serde_json::Value;
use std::cell::RefCell;
use std::rc::Rc;

const SPECIALIST_ROLE: &str = include_str!("specialists/role.md");
pub const COORDINATOR_ROLE: &str = include_str!("coordinator/role.md");

pub const THINKING: Field =
    Field::new("thinking", FieldKind::Line { max: 32 }, "Reasoning effort, such as none, low or high");
pub const TOOLS_FIELD: Field = Field::new(
    "tools",
    FieldKind::List { item: &FieldKind::Line { max: 128 }, min: 1, max: 256 },
    "Allow only these tools",
);

/// Lives for one tick, in which agents of one outfit share a prelude.
#[derive(Default)]
pub struct Toolbox {
    preludes: RefCell<Vec<(Outfit, Rc<Prelude>)>>,
}

/// All that decides which tools an agent has.
#[derive(PartialEq)]
struct Outfit {
    config: Rc<Config>,
    withheld: Vec<String>,
    switches: social::Switches,
}

enum Offer {
    Command(&'static str, &'static Command),
    Local(&'static Tool),
    Host(ToolSpec),
}

impl Offer {
    fn name(&self) -> &str {
        match self {
            Self::Command(name, _) => name,
            Self::Local(tool) => tool.name,
            Self::Host(spec) => &spec.name,
        }
    }

    fn into_spec(self) -> ToolSpec {
        match self {
            Self::Command(name, command) => catalog::tool_spec(name, command),
            Self::Local(tool) => ToolSpec {
                name: tool.name.into(),
                description: tool.description.into(),
                parameters: schema::object(tool.shape, schema::brief).to_string(),
            },
            Self::Host(spec) => spec,
        }
    }
}

/// Every tool that an agent of this kind could have. The host is asked only when its tools are reached.
fn offers(kernel: &Kernel, kind: Kind) -> impl Iterator<Item = Offer> {
    let may_use = move |command: &Command| match kind {
        Kind::Main => true,
        Kind::Bot | Kind::Envoy => command.actions.iter().any(|action| action.callers == Callers::Bots),
        Kind::Specialist | Kind::Worker => command.actions.iter().all(|action| action.callers == Callers::Anyone),
    };
    let commands = COMMANDS
        .iter()
        .filter_map(move |command| Some(Offer::Command(command.tool.filter(|_| may_use(command))?, command)));
    let hosted = std::iter::once_with(|| kernel.host.tools_list()).flatten();
    // A host's own `read` or `write` would get round the guard, and its `pbot_agent` round the roles.
    let is_ours = |name: &str| {
        TOOLS.iter().any(|tool| tool.name == name) || COMMANDS.iter().any(|command| command.tool == Some(name))
    };
    let hosted = hosted.filter(move |spec| !is_ours(&spec.name)).map(Offer::Host);
    TOOLS.iter().map(|tool| Offer::Local(tool)).chain(commands).chain(hosted)
}

impl Outfit {
    fn of(kernel: &Kernel, agent: &Agent) -> Result<Self> {
        let (config, bot) = (agent.config.clone(), bot::of_agent(kernel, agent)?);
        let is_confined = config.kind == Kind::Envoy;
        let switches = match &bot {
            _ if is_confined => {
                let confined = agent.running_cycle().and_then(|cycle| cycle.authority.confined.as_deref());
                social::Switches::for_others(kernel, confined)?
            }
            Some(bot) => social::Switches::for_owner(kernel, &bot.id)?,
            None => Default::default(),
        };
        let withheld = bot.map(|bot| {
            Ok::<_, Error>([tree::withheld(kernel, &bot, is_confined)?, social::withheld(kernel, &bot)?].concat())
        });
        Ok(Self { config, withheld: withheld.transpose()?.unwrap_or_default(), switches })
    }

    fn offers<'a>(&'a self, kernel: &'a Kernel) -> impl Iterator<Item = Offer> + 'a {
        offers(kernel, self.config.kind).filter(|offer| {
            let (config, name) = (&self.config, offer.name());
            // Delegating lends nothing, since the same switches follow the work.
            let is_switched_on = self.switches.allow(name) || tree::DELEGATION.contains(&name);
            let is_withheld = workspace::withholds(config, name) || self.withheld.iter().any(|tool| tool == name);
            config.allows(name) && is_switched_on && !is_withheld
        })
    }
}

fn names(offers: impl Iterator<Item = Offer>) -> Vec<String> {
    offers.map(|offer| offer.name().to_owned()).collect()
}

/// The system prompt's share for a coordinator that a host runs.
pub fn hosted_role(kernel: &Kernel, session: &str) -> Result<String> {
    let brief = tree::brief(kernel, bot::get(kernel, &bot::root_id(session))?.as_ref(), false)?;
    Ok(format!("{COORDINATOR_ROLE}{}{brief}", workspace::hosted_instructions(kernel)?))
}

pub fn tool_names(kernel: &Kernel, kind: Kind) -> Vec<String> {
    names(offers(kernel, kind))
}

/// Checks a restriction to `tools`, where there is one.
pub fn restriction(kernel: &Kernel, kind: Kind, tools: &[&str]) -> Result<Option<Vec<String>>> {
    if tools.is_empty() {
        return Ok(None);
    }
    let known = tool_names(kernel, kind);
    if let Some(unknown) = tools.iter().find(|tool| !known.iter().any(|name| name == *tool)) {
        refuse!(
            InvalidInput,
            "tools: {unknown:?} is not a tool that this agent can have; there are {}",
            known.join(", ")
        );
    }
    Ok(Some(tools.iter().map(|tool| (*tool).to_owned()).collect()))
}

impl Toolbox {
    /// All but what is a bot's own.
    fn shared_prelude(&self, kernel: &Kernel, agent: &Agent) -> Result<Rc<Prelude>> {
        let (outfit, config) = (Outfit::of(kernel, agent)?, &agent.config);
        if let Some((_, prelude)) = self.preludes.borrow().iter().find(|(known, _)| *known == outfit) {
            return Ok(prelude.clone());
        }
        let folder = format!("\nWorking folder: {}", config.cwd);
        let at_work = |role: &str| Ok::<_, Error>(format!("{role}{folder}{}", workspace::instructions(kernel, agent)?));
        let system = match config.kind {
            Kind::Main => at_work(COORDINATOR_ROLE)?,
            Kind::Bot => at_work(tree::ROLE)?,
            Kind::Specialist | Kind::Worker => at_work(SPECIALIST_ROLE)?,
            // The workspace's instructions are the owner's private files.
            Kind::Envoy => [social::ENVOY_ROLE, if outfit.switches.reaches_files() { &folder } else { "" }].concat(),
        };
        let is_usable = |offer: &Offer| !matches!(offer, Offer::Local(tool) if tool.writes && config.read_only);
        let tools: Vec<_> = outfit.offers(kernel).filter(is_usable).map(Offer::into_spec).collect();
        let everything =
            tools.iter().fold(system.clone(), |text, tool| text + &tool.name + &tool.description + &tool.parameters);
        let prelude = Rc::new(Prelude { digest: digest(&everything), system, tools });
        self.preludes.borrow_mut().push((outfit, prelude.clone()));
        Ok(prelude)
    }
}

fn digest(text: &str) -> String {
    sha256_hex(text.as_bytes())[..16].into()
}

impl Equipment for Toolbox {
    fn prelude(&self, kernel: &Kernel, agent: &Agent) -> Result<Rc<Prelude>> {
        let shared = self.shared_prelude(kernel, agent)?;
        let brief =
            bot::of_agent(kernel, agent)?.map(|bot| tree::brief(kernel, &bot, agent.config.kind == Kind::Envoy));
        let Some(brief) = brief.transpose()?.filter(|brief| !brief.is_empty()) else { return Ok(shared) };
        let (system, digest) = (format!("{}{brief}", shared.system), digest(&format!("{}{brief}", shared.digest)));
        Ok(Rc::new(Prelude { system, digest, tools: shared.tools.clone() }))
    }

    fn before_step(&self, kernel: &mut Kernel, agent: &Agent, room: usize) -> Result<()> {
        if agent.is_main() { coordinator::deliver_notices(kernel, agent, room) } else { Ok(()) }
    }

    fn standing_facts(&self, kernel: &Kernel, agent: &Agent) -> Result<Option<String>> {
        let roster =
            || Ok([coordinator::roster(kernel, &agent.session)?, team::roster(kernel, &agent.session)?].concat());
        agent.is_main().then(roster).transpose()
    }

    fn on_files_changed(&self, kernel: &mut Kernel, agent: &Agent) -> Result<()> {
        workspace::on_files_changed(kernel, agent)
    }

    fn run_tool(&self, kernel: &mut Kernel, tool_use: ToolUse) -> Result<ToolStep> {
        let ToolUse { name, arguments, by } = tool_use;
        let (config, outfit) = (&by.agent.config, Outfit::of(kernel, by.agent)?);
        let allowed = || outfit.offers(kernel);
        let Some(offer) = allowed().find(|offer| offer.name() == name) else {
            refuse!(NotFound, "you have no tool {:?}; you have {}", preview(name, 64), names(allowed()).join(", "));
        };
        match offer {
            Offer::Local(tool) if tool.writes && by.is_read_only() => {
                refuse!(Forbidden, "this work is read-only, so {name} changed nothing; describe the change instead")
            }
            Offer::Local(tool) => (tool.run)(kernel, &by, &validate(name, tool.shape, &[], arguments, Writer::Model)?),
            Offer::Command(_, command) => {
                let caller = Caller {
                    session: by.agent.session.clone(),
                    role: if by.agent.is_main() { Role::Coordinator } else { Role::Member(by.agent.id.clone()) },
                    // Models reuse their own call ids from one turn to the next.
                    call_id: Some(format!("{}.{}", by.call.seq, by.call.part)),
                    model: Some(config.route.clone()),
                    thinking: config.thinking.clone(),
                    read_only: by.is_read_only(),
                    unattended: by.authority.unattended,
                    max_tokens: None,
                    max_calls: None,
                };
                let origin = Origin { caller: &caller, tool_user: Some(&by), continuation: by.continuation };
                Ok(match command.run(kernel, origin, arguments, Writer::Model)? {
                    Outcome::Done { view, .. } => ToolStep::Done(ToolOutput::text(view.json())),
                    Outcome::Pending(pending) => {
                        ToolStep::Wait { continuation: pending.continuation, retry_at: pending.retry_at }
                    }
                })
            }
            Offer::Host(_) => {
                let arguments = Value::Object(arguments).to_string();
                let (session, cwd, read_only) = (by.agent.session.clone(), config.cwd.clone(), by.is_read_only());
                let call = tools::Call { name: name.into(), arguments, session, cwd, read_only, approved: false };
                let Some(reason) = kernel.host.tools_needs_approval(&call) else { return Ok(ToolStep::Host(call)) };
                let subject = format!("{name} {} in {}", call.arguments, call.cwd);
                let ask = by.approval(format!("{reason}\n{subject}"), &subject)?;
                Ok(ask.unwrap_or(ToolStep::Host(tools::Call { approved: true, ..call })))
            }
        }
    }
}
