//! Where the time went.

use std::collections::BTreeMap;

use journal::ids::CallId;
use os::clock::millis;
use serde::Serialize;

use crate::model::critical_path::PathStep;
use crate::model::wall_time::{WallTime, parallelism_limit};
use crate::model::{Command, Phase, Run, Visit};

#[derive(Serialize)]
pub struct WallTimeJson {
    start_up_ms: f64,
    schema_ms: f64,
    calls_ms: f64,
    not_traced_ms: f64,
    idle_ms: f64,
    parallelism_limited_ms: Option<f64>,
}

#[derive(Serialize)]
pub struct PhaseJson {
    phase: Option<&'static str>,
    command: String,
    start_ms: f64,
    duration_ms: f64,
    failed: bool,
}

#[derive(Serialize)]
pub struct PathStepJson<'a> {
    phase: Option<&'static str>,
    address: Option<&'a str>,
    work: Option<&'static str>,
    command: Option<String>,
    directory: Option<&'a str>,
    start_ms: f64,
    duration_ms: f64,
    /// They add up to the duration.
    parts_ms: BTreeMap<&'static str, f64>,
    slot_held_by: Option<&'a str>,
    calls: Vec<CallId>,
}

pub fn wall_time(run: &Run) -> WallTimeJson {
    let time = WallTime::of(run);
    WallTimeJson {
        start_up_ms: millis(time.start_up),
        schema_ms: millis(time.schema),
        calls_ms: millis(time.calls),
        not_traced_ms: millis(time.not_traced),
        idle_ms: millis(time.idle),
        parallelism_limited_ms: parallelism_limit(run).map(|(_, time)| millis(time)),
    }
}

pub fn phase(run: &Run, phase: &Phase) -> PhaseJson {
    PhaseJson {
        phase: phase.name(),
        command: run.commands[phase.command].id(),
        start_ms: millis(run.offset(phase.from)),
        duration_ms: millis(phase.until - phase.from),
        failed: phase.failed,
    }
}

pub fn path_step<'a>(run: &'a Run, step: &PathStep<'a>) -> PathStepJson<'a> {
    let calls = step.visit.map_or(&[][..], |visit| &visit.calls);
    PathStepJson {
        phase: step.phase.and_then(Phase::name),
        address: step.visit.map(|visit| visit.address.as_str()),
        work: step.visit.map(Visit::work),
        command: step.command.map(Command::id),
        directory: step.command.map(|command| command.start.directory.as_str()),
        start_ms: millis(run.offset(step.interval.0)),
        duration_ms: millis(step.duration()),
        parts_ms: step.split.0.iter().map(|(part, &time)| (part.key(), millis(time))).collect(),
        slot_held_by: step.slot_holder(run).map(|holder| holder.address.as_str()),
        calls: calls.iter().map(|&call| run.calls[call].id).collect(),
    }
}
