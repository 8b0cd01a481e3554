//! The report for scripts. Its field names are promised to stay: add to them, and never rename or remove one.

mod exchanges;
mod processes;
mod time;

use exchanges::{ApiOperationJson, api_operations};
pub(super) use exchanges::{ApiRequestJson, api_request};
pub use exchanges::{CallJson, call};
use journal::ids::{CallId, RequestId, RunId, TraceId};
use os::clock::{self, millis};
use os::exit::Exit;
use processes::{CommandJson, LaunchJson, command, launch};
use serde::Serialize;
use time::{PathStepJson, PhaseJson, WallTimeJson, path_step, phase, wall_time};

use super::tracing_notes;
use crate::comparison::stored_report::REPORT_FORMAT;
use crate::findings::{Finding, Level};
use crate::model::{Run, critical_path};

#[derive(Serialize)]
pub struct Report<'a> {
    format: u32,
    run: RunJson<'a>,
    commands: Vec<CommandJson<'a>>,
    launches: Vec<LaunchJson<'a>>,
    calls: Vec<CallJson<'a>>,
    api_requests: Vec<ApiRequestJson<'a>>,
    api_operations: Vec<ApiOperationJson<'a>>,
    findings: Vec<FindingJson<'a>>,
    faults: Vec<FaultJson<'a>>,
    wall_time: WallTimeJson,
    phases: Vec<PhaseJson>,
    critical_path: Vec<PathStepJson<'a>>,
}

#[derive(Serialize)]
pub(super) struct FindingJson<'a> {
    kind: &'static str,
    severity: Level,
    confidence: Option<crate::findings::Confidence>,
    summary: &'a str,
    evidence: &'a [String],
    advice: &'a str,
    injected: bool,
    directories: Vec<&'a str>,
    launches: Vec<String>,
    calls: Vec<CallId>,
    api_requests: Vec<RequestId>,
}

#[derive(Serialize)]
struct FaultJson<'a> {
    rule: &'a str,
    fired: usize,
}

#[derive(Serialize)]
struct RunJson<'a> {
    id: &'a RunId,
    trace_id: &'a TraceId,
    command: &'a str,
    directory: &'a str,
    started: String,
    exit_code: Option<i32>,
    duration_ms: f64,
    complete: bool,
    running: bool,
    events_lost: u64,
    checks_skipped: u64,
    notes: Vec<String>,
    seed: Option<u64>,
    recorded: bool,
    replay_of: Option<&'a RunId>,
    tfshim_version: &'a str,
}

impl<'a> Report<'a> {
    pub fn of(run: &'a Run, findings: &'a [Finding]) -> Self {
        let mut launches: Vec<_> = run.launches.iter().collect();
        launches.sort_by_key(|launch| launch.number);
        let mut calls: Vec<_> = run.calls.iter().collect();
        calls.sort_by_key(|call| call.from);
        Self {
            format: REPORT_FORMAT,
            run: RunJson {
                id: &run.id,
                trace_id: &run.start.trace_id,
                command: &run.start.command,
                directory: &run.start.directory,
                started: clock::rfc3339(run.life.from),
                exit_code: run.life.exit.and_then(Exit::shell_code),
                duration_ms: millis(run.life.duration()),
                complete: run.life.ended,
                running: run.life.live,
                events_lost: run.events_lost(),
                checks_skipped: run.checks_skipped(),
                notes: tracing_notes(run),
                seed: run.start.seed,
                recorded: run.start.recorded,
                replay_of: run.start.replay_of.as_ref(),
                tfshim_version: &run.start.tfshim_version,
            },
            commands: run.commands.iter().map(|each| command(run, each)).collect(),
            launches: launches.into_iter().map(|each| launch(run, each)).collect(),
            calls: calls.into_iter().map(|each| call(run, each)).collect(),
            api_requests: run.api().map(|each| api_request(run, each)).collect(),
            api_operations: api_operations(run),
            findings: findings.iter().map(|each| finding(run, each)).collect(),
            faults: run.faults().into_iter().map(|(rule, fired)| FaultJson { rule, fired }).collect(),
            wall_time: wall_time(run),
            phases: run.phases.iter().map(|each| phase(run, each)).collect(),
            critical_path: critical_path::of(run).iter().map(|each| path_step(run, each)).collect(),
        }
    }
}

pub(super) fn finding<'a>(run: &'a Run, finding: &'a Finding) -> FindingJson<'a> {
    FindingJson {
        kind: finding.kind,
        severity: finding.level,
        confidence: finding.confidence,
        summary: &finding.summary,
        evidence: &finding.evidence,
        advice: &finding.advice,
        injected: finding.injected,
        directories: finding.directories(run),
        launches: finding.launches.iter().map(|&launch| run.launches[launch].id()).collect(),
        calls: finding.calls.iter().map(|&call| run.calls[call].id).collect(),
        api_requests: finding.requests.iter().map(|&request| run.api_requests[request].id).collect(),
    }
}
