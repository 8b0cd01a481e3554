//! How long a run, a command or a launch went on.

use os::clock::{Micros, Timestamp};
use os::exit::Exit;

use super::stats::Interval;

/// The span of time that a journal covers, and how it ends.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lifetime {
    pub from: Timestamp,
    /// The end, or the present if it is live, or its last sign of life if it was killed.
    pub until: Timestamp,
    pub live: bool,
    /// Its journal was closed in good order.
    pub ended: bool,
    pub exit: Option<Exit>,
}

impl Lifetime {
    pub fn duration(self) -> Micros {
        self.until - self.from
    }

    pub fn interval(self) -> Interval {
        (self.from, self.until)
    }

    pub fn failed(self) -> bool {
        self.exit.is_some_and(|exit| !exit.is_success())
    }

    /// Its journal stops with no last event, and its writer is gone.
    pub fn was_cut_short(self) -> bool {
        !self.live && !self.ended
    }

    pub(super) fn include(&mut self, at: Timestamp) {
        self.from = if self.until == Timestamp(0) { at } else { self.from.min(at) };
        self.until = self.until.max(at);
    }
}
