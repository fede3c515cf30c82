use super::*;
use crate::models::{Api, ProviderTable};

fn table(text: &str, variables: &[(&str, &str)]) -> ProviderTable {
    settings(text).unwrap().provider_table_in(None, &environment(variables))
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let text = "model = 'local/a/b'\n\n[limits]\nmax_calls = 5\n[component]\nmemory_mib = 64\n\
                [providers.local]\napi = 'openai-chat'\nbase_url = 'http://127.0.0.1:1/v1'\nmodels = ['c']\n";
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let read = settings(&windows).unwrap();
    assert_eq!((read.limits.max_calls, read.limits.max_steps, read.component.memory_mib), (Some(5), None, Some(64)));
    assert_eq!(read.default_route(None).unwrap(), Some(route("local", "a/b")));
    let providers = providers(&windows, &[]);
    let info = |model| providers.describe(&route("local", model), None).unwrap();
    assert_eq!(info("a/b"), ModelInfo { context_window: 128_000, listed: true, scripted: false });
    assert_eq!((info("c").listed, info("d").listed), (true, false));
}

#[test]
fn a_mistake_is_named_with_its_line_and_what_is_valid_and_no_key_is_quoted() {
    for (text, expected) in [
        ("\nmodle = 'x'", "line 2: unknown field `modle`, expected one of `model`"),
        ("model = 'flash'", "line 1: model: `flash` names no provider and model; write PROVIDER/MODEL"),
        ("model = 'x/m'", "unknown provider `x`; the known ones are anthropic, deepseek"),
        ("[limits]\nmax_steps = 0", "line 2: max_steps: must be a whole number from 1"),
        ("[component]\ncpu_seconds = '5'", "line 2: cpu_seconds: must be a whole number from 1"),
        ("[providers.x]\napi = 'OpenAI'", "line 2: api: unknown variant `OpenAI`, expected one of `openai-chat`"),
        ("\n[providers.x]\nmodels = []", "line 2: provider `x` needs `api`"),
        ("[providers.x]\napi = 'openai-chat'", "needs `base_url`"),
        ("[providers.x]\napi = 'script'", "needs `file`"),
        ("[providers.x]\nbase_url = 'localhost:80'", "line 2: base_url: must be an http://"),
        ("[providers.x]\nbase_url = 'http://me:sk-hush@host'", "must hold no user name or password"),
        ("[providers.x]\napi_key = 'sk-hush'", "`api_key_env`"),
        ("[providers.x]\napi_key_env = 'sk-hush'", "must be the name of an environment variable"),
        ("[providers.x]\napi_key_env = sk-hush", "line 2"),
    ] {
        let message = settings(text).unwrap_err().to_string();
        assert!(message.starts_with("/settings/config.toml, line ") && message.contains(expected), "{message}");
        assert!(!message.contains("hush"), "{message}");
    }
}

#[test]
fn the_default_model_is_the_flag_then_the_file_then_the_first_key() {
    let keys = [("GEMINI_API_KEY", KEY), ("ANTHROPIC_API_KEY", KEY)];
    let default = |text, flag, keys| settings(text).unwrap().default_route_in(flag, &environment(keys)).unwrap();
    assert_eq!(default("model = 'ollama/a'", Some("openai/b/c"), &keys[..]), Some(route("openai", "b/c")));
    assert_eq!(default("model = 'ollama/a'", None, &keys), Some(route("ollama", "a")));
    assert_eq!(default("", None, &keys), Some(route("anthropic", "claude-sonnet-5-5")));
    assert_eq!(default("", None, &[]), None);
}

#[test]
fn script_paths_are_made_absolute() {
    let read = settings("model = 'script/a.json'\n[providers.x]\napi = 'script'\nfile = 'b.json'").unwrap();
    assert_eq!(read.default_route(None).unwrap(), Some(route("script", "/settings/a.json")));
    let here = std::env::current_dir().unwrap().join("c.json");
    assert_eq!(read.default_route(Some("script/c.json")).unwrap(), Some(route("script", here.to_str().unwrap())));
    assert_eq!(read.provider_table_in(None, &|_| None).0["x"].file, Some("/settings/b.json".into()));
}

#[test]
fn a_usual_key_never_follows_an_endpoint_from_the_settings() {
    let has_key = |text| table(text, &[("OPENAI_API_KEY", KEY)]).0["openai"].key.is_some();
    assert!(has_key("[providers.openai]\ncontext_window = 5"));
    assert!(!has_key("[providers.openai]\nbase_url = 'http://127.0.0.1:1'"));
    assert!(!has_key("[providers.openai]\napi = 'deepseek'"));
}

#[test]
fn the_usual_address_variables_are_honoured() {
    let openai = |url| table("", &[("OPENAI_BASE_URL", url)]).0.remove("openai").unwrap();
    let (local, own) = (openai("http://127.0.0.1:1/v1"), openai("https://api.openai.com/v1/"));
    assert_eq!((local.api, local.key_required, local.context_window), (Api::OpenaiChat, false, 128_000));
    assert_eq!((own.api, own.key_required), (Api::OpenaiResponses, true));
    assert_eq!(openai("https://eu.api.openai.com/v1").api, Api::OpenaiResponses);
    for (host, url) in [
        (":9", "http://127.0.0.1:9"),
        ("box", "http://box:11434"),
        ("[::1]", "http://[::1]:11434"),
        ("box:9", "http://box:9"),
    ] {
        assert_eq!(table("", &[("OLLAMA_HOST", host)]).0["ollama"].base_url, url);
    }
}

#[tokio::test]
async fn an_address_variable_alone_reaches_another_server_with_the_key_if_there_is_one() {
    for (name, api, address, key, path, window) in [
        ("openai", "openai-chat", "OPENAI_BASE_URL", "OPENAI_API_KEY", "/chat/completions", 128_000),
        ("deepseek", "deepseek", "DEEPSEEK_BASE_URL", "DEEPSEEK_API_KEY", "/chat/completions", 128_000),
        ("anthropic", "anthropic", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "/v1/messages", 128_000),
        ("ollama", "ollama", "OLLAMA_HOST", "", "/api/chat", 32_768),
    ] {
        let server = Server::start([answer(api, "hi")]).await;
        let variables = [(address, server.url.as_str()), (key, KEY)];
        for keys in 0..=usize::from(!key.is_empty()) {
            let (providers, route) = (providers("", &variables[..=keys]), route(name, "m"));
            assert_eq!(providers.describe(&route, None).unwrap().context_window, window);
            let reply = providers.complete(Request { route, ..hello("m") }, Deltas::default()).await;
            assert_eq!(reply, Ok(finished([text("hi")])), "{name}");
            assert_eq!((server.last().path.as_str(), server.last().credentials.len()), (path, keys));
        }
    }
}

#[test]
fn each_key_alone_chooses_its_makers_current_model() {
    for (key, provider, model) in [
        ("DEEPSEEK_API_KEY", "deepseek", "deepseek-flash"),
        ("OPENAI_API_KEY", "openai", "gpt-6.2-sol"),
        ("ANTHROPIC_API_KEY", "anthropic", "claude-sonnet-5-5"),
        ("GEMINI_API_KEY", "gemini", "gemini-3.8-flash"),
    ] {
        let chosen = settings("").unwrap().default_route_in(None, &environment(&[(key, KEY)])).unwrap();
        assert_eq!(chosen, Some(route(provider, model)));
    }
}

#[tokio::test]
async fn a_base_url_keeps_its_path_version_and_query() {
    let server = Server::start([answer("anthropic", "hi")]).await;
    for (suffix, path) in [("/a", "/a/v1/messages"), ("/v1/", "/v1/messages"), ("/v1?v=2", "/v1/messages?v=2")] {
        let providers = providers("", &[("ANTHROPIC_BASE_URL", &format!("{}{suffix}", server.url))]);
        providers.complete(Request { route: route("anthropic", "m"), ..hello("m") }, Deltas::default()).await.unwrap();
        assert_eq!(server.last().path, path);
    }
}

#[test]
fn describe_names_what_is_missing_or_valid() {
    let variables = [("GEMINI_API_KEY", KEY), ("ANTHROPIC_API_KEY", "a\nb"), ("OPENAI_BASE_URL", "nowhere")];
    let providers = providers("", &variables);
    for (provider, thinking, kind, expected) in [
        ("x", None, FailureKind::UnknownProvider, "anthropic, deepseek, gemini, ollama, openai, script"),
        ("deepseek", None, FailureKind::Unauthorized, "set DEEPSEEK_API_KEY"),
        ("anthropic", None, FailureKind::Unauthorized, "ANTHROPIC_API_KEY holds a line break"),
        ("gemini", Some("ultra"), FailureKind::Rejected, "minimal, low, medium, high"),
        ("openai", None, FailureKind::Rejected, "must be an http://"),
    ] {
        let failure = providers.describe(&route(provider, "m"), thinking).unwrap_err();
        assert_eq!(failure.kind, kind);
        assert!(failure.message.contains(expected), "{}", failure.message);
    }
}

#[test]
fn a_table_carries_its_keys_between_processes_but_never_prints_them() {
    let sent = table("", &[("DEEPSEEK_API_KEY", KEY)]);
    assert!(!format!("{sent:?}").contains(KEY));
    let secrets = Secrets::default();
    Providers::new(secrets.clone()).configure(serde_json::from_value(json!(sent)).unwrap());
    assert_eq!(secrets.mask(KEY), "*".repeat(KEY.len()));
}

#[test]
fn a_known_key_is_kept_only_for_the_same_endpoint() {
    let at =
        |port| format!("[providers.p]\napi = 'deepseek'\nbase_url = 'http://127.0.0.1:{port}'\napi_key_env = 'KEY'");
    let providers = providers(&at(1), &[("KEY", KEY)]);
    configure(&providers, "", &[]);
    configure(&providers, &at(1), &[]);
    assert!(providers.describe(&route("p", "m"), None).is_ok());
    configure(&providers, &at(2), &[]);
    assert_eq!(providers.describe(&route("p", "m"), None).unwrap_err().kind, FailureKind::Unauthorized);
}
