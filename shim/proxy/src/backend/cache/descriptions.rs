//! A provider's descriptions of itself, such as its schema.

use std::fs::File;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use facts::event::{Abort, Event};
use facts::journal::Journal;
use facts::protocol::schema_file::{Outline, Piece};
use facts::protocol::{Rpc, framing};
use http::{Request, Response};
use http_body_util::BodyExt as _;
use tokio::sync::OnceCell;
use tower::{Layer as _, ServiceExt as _};

use super::stored_answer::{self, StoredAnswer};
use super::{CacheStore, UnusedTypes};
use crate::relay::{Body, Relay, bodies, call_number};

/// A schema with less than this in its types is read too quickly to be worth a look at the configuration.
const LEAST_WORTH_TRIMMING: u64 = 256 * 1024;

pub struct Descriptions {
    store: CacheStore,
    unused_types: Option<UnusedTypes>,
    journal: Journal,
    /// The path of the schema request that we answered for a provider that insists on getting it.
    withheld_schema_request: OnceLock<String>,
    withheld_request_was_sent: OnceCell<()>,
    is_bypassed: AtomicBool,
}

impl Descriptions {
    pub fn new(store: CacheStore, unused_types: Option<UnusedTypes>, journal: &Journal) -> Self {
        Self {
            store,
            unused_types,
            journal: journal.clone(),
            withheld_schema_request: OnceLock::new(),
            withheld_request_was_sent: OnceCell::new(),
            is_bypassed: AtomicBool::new(false),
        }
    }

    pub async fn call(&self, request: Request<Body>, provider: Relay) -> Result<Response<Body>, Abort> {
        let (head, body) = request.into_parts();
        let path = head.uri.path().to_owned();
        let asked = body.collect().await?.to_bytes();
        // These requests have no fields today. One that has is not the same question, and neither is one that is
        // put to a provider that has been configured.
        let is_cacheable = asked[..] == framing::frame(&[]) && !self.is_bypassed.load(Ordering::Relaxed);
        if is_cacheable && let Some((answer, body)) = StoredAnswer::load(&self.store, &path) {
            if let Some(call) = call_number(&head.extensions) {
                self.journal.record(Event::Cached { call, saved: answer.took });
            }
            let pieces = if Rpc::at(&path) == Rpc::GetProviderSchema { self.prepare_schema(&body, path) } else { None };
            return Ok(answer.into_response(body, pieces));
        }

        self.send_withheld_request(provider.clone()).await;
        let request = Request::from_parts(head, bodies::whole(asked, None));
        if !is_cacheable {
            return provider.oneshot(request).await;
        }
        stored_answer::saving_layer(&self.store, &self.journal).layer(provider).oneshot(request).await
    }

    /// Gives the pieces of a trimmed schema, if that is what is to be sent.
    fn prepare_schema(&self, body: &File, path: String) -> Option<Vec<Piece>> {
        let outline = Outline::read(body);
        if !outline.as_ref().is_some_and(|outline| outline.is_optional) {
            let _ = self.withheld_schema_request.set(path);
        }
        let outline = outline.filter(|outline| outline.bytes_in_types() >= LEAST_WORTH_TRIMMING)?;
        match self.unused_types.as_ref()?(outline.type_names()) {
            Ok(unused) => {
                self.journal.record(Event::SchemaTrimmed { types: unused.len() });
                Some(outline.with_empty_types(&unused))
            }
            Err(reason) => {
                self.journal.record(Event::SchemaKeptWhole { reason });
                None
            }
        }
    }

    /// For before any call of the provider's that is no description.
    pub async fn prepare_for_work(&self, provider: Relay) {
        self.is_bypassed.store(true, Ordering::Relaxed);
        self.send_withheld_request(provider).await;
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
