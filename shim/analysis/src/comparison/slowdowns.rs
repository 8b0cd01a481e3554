//! Which phases and resources took longer in the second run, and whether that run counts as slower.

use std::collections::{BTreeMap, HashSet};

use os::clock::{MILLISECOND, Micros};
use protocol::Rpc;
use text::units::duration;

use super::outline::{CommandPosition, Outline};
use super::times_are_alike;
use crate::model::stats::top;

/// Two runs of the same work on a shared machine can differ by this much, however short they are.
const NOISE: Micros = 500 * MILLISECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TimedKind {
    Phase,
    Resource,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timed<'a> {
    pub kind: TimedKind,
    pub name: &'a str,
    /// Given where both runs have several.
    pub directory: Option<&'a str>,
}

pub struct Slowdown<'a> {
    pub subject: Timed<'a>,
    pub times: [Micros; 2],
}

/// The judgement of `--fail-on slower=…`.
pub struct Regression {
    pub allowed_percent: f64,
    /// Negative if the second run was faster.
    pub percent: f64,
    pub is_noise: bool,
}

impl Regression {
    /// The wait for a user's answer is no part of either time.
    pub fn between(runs: [&Outline; 2], allowed_percent: f64) -> Self {
        let [a, b] = runs.map(|run| run.duration.saturating_sub(run.at_prompt));
        let percent = (b as f64 - a as f64) * 100.0 / a.max(1) as f64;
        Self { allowed_percent, percent, is_noise: a.abs_diff(b) < NOISE }
    }

    pub fn fails(&self) -> bool {
        self.percent > self.allowed_percent && !self.is_noise
    }

    pub fn sentence(&self, slowdowns: &[Slowdown]) -> String {
        let Self { allowed_percent, percent, .. } = self;
        if *percent <= 0.0 {
            return "Passed: B is not slower.".to_owned();
        }
        if percent <= allowed_percent {
            return format!("Passed: B is {percent:.1}% slower, and {allowed_percent}% is allowed.");
        }
        if self.is_noise {
            return format!("Passed: B is {percent:.1}% slower, but less than {} counts as noise.", duration(NOISE));
        }
        let mut sentence = format!("Failed: B is {percent:.1}% slower, and {allowed_percent}% is allowed.");
        for kind in [TimedKind::Resource, TimedKind::Phase] {
            if let Some(Slowdown { subject, times }) = slowdowns.iter().find(|slowdown| slowdown.subject.kind == kind) {
                let [a, b] = times.map(duration);
                sentence += &format!(" The {} that slowed most is {subject}, from {a} to {b}.", kind.key());
            }
        }
        sentence
    }
}

impl TimedKind {
    pub fn key(self) -> &'static str {
        match self {
            Self::Phase => "phase",
            Self::Resource => "resource",
        }
    }
}

impl std::fmt::Display for Timed<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.directory {
            Some(directory) => write!(f, "{} in {directory}", self.name),
            None => f.write_str(self.name),
        }
    }
}

/// The largest first.
pub fn between(runs: [&Outline; 2]) -> Vec<Slowdown<'_>> {
    let mut times =
        Times { runs, by_directory: runs.iter().all(|run| run.has_several_directories()), sums: BTreeMap::new() };
    times.add_phases();
    times.add_calls();
    times.add_work_outside_calls();
    let longer_run = runs[0].duration.max(runs[1].duration);
    let slower = times.sums.into_iter().filter(|&(_, [a, b])| b > a && !times_are_alike([a, b], b - a, longer_run));
    top(slower.map(|(subject, times)| Slowdown { subject, times }), usize::MAX, |each| each.times[1] - each.times[0])
}

/// Only what both runs know of is compared.
struct Times<'a> {
    runs: [&'a Outline; 2],
    by_directory: bool,
    sums: BTreeMap<Timed<'a>, [Micros; 2]>,
}

impl<'a> Times<'a> {
    fn subject(&self, side: usize, kind: TimedKind, name: &'a str, command: CommandPosition) -> Timed<'a> {
        let directory =
            command.filter(|_| self.by_directory).map(|command| self.runs[side].directories[command].as_str());
        Timed { kind, name, directory }
    }

    fn add(&mut self, side: usize, subject: Timed<'a>, time: Micros) {
        let sum = &mut self.sums.entry(subject).or_default()[side];
        *sum = sum.saturating_add(time);
    }

    fn add_phases(&mut self) {
        if self.runs.iter().any(|run| run.phases.is_empty()) {
            return;
        }
        for (side, run) in self.runs.into_iter().enumerate() {
            for phase in &run.phases {
                self.add(side, self.subject(side, TimedKind::Phase, &phase.name, phase.command), phase.duration);
            }
        }
    }

    /// A call that the first run seems to lack may be one of its unnamed ones.
    fn add_calls(&mut self) {
        let mut named = HashSet::<(&str, Rpc)>::new();
        let mut unnamed = HashSet::<(&Option<String>, Rpc)>::new();
        for call in &self.runs[0].calls {
            match &call.address {
                Some(address) => named.insert((address, call.rpc)),
                None => unnamed.insert((&call.type_name, call.rpc)),
            };
        }
        for (side, run) in self.runs.into_iter().enumerate() {
            for call in &run.calls {
                let Some(address) = &call.address else { continue };
                if named.contains(&(address, call.rpc)) || !unnamed.contains(&(&call.type_name, call.rpc)) {
                    let subject = self.subject(side, TimedKind::Resource, address, run.launches[call.launch].command);
                    self.add(side, subject, call.interval.1 - call.interval.0);
                }
            }
        }
    }

    /// A report has that only for the critical path.
    fn add_work_outside_calls(&mut self) {
        let on_first_path: HashSet<_> = self.runs[0].steps.iter().map(|step| &step.address).collect();
        for (side, run) in self.runs.into_iter().enumerate() {
            for step in run.steps.iter().filter(|step| on_first_path.contains(&step.address)) {
                self.add(
                    side,
                    self.subject(side, TimedKind::Resource, &step.address, step.command),
                    step.outside_calls,
                );
            }
        }
    }
}
