//! What each visit of a phase had to wait for.
//!
//! The log says which blocks are ordered against each other, and the order that was seen says which way round. That
//! holds for creates, for destroys, which go the other way, and for `create_before_destroy` alike.

use std::collections::HashMap;

use journal::ids::{BlockNumber, LogPosition};

use super::{Command, Phase, Run, Visit};

pub struct Dependencies<'a> {
    command: &'a Command,
    /// The finished visits of one block or one address, in the order of their ends.
    pub groups: Vec<Vec<&'a Visit>>,
    of_block: HashMap<BlockNumber, usize>,
    of_address: HashMap<&'a str, usize>,
}

/// The first `count` visits of a group.
#[derive(Clone, Copy)]
pub struct Need {
    pub group: usize,
    pub count: usize,
}

impl<'a> Dependencies<'a> {
    pub fn of(run: &'a Run, phase: &'a Phase) -> Self {
        let command = &run.commands[phase.command];
        let mut finished: Vec<_> = run.visits_of(phase).filter(|visit| visit.end.is_some()).collect();
        finished.sort_by_key(|visit| end_position(visit));
        let mut groups = Vec::<Vec<_>>::new();
        let mut of_block = HashMap::new();
        let mut of_address = HashMap::new();
        for visit in finished {
            let group = *of_address.entry(visit.address.as_str()).or_insert_with(|| new_group(&mut groups));
            groups[group].push(visit);
            if let Some(&block) = command.blocks.get(&visit.block) {
                let group = *of_block.entry(block).or_insert_with(|| new_group(&mut groups));
                groups[group].push(visit);
            }
        }
        Self { command, groups, of_block, of_address }
    }

    pub fn needs_of(&self, visit: &Visit) -> Vec<Need> {
        let block = self.command.blocks.get(&visit.block);
        let others = block.and_then(|block| self.command.ordered.get(block)).map_or(&[][..], Vec::as_slice);
        let mut groups: Vec<_> = others.iter().filter_map(|other| self.of_block.get(other)).collect();
        // A replacement has two visits.
        groups.extend(self.of_address.get(visit.address.as_str()));
        let mut needs = Vec::new();
        for &group in groups {
            let count = self.groups[group].partition_point(|other| end_position(other) < visit.ready.position);
            if count > 0 {
                needs.push(Need { group, count });
            }
        }
        needs
    }

    /// Of those that it depends on, the one that ended last.
    pub fn last_before(&self, visit: &Visit) -> Option<&'a Visit> {
        let last_of_each = self.needs_of(visit).into_iter().map(|need| self.groups[need.group][need.count - 1]);
        last_of_each.filter(|other| other.index < visit.index).max_by_key(|other| end_position(other))
    }
}

fn new_group(groups: &mut Vec<Vec<&Visit>>) -> usize {
    groups.push(Vec::new());
    groups.len() - 1
}

pub fn end_position(visit: &Visit) -> LogPosition {
    visit.end.map_or(LogPosition(u64::MAX), |end| end.position)
}
