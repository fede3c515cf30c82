//! Checking definitions against the DSH Agent Team GUI's formats, with the path of every bad field.

use super::definition::{ContextMode, Member, Routes, SelectionMode, Workflow};
use crate::api::error::{Error, ErrorCode, Result};
use crate::api::paging::{preview, utf16_len};
use crate::kernel::runner::Runner;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::collections::HashSet;

const MAX_PROBLEMS_NAMED: usize = 50;
const ANY: u64 = (1 << 53) - 1;

/// Edits and version 2 backups have tighter limits than recipes and version 1 backups.
#[derive(Clone, Copy, PartialEq)]
pub enum Limits {
    Strict,
    Lenient,
}

#[derive(Clone, Copy)]
pub enum Rule {
    Id,
    /// Trimmed, not empty, and under strict limits at most this long.
    Name(u64),
    /// Under strict limits at most this long.
    Prose(u64),
    Int(u64, u64),
    /// 1 or more, and under strict limits within these.
    Count(u64, u64),
    Word(&'static [&'static str]),
    /// At most the first number of items, or under strict limits from 1 to the second.
    List(&'static Rule, u64, u64),
    /// Required and optional fields.
    Object(Fields, Fields),
    /// Checked on its own.
    Nested,
}

pub type Fields = &'static [(&'static str, Rule)];

const ROUTE_NAME: Rule = Rule::Name(200);
const TOOL_NAMES: Rule = Rule::List(&Rule::Name(200), ANY, 256);
const MEMBER_IDS: Rule = Rule::List(&Rule::Id, ANY, 32);
const ROUTES: Rule = Rule::Object(
    &[("provider", ROUTE_NAME), ("model", ROUTE_NAME)],
    &[("fallbackProvider", ROUTE_NAME), ("fallbackModel", ROUTE_NAME)],
);
const MEMBER: Rule = Rule::Object(
    &[
        ("id", Rule::Id),
        ("name", Rule::Name(120)),
        ("systemPrompt", Rule::Prose(50_000)),
        ("provider", ROUTE_NAME),
        ("model", ROUTE_NAME),
    ],
    &[
        ("maxTokens", Rule::Count(1, 1_000_000)),
        ("runner", Rule::Word(Runner::NAMES)),
        ("toolScope", Rule::Object(&[], &[("allow", TOOL_NAMES), ("deny", TOOL_NAMES)])),
        ("fallbackProvider", ROUTE_NAME),
        ("fallbackModel", ROUTE_NAME),
    ],
);
const GATE: Rule = Rule::Object(
    &[("reviewerAgentId", Rule::Id), ("repairAgentId", Rule::Id), ("maxRounds", Rule::Int(0, 2))],
    &[("criteria", Rule::Prose(20_000))],
);
const WORKFLOW: Rule = Rule::Object(
    &[("id", Rule::Id), ("name", Rule::Name(120)), ("members", MEMBER_IDS)],
    &[
        ("collabNote", Rule::Prose(20_000)),
        ("executionOrder", MEMBER_IDS),
        ("executionMode", Rule::Word(&["serial", "parallel"])),
        ("contextMode", Rule::Word(&["spawn", "fork", "chain"])),
        ("leaderAgentId", Rule::Id),
        ("triggerMode", Rule::Word(&["guaranteed", "model-tool"])),
        ("failurePolicy", Rule::Word(&["continue", "stop", "retry-once"])),
        ("maxConcurrency", Rule::Int(1, 32)),
        ("memberTimeoutMs", Rule::Int(1000, 3_600_000)),
        ("tokenBudget", Rule::Count(1, 100_000_000)),
        ("handoffSummaryMaxChars", Rule::Int(1000, 32_000)),
        ("activationMode", Rule::Word(&["always", "smart", "manual"])),
        ("memberSelectionMode", Rule::Word(&["all", "adaptive"])),
        ("responseMode", Rule::Word(&["foreground", "background"])),
        ("planningContext", Rule::Word(&["current", "recent", "full"])),
        ("plannerMaxTokens", Rule::Count(256, 8192)),
        ("qualityGate", GATE),
    ],
);
pub const TIME: Rule = Rule::Int(0, ANY);

pub struct Checker {
    limits: Limits,
    problems: Vec<String>,
}

fn join(path: &str, name: &str) -> String {
    format!("{path}.{}", preview(name, 64)).trim_start_matches('.').into()
}

impl Checker {
    pub fn new(limits: Limits) -> Self {
        Self { limits, problems: vec![] }
    }

    pub fn require(&mut self, holds: bool, path: &str, problem: impl std::fmt::Display) {
        if !holds {
            self.problems.push(format!("{path}: {problem}"));
        }
    }

    pub fn finish(mut self, code: ErrorCode, what: &str) -> Result<()> {
        let unnamed = self.problems.len().saturating_sub(MAX_PROBLEMS_NAMED);
        self.problems.truncate(MAX_PROBLEMS_NAMED);
        self.problems.extend((unnamed > 0).then(|| format!("and {unnamed} more")));
        match self.problems.is_empty() {
            true => Ok(()),
            false => Err(Error { code, message: format!("{what} is not valid:\n- {}", self.problems.join("\n- ")) }),
        }
    }

    /// Checks `value`, and trims its names. No value is quoted, since one may be a credential.
    pub fn check(&mut self, path: &str, rule: Rule, value: &mut Value) {
        let is_strict = self.limits == Limits::Strict;
        let limit = |strict: u64| if is_strict { strict } else { ANY };
        let up_to = |strict: u64| if is_strict { format!(" of at most {strict} characters") } else { String::new() };
        match rule {
            Rule::Nested => {}
            Rule::Id => {
                self.require(value.as_str().is_some_and(|id| !id.is_empty()), path, "must be a non-empty string")
            }
            Rule::Name(max) => {
                let name = value.as_str().unwrap_or_default().trim().to_owned();
                self.require(
                    (1..=limit(max)).contains(&(utf16_len(&name) as u64)),
                    path,
                    format!("must be non-blank text{}", up_to(max)),
                );
                *value = name.into();
            }
            Rule::Prose(max) => {
                let fits = value.as_str().is_some_and(|text| utf16_len(text) as u64 <= limit(max));
                self.require(fits, path, format!("must be text{}", up_to(max)));
            }
            Rule::Count(min, max) => {
                self.check(path, if is_strict { Rule::Int(min, max) } else { Rule::Int(1, ANY) }, value)
            }
            Rule::Int(min, max) => {
                let whole =
                    value.as_f64().filter(|number| number.fract() == 0.0 && (min as f64..=max as f64).contains(number));
                let range = if max == ANY { format!("{min} or more") } else { format!("from {min} to {max}") };
                self.require(whole.is_some(), path, format!("must be a whole number {range}"));
                *value = whole.map(|number| number as u64).into();
            }
            Rule::Word(words) => self.require(
                words.iter().any(|word| value == word),
                path,
                format!("must be one of {}", words.join(", ")),
            ),
            Rule::List(item, most, strict_most) => {
                let sizes = if is_strict { 1..=strict_most } else { 0..=most };
                let Some(items) = value.as_array_mut().filter(|items| sizes.contains(&(items.len() as u64))) else {
                    return self.require(
                        false,
                        path,
                        format!(
                            "must be a list{}",
                            if is_strict { format!(" of 1-{strict_most}") } else { String::new() }
                        ),
                    );
                };
                items
                    .iter_mut()
                    .enumerate()
                    .for_each(|(index, value)| self.check(&format!("{path}[{index}]"), *item, value));
            }
            Rule::Object(required, optional) => {
                let Some(object) = value.as_object_mut() else { return self.require(false, path, "must be an object") };
                required
                    .iter()
                    .for_each(|(name, _)| self.require(object.contains_key(*name), &join(path, name), "is missing"));
                for (name, value) in object {
                    match required.iter().chain(optional).find(|(known, _)| known == name) {
                        Some((_, rule)) => self.check(&join(path, name), *rule, value),
                        None => self.require(false, &join(path, name), "is not a known field"),
                    }
                }
            }
        }
    }

    fn typed<T: DeserializeOwned>(&mut self, path: &str, rule: Rule, mut value: Value) -> Option<T> {
        let known = self.problems.len();
        self.check(path, rule, &mut value);
        let typed = (self.problems.len() == known).then(|| serde_json::from_value(value))?;
        typed.map_err(|cause| self.require(false, path, cause)).ok()
    }

    pub fn routes(&mut self, path: &str, value: Value) -> Option<Routes> {
        self.typed(path, ROUTES, value).inspect(|routes| self.check_fallback(path, routes))
    }

    fn check_fallback(&mut self, path: &str, routes: &Routes) {
        let is_whole = routes.fallback_provider.is_some() == routes.fallback_model.is_some();
        self.require(is_whole, &join(path, "fallbackModel"), "fallbackProvider and fallbackModel must come together");
    }

    pub fn member(&mut self, path: &str, mut value: Value) -> Option<Member> {
        // The one place where the format drops unknown keys.
        if let Some(scope) = value.get_mut("toolScope").and_then(Value::as_object_mut) {
            scope.retain(|name, _| name == "allow" || name == "deny");
        }
        let member: Member = self.typed(path, MEMBER, value)?;
        self.check_fallback(path, &member.routes);
        if let Some(scope) = &member.tool_scope {
            let (path, lists) = (join(path, "toolScope"), [&scope.allow, &scope.deny].map(Option::as_ref));
            let is_filled = lists.iter().any(Option::is_some) && lists.iter().flatten().all(|names| !names.is_empty());
            self.require(is_filled, &path, "needs allow or deny, and neither may be empty");
            let is_distinct = self.limits == Limits::Lenient || all_distinct(lists.into_iter().flatten().flatten());
            self.require(is_distinct, &path, "may name each tool only once");
        }
        Some(member)
    }

    pub fn workflow(&mut self, path: &str, value: Value) -> Option<Workflow> {
        let workflow: Workflow = self.typed(path, WORKFLOW, value)?;
        let mut require = |holds: bool, name: &str, problem: &str| self.require(holds, &join(path, name), problem);
        require(all_distinct(&workflow.members), "members", "may name each member only once");
        if let Some(order) = &workflow.execution_order {
            let is_permutation = order.len() == workflow.members.len()
                && order.iter().collect::<HashSet<_>>() == workflow.members.iter().collect();
            require(is_permutation, "executionOrder", "must name each member once");
            require(!workflow.is_parallel(), "executionOrder", "cannot go with executionMode parallel");
            let is_adaptive = workflow.member_selection_mode == Some(SelectionMode::Adaptive);
            require(!is_adaptive, "executionOrder", "cannot go with memberSelectionMode adaptive");
        }
        let is_chain = workflow.context_mode == Some(ContextMode::Chain);
        require(!(is_chain && workflow.is_parallel()), "contextMode", "chain cannot go with executionMode parallel");
        require(
            workflow.leader_agent_id.iter().all(|id| workflow.uses(id)),
            "leaderAgentId",
            "must be one of the members",
        );
        if let Some(gate) = &workflow.quality_gate {
            require(
                workflow.uses(&gate.reviewer_agent_id),
                "qualityGate.reviewerAgentId",
                "must be one of the members",
            );
            let is_another = workflow.uses(&gate.repair_agent_id) && gate.repair_agent_id != gate.reviewer_agent_id;
            require(is_another, "qualityGate.repairAgentId", "must be a member other than the reviewer");
        }
        Some(workflow)
    }
}

pub fn all_distinct<'a>(names: impl IntoIterator<Item = &'a String>) -> bool {
    let mut seen = HashSet::new();
    names.into_iter().all(|name| seen.insert(name))
}
