//! Reads the lines of JSON in which the AWS provider, the plugin SDK and go-retryablehttp log requests.

use std::collections::{HashMap, VecDeque};

use journal::event::{ApiBody, ApiEnd, ApiStart, Entry, Event, Serving, Traffic};
use journal::ids::CallNumber;
use os::clock::{self, Timestamp};
use protocol::Rpc;
use serde::Deserialize;
use serde_json::Value;
use text::token::fingerprint;

use super::requests::{self, MOST_UNANSWERED, Requests, bounded};
use crate::provider::Receipts;

const MESSAGE_KEY: &[u8] = br#""@message":""#;
/// The keys of a line are in order, so its message follows its caller and level.
const MESSAGE_WITHIN: usize = 512;

#[derive(Clone, Copy)]
enum LineKind {
    Request,
    Response,
    /// go-retryablehttp says only that an attempt failed.
    Retry,
    /// The start of a call, which gives it the id that its requests have.
    Received,
    /// The provider has its answer to a call, and counts the errors in it.
    Answered,
    /// The end of a call, which helps to tell whose its requests were.
    Served,
}

/// The AWS provider's wording, then the plugin SDK's.
const MESSAGES: [(&str, LineKind); 8] = [
    ("HTTP Request Sent\"", LineKind::Request),
    ("HTTP Response Received\"", LineKind::Response),
    ("Sending HTTP Request\"", LineKind::Request),
    ("Received HTTP Response\"", LineKind::Response),
    ("retrying request\"", LineKind::Retry),
    ("Received request\"", LineKind::Received),
    ("Received downstream response\"", LineKind::Answered),
    ("Served request\"", LineKind::Served),
];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    #[serde(rename = "@timestamp")]
    timestamp: String,
    tf_req_id: String,
    tf_rpc: String,
    diagnostic_error_count: Option<u64>,
    #[serde(alias = "tf_data_source_type", alias = "tf_ephemeral_resource_type")]
    tf_resource_type: Option<String>,
    tf_http_trans_id: Option<String>,
    #[serde(rename = "http.method", alias = "tf_http_req_method")]
    method: String,
    #[serde(rename = "http.url", alias = "tf_http_req_uri")]
    url: String,
    #[serde(rename = "Host")]
    host: String,
    #[serde(rename = "rpc.method", alias = "aws.operation")]
    operation: Option<String>,
    #[serde(rename = "http.request.header.amz_sdk_request")]
    attempt: String,
    #[serde(rename = "http.status_code", alias = "tf_http_res_status_code")]
    status: Value,
    #[serde(rename = "http.request_content_length", alias = "http.response_content_length", alias = "Content-Length")]
    length: Value,
    #[serde(rename = "http.response.body", alias = "tf_http_res_body")]
    response_body: String,
    #[serde(rename = "http.response.header.x_amzn_errortype", alias = "X-Ms-Error-Code")]
    code_header: Value,
    #[serde(rename = "http.response.header.date", alias = "Date")]
    date: Value,
    #[serde(rename = "http.response.header.content_type", alias = "Content-Type")]
    content_type: Value,
    /// Such as `GET https://host/path (status: 429)`.
    request: Value,
    /// The pause before the next attempt, in nanoseconds.
    timeout: Value,
}

impl Line {
    /// The same in a request's line and in that of its response.
    fn exchange_id(&self) -> String {
        self.tf_http_trans_id.clone().unwrap_or_else(|| format!("{} {:?}", self.tf_req_id, self.operation))
    }

    fn rpc(&self) -> Rpc {
        Rpc::of_either_protocol(&self.tf_rpc)
    }

    fn serving(&self, receipt: Option<&Receipt>) -> Option<Serving> {
        if self.tf_req_id.is_empty() {
            return None;
        }
        Some(Serving {
            group: fingerprint(&self.tf_req_id, 4),
            rpc: bounded(self.rpc().name().unwrap_or(&self.tf_rpc)),
            type_name: self.tf_resource_type.as_deref().map(bounded),
            call: receipt.and_then(|receipt| receipt.call),
            received_at: receipt.map(|receipt| receipt.at),
        })
    }
}

struct Receipt {
    id: String,
    at: Timestamp,
    call: Option<CallNumber>,
}

#[derive(Default)]
pub struct StructuredReader {
    /// The calls that have made requests and are not done, each with whether its answer has errors.
    serving: HashMap<String, Option<bool>>,
    receipts: Receipts,
    /// The newest come first.
    received: VecDeque<Receipt>,
}

impl StructuredReader {
    pub fn new(receipts: Receipts) -> Self {
        Self { receipts, ..Self::default() }
    }

    /// `None` for a line that is about neither a request nor a call.
    pub fn read(&mut self, line: &[u8], message: &[u8], requests: &mut Requests) -> Option<Vec<Entry>> {
        let &(_, kind) = MESSAGES.iter().find(|(words, _)| message.starts_with(words.as_bytes()))?;
        if matches!(kind, LineKind::Answered | LineKind::Served) && self.serving.is_empty() {
            return Some(Vec::new());
        }
        let line = serde_json::from_slice::<Line>(line).ok()?;
        let at = parse_timestamp(&line.timestamp).unwrap_or_else(clock::now);
        let events = match kind {
            LineKind::Request => self.request(&line, requests),
            LineKind::Response => response(&line, requests, at),
            LineKind::Retry => self.retry(&line, requests),
            LineKind::Received => self.received(line, at),
            LineKind::Answered => self.answered(&line),
            LineKind::Served => self.served(&line),
        };
        Some(events.into_iter().map(|event| Entry { at, event }).collect())
    }

    fn request(&mut self, line: &Line, requests: &mut Requests) -> Vec<Event> {
        let place = if line.host.is_empty() { &line.url } else { &line.host };
        let start = ApiStart { has_tls: requests::has_tls(&line.url), ..requests.start(&line.method, place) };
        let start = self.started(line, start);
        requests.await_answer(line.exchange_id(), (&line.tf_req_id, &line.method, &line.url, &line.operation));
        vec![start]
    }

    fn retry(&mut self, line: &Line, requests: &mut Requests) -> Vec<Event> {
        let Some((method, url, status)) = line.request.as_str().and_then(requests::read_attempt) else {
            return Vec::new();
        };
        let start = requests.start(method, url);
        let pause = number(&line.timeout).map(|nanos| nanos / 1000);
        let end = ApiEnd { pause, ..requests::end(start.request, status) };
        vec![self.started(line, start), Event::ApiEnded(Box::new(end))]
    }

    fn received(&mut self, line: Line, at: Timestamp) -> Vec<Event> {
        let call = self.receipts.note_receipt(line.rpc());
        if line.rpc().reaches_outside() {
            self.received.push_front(Receipt { id: line.tf_req_id, at, call });
            self.received.truncate(MOST_UNANSWERED);
        }
        Vec::new()
    }

    fn answered(&mut self, line: &Line) -> Vec<Event> {
        if let Some(with_errors) = self.serving.get_mut(&line.tf_req_id) {
            *with_errors = line.diagnostic_error_count.map(|errors| errors > 0);
        }
        Vec::new()
    }

    fn served(&mut self, line: &Line) -> Vec<Event> {
        let Some(with_errors) = self.serving.remove(&line.tf_req_id) else { return Vec::new() };
        vec![Event::ApiServed { group: fingerprint(&line.tf_req_id, 4), with_errors }]
    }

    fn started(&mut self, line: &Line, start: ApiStart) -> Event {
        if self.serving.len() >= MOST_UNANSWERED {
            self.serving.clear();
        }
        self.serving.insert(line.tf_req_id.clone(), None);
        self.receipts.note_api_request(line.rpc());
        let receipt = self.received.iter().find(|receipt| receipt.id == line.tf_req_id);
        Event::ApiStarted(Box::new(ApiStart {
            operation: line.operation.as_deref().map(bounded),
            attempt: line.attempt.split(';').find_map(|part| part.trim().strip_prefix("attempt=")?.parse().ok()),
            serving: line.serving(receipt),
            declared_bytes: number(&line.length),
            ..start
        }))
    }
}

fn response(line: &Line, requests: &mut Requests, at: Timestamp) -> Vec<Event> {
    let Some(request) = requests.take(&line.exchange_id()) else { return Vec::new() };
    let status = number(&line.status).and_then(|status| status.try_into().ok());
    let mut end = ApiEnd {
        received: number(&line.length).map(|bytes| Traffic { bytes, ..Traffic::default() }),
        ..requests::end(request.number, status)
    };
    let headers = [("x-amzn-errortype", &line.code_header), ("date", &line.date), ("content-type", &line.content_type)];
    for (name, value) in headers {
        end.read_header(name, value.as_str().unwrap_or_default(), at);
    }
    end.add(ApiBody::read(request.number, status, request.is_repeat, &line.response_body));
    vec![Event::ApiEnded(Box::new(end))]
}

/// The line from its message on. It is found without parsing the line, since most lines are of no interest.
pub fn message_of(line: &[u8]) -> Option<&[u8]> {
    if !line.starts_with(b"{") {
        return None;
    }
    let key_at = memchr::memmem::find(&line[..line.len().min(MESSAGE_WITHIN)], MESSAGE_KEY)?;
    Some(&line[key_at + MESSAGE_KEY.len()..])
}

fn number(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}

fn parse_timestamp(text: &str) -> Option<Timestamp> {
    let moment = time::OffsetDateTime::parse(text, &time::format_description::well_known::Rfc3339).ok()?;
    (moment.unix_timestamp_nanos() / 1000).try_into().ok().map(Timestamp)
}
