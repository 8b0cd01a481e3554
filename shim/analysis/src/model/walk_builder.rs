//! Makes phases and visits of the lines of one command's log.

use std::collections::HashMap;

use journal::event::{LogLine, PhaseKind, Rejection, Step, Task};
use journal::ids::{LogPosition, PhaseNumber};
use os::clock::Timestamp;
use terraform::resource::block_of;

use super::command::ProviderStart;
use super::index::{CommandIndex, PhaseIndex, VisitIndex};
use super::{Mark, Phase, Run, Visit};

pub struct WalkBuilder {
    command: CommandIndex,
    phase: Option<PhaseIndex>,
    /// More than one if tests run in parallel.
    open_walks: usize,
    /// By address, each with how many of the graph's nodes share it.
    open_visits: HashMap<String, (VisitIndex, usize)>,
}

impl WalkBuilder {
    pub fn new(command: CommandIndex) -> Self {
        Self { command, phase: None, open_walks: 0, open_visits: HashMap::new() }
    }

    pub fn apply(&mut self, run: &mut Run, position: LogPosition, at: Timestamp, line: LogLine) {
        let starts = &mut run.commands[self.command].provider_starts;
        match (line, self.phase) {
            (LogLine::Prepares(preparation), _) => run.commands[self.command].preparations.push((at, preparation)),
            (LogLine::ProviderStarts(provider), _) => starts.push(ProviderStart { provider, from: at, until: None }),
            (LogLine::ProviderReady(provider), _) => {
                if let Some(start) =
                    starts.iter_mut().rfind(|start| start.provider == provider && start.until.is_none())
                {
                    start.until = Some(at);
                }
            }
            (LogLine::Rejects(address, rejection), _) => self.add_rejection(run, address, rejection),
            (LogLine::SavesState, _) => run.commands[self.command].last_save = Some(position),
            (LogLine::PhaseStarted(kind), _) => self.start_phase(run, kind, position, at),
            (_, None) => {}
            (LogLine::PhaseEnded, Some(phase)) => {
                self.open_walks = self.open_walks.saturating_sub(1);
                if self.open_walks == 0 {
                    run.phases[phase].ended_at = Some(at);
                }
            }
            (LogLine::PhaseFailed, Some(phase)) => run.phases[phase].failed = true,
            (LogLine::Resource(address, step), Some(phase)) => {
                let mark = Mark { position, at, step };
                match step {
                    Step::Ready(task) => self.start_visit(run, phase, address, task, mark),
                    Step::Done | Step::Failed => self.end_visit(run, &address, mark),
                    _ => self.add_step(run, &address, mark),
                }
            }
        }
    }

    /// The CLI repeats an instance's error for its block, to which no visit is open.
    fn add_rejection(&self, run: &mut Run, address: String, rejection: Rejection) {
        let rejections = &mut run.commands[self.command].rejections;
        let is_new = rejections.last().is_none_or(|(last, _)| *last != address);
        let is_about_state = matches!(rejection, Rejection::NewerState { .. } | Rejection::NewerIdentity { .. });
        if is_new && (is_about_state || self.open_visits.contains_key(&address)) {
            rejections.push((address, rejection));
        }
    }

    fn start_phase(&mut self, run: &mut Run, kind: PhaseKind, first_line: LogPosition, at: Timestamp) {
        if let Some(index) = self.phase {
            let current = &mut run.phases[index];
            // A walk that has failed never logs its end.
            let has_stopped = current.failed && self.open_walks == 1 && self.open_visits.is_empty();
            if self.open_walks > 0 && !has_stopped {
                self.open_walks += 1;
                current.kind = None;
                return;
            }
        }
        self.open_walks = 1;
        let index = PhaseIndex(run.phases.len());
        let phases = &mut run.commands[self.command].phases;
        phases.push(index);
        run.phases.push(Phase {
            index,
            command: self.command,
            number: PhaseNumber(phases.len().try_into().unwrap_or(u32::MAX)),
            kind: Some(kind),
            started_at: at,
            first_line,
            ended_at: None,
            failed: false,
            from: at,
            until: at,
            visits: Vec::new(),
        });
        self.phase = Some(index);
    }

    fn start_visit(&mut self, run: &mut Run, phase: PhaseIndex, address: String, task: Task, ready: Mark) {
        if let Some((index, nodes)) = self.open_visits.get_mut(&address) {
            *nodes += 1;
            run.visits[*index].is_shared = true;
            run.visits[*index].steps.push(ready);
            return;
        }
        let index = VisitIndex(run.visits.len());
        self.open_visits.insert(address.clone(), (index, 1));
        run.phases[phase].visits.push(index);
        run.visits.push(Visit {
            index,
            phase,
            block: block_of(&address),
            address,
            task,
            ready,
            steps: Vec::new(),
            end: None,
            is_shared: false,
            calls: Vec::new(),
        });
    }

    fn add_step(&mut self, run: &mut Run, address: &str, mark: Mark) {
        if let Some(&(index, _)) = self.open_visits.get(address) {
            run.visits[index].steps.push(mark);
        }
    }

    fn end_visit(&mut self, run: &mut Run, address: &str, mark: Mark) {
        let Some((index, nodes)) = self.open_visits.get_mut(address) else { return };
        let visit = &mut run.visits[*index];
        *nodes -= 1;
        if *nodes > 0 {
            return visit.steps.push(mark);
        }
        let has_failed = visit.steps.iter().any(|earlier| earlier.step == Step::Failed);
        visit.end = Some(if has_failed { Mark { step: Step::Failed, ..mark } } else { mark });
        visit.steps.shrink_to_fit();
        self.open_visits.remove(address);
    }
}
