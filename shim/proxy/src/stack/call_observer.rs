//! Writes what it sees of one gRPC call to the journal.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use bytes::Bytes;
use http::{HeaderMap, response};
use journal::Journal;
use journal::event::{CallEnd, Event, Exchange, Party, Traffic};
use journal::ids::CallNumber;
use os::clock::{self, Timestamp};
use os::memory_file::MemoryFile;
use protocol::message::Side;
use protocol::summary::{MessageReader, MessageSummary};
use protocol::{Rpc, Subject};
use terraform::cli_log;
use text::LONGEST_READ;
use text::token::TokenKey;

use super::turn_taking::Held;
use crate::masking::{Holding, Masker};
use crate::provider::inspector::{CallAges, OpenCall};
use crate::relay::observe::{Ending, ObserveLayer, Observer};
use crate::relay::{ArrivedAt, CallStreams, bodies};

const LONGEST_PATH: usize = 512;

/// Numbers the calls of a launch, across all its connections.
pub fn layer(
    journal: &Journal,
    key: Option<TokenKey>,
    cli_log: Option<Arc<MemoryFile>>,
    ages: CallAges,
    masker: Option<Masker>,
) -> ObserveLayer {
    let next_call = AtomicU32::new(1);
    let journal = journal.clone();
    ObserveLayer::new(Party::Terraform, journal.clone(), move |head| {
        let call = CallNumber(next_call.fetch_add(1, Ordering::Relaxed));
        head.extensions.insert(Exchange::Call(call));
        let log = cli_log.as_deref().and_then(cli_log::position);
        if let Some(position) = log {
            head.extensions.insert(ArrivedAt(position));
        }
        let path = head.uri.path();
        let method = text::clip(path, LONGEST_PATH).into_owned();
        let started = clock::now();
        journal.record_at(started, Event::CallStarted { call, method, log });
        let mut observer = CallObserver::start(journal.clone(), key.clone(), cli_log.clone(), call, path, started);
        // go-plugin's streams are open for as long as the provider runs.
        if Rpc::at(path) != Rpc::GoPlugin {
            observer.open = Some(ages.begin(call));
        }
        observer.holding = masker.as_ref().and_then(|masker| masker.hold(call, path));
        observer
    })
}

struct CallObserver {
    journal: Journal,
    key: Option<TokenKey>,
    cli_log: Option<Arc<MemoryFile>>,
    started: Timestamp,
    open: Option<OpenCall>,
    holding: Option<Holding>,
    request: MessageReader,
    response: MessageReader,
    described: Subject,
    end: CallEnd,
}

impl CallObserver {
    fn start(
        journal: Journal,
        key: Option<TokenKey>,
        cli_log: Option<Arc<MemoryFile>>,
        call: CallNumber,
        path: &str,
        started: Timestamp,
    ) -> Self {
        let (request, response) = Rpc::at(path).fields();
        Self {
            journal,
            key,
            cli_log,
            started,
            open: None,
            holding: None,
            request: MessageReader::new(request),
            response: MessageReader::new(response),
            described: Subject::default(),
            end: CallEnd { call, ..CallEnd::default() },
        }
    }

    /// Read by hand, because tonic's reader panics on malformed status details.
    fn read_status(&mut self, headers: &HeaderMap) {
        if !headers.contains_key("grpc-status") {
            return;
        }
        self.end.grpc_status = bodies::grpc_status(headers);
        let message = bodies::grpc_message(headers);
        self.end.grpc_message = (!message.is_empty()).then(|| text::clip_middle(&message, LONGEST_READ).into_owned());
    }
}

impl Observer for CallObserver {
    fn request_data(&mut self, data: &Bytes) {
        self.request.feed(data);
        self.holding.iter().for_each(|holding| holding.add(Side::Request, data));
        if let Some(id) = self.request.summary.id.take() {
            self.request.summary.subject.id = self.key.as_ref().map(|key| key.token(&id));
        }
        // Said at once, so that a call that never ends still has its type.
        if self.request.summary.subject != self.described {
            self.described = self.request.summary.subject.clone();
            self.journal.record(Event::CallDescribed { call: self.end.call, subject: self.described.clone() });
        }
    }

    fn response_head(&mut self, head: &response::Parts) {
        // No input can make an observer panic, so debug builds offer a switch for testing what happens if one does.
        debug_assert!(std::env::var_os("_TFSHIM_BREAK_OBSERVER").is_none(), "the observer was told to break");
        self.end.first_byte = Some(clock::now() - self.started);
        self.end.held = head.extensions.get().map_or(0, |&Held(time)| time);
        self.end.refused = head.extensions.get().copied();
        self.read_status(&head.headers);
    }

    fn response_data(&mut self, data: &Bytes) {
        self.response.feed(data);
        self.holding.iter().for_each(|holding| holding.add(Side::Response, data));
    }

    fn ended(&mut self, ending: Ending, streams: &CallStreams) {
        self.open = None;
        match ending {
            Ending::Complete { trailers: Some(trailers) } => self.read_status(trailers),
            Ending::Complete { trailers: None } => {}
            Ending::Aborted(abort) => self.end.abort = Some(abort),
        }
        // Of an abort, the CLI may have known before we did.
        if self.end.abort.is_none() {
            self.end.log = self.cli_log.as_deref().and_then(cli_log::position);
        }
        if let Some(holding) = &mut self.holding {
            holding.was_answered = self.end.abort.is_none();
        }
        let response = std::mem::take(&mut self.response.summary);
        self.journal.record(Event::CallEnded(Box::new(CallEnd {
            request: with_messages(streams.request(), &self.request.summary),
            response: with_messages(streams.response(), &response),
            result_id: self.key.as_ref().zip(response.id).map(|(key, id)| key.token(&id)),
            diagnostics: response.diagnostics,
            diagnostics_omitted: response.diagnostics_omitted,
            ..std::mem::take(&mut self.end)
        })));
    }
}

fn with_messages(frames: Traffic, facts: &MessageSummary) -> Traffic {
    Traffic { messages: facts.complete_messages, largest_message: facts.largest_message, ..frames }
}
