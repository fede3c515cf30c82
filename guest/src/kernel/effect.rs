//! Effects: stored intents that the host is asked to carry out only after their commit.

use super::Kernel;
use crate::Host;
use crate::api::error::Result;
use crate::wit::filesystem::{Change, FsError, Grant};
use crate::wit::{http, model, tools};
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
}

pub enum Action {
    Model(Rc<model::Request>),
    Tool(tools::Call),
    PreparePython,
    Files(Vec<Change>, Grant),
    Http(http::Request),
}

/// How an effect ended.
pub enum Ended {
    Model(Result<model::Reply, model::Failure>),
    Tool(tools::Output),
    Files(Result<(), FsError>),
    Http(Result<http::Response, http::HttpError>),
}

pub(super) enum Order {
    Start(u64, Action),
    Cancel(u64, Channel),
}

/// The outcome of a `Files` action, which the host gives at once.
#[derive(Clone)]
pub struct Applied {
    pub id: u64,
    pub outcome: Result<(), FsError>,
}

pub fn start(kernel: &mut Kernel, owner: Owner, action: Action) -> Result<u64> {
    let channel = match action {
        Action::Model(_) => Channel::Model,
        Action::Tool(_) | Action::PreparePython => Channel::Tool,
        Action::Files(..) => Channel::Files,
        Action::Http(_) => Channel::Http,
    };
    let id = kernel.store.upsert(KEY, |effects: &mut Effects| {
        effects.last_id += 1;
        effects.open.insert(effects.last_id, Rc::new(Effect { owner, channel }));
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

pub fn open(kernel: &Kernel) -> Result<BTreeMap<u64, Rc<Effect>>> {
    Ok(kernel.store.get_or_default::<Effects>(KEY)?.open.clone())
}

pub fn count_open(kernel: &Kernel, channel: Channel) -> Result<usize> {
    Ok(kernel.store.get_or_default::<Effects>(KEY)?.open.values().filter(|effect| effect.channel == channel).count())
}

pub(super) fn carry_out(host: &dyn Host, outbox: Vec<Order>) -> Vec<Applied> {
    let cancelled: Vec<u64> =
        outbox.iter().filter_map(|order| if let Order::Cancel(id, _) = order { Some(*id) } else { None }).collect();
    let mut applied = vec![];
    for order in outbox {
        match order {
            Order::Start(id, _) if cancelled.contains(&id) => {}
            Order::Start(id, Action::Model(request)) => host.model_start(id, &request),
            Order::Start(id, Action::Tool(call)) => host.tools_start(id, &call),
            Order::Start(id, Action::PreparePython) => host.tools_prepare_python(id),
            Order::Start(id, Action::Files(changes, grant)) => {
                applied.push(Applied { id, outcome: host.fs_apply(&changes, &grant) });
            }
            Order::Start(id, Action::Http(request)) => host.http_start(id, &request),
            Order::Cancel(id, Channel::Http) => host.http_cancel(id),
            Order::Cancel(id, Channel::Model) => host.model_cancel(id),
            Order::Cancel(id, Channel::Tool) => host.tools_cancel(id),
            Order::Cancel(_, Channel::Files) => {}
        }
    }
    applied
}
