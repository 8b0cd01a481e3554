//! Copies the heads and bodies of each API exchange to the recording. Its times and its ending are in the journal.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, request, response};
use journal::Journal;
use journal::api_exchange::{Head, Headers, stored};
use journal::event::{Exchange, Party};
use journal::ids::RequestNumber;
use protocol::message::Side;

use super::writer::Queue;
use crate::relay::CallStreams;
use crate::relay::observe::{Ending, ObserveLayer, Observer};

/// No replay compares these, and they may hold credentials that are in no configuration.
const CREDENTIAL_HEADERS: [&str; 7] = ["auth", "cookie", "token", "secret", "password", "api-key", "apikey"];

pub fn layer(queue: Arc<Queue>, journal: &Journal) -> ObserveLayer {
    ObserveLayer::for_some(Party::Provider, journal.clone(), move |head| {
        let Some(&Exchange::ApiRequest(request)) = head.extensions.get() else { return None };
        queue.add(request.0, Side::Request, &stored::head(&head_of_request(head)));
        Some(ExchangeRecorder { queue: queue.clone(), request })
    })
}

/// As it is recorded.
pub fn head_of_request(head: &request::Parts) -> Head {
    let mut head = whole_head_of_request(head);
    for (name, value) in &mut head.headers {
        if CREDENTIAL_HEADERS.iter().any(|part| name.contains(part)) {
            *value = "*".repeat(value.len());
        }
    }
    head
}

pub fn whole_head_of_request(head: &request::Parts) -> Head {
    let target = head.uri.path_and_query().map_or("/", |target| target.as_str()).to_owned();
    Head { method: head.method.to_string(), target, status: None, headers: listed(&head.headers) }
}

fn listed(headers: &HeaderMap) -> Headers {
    let pairs =
        headers.iter().map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
    pairs.collect()
}

struct ExchangeRecorder {
    queue: Arc<Queue>,
    request: RequestNumber,
}

impl Observer for ExchangeRecorder {
    fn request_data(&mut self, data: &Bytes) {
        self.queue.add(self.request.0, Side::Request, &stored::data(data));
    }

    fn response_head(&mut self, head: &response::Parts) {
        let head = Head { status: Some(head.status.as_u16()), headers: listed(&head.headers), ..Head::default() };
        self.queue.add(self.request.0, Side::Response, &stored::head(&head));
    }

    fn response_data(&mut self, data: &Bytes) {
        self.queue.add(self.request.0, Side::Response, &stored::data(data));
    }

    fn ended(&mut self, ending: Ending, _: &CallStreams) {
        let trailers = match ending {
            Ending::Complete { trailers: Some(trailers) } => listed(trailers),
            _ => Headers::new(),
        };
        self.queue.add(self.request.0, Side::Response, &stored::end(&trailers));
    }
}
