//! All that was done for one resource in one phase, whether it is known from the CLI's log, from calls or from both.

use std::collections::HashMap;

use super::stats::Interval;
use super::time_split::{Split, Splitter};
use super::{Call, CommandIndex, Phase, PhaseIndex, Run, Visit};

pub struct Work<'a> {
    pub command: Option<CommandIndex>,
    pub phase: Option<&'a Phase>,
    /// The most that is known of its address. Calls that are for no resource go by the name of their provider.
    pub name: &'a str,
    /// A resource that is replaced has two.
    pub visits: Vec<&'a Visit>,
    pub calls: Vec<&'a Call>,
}

type Key<'a> = (Option<CommandIndex>, Option<PhaseIndex>, &'a str);

/// In the order in which they began.
pub fn all(run: &Run) -> Vec<Work<'_>> {
    let mut works = HashMap::<Key, Work>::new();
    for visit in &run.visits {
        let key = (Some(run.phases[visit.phase].command), Some(visit.phase), visit.address.as_str());
        works.entry(key).or_insert_with(|| Work::new(run, key)).visits.push(visit);
    }
    let commands: Vec<_> = run.launches.iter().map(|launch| Some(run.command_of(launch)?.index)).collect();
    for call in run.shown_calls() {
        let name = match call.visit {
            Some(visit) => &run.visits[visit].address,
            None => call.target().unwrap_or(run.launch_of(call).provider()),
        };
        let key = (commands[call.launch.0], call.phase, name);
        works.entry(key).or_insert_with(|| Work::new(run, key)).calls.push(call);
    }
    let mut works: Vec<_> = works.into_values().collect();
    for work in &mut works {
        work.calls.sort_by_key(|call| call.from);
    }
    works.sort_by_cached_key(|work| (work.interval(run), work.command, work.name));
    works
}

impl<'a> Work<'a> {
    fn new(run: &'a Run, (command, phase, name): Key<'a>) -> Self {
        Self { command, phase: phase.map(|phase| &run.phases[phase]), name, visits: Vec::new(), calls: Vec::new() }
    }

    pub fn interval(&self, run: &Run) -> Interval {
        let of_visits = self.visits.iter().map(|visit| visit.interval(run));
        let all = of_visits.chain(self.calls.iter().map(|call| call.interval()));
        all.reduce(|(from, until), (next_from, next_until)| (from.min(next_from), until.max(next_until)))
            .unwrap_or_default()
    }

    pub fn failed(&self) -> bool {
        self.visits.iter().any(|visit| visit.failed()) || self.calls.iter().any(|call| call.failed())
    }

    /// Whether `name` is the address of an instance or of a block.
    pub fn has_address(&self) -> bool {
        !self.visits.is_empty() || self.calls.iter().any(|call| call.address.is_some() || call.resource.is_some())
    }
}

/// Splits the time of any work of a run.
pub struct WorkSplitter<'a> {
    run: &'a Run,
    of_commands: Vec<Splitter<'a>>,
}

impl<'a> WorkSplitter<'a> {
    pub fn new(run: &'a Run) -> Self {
        Self { run, of_commands: run.commands.iter().map(|command| Splitter::new(run, command)).collect() }
    }

    /// From when it was ready, so with its wait for a slot. Empty if the CLI's log does not have it.
    pub fn of(&self, work: &Work) -> Split {
        let mut split = Split::default();
        for visit in &work.visits {
            let splitter = &self.of_commands[self.run.phases[visit.phase].command.0];
            split.extend(&splitter.of_visit(visit, (visit.ready.at, visit.interval(self.run).1)));
        }
        split
    }
}
