//! The provider took long to start. The finding gives its CPU time, throttling, memory and size.
//! You see: `timeout while waiting for plugin to start`.

use journal::fault_rule::Action;
use os::clock::{Micros, SECOND};
use text::units::{count, duration, size};

use super::injection::{Cause, Injections};
use super::{Finding, Level, Rule, Unexplained, evidence};
use crate::findings::Finder;
use crate::model::stats::{group_by, total};
use crate::model::{Launch, Run};

pub(super) const RULE: Rule = Rule { name: "slow-start", severity: Level::Error, find: Finder::InRun(find), cause };

/// Terraform's 60 s, less what the last sample may lag.
const GIVEN_UP: Micros = 57 * SECOND;

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let run = unexplained.run;
    let threshold = run.start.thresholds.slow_start.min(GIVEN_UP);
    let slow = unexplained.launches().filter(|launch| launch.start_up_duration() >= threshold);
    group_by(slow, |launch| launch.title()).values().filter_map(|launches| explain(run, launches)).collect()
}

fn timed_out(launch: &Launch) -> bool {
    launch.handshake_at.is_none() && !launch.life.live && launch.start_up_duration() >= GIVEN_UP
}

fn explain(run: &Run, launches: &[&Launch]) -> Option<Finding> {
    let worst = *launches.iter().max_by_key(|launch| launch.start_up_duration())?;
    let in_all = duration(total(launches.iter().map(|launch| launch.start_up_duration())));
    let finding = Finding::new(summary(worst))
        .only_a_warning_if(!timed_out(worst))
        .because(evidence::activity(worst, worst.start_up()))
        .because(worst.limits.cpus.map(|cpus| format!("Its CPU limit is {cpus:.2} of a core.")))
        .because(evidence::memory_sentence(worst))
        .because(worst.start.binary_bytes.map(|bytes| format!("Its binary is {}.", size(bytes))))
        .because_if(launches.len() > 1, format!("{} were slow, {in_all} in all.", count(launches.len(), "launch")))
        .advising(advice(worst))
        .about_start()
        .in_launches(launches);
    Some(if timed_out(worst) { finding.explaining_end(run, worst) } else { finding })
}

fn summary(launch: &Launch) -> String {
    let name = launch.title();
    let time = duration(launch.start_up_duration());
    match launch.handshake_at {
        Some(_) => format!("{name} took {time} to start. Terraform gives up at 60 s."),
        None if timed_out(launch) => format!(
            "{name} did not start within 60 s, so Terraform killed it: \"timeout while waiting for plugin to start\"."
        ),
        None => format!("{name} had not started after {time}. Terraform gives up at 60 s."),
    }
}

fn advice(launch: &Launch) -> &'static str {
    if launch.came_near_memory_limit() {
        return "raise the memory limit: near it, the kernel keeps dropping the provider's program and reading it \
                again.";
    }
    match launch.activity(launch.start_up()) {
        Some(activity) if activity.is_throttled() => "raise the CPU limit of the container or pod.",
        Some(activity) if activity.is_busy() => {
            "give it a faster or less loaded processor, and start fewer providers at once."
        }
        _ => {
            "look for what it waits on: a slow or network disk, a virus scanner, a wrapper script, or other processes \
             that take the CPU."
        }
    }
}

fn cause(injections: &Injections) -> Cause {
    injections.injected_if(|action| matches!(action, Action::StartDelay(_)))
}

#[cfg(test)]
mod tests {
    use crate::findings::testing::*;

    #[test]
    fn a_start_that_terraform_gave_up_on_blames_the_limit_and_not_a_kill() {
        let sample = Sample { cpu: 6_000_000, rss: 90 << 20, shared: 0, throttled: Some(50_000_000) };
        let story = Story::begun()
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
            Story::begun()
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
        assert_quiet(Story::begun().starting(0).shakes_hands(4999).shuts_down(9000));
    }
}
