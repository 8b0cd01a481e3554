//! The report for scripts. Its field names are promised to stay: add to them, and never rename or remove one.

use std::borrow::Cow;
use std::collections::BTreeMap;

use facts::codes;
use facts::event::{Abort, Change, Diagnostic, Traffic};
use facts::ids::{ApiSource, CallId, RequestId, RunId, TraceId};
use os::clock::{self, millis};
use os::exit::Exit;
use serde::Serialize;

use super::tracing_notes;
use crate::findings::{Finding, Level};
use crate::model::critical_path::{self, PathStep};
use crate::model::parallelism::{self, Estimate};
use crate::model::wall_time::{WallTime, parallelism_limit};
use crate::model::{ApiRequest, Call, Command, Launch, Phase, Run, Visit};

const FORMAT: u32 = 1;

#[derive(Serialize)]
pub struct Report<'a> {
    format: u32,
    run: RunJson<'a>,
    commands: Vec<CommandJson<'a>>,
    launches: Vec<LaunchJson<'a>>,
    calls: Vec<CallJson<'a>>,
    api_requests: Vec<ApiRequestJson<'a>>,
    findings: Vec<FindingJson<'a>>,
    faults: Vec<FaultJson<'a>>,
    wall_time: WallTimeJson,
    phases: Vec<PhaseJson>,
    critical_path: Vec<PathStepJson<'a>>,
}

#[derive(Serialize)]
struct PhaseJson {
    phase: Option<&'static str>,
    command: String,
    start_ms: f64,
    duration_ms: f64,
    failed: bool,
}

#[derive(Serialize)]
struct PathStepJson<'a> {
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

#[derive(Serialize)]
struct EstimateJson {
    parallelism: u32,
    duration_ms: f64,
    saves_ms: f64,
}

#[derive(Serialize)]
struct ApiRequestJson<'a> {
    id: RequestId,
    launch: String,
    directory: Option<&'a str>,
    call: Option<CallId>,
    source: ApiSource,
    method: &'a str,
    host: &'a str,
    port: Option<u16>,
    path: Option<&'a str>,
    protocol: Option<&'a str>,
    operation: Option<&'a str>,
    attempt: Option<u32>,
    tunnelled: Option<&'a str>,
    status: Option<u16>,
    error: Option<&'a str>,
    error_code: Option<&'a str>,
    states: &'a [String],
    paired_by_order: bool,
    request_bytes: Option<u64>,
    response_bytes: Option<u64>,
    request_frames: Option<u64>,
    response_frames: Option<u64>,
    start_ms: f64,
    duration_ms: Option<f64>,
    connect_ms: Option<f64>,
    tls_ms: Option<f64>,
    first_byte_ms: Option<f64>,
    reset: Option<ResetJson>,
    closed_by: Option<&'static str>,
    injected: Vec<&'a str>,
}

#[derive(Serialize)]
struct FindingJson<'a> {
    kind: &'static str,
    severity: Level,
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
struct WallTimeJson {
    start_up_ms: f64,
    schema_ms: f64,
    calls_ms: f64,
    not_traced_ms: f64,
    idle_ms: f64,
    parallelism_limited_ms: Option<f64>,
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
    notes: Vec<String>,
    seed: Option<u64>,
    recorded: bool,
    replay_of: Option<&'a RunId>,
    tfshim_version: &'a str,
}

#[derive(Serialize)]
struct CommandJson<'a> {
    id: String,
    command: &'a str,
    directory: &'a str,
    start_ms: f64,
    duration_ms: f64,
    exit_code: Option<i32>,
    parallelism: Option<u32>,
    parallelism_estimates: Vec<EstimateJson>,
}

#[derive(Serialize)]
struct LaunchJson<'a> {
    id: String,
    command: Option<String>,
    phase: Option<&'static str>,
    provider: &'a str,
    version: Option<&'a str>,
    binary: Option<&'a str>,
    pid: Option<u32>,
    shim_pid: u32,
    protocol: Option<u32>,
    tls: Option<bool>,
    start_ms: f64,
    duration_ms: f64,
    handshake_ms: Option<f64>,
    exit: Exit,
    peak_rss_bytes: Option<u64>,
    cpu_ms: Option<f64>,
    start_error: Option<&'a str>,
    crash: Option<&'a str>,
    inspection: Option<serde_json::Value>,
    injected: Vec<&'a str>,
}

#[derive(Serialize)]
pub(super) struct CallJson<'a> {
    id: CallId,
    launch: String,
    method: &'a str,
    rpc: &'a str,
    r#type: Option<&'a str>,
    address: Option<&'a str>,
    resource: Option<&'a str>,
    phase: Option<&'static str>,
    directory: Option<&'a str>,
    change: Option<Change>,
    start_ms: f64,
    duration_ms: f64,
    first_byte_ms: Option<f64>,
    held_ms: Option<f64>,
    outcome: &'static str,
    interrupted: bool,
    grpc_status: Option<Cow<'static, str>>,
    grpc_message: Option<&'a str>,
    reset: Option<ResetJson>,
    request: TrafficJson,
    response: TrafficJson,
    diagnostics: &'a [Diagnostic],
    diagnostics_omitted: u32,
    cached: bool,
    injected: Vec<&'a str>,
}

#[derive(Serialize)]
struct ResetJson {
    code: Cow<'static, str>,
    by: &'static str,
    frame: &'static str,
}

/// All null while the call is open.
#[derive(Serialize)]
struct TrafficJson {
    messages: Option<u64>,
    bytes: Option<u64>,
    frames: Option<u64>,
    largest_frame: Option<u64>,
    largest_message: Option<u64>,
    header_bytes: Option<u64>,
    stalled_ms: Option<f64>,
}

impl<'a> Report<'a> {
    pub fn of(run: &'a Run, findings: &'a [Finding]) -> Self {
        let time = WallTime::of(run);
        let mut launches: Vec<_> = run.launches.iter().collect();
        launches.sort_by_key(|launch| launch.number);
        let mut calls: Vec<_> = run.calls.iter().collect();
        calls.sort_by_key(|call| call.from);
        Self {
            format: FORMAT,
            run: RunJson {
                id: &run.id,
                trace_id: &run.start.trace_id,
                command: &run.start.command,
                directory: &run.start.directory,
                started: clock::timestamp(run.life.from),
                exit_code: run.life.exit.and_then(Exit::shell_code),
                duration_ms: millis(run.life.duration()),
                complete: run.life.ended,
                running: run.life.live,
                events_lost: run.events_lost(),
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
            findings: findings.iter().map(|each| finding(run, each)).collect(),
            faults: run.faults().into_iter().map(|(rule, fired)| FaultJson { rule, fired }).collect(),
            wall_time: WallTimeJson {
                start_up_ms: millis(time.start_up),
                schema_ms: millis(time.schema),
                calls_ms: millis(time.calls),
                not_traced_ms: millis(time.not_traced),
                idle_ms: millis(time.idle),
                parallelism_limited_ms: parallelism_limit(run).map(|(_, time)| millis(time)),
            },
            phases: run.phases.iter().map(|each| phase(run, each)).collect(),
            critical_path: critical_path::of(run).iter().map(|each| path_step(run, each)).collect(),
        }
    }
}

fn phase(run: &Run, phase: &Phase) -> PhaseJson {
    PhaseJson {
        phase: phase.name(),
        command: run.commands[phase.command].id(),
        start_ms: millis(run.offset(phase.from)),
        duration_ms: millis(phase.until - phase.from),
        failed: phase.failed,
    }
}

fn path_step<'a>(run: &'a Run, step: &PathStep<'a>) -> PathStepJson<'a> {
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

fn estimate(estimate: &Estimate) -> EstimateJson {
    EstimateJson {
        parallelism: estimate.parallelism,
        duration_ms: millis(estimate.duration),
        saves_ms: millis(estimate.saves),
    }
}

fn command<'a>(run: &Run, command: &'a Command) -> CommandJson<'a> {
    CommandJson {
        id: command.id(),
        command: &command.start.line,
        directory: &command.start.directory,
        start_ms: millis(run.offset(command.life.from)),
        duration_ms: millis(command.life.duration()),
        exit_code: command.life.exit.and_then(Exit::shell_code),
        parallelism: command.start.parallelism,
        parallelism_estimates: parallelism::estimates(run, command).iter().map(estimate).collect(),
    }
}

fn launch<'a>(run: &'a Run, launch: &'a Launch) -> LaunchJson<'a> {
    let exit = launch.provider_exit().unwrap_or_default();
    LaunchJson {
        id: launch.id(),
        command: run.command_of(launch).map(Command::id),
        phase: launch.phase.and_then(|phase| run.phases[phase].name()),
        provider: &launch.start.provider,
        version: launch.start.version.as_deref(),
        binary: launch.start.binary.as_deref(),
        pid: launch.pid,
        shim_pid: launch.start.shim_pid,
        protocol: launch.protocol,
        tls: launch.protocol.map(|_| launch.tls),
        start_ms: millis(run.offset(launch.life.from)),
        duration_ms: millis(launch.life.duration()),
        handshake_ms: launch.time_to_handshake().map(millis),
        exit: exit.exit,
        peak_rss_bytes: launch.peak_rss(),
        cpu_ms: launch.cpu().map(millis),
        start_error: launch.start_failure.as_ref().map(|failure| failure.message.as_str()),
        crash: launch.crash.as_deref(),
        inspection: launch.inspections.last().map(|last| super::inspection::json(run, launch, last)),
        injected: run.rules(&launch.faults),
    }
}

pub(super) fn call<'a>(run: &'a Run, call: &'a Call) -> CallJson<'a> {
    let end = call.end.as_deref();
    CallJson {
        id: call.id,
        launch: run.launch_of(call).id(),
        method: &call.method,
        rpc: call.rpc_name(),
        r#type: call.type_name(),
        address: call.address.as_deref(),
        resource: call.resource.as_deref(),
        phase: run.phase_of(call).and_then(Phase::name),
        directory: run.directory_of(call.launch),
        change: call.subject.change,
        start_ms: millis(run.offset(call.from)),
        duration_ms: millis(call.duration()),
        first_byte_ms: end.and_then(|end| end.first_byte).map(millis),
        held_ms: end.map(|end| millis(end.held)),
        outcome: call.outcome.key(),
        interrupted: run.was_interrupted(call),
        grpc_status: call.grpc_status().map(codes::grpc_name),
        grpc_message: end.and_then(|end| end.grpc_message.as_deref()),
        reset: call.abort().and_then(reset),
        request: traffic(call.request()),
        response: traffic(call.response()),
        diagnostics: call.diagnostics(),
        diagnostics_omitted: end.map_or(0, |end| end.diagnostics_omitted),
        injected: run.rules(&call.faults),
        cached: call.cached.is_some(),
    }
}

fn api_request<'a>(run: &'a Run, request: &'a ApiRequest) -> ApiRequestJson<'a> {
    let start = &request.start;
    let end = request.end.as_ref();
    let has_frames = start.protocol.as_deref() == Some("HTTP/2");
    let frames = |traffic: Option<Traffic>| if has_frames { Some(traffic?.frames) } else { None };
    ApiRequestJson {
        id: request.id,
        launch: run.launches[request.launch].id(),
        directory: run.directory_of(request.launch),
        call: request.call.map(|call| run.calls[call].id),
        source: start.source,
        method: &start.method,
        host: &start.host,
        port: start.port,
        path: start.path.as_deref(),
        protocol: start.protocol.as_deref(),
        operation: start.operation.as_deref(),
        attempt: start.attempt,
        tunnelled: start.tunnelled.as_deref(),
        status: request.status(),
        error: end.and_then(|end| end.error.as_deref()),
        error_code: request.error_code(),
        states: request.states(),
        paired_by_order: end.is_some_and(|end| end.paired_by_order),
        request_bytes: request.request_bytes(),
        response_bytes: request.response_bytes(),
        request_frames: frames(end.and_then(|end| end.sent)),
        response_frames: frames(end.and_then(|end| end.received)),
        start_ms: millis(run.offset(request.from)),
        duration_ms: (request.duration() > 0).then(|| millis(request.duration())),
        connect_ms: start.connect.map(millis),
        tls_ms: start.tls.map(millis),
        first_byte_ms: end.and_then(|end| end.first_byte).map(millis),
        reset: request.abort().and_then(reset),
        closed_by: request.abort().filter(|abort| abort.frame().is_none()).map(|abort| abort.by().key()),
        injected: run.rules(&request.faults),
    }
}

fn finding<'a>(run: &'a Run, finding: &'a Finding) -> FindingJson<'a> {
    FindingJson {
        kind: finding.kind.name(),
        severity: finding.level,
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

fn reset(abort: Abort) -> Option<ResetJson> {
    abort.frame().map(|(frame, code)| ResetJson { code: codes::http2_name(code), by: abort.by().key(), frame })
}

fn traffic(traffic: Option<Traffic>) -> TrafficJson {
    TrafficJson {
        messages: traffic.map(|each| each.messages),
        bytes: traffic.map(|each| each.bytes),
        frames: traffic.map(|each| each.frames),
        largest_frame: traffic.map(|each| each.largest_frame),
        largest_message: traffic.map(|each| each.largest_message),
        header_bytes: traffic.map(|each| each.header_bytes),
        stalled_ms: traffic.map(|each| millis(each.stalled)),
    }
}
