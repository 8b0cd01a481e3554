//! Launches that only fetch a schema are a real part of the run.

use facts::units::{count, duration, size};
use os::clock::SECOND;

use super::{Finding, Level, Unexplained};
use crate::model::stats::{covered, group_by};
use crate::model::{Launch, Purpose};

pub(super) fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let run = unexplained.run;
    let for_schema = run.launches.iter().filter(|launch| {
        run.purpose(launch) == Purpose::Schema && launch.faults.is_empty() && launch.protocol.is_some()
    });
    let explain = |launches: Vec<&Launch>| {
        let fetches = || {
            launches
                .iter()
                .flat_map(|launch| run.calls_of(launch))
                .filter(|call| call.rpc == "GetProviderSchema" && call.faults.is_empty() && call.cached.is_none())
        };
        let time = covered(launches.iter().map(|launch| (launch.life.from, launch.life.until)));
        let is_costly = fetches().any(|call| call.duration() >= SECOND / 2) && time >= run.life.duration() / 10;
        let summary = format!(
            "{} spent {} of {} in {} only to fetch its schema.",
            launches[0].title(),
            duration(time),
            duration(run.life.duration()),
            count(launches.len(), "launch")
        );
        let finding = Finding::new("slow-schema", Level::Note, summary)
            .because(fetches().find_map(|call| Some(format!("The schema is {}.", size(call.response()?.bytes)))))
            .advising("--schema-cache answers such launches from disk.");
        is_costly.then(|| finding.in_launches(launches.iter().copied()))
    };
    group_by(for_schema, |launch| launch.title()).into_values().filter_map(explain).collect()
}

#[cfg(test)]
mod tests {
    use crate::findings::testing::*;

    fn fetch(schema: u64, whole: u64) -> Story {
        Story::launched()
            .call("GetProviderSchema", 10..schema, ok())
            .shuts_down(schema)
            .launch(schema)
            .call(APPLY, schema + 10..whole, ok())
            .shuts_down(whole)
    }

    #[test]
    fn a_schema_that_takes_a_third_of_the_run_suggests_the_cache() {
        assert_found(&fetch(3000, 9000).finish(), &["slow-schema"], &["3.0 s of 9.0 s", "--schema-cache"]);
    }

    #[test]
    fn a_quick_schema_or_a_long_run_does_not() {
        assert_quiet(fetch(100, 200));
        assert_quiet(fetch(3000, 50_000));
    }
}
