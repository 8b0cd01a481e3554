//! Time that processes can compare and that never runs backwards within one.

use std::ops::{Add, Sub};
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

/// A length of time, in microseconds.
pub type Micros = u64;

pub const MILLISECOND: Micros = 1_000;
pub const SECOND: Micros = 1_000_000;

/// A moment, as microseconds since the Unix epoch. Its arithmetic saturates, since a journal can claim any time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Timestamp(pub u64);

impl Timestamp {
    pub const MAX: Self = Self(u64::MAX);

    pub fn abs_diff(self, other: Self) -> Micros {
        self.0.abs_diff(other.0)
    }
}

/// The time since the other, or 0 if that is the later one.
impl Sub for Timestamp {
    type Output = Micros;

    fn sub(self, earlier: Self) -> Micros {
        self.0.saturating_sub(earlier.0)
    }
}

impl Sub<Micros> for Timestamp {
    type Output = Self;

    fn sub(self, length: Micros) -> Self {
        Self(self.0.saturating_sub(length))
    }
}

impl Add<Micros> for Timestamp {
    type Output = Self;

    fn add(self, length: Micros) -> Self {
        Self(self.0.saturating_add(length))
    }
}

pub fn now() -> Timestamp {
    static ORIGIN: LazyLock<(Micros, Instant)> =
        LazyLock::new(|| (micros(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()), Instant::now()));
    Timestamp(ORIGIN.0) + micros(ORIGIN.1.elapsed())
}

pub fn micros(duration: Duration) -> Micros {
    duration.as_micros().try_into().unwrap_or(Micros::MAX)
}

pub fn millis(length: Micros) -> f64 {
    length as f64 / 1e3
}

pub fn system_time(at: Timestamp) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_micros(at.0)
}

/// In UTC.
pub fn rfc3339(at: Timestamp) -> String {
    // The formatter fails after the year 9999, which a damaged journal could claim.
    const LATEST: Timestamp = Timestamp(253_402_300_799 * SECOND);
    humantime::format_rfc3339_seconds(system_time(at.min(LATEST))).to_string()
}
