//! The library, the typed exports, and the component's sandbox.

use crate::support::*;
use pbot::files::{Guard, GuardedFilesystem};
use pbot::models::Providers;
use pbot::settings::Settings;
use pbot::wit::agent::{CycleState, ReadOptions, StartOptions};
use pbot::wit::team::{BatchState, Mode, PageOptions, RunOptions, Seat};
use pbot::wit::types::{Caller, Error, ErrorCode, Role};
use pbot::{Caps, Host, Secrets, Setup, SqliteStorage, Wasm};
use rustix::time::{ClockId, clock_gettime};
use std::sync::Arc;
use std::time::Duration;

struct Embedded {
    world: World,
    host: Host,
    me: Caller,
    runtime: tokio::runtime::Runtime,
}

/// Calls a typed export as `me`, with arguments that may borrow from what the call moves in.
macro_rules! typed {
    ($embedded:expr, $interface:ident.$function:ident($($argument:expr),*)) => {{
        let me = $embedded.me.clone();
        let call = $embedded.host.with_exports(move |store, exports| exports.$interface().$function(store, &me, $($argument),*));
        $embedded.runtime.block_on(call).unwrap()
    }};
}

impl Embedded {
    fn start(caps: Caps) -> Self {
        let world = World::new();
        let settings = std::fs::read_to_string(world.settings_file()).unwrap().replace("api_key_env = 'LOCAL_KEY'", "");
        let settings = Settings::parse(&settings, &world.settings_file()).unwrap();
        let models = Arc::new(Providers::new(Secrets::default()));
        models.configure(settings.provider_table(None));
        let files = GuardedFilesystem::new(Arc::new(Guard::new(&world.root, vec![])), Secrets::default());
        let setup = Setup { caps, ..Setup::new(&world.root, SqliteStorage::in_memory().unwrap(), models, files) };
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let host = runtime.block_on(Host::start(&component(), setup)).unwrap();
        Self { world, host, me: Caller::human("main", settings.default_route(None).unwrap()), runtime }
    }

    fn call_as(&self, caller: &Caller, name: &str, input: Value) -> Result<Value, Error> {
        self.runtime.block_on(self.host.call(caller, name, input)).map(|reply| reply.json.parse().unwrap())
    }

    fn call(&self, name: &str, input: Value) -> Value {
        self.call_as(&self.me, name, input).unwrap()
    }
}

fn named(name: &str) -> StartOptions {
    serde_json::from_value(json!({"name": name})).unwrap()
}

#[test]
fn the_typed_exports_run_a_team_and_share_the_json_validator() {
    let pbot = Embedded::start(Caps::default());
    pbot.world.model.rule(|request| Some(say(&format!("from {}", request.member()))));
    let started = typed!(pbot, pbot_engine_agent.call_start(&named("X"))).unwrap();
    assert_eq!((started.request_id, started.agent.name.as_str()), (None, "X"));
    assert_eq!(typed!(pbot, pbot_engine_agent.call_rename("X", "A")).unwrap().name, "A");
    let seats = [Seat { agent_id: "A".into(), role: "role".into() }];
    typed!(pbot, pbot_engine_team.call_create("T", "brief", &seats)).unwrap();

    let options = |rounds| RunOptions {
        instruction: "go".into(),
        mode: Mode::Parallel,
        rounds,
        max_concurrent: None,
        timeout_seconds: None,
    };
    let as_json = json!({"action": "run", "teamId": "T", "instruction": "go", "mode": "parallel", "rounds": 11});
    assert_eq!(
        typed!(pbot, pbot_engine_team.call_run("T", &options(Some(11)))).unwrap_err(),
        pbot.call_as(&pbot.me, "team", as_json).unwrap_err()
    );
    typed!(pbot, pbot_engine_team.call_run("T", &options(None))).unwrap();
    let team = until("the batch ends", || typed!(pbot, pbot_engine_team.call_wait("T")).unwrap());
    assert_eq!(team.run.as_ref().map(|run| (run.state, run.published)), Some((BatchState::Finished, 2)));
    assert_eq!(typed!(pbot, pbot_engine_team.call_post("T", "thanks", Some(2))), Ok(3));
    let page = typed!(
        pbot,
        pbot_engine_team.call_read("T", PageOptions { after_seq: Some(1), seq: None, offset: None, limit: None })
    );
    assert_eq!(
        page.unwrap().messages.iter().map(|message| message.text.as_str()).collect::<Vec<_>>(),
        ["from A", "thanks"]
    );
    assert_eq!(typed!(pbot, pbot_engine_team.call_pause("T")), typed!(pbot, pbot_engine_team.call_status("T")));
    assert_eq!(
        [typed!(pbot, pbot_engine_team.call_close("T")).unwrap()],
        *typed!(pbot, pbot_engine_team.call_list()).unwrap()
    );

    typed!(pbot, pbot_engine_agent.call_stop("A")).unwrap();
    assert_eq!(typed!(pbot, pbot_engine_agent.call_send("A", "more", None)).unwrap_err().code, ErrorCode::Conflict);
    typed!(pbot, pbot_engine_agent.call_resume("A", "more")).unwrap();
    assert!(typed!(pbot, pbot_engine_agent.call_send("A", "and more", None)).unwrap().request_id.is_some());
    let idle = until("A is idle", || typed!(pbot, pbot_engine_agent.call_wait("A")).unwrap());
    assert_eq!(idle.cycle.as_ref().map(|cycle| cycle.state), Some(CycleState::Completed));
    assert_eq!(
        [typed!(pbot, pbot_engine_agent.call_status("A")).unwrap()],
        *typed!(pbot, pbot_engine_agent.call_list()).unwrap()
    );
    let page = ReadOptions { cycle_id: None, part: None, offset: Some(2), limit: Some(3) };
    let report = typed!(pbot, pbot_engine_agent.call_read("A", &page)).unwrap();
    assert_eq!((report.report.as_str(), report.next_offset), ("om ", Some(5)));
}

#[test]
fn a_post_repeated_under_its_call_id_is_stored_once_even_after_close() {
    let pbot = Embedded::start(Caps::default());
    pbot.call("agent", json!({"action": "start", "name": "A"}));
    pbot.call(
        "team",
        json!({"action": "create", "name": "T", "brief": "b", "members": [{"agentId": "A", "role": "r"}]}),
    );
    let post = |call_id: &str, text: &str| {
        let caller = Caller { call_id: Some(call_id.into()), role: Role::Coordinator, ..pbot.me.clone() };
        pbot.call_as(&caller, "post", json!({"teamId": "T", "text": text}))
            .map(|stored| stored["seq"].clone())
            .map_err(|error| error.code)
    };
    assert_eq!((post("c1", "same"), post("c2", "same")), (Ok(json!(1)), Ok(json!(2))));
    pbot.call("team", json!({"action": "close", "teamId": "T"}));
    assert_eq!((post("c1", "same"), post("c1", "other")), (Ok(json!(1)), Err(ErrorCode::Conflict)));
    let first = pbot.call("team", json!({"action": "read", "teamId": "T"}))["messages"][0].take();
    assert_has(&first, json!({"operationId": "post:coordinator:main:c1", "author": {"kind": "coordinator"}}));
}

#[test]
fn only_a_person_chats_reads_records_or_decides_and_a_member_manages_nothing() {
    let pbot = Embedded::start(Caps::default());
    let id = pbot.call("agent", json!({"action": "start"}))["agentId"].take();
    let code =
        |role: Role, name, input| pbot.call_as(&Caller { role, ..pbot.me.clone() }, name, input).unwrap_err().code;
    assert_eq!(code(Role::Coordinator, "chat", json!({"agentId": id, "text": "hi"})), ErrorCode::Forbidden);
    assert_eq!(code(Role::Coordinator, "records", json!({"agentId": id})), ErrorCode::Forbidden);
    assert_eq!(
        code(Role::Coordinator, "approval", json!({"action": "approve", "approvalId": "x"})),
        ErrorCode::Forbidden
    );
    assert_eq!(code(Role::Member(text(&id).into()), "agent", json!({"action": "start"})), ErrorCode::Forbidden);
}

#[test]
fn an_answer_that_passes_the_memory_cap_fails_its_own_cycle_and_other_calls_carry_on() {
    let pbot = Embedded::start(Caps { memory_bytes: 8 << 20, ..Caps::default() });
    for name in ["Bystander", "Flooded"] {
        pbot.call("agent", json!({"action": "start", "name": name, "message": name}));
    }
    let turn_of = |name: &str| pbot.world.model.next_where(|request| request.last() == name);
    let (bystander, mut flooded) = (turn_of("Bystander"), turn_of("Flooded"));
    (0..48).for_each(|_| flooded.stream(&"x".repeat(64 << 10)));
    flooded.answer(say("!"));
    let failed = pbot.call("agent", json!({"action": "wait", "agentId": "Flooded"}));
    assert_has(&failed, json!({"state": "idle", "cycle": {"state": "failed"}}));
    assert_contains(text(&failed["cycle"]["error"]), "crashed the engine");

    bystander.answer(say("unharmed"));
    pbot.call("agent", json!({"action": "wait", "agentId": "Bystander"}));
    assert_eq!(pbot.call("agent", json!({"action": "read", "agentId": "Bystander"}))["report"], "unharmed");
    assert_eq!(pbot.world.model.seen().len(), 2);
}

#[test]
fn a_call_that_computes_past_the_time_cap_fails_alone_and_stores_nothing() {
    let pbot = Embedded::start(Caps { call_time: Duration::from_secs(2), ..Caps::default() });
    pbot.call("agent", json!({"action": "start", "name": "Bystander", "message": "task"}));
    let (in_flight, me) = (pbot.world.model.next(), pbot.me.clone());
    let greedy = pbot.host.with_exports(move |store, exports| {
        let computed = || clock_gettime(ClockId::ThreadCPUTime).tv_sec;
        let enough = computed() + 4;
        while computed() < enough {}
        exports.pbot_engine_agent().call_start(store, &me, &named("Greedy"))
    });
    assert_contains(&pbot.runtime.block_on(greedy).unwrap_err().message, "cap of 2s");

    in_flight.answer(say("unharmed"));
    pbot.call("agent", json!({"action": "wait", "agentId": "Bystander"}));
    let bystander = json!({"name": "Bystander", "cycle": {"state": "completed", "usage": {"modelCalls": 1}}});
    assert_has(&pbot.call("agent", json!({"action": "list"})), json!({"agents": [bystander]}));
}

#[test]
fn the_component_imports_no_socket_or_wasi_filesystem() {
    let (wasm, mut depth, mut imports) = (Wasm::embedded(), 0, vec![]);
    for payload in wasmparser::Parser::new(0).parse_all(wasm.bytes()) {
        match payload.unwrap() {
            wasmparser::Payload::Version { .. } => depth += 1,
            wasmparser::Payload::End(_) => depth -= 1,
            wasmparser::Payload::ComponentImportSection(section) if depth == 1 => {
                imports.extend(section.into_iter().map(|import| import.unwrap().name.name));
            }
            _ => {}
        }
    }
    let allowed = ["pbot:engine/", "wasi:io/", "wasi:cli/", "wasi:clocks/", "wasi:random/"];
    assert!(imports.contains(&"pbot:engine/storage@0.1.0"));
    assert!(imports.iter().all(|name| allowed.iter().any(|prefix| name.starts_with(prefix))), "{imports:#?}");
}
