//! A provider's descriptions of itself, such as its schema.

use std::collections::HashSet;
use std::fs::File;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use http::{Request, Response};
use http_body_util::BodyExt as _;
use journal::Journal;
use journal::event::{Abort, Event};
use protocol::schema_file::{Outline, Piece};
use protocol::{Rpc, framing, rpc};
use tokio::sync::OnceCell;
use tower::{Layer as _, ServiceExt as _};

use super::CacheStore;
use super::self_contained::{
    SecondProcess, {self},
};
use super::stored_answer::{
    StoredAnswer, {self},
};
use super::trimming::{Decision, Trimming};
use crate::relay::{Body, Relay, bodies, call_number};

pub struct Descriptions {
    store: CacheStore,
    trimming: Option<Trimming>,
    emptied: OnceLock<HashSet<String>>,
    second_process: SecondProcess,
    journal: Journal,
    /// The path of the schema request that we answered for a provider that insists on getting it.
    withheld_schema_request: OnceLock<String>,
    withheld_request_was_sent: OnceCell<()>,
    is_bypassed: AtomicBool,
}

impl Descriptions {
    pub fn new(
        store: CacheStore,
        trimming: Option<Trimming>,
        second_process: SecondProcess,
        journal: &Journal,
    ) -> Self {
        Self {
            store,
            trimming,
            emptied: OnceLock::new(),
            second_process,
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
        let is_self_contained = self.is_self_contained(&path);
        let is_cacheable = asked[..] == framing::frame(&[])
            && !self.is_bypassed.load(Ordering::Relaxed)
            && is_self_contained != Some(false);
        if is_cacheable
            && is_self_contained.is_some()
            && let Some((answer, body)) = StoredAnswer::load(&self.store, &path)
        {
            if let Some(call) = call_number(&head.extensions) {
                self.journal.record(Event::Cached { call, saved: answer.took });
            }
            let pieces = if Rpc::at(&path) == Rpc::GetProviderSchema { self.prepare_schema(&body, path) } else { None };
            return Ok(answer.into_response(body, pieces));
        }

        let is_schema = Rpc::at(&path) == Rpc::GetProviderSchema;
        if let Some(trimming) = self.trimming.as_ref().filter(|_| is_schema) {
            trimming.decide(None);
        }
        self.send_withheld_request(provider.clone()).await;
        let request = Request::from_parts(head, bodies::whole(asked, None));
        if !is_cacheable {
            return provider.oneshot(request).await;
        }
        let answer = stored_answer::saving_layer(&self.store, &self.journal).layer(provider).oneshot(request);
        if !is_schema {
            return answer.await;
        }
        // The launch may end as soon as the CLI has its answer.
        tokio::join!(answer, self.second_process.ask_once(&self.store, &path)).0
    }

    /// Absent until the cache has been filled. `path` is that of any description.
    fn is_self_contained(&self, path: &str) -> Option<bool> {
        let of_schema = rpc::path_in(rpc::protocol_at(path), "/tfplugin6.Provider/GetProviderSchema");
        let verdict = self_contained::verdict(&self.store, self.store.get::<StoredAnswer>(&of_schema)?.body_bytes)?;
        if !verdict {
            self.journal.record(Event::SchemaFromOutside);
        }
        Some(verdict)
    }

    /// Gives the pieces of a trimmed schema, if that is what is to be sent.
    fn prepare_schema(&self, body: &File, path: String) -> Option<Vec<Piece>> {
        let outline = Outline::read(body);
        if !outline.as_ref().is_some_and(|outline| outline.is_optional) {
            let _ = self.withheld_schema_request.set(path);
        }
        match self.trimming.as_ref()?.decide(outline.as_ref()) {
            Decision::Emptied(unused) => {
                self.journal.record(Event::SchemaTrimmed { types: unused.len() });
                Some(outline?.with_empty_types(&unused))
            }
            Decision::Whole(reason) => {
                self.journal.record(Event::SchemaKeptWhole { reason: reason? });
                None
            }
        }
    }

    /// The types of which the CLI has been given no attributes, by this launch or an earlier one.
    pub fn emptied(&self) -> &HashSet<String> {
        self.emptied.get_or_init(|| self.trimming.as_ref().map(Trimming::emptied).unwrap_or_default())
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
