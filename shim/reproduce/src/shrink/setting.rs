//! Where the provider runs during a search, and through what it reaches its API.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use analysis::model::ApiRequest;
use analysis::recording;
use journal::fault_rule::{self, Channel, Rule};
use os::confinement::Confinement;
use os::files;
use os::scratch::Scratch;
use protocol::Rpc;
use proxy::api::offline::RecordedApi;
use proxy::provider::{Network, StandaloneSettings};

use super::mode::Mode;
use super::request_gate::{RequestGate, Route};
use super::{Job, ShrinkError};
use crate::replay::running_provider::recorded_proxy;
use crate::snapshot::{self, StartingPoint};

pub struct Workplace {
    /// Within `scratch`: a copy of the recorded working directory, so that a relative path touches no real file.
    pub directory: PathBuf,
    pub scratch: Scratch,
    /// Absent for a bundle.
    pub start: Option<StartingPoint>,
}

impl Workplace {
    pub fn prepare(job: &Job) -> Result<Self, ShrinkError> {
        let scratch = Scratch::new()?;
        let start = snapshot::of_launch(job.folder, job.run.launch_of(job.call), scratch.path())?;
        let directory = snapshot::within(scratch.path(), start.as_ref().map_or(Path::new("/"), |it| &it.directory));
        files::ensure_folder(&directory)?;
        Ok(Self { directory, scratch, start })
    }
}

pub struct Setting {
    pub mode: Mode,
    /// For a try.
    pub restrained: StandaloneSettings,
    /// With no faults and no gate, for destroying what a try has created.
    pub plain: StandaloneSettings,
    /// The one in `restrained`.
    pub gate: Arc<RequestGate>,
}

impl Setting {
    pub fn new(job: &Job, mode: Mode, workplace: &Workplace) -> Result<Self, ShrinkError> {
        let faults = faults_of_call(job);
        let creates = job.call.rpc == Rpc::ApplyResourceChange && mode == Mode::Throwaway;
        if creates && faults.iter().any(fault_rule::can_cut_off_a_change) {
            return Err(ShrinkError::refused(job.call, "its fault can lose the object that a try creates"));
        }
        let launch = job.run.launch_of(job.call);
        let had_proxy = job.run.start.intercepts_api || faults.iter().any(|rule| rule.on == Channel::Api);
        let (network, confinement) = match mode {
            Mode::Offline(confinement) => {
                let exchanges = recording::api::exchanges(job.folder, job.run, launch)?;
                (Network::Recorded(Arc::new(RecordedApi::new(exchanges, job.is_bundle, false))), Some(confinement))
            }
            Mode::Gated => (recorded_proxy(job.run), Some(Confinement::ReadOnly)),
            Mode::CannotAct | Mode::Throwaway if !had_proxy => (Network::Direct, None),
            Mode::FillerOnly | Mode::CannotAct | Mode::Throwaway => (recorded_proxy(job.run), None),
        };
        let is_bound = job.run.start.intercepts_api && !matches!(mode, Mode::Offline(_) | Mode::Throwaway);
        let gate = Arc::new(RequestGate::new(is_bound.then(|| recorded_routes(job)).transpose()?));
        let plain = StandaloneSettings {
            directory: Some(workplace.directory.clone()),
            has_own_group: true,
            confinement,
            workplace: Some(workplace.scratch.path().to_owned()),
            ..StandaloneSettings::new(&launch.start.provider, network)
        };
        let restrained = StandaloneSettings { faults, gate: Some(gate.clone()), ..plain.clone() };
        Ok(Self { mode, restrained, plain, gate })
    }
}

/// Those of the call, and of its provider's configuration.
fn recorded_routes(job: &Job) -> Result<HashSet<Route>, ShrinkError> {
    let launch = job.run.launch_of(job.call);
    let configuration = job.run.calls_of(launch).find(|call| call.rpc == Rpc::ConfigureProvider);
    let is_wanted = |it: &&ApiRequest| configuration.into_iter().chain([job.call]).any(|call| it.may_belong_to(call));
    let wanted: Vec<_> = job.run.api().filter(is_wanted).collect();
    let mut routes = HashSet::new();
    // The journal has only a masked path.
    for exchange in recording::api::exchanges(job.folder, job.run, launch)? {
        let port = wanted.iter().find(|request| request.id == exchange.id).and_then(|request| request.start.port);
        routes.extend(port.map(|port| Route::of(&exchange.host, port, &exchange.request)));
    }
    Ok(routes)
}

/// The rules that failed the call or its requests. Each try is a first call, so they no longer count or draw lots.
fn faults_of_call(job: &Job) -> Vec<Rule> {
    let Job { run, call, .. } = *job;
    let mut fired = call.faults.clone();
    for request in run.api().filter(|request| request.may_belong_to(call)) {
        fired.extend(&request.faults);
    }
    let mut texts = run.rules(&fired);
    texts.sort_unstable();
    texts.dedup();
    let rules = texts.into_iter().filter_map(|text| Rule::parse(text).ok()).filter(|rule| !rule.action.only_slows());
    rules.map(|rule| Rule { nth: None, times: None, chance: None, ..rule }).collect()
}
