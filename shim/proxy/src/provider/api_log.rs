//! Turns the lines in which providers log their API requests into events.
//!
//! Those lines hold bodies and credentials. Only the fields named in [`Line`] are ever read out of them.

use std::collections::{HashSet, VecDeque};

use facts::event::{ApiEnd, ApiStart, Entry, Event, Serving, Traffic};
use facts::ids::{ApiSource, CallNumber, RequestNumber};
use facts::protocol::{self, Rpc};
use facts::text;
use facts::token::fingerprint;
use os::clock::{self, Micros};
use serde::Deserialize;
use serde_json::Value;

use super::Receipts;

const MESSAGE_KEY: &[u8] = br#""@message":""#;
/// The keys of a line are in order, so its message follows its caller and level.
const MESSAGE_WITHIN: usize = 512;
/// Requests that never get a response line are forgotten beyond this.
const MOST_UNANSWERED: usize = 4096;
const LONGEST_NAME: usize = 256;

#[derive(Clone, Copy)]
enum Kind {
    Request,
    Response,
    /// go-retryablehttp says only that an attempt failed.
    Retry,
    /// The start of a call, which gives it the id that its requests have.
    Received,
    /// The end of a call, which helps to tell whose its requests were.
    Served,
}

/// The AWS provider's wording, then the plugin SDK's.
const MESSAGES: [(&str, Kind); 7] = [
    ("HTTP Request Sent\"", Kind::Request),
    ("HTTP Response Received\"", Kind::Response),
    ("Sending HTTP Request\"", Kind::Request),
    ("Received HTTP Response\"", Kind::Response),
    ("retrying request\"", Kind::Retry),
    ("Received request\"", Kind::Received),
    ("Served request\"", Kind::Served),
];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    #[serde(rename = "@timestamp")]
    timestamp: String,
    tf_req_id: String,
    tf_rpc: String,
    #[serde(alias = "tf_data_source_type", alias = "tf_ephemeral_resource_type")]
    tf_resource_type: Option<String>,
    tf_http_trans_id: Option<String>,
    #[serde(rename = "http.method", alias = "tf_http_req_method")]
    method: String,
    #[serde(rename = "http.url")]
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

    fn serving(&self, call: Option<CallNumber>) -> Option<Serving> {
        if self.tf_req_id.is_empty() {
            return None;
        }
        Some(Serving {
            group: fingerprint(&self.tf_req_id, 4),
            rpc: bounded(self.rpc().name().unwrap_or(&self.tf_rpc)),
            type_name: self.tf_resource_type.as_deref().map(bounded),
            call,
        })
    }
}

#[derive(Default)]
pub struct ApiLog {
    newest: RequestNumber,
    /// Each with the id of its exchange.
    unanswered: VecDeque<(String, RequestNumber)>,
    /// The calls that have made requests and are not done.
    serving: HashSet<String>,
    receipts: Receipts,
    /// The newest calls that are paired with an id.
    paired: VecDeque<(String, CallNumber)>,
}

impl ApiLog {
    pub fn new(receipts: Receipts) -> Self {
        Self { receipts, ..Self::default() }
    }

    pub fn read(&mut self, line: &[u8], mut each: impl FnMut(Entry)) {
        let Some(kind) = kind_of(line) else { return };
        if matches!(kind, Kind::Served) && self.serving.is_empty() {
            return;
        }
        let Ok(line) = serde_json::from_slice::<Line>(line) else { return };
        let at = parse_timestamp(&line.timestamp).unwrap_or_else(clock::now);
        let events = match kind {
            Kind::Request => self.request(&line),
            Kind::Response => self.response(&line),
            Kind::Retry => self.retry(&line),
            Kind::Received => return self.received(line),
            Kind::Served => self.served(&line),
        };
        for event in events {
            each(Entry { at, event });
        }
    }

    fn request(&mut self, line: &Line) -> Vec<Event> {
        let start = self.start(line, &line.method, if line.url.is_empty() { &line.host } else { &line.url });
        self.unanswered.push_back((line.exchange_id(), self.newest));
        if self.unanswered.len() > MOST_UNANSWERED {
            self.unanswered.pop_front();
        }
        vec![start]
    }

    fn response(&mut self, line: &Line) -> Vec<Event> {
        let id = line.exchange_id();
        // The newest, because an attempt that got no response leaves its entry behind.
        let position = self.unanswered.iter().rposition(|(other, _)| *other == id);
        let Some((_, request)) = position.and_then(|position| self.unanswered.remove(position)) else {
            return Vec::new();
        };
        let status = number(&line.status).and_then(|status| status.try_into().ok());
        let is_refusal = status >= Some(400) && status != Some(404);
        vec![Event::ApiEnded(Box::new(ApiEnd {
            status,
            received: number(&line.length).map(|bytes| Traffic { bytes, ..Traffic::default() }),
            names_throttling: is_refusal && protocol::names_throttling(&text::clip(&line.response_body, 1024)),
            ..end(request)
        }))]
    }

    fn retry(&mut self, line: &Line) -> Vec<Event> {
        let words: Vec<_> = line.request.as_str().unwrap_or_default().split(' ').collect();
        let [method, url, ref outcome @ ..] = words[..] else { return Vec::new() };
        let start = self.start(line, method, url);
        let status = outcome.last().and_then(|status| status.trim_end_matches(')').parse().ok());
        let pause = number(&line.timeout).map(|nanos| nanos / 1000);
        vec![start, Event::ApiEnded(Box::new(ApiEnd { status, pause, ..end(self.newest) }))]
    }

    fn received(&mut self, line: Line) {
        let Some(call) = self.receipts.note_receipt(line.rpc()) else { return };
        self.paired.push_back((line.tf_req_id, call));
        if self.paired.len() > MOST_UNANSWERED {
            self.paired.pop_front();
        }
    }

    fn served(&mut self, line: &Line) -> Vec<Event> {
        if !self.serving.remove(&line.tf_req_id) {
            return Vec::new();
        }
        vec![Event::ApiServed { group: fingerprint(&line.tf_req_id, 4) }]
    }

    /// `place` is a URL, or a host with or without a port.
    fn start(&mut self, line: &Line, method: &str, place: &str) -> Event {
        self.newest.0 += 1;
        if self.serving.len() >= MOST_UNANSWERED {
            self.serving.clear();
        }
        self.serving.insert(line.tf_req_id.clone());
        self.receipts.note_api_request(line.rpc());
        let call = self.paired.iter().rfind(|(id, _)| *id == line.tf_req_id).map(|&(_, call)| call);
        let authority = authority(place);
        let host = authority.as_ref().map_or("", |authority| authority.host());
        Event::ApiStarted(Box::new(ApiStart {
            request: self.newest,
            source: ApiSource::Log,
            method: bounded(method),
            host: bounded(&host.trim_matches(['[', ']']).to_lowercase()),
            port: authority.and_then(|authority| authority.port_u16()),
            operation: line.operation.as_deref().map(bounded),
            attempt: line.attempt.split(';').find_map(|part| part.trim().strip_prefix("attempt=")?.parse().ok()),
            serving: line.serving(call),
            declared_bytes: number(&line.length),
            ..ApiStart::default()
        }))
    }
}

/// Found without parsing the line, since most lines are of no interest.
fn kind_of(line: &[u8]) -> Option<Kind> {
    let key_at = memchr::memmem::find(&line[..line.len().min(MESSAGE_WITHIN)], MESSAGE_KEY)?;
    let message = &line[key_at + MESSAGE_KEY.len()..];
    let (_, kind) = MESSAGES.iter().find(|(words, _)| message.starts_with(words.as_bytes()))?;
    Some(*kind)
}

fn authority(place: &str) -> Option<http::uri::Authority> {
    let after_scheme = place.split_once("://").map_or(place, |(_, rest)| rest);
    after_scheme.split(['/', '?', '#']).next()?.parse().ok()
}

fn bounded(name: &str) -> String {
    text::clip(name, LONGEST_NAME).into_owned()
}

fn end(request: RequestNumber) -> ApiEnd {
    ApiEnd { request, source: ApiSource::Log, ..ApiEnd::default() }
}

fn number(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}

fn parse_timestamp(text: &str) -> Option<Micros> {
    let moment = time::OffsetDateTime::parse(text, &time::format_description::well_known::Rfc3339).ok()?;
    (moment.unix_timestamp_nanos() / 1000).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(lines: &[&str]) -> String {
        let mut log = ApiLog::default();
        let mut entries = Vec::new();
        lines.iter().for_each(|line| log.read(line.as_bytes(), |entry| entries.push(entry)));
        serde_json::to_string(&entries).unwrap()
    }

    #[test]
    fn the_sdks_lines_become_a_request_with_no_secret() {
        let events = read(&[
            r#"{"@message":"Sending HTTP Request","@timestamp":"1970-01-01T02:00:01.000000+02:00","Authorization":"SECRET","Content-Length":"12","Host":"api.test:8443","tf_http_req_body":"SECRET","tf_http_req_method":"PUT","tf_http_req_uri":"/SECRET?SECRET","tf_http_trans_id":"t","tf_req_id":"r","tf_rpc":"Configure"}"#,
            r#"{"@message":"Received HTTP Response","@timestamp":"1970-01-01T00:00:03.000000Z","tf_http_res_body":"SECRET: Rate exceeded","tf_http_res_status_code":400,"tf_http_trans_id":"t"}"#,
        ]);
        assert!(!events.contains("SECRET"), "{events}");
        for part in [
            r#""at":1000000"#,
            r#""method":"PUT","host":"api.test","port":8443"#,
            r#""rpc":"ConfigureProvider""#,
            r#""declared_bytes":12"#,
            r#""at":3000000"#,
            r#""status":400,"names_throttling":true"#,
        ] {
            assert!(events.contains(part), "{part} is not in {events}");
        }
    }

    #[test]
    fn credentials_in_a_url_are_dropped_and_other_lines_ignored() {
        let events = read(&[
            r#"{"@message":"retrying request","request":"GET https://SECRET:SECRET@api.test/SECRET (status: 429)","timeout":5000}"#,
        ]);
        assert!(
            !events.contains("SECRET") && events.contains(r#""status":429"#) && events.contains(r#""pause":5"#),
            "{events}"
        );
        assert_eq!(
            read(&[
                r#"{"@message":"other","x":"HTTP Request Sent"}"#,
                r#"{"@message":"HTTP Response Received"}"#,
                r#"{"@message":"HTTP Request Sent"#
            ]),
            "[]"
        );
    }
}
