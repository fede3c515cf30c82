//! The `[store]` table of the settings.

use crate::settings::{process_environment, variable_name, within};
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

const EXAMPLE: &str = "postgres://USER@HOST/DATABASE";
const LEASE_SECONDS: std::ops::RangeInclusive<u32> = 3..=3600;

/// The PostgreSQL that holds every workspace and the library.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(not(feature = "postgres"), expect(dead_code, reason = "the same file must parse in every build"))]
pub struct StoreSettings {
    #[serde(deserialize_with = "url")]
    pub(super) url: String,
    #[serde(default, deserialize_with = "variable_name")]
    pub(super) password_env: Option<String>,
    #[serde(default, deserialize_with = "ca_file")]
    pub(super) ca_file: Option<PathBuf>,
    #[serde(default = "usual_lease", deserialize_with = "lease")]
    pub(super) lease_seconds: u32,
    /// Names by folder, for the workspaces that several machines share.
    #[serde(default, deserialize_with = "names")]
    workspaces: BTreeMap<PathBuf, String>,
}

impl fmt::Debug for StoreSettings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("StoreSettings(..)")
    }
}

impl StoreSettings {
    /// By default no two machines share a workspace, even if both keep one at `/app`.
    pub(super) fn name_of(&self, root: &Path) -> String {
        let given = self.workspaces.iter().find(|(folder, _)| crate::files::real(folder) == root);
        given.map_or_else(|| format!("{}:{}", host_name(), root.display()), |(_, name)| name.clone())
    }

    pub(super) fn secrets(&self) -> Vec<String> {
        let mut secrets = super::postgres::passwords(&self.url);
        secrets.extend(self.password_env.as_deref().and_then(process_environment));
        secrets
    }
}

pub(super) fn host_name() -> String {
    let mut name = [0u8; 256];
    // SAFETY: it writes at most the length given, which leaves the last zero in place.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    String::from_utf8_lossy(&name).trim_end_matches('\0').into()
}

/// serde's own complaint about `store = "postgres://…"` would quote the password.
pub fn table<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<StoreSettings>, D::Error> {
    struct Table;
    impl<'de> Visitor<'de> for Table {
        type Value = StoreSettings;

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str("a table")
        }

        fn visit_str<E: Error>(self, _: &str) -> Result<StoreSettings, E> {
            Err(E::custom(format!("must be a table: [store], and under it url = \"{EXAMPLE}\"")))
        }

        fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<StoreSettings, A::Error> {
            StoreSettings::deserialize(MapAccessDeserializer::new(map))
        }
    }
    deserializer.deserialize_map(Table).map(Some)
}

fn checked<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
    is_valid: impl FnOnce(&T) -> bool,
    expected: &str,
) -> Result<T, D::Error> {
    T::deserialize(deserializer).ok().filter(is_valid).ok_or_else(|| D::Error::custom(format!("must be {expected}")))
}

fn url<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let is_valid = |url: &String| ["postgres://", "postgresql://"].iter().any(|scheme| url.trim().starts_with(scheme));
    checked(deserializer, is_valid, &format!("a URL such as {EXAMPLE}")).map(|url| url.trim().into())
}

fn ca_file<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<PathBuf>, D::Error> {
    checked(deserializer, |file: &PathBuf| file.is_absolute(), "an absolute path").map(Some)
}

fn usual_lease() -> u32 {
    15
}

fn lease<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    within(deserializer, LEASE_SECONDS)
}

fn names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<PathBuf, String>, D::Error> {
    let is_valid = |names: &BTreeMap<PathBuf, String>| {
        let is_name = |name: &str| !name.trim().is_empty() && !name.contains(char::is_control);
        names.iter().all(|(folder, name)| folder.is_absolute() && is_name(name))
    };
    checked(deserializer, is_valid, "a table of names by absolute path, such as \"/srv/shop\" = \"shop\"")
}
