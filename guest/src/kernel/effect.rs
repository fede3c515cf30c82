//! Effects: stored intents that the host is asked to carry out only after their commit.

use super::Kernel;
use super::runner::ABORT;
use crate::Host;
use crate::api::error::Result;
use crate::wit::filesystem::{Change, FsError, Grant};
use crate::wit::{http, model, process, tools};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::rc::Rc;

const KEY: &str = "effects";

#[derive(Clone, Default, Serialize, Deserialize)]
struct Effects {
    last_id: u64,
    open: BTreeMap<u64, Rc<Effect>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Effect {
    pub owner: Owner,
    pub channel: Channel,
    /// Of a child: the serial of the last event that was acted on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub acted_on: Option<u64>,
}

/// Who is told when an effect ends.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Owner {
    Agent(String),
    /// Work outside any cycle, by the feature's name.
    Feature(String),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Channel {
    Model,
    Tool,
    Files,
    Http,
    Process,
    /// A place among the model calls in flight, for a call that a child makes. The host knows nothing of it.
    Slot,
}

pub enum Action {
    Model(Rc<model::Request>),
    /// The request of an earlier call, which the host holds, and then these messages.
    ModelExtension {
        agent_id: String,
        messages: Vec<model::Message>,
        max_output_tokens: Option<u32>,
    },
    Tool(tools::Call),
    PreparePython,
    Files(Vec<Change>, Grant),
    Http(http::Request),
    Spawn(process::Launch),
    Slot,
}

/// How an effect ended.
pub enum Ended {
    Model(Result<model::Reply, model::Failure>),
    Tool(tools::Output),
    Files(Result<(), FsError>),
    Http(Result<http::Response, http::HttpError>),
    Process(process::Exit),
}

pub(super) enum Order {
    Start(u64, Action),
    Cancel(u64, Channel),
    WriteLine(u64, String),
    End(u64),
}

/// The outcome of a `Files` action, which the host gives at once.
#[derive(Clone)]
pub struct Applied {
    pub id: u64,
    pub outcome: Result<(), FsError>,
}

pub fn start(kernel: &mut Kernel, owner: Owner, action: Action) -> Result<u64> {
    let channel = match action {
        Action::Model(_) | Action::ModelExtension { .. } => Channel::Model,
        Action::Tool(_) | Action::PreparePython => Channel::Tool,
        Action::Files(..) => Channel::Files,
        Action::Http(_) => Channel::Http,
        Action::Spawn(_) => Channel::Process,
        Action::Slot => Channel::Slot,
    };
    let id = kernel.store.upsert(KEY, |effects: &mut Effects| {
        effects.last_id += 1;
        effects.open.insert(effects.last_id, Rc::new(Effect { owner, channel, acted_on: None }));
        effects.last_id
    })?;
    kernel.outbox.push(Order::Start(id, action));
    Ok(id)
}

/// Closes an effect. Gives `None` for one already closed, whose outcome nobody wants.
pub fn close(kernel: &mut Kernel, id: u64) -> Result<Option<Rc<Effect>>> {
    kernel.store.upsert(KEY, |effects: &mut Effects| effects.open.remove(&id))
}

pub fn cancel(kernel: &mut Kernel, id: u64) -> Result<()> {
    if let Some(effect) = close(kernel, id)? {
        kernel.outbox.push(Order::Cancel(id, effect.channel));
    }
    Ok(())
}

pub fn write_line(kernel: &mut Kernel, child: u64, line: String) {
    kernel.outbox.push(Order::WriteLine(child, line));
}

/// Ends a child, and unlike `cancel` still awaits its exit.
pub fn hasten(kernel: &mut Kernel, child: u64) {
    kernel.outbox.push(Order::End(child));
}

/// The ids and owners of a channel's open effects.
pub fn on_channel(kernel: &Kernel, channel: Channel) -> Result<Vec<(u64, Owner)>> {
    let effects = kernel.store.get_or_default::<Effects>(KEY)?;
    let open = effects.open.iter().filter(|(_, effect)| effect.channel == channel);
    Ok(open.map(|(id, effect)| (*id, effect.owner.clone())).collect())
}

/// `None` once it is closed.
pub fn find(kernel: &Kernel, id: u64) -> Result<Option<Rc<Effect>>> {
    Ok(kernel.store.get_or_default::<Effects>(KEY)?.open.get(&id).cloned())
}

pub fn mark_acted_on(kernel: &mut Kernel, child: u64, serial: u64) -> Result<()> {
    kernel.store.update(KEY, |effects: &mut Effects| {
        if let Some(effect) = effects.open.get_mut(&child) {
            Rc::make_mut(effect).acted_on = Some(serial);
        }
    })
}

pub fn open(kernel: &Kernel) -> Result<BTreeMap<u64, Rc<Effect>>> {
    Ok(kernel.store.get_or_default::<Effects>(KEY)?.open.clone())
}

/// The engine's own and its children's.
pub fn count_model_calls(kernel: &Kernel) -> Result<usize> {
    let effects = kernel.store.get_or_default::<Effects>(KEY)?;
    Ok(effects.open.values().filter(|effect| matches!(effect.channel, Channel::Model | Channel::Slot)).count())
}

pub(super) fn carry_out(host: &dyn Host, outbox: Vec<Order>) -> Vec<Applied> {
    let cancelled: Vec<u64> =
        outbox.iter().filter_map(|order| if let Order::Cancel(id, _) = order { Some(*id) } else { None }).collect();
    let mut applied = vec![];
    for order in outbox {
        match order {
            Order::Start(id, _) if cancelled.contains(&id) => {}
            Order::Start(id, Action::Model(request)) => host.model_start(id, &request),
            Order::Start(id, Action::ModelExtension { agent_id, messages, max_output_tokens }) => {
                host.model_extend(id, &agent_id, &messages, max_output_tokens)
            }
            Order::Start(id, Action::Tool(call)) => host.tools_start(id, &call),
            Order::Start(id, Action::PreparePython) => host.tools_prepare_python(id),
            Order::Start(id, Action::Files(changes, grant)) => {
                applied.push(Applied { id, outcome: host.fs_apply(&changes, &grant) });
            }
            Order::Start(id, Action::Http(request)) => host.http_start(id, &request),
            Order::Start(id, Action::Spawn(launch)) => host.process_spawn(id, &launch),
            // What would have let a child go on is withheld from one that the same transaction has dismissed.
            Order::WriteLine(id, _) if cancelled.contains(&id) => {}
            Order::WriteLine(id, line) => host.process_write_line(id, &line),
            Order::End(id) | Order::Cancel(id, Channel::Process) => {
                host.process_write_line(id, ABORT);
                host.process_end(id);
            }
            Order::Cancel(id, Channel::Http) => host.http_cancel(id),
            Order::Cancel(id, Channel::Model) => host.model_cancel(id),
            Order::Cancel(id, Channel::Tool) => host.tools_cancel(id),
            Order::Start(_, Action::Slot) | Order::Cancel(_, Channel::Files | Channel::Slot) => {}
        }
    }
    applied
}
