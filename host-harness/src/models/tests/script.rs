use super::*;
use std::path::Path;

const EXAMPLE: &str = include_str!("../../../../examples/discussion.script.json");

fn scripted(folder: &Path, script: &str) -> Providers {
    let file = folder.join("script.json");
    std::fs::write(&file, script).unwrap();
    providers(&format!("[providers.p]\napi = 'script'\nfile = '{}'", file.display()), &[])
}

fn saying(input: &str) -> Request {
    Request { messages: vec![user([text(input)])], ..hello("m") }
}

#[tokio::test]
async fn the_first_rule_that_matches_the_last_input_answers() {
    let rules = json!({"words_per_second": 1000, "rules": [
        {"when": ["hello", "absent"], "text": "no"},
        {"when": ["HELLO"], "text": "Let me look.", "tool_calls": [{"name": "find", "arguments": {"q": 1}}]},
        {"when": ["done"], "text": "Found it."},
        {"when": ["break"], "text": "half", "error": "out of order"},
    ]});
    let folder = tempfile::tempdir().unwrap();
    let providers = scripted(folder.path(), &format!("\u{feff}{rules:#}").replace('\n', "\r\n"));
    assert!(providers.describe(&route("p", "m"), None).unwrap().scripted);

    let (deltas, mut events) = watched();
    let reply = providers.complete(hello("m"), deltas).await.unwrap();
    assert_eq!(reply, finished([text("Let me look."), call("", "find", "{\"q\":1}")]));
    assert_eq!(events.recv().await, Some(delta("Let ")));

    let ask = |request| providers.complete(request, Deltas::default());
    assert_eq!(ask(after("m", &reply)).await, Ok(finished([text("Found it.")])));
    assert_eq!(ask(saying("break")).await.unwrap_err().partial_text, "half");
    assert!(ask(saying("what?")).await.unwrap_err().message.contains("no rule matches"));
}

#[test]
fn a_bad_script_is_refused_by_name_before_any_request() {
    let folder = tempfile::tempdir().unwrap();
    let providers = scripted(folder.path(), "{\"rules\": [\n{\"say\": \"hi\"}]}");
    let message = |route| providers.describe(&route, None).unwrap_err().message;
    for part in ["script.json", "line 2", "unknown field `say`", "`text`"] {
        assert!(message(route("p", "m")).contains(part), "{part}");
    }
    assert!(message(route("script", folder.path().to_str().unwrap())).contains("must be a file"));
}

#[tokio::test]
async fn the_example_has_its_own_answer_for_each_member_and_round() {
    let mut script: Value = serde_json::from_str(EXAMPLE).unwrap();
    script["words_per_second"] = Value::Null;
    let folder = tempfile::tempdir().unwrap();
    let providers = scripted(folder.path(), &script.to_string());
    let mut heard = String::new();
    let turns = [1, 2].into_iter().flat_map(|round| ["Architect", "Skeptic", "Operator"].map(|name| (round, name)));
    for (turn, (round, name)) in turns.enumerate() {
        let request = saying(&format!("{heard}\nYou are {name}. This is round {round} of 2."));
        let expected = script["rules"][turn]["text"].as_str().unwrap();
        assert_eq!(providers.complete(request, Deltas::default()).await, Ok(finished([text(expected)])));
        heard.push_str(expected);
    }
}
