//! Language models: the providers that the settings name, behind the [`Model`] trait.
//!
//! Each wire format has a module that shapes the request and decodes the events. `attempt` sends the request,
//! `framing` splits the response into events, and `reader` judges whether they make a whole reply.

mod anthropic;
mod attempt;
mod chat;
mod draft;
mod failure;
mod framing;
mod gemini;
mod ollama;
mod reader;
mod responses;
mod script;
mod table;
#[cfg(test)]
mod tests;
mod thread;
mod wire;

pub(crate) use attempt::{Clients, is_local};
pub use table::ProviderTable;
pub(crate) use table::{Api, BUILT_IN, Provider, SCRIPT, parse_base_url};

use crate::wit::model::{Failure, FailureKind, ModelInfo, Reply, Request};
use crate::wit::types::Route;
use crate::{Deltas, Model, Secrets, Thread};
use failure::failure;
use futures_util::future::BoxFuture;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, PoisonError, RwLock};

/// The configured providers. Clones share their configuration and connections.
#[derive(Clone)]
pub struct Providers {
    by_name: Arc<RwLock<BTreeMap<String, Arc<Provider>>>>,
    clients: Arc<attempt::Clients>,
    secrets: Secrets,
}

impl Providers {
    /// Knows no provider until [`configure`](Self::configure) is called.
    pub fn new(secrets: Secrets) -> Self {
        Self { by_name: Arc::default(), clients: Arc::default(), secrets }
    }

    /// Adds or replaces providers by name. One that lacks its key keeps the known key of the same endpoint.
    pub fn configure(&self, table: ProviderTable) {
        let mut by_name = self.by_name.write().unwrap_or_else(PoisonError::into_inner);
        for (name, mut provider) in table.0 {
            match (&provider.key, by_name.get(&name)) {
                (Some(key), _) => self.secrets.add(&key.0),
                (None, Some(known)) if provider.key_variable.is_some() && known.base_url == provider.base_url => {
                    provider.key.clone_from(&known.key);
                }
                (None, _) => {}
            }
            by_name.insert(name, Arc::new(provider));
        }
    }

    fn named(&self, name: &str) -> Option<Arc<Provider>> {
        self.by_name.read().unwrap_or_else(PoisonError::into_inner).get(name).cloned()
    }

    /// The route's provider, if a request to it could be sent.
    fn usable(&self, route: &Route, thinking: Option<&str>) -> Result<Arc<Provider>, Failure> {
        let name = &route.provider;
        let refuse = |kind, message| Err(failure::presentable(failure(kind, message), "", &self.secrets));
        let by_name = self.by_name.read().unwrap_or_else(PoisonError::into_inner);
        let Some(provider) = by_name.get(name) else {
            let known = by_name.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            return refuse(
                FailureKind::UnknownProvider,
                format!("unknown provider `{name}`; the known ones are {known}"),
            );
        };
        let variable = provider.key_variable.as_deref().unwrap_or_default();
        match &provider.key {
            None if provider.key_required => {
                return refuse(FailureKind::Unauthorized, format!("provider `{name}` needs a key: set {variable}"));
            }
            Some(key) if !key.0.bytes().all(|byte| matches!(byte, b' '..=b'~')) => {
                let message = format!("{variable} holds a line break or a character that is not ASCII; set it again");
                return refuse(FailureKind::Unauthorized, message);
            }
            _ => {}
        }
        let efforts = provider.api.efforts();
        if let Some(thinking) = thinking.filter(|thinking| !efforts.contains(thinking)) {
            let message = format!("thinking for provider `{name}` is one of {}, not `{thinking}`", efforts.join(", "));
            return refuse(FailureKind::Rejected, message);
        }
        match parse_base_url(&provider.base_url) {
            Err(problem) if provider.api != Api::Script => {
                refuse(FailureKind::Rejected, format!("the base URL of provider `{name}` {problem}"))
            }
            _ => Ok(provider.clone()),
        }
    }

    async fn attempt(self, mut request: Request, deltas: Deltas) -> Result<Reply, Failure> {
        let provider = self.usable(&request.route, request.thinking.as_deref())?;
        request.max_output_tokens = provider.output_cap(request.max_output_tokens);
        let route = request.route.clone();
        let outcome = match provider.api {
            Api::Script => script::answer(script_path(&provider, &route), request, deltas).await,
            _ => attempt::send(&self.clients, &provider, request, deltas).await,
        };
        outcome.map_err(|failure| self.attributed(failure, &provider, &route))
    }

    fn attributed(&self, failure: Failure, provider: &Provider, route: &Route) -> Failure {
        let place = match provider.api {
            Api::Script => script_path(provider, route).display().to_string(),
            // A query may hold a credential.
            _ => provider.base_url.split('?').next().unwrap_or_default().to_owned(),
        };
        let advice = match (failure.kind, &provider.key_variable) {
            (FailureKind::Unauthorized, Some(variable)) => format!(" (check {variable})"),
            (FailureKind::Unauthorized, None) => " (no key was sent; name its variable in api_key_env)".to_owned(),
            _ => String::new(),
        };
        failure::presentable(failure, &format!("{} at {place}{advice}: ", route.provider), &self.secrets)
    }
}

fn script_path<'a>(provider: &'a Provider, route: &'a Route) -> &'a Path {
    provider.file.as_deref().unwrap_or(Path::new(&route.model))
}

impl Model for Providers {
    fn describe(&self, route: &Route, thinking: Option<&str>) -> Result<ModelInfo, Failure> {
        let provider = self.usable(route, thinking)?;
        let scripted = provider.api == Api::Script;
        if scripted {
            script::load(script_path(&provider, route))
                .map_err(|failure| self.attributed(failure, &provider, route))?;
        }
        let listed = provider.listed.contains(&route.model);
        Ok(ModelInfo { context_window: provider.context_window, listed, scripted })
    }

    fn complete(&self, request: Request, deltas: Deltas) -> BoxFuture<'static, Result<Reply, Failure>> {
        Box::pin(self.clone().attempt(request, deltas))
    }

    // A request that cannot be sent goes to `complete`, which says why.
    fn hold(&self, request: &Request) -> Option<Box<dyn Thread>> {
        let provider = self.usable(&request.route, request.thinking.as_deref()).ok()?;
        let body = matches!(provider.api, Api::OpenaiChat | Api::Deepseek)
            .then(|| chat::Body::new(&provider, request))?
            .ok()?;
        Some(Box::new(thread::ChatThread { providers: self.clone(), provider, route: request.route.clone(), body }))
    }
}
