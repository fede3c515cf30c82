//! The routes.

use super::arguments::Arguments;
use super::bodies::{self, Turns, read_arguments};
use super::calls::{self, Handler, Kind};
use super::files::{self, Upload};
use super::options::{Config, Feature};
use super::refusal::{Refusal, Result};
use super::rpc::{self, Call};
use super::store::Store;
use super::tx::{Tx, new_id, sha256};
use super::{homes, rooms};
use axum::body::Body;
use axum::extract::{ConnectInfo, Path, Query, Request, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{any, get, post};
use axum::{Json, Router};
use serde_json::{Value, json};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use tokio::task::spawn_blocking;

type Shared = State<Arc<Server>>;
type Peer = ConnectInfo<SocketAddr>;

struct Server {
    config: Arc<Config>,
    store: Store,
    turns: Turns,
}

pub fn router(config: Arc<Config>, store: Store) -> Router {
    Router::new()
        .route("/v1/platform", get(platform))
        .route("/v1/onboard/flybot", post(onboard))
        .route("/i/{code}", get(invite_page))
        .route("/mcp", post(mcp))
        .route("/v1/{*route}", any(rest))
        .fallback(async || no_route())
        .method_not_allowed_fallback(async || {
            Refusal::new(405, "method_not_allowed", "this route takes another method")
        })
        .with_state(Arc::new(Server { config, store, turns: Turns::new() }))
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (error, mut headers) = (self.to_json(), HeaderMap::new());
        headers.extend(error["retry_after"].as_i64().map(|seconds| (header::RETRY_AFTER, seconds.into())));
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        (status, headers, Json(json!({"error": error}))).into_response()
    }
}

impl Server {
    /// Comes before the body is read, so that a stranger cannot make the server hold a large one.
    async fn owner(&self, headers: &HeaderMap) -> Result<String> {
        let credentials = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let token = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).unwrap_or_default().1;
        let hash = sha256(token.trim());
        Ok(serde_json::from_value(self.store.run(move |tx| homes::authenticate(tx, &hash)).await?)?)
    }

    async fn run_as(&self, owner: String, work: impl FnOnce(&Tx) -> Result<Value> + Send + 'static) -> Result<Value> {
        self.store.run(move |tx| work(&Tx { owner: &owner, ..*tx })).await
    }

    /// The client's address, as rate limits count it.
    fn address(&self, peer: SocketAddr, headers: &HeaderMap) -> String {
        // Each proxy appends whom it heard from, so only what a trusted one appended can be believed.
        let lines = headers.get_all("x-forwarded-for").iter().map(|line| line.to_str().unwrap_or_default());
        let mut hops = lines.flat_map(|line| line.split(',')).rev().map(str::trim);
        let parse = |hop: &str| hop.parse().or_else(|_| hop.parse().map(|with_port: SocketAddr| with_port.ip())).ok();
        let mut client = peer.ip().to_canonical();
        while self.config.proxies.contains(&client)
            && let Some(earlier) = hops.next().and_then(parse)
        {
            client = IpAddr::to_canonical(&earlier);
        }
        match client {
            IpAddr::V4(address) => address.to_string(),
            // One subscriber has a whole /64.
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).to_string(),
        }
    }

    async fn upload(self: Arc<Self>, owner: String, arguments: Arguments) -> Result<Value> {
        let config = self.config.clone();
        let upload = spawn_blocking(move || Upload::write(&config, arguments)).await??;
        let id = upload.id.clone();
        let outcome = self.run_as(owner, move |tx| upload.record(tx)).await;
        // A replay names the first upload's file. After an internal error the row may yet exist.
        if !outcome.as_ref().map_or_else(Refusal::is_internal, |answer| answer["attachment"]["id"] == id) {
            files::remove(&self.config, &id);
        }
        outcome
    }
}

fn no_route() -> Refusal {
    Refusal::new(404, "not_found", "there is no such route")
}

async fn platform(State(server): Shared) -> Json<Value> {
    Json(json!({"name": "pbot social", "version": env!("CARGO_PKG_VERSION"), "features": server.config.features()}))
}

async fn onboard(State(server): Shared, ConnectInfo(peer): Peer, headers: HeaderMap, body: Body) -> Result<Response> {
    // A web page cannot send this type to another site unasked, so it cannot make homes on a private server.
    if !headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/json")) {
        return Err(Refusal::new(415, "unsupported_media_type", "send Content-Type: application/json"));
    }
    let (address, arguments) = (server.address(peer, &headers), read_arguments(body).await?);
    let home = server.store.run(move |tx| homes::onboard(tx, &arguments, &address)).await?;
    Ok((StatusCode::CREATED, Json(home)).into_response())
}

/// The same for every code, so that it tells nothing of an invite and a link preview uses none up.
async fn invite_page(State(server): Shared, Path(code): Path<String>) -> Result<Response> {
    if !code.bytes().all(|letter| letter.is_ascii_alphanumeric()) {
        return Err(no_route());
    }
    let base = server.config.base_url.replace('&', "&amp;");
    let page = include_str!("invite.html").replace("{code}", &code).replace("{base}", &base);
    let headers = [(header::CONTENT_SECURITY_POLICY, "default-src 'none'"), (header::REFERRER_POLICY, "no-referrer")];
    Ok((headers, Html(page)).into_response())
}

async fn rest(State(server): Shared, ConnectInfo(peer): Peer, request: Request) -> Result<Response> {
    let (request, body) = request.into_parts();
    let owner = server.owner(&request.headers).await?;
    let route: Vec<_> = request.uri.path().trim_end_matches('/').split('/').skip(2).collect();
    let ["face-rooms", route @ ..] = route.as_slice() else {
        return Err(Refusal::new(403, "connector_token_rest_forbidden", "this token is for /mcp and rooms only"));
    };
    let mut arguments = read_arguments(body).await?;
    if request.method == Method::POST && route == ["join"] {
        let address = server.address(peer, &request.headers);
        return Ok(Json(server.run_as(owner, move |tx| rooms::join(tx, &arguments, &address)).await?).into_response());
    }
    let (kind, handler): (Kind, Handler) = match (request.method.as_str(), route) {
        ("GET", []) => (Kind::Read, rooms::list),
        ("GET", [_]) => (Kind::Read, rooms::read),
        ("POST", [_, "start"]) => (Kind::Change, rooms::start),
        ("POST", [_, "leave"]) => (Kind::Change, rooms::leave),
        ("POST", [_, "messages"]) => (Kind::Keyed, rooms::post),
        ("POST", [_, "lead"]) => (Kind::Change, rooms::set_lead),
        ("PUT", [_, "roles"]) if server.config.has(Feature::MemberRoles) => (Kind::Change, rooms::set_roles),
        _ => return Err(no_route()),
    };
    let query = Query::<Vec<(String, String)>>::try_from_uri(&request.uri);
    let Query(query) = query.map_err(|cause| Refusal::invalid(cause.body_text()))?;
    arguments
        .0
        .extend(query.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| (name, value.into())));
    arguments.0.extend(route.first().map(|id| ("room_id".into(), json!(id))));
    let work = move |tx: &Tx| calls::call(tx, "face-rooms", kind, &arguments, || handler(tx, &arguments));
    let status = if kind == Kind::Keyed { StatusCode::ACCEPTED } else { StatusCode::OK };
    Ok((status, Json(server.run_as(owner, work).await?)).into_response())
}

async fn mcp(State(server): Shared, headers: HeaderMap, body: Body) -> Result<Response> {
    let owner = server.owner(&headers).await?;
    let (bytes, turn) = bodies::read(body, Some((&server.turns, &owner))).await?;
    let call = if turn.is_some() { spawn_blocking(move || Call::large(&bytes)).await?? } else { Call::read(&bytes) };
    let Call { id, name, arguments } = match call {
        Ok(call) => call,
        Err(error) => return Ok(Json(error).into_response()),
    };
    let is_download = name == "get_attachment";
    let outcome = match Arguments::new(arguments) {
        // In a task of its own, so that a client that hangs up leaves no stray file.
        Ok(arguments) if name == rpc::UPLOAD => tokio::spawn(server.clone().upload(owner, arguments)).await?,
        Ok(arguments) => server.run_as(owner, move |tx| calls::call_tool(tx, &name, &arguments)).await,
        Err(refusal) => Err(refusal),
    };
    match outcome {
        Ok(description) if is_download => download(&server.config, id, description),
        outcome => Ok(Json(rpc::reply(id, outcome)?).into_response()),
    }
}

/// Base64 needs no escapes, so the file is streamed into the place of a marker in the finished reply.
fn download(config: &Config, id: Value, mut description: Value) -> Result<Response> {
    let (file, marker) = (files::open(config, &description["attachment"])?, new_id("content")?);
    description["content_base64"] = marker.as_str().into();
    let reply = rpc::reply(id, Ok(description))?.to_string();
    let (before, after) = reply.split_once(&marker).expect("the marker was just put in");
    let (body, length) = bodies::around_file(before, file, after)?;
    let headers = [(header::CONTENT_TYPE, "application/json".into()), (header::CONTENT_LENGTH, length.to_string())];
    Ok((headers, body).into_response())
}
