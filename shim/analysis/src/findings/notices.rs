//! What to say while a call or a start is still going on.

use std::collections::HashMap;

use facts::protocol::Outcome;
use facts::units::{count, duration};
use os::clock::{MILLISECOND, Micros, SECOND};

use super::{evidence, long_call};
use crate::model::stats::Interval;
use crate::model::{CallIndex, LaunchIndex, Run};

const MOST_AT_ONCE: usize = 3;
/// Busy or waiting is judged by this much of the recent past.
const RECENT: Micros = 10 * SECOND;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Topic {
    Start(LaunchIndex),
    Call(CallIndex),
}

/// Speaks of each topic at its threshold, and again whenever its age has doubled.
#[derive(Default)]
pub struct Schedule {
    next_age: HashMap<Topic, Micros>,
}

impl Schedule {
    /// Nothing is due while any command waits at a prompt.
    pub fn due(&mut self, run: &Run) -> Vec<Topic> {
        if run.commands.iter().any(|command| command.is_at_prompt() && command.life.live) {
            return Vec::new();
        }
        let mut due = Vec::new();
        for (topic, age) in slow_topics(run) {
            let next_age = self.next_age.entry(topic).or_default();
            if age >= *next_age {
                *next_age = age + age.max(500 * MILLISECOND);
                due.push(topic);
            }
        }
        due
    }
}

/// Each with its age. Starts come first.
fn slow_topics(run: &Run) -> Vec<(Topic, Micros)> {
    let live: Vec<_> = run.launches.iter().filter(|launch| launch.life.live).collect();
    let mut topics = Vec::new();
    for launch in &live {
        if launch.handshake_at.is_none() && launch.start_up_duration() >= run.start.thresholds.slow_start {
            topics.push((Topic::Start(launch.index), launch.start_up_duration()));
        }
    }
    for call in live.iter().flat_map(|launch| run.calls_of(launch)) {
        if call.outcome == Outcome::Open && long_call::is_long(run, call) {
            topics.push((Topic::Call(call.index), call.duration()));
        }
    }
    topics
}

pub fn word(run: &Run, topics: &[Topic]) -> Vec<String> {
    let mut notices: Vec<_> = topics.iter().take(MOST_AT_ONCE).map(|&topic| notice(run, topic)).collect();
    if topics.len() > MOST_AT_ONCE {
        notices.push(format!("{} as slow; `tfshim report` lists them.", count(topics.len() - MOST_AT_ONCE, "other")));
    }
    notices
}

fn notice(run: &Run, topic: Topic) -> String {
    let sentences = match topic {
        Topic::Start(launch) => {
            let launch = &run.launches[launch];
            let time = duration(launch.start_up_duration());
            vec![
                Some(format!("{} is still starting after {time}; Terraform gives up at 60 s.", launch.title())),
                evidence::activity(launch, recent_part(launch.life.interval())),
            ]
        }
        Topic::Call(call) => {
            let call = &run.calls[call];
            vec![
                Some(format!("{} is still open after {}.", call.title(), duration(call.duration()))),
                evidence::candidates(run, &[call]),
                evidence::activity(run.launch_of(call), recent_part(call.interval())),
                Some(evidence::api_activity(run, call)),
            ]
        }
    };
    sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn recent_part((from, until): Interval) -> Interval {
    (from.max(until.saturating_sub(RECENT)), until)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::testing::APPLY;
    use crate::model::testing::Story;

    #[test]
    fn notices_come_at_growing_intervals_and_wait_for_a_prompt() {
        let mut run = Story::launched().open(APPLY, 0).cut_off();
        let mut schedule = Schedule::default();
        run.launches[0].life.live = true;
        run.commands[0].life.live = true;
        let spoken = (0..1000).filter(|&seconds| {
            run.calls[0].until = run.calls[0].from + seconds * SECOND;
            run.commands[0].prompts = if (200..300).contains(&seconds) { vec![(0, None)] } else { Vec::new() };
            !schedule.due(&run).is_empty()
        });
        assert_eq!(spoken.collect::<Vec<_>>(), [60, 120, 300, 600]);
    }
}
