//! What the cache has saved, and what `--fast` would have.
//!
//! No saving is given in seconds. What a call once took says little of it, since that was on a cold machine, or beside
//! other work.

use journal::Outcome;
use os::clock::{MILLISECOND, Micros, SECOND};
use protocol::Rpc;
use text::units::{count, duration};

use crate::model::stats::covered;
use crate::model::{Call, Purpose, Run};

const LEAST_WORTH_SAYING: Micros = 2 * SECOND;
/// No quicker validation is remembered.
const SLOW_VALIDATION: Micros = 250 * MILLISECOND;

pub fn lines(run: &Run) -> Vec<String> {
    [answers_from_cache(run), unused_types(run), not_cached(run).or_else(|| missed(run))]
        .into_iter()
        .flatten()
        .collect()
}

fn answers_from_cache(run: &Run) -> Option<String> {
    let answers = run.calls.iter().filter(|call| call.cached.is_some()).count();
    if answers == 0 {
        return None;
    }
    let spared = run.launches.iter().filter(|launch| launch.pid.is_none() && launch.saved.is_some()).count();
    let calls = count(answers, "call");
    let starts = count(spared, "provider start");
    Some(match run.start.is_fast {
        true => format!("--fast saved {calls} and {starts}."),
        false => format!("The schema cache answered {calls} and spared {starts}."),
    })
}

fn unused_types(run: &Run) -> Option<String> {
    if let Some(types @ 1..) = run.launches.iter().map(|launch| launch.types_left_out).max() {
        return Some(format!("It also spared the CLI the schemas of {}.", count(types, "unused type")));
    }
    let reason = run.launches.iter().find_map(|launch| launch.schema_kept_whole.as_ref())?;
    Some(format!("It kept the schema whole, because {reason}."))
}

fn not_cached(run: &Run) -> Option<String> {
    let provider = run.launches.iter().find(|launch| launch.has_schema_from_outside)?.provider();
    Some(format!("The schema of {provider} is not cached, because it needs a file, a server or another program."))
}

fn missed(run: &Run) -> Option<String> {
    if run.life.live || run.start.replay_of.is_some() || !run.start.faults.is_empty() {
        return None;
    }
    let started = run.launches.iter().filter(|launch| launch.handshake_at.is_some() && launch.shutdown_at.is_some());
    let for_schema = started.filter(|launch| run.purpose(launch) == Purpose::Schema);
    let validations = run.calls.iter().filter(|call| would_be_remembered(call));
    let time =
        covered(for_schema.map(|launch| launch.life.interval()).chain(validations.map(|it| (it.from, it.until))));
    if time < LEAST_WORTH_SAYING {
        return None;
    }
    Some(match run.start.is_fast {
        true => format!("The cache had no answers yet for {} of this run.", duration(time)),
        false => format!("Schemas and checks that --fast can cache took {} of this run.", duration(time)),
    })
}

fn would_be_remembered(call: &Call) -> bool {
    call.rpc == Rpc::ValidateProviderConfig
        && call.outcome == Outcome::Ok
        && call.diagnostics().is_empty()
        && call.duration() >= SLOW_VALIDATION
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::testing::*;

    #[test]
    fn only_a_saving_of_seconds_is_mentioned() {
        let with_schema_of = |time: u64| {
            let story = Story::launched().call("GetProviderSchema", 10..time, ok()).shuts_down(time).launch(time);
            missed(&story.call("ValidateProviderConfig", time + 10..time + 1010, ok()).shuts_down(9000).finish())
        };
        assert_eq!(with_schema_of(500), None);
        assert_eq!(with_schema_of(3000).unwrap(), "Schemas and checks that --fast can cache took 4.0 s of this run.");
    }
}
