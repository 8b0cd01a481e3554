//! One walk of the CLI's graph, such as its plan, with the launches that were made for it.

use journal::event::PhaseKind;
use journal::ids::{LogPosition, PhaseNumber};
use os::clock::Timestamp;

use super::index::{CommandIndex, PhaseIndex, VisitIndex};
use super::stats::Interval;

#[derive(Debug)]
pub struct Phase {
    pub index: PhaseIndex,
    pub command: CommandIndex,
    pub number: PhaseNumber,
    /// Unknown for walks that overlap, as those of parallel tests do. They count as one phase.
    pub kind: Option<PhaseKind>,
    /// When the CLI began to build its graph.
    pub started_at: Timestamp,
    pub first_line: LogPosition,
    /// When the walk reached the end of the graph.
    pub ended_at: Option<Timestamp>,
    pub failed: bool,
    /// Includes the reading of schemas before it.
    pub from: Timestamp,
    pub until: Timestamp,
    /// In the order in which they became ready.
    pub visits: Vec<VisitIndex>,
}

impl Phase {
    pub fn name(&self) -> Option<&'static str> {
        self.kind.map(PhaseKind::key)
    }

    pub fn interval(&self) -> Interval {
        (self.from, self.until)
    }
}
