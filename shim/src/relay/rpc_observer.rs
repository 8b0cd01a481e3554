//! Writes what it sees of one gRPC call to the journal.

use bytes::Bytes;
use facts::event::{CallEnd, Event, Subject, Traffic};
use facts::journal::Journal;
use facts::protocol::Method;
use facts::protocol::summary::{MessageReader, MessageSummary};
use facts::text;
use facts::token::TokenKey;
use http::{HeaderMap, response};
use os::clock::{self, Micros};

use super::observe::{Ending, Observer};
use super::probe::Probe;

const LONGEST_PATH: usize = 512;
const LONGEST_STATUS_MESSAGE: usize = 4 * 1024;

pub struct RpcObserver {
    journal: Journal,
    key: Option<TokenKey>,
    started: Micros,
    request: MessageReader,
    response: MessageReader,
    described: Subject,
    end: CallEnd,
}

impl RpcObserver {
    pub fn start(journal: Journal, key: Option<TokenKey>, call: u32, path: &str) -> Self {
        let started = clock::now();
        journal.record_at(started, Event::CallStarted { call, method: text::clip(path, LONGEST_PATH).into_owned() });
        let (request, response) =
            Method::at(path).map_or((&[][..], &[][..]), |method| (method.request, method.response));
        Self {
            journal,
            key,
            started,
            request: MessageReader::new(request),
            response: MessageReader::new(response),
            described: Subject::default(),
            end: CallEnd { call, ..CallEnd::default() },
        }
    }

    /// Read by hand, because tonic's reader panics on malformed status details.
    fn read_status(&mut self, headers: &HeaderMap) {
        let Some(status) = headers.get("grpc-status") else { return };
        self.end.grpc_status = status.to_str().ok().and_then(|number| number.parse().ok());
        self.end.grpc_message = headers.get("grpc-message").filter(|message| !message.is_empty()).map(|message| {
            let decoded = percent_encoding::percent_decode(message.as_bytes()).decode_utf8_lossy();
            text::for_journal(&decoded, LONGEST_STATUS_MESSAGE)
        });
    }
}

impl Observer for RpcObserver {
    fn request_data(&mut self, data: &Bytes) {
        self.request.feed(data);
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
        self.read_status(&head.headers);
    }

    fn response_data(&mut self, data: &Bytes) {
        self.response.feed(data);
    }

    fn ended(&mut self, ending: Ending, probe: &Probe) {
        match ending {
            Ending::Complete { trailers } => trailers.into_iter().for_each(|trailers| self.read_status(trailers)),
            Ending::Aborted(abort) => self.end.abort = Some(abort),
        }
        let response = std::mem::take(&mut self.response.summary);
        self.journal.record(Event::CallEnded(Box::new(CallEnd {
            request: with_messages(probe.request(), &self.request.summary),
            response: with_messages(probe.response(), &response),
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
