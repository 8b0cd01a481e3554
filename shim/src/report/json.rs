//! The report for scripts. Its field names are promised to stay: add to them, and never rename or remove one.

use std::borrow::Cow;

use serde::Serialize;

use super::tracing_notes;
use crate::base::clock::{self, millis};
use crate::journal::event::{Abort, Change, Diagnostic, Exit, Traffic};
use crate::model::{Call, Command, Launch, Run};
use crate::protocol::codes;

const FORMAT: u32 = 1;

#[derive(Serialize)]
pub struct Report<'a> {
    format: u32,
    run: RunJson<'a>,
    commands: Vec<CommandJson<'a>>,
    launches: Vec<LaunchJson<'a>>,
    calls: Vec<CallJson<'a>>,
    api_requests: [(); 0],
    findings: [(); 0],
}

#[derive(Serialize)]
struct RunJson<'a> {
    id: &'a str,
    trace_id: &'a str,
    command: &'a str,
    directory: &'a str,
    started: String,
    exit_code: Option<i32>,
    duration_ms: f64,
    complete: bool,
    running: bool,
    events_lost: u64,
    notes: Vec<String>,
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
}

#[derive(Serialize)]
struct LaunchJson<'a> {
    id: String,
    command: Option<String>,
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
}

#[derive(Serialize)]
struct CallJson<'a> {
    id: &'a str,
    launch: String,
    method: &'a str,
    rpc: &'a str,
    r#type: Option<&'a str>,
    address: Option<&'a str>,
    change: Option<Change>,
    start_ms: f64,
    duration_ms: f64,
    first_byte_ms: Option<f64>,
    outcome: &'static str,
    grpc_status: Option<Cow<'static, str>>,
    grpc_message: Option<&'a str>,
    reset: Option<ResetJson>,
    request: TrafficJson,
    response: TrafficJson,
    diagnostics: &'a [Diagnostic],
    diagnostics_omitted: u32,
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
    pub fn of(run: &'a Run) -> Self {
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
                tfshim_version: &run.start.tfshim_version,
            },
            commands: run.commands.iter().map(|each| command(run, each)).collect(),
            launches: launches.into_iter().map(|each| launch(run, each)).collect(),
            calls: calls.into_iter().map(|each| call(run, each)).collect(),
            api_requests: [],
            findings: [],
        }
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
    }
}

fn launch<'a>(run: &Run, launch: &'a Launch) -> LaunchJson<'a> {
    let exit = launch.exit.map(|(_, exit)| exit).unwrap_or_default();
    LaunchJson {
        id: launch.id(),
        command: run.command_of(launch).map(Command::id),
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
        peak_rss_bytes: exit.peak_rss_bytes,
        cpu_ms: exit.cpu.map(millis),
        start_error: launch.start_failure.as_ref().map(|failure| failure.message.as_str()),
        crash: launch.crash.as_deref(),
    }
}

fn call<'a>(run: &Run, call: &'a Call) -> CallJson<'a> {
    let end = call.end.as_deref();
    CallJson {
        id: &call.id,
        launch: run.launch_of(call).id(),
        method: &call.method,
        rpc: &call.rpc,
        r#type: call.subject.type_name.as_deref(),
        address: call.address.as_deref(),
        change: call.subject.change,
        start_ms: millis(run.offset(call.from)),
        duration_ms: millis(call.duration()),
        first_byte_ms: end.and_then(|end| end.first_byte).map(millis),
        outcome: call.outcome.key(),
        grpc_status: call.grpc_status().map(codes::grpc_name),
        grpc_message: end.and_then(|end| end.grpc_message.as_deref()),
        reset: call.abort().and_then(reset),
        request: traffic(call.request()),
        response: traffic(call.response()),
        diagnostics: call.diagnostics(),
        diagnostics_omitted: end.map_or(0, |end| end.diagnostics_omitted),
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
