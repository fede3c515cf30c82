//! Which workflow a person's message goes to, and the one run that each message may have.

use crate::support::*;
use crate::workflow_runs::{define, is_planner, members};

fn world(mut settings: Value) -> World {
    let world = World::new();
    settings["executionOrder"] = json!(["a"]);
    define(&world, members(&["a"]), settings);
    world.model.rule(|request| Some(say(if request.is_coordinator() { "answer" } else { "<result>" })));
    world
}

fn run_count(world: &World) -> usize {
    each(&world.ok(&["workflow", "runs"])["runs"], "").len()
}

fn mode(world: &World, words: &[&str]) -> Value {
    world.ok(&[&["workflow", "mode"], words].concat())
}

#[test]
fn the_next_message_beats_the_session_and_the_session_beats_the_project() {
    let world = world(json!({}));
    let steps: [(&[&str], usize); 7] = [
        (&[], 0),
        (&["team", "W", "--scope", "project"], 1),
        (&["solo"], 1),
        (&["team", "W", "--scope", "next"], 2),
        (&[], 2),
        (&["inherited"], 3),
        (&["solo", "--scope", "next"], 3),
    ];
    for (words, runs) in steps {
        mode(&world, words);
        world.ok(&["ask", "<message>"]);
        assert_eq!(run_count(&world), runs, "after {words:?}");
    }
    world.start("Child", "a specialist's task");
    world.settled("Child");
    assert_eq!(run_count(&world), 3);
}

#[test]
fn a_foreground_run_ends_before_the_coordinator_is_called_once_with_its_results() {
    let world = world(json!({"contextMode": "fork"}));
    world.ok(&["ask", "<earlier>"]);
    mode(&world, &["team", "W"]);
    assert_has(&world.ok(&["ask", "<message>"]), json!({"answer": "answer", "usage": {"modelCalls": 2}}));
    let requests = world.model.seen();
    assert_contains(&requests[1].last(), "User: <earlier>\n\nAssistant: answer");
    assert!(["<message>", "<result>", "retrospective"].iter().all(|part| requests[2].last().contains(part)));

    world
        .model
        .rule(|request| Some(if request.is_coordinator() { say("all is well") } else { Answer::error(400, "no") }));
    assert_contains(
        text(&world.pbot(&["--json", "ask", "again"]).exited(1).json()["error"]),
        "the workflow W ended failed",
    );
}

#[test]
fn a_background_run_lets_the_coordinator_answer_first_and_reports_later() {
    let world = world(json!({"responseMode": "background"}));
    world.model.rule(|_| None);
    mode(&world, &["team", "W"]);
    let ask = world.spawn(&["--json", "ask", "<message>"]);
    let first = world.model.next_where(Request::is_coordinator);
    assert_contains(&first.request.last(), "has taken this message");
    first.answer(say("started"));
    world.model.reply(say("<result>"));
    assert_contains(&world.model.reply(say("finished")).last(), "<result>");
    assert_eq!(ask.finish().exited(0).json()["answer"], "finished");
}

#[test]
fn a_workflow_that_cannot_start_leaves_the_message_to_the_coordinator_and_says_so() {
    let world = world(json!({}));
    mode(&world, &["team", "W"]);
    world.ok(&["workflow", "save-member", r#"{"id":"a","name":"a","systemPrompt":"","provider":"gone","model":"m"}"#]);
    world.ok(&["ask", "<message>"]);
    assert_contains(&world.model.seen()[0].last(), "could not start");
    assert_eq!((run_count(&world), mode(&world, &[])["session"]["workflowId"].take()), (0, json!("W")));
}

#[test]
fn one_of_two_racing_messages_gets_a_next_choice_and_a_restart_never_reuses_it() {
    let world = world(json!({"activationMode": "manual"}));
    world.model.rule(|request| request.is_coordinator().then(|| say("answer")));
    mode(&world, &["team", "W", "--scope", "next"]);
    let racers = ["one", "two"].map(|message| world.spawn(&["session", "send", message, "--once"]));
    racers.into_iter().for_each(|racer| drop(racer.finish().exited(0)));
    let _member = world.model.next();
    world.kill_owner();
    assert_eq!(mode(&world, &["team", "W"])["next"]["state"], "inherited");
    world.ok(&["ask", "three"]);
    assert_eq!(each(&world.ok(&["workflow", "runs"])["runs"], "/status"), ["interrupted"]);
}

#[test]
fn a_claim_that_could_not_be_stored_can_still_be_made() {
    let world = world(json!({}));
    mode(&world, &["team", "W", "--scope", "next"]);
    let store = world.store();
    let failing = "CREATE TRIGGER failing BEFORE INSERT ON entries WHEN new.key LIKE 'workflow-claim/%' BEGIN SELECT raise(FAIL, 'full'); END";
    store.execute_batch(failing).unwrap();
    world.refused(&["ask", "<message>"], "STORAGE_FAILED");
    store.execute_batch("DROP TRIGGER failing").unwrap();
    world.ok(&["ask", "<message>"]);
    assert_eq!(run_count(&world), 1);
}

#[test]
fn the_coordinator_may_dispatch_once_for_each_message_and_never_in_solo() {
    let world = world(json!({"triggerMode": "model-tool"}));
    world.model.rule(|request| (!request.is_coordinator()).then(|| say("<result>")));
    let dispatch = |task: &str| call("pbot_workflow", json!({"action": "run", "workflowId": "W", "task": task}));
    mode(&world, &["team", "W"]);
    for expected_runs in [1, 2] {
        let ask = world.spawn(&["ask", "<message>"]);
        assert_contains(&world.model.reply(dispatch("first")).last(), "start it with pbot_workflow");
        let held = world.model.next();
        let run: Value = held.request.tool_results().pop().unwrap().parse().unwrap();
        world.ok(&["workflow", "wait", text(&run["id"])]);
        held.answer(dispatch("second"));
        let last = world.model.reply(say("answer"));
        assert!(
            last.tool_results().pop().unwrap().contains("already had its workflow")
                && last.transcript().contains("<result>")
        );
        ask.finish().exited(0);
        assert_eq!(run_count(&world), expected_runs);
    }
    mode(&world, &["solo"]);
    let ask = world.spawn(&["ask", "<message>"]);
    world.model.reply(dispatch("third"));
    assert_contains(&world.model.reply(say("answer")).last(), "solo");
    ask.finish().exited(0);
    assert!(!world.model.seen().iter().any(is_planner));
}

#[test]
fn another_message_in_the_session_does_not_renew_a_claim() {
    let world = world(json!({}));
    world.model.rule(|_| None);
    mode(&world, &["team", "W", "--scope", "next"]);
    let first = world.spawn(&["ask", "first"]);
    let member = world.model.next();
    let second = world.spawn(&["ask", "second"]);
    world.model.reply(say("answer"));
    second.finish().exited(0);
    member.answer(say("<result>"));
    world.model.reply(call("pbot_workflow", json!({"action": "run", "workflowId": "W", "task": "again"})));
    assert_contains(&world.model.reply(say("answer")).last(), "already had its workflow");
    first.finish().exited(0);
}

#[test]
fn a_workflow_deleted_from_another_workspace_is_never_mistaken_for_a_namesake() {
    let world = world(json!({}));
    world.ok(&["workflow", "save", r#"{"id":"other","name":"W","members":["a"]}"#]);
    mode(&world, &["team", "W", "--scope", "project"]);
    std::fs::create_dir(world.root.join("elsewhere")).unwrap();
    world.ok(&["-C", "elsewhere", "workflow", "delete", "W"]);
    assert_contains(text(&world.ok(&["ask", "ship"])["warnings"][0]), "has been deleted");
    assert_eq!((run_count(&world), world.ok(&["ask", "ship"])["warnings"].take()), (0, json!([])));
    world.refused(&["workflow", "export", "nothing"], "SQUAD_NOT_FOUND");
}

#[test]
fn a_chat_message_during_a_foreground_run_joins_the_held_one_and_images_reach_the_members() {
    let world = world(json!({}));
    world.model.rule(|_| None);
    world.write("dot.png", b"\x89PNG\r\n\x1a\n");
    mode(&world, &["team", "W"]);
    let request = world.ok(&["session", "send", "build it", "--file", "dot.png"])["requestId"].take();
    let member = world.model.next();
    assert_contains(&member.request.body.to_string(), "data:image/png");
    assert_eq!(world.ok(&["session", "send", "and use tabs"])["requestId"], request);
    member.answer(say("<result>"));
    let heard = world.model.reply(say("answer")).last();
    assert!(heard.contains("build it") && heard.contains("and use tabs") && run_count(&world) == 1);
}
