//! Which parts of a run have a span, and which is whose parent: command, phase, resource, call, API request.

use std::collections::{BTreeMap, HashMap, HashSet};

use analysis::model::stats::Interval;
use analysis::model::time_split::Split;
use analysis::model::{
    Call, CallIndex, Command, CommandIndex, LaunchIndex, PhaseIndex, RequestIndex, Run, VisitIndex, critical_path,
};
use journal::ids::CommandNumber;

/// A part of a run that has a span.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Root,
    Command(CommandIndex),
    Phase(PhaseIndex),
    Visit(VisitIndex),
    /// The calls of one block whose instances are not known, by the first of them.
    Block(CallIndex),
    Launch(LaunchIndex),
    StartUp(LaunchIndex),
    Call(CallIndex),
    Api(RequestIndex),
}

pub struct Tree<'a> {
    pub run: &'a Run,
    /// By their phase and their name.
    blocks: BTreeMap<(PhaseIndex, &'a str), BlockCalls>,
    critical_path: HashMap<VisitIndex, Split>,
    /// The commands that the critical path runs through.
    critical_commands: HashSet<CommandIndex>,
}

#[derive(Clone, Copy)]
pub struct BlockCalls {
    first: CallIndex,
    pub interval: Interval,
    pub has_failure: bool,
}

impl<'a> Tree<'a> {
    pub fn of(run: &'a Run) -> Self {
        let mut tree = Self::without_critical_path(run);
        for step in critical_path::of(run) {
            tree.critical_commands.extend(step.command.map(|command| command.index));
            if let Some(visit) = step.visit {
                tree.critical_path.insert(visit.index, step.split);
            }
        }
        tree
    }

    /// For a run that is going on, whose critical path is not yet known.
    pub fn without_critical_path(run: &'a Run) -> Self {
        let mut blocks = BTreeMap::new();
        for call in &run.calls {
            let Some(key) = block_key(call) else { continue };
            let fresh = BlockCalls { first: call.index, interval: call.interval(), has_failure: false };
            let block = blocks.entry(key).or_insert(fresh);
            block.interval = (block.interval.0.min(call.from), block.interval.1.max(call.until));
            block.has_failure |= call.failed() && !run.was_tolerated(call);
        }
        Self { run, blocks, critical_path: HashMap::new(), critical_commands: HashSet::new() }
    }

    /// Every part, parents first.
    pub fn parts(&self) -> impl Iterator<Item = Part> {
        let run = self.run;
        let commands = run.commands.iter().filter(|command| !is_root(run, command));
        let commands = commands.map(|command| Part::Command(command.index));
        let phases = run.phases.iter().map(|phase| Part::Phase(phase.index));
        let visits = run.visits.iter().map(|visit| Part::Visit(visit.index));
        let blocks = self.blocks.values().map(|block| Part::Block(block.first));
        let launches = run.launches.iter().flat_map(|launch| [Part::Launch(launch.index), Part::StartUp(launch.index)]);
        let calls = run.shown_calls().map(|call| Part::Call(call.index));
        let requests = run.api().map(|request| Part::Api(request.index));
        let above_calls = commands.chain(phases).chain(visits).chain(blocks).chain(launches);
        std::iter::once(Part::Root).chain(above_calls).chain(calls).chain(requests)
    }

    pub fn parent(&self, part: Part) -> Option<Part> {
        let run = self.run;
        Some(match part {
            Part::Root => return None,
            Part::Command(_) => Part::Root,
            Part::Phase(phase) => self.part_of_command(Some(&run.commands[run.phases[phase].command])),
            Part::Visit(visit) => Part::Phase(run.visits[visit].phase),
            Part::Block(call) => Part::Phase(run.calls[call].phase?),
            Part::Launch(launch) => match run.launches[launch].phase {
                Some(phase) => Part::Phase(phase),
                None => self.part_of_command(run.command_of(&run.launches[launch])),
            },
            Part::StartUp(launch) => Part::Launch(launch),
            Part::Call(call) => self.parent_of_call(&run.calls[call]),
            Part::Api(request) => {
                let request = &run.api_requests[request];
                request.call.map_or(Part::Launch(request.launch), Part::Call)
            }
        })
    }

    fn part_of_command(&self, command: Option<&Command>) -> Part {
        match command {
            Some(command) if !is_root(self.run, command) => Part::Command(command.index),
            _ => Part::Root,
        }
    }

    fn parent_of_call(&self, call: &Call) -> Part {
        match (call.visit, self.block_of(call)) {
            (Some(visit), _) => Part::Visit(visit),
            (None, Some(block)) => Part::Block(block.first),
            (None, None) => Part::Launch(call.launch),
        }
    }

    pub fn block_of(&self, call: &Call) -> Option<BlockCalls> {
        self.blocks.get(&block_key(call)?).copied()
    }

    /// What its step of the critical path was spent on, if it has one.
    pub fn critical_step(&self, visit: VisitIndex) -> Option<&Split> {
        self.critical_path.get(&visit)
    }

    pub fn is_critical(&self, command: CommandIndex) -> bool {
        self.critical_commands.contains(&command)
    }
}

fn block_key(call: &Call) -> Option<(PhaseIndex, &str)> {
    if call.visit.is_some() {
        return None;
    }
    Some((call.phase?, call.address.as_deref().or(call.resource.as_deref())?))
}

/// When the run's command is the CLI itself, the two share a span.
pub fn is_root(run: &Run, command: &Command) -> bool {
    run.start.direct && command.number == CommandNumber::FIRST
}
