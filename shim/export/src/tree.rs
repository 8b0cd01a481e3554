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
pub enum Node {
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
    pub fn parts(&self) -> impl Iterator<Item = Node> {
        let run = self.run;
        let commands = run.commands.iter().filter(|command| !is_root(run, command));
        let commands = commands.map(|command| Node::Command(command.index));
        let phases = run.phases.iter().map(|phase| Node::Phase(phase.index));
        let visits = run.visits.iter().map(|visit| Node::Visit(visit.index));
        let blocks = self.blocks.values().map(|block| Node::Block(block.first));
        let launches = run.launches.iter().flat_map(|launch| [Node::Launch(launch.index), Node::StartUp(launch.index)]);
        let calls = run.shown_calls().map(|call| Node::Call(call.index));
        let requests = run.api().map(|request| Node::Api(request.index));
        let above_calls = commands.chain(phases).chain(visits).chain(blocks).chain(launches);
        std::iter::once(Node::Root).chain(above_calls).chain(calls).chain(requests)
    }

    pub fn parent(&self, part: Node) -> Option<Node> {
        let run = self.run;
        Some(match part {
            Node::Root => return None,
            Node::Command(_) => Node::Root,
            Node::Phase(phase) => self.part_of_command(Some(&run.commands[run.phases[phase].command])),
            Node::Visit(visit) => Node::Phase(run.visits[visit].phase),
            Node::Block(call) => Node::Phase(run.calls[call].phase?),
            Node::Launch(launch) => match run.launches[launch].phase {
                Some(phase) => Node::Phase(phase),
                None => self.part_of_command(run.command_of(&run.launches[launch])),
            },
            Node::StartUp(launch) => Node::Launch(launch),
            Node::Call(call) => self.parent_of_call(&run.calls[call]),
            Node::Api(request) => {
                let request = &run.api_requests[request];
                request.call.map_or(Node::Launch(request.launch), Node::Call)
            }
        })
    }

    fn part_of_command(&self, command: Option<&Command>) -> Node {
        match command {
            Some(command) if !is_root(self.run, command) => Node::Command(command.index),
            _ => Node::Root,
        }
    }

    fn parent_of_call(&self, call: &Call) -> Node {
        match (call.visit, self.block_of(call)) {
            (Some(visit), _) => Node::Visit(visit),
            (None, Some(block)) => Node::Block(block.first),
            (None, None) => Node::Launch(call.launch),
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
