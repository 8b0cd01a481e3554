//! Answers a provider's descriptions of itself from disk, and starts the provider only for a call that needs it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use facts::event::{Abort, Event, Party, Severity};
use facts::journal::Journal;
use facts::protocol::summary::MessageReader;
use facts::protocol::{Rpc, framing, schema};
use http::{HeaderMap, Request, Response, response};
use http_body::Frame;
use http_body_util::BodyExt as _;
use os::clock::{self, Micros};
use os::exit::Exit;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;
use tower::{Layer, ServiceExt as _, service_fn};

use super::Backend;
use super::live::LiveProvider;
use super::schema_store::SchemaStore;
use crate::provider::StartError;
use crate::relay::observe::{Ending, ObserveLayer, Observer};
use crate::relay::{Body, CallStreams, Notices, Relay, bodies, call_number};

const HANDSHAKE: &str = "handshake";
/// Terraform takes no larger schema.
const LARGEST_ANSWER: usize = 64 * 1024 * 1024;

#[derive(Serialize, Deserialize)]
struct StoredHandshake {
    protocol: u32,
    took: Micros,
}

#[derive(Default, Serialize, Deserialize)]
struct StoredAnswer {
    headers: Vec<(String, Vec<u8>)>,
    /// Absent where the headers were all.
    trailers: Option<Vec<(String, Vec<u8>)>>,
    took: Micros,
}

pub struct CachedProvider<'a> {
    provider: LiveProvider<'a>,
    cache: Arc<Cache>,
    /// Set if the handshake came from the cache, so that the provider is still to be started.
    cached_protocol: Option<u32>,
    /// Set if the provider gave it. It is stored once Terraform has had it.
    new_handshake: Option<StoredHandshake>,
}

impl<'a> CachedProvider<'a> {
    pub fn new(provider: LiveProvider<'a>, store: SchemaStore) -> Self {
        let cache = Cache {
            store,
            journal: provider.journal.clone(),
            withheld_schema_request: OnceLock::new(),
            withheld_request_was_sent: OnceCell::new(),
            is_bypassed: AtomicBool::new(false),
        };
        Self { provider, cache: Arc::new(cache), cached_protocol: None, new_handshake: None }
    }
}

impl Backend for CachedProvider<'_> {
    async fn start(&mut self) -> Result<u32, StartError> {
        if let Some((StoredHandshake { protocol, took }, _)) = self.cache.store.get(HANDSHAKE) {
            let tls = self.provider.identity.is_some();
            self.cache.journal.record(Event::StoodIn { protocol, tls, saved: Some(took) });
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
        let cache = self.cache.clone();
        Relay::new(service_fn(move |request| cache.clone().call(request, provider.clone())))
    }

    async fn wait_for_end(&self) -> Exit {
        if let Some(handshake) = &self.new_handshake {
            self.cache.store.put(HANDSHAKE, handshake, &[]);
        }
        match self.cached_protocol {
            Some(protocol) => self.provider.run_when_needed(protocol).await,
            None => self.provider.wait_for_end().await,
        }
    }
}

struct Cache {
    store: SchemaStore,
    journal: Journal,
    /// The path of the schema request that we answered for a provider that insists on getting it.
    withheld_schema_request: OnceLock<String>,
    withheld_request_was_sent: OnceCell<()>,
    is_bypassed: AtomicBool,
}

impl Cache {
    async fn call(self: Arc<Self>, request: Request<Body>, provider: Relay) -> Result<Response<Body>, Abort> {
        let rpc = Rpc::at(request.uri().path());
        if rpc.describes_provider() {
            return self.describe(rpc, request, provider).await;
        }
        if !rpc.is_go_plugins() {
            self.is_bypassed.store(true, Ordering::Relaxed);
            self.send_withheld_request(provider.clone()).await;
        }
        provider.oneshot(request).await
    }

    async fn describe(&self, rpc: Rpc, request: Request<Body>, provider: Relay) -> Result<Response<Body>, Abort> {
        let (head, body) = request.into_parts();
        let path = head.uri.path().to_owned();
        let asked = body.collect().await?.to_bytes();
        // These requests have no fields today. One that has is not the same question, and neither is one that is
        // put to a provider that has been configured.
        let is_cacheable = asked[..] == framing::frame(&[]) && !self.is_bypassed.load(Ordering::Relaxed);
        if is_cacheable && let Some((answer, body)) = self.store.get::<StoredAnswer>(&path) {
            if rpc == Rpc::GetProviderSchema && !framing::messages(&body).any(schema::is_optional) {
                let _ = self.withheld_schema_request.set(path);
            }
            if let Some(call) = call_number(&head.extensions) {
                self.journal.record(Event::Cached { call, saved: answer.took });
            }
            return Ok(answer.into_response(body));
        }

        self.send_withheld_request(provider.clone()).await;
        let store = self.store.clone();
        let saving = ObserveLayer::new(Party::Terraform, self.journal.clone(), move |_| AnswerSaver {
            store: store.clone(),
            path: path.clone(),
            started: clock::now(),
            answer: StoredAnswer::default(),
            body: is_cacheable.then(Vec::new),
        });
        saving.layer(provider).oneshot(Request::from_parts(head, bodies::whole(asked, None))).await
    }

    async fn send_withheld_request(&self, provider: Relay) {
        let Some(path) = self.withheld_schema_request.get() else { return };
        let send = async {
            let request = bodies::grpc_request(path, framing::frame(&[]))?;
            let mut body = provider.oneshot(request).await?.into_body();
            while body.frame().await.transpose()?.is_some() {}
            Ok::<_, Abort>(())
        };
        // If that fails, so will the call that waits for it, with the real reason.
        self.withheld_request_was_sent.get_or_init(|| async { send.await.unwrap_or_default() }).await;
    }
}

impl StoredAnswer {
    fn into_response(self, body: Bytes) -> Response<Body> {
        let trailers = self.trailers.map(|trailers| Ok(Frame::trailers(from_pairs(&trailers))));
        let mut response = Response::new(bodies::whole(body, trailers));
        *response.headers_mut() = from_pairs(&self.headers);
        response
    }
}

struct AnswerSaver {
    store: SchemaStore,
    path: String,
    started: Micros,
    answer: StoredAnswer,
    /// Absent if the answer is not to be kept.
    body: Option<Vec<u8>>,
}

impl Observer for AnswerSaver {
    fn response_head(&mut self, head: &response::Parts) {
        self.answer.headers = to_pairs(&head.headers);
    }

    fn response_data(&mut self, data: &Bytes) {
        let Some(body) = &mut self.body else { return };
        body.extend_from_slice(data);
        if body.len() > LARGEST_ANSWER {
            self.body = None;
        }
    }

    fn ended(&mut self, ending: Ending, _: &CallStreams) {
        let Ending::Complete { trailers } = ending else { return };
        let Some(body) = &self.body else { return };
        let rpc = Rpc::at(&self.path);
        let succeeded = trailers.and_then(bodies::grpc_status) == Some(0) && is_one_message_with_no_error(rpc, body);
        // That a binary lacks a newer method is no error but a fact about it, and Terraform asks on every launch.
        let is_absent = bodies::grpc_status(&from_pairs(&self.answer.headers)) == Some(facts::codes::UNIMPLEMENTED);
        if succeeded || (is_absent && rpc != Rpc::GetProviderSchema) {
            self.answer.trailers = trailers.map(to_pairs);
            self.answer.took = clock::now() - self.started;
            self.store.put(&self.path, &self.answer, body);
        }
    }
}

fn is_one_message_with_no_error(rpc: Rpc, body: &[u8]) -> bool {
    let (_, response_fields) = rpc.fields();
    let mut reader = MessageReader::new(response_fields);
    reader.feed(body);
    let has_error = reader.summary.diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error);
    reader.summary.complete_messages == 1 && !has_error
}

fn to_pairs(headers: &HeaderMap) -> Vec<(String, Vec<u8>)> {
    headers.iter().map(|(name, value)| (name.to_string(), value.as_bytes().to_vec())).collect()
}

fn from_pairs(pairs: &[(String, Vec<u8>)]) -> HeaderMap {
    pairs.iter().filter_map(|(name, value)| Some((name.parse().ok()?, value[..].try_into().ok()?))).collect()
}
