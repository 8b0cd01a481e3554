//! Time that processes can compare and that never runs backwards within one.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

/// Microseconds: since the Unix epoch for an instant, otherwise a length of time.
pub type Micros = u64;

pub const MILLISECOND: Micros = 1_000;
pub const SECOND: Micros = 1_000_000;

pub fn now() -> Micros {
    static ORIGIN: LazyLock<(Micros, Instant)> =
        LazyLock::new(|| (micros(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()), Instant::now()));
    ORIGIN.0 + micros(ORIGIN.1.elapsed())
}

pub fn micros(duration: Duration) -> Micros {
    duration.as_micros().try_into().unwrap_or(Micros::MAX)
}

pub fn millis(length: Micros) -> f64 {
    length as f64 / 1e3
}

pub fn system_time(at: Micros) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_micros(at)
}

/// An instant as RFC 3339 text in UTC.
pub fn timestamp(at: Micros) -> String {
    // The formatter fails after the year 9999, which a damaged journal could claim.
    const LATEST: Micros = 253_402_300_799 * SECOND;
    humantime::format_rfc3339_seconds(system_time(at.min(LATEST))).to_string()
}
