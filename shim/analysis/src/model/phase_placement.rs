//! Gives each call and each launch its phase, and each phase its extent.

use os::clock::Timestamp;

use super::index::PhaseIndex;
use super::{Call, Command, Launch, Run};

pub(super) fn place_calls(run: &mut Run) {
    let first_phases: Vec<_> = run.launches.iter().map(|launch| first_phase_of(run, launch)).collect();
    let later_phases: Vec<_> = run.calls.iter().map(|call| phase_at_arrival(run, call)).collect();
    for (launch, &first) in run.launches.iter_mut().zip(&first_phases) {
        launch.phase = first;
    }
    for (call, later) in run.calls.iter_mut().zip(later_phases) {
        let first = first_phases[call.launch.0];
        call.phase = first.map(|first| later.map_or(first, |later| later.max(first)));
        if call.phase != first && !call.rpc.is_go_plugins() {
            run.launches[call.launch].phase = None;
        }
    }
    set_extents(run);
}

fn set_extents(run: &mut Run) {
    for phase in &mut run.phases {
        phase.from = phase.started_at;
        phase.until = phase.ended_at.unwrap_or(Timestamp::MAX);
    }
    for launch in &run.launches {
        if let Some(index) = launch.phase {
            let phase = &mut run.phases[index];
            phase.from = phase.from.min(launch.life.from);
            phase.until = phase.until.max(launch.life.until);
        }
    }
    // The phases of a command lie within it, one after the other.
    for command in &run.commands {
        let mut limit = command.life.until;
        for &index in command.phases.iter().rev() {
            let phase = &mut run.phases[index];
            phase.until = phase.until.clamp(command.life.from, limit);
            phase.from = phase.from.clamp(command.life.from, phase.until);
            limit = phase.from;
        }
    }
}

/// The last that had begun when the call arrived.
fn phase_at_arrival(run: &Run, call: &Call) -> Option<PhaseIndex> {
    let position = call.log?;
    let phases = &run.command_of(run.launch_of(call))?.phases;
    let begun = phases.partition_point(|&phase| run.phases[phase].first_line < position);
    phases[..begun].last().copied()
}

/// A launch between two walks is made for the next.
fn first_phase_of(run: &Run, launch: &Launch) -> Option<PhaseIndex> {
    let command = run.command_of(launch)?;
    if !log_reaches(run, command, launch) {
        return None;
    }
    let begun = command.phases.partition_point(|&phase| run.phases[phase].started_at <= launch.life.from);
    let latest = command.phases[..begun].last().copied();
    let is_within = |&phase: &PhaseIndex| run.phases[phase].ended_at.is_none_or(|end| launch.life.from < end);
    if let Some(phase) = latest.filter(is_within) {
        return Some(phase);
    }
    match command.phases.get(begun) {
        Some(&next) => Some(next),
        None if command.life.live => None,
        None => latest,
    }
}

/// Whether every line that came before the launch is known.
fn log_reaches(run: &Run, command: &Command, launch: &Launch) -> bool {
    match run.calls_of(launch).next() {
        Some(first) => first.log.is_some() && first.log <= command.log_read,
        None => !launch.life.live && launch.life.from <= command.life.until,
    }
}
