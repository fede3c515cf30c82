//! Loading a component, through a cache of its compiled code.

use super::imports::Lent;
use super::watchdog::Watchdog;
use crate::private;
use crate::wit::ExportsPre;
use anyhow::{Context, Result, bail};
use sha2::{Digest, Sha256};
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use wasmtime::component::{HasSelf, Linker};
use wasmtime::{Config, Engine};

const DRIVER: &str = "pbot:engine/driver@";
const INTERFACE_VERSION: &str = "0.1.0";
const EXTENSION: &str = "cwasm";
const CATALOG_EXTENSION: &str = "json";
/// Enough for a few releases or compositions in use side by side.
const KEPT_PER_FOLDER: usize = 4;

/// A component's WebAssembly, not yet compiled.
pub struct Wasm {
    bytes: std::borrow::Cow<'static, [u8]>,
    id: String,
}

impl Wasm {
    /// The build of `pbot.wasm` that came with this library.
    pub fn embedded() -> Self {
        Self { bytes: include_bytes!(env!("PBOT_COMPONENT")).into(), id: env!("PBOT_COMPONENT_ID").into() }
    }

    /// Another build, or a composition that exports the same interfaces.
    pub fn read(file: &Path) -> Result<Self> {
        let bytes = fs::read(file).with_context(|| format!("cannot read the component {}", file.display()))?;
        let id = hex::encode(&Sha256::digest(&bytes)[..16]);
        Ok(Self { bytes: bytes.into(), id })
    }

    /// Tells one build from another.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The component file's contents.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

/// A compiled and linked component. Clones share the code.
#[derive(Clone)]
pub struct Component {
    pub(super) linked: ExportsPre<Lent>,
    pub(super) watchdog: Arc<Watchdog>,
    /// Beside the compiled code, since making the catalog takes longer than most commands.
    catalog_file: Option<PathBuf>,
}

impl Component {
    /// Takes the compiled code from the first of `caches` that has it. Otherwise compiles it, which
    /// takes seconds, and saves it in the last.
    ///
    /// Cached code is run unchecked, so name only folders that are as trusted as this program.
    pub fn load(wasm: &Wasm, caches: &[PathBuf]) -> Result<Self> {
        let engine = Engine::new(Config::new().epoch_interruption(true).wasm_backtrace_max_frames(None))?;
        let mut settings = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut settings);
        let name = format!("pbot-{}-{:016x}.{EXTENSION}", wasm.id, settings.finish());
        // SAFETY: only `save` writes these files, whole and once, into folders that the caller trusts.
        let cached = || {
            let load = |file| unsafe { wasmtime::component::Component::deserialize_file(&engine, file) }.ok();
            caches.iter().find_map(|folder| Some((load(folder.join(&name))?, folder)))
        };
        // Of the programs that start at once, one compiles and the rest take its work.
        let mut _turn = None;
        let cached = cached().or_else(|| {
            _turn = caches.last().and_then(|folder| lock(folder).ok());
            cached()
        });
        let linked = |component, catalog_file| {
            anyhow::Ok(Self {
                linked: link(&engine, component)?,
                watchdog: Arc::new(Watchdog::new(engine.clone())),
                catalog_file,
            })
        };
        if let Some((component, folder)) = &cached {
            return linked(component, Some(folder.join(&name).with_extension(CATALOG_EXTENSION)));
        }
        let compiled = wasmtime::component::Component::from_binary(&engine, &wasm.bytes);
        let compiled =
            compiled.map_err(anyhow::Error::from).context("the file is not a valid WebAssembly component")?;
        let component = linked(&compiled, None)?;
        if let Some(Err(cause)) = caches.last().map(|folder| save(&compiled, &component.catalog()?, folder, &name)) {
            tracing::warn!("cannot cache the compiled component, so every start will be slow: {cause:#}");
        }
        Ok(component)
    }

    /// The command catalog as JSON, which needs no workspace.
    pub fn catalog(&self) -> Result<String> {
        if let Some(Ok(saved)) = self.catalog_file.as_ref().map(fs::read_to_string) {
            return Ok(saved);
        }
        let mut instance = super::instance::Instance::new(self, Lent::nothing(), super::Caps::default())?;
        instance.run(|store, exports| exports.pbot_engine_command().call_catalog(store))
    }
}

fn link(engine: &Engine, component: &wasmtime::component::Component) -> Result<ExportsPre<Lent>> {
    let component_type = component.component_type();
    match component_type.exports(engine).find_map(|(name, _)| name.strip_prefix(DRIVER)) {
        Some(INTERFACE_VERSION) => {}
        Some(version) => {
            bail!("the component has interface version {version}, and this host needs {INTERFACE_VERSION}")
        }
        None => bail!("the component does not export {DRIVER}{INTERFACE_VERSION}"),
    }
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_sync(&mut linker)?;
    crate::wit::Exports::add_to_linker::<_, HasSelf<_>>(&mut linker, |lent| lent)?;
    Ok(ExportsPre::new(linker.instantiate_pre(component)?)?)
}

/// Makes the folder and waits for it. The lock only saves work, so a caller may go on without it.
fn lock(folder: &Path) -> std::io::Result<fs::File> {
    private::make_folder(folder)?;
    let folder = fs::File::open(folder)?;
    folder.lock().map(|()| folder)
}

fn save(component: &wasmtime::component::Component, catalog: &str, folder: &Path, name: &str) -> Result<()> {
    private::replace(&folder.join(name).with_extension(CATALOG_EXTENSION), catalog)?;
    private::replace(&folder.join(name), component.serialize()?)?;

    let is_ours = |entry: &fs::DirEntry| {
        entry.file_name().to_str().is_some_and(|name| name.starts_with("pbot-") && name.ends_with(EXTENSION))
    };
    let mut saved: Vec<_> = fs::read_dir(folder)?.flatten().filter(is_ours).collect();
    saved.sort_by_cached_key(|entry| entry.metadata().and_then(|metadata| metadata.modified()).ok());
    for old in saved.iter().rev().skip(KEPT_PER_FOLDER) {
        fs::remove_file(old.path())?;
        drop(fs::remove_file(old.path().with_extension(CATALOG_EXTENSION)));
    }
    Ok(())
}
