//! The `python` command: the shared environment that the host's shell uses.

use super::action::{Action, Call, Callers, Command, Outcome, done};
use crate::api::error::{Result, refuse};
use crate::api::view::Plain;
use crate::kernel::Kernel;
use crate::kernel::effect::{self, Owner};
use crate::wit::tools::PythonState;
use serde_json::json;

pub const PYTHON: Command = Command {
    name: "python",
    summary: "The shared Python environment, with data and plotting libraries.",
    tool: None,
    actions: &[Action::new("setup", "Build or repair it.", &[], &[], setup).callers(Callers::Human)],
};

pub fn state(kernel: &Kernel) -> Plain {
    let (json, text) = match kernel.host.tools_python() {
        None => (json!(null), "not offered by this host".into()),
        Some(PythonState::Unprepared) => (json!({"state": "unprepared"}), "unprepared".into()),
        Some(PythonState::Preparing) => (json!({"state": "preparing"}), "preparing".into()),
        Some(PythonState::Ready(directory)) => {
            (json!({"state": "ready", "directory": directory}), format!("ready in {directory}"))
        }
        Some(PythonState::Error(error)) => (json!({"state": "error", "error": error}), format!("error: {error}")),
    };
    Plain { json, text }
}

pub fn announce(kernel: &mut Kernel) {
    kernel.announce(json!({"type": "python", "python": state(kernel).json}));
}

fn setup(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let Some(state) = kernel.host.tools_python() else {
        refuse!(Unavailable, "this host offers no Python environment")
    };
    let Some(effect_id) = call.resumed()? else {
        return Outcome::later(&effect::start(
            kernel,
            Owner::Feature(PYTHON.name.into()),
            effect::Action::PreparePython,
        )?);
    };
    if effect::find(kernel, effect_id)?.is_some() {
        return Outcome::later(&effect_id);
    }
    match state {
        PythonState::Ready(directory) => done(Plain {
            json: json!({"directory": directory, "python": format!("{directory}/bin/python")}),
            text: format!("Python is ready in {directory}"),
        }),
        PythonState::Error(error) => refuse!(Unavailable, "Python could not be prepared: {error}"),
        PythonState::Unprepared | PythonState::Preparing => {
            refuse!(Unavailable, "preparing Python was interrupted; run this again")
        }
    }
}
