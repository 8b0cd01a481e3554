//! One answer on its way to the disk and back. Its body passes in pieces, since a schema can be as large as a shim.

use std::fs::File;
use std::io::{self, Read as _, Seek as _, SeekFrom};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::{HeaderMap, Response, response};
use http_body::Frame;
use journal::Journal;
use journal::event::{Abort, Party};
use os::clock::{self, Micros, Timestamp};
use os::threads::lock;
use protocol::schema_file::Piece;
use protocol::summary::MessageReader;
use protocol::{Rpc, Severity, codes};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::Sender;

use super::store::{BodyDraft, CacheStore};
use crate::backend::on_demand::waited_for_start;
use crate::relay::observe::{Ending, ObserveLayer, Observer};
use crate::relay::{Body, CallStreams, bodies};
use crate::worker::Worker;

/// Terraform takes no larger schema.
const LARGEST_ANSWER: u64 = 64 * 1024 * 1024;
const LARGEST_PIECE: usize = 64 * 1024;

#[derive(Default, Serialize, Deserialize)]
pub struct StoredAnswer {
    headers: Vec<(String, Vec<u8>)>,
    /// Absent where the headers were all.
    trailers: Option<Vec<(String, Vec<u8>)>>,
    body_digest: String,
    pub body_bytes: u64,
    pub took: Micros,
}

impl StoredAnswer {
    pub fn load(store: &CacheStore, path: &str) -> Option<(Self, File)> {
        let answer: Self = store.get(path)?;
        let body = store.open_body(&answer.body_digest)?;
        Some((answer, body))
    }

    /// With no pieces, the body is sent as it is.
    pub fn into_response(
        self,
        store: Arc<Worker<CacheStore>>,
        file: File,
        pieces: Option<Vec<Piece>>,
    ) -> Response<Body> {
        let pieces = pieces.unwrap_or_else(|| vec![Piece::Kept(0..self.body_bytes)]);
        let body = match self.trailers {
            None => Body::default(),
            Some(trailers) => bodies::generate(async move |frames| {
                let last = match send_pieces(&store, file, pieces, &frames).await {
                    Some(()) => Ok(Frame::trailers(from_pairs(&trailers))),
                    None => Err(Abort::Lost { by: Party::Shim }),
                };
                let _ = frames.send(last).await;
            }),
        };
        let mut response = Response::new(body);
        *response.headers_mut() = from_pairs(&self.headers);
        response
    }
}

async fn send_pieces(
    store: &Worker<CacheStore>,
    file: File,
    pieces: Vec<Piece>,
    frames: &Sender<bodies::Item>,
) -> Option<()> {
    let file = Arc::new(file);
    let send = async |data: Vec<u8>| frames.send(Ok(Frame::data(data.into()))).await.ok();
    for piece in pieces {
        match piece {
            Piece::New(data) => send(data).await?,
            Piece::Kept(range) => {
                for start in range.clone().step_by(LARGEST_PIECE) {
                    let (file, end) = (file.clone(), range.end.min(start + LARGEST_PIECE as u64));
                    send(store.insist(move |_| read(&file, start..end)).await?.ok()?).await?;
                }
            }
        }
    }
    Some(())
}

fn read(mut file: &File, range: Range<u64>) -> io::Result<Vec<u8>> {
    let mut data = vec![0; range.clone().count()];
    file.seek(SeekFrom::Start(range.start))?;
    file.read_exact(&mut data)?;
    Ok(data)
}

/// Stores each good answer under the path of its request.
pub fn saving_layer(store: &Arc<Worker<CacheStore>>, journal: &Journal) -> ObserveLayer {
    let store = store.clone();
    ObserveLayer::new(Party::Terraform, journal.clone(), move |head| {
        let (_, response_fields) = Rpc::at(head.uri.path()).fields();
        let body = Arc::<Mutex<_>>::default();
        let draft = body.clone();
        store.tell(move |store| *lock(&draft) = store.begin_body().ok());
        AnswerSaver {
            store: store.clone(),
            path: head.uri.path().to_owned(),
            started: clock::now(),
            answer: StoredAnswer::default(),
            reader: MessageReader::new(response_fields),
            body,
        }
    })
}

struct AnswerSaver {
    store: Arc<Worker<CacheStore>>,
    path: String,
    started: Timestamp,
    answer: StoredAnswer,
    reader: MessageReader,
    /// Only the worker touches it. Absent if the answer cannot be kept.
    body: Arc<Mutex<Option<BodyDraft>>>,
}

impl Drop for AnswerSaver {
    /// A draft that was not kept is removed with its last owner, which must be the worker.
    fn drop(&mut self) {
        let body = std::mem::take(&mut self.body);
        self.store.tell(move |_| drop(body));
    }
}

impl Observer for AnswerSaver {
    fn response_head(&mut self, head: &response::Parts) {
        self.answer.headers = to_pairs(&head.headers);
        self.started = self.started + waited_for_start(head);
    }

    fn response_data(&mut self, data: &Bytes) {
        self.reader.feed(data);
        self.answer.body_bytes += data.len() as u64;
        if self.answer.body_bytes <= LARGEST_ANSWER {
            let (body, data) = (self.body.clone(), data.clone());
            self.store.tell(move |_| drop(lock(&body).take_if(|body| body.add(&data).is_err())));
        }
    }

    fn ended(&mut self, ending: Ending, _: &CallStreams) {
        let Ending::Complete { trailers } = ending else { return };
        let summary = &self.reader.summary;
        let has_error = summary.diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error);
        let succeeded =
            trailers.and_then(bodies::grpc_status) == Some(0) && summary.complete_messages == 1 && !has_error;
        // That a binary lacks a newer method is no error but a fact about it, and Terraform asks on every launch.
        let is_absent = bodies::grpc_status(&from_pairs(&self.answer.headers)) == Some(codes::UNIMPLEMENTED);
        let is_worth_keeping = succeeded || (is_absent && Rpc::at(&self.path) != Rpc::GetProviderSchema);
        if !is_worth_keeping || self.answer.body_bytes > LARGEST_ANSWER {
            return;
        }
        let took = clock::now() - self.started;
        let answer = StoredAnswer { trailers: trailers.map(to_pairs), took, ..std::mem::take(&mut self.answer) };
        let (body, path) = (self.body.clone(), self.path.clone());
        self.store.tell(move |store| {
            if let Some(Ok(body_digest)) = lock(&body).take().map(|body| store.keep_body(body)) {
                store.put(&path, &StoredAnswer { body_digest, ..answer });
            }
        });
    }
}

fn to_pairs(headers: &HeaderMap) -> Vec<(String, Vec<u8>)> {
    headers.iter().map(|(name, value)| (name.to_string(), value.as_bytes().to_vec())).collect()
}

fn from_pairs(pairs: &[(String, Vec<u8>)]) -> HeaderMap {
    pairs.iter().filter_map(|(name, value)| Some((name.parse().ok()?, value[..].try_into().ok()?))).collect()
}
