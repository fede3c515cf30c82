//! Gives the library its component and the binary its page. The packaged crate carries both; a checkout builds them.

use std::error::Error;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const TARGET: &str = "wasm32-wasip2";
const PACKAGED_COMPONENT: &str = "pbot.wasm";

const PAGE_FOLDER: &str = "web/dist";
const PAGE_FILES: [&str; 5] = ["index.html", "app.js", "app.css", "icon.svg", "policy.txt"];
const PAGE_SOURCES: [&str; 6] = ["src", "static", ".npmrc", "package.json", "package-lock.json", "tsconfig.json"];

fn main() -> Result<()> {
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    let component = if fs::exists(PACKAGED_COMPONENT)? {
        watch(PACKAGED_COMPONENT);
        fs::read(PACKAGED_COMPONENT)?
    } else if has_target()? {
        fs::read(build_guest(&out_dir)?)?
    } else {
        println!("cargo::error=the {TARGET} target is missing: run `rustup target add {TARGET}`");
        return Ok(());
    };

    // A copy, since another build in this target folder may replace the guest's own file.
    let embedded = out_dir.join("pbot.wasm");
    fs::write(&embedded, &component)?;
    let mut hasher = DefaultHasher::new();
    hasher.write(&component);
    println!("cargo::rustc-env=PBOT_COMPONENT={}", embedded.display());
    println!("cargo::rustc-env=PBOT_COMPONENT_ID={:016x}", hasher.finish());
    if can_pack_relocations()? {
        // Unpacked, they are 2 MiB that every process reads as it starts.
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    list_page(&out_dir)
}

/// Rust's own linker can, and glibc loads them from 2.36 on.
fn can_pack_relocations() -> Result<bool> {
    if [env::var("HOST")?, env::var("TARGET")?] != ["x86_64-unknown-linux-gnu"; 2] {
        return Ok(false);
    }
    let Ok(output) = Command::new("getconf").arg("GNU_LIBC_VERSION").output() else { return Ok(false) };
    let version = String::from_utf8(output.stdout)?;
    Ok(version.trim().strip_prefix("glibc 2.").and_then(|minor| minor.parse::<u32>().ok()) >= Some(36))
}

fn watch(input: impl AsRef<Path>) {
    println!("cargo::rerun-if-changed={}", input.as_ref().display());
}

fn run(command: &mut Command) -> Result<()> {
    // Cargo reads this script's standard output as instructions.
    let status = command.stdin(Stdio::null()).stdout(std::io::stderr()).status();
    let program = command.get_program().display();
    match status.map_err(|cause| format!("cannot run {program}: {cause}"))? {
        status if status.success() => Ok(()),
        status => Err(format!("{program} ended with {status}").into()),
    }
}

fn has_target() -> Result<bool> {
    let libraries = Command::new(env::var("RUSTC")?).args(["--print", "target-libdir", "--target", TARGET]).output()?;
    Ok(fs::exists(String::from_utf8(libraries.stdout)?.trim())?)
}

fn build_guest(out_dir: &Path) -> Result<PathBuf> {
    ["../guest", "../wit", "../Cargo.toml", "../Cargo.lock"].into_iter().for_each(watch);
    // Sharing the outer build's folder would deadlock on its lock. This one is beside OUT_DIR rather
    // than in it, so that it outlives changes to the host's dependencies.
    let build_dir = out_dir.ancestors().nth(3).ok_or("OUT_DIR is not inside a target folder")?.join("guest");
    run(Command::new(env::var("CARGO")?)
        .args(["build", "--locked", "--package", "pbot-guest", "--profile", "component", "--target", TARGET])
        .env("CARGO_TARGET_DIR", &build_dir)
        .env("CARGO_BUILD_BUILD_DIR", &build_dir)
        .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+simd128")
        .env_remove("RUSTC_WORKSPACE_WRAPPER"))
    .map_err(|cause| format!("the guest did not build: {cause}"))?;
    Ok(build_dir.join(TARGET).join("component/pbot_guest.wasm"))
}

/// Where there is no page and none can be built, the list is empty, and `pbot web` says so.
fn list_page(out_dir: &Path) -> Result<()> {
    watch(PAGE_FOLDER);
    let built = std::path::absolute(PAGE_FOLDER)?;
    let is_built = PAGE_FILES.iter().all(|name| built.join(name).exists());
    let entries = match if is_built { Ok(built) } else { build_page(&out_dir.join("web")) } {
        Ok(folder) => PAGE_FILES.map(|name| format!("({name:?}, include_str!({:?}))", folder.join(name))).join(","),
        Err(cause) => {
            println!("cargo::warning=the page did not build, so this pbot will have no `pbot web`: {cause}");
            String::new()
        }
    };
    Ok(fs::write(out_dir.join("page.rs"), format!("&[{entries}]"))?)
}

/// For `cargo install --git`, which runs no `make`. It works on a copy, since a build must not write to its source.
fn build_page(copy: &Path) -> Result<PathBuf> {
    let sources = PAGE_SOURCES.map(|name| Path::new("web").join(name));
    sources.iter().for_each(watch);
    if copy.exists() {
        fs::remove_dir_all(copy)?;
    }
    fs::create_dir_all(copy.join("dist"))?;
    run(Command::new("cp").arg("-R").args(sources).arg(copy))?;
    run(Command::new("npm").args(["ci", "--include=dev", "--prefer-offline"]).current_dir(copy))?;
    run(Command::new("npm").args(["run", "build"]).current_dir(copy))?;
    fs::remove_dir_all(copy.join("node_modules"))?;
    Ok(copy.join("dist"))
}
