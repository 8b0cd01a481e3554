//! The provider took long to print its handshake, or never did.

use facts::units::{count, duration, size};
use os::clock::{Micros, SECOND};

use super::{Finding, Level, Unexplained, evidence};
use crate::model::Launch;
use crate::model::stats::group_by;

/// Terraform's 60 s, less what the last sample may lag.
const GIVEN_UP: Micros = 57 * SECOND;

pub(super) fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let slow = unexplained
        .launches()
        .filter(|launch| length(launch) >= unexplained.run.start.thresholds.slow_start.min(GIVEN_UP));
    group_by(slow, |launch| launch.title())
        .into_values()
        .filter_map(|launches| explain(unexplained, &launches))
        .collect()
}

pub fn length(launch: &Launch) -> Micros {
    launch.start_up().1.saturating_sub(launch.start_up().0)
}

fn timed_out(launch: &Launch) -> bool {
    launch.handshake_at.is_none() && !launch.life.live && length(launch) >= GIVEN_UP
}

fn explain(unexplained: &Unexplained, launches: &[&Launch]) -> Option<Finding> {
    let worst = *launches.iter().max_by_key(|launch| length(launch))?;
    let (name, time) = (worst.title(), duration(length(worst)));
    let summary = match worst.handshake_at {
        Some(_) => format!("{name} took {time} to start. Terraform gives up at 60 s."),
        None if timed_out(worst) => format!(
            "{name} did not start within 60 s, so Terraform killed it: \"timeout while waiting for plugin to start\"."
        ),
        None => format!("{name} had not started after {time}. Terraform gives up at 60 s."),
    };
    let activity = worst.activity(worst.start_up());
    let is_cramped = worst.peak_rss().zip(worst.memory_limit()).is_some_and(|(peak, limit)| peak >= limit / 10 * 8);
    let advice = match &activity {
        _ if is_cramped => {
            "raise the memory limit: near it, the kernel keeps dropping the provider's program and reading it again."
        }
        Some(activity) if activity.is_throttled() => "raise the CPU limit of the container or pod.",
        Some(activity) if activity.is_busy() => {
            "give it a faster or less loaded processor, and start fewer providers at once."
        }
        _ => {
            "look for what it waits on: a slow or network disk, a virus scanner, a wrapper script, or other processes that take the CPU."
        }
    };
    let total = duration(crate::model::stats::total(launches.iter().map(|launch| length(launch))));
    let finding = Finding::new("slow-start", Level::error_if(timed_out(worst)), summary)
        .because(evidence::activity(worst, worst.start_up()))
        .because(worst.limits.cpus.map(|cpus| format!("Its CPU limit is {cpus:.2} of a core.")))
        .because(evidence::memory(worst).map(|memory| format!("Its memory {memory}.")))
        .because(worst.start.binary_bytes.map(|bytes| format!("Its binary is {}.", size(bytes))))
        .because(
            (launches.len() > 1).then(|| format!("{} were slow, {total} in all.", count(launches.len(), "launch"))),
        )
        .advising(advice)
        .in_launches(launches.iter().copied());
    Some(if timed_out(worst) { finding.explaining_end(unexplained.run, worst) } else { finding })
}

#[cfg(test)]
mod tests {
    use crate::findings::testing::*;

    #[test]
    fn a_start_that_terraform_gave_up_on_blames_the_limit_and_not_a_kill() {
        let sample = Sample { cpu: 6_000_000, rss: 90 << 20, shared: 0, throttled: Some(50_000_000) };
        let story = Story::new()
            .starting(0)
            .then(1, Event::Spawned { pid: 1 })
            .then(1, Event::Limits(Limits { cpus: Some(0.1), ..Limits::default() }));
        let phrases = [
            "timeout while waiting",
            "held back by its CPU limit for 50.0 s",
            "0.10 of a core",
            "raise the CPU limit",
            "Error",
        ];
        assert_found(&story.then(59_500, Event::Sample(sample)).finish(), &["slow-start"], &phrases);
    }

    #[test]
    fn spinning_sleeping_and_cramped_starts_differ() {
        let slow = |cpu, limit| {
            Story::new()
                .starting(0)
                .memory_limit(1, limit)
                .sample(5900, cpu, 1)
                .shakes_hands(6000)
                .shuts_down(6100)
                .finish()
        };
        assert_found(&slow(5800, 1 << 30), &["slow-start"], &["took 6.0 s", "was busy"]);
        assert_found(&slow(10, 1 << 30), &["slow-start"], &["waiting, not working"]);
        assert_found(&slow(10, 21 << 20), &["slow-start", "memory-pressure"], &["raise the memory limit"]);
    }

    #[test]
    fn a_start_below_the_threshold_is_not_slow() {
        assert_quiet(Story::new().starting(0).shakes_hands(4999).shuts_down(9000));
    }
}
