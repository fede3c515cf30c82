//! Rust types for the contract in `wit/`. Command results are these same types, written as JSON.

/// Generates the bindings. `json` types get camelCase serde; `omitted` fields are left out when absent.
macro_rules! bindings {
    (json: [$($json:tt),* $(,)?], omitted: [$($omitted:tt),* $(,)?]) => {
        wit_bindgen::generate!({
            path: "../wit",
            world: "engine",
            pub_export_macro: true,
            additional_derives: [PartialEq],
            additional_type_attributes: {
                $($json: [#[derive(serde::Serialize, serde::Deserialize)] #[serde(rename_all = "camelCase")]],)*
                "pbot:engine/types@0.1.0/usage": [#[derive(Default)]],
                "pbot:engine/agent@0.1.0/counts": [#[derive(Default)]],
            },
            additional_member_attributes: {
                $($omitted: [#[serde(skip_serializing_if = "Option::is_none")]],)*
                "pbot:engine/agent@0.1.0/report.agent": [#[serde(flatten)]],
                "pbot:engine/history@0.1.0/hit.brief": [#[serde(flatten)]],
                "pbot:engine/history@0.1.0/node.brief": [#[serde(flatten)]],
            },
        });
    };
}

#[allow(clippy::all)]
pub mod generated {
    bindings! {
        json: [
            "pbot:engine/types@0.1.0/route",
            "pbot:engine/types@0.1.0/usage",
            "pbot:engine/agent@0.1.0/agent-state",
            "pbot:engine/agent@0.1.0/counts",
            "pbot:engine/agent@0.1.0/cycle",
            "pbot:engine/agent@0.1.0/cycle-brief",
            "pbot:engine/agent@0.1.0/cycle-cause",
            "pbot:engine/agent@0.1.0/cycle-source",
            "pbot:engine/agent@0.1.0/cycle-state",
            "pbot:engine/agent@0.1.0/delivery",
            "pbot:engine/agent@0.1.0/read-options",
            "pbot:engine/agent@0.1.0/report",
            "pbot:engine/agent@0.1.0/report-part",
            "pbot:engine/agent@0.1.0/specialist",
            "pbot:engine/agent@0.1.0/start-options",
            "pbot:engine/history@0.1.0/brief",
            "pbot:engine/history@0.1.0/entry",
            "pbot:engine/history@0.1.0/entry-role",
            "pbot:engine/history@0.1.0/exchange",
            "pbot:engine/history@0.1.0/hit",
            "pbot:engine/history@0.1.0/hits",
            "pbot:engine/history@0.1.0/node",
            "pbot:engine/history@0.1.0/node-kind",
            "pbot:engine/history@0.1.0/node-options",
            "pbot:engine/history@0.1.0/node-source",
            "pbot:engine/history@0.1.0/search-options",
            "pbot:engine/history@0.1.0/source-host",
            "pbot:engine/history@0.1.0/transcript",
            "pbot:engine/team@0.1.0/answer-source",
            "pbot:engine/team@0.1.0/author",
            "pbot:engine/team@0.1.0/author-kind",
            "pbot:engine/team@0.1.0/batch",
            "pbot:engine/team@0.1.0/batch-state",
            "pbot:engine/team@0.1.0/member",
            "pbot:engine/team@0.1.0/message",
            "pbot:engine/team@0.1.0/mode",
            "pbot:engine/team@0.1.0/page",
            "pbot:engine/team@0.1.0/page-options",
            "pbot:engine/team@0.1.0/pause-cause",
            "pbot:engine/team@0.1.0/request",
            "pbot:engine/team@0.1.0/request-state",
            "pbot:engine/team@0.1.0/run-options",
            "pbot:engine/team@0.1.0/seat",
            "pbot:engine/team@0.1.0/team-status",
        ],
        omitted: [
            "pbot:engine/agent@0.1.0/cycle.cause",
            "pbot:engine/agent@0.1.0/cycle.error",
            "pbot:engine/agent@0.1.0/cycle.finished-at",
            "pbot:engine/agent@0.1.0/specialist.cycle",
            "pbot:engine/agent@0.1.0/specialist.error",
            "pbot:engine/agent@0.1.0/specialist.thinking",
            "pbot:engine/team@0.1.0/author.agent-id",
            "pbot:engine/team@0.1.0/batch.cause",
            "pbot:engine/team@0.1.0/batch.reason",
            "pbot:engine/team@0.1.0/message.reply-to",
            "pbot:engine/team@0.1.0/message.run-id",
            "pbot:engine/team@0.1.0/message.source",
            "pbot:engine/team@0.1.0/request.cycle-id",
            "pbot:engine/team@0.1.0/team-status.run",
        ]
    }
}

pub use generated::exports::pbot::engine::{agent, command, driver, history, team};
pub use generated::pbot::engine::{filesystem, http, model, process, storage, tools, types};

impl std::fmt::Display for types::Route {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}/{}", self.provider, self.model)
    }
}
