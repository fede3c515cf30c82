//! The library of members and workflows: editing, versions, recipes and backups.

use crate::support::*;

const RECIPE: &str = include_str!("../fixtures/recipes/release-notes.recipe.json");
const BACKUP: &str = include_str!("../fixtures/recipes/support-desk.definitions.json");

/// With the providers that the samples name.
fn world() -> World {
    let table = |name| format!("[providers.{name}]\napi = 'openai-chat'\nbase_url = 'http://127.0.0.1:9'\n");
    World::with_settings(&(table("acme") + &table("globex")))
}

pub fn member(id: &str) -> Value {
    json!({"id": id, "name": id, "systemPrompt": format!("role of {id}"), "provider": "local", "model": format!("model-{id}")})
}

/// Previews an import, and applies it.
#[track_caller]
pub fn import(world: &World, mut input: Value) -> Value {
    input["action"] = "import".into();
    input["expectedRevision"] = world.call("workflow", input.clone())["definitionRevision"].take();
    world.call("workflow", input)
}

fn undated(mut document: Value) -> Value {
    document.as_object_mut().unwrap().remove("exportedAt");
    document
}

fn sample(text: &str) -> Value {
    text.parse().unwrap()
}

fn save(world: &World, action: &str, definition: &Value) -> Value {
    world.ok(&["workflow", action, &definition.to_string()])
}

#[test]
fn the_samples_import_and_export_to_equal_json_however_they_were_saved() {
    for (text, export) in
        [(RECIPE, &["workflow", "export", "Release notes desk"][..]), (BACKUP, &["workflow", "backup"])]
    {
        for saved in [text.to_owned(), format!("\u{feff}{text}"), format!("\r\n{}\r\n", text.replace('\n', "\r\n"))] {
            let world = world();
            world.write("file.json", saved);
            assert_has(&import(&world, json!({"file": "file.json"})), json!({"applied": true, "missingRoutes": []}));
            std::fs::create_dir(world.root.join("other")).unwrap();
            assert_eq!(undated(world.ok(&[&["-C", "other"], export].concat())), undated(sample(text)));
        }
    }
}

#[test]
fn an_invalid_recipe_is_refused_with_the_path_of_each_bad_field() {
    let world = world();
    let mut recipe = sample(RECIPE);
    recipe["agents"][0]["apiKey"] = "sk-a-secret".into();
    recipe["agents"][1].as_object_mut().unwrap().remove("fallbackModel");
    recipe["agents"][2]["maxTokens"] = Value::Null;
    recipe["squad"]["qualityGate"]["maxRounds"] = 3.into();
    recipe["squad"]["executionMode"] = "fast".into();
    let input = json!({"action": "import", "document": recipe, "expectedRevision": 0}).to_string();
    let message = world.refused(&["workflow", &input], "INVALID_IMPORT");
    for path in [
        "agents[0].apiKey",
        "agents[1].fallbackModel",
        "agents[2].maxTokens",
        "squad.qualityGate.maxRounds",
        "squad.executionMode",
    ] {
        assert_contains(&message, &format!("\n- {path}: "));
    }
    assert!(!message.contains("sk-a-secret"));
    world.refused(&["workflow", "import", "https://example.org/a.json"], "INVALID_IMPORT");
    assert_has(&world.ok(&["workflow", "members"]), json!({"members": [], "definitionRevision": 0}));
}

#[test]
fn a_missing_route_blocks_an_import_until_it_is_remapped() {
    let world = World::new();
    let mut input = json!({"action": "import", "document": sample(RECIPE), "policy": "copy"});
    let missing = world.call("workflow", input.clone())["missingRoutes"].take();
    assert_eq!(each(&missing, "/kind"), ["primary", "primary", "fallback", "primary"]);
    input["expectedRevision"] = 0.into();
    world.refused(&["workflow", &input.to_string()], "INVALID_IMPORT");
    world.refused(
        &["workflow", &json!({"action": "import", "document": sample(BACKUP), "expectedRevision": 0}).to_string()],
        "INVALID_IMPORT",
    );

    let local = json!({"provider": "local", "model": "m"});
    let both = json!({"provider": "local", "model": "m", "fallbackProvider": "local", "fallbackModel": "f"});
    input["routeRemap"] = json!({"change-collector": local, "notes-writer": both, "fact-checker": local});
    world.call("workflow", input);
    let copy = world.ok(&["workflow", "export", "Release notes desk"]);
    let ids = each(&copy["agents"], "/id");
    assert!(ids.iter().all(|id| text(id).len() == 36) && copy["squad"]["id"] != "release-notes-desk");
    assert_has(
        &copy["squad"],
        json!({"members": ids, "leaderAgentId": ids[0], "qualityGate": {"reviewerAgentId": ids[2], "repairAgentId": ids[1]}}),
    );
}

#[test]
fn a_change_after_a_preview_refuses_its_apply_and_replace_counts_what_it_deletes() {
    let world = world();
    import(&world, json!({"document": sample(RECIPE)}));
    world.ok(&["workflow", "mode", "team", "release-notes-desk", "--scope", "project"]);
    let mut replace = json!({"action": "import", "document": sample(BACKUP), "policy": "replace"});
    let preview = world.call("workflow", replace.clone());
    assert_has(
        &preview["deletions"],
        json!({"agents": 3, "squads": 1, "projectDefaults": 1, "sessionModes": 0, "squadVersions": 1}),
    );
    save(&world, "save-member", &member("late"));
    replace["expectedRevision"] = preview["definitionRevision"].clone();
    world.refused(&["workflow", &replace.to_string()], "CONFLICT");
    assert_eq!(each(&world.ok(&["workflow", "list"])["workflows"], "/id"), ["release-notes-desk"]);

    import(&world, json!({"document": sample(BACKUP), "policy": "replace"}));
    assert_eq!(undated(world.ok(&["workflow", "backup"])), undated(sample(BACKUP)));
    assert_eq!(world.ok(&["workflow", "mode"])["project"]["state"], "solo");
}

#[test]
fn a_version_1_backup_past_the_newer_limits_exports_as_version_1_again() {
    let world = World::new();
    let ids: Vec<_> = (0..33).map(|number| format!("m{number}")).collect();
    let squads = json!([{"id": "big", "name": "Big", "members": ids}]);
    let mut backup = json!({"format": "agent-team-gui/definitions", "version": 1, "agents": ids.iter().map(|id| member(id)).collect::<Vec<_>>(), "squads": squads});
    import(&world, json!({"document": backup}));
    assert_eq!(undated(world.ok(&["workflow", "backup"])), backup);
    backup["version"] = 2.into();
    assert_contains(
        &world.refused(&["workflow", "import", "--document", &backup.to_string()], "INVALID_IMPORT"),
        "squads[0].members",
    );
}

#[test]
fn versions_follow_shared_members_restore_after_a_preview_and_keep_to_their_cap() {
    let world = World::new();
    for id in ["a", "b"] {
        save(&world, "save-member", &member(id));
    }
    let one =
        json!({"id": "one", "name": "One", "members": ["a", "b"], "executionOrder": ["b", "a"], "leaderAgentId": "b"});
    save(&world, "save", &one);
    save(&world, "save", &json!({"id": "two", "name": "Two", "members": ["a"]}));
    save(
        &world,
        "save-member",
        &json!({"id": "a", "name": " renamed ", "systemPrompt": "", "provider": "p", "model": "m"}),
    );
    world.refused(&["workflow", "delete-member", "renamed"], "INVALID_MEMBERS");
    world.refused(&["workflow", "save", r#"{"name":"Three","members":["nobody"]}"#], "INVALID_MEMBERS");
    world.ok(&["workflow", "delete-member", "b"]);
    let versions = |id| world.ok(&["workflow", "versions", id])["versions"].take();
    assert_eq!(
        versions("one")[2]["record"],
        json!({"id": "one", "name": "One", "members": ["a"], "executionOrder": ["a"]})
    );

    let preview = world.ok(&["workflow", "restore", "one", "1"]);
    assert_has(&preview, json!({"applied": false, "affectedSquads": ["two"]}));
    world.ok(&["workflow", "restore", "one", "1", "--expected-revision", &preview["definitionRevision"].to_string()]);
    assert_has(&world.ok(&["workflow", "export", "one"]), json!({"squad": one, "agents": [member("a"), member("b")]}));
    assert_eq!((each(&versions("one"), "").len(), each(&versions("two"), "").len()), (4, 3));

    world.ok(&["workflow", "retention", "--max-versions", "10"]);
    (4..16).for_each(|_| drop(save(&world, "save", &one)));
    assert_eq!(each(&versions("one"), "/version"), (7..=16).collect::<Vec<_>>());
    world.ok(&["workflow", "delete", "one"]);
    assert_eq!(save(&world, "save", &one)["version"], 1);
}

#[test]
fn workspaces_that_edit_the_library_at_once_all_succeed() {
    let world = World::new();
    let edit = |number: usize| {
        let folder = format!("w{}", number % 3);
        std::fs::create_dir_all(world.root.join(&folder)).unwrap();
        world.spawn(&["-C", &folder, "workflow", "save-member", &member(&format!("m{number}")).to_string()])
    };
    (0..18).map(edit).collect::<Vec<_>>().into_iter().for_each(|edit| drop(edit.finish().exited(0)));
    assert_eq!(each(&world.ok(&["workflow", "members"])["members"], "").len(), 18);
}
