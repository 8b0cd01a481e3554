//! Under `--exact-addresses`, lets answers go one at a time, each once the resource that got the last has moved on.
//!
//! The providers still work on many calls at once. But the CLI's log then shows, by its order alone, whose each is.

mod policy;
mod turns;

use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use http::{Request, Response};
use journal::Journal;
use journal::event::{Abort, Party};
use os::clock::{self, Micros};
use os::memory_file::MemoryFile;
use protocol::Rpc;
use protocol::summary::MessageReader;
use tower::{Layer, ServiceExt as _, service_fn};
use turns::Turns;

use crate::relay::observe::{ObserveLayer, Observer};
use crate::relay::{Body, Relay};

/// On a response: how long it waited for its turn.
#[derive(Clone, Copy)]
pub struct Held(pub Micros);

#[derive(Clone)]
pub struct TurnTakingLayer {
    turns: Turns,
    type_reader: ObserveLayer,
}

/// On a request that is part of a visit: its type, once the request is whole.
#[derive(Clone, Default)]
struct TypeName(Arc<OnceLock<String>>);

impl TurnTakingLayer {
    /// `folder` is the command's, through which its launches take turns.
    pub fn start(cli_log: Arc<MemoryFile>, folder: &Path, journal: &Journal) -> io::Result<Self> {
        let turns = Turns::start(cli_log, folder, journal)?;
        let told = turns.clone();
        let type_reader = ObserveLayer::for_some(Party::Terraform, journal.clone(), move |head| {
            let rpc = Some(Rpc::at(head.uri.path())).filter(|&rpc| policy::is_part_of_a_visit(rpc))?;
            let type_name = head.extensions.get_or_insert_default::<TypeName>().clone();
            Some(TypeReader { rpc, request: MessageReader::new(rpc.fields().0), type_name, turns: told.clone() })
        });
        Ok(Self { turns, type_reader })
    }
}

impl Layer<Relay> for TurnTakingLayer {
    type Service = Relay;

    fn layer(&self, inner: Relay) -> Relay {
        let turns = self.turns.clone();
        let holding = service_fn(move |request| answer_in_turn(request, inner.clone(), turns.clone()));
        Relay::new(self.type_reader.layer(holding))
    }
}

async fn answer_in_turn(request: Request<Body>, inner: Relay, turns: Turns) -> Result<Response<Body>, Abort> {
    // A crash while the answer to a change waited would lose its state.
    let may_wait = !Rpc::at(request.uri().path()).changes_things();
    let type_name = request.extensions().get::<TypeName>().filter(|_| may_wait).cloned();
    let mut response = inner.oneshot(request).await?;
    if let Some(type_name) = type_name.and_then(|name| name.0.get().cloned()) {
        let answered_at = clock::now();
        turns.wait_for_turn(type_name).await;
        response.extensions_mut().insert(Held(clock::now() - answered_at));
    }
    Ok(response)
}

/// Tells of a call's arrival once its request is whole.
struct TypeReader {
    rpc: Rpc,
    request: MessageReader,
    type_name: TypeName,
    turns: Turns,
}

impl Observer for TypeReader {
    fn request_data(&mut self, data: &Bytes) {
        self.request.feed(data);
        if self.request.summary.complete_messages > 0
            && let Some(name) = self.request.summary.subject.type_name.take()
        {
            if policy::shows_a_move(self.rpc) {
                self.turns.note_next_call(&name);
            }
            let _ = self.type_name.0.set(name);
        }
    }
}
