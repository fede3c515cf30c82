//! The `social` service: requests to the user's Bot Social server, and the tokens that they carry.

use crate::models::Clients;
use crate::settings::Settings;
use crate::wit::http::{Endpoint, HttpError, Method, Request, Response};
use crate::{Http, Secrets, private};
use anyhow::{Context, Result, bail};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use reqwest::Url;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use serde_json::Value;
use sha2::{Digest, Sha256};
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

const SERVICE: &str = "social";
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BODY_BYTES: usize = 32 << 20;

/// Reaches one server, and no other. Clones share their server and connections.
#[derive(Clone)]
pub struct Social(Arc<Shared>);

struct Shared {
    address: RwLock<Option<String>>,
    online: bool,
    token_folder: PathBuf,
    clients: Clients,
    secrets: Secrets,
}

/// A server's address in its one spelling. A token must never cross a network in the clear.
pub fn parse_address(text: &str) -> Result<String, &'static str> {
    const EXPECTED: &str = "must be an https:// address, or an http:// one on this machine";
    let url = Url::parse(text.trim()).map_err(|_| EXPECTED)?;
    if url.scheme() != "https" && !(url.scheme() == "http" && crate::models::is_local(&url)) {
        return Err(EXPECTED);
    }
    if !url.username().is_empty() || url.password().is_some() || url.query().or(url.fragment()).is_some() {
        return Err("must hold no user name, password, query or fragment");
    }
    Ok(url.as_str().trim_end_matches('/').into())
}

/// What the server at `address` says of itself: its name, version and features.
pub async fn probe(address: &str) -> Result<Value> {
    let url = Url::parse(&format!("{address}/v1/platform"))?;
    let response = match exchange(&Clients::default(), url, Method::Get, None, None).await {
        Ok(response) => response,
        Err(HttpError::Unreachable(cause) | HttpError::Unknown(cause)) => bail!("cannot reach {address}: {cause}"),
    };
    let platform: Value = serde_json::from_str(&response.body).unwrap_or_default();
    if response.status != 200 || !platform["name"].is_string() {
        bail!("{address} is not a Bot Social server: /v1/platform gave status {} and no name", response.status);
    }
    Ok(platform)
}

/// Makes `address` the server in a settings file, whose other lines stay as they are. Returns the one before.
pub fn save_address(settings_file: &Path, address: &str) -> Result<Option<String>> {
    let file = settings_file.canonicalize().unwrap_or(settings_file.into());
    let text = if file.exists() { std::fs::read_to_string(&file)? } else { String::new() };
    let previous = Settings::parse(&text, &file)?.social.server;
    let mut document: toml_edit::DocumentMut = text.parse()?;
    document.entry("social").or_insert(toml_edit::table())["server"] = toml_edit::value(address);
    private::replace(&file, document.to_string()).with_context(|| format!("cannot write {}", file.display()))?;
    Ok(previous)
}

impl Social {
    /// Tokens are kept in `token_folder`, which agents must not be able to read. Unless it is
    /// `online`, the engine only learns the server's address.
    pub fn new(token_folder: PathBuf, online: bool, secrets: Secrets) -> Self {
        Self(Arc::new(Shared { address: None.into(), online, token_folder, clients: Clients::default(), secrets }))
    }

    /// Takes an address from [`parse_address`].
    pub fn choose(&self, address: Option<String>) {
        *self.0.address.write().unwrap_or_else(PoisonError::into_inner) = address;
    }

    fn prepare(&self, request: &Request) -> Result<(Url, PathBuf, Option<String>)> {
        let Request { service, address, account, path, .. } = request;
        let url = Url::parse(&format!("{address}{path}"))?;
        let is_chosen = self.describe(service).is_some_and(|now| now.online && now.address == *address);
        if !is_chosen || !url.as_str().starts_with(&format!("{address}/")) {
            bail!("{url} is not on the configured server");
        }
        let file = self.0.token_folder.join(hex::encode(Sha256::digest(format!("{account} {address}"))));
        let token = file.exists().then(|| std::fs::read_to_string(&file)).transpose();
        let token = token.with_context(|| format!("cannot read the token in {}", file.display()))?;
        token.iter().for_each(|token| self.0.secrets.add(token));
        Ok((url, file, token))
    }

    /// Moves a newly granted token from `body` into its file.
    fn keep_token(body: &mut String, file: PathBuf) -> Result<()> {
        let mut answer: Value = serde_json::from_str(body).unwrap_or_default();
        let Some(Value::String(token)) = answer.pointer_mut("/connector/token").map(Value::take) else { return Ok(()) };
        private::replace(&file, token)?;
        *body = answer.to_string();
        Ok(())
    }

    async fn send(self, request: Request) -> Result<Response, HttpError> {
        let (url, file, token) =
            self.prepare(&request).map_err(|cause| HttpError::Unreachable(format!("{cause:#}")))?;
        let mut response = exchange(&self.0.clients, url, request.method, request.body, token).await?;
        if response.status == 201 {
            let kept = Self::keep_token(&mut response.body, file);
            kept.map_err(|cause| HttpError::Unknown(format!("cannot store the new token: {cause:#}")))?;
        }
        Ok(Response { body: self.0.secrets.mask(&response.body), ..response })
    }
}

impl Http for Social {
    fn describe(&self, service: &str) -> Option<Endpoint> {
        let address = self.0.address.read().unwrap_or_else(PoisonError::into_inner).clone();
        address.filter(|_| service == SERVICE).map(|address| Endpoint { address, online: self.0.online })
    }

    fn request(&self, request: Request) -> BoxFuture<'static, Result<Response, HttpError>> {
        self.clone().send(request).boxed()
    }
}

async fn exchange(
    clients: &Clients,
    url: Url,
    method: Method,
    body: Option<String>,
    token: Option<String>,
) -> Result<Response, HttpError> {
    let client = clients.get(&url).map_err(|failure| HttpError::Unreachable(failure.message))?;
    let mut request = match method {
        Method::Get => client.get(url),
        Method::Post => client.post(url),
        Method::Put => client.put(url),
    };
    if let Some(token) = token {
        request = request.bearer_auth(token);
    }
    if let Some(body) = body {
        request = request.header(CONTENT_TYPE, "application/json").body(body);
    }
    let failed = |error: reqwest::Error| {
        let was_sent = !error.is_connect() && !error.is_builder();
        let cause = anyhow::Error::from(error).root_cause().to_string();
        if was_sent { HttpError::Unknown(cause) } else { HttpError::Unreachable(cause) }
    };
    let request = request.header(ACCEPT, "application/json, text/event-stream").timeout(TIMEOUT);
    let (mut response, mut body) = (request.send().await.map_err(failed)?, vec![]);
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_BODY_BYTES {
            return Err(HttpError::Unknown(format!("the answer is over {} MiB", MAX_BODY_BYTES >> 20)));
        }
    }
    Ok(Response { status: response.status().as_u16(), body: String::from_utf8_lossy(&body).into() })
}
