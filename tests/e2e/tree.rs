//! The bot tree: delegation level by level, its rules, and its timeline.

use crate::support::*;

fn tree_of(world: &World, bots: &[(&str, &str)]) {
    world.ok(&["tree", "on"]);
    bots.iter().for_each(|(name, parent)| drop(world.ok(&["tree", "create", name, "helps", "--parent", parent])));
}

/// The bot that a request is for.
pub fn name(request: &Request) -> String {
    let system = request.system();
    let line = system.lines().find_map(|line| line.strip_prefix("Your name: "));
    line.map_or("Chief".into(), |name| name.trim_matches('"').into())
}

fn asked(world: &World, bot: &str) -> Held {
    world.model.next_where(|request| name(request) == bot)
}

fn message(bot: &str, message: &str) -> Value {
    json!({"bot": bot, "message": message})
}

fn is_after_tools(request: &Request) -> bool {
    request.messages().last().unwrap()["role"] == "tool"
}

/// Each bot passes a request to all its children, and then joins what they answered.
fn relay(request: &Request) -> Option<Answer> {
    let system = request.system();
    let children: Vec<_> = system.lines().filter_map(|line| line.strip_prefix("Child \"")?.split('"').next()).collect();
    Some(match request.last() {
        _ if is_after_tools(request) => say("on it"),
        last if last.contains("[pbot notice") => {
            say(&format!("{} heard {}", name(request), last.replace(['\\', '"'], "")))
        }
        _ if children.is_empty() => say(&format!("{} did it", name(request))),
        _ => children
            .iter()
            .fold(say(""), |answer, child| answer.and_call("message_bot", message(child, "do your part"))),
    })
}

#[test]
fn the_chief_makes_children_sends_each_its_part_and_combines_their_answers_then_reuses_them() {
    let world = World::new();
    world.ok(&["tree", "on"]);
    world.ok(&["timeline", "on"]);
    let ask = world.spawn(&["--json", "ask", "plan my trip"]);
    let child = |name: &str, role: &str| json!({"name": name, "role_description": role});
    world.model.reply(
        call("create_child_bot", child("Travel", "book flights and hotels"))
            .and_call("create_child_bot", child("Food", "find meals")),
    );
    let created = world
        .model
        .reply(call("message_bot", message("Travel", "flights")).and_call("message_bot", message("food", "meals")));
    assert_contains(&created.tool_results()[1], r#"{"created":{"id":"#);
    asked(&world, "Chief").answer(say("they are on it"));
    let travel = asked(&world, "Travel");
    assert_eq!(travel.request.last(), "[From the bot \"Chief\", your parent]\nflights");
    assert!(
        !travel.request.tool_names().contains(&"pbot_agent") && !travel.request.transcript().contains("plan my trip")
    );
    travel.answer(say("Fly on Monday"));
    let states = || each(&world.ok(&["tree"])["bots"], "/state");
    until("only Food works", || (states() == ["waiting", "idle", "working"]).then_some(()));
    asked(&world, "Food").answer(say("Chief → Food\nEat noodles"));
    let woken = world.model.reply(say("Fly, then eat"));
    assert_contains(&woken.last(), r"Chief → Travel\nFly on Monday");
    assert_contains(&woken.last(), r#""Chief → Food\nEat noodles"#);
    assert_has(&ask.finish().exited(0).json(), json!({"answer": "Fly, then eat", "usage": {"modelCalls": 6}}));
    world.await_no_owner();

    let drawn = world.pbot(&["tree"]).exited(0).stdout;
    assert!(drawn.starts_with("Chief\n├─ Travel (") && drawn.contains("): find meals"), "{drawn}");
    let lanes = world.pbot(&["timeline", "--minutes", "1440"]).exited(0).stdout;
    assert!(lanes.contains("coordinator → Food") && !lanes.contains("23 h"), "{lanes}");
    let trace = world.pbot(&["timeline", "export"]).exited(0).json();
    assert_eq!(each(&trace["traceEvents"], "/name").iter().filter(|name| *name == "turn").count(), 4);

    let ask = world.spawn(&["ask", "and the way back?"]);
    let again = world.model.reply(
        call("create_child_bot", child("Travel bot", "book flights"))
            .and_call("message_bot", message("Travel", "back")),
    );
    assert_contains(&again.system(), "Child \"Travel\"");
    assert_contains(&asked(&world, "Chief").request.tool_results()[4], "reused");
    assert_contains(&asked(&world, "Travel").request.transcript(), "Fly on Monday");
    drop(ask);
}

#[test]
fn a_tree_five_deep_finishes_with_one_call_at_a_time_and_can_grow_no_deeper() {
    let world = World::with_settings("[limits]\nmax_concurrent_calls = 1");
    tree_of(&world, &[("A", "Chief"), ("B", "A"), ("B2", "A"), ("C", "B"), ("D", "C")]);
    assert_contains(&world.refused(&["tree", "create", "E", "helps", "--parent", "D"], "LIMIT_REACHED"), "5 levels");
    world.model.rule(relay);
    let result = world.ok(&["ask", "go"]);
    assert!(
        ["Chief → A → B → C → DnD did it", "B2 did it"].iter().all(|part| text(&result["answer"]).contains(part)),
        "{result}"
    );
    assert_eq!(result["usage"]["modelCalls"], 4 * 3 + 2);
}

#[test]
fn parallel_creations_keep_the_limits_and_each_refusal_names_its_rule() {
    let world = World::new();
    world.ok(&["tree", "on", "--max-children", "2"]);
    let names = ["Ann", "a NN", "Bob", "Cy", &"x".repeat(41), "chief"];
    let ask = world.spawn(&["ask", "grow"]);
    world.model.reply(
        names.iter().fold(say(""), |all, name| {
            all.and_call("create_child_bot", json!({"name": name, "role_description": name}))
        }),
    );
    let results = world.model.reply(say("done")).tool_results();
    let rules = [
        "created",
        "already has a child named",
        "created",
        "may have 2 children, and Chief has Ann, Bob",
        "1-40",
        "root's name",
    ];
    results.iter().zip(rules).for_each(|(result, rule)| assert_contains(result, rule));
    ask.finish().exited(0);
    assert_eq!(each(&world.ok(&["tree"])["bots"], "/name"), ["Chief", "Ann", "Bob"]);
}

#[test]
fn a_bot_reaches_only_its_parent_and_children_and_the_root_reaches_any() {
    let world = World::new();
    tree_of(&world, &[("A", "Chief"), ("B", "A"), ("C", "B"), ("Uncle", "Chief")]);
    let ask = world.spawn(&["ask", "go"]);
    world.model.reply(call("message_bot", message("B", "straight to you")));
    asked(&world, "Chief").answer(say("sent"));
    let tries = ["Uncle", "Chief", "B", "A"]
        .iter()
        .fold(call("list_children", json!({})), |all, bot| all.and_call("message_bot", message(bot, "hi")));
    asked(&world, "B").answer(tries);
    let after = asked(&world, "B");
    let results = after.request.tool_results();
    assert_has(&results[0].parse().unwrap(), json!({"children": [{"name": "C", "load": 0}], "depth": 3}));
    for (result, expected) in results[1..].iter().zip(["you may message C, A", "is not one", "itself", r#""sent":"A""#])
    {
        assert_contains(result, expected);
    }
    after.answer(say("asked my parent"));
    asked(&world, "A").answer(say("go ahead"));
    let resumed = world.model.reply(say("done"));
    assert!(resumed.last().contains(r#""answer":"go ahead""#) && resumed.last().contains("straight to you"));
    assert_contains(&world.model.reply(say("all done")).last(), r#""report":"done""#);
    ask.finish().exited(0);
}

#[test]
fn bots_that_forward_whatever_they_get_end_at_one_hop_limit() {
    let world = World::new();
    tree_of(&world, &[("A", "Chief"), ("B", "A")]);
    world.ok(&["tree", "on", "--max-hops", "7"]);
    world.model.rule(|request| {
        let next = match name(request).as_str() {
            "Chief" => "B",
            "B" => "A",
            _ => "Chief",
        };
        Some(if is_after_tools(request) { say("passed on") } else { call("message_bot", message(next, "pass it on")) })
    });
    world.pbot(&["ask", "start the ring"]).exited(0);
    let last_results: Vec<_> =
        world.model.seen().iter().filter(|request| is_after_tools(request)).map(Request::last).collect();
    assert!(last_results.iter().any(|result| result.contains("7 times, which is the limit")));
    assert!(last_results.iter().filter(|result| result.contains("\"sent\"")).count() <= 4 * 7, "{last_results:#?}");
}

#[test]
fn one_budget_covers_the_whole_tree_and_a_failed_child_is_reported_as_failed() {
    let world = World::new();
    tree_of(&world, &[("A", "Chief"), ("B", "A"), ("C", "A")]);
    world.model.rule(relay);
    world.pbot(&["--max-calls", "4", "ask", "go"]).exited(1);
    assert_eq!(world.model.seen().len(), 4);

    world
        .model
        .rule(|request| if name(request) == "C" { Some(Answer::error(400, "no such model")) } else { relay(request) });
    let sent = world.ok(&["tree", "send", "A", "go"]);
    let answer = world.pbot(&["--json", "tree", "wait", text(&sent["requestId"])]).exited(1).json();
    assert_contains(text(&answer["error"]), "unfinished work: C's part failed");
    assert!(
        ["B did it", "state:failed", "no such model"].iter().all(|part| text(&answer["answer"]).contains(part)),
        "{answer}"
    );
    assert!(text(&answer["answer"]).starts_with("A heard"));
    let failed = world.pbot(&["--json", "--session", "main", "ask", "go"]).exited(1).json();
    assert_contains(text(&failed["error"]), "C's part failed");
}

#[test]
fn stopping_a_bot_stops_the_work_beneath_it_and_its_parent_is_told() {
    let world = World::new();
    tree_of(&world, &[("A", "Chief"), ("B", "A"), ("C", "B")]);
    world.model.rule(|request| relay(request).filter(|_| name(request) != "C"));
    let ask = world.spawn(&["--json", "ask", "go"]);
    let leaf = asked(&world, "C");
    until("B waits", || {
        (each(&world.ok(&["tree"])["bots"], "/state") == ["waiting", "waiting", "waiting", "working"]).then_some(())
    });
    assert_eq!(world.ok(&["tree", "stop", "B"])["stopped"], 1);
    leaf.expect_abandoned();
    let result = ask.finish().exited(1).json();
    assert_contains(text(&result["answer"]), "state:cancelled,error:the user stopped it");
    assert_eq!(result["unfinished"], json!(["B's part cancelled: the user stopped it"]));
}

#[test]
fn a_kill_interrupts_the_whole_request_and_replays_nothing() {
    let world = World::new();
    tree_of(&world, &[("A", "Chief"), ("B", "A")]);
    world.model.rule(|request| relay(request).filter(|_| name(request) != "B"));
    let sent = world.ok(&["tree", "send", "A", "go"]);
    let _leaf = asked(&world, "B");
    until("A waits", || (world.ok(&["tree"])["bots"][1]["state"] == "waiting").then_some(()));
    world.kill_owner();
    assert_eq!(
        world.pbot(&["--json", "tree", "wait", text(&sent["requestId"])]).exited(1).json()["state"],
        "interrupted"
    );
    assert_eq!(world.model.seen().len(), 3);
}

#[test]
fn deleting_a_bot_moves_its_children_up_with_a_new_trace_and_their_own_prompts_untouched() {
    let world = World::new();
    tree_of(&world, &[("A", "Chief"), ("Twin", "Chief"), ("Twin", "A")]);
    let prompt = "Be brief. <pbot-tree>mine</pbot-tree>";
    world.ok(&["tree", "create", "B", "helps", "--parent", "A", "--prompt", prompt]);
    let deleted = world.ok(&["tree", "delete", "A"]);
    assert_eq!(
        deleted["changes"],
        json!(["Deleted A", "Renamed Twin to Twin 2", "Moved Twin 2 under Chief", "Moved B under Chief"])
    );
    world.ok(&["tree", "send", "B", "hello"]);
    let system = world.model.reply(say("hi")).system();
    assert!(system.contains(prompt) && system.contains("bots: Chief → B\n"), "{system}");
    assert_eq!(world.ok(&["tree", "log", "--limit", "1"])["entries"][0]["changes"], deleted["changes"]);
}

#[test]
fn the_tools_come_with_the_tree_never_reach_a_specialist_and_bots_take_no_specialists_place() {
    let world = World::new();
    world.model.rule(|_| Some(say("fine")));
    let has_tools = |world: &World| world.model.seen().pop().unwrap().tool_names().contains(&"create_child_bot");
    world.ok(&["ask", "hello"]);
    assert!(!has_tools(&world));
    assert_contains(&world.refused(&["tree", "create", "A", "helps"], "CONFLICT"), "pbot tree on");
    tree_of(&world, &[("A", "Chief")]);
    world.ok(&["ask", "hello"]);
    assert!(has_tools(&world));
    world.start("S", "work");
    world.settled("S");
    assert!(!has_tools(&world));
    assert_eq!(each(&world.ok(&["agent", "list"])["agents"], "/name"), ["S"]);
}

#[test]
fn a_bots_approval_is_put_to_the_person_in_ask_and_in_a_chat_that_opens_later() {
    let world = World::new();
    tree_of(&world, &[("A", "Chief")]);
    let write = |file: &str| call("bash", json!({"command": format!("touch {file}"), "network": true}));
    let allow = |terminal: &mut Terminal, file: &str| {
        assert_contains(&terminal.shows("allow? ›"), "A needs your approval");
        terminal.enter("y");
        asked(&world, "A").answer(say("written"));
        assert!(world.root.join(file).exists());
    };
    world.model.rule(|request| relay(request).filter(|_| name(request) != "A"));
    let mut ask = Terminal::open(world.command(&["ask", "go"]), 100, 100);
    asked(&world, "A").answer(write("one"));
    allow(&mut ask, "one");
    ask.shows("A started");
    assert_eq!(ask.finish(), Some(0));

    world.ok(&["tree", "send", "A", "again"]);
    let working = asked(&world, "A");
    let mut chat = Terminal::open(world.command(&[]), 100, 100);
    chat.shows("A working");
    working.answer(write("two"));
    allow(&mut chat, "two");
}
