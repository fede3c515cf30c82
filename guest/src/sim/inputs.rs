//! Random input for any action of the catalog, so that a new feature is simulated with no change here.

use fastrand::Rng;
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::sync::LazyLock;

pub const RECIPE_FILE: &str = "delivery.recipe.json";
const NAMES: [&str; 4] = ["A", "B", "C", "D"];
/// Fields whose values can only be learnt from earlier results, and the names that results give them.
const LEARNT: [(&str, &str); 8] = [
    ("approvalId", "approvalId"),
    ("runId", "runId"),
    ("requestId", "requestId"),
    ("chat", "chatId"),
    ("cycleId", "cycleId"),
    ("id", "id"),
    ("teamId", "teamId"),
    ("agentId", "agentId"),
];
/// Left out, so that a model call can be put down to the request whose model it uses.
const NEVER: [&str; 5] = ["provider", "model", "requestKey", "mapRoutes", "routeRemap"];
/// Without these, an action that has no required field does little.
const USUALLY: [&str; 5] = ["name", "message", "text", "workflowId", "file"];

pub static CATALOG: LazyLock<Value> = LazyLock::new(|| crate::catalog().parse().unwrap());

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub struct Inputs {
    pub random: Rng,
    learnt: BTreeMap<&'static str, Vec<String>>,
    tokens: u32,
    prefers_pi: bool,
}

impl Inputs {
    pub fn new(seed: u64) -> Self {
        Self { random: Rng::with_seed(seed), learnt: BTreeMap::new(), tokens: 0, prefers_pi: seed.is_multiple_of(4) }
    }

    /// A word that occurs nowhere else in the run.
    pub fn token(&mut self, kind: &str) -> String {
        self.tokens += 1;
        format!("{kind}{:05}", self.tokens)
    }

    pub fn one_in(&mut self, odds: u32) -> bool {
        self.random.u32(..odds) == 0
    }

    pub fn knows(&self, field: &str) -> bool {
        self.learnt.contains_key(field)
    }

    pub fn learn(&mut self, result: &Value) {
        for (name, value) in result.as_object().into_iter().flatten() {
            match (LEARNT.iter().find(|(_, key)| key == name), value.as_str()) {
                (Some((field, _)), Some(id)) => {
                    let known = self.learnt.entry(field).or_default();
                    known.retain(|known| known != id);
                    known.push(id.into());
                }
                _ => self.learn(value),
            }
        }
        items(result).iter().for_each(|item| self.learn(item));
    }

    /// `action` is empty for any.
    pub fn for_action(&mut self, command: &Value, action: &str) -> Value {
        let actions = items(&command["actions"]);
        let action = actions.iter().find(|known| known["name"] == action).or(self.random.choice(actions)).unwrap();
        let mut input = Map::from_iter((action["name"] != "").then(|| ("action".into(), action["name"].clone())));
        for field in items(&action["fields"]) {
            let name = field["name"].as_str().unwrap();
            let odds = if name == "files" { 4 } else { 12 };
            if field["required"] == true || !NEVER.contains(&name) && (USUALLY.contains(&name) != self.one_in(odds)) {
                input.insert(name.into(), self.value(name, &field["schema"]));
            }
        }
        if input.contains_key("file") && action["name"] == "run" {
            input.remove(if self.random.bool() { "file" } else { "workflowId" });
        }
        if self.prefers_pi && items(&action["fields"]).iter().any(|field| field["name"] == "runner") {
            input.insert("runner".into(), if self.one_in(3) { "builtin" } else { "pi" }.into());
        }
        input.into()
    }

    fn pick(&mut self, values: &[&str]) -> Value {
        (*self.random.choice(values).unwrap()).into()
    }

    fn value(&mut self, name: &str, schema: &Value) -> Value {
        let goes_by_name = name == "agentId" && self.random.bool();
        if let Some(known) = self.learnt.get(name).filter(|_| !goes_by_name) {
            // Mostly the newest, which are the ones still open.
            return known[known.len() - 1 - self.random.usize(..known.len().min(4))].as_str().into();
        }
        match (name, schema["type"].as_str().unwrap_or_default()) {
            _ if schema["enum"].is_array() => self.random.choice(items(&schema["enum"])).unwrap().clone(),
            ("members", "array") if schema["items"]["type"] == "object" => {
                let (first, key) = (
                    self.random.usize(..3),
                    if schema["items"]["properties"]["name"].is_null() { "agentId" } else { "name" },
                );
                NAMES[first..first + 2].iter().map(|name| json!({key: name, "role": "helps"})).collect()
            }
            (_, "array") => (0..schema["minItems"].as_u64().unwrap_or(0).max(1))
                .map(|_| self.value(name, &schema["items"]))
                .collect(),
            (_, "object") => {
                let fields = schema["properties"].as_object().into_iter().flatten();
                Value::Object(fields.map(|(name, schema)| (name.clone(), self.value(name, schema))).collect())
            }
            (_, "boolean") => true.into(),
            (_, "integer") => (schema["minimum"].as_u64().unwrap_or(0) + self.random.u64(..3)).into(),
            ("name" | "agentId" | "teamId" | "parent", _) => self.pick(&NAMES),
            ("bot" | "bots", _) => self.pick(&["A", "A", "B", "B", "C", "D", "Chief"]),
            ("members", _) => format!("{}: helps", self.random.choice(NAMES).unwrap()).into(),
            ("workflowId", _) => "delivery".into(),
            ("file", _) => RECIPE_FILE.into(),
            ("files", _) => "note.txt".into(),
            ("cwd" | "folder", _) => ".".into(),
            ("tools", _) => self.pick(&["bash", "pbot_team_message", "message_bot"]),
            ("others", _) => self.pick(&["read", "none"]),
            ("code", _) => "123456".into(),
            ("person", _) => "Eve".into(),
            ("to" | "handle", _) => super::server::FRIEND.into(),
            _ => self.token("txt").into(),
        }
    }
}
