//! Reads the words in which Go says that it could not connect.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use text::pattern;

/// Every such error has these words.
pub const MARKER: &str = "dial tcp";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DialFailure {
    /// An address with its port, or the name that was looked up.
    pub peer: String,
    pub reason: DialReason,
    pub is_to_proxy: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DialReason {
    Refused,
    /// No answer came.
    Dropped,
    NoRoute,
    NameNotFound,
}

impl DialReason {
    /// From Go's words, or from the system's in a journal of an earlier release.
    pub fn in_error(error: &str) -> Option<Self> {
        let error = error.to_lowercase();
        let says = |words: &str| error.contains(words);
        if says("lookup ") || says("no suitable address") {
            Some(Self::NameNotFound)
        } else if says("connection refused") {
            Some(Self::Refused)
        } else if says("no route to host") || says("is unreachable") {
            Some(Self::NoRoute)
        } else {
            (says("i/o timeout") || says("timed out")).then_some(Self::Dropped)
        }
    }
}

impl DialFailure {
    pub fn in_error(error: &str) -> Option<Self> {
        static FAILURE: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r"(proxyconnect tcp: )?dial tcp[46]?(?:: (?:lookup|address) ([\w.-]{1,253})| ([\w.:\[\]-]{1,60}):) ?[\w :/]{0,40}",
            )
        });
        let found = FAILURE.captures(error)?;
        Some(Self {
            peer: found.get(2).or(found.get(3))?.as_str().to_owned(),
            reason: DialReason::in_error(&found[0])?,
            is_to_proxy: found.get(1).is_some(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::DialReason::*;
    use super::*;

    #[test]
    fn gos_errors_give_their_peer_and_reason() {
        for (error, peer, reason, is_to_proxy) in [
            ("Get \"https://a.test/x\": dial tcp [::1]:443: connect: connection refused", "[::1]:443", Refused, false),
            ("dial tcp: lookup a.test on 10.0.0.2:53: no such host", "a.test", NameNotFound, false),
            ("dial tcp: address a.test: no suitable address found", "a.test", NameNotFound, false),
            ("proxyconnect tcp: dial tcp 10.0.0.1:3128: i/o timeout", "10.0.0.1:3128", Dropped, true),
        ] {
            assert_eq!(DialFailure::in_error(error), Some(DialFailure { peer: peer.into(), reason, is_to_proxy }));
        }
        assert_eq!(DialFailure::in_error("dial tcp 10.0.0.1:1: operation was canceled"), None);
    }
}
