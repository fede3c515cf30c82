//! The file tools: reading, changing, searching, and writes based on stale reads.

use crate::support::*;
use rustix::process::{Signal, kill_process};
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

/// Has an idle specialist make one tool call, and returns the request that carries its result.
#[track_caller]
pub fn step(world: &World, agent: &str, tool: &str, arguments: Value) -> Request {
    world.ok(&["agent", "send", agent, "go on"]);
    world.model.reply(call(tool, arguments));
    let request = world.model.reply(say("done"));
    world.ok(&["agent", "wait", agent]);
    request
}

#[track_caller]
pub fn act(world: &World, agent: &str, tool: &str, arguments: Value) -> String {
    step(world, agent, tool, arguments).last()
}

/// Starts idle specialists.
pub fn staffed(world: World, names: &[&str]) -> World {
    names.iter().for_each(|name| drop(world.ok(&["agent", "start", "--name", name])));
    world
}

pub fn patch(body: &str) -> Value {
    json!({"patch": format!("*** Begin Patch\n{body}\n*** End Patch\n")})
}

#[track_caller]
pub fn content(world: &World, path: &str) -> String {
    fs::read_to_string(world.root.join(path)).unwrap()
}

/// Follows the notes at the ends of pages, and returns the pages without them.
fn pages(world: &World, path: &str) -> Vec<String> {
    let (mut pages, mut arguments) = (vec![], json!({"path": path}));
    loop {
        let result = act(world, "A", "read", arguments);
        let Some((page, note)) = result.rsplit_once("\n[") else { return [pages, vec![result]].concat() };
        let (field, rest) = note.split_once("Continue with ").unwrap().1.split_once('=').unwrap();
        arguments = json!({"path": path, field: rest.split([' ', '.']).next().unwrap().parse::<u32>().unwrap()});
        pages.push(page.to_owned());
    }
}

#[test]
fn pages_join_to_the_file_even_when_one_line_is_longer_than_a_page() {
    let world = staffed(World::with_settings("context_window = 1000000"), &["A"]);
    let short: String = (1..=2500).map(|number| format!("line {number}\n")).collect();
    let file = format!("{short}{}\nlast", "死a😀".repeat(12_000));
    world.write("a.txt", format!("\u{feff}{}", file.replace('\n', "\r\n")));
    let pages = pages(&world, "a.txt");
    assert!(pages.len() > 3 && pages.concat() == file);
    assert_eq!(
        act(&world, "A", "read", json!({"path": "a.txt", "offset": 7, "limit": 2})),
        "line 7\nline 8\n\n[Lines 7-8 of 2502. Continue with offset=9.]"
    );
    assert_contains(&act(&world, "A", "read", json!({"path": "a.txt", "offset": 2503})), "which has 2502 lines");
}

#[test]
fn a_huge_file_is_paged_and_searched_but_not_changed() {
    let world = staffed(World::with_settings("context_window = 8000\n[component]\nmemory_mib = 24"), &["A"]);
    let line = |number: usize| format!("{number:>9} {}\n", "x".repeat(189));
    world.write("huge.log", (1..=160_000).map(line).collect::<String>());
    let read = |arguments: Value| act(&world, "A", "read", arguments);
    let page = read(json!({"path": "huge.log", "offset": 159_999, "limit": 1}));
    assert_eq!(page, format!("{}\n[200 bytes more. Continue with byte=31999800 and no offset.]", line(159_999)));
    assert_eq!(read(json!({"path": "huge.log", "byte": 31_999_800})), line(160_000));
    let found = act(&world, "A", "grep", json!({"pattern": "^ *(3000|3001) ", "limit": 1}));
    assert!(found.starts_with(&format!("huge.log:3000:{}[There are more", line(3000))), "{found}");
    let edit = json!({"path": "huge.log", "oldText": "x", "newText": "y"});
    assert_contains(&act(&world, "A", "edit", edit), "huge.log is over 8 MiB");
    let first = read(json!({"path": "huge.log"}));
    assert!(first.len() <= 8000 && first.ends_with("and no offset.]") && !first.contains("left out"), "{first}");
}

#[test]
fn read_shows_images_and_folders_and_names_what_it_cannot_show() {
    let world = staffed(World::new(), &["A"]);
    world.write("d/picture.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR");
    world.write("d/data.gz", b"\x1f\x8b\x08\0\0\0");
    world.write("d/inner/empty", "");
    world.write("wide.txt", b"\xff\xfeh\0i\0");
    world.write("latin.txt", b"caf\xe9");
    let read = |path: &str| act(&world, "A", "read", json!({"path": path}));
    assert_eq!(read("d"), "data.gz\ninner/\npicture.png\n");
    assert_contains(&read("d/data.gz"), "d/data.gz is not text (application/gzip, 6 bytes)");
    assert_eq!(read("d/inner/empty"), "[d/inner/empty is empty.]");
    assert_contains(&read("gone"), "gone does not exist");
    assert_contains(&read("~/notes"), "~ is not expanded");
    assert!(!read(".").contains(".pbot"));
    assert_eq!(read("wide.txt"), "hi");
    assert_contains(&read("latin.txt"), "caf\u{fffd}\n[This file is not UTF-8");
    assert_contains(&act(&world, "A", "write", json!({"path": "latin.txt", "content": "x"})), "not UTF-8 text");
    let request = step(&world, "A", "read", json!({"path": "d/picture.png"}));
    assert_contains(&request.body.to_string(), "data:image/png;base64,iVBORw0KGgo");
}

#[test]
fn every_kind_of_change_keeps_the_bom_the_line_ends_and_the_mode() {
    let world = staffed(World::new(), &["A"]);
    world.write("a", "\u{feff}one\r\ntwo\nthree\r\nfour");
    fs::set_permissions(world.root.join("a"), fs::Permissions::from_mode(0o755)).unwrap();
    act(&world, "A", "edit", json!({"path": "a", "oldText": "one\ntwo\nthree", "newText": "1\ntwo\n3\n3.5"}));
    assert_eq!(content(&world, "a"), "\u{feff}1\r\ntwo\n3\r\n3.5\r\nfour");
    act(&world, "A", "apply_patch", patch("*** Update File: a\n@@\n two\n-3\n+III\n@@\n four\n+five"));
    assert_eq!(content(&world, "a"), "\u{feff}1\r\ntwo\nIII\r\n3.5\r\nfour\r\nfive");
    act(&world, "A", "read", json!({"path": "a"}));
    act(&world, "A", "write", json!({"path": "a", "content": "0\n1\ntwo\n"}));
    act(&world, "A", "apply_patch", patch("*** Update File: a\n*** Move to: bin/b"));
    assert_eq!(content(&world, "bin/b"), "\u{feff}0\r\n1\r\ntwo\n");
    assert_eq!(world.root.join("bin/b").metadata().unwrap().permissions().mode() & 0o777, 0o755);
}

#[test]
fn an_edit_must_match_once_unless_it_replaces_all() {
    let world = staffed(World::new(), &["A"]);
    world.write("a", "x = 1\ny = 2\nx = 1\n");
    let edit = |old: &str, all: bool| {
        act(&world, "A", "edit", json!({"path": "a", "oldText": old, "newText": "", "replaceAll": all}))
    };
    assert_contains(&edit("x = 1\n", false), "first at line 1 and last at line 3");
    assert_contains(&edit("y = 2\nz", false), "a: oldText was not found (its first line is at line 2)");
    assert_contains(&edit("", true), "oldText is empty");
    assert_eq!(edit("x = 1\n", true), "Done:\nupdate a (6 bytes)");
    assert_eq!(content(&world, "a"), "y = 2\n");
}

#[test]
fn a_patch_changes_all_its_files_or_none() {
    let world = staffed(World::new(), &["A"]);
    ["old", "moved", "kept"].iter().for_each(|name| world.write(name, "a\nb\n"));
    let good =
        "*** Add File: new/file\n+hello\n*** Delete File: old\n*** Update File: moved\n*** Move to: here\n@@ a\n-b\n+c";
    for (bad, reason) in [
        ("*** Update File: kept\n@@\n-z\n+y", "kept: hunk 1 does not match"),
        ("*** Update File: kept\nb", "line 11 of the patch, \"b\", must start with"),
        ("*** Update File: kept\n*** Move to: here", "which exists"),
        ("*** Delete File: missing", "missing does not exist"),
        ("*** Add File: kept\n+x", "you have not read it"),
        ("*** Add File: kept/inner\n+x", "is not a folder"),
    ] {
        assert_contains(&act(&world, "A", "apply_patch", patch(&format!("{good}\n{bad}"))), reason);
        assert!(
            world.root.join("old").exists() && !world.root.join("new").exists() && !world.root.join("here").exists()
        );
    }
    assert_contains(
        &act(&world, "A", "apply_patch", json!({"patch": format!("*** Begin Patch\n{good}")})),
        "cut short",
    );
    act(&world, "A", "apply_patch", patch(good));
    assert_eq!([content(&world, "new/file"), content(&world, "here")], ["hello\n", "a\nc\n"]);
    assert!(!world.root.join("old").exists() && !world.root.join("moved").exists());
    assert_has(&world.settled("A")["cycle"]["counts"], json!({"filesChanged": ["new/file", "old", "moved", "here"]}));
}

#[test]
fn a_write_from_a_stale_read_is_refused_and_names_who_changed_the_file() {
    let world = staffed(World::new(), &["Ann", "Bob"]);
    world.write("a", "first\n");
    let read = |agent: &str| act(&world, agent, "read", json!({"path": "a"}));
    let write = |agent: &str, text: &str| act(&world, agent, "write", json!({"path": "./a", "content": text}));
    assert_contains(
        &write("Ann", "blind"),
        "last written by something outside the file tools, and you have not read it",
    );
    read("Ann");
    read("Bob");
    write("Bob", "first\nby Bob\n");
    world.kill_owner();
    for name in ["Ann", "Bob"] {
        world.ok(&["agent", "resume", name, "wake up"]);
        world.model.reply(say("awake"));
        world.settled(name);
    }
    assert_contains(&write("Ann", "by Ann\n"), "was changed by Bob since you last saw it");
    assert_contains(&act(&world, "Ann", "edit", json!({"path": "a", "oldText": "first", "newText": "1"})), "by Bob");
    assert_contains(&act(&world, "Ann", "apply_patch", patch("*** Delete File: a")), "by Bob");
    assert_eq!(content(&world, "a"), "first\nby Bob\n");

    world.write("a", "first\n");
    assert_contains(&write("Bob", "again"), "changed by something outside the file tools");
    read("Bob");
    act(&world, "Bob", "apply_patch", patch("*** Delete File: a"));
    assert_contains(&write("Ann", "by Ann\n"), "was removed by Bob");
    read("Ann");
    write("Ann", "by Ann\n");
    write("Ann", "by Ann, twice\n");
    assert_eq!(content(&world, "a"), "by Ann, twice\n");
}

#[test]
fn of_two_agents_that_write_one_file_at_once_the_second_is_told_of_the_first() {
    let world = staffed(World::new(), &["Ann", "Bob"]);
    for refusal in ["exists, last written by", "was changed by"] {
        let held = ["Ann", "Bob"].map(|name| {
            world.ok(&["agent", "send", name, "write"]);
            (name, world.model.next())
        });
        // Paused, the owner finds both answers waiting.
        let owner = world.owner().unwrap();
        kill_process(owner, Signal::STOP).unwrap();
        for (name, held) in held {
            held.answer(call("write", json!({"path": "new", "content": format!("{name} {refusal}")})));
        }
        kill_process(owner, Signal::CONT).unwrap();
        let mut results = [(); 2].map(|()| world.model.reply(say("done")).last());
        results.sort();
        assert!(results[0].starts_with("Done"), "{results:?}");
        assert_contains(&results[1], &format!("{refusal} {}", &content(&world, "new")[..3]));
        ["Ann", "Bob"].iter().for_each(|name| drop(world.settled(name)));
        ["Ann", "Bob"].iter().for_each(|name| drop(act(&world, name, "read", json!({"path": "new"}))));
    }
}

#[test]
fn a_file_that_holds_a_key_is_read_masked_and_never_written_back() {
    let world = staffed(World::new(), &["A"]);
    let file = format!("KEY={}\nMODE=a\n", World::KEY);
    world.write(".env", &file);
    assert_contains(&act(&world, "A", "read", json!({"path": ".env"})), "KEY=****");
    assert_contains(&act(&world, "A", "grep", json!({"pattern": "KEY"})), ".env:1:KEY=****");
    for (tool, arguments) in [
        ("edit", json!({"path": ".env", "oldText": "MODE=a", "newText": "MODE=b"})),
        ("write", json!({"path": ".env", "content": "KEY=****\n"})),
        ("apply_patch", patch("*** Update File: .env\n-MODE=a\n+MODE=b")),
    ] {
        assert_contains(&act(&world, "A", tool, arguments), "masked");
    }
    assert_eq!((content(&world, ".env"), world.stored_copies(World::KEY)), (file, 0));
}

#[test]
fn find_and_grep_see_the_files_that_git_does() {
    let world = staffed(World::new(), &["A"]);
    world.write(
        ".gitignore",
        "\u{feff}# built\r\ntarget/\r\n*.log \r\n!keep.log\r\n/top.rs\r\ndocs/**/draft.*\r\n{a,b}.rs\r\n",
    );
    world.write("src/.gitignore", "gen\n!own.log\n");
    world.write(".git/info/exclude", "mine.rs\n");
    let seen = ["a.rs", "keep.log", "src/own.log", "src/target", "src/top.rs", "z/gen"];
    let ignored = [
        "target/a.rs",
        "x.log",
        "src/x.log",
        "top.rs",
        "docs/draft.md",
        "docs/a/draft.md",
        "src/gen/a.rs",
        "mine.rs",
        ".git/a",
    ];
    seen.iter().chain(&ignored).for_each(|path| world.write(path, "\u{feff}Needle 死锁\r\n"));
    world.write("binary", "Needle\0");
    symlink(&world.root, world.root.join("loop")).unwrap();
    let run = |tool: &str, arguments: Value| act(&world, "A", tool, arguments);

    assert_eq!(
        run("grep", json!({"pattern": "^Needle \\w+$"})),
        seen.map(|path| format!("{path}:1:Needle 死锁\n")).concat()
    );
    let narrowed = run("grep", json!({"pattern": "NEEDLE", "ignoreCase": true, "glob": "*.log", "path": "src"}));
    assert_eq!(narrowed, "src/own.log:1:Needle 死锁\n");
    assert_contains(&run("grep", json!({"pattern": "死", "path": "x.log"})), "x.log:1:");
    assert_eq!(run("grep", json!({"pattern": "needle"})), "No matches.");
    assert_contains(&run("grep", json!({"pattern": "f("})), "unclosed group");
    assert_eq!(run("find", json!({"pattern": "*.rs"})), "a.rs\nsrc/top.rs\n");
    assert_eq!(run("find", json!({"pattern": "src/**/*.{rs,log}"})), "src/own.log\nsrc/top.rs\n");
    assert_eq!(run("find", json!({"pattern": "*", "path": "target"})), "target/a.rs\n");
    assert_contains(&run("find", json!({"pattern": "*.rs", "limit": 1})), "a.rs\n[There are more. Raise limit");
    assert_contains(&run("find", json!({"pattern": "*", "path": "nowhere"})), "nowhere does not exist");
}

#[test]
fn a_search_says_when_its_results_or_its_time_ran_out() {
    let world = staffed(World::with_settings("context_window = 8000"), &["A"]);
    let mut random = fastrand::Rng::with_seed(1);
    let noise: String =
        (0..8 << 20).map(|at| if at % 2000 == 0 { '\n' } else { ['a', 'b'][random.usize(..2)] }).collect();
    world.write("noise", noise);
    // Too many states for a DFA: searching all of this would take minutes.
    assert_contains(&act(&world, "A", "grep", json!({"pattern": "[ab]*a[ab]{1500}[^ab]"})), "[Stopped early");
    let result = act(&world, "A", "grep", json!({"pattern": "ab"}));
    assert!(
        result.len() <= 8000 && result.ends_with("…\n[There are more than fit. Narrow path or pattern.]"),
        "{result}"
    );
}
