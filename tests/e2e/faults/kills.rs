//! `kill -9` at random points of mixed work, judged by what the model server, the files and the commands saw.
//!
//! `PBOT_KILLS` sets how many. `PBOT_SEED` chooses the points, though processes keep their own pace.

use crate::support::*;
use crate::workflow_runs::{define, members};
use rustix::process::Signal;
use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};

const KILLS_PER_WORKSPACE: u64 = 4;
/// Of one undisturbed round: 7 turns of 4 requests.
const REQUESTS_PER_ROUND: usize = 28;

/// What the model has asked for since the last user message, each of which names its turn.
fn turn_so_far(request: &Request) -> (Option<String>, usize) {
    let steps = request.messages().iter().rev().take_while(|message| message["role"] != "user");
    let asked: Vec<_> =
        steps.filter_map(|message| message["tool_calls"][0]["function"]["arguments"].as_str()).collect();
    (asked.last().and_then(|first| Some(first.split('@').nth(1)?.to_owned())), asked.len())
}

/// Each turn appends to a file by the shell, writes another, lengthens that by an edit, and answers.
fn script(world: &World) {
    let turns = AtomicUsize::new(0);
    world.model.rule(move |request| {
        let (turn, steps) = turn_so_far(request);
        let turn = turn.unwrap_or_else(|| turns.fetch_add(1, Ordering::SeqCst).to_string());
        let path = format!("file-{turn}");
        Some(match steps {
            _ if request.tool_names().is_empty() => say("a summary"),
            0 => call("bash", json!({"command": format!("echo @{turn}@ >> shell; echo appended")})),
            1 => call("write", json!({"path": path, "content": "end"})),
            2 => call("edit", json!({"path": path, "oldText": "end", "newText": "edited end"})),
            _ => say(&format!("answer @{turn}@")),
        })
    });
}

fn commands(round: u64) -> [(&'static str, Value); 4] {
    let (task, key) = (format!("task {round}"), |kind: &str| format!("{kind} {round}"));
    [
        ("agent", json!({"action": "start", "name": format!("S{round}"), "message": task, "requestKey": key("agent")})),
        (
            "team",
            json!({"action": "run", "teamId": format!("T{round}"), "instruction": task, "mode": "parallel", "requestKey": key("team")}),
        ),
        ("workflow", json!({"action": "run", "workflowId": "W", "task": task, "requestKey": key("workflow")})),
        ("post", json!({"teamId": "T", "text": task, "requestKey": key("post")})),
    ]
}

/// Kills the owner once, then repeats every command under its key, as a caller that is unsure would.
fn round(world: &World, round: u64, random: &mut fastrand::Rng) -> Vec<Value> {
    let owner = world.spawn(&["serve"]);
    until("the owner serves", || owner.stderr_so_far().contains("Serving").then_some(()));
    let seat = |name| json!({"agentId": world.ok(&["agent", "start", "--name", &format!("{name}{round}")])["agentId"], "role": "r"});
    let team = json!({"action": "create", "name": format!("T{round}"), "brief": format!("brief {round}"), "members": [seat("A"), seat("B")]});
    world.call("team", team);
    let kill_at = world.model.seen().len() + random.usize(..REQUESTS_PER_ROUND);
    let sent = commands(round).map(|(name, input)| world.spawn(&[name, &input.to_string()]));
    until("the work is far enough", || (world.model.seen().len() >= kill_at).then_some(()));
    std::thread::sleep(std::time::Duration::from_micros(random.u64(..20_000)));
    owner.signal(Signal::KILL);
    assert_eq!(owner.finish().code, None);

    let first = sent.map(|command| command.finish());
    let replies = commands(round).map(|(name, input)| world.pbot(&[name, &input.to_string()]).json()).to_vec();
    // A batch that was never stored cannot start later, since the kill stopped its members.
    assert!(
        replies.iter().all(|reply| reply["error"].is_null() || reply["error"]["code"] == "TEAM_NOT_READY"),
        "{replies:#?}"
    );
    for (first, again) in first.iter().zip(&replies) {
        match first.code {
            Some(0) => assert_eq!(first.json(), *again, "an acknowledged command was lost"),
            _ => assert!(first.json()["error"]["code"] == "OWNER_GONE" || first.json() == *again, "{first:?}"),
        }
    }
    world.pbot(&["agent", "wait", text(&replies[0]["agentId"])]);
    world.pbot(&["team", "wait", &format!("T{round}")]);
    world.pbot(&["workflow", "wait", text(&replies[2]["id"])]);
    world.ok(&["stop"]);
    world.await_no_owner();
    replies
}

/// Every answer that pbot shows for a round. What reads as completed must have one.
fn answers(world: &World, round: u64, replies: &[Value]) -> Vec<String> {
    let agent = world.ok(&["agent", "read", text(&replies[0]["agentId"])]);
    assert!(["completed", "interrupted"].contains(&text(&agent["cycle"]["state"])), "{agent:#}");
    let mut answers = Vec::from_iter((agent["cycle"]["state"] == "completed").then(|| agent["report"].clone()));

    let team_id = &format!("T{round}");
    let batch = world.ok(&["team", "status", team_id])["run"].take();
    let published = each(&world.ok(&["team", "read", team_id])["messages"], "/text");
    assert_eq!(batch.is_null(), replies[1]["error"].is_object());
    assert!(
        batch.is_null() || batch["cause"] == "restart" || (batch["state"] == "finished" && published.len() == 4),
        "{batch:#}"
    );
    assert_eq!(batch["published"].as_u64().unwrap_or(0), published.len() as u64);
    answers.extend(published);

    let run = world.ok(&["workflow", "show", text(&replies[2]["id"])]);
    let steps = each(&run["members"], "").into_iter().filter(|step| step["status"] == "completed");
    let handoffs: Vec<_> = steps.map(|step| step["handoff"]["summary"].clone()).collect();
    assert!(run["phase"] == "settled" && (run["status"] != "completed" || handoffs.len() == 2), "{run:#}");
    answers.iter().chain(&handoffs).map(|answer| text(answer).into()).collect()
}

/// Gives how many turns were cut short.
fn judge(world: &World, shown: &[String]) -> usize {
    let requests: Vec<_> = world.model.seen().into_iter().filter(|request| !request.tool_names().is_empty()).collect();
    let distinct: HashSet<_> = requests.iter().map(|request| request.body.to_string()).collect();
    assert_eq!(distinct.len(), requests.len(), "a model request was sent twice");
    let shell = std::fs::read_to_string(world.root.join("shell")).unwrap_or_default();
    assert_eq!(shell.lines().collect::<HashSet<_>>().len(), shell.lines().count(), "a command ran twice");

    let reached: BTreeMap<_, _> = requests.iter().map(turn_so_far).filter_map(|(turn, n)| Some((turn?, n))).collect();
    for (turn, steps) in &reached {
        assert!(shell.contains(&format!("@{turn}@")), "the model was told of a command that never ran");
        let file = std::fs::read_to_string(world.root.join(format!("file-{turn}"))).ok();
        let possible = [[None, Some("end")], [Some("end"), Some("edited end")], [Some("edited end"); 2]];
        assert!(possible[steps - 1].contains(&file.as_deref()), "turn {turn} has {file:?} after {steps} steps");
    }
    assert_eq!(shown.iter().collect::<HashSet<_>>().len(), shown.len(), "an answer was published twice");
    assert!(shown.iter().all(|answer| answer.split('@').nth(1).and_then(|turn| reached.get(turn)) == Some(&3)));
    // An answer that any model has read was acknowledged.
    let transcripts: String = requests.iter().map(Request::transcript).collect();
    for answer in reached.keys().map(|turn| format!("answer @{turn}@")).filter(|answer| transcripts.contains(answer)) {
        assert!(shown.contains(&answer), "{answer} was lost");
    }
    requests.iter().filter(|request| turn_so_far(request).1 == 0).count() - shown.len()
}

/// Gives how many turns the kills cut short.
pub fn kill_repeatedly(world: &World, kills: u64, random: &mut fastrand::Rng) -> usize {
    script(world);
    world.team(&["Reader"]);
    define(world, members(&["a", "b"]), json!({"executionOrder": ["a", "b"], "executionMode": "serial"}));
    world.ok(&["stop"]);
    let mut rounds = vec![];
    for number in 0..kills {
        let replies = round(world, number, random);
        rounds.push((answers(world, number, &replies), replies));
    }
    for (number, (then, replies)) in (0..).zip(&rounds) {
        assert_eq!(answers(world, number, replies), *then, "a later kill changed it");
    }
    let tasks: Vec<_> = (0..kills).map(|round| format!("task {round}")).collect();
    assert_eq!(each(&world.ok(&["team", "read", "T"])["messages"], "/text"), tasks);
    assert_eq!(each(&world.ok(&["agent", "list"])["agents"], "").len() as u64, 1 + 3 * kills);
    assert_eq!(each(&world.ok(&["workflow", "runs"])["runs"], "").len() as u64, kills);
    world.ok(&["doctor"]);
    judge(world, &rounds.into_iter().flat_map(|(answers, _)| answers).collect::<Vec<_>>())
}

#[test]
fn kills_at_random_points_lose_and_repeat_nothing() {
    let number = |name, usual: u64| std::env::var(name).map_or(usual, |value| value.parse().unwrap());
    let (kills, mut random) = (number("PBOT_KILLS", 8), fastrand::Rng::with_seed(number("PBOT_SEED", 1)));
    let (mut requests, mut cut_short) = (0, 0);
    for done in (0..kills).step_by(KILLS_PER_WORKSPACE as usize) {
        let world = World::new();
        cut_short += kill_repeatedly(&world, KILLS_PER_WORKSPACE.min(kills - done), &mut random);
        requests += world.model.seen().len();
    }
    println!("{kills} kills, {requests} model requests, {cut_short} turns cut short; nothing lost or repeated");
}
