//! The tree's shape under random changes, and what only days can show of its tidying.

use super::world::World;
use fastrand::Rng;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

const DAY_MS: u64 = 24 * 60 * 60 * 1000;
const NAMES: [&str; 14] = [
    "Dev",
    "dev bot",
    "Tests",
    "Atlas Dev",
    "Atlas Docs",
    "Chef",
    "Travel",
    "Shopping",
    "Taxes",
    "Life Lead",
    "Tutor",
    "Kiwi",
    "旅行助手",
    "Work Manager",
];
const ROLES: [&str; 6] =
    ["write and test code", "cook meals", "plan trips and book hotels abroad", "file taxes", "watch birds", "翻译文章"];

fn tree(world: &mut World, action: &str, mut input: Value) -> Option<Value> {
    input["action"] = action.into();
    world
        .try_call("tree", input)
        .inspect_err(|error| assert!(!error.message.contains("stored value"), "{error:?}"))
        .ok()
}

fn bots(world: &mut World) -> Vec<Value> {
    tree(world, "show", json!({"archived": true})).unwrap()["bots"].as_array().unwrap().clone()
}

/// Each bot's parent, or else its first tag, by name.
fn places(world: &mut World) -> BTreeMap<String, String> {
    let bots = bots(world);
    let name = |id: &Value| bots.iter().find(|bot| bot["botId"] == *id).map(|bot| &bot["name"]);
    let place = |bot: &Value| name(&bot["parentId"]).unwrap_or(&bot["tags"][0]).as_str().unwrap_or("root").to_owned();
    bots.iter().map(|bot| (bot["name"].as_str().unwrap().into(), place(bot))).collect()
}

fn grown(members: &[(&str, &str)], limits: Value) -> World {
    let mut world = World::new(1);
    tree(&mut world, "on", limits).unwrap();
    members
        .iter()
        .for_each(|(name, role)| drop(tree(&mut world, "create", json!({"name": name, "role": role})).unwrap()));
    world
}

/// Asserts one root, no cycle, the limits and unique sibling names. Returns the bots that are too wide.
pub fn assert_sound(bots: &[Value], max_depth: usize, max_children: usize) -> Vec<String> {
    let by_id: BTreeMap<_, _> = bots.iter().map(|bot| (bot["botId"].as_str().unwrap(), bot)).collect();
    let (mut reached, mut too_wide, mut pending) = (BTreeSet::new(), vec![], vec![(&bots[0], 1)]);
    while let Some((bot, depth)) = pending.pop() {
        assert!(reached.insert(bot["botId"].as_str().unwrap()) && depth <= max_depth, "{bot}");
        let children: Vec<_> =
            bot["children"].as_array().unwrap().iter().map(|id| by_id[id.as_str().unwrap()]).collect();
        let names: BTreeSet<_> =
            children.iter().map(|bot| bot["name"].as_str().unwrap().to_lowercase().replace(' ', "")).collect();
        assert!(
            names.len() == children.len() && children.iter().all(|child| child["parentId"] == bot["botId"]),
            "{bot}"
        );
        too_wide.extend((children.len() > max_children).then(|| bot["botId"].as_str().unwrap().to_owned()));
        pending.extend(children.into_iter().map(|child| (child, depth + 1)));
    }
    for bot in by_id.iter().filter(|(id, _)| !reached.contains(*id)).map(|(_, bot)| bot) {
        assert!(
            matches!(bot["tags"][0].as_str(), Some("outside" | "archived")) && bot["children"] == json!([]),
            "{bot}"
        );
    }
    too_wide
}

#[test]
fn the_tree_stays_valid_under_random_changes_and_restarts() {
    let mut reorganisations = 0;
    for seed in 0..150 {
        let (mut random, mut world) = (Rng::with_seed(seed), World::new(seed));
        let (max_depth, max_children) = (random.usize(2..=5), random.usize(2..=4));
        tree(&mut world, "on", json!({"maxDepth": max_depth, "maxChildren": max_children})).unwrap();
        let (mut known, mut heirs) = (BTreeSet::new(), BTreeSet::new());
        for _ in 0..50 {
            let before = bots(&mut world);
            let [bot, other] = [(); 2].map(|()| random.choice(&before).unwrap());
            let (name, role) = (random.choice(NAMES), random.choice(ROLES));
            match random.u8(0..16) {
                0..=5 => drop(tree(&mut world, "create", json!({"name": name, "role": role}))),
                6 | 7 => drop(tree(&mut world, "create", json!({"name": name, "role": role, "parent": bot["botId"]}))),
                8 | 9 if tree(&mut world, "delete", json!({"bot": bot["botId"]})).is_some() => {
                    known.remove(bot["botId"].as_str().unwrap());
                    heirs.extend(bot["parentId"].as_str().map(String::from));
                }
                10 => drop(tree(&mut world, "move", json!({"bot": bot["botId"], "parent": other["botId"]}))),
                11 => drop(tree(&mut world, "edit", json!({"bot": bot["botId"], "name": name}))),
                12 => drop(tree(&mut world, "tidy", json!({}))),
                13 => reorganisations += u32::from(tree(&mut world, "undo", json!({})).is_some()),
                14 => world.pass(random.u64(1..20) * DAY_MS),
                _ => {
                    world.restart().unwrap();
                    assert_eq!(bots(&mut world), before, "seed {seed}");
                }
            }
            world.tick().unwrap();
            let after = bots(&mut world);
            // Only a parent that inherited children, and could not group them, may be over the limit.
            let too_wide = assert_sound(&after, max_depth, max_children);
            assert!(too_wide.iter().all(|id| heirs.contains(id)), "seed {seed}");
            let ids: BTreeSet<_> = after.iter().map(|bot| bot["botId"].as_str().unwrap().to_owned()).collect();
            assert!(ids.is_superset(&known), "seed {seed} lost a bot");
            known = ids;
        }
    }
    assert!(reorganisations > 100, "only {reorganisations} reorganisations were undone");
}

#[test]
fn a_full_level_groups_by_role_and_one_undo_takes_that_back() {
    let level = [("Chef", "cook meals"), ("Shopper", "shop for food"), ("Taxes", "file taxes")];
    let mut world = grown(&level, json!({"maxChildren": 3}));
    let before = places(&mut world);
    let created = tree(&mut world, "create", json!({"name": "Coder", "role": "write code"})).unwrap();
    assert_eq!(created["changes"][1], "Created Life Lead under Chief");
    let after = places(&mut world);
    assert_eq!(["Chef", "Shopper", "Coder"].map(|name| &after[name]), ["Life Lead", "Life Lead", "Chief"]);

    assert_eq!(tree(&mut world, "undo", json!({})).unwrap()["kept"], json!([]));
    let mut undone = places(&mut world);
    assert_eq!(["Life Lead", "Coder"].map(|name| undone.remove(name).unwrap()), ["archived", "outside"]);
    assert_eq!(undone, before);
    assert!(tree(&mut world, "undo", json!({})).is_none());
    assert_eq!(tree(&mut world, "tidy", json!({})).unwrap()["changes"], json!([]));
    world.pass(15 * DAY_MS);
    world.tick().unwrap();
    assert_eq!(places(&mut world)["Coder"], "Chief");
}

#[test]
fn a_new_bot_goes_under_the_lead_of_its_project_before_that_of_its_domain_and_never_under_a_stranger() {
    let mut world = grown(&[("Dev Lead", "code"), ("Atlas Manager", "the Atlas project")], json!({"maxChildren": 2}));
    for (name, role) in [("Atlas Tests", "test code"), ("Deployer", "deploy code"), ("Chef", "cook")] {
        tree(&mut world, "create", json!({"name": name, "role": role})).unwrap();
    }
    let places = places(&mut world);
    assert_eq!(["Atlas Tests", "Deployer", "Chef"].map(|name| &places[name]), ["Atlas Manager", "Dev Lead", "outside"]);
}

#[test]
fn an_unused_leaf_is_marked_after_14_days_and_archived_30_days_later_unless_it_works() {
    let mut world = grown(&[("Chef", "cook"), ("Taxes", "file taxes")], json!({}));
    let days = |world: &mut World, days: u64| {
        for _ in 0..days {
            world.pass(DAY_MS);
            world.tick().unwrap();
        }
        bots(world).iter().skip(1).map(|bot| bot["tags"][0].as_str().unwrap_or("").to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(days(&mut world, 13), ["", ""]);
    assert_eq!(days(&mut world, 1), ["unused", "unused"]);
    days(&mut world, 20);
    tree(&mut world, "send", json!({"bot": "Chef", "text": "soup?"})).unwrap();
    world.answer("soup?", vec![super::world::say("yes")]);
    assert_eq!(days(&mut world, 9), ["", "unused"]);
    assert_eq!(days(&mut world, 1), ["", "archived"]);
    tree(&mut world, "move", json!({"bot": "Taxes"})).unwrap();
    assert_eq!(places(&mut world)["Taxes"], "Chief");
}

#[test]
fn a_tidy_merges_day_old_duplicates_into_the_one_with_more_children_and_groups_three_of_a_kind() {
    let level = [("Old", "review rust code for bugs"), ("New", "Review Rust code for bugs"), ("Chef", "cook")];
    let mut world = grown(&[&level[..], &[("Shopper", "shop"), ("Trips", "travel")]].concat(), json!({}));
    for (name, parent) in [("A", "Old"), ("B", "New"), ("C", "New")] {
        tree(&mut world, "create", json!({"name": name, "role": "birds", "parent": parent})).unwrap();
    }
    let before = places(&mut world);
    world.pass(DAY_MS);
    world.tick().unwrap();
    assert_eq!(["Old", "A", "Chef"].map(|name| places(&mut world)[name].clone()), ["archived", "New", "Life Lead"]);
    tree(&mut world, "undo", json!({})).unwrap();
    let mut undone = places(&mut world);
    assert_eq!((undone.remove("Life Lead"), undone), (Some("archived".into()), before));

    let mut fresh = grown(&level, json!({}));
    assert_eq!(tree(&mut fresh, "tidy", json!({})).unwrap()["changes"], json!([]));
}
