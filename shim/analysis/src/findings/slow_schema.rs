//! Fetching schemas took a tenth of the run or more, and one fetch took half a second or more.
//! You see: Nothing, before any work begins.

use os::clock::SECOND;
use protocol::Rpc;
use text::units::{count, duration, size};

use super::{Finding, Level, Rule, Unexplained, injection};
use crate::findings::Finder;
use crate::model::stats::{covered, group_by};
use crate::model::{Call, Launch, Purpose, Run};

pub(super) const RULE: Rule =
    Rule { name: "slow-schema", severity: Level::Note, find: Finder::InRun(find), cause: injection::never };

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let run = unexplained.run;
    let started = run.launches.iter().filter(|launch| launch.protocol.is_some() && launch.faults.is_empty());
    let for_schema = started.filter(|launch| run.purpose(launch) == Purpose::Schema);
    group_by(for_schema, |launch| launch.title()).values().filter_map(|launches| explain(run, launches)).collect()
}

fn explain(run: &Run, launches: &[&Launch]) -> Option<Finding> {
    let is_real_fetch =
        |call: &&Call| call.rpc == Rpc::GetProviderSchema && call.faults.is_empty() && call.cached.is_none();
    let fetches: Vec<_> = launches.iter().flat_map(|launch| run.calls_of(launch)).filter(is_real_fetch).collect();
    let time = covered(launches.iter().map(|launch| launch.life.interval()));
    if time < run.life.duration() / 10 || fetches.iter().all(|call| call.duration() < SECOND / 2) {
        return None;
    }
    let summary = format!(
        "{} spent {} of {} in {} only to fetch its schema.",
        launches[0].title(),
        duration(time),
        duration(run.life.duration()),
        count(launches.len(), "launch")
    );
    let schema = fetches.iter().find_map(|call| call.response());
    let finding = Finding::new(summary)
        .because(schema.map(|schema| format!("The schema is {}.", size(schema.bytes))))
        .advising("--fast, which includes --schema-cache, answers such launches from disk.");
    Some(finding.in_launches(launches))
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
