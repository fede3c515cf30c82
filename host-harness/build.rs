//! Builds the guest, so that the library can embed the component, and lists the page's files for the binary.

use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const TARGET: &str = "wasm32-wasip2";

const PAGE_FOLDER: &str = "web/dist";
const PAGE_FILES: [&str; 5] = ["index.html", "app.js", "app.css", "icon.svg", "policy.txt"];

/// `make` builds the page. Where it has not, the list is empty, and `pbot web` says so.
fn list_page(out_dir: &Path) -> std::io::Result<()> {
    println!("cargo::rerun-if-changed={PAGE_FOLDER}");
    let folder = std::path::absolute(PAGE_FOLDER)?;
    let is_built = PAGE_FILES.iter().all(|name| folder.join(name).exists());
    let entries = PAGE_FILES.map(|name| format!("({name:?}, include_str!({:?}))", folder.join(name)));
    fs::write(out_dir.join("page.rs"), format!("&[{}]", if is_built { entries.join(",") } else { String::new() }))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for input in ["../guest", "../wit", "../Cargo.toml", "../Cargo.lock"] {
        println!("cargo::rerun-if-changed={input}");
    }
    let libraries = Command::new(env::var("RUSTC")?).args(["--print", "target-libdir", "--target", TARGET]).output()?;
    if !fs::exists(String::from_utf8(libraries.stdout)?.trim())? {
        println!("cargo::error=the {TARGET} target is missing: run `rustup target add {TARGET}`");
        return Ok(());
    }

    // Sharing the outer build's folder would deadlock on its lock. This one is beside OUT_DIR rather
    // than in it, so that it outlives changes to the host's dependencies.
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    list_page(&out_dir)?;
    let build_dir = out_dir.ancestors().nth(3).ok_or("OUT_DIR is not inside a target folder")?.join("guest");
    let status = Command::new(env::var("CARGO")?)
        .args(["build", "--locked", "--package", "pbot-guest", "--profile", "component", "--target", TARGET])
        .env("CARGO_TARGET_DIR", &build_dir)
        .env("CARGO_BUILD_BUILD_DIR", &build_dir)
        .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+simd128")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()?;
    if !status.success() {
        return Err("the guest did not build".into());
    }

    let component = build_dir.join(TARGET).join("component/pbot_guest.wasm");
    let mut hasher = DefaultHasher::new();
    hasher.write(&fs::read(&component)?);
    println!("cargo::rustc-env=PBOT_COMPONENT={}", component.display());
    println!("cargo::rustc-env=PBOT_COMPONENT_ID={:016x}", hasher.finish());
    Ok(())
}
