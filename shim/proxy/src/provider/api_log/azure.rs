//! Reads the events of Azure's SDK, which the azapi provider logs as plain text.

use journal::event::{ApiBody, ApiEnd, ApiStart, Event};
use journal::ids::RequestNumber;
use protocol::api_answer::{self, is_name_of_state};

use super::requests::{self, Requests};
use super::waits::dial_failure_in;

const REQUEST: &str = "Request: ==> OUTGOING REQUEST";
const ANSWER: &str = "Response: ==> REQUEST/RESPONSE";
const ERROR: &str = "ResponseError: ";
const STATE: &str = "LongRunningOperation: State ";
/// An event's name follows the provider's own stamp of the time.
const NAME_WITHIN: usize = 100;
const LONGEST_LINE: usize = 4096;

#[derive(Default)]
pub struct AzureReader {
    state: State,
    /// An error or a state is logged just after the answer that it is from, and does not name that.
    last_answered: Option<RequestNumber>,
}

#[derive(Default)]
enum State {
    #[default]
    Outside,
    /// The next line has the method and the URL.
    Request,
    RequestHeaders(Box<ApiStart>),
    /// The next line repeats the method and the URL.
    Answer,
    BeforeStatus(RequestNumber),
    AnswerHeaders(Box<ApiEnd>),
    Error,
}

pub fn is_event(message: &[u8]) -> bool {
    let start = &message[..message.len().min(NAME_WITHIN)];
    // In JSON, the arrow after a name is escaped.
    [": ==", ERROR, STATE].iter().any(|words| memchr::memmem::find(start, words.as_bytes()).is_some())
}

impl AzureReader {
    /// `message` is the first line of an entry, without its date and level.
    pub fn begin_entry(&mut self, message: &str) -> Vec<Event> {
        let mut events = Vec::from_iter(self.finish_headers());
        let start = &message[..message.floor_char_boundary(NAME_WITHIN)];
        if start.contains(REQUEST) {
            self.state = State::Request;
        } else if start.contains(ANSWER) {
            self.state = State::Answer;
        } else if start.contains(ERROR) {
            self.state = State::Error;
        } else if let Some((_, state)) = start.split_once(STATE) {
            events.extend(self.state_of_operation(state.trim_end()));
        }
        events
    }

    pub fn continue_entry(&mut self, line: &str, requests: &mut Requests) -> Option<Event> {
        if matches!(self.state, State::Outside) {
            return None;
        }
        let line = text::clip(line.trim(), LONGEST_LINE);
        match &mut self.state {
            State::Request => self.start_request(&line, requests),
            State::Answer => {
                self.state = requests.take(&line).map_or(State::Outside, |it| State::BeforeStatus(it.number));
            }
            State::BeforeStatus(request) => match line.strip_prefix("RESPONSE Status: ") {
                Some(status) => {
                    let status = status.split(' ').next().and_then(|number| number.parse().ok());
                    self.state = State::AnswerHeaders(Box::new(requests::end(*request, status)));
                }
                None => return dial_failure_in(line.as_bytes()),
            },
            State::Error => return self.code_of_error(line.strip_prefix("ERROR CODE: ")?),
            _ if line.is_empty() => return self.finish_headers(),
            State::RequestHeaders(start) => start.declared_bytes = line.strip_prefix("Content-Length: ")?.parse().ok(),
            State::AnswerHeaders(end) => {
                let (name, value) = line.split_once(": ").filter(|(_, value)| *value != "REDACTED")?;
                end.read_header(name, value, os::clock::now());
            }
            State::Outside => {}
        }
        None
    }

    fn start_request(&mut self, line: &str, requests: &mut Requests) {
        let (method, url) = line.split_once(' ').unwrap_or_default();
        self.state = State::RequestHeaders(Box::new(requests.start(method, url)));
        requests.await_answer(line.to_owned(), line);
    }

    fn finish_headers(&mut self) -> Option<Event> {
        match std::mem::take(&mut self.state) {
            State::RequestHeaders(start) => Some(Event::ApiStarted(start)),
            State::AnswerHeaders(end) => {
                self.last_answered = Some(end.request);
                Some(Event::ApiEnded(end))
            }
            _ => None,
        }
    }

    fn code_of_error(&mut self, code: &str) -> Option<Event> {
        self.state = State::Outside;
        let error_code = Some(api_answer::plain_code(code)?);
        let names_throttling = api_answer::names_throttling(code);
        let request = self.last_answered.take()?;
        Some(Event::ApiBodyRead(Box::new(ApiBody { request, error_code, names_throttling, ..ApiBody::default() })))
    }

    fn state_of_operation(&mut self, state: &str) -> Option<Event> {
        let request = self.last_answered.take().filter(|_| is_name_of_state(state))?;
        Some(Event::ApiBodyRead(Box::new(ApiBody { request, states: vec![state.to_owned()], ..ApiBody::default() })))
    }
}
