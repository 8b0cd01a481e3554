//! Where a call's time went, over all the samples of its goroutines.

use std::collections::BTreeMap;

use journal::event::Goroutines;
use os::clock::Micros;

use crate::model::Call;
use crate::model::inspection::{Inspected, Wait, own_frames};
use crate::model::stats::total;

/// The longest comes first.
pub struct Profile<'a>(pub Vec<Stay<'a>>);

/// The time in one kind of wait, at one place of the provider's own code.
pub struct Stay<'a> {
    pub wait: Wait,
    pub time: Micros,
    /// As it was last seen.
    pub stack: &'a Goroutines,
    /// That sample's position.
    pub last_sample: usize,
}

impl<'a> Profile<'a> {
    /// A sample stands for the time since the one before. Goroutines that serve the same RPC share it.
    pub fn of(call: &Call, samples: &'a [Inspected]) -> Self {
        let mut stays = BTreeMap::<_, Stay>::new();
        let mut before = call.from;
        for (position, sample) in samples.iter().enumerate() {
            let length = sample.at - std::mem::replace(&mut before, sample.at);
            let goroutines: usize = sample.stacks_serving(call.rpc_name()).map(|stack| stack.count).sum();
            for stack in sample.stacks_serving(call.rpc_name()) {
                let wait = Wait::of(stack);
                let place = (wait, own_frames(stack).first().map(|frame| &frame.function));
                let share = (length / goroutines.max(1) as u64).saturating_mul(stack.count as u64);
                let time = stays.get(&place).map_or(0, |stay| stay.time).saturating_add(share);
                stays.insert(place, Stay { wait, time, stack, last_sample: position });
            }
        }
        let mut stays = Vec::from_iter(stays.into_values());
        stays.sort_by_key(|stay| std::cmp::Reverse(stay.time));
        Self(stays)
    }

    pub fn sampled(&self) -> Micros {
        total(self.0.iter().map(|stay| stay.time))
    }

    /// The newest sample, unless that caught the call at something rare. Then the last that shows its usual wait.
    pub fn typical_sample(&self, samples: usize) -> Option<usize> {
        let newest = samples.checked_sub(1)?;
        let seen_last = total(self.0.iter().filter(|stay| stay.last_sample == newest).map(|stay| stay.time));
        Some(if seen_last >= self.sampled() / 4 { newest } else { self.0[0].last_sample })
    }
}
