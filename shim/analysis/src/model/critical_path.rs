//! The chain of resources that set a run's wall time. Its steps follow each other with no gap, from start to end.

use os::clock::{Micros, Timestamp};

use super::dependencies::{Dependencies, end_position};
use super::stats::{Interval, covered, overlap};
use super::time_split::{Part, Split, Splitter};
use super::{Command, Phase, Run, Visit};

pub struct PathStep<'a> {
    /// Absent for a wrapper's time between its commands.
    pub command: Option<&'a Command>,
    pub phase: Option<&'a Phase>,
    /// Absent for a step that is no resource.
    pub visit: Option<&'a Visit>,
    pub interval: Interval,
    pub split: Split,
}

impl<'a> PathStep<'a> {
    pub fn duration(&self) -> Micros {
        self.interval.1 - self.interval.0
    }

    /// The resource that kept a slot through most of this step's wait for one, if a single one did.
    pub fn slot_holder(&self, run: &'a Run) -> Option<&'a Visit> {
        let waited = self.split.time_in(Part::Slot);
        if waited <= self.duration() / 2 {
            return None;
        }
        let time_within = |visit: &&Visit| covered(overlap(visit.interval(run), self.interval));
        let others = run.visits_of(self.phase?).filter(|other| self.visit.is_none_or(|own| own.index != other.index));
        others.max_by_key(time_within).filter(|holder| time_within(holder) > waited / 4 * 3)
    }
}

/// Empty if no command's log was read.
pub fn of(run: &Run) -> Vec<PathStep<'_>> {
    if run.phases.is_empty() {
        return Vec::new();
    }
    let mut path = Path { run, steps: Vec::new(), reached: run.life.from };
    for command in chain_of_commands(run) {
        // Around a CLI that is the run's own command there is no wrapper, only our own moment.
        let until = if run.start.direct { run.life.until } else { command.life.until };
        if !run.start.direct {
            path.add_wrapper(command.life.from);
        }
        path.add_command(command, until);
    }
    path.add_wrapper(run.life.until);
    path.steps
}

/// The last to end, before it the last that had ended by its start, and so on.
fn chain_of_commands(run: &Run) -> Vec<&Command> {
    let mut by_end: Vec<_> = run.commands.iter().collect();
    by_end.sort_by_key(|command| (command.life.until, std::cmp::Reverse(command.life.from)));
    let mut chain = Vec::<&Command>::new();
    for command in by_end.into_iter().rev() {
        if chain.last().is_none_or(|later| command.life.until <= later.life.from) {
            chain.push(command);
        }
    }
    chain.reverse();
    chain
}

/// The last to end, before it the last to end of those that it depends on, and so on.
pub fn chain_of_visits<'a>(run: &'a Run, phase: &'a Phase) -> Vec<&'a Visit> {
    let dependencies = Dependencies::of(run, phase);
    // Of those that are still open, the one that has been at work for longest.
    let lateness = |visit: &&Visit| (end_position(visit), std::cmp::Reverse(visit.interval(run).0));
    let last = run.visits_of(phase).max_by_key(lateness);
    let mut chain: Vec<_> = std::iter::successors(last, |visit| dependencies.last_before(visit)).collect();
    chain.reverse();
    chain
}

struct Path<'a> {
    run: &'a Run,
    steps: Vec<PathStep<'a>>,
    /// The end of the last step.
    reached: Timestamp,
}

impl<'a> Path<'a> {
    fn advance_to(&mut self, until: Timestamp) -> Interval {
        let from = self.reached;
        self.reached = until.min(self.run.life.until).max(from);
        (from, self.reached)
    }

    fn push(&mut self, step: PathStep<'a>) {
        if step.duration() > 0 || step.visit.is_some() {
            self.steps.push(step);
        }
    }

    fn add_wrapper(&mut self, until: Timestamp) {
        let interval = self.advance_to(until);
        let mut split = Split::default();
        split.add(Part::Wrapper, interval.1 - interval.0);
        self.push(PathStep { command: None, phase: None, visit: None, interval, split });
    }

    fn add_command(&mut self, command: &'a Command, until: Timestamp) {
        let run = self.run;
        let splitter = Splitter::new(run, command);
        for phase in run.phases_of(command) {
            self.add_other_work(&splitter, command, None, phase.from);
            let chain = chain_of_visits(run, phase);
            if let Some(first) = chain.first() {
                self.add_other_work(&splitter, command, Some(phase), first.ready.at);
            }
            for visit in chain {
                self.add_visit(&splitter, command, visit);
            }
            self.add_other_work(&splitter, command, Some(phase), phase.until);
        }
        self.add_other_work(&splitter, command, None, until);
    }

    fn add_other_work(
        &mut self,
        splitter: &Splitter,
        command: &'a Command,
        phase: Option<&'a Phase>,
        until: Timestamp,
    ) {
        let interval = self.advance_to(until);
        let split = splitter.outside_resources(interval);
        self.push(PathStep { command: Some(command), phase, visit: None, interval, split });
    }

    fn add_visit(&mut self, splitter: &Splitter, command: &'a Command, visit: &'a Visit) {
        let waiting = self.advance_to(visit.ready.at);
        let working = self.advance_to(visit.interval(self.run).1);
        let mut split = splitter.between_resources(waiting, Part::Dependency);
        split.extend(&splitter.of_visit(visit, working));
        let phase = Some(&self.run.phases[visit.phase]);
        self.push(PathStep {
            command: Some(command),
            phase,
            visit: Some(visit),
            interval: (waiting.0, working.1),
            split,
        });
    }
}
