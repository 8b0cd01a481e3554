//! Remembers that a slow validation of the provider's configuration had nothing to say.
//!
//! The configuration holds credentials, and so may the answer. All that is stored is a keyed digest and a time.

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response, response};
use http_body_util::BodyExt as _;
use journal::Journal;
use journal::event::{Abort, Event, Party};
use os::clock::{self, MILLISECOND, Micros, Timestamp};
use os::files::Identity;
use protocol::checks::CallValues;
use protocol::summary::MessageReader;
use protocol::value::Value;
use protocol::{Rpc, framing};
use text::token::TokenKey;
use tower::{Layer as _, ServiceExt as _};

use super::CacheStore;
use crate::backend::on_demand::waited_for_start;
use crate::relay::observe::{Ending, ObserveLayer, Observer};
use crate::relay::{Body, CallStreams, Relay, bodies, call_number};
use crate::worker::Worker;

const RPC: Rpc = Rpc::ValidateProviderConfig;
/// A quicker one is left to the provider, whose answer is always the surer.
const LEAST_WORTH_REMEMBERING: Micros = 250 * MILLISECOND;
const MOST_ELEMENTS: u64 = 30_000;

pub struct Validations {
    store: Arc<Worker<CacheStore>>,
    key: TokenKey,
    journal: Journal,
}

impl Validations {
    pub fn new(store: Arc<Worker<CacheStore>>, key: TokenKey, journal: &Journal) -> Self {
        Self { store, key, journal: journal.clone() }
    }

    pub async fn call(&self, request: Request<Body>, provider: Relay) -> Result<Response<Body>, Abort> {
        let (head, body) = request.into_parts();
        let asked = body.collect().await?.to_bytes();
        let (key, question) = (self.key.clone(), asked.clone());
        let look_up =
            move |store: &mut CacheStore| entry_name(store, &key, &question).map(|name| (store.get(&name), name));
        let (took, name) = self.store.ask(look_up).await.flatten().unzip();
        if let Some(Some(took)) = took {
            if let Some(call) = call_number(&head.extensions) {
                self.journal.record(Event::Cached { call, saved: took });
            }
            // The real answer may also have the configuration with its defaults, which neither CLI uses.
            return Ok(bodies::grpc_answer(framing::frame(&[]), 0, ""));
        }
        let store = self.store.clone();
        let saving = ObserveLayer::new(Party::Terraform, self.journal.clone(), move |_| ValidationSaver {
            store: store.clone(),
            name: name.clone(),
            started: clock::now(),
            reader: MessageReader::new(RPC.fields().1),
        });
        saving.layer(provider).oneshot(Request::from_parts(head, bodies::whole(asked, None))).await
    }
}

/// It stands for all that a validation can look at: its request, the environment, and the files that it names.
fn entry_name(store: &CacheStore, key: &TokenKey, request: &Bytes) -> Option<String> {
    let config = CallValues::decode(RPC, request, &Bytes::new(), MOST_ELEMENTS).ok()?.config?;
    let mut surroundings = store.rotating.clone();
    describe_files(&config, &mut surroundings);
    Some(key.token(&[&request[..], surroundings.as_bytes()].concat()))
}

#[expect(clippy::disallowed_methods, reason = "it is a job of the cache's worker")]
fn describe_files(value: &Value, description: &mut String) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| describe_files(item, description)),
        Value::Map(members) => members.iter().for_each(|(_, member)| describe_files(member, description)),
        _ => {
            if let Some(Ok(file)) = value.as_str().map(|text| Identity::of(&as_path(text))) {
                *description += &format!(" {file:?}");
            }
        }
    }
}

fn as_path(text: &str) -> PathBuf {
    match (text.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => text.into(),
    }
}

struct ValidationSaver {
    store: Arc<Worker<CacheStore>>,
    /// Absent if the request cannot be read.
    name: Option<String>,
    started: Timestamp,
    reader: MessageReader,
}

impl Observer for ValidationSaver {
    fn response_head(&mut self, head: &response::Parts) {
        self.started = self.started + waited_for_start(head);
    }

    fn response_data(&mut self, data: &Bytes) {
        self.reader.feed(data);
    }

    fn ended(&mut self, ending: Ending, _: &CallStreams) {
        let Ending::Complete { trailers: Some(trailers) } = ending else { return };
        let summary = &self.reader.summary;
        let is_clean = bodies::grpc_status(trailers) == Some(0)
            && summary.complete_messages == 1
            && summary.diagnostics.is_empty();
        let took = clock::now() - self.started;
        if let Some(name) = self.name.take()
            && is_clean
            && took >= LEAST_WORTH_REMEMBERING
        {
            self.store.tell(move |store| store.put(&name, &took));
        }
    }
}
