//! Turns the lines in which providers log their API requests into events.
//!
//! Those lines hold bodies and credentials. Only the fields named in [`Line`] are ever read out of them.

use std::collections::{HashSet, VecDeque};
use std::time::SystemTime;

use facts::event::{ApiEnd, ApiSource, ApiStart, Entry, Event, Serving, Traffic};
use facts::token::fingerprint;
use facts::{protocol, text};
use os::clock::{self, Micros, SECOND};
use serde::Deserialize;
use serde_json::Value;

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
    /// The end of a call, which helps to tell whose its requests were.
    Served,
}

/// The AWS provider's wording, then the plugin SDK's.
const MESSAGES: [(&str, Kind); 6] = [
    ("HTTP Request Sent\"", Kind::Request),
    ("HTTP Response Received\"", Kind::Response),
    ("Sending HTTP Request\"", Kind::Request),
    ("Received HTTP Response\"", Kind::Response),
    ("retrying request\"", Kind::Retry),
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

#[derive(Default)]
pub struct ApiLog {
    requests: u32,
    unanswered: VecDeque<(String, u32)>,
    /// The calls that have made requests and are not done.
    serving: HashSet<String>,
}

impl ApiLog {
    pub fn read(&mut self, line: &[u8], mut each: impl FnMut(Entry)) {
        let Some(at) = memchr::memmem::find(&line[..line.len().min(MESSAGE_WITHIN)], MESSAGE_KEY) else { return };
        let message = &line[at + MESSAGE_KEY.len()..];
        let Some((_, kind)) = MESSAGES.iter().find(|(words, _)| message.starts_with(words.as_bytes())) else { return };
        if matches!(kind, Kind::Served) && self.serving.is_empty() {
            return;
        }
        let Ok(line) = serde_json::from_slice::<Line>(line) else { return };
        let at = parse_timestamp(&line.timestamp).unwrap_or_else(clock::now);
        let pair = line.tf_http_trans_id.clone().unwrap_or_else(|| format!("{} {:?}", line.tf_req_id, line.operation));
        let mut record = |event| each(Entry { at, event });
        match kind {
            Kind::Request => {
                record(self.start(&line, &line.method, if line.url.is_empty() { &line.host } else { &line.url }));
                self.unanswered.push_back((pair, self.requests));
                self.unanswered.drain(..self.unanswered.len().saturating_sub(MOST_UNANSWERED));
            }
            Kind::Response => {
                // The newest, because an attempt that got no response leaves its entry behind.
                let position = self.unanswered.iter().rposition(|(other, _)| *other == pair);
                let Some((_, request)) = position.and_then(|position| self.unanswered.remove(position)) else { return };
                let status = number(&line.status).and_then(|status| status.try_into().ok());
                record(Event::ApiEnded(Box::new(ApiEnd {
                    status,
                    received: number(&line.length).map(|bytes| Traffic { bytes, ..Traffic::default() }),
                    names_throttling: status >= Some(400)
                        && status != Some(404)
                        && protocol::names_throttling(&text::clip(&line.response_body, 1024)),
                    ..end(request)
                })));
            }
            Kind::Served => self
                .serving
                .take(&line.tf_req_id)
                .into_iter()
                .for_each(|call| record(Event::ApiServed { group: fingerprint(call, 4) })),
            Kind::Retry => {
                let words: Vec<_> = line.request.as_str().unwrap_or_default().split(' ').collect();
                let [method, url, ref outcome @ ..] = words[..] else { return };
                record(self.start(&line, method, url));
                let status = outcome.last().and_then(|status| status.trim_end_matches(')').parse().ok());
                record(Event::ApiEnded(Box::new(ApiEnd {
                    status,
                    pause: number(&line.timeout).map(|nanos| nanos / 1000),
                    ..end(self.requests)
                })));
            }
        }
    }

    fn start(&mut self, line: &Line, method: &str, place: &str) -> Event {
        self.requests += 1;
        if self.serving.len() >= MOST_UNANSWERED {
            self.serving.clear();
        }
        self.serving.insert(line.tf_req_id.clone());
        let name = |text: &str| text::clip(text, LONGEST_NAME).into_owned();
        let authority = place.split_once("://").map_or(place, |(_, rest)| rest).split(['/', '?', '#']).next();
        let authority = authority.and_then(|authority| authority.parse::<http::uri::Authority>().ok());
        let serving = Serving {
            group: fingerprint(&line.tf_req_id, 4),
            rpc: name(protocol::rpc_name(&format!("/tfplugin5.Provider/{}", line.tf_rpc))),
            type_name: line.tf_resource_type.as_deref().map(name),
        };
        Event::ApiStarted(Box::new(ApiStart {
            request: self.requests,
            source: ApiSource::Log,
            method: name(method),
            host: authority
                .as_ref()
                .map(|authority| name(&authority.host().trim_matches(['[', ']']).to_lowercase()))
                .unwrap_or_default(),
            port: authority.and_then(|authority| authority.port_u16()),
            operation: line.operation.as_deref().map(name),
            attempt: line.attempt.split(';').find_map(|part| part.trim().strip_prefix("attempt=")?.parse().ok()),
            serving: Some(serving).filter(|_| !line.tf_req_id.is_empty()),
            declared_bytes: number(&line.length),
            ..ApiStart::default()
        }))
    }
}

fn end(request: u32) -> ApiEnd {
    ApiEnd { request, source: ApiSource::Log, ..ApiEnd::default() }
}

fn number(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}

/// RFC 3339. humantime reads only the part in UTC.
fn parse_timestamp(text: &str) -> Option<Micros> {
    let (local, zone) = text.split_at_checked(text.rfind(['Z', '+', '-'])?)?;
    let local = clock::micros(humantime::parse_rfc3339_weak(local).ok()?.duration_since(SystemTime::UNIX_EPOCH).ok()?);
    let Some((hours, minutes)) = zone[1..].split_once(':') else { return Some(local) };
    let offset = (u64::from(hours.parse::<u8>().ok()?) * 60 + u64::from(minutes.parse::<u8>().ok()?)) * 60 * SECOND;
    if zone.starts_with('+') { local.checked_sub(offset) } else { local.checked_add(offset) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(lines: &[&str]) -> String {
        let (mut log, mut entries) = (ApiLog::default(), Vec::new());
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
