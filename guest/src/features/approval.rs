//! The `approval` command and the `ask_user` tool: the human side of gates.

use super::action::{Access, Action, Call, Callers, Command, Outcome, Tool, done};
use crate::api::error::{Result, refuse};
use crate::api::field::{Field, Kind, Shape};
use crate::api::lookup::{pick, short_id};
use crate::api::validate::Args;
use crate::api::view::{Plain, Show, word};
use crate::kernel::Kernel;
use crate::kernel::gate::{self, Gate, GateKind, GateState};
use crate::turn::tool::{ToolStep, ToolUser};
use serde::Serialize;
use serde_json::json;
use std::rc::Rc;

const APPROVAL_ID: Field = Field::new("approvalId", Kind::REFERENCE, "Its id, or the name of the agent that asks");
const ANSWER: Field = Field::new("answer", Kind::MESSAGE, "Your answer to a question, or a note for the agent");
const TEXT: Field =
    Field::new("text", Kind::Text { max: gate::MAX_DRAFT }, "For a held message: what to send in its place");
const ALL: Field = Field::new("all", Kind::Flag, "Include those already decided");
const QUESTION: Field = Field::new("question", Kind::Text { max: 4000 }, "");

pub const APPROVAL: Command = Command {
    name: "approval",
    summary: "Decide what agents have asked you, in any session. Each decision is used once.",
    tool: None,
    actions: &[
        Action::new("list", "List what awaits you.", &[], &[ALL], list).access(Access::Read),
        Action::new(
            "approve",
            "Allow the call, send the message, or answer the question.",
            &[APPROVAL_ID],
            &[ANSWER, TEXT],
            approve,
        )
        .words(2)
        .callers(Callers::Human),
        Action::new("reject", "Refuse it.", &[APPROVAL_ID], &[ANSWER], reject).words(2).callers(Callers::Human),
    ],
};

pub const ASK_USER: Tool = Tool {
    name: "ask_user",
    description: "Ask the user a question that blocks you, and wait for the answer.",
    shape: Shape { required: &[QUESTION], optional: &[] },
    writes: false,
    run: ask_user,
};

#[derive(Serialize)]
pub struct Approvals {
    pub approvals: Vec<Rc<Gate>>,
}

impl Show for Approvals {
    fn show(&self) -> String {
        let blocks: Vec<_> = self.approvals.iter().map(|gate| gate.show()).collect();
        if blocks.is_empty() { "Nothing awaits your approval.".into() } else { blocks.join("\n\n") }
    }
}

impl Show for Gate {
    fn show(&self) -> String {
        let (id, state, kind) = (short_id(&self.approval_id), word(self.state), word(self.kind));
        format!("{id}  {state} {kind} from {}\n  {}", self.agent_name, self.summary.replace('\n', "\n  "))
    }
}

fn list(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    done(Approvals { approvals: if call.args.flag(&ALL) { gate::all(kernel)? } else { gate::pending(kernel)? } })
}

fn approve(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let Some(id) = call.resumed::<String>()? else {
        let gate = decide(kernel, call, GateState::Approved)?;
        return if gate.kind == GateKind::Message { Outcome::later(&gate.approval_id) } else { done(gate) };
    };
    let Some((delivery, succeeded)) = super::delivery(kernel, &id)? else { return Outcome::later(&id) };
    let gate = gate::get(kernel, &id)?;
    let (mut json, text) = (json!(gate), format!("{}\n{}", gate.show(), delivery.text));
    json["delivery"] = delivery.json;
    Ok(Outcome::Done { view: Box::new(Plain { json, text }), succeeded })
}

fn reject(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    done(decide(kernel, call, GateState::Rejected)?)
}

fn decide(kernel: &mut Kernel, call: &Call, state: GateState) -> Result<Gate> {
    let (args, among) = (&call.args, |gates| pick(APPROVAL_ID.name, "approval", call.args.text(&APPROVAL_ID), gates));
    let gate = among(gate::pending(kernel)?).or_else(|_| among(gate::all(kernel)?))?;
    let (answer, edited) = (args.maybe_text(&ANSWER), args.maybe_text(&TEXT));
    // Someone who writes words beside a draft means to change it, and must not send it as it was.
    if gate.kind == GateKind::Message && state == GateState::Approved && answer.is_some() {
        refuse!(InvalidInput, "a held message takes no note; give the new wording as text, or approve it as it is");
    }
    gate::decide(kernel, &gate.approval_id, state, answer, edited).map(Rc::unwrap_or_clone)
}

fn ask_user(_: &mut Kernel, _: &ToolUser, args: &Args) -> Result<ToolStep> {
    Ok(ToolStep::Ask(gate::Request {
        kind: GateKind::Question,
        summary: args.text(&QUESTION).into(),
        digest: String::new(),
    }))
}
