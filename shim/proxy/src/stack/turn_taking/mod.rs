//! Under `--exact-addresses`, lets answers go one at a time, each once the resource that got the last has moved on.
//!
//! The providers still work on many calls at once. But the CLI's log then shows, by its order alone, whose each is.

mod policy;
mod turns;

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{Request, Response};
use http_body::Frame;
use http_body_util::BodyExt as _;
use journal::Journal;
use journal::event::Abort;
use os::clock::{
    Micros, {self},
};
use os::memory_file::MemoryFile;
use os::threads::lock;
use protocol::Rpc;
use protocol::summary::MessageReader;
use tower::{Layer, Service};
use turns::Turns;

use crate::relay::{Answer, Body, Relay};

/// On a response: how long it waited for its turn.
#[derive(Clone, Copy)]
pub struct Held(pub Micros);

#[derive(Clone)]
pub struct TurnTakingLayer(Turns);

impl TurnTakingLayer {
    /// `folder` is the command's, through which its launches take turns.
    pub fn start(cli_log: Arc<MemoryFile>, folder: &Path, journal: &Journal) -> io::Result<Self> {
        Turns::start(cli_log, folder, journal).map(Self)
    }
}

impl Layer<Relay> for TurnTakingLayer {
    type Service = TurnTaking;

    fn layer(&self, inner: Relay) -> TurnTaking {
        TurnTaking { inner, turns: self.0.clone() }
    }
}

#[derive(Clone)]
pub struct TurnTaking {
    inner: Relay,
    turns: Turns,
}

impl Service<Request<Body>> for TurnTaking {
    type Response = Response<Body>;
    type Error = Abort;
    type Future = Answer;

    fn poll_ready(&mut self, context: &mut Context) -> Poll<Result<(), Abort>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Answer {
        let rpc = Rpc::at(request.uri().path());
        if !policy::is_part_of_a_visit(rpc) {
            return self.inner.call(request);
        }
        let type_name = Arc::new(Mutex::new(None));
        let turns = self.turns.clone();
        let answer = self.inner.call(request.map(|body| read_request(rpc, body, turns.clone(), type_name.clone())));
        Box::pin(async move {
            let mut response = answer.await?;
            let Some(type_name) = lock(&type_name).take() else { return Ok(response) };
            // A crash while the answer to a change waited would lose its state.
            if !rpc.changes_things() {
                let answered_at = clock::now();
                turns.wait_for_turn(type_name).await;
                response.extensions_mut().insert(Held(clock::now().saturating_sub(answered_at)));
            }
            Ok(response)
        })
    }
}

/// Tells of the call's arrival once its request is whole, and leaves its type in `type_name`.
fn read_request(rpc: Rpc, body: Body, turns: Turns, type_name: Arc<Mutex<Option<String>>>) -> Body {
    let (fields, _) = rpc.fields();
    let mut request = MessageReader::new(fields);
    let read = move |frame: Frame<Bytes>| {
        let Some(data) = frame.data_ref() else { return frame };
        request.feed(data);
        if request.summary.complete_messages > 0
            && let Some(name) = request.summary.subject.type_name.take()
        {
            if policy::shows_a_move(rpc) {
                turns.note_next_call(&name);
            }
            *lock(&type_name) = Some(name);
        }
        frame
    };
    body.map_frame(read).boxed_unsync()
}
