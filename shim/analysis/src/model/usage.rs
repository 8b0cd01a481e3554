//! What a launch's samples say about a stretch of its life.

use journal::event::Sample;
use os::clock::{Micros, Timestamp};

use super::Launch;
use super::stats::Interval;

/// What the provider did between two samples.
pub struct Activity {
    pub elapsed: Micros,
    pub cpu: Micros,
    pub throttled: Option<Micros>,
    /// How long its threads together were ready to run, and had no core. Known only while a call was slow.
    pub runnable: Option<Micros>,
}

impl Activity {
    /// Working for half of the time or more.
    pub fn is_busy(&self) -> bool {
        self.cpu.saturating_mul(2) >= self.elapsed
    }

    /// Waiting for a core for half of the time or more, and for longer than it had one.
    pub fn is_starved(&self) -> bool {
        self.runnable.is_some_and(|runnable| runnable.saturating_mul(2) >= self.elapsed && runnable > self.cpu)
    }

    pub fn is_throttled(&self) -> bool {
        self.throttled.is_some_and(|throttled| throttled.saturating_mul(5) >= self.elapsed)
    }
}

impl Launch {
    /// From the samples nearest to the interval's ends, if there is one within it.
    pub fn activity(&self, (from, until): Interval) -> Option<Activity> {
        let (first_at, first) = self.last_sample_by(from).unwrap_or((self.life.from, Sample::default()));
        let (last_at, last) = self.last_sample_by(until)?;
        if last_at <= first_at {
            return None;
        }
        let throttled = last.throttled.map(|total| total.saturating_sub(first.throttled.unwrap_or(0)));
        let elapsed = last_at - first_at;
        let runnable = self.share_runnable((from, until)).map(|share| (share * elapsed as f64) as Micros);
        Some(Activity { elapsed, cpu: last.cpu.saturating_sub(first.cpu), throttled, runnable })
    }

    /// Between the first and the last inspection of the interval.
    fn share_runnable(&self, interval: Interval) -> Option<f64> {
        let [first, .., last] = self.inspections_within(interval) else { return None };
        Some(last.runnable?.saturating_sub(first.runnable?) as f64 / (last.at - first.at).max(1) as f64)
    }

    /// The provider's CPU time, taken to be even between two samples.
    pub fn cpu_within(&self, (from, until): Interval) -> Micros {
        self.cpu_by(until).saturating_sub(self.cpu_by(from))
    }

    fn cpu_by(&self, at: Timestamp) -> Micros {
        let taken = self.samples.partition_point(|(taken, _)| *taken <= at);
        let point = |&(at, sample): &(Timestamp, Sample)| (at, sample.cpu);
        let (before_at, before) = self.samples[..taken].last().map_or((self.life.from, 0), point);
        let at_exit = self.exit.and_then(|(at, exit)| Some((at, exit.cpu?)));
        let Some((after_at, after)) = self.samples.get(taken).map(point).or(at_exit) else { return before };
        let share = (at - before_at) as f64 / (after_at - before_at).max(1) as f64;
        before.saturating_add((after.saturating_sub(before) as f64 * share.min(1.0)) as Micros)
    }

    fn last_sample_by(&self, at: Timestamp) -> Option<(Timestamp, Sample)> {
        let taken_by_then = self.samples.partition_point(|(taken, _)| *taken <= at);
        self.samples[..taken_by_then].last().copied()
    }

    pub fn peak_rss(&self) -> Option<u64> {
        let at_exit = self.provider_exit().and_then(|exit| exit.peak_rss_bytes);
        at_exit.or_else(|| self.samples.iter().map(|(_, sample)| sample.rss).max())
    }

    pub fn came_near_memory_limit(&self) -> bool {
        self.peak_rss().zip(self.memory_limit()).is_some_and(|(peak, limit)| is_near_limit(peak, limit))
    }

    pub fn cpu(&self) -> Option<Micros> {
        let at_exit = self.provider_exit().and_then(|exit| exit.cpu);
        at_exit.or_else(|| self.samples.last().map(|(_, sample)| sample.cpu))
    }

    /// The control group's limit, or else all that the machine has.
    pub fn memory_limit(&self) -> Option<u64> {
        [self.limits.memory, self.limits.machine_memory].into_iter().flatten().min()
    }
}

/// At 80% or more.
pub fn is_near_limit(bytes: u64, limit: u64) -> bool {
    bytes >= limit / 10 * 8
}
