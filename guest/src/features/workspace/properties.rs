//! Seeded properties of edits and patches.

use super::patch::{self, Operation};
use super::{APPLY_PATCH, EDIT, FIND, GREP, READ, WRITE, edit};
use crate::api::schema;
use crate::kernel::tokens::{WEIGHT_PER_TOKEN, weight};
use fastrand::Rng;

fn soup(random: &mut Rng, pieces: &[&str], most: usize) -> String {
    (0..random.usize(0..=most)).map(|_| pieces[random.usize(..pieces.len())]).collect()
}

fn lf(text: &str) -> String {
    text.replace("\r\n", "\n")
}

fn patched(file: &str, hunks: &str) -> Result<String, String> {
    let text = format!("*** Begin Patch\n*** Update File: f\n{hunks}*** End Patch");
    let operations = patch::parse(&text).map_err(|error| error.message)?;
    let [Operation::Update { hunks, .. }] = &operations[..] else { return Err("not one update".into()) };
    patch::apply(file, hunks).map_err(|error| error.message)
}

#[test]
fn an_edit_is_a_plain_replacement_whatever_the_line_ends() {
    let mut random = Rng::with_seed(1);
    let mut made = 0;
    for _ in 0..20_000 {
        let body = soup(&mut random, &["a", "b", "死", " ", "\n", "\r\n"], 14);
        let [old, new] = [3, 4].map(|most| soup(&mut random, &["a", "b", "死", "\n"], most));
        let (bom, all, plain) = (["", "\u{feff}"][random.usize(..2)], random.bool(), lf(&body));
        let places = (0..plain.len()).filter(|at| plain.as_bytes()[*at..].starts_with(old.as_bytes())).count();
        let result = edit::replace(&format!("{bom}{body}"), &old, &new, all);
        assert_eq!(result.is_ok(), !old.is_empty() && (places == 1 || all && places > 1), "{body:?} {old:?}");
        let Ok(result) = result else { continue };
        made += 1;
        assert_eq!(lf(&result), format!("{bom}{}", plain.replace(&old, &new)));
        let bare_feeds = |text: &str| text.matches('\n').count() - text.matches("\r\n").count();
        assert!(body.contains('\r') || !result.contains('\r'));
        assert!(bare_feeds(&body) > 0 || !body.contains('\r') || bare_feeds(&result) == 0, "{body:?} {result:?}");
        assert_eq!(edit::replace(&body, &old, &old, all).unwrap(), body);
        assert_eq!(edit::overwrite(&format!("{bom}{body}"), &plain), format!("{bom}{body}"));
    }
    assert!(made > 2000);
}

#[test]
fn a_patch_made_from_two_texts_turns_one_into_the_other_and_keeps_other_lines_whole() {
    let mut random = Rng::with_seed(2);
    for _ in 0..5000 {
        let (mut file, mut hunks, mut expected, mut kept) = (String::new(), String::new(), String::new(), vec![]);
        for number in 0..random.usize(1..12) {
            let line = format!("{}{number}", soup(&mut random, &["+", "-", " ", "@@", "*** ", "é"], 2));
            let raw = format!("{line}{}", ["\n", "\r\n"][random.usize(..2)]);
            let (is_removed, is_followed) = (random.u8(..4) == 0, random.u8(..4) == 0);
            file += &raw;
            if !is_removed {
                expected += &lf(&raw);
                kept.push(raw);
            }
            if is_removed || is_followed || number == 0 {
                hunks += &format!("@@\n{}{line}\n", if is_removed { '-' } else { ' ' });
            }
            if is_followed {
                hunks += "+new\n";
                expected += "new\n";
            }
        }
        let result = patched(&file, &hunks).unwrap();
        assert_eq!(lf(&result), expected);
        assert_eq!(result.split_inclusive('\n').filter(|line| !line.starts_with("new")).collect::<Vec<_>>(), kept);
        assert_eq!(patched(&file, &hunks.replace('\n', "\r\n")).unwrap(), result);
    }
}

#[test]
fn any_patch_is_applied_or_refused_with_a_reason() {
    let marks =
        ["@@\n", "@@ a\n", "@@ 死", "*** End of File\n", "*** Move to: g\n", "*** Add File: h\n", "*** End Patch\n"];
    let pieces = [&marks[..], &["\n", " a\n", "-a\n", "+b\n", " \n", "-\n", "-死\n", "死", "\r"]].concat();
    let (mut random, mut applied) = (Rng::with_seed(3), 0);
    for _ in 0..50_000 {
        let file = soup(&mut random, &["a\n", "\n", " a\r\n", "死", "\u{feff}", "\r"], 5);
        match patched(&file, &soup(&mut random, &pieces, 6)) {
            Ok(_) => applied += 1,
            Err(message) => assert!(!message.is_empty()),
        }
    }
    assert!(applied > 1000);
}

#[test]
fn a_hunk_that_fits_twice_needs_an_anchor_or_a_twin() {
    let file = "fn a\n  x\nfn b\n  x";
    assert!(patched(file, "-  x\n+  y\n").unwrap_err().contains("fits both line 2 and line 4"));
    assert_eq!(patched(file, "@@ fn b\n-  x\n+  y\n").unwrap(), "fn a\n  x\nfn b\n  y");
    assert_eq!(patched(file, "-  x\n+  y\n*** End of File\n").unwrap(), "fn a\n  x\nfn b\n  y");
    assert_eq!(patched(file, "-  x\n+  y\n@@\n-  x\n+  z\n").unwrap(), "fn a\n  y\nfn b\n  z");
    assert_eq!(patched(file, "@@ -9,1 +9,2 @@\n fn b  \n+  w\n").unwrap(), "fn a\n  x\nfn b\n  w\n  x");
}

#[test]
fn the_file_tools_cost_few_tokens_in_a_request() {
    let tools = [READ, WRITE, EDIT, APPLY_PATCH, FIND, GREP];
    let text =
        tools.map(|tool| format!("{}{}{}", tool.name, tool.description, schema::object(tool.shape, schema::brief)));
    assert!(weight(&text.concat()) / WEIGHT_PER_TOKEN <= 450);
}

#[test]
fn a_malformed_glob_matches_or_not_without_a_panic() {
    let mut random = Rng::with_seed(4);
    let pieces = ["*", "**", "?", "[", "]", "{", "}", ",", "!", "\\", "-", "/", "a", "死"];
    let matched = (0..200_000)
        .filter(|_| fast_glob::glob_match(soup(&mut random, &pieces, 8), soup(&mut random, &["a", "/", "死"], 4)));
    assert!(matched.count() > 1000);
}
