//! What is known of each provider: its wire format, endpoint, key and limits.

use crate::settings::Environment;
use reqwest::Url;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;

/// The built-in provider whose model id is the path of a script.
pub(crate) const SCRIPT: &str = "script";

const OLLAMA_PORT: u16 = 11434;

/// Every provider by name, with its key. It serializes the keys, so pass it only over a private channel.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct ProviderTable(pub(crate) BTreeMap<String, Provider>);

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Api {
    OpenaiChat,
    OpenaiResponses,
    Deepseek,
    Anthropic,
    Gemini,
    Ollama,
    Script,
}

#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub(crate) struct Key(pub String);

impl std::fmt::Debug for Key {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Key(..)")
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Provider {
    pub api: Api,
    pub base_url: String,
    /// Where the key comes from, if the provider takes one.
    pub key_variable: Option<String>,
    pub key_required: bool,
    pub key: Option<Key>,
    pub context_window: u32,
    pub max_output_tokens: Option<u32>,
    pub idle_timeout_seconds: u32,
    pub listed: Vec<String>,
    pub file: Option<PathBuf>,
}

/// A provider that needs no settings.
pub(crate) struct BuiltIn {
    pub name: &'static str,
    pub api: Api,
    pub default_model: Option<&'static str>,
    key_variable: Option<&'static str>,
    url_variable: Option<&'static str>,
    /// The window of the maker's own current models.
    context_window: Option<u32>,
}

/// In the order in which their keys are looked for.
pub(crate) const BUILT_IN: [BuiltIn; 6] = [
    BuiltIn {
        name: "deepseek",
        api: Api::Deepseek,
        default_model: Some("deepseek-flash"),
        key_variable: Some("DEEPSEEK_API_KEY"),
        url_variable: Some("DEEPSEEK_BASE_URL"),
        context_window: Some(1_000_000),
    },
    BuiltIn {
        name: "openai",
        api: Api::OpenaiResponses,
        default_model: Some("gpt-6.2-sol"),
        key_variable: Some("OPENAI_API_KEY"),
        url_variable: Some("OPENAI_BASE_URL"),
        context_window: Some(272_000),
    },
    BuiltIn {
        name: "anthropic",
        api: Api::Anthropic,
        default_model: Some("claude-sonnet-5-5"),
        key_variable: Some("ANTHROPIC_API_KEY"),
        url_variable: Some("ANTHROPIC_BASE_URL"),
        context_window: Some(200_000),
    },
    BuiltIn {
        name: "gemini",
        api: Api::Gemini,
        default_model: Some("gemini-3.8-flash"),
        key_variable: Some("GEMINI_API_KEY"),
        url_variable: None,
        context_window: Some(1_000_000),
    },
    BuiltIn {
        name: "ollama",
        api: Api::Ollama,
        default_model: None,
        key_variable: None,
        url_variable: Some("OLLAMA_HOST"),
        context_window: None,
    },
    BuiltIn {
        name: SCRIPT,
        api: Api::Script,
        default_model: None,
        key_variable: None,
        url_variable: None,
        context_window: None,
    },
];

impl Api {
    /// The reasoning efforts that the API can express. A given model may take fewer.
    pub fn efforts(self) -> &'static [&'static str] {
        match self {
            Self::OpenaiChat | Self::OpenaiResponses | Self::Script => {
                &["none", "minimal", "low", "medium", "high", "xhigh", "max"]
            }
            Self::Deepseek => &["none", "low", "high", "max"],
            Self::Anthropic => &["none", "low", "medium", "high", "xhigh", "max"],
            Self::Gemini => &["minimal", "low", "medium", "high"],
            Self::Ollama => &["none", "low", "medium", "high", "max"],
        }
    }

    fn default_base_url(self) -> &'static str {
        match self {
            Self::OpenaiChat | Self::OpenaiResponses => "https://api.openai.com/v1",
            Self::Deepseek => "https://api.deepseek.com/v1",
            Self::Anthropic => "https://api.anthropic.com",
            Self::Gemini => "https://generativelanguage.googleapis.com",
            Self::Ollama => "http://127.0.0.1:11434",
            Self::Script => "",
        }
    }
}

impl Provider {
    /// The lower of a request's cap and the settings'.
    pub fn output_cap(&self, wanted: Option<u32>) -> Option<u32> {
        wanted.into_iter().chain(self.max_output_tokens).min()
    }

    /// A provider at the API's usual address, with no key.
    pub fn new(api: Api) -> Self {
        Self {
            api,
            base_url: api.default_base_url().to_owned(),
            key_variable: None,
            key_required: false,
            key: None,
            // Ollama sets aside memory for the whole window.
            context_window: if api == Api::Ollama { 32_768 } else { 128_000 },
            max_output_tokens: None,
            idle_timeout_seconds: 600,
            listed: Vec::new(),
            file: None,
        }
    }

    pub fn read_key(&mut self, variable: &str, environment: Environment) {
        self.key_variable = Some(variable.to_owned());
        self.key_required = true;
        self.key = environment(variable).map(Key);
    }
}

impl BuiltIn {
    pub fn provider(&self, environment: Environment) -> Provider {
        let mut provider = Provider::new(self.api);
        if let Some(variable) = self.key_variable {
            provider.read_key(variable, environment);
        }
        let host = |url: &str| Some(Url::parse(url).ok()?.host_str()?.to_owned());
        let url = self.url_variable.and_then(environment).unwrap_or_else(|| provider.base_url.clone());
        // A subdomain is one of the maker's regions.
        let is_own = host(&url)
            .zip(host(&provider.base_url))
            .is_some_and(|(host, own)| host == own || host.ends_with(&format!(".{own}")));
        if is_own {
            provider.context_window = self.context_window.unwrap_or(provider.context_window);
        } else {
            // Another's server: it may need no key, and is likelier to have Chat Completions than Responses.
            provider.key_required = false;
            if self.api == Api::OpenaiResponses {
                provider.api = Api::OpenaiChat;
            }
        }
        provider.base_url = if self.api == Api::Ollama { ollama_url(url) } else { url };
        provider
    }
}

/// `OLLAMA_HOST` may leave out the scheme, and then the host or the port too.
fn ollama_url(host: String) -> String {
    if host.contains("://") {
        return host;
    }
    let host = if host.starts_with(':') && !host.starts_with("::") { format!("127.0.0.1{host}") } else { host };
    let has_port = host.rsplit_once(':').is_some_and(|(_, port)| !port.contains(']'));
    if has_port { format!("http://{host}") } else { format!("http://{}:{OLLAMA_PORT}", host.trim_end_matches('/')) }
}

/// The error never quotes the text, which may hold a password.
pub(crate) fn parse_base_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("must be an http:// or https:// address, such as http://127.0.0.1:8080/v1")?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("must hold no user name or password; name the key's variable in api_key_env");
    }
    Ok(url)
}
