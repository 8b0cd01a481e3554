//! What to say while a call or a start is still going on.

use std::collections::HashMap;

use journal::Outcome;
use journal::event::Step;
use os::clock::{MILLISECOND, Micros, SECOND};
use text::units::{count, duration};

use super::finding::Slowness;
use super::{Finding, Level, cli_bound, cli_stuck, evidence, slow_provisioner};
use crate::findings::stuck;
use crate::model::stats::Interval;
use crate::model::{Call, CallIndex, CommandIndex, LaunchIndex, Run, VisitIndex};

const MOST_AT_ONCE: usize = 3;
/// Busy or waiting is judged by this much of the recent past.
const RECENT: Micros = 10 * SECOND;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Topic {
    Start(LaunchIndex),
    Call(CallIndex),
    Provisioner(VisitIndex),
    /// The CLI, which may be stuck or busy by itself.
    StuckCli(CommandIndex),
    BusyCli(CommandIndex),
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
        if call.outcome == Outcome::Open && stuck::is_long(run, call) {
            topics.push((Topic::Call(call.index), call.duration()));
        }
    }
    let open_visits = run.visits.iter().filter(|visit| visit.end.is_none());
    for visit in open_visits.filter(|visit| run.commands[run.phases[visit.phase].command].life.live) {
        let Some(last) = visit.steps.last().filter(|mark| mark.step == Step::Provisions) else { continue };
        let age = run.life.until - last.at;
        if age >= run.start.thresholds.long_call {
            topics.push((Topic::Provisioner(visit.index), age));
        }
    }
    for command in run.commands.iter().filter(|command| command.life.live) {
        if command.life.duration() < run.start.thresholds.long_call {
            continue;
        }
        match cli_stuck::long_time_alone(run, command) {
            Some(age) => topics.push((Topic::StuckCli(command.index), age)),
            None => topics.push((Topic::BusyCli(command.index), command.life.duration())),
        }
    }
    topics
}

/// Calls that share a cause share a notice.
pub fn word(run: &Run, topics: &[Topic]) -> Vec<String> {
    let findings = super::of(run);
    let mut notices = Vec::new();
    for notice in topics.iter().filter_map(|&topic| notice(run, &findings, topic)) {
        if !notices.contains(&notice) {
            notices.push(notice);
        }
    }
    if let more @ 1.. = notices.len().saturating_sub(MOST_AT_ONCE) {
        notices.truncate(MOST_AT_ONCE);
        notices.push(format!("{} as slow; `tfshim report` lists them.", count(more, "other")));
    }
    notices
}

fn notice(run: &Run, findings: &[Finding], topic: Topic) -> Option<String> {
    match topic {
        Topic::Start(launch) => {
            let launch = &run.launches[launch];
            let time = duration(launch.start_up_duration());
            let mut sentences =
                vec![format!("{} is still starting after {time}; Terraform gives up at 60 s.", launch.title())];
            sentences.extend(evidence::activity(launch, recent_part(launch.life.interval())));
            Some(sentences.join(" "))
        }
        Topic::Call(call) => {
            let says_why = |finding: &&Finding| {
                finding.slowness != Slowness::Unexplained && finding.kind != super::long_call::RULE.name
            };
            let found = findings.iter().filter(says_why).find(|finding| finding.calls.contains(&call));
            Some(found.map_or_else(|| with_no_cause(run, &run.calls[call]), in_one_line))
        }
        Topic::Provisioner(visit) => {
            let visit = &run.visits[visit];
            Some(slow_provisioner::summary(visit, slow_provisioner::slow_time(run, visit)?, true))
        }
        Topic::StuckCli(command) => cli_stuck::explain(run, &run.commands[command]).as_ref().map(in_one_line),
        Topic::BusyCli(command) => {
            let finding = cli_bound::explain(run, &run.commands[command])?;
            (finding.level != Level::Note).then(|| in_one_line(&finding))
        }
    }
}

fn in_one_line(finding: &Finding) -> String {
    let mut sentences = vec![finding.summary.clone()];
    sentences.extend_from_slice(&finding.evidence);
    format!("{} Try: {}", sentences.join(" "), finding.advice)
}

fn with_no_cause(run: &Run, call: &Call) -> String {
    let launch = run.launch_of(call);
    let mut sentences = vec![format!("{} is still open after {}.", call.title(), duration(call.duration()))];
    sentences.extend(evidence::candidates(&[call]));
    sentences.extend(evidence::activity(launch, recent_part(call.interval())));
    sentences.push(evidence::api_activity(run, call));
    sentences.extend(super::account::time(run, call));
    sentences.join(" ")
}

fn recent_part((from, until): Interval) -> Interval {
    (from.max(until - RECENT), until)
}

#[cfg(test)]
mod tests {
    use os::clock::Timestamp;

    use super::*;
    use crate::model::testing::{APPLY, Story};

    #[test]
    fn notices_come_at_growing_intervals_and_wait_for_a_prompt() {
        let mut run = Story::launched().open(APPLY, 0).cut_off();
        let mut schedule = Schedule::default();
        run.launches[0].life.live = true;
        run.commands[0].life.live = true;
        let spoken = (0..1000).filter(|&seconds| {
            run.calls[0].until = run.calls[0].from + seconds * SECOND;
            run.commands[0].prompts =
                if (200..300).contains(&seconds) { vec![(Timestamp(0), None)] } else { Vec::new() };
            schedule.due(&run).iter().any(|topic| matches!(topic, Topic::Call(_)))
        });
        assert_eq!(spoken.collect::<Vec<_>>(), [60, 120, 300, 600]);
    }
}
