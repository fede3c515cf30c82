//! A child's tool calls: its own, which are recorded as they begin and end, and those that the engine runs for it.

use super::protocol::{self, Block, Content};
use super::{fault, pictures, update, write};
use crate::api::error::Result;
use crate::kernel::Kernel;
use crate::kernel::agent::Agent;
use crate::kernel::attachment::absolute;
use crate::kernel::cycle::{self, Phase, Work};
use crate::kernel::record::{self, CallRef, Piece, ToolCall};
use crate::kernel::runner::{self, Child};
use crate::turn::tool::{self, ToolOutput};
use serde_json::{Value, json};
use std::path::Path;

/// The first of `calls` that has this id.
fn find<'a>(
    kernel: &Kernel,
    agent: &Agent,
    calls: impl IntoIterator<Item = &'a CallRef>,
    id: &str,
) -> Result<Option<(CallRef, ToolCall)>> {
    for &place in calls {
        let call = place.read(&kernel.store, &agent.id)?;
        if call.id == id {
            return Ok(Some((place, call)));
        }
    }
    Ok(None)
}

/// Gives a refusal for a tool that the agent may not use. A call that another call makes is not recorded.
pub fn begin(kernel: &mut Kernel, agent: &Agent, work: &Work, id: &str, name: &str) -> Result<Option<String>> {
    if !agent.config.allows(name) {
        return Ok(Some(format!("You may not use {name}.")));
    }
    let waiting = work.calls.iter().filter(|call| !work.exchange.begun.contains(call));
    if let Some((call, _)) = find(kernel, agent, waiting, id)? {
        tool::record_call(kernel, &agent.id, call)?;
        update(kernel, &agent.id, |exchange| exchange.begun.push(call))?;
    }
    Ok(None)
}

pub fn on_ended(
    kernel: &mut Kernel,
    agent: &Agent,
    work: &Work,
    id: &str,
    content: Option<Content>,
    failed: bool,
) -> Result<()> {
    let Some((call, ToolCall { name, arguments, .. })) = find(kernel, agent, &work.calls, id)? else { return Ok(()) };
    if !work.exchange.begun.contains(&call) {
        tool::record_call(kernel, &agent.id, call)?;
    }
    if !failed
        && matches!(name.as_str(), "write" | "edit")
        && let Some(Value::String(path)) = protocol::parse::<Value>(&arguments).as_ref().map(|input| &input["path"])
    {
        let path = absolute(&agent.config.cwd, path);
        let inside = Path::new(&path).strip_prefix(&kernel.options.workspace_root);
        let shown = inside.map_or(path.clone(), |inside| inside.to_string_lossy().into());
        cycle::update(kernel, &agent.id, |work| work.cycle.counts.note_files(&[shown]))?;
    }
    let (mut text, images) = content.map(Content::split).unwrap_or_default();
    let images = tool::attach(&mut kernel.store, images, &mut text);
    tool::record_result(kernel, &agent.id, call, name, ToolOutput { text, images, failed }).map(drop)
}

/// Hands the call to the built-in loop's tool runner, which ends in `hand_back`.
pub fn run_lent(
    kernel: &mut Kernel,
    agent: &Agent,
    child: &Child,
    work: &Work,
    question: &str,
    id: &str,
) -> Result<()> {
    if find(kernel, agent, work.calls.front(), id)?.is_none_or(|(_, call)| !child.lent.contains(&call.name)) {
        return fault(kernel, agent, child, "pi asked for a tool call that its model did not make".into());
    }
    update(kernel, &agent.id, |exchange| exchange.question = Some(question.into()))?;
    cycle::enter(kernel, &agent.id, Phase::Dispatching)
}

pub fn hand_back(kernel: &mut Kernel, agent: &Agent, result: &[Piece], failed: bool) -> Result<()> {
    let question = agent.work.as_ref().and_then(|work| work.exchange.question.as_ref());
    if let Some((question, child)) = question.zip(runner::child(kernel, &agent.id)?) {
        let mut content = vec![Block::Text { text: record::render_pieces(&kernel.store, result)? }];
        content.extend(pictures(&kernel.store, result)?.into_iter().map(Block::image));
        write(kernel, &child, &protocol::answer(question, &json!({"content": content, "failed": failed})));
    }
    update(kernel, &agent.id, |exchange| exchange.question = None)?;
    cycle::enter(kernel, &agent.id, Phase::Running)
}
