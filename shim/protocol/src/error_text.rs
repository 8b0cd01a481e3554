//! What the errors of Go's own libraries say, in whatever words a provider has wrapped them.

use std::sync::LazyLock;

use os::clock::{Micros, SECOND};
use regex_lite::Regex;
use text::pattern;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use crate::dial_failure::DialFailure;

/// The host that the failed request was for, with its port if the URL has one.
pub fn server(error: &str) -> Option<String> {
    static REQUEST: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"(?i)\b(?:get|post|put|patch|delete|head) "?https?://(?:[^\s"/]*@)?([\w.:\[\]-]{1,260})"#)
    });
    match REQUEST.captures_iter(error).last() {
        Some(found) => Some(found[1].trim_end_matches(':').to_lowercase()),
        None => DialFailure::in_error(error).filter(|failure| !failure.is_to_proxy).map(|failure| failure.peer),
    }
}

/// The frame and the code of a reset, in the words of Go's HTTP/2 client or of its gRPC client.
pub fn reset(error: &str) -> Option<String> {
    for words in ["stream error: stream ID ", "RST_STREAM with error code: "] {
        if let Some(code) = code_after(error, words) {
            return Some(format!("RST_STREAM {code}"));
        }
    }
    if error.contains("http2: ") && error.contains("GOAWAY") {
        return Some(format!("GOAWAY {}", code_after(error, "ErrCode=").unwrap_or("NO_ERROR")));
    }
    None
}

/// The stream's number may come between the words and the code.
fn code_after<'a>(text: &'a str, words: &str) -> Option<&'a str> {
    let (_, rest) = text.split_once(words)?;
    let rest = rest.trim_start_matches(|c: char| c.is_ascii_digit() || "; ".contains(c));
    rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next()
}

/// The DNS server that a failed look-up had asked.
pub fn name_server(error: &str) -> Option<&str> {
    static LOOK_UP: LazyLock<Regex> = LazyLock::new(|| pattern(r"lookup \S+ on ([\w.:\[\]%]{1,60}):\d+: "));
    Some(LOOK_UP.captures(error)?.get(1)?.as_str())
}

/// The status with which a proxy answered CONNECT. All that Go keeps of that answer is its reason phrase.
pub fn refused_tunnel(error: &str) -> Option<u16> {
    const PHRASES: [(&str, u16); 7] = [
        ("Forbidden", 403),
        ("Not Found", 404),
        ("Method Not Allowed", 405),
        ("Proxy Authentication Required", 407),
        ("Bad Gateway", 502),
        ("Service Unavailable", 503),
        ("Gateway Timeout", 504),
    ];
    static AFTER_URL: LazyLock<Regex> = LazyLock::new(|| pattern(r#"[A-Z][a-z]+ "https://[^\s"]*": (.*)"#));
    let rest = AFTER_URL.captures(error)?.get(1)?.as_str();
    PHRASES.into_iter().find(|(phrase, _)| rest.starts_with(phrase)).map(|(_, status)| status)
}

#[derive(Debug, PartialEq)]
pub enum CertificateFault {
    UnknownAuthority,
    /// With how long ago, where the error says.
    Expired(Option<Micros>),
    NotYetValid(Option<Micros>),
    OtherName,
    /// The server refused the provider's.
    ClientRefused,
}

impl CertificateFault {
    pub fn in_error(error: &str) -> Option<Self> {
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| error.contains(phrase));
        if says(&["tls: bad certificate", "tls: certificate required", "tls: unknown certificate authority"]) {
            Some(Self::ClientRefused)
        } else if !says(&["x509: "]) {
            None
        } else if says(&["unknown authority", "is not trusted", "failed to load system roots"]) {
            Some(Self::UnknownAuthority)
        } else if says(&[" is before "]) {
            Some(Self::NotYetValid(time_out_of_validity(error)))
        } else if says(&["expired"]) {
            Some(Self::Expired(time_out_of_validity(error)))
        } else {
            says(&["is valid for", "not valid for", "IP SANs", "Common Name field"]).then_some(Self::OtherName)
        }
    }
}

fn time_out_of_validity(error: &str) -> Option<Micros> {
    static TIMES: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"current time (\S+) is (?:before|after) ([\dTZ:+-]*[\dZ])"));
    let found = TIMES.captures(error)?;
    let now = OffsetDateTime::parse(&found[1], &Rfc3339).ok()?;
    let limit = OffsetDateTime::parse(&found[2], &Rfc3339).ok()?;
    (now - limit).whole_seconds().unsigned_abs().checked_mul(SECOND)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_server_is_that_of_the_request_and_not_of_a_link() {
        for (error, expected) in [
            (r#"See https://docs.test/a. Post "https://***@API.test:8443/a": EOF"#, Some("api.test:8443")),
            ("Get https://api.test: EOF", Some("api.test")),
            ("dial tcp: lookup db.test: no such host", Some("db.test")),
            ("See https://docs.test/a", None),
        ] {
            assert_eq!(server(error).as_deref(), expected);
        }
    }
}
