//! Where a command runs: its workspace, the user's settings and the component to use.

use crate::failure::{Coded, Failure, Result};
use anyhow::Context as _;
use pbot::settings::{self, Settings};
use pbot::wit::types::Route;
use pbot::{Component, Wasm};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub struct Context {
    /// Resolved.
    pub root: PathBuf,
    pub settings: Settings,
    pub settings_file: PathBuf,
    /// From `--component`.
    pub component_file: Option<PathBuf>,
    pub wasm: Wasm,
    /// Read at the start, since Linux loses the path of a program that has been replaced.
    pub program: PathBuf,
    component: OnceLock<Component>,
}

impl Context {
    pub fn new(directory: Option<&Path>, component_file: Option<&Path>) -> Result<Self> {
        Ok(Self {
            settings: Settings::load().coded("INVALID_SETTINGS")?,
            settings_file: Settings::path()
                .and_then(|path| Ok(std::path::absolute(path)?))
                .coded("INVALID_SETTINGS")?,
            wasm: component_file.map_or_else(|| Ok(Wasm::embedded()), Wasm::read).coded("INVALID_COMPONENT")?,
            component_file: component_file.map(Path::to_owned),
            program: std::env::current_exe().coded("HOST_ERROR")?,
            component: OnceLock::new(),
            root: workspace_root(directory)?,
        })
    }

    /// Enough for the embedded component's catalog, so that help needs no valid settings.
    pub fn bare() -> Self {
        let (root, settings, settings_file, component) = Default::default();
        let program = std::env::current_exe().unwrap_or_default();
        Self { root, settings, settings_file, component_file: None, wasm: Wasm::embedded(), program, component }
    }

    /// The session's model: `--model`, or else what the settings and environment choose.
    pub fn route(&self, flag: Option<&str>) -> Result<Option<Route>> {
        self.settings.default_route(flag).coded("INVALID_INPUT")
    }

    pub fn program_folder(&self) -> Option<PathBuf> {
        self.program.parent().map(Path::to_owned)
    }

    /// Compiled code is looked for beside this program, where `make build` leaves it, and then in the user's cache.
    pub fn component(&self) -> Result<&Component> {
        if let Some(component) = self.component.get() {
            return Ok(component);
        }
        let caches: Vec<_> = self.program_folder().into_iter().chain(settings::cache_dir()).collect();
        let component = Component::load(&self.wasm, &caches).coded("INVALID_COMPONENT")?;
        Ok(self.component.get_or_init(|| component))
    }
}

pub fn workspace_root(directory: Option<&Path>) -> Result<PathBuf> {
    let directory = directory.unwrap_or(Path::new("."));
    let root = directory
        .canonicalize()
        .with_context(|| format!("cannot open the workspace {}", directory.display()))
        .coded("NOT_FOUND")?;
    if !root.is_dir() || root.to_str().is_none() {
        return Err(Failure::new(
            "INVALID_INPUT",
            format!("the workspace {} must be a folder with a UTF-8 path", root.display()),
        ));
    }
    Ok(root)
}
