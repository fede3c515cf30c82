use pbot::files::{Guard, GuardedFilesystem};
use pbot::wit::types::Caller;
use pbot::{Component, Host, Secrets, Setup, SqliteStorage, Wasm, models::Providers, settings};
use serde_json::json;
use std::sync::Arc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let (root, secrets, settings) = (std::env::current_dir()?, Secrets::default(), settings::Settings::load()?);
    let route = settings.default_route(None)?;
    let models = Arc::new(Providers::new(secrets.clone()));
    models.configure(settings.provider_table(route.as_ref()));
    let files = GuardedFilesystem::new(Arc::new(Guard::new(&root, vec![settings::config_dir()?])), secrets);
    let component = Component::load(&Wasm::embedded(), &[settings::cache_dir()?])?;
    let host = Host::start(&component, Setup::new(&root, SqliteStorage::in_memory()?, models, files)).await?;

    let me = Caller::human("main", route);
    host.call(&me, "agent", json!({"action": "start", "name": "Poet", "message": "Write a haiku."})).await?;
    host.call(&me, "agent", json!({"action": "wait", "agentId": "Poet"})).await?;
    println!("{}", host.call(&me, "agent", json!({"action": "read", "agentId": "Poet"})).await?.json);
    Ok(())
}
