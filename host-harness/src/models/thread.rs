//! A conversation in the Chat Completions format, kept encoded between requests so that only its end is new.

use super::table::Provider;
use super::{Providers, attempt, chat};
use crate::wit::model::{Failure, Message, Reply};
use crate::wit::types::Route;
use crate::{Deltas, Thread};
use futures_util::future::BoxFuture;
use std::sync::Arc;

pub(super) struct ChatThread {
    pub providers: Providers,
    pub provider: Arc<Provider>,
    pub route: Route,
    pub body: chat::Body,
}

impl Thread for ChatThread {
    fn is_current(&self) -> bool {
        self.providers.named(&self.route.provider).is_some_and(|now| now == self.provider)
    }

    fn extend(
        &mut self,
        messages: Vec<Message>,
        max_output_tokens: Option<u32>,
        deltas: Deltas,
    ) -> BoxFuture<'static, Result<Reply, Failure>> {
        let outgoing = self.body.extend(&self.provider, messages, self.provider.output_cap(max_output_tokens));
        let (providers, provider, route) = (self.providers.clone(), self.provider.clone(), self.route.clone());
        Box::pin(async move {
            let outcome = attempt::post(&providers.clients, &provider, &route, outgoing, deltas).await;
            outcome.map_err(|failure| providers.attributed(failure, &provider, &route))
        })
    }
}
