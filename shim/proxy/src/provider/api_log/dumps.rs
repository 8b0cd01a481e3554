//! Reads the requests and answers that providers print as they are on the wire, each under a heading of its own.

use std::sync::LazyLock;

use journal::event::{ApiBody, ApiEnd, ApiStart, Event};
use journal::ids::{ApiSource, RequestNumber};
use protocol::api_answer::LONGEST_BODY;
use regex_lite::Regex;
use text::{pattern, units};

use super::requests::{self, Requests, bounded};

const LONGEST_HEADING: usize = 4096;
/// The older AWS SDK prints a body as an entry of its own, after this.
const AWS_PREFIX: &str = "[aws-sdk-go] ";

#[derive(Default)]
pub struct DumpReader {
    state: State,
    /// The last answer, if it came with no body.
    body_to_come: Option<Body>,
}

#[derive(Default)]
enum State {
    #[default]
    Outside,
    Head(Box<Head>),
    Body(Body),
}

#[derive(Default)]
struct Head {
    /// What the headings of a request and of its answer have in common, if anything.
    exchange: String,
    operation: Option<String>,
    first_line: Option<String>,
    host: String,
    /// What its headers say.
    facts: ApiEnd,
}

struct Body {
    request: RequestNumber,
    status: Option<u16>,
    is_repeat: bool,
    length: Option<u64>,
    text: String,
}

impl DumpReader {
    /// `message` is the first line of an entry, without its date and level.
    pub fn begin_entry(&mut self, message: &str, requests: &mut Requests) -> Vec<Event> {
        let mut events = self.finish_body();
        if let Some(mut body) = self.body_to_come.take()
            && let Some(text) = message.strip_prefix(AWS_PREFIX).filter(|text| text.starts_with(['<', '{']))
        {
            body.text = text::clip(text, LONGEST_BODY).into_owned();
            events.extend(body.event());
            // It may have more lines.
            self.state = State::Body(body);
        } else if let Some(head) = read_heading(message) {
            self.state = State::Head(Box::new(head));
        } else {
            events.extend(failed_attempt(message, requests).into_iter().flatten());
        }
        events
    }

    pub fn continue_entry(&mut self, line: &str, requests: &mut Requests) -> Vec<Event> {
        let line = line.trim_end();
        match &mut self.state {
            State::Outside => Vec::new(),
            State::Head(head) if line.is_empty() && head.first_line.is_some() => {
                let head = std::mem::take(head);
                self.state = State::Outside;
                self.finish_head(*head, requests).into_iter().collect()
            }
            State::Head(head) => {
                head.read(line);
                Vec::new()
            }
            State::Body(_) if line.starts_with("-----") => self.finish_body(),
            State::Body(body) => {
                body.text += &text::clip(line.trim_start(), LONGEST_BODY);
                let wanted = body.length.unwrap_or(u64::MAX).min(LONGEST_BODY as u64);
                if body.text.len() as u64 >= wanted && !line.is_empty() { self.finish_body() } else { Vec::new() }
            }
        }
    }

    fn finish_head(&mut self, head: Head, requests: &mut Requests) -> Option<Event> {
        let (first_word, rest) = head.first_line.as_ref()?.split_once(' ')?;
        let second_word = rest.split(' ').next()?;
        let length = head.facts.received.map(|body| body.bytes);
        if !first_word.starts_with("HTTP/") {
            let start = requests.start(first_word, &head.host);
            requests.await_answer(head.exchange, (first_word, second_word, &head.operation));
            let start = ApiStart { operation: head.operation, declared_bytes: length, ..start };
            return Some(Event::ApiStarted(Box::new(start)));
        }
        let request = requests.take(&head.exchange)?;
        let status = second_word.parse().ok();
        let body = Body { request: request.number, status, is_repeat: request.is_repeat, length, text: String::new() };
        self.state = State::Body(body);
        Some(Event::ApiEnded(Box::new(ApiEnd {
            request: request.number,
            status,
            source: ApiSource::Log,
            paired_by_order: requests.awaits(&head.exchange),
            ..head.facts
        })))
    }

    fn finish_body(&mut self) -> Vec<Event> {
        let State::Body(body) = std::mem::take(&mut self.state) else { return Vec::new() };
        if body.text.is_empty() {
            self.body_to_come = Some(body);
            return Vec::new();
        }
        body.event().into_iter().collect()
    }
}

impl Head {
    fn read(&mut self, line: &str) {
        if self.first_line.is_none() {
            self.first_line = line.contains("HTTP/").then(|| text::clip(line, LONGEST_HEADING).into_owned());
            return;
        }
        let Some((name, value)) = line.split_once(": ") else { return };
        if name.eq_ignore_ascii_case("host") {
            self.host = bounded(value);
        }
        self.facts.read_header(name, value, os::clock::now());
    }
}

impl Body {
    fn event(&self) -> Option<Event> {
        let facts = ApiBody::read(self.request, self.status, self.is_repeat, &self.text);
        (!facts.is_empty()).then(|| Event::ApiBodyRead(Box::new(facts)))
    }
}

/// Such as `Google API Request Details:`, `DEBUG: Response sts/GetCallerIdentity Details:` or `AzureRM Request:`.
fn read_heading(message: &str) -> Option<Head> {
    static HEADING: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^(\[[\w-]+\] )?.{0,60}?\b(?:Request|Response)(?: ([\w .-]+/\w+))?(?: Details| for \S+)?:$")
    });
    let message = message.trim_end();
    if !message.ends_with(':') || message.len() > LONGEST_HEADING {
        return None;
    }
    let found = HEADING.captures(message)?;
    let id = found.get(1).map_or("", |id| id.as_str());
    let operation = found.get(2).map(|operation| bounded(operation.as_str()));
    Some(Head { exchange: format!("{id}{operation:?}"), operation, ..Head::default() })
}

/// go-retryablehttp's `GET https://host/path (status: 429): retrying in 4s (3 left)`.
fn failed_attempt(message: &str, requests: &mut Requests) -> Option<[Event; 2]> {
    let (attempt, rest) = message.split_once(": retrying in ")?;
    let (method, url, status) = requests::read_attempt(attempt)?;
    if !url.starts_with("http") {
        return None;
    }
    let start = requests.start(method, url);
    let pause = rest.split(' ').next().and_then(|pause| units::parse_duration(pause).ok());
    let end = ApiEnd { pause, ..requests::end(start.request, status) };
    Some([Event::ApiStarted(Box::new(start)), Event::ApiEnded(Box::new(end))])
}
