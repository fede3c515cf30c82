//! Runs the scenarios in `tests/conformance` on the wasmtime host. `docs/host-authors.md` gives their format.

use crate::support::{PATIENCE, Value, component, json, text};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use heck::ToShoutySnakeCase;
use pbot::files::{Guard, GuardedFilesystem};
use pbot::wit::model::{Failure, FailureKind, ModelInfo, Part, Reply, Request, Stop, Tokens, ToolCall};
use pbot::wit::types::{Caller, Role, Route};
use pbot::{Component, Deltas, Host, Model, Secrets, Setup, SqliteStorage, Storage};
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio::sync::{mpsc, oneshot};

type Answer = oneshot::Sender<Result<Reply, Failure>>;

/// Opens the store of the workspace at a path. It may block.
type Opener = Arc<dyn Fn(&Path) -> Box<dyn Storage> + Send + Sync>;

/// Hands each request to the scenario.
struct Relay(mpsc::UnboundedSender<(Request, Answer)>);

impl Model for Relay {
    fn describe(&self, _: &Route, _: Option<&str>) -> Result<ModelInfo, Failure> {
        Ok(ModelInfo { context_window: 200_000, listed: true, scripted: false })
    }

    fn complete(&self, request: Request, _: Deltas) -> BoxFuture<'static, Result<Reply, Failure>> {
        let (answer, answered) = oneshot::channel();
        self.0.send((request, answer)).unwrap();
        answered.map(Result::unwrap).boxed()
    }
}

struct Stage {
    root: PathBuf,
    open: Opener,
    relay: Arc<Relay>,
    requests: mpsc::UnboundedReceiver<(Request, Answer)>,
    held: Vec<Answer>,
    saved: HashMap<String, Value>,
}

impl Stage {
    async fn start(&self, component: &Component) -> Host {
        let (open, root) = (self.open.clone(), self.root.clone());
        let storage = tokio::task::spawn_blocking(move || open(&root)).await;
        let files = GuardedFilesystem::new(Arc::new(Guard::new(&self.root, vec![])), Secrets::default());
        Host::start(component, Setup::new(&self.root, storage.unwrap(), self.relay.clone(), files)).await.unwrap()
    }

    fn fill(&self, value: &Value) -> Value {
        match value {
            Value::String(name) => self.saved.get(name).unwrap_or(value).clone(),
            Value::Array(items) => items.iter().map(|item| self.fill(item)).collect(),
            Value::Object(fields) => fields.iter().map(|(name, field)| (name.clone(), self.fill(field))).collect(),
            _ => value.clone(),
        }
    }

    async fn call(&mut self, host: &Host, step: &Value) -> Value {
        let route = Route { provider: "test".into(), model: "m".into() };
        let mut caller = Caller::human(step["session"].as_str().unwrap_or("main"), Some(route));
        caller.call_id = step["callId"].as_str().map(String::from);
        caller.max_calls = step["maxCalls"].as_u64().map(|calls| calls as u32);
        if step["as"] == "coordinator" {
            caller.role = Role::Coordinator;
        }
        let result = match host.call(&caller, text(&step["call"]), &step["input"]).await {
            Ok(reply) => serde_json::from_str(&reply.json).unwrap(),
            Err(error) => {
                let code = text(&json!(error.code)).to_shouty_snake_case();
                assert!(step["expect"]["refused"].is_string(), "refused: {}", error.message);
                json!({"refused": code, "message": error.message})
            }
        };
        for (name, pointer) in step["save"].as_object().into_iter().flatten() {
            self.saved.insert(name.clone(), result.pointer(text(pointer)).unwrap().clone());
        }
        result
    }

    async fn answer(&mut self, step: &Value) -> Value {
        let (request, answer) = self.requests.recv().await.unwrap();
        let said = step["say"].as_str().map(|said| Part::Text(said.into()));
        let called = step["tool"].as_str().map(|name| {
            let arguments = step["arguments"].to_string();
            Part::ToolCall(ToolCall { id: "call".into(), name: name.into(), arguments, opaque: None })
        });
        let tokens = Some(Tokens { uncached_input: 60, cache_read: 40, cache_write: 0, output: 10 });
        match text(&step["model"]) {
            "hold" => self.held.push(answer),
            "reject" => drop(answer.send(Err(Failure {
                kind: FailureKind::Rejected,
                message: "the scenario rejects this".into(),
                retry_after_ms: None,
                partial_text: String::new(),
                tokens: None,
            }))),
            _ => {
                let parts = said.into_iter().chain(called).collect();
                drop(answer.send(Ok(Reply { parts, stop: Stop::Finished, tokens })));
            }
        }
        let words = |part: &Part| match part {
            Part::Text(text) => Some(text.clone()),
            Part::ToolResult(result) => Some(result.text.clone()),
            _ => None,
        };
        let messages: Vec<String> =
            request.messages.iter().map(|message| message.parts.iter().filter_map(words).collect()).collect();
        json!({"system": request.system, "last": messages.last(), "transcript": messages.join("\n")})
    }

    /// Returns what the step's `expect` is matched against.
    async fn run(&mut self, component: &Component, host: &mut Host, step: &Value) -> Value {
        let path = |field: &str| self.root.join(text(&step[field]));
        match step.as_object().unwrap().keys().next().unwrap().as_str() {
            "call" => return self.call(host, step).await,
            "model" => return self.answer(step).await,
            "file" => return json!(fs::read_to_string(path("file")).ok()),
            "abandoned" => self.held.remove(0).closed().await,
            "restart" => {
                host.stop().await;
                *host = self.start(component).await;
            }
            "write" => {
                fs::create_dir_all(path("write").parent().unwrap()).unwrap();
                fs::write(path("write"), text(&step["text"])).unwrap();
            }
            "link" => std::os::unix::fs::symlink(text(&step["to"]), path("link")).unwrap(),
            other => panic!("unknown kind of step: {other}"),
        }
        Value::Null
    }
}

fn fits(actual: &Value, expected: &Value) -> bool {
    match expected {
        Value::Object(fields) => fields.iter().all(|(name, wanted)| match name.as_str() {
            "$contains" => actual.as_str().is_some_and(|actual| actual.contains(text(wanted))),
            "$lacks" => actual.as_str().is_some_and(|actual| !actual.contains(text(wanted))),
            _ => actual.is_object() && fits(&actual[name], wanted),
        }),
        Value::Array(wanted) => actual.as_array().is_some_and(|items| {
            items.len() == wanted.len() && items.iter().zip(wanted).all(|(item, wanted)| fits(item, wanted))
        }),
        _ => actual == expected,
    }
}

#[tokio::test]
async fn every_conformance_scenario_passes() {
    run_all(|root| Box::new(SqliteStorage::open(&root.join(".pbot/store.db"), &root.join("../library.db")).unwrap()))
        .await;
}

pub async fn run_all(open: impl Fn(&Path) -> Box<dyn Storage> + Send + Sync + 'static) {
    let open: Opener = Arc::new(open);
    let component = component();
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/conformance")).unwrap();
    let scenarios: Vec<Value> = files
        .flat_map(|file| serde_json::from_slice::<Vec<Value>>(&fs::read(file.unwrap().path()).unwrap()).unwrap())
        .collect();
    assert!(!scenarios.is_empty());
    for scenario in scenarios {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap().join("workspace");
        fs::create_dir(&root).unwrap();
        let (sender, requests) = mpsc::unbounded_channel();
        let mut stage = Stage {
            root,
            open: open.clone(),
            relay: Arc::new(Relay(sender)),
            requests,
            held: vec![],
            saved: HashMap::new(),
        };
        let mut host = stage.start(&component).await;
        for step in scenario["steps"].as_array().unwrap() {
            let (name, step) = (&scenario["name"], stage.fill(step));
            let actual = tokio::time::timeout(PATIENCE, stage.run(&component, &mut host, &step)).await;
            let actual = actual.unwrap_or_else(|_| panic!("{name}: this step never ended: {step}"));
            assert!(step.get("expect").is_none_or(|wanted| fits(&actual, wanted)), "{name}: {step:#}\ngot {actual:#}");
        }
        host.stop().await;
        assert!(stage.requests.is_empty(), "{}: a model request was not expected", scenario["name"]);
    }
}
