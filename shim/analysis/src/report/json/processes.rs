//! Commands and launches.

use os::clock::millis;
use os::exit::Exit;
use serde::Serialize;

use crate::model::parallelism::{self, Estimate};
use crate::model::{Command, Launch, Run};
use crate::report::inspection;

#[derive(Serialize)]
pub struct CommandJson<'a> {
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
struct EstimateJson {
    parallelism: u32,
    duration_ms: f64,
    saves_ms: f64,
}

#[derive(Serialize)]
pub struct LaunchJson<'a> {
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

pub fn command<'a>(run: &Run, command: &'a Command) -> CommandJson<'a> {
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

fn estimate(estimate: &Estimate) -> EstimateJson {
    EstimateJson {
        parallelism: estimate.parallelism,
        duration_ms: millis(estimate.duration),
        saves_ms: millis(estimate.saves),
    }
}

pub fn launch<'a>(run: &'a Run, launch: &'a Launch) -> LaunchJson<'a> {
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
        inspection: launch.inspections.last().map(|last| inspection::json(run, launch, last)),
        injected: run.rules(&launch.faults),
    }
}
