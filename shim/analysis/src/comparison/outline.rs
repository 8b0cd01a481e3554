//! What a comparison needs of a run. It is taken from the run's model, or from its JSON report.

use std::collections::BTreeSet;

use os::clock::Micros;
use os::exit::Exit;
use protocol::Rpc;

use crate::findings::{self, Level};
use crate::model::stats::{Interval, total};
use crate::model::time_split::Part;
use crate::model::wall_time::WallTime;
use crate::model::{Run, critical_path};

pub struct Outline {
    pub id: String,
    pub command: String,
    pub ending: RunEnding,
    pub versions: Vec<String>,
    pub duration: Micros,
    /// The part of that in which the CLI waited for its user's answer.
    pub at_prompt: Micros,
    pub idle: Micros,
    /// The short name of each command's directory.
    pub directories: Vec<String>,
    /// The reports of the first release have none.
    pub phases: Vec<PhaseOutline>,
    pub launches: Vec<LaunchOutline>,
    /// All but go-plugin's own.
    pub calls: Vec<CallOutline>,
    pub requests: Vec<(String, Interval)>,
    /// Those of the critical path.
    pub steps: Vec<StepOutline>,
    pub findings: Vec<FindingOutline>,
}

pub struct RunEnding {
    pub is_running: bool,
    pub is_complete: bool,
    pub exit: Option<Exit>,
}

/// A position in `directories`.
pub type CommandPosition = Option<usize>;

pub struct PhaseOutline {
    pub command: CommandPosition,
    pub name: String,
    pub duration: Micros,
}

pub struct LaunchOutline {
    pub command: CommandPosition,
    /// Without its registry.
    pub provider: String,
    pub life: Interval,
    pub start_up: Interval,
}

pub struct CallOutline {
    /// A position in `launches`.
    pub launch: usize,
    pub rpc: Rpc,
    pub rpc_name: String,
    pub type_name: Option<String>,
    pub address: Option<String>,
    pub interval: Interval,
    pub larger_body_bytes: Option<u64>,
}

pub struct StepOutline {
    pub command: CommandPosition,
    pub address: String,
    /// In a provisioner, or in a provider that is not traced.
    pub outside_calls: Micros,
}

pub struct FindingOutline {
    pub kind: String,
    pub level: Level,
    pub summary: String,
    pub provider: Option<String>,
}

pub const OUTSIDE_CALLS: [Part; 2] = [Part::Provisioner, Part::NotTraced];

impl Outline {
    pub fn of(run: &Run) -> Self {
        let path = critical_path::of(run);
        let mut steps = Vec::new();
        for step in &path {
            let Some(visit) = step.visit else { continue };
            steps.push(StepOutline {
                command: step.command.map(|command| command.index.position()),
                address: visit.address.clone(),
                outside_calls: total(OUTSIDE_CALLS.map(|part| step.split.time_in(part))),
            });
        }
        let directories = run.commands.iter().map(|command| run.short_directory(&command.start.directory));
        Self {
            id: run.id.to_string(),
            command: run.start.command.clone(),
            ending: RunEnding::of(run),
            versions: run.versions(),
            duration: run.life.duration(),
            at_prompt: total(path.iter().map(|step| step.split.time_in(Part::Prompt))),
            idle: WallTime::of(run).idle,
            directories: directories.map(String::from).collect(),
            phases: phases(run),
            launches: launches(run),
            calls: calls(run),
            requests: run.api().map(|request| (request.name(), request.interval())).collect(),
            steps,
            findings: findings(run),
        }
    }

    pub fn has_several_directories(&self) -> bool {
        BTreeSet::from_iter(&self.directories).len() > 1
    }
}

impl RunEnding {
    pub fn of(run: &Run) -> Self {
        Self { is_running: run.life.live, is_complete: run.life.ended, exit: run.life.exit }
    }
}

impl std::fmt::Display for RunEnding {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.exit {
            _ if self.is_running => f.write_str("still running"),
            _ if !self.is_complete => f.write_str("killed before its end"),
            Some(exit) => write!(f, "ended with {exit}"),
            None => f.write_str("ended"),
        }
    }
}

fn phases(run: &Run) -> Vec<PhaseOutline> {
    let named = run.phases.iter().filter_map(|phase| Some((phase, phase.name()?)));
    let outlines = named.map(|(phase, name)| PhaseOutline {
        command: Some(phase.command.position()),
        name: name.to_owned(),
        duration: phase.until - phase.from,
    });
    outlines.collect()
}

fn launches(run: &Run) -> Vec<LaunchOutline> {
    let outlines = run.launches.iter().map(|launch| LaunchOutline {
        command: run.command_of(launch).map(|command| command.index.position()),
        provider: launch.provider().to_owned(),
        life: launch.life.interval(),
        start_up: launch.start_up(),
    });
    outlines.collect()
}

fn calls(run: &Run) -> Vec<CallOutline> {
    let outlines = run.provider_calls().map(|call| CallOutline {
        launch: call.launch.position(),
        rpc: call.rpc,
        rpc_name: call.rpc_name().to_owned(),
        type_name: call.subject.type_name.clone(),
        address: call.address.clone(),
        interval: call.interval(),
        larger_body_bytes: call.larger_body_bytes(),
    });
    outlines.collect()
}

fn findings(run: &Run) -> Vec<FindingOutline> {
    let outlines = findings::of(run).into_iter().map(|finding| FindingOutline {
        kind: finding.kind.to_owned(),
        level: finding.level,
        provider: finding.launches.first().map(|&launch| run.launches[launch].provider().to_owned()),
        summary: finding.summary,
    });
    outlines.collect()
}
