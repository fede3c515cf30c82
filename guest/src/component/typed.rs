//! The typed exports. Each writes its arguments as the JSON command would get them, so that both
//! meet one validator, and takes the command's result as the type that it already is.

use super::{Component, with_engine};
use crate::api::error::Result;
use crate::features::action::Outcome;
use crate::features::history::feed::Fed;
use crate::features::history::read::Reading;
use crate::features::history::search::Found;
use crate::features::specialists::view::Specialists;
use crate::features::team::view::{Stored, Teams};
use crate::wit::agent::{self, Accepted, Delivery, ReadOptions, Report, Specialist, StartOptions};
use crate::wit::history::{self, Hits, Node, NodeOptions, SearchOptions, Transcript};
use crate::wit::team::{self, Page, PageOptions, RunOptions, Seat, TeamStatus};
use crate::wit::types::Caller;
use serde_json::{Map, Value, json};
use std::any::Any;

/// The result, or else the continuation. `parts` are objects whose fields together are the input.
fn attempt<T: Any>(
    caller: &Caller,
    command: &str,
    parts: &[Value],
    continuation: Option<&str>,
) -> Result<Result<T, String>> {
    let input: Map<_, _> = parts.iter().filter_map(Value::as_object).flat_map(Clone::clone).collect();
    match with_engine(|engine| engine.dispatch(caller, command, input, continuation, None))? {
        Outcome::Pending(pending) => Ok(Err(pending.continuation)),
        Outcome::Done { view, .. } => {
            let view: Box<dyn Any> = view;
            Ok(Ok(*view.downcast().expect("each export names the type that its command returns")))
        }
    }
}

/// `None` while the command is pending.
fn poll<T: Any>(caller: &Caller, command: &str, parts: &[Value]) -> Result<Option<T>> {
    attempt(caller, command, parts, None).map(Result::ok)
}

/// For a command that waits for nothing, though it may work in slices.
fn call<T: Any>(caller: &Caller, command: &str, parts: &[Value]) -> Result<T> {
    let mut continuation = None;
    loop {
        match attempt(caller, command, parts, continuation.as_deref())? {
            Ok(result) => return Ok(result),
            Err(next) => continuation = Some(next),
        }
    }
}

fn on_agent(action: &str, agent_id: String) -> Value {
    json!({"action": action, "agentId": agent_id})
}

fn on_team(action: &str, team_id: String) -> Value {
    json!({"action": action, "teamId": team_id})
}

impl agent::Guest for Component {
    fn start(caller: Caller, options: StartOptions) -> Result<Accepted> {
        call(&caller, "agent", &[json!({"action": "start"}), json!(options)])
    }

    fn list(caller: Caller) -> Result<Vec<Specialist>> {
        call(&caller, "agent", &[json!({"action": "list", "all": true})]).map(|Specialists { agents, .. }| agents)
    }

    fn status(caller: Caller, agent_id: String) -> Result<Specialist> {
        call(&caller, "agent", &[on_agent("status", agent_id)])
    }

    fn send(caller: Caller, agent_id: String, message: String, delivery: Option<Delivery>) -> Result<Accepted> {
        call(&caller, "agent", &[on_agent("send", agent_id), json!({"message": message, "delivery": delivery})])
    }

    fn rename(caller: Caller, agent_id: String, name: String) -> Result<Specialist> {
        call(&caller, "agent", &[on_agent("rename", agent_id), json!({"name": name})])
    }

    fn read(caller: Caller, agent_id: String, options: ReadOptions) -> Result<Report> {
        call(&caller, "agent", &[on_agent("read", agent_id), json!(options)])
    }

    fn stop(caller: Caller, agent_id: String) -> Result<Specialist> {
        call(&caller, "agent", &[on_agent("stop", agent_id)])
    }

    fn resume(caller: Caller, agent_id: String, message: String) -> Result<Accepted> {
        call(&caller, "agent", &[on_agent("resume", agent_id), json!({"message": message})])
    }

    fn wait(caller: Caller, agent_id: String) -> Result<Option<Specialist>> {
        poll(&caller, "agent", &[on_agent("wait", agent_id)])
    }
}

impl team::Guest for Component {
    fn create(caller: Caller, name: String, brief: String, members: Vec<Seat>) -> Result<TeamStatus> {
        call(&caller, "team", &[json!({"action": "create", "name": name, "brief": brief, "members": members})])
    }

    fn list(caller: Caller) -> Result<Vec<TeamStatus>> {
        call(&caller, "team", &[json!({"action": "list"})]).map(|Teams { teams }| teams)
    }

    fn status(caller: Caller, team_id: String) -> Result<TeamStatus> {
        call(&caller, "team", &[on_team("status", team_id)])
    }

    fn read(caller: Caller, team_id: String, options: PageOptions) -> Result<Page> {
        call(&caller, "team", &[on_team("read", team_id), json!(options)])
    }

    fn run(caller: Caller, team_id: String, options: RunOptions) -> Result<TeamStatus> {
        call(&caller, "team", &[on_team("run", team_id), json!(options)])
    }

    fn pause(caller: Caller, team_id: String) -> Result<TeamStatus> {
        call(&caller, "team", &[on_team("pause", team_id)])
    }

    fn close(caller: Caller, team_id: String) -> Result<TeamStatus> {
        call(&caller, "team", &[on_team("close", team_id)])
    }

    fn wait(caller: Caller, team_id: String) -> Result<Option<TeamStatus>> {
        poll(&caller, "team", &[on_team("wait", team_id)])
    }

    fn post(caller: Caller, team_id: String, text: String, reply_to: Option<u32>) -> Result<u32> {
        let input = json!({"teamId": team_id, "text": text, "replyTo": reply_to});
        call(&caller, "post", &[input]).map(|Stored { seq, .. }| seq)
    }
}

impl history::Guest for Component {
    fn search(caller: Caller, options: SearchOptions) -> Result<Hits> {
        call(&caller, "history", &[json!({"action": "search"}), json!(options)]).map(|Found { hits, .. }| hits)
    }

    fn read(caller: Caller, id: String, options: NodeOptions) -> Result<Node> {
        call(&caller, "history", &[json!({"action": "read", "id": id}), json!(options)])
            .map(|Reading { node, .. }| node)
    }

    fn feed(caller: Caller, transcript: Transcript) -> Result<u32> {
        call(&caller, "history", &[json!({"action": "feed"}), json!(transcript)]).map(|Fed { added }| added)
    }
}
