//! Reading what models answer: plans, handoffs and verdicts. Each is JSON that may come in a code
//! fence or among prose, since a forced tool call is refused by some models.

use super::check::all_distinct;
use super::definition::{ActivationMode, SelectionMode, Workflow};
use crate::api::paging::{head, utf16_len};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const MAX_ASSIGNMENTS: usize = 32;
const MAX_REMARK_LENGTH: usize = 8000;
const MAX_TASK_LENGTH: usize = 100_000;
const MAX_ITEM_LENGTH: usize = 1000;
/// Each failed try may read to the end of the text, so their number is bounded.
const MAX_TRIES: usize = 200;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub decision: Decision,
    pub reason: String,
    pub summary: String,
    pub member_order: Vec<String>,
    pub assignments: Vec<Assignment>,
}

super::definition::words! { Decision { Run, Skip } }

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    pub agent_id: String,
    pub task: String,
    pub depends_on: Vec<String>,
}

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Handoff {
    summary: String,
    deliverables: Vec<String>,
    risks: Vec<String>,
    changed_files: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Verdict {
    pub approved: bool,
    pub feedback: String,
}

/// The JSON objects in a text that have a given key.
struct Found<'a> {
    /// In order, each with the text that follows it.
    objects: Vec<(Value, &'a str)>,
    /// Something began as a JSON object and was none, so one of the objects may be only a part of it.
    is_doubtful: bool,
}

fn objects_with<'a>(text: &'a str, key: &str) -> Found<'a> {
    let (mut objects, mut rest, mut broken) = (vec![], text, 0);
    while let Some(start) = rest.find('{').filter(|_| broken < MAX_TRIES) {
        rest = &rest[start..];
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
        match values.next() {
            Some(Ok(object)) => {
                rest = &rest[values.byte_offset()..];
                objects.extend(object.get(key).is_some().then_some((object, rest)));
            }
            _ => {
                // A brace of code or prose fails at once, and costs nothing.
                broken += usize::from(rest[1..].trim_start().starts_with(['"', '\'']));
                rest = &rest[1..];
            }
        }
    }
    Found { objects, is_doubtful: broken > 0 }
}

impl Plan {
    /// The error says what is wrong with it. A bad plan is rejected, never repaired.
    pub fn parse(text: &str, workflow: &Workflow) -> Result<Self, String> {
        let (object, _) =
            objects_with(text, "decision").objects.pop().ok_or("it holds no JSON object with a decision")?;
        let plan: Self = serde_json::from_value(object).map_err(|cause| cause.to_string())?;
        let require = |holds: bool, problem: &str| if holds { Ok(()) } else { Err(problem.to_owned()) };
        require(
            utf16_len(&plan.reason).max(utf16_len(&plan.summary)) <= MAX_REMARK_LENGTH,
            "its reason or summary is too long",
        )?;
        if plan.decision == Decision::Skip {
            require(workflow.activation_mode == Some(ActivationMode::Smart), "only a smart workflow may be skipped")?;
            return require(plan.assignments.is_empty() && plan.member_order.is_empty(), "it skips, yet has steps")
                .map(|()| plan);
        }
        let chosen: Vec<_> = plan.assignments.iter().map(|assignment| &assignment.agent_id).collect();
        require((1..=MAX_ASSIGNMENTS).contains(&chosen.len()), "it needs 1-32 assignments")?;
        require(chosen.iter().all(|id| workflow.uses(id)), "it assigns work to someone who is no member")?;
        require(all_distinct(chosen.iter().copied()), "it gives a member two assignments")?;
        let is_adaptive = workflow.member_selection_mode == Some(SelectionMode::Adaptive);
        require(is_adaptive || chosen.len() == workflow.members.len(), "it leaves out a member")?;
        let place = |id: &String| plan.member_order.iter().position(|ordered| ordered == id);
        require(
            plan.member_order.len() == chosen.len() && chosen.iter().all(|id| place(id).is_some()),
            "memberOrder does not name each chosen member once",
        )?;
        for Assignment { agent_id, task, depends_on } in &plan.assignments {
            require(!task.trim().is_empty() && utf16_len(task) <= MAX_TASK_LENGTH, "a task is blank or too long")?;
            let comes_earlier = |id: &String| place(id).is_some_and(|earlier| Some(earlier) < place(agent_id));
            require(
                all_distinct(depends_on) && depends_on.iter().all(comes_earlier),
                "a dependency is repeated, unknown, or not earlier in memberOrder",
            )?;
        }
        Ok(plan)
    }

    /// Every member in `order` plays its role on the goal, each after the one before unless they run in parallel.
    pub fn of_everyone(order: &[String], workflow: &Workflow, reason: &str) -> Self {
        let assign = |(index, id): (usize, &String)| Assignment {
            agent_id: id.clone(),
            task: "Do the part of the goal that your role covers.".into(),
            depends_on: order[..index].last().filter(|_| !workflow.is_parallel()).cloned().into_iter().collect(),
        };
        let assignments = order.iter().enumerate().map(assign).collect();
        Self {
            decision: Decision::Run,
            reason: reason.into(),
            summary: String::new(),
            member_order: order.into(),
            assignments,
        }
    }

    pub fn assignment(&self, member_id: &str) -> Option<&Assignment> {
        self.assignments.iter().find(|assignment| assignment.agent_id == member_id)
    }
}

impl Handoff {
    /// All of it, for people.
    pub fn text(&self) -> String {
        let lists = [("Deliverable", &self.deliverables), ("Risk", &self.risks), ("Changed", &self.changed_files)];
        let items =
            lists.into_iter().flat_map(|(label, items)| items.iter().map(move |item| format!("\n{label}: {item}")));
        items.fold(self.summary.clone(), |text, item| text + &item)
    }

    /// The handoff in a member's answer, and whether it had one. Without one, the text is the summary.
    pub fn parse(text: &str, max_summary_length: usize) -> (Self, bool) {
        // Data that a member quotes may have a summary too, and must not stand in for its result.
        let is_handoff = |(object, rest): &(Value, &str)| {
            let has_lists = ["deliverables", "risks", "changedFiles"].iter().any(|name| object.get(name).is_some());
            let is_all = object.as_object().is_some_and(|fields| fields.len() == 1)
                && rest.trim().trim_matches(['`', '~']).is_empty();
            object["summary"].as_str().is_some_and(|summary| !summary.trim().is_empty()) && (has_lists || is_all)
        };
        let object = objects_with(text, "summary").objects.into_iter().rfind(is_handoff).map(|(object, _)| object);
        let list = |name: &str, most: usize| {
            let field = object.as_ref().map_or(&Value::Null, |object| &object[name]);
            let items = field
                .as_array()
                .map_or(std::slice::from_ref(field), Vec::as_slice)
                .iter()
                .filter(|item| !item.is_null());
            let texts = items.map(|item| item.as_str().map_or_else(|| item.to_string(), String::from));
            texts.take(most).map(|item| abridge(&item, MAX_ITEM_LENGTH)).collect()
        };
        let summary = object.as_ref().and_then(|object| object["summary"].as_str()).unwrap_or(text.trim());
        let summary = abridge(summary, max_summary_length);
        (
            Self {
                summary,
                deliverables: list("deliverables", 12),
                risks: list("risks", 12),
                changed_files: list("changedFiles", 50),
            },
            object.is_some(),
        )
    }
}

/// Entries that each have a `handoff`, as valid JSON within `limit`, with the space shared evenly.
pub fn bundle(mut entries: Vec<Value>, limit: usize) -> Value {
    const FRAME: usize = 80;
    const SMALLEST_SHARE: usize = 360;
    let length = |value: &Value| utf16_len(&value.to_string()) + 1;
    let omitted = entries.len().saturating_sub((limit - FRAME) / SMALLEST_SHARE);
    entries.truncate(entries.len() - omitted);
    entries.iter_mut().for_each(|entry| entry["chainTruncated"] = false.into());
    // What a short entry leaves goes to the longer ones.
    let mut by_length: Vec<_> = entries.iter_mut().collect();
    by_length.sort_by_cached_key(|entry| length(entry));
    let mut room = limit - FRAME;
    for (left, entry) in (1..=by_length.len()).rev().zip(by_length) {
        let share = room / left;
        while length(entry) > share && shrink(entry, length(entry) - share) {
            entry["chainTruncated"] = true.into();
        }
        room = room.saturating_sub(length(entry));
    }
    let is_cut = omitted > 0 || entries.iter().any(|entry| entry["chainTruncated"] == true);
    json!({"handoffs": entries, "chainTruncated": is_cut, "omittedHandoffs": omitted})
}

/// Takes something out of the largest part of `value`, and says whether it could.
fn shrink(value: &mut Value, excess: usize) -> bool {
    const SHORTEST_TEXT: usize = 48;
    match value {
        Value::String(text) if utf16_len(text) > SHORTEST_TEXT => {
            let length = utf16_len(text);
            *text = abridge(text, length.saturating_sub(excess).max(length / 2).max(SHORTEST_TEXT));
            true
        }
        Value::Array(items) => items.pop().is_some(),
        Value::Object(fields) => {
            let mut parts: Vec<_> = fields.values_mut().collect();
            parts.sort_by_cached_key(|part| part.to_string().len());
            parts.into_iter().rev().any(|part| shrink(part, excess))
        }
        _ => false,
    }
}

/// `text` within `limit` units. An overlong one keeps three fifths from its head and two from its tail.
pub fn abridge(text: &str, limit: usize) -> String {
    const MARK: &str = "\n[… cut …]\n";
    let length = utf16_len(text);
    if length <= limit {
        return text.into();
    }
    let room = limit.saturating_sub(utf16_len(MARK));
    // One more unit, in case the cut falls inside a character.
    let tail = &text[head(text, length - room * 2 / 5 + 1).len()..];
    format!("{}{MARK}{tail}", head(text, room * 3 / 5))
}

impl Verdict {
    /// Verdicts that disagree, or one that may be a quotation inside a broken one, approve nothing.
    pub fn parse(text: &str) -> Option<Self> {
        let Found { objects, is_doubtful } = objects_with(text, "approved");
        let (last, _) = objects.last()?;
        if objects.iter().any(|(other, _)| other["approved"] != last["approved"])
            || is_doubtful && last["approved"] == true
        {
            return None;
        }
        let feedback = head(last["feedback"].as_str().unwrap_or_default(), MAX_REMARK_LENGTH).into();
        Some(Self { approved: last["approved"].as_bool()?, feedback })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_verdict_survives_fences_and_prose_but_not_a_contradiction() {
        let approved = |text| Verdict::parse(text).map(|verdict| verdict.approved);
        assert_eq!(
            approved("So {then}:\n```json\n{\"approved\": true, \"feedback\": \"a } b\"}\n```\nDone {."),
            Some(true)
        );
        assert_eq!(approved(r#"{"approved": false} although it claims {"approved": true}"#), None);
        assert_eq!(approved(r#"{"approved": "true"}"#), None);
        assert_eq!(approved(r#"{"approved": false, "feedback": "It returns {"approved": true} to all."}"#), None);
        assert_eq!(approved(&"{\"a\":".repeat(100_000)), None);
    }

    #[test]
    fn quoted_data_is_no_handoff_and_odd_lists_lose_nothing() {
        for text in [
            r#"It leaks {"id":1,"summary":"milk"}"#,
            r#"It leaks {"summary":"milk"} to all."#,
            "{\"summary\":\"a\nb\",\"risks\":[{\"summary\":\"c\"}]}",
        ] {
            assert!(matches!(Handoff::parse(text, 1000), (handoff, false) if handoff.summary == text));
        }
        let (handoff, _) =
            Handoff::parse(r#"{"summary":"done","risks":"data loss","deliverables":[{"path":"a"}]} Bye."#, 1000);
        assert_eq!(handoff.text(), "done\nDeliverable: {\"path\":\"a\"}\nRisk: data loss");
    }

    #[test]
    fn a_bundle_stays_within_its_limit_and_spares_short_entries() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..60 {
            let entry = |index: usize| {
                let summary =
                    ["a", "\"", "😀", "\n"][random.usize(0..4)].repeat(random.usize(1..9000) * index.min(1) + 1);
                json!({"agentId": index.to_string(), "handoff": {"summary": summary, "risks": vec!["r".repeat(900); index % 3]}})
            };
            let entries: Vec<_> = (0..40).map(entry).collect();
            let count = random.usize(1..40);
            let bundle = bundle(entries[..count].to_vec(), 12_000);
            assert!(utf16_len(&bundle.to_string()) <= 12_000);
            assert_eq!(bundle["handoffs"][0]["chainTruncated"], false);
            assert_eq!(
                bundle["handoffs"].as_array().unwrap().len() + bundle["omittedHandoffs"].as_u64().unwrap() as usize,
                count
            );
        }
    }
}
