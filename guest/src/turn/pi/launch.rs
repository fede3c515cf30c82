//! Starting a child on an agent's conversation so far, and giving it its model.

use super::protocol::{self, Hello};
use super::{Turn, fault, session, write};
use crate::api::error::Result;
use crate::kernel::Kernel;
use crate::kernel::agent::{self, Agent};
use crate::kernel::effect::{self, Action, Owner};
use crate::kernel::record::{self, Event};
use crate::kernel::runner::{self, Child, Greeting, OLDEST_PI, PI, Runner};
use crate::kernel::text::{Text, sha256_hex};
use crate::turn::Prelude;
use crate::turn::conversation::Conversation;
use crate::wit::model::ToolSpec;
use crate::wit::process::{Argument, File, Launch};
use serde_json::{Value, json};
use std::rc::Rc;

const EXTENSION: &str = include_str!("extension.mjs");
const TEAM_TOOL: &str = "pbot_team_message";
/// About what pi's instructions and tools take, until a provider has counted them.
const PRELUDE_TOKENS: u64 = 1500;
const DEFAULT_WINDOW: u32 = 128_000;

/// The names of the engine's tools that a child is to have beside its own.
pub fn lent_names(kernel: &Kernel, agent: &Agent) -> Vec<String> {
    if agent.config.runner.is_relayed() {
        return kernel.host.tools_list().into_iter().map(|tool| tool.name).collect();
    }
    let has_been_in_a_team = agent.lease.is_some();
    (has_been_in_a_team && agent.config.allows(TEAM_TOOL)).then(|| TEAM_TOOL.into()).into_iter().collect()
}

/// `known` is the first record that the child is not to find in its session file.
pub fn spawn(turn: &mut Turn, agent: &Agent, lent: Vec<String>, known: u32) -> Result<()> {
    let Turn { kernel, equipment, .. } = turn;
    let (config, Runner::Pi(options)) = (&agent.config, agent.config.runner) else { return Ok(()) };
    let bare = Prelude { system: String::new(), tools: vec![], digest: String::new() };
    let mut conversation = Conversation::new(&kernel.store, agent, &bare)?;
    conversation.read_up_to(&kernel.store, &agent.id, known)?;
    let declare = |ToolSpec { name, description, parameters }| json!({"name": name, "description": description, "parameters": protocol::parse::<Value>(&parameters)});
    let offered = if lent.is_empty() { vec![] } else { equipment.prelude(kernel, agent)?.tools.clone() };
    let tools: Value = offered.into_iter().filter(|tool| lent.contains(&tool.name)).map(declare).collect();

    let text = |word: &str| Argument::Text(word.into());
    let mut arguments = vec![
        text("--mode"),
        text("rpc"),
        text("--session"),
        Argument::File(File {
            // A child that is still ending must not write to its successor's file.
            name: format!("session-{}-{known}.jsonl", kernel.now),
            text: session::file(agent, &conversation.request.messages, kernel.now),
        }),
        text("--extension"),
        Argument::File(File { name: "pbot.mjs".into(), text: format!("const LENT = {tools};\n{EXTENSION}") }),
    ];
    let flags = [
        ("--no-extensions", options.no_extensions),
        ("--no-prompt-templates", options.no_prompt_templates),
        ("--no-context-files", options.no_context_files),
        ("--no-skills", config.no_skills),
        ("--no-mcp", config.tools.is_some()),
    ];
    arguments.extend(flags.iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| text(flag)));
    match &config.tools {
        Some(allowed) if allowed.is_empty() => arguments.push(text("--no-tools")),
        Some(allowed) => arguments.extend([text("--tools"), text(&allowed.join(","))]),
        None => {}
    }
    let owned = |prefixes: &[&str]| prefixes.iter().map(|&prefix| prefix.into()).collect();
    let launch = Launch {
        name: PI.into(),
        folder: if options.relayed { "main".into() } else { agent.id.clone() },
        arguments,
        cwd: config.cwd.clone(),
        ignored: owned(protocol::IGNORED),
        unhurried: owned(protocol::UNHURRIED),
    };
    let effect = effect::start(kernel, Owner::Agent(agent.id.clone()), Action::Spawn(launch))?;
    let tokens = PRELUDE_TOKENS + conversation.weighed_tokens();
    runner::adopt(kernel, &agent.id, Child { effect, lent, greeting: None, model: None, tokens, fault: None });
    Ok(())
}

/// Why a child that has greeted cannot be used, if it cannot.
fn shortcoming(agent: &Agent, hello: &Hello) -> Option<String> {
    let version: Vec<u32> = hello.version.split(['.', '-']).map_while(|number| number.parse().ok()).collect();
    if version[..] < OLDEST_PI[..] {
        return Some(format!("pi {} is too old; {}", hello.version, runner::how_to_install()));
    }
    let has_model = hello.model.as_ref().is_some_and(|route| route.provider != "unknown");
    (runner::is_left_to_pi(&agent.config.route) && !has_model)
        .then(|| "pi has no model; run pi and use /login, or give it a provider's key".into())
}

pub fn on_hello(kernel: &mut Kernel, agent: &Agent, child: &Child, hello: Hello) -> Result<()> {
    let shortcoming = shortcoming(agent, &hello);
    let Hello { model, system, tools, commands, .. } = hello;
    let greeting = Greeting { system: Text::new(&mut kernel.store, system), tools, commands };
    runner::update(kernel, &agent.id, |child| child.greeting = Some(greeting))?;
    if let Some(shortcoming) = shortcoming {
        return fault(kernel, agent, child, shortcoming);
    }
    let route = model.filter(|_| runner::is_left_to_pi(&agent.config.route)).unwrap_or(agent.config.route.clone());
    write(kernel, child, &protocol::set_model(&route));
    agent::update(kernel, &agent.id, |agent| Rc::make_mut(&mut agent.config).route = route)
}

/// `model` is pi's description of the model that it has accepted.
pub fn on_model_set(kernel: &mut Kernel, agent: &Agent, child: &Child, model: &Value) -> Result<()> {
    let (route, thinking) = (&agent.config.route, &agent.config.thinking);
    thinking.iter().for_each(|effort| write(kernel, child, &protocol::set_thinking(effort)));
    runner::update(kernel, &agent.id, |child| child.model = Some((route.clone(), thinking.clone())))?;
    let Some(Greeting { system, tools, .. }) = child.greeting.clone() else { return Ok(()) };
    let digest = format!("{PI}/{}", &sha256_hex(json!([system, tools, route]).to_string().as_bytes())[..16]);
    if digest != agent.context.digest {
        record::append(kernel, &agent.id, Event::Context { route: route.clone(), system, tools })?;
    }
    let window = model["contextWindow"].as_u64().and_then(|window| window.try_into().ok()).filter(|window| *window > 0);
    agent::update(kernel, &agent.id, |agent| {
        (agent.context.digest, agent.context.window) = (digest, window.unwrap_or(DEFAULT_WINDOW));
    })
}
