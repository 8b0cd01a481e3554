//! What differs between two runs, and which difference explains the most.

mod measures;
mod noise;
mod outline;
pub mod slowdowns;
pub mod stored_report;

use std::collections::BTreeSet;

pub use measures::{Area, Unit};
use measures::{Key, Measures};
use noise::times_are_alike;
use os::clock::{MILLISECOND, Micros};
pub use outline::{FindingOutline, Outline, RunEnding};
use slowdowns::{Regression, Slowdown};
use text::units::duration;

use crate::findings::Level;

pub struct Comparison<'a> {
    pub runs: [&'a Outline; 2],
    pub verdict: String,
    /// The largest first.
    pub changes: Vec<Change>,
    /// Those of each run that the other lacks.
    pub findings: [Vec<&'a FindingOutline>; 2],
    pub slowdowns: Vec<Slowdown<'a>>,
    /// Present if a limit was given.
    pub regression: Option<Regression>,
}

pub struct Change {
    pub area: Area,
    pub subject: String,
    pub unit: Unit,
    pub values: [u64; 2],
    /// How much wall time it accounts for: negative if the second run saved it.
    pub effect: i64,
}

pub fn compare(runs: [&Outline; 2], allowed_percent: Option<f64>) -> Comparison<'_> {
    let changes = changes(runs);
    let [a, b] = runs;
    let findings = [findings_only_in(a, b), findings_only_in(b, a)];
    Comparison {
        runs,
        verdict: verdict(runs, &changes, &findings),
        changes,
        findings,
        slowdowns: slowdowns::between(runs),
        regression: allowed_percent.map(|allowed| Regression::between(runs, allowed)),
    }
}

fn changes(runs: [&Outline; 2]) -> Vec<Change> {
    let measures = runs.map(Measures::of);
    let longer_run = runs[0].duration.max(runs[1].duration);
    let keys: BTreeSet<&Key> = measures.iter().flat_map(|each| each.0.keys()).collect();
    let mut changes = Vec::new();
    for key in keys {
        let [a, b] = measures.each_ref().map(|each| each.0.get(key).copied().unwrap_or_default());
        let (area, subject, unit) = key.clone();
        let change = Change { area, subject, unit, values: [a.value, b.value], effect: difference(a.wall, b.wall) };
        if !is_noise(&change, longer_run) {
            changes.push(change);
        }
    }
    changes.sort_by_key(|change| std::cmp::Reverse((change.effect.unsigned_abs(), change.gap())));
    changes
}

/// Two findings count as the same if they are of one kind, and about one provider.
fn findings_only_in<'a>(run: &'a Outline, other: &Outline) -> Vec<&'a FindingOutline> {
    let known: BTreeSet<_> = other.findings.iter().map(|finding| (&finding.kind, &finding.provider)).collect();
    run.findings.iter().filter(|finding| !known.contains(&(&finding.kind, &finding.provider))).collect()
}

fn difference(a: Micros, b: Micros) -> i64 {
    b.wrapping_sub(a).cast_signed()
}

fn is_noise(change: &Change, longer_run: Micros) -> bool {
    let [a, b] = change.values;
    let gap = change.gap();
    let larger = a.max(b);
    match change.unit {
        Unit::Count => gap == 0 || gap < larger / 20,
        Unit::Bytes => gap < 1024 || gap < larger / 10,
        Unit::Time => times_are_alike(change.values, change.effect.unsigned_abs(), longer_run),
    }
}

fn verdict(runs: [&Outline; 2], changes: &[Change], findings: &[Vec<&FindingOutline>; 2]) -> String {
    let [a, b] = runs.map(|run| run.duration);
    let is_alike = a.abs_diff(b) < (a.max(b) / 10).max(100 * MILLISECOND);
    let mut verdict = if is_alike {
        format!("A and B took about the same time ({} and {})", duration(a), duration(b))
    } else {
        let direction = if b >= a { "longer" } else { "less" };
        format!("B took {} {direction} than A ({} against {})", duration(a.abs_diff(b)), duration(b), duration(a))
    };
    if is_alike {
        if let Some(change) = changes.iter().find(|change| is_many_launches(change)) {
            verdict += &format!(", but {}", change.in_words());
        }
    } else if let Some(cause) = main_cause(changes, difference(a, b)) {
        let is_most = cause.effect.unsigned_abs() >= a.abs_diff(b) / 2;
        verdict += &format!(", {} because {}", if is_most { "mostly" } else { "most of all" }, cause.in_words());
    }
    let [only_in_a, only_in_b] = findings;
    for (name, findings) in [("B", only_in_b), ("A", only_in_a)] {
        if let Some(error) = findings.iter().find(|finding| finding.level == Level::Error) {
            return format!("{verdict}; only {name} has the error {}.", error.kind);
        }
    }
    verdict + "."
}

fn is_many_launches(change: &Change) -> bool {
    change.area == Area::Launches && change.gap() >= 10
}

fn main_cause(changes: &[Change], gap: i64) -> Option<&Change> {
    let costs_time = |change: &Change| change.unit == Unit::Time || change.area == Area::Launches;
    let causes: Vec<_> =
        changes.iter().filter(|change| costs_time(change) && change.effect.signum() == gap.signum()).collect();
    // Each launch also costs time in the CLI, which no other measure would pin on it.
    let launches = causes.iter().find(|change| is_many_launches(change) && change.effect.abs() >= gap.abs() / 4);
    launches.or(causes.first()).copied()
}

impl Change {
    pub fn gap(&self) -> u64 {
        self.values[0].abs_diff(self.values[1])
    }

    fn in_words(&self) -> String {
        let subject = &self.subject;
        let [a, b] = self.values.map(|value| self.unit.show(value));
        match self.area {
            Area::Launches => format!("{subject} had {b} launches instead of {a}"),
            Area::StartUp => format!("starting {subject} took {b} instead of {a}"),
            Area::Schema => format!("the schema and warm-up of {subject} took {b} instead of {a}"),
            Area::Idle => format!("no provider was at work for {b} instead of {a}"),
            Area::Calls | Area::Payload | Area::Api => format!("{subject} took {b} in all instead of {a}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::testing::*;

    fn applying(millis: u64) -> Outline {
        let story = Story::launched().progress(9, "demo_thing.a", None);
        Outline::of(&story.call(APPLY, 10..10 + millis, ok()).shuts_down(millis + 20).finish())
    }

    #[test]
    fn a_slower_call_is_the_cause_and_jitter_is_left_out() {
        let [fast, alike, slow] = [1000, 1050, 4000].map(applying);
        assert_eq!(
            compare([&fast, &slow], None).verdict,
            "B took 3.0 s longer than A (4.0 s against 1.0 s), mostly because ApplyResourceChange demo_thing took 4.0 s in all instead of 1.0 s."
        );
        assert!(compare([&slow, &fast], None).verdict.starts_with("B took 3.0 s less than A"));
        assert!(compare([&fast, &alike], None).changes.is_empty());
    }

    #[test]
    fn a_regression_is_above_both_the_limit_and_the_noise() {
        for (a, b, allowed, fails) in [
            (10_000, 12_500, 20.0, true),
            (10_000, 11_900, 20.0, false),
            (200, 600, 20.0, false),
            (9000, 100, 0.0, false),
        ] {
            let [a, b] = [a, b].map(applying);
            assert_eq!(Regression::between([&a, &b], allowed).fails(), fails, "{} and {}", a.duration, b.duration);
        }
    }

    #[test]
    fn a_resource_whose_calls_had_no_address_before_is_not_taken_for_a_new_one() {
        let [mut before, mut after] = [3000, 3000].map(applying);
        after.calls[0].address = Some("demo_thing.a".into());
        before.calls[0].address = None;
        assert!(slowdowns::between([&before, &after]).is_empty());
        before.calls[0].address = Some("demo_thing.b".into());
        assert_eq!(slowdowns::between([&before, &after])[0].times, [0, 3_000_000]);
    }

    #[test]
    fn a_new_error_is_named_though_the_time_is_the_same() {
        let failing = Outline::of(&Story::launched().call(APPLY, 10..1010, error("no")).shuts_down(1020).finish());
        let verdict = compare([&applying(1000), &failing], None).verdict;
        assert!(verdict.ends_with("; only B has the error provider-error."));
    }
}
