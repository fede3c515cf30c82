//! `pbot run`: one workflow run, from its plan to its verdict.

use super::args::{Options, Run};
use super::follow::{Outcome, Viewer, Work, follow, is_attended, text};
use super::with_owner;
use crate::context::Context;
use crate::failure::Result;
use crate::signals::Signals;
use crate::terminal;
use crate::view::{Change, Crew, Screen};
use serde_json::{Value, json};
use std::collections::HashSet;
use std::path::Path;

pub async fn run(context: &Context, options: &Options, Run { workflow, task }: Run) -> Result<bool> {
    let mut start = json!({"action": "run", "task": task, "mapRoutes": options.model.is_some()});
    // A file is looked for from the current folder, and then from the workspace.
    match Path::new(&workflow).canonicalize().ok().filter(|path| path.is_file()) {
        Some(file) => start["file"] = file.to_string_lossy().into(),
        None if workflow.to_lowercase().ends_with(".json") || workflow.contains("://") => {
            start["file"] = workflow.into()
        }
        None => start["workflowId"] = workflow.into(),
    }
    let (mut signals, mut screen) = (Signals::install()?, Screen::new());
    with_owner(context, options, false, async |client, mut caller| {
        caller.unattended = !is_attended(&screen);
        let events = (!options.json).then(|| client.watch());
        let started = client.call(&caller, "workflow", start).await?.0;
        started["notes"].as_array().into_iter().flatten().for_each(|note| screen.warn(text(note)));
        let mut progress = Progress::of(&started);
        let work =
            Work { client, caller: &caller, command: "workflow", target: json!({"runId": started["id"]}), events };
        let outcome = follow(work, &mut progress, &mut screen, &mut signals).await;
        screen.settle();
        let Outcome { value, text, succeeded } = outcome?;
        terminal::print_either(options.json, &value, &format!("\n{text}"));
        Ok(succeeded)
    })
    .await
}

#[derive(Default)]
struct Progress {
    run_id: String,
    agents: HashSet<String>,
    crew: Crew,
    usage: String,
}

impl Progress {
    fn of(run: &Value) -> Self {
        let mut progress = Self { run_id: text(&run["id"]).into(), ..Self::default() };
        progress.crew.is_one_team = true;
        progress
    }
}

impl Viewer for Progress {
    fn take_in(&mut self, change: &Change, screen: &mut Screen) {
        match change {
            Change::Worker { run_id, agent_id } if *run_id == self.run_id => drop(self.agents.insert(agent_id.clone())),
            Change::Workflow { run_id, line, usage } if *run_id == self.run_id => {
                line.lines().for_each(|line| screen.note(line));
                self.usage.clone_from(usage);
            }
            _ => self.crew.take_in(change, screen, |cycle| self.agents.contains(&cycle.agent_id)),
        }
    }

    fn show(&mut self, screen: &mut Screen) -> Vec<String> {
        let mut rows: Vec<_> = self.crew.status("", screen).into_iter().collect();
        rows.extend(crate::view::chop(&self.usage, screen.width).into_iter().take(rows.len()));
        rows
    }

    fn follows(&self, agent_id: &str) -> bool {
        self.agents.contains(agent_id)
    }
}
