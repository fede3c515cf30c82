//! One streamed HTTP request, from connecting to the last event.

use super::draft::Draft;
use super::failure::{self, failure};
use super::framing::{Framing, Splitter};
use super::reader::Reader;
use super::table::{Api, Provider, parse_base_url};
use super::wire::{Outgoing, Seal};
use super::{anthropic, chat, gemini, ollama, responses};
use crate::Deltas;
use crate::wit::model::{Failure, FailureKind, Reply, Request};
use crate::wit::types::Route;
use reqwest::header::CONTENT_TYPE;
use reqwest::{RequestBuilder, Response, Url};
use std::net::IpAddr;
use std::sync::OnceLock;
use std::time::Duration;
use tokio::time::{Instant, timeout, timeout_at};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_ERROR_BYTES: usize = 64 << 10;

/// How long to wait for the end of the body after the last event. Only a finished response frees its connection.
const LINGER: Duration = Duration::from_millis(100);

pub(crate) fn is_local(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback() || ip.is_unspecified())
}

/// Connection pools, by whether they use TLS and whether they go to this machine. Each is built on first use.
#[derive(Default)]
pub(crate) struct Clients([[OnceLock<reqwest::Client>; 2]; 2]);

impl Clients {
    pub fn get(&self, url: &Url) -> Result<reqwest::Client, Failure> {
        let secure = url.scheme() == "https";
        let local = is_local(url);
        let slot = &self.0[usize::from(secure)][usize::from(local)];
        if let Some(client) = slot.get() {
            return Ok(client.clone());
        }
        // An error means that the embedder has already chosen one.
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is much quicker to build than aws-lc")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("pbot/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT);
        if !secure {
            // Reading the system's roots would take longer than a whole request to a local server.
            builder = builder.tls_certs_only([]);
        }
        if local {
            builder = builder.no_proxy();
        }
        let client = builder.build().map_err(|error| failure::from_transport(&error))?;
        Ok(slot.get_or_init(|| client).clone())
    }
}

pub(super) async fn send(
    clients: &Clients,
    provider: &Provider,
    request: Request,
    deltas: Deltas,
) -> Result<Reply, Failure> {
    let (route, seal) = (request.route.clone(), Seal::new(&request.route));
    let outgoing = match provider.api {
        Api::OpenaiResponses => responses::encode(provider, request, &seal),
        Api::Anthropic => anthropic::encode(provider, request, &seal),
        Api::Gemini => gemini::encode(provider, request, &seal),
        Api::Ollama => ollama::encode(provider, request),
        _ => chat::Body::new(provider, &request)
            .map(|mut body| body.extend(provider, request.messages, request.max_output_tokens)),
    }?;
    post(clients, provider, &route, outgoing, deltas).await
}

pub(super) async fn post(
    clients: &Clients,
    provider: &Provider,
    route: &Route,
    outgoing: Outgoing,
    deltas: Deltas,
) -> Result<Reply, Failure> {
    let Outgoing { path, headers, body, decoder } = outgoing;
    let base = parse_base_url(&provider.base_url).map_err(|problem| failure(FailureKind::Rejected, problem))?;
    let (client, seal) = (clients.get(&base)?, Seal::new(route));
    let post = client.post(endpoint(base, &path)).header(CONTENT_TYPE, "application/json").body(body);
    let post = headers.into_iter().fold(post, |post, (name, value)| post.header(name, value));
    let mut reader = Reader::new(decoder, Draft::new(seal, deltas));
    let ended = stream(post, provider, &mut reader).await;
    reader.finish(ended)
}

/// `path`, with any query, after `base`, which keeps its own query.
fn endpoint(mut base: Url, path: &str) -> Url {
    let (path, query) = path.rsplit_once('?').unwrap_or((path, ""));
    base.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));
    if let Some((name, value)) = query.split_once('=') {
        base.query_pairs_mut().append_pair(name, value);
    }
    base
}

async fn stream(post: RequestBuilder, provider: &Provider, reader: &mut Reader) -> Result<(), Failure> {
    let idle = Duration::from_secs(provider.idle_timeout_seconds.into());
    let mut response = unless_silent(reader.last_content, idle, post.send()).await?;
    if !response.status().is_success() {
        return Err(refusal(response, reader.last_content, idle).await);
    }
    let mut splitter =
        Splitter::new(if provider.api == Api::Ollama { Framing::JsonLines } else { Framing::ServerSentEvents });
    while let Some(chunk) = unless_silent(reader.last_content, idle, response.chunk()).await? {
        splitter.feed(&chunk, reader);
        if reader.has_failed() {
            return Ok(());
        }
        if reader.is_closed() {
            let rest = async {
                while !reader.has_failed()
                    && let Ok(Some(chunk)) = response.chunk().await
                {
                    splitter.feed(&chunk, reader);
                }
            };
            let _ = timeout(LINGER, rest).await;
            break;
        }
    }
    splitter.finish(reader);
    Ok(())
}

/// The time runs from the last content, so keep-alives do not extend it.
async fn unless_silent<T>(
    since: Instant,
    limit: Duration,
    step: impl Future<Output = reqwest::Result<T>>,
) -> Result<T, Failure> {
    match timeout_at(since + limit, step).await {
        Ok(outcome) => outcome.map_err(|error| failure::from_transport(&error)),
        Err(_) => Err(failure(
            FailureKind::Transient,
            format!("no content came for {} s (idle_timeout_seconds)", limit.as_secs()),
        )),
    }
}

async fn refusal(mut response: Response, since: Instant, idle: Duration) -> Failure {
    let mut body = Vec::new();
    while body.len() < MAX_ERROR_BYTES
        && let Ok(Some(chunk)) = unless_silent(since, idle, response.chunk()).await
    {
        body.extend_from_slice(&chunk);
    }
    failure::from_status(response.status(), response.headers(), &String::from_utf8_lossy(&body))
}
