//! The user's settings. They come from the user's config folder and environment, never from a workspace.

use crate::models::{Api, BUILT_IN, Provider, ProviderTable, SCRIPT, parse_base_url};
use crate::tools::{McpServer, RunnerSettings, ShellSettings};
use crate::wit::types::Route;
use anyhow::{Context, Result, anyhow, bail};
use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};
use toml::Spanned;

const FILE_NAME: &str = "config.toml";

/// What to tell a user who has no model. Its first line is enough to switch to a real one.
pub const HOW_TO_CONFIGURE: &str = "\
export DEEPSEEK_API_KEY=...   # or OPENAI_API_KEY, ANTHROPIC_API_KEY, GEMINI_API_KEY
For a local model, pass --model ollama/MODEL, or set OPENAI_BASE_URL and pass --model openai/MODEL.
Other endpoints go in ~/.config/pbot/config.toml; see docs/settings.md.";

/// Looks up an environment variable.
pub(crate) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The contents of `config.toml`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    model: Option<Spanned<String>>,
    providers: BTreeMap<Spanned<String>, ProviderSettings>,
    /// Bounds on the engine's use of models.
    pub limits: Limits,
    /// Bounds on the component itself.
    pub component: ComponentSettings,
    /// What the `bash` tool may do.
    pub shell: ShellSettings,
    /// MCP servers, by name.
    pub mcp: BTreeMap<String, McpServer>,
    /// The other agent loops that specialists may work in.
    pub runners: RunnerSettings,
    /// Where bots meet those of friends.
    pub social: SocialSettings,
    /// Where workspaces and the library are stored, if not on this machine.
    #[serde(deserialize_with = "crate::store::table")]
    pub store: Option<crate::store::StoreSettings>,
    /// The folder of the file, against which its relative paths are resolved.
    #[serde(skip)]
    folder: PathBuf,
}

/// The `[limits]` table. Absent values take the engine's defaults.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Limits {
    /// Model calls in one cycle.
    #[serde(deserialize_with = "positive")]
    pub max_steps: Option<u32>,
    /// Model calls in flight at once, over all agents.
    #[serde(deserialize_with = "positive")]
    pub max_concurrent_calls: Option<u32>,
    /// Model calls for one request and all that it starts.
    #[serde(deserialize_with = "positive")]
    pub max_calls: Option<u32>,
}

/// The `[component]` table. Absent values take the runtime's defaults.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct ComponentSettings {
    /// The most memory that an instance may have.
    #[serde(deserialize_with = "positive")]
    pub memory_mib: Option<u32>,
    /// The longest that one call into the component may compute.
    #[serde(deserialize_with = "positive")]
    pub cpu_seconds: Option<u32>,
}

/// The `[social]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct SocialSettings {
    /// The Bot Social server's address.
    #[serde(deserialize_with = "server_address")]
    pub server: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as [providers.local]")]
struct ProviderSettings {
    api: Option<Api>,
    #[serde(deserialize_with = "base_url")]
    base_url: Option<String>,
    #[serde(deserialize_with = "variable_name")]
    api_key_env: Option<String>,
    #[serde(deserialize_with = "positive")]
    context_window: Option<u32>,
    #[serde(deserialize_with = "positive")]
    max_output_tokens: Option<u32>,
    #[serde(deserialize_with = "positive")]
    idle_timeout_seconds: Option<u32>,
    models: Vec<String>,
    file: Option<PathBuf>,
}

/// `pbot` in the user's config folder.
pub fn config_dir() -> Result<PathBuf> {
    Ok(xdg()?.config_dir().join("pbot"))
}

/// `pbot` in the user's data folder.
pub fn data_dir() -> Result<PathBuf> {
    Ok(xdg()?.data_dir().join("pbot"))
}

/// `pbot` in the user's cache folder.
pub fn cache_dir() -> Result<PathBuf> {
    Ok(xdg()?.cache_dir().join("pbot"))
}

fn xdg() -> Result<Xdg> {
    Xdg::new().context("cannot find your home folder; set HOME")
}

fn chosen_path() -> Option<PathBuf> {
    let path = PathBuf::from(std::env::var_os("PBOT_CONFIG").filter(|path| !path.is_empty())?);
    Some(if path.is_dir() { path.join(FILE_NAME) } else { path })
}

pub(crate) fn process_environment(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

impl Settings {
    /// The settings file, whether or not it exists.
    pub fn path() -> Result<PathBuf> {
        chosen_path().map_or_else(|| Ok(config_dir()?.join(FILE_NAME)), Ok)
    }

    /// Reads the settings file. Only a file that `PBOT_CONFIG` names has to exist.
    pub fn load() -> Result<Self> {
        Self::load_from(&Self::path()?)
    }

    /// As [`load`](Self::load), from that file.
    pub fn load_from(path: &Path) -> Result<Self> {
        match std::fs::read_to_string(path) {
            Ok(text) => Self::parse(&text, path),
            Err(error) if chosen_path().is_some() => {
                bail!("cannot read {}, which PBOT_CONFIG names: {error}", path.display())
            }
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => bail!("cannot read {}: {error}", path.display()),
        }
    }

    /// Reads `text` as the contents of the settings file at `path`.
    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        // The line itself is never quoted, since a key may have been pasted into it.
        let error_at = |span: Range<usize>, message: &str| {
            let before = text.get(..span.start).unwrap_or_default();
            let line = before.matches('\n').count() + 1;
            let key = before.rsplit('\n').next().and_then(|start| start.split_once('='));
            let key = key.map_or(String::new(), |(key, _)| format!("{}: ", key.trim()));
            anyhow!("{}, line {line}: {key}{message}", path.display())
        };
        let mut settings: Self =
            toml::from_str(text).map_err(|error| error_at(error.span().unwrap_or_default(), error.message()))?;
        settings.folder = std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
        settings.runners.resolve_against(&settings.folder);
        for (name, provider) in &settings.providers {
            provider
                .check(name.get_ref())
                .map_err(|problem| error_at(name.span(), &format!("provider `{}` {problem}", name.get_ref())))?;
        }
        if let Some(model) = &settings.model {
            let route = settings.route(model.get_ref(), &settings.folder);
            route.map_err(|error| error_at(model.span(), &error.to_string()))?;
        }
        Ok(settings)
    }

    /// The model to use: `flag`, else the settings' `model`, else that of the first built-in provider with a key.
    pub fn default_route(&self, flag: Option<&str>) -> Result<Option<Route>> {
        self.default_route_in(flag, &process_environment)
    }

    pub(crate) fn default_route_in(&self, flag: Option<&str>, environment: Environment) -> Result<Option<Route>> {
        if let Some(flag) = flag {
            return self.route(flag, Path::new(".")).map(Some).map_err(|error| anyhow!("--model: {error}"));
        }
        Ok(self.configured_route().or_else(|| {
            BUILT_IN.iter().find_map(|built_in| {
                let provider = self.provider(built_in.name, environment).filter(|provider| provider.key.is_some())?;
                let model = provider.listed.first().map(String::as_str).or(built_in.default_model)?;
                Some(Route { provider: built_in.name.to_owned(), model: model.to_owned() })
            })
        }))
    }

    /// Every provider, with its key from this process's environment.
    pub fn provider_table(&self, default: Option<&Route>) -> ProviderTable {
        self.provider_table_in(default, &process_environment)
    }

    pub(crate) fn provider_table_in(&self, default: Option<&Route>, environment: Environment) -> ProviderTable {
        let resolve = |name: &str| Some((name.to_owned(), self.provider(name, environment)?));
        let mut providers: BTreeMap<_, _> = self.provider_names().into_iter().filter_map(resolve).collect();
        for route in self.configured_route().iter().chain(default) {
            if let Some(provider) = providers.get_mut(&route.provider) {
                provider.listed.push(route.model.clone());
            }
        }
        ProviderTable(providers)
    }

    fn configured_route(&self) -> Option<Route> {
        self.route(self.model.as_ref()?.get_ref(), &self.folder).ok()
    }

    fn provider_names(&self) -> Vec<&str> {
        let configured = self.providers.keys().map(|name| name.get_ref().as_str());
        let mut names: Vec<&str> = BUILT_IN.iter().map(|built_in| built_in.name).chain(configured).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// A script's path is made absolute, because the process that reads it may be in another folder.
    fn route(&self, text: &str, folder: &Path) -> Result<Route> {
        let (provider, model) =
            text.trim().split_once('/').filter(|(_, model)| !model.is_empty()).ok_or_else(|| {
                anyhow!("`{text}` names no provider and model; write PROVIDER/MODEL, such as deepseek/deepseek-flash")
            })?;
        let names = self.provider_names();
        if !names.contains(&provider) {
            bail!("unknown provider `{provider}`; the known ones are {}", names.join(", "));
        }
        let is_path = provider == SCRIPT && !self.providers.contains_key(SCRIPT);
        let model = if is_path { std::path::absolute(folder.join(model))?.display().to_string() } else { model.into() };
        Ok(Route { provider: provider.to_owned(), model })
    }

    fn provider(&self, name: &str, environment: Environment) -> Option<Provider> {
        let built_in = BUILT_IN.iter().find(|built_in| built_in.name == name);
        let Some(settings) = self.providers.get(name) else {
            return Some(built_in?.provider(environment));
        };
        // A built-in provider's key goes only to that provider's own endpoint.
        let mut provider = match (settings.api, &settings.base_url) {
            (None, None) => built_in?.provider(environment),
            (api, _) => Provider::new(api.or(built_in.map(|built_in| built_in.api))?),
        };
        if let Some(variable) = &settings.api_key_env {
            provider.read_key(variable, environment);
        }
        provider.base_url = settings.base_url.clone().unwrap_or(provider.base_url);
        provider.context_window = settings.context_window.unwrap_or(provider.context_window);
        provider.idle_timeout_seconds = settings.idle_timeout_seconds.unwrap_or(provider.idle_timeout_seconds);
        provider.max_output_tokens = settings.max_output_tokens;
        provider.listed.clone_from(&settings.models);
        provider.file = settings.file.as_ref().map(|file| self.folder.join(file));
        Some(provider)
    }
}

impl ProviderSettings {
    fn check(&self, name: &str) -> Result<(), &'static str> {
        if name.is_empty() || name.contains('/') {
            return Err("needs a name that is not empty and has no `/`");
        }
        let built_in = BUILT_IN.iter().find(|built_in| built_in.name == name);
        match self.api.or(built_in.map(|built_in| built_in.api)) {
            None => Err("needs `api`: openai-chat, openai-responses, deepseek, anthropic, gemini, ollama or script"),
            Some(Api::Script) if self.file.is_none() => Err("needs `file`, the path of its script"),
            Some(Api::Script) if self.base_url.is_some() || self.api_key_env.is_some() => {
                Err("answers from a file, so it takes no `base_url` or `api_key_env`")
            }
            Some(Api::Script) => Ok(()),
            Some(_) if self.file.is_some() => Err("has a `file`, which only api = \"script\" takes"),
            Some(Api::OpenaiChat) if self.base_url.is_none() => {
                Err("needs `base_url`, such as \"http://127.0.0.1:8080/v1\"")
            }
            Some(_) => Ok(()),
        }
    }
}

pub(crate) fn positive<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u32>, D::Error> {
    within(deserializer, 1..=u32::MAX).map(Some)
}

pub(crate) fn within<'de, D: Deserializer<'de>>(deserializer: D, range: RangeInclusive<u32>) -> Result<u32, D::Error> {
    let number = u32::deserialize(deserializer).ok().filter(|number| range.contains(number));
    number.ok_or_else(|| D::Error::custom(format!("must be a whole number from {} to {}", range.start(), range.end())))
}

fn base_url<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let text = String::deserialize(deserializer)?;
    parse_base_url(&text).map(|_| Some(text)).map_err(D::Error::custom)
}

fn server_address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    crate::social::parse_address(&String::deserialize(deserializer)?).map(Some).map_err(D::Error::custom)
}

pub(crate) fn variable_name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let name = String::deserialize(deserializer)?;
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Err(D::Error::custom("must be the name of an environment variable, such as MY_KEY, not its value"));
    }
    Ok(Some(name))
}
