//! What happened in this transaction. Features judge each fact before the commit, so that a
//! cause and its consequences are stored together or not at all.

use super::agent::Agent;
use super::cycle::Cycle;
use super::errand::Errand;
use super::gate::Gate;
use super::run::Run;
use crate::wit::types::Route;
use std::rc::Rc;

#[derive(Clone)]
pub enum Fact {
    CycleEnded {
        agent: Rc<Agent>,
        cycle: Rc<Cycle>,
    },
    /// A person gave input to an agent.
    HumanInput {
        agent: Rc<Agent>,
    },
    /// In a main session that the host itself runs.
    Hosted {
        session: String,
        turn: HostedTurn,
    },
    /// A run has stopped scheduling, or its last step in flight has since ended.
    RunHalted {
        run: Rc<Run>,
    },
    ErrandEnded {
        errand: Rc<Errand>,
    },
    /// A person has decided a gate that no agent waits at.
    HoldDecided {
        gate: Rc<Gate>,
    },
}

#[derive(Clone)]
pub enum HostedTurn {
    Prompted,
    /// It ended normally on this model, and a person is there.
    Answered(Route),
    /// It was aborted, or its session closed.
    Left,
}
