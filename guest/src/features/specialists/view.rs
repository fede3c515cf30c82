//! The `agent` command's results, as JSON and for people.

use crate::api::lookup::short_id;
use crate::api::view::{Show, View, table, word};
use crate::wit::agent::{Accepted, Report, Specialist};
use serde::Serialize;
use serde_json::json;
use std::num::NonZeroU32;

#[derive(Serialize)]
pub struct Specialists {
    pub agents: Vec<Specialist>,
    /// How many older, stopped ones are left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earlier: Option<NonZeroU32>,
}

impl Show for Specialists {
    fn show(&self) -> String {
        let row = |agent: &Specialist| {
            let last_cycle = agent.cycle.as_ref().map_or("-".into(), |cycle| word(cycle.state));
            [short_id(&agent.agent_id).into(), agent.name.clone(), last_cycle, agent.route(), agent.activity.clone()]
        };
        let rest =
            self.earlier.map(|count| format!("\n… and {count} stopped earlier, which `agent list --all` shows."));
        table(["ID", "NAME", "LAST CYCLE", "MODEL", "NOW"], self.agents.iter().map(row).collect(), "No specialists.")
            + &rest.unwrap_or_default()
    }
}

impl View for Accepted {
    fn json(&self) -> String {
        let mut json = json!(self.agent);
        if let Some(request_id) = &self.request_id {
            json["requestId"] = json!(request_id);
            json["messageStatus"] = json!("queued");
        }
        json.to_string()
    }

    fn text(&self) -> String {
        let Specialist { name, agent_id, .. } = &self.agent;
        let state = if self.request_id.is_some() { "has its task queued" } else { "is idle" };
        format!("{name} ({agent_id}) {state}, on {}.", self.agent.route())
    }
}

impl Show for Report {
    fn show(&self) -> String {
        let mut text = format!("{}\n\n{}", self.agent.show(), self.report);
        if let Some(offset) = self.next_offset {
            text.push_str(&format!("\n\n[Cut at {offset} of {}: read on with --offset {offset}]", self.total_length));
        }
        if self.earlier_length > 0 {
            text.push_str(&format!(
                "\n\n[{} characters came before its last message: --part all]",
                self.earlier_length
            ));
        }
        text.trim_end().into()
    }
}
