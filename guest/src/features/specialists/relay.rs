//! The `relay` command: a host runs one of its own sessions in pi, a step at a time, and copies each step to its log.

use super::switch::reconfigure;
use super::{AGENT_ID, target};
use crate::api::error::{Result, error, refuse};
use crate::api::field::{Field, Kind};
use crate::api::view::Plain;
use crate::features::action::{Access, Action, Call, Callers, Command, Outcome, done};
use crate::features::agent_options::{CWD, MODEL, PROVIDER, ensure_pi_honours, pi_route, working_folder};
use crate::features::toolbox::THINKING;
use crate::kernel::agent::{self, Agent, Config, Input};
use crate::kernel::record::{self, CallRef, Event, Piece, Said, Source};
use crate::kernel::runner::{self, PiOptions, Runner};
use crate::kernel::store::Store;
use crate::kernel::text::Text;
use crate::kernel::{Kernel, cycle, specialist};
use crate::turn::{pi, tool};
use crate::wit::agent::Delivery;
use crate::wit::model::Image;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::rc::Rc;

const MESSAGES: Field = Field::new(
    "messages",
    Kind::List { item: &Kind::Json, min: 0, max: 100_000 },
    "As `read` gives them, oldest first",
);
const TOOLS: Field = Field::new(
    "tools",
    Kind::List { item: &Kind::Line { max: 128 }, min: 0, max: 8 },
    "With restricted: the only tools of its own that pi may use",
);
const RESTRICTED: Field = Field::new("restricted", Kind::Flag, "Limit pi's own tools");
const OFFSET: Field = Field::new("offset", Kind::OFFSET, "The last nextOffset");

pub const RELAY: Command = Command {
    name: "relay",
    summary: "For hosts: run one of the host's own sessions in pi, a step at a time.",
    tool: None,
    actions: &[
        Action::new("open", "Make its agent, which is lent the host's tools.", &[CWD], &[RESTRICTED, TOOLS], open)
            .callers(Callers::Human),
        Action::new("add", "Hand over part of the conversation so far.", &[AGENT_ID], &[MESSAGES], add)
            .callers(Callers::Human),
        Action::new(
            "step",
            "Give it input, and one model call.",
            &[AGENT_ID],
            &[MESSAGES, PROVIDER, MODEL, THINKING],
            step,
        )
        .callers(Callers::Human),
        Action::new("read", "Wait for more of the step.", &[AGENT_ID], &[OFFSET], read)
            .access(Access::Wait)
            .callers(Callers::Human),
    ],
};

#[derive(Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Message {
    User {
        text: String,
        images: Vec<Picture>,
    },
    Assistant {
        text: String,
        reasoning: String,
        calls: Vec<ToolCall>,
        cut: bool,
    },
    /// A call has begun.
    Call(ToolCall),
    Result {
        call_id: String,
        text: String,
        images: Vec<Picture>,
        failed: bool,
    },
}

#[derive(Serialize, Deserialize)]
struct ToolCall {
    id: String,
    name: String,
    arguments: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Picture {
    media_type: String,
    base64: String,
}

fn reply(json: Value) -> Result<Outcome> {
    done(Plain { text: json.to_string(), json })
}

fn relayed(kernel: &Kernel, call: &Call) -> Result<Rc<Agent>> {
    Some(target(kernel, call)?)
        .filter(|agent| agent.config.runner.is_relayed())
        .ok_or_else(|| error!(Conflict, "agentId: that agent was not made by relay open"))
}

fn messages(call: &Call) -> Result<Vec<Message>> {
    let given = call.args.typed::<Option<Value>>(&MESSAGES)?.unwrap_or_else(|| json!([]));
    serde_json::from_value(given).map_err(|cause| error!(InvalidInput, "messages: {cause}"))
}

fn pieces(store: &mut Store, mut text: String, pictures: Vec<Picture>) -> Vec<Piece> {
    let images = pictures.into_iter().map(|Picture { media_type, base64 }| Image { media_type, base64 });
    let images = tool::attach(store, images.collect(), &mut text);
    tool::pieces(store, text, images)
}

fn open(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let route = runner::default_route(&runner::settings(kernel)?);
    let mut config = Config {
        runner: Runner::Pi(PiOptions { relayed: true, ..PiOptions::default() }),
        cwd: working_folder(kernel, call.args.maybe_text(&CWD))?,
        tools: call.args.flag(&RESTRICTED).then(|| call.args.texts(&TOOLS).into_iter().map(String::from).collect()),
        read_only: call.origin.caller.read_only,
        ..Config::new(kernel, agent::Kind::Worker, route, false)
    };
    ensure_pi_honours(&config)?;
    config.tools.iter_mut().for_each(|tools| tools.extend(kernel.host.tools_list().into_iter().map(|tool| tool.name)));
    reply(json!({"agentId": agent::create(kernel, call.session(), None, config, None)?.id}))
}

/// The results of a message's calls must come in the same `add` as it does.
fn add(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let agent = relayed(kernel, call)?;
    if agent.has_work() || cycle::latest(kernel, &agent)?.is_some() {
        refuse!(Conflict, "a conversation is handed over before the first step");
    }
    let mut unanswered: Vec<(CallRef, String, String)> = vec![];
    for message in messages(call)?.into_iter().map(Some).chain([None]) {
        if !matches!(message, Some(Message::Result { .. } | Message::Call(_))) {
            for (call, _, name) in unanswered.drain(..) {
                let pieces = vec![Piece::text(&mut kernel.store, "The outcome is unknown: check before repeating it.")];
                record::append(kernel, &agent.id, Event::ToolResult { call, name, pieces, failed: true })?;
            }
        }
        let event = match message {
            Some(Message::User { text, images }) => {
                Event::Input { source: Source::User, request: None, pieces: pieces(&mut kernel.store, text, images) }
            }
            Some(Message::Assistant { text, calls, cut, .. }) => {
                let seq = record::log(&agent.id).len(&kernel.store)?;
                let mut said =
                    Vec::from_iter((!text.is_empty()).then(|| Said::Text(Text::new(&mut kernel.store, text))));
                for ToolCall { id, name, arguments } in calls.into_iter().filter(|_| !cut) {
                    unanswered.push((CallRef { seq, part: said.len() as u32 }, id.clone(), name.clone()));
                    said.push(Said::Call { id, name, arguments, opaque: None });
                }
                Event::Assistant { said, tokens: None, cut }
            }
            Some(Message::Result { call_id, text, images, failed }) => {
                let Some(at) = unanswered.iter().position(|(_, id, _)| *id == call_id) else { continue };
                let (call, _, name) = unanswered.remove(at);
                Event::ToolResult { call, name, pieces: pieces(&mut kernel.store, text, images), failed }
            }
            Some(Message::Call(_)) | None => continue,
        };
        record::append(kernel, &agent.id, event)?;
    }
    reply(json!({}))
}

fn step(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let (agent, args) = (relayed(kernel, call)?, &call.args);
    if agent.has_work() && !pi::awaits_host(&agent) {
        refuse!(Conflict, "its last step is not over");
    }
    let (route, thinking) = (pi_route(args, agent.config.route.clone())?, args.maybe_text(&THINKING).map(String::from));
    let config = Config { route, thinking, ..(*agent.config).clone() };
    ensure_pi_honours(&Config { tools: None, read_only: call.origin.caller.read_only, ..config.clone() })?;
    reconfigure(kernel, &agent, config)?;
    let mut all = vec![];
    for message in messages(call)? {
        let Message::User { text, images } = message else {
            refuse!(InvalidInput, "messages: a step takes only user's")
        };
        all.extend(pieces(&mut kernel.store, text, images));
    }
    let authority = match agent.running_cycle() {
        Some(cycle) => cycle.authority.clone(),
        None if all.is_empty() => refuse!(InvalidInput, "messages: a turn must begin with input"),
        None => call.authority(kernel, 0)?,
    };
    let input = Input::new(kernel, Source::User, Delivery::Steer, all, authority);
    agent::enqueue(kernel, &agent.id, input)?;
    reply(json!({"nextOffset": record::log(&agent.id).len(&kernel.store)?}))
}

fn read(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let agent = relayed(kernel, call)?;
    let (log, mut messages) = (record::log(&agent.id), vec![]);
    let end = log.len(&kernel.store)?;
    for seq in call.args.int(&OFFSET)..end {
        messages.extend(message(&kernel.store, &agent.id, &log.get(&kernel.store, seq)?.event)?);
    }
    let is_over = !agent.has_work() || pi::awaits_host(&agent);
    call.wait(kernel.now, (is_over || !messages.is_empty()).then_some(true), || {
        let agent = specialist::view(kernel, &agent)?;
        let json = json!({"messages": messages, "nextOffset": end, "over": is_over, "agent": agent});
        Ok(Plain { text: json.to_string(), json })
    })
}

/// What a host's log lacks: everything but the input that it gave.
fn message(store: &Store, agent_id: &str, event: &Event) -> Result<Option<Message>> {
    Ok(Some(match event {
        Event::Assistant { said, cut, .. } => {
            let (mut reasoning, mut calls) = (String::new(), vec![]);
            for part in said.iter().cloned() {
                match part {
                    Said::Reasoning { text, .. } => reasoning.push_str(&text),
                    Said::Call { id, name, arguments, .. } => calls.push(ToolCall { id, name, arguments }),
                    Said::Text(_) => {}
                }
            }
            Message::Assistant { text: record::spoken(store, said)?, reasoning, calls, cut: *cut }
        }
        Event::ToolCall { call, .. } => {
            let record::ToolCall { id, name, arguments } = call.read(store, agent_id)?;
            Message::Call(ToolCall { id, name, arguments })
        }
        Event::ToolResult { call, pieces, failed, .. } => {
            let images = pi::pictures(store, pieces)?.into_iter();
            let images = images.map(|Image { media_type, base64 }| Picture { media_type, base64 }).collect();
            let (call_id, text) = (call.read(store, agent_id)?.id, record::render_pieces(store, pieces)?);
            Message::Result { call_id, text, images, failed: *failed }
        }
        _ => return Ok(None),
    }))
}
