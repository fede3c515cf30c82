//! Holds the source to its layers: none uses a later one, and no feature uses another.

use regex::Regex;
use std::path::{Path, PathBuf};

const LAYERS: [&str; 4] = ["api", "kernel", "turn", "features"];
/// These exist to list or combine the features.
const COMBINING: [&str; 4] = ["mod", "toolbox", "discuss", "status"];
/// What every feature is built from.
const SHARED: [&str; 6] = ["action", "agent_options", "catalog", "examples", "request_key", "toolbox"];

fn entries(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn source(path: &Path) -> String {
    match path.is_dir() {
        true => entries(path).iter().map(|inner| source(inner)).collect(),
        false => std::fs::read_to_string(path).unwrap(),
    }
}

fn names(source: &str, under: &str, module: &str) -> bool {
    Regex::new(&format!(r"\b{under}::(\{{[^;]*\b)?{module}\b")).unwrap().is_match(source)
}

fn folder(layer: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(layer)
}

#[test]
fn no_layer_uses_a_later_one() {
    for (index, layer) in LAYERS.iter().enumerate() {
        let source = source(&folder(layer));
        for later in LAYERS[index + 1..].iter().chain(&["engine"]) {
            assert!(!names(&source, "crate", later), "{layer} uses {later}");
        }
    }
}

#[test]
fn no_feature_uses_another() {
    let paths = entries(&folder("features"));
    let name = |path: &PathBuf| path.file_stem().unwrap().to_str().unwrap().to_owned();
    for path in paths.iter().filter(|path| !COMBINING.contains(&name(path).as_str())) {
        let top = source(&if path.is_dir() { path.join("mod.rs") } else { path.clone() });
        for other in paths.iter().filter(|other| *other != path).map(name).filter(|n| !SHARED.contains(&n.as_str())) {
            let uses = names(&source(path), "(features|super::super)", &other) || names(&top, "super", &other);
            assert!(!uses, "{} uses {other}", name(path));
        }
    }
}
