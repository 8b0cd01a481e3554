//! The CLI's work on one resource in one phase, as its log tells it.

use journal::event::{Step, Task};
use journal::ids::LogPosition;
use os::clock::Timestamp;
use terraform::resource::{Mode, Resource};

use super::index::{CallIndex, PhaseIndex, VisitIndex};

#[derive(Debug)]
pub struct Visit {
    pub index: VisitIndex,
    pub phase: PhaseIndex,
    pub address: String,
    pub block: String,
    pub task: Task,
    /// When all that it depends on was done.
    pub ready: Mark,
    /// The steps between `ready` and `end`.
    pub steps: Vec<Mark>,
    pub end: Option<Mark>,
    /// Another visit to the same address ran beside it, and their lines cannot be told apart. They count as one.
    pub is_shared: bool,
    /// Those that are certain to be its own.
    pub calls: Vec<CallIndex>,
}

#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub position: LogPosition,
    pub at: Timestamp,
    pub step: Step,
}

impl Visit {
    pub fn mode(&self) -> Mode {
        Resource::at_start_of(&self.block).map_or(Mode::Managed, |(resource, _)| resource.mode)
    }

    pub fn type_name(&self) -> &str {
        Resource::at_start_of(&self.block).map_or("", |(resource, _)| resource.type_name)
    }

    pub fn failed(&self) -> bool {
        self.end.is_some_and(|end| end.step == Step::Failed)
    }

    /// Each mark with the one after it, which the last one of an open visit lacks.
    pub fn stretches(&self) -> impl Iterator<Item = (Mark, Option<Mark>)> {
        let marks = std::iter::once(&self.ready).chain(&self.steps);
        marks.enumerate().map(|(position, &mark)| (mark, self.steps.get(position).copied().or(self.end)))
    }

    /// Such as `create` or `refresh`.
    pub fn work(&self) -> &'static str {
        use protocol::Change::*;
        let telling = self.steps.iter().rev().find_map(|mark| match mark.step {
            Step::Applies(Some(Create)) => Some("create"),
            Step::Applies(Some(Update)) => Some("update"),
            Step::Applies(Some(Delete)) => Some("delete"),
            Step::ReadsData => Some("read"),
            Step::OpensEphemeral => Some("open"),
            Step::Plans | Step::Planned(_) => Some("plan"),
            Step::Refreshes => Some("refresh"),
            _ => None,
        });
        telling.unwrap_or(match self.task {
            Task::ValidateBlock => "validate",
            Task::CloseBlock => "close",
            _ => "visit",
        })
    }
}
