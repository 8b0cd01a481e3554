//! One answer on its way to the disk and back. Its body passes in pieces, since a schema can be as large as a shim.

use std::fs::File;
use std::io::{
    Read as _, Seek as _, SeekFrom, {self},
};
use std::ops::Range;

use bytes::Bytes;
use http::{HeaderMap, Response, response};
use http_body::Frame;
use journal::Journal;
use journal::event::{Abort, Party};
use os::clock::{
    Micros, {self},
};
use protocol::schema_file::Piece;
use protocol::summary::MessageReader;
use protocol::{Rpc, Severity, codes};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::Sender;

use super::store::{BodyDraft, CacheStore};
use crate::backend::on_demand::waited_for_start;
use crate::relay::observe::{Ending, ObserveLayer, Observer};
use crate::relay::{Body, CallStreams, bodies};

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
    pub fn into_response(self, file: File, pieces: Option<Vec<Piece>>) -> Response<Body> {
        let pieces = pieces.unwrap_or_else(|| vec![Piece::Kept(0..self.body_bytes)]);
        let body = match self.trailers {
            None => Body::default(),
            Some(trailers) => bodies::generate(async move |frames| {
                let last = match send_pieces(&file, pieces, &frames).await {
                    Ok(()) => Ok(Frame::trailers(from_pairs(&trailers))),
                    Err(_) => Err(Abort::Lost { by: Party::Shim }),
                };
                let _ = frames.send(last).await;
            }),
        };
        let mut response = Response::new(body);
        *response.headers_mut() = from_pairs(&self.headers);
        response
    }
}

async fn send_pieces(file: &File, pieces: Vec<Piece>, frames: &Sender<bodies::Item>) -> io::Result<()> {
    let send = async |data: Vec<u8>| frames.send(Ok(Frame::data(data.into()))).await.map_err(io::Error::other);
    for piece in pieces {
        match piece {
            Piece::New(data) => send(data).await?,
            Piece::Kept(range) => {
                for start in range.clone().step_by(LARGEST_PIECE) {
                    send(read(file, start..range.end.min(start + LARGEST_PIECE as u64))?).await?;
                }
            }
        }
    }
    Ok(())
}

fn read(mut file: &File, range: Range<u64>) -> io::Result<Vec<u8>> {
    let mut data = vec![0; range.clone().count()];
    file.seek(SeekFrom::Start(range.start))?;
    file.read_exact(&mut data)?;
    Ok(data)
}

/// Stores each good answer under the path of its request.
pub fn saving_layer(store: &CacheStore, journal: &Journal) -> ObserveLayer {
    let store = store.clone();
    ObserveLayer::new(Party::Terraform, journal.clone(), move |head| {
        let (_, response_fields) = Rpc::at(head.uri.path()).fields();
        AnswerSaver {
            store: store.clone(),
            path: head.uri.path().to_owned(),
            started: clock::now(),
            answer: StoredAnswer::default(),
            reader: MessageReader::new(response_fields),
            body: store.begin_body().ok(),
        }
    })
}

struct AnswerSaver {
    store: CacheStore,
    path: String,
    started: Micros,
    answer: StoredAnswer,
    reader: MessageReader,
    /// Absent if the answer cannot be kept.
    body: Option<BodyDraft>,
}

impl Observer for AnswerSaver {
    fn response_head(&mut self, head: &response::Parts) {
        self.answer.headers = to_pairs(&head.headers);
        self.started += waited_for_start(head);
    }

    fn response_data(&mut self, data: &Bytes) {
        let Some(body) = &mut self.body else { return };
        self.reader.feed(data);
        self.answer.body_bytes += data.len() as u64;
        if self.answer.body_bytes > LARGEST_ANSWER || body.add(data).is_err() {
            self.body = None;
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
        if !(succeeded || (is_absent && Rpc::at(&self.path) != Rpc::GetProviderSchema)) {
            return;
        }
        let Some(Ok(digest)) = self.body.take().map(|body| self.store.keep_body(body)) else { return };
        self.answer.body_digest = digest;
        self.answer.trailers = trailers.map(to_pairs);
        self.answer.took = clock::now().saturating_sub(self.started);
        self.store.put(&self.path, &self.answer);
    }
}

fn to_pairs(headers: &HeaderMap) -> Vec<(String, Vec<u8>)> {
    headers.iter().map(|(name, value)| (name.to_string(), value.as_bytes().to_vec())).collect()
}

fn from_pairs(pairs: &[(String, Vec<u8>)]) -> HeaderMap {
    pairs.iter().filter_map(|(name, value)| Some((name.parse().ok()?, value[..].try_into().ok()?))).collect()
}
