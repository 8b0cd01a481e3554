//! Reads a provider's error. This is the only place that does, and it has the only table of phrases.
//!
//! A phrase counts only if the right party said it. What the user named or wrote never counts, and neither does the
//! output of a program. What follows the status of an answer is the server's, and says nothing of our own connections.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::LazyLock;

use protocol::api_answer;
use protocol::dial_failure::DialFailure;
use protocol::error_text::{self, CertificateFault};
use regex_lite::Regex;
use text::pattern;

use crate::model::Call;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phrase {
    Dial,
    NoSuchHost,
    /// What follows went wrong with a proxy, and not with the server.
    Proxy,
    Certificate,
    Reset,
    Cut,
    OpenFiles,
    NotTls,
    Markup,
    EmptyBody,
    Undecodable,
    MessageLimit,
    Clock,
    Time,
    Credentials,
    Permission,
    Throttling,
    Size,
    AlreadyExists,
    Concurrency,
}

#[derive(PartialEq)]
enum Speaker {
    /// Go's own libraries, in the provider.
    Client,
    ClientOrServer,
}

/// The words are in lower case, with `|` between them.
const TABLE: [(Phrase, Speaker, &str); 20] = [
    (Phrase::Dial, Speaker::Client, "proxyconnect tcp: dial tcp|dial tcp"),
    (Phrase::Proxy, Speaker::Client, "proxyconnect tcp: tls|proxyconnect tcp: x509"),
    (Phrase::NoSuchHost, Speaker::Client, "no such host"),
    (
        Phrase::Certificate,
        Speaker::Client,
        "x509: |tls: bad certificate|tls: certificate required|tls: unknown certificate",
    ),
    (Phrase::Reset, Speaker::Client, "stream error: stream id|rst_stream with error code|http2: "),
    (Phrase::Cut, Speaker::Client, "stream error|connection reset|broken pipe|: eof"),
    (Phrase::OpenFiles, Speaker::Client, "too many open files"),
    (Phrase::NotTls, Speaker::Client, "server gave http response to https client|does not look like a tls handshake"),
    (Phrase::Markup, Speaker::Client, "invalid character '<' looking for beginning of value"),
    (Phrase::EmptyBody, Speaker::ClientOrServer, "eof|end of json"),
    (Phrase::Undecodable, Speaker::Client, "cannot unmarshal|invalid character|unexpected end of json"),
    (Phrase::MessageLimit, Speaker::ClientOrServer, "larger than max"),
    (
        Phrase::Clock,
        Speaker::ClientOrServer,
        "skew|clock|not yet valid|not yet current|in the future|before issued|timestamp|nbf",
    ),
    (Phrase::Time, Speaker::ClientOrServer, "expired|too old|timeframe|request time"),
    (
        Phrase::Credentials,
        Speaker::ClientOrServer,
        "unauthorized|unauthorised|unauthenticated|authentication failed|bad credentials|invalid credentials|\
         invalid token|invalid api token|invalid access token|bad token|expired token|expiredtoken|token has expired|\
         token is expired|token expired|credentials have expired|session has expired",
    ),
    (
        Phrase::Permission,
        Speaker::ClientOrServer,
        "not authorized|access denied|permission denied|does not have permission",
    ),
    (
        Phrase::Throttling,
        Speaker::ClientOrServer,
        "too many requests|toomanyrequests|throttl|rate exceeded|rate limit exceeded|ratelimitexceeded|rate_limit_exceeded|\
         secondary rate limit|requestlimitexceeded|slowdown|quota exceeded for quota",
    ),
    (
        Phrase::Size,
        Speaker::ClientOrServer,
        "too large|toolarge|too long|too big|size limit|maximum size|maximum length|length less than|exceeds the maximum",
    ),
    (Phrase::AlreadyExists, Speaker::ClientOrServer, "already exist|alreadyexist|already taken|duplicate"),
    (
        Phrase::Concurrency,
        Speaker::ClientOrServer,
        "concurrently|concurrent |concurrentmodif|another operation|anotheroperation|in progress|deadlock|\
         has been modified|could not serialize|is locked|is busy",
    ),
];

pub struct Prose {
    text: String,
    /// With the same positions.
    lower_case: String,
    /// The values of the call that it quotes.
    values: Vec<String>,
    /// Most errors have no phrase, and are spared this.
    parties: OnceCell<Parties>,
}

struct Parties {
    users: Vec<Range<usize>>,
    is_a_programs: bool,
    /// The status of an answer, with where the server's words begin.
    answer: Option<(Option<u16>, usize)>,
}

impl Prose {
    pub fn of(call: &Call) -> Self {
        let errors: String = call.errors().map(|error| format!("{} {} ", error.summary, error.detail)).collect();
        let values = call.end.as_ref().map(|end| end.quoted.clone()).unwrap_or_default();
        Self::new(&errors, values)
    }

    pub fn new(text: &str, values: Vec<String>) -> Self {
        let text = text::on_one_line(text);
        Self { lower_case: text.to_ascii_lowercase(), text, values, parties: OnceCell::new() }
    }

    pub fn has(&self, phrase: Phrase) -> bool {
        self.rest_from(phrase).is_some()
    }

    /// The text from where the phrase is first said by one who may say it.
    fn rest_from(&self, phrase: Phrase) -> Option<&str> {
        let (_, speaker, words) = TABLE.iter().find(|row| row.0 == phrase)?;
        let found = words.split('|').flat_map(|words| self.lower_case.match_indices(words));
        let counts = |&(at, words): &(usize, &str)| {
            let is_servers = || self.parties().answer.is_some_and(|(_, from)| at >= from);
            self.parties().is_providers(at..at + words.len()) && !(*speaker == Speaker::Client && is_servers())
        };
        found.filter(counts).map(|(at, _)| at).min().map(|at| &self.text[at..])
    }

    fn parties(&self) -> &Parties {
        self.parties.get_or_init(|| Parties::in_error(&self.text, &self.values))
    }

    /// That of the first answer that it speaks of. A later one is a third party's, which the server passes on.
    pub fn status(&self) -> Option<u16> {
        self.parties().answer?.0
    }

    pub fn speaks_of_an_answer(&self) -> bool {
        self.parties().answer.is_some()
    }

    /// Whether it comes from the plugin SDK's helper that polls an API.
    pub fn speaks_of_a_wait(&self) -> bool {
        self.lower_case.contains("waiting for state to become")
    }

    /// The status 429 alone is not enough, since some servers give it for other reasons.
    pub fn names_throttling(&self) -> bool {
        let Some(rest) = self.rest_from(Phrase::Throttling) else { return false };
        let word_start = self.text[..self.text.len() - rest.len()].trim_end_matches(char::is_alphanumeric).len();
        let is_an_apis =
            rest.to_ascii_lowercase().starts_with("too many") || api_answer::names_throttling(&self.text[word_start..]);
        // A server that failed may be passing on that it was throttled itself.
        is_an_apis && self.status() < Some(500)
    }

    /// The server of the provider's own request.
    pub fn server(&self) -> Option<String> {
        let end = self.parties().answer.map_or(self.text.len(), |(_, from)| from);
        error_text::server(&self.text[..end]).filter(|_| !self.parties().is_a_programs)
    }

    pub fn dial_failure(&self) -> Option<DialFailure> {
        DialFailure::in_error(self.rest_from(Phrase::Dial)?)
    }

    /// The DNS server that a failed look-up had asked.
    pub fn name_server(&self) -> Option<&str> {
        error_text::name_server(self.rest_from(Phrase::Dial)?)
    }

    pub fn certificate_fault(&self) -> Option<CertificateFault> {
        CertificateFault::in_error(self.rest_from(Phrase::Certificate)?)
    }

    /// The frame and the code.
    pub fn reset(&self) -> Option<String> {
        error_text::reset(self.rest_from(Phrase::Reset)?)
    }

    /// The status with which a proxy answered CONNECT.
    pub fn refused_tunnel(&self) -> Option<u16> {
        let status = self.text.contains(" \"https://").then(|| error_text::refused_tunnel(&self.text))??;
        (self.parties().answer.is_none() && !self.parties().is_a_programs).then_some(status)
    }

    /// From grpc-go's `… message larger than max (SIZE vs. LIMIT)`: whether it was to be sent, and the two sizes.
    pub fn oversized_message(&self) -> Option<(bool, u64, u64)> {
        let rest = self.rest_from(Phrase::MessageLimit)?;
        let mut numbers = rest.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
        Some((self.text[..self.text.len() - rest.len()].contains("send"), numbers.next()?, numbers.next()?))
    }
}

impl Parties {
    fn in_error(text: &str, values: &[String]) -> Self {
        static USERS: LazyLock<Regex> = LazyLock::new(|| {
            let quoted = r#""(?:[^"\\]|\\.)*"|`[^`]*`|\B'[^']*'\B|<[\w.$]+>"#;
            // Go's error for a file has the path with no quotes.
            let file = r"\b(?:open|stat|lstat|mkdir|remove|chmod|readdir) .*: (?:no such file|permission denied|not a dir|is a dir|file exists)";
            pattern(&format!(r"{quoted}|{file}|[^\s:]*[/\\][^\s:]*|\w+(?:[.-]\w+)+|[a-z\d]+(?:_[a-z\d]+)+"))
        });
        static ANSWER: LazyLock<Regex> = LazyLock::new(|| {
            pattern(concat!(
                r"(?i)\b(?:error|status|status ?code|code|http|response)\W{1,3}([45]\d\d)\b|: ([45]\d\d) [A-Z]",
                r"|\bpq: |\bSQLSTATE\b|Internal error occurred|admission webhook"
            ))
        });
        static PROGRAM: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bexit (?:status|code):? \d"));

        let mut users: Vec<_> = USERS.find_iter(text).map(|found| found.range()).collect();
        let quoted_values = values.iter().flat_map(|value| text.match_indices(value.as_str()));
        users.extend(quoted_values.map(|(at, value)| at..at + value.len()));
        let mut parties = Self { users, is_a_programs: false, answer: None };
        parties.is_a_programs = PROGRAM.find_iter(text).any(|found| parties.is_providers(found.range()));
        parties.answer = ANSWER.captures_iter(text).find_map(|found| {
            let whole = found.get(0).filter(|whole| parties.is_providers(whole.range()))?;
            Some((found.get(1).or(found.get(2)).and_then(|status| status.as_str().parse().ok()), whole.end()))
        });
        parties
    }

    /// A short value, such as `tcp`, does not make the whole phrase around it the user's.
    fn is_providers(&self, words: Range<usize>) -> bool {
        !self.is_a_programs && !self.users.iter().any(|users| users.start <= words.start && words.end <= users.end)
    }
}

#[cfg(test)]
pub fn every_phrase() -> impl Iterator<Item = &'static str> {
    TABLE.iter().flat_map(|(_, _, words)| words.split('|'))
}
