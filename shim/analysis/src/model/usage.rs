//! What a launch's samples say about a stretch of its life.

use facts::event::Sample;
use os::clock::Micros;

use super::Launch;
use super::stats::Interval;

/// What the provider did between two samples.
pub struct Activity {
    pub elapsed: Micros,
    pub cpu: Micros,
    pub throttled: Option<Micros>,
}

impl Activity {
    /// Working for half of the time or more.
    pub fn is_busy(&self) -> bool {
        self.cpu.saturating_mul(2) >= self.elapsed
    }

    pub fn is_throttled(&self) -> bool {
        self.throttled.is_some_and(|throttled| throttled.saturating_mul(5) >= self.elapsed)
    }
}

impl Launch {
    /// From the samples nearest to the interval's ends, if there is one within it.
    pub fn activity(&self, (from, until): Interval) -> Option<Activity> {
        let taken_by =
            |at: Micros| self.samples[..self.samples.partition_point(|(taken, _)| *taken <= at)].last().copied();
        let (first_at, first) = taken_by(from).unwrap_or((self.life.from, Sample::default()));
        let (last_at, last) = taken_by(until).filter(|(at, _)| *at > first_at)?;
        let throttled = last.throttled.map(|total| total.saturating_sub(first.throttled.unwrap_or(0)));
        Some(Activity { elapsed: last_at - first_at, cpu: last.cpu.saturating_sub(first.cpu), throttled })
    }

    pub fn peak_rss(&self) -> Option<u64> {
        self.exit.and_then(|(_, exit)| exit.peak_rss_bytes).or(self.samples.iter().map(|(_, sample)| sample.rss).max())
    }

    pub fn cpu(&self) -> Option<Micros> {
        self.exit.and_then(|(_, exit)| exit.cpu).or(self.samples.last().map(|(_, sample)| sample.cpu))
    }

    /// The control group's limit, or else all that the machine has.
    pub fn memory_limit(&self) -> Option<u64> {
        [self.limits.memory, self.limits.machine_memory].into_iter().flatten().min()
    }
}
