//! One streamed HTTP request, from connecting to the last event.

use super::direct::{self, Framing};
use super::draft::{Decoder, Reader};
use super::failure::{self, failure};
use super::table::{Api, Provider, parse_base_url};
use super::wire::{Outgoing, Seal};
use super::{anthropic, chat, gemini, ollama, responses};
use crate::Deltas;
use crate::wit::model::{Failure, FailureKind, Reply, Request};
use futures_util::StreamExt;
use genai::chat::{ChatFrameSink, FrameCtx, RawFrameRef};
use genai::resolver::{AuthData, Endpoint};
use reqwest::Url;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;
use tracing::instrument::WithSubscriber;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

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

/// A [`Reader`] that the transport feeds while the attempt watches it.
pub(super) struct SharedReader(Mutex<Reader>);

impl SharedReader {
    pub fn lock(&self) -> MutexGuard<'_, Reader> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Ends when no content has come for `limit`.
    async fn silence(&self, limit: Duration) -> Failure {
        loop {
            let quiet = self.lock().last_content.elapsed();
            if quiet >= limit {
                let message = format!("no content came for {} s (idle_timeout_seconds)", limit.as_secs());
                return failure(FailureKind::Transient, message);
            }
            tokio::time::sleep(limit - quiet).await;
        }
    }
}

impl ChatFrameSink for SharedReader {
    fn on_frame(&self, _: &FrameCtx, frame: RawFrameRef<'_>) {
        self.lock().read(frame.data);
    }
}

pub(super) async fn send(
    clients: &Clients,
    provider: &Provider,
    request: Request,
    deltas: Deltas,
) -> Result<Reply, Failure> {
    let base = parse_base_url(&provider.base_url).map_err(|problem| failure(FailureKind::Rejected, problem))?;
    let client = clients.get(&base)?;
    let seal = Seal::new(&request.route);
    let decoder: Box<dyn Decoder> = match provider.api {
        Api::OpenaiResponses => Box::<responses::Events>::default(),
        Api::Anthropic => Box::<anthropic::Events>::default(),
        Api::Gemini => Box::new(gemini::Events),
        Api::Ollama => Box::new(ollama::Events),
        _ => Box::<chat::Events>::default(),
    };
    let reader = Arc::new(SharedReader(Mutex::new(Reader::new(decoder, seal.clone(), deltas))));
    let stream = async {
        let outgoing = match provider.api {
            Api::OpenaiResponses => responses::encode(provider, request, &seal)?,
            Api::Anthropic => anthropic::encode(provider, request, &seal)?,
            Api::Gemini => gemini::encode(provider, request, &seal)?,
            Api::Deepseek => chat::encode_deepseek(provider, &base, request, &seal)?,
            Api::Ollama => {
                let (url, body) = (endpoint(base, ollama::PATH), ollama::body(provider, request)?.to_string().into());
                return direct::stream(client, url, provider, body, Framing::JsonLines, &reader).await;
            }
            // Gateways answer HTTP 200 with an error as a plain body, which genai discards unseen.
            _ => {
                let body = chat::body(provider, &base, request, &seal)?.into_bytes();
                let url = endpoint(base, chat::PATH);
                return direct::stream(client, url, provider, body, Framing::ServerSentEvents, &reader).await;
            }
        };
        // genai logs error bodies unmasked, and they can quote the key.
        let silent = tracing::Dispatch::none();
        stream_through_genai(client, base, outgoing, &reader).with_subscriber(silent).await
    };
    let ended = tokio::select! {
        biased;
        ended = stream => ended,
        failure = reader.silence(Duration::from_secs(provider.idle_timeout_seconds.into())) => Err(failure),
    };
    reader.lock().finish(ended)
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

async fn stream_through_genai(
    client: reqwest::Client,
    base: Url,
    outgoing: Outgoing,
    reader: &Arc<SharedReader>,
) -> Result<(), Failure> {
    let Outgoing { model, path, headers, chat, mut options } = outgoing;
    let target = genai::ServiceTarget {
        model,
        endpoint: Endpoint::from_owned(base.as_str()),
        // With the address and headers given whole, genai looks for no key and sends no empty one.
        auth: AuthData::RequestOverride { url: endpoint(base, &path).into(), headers: headers.into() },
    };
    options.raw_frame_sink = Some(reader.clone());
    let refused = |error: genai::Error| failure(FailureKind::Rejected, error.to_string());
    let client = genai::Client::builder().with_reqwest(client).build().map_err(refused)?;
    let mut stream = client.exec_chat_stream(target, chat, Some(&options)).await.map_err(refused)?.stream;
    drop(options);
    while let Some(event) = stream.next().await {
        // genai's other errors are opinions on an event that the reader has judged for itself.
        if let Err(genai::Error::WebStream { error, .. }) = event {
            return Err(match error.downcast_ref() {
                Some(genai::Error::HttpError { status, headers, body, .. }) => {
                    failure::from_status(*status, headers, body)
                }
                _ => failure::from_transport(&*error),
            });
        }
        if reader.lock().has_failed() {
            break;
        }
    }
    Ok(())
}
