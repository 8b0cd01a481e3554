//! A provider's descriptions of itself, such as its schema.

use std::collections::HashSet;
use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::{Request, Response};
use http_body_util::BodyExt as _;
use journal::Journal;
use journal::event::{Abort, Event};
use protocol::schema_file::{Outline, Piece};
use protocol::{Rpc, framing, rpc};
use tokio::sync::OnceCell;
use tower::{Layer as _, ServiceExt as _};

use super::CacheStore;
use super::self_contained::{self, SecondProcess};
use super::stored_answer::{self, StoredAnswer};
use super::trimming::{Decision, Trimming};
use crate::relay::{Body, Relay, bodies, call_number};
use crate::worker::Worker;

pub struct Descriptions {
    store: Arc<Worker<CacheStore>>,
    trimming: Option<Arc<Trimming>>,
    emptied: OnceCell<HashSet<String>>,
    second_process: Arc<Worker<SecondProcess>>,
    journal: Journal,
    /// The path of the schema request that we answered for a provider that insists on getting it.
    withheld_schema_request: OnceLock<String>,
    withheld_request_was_sent: OnceCell<()>,
    is_bypassed: AtomicBool,
}

impl Descriptions {
    pub fn new(
        store: Arc<Worker<CacheStore>>,
        trimming: Option<Trimming>,
        second_process: SecondProcess,
        journal: &Journal,
    ) -> Self {
        Self {
            store,
            trimming: trimming.map(Arc::new),
            emptied: OnceCell::new(),
            second_process: Worker::start("check of a schema", journal, self_contained::TIMEOUT, second_process),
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
        let question = Question {
            path: path.clone(),
            // These requests have no fields today. One that has is not the same question, and neither is one that is
            // put to a provider that has been configured.
            is_the_usual: asked[..] == framing::frame(&[]) && !self.is_bypassed.load(Ordering::Relaxed),
            trimming: self.trimming.clone(),
            journal: self.journal.clone(),
        };
        let stored = self.store.ask(move |store| question.look_up(store)).await;
        if let Some(Stored::Answer { answer, body, pieces, provider_insists }) = stored {
            if let Some(call) = call_number(&head.extensions) {
                self.journal.record(Event::Cached { call, saved: answer.took });
            }
            if provider_insists {
                let _ = self.withheld_schema_request.set(path);
            }
            return Ok(answer.into_response(self.store.clone(), body, pieces));
        }

        self.send_withheld_request(provider.clone()).await;
        let request = Request::from_parts(head, bodies::whole(asked, None));
        if !matches!(stored, Some(Stored::NotYet)) {
            return provider.oneshot(request).await;
        }
        let answer = stored_answer::saving_layer(&self.store, &self.journal).layer(provider).oneshot(request);
        if Rpc::at(&path) != Rpc::GetProviderSchema {
            return answer.await;
        }
        // The launch may end as soon as the CLI has its answer.
        tokio::join!(answer, self.second_process.ask(move |process| process.ask_once(&path))).0
    }

    /// The types of which the CLI has been given no attributes, by this launch or an earlier one.
    pub async fn emptied(&self) -> &HashSet<String> {
        let read = async || {
            let trimming = self.trimming.clone()?;
            // Not the cache's worker, which may hang on another disk.
            Worker::start("guard of emptied types", &self.journal, Duration::MAX, trimming)
                .insist(|it| it.emptied())
                .await
        };
        self.emptied.get_or_init(async || read().await.unwrap_or_default()).await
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

struct Question {
    path: String,
    is_the_usual: bool,
    trimming: Option<Arc<Trimming>>,
    journal: Journal,
}

enum Stored {
    /// `pieces` are those of a trimmed schema. A provider may insist on being asked for its schema all the same.
    Answer {
        answer: StoredAnswer,
        body: File,
        pieces: Option<Vec<Piece>>,
        provider_insists: bool,
    },
    NotYet,
    Never,
}

impl Question {
    fn look_up(self, store: &CacheStore) -> Stored {
        let is_schema = Rpc::at(&self.path) == Rpc::GetProviderSchema;
        let is_self_contained = self.is_self_contained(store);
        let may_answer = self.is_the_usual && is_self_contained == Some(true);
        let Some((answer, body)) = may_answer.then(|| StoredAnswer::load(store, &self.path)).flatten() else {
            if let Some(trimming) = self.trimming.filter(|_| is_schema) {
                trimming.decide(None);
            }
            return if self.is_the_usual && is_self_contained != Some(false) { Stored::NotYet } else { Stored::Never };
        };
        if !is_schema {
            return Stored::Answer { answer, body, pieces: None, provider_insists: false };
        }
        let outline = Outline::read(&body);
        let provider_insists = !outline.as_ref().is_some_and(|outline| outline.is_optional);
        Stored::Answer { answer, body, pieces: self.trim(outline), provider_insists }
    }

    /// Absent until the cache has been filled.
    fn is_self_contained(&self, store: &CacheStore) -> Option<bool> {
        let of_schema = rpc::path_in(rpc::protocol_at(&self.path), "/tfplugin6.Provider/GetProviderSchema");
        let verdict = self_contained::verdict(store, store.get::<StoredAnswer>(&of_schema)?.body_bytes)?;
        if !verdict {
            self.journal.record(Event::SchemaFromOutside);
        }
        Some(verdict)
    }

    fn trim(&self, outline: Option<Outline>) -> Option<Vec<Piece>> {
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
}
