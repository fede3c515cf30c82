//! Teams: scheduling, publication, pausing and public messages.

use crate::support::*;
use std::time::UNIX_EPOCH;

/// Two members may be at work, but only one may call the model, so the second's request stays queued.
const ONE_SLOT: &str = "[limits]\nmax_concurrent_calls = 1";

fn run(world: &World, mode: &str, more: &[&str]) -> Value {
    world.ok(&[&["team", "run", "T", "the instruction", "--mode", mode], more].concat())
}

fn speakers(world: &World) -> Vec<Value> {
    each(&world.ok(&["team", "read", "T"])["messages"], "/author/name")
}

fn post_call(text: &str) -> Answer {
    call("pbot_team_message", json!({"action": "post", "teamId": "T", "text": text}))
}

#[test]
fn round_robin_takes_members_in_order_and_each_sees_all_before_it() {
    let world = World::new();
    let team = world.team(&["A", "B"]);
    assert_has(&team, json!({"closed": false, "lastSeq": 0, "activeCount": 0, "unresolved": [], "run": null}));
    assert_has(&world.ok(&["post", "T", "a ``` note"]), json!({"seq": 1, "status": "stored"}));
    let defaults = json!({"state": "running", "rounds": 2, "maxConcurrent": 1, "scheduled": 1, "published": 0});
    assert_has(&run(&world, "roundRobin", &[])["run"], defaults);
    let requests: Vec<_> = ["a1", "b1", "a2", "b2"].iter().map(|answer| world.model.reply(say(answer))).collect();

    assert_eq!(requests.iter().map(Request::member).collect::<Vec<_>>(), ["A", "B", "A", "B"]);
    for expected in
        ["round 1 of 2", "the instruction", "the brief", "role of A", "role of B", "~~~\na ``` note\n~~~", "\na1\n"]
    {
        assert_contains(&requests[1].last(), expected);
    }
    assert!(requests[2].last().contains("\nb1\n") && !requests[2].last().contains("note"));
    let run = json!({"state": "finished", "scheduled": 4, "published": 4, "usage": {"totalTokens": 440}});
    assert_has(&world.ok(&["team", "wait", "T"]), json!({"lastSeq": 5, "unresolved": [], "run": run}));
    assert_eq!(speakers(&world), ["User", "A", "B", "A", "B"]);
    let answer = world.ok(&["team", "read", "T", "--seq", "2"])["messages"][0].take();
    assert_eq!(answer["operationId"], format!("result:{}", text(&answer["source"]["requestId"])));
    assert_eq!(world.model.seen().len(), 4);
}

#[test]
fn parallel_rounds_fill_free_slots_and_wait_for_every_member() {
    let world = World::new();
    world.team(&["A", "B", "C"]);
    assert_eq!(run(&world, "parallel", &[])["run"]["maxConcurrent"], 2);
    let turn_of = |name: &str| world.model.next_where(|request| request.member() == name);
    let (a, b) = (turn_of("A"), turn_of("B"));
    assert_has(&world.ok(&["team", "status", "T"]), json!({"activeCount": 2, "run": {"scheduled": 2}}));
    b.answer(say("b1"));
    let c = turn_of("C");
    assert_contains(&c.request.last(), "\nb1\n");
    c.answer(say("c1"));
    world.ok(&["agent", "wait", "C"]);
    assert_has(&world.ok(&["team", "status", "T"]), json!({"activeCount": 1, "run": {"scheduled": 3, "published": 2}}));
    world.model.rule(|_| Some(say("second round")));
    a.answer(say("a1"));
    assert_has(&world.ok(&["team", "wait", "T"])["run"], json!({"state": "finished", "published": 6}));
}

#[test]
fn a_refused_run_saves_no_batch() {
    let world = World::new();
    world.team(&["A", "B"]);
    let refused = |more: &[&str], code| world.refused(&[&["team", "run", "T", "go"], more].concat(), code);
    assert_contains(
        &refused(&["--mode", "roundRobin", "--max-concurrent", "2"], "INVALID_INPUT"),
        "maxConcurrent must be 1",
    );
    assert_contains(&refused(&["--mode", "parallel", "--max-concurrent", "3"], "INVALID_INPUT"), "from 1 to 2");
    assert_contains(&refused(&[], "INVALID_INPUT"), "mode is missing");
    world.ok(&["agent", "send", "B", "private work"]);
    assert_contains(&refused(&["--mode", "parallel"], "TEAM_NOT_READY"), "B has work");
    world.ok(&["agent", "stop", "B"]);
    assert_contains(&refused(&["--mode", "parallel"], "TEAM_NOT_READY"), "B is stopped");
    assert_has(&world.ok(&["team", "status", "T"]), json!({"run": null}));

    world.ok(&["agent", "start", "--name", "C", "--tools", "ask_user"]);
    world.refused(&["team", "create", "U", "brief", "--member", "C=x", "--member", "C=y"], "INVALID_INPUT");
    world.refused(&["team", "create", "U", "brief", "--member", "C=x", "--member", "A=y"], "CONFLICT");
    world.ok(&["team", "create", "U", "brief", "--member", "C=x"]);
    assert_contains(
        &world.refused(&["team", "run", "U", "go", "--mode", "parallel"], "TEAM_NOT_READY"),
        "pbot_team_message",
    );
}

#[test]
fn a_pause_lets_the_accepted_turn_post_and_publish_and_never_starts_the_queued_one() {
    let world = World::with_settings(ONE_SLOT);
    world.team(&["A", "B"]);
    run(&world, "parallel", &[]);
    let a = world.model.next();
    assert_eq!(each(&world.ok(&["team", "status", "T"])["unresolved"], "/state"), ["accepted", "queued"]);
    world.refused(&["agent", "send", "B", "private"], "TEAM_BUSY");
    world.refused(&["team", "run", "T", "again", "--mode", "parallel"], "TEAM_BUSY");

    let paused =
        json!({"activeCount": 1, "unresolved": [{"state": "cancelled"}, {"state": "accepted", "active": true}]});
    assert_has(&world.ok(&["team", "pause", "T"]), paused.clone());
    assert_has(&world.ok(&["team", "pause", "T"]), paused);
    world.refused(&["team", "close", "T"], "TEAM_BUSY");
    world.refused(&["agent", "send", "A", "private"], "TEAM_BUSY");
    a.answer(post_call("still here"));
    world.model.reply(say("a1"));

    assert_has(
        &world.settled_team()["run"],
        json!({"state": "paused", "cause": "requested", "scheduled": 2, "published": 1}),
    );
    assert_eq!(each(&world.ok(&["team", "read", "T"])["messages"], "/text"), ["still here", "a1"]);
    assert!(world.model.seen().iter().all(|request| request.member() == "A"));
    world.ok(&["agent", "send", "B", "private"]);
    assert_has(&world.ok(&["team", "close", "T"]), json!({"closed": true}));
    world.ok(&["team", "close", "T"]);
    world.refused(&["post", "T", "late"], "CONFLICT");
}

#[test]
fn an_answer_that_a_person_joined_stays_private() {
    let world = World::new();
    world.team(&["A", "B"]);
    run(&world, "roundRobin", &[]);
    world.model.reply(post_call("early post"));
    let a = world.model.next();
    assert_has(&world.ok(&["chat", "A", "between us"]), json!({"status": "queued"}));
    assert_has(&world.ok(&["team", "status", "T"])["run"], json!({"state": "paused", "cause": "humanInput"}));
    world.ok(&["post", "T", "for public work only"]);
    a.answer(say("nearly public"));
    assert_eq!(world.model.reply(post_call("a leak")).last(), "between us");
    assert_contains(&world.model.reply(say("private answer")).last(), "only during its own team turn");

    assert_has(&world.settled_team(), json!({"unresolved": [{"state": "mixed"}], "run": {"published": 0}}));
    assert_has(&world.ok(&["agent", "read", "A"]), json!({"report": "private answer", "cycle": {"source": "mixed"}}));
    assert_eq!(each(&world.ok(&["team", "read", "T"])["messages"], "/text"), ["early post", "for public work only"]);
    world.ok(&["team", "close", "T"]);
}

#[test]
fn a_member_may_read_at_any_time_but_posts_only_in_its_turn_and_nobody_names_an_author() {
    let world = World::new();
    world.team(&["A"]);
    world.ok(&["post", "T", "hello"]);
    world.ok(&["agent", "send", "A", "private work"]);
    let forged = json!({"action": "post", "teamId": "T", "text": "x", "author": "User"});
    let read = json!({"action": "read", "teamId": "T"});
    let first = world
        .model
        .reply(post_call("x").and_call("pbot_team_message", forged).and_call("pbot_team_message", read.clone()));
    assert!(!first.transcript().contains("hello"));
    let results = world.model.reply(say("done")).tool_results();
    assert_contains(&results[0], "only during its own team turn");
    assert_contains(&results[1], "unknown field \"author\"");
    assert_contains(&results[2], "\"text\":\"hello\"");
    world.refused(&["post", r#"{"teamId":"T","text":"x","author":"A"}"#], "INVALID_INPUT");

    world.start("Outsider", "task");
    world.model.reply(call("pbot_team_message", read));
    assert_contains(&world.model.reply(say("done")).last(), "no team");
}

#[test]
fn a_deadline_pauses_the_batch_and_cancels_its_turns() {
    let world = World::with_settings(ONE_SLOT);
    world.team(&["A", "B"]);
    run(&world, "parallel", &["--timeout-seconds", "2"]);
    let unresolved = json!([{"state": "cancelled"}, {"state": "cancelled"}]);
    assert_has(
        &world.settled_team(),
        json!({"activeCount": 0, "unresolved": unresolved, "run": {"state": "paused", "cause": "deadline"}}),
    );
    assert_has(&world.ok(&["agent", "status", "A"]), json!({"state": "idle", "cycle": {"cause": "deadline"}}));
    assert!(world.model.seen().iter().all(|request| request.member() == "A"));
    world.model.expect_all_abandoned();
}

#[test]
fn an_answer_that_still_completes_after_the_deadline_is_published() {
    let world = World::with_settings(ONE_SLOT);
    world.team(&["A", "B"]);
    let deadline = run(&world, "parallel", &["--timeout-seconds", "10"])["run"]["deadlineAt"].as_u64().unwrap();
    let a = world.model.next();
    // While the store is locked the answer cannot be committed, so it meets the deadline in one tick.
    let store = world.store();
    store.execute_batch("BEGIN IMMEDIATE").unwrap();
    a.answer(say("just in time"));
    until("the deadline has passed", || (UNIX_EPOCH.elapsed().unwrap().as_millis() > deadline.into()).then_some(()));
    let failures = || world.owner_log().matches("locked").count();
    let earlier = failures();
    until("any tick from before it has failed", || (failures() > earlier).then_some(()));
    store.execute_batch("ROLLBACK").unwrap();
    let run = json!({"state": "paused", "cause": "deadline", "published": 1});
    assert_has(&world.settled_team(), json!({"unresolved": [{"state": "cancelled"}], "run": run}));
    assert_eq!((speakers(&world), world.model.seen().len()), (vec![json!("A")], 1));
}

#[test]
fn stopping_one_member_keeps_its_peers_from_taking_queued_requests() {
    let world = World::with_settings(ONE_SLOT);
    world.team(&["A", "B"]);
    run(&world, "parallel", &[]);
    let a = world.model.next();
    world.ok(&["agent", "stop", "A"]);
    a.expect_abandoned();
    let team = world.settled_team();
    assert_has(
        &team,
        json!({"unresolved": [{"state": "cancelled"}, {"state": "cancelled"}], "run": {"cause": "memberUnavailable"}}),
    );
    assert_eq!(each(&team["members"], "/state"), ["stopped", "idle"]);
    assert_eq!(world.model.seen().len(), 1);
}

#[test]
fn a_failed_first_speaker_pauses_the_batch_and_nothing_is_retried() {
    let world = World::new();
    world.team(&["A", "B"]);
    run(&world, "roundRobin", &[]);
    world.model.reply(say("half an ans").finish(Some("length")));
    let team = world.pbot(&["--json", "team", "wait", "T"]).exited(1).json();
    let run_state = json!({"state": "paused", "cause": "memberFailed", "scheduled": 1, "published": 0});
    assert_has(&team, json!({"lastSeq": 0, "unresolved": [{"state": "failed", "round": 1}], "run": run_state}));
    assert_eq!(
        (world.ok(&["agent", "read", "A"])["report"].take(), world.model.seen().len()),
        (json!("half an ans"), 1)
    );

    world.model.rule(|_| Some(say("fine")));
    run(&world, "roundRobin", &["--rounds", "1"]);
    assert_has(&world.ok(&["team", "wait", "T"]), json!({"lastSeq": 2, "unresolved": [{"state": "failed"}]}));
    assert_eq!(each(&world.ok(&["team", "close", "T"])["members"], "/state"), ["idle", "idle"]);
}

#[test]
fn an_oversized_post_is_cut_to_a_quarter_of_the_window_and_can_be_continued_exactly() {
    for mark in ["`", "\0", "😀"] {
        let world = World::with_settings("context_window = 16000");
        let body = mark.repeat(24_000 / mark.encode_utf16().count());
        world.team(&["A"]);
        world.write("post.json", json!({"teamId": "T", "text": body}).to_string());
        let mut post = world.command(&["post", "-"]);
        post.stdin(std::fs::File::open(world.root.join("post.json")).unwrap());
        World::launch(post).finish().exited(0);
        world.ok(&["post", "T", "the next one"]);
        run(&world, "roundRobin", &["--rounds", "1"]);

        let input = world.model.reply(call("no_such_tool", json!({}))).last();
        let shown = &input[input.find("Public messages").unwrap()..];
        assert!(shown.encode_utf16().count() <= 16_000 && shown.contains("remainingFromSeq=2"));
        let mut joined = shown.lines().nth(4).unwrap().to_owned();
        let mut offset =
            json!(shown.split("nextOffset=").nth(1).unwrap().split('.').next().unwrap().parse::<u32>().unwrap());
        while !offset.is_null() {
            let mut page = world.call("team", json!({"action": "read", "teamId": "T", "seq": 1, "offset": offset}));
            joined.push_str(text(&page["messages"][0]["text"]));
            offset = page["messages"][0]["nextOffset"].take();
        }
        assert!(joined == body);
        assert_contains(&world.model.reply(say("done")).last(), "\nthe next one\n");
    }
}

#[test]
fn public_messages_page_by_units_across_bodies() {
    let world = World::new();
    world.team(&["A"]);
    for body in ["abc", "de😀f", "g"] {
        world.ok(&["post", "T", body]);
    }
    let read = |more: &[&str]| world.ok(&[&["team", "read", "T"], more].concat());
    let cut = json!({"seq": 2, "text": "de", "offset": 0, "totalLength": 5, "nextOffset": 2});
    assert_has(
        &read(&["--limit", "6"]),
        json!({"messages": [{"text": "abc", "nextOffset": null}, cut], "lastSeq": 3, "nextAfterSeq": 2}),
    );
    assert_has(
        &read(&["--seq", "2", "--offset", "2", "--limit", "1"]),
        json!({"messages": [{"text": "😀"}], "nextAfterSeq": null}),
    );
    assert_has(&read(&["--after-seq", "2"]), json!({"messages": [{"text": "g"}], "nextAfterSeq": null}));
    assert_has(&read(&["--after-seq", "3"]), json!({"messages": []}));
    world.refused(&["team", "read", "T", "--after-seq", "4"], "INVALID_INPUT");
    world.refused(&["team", "read", "T", "--offset", "1"], "INVALID_INPUT");
    world.refused(&["team", "read", "T", "--seq", "4"], "NOT_FOUND");
    world.refused(&["post", "T", "re", "--reply-to", "4"], "NOT_FOUND");
    world.ok(&["post", "T", "re", "--reply-to", "3"]);
    assert_has(&read(&["--seq", "4"])["messages"][0], json!({"replyTo": 3, "author": {"kind": "user"}}));
    assert!(world.model.seen().is_empty());
}

#[test]
fn long_text_is_stored_once_however_many_members_see_it() {
    let world = World::new();
    let long = |name: &str| format!("<{name}>{}", " and so on".repeat(200));
    world.team(&["A", "B", "C"]);
    world.ok(&["post", "T", &long("post")]);
    world.model.rule(|request| Some(say(&format!("short, from {}", request.member()))));
    world.ok(&["team", "run", "T", &long("instruction"), "--mode", "parallel", "--rounds", "3"]);
    world.ok(&["team", "wait", "T"]);
    assert_eq!((world.stored_copies("<post>"), world.stored_copies("<instruction>")), (1, 1));
}
