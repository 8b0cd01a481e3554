//! Turns the lines in which providers log their API requests, and what they wait for, into events.
//!
//! Those lines hold bodies and credentials. Only names, numbers and codes are ever read out of them.

mod azure;
mod dumps;
mod requests;
mod structured;
mod waits;

use azure::AzureReader;
use dumps::DumpReader;
use journal::event::{Entry, Event};
use os::clock;
use requests::Requests;
use structured::StructuredReader;
use waits::WaitReader;

use super::Receipts;
use super::crash_text::is_log;

#[derive(Default)]
pub struct ApiLog {
    requests: Requests,
    structured: StructuredReader,
    dumps: DumpReader,
    azure: AzureReader,
    waits: WaitReader,
}

impl ApiLog {
    pub fn new(receipts: Receipts) -> Self {
        Self { structured: StructuredReader::new(receipts), ..Self::default() }
    }

    pub fn read(&mut self, line: &[u8], mut each: impl FnMut(Entry)) {
        let events = match structured::message_of(line) {
            Some(message) => match self.structured.read(line, message, &mut self.requests) {
                Some(entries) => return entries.into_iter().for_each(each),
                None if wraps_plain_entry(message) => self.read_wrapped(line),
                None => waits::dial_failure_in(message).into_iter().collect(),
            },
            None => self.read_plain(&String::from_utf8_lossy(line)),
        };
        for event in events {
            each(Entry { at: clock::now(), event });
        }
    }

    fn read_wrapped(&mut self, line: &[u8]) -> Vec<Event> {
        let entry: serde_json::Value = serde_json::from_slice(line).unwrap_or_default();
        let mut lines = entry["@message"].as_str().unwrap_or_default().lines();
        let mut events = self.begin_entry(lines.next().unwrap_or_default());
        // The wrapping has trimmed the empty line that ends a head.
        for line in lines.chain([""]) {
            events.extend(self.continue_entry(line));
        }
        events
    }

    /// An entry in plain text may have many lines, and only its first has a date or a level.
    fn read_plain(&mut self, line: &str) -> Vec<Event> {
        if !is_log(line.as_bytes()) || line.starts_with('{') {
            return self.continue_entry(line);
        }
        self.begin_entry(line)
    }

    fn begin_entry(&mut self, line: &str) -> Vec<Event> {
        let after_level = line.split_once("] ").filter(|_| is_log(line.as_bytes()));
        let message = after_level.map_or(line, |(_, message)| message);
        let mut events = self.dumps.begin_entry(message, &mut self.requests);
        events.extend(self.azure.begin_entry(message));
        events.extend(self.waits.read(message));
        events
    }

    fn continue_entry(&mut self, line: &str) -> Vec<Event> {
        let mut events = self.dumps.continue_entry(line, &mut self.requests);
        events.extend(self.azure.continue_entry(line, &mut self.requests));
        events
    }
}

/// The plugin SDK wraps in JSON what a provider logs as plain text, with its date or without.
fn wraps_plain_entry(message: &[u8]) -> bool {
    let start = &message[..message.len().min(200)];
    let is_a_dump = memchr::memmem::find(start, br":\n---[ RE").is_some();
    is_log(message) || waits::begins_a_wait(message) || is_a_dump || azure::is_event(message)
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

    #[track_caller]
    fn assert_read(log: &str, parts: &[&str]) {
        let events = read(&log.lines().collect::<Vec<_>>());
        assert!(!events.contains("SECRET"), "{events}");
        for part in parts {
            assert!(events.contains(part), "{part} is not in {events}");
        }
    }

    #[test]
    fn a_dump_in_plain_text_gives_its_request_and_code() {
        let log = "2026/01/01 10:00:00 [DEBUG] [aws-sdk-go] DEBUG: Request sts/Get Details:\n---[ REQUEST ]---\n\
            POST /SECRET HTTP/1.1\nHost: api.test\nAuthorization: SECRET\n\nSECRET\n------\n\
            [DEBUG] [aws-sdk-go] DEBUG: Response sts/Get Details:\nHTTP/1.1 403 Forbidden\n\n\n------\n\
            [DEBUG] [aws-sdk-go] <Error><Code>ExpiredToken</Code><Message>SECRET</Message></Error>";
        assert_read(log, &[r#""host":"api.test","operation":"sts/Get""#, r#""status":403"#, "ExpiredToken"]);
    }

    #[test]
    fn a_state_is_kept_only_from_a_repeated_request() {
        let poll = "[DEBUG] X Request: \nGET /a HTTP/1.1\nHost: a.test\n\n\
            [DEBUG] X Response for https://a.test/a: \nHTTP/2.0 200 OK\nContent-Length: 21\n\n{\"status\":\"Updating\"}\n";
        assert!(!read(&poll.lines().collect::<Vec<_>>()).contains("Updating"));
        assert_read(&poll.repeat(2), &[r#""request":2,"states":["Updating"]"#]);
    }

    #[test]
    fn azures_events_give_a_request_its_code_and_its_state() {
        let exchange = |status: &str| {
            let asked = "   PUT https://a.test/SECRET?api-version=1\n   Content-Length: 7\n   Accept: SECRET";
            format!(
                "[DEBUG] Jan  1 10:00:00.000000 Request: ==> OUTGOING REQUEST (Try=1)\n{asked}\n\n\
                 [DEBUG] Jan  1 10:00:00.000000 Response: ==> REQUEST/RESPONSE (Try=1/1ms) -- RESPONSE RECEIVED\n\
                 {asked}\n   ------\n   RESPONSE Status: {status}\n   X-Ms-Error-Code: REDACTED\n\n"
            )
        };
        let log = exchange("409 Conflict")
            + "[DEBUG] Jan  1 10:00:00.000000 ResponseError: PUT https://a.test/SECRET\n---\nERROR CODE: InUse\nSECRET\n"
            + &exchange("200 OK")
            + "[DEBUG] Jan  1 10:00:00.000000 LongRunningOperation: State Updating";
        assert_read(
            &log,
            &[
                r#""method":"PUT","has_tls":true,"host":"a.test","declared_bytes":7"#,
                r#""status":409}"#,
                r#""request":1,"error_code":"InUse""#,
                r#""request":2,"states":["Updating"]"#,
            ],
        );
    }

    #[test]
    fn plain_entries_are_read_inside_json_too() {
        let log = r#"{"@message":"2026/01/01 10:00:00 [DEBUG] Waiting for state to become: [available]"}
{"@message":"X API Request Details:\n---[ REQUEST ]---\nGET /SECRET HTTP/1.1\r\nHost: a.test"}"#;
        assert_read(log, &[r#""waits_for_state":["available"]"#, r#""method":"GET","host":"a.test""#]);
    }

    #[test]
    fn waits_keep_no_lock_name_and_no_value() {
        let log = "[DEBUG] Waiting for state to become: [ACTIVE SECRET-1]\n[DEBUG] Locking \"SECRET\"\n\
            [DEBUG] Locked \"SECRET\"\n[DEBUG] Locking \"SECRET\"\n\
            [ERR] GET https://a.test/SECRET request failed: dial tcp 10.0.0.1:443: connect: connection refused";
        assert_read(log, &[r#""waits_for_state":["ACTIVE"]"#, r#""is_over":false"#, r#""peer":"10.0.0.1:443""#]);
    }
}
