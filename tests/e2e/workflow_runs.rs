//! Running workflows: plans, failure policies, the gate, retries and the run history.

use crate::support::*;
use crate::workflow_library::{import, member};

/// Saves the workflow `W` of these members, with `settings`.
pub fn define(world: &World, members: Vec<Value>, mut settings: Value) {
    (settings["id"], settings["name"], settings["members"]) =
        ("W".into(), "W".into(), each(&json!(members), "/id").into());
    let recipe =
        json!({"format": "agent-team-gui/recipe", "version": 1, "exportedAt": 0, "squad": settings, "agents": members});
    import(world, json!({"document": recipe}));
}

pub fn members(ids: &[&str]) -> Vec<Value> {
    ids.iter().map(|id| member(id)).collect()
}

pub fn is_planner(request: &Request) -> bool {
    request.last().starts_with("You plan")
}

fn is_review(request: &Request) -> bool {
    request.last().starts_with("You review")
}

fn plan(steps: &[(&str, &[&str])]) -> Answer {
    let assignments: Vec<_> = steps
        .iter()
        .map(|(id, after)| json!({"agentId": id, "task": format!("task of {id}"), "dependsOn": after}))
        .collect();
    let plan = json!({"decision": "run", "reason": "", "summary": "the plan", "memberOrder": each(&json!(assignments), "/agentId"), "assignments": assignments});
    say(&format!("Here {{it}} is:\n```json\n{plan:#}\n```\nGood luck."))
}

fn handoff(request: &Request) -> Answer {
    say(&format!(
        "Private working.\n{}",
        json!({"summary": format!("<from {}>", request.member()), "risks": ["a risk"]})
    ))
}

fn verdict(approved: bool) -> Answer {
    say(&json!({"approved": approved, "feedback": "<feedback>"}).to_string())
}

fn start(world: &World, task: &str) -> String {
    text(&world.ok(&["workflow", "run", task, "--workflow-id", "W"])["id"]).into()
}

fn ended(world: &World, id: &str) -> Value {
    world.pbot(&["--json", "workflow", "wait", id]).json()
}

fn run(world: &World, code: i32) -> Value {
    world.pbot(&["--json", "run", "W", "<goal>"]).exited(code).json()
}

fn statuses(run: &Value) -> Vec<Value> {
    each(&run["members"], "/status")
}

const DIAMOND: &[(&str, &[&str])] = &[("a", &[]), ("b", &["a"]), ("c", &["a"]), ("d", &["b", "c"])];

#[test]
fn a_step_starts_when_its_own_dependencies_end_and_sees_only_their_handoffs() {
    let world = World::new();
    let mut team = members(&["a", "b", "c", "d"]);
    (team[0]["maxTokens"], team[0]["toolScope"], team[1]["toolScope"]) =
        (77.into(), json!({"allow": ["read"]}), json!({"deny": ["bash"]}));
    define(&world, team, json!({"executionMode": "parallel", "collabNote": "<note>"}));
    let running = world.spawn(&["--json", "run", "W", "<goal>"]);
    let planner = world.model.next();
    assert_has(&planner.request.body, json!({"model": "m", "tools": null, "max_tokens": 2048}));
    assert_has(&world.ok(&["workflow", "runs"])["runs"], json!([{"status": "planning", "meteringCoverage": "none"}]));
    planner.answer(plan(&[("a", &[]), ("b", &[]), ("c", &["a"]), ("d", &["c"])]));

    let turn_of = |name: &str| world.model.next_where(|request| request.member() == name);
    let (a, slow) = (turn_of("a"), turn_of("b"));
    assert_has(&a.request.body, json!({"model": "model-a", "max_tokens": 77}));
    assert_eq!(a.request.tool_names(), ["read"]);
    assert!(
        slow.request.tool_names().contains(&"write")
            && !slow.request.tool_names().iter().any(|name| ["bash", "pbot_agent", "pbot_workflow"].contains(name))
    );
    let mut last = String::new();
    for held in [Some(a), None, None].into_iter().map(|held| held.unwrap_or_else(|| world.model.next())) {
        let reply = handoff(&held.request);
        last = held.request.last();
        held.answer(reply);
    }
    let places = ["cannot delegate", "task of d", "role of d", "<note>", "<from c>", "<goal>"]
        .map(|part| last.find(part).expect(part));
    assert!(places.is_sorted() && !last.contains("<from a>") && !last.contains("Private working"));
    slow.answer(say("just words"));

    let run = running.finish().exited(0).json();
    let usage = json!({"totalTokens": 550, "cacheReadTokens": 200, "providerReported": true});
    assert_has(&run, json!({"status": "completed", "phase": "settled", "usage": usage, "meteringCoverage": "full"}));
    assert_has(&run["plan"], json!({"planner": "main-agent", "usage": {"totalTokens": 110}}));
    assert_has(&run["members"][0]["handoff"], json!({"summary": "<from a>", "risks": ["a risk"], "deliverables": []}));
    assert!(run["members"][1]["handoff"]["summary"] == "just words" && run["members"][1]["warning"].is_string());
    assert_has(
        &world.ok(&["workflow", "export-run", text(&run["id"])]),
        json!({"format": "agent-team-gui/run", "run": run}),
    );
    assert_eq!((world.ok(&["agent", "list"]), world.owner()), (json!({"agents": []}), None));
}

#[test]
fn a_bad_plan_gets_no_second_try_and_the_fallback_is_shown_as_such() {
    let cycle = plan(&[("a", &["b"]), ("b", &["a"])]);
    let skip = say(r#"{"decision":"skip","reason":"","summary":"","memberOrder":[],"assignments":[]}"#);
    for bad in
        [cycle, plan(&[("a", &[]), ("x", &[])]), plan(&[("a", &[])]), skip, say("no JSON"), Answer::error(400, "no")]
    {
        let world = World::new();
        define(&world, members(&["a", "b"]), json!({"leaderAgentId": "b"}));
        world.model.rule(move |request| Some(if is_planner(request) { bad.clone() } else { handoff(request) }));
        let plan = run(&world, 0)["plan"].take();
        assert_has(
            &plan,
            json!({"planner": "deterministic-fallback", "plannerModel": "model-b", "assignments": [{"dependsOn": []}, {"dependsOn": ["a"]}]}),
        );
        assert!(text(&plan["warning"]).contains("fallback") && world.model.seen().len() == 3);
    }
}

#[test]
fn an_adaptive_plan_may_omit_a_member_and_a_smart_one_may_skip_them_all() {
    let world = World::new();
    define(&world, members(&["a", "b"]), json!({"memberSelectionMode": "adaptive", "activationMode": "smart"}));
    world.model.rule(|request| Some(if is_planner(request) { plan(&[("b", &[])]) } else { handoff(request) }));
    assert_has(
        &run(&world, 0)["members"],
        json!([{"agentId": "b", "status": "completed"}, {"agentId": "a", "status": "skipped"}]),
    );
    world.model.rule(|_| {
        Some(say(r#"{"decision":"skip","reason":"trivial","summary":"","memberOrder":[],"assignments":[]}"#))
    });
    assert_eq!((run(&world, 1)["status"].take(), world.model.seen().len()), (json!("skipped"), 3));
}

#[test]
fn each_failure_policy_treats_a_failed_branch_of_a_diamond_its_own_way() {
    let cases = [
        (None, ["completed", "failed", "completed", "skipped"]),
        (Some("continue"), ["completed", "failed", "completed", "completed"]),
        (Some("stop"), ["completed", "failed", "skipped", "skipped"]),
    ];
    for (policy, expected) in cases {
        let world = World::new();
        define(
            &world,
            members(&["a", "b", "c", "d"]),
            policy.map_or(json!({}), |policy| json!({"failurePolicy": policy})),
        );
        world.model.rule(|request| {
            Some(match request.member().as_str() {
                _ if is_planner(request) => plan(DIAMOND),
                "b" => say("half").finish(Some("length")),
                _ => handoff(request),
            })
        });
        let run = run(&world, 1);
        assert_eq!(
            (&run["status"], statuses(&run), &run["members"][1]["output"]),
            (&json!("partial"), expected.map(Value::from).into(), &json!("half"))
        );
        match policy {
            Some("continue") => assert_contains(&world.model.seen().pop().unwrap().last(), r#""status":"failed""#),
            _ => assert_contains(text(&run["members"][3]["error"]), "blocked by b"),
        }
    }
}

#[test]
fn a_timeout_is_retried_once_on_the_fallback_route_and_each_attempt_is_charged_to_its_own() {
    let world = World::new();
    let mut team = members(&["a"]);
    (team[0]["fallbackProvider"], team[0]["fallbackModel"]) = ("local".into(), "spare".into());
    define(&world, team, json!({"executionOrder": ["a"], "failurePolicy": "retry-once", "memberTimeoutMs": 10_000}));
    world.model.rule(|request| (request.body["model"] == "spare").then(|| handoff(request)));
    let attempts = json!([{"model": "model-a", "usage": {"totalTokens": null, "providerReported": false}}, {"model": "spare", "usage": {"totalTokens": 110}}]);
    assert_has(
        &run(&world, 0),
        json!({"meteringCoverage": "partial", "members": [{"attempts": 2, "attemptUsage": attempts}]}),
    );
    world.model.expect_all_abandoned();
}

#[test]
fn the_gate_repairs_up_to_its_limit_and_only_a_valid_approval_completes() {
    let cases = [
        (0, vec![verdict(false)], 0),
        (2, vec![verdict(false), verdict(true)], 1),
        (1, vec![verdict(false); 2], 1),
        (2, vec![say("Looks good!")], 0),
    ];
    for (index, (max_rounds, verdicts, repairs)) in cases.into_iter().enumerate() {
        let world = World::new();
        let gate =
            json!({"reviewerAgentId": "b", "repairAgentId": "a", "maxRounds": max_rounds, "criteria": "<criteria>"});
        define(&world, members(&["a", "b"]), json!({"executionOrder": ["a", "b"], "qualityGate": gate}));
        world.model.rule(|request| (!is_review(request)).then(|| handoff(request)));
        let id = start(&world, "<goal>");
        for verdict in &verdicts {
            let review = world.model.reply(verdict.clone());
            assert!(
                review.tool_names().is_empty()
                    && ["<criteria>", "<from a>", r#""toolCalls":0"#].iter().all(|part| review.last().contains(part))
            );
        }
        let run = ended(&world, &id);
        assert_has(
            &run,
            json!({"status": if index == 1 { "completed" } else { "partial" }, "quality": {"approved": index == 1}}),
        );
        assert_eq!(each(&run["quality"]["rounds"], "/repair/agentId").iter().filter(|id| **id == "a").count(), repairs);
        assert_eq!(
            world.model.seen().iter().filter(|request| request.last().contains("Feedback: <feedback>")).count(),
            repairs
        );
        assert_eq!(world.model.seen().len(), 2 + verdicts.len() + repairs);
    }
}

#[test]
fn a_token_budget_is_hard() {
    let world = World::new();
    define(
        &world,
        members(&["a", "b"]),
        json!({"executionOrder": ["a", "b"], "tokenBudget": 10_000, "failurePolicy": "retry-once"}),
    );
    world.model.rule(|request| {
        Some(
            handoff(request)
                .usage(Some(json!({"prompt_tokens": request.body.to_string().len() / 4, "completion_tokens": request.body["max_tokens"]}))),
        )
    });
    let run = run(&world, 1);
    assert!(
        statuses(&run) == ["completed", "skipped"] && run["usage"]["totalTokens"].as_u64().unwrap() <= 10_000,
        "{run:#}"
    );
}

#[test]
fn retrying_what_failed_calls_only_that_step_and_its_dependants() {
    let world = World::new();
    let ids: Vec<_> = (1..=32).map(|number| format!("s{number}")).collect();
    let ids: Vec<_> = ids.iter().map(String::as_str).collect();
    define(&world, members(&ids), json!({"executionMode": "parallel"}));
    // Each step follows the one with half its number.
    let graph = plan(
        &ids.iter()
            .enumerate()
            .map(|(index, id)| (*id, &ids[index.div_ceil(2).saturating_sub(1)..index.div_ceil(2)]))
            .collect::<Vec<_>>(),
    );
    world.model.rule(move |request| {
        Some(if is_planner(request) {
            graph.clone()
        } else if request.member() == "s4" {
            Answer::error(400, "no")
        } else {
            handoff(request)
        })
    });
    let first = run(&world, 1);
    let retried = |more: &[&str]| {
        let before = world.model.seen().len();
        let run = ended(&world, text(&world.ok(&[&["workflow", "retry", text(&first["id"])], more].concat())["id"]));
        assert_has(&run, json!({"status": "completed", "retryOf": first["id"], "responseMode": "background"}));
        assert_eq!(run["usage"]["modelCalls"], world.model.seen().len() - before);
        world.model.seen().split_off(before)
    };
    world.model.rule(|request| Some(handoff(request)));
    let redone = retried(&["--failed"]);
    let mut names: Vec<_> = redone.iter().map(Request::member).collect();
    names.sort_by_key(|name| (name.len(), name.clone()));
    assert_eq!(names, ["s4", "s8", "s9", "s16", "s17", "s18", "s19", "s32"]);
    assert_contains(&redone[0].last(), "<from s2>");

    let mut edited = member("s8");
    edited["systemPrompt"] = "a new role".into();
    world.ok(&["workflow", "save-member", &edited.to_string()]);
    let alone = retried(&["--member-id", "s8"]);
    assert!(
        alone.len() == 1
            && alone[0].last().contains("task of s8\n\n## Your role\nYou are s8 (s8).\na new role")
            && !alone[0].last().contains("<from")
    );
    assert_eq!(retried(&[]).len(), 32);
    assert_eq!(world.ok(&["workflow", "show", text(&first["id"])]), first);
}

#[test]
fn a_run_keeps_its_definitions_refuses_a_twin_and_stops_once() {
    let world = World::new();
    define(&world, members(&["a", "b", "c"]), json!({"executionOrder": ["a", "b", "c"]}));
    let keyed = json!({"action": "run", "workflowId": "W", "task": "<goal>", "requestKey": "k"});
    let id = world.call("workflow", keyed.clone())["id"].take();
    assert_eq!(world.call("workflow", keyed)["id"], id);
    let a = world.model.next();
    world.refused(&["run", "W", "<goal>"], "CONFLICT");
    world.refused(&["workflow", "clear", text(&id)], "CONFLICT");
    world.ok(&[
        "workflow",
        "save-member",
        r#"{"id":"b","name":"b","systemPrompt":"edited","provider":"local","model":"edited"}"#,
    ]);
    a.answer(say("a"));
    let mut b = world.model.next();
    assert!(b.request.body["model"] == "model-b" && b.request.last().contains("role of b"));
    b.stream("nearly");

    let stopped = world.ok(&["workflow", "stop", text(&id)]);
    b.answer(say(" done"));
    assert_has(&stopped, json!({"stopped": true, "run": {"status": "cancelled"}}));
    assert_eq!(statuses(&stopped["run"]), ["completed", "cancelled", "cancelled"]);
    assert_eq!(world.ok(&["workflow", "stop", text(&id)]), json!({"stopped": false, "run": stopped["run"]}));
    for session in ["one", "two"] {
        world.ok(&["--session", session, "workflow", "run", "<goal>", "--workflow-id", "W"]);
    }
}

#[test]
fn usage_that_arrives_after_the_answer_is_still_counted() {
    let world = World::new();
    define(&world, members(&["a"]), json!({"executionOrder": ["a"]}));
    // The server sends usage in a chunk of its own after the finish reason, here for an answer that fails.
    world.model.rule(|_| Some(say("cut").finish(Some("length"))));
    assert_has(&run(&world, 1), json!({"status": "failed", "usage": {"totalTokens": 110}, "meteringCoverage": "full"}));
}

#[test]
fn a_restart_interrupts_a_run_and_replays_nothing() {
    let world = World::new();
    define(
        &world,
        members(&["a", "b", "c"]),
        json!({"executionOrder": ["a", "b", "c"], "failurePolicy": "retry-once"}),
    );
    let id = start(&world, "<goal>");
    world.model.reply(say("a"));
    let _b = world.model.next();
    world.kill_owner();
    let run = ended(&world, &id);
    assert_eq!(
        (&run["status"], statuses(&run)),
        (&json!("interrupted"), ["completed", "interrupted", "interrupted"].map(Value::from).into())
    );
    assert_eq!(world.model.seen().len(), 2);
}

#[test]
fn an_unknown_allowed_tool_saves_and_then_refuses_the_run() {
    let world = World::new();
    let mut team = members(&["a"]);
    team[0]["toolScope"] = json!({"allow": ["pbot_agent"]});
    define(&world, team, json!({}));
    assert_contains(&world.refused(&["run", "W", "<goal>"], "INVALID_DISPATCH"), "pbot_agent");
    assert!(world.ok(&["workflow", "runs"])["runs"] == json!([]) && world.model.seen().is_empty());
}

#[test]
fn retention_spares_active_runs_and_its_failure_changes_no_result() {
    let world = World::new();
    define(&world, members(&["a"]), json!({"executionOrder": ["a"]}));
    world.model.rule(|request| match request.last().rsplit('\n').next()? {
        "hold" | "cancel" => None,
        "fail" => Some(Answer::error(400, "no")),
        _ => Some(say("done")),
    });
    start(&world, "hold");
    world.ok(&["workflow", "stop", &start(&world, "cancel")]);
    for task in ["fail", "one"] {
        ended(&world, &start(&world, task));
    }
    let listed = |more: &[&str]| world.ok(&[&["workflow", "runs"], more].concat());
    assert_eq!(listed(&[])["completionRate"], 0.5);
    assert_has(&listed(&["--limit", "1", "--before", "4"]), json!({"runs": [{"task": "fail"}], "nextBefore": 3}));

    world.ok(&["workflow", "retention", "--max-runs", "2"]);
    ended(&world, &start(&world, "two"));
    assert_eq!(each(&listed(&[])["runs"], "/task"), ["two", "one", "hold"]);
    world.store().execute("INSERT INTO entries VALUES ('workflow-runs/main/0000000000', x'7b')", []).unwrap();
    assert_eq!(ended(&world, &start(&world, "three"))["status"], "completed");
    world.store().execute("DELETE FROM entries WHERE key = 'workflow-runs/main/0000000000'", []).unwrap();
    assert_eq!(world.ok(&["workflow", "clear", "--all"])["cleared"], 3);
    assert_eq!(each(&listed(&[])["runs"], "/task"), ["hold"]);
}

#[test]
fn recipe_files_run_with_no_import_and_model_maps_their_routes_aloud() {
    let world = World::new();
    world.model.rule(|request| Some(if is_review(request) { verdict(true) } else { handoff(request) }));
    let path = |name: &str| format!("{}/../{name}.recipe.json", env!("CARGO_MANIFEST_DIR"));
    for example in ["delivery", "review", "research"] {
        let shown = world.pbot(&["run", &path(&format!("examples/{example}")), "<goal>"]).exited(0);
        assert!(
            shown.stderr.contains("Plan: ")
                && shown.stdout.contains(") completed\n")
                && shown.stdout.contains("cache read"),
            "{shown:#?}"
        );
    }
    let sample = path("tests/fixtures/recipes/release-notes");
    assert_contains(&world.refused(&["run", &sample, "<goal>"], "INVALID_DISPATCH"), "--model");
    let mapped = world.pbot(&["--json", "--model", "local/x", "run", &sample, "<goal>"]).exited(0);
    assert_contains(&mapped.stderr, "acme/acme-small is not configured, so local/x is used");
    assert_eq!(world.ok(&["workflow", "list"])["workflows"], json!([]));
}

#[test]
fn a_small_budget_is_shared_out_so_that_members_still_run_side_by_side() {
    let world = World::new();
    define(&world, members(&["a", "b", "c", "d"]), json!({"executionMode": "parallel", "tokenBudget": 30_000}));
    let id = start(&world, "<goal>");
    world.model.reply(say("no plan"));
    [(); 4].map(|()| world.model.next()).into_iter().for_each(|held| held.answer(say("done")));
    assert_eq!(ended(&world, &id)["status"], "completed");
}

#[test]
fn retrying_an_unapproved_run_reviews_it_with_its_repairs() {
    let world = World::new();
    let gate = json!({"reviewerAgentId": "b", "repairAgentId": "a", "maxRounds": 1});
    define(&world, members(&["a", "b"]), json!({"executionOrder": ["a", "b"], "qualityGate": gate}));
    world.model.rule(|request| Some(if is_review(request) { verdict(false) } else { handoff(request) }));
    let first = run(&world, 1);
    world.model.rule(|_| None);
    let retry = world.ok(&["workflow", "retry", text(&first["id"]), "--failed"]);
    assert_contains(&world.model.reply(verdict(true)).last(), r#""repair":true"#);
    assert_has(&ended(&world, text(&retry["id"])), json!({"status": "completed", "usage": {"modelCalls": 1}}));
}
