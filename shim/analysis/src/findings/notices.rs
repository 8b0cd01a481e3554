//! What to say while a call or a start is still going on.

use std::collections::HashMap;

use facts::units::{count, duration};
use os::clock::{MILLISECOND, Micros, SECOND};

use super::{evidence, long_call, slow_start};
use crate::model::{Outcome, Run};

const MOST_AT_ONCE: usize = 3;
/// Busy or waiting is judged by this much of the recent past.
const RECENT: Micros = 10 * SECOND;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Topic {
    Start(usize),
    Call(usize),
}

/// Speaks of each topic at its threshold, and again whenever its age has doubled.
#[derive(Default)]
pub struct Schedule(HashMap<Topic, Micros>);

impl Schedule {
    /// Nothing is due while any command waits at a prompt.
    pub fn due(&mut self, run: &Run) -> Vec<Topic> {
        if run.commands.iter().any(|command| command.at_prompt && command.life.live) {
            return Vec::new();
        }
        let live = || run.launches.iter().filter(|launch| launch.life.live);
        let starts = live().filter(|launch| {
            launch.handshake_at.is_none() && slow_start::length(launch) >= run.start.thresholds.slow_start
        });
        let calls = live()
            .flat_map(|launch| run.calls_of(launch))
            .filter(|call| call.outcome == Outcome::Open && long_call::is_long(run, call));
        let ages = starts.map(|launch| (Topic::Start(launch.position), slow_start::length(launch)));
        let ages = ages.chain(calls.map(|call| (Topic::Call(call.position), call.duration())));
        let due: Vec<_> = ages.filter(|(topic, age)| self.0.get(topic).is_none_or(|next| age >= next)).collect();
        self.0.extend(due.iter().map(|&(topic, age)| (topic, age + age.max(500 * MILLISECOND))));
        due.into_iter().map(|(topic, _)| topic).collect()
    }
}

pub fn word(run: &Run, topics: &[Topic]) -> Vec<String> {
    let recent = |from: Micros, until: Micros| (from.max(until.saturating_sub(RECENT)), until);
    let notices = topics.iter().take(MOST_AT_ONCE).map(|topic| match *topic {
        Topic::Start(launch) => {
            let launch = &run.launches[launch];
            let opening = format!(
                "{} is still starting after {}; Terraform gives up at 60 s.",
                launch.title(),
                duration(slow_start::length(launch))
            );
            vec![Some(opening), evidence::activity(launch, recent(launch.life.from, launch.life.until))]
        }
        Topic::Call(call) => {
            let call = &run.calls[call];
            let opening = format!("{} is still open after {}.", call.title(), duration(call.duration()));
            vec![
                Some(opening),
                evidence::candidates(run, &[call]),
                evidence::activity(run.launch_of(call), recent(call.from, call.until)),
                Some(evidence::api_activity(run, call)),
            ]
        }
    });
    let more = topics.len().checked_sub(MOST_AT_ONCE).filter(|&more| more > 0);
    let more = more.map(|more| format!("{} as slow; `tfshim report` lists them.", count(more, "other")));
    notices.map(|parts| parts.into_iter().flatten().collect::<Vec<_>>().join(" ")).chain(more).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::testing::APPLY;
    use crate::model::testing::Story;

    #[test]
    fn notices_come_at_growing_intervals_and_wait_for_a_prompt() {
        let (mut run, mut schedule) = (Story::launched().open(APPLY, 0).cut_off(), Schedule::default());
        (run.launches[0].life.live, run.commands[0].life.live) = (true, true);
        let spoken = (0..1000).filter(|&seconds| {
            run.calls[0].until = run.calls[0].from + seconds * SECOND;
            run.commands[0].at_prompt = (200..300).contains(&seconds);
            !schedule.due(&run).is_empty()
        });
        assert_eq!(spoken.collect::<Vec<_>>(), [60, 120, 300, 600]);
    }
}
