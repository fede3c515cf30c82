//! A PostgreSQL server as the settings name it, and the workspaces in it.

use super::lease::Lease;
use super::link::{Dial, Link};
use super::{PostgresStorage, Workspace};
use crate::Secrets;
use crate::settings::process_environment;
use crate::store::{Health, StoreSettings};
use anyhow::{Context, Result, anyhow, ensure};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

/// Of the tables. The rows in them have a version of their own, which the guest keeps.
const SCHEMA_VERSION: i32 = 1;
/// Every command waits behind a request that keeps trying.
const MAX_PATIENCE: Duration = Duration::from_secs(10);

/// The way to a server. Nothing is connected until a workspace is opened.
pub struct Server {
    dial: Arc<Dial>,
    lease: Duration,
}

/// Every certificate is verified, so libpq's stricter modes are the same as `require`.
fn parse(url: &str) -> Result<Config> {
    let url = url.replace("sslmode=verify-full", "sslmode=require").replace("sslmode=verify-ca", "sslmode=require");
    // The parser's own words may quote a piece of the password.
    let advice = "percent-encode any special character in its password, and check its parameters";
    url.parse().map_err(|_| anyhow!("the url under [store] cannot be read: {advice}"))
}

/// A URL's password, both as it is written and as it is meant.
pub fn passwords(url: &str) -> Vec<String> {
    let meant = parse(url).ok().and_then(|config| Some(String::from_utf8_lossy(config.get_password()?).into()));
    let written = reqwest::Url::parse(url).ok().and_then(|url| url.password().map(String::from));
    meant.into_iter().chain(written).collect()
}

fn is_local(config: &Config) -> bool {
    let is_here = |host: &Host| match host {
        Host::Tcp(name) => name == "localhost" || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback()),
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_here) && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

fn tls(mode: SslMode, ca_file: Option<&Path>) -> Result<MakeRustlsConnect> {
    #[allow(deprecated, reason = "the same provider as the models use")]
    let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .with_safe_default_protocol_versions()?;
    let mut roots = RootCertStore::empty();
    if let Some(file) = ca_file {
        let read = CertificateDer::pem_file_iter(file).with_context(|| format!("cannot read {}", file.display()))?;
        roots.add_parsable_certificates(read.flatten());
        ensure!(!roots.is_empty(), "{} holds no certificate in PEM form", file.display());
    }
    let trusting = match ca_file {
        None if mode != SslMode::Disable => builder.with_platform_verifier()?,
        _ => builder.with_root_certificates(roots),
    };
    Ok(MakeRustlsConnect::new(trusting.with_no_client_auth()))
}

impl Server {
    /// Reads the password from this process's environment, if the settings name a variable.
    pub fn new(settings: &StoreSettings) -> Result<Self> {
        let mut config = parse(&settings.url)?;
        if let Some(variable) = &settings.password_env {
            let password = process_environment(variable);
            config.password(password.with_context(|| format!("the store needs a password: set {variable}"))?);
        }
        // `prefer`, the default, would let anyone on the path turn encryption off.
        if config.get_ssl_mode() == SslMode::Prefer {
            let is_plain = is_local(&config) && settings.ca_file.is_none();
            config.ssl_mode(if is_plain { SslMode::Disable } else { SslMode::Require });
        }
        if config.get_application_name().is_none() {
            config.application_name("pbot");
        }
        let secrets = Secrets::default();
        settings.secrets().iter().for_each(|secret| secrets.add(secret));
        let (tls, lease) = (tls(config.get_ssl_mode(), settings.ca_file.as_deref())?, settings.lease_seconds);
        let lease = Duration::from_secs(lease.into());
        Ok(Self { dial: Arc::new(Dial { config, tls, secrets, patience: lease.min(MAX_PATIENCE) }), lease })
    }

    /// Takes the workspace `name`, waiting out the lease of a holder that has gone silent.
    ///
    /// A holder with the same `seat` is replaced at once, so the caller must know it to be dead. A workspace that
    /// `must_exist` is not made. A live holder gives the error [`OwnedElsewhere`](crate::store::OwnedElsewhere).
    pub fn own(&self, name: &str, seat: &str, must_exist: bool) -> Result<PostgresStorage> {
        let (mut link, library) = self.connect()?;
        let id = match must_exist {
            true => existing(&mut link, name)?,
            false => find_or_make(&mut link, "workspace", Some(name))?,
        };
        let lease = Lease::take(&mut link, id, seat, self.lease)?;
        Ok(PostgresStorage::new(link, Workspace { id, lease: Some(lease), doubted: None }, library))
    }

    /// Opens a workspace to read it, beside any owner.
    pub fn inspect(&self, name: &str) -> Result<PostgresStorage> {
        let (mut link, library) = self.connect()?;
        let id = existing(&mut link, name)?;
        Ok(PostgresStorage::new(link, Workspace { id, lease: None, doubted: None }, library))
    }

    pub(in crate::store) fn examine(&self, name: &str) -> Result<Health> {
        const UNSAFE: &str =
            "SELECT name FROM pg_settings WHERE name IN ('fsync', 'full_page_writes') AND setting = 'off'";
        let off = self.connect()?.0.query(UNSAFE, &[])?;
        let problem = |setting: &str| format!("the server has {setting} = off, so a power cut can lose stored work");
        Ok(Health {
            place: format!("PostgreSQL, as {name:?}"),
            problems: off.iter().map(|row| problem(row.get(0))).collect(),
        })
    }

    /// With the id of the library, which is the database role's.
    fn connect(&self) -> Result<(Link, i64)> {
        let mut link = Link::new(self.dial.clone());
        if link.query("SELECT WHERE to_regclass('pbot_schema') IS NOT NULL", &[])?.is_empty() {
            link.execute(include_str!("schema.sql"))?;
        }
        let version =
            link.query("SELECT version FROM pbot_schema", &[])?.first().map_or(Ok(0), |row| row.try_get(0))?;
        ensure!(
            version == SCHEMA_VERSION,
            "the database has format version {version}, and this pbot reads up to {SCHEMA_VERSION}; upgrade pbot"
        );
        let library = find_or_make(&mut link, "library", None)?;
        Ok((link, library))
    }
}

fn find(link: &mut Link, scope: &str, name: Option<&str>) -> Result<Option<i64>> {
    const FIND: &str = "SELECT id FROM pbot_stores WHERE scope = $1 AND name = coalesce($2::text, current_user::text)";
    Ok(link.query(FIND, &[&scope, &name])?.first().map(|row| row.get(0)))
}

fn find_or_make(link: &mut Link, scope: &str, name: Option<&str>) -> Result<i64> {
    const MAKE: &str = "INSERT INTO pbot_stores (scope, name) VALUES ($1, coalesce($2::text, current_user::text)) ON CONFLICT DO NOTHING";
    loop {
        if let Some(id) = find(link, scope, name)? {
            return Ok(id);
        }
        link.query(MAKE, &[&scope, &name])?;
    }
}

fn existing(link: &mut Link, name: &str) -> Result<i64> {
    find(link, "workspace", Some(name))?.with_context(|| {
        format!("the database has no workspace {name:?}; check the url under [store], or restore a backup")
    })
}
