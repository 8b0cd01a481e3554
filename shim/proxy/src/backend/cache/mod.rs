//! Answers from disk what a provider always answers alike, and starts the provider only for a call that needs it.

mod descriptions;
mod environment;
mod self_contained;
mod store;
mod stored_answer;
mod trimming;
mod validations;

use std::sync::Arc;
use std::time::Duration;

use descriptions::Descriptions;
use http::{Request, Response};
use journal::event::{Abort, Event, Refused};
use journal::fault_rule::Channel;
use os::clock::{self, Micros};
use os::exit::Exit;
use protocol::rpc::Carries;
use protocol::{Rpc, codes};
use self_contained::SecondProcess;
use serde::{Deserialize, Serialize};
pub use store::CacheStore;
use text::token::TokenKey;
use tower::{ServiceExt as _, service_fn};
pub use trimming::Trimming;
use validations::Validations;

use super::Backend;
use super::live::LiveProvider;
use crate::provider::StartError;
use crate::relay::{Body, BodyStart, Notices, Relay, bodies};
use crate::worker::Worker;

const HANDSHAKE: &str = "handshake";
/// After this the provider answers instead. A longer wait would pass for a slow start of the provider's.
const PATIENCE: Duration = Duration::from_secs(3);
/// Terraform allows a plugin 2 s to exit.
const LAST_WRITES: Duration = Duration::from_millis(500);

pub struct CacheSettings {
    pub store: CacheStore,
    /// Present if slow validations of the provider's configuration are to be remembered.
    pub validation_key: Option<TokenKey>,
    /// Present if a schema from disk is to have only the types that are in use.
    pub trimming: Option<Trimming>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct StoredHandshake {
    protocol: u32,
    took: Micros,
}

pub struct CachedProvider<'a> {
    provider: LiveProvider<'a>,
    store: Arc<Worker<CacheStore>>,
    answers: Arc<Answers>,
    /// Set if the handshake came from the cache, so that the provider is still to be started.
    cached_protocol: Option<u32>,
    /// Set if the provider gave it. It is stored once Terraform has had it.
    new_handshake: Option<StoredHandshake>,
}

impl<'a> CachedProvider<'a> {
    pub fn new(provider: LiveProvider<'a>, settings: CacheSettings) -> Self {
        let CacheSettings { store, validation_key, trimming } = settings;
        let journal = provider.journal;
        let second_process = SecondProcess::like(&(provider.command)(), store.clone());
        let store = Worker::start("cache", journal, PATIENCE, store);
        let answers = Answers {
            descriptions: Descriptions::new(store.clone(), trimming, second_process, journal),
            validations: validation_key.map(|key| Validations::new(store.clone(), key, journal)),
        };
        Self { provider, store, answers: Arc::new(answers), cached_protocol: None, new_handshake: None }
    }
}

impl Backend for CachedProvider<'_> {
    async fn start(&mut self) -> Result<u32, StartError> {
        if let Some(StoredHandshake { protocol, took }) = self.store.ask(|store| store.get(HANDSHAKE)).await.flatten() {
            let tls = self.provider.identity.is_some();
            self.provider.journal.record(Event::StoodIn { protocol, tls, saved: Some(took) });
            self.cached_protocol = Some(protocol);
            return Ok(protocol);
        }
        let started = clock::now();
        let protocol = self.provider.start().await?;
        self.new_handshake = Some(StoredHandshake { protocol, took: clock::now() - started });
        Ok(protocol)
    }

    fn connect(&self, notices: Notices) -> Relay {
        let provider = self.provider.connect(notices);
        let answers = self.answers.clone();
        Relay::new(service_fn(move |request| answers.clone().call(request, provider.clone())))
    }

    async fn wait_for_end(&self) -> Exit {
        if let Some(handshake) = self.new_handshake {
            self.store.tell(move |store| store.put(HANDSHAKE, &handshake));
        }
        let exit = match self.cached_protocol {
            Some(protocol) => self.provider.run_when_needed(protocol).await,
            None => self.provider.wait_for_end().await,
        };
        let _ = tokio::time::timeout(LAST_WRITES, self.store.ask(|_| ())).await;
        exit
    }
}

struct Answers {
    descriptions: Descriptions,
    validations: Option<Validations>,
}

impl Answers {
    async fn call(self: Arc<Self>, request: Request<Body>, provider: Relay) -> Result<Response<Body>, Abort> {
        let rpc = Rpc::at(request.uri().path());
        if rpc.describes_provider() {
            return self.descriptions.call(request, provider).await;
        }
        if !rpc.is_go_plugins() {
            self.descriptions.prepare_for_work(provider.clone()).await;
        }
        match &self.validations {
            Some(validations) if rpc == Rpc::ValidateProviderConfig => validations.call(request, provider).await,
            _ if matches!(rpc.carries(), Carries::Resource | Carries::DataSource) => {
                self.call_unless_emptied(rpc, request, provider).await
            }
            _ => provider.oneshot(request).await,
        }
    }

    /// The CLI would give the provider such an object with no attributes, and take none of those that come back.
    async fn call_unless_emptied(
        &self,
        rpc: Rpc,
        request: Request<Body>,
        provider: Relay,
    ) -> Result<Response<Body>, Abort> {
        let emptied = self.descriptions.emptied().await;
        if emptied.is_empty() {
            return provider.oneshot(request).await;
        }
        let (head, body) = request.into_parts();
        let mut start = BodyStart::new(Channel::Rpc, rpc.fields().0, &head.headers, body);
        let Some(name) = start.type_name().await.filter(|name| emptied.contains(name)) else {
            return provider.oneshot(Request::from_parts(head, start.restore())).await;
        };
        start.discard().await;
        let reason = format!(
            "tfshim: --fast left out the schema of {name}, which nothing named when the command began. The provider \
             was not sent this call. Run the command again, or without --fast"
        );
        Ok(bodies::refusal(Refused::TypeEmptied, codes::FAILED_PRECONDITION, &reason))
    }
}
