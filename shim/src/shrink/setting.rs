//! Where the provider runs during a search, and through what it reaches its API.

use std::path::{Path, PathBuf};

use facts::fault_rule::{self, Connection, Rule};
use facts::protocol::Rpc;
use os::files;
use os::scratch::Scratch;
use proxy::provider::{Network, StandaloneSettings};

use super::{Job, ShrinkError};
use crate::replay::connection::recorded_proxy;
use crate::snapshot::{self, StartingPoint};

pub struct Setting {
    /// For a try.
    pub with_faults: StandaloneSettings,
    /// For destroying what one has created.
    pub without_faults: StandaloneSettings,
    /// Within `scratch`: a copy of the recorded working directory, so that a relative path touches no real file.
    pub directory: PathBuf,
    pub scratch: Scratch,
    /// Absent for a bundle.
    pub start: Option<StartingPoint>,
}

impl Setting {
    pub fn prepare(job: &Job) -> Result<Self, ShrinkError> {
        let faults = faults_of_call(job);
        if job.call.rpc == Rpc::ApplyResourceChange && faults.iter().any(fault_rule::can_cut_off_a_change) {
            return Err(ShrinkError::refused(job.call, "its fault can lose the object that a try creates"));
        }
        let launch = job.run.launch_of(job.call);
        let scratch = Scratch::new()?;
        let start = snapshot::of_launch(job.folder, launch, scratch.path())?;
        let directory = snapshot::within(scratch.path(), start.as_ref().map_or(Path::new("/"), |it| &it.directory));
        files::ensure_folder(&directory)?;

        let needs_proxy = !job.run.start.connect_to.is_empty() || faults.iter().any(|rule| rule.on == Connection::Api);
        let network = if needs_proxy { recorded_proxy(job.run) } else { Network::Direct };
        let without_faults = StandaloneSettings {
            directory: Some(directory.clone()),
            has_own_group: true,
            ..StandaloneSettings::new(&launch.start.provider, network)
        };
        Ok(Self {
            with_faults: StandaloneSettings { faults, ..without_faults.clone() },
            without_faults,
            directory,
            scratch,
            start,
        })
    }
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
