//! Damaged input for each of the engine's parsers. It may be refused, but must not panic, hang or harm the store.

use super::host::ROOT;
use super::inputs::{CATALOG, Inputs, items};
use super::run::{RECIPE, Run};
use super::world::{World, call, person, say};
use super::{for_each_seed, mangle};
use crate::api::error::ErrorCode;
use crate::wit::command::Outcome;
use fastrand::Rng;
use serde_json::{Value, json};
use std::path::Path;

const PATCH: &str = "*** Begin Patch\n*** Update File: a.txt\n*** Move to: b.txt\n@@ one\n-two\n+死\n three\n*** Add File: c.txt\n+new\n*** Delete File: d.txt\n*** End Patch";
const SLICES: usize = 50;

fn damaged(random: &mut Rng, text: &str) -> String {
    (0..random.u8(1..=3)).fold(text.into(), |text, _| mangle::text(random, &text))
}

/// Follows a command through its slices, unless it waits for other work.
fn survive(world: &mut World, name: &str, input: String) -> Option<Value> {
    let mut continuation = None;
    for _ in 0..SLICES {
        let outcome = world.invoke_raw(&person(), name, input.clone(), continuation.take());
        world.tick().unwrap();
        match outcome {
            Ok(Outcome::Done(reply)) => return Some(reply.json.parse().unwrap()),
            Ok(Outcome::Pending(pending)) => continuation = Some(pending.continuation),
            Err(error) => {
                assert!(
                    !matches!(error.code, ErrorCode::StoreDamaged | ErrorCode::StorageFailed)
                        && !error.message.is_empty(),
                    "{error:?}"
                );
                break;
            }
        }
    }
    None
}

fn fixtures(folder: &Path) -> Vec<(String, Vec<u8>)> {
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let read = |path: &Path| vec![(path.file_name().unwrap().to_str().unwrap().into(), std::fs::read(path).unwrap())];
    paths.iter().flat_map(|path| if path.is_dir() { fixtures(path) } else { read(path) }).collect()
}

fn fixture(random: &mut Rng, folder: &str) -> (String, Vec<u8>) {
    random.choice(fixtures(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures").join(folder))).unwrap()
}

#[test]
fn fuzz_commands() {
    for_each_seed(200, |seed| {
        let (mut inputs, mut world) = (Inputs::new(seed), World::new(seed));
        survive(&mut world, "tree", json!({"action": "on"}).to_string());
        for _ in 0..40 {
            let command = inputs.random.choice(items(&CATALOG["commands"])).unwrap();
            let input = inputs.for_action(command, "").to_string();
            let input = if inputs.one_in(4) { input } else { damaged(&mut inputs.random, &input) };
            survive(&mut world, command["name"].as_str().unwrap(), input)
                .iter()
                .for_each(|result| inputs.learn(result));
        }
        world.restart().unwrap();
        world.call("status", json!({}));
    });
}

#[test]
fn fuzz_patches() {
    for_each_seed(200, |seed| {
        let (mut random, mut world) = (Rng::with_seed(seed), World::new(seed));
        let files = [("a.txt", damaged(&mut random, "one\ntwo\nthree\n")), ("d.txt", "old".into())];
        world.host.state().files.extend(files.map(|(name, text)| (format!("{ROOT}/{name}"), text.into())));
        world.call("agent", json!({"action": "start", "message": "patch"}));
        world.answer("patch", vec![call("read", json!({"path": "a.txt"})), call("read", json!({"path": "d.txt"}))]);
        let (before, patch) = (
            world.host.state().files.clone(),
            if random.u8(..5) == 0 { PATCH.into() } else { damaged(&mut random, PATCH) },
        );
        world.answer("", vec![call("apply_patch", json!({"patch": patch}))]);
        world.tick().unwrap();
        let result = super::world::last_message(world.host.state().models.values().next().unwrap());
        assert!(!result.starts_with("Error") || world.host.state().files == before, "a refused patch changed a file");
        world.answer("", vec![say("done")]);
    });
}

#[test]
fn fuzz_recipes() {
    for_each_seed(300, |seed| {
        let (mut random, mut world) = (Rng::with_seed(seed), World::new(seed));
        let source =
            if random.bool() { RECIPE.into() } else { String::from_utf8(fixture(&mut random, "recipes").1).unwrap() };
        world.host.state().files.insert(format!("{ROOT}/r.json"), damaged(&mut random, &source).into());
        let preview = survive(&mut world, "workflow", json!({"action": "import", "file": "r.json"}).to_string());
        let revision = preview.map_or(Value::Null, |preview| preview["revision"].clone());
        survive(
            &mut world,
            "workflow",
            json!({"action": "import", "file": "r.json", "expectedRevision": revision}).to_string(),
        );
        survive(&mut world, "workflow", json!({"action": "run", "file": "r.json", "task": "go"}).to_string());
        // Whatever was taken in can be given out again.
        world.call("workflow", json!({"action": "backup"}));
    });
}

#[test]
fn fuzz_imports() {
    for_each_seed(150, |seed| {
        let (mut random, mut world) = (Rng::with_seed(seed), World::new(seed));
        let (name, bytes) = fixture(&mut random, "history");
        let bytes =
            String::from_utf8(bytes).map(|text| damaged(&mut random, &text).into_bytes()).unwrap_or_else(|binary| {
                let mut bytes = binary.into_bytes();
                let at = random.usize(..bytes.len());
                if random.bool() {
                    bytes.truncate(at)
                } else {
                    bytes[at] = random.u8(..)
                }
                bytes
            });
        world.host.state().files.insert(format!("{ROOT}/in/{name}"), bytes);
        survive(&mut world, "history", json!({"action": "import", "paths": ["in"]}).to_string());
        let hits = survive(&mut world, "history", json!({"action": "search", "query": "e"}).to_string()).unwrap();
        for hit in hits["matches"].as_array().unwrap() {
            world.call("history", json!({"action": "read", "id": hit["id"]}));
        }
        survive(&mut world, "history", json!({"action": "export"}).to_string()).unwrap();
    });
}

#[test]
fn fuzz_pi_lines_social_replies_and_tool_arguments() {
    for_each_seed(150, |seed| {
        let mut run = Run::new(seed, true);
        run.live();
        run.audit();
    });
}
