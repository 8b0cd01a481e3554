//! Numbers the requests that a provider logs, and pairs each answer with its request.

use std::collections::VecDeque;
use std::hash::{BuildHasher as _, Hash, RandomState};

use journal::event::{ApiEnd, ApiStart};
use journal::ids::{ApiSource, RequestNumber};

/// Requests that never get an answer are forgotten beyond this.
pub const MOST_UNANSWERED: usize = 4096;
/// A request counts as a repeat if it is among this many before it.
const REMEMBERED: usize = 64;
const LONGEST_NAME: usize = 256;

#[derive(Default)]
pub struct Requests {
    newest: RequestNumber,
    unanswered: VecDeque<Unanswered>,
    recent: VecDeque<u64>,
    hasher: RandomState,
}

pub struct Unanswered {
    /// What the line of its answer will have too.
    exchange: String,
    pub number: RequestNumber,
    pub is_repeat: bool,
}

impl Requests {
    /// `place` is a URL, or a host with or without a port.
    pub fn start(&mut self, method: &str, place: &str) -> ApiStart {
        self.newest.0 = self.newest.0.wrapping_add(1);
        let authority = authority(place);
        let host = authority.as_ref().map_or("", |authority| authority.host());
        ApiStart {
            request: self.newest,
            source: ApiSource::Log,
            method: bounded(method),
            has_tls: has_tls(place),
            host: bounded(&host.trim_matches(['[', ']']).to_lowercase()),
            port: authority.and_then(|authority| authority.port_u16()),
            ..ApiStart::default()
        }
    }

    /// For the request that was started last. `asked` is what makes it the same as another.
    pub fn await_answer(&mut self, exchange: String, asked: impl Hash) {
        let asked = self.hasher.hash_one(asked);
        let is_repeat = self.recent.contains(&asked);
        self.recent.push_front(asked);
        self.recent.truncate(REMEMBERED);
        self.unanswered.push_front(Unanswered { exchange, number: self.newest, is_repeat });
        self.unanswered.truncate(MOST_UNANSWERED);
    }

    /// The newest, because an attempt that got no answer leaves its entry behind.
    pub fn take(&mut self, exchange: &str) -> Option<Unanswered> {
        let position = self.unanswered.iter().position(|request| request.exchange == exchange)?;
        self.unanswered.remove(position)
    }

    pub fn awaits(&self, exchange: &str) -> bool {
        self.unanswered.iter().any(|request| request.exchange == exchange)
    }
}

pub fn end(request: RequestNumber, status: Option<u16>) -> ApiEnd {
    ApiEnd { request, status, source: ApiSource::Log, ..ApiEnd::default() }
}

pub fn bounded(name: &str) -> String {
    text::clip(name, LONGEST_NAME).into_owned()
}

/// go-retryablehttp's words for an attempt, such as `GET https://host/path (status: 429)`.
pub fn read_attempt(words: &str) -> Option<(&str, &str, Option<u16>)> {
    let mut words = words.split(' ');
    let method = words.next()?;
    let url = words.next()?;
    let status = words.next_back().and_then(|status| status.trim_end_matches(')').parse().ok());
    Some((method, url, status))
}

pub fn has_tls(url: &str) -> Option<bool> {
    url.split_once("://").map(|(scheme, _)| scheme.eq_ignore_ascii_case("https"))
}

fn authority(place: &str) -> Option<http::uri::Authority> {
    let after_scheme = place.split_once("://").map_or(place, |(_, rest)| rest);
    after_scheme.split(['/', '?', '#']).next()?.parse().ok()
}
