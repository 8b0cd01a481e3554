//! Reads a JSON report of any release. A field that the first release lacks has a default here.

use std::collections::{BTreeMap, BTreeSet};

use os::clock::{Micros, Timestamp};
use os::exit::Exit;
use protocol::Rpc;
use protocol::rpc::name_at;
use serde::Deserialize;

use super::outline::*;
use crate::findings::Level;
use crate::model::short_directory;
use crate::model::stats::{Interval, total};
use crate::model::time_split::Part;

/// The newest that can be read, and the one that is written.
pub const REPORT_FORMAT: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum ReportError {
    #[error("it is neither a bundle nor a whole report of `tfshim report --format json`")]
    Malformed(#[from] serde_json::Error),
    #[error("it is a report of format {0}, and this tfshim reads formats up to {REPORT_FORMAT}; upgrade tfshim")]
    NewerFormat(u32),
}

#[derive(Deserialize)]
struct Header {
    format: u32,
}

#[derive(Deserialize)]
struct Report {
    run: RunJson,
    commands: Vec<CommandJson>,
    launches: Vec<LaunchJson>,
    calls: Vec<CallJson>,
    api_requests: Vec<RequestJson>,
    findings: Vec<FindingJson>,
    wall_time: WallTimeJson,
    #[serde(default)]
    phases: Vec<PhaseJson>,
    #[serde(default)]
    critical_path: Vec<StepJson>,
}

#[derive(Deserialize)]
struct RunJson {
    id: String,
    command: String,
    directory: String,
    exit_code: Option<i32>,
    duration_ms: f64,
    complete: bool,
    running: bool,
    tfshim_version: String,
}

#[derive(Deserialize)]
struct CommandJson {
    id: String,
    directory: String,
}

#[derive(Deserialize)]
struct LaunchJson {
    id: String,
    command: Option<String>,
    provider: String,
    version: Option<String>,
    start_ms: f64,
    duration_ms: f64,
    handshake_ms: Option<f64>,
}

#[derive(Deserialize)]
struct CallJson {
    launch: String,
    method: String,
    r#type: Option<String>,
    address: Option<String>,
    start_ms: f64,
    duration_ms: f64,
    request: TrafficJson,
    response: TrafficJson,
}

#[derive(Deserialize)]
struct TrafficJson {
    bytes: Option<u64>,
}

#[derive(Deserialize)]
struct RequestJson {
    method: String,
    host: String,
    operation: Option<String>,
    start_ms: f64,
    duration_ms: Option<f64>,
}

#[derive(Deserialize)]
struct FindingJson {
    kind: String,
    severity: Level,
    #[serde(default)]
    summary: String,
    launches: Vec<String>,
}

#[derive(Deserialize)]
struct WallTimeJson {
    idle_ms: f64,
}

#[derive(Deserialize)]
struct PhaseJson {
    phase: Option<String>,
    command: String,
    duration_ms: f64,
}

#[derive(Deserialize)]
struct StepJson {
    address: Option<String>,
    command: Option<String>,
    parts_ms: BTreeMap<String, f64>,
}

pub fn read(text: &str) -> Result<Outline, ReportError> {
    let Header { format } = serde_json::from_str(text)?;
    if format > REPORT_FORMAT {
        return Err(ReportError::NewerFormat(format));
    }
    let report: Report = serde_json::from_str(text)?;
    let RunJson { id, command, directory, .. } = &report.run;
    let directories = report.commands.iter().map(|command| short_directory(directory, &command.directory));
    Ok(Outline {
        id: id.clone(),
        command: command.clone(),
        ending: report.ending(),
        versions: report.versions(),
        duration: micros(report.run.duration_ms),
        at_prompt: total(report.critical_path.iter().map(|step| step.time_in(Part::Prompt))),
        idle: micros(report.wall_time.idle_ms),
        directories: directories.map(String::from).collect(),
        phases: report.phases.iter().filter_map(|phase| report.phase(phase)).collect(),
        launches: report.launches.iter().map(|launch| report.launch(launch)).collect(),
        calls: report.calls(),
        requests: report.api_requests.iter().map(RequestJson::outline).collect(),
        steps: report.critical_path.iter().filter_map(|step| report.step(step)).collect(),
        findings: report.findings.iter().map(|finding| report.finding(finding)).collect(),
    })
}

impl Report {
    fn ending(&self) -> RunEnding {
        RunEnding {
            is_running: self.run.running,
            is_complete: self.run.complete,
            exit: self.run.exit_code.map(Exit::code),
        }
    }

    fn versions(&self) -> Vec<String> {
        let title =
            |launch: &LaunchJson| format!("{} {}", launch.provider(), launch.version.as_deref().unwrap_or_default());
        let providers: BTreeSet<_> = self.launches.iter().map(|launch| title(launch).trim_end().to_owned()).collect();
        let mut versions = vec![format!("tfshim {}", self.run.tfshim_version)];
        versions.extend(providers);
        versions
    }

    fn position_of(&self, command: Option<&String>) -> CommandPosition {
        self.commands.iter().position(|each| Some(&each.id) == command)
    }

    fn phase(&self, phase: &PhaseJson) -> Option<PhaseOutline> {
        let command = self.position_of(Some(&phase.command));
        Some(PhaseOutline { command, name: phase.phase.clone()?, duration: micros(phase.duration_ms) })
    }

    fn launch(&self, launch: &LaunchJson) -> LaunchOutline {
        LaunchOutline {
            command: self.position_of(launch.command.as_ref()),
            provider: launch.provider().to_owned(),
            life: interval(launch.start_ms, launch.duration_ms),
            start_up: interval(launch.start_ms, launch.handshake_ms.unwrap_or(launch.duration_ms)),
        }
    }

    fn calls(&self) -> Vec<CallOutline> {
        let positions: BTreeMap<_, _> = self.launches.iter().map(|launch| &launch.id).zip(0..).collect();
        let mut outlines = Vec::new();
        for call in &self.calls {
            let rpc = Rpc::at(&call.method);
            let Some(&launch) = positions.get(&call.launch).filter(|_| !rpc.is_go_plugins()) else { continue };
            outlines.push(CallOutline {
                launch,
                rpc,
                rpc_name: name_at(&call.method).to_owned(),
                type_name: call.r#type.clone(),
                address: call.address.clone(),
                interval: interval(call.start_ms, call.duration_ms),
                larger_body_bytes: call.request.bytes.max(call.response.bytes),
            });
        }
        outlines
    }

    fn step(&self, step: &StepJson) -> Option<StepOutline> {
        Some(StepOutline {
            command: self.position_of(step.command.as_ref()),
            address: step.address.clone()?,
            outside_calls: total(OUTSIDE_CALLS.map(|part| step.time_in(part))),
        })
    }

    fn finding(&self, finding: &FindingJson) -> FindingOutline {
        let launch = self.launches.iter().find(|launch| Some(&launch.id) == finding.launches.first());
        FindingOutline {
            kind: finding.kind.clone(),
            level: finding.severity,
            summary: finding.summary.clone(),
            provider: launch.map(|launch| launch.provider().to_owned()),
        }
    }
}

impl LaunchJson {
    fn provider(&self) -> &str {
        self.provider.split_once('/').map_or(&self.provider, |(_registry, rest)| rest)
    }
}

impl RequestJson {
    fn outline(&self) -> (String, Interval) {
        let name = self.operation.clone().unwrap_or_else(|| format!("{} {}", self.method, self.host));
        (name, interval(self.start_ms, self.duration_ms.unwrap_or(0.0)))
    }
}

impl StepJson {
    fn time_in(&self, part: Part) -> Micros {
        self.parts_ms.get(part.key()).map_or(0, |&time| micros(time))
    }
}

fn micros(millis: f64) -> Micros {
    (millis * 1e3).round() as Micros
}

fn interval(start_ms: f64, duration_ms: f64) -> Interval {
    let start = Timestamp(micros(start_ms));
    (start, start + micros(duration_ms))
}
