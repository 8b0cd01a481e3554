//! Sums and percentiles over calls.

use std::collections::BTreeMap;

use os::clock::{Micros, Timestamp};

pub type Interval = (Timestamp, Timestamp);

/// The time during which at least one of the intervals is open.
pub fn covered(intervals: impl IntoIterator<Item = Interval>) -> Micros {
    let mut intervals: Vec<_> = intervals.into_iter().collect();
    intervals.sort_unstable();
    let mut total = 0;
    let mut reached = Timestamp(0);
    for (from, until) in intervals {
        total += until - from.max(reached);
        reached = reached.max(until);
    }
    total
}

pub fn total(amounts: impl IntoIterator<Item = u64>) -> u64 {
    amounts.into_iter().fold(0, u64::saturating_add)
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spread {
    pub count: usize,
    pub total: Micros,
    pub p50: Micros,
    pub p95: Micros,
    pub max: Micros,
}

impl Spread {
    /// Percentiles are by nearest rank, so each is a duration that really occurred.
    pub fn of(durations: impl IntoIterator<Item = Micros>) -> Self {
        let mut sorted: Vec<_> = durations.into_iter().collect();
        sorted.sort_unstable();
        let rank = |percent: usize| {
            let rank = (sorted.len() * percent).div_ceil(100);
            sorted.get(rank.saturating_sub(1)).copied().unwrap_or(0)
        };
        Self { count: sorted.len(), total: total(sorted.iter().copied()), p50: rank(50), p95: rank(95), max: rank(100) }
    }
}

pub fn group_by<T, K: Ord>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> BTreeMap<K, Vec<T>> {
    let mut groups = BTreeMap::<K, Vec<T>>::new();
    for item in items {
        groups.entry(key(&item)).or_default().push(item);
    }
    groups
}

/// The `count` items with the highest measure, highest first.
pub fn top<T>(items: impl IntoIterator<Item = T>, count: usize, measure: impl Fn(&T) -> u64) -> Vec<T> {
    let mut items: Vec<_> = items.into_iter().collect();
    items.sort_by_key(|item| std::cmp::Reverse(measure(item)));
    items.truncate(count);
    items
}

/// What two intervals have in common, if that has any length.
pub fn overlap(one: Interval, other: Interval) -> Option<Interval> {
    let from = one.0.max(other.0);
    let until = one.1.min(other.1);
    (from < until).then_some((from, until))
}

/// Intervals that are in order and apart.
#[derive(Default)]
pub struct Union(Vec<Interval>);

impl Union {
    /// The times at which at least `count` of the intervals are open.
    pub fn where_at_least(count: u32, intervals: impl Iterator<Item = Interval>) -> Self {
        let mut changes: Vec<_> = intervals.flat_map(|(from, until)| [(from, 1), (until, -1)]).collect();
        changes.sort_unstable();
        let mut open = 0;
        let mut full = Vec::new();
        for &[(at, change), (next_at, _)] in changes.array_windows() {
            open += change;
            if open >= i64::from(count) && at < next_at {
                full.push((at, next_at));
            }
        }
        Self(full)
    }

    /// Those that overlap this one.
    pub fn near(&self, (from, until): Interval) -> impl Iterator<Item = Interval> {
        let first = self.0.partition_point(|&(_, end)| end <= from);
        self.0[first..].iter().copied().take_while(move |&(start, _)| start < until)
    }
}

/// Counts, for any stretch of time, how many of many intervals touch it.
pub struct Overlaps {
    starts: Vec<Timestamp>,
    ends: Vec<Timestamp>,
}

impl Overlaps {
    pub fn of(intervals: impl Iterator<Item = Interval>) -> Self {
        let (mut starts, mut ends): (Vec<_>, Vec<_>) = intervals.unzip();
        starts.sort_unstable();
        ends.sort_unstable();
        Self { starts, ends }
    }

    pub fn count(&self, (from, until): Interval) -> usize {
        let begun = self.starts.partition_point(|&start| start <= until);
        begun.saturating_sub(self.ends.partition_point(|&end| end < from))
    }
}

/// Sums, for any stretch of time, how long each of many intervals is open in it.
pub struct OpenTime {
    /// For each start or end: its time, the sum up to then, and how many are open after it.
    steps: Vec<(Timestamp, u128, u128)>,
}

impl OpenTime {
    pub fn of(intervals: impl Iterator<Item = Interval>) -> Self {
        let mut changes: Vec<_> =
            intervals.flat_map(|(from, until)| [(from, false), (until.max(from), true)]).collect();
        changes.sort_unstable();
        let mut sums = Self { steps: Vec::new() };
        let mut open = 0;
        for (at, is_end) in changes {
            open = if is_end { open - 1 } else { open + 1 };
            sums.steps.push((at, sums.up_to(at), open));
        }
        sums
    }

    pub fn within(&self, (from, until): Interval) -> u128 {
        self.up_to(until).saturating_sub(self.up_to(from))
    }

    fn up_to(&self, moment: Timestamp) -> u128 {
        let before = &self.steps[..self.steps.partition_point(|&(at, ..)| at <= moment)];
        before.last().map_or(0, |&(at, sum, open)| sum + open * u128::from(moment - at))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_time_counts_once() {
        assert_eq!(
            covered([(20, 30), (0, 10), (2, 5), (8, 12)].map(|(from, until)| (Timestamp(from), Timestamp(until)))),
            22
        );
    }

    #[test]
    fn percentiles_are_by_nearest_rank() {
        assert_eq!(Spread::of((1..=20).rev()), Spread { count: 20, total: 210, p50: 10, p95: 19, max: 20 });
        assert_eq!(Spread::of([]), Spread::default());
    }
}
