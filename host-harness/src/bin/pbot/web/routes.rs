//! The HTTP surface: the page's files, and routes to call a command, follow changes and choose the social server.

use super::access::Access;
use super::engine::{Call, Engine};
use crate::failure::{Coded, Failure, Result};
use axum::body::{Bytes, HttpBody};
use axum::extract::{Path, Query, Request, State};
use axum::http::header::{self, HeaderName, HeaderValue};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use reqwest::Url;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use tokio::sync::oneshot;

/// Each built file's name and text. It is empty where the page was not built.
pub const PAGE: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/page.rs"));
const MAX_BODY_BYTES: usize = 48 << 20;

struct Server {
    engine: Arc<Engine>,
    access: Access,
    headers: HeaderMap,
}

pub fn router(engine: Arc<Engine>, access: Access) -> Router {
    let policy = format!("{}; frame-ancestors 'none'", built("policy.txt").unwrap_or_default().trim());
    let mut headers = HeaderMap::from_iter(
        [
            (header::CACHE_CONTROL, "no-store"),
            (header::REFERRER_POLICY, "same-origin"),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
        ]
        .map(|(name, value)| (name, HeaderValue::from_static(value))),
    );
    headers.insert(header::CONTENT_SECURITY_POLICY, policy.parse().expect("the policy is one line of ASCII"));
    let server = Arc::new(Server { engine, access, headers });
    let shared = Router::new()
        .route("/api/call", post(call))
        .route("/api/events", get(events))
        .route("/api/social-server", post(social_server))
        .route_layer(from_fn_with_state(server.clone(), guard_api))
        .route("/{name}", get(async |Path(name): Path<String>| file(&name)));
    let folder = format!("/{}/", server.access.folder);
    shared
        .clone()
        .nest(&folder, shared.route("/", get(index)))
        .route("/", get(door))
        .fallback(async || no_such_address())
        .layer(from_fn_with_state(server.clone(), guard_host))
        .with_state(server)
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = match self.code.as_str() {
            "UNAUTHORIZED" => StatusCode::UNAUTHORIZED,
            "FORBIDDEN" => StatusCode::FORBIDDEN,
            "TOO_LARGE" => StatusCode::PAYLOAD_TOO_LARGE,
            "CONFLICT" | "TEAM_BUSY" | "TEAM_NOT_READY" => StatusCode::CONFLICT,
            "HOST_ERROR" | "STORAGE_FAILED" | "STORE_DAMAGED" => StatusCode::INTERNAL_SERVER_ERROR,
            code if code.ends_with("NOT_FOUND") => StatusCode::NOT_FOUND,
            code if code.starts_with("OWNER_") || code.ends_with("UNAVAILABLE") => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        (status, Json(json!({"error": self}))).into_response()
    }
}

fn no_such_address() -> Failure {
    Failure::new("NOT_FOUND", "nothing is here; the API is POST /api/call and GET /api/events")
}

async fn guard_host(State(server): State<Arc<Server>>, mut request: Request, next: Next) -> Response {
    let mut response = match server.access.addressed(request.headers()) {
        None => Failure::new("FORBIDDEN", "this Host is not trusted; name it with --trusted-host").into_response(),
        Some(addressed) => {
            request.extensions_mut().insert(addressed);
            next.run(request).await
        }
    };
    response.headers_mut().extend(server.headers.clone());
    response
}

async fn guard_api(State(server): State<Arc<Server>>, request: Request, next: Next) -> Result<Response> {
    if Access::is_foreign(request.headers()) {
        return Err(Failure::new("FORBIDDEN", "this request comes from another Origin"));
    }
    if !server.access.has_token(request.headers()) {
        return Err(Failure::new("UNAUTHORIZED", "this needs the token in the address that `pbot web` printed"));
    }
    Ok(next.run(request).await)
}

fn built(name: &str) -> Option<&'static str> {
    PAGE.iter().find(|(known, _)| *known == name).map(|(_, text)| *text)
}

fn file(name: &str) -> Result<Response> {
    let media_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => return Err(no_such_address()),
    };
    Ok(([(header::CONTENT_TYPE, media_type)], built(name).ok_or_else(no_such_address)?).into_response())
}

async fn door(State(server): State<Arc<Server>>, Query(query): Query<HashMap<String, String>>) -> Response {
    let Access { folder, token, .. } = &server.access;
    match query.get("token").is_some_and(|given| server.access.admits(given)) {
        true => Redirect::to(&format!("{folder}/?token={token}")).into_response(),
        false => (StatusCode::UNAUTHORIZED, file("index.html")).into_response(),
    }
}

/// The page holds no data, so it is sent even without a token, and then says how to get one.
async fn index(
    State(server): State<Arc<Server>>,
    Extension(addressed): Extension<Url>,
    Query(query): Query<HashMap<String, String>>,
    headers: HeaderMap,
) -> Response {
    match query.get("token").filter(|given| server.access.admits(given)) {
        Some(_) => ([(header::SET_COOKIE, server.access.cookie(&addressed))], Redirect::to("./")).into_response(),
        None if server.access.has_token(&headers) => file("index.html").into_response(),
        None => (StatusCode::UNAUTHORIZED, file("index.html")).into_response(),
    }
}

async fn call(State(server): State<Arc<Server>>, request: Request) -> Result<Response> {
    let too_large = || Failure::new("TOO_LARGE", format!("a call may be at most {} MiB", MAX_BODY_BYTES >> 20));
    if request.body().size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    let body = axum::body::to_bytes(request.into_body(), MAX_BODY_BYTES).await.map_err(|_| too_large())?;
    let call: Call = serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body))
        .map_err(|cause| Failure::new("INVALID_INPUT", format!("the body must be {{command, input}}: {cause}")))?;
    // In a task of its own, so that a sender who leaves cuts no write short.
    let (_waiting, gone) = oneshot::channel::<()>();
    let calling = tokio::spawn(async move { server.engine.call(call, async { gone.await.unwrap_or_default() }).await });
    let reply = calling.await.coded("HOST_ERROR")??;
    let body = reply.map(|reply| format!(r#"{{"result":{},"succeeded":{}}}"#, reply.json, reply.succeeded));
    Ok(([(header::CONTENT_TYPE, "application/json")], body.unwrap_or_default()).into_response())
}

async fn social_server(State(server): State<Arc<Server>>, body: Bytes) -> Result<Response> {
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    let url = body["url"].as_str().ok_or_else(|| Failure::new("INVALID_INPUT", "the body must be {url}"))?.to_owned();
    let choosing = tokio::spawn(async move { server.engine.choose_social_server(&url).await });
    Ok(Json(json!({"result": choosing.await.coded("HOST_ERROR")??, "succeeded": true})).into_response())
}

async fn events(State(server): State<Arc<Server>>) -> Result<Response> {
    let mut batches = tokio::spawn(async move { server.engine.feed().await }).await.coded("HOST_ERROR")??;
    let stream = futures_util::stream::poll_fn(move |task| {
        batches.poll_recv(task).map(|batch| batch.map(|batch| Ok::<_, Infallible>(Event::default().data(batch))))
    });
    Ok(([("x-accel-buffering", "no")], Sse::new(stream)).into_response())
}
