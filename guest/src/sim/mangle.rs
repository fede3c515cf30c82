//! Damage to input, of the kinds that disks, networks, models and strangers do.

use fastrand::Rng;
use serde_json::{Value, json};

const PIECES: [&str; 16] =
    ["\"", "\\", "{", "}", "[", "]", "\n", "\r\n", "\0", "\u{feff}", "\\ud800", "😀", "死", "../", "@@", "*** "];

fn oddity(random: &mut Rng) -> Value {
    let oddities = [
        json!(null),
        json!(true),
        json!(0),
        json!(-1),
        json!(u32::MAX),
        json!(u64::MAX),
        json!(1e308),
        json!(0.5),
        json!(""),
        json!(" "),
        json!("😀".repeat(70)),
        json!("a/../b\n"),
        json!("9999-99-99"),
        json!([]),
        json!([[]]),
        json!({}),
    ];
    random.choice(oddities).unwrap()
}

pub fn json(random: &mut Rng, value: &mut Value) {
    let goes_deeper = random.u8(..8) > 0;
    match value {
        Value::Object(fields) if !fields.is_empty() && goes_deeper => {
            let name = fields.keys().nth(random.usize(..fields.len())).unwrap().clone();
            if random.u8(..6) == 0 { drop(fields.remove(&name)) } else { json(random, &mut fields[&name]) }
        }
        Value::Array(items) if !items.is_empty() && goes_deeper => {
            let (at, other) = (random.usize(..items.len()), random.usize(..items.len()));
            match random.u8(..8) {
                0 => items.insert(other, items[at].clone()),
                1 => items.swap(at, other),
                2 => drop(items.remove(at)),
                _ => json(random, &mut items[at]),
            }
        }
        // Protocols carry JSON inside strings.
        Value::String(inner) if goes_deeper && (inner.starts_with('{') || random.bool()) => {
            *inner = text(random, inner)
        }
        _ => *value = oddity(random),
    }
}

/// JSON and JSON Lines mostly stay well formed, so that the damage gets past the first check.
pub fn text(random: &mut Rng, whole: &str) -> String {
    let mut lines: Vec<String> =
        if whole.parse::<Value>().is_ok() { vec![whole.into()] } else { whole.split('\n').map(String::from).collect() };
    let (at, other) = (random.usize(..lines.len()), random.usize(..lines.len()));
    let line = &mut lines[at];
    match (line.parse::<Value>(), random.u8(..12)) {
        (Ok(mut value), 3..) => {
            json(random, &mut value);
            *line = value.to_string();
        }
        (_, 0) => lines.swap(at, other),
        (_, 1) => line.truncate(line.floor_char_boundary(random.usize(..=line.len()))),
        _ => line.insert_str(line.floor_char_boundary(random.usize(..=line.len())), random.choice(PIECES).unwrap()),
    }
    lines.join("\n")
}
