//! The layer that answers a provider's descriptions of itself from disk, and fills the disk from its answers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use facts::event::{Abort, Event, Exchange, Party, Severity};
use facts::journal::Journal;
use facts::protocol::summary::MessageReader;
use facts::protocol::{self, Method, framing, schema};
use http::{HeaderMap, Request, Response, response};
use http_body::Frame;
use http_body_util::BodyExt as _;
use os::clock::{self, Micros};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;
use tower::{Layer, ServiceExt as _, service_fn};

use super::schema_store::Store;
use crate::relay::observe::{Ending, ObserveLayer, Observer};
use crate::relay::probe::Probe;
use crate::relay::{Body, Relay, bodies};

const HANDSHAKE: &str = "handshake";
/// Terraform takes no larger schema.
const LARGEST_ANSWER: usize = 64 * 1024 * 1024;

#[derive(Serialize, Deserialize)]
pub struct Handshake {
    pub protocol: u32,
    pub took: Micros,
}

#[derive(Default, Serialize, Deserialize)]
struct Answer {
    headers: Vec<(String, Vec<u8>)>,
    /// Absent where the headers were all.
    trailers: Option<Vec<(String, Vec<u8>)>>,
    took: Micros,
}

#[derive(Clone)]
pub struct SchemaCache(Arc<Shared>);

struct Shared {
    store: Store,
    journal: Journal,
    /// The path of the schema request that we answered for a provider that insists on getting it.
    owed: std::sync::OnceLock<String>,
    paid: OnceCell<()>,
    is_bypassed: AtomicBool,
}

impl SchemaCache {
    pub fn new(store: Store, journal: &Journal) -> Self {
        Self(Arc::new(Shared {
            store,
            journal: journal.clone(),
            owed: Default::default(),
            paid: OnceCell::new(),
            is_bypassed: AtomicBool::new(false),
        }))
    }

    pub fn handshake(&self) -> Option<Handshake> {
        self.0.store.get(HANDSHAKE).map(|(handshake, _)| handshake)
    }

    pub fn remember_handshake(&self, handshake: &Handshake) {
        self.0.store.put(HANDSHAKE, handshake, &[]);
    }

    async fn call(self, request: Request<Body>, provider: Relay) -> Result<Response<Body>, Abort> {
        let (shared, path) = (&self.0, request.uri().path().to_owned());
        let Some(method) = Method::at(&path).filter(|method| protocol::describes_provider(method.name)) else {
            if !protocol::is_go_plugins(&path) {
                shared.is_bypassed.store(true, Ordering::Relaxed);
                self.ask_for_owed_schema(provider.clone()).await;
            }
            return provider.oneshot(request).await;
        };
        let (head, body) = request.into_parts();
        let asked = body.collect().await?.to_bytes();
        // These requests have no fields today. One that has is not the same question, and neither is one that is
        // put to a provider that has been configured.
        let is_plain = asked[..] == framing::frame(&[]) && !shared.is_bypassed.load(Ordering::Relaxed);
        if let Some((answer, body)) = is_plain.then(|| shared.store.get::<Answer>(&path)).flatten() {
            if method.name == "GetProviderSchema" && !framing::messages(&body).any(schema::is_optional) {
                let _ = shared.owed.set(path);
            }
            let call = head.extensions.get::<Exchange>().and_then(|exchange| exchange.call());
            call.into_iter().for_each(|call| shared.journal.record(Event::Cached { call, saved: answer.took }));
            let mut response = Response::new(bodies::whole(
                body,
                answer.trailers.map(|trailers| Ok(Frame::trailers(from_pairs(&trailers)))),
            ));
            *response.headers_mut() = from_pairs(&answer.headers);
            return Ok(response);
        }
        self.ask_for_owed_schema(provider.clone()).await;
        let store = shared.store.clone();
        let fill = move |_: &mut _| Filler {
            store: store.clone(),
            path: path.clone(),
            method,
            started: clock::now(),
            answer: Answer::default(),
            body: is_plain.then(Vec::new),
        };
        ObserveLayer::new(Party::Terraform, shared.journal.clone(), fill)
            .layer(provider)
            .oneshot(Request::from_parts(head, bodies::whole(asked, None)))
            .await
    }

    async fn ask_for_owed_schema(&self, provider: Relay) {
        let Some(path) = self.0.owed.get() else { return };
        let ask = async {
            let mut body = provider.oneshot(bodies::grpc_request(path, framing::frame(&[]))?).await?.into_body();
            while body.frame().await.transpose()?.is_some() {}
            Ok::<_, Abort>(())
        };
        // If that fails, so will the call that waits for it, with the real reason.
        self.0.paid.get_or_init(|| async { ask.await.unwrap_or_default() }).await;
    }
}

impl Layer<Relay> for SchemaCache {
    type Service = Relay;

    fn layer(&self, provider: Relay) -> Relay {
        let cache = self.clone();
        Relay::new(service_fn(move |request| cache.clone().call(request, provider.clone())))
    }
}

struct Filler {
    store: Store,
    path: String,
    method: &'static Method,
    started: Micros,
    answer: Answer,
    body: Option<Vec<u8>>,
}

impl Observer for Filler {
    fn request_data(&mut self, _: &Bytes) {}

    fn response_head(&mut self, head: &response::Parts) {
        self.answer.headers = to_pairs(&head.headers);
    }

    fn response_data(&mut self, data: &Bytes) {
        self.body.iter_mut().for_each(|body| body.extend_from_slice(data));
        self.body.take_if(|body| body.len() > LARGEST_ANSWER);
    }

    fn ended(&mut self, ending: Ending, _: &Probe) {
        let (Ending::Complete { trailers }, Some(body)) = (ending, &self.body) else { return };
        let mut read = MessageReader::new(self.method.response);
        read.feed(body);
        let has_errors = read.summary.diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error);
        let is_good = trailers.and_then(|trailers| trailers.get("grpc-status")).is_some_and(|status| status == "0")
            && read.summary.complete_messages == 1
            && !has_errors;
        // That a binary lacks a newer method is no error but a fact about it, and Terraform asks on every launch.
        let is_absent = self.method.name != "GetProviderSchema"
            && self.answer.headers.contains(&("grpc-status".into(), b"12".into()));
        if is_good || is_absent {
            (self.answer.trailers, self.answer.took) = (trailers.map(to_pairs), clock::now() - self.started);
            self.store.put(&self.path, &self.answer, body);
        }
    }
}

fn to_pairs(headers: &HeaderMap) -> Vec<(String, Vec<u8>)> {
    headers.iter().map(|(name, value)| (name.to_string(), value.as_bytes().to_vec())).collect()
}

fn from_pairs(pairs: &[(String, Vec<u8>)]) -> HeaderMap {
    pairs.iter().filter_map(|(name, value)| Some((name.parse().ok()?, value[..].try_into().ok()?))).collect()
}
