//! The `[runners]` tables of the settings.

use crate::settings::{positive, within};
use crate::wit::types::Route;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use std::path::{Path, PathBuf};

/// The agent loops, other than the engine's own, that the user allows.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields, expecting = "a table such as [runners.pi]")]
pub struct RunnerSettings {
    /// An empty table is enough to allow it.
    pub pi: Option<PiSettings>,
}

/// The `[runners.pi]` table.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct PiSettings {
    /// The program. By default, `pi` on `PATH`.
    pub path: Option<PathBuf>,
    /// For specialists that name no folder. Absolute, or relative to the workspace.
    pub cwd: Option<String>,
    /// For specialists that name no model, as pi names it.
    #[serde(deserialize_with = "route")]
    pub model: Option<Route>,
    /// Log every line to and from each child.
    pub debug: bool,
    /// Further environment variables for pi to inherit.
    pub pass_env: Vec<String>,
    /// How long a child with no work is kept.
    #[serde(deserialize_with = "seconds")]
    pub idle_seconds: Option<u32>,
    /// How long a child with work may be silent.
    #[serde(deserialize_with = "positive")]
    pub timeout_seconds: Option<u32>,
}

impl RunnerSettings {
    /// A bare name stays one, to be looked for on `PATH`.
    pub(crate) fn resolve_against(&mut self, folder: &Path) {
        if let Some(PiSettings { path: Some(path), .. }) = &mut self.pi
            && path.components().count() > 1
        {
            let at_home = path.strip_prefix("~").ok().zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
            *path = at_home.unwrap_or_else(|| folder.join(&path));
        }
    }
}

fn seconds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u32>, D::Error> {
    within(deserializer, 0..=u32::MAX).map(Some)
}

fn route<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Route>, D::Error> {
    match String::deserialize(deserializer)?.trim().split_once('/') {
        Some((provider, model)) if !provider.is_empty() && !model.is_empty() => {
            Ok(Some(Route { provider: provider.into(), model: model.into() }))
        }
        _ => Err(D::Error::custom("must be PROVIDER/MODEL, as `pi --list-models` shows them")),
    }
}
