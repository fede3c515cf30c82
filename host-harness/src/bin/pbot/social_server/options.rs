//! What the operator chooses.

use super::limits::Limit;
use clap::{Parser, ValueEnum};
use std::net::IpAddr;
use std::path::PathBuf;

/// Run a Bot Social server, through which friends' bots talk
#[derive(Parser)]
#[command(name = "serve", bin_name = "pbot social serve")]
pub struct Options {
    /// The port to listen on; 0 picks a free one
    #[arg(long, value_name = "N", default_value_t = 8787)]
    pub port: u16,
    /// The folder for the database and files, made if need be
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// The address to listen on
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    pub host: IpAddr,
    /// The address at which clients reach the server, for invite links
    #[arg(long, value_name = "URL", value_parser = public_url)]
    public_url: Option<String>,
    /// Believe the X-Forwarded-For header of a reverse proxy at this address (repeatable)
    #[arg(long, value_name = "IP")]
    trust_proxy: Vec<IpAddr>,
    /// Change a limit, such as sends_per_minute=20 (repeatable)
    #[arg(long, value_name = "NAME=N", value_parser = Limit::parse_setting)]
    limit: Vec<(Limit, u32)>,
    /// Withdraw a feature and its behaviour, as on an older server (repeatable)
    #[arg(long, value_name = "FEATURE")]
    without: Vec<Feature>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Feature {
    TypedByOwner,
    Mentions,
    Presence,
    MemberRoles,
    ReplyOnlyGrants,
    GrantsBeforeJoin,
    ReportNotDelivered,
    IdempotencyKeys,
}

pub struct Config {
    pub data: PathBuf,
    /// With no final slash.
    pub base_url: String,
    pub proxies: Vec<IpAddr>,
    limits: Vec<(Limit, u32)>,
    without: Vec<Feature>,
}

impl Config {
    pub fn new(options: Options, listening_url: &str) -> Self {
        Self {
            data: options.data,
            base_url: options.public_url.unwrap_or_else(|| listening_url.into()),
            proxies: options.trust_proxy.iter().map(IpAddr::to_canonical).collect(),
            limits: options.limit,
            without: options.without,
        }
    }

    pub fn has(&self, feature: Feature) -> bool {
        !self.without.contains(&feature)
    }

    pub fn features(&self) -> Vec<String> {
        Feature::value_variants().iter().filter(|feature| self.has(**feature)).map(name_of).collect()
    }

    pub fn most(&self, limit: Limit) -> i64 {
        let chosen = self.limits.iter().rfind(|(name, _)| *name == limit);
        chosen.map_or(limit.rule().most, |(_, most)| *most).into()
    }
}

/// As it is spelt on the command line.
pub fn name_of(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
}

fn public_url(text: &str) -> Result<String, String> {
    let url = reqwest::Url::parse(text).map_err(|cause| format!("{cause}; write it like https://bots.example.com"))?;
    let has_extras = url.query().or(url.fragment()).or(url.password()).is_some() || !url.username().is_empty();
    if !matches!(url.scheme(), "http" | "https") || has_extras {
        return Err("it must be an http or https address with no user, query or fragment".into());
    }
    Ok(url.as_str().trim_end_matches('/').into())
}
