//! The times of a visit, for which it takes its calls and its phase.

use journal::event::Step;
use os::clock::Timestamp;

use super::stats::Interval;
use super::{Run, Visit};

impl Visit {
    pub fn failed_in_provisioner(&self, run: &Run) -> bool {
        self.failed() && self.waits(run).last().is_some_and(|&(step, _)| step == Step::Provisions)
    }

    /// The stretches in which it waited for a provider or a provisioner, each with its step.
    pub fn waits(&self, run: &Run) -> Vec<(Step, Interval)> {
        let mut waits = Vec::new();
        for (mark, next) in self.stretches() {
            if mark.step.may_wait() && next.is_none_or(|next| next.step != Step::HasNoState) {
                waits.push((mark.step, (mark.at, next.map_or_else(|| self.until(run), |next| next.at))));
            }
        }
        waits
    }

    /// From when it had its slot, as far as that shows, until its end.
    pub fn interval(&self, run: &Run) -> Interval {
        let until = self.until(run);
        let first_signs = self.steps.first().map(|mark| mark.at).into_iter();
        let began = first_signs.chain(self.calls.iter().map(|&call| run.calls[call].from)).min();
        // With no sign of it, an open visit is still waiting.
        let unknown = if self.end.is_some() { self.ready.at } else { until };
        (began.unwrap_or(unknown).max(self.ready.at).min(until), until)
    }

    /// The log's times are cut to milliseconds, so a call can seem to end after its visit.
    fn until(&self, run: &Run) -> Timestamp {
        let logged = self.end.map_or(run.phases[self.phase].until, |end| end.at);
        self.calls.iter().map(|&call| run.calls[call].until).fold(logged.max(self.ready.at), Timestamp::max)
    }
}
