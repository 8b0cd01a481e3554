//! What differs between two runs, and which difference explains the most.

mod measures;

use std::collections::BTreeSet;

use facts::units::duration;
use measures::{Key, Measures};
use os::clock::{MILLISECOND, Micros};

use crate::findings::{self, Finding, Level};
use crate::model::Run;

pub use measures::{Area, Unit};

pub struct Comparison<'a> {
    pub runs: [&'a Run; 2],
    pub verdict: String,
    /// The largest first.
    pub changes: Vec<Change>,
    /// Those of each run that the other lacks.
    pub findings: [Vec<Finding>; 2],
}

pub struct Change {
    pub area: Area,
    pub subject: String,
    pub unit: Unit,
    pub values: [u64; 2],
    /// How much wall time it accounts for: negative if the second run saved it.
    pub effect: i64,
}

pub fn compare<'a>(runs: [&'a Run; 2]) -> Comparison<'a> {
    let measures = runs.map(Measures::of);
    let longer = runs[0].life.duration().max(runs[1].life.duration());
    let keys: BTreeSet<&Key> = measures.iter().flat_map(|each| each.0.keys()).collect();
    let changes = keys.into_iter().map(|key| {
        let [a, b] = measures.each_ref().map(|each| each.0.get(key).copied().unwrap_or_default());
        Change {
            area: key.0,
            subject: key.1.clone(),
            unit: key.2,
            values: [a.value, b.value],
            effect: difference(a.wall, b.wall),
        }
    });
    let mut changes: Vec<_> = changes.filter(|change| !is_noise(change, longer)).collect();
    changes.sort_by_key(|change| {
        std::cmp::Reverse((change.effect.unsigned_abs(), change.values[0].abs_diff(change.values[1])))
    });

    let [a, b] = runs.map(findings::of);
    let signature = |run: &Run, finding: &Finding| {
        (finding.kind, finding.launches.first().map(|&launch| run.launches[launch].provider().to_owned()))
    };
    let known: [BTreeSet<_>; 2] =
        [(runs[0], &a), (runs[1], &b)].map(|(run, all)| all.iter().map(|each| signature(run, each)).collect());
    let only = |side: usize, all: Vec<Finding>| {
        all.into_iter().filter(|each| !known[1 - side].contains(&signature(runs[side], each))).collect()
    };
    let findings = [only(0, a), only(1, b)];
    Comparison { runs, verdict: verdict(runs, &changes, &findings), changes, findings }
}

fn difference(a: Micros, b: Micros) -> i64 {
    b.wrapping_sub(a).cast_signed()
}

fn is_noise(change: &Change, longer_run: Micros) -> bool {
    let [a, b] = change.values;
    let (gap, larger) = (a.abs_diff(b), a.max(b));
    match change.unit {
        Unit::Count => gap == 0 || gap < larger / 20,
        Unit::Bytes => gap < 1024 || gap < larger / 10,
        Unit::Time => gap < larger / 5 || change.effect.unsigned_abs() < (longer_run / 50).max(100 * MILLISECOND),
    }
}

fn verdict(runs: [&Run; 2], changes: &[Change], findings: &[Vec<Finding>; 2]) -> String {
    let [a, b] = runs.map(|run| run.life.duration());
    let (gap, is_alike) = (difference(a, b), a.abs_diff(b) < (a.max(b) / 10).max(100 * MILLISECOND));
    let time = match gap {
        _ if is_alike => format!("A and B took about the same time ({} and {})", duration(a), duration(b)),
        0.. => format!("B took {} longer than A ({} against {})", duration(b - a), duration(b), duration(a)),
        _ => format!("B took {} less than A ({} against {})", duration(a - b), duration(b), duration(a)),
    };
    // Each launch also costs time in the CLI, which no other measure would pin on it.
    let is_storm =
        |change: &&Change| change.area == Area::Launches && change.values[0].abs_diff(change.values[1]) >= 10;
    let pulls_that_way = |change: &&Change| {
        !is_alike
            && change.effect.signum() == gap.signum()
            && (change.unit == Unit::Time || change.area == Area::Launches)
    };
    let storm = changes
        .iter()
        .filter(is_storm)
        .find(|change| is_alike || (pulls_that_way(change) && change.effect.abs() >= gap.abs() / 4));
    let cause = storm.or_else(|| changes.iter().find(pulls_that_way)).map(|change| {
        let joint = match change.effect.abs() >= gap.abs() / 2 {
            _ if is_alike => "but",
            true => "mostly because",
            false => "most of all because",
        };
        format!(", {joint} {}", change.in_words())
    });
    let first_error = |side: usize, name| {
        Some(format!(
            "; only {name} has the error {}",
            findings[side].iter().find(|finding| finding.level == Level::Error)?.kind
        ))
    };
    format!("{time}{}{}.", cause.unwrap_or_default(), first_error(1, "B").or(first_error(0, "A")).unwrap_or_default())
}

impl Change {
    fn in_words(&self) -> String {
        let (subject, [a, b]) = (&self.subject, self.values.map(|value| self.unit.show(value)));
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
    use crate::model::testing::APPLY;
    use crate::model::testing::Story;
    use crate::model::testing::error;
    use crate::model::testing::ok;

    fn applying(millis: u64) -> Run {
        Story::launched().call(APPLY, 10..10 + millis, ok()).shuts_down(millis + 20).finish()
    }

    #[test]
    fn a_slower_call_is_the_cause_and_jitter_is_left_out() {
        let [fast, alike, slow] = [1000, 1050, 4000].map(applying);
        assert_eq!(
            compare([&fast, &slow]).verdict,
            "B took 3.0 s longer than A (4.0 s against 1.0 s), mostly because ApplyResourceChange demo_thing took 4.0 s in all instead of 1.0 s."
        );
        assert!(compare([&slow, &fast]).verdict.starts_with("B took 3.0 s less than A"));
        assert!(compare([&fast, &alike]).changes.is_empty());
    }

    #[test]
    fn a_new_error_is_named_though_the_time_is_the_same() {
        let failing = Story::launched().call(APPLY, 10..1010, error("no")).shuts_down(1020).finish();
        assert!(compare([&applying(1000), &failing]).verdict.ends_with("; only B has the error provider-error."));
    }
}
