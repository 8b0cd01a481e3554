//! Where a run's time went, in parts that add up to the whole.

use os::clock::{Micros, SECOND};
use protocol::Rpc;

use super::stats::{Interval, covered, group_by};
use super::time_split::Splitter;
use super::{Call, Command, Launch, Run};

#[derive(Debug, PartialEq)]
pub struct WallTime {
    pub start_up: Micros,
    pub schema: Micros,
    pub calls: Micros,
    /// The CLI was waiting for a provider that is not traced.
    pub not_traced: Micros,
    pub idle: Micros,
}

impl WallTime {
    /// A moment at which several things go on counts once: for calls first, then for schemas, then for start-up.
    pub fn of(run: &Run) -> Self {
        let within = |(from, until): Interval| {
            (from.clamp(run.life.from, run.life.until), until.clamp(run.life.from, run.life.until))
        };
        let (warming, working): (Vec<_>, Vec<_>) = run.provider_calls().partition(|call| is_warm_up(call.rpc));
        let mut intervals: Vec<_> = working.into_iter().map(Call::interval).map(within).collect();
        let calls = covered(intervals.iter().copied());
        intervals.extend(warming.into_iter().map(Call::interval).map(within));
        let with_schema = covered(intervals.iter().copied());
        intervals.extend(run.launches.iter().map(Launch::start_up).map(within));
        let traced = covered(intervals.iter().copied());
        for command in &run.commands {
            intervals.extend(untraced_work(run, command).into_iter().map(within));
        }
        let busy = covered(intervals);
        Self {
            start_up: traced - with_schema,
            schema: with_schema - calls,
            calls,
            not_traced: busy - traced,
            idle: run.life.duration() - busy,
        }
    }

    pub fn in_traced_providers(&self) -> Micros {
        self.start_up + self.schema + self.calls
    }

    pub fn parts(&self) -> Vec<(&'static str, Micros)> {
        let mut parts =
            vec![("Provider start-up", self.start_up), ("Schema and warm-up", self.schema), ("Calls", self.calls)];
        if self.not_traced > 0 {
            parts.push(("Providers not traced", self.not_traced));
        }
        parts.push(("No traced provider at work", self.idle));
        parts
    }
}

fn untraced_work(run: &Run, command: &Command) -> Vec<Interval> {
    let has_launch = run.launches_of(command).next().is_some();
    match command.log_read {
        Some(_) => Splitter::new(run, command).untraced_work(),
        None if !has_launch && !command.untraced.is_empty() => vec![command.life.interval()],
        None => Vec::new(),
    }
}

/// A process that is not asked for its schema builds it in its first call, which is this one.
pub fn is_warm_up(rpc: Rpc) -> bool {
    rpc.describes_provider() || rpc == Rpc::ValidateProviderConfig
}

/// The `-parallelism` and the time for which all of it was in use, if that was a real part of the run.
pub fn parallelism_limit(run: &Run) -> Option<(u32, Micros)> {
    let calls = run.calls.iter().filter(|call| call.type_name().is_some());
    let by_command = group_by(calls, |call| run.launch_of(call).start.command);
    let mut limits = Vec::new();
    for command in &run.commands {
        let Some(limit) = command.start.parallelism else { continue };
        let Some(calls) = by_command.get(&Some(command.number)) else { continue };
        let waited = time_held_back(calls, limit);
        if waited >= SECOND / 2 && waited >= command.life.duration() / 5 {
            limits.push((limit, waited));
        }
    }
    limits.into_iter().max_by_key(|(_, waited)| *waited)
}

/// Having `limit` calls open held something back only if another call began afterwards.
fn time_held_back(calls: &[&Call], limit: u32) -> Micros {
    let mut changes: Vec<_> = calls.iter().flat_map(|call| [(call.from, 1), (call.until, -1)]).collect();
    changes.sort_unstable();
    let mut open = 0;
    let mut time_full = 0;
    let mut held_back = 0;
    for &[(at, change), (next_at, next_change)] in changes.array_windows() {
        open += change;
        if open >= i64::from(limit) {
            time_full += next_at - at;
        }
        if next_change > 0 {
            held_back = time_full;
        }
    }
    held_back
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::testing::{APPLY, Story, ok};

    #[test]
    fn overlapping_work_counts_once_and_the_parts_add_up() {
        let story = Story::launched()
            .call("GetProviderSchema", 10..40, ok())
            .call(APPLY, 30..60, ok())
            .launch(55)
            .call(APPLY, 90..100, ok());
        assert_eq!(
            WallTime::of(&story.finish()),
            WallTime { start_up: 15_000, schema: 20_000, calls: 40_000, not_traced: 0, idle: 25_000 }
        );
    }

    #[test]
    fn parallelism_is_the_limit_only_if_a_call_had_to_wait() {
        let wave = |story: Story, from: u64| (0..10).fold(story, |story, _| story.call(APPLY, from..from + 1000, ok()));
        assert_eq!(parallelism_limit(&wave(Story::launched(), 10).finish()), None);
        assert_eq!(parallelism_limit(&wave(wave(Story::launched(), 10), 1011).finish()), Some((10, SECOND)));
    }
}
