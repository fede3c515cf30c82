//! The timeline's figures, against a run whose every delay is known.

use super::world::{World, call, say};
use crate::wit::storage::Scope;
use crate::wit::tools::{Ended, Output};
use serde_json::{Value, json};
use std::collections::BTreeMap;

fn recording() -> World {
    let mut world = World::new(1);
    world.call("timeline", json!({"action": "on"}));
    world.call("tree", json!({"action": "on"}));
    for name in ["Travel", "Food"] {
        world.call("tree", json!({"action": "create", "name": name, "role": "helps"}));
    }
    world
}

/// The rows of one of the timeline's lists, under the names of their lanes.
fn rows(timeline: &Value, list: &str, fields: &[&str]) -> BTreeMap<String, Vec<Value>> {
    let lanes = timeline["lanes"].as_array().unwrap();
    let name = |id: &Value| lanes.iter().find(|lane| lane["id"] == *id).map(|lane| lane["name"].as_str().unwrap());
    let title =
        |row: &Value| ["lane", "from", "to"].iter().filter_map(|field| name(&row[field])).collect::<Vec<_>>().join(">");
    timeline[list]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| (title(row), fields.iter().map(|field| row[field].clone()).collect()))
        .collect()
}

#[test]
fn the_figures_are_those_of_the_known_delays_and_no_text_is_kept() {
    let mut world = recording();
    let ask = |bot: &str, message: &str| call("message_bot", json!({"bot": bot, "message": message}));
    world.call("session", json!({"action": "send", "text": "secret plan"}));
    world.pass(1000);
    world.answer(
        "secret plan",
        vec![ask("Travel", "secret flights"), ask("Food", "secret meals"), ask("Food", "secret wine")],
    );
    world.pass(500);
    world.answer("End your turn", vec![say("secret note")]);
    world.pass(1500);
    world.answer("secret flights", vec![call("bash", json!({"command": "secret command"}))]);
    world.pass(1000);
    world.answer("secret meals", vec![say("secret menu")]);
    world.pass(3000);
    let id = world.host.state().tools.pop_first().unwrap().0;
    let output = Output { text: "secret output".into(), images: vec![], failed: false };
    world.host.state().ended_tools.push(Ended { id, output });
    world.tick().unwrap();
    world.pass(1000);
    world.answer("secret output", vec![say("secret route")]);
    world.answer("secret wine", vec![say("secret list")]);
    world.pass(2000);
    world.answer("secret route", vec![say("secret answer")]);
    world.pass(20_000);

    let timeline = world.call("timeline", json!({"windowMs": 30_000}));
    assert_eq!(
        json!(rows(&timeline, "utilization", &["busyMs", "modelMs", "toolMs", "idleMs"])),
        json!({"Food": [7000, 7000, 0, 23_000], "Travel": [7000, 3000, 4000, 23_000], "coordinator": [3500, 3500, 0, 26_500]})
    );
    assert_eq!(
        json!(rows(&timeline, "edges", &["requests", "answered", "medianMs", "maxMs", "totalWaitMs"])),
        json!({
            "You>coordinator": [1, 1, 1500, 1500, 1500], "coordinator>Food": [2, 2, 5000, 7000, 10_000],
            "coordinator>Travel": [1, 1, 7000, 7000, 7000],
        })
    );
    assert_eq!((timeline["active"].as_array().unwrap().len(), &timeline["coverage"]["complete"]), (1, &json!(true)));
    // Time before the recording began is not counted as idle.
    assert_eq!(world.call("timeline", json!({"windowMs": 60_000}))["utilization"], timeline["utilization"]);

    // A window that begins inside Travel's tool call counts only what it covers.
    world.pass(5000);
    let clipped = rows(&world.call("timeline", json!({"windowMs": 30_000})), "utilization", &["busyMs", "toolMs"]);
    assert_eq!(clipped["Travel"], [3000, 2000]);

    let stored = |world: &World| -> String {
        let state = world.host.state();
        let rows = state.stored(Scope::Workspace).iter().filter(|(key, _)| key.starts_with("trace"));
        rows.map(|(_, value)| String::from_utf8_lossy(value)).collect()
    };
    assert!(stored(&world).contains("bash") && !stored(&world).contains("secret"));
    world.call("timeline", json!({"action": "off"}));
    world.call("tree", json!({"action": "send", "bot": "Food", "text": "more"}));
    assert_eq!(stored(&world), "");
}

#[test]
fn a_turn_that_a_restart_cut_short_ends_at_the_last_record_and_its_request_is_unanswered() {
    let mut world = recording();
    world.call("tree", json!({"action": "send", "bot": "Food", "text": "meals"}));
    world.pass(2000);
    world.answer("meals", vec![call("bash", json!({}))]);
    world.pass(60_000);
    world.restart().unwrap();
    let timeline = world.call("timeline", json!({}));
    assert_eq!(rows(&timeline, "turns", &["state", "lost"])["Food"], [json!("interrupted"), json!(true)]);
    assert_eq!(rows(&timeline, "utilization", &["busyMs", "toolMs"])["Food"], [2000, 0]);
    assert_eq!(rows(&timeline, "edges", &["unanswered", "medianMs"])["You>Food"], [json!(1), Value::Null]);
}

#[test]
fn a_team_has_a_lane_with_a_bracket_for_each_round() {
    let mut world = recording();
    let members = [["A", "for"], ["B", "against"]].map(|[name, role]| json!({"name": name, "role": role}));
    world.call("discuss", json!({"action": "start", "instruction": "Tabs?", "members": members, "rounds": 2}));
    for _ in 0..4 {
        world.pass(1000);
        world.answer("", vec![say("hm")]);
    }
    let timeline = world.call("timeline", json!({}));
    let length =
        |round: &Value| json!([round["round"], round["end"].as_u64().unwrap() - round["start"].as_u64().unwrap()]);
    assert_eq!(
        json!(timeline["rounds"].as_array().unwrap().iter().map(length).collect::<Vec<_>>()),
        json!([[1, 2000], [2, 2000]])
    );
    assert_eq!(timeline["lanes"][0]["kind"], "team");
}

#[test]
fn the_trace_is_capped_by_size_and_by_age() {
    let mut world = recording();
    let exchange = |world: &mut World| {
        world.call("agent", json!({"action": "start", "name": "A", "message": "hello"}));
        world.pass(10);
        world.answer("hello", vec![say("hi")]);
        world.call("agent", json!({"action": "stop", "agentId": "A"}));
    };
    let rows = |world: &World| {
        world.host.state().stored(Scope::Workspace).keys().filter(|key| key.starts_with("trace/")).count()
    };
    (0..2500).for_each(|_| exchange(&mut world));
    let timeline = world.call("timeline", json!({}));
    assert!(
        rows(&world) <= 3 * 2400
            && timeline["truncated"] == true
            && timeline["turns"].as_array().unwrap().len() == 2000
    );
    world.pass(25 * 60 * 60 * 1000);
    exchange(&mut world);
    assert_eq!(rows(&world), 3);
}
