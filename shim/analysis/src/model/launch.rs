//! One start of a provider by the CLI.

use std::collections::HashMap;

use journal::Outcome;
use journal::event::{
    FilesHeld, LaunchStart, Party, ProviderExit, ProxySetting, Sample, StartFailure, TrustStore, Warning,
};
use journal::ids::{LaunchNumber, RuleIndex};
use os::cgroup::Limits;
use os::clock::{Micros, Timestamp};
use os::exit::Exit;
use protocol::dial_failure::DialFailure;

use super::index::{CallIndex, LaunchIndex, PhaseIndex};
use super::inspection::Inspected;
use super::stats::Interval;
use super::{Call, Lifetime};

#[derive(Debug, Default)]
pub struct Launch {
    pub index: LaunchIndex,
    pub number: LaunchNumber,
    pub start: LaunchStart,
    pub life: Lifetime,
    /// Absent if it served several, as it may in a test.
    pub phase: Option<PhaseIndex>,
    pub pid: Option<u32>,
    pub spawned_at: Option<Timestamp>,
    /// The provider's own.
    pub handshake_at: Option<Timestamp>,
    /// When the shim gave the handshake in its place.
    pub stood_in_at: Option<Timestamp>,
    /// What a start took when the schema cache was filled.
    pub saved: Option<Micros>,
    pub has_schema_from_outside: bool,
    pub protocol: Option<u32>,
    pub tls: bool,
    pub start_failure: Option<StartFailure>,
    /// Why it ran without one of the checks that the CLI would have made.
    pub unchecked: Option<String>,
    /// What it did about an entry that `init` had dropped.
    pub lock_file_note: Option<String>,
    /// Of its schema, under `--fast`.
    pub types_left_out: usize,
    /// Why `--fast` left no type out.
    pub schema_kept_whole: Option<String>,
    pub connection_failures: Vec<(Party, String)>,
    /// When Terraform asked it to shut down.
    pub shutdown_at: Option<Timestamp>,
    pub exit: Option<(Timestamp, ProviderExit)>,
    pub crash: Option<String>,
    /// When Terraform asked it to stop its work, which it does on an interrupt.
    pub interrupted_at: Option<Timestamp>,
    /// When the provider was done with the call behind each group of logged requests.
    pub served: HashMap<String, Served>,
    pub limits: Limits,
    pub samples: Vec<(Timestamp, Sample)>,
    pub inspections: Vec<Inspected>,
    pub warnings: Vec<(Timestamp, Warning)>,
    pub dial_failures: Vec<(Timestamp, DialFailure)>,
    /// Each time that it began to wait for one of some states.
    pub wanted_states: Vec<(Timestamp, Vec<String>)>,
    /// Those that it logged.
    pub lock_waits: Vec<LockWait>,
    /// These three are looked at only once a call has failed.
    pub proxy: Option<ProxySetting>,
    pub trust_store: Option<TrustStore>,
    pub files_held: Vec<FilesHeld>,
    pub checks_skipped: u64,
    pub oom_kills: Option<u64>,
    pub turns_stopped: bool,
    /// Why `--protect` could not keep all its results.
    pub unprotected: Option<String>,
    /// Hosts for which the provider refused the proxy's certificate, each with its reason.
    pub rejections: Vec<(String, String)>,
    /// The rules that were injected into its start.
    pub faults: Vec<RuleIndex>,
    /// In the order of their starts.
    pub calls: Vec<CallIndex>,
}

#[derive(Debug)]
pub struct LockWait {
    pub lock: u32,
    pub from: Timestamp,
    pub until: Option<Timestamp>,
}

/// What Terraform used a launch for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Schema,
    Validation,
    Work,
}

/// What a provider logged of the end of a call.
#[derive(Clone, Copy, Debug)]
pub struct Served {
    pub at: Timestamp,
    pub with_errors: Option<bool>,
}

impl Launch {
    /// Such as `L2`.
    pub fn id(&self) -> String {
        self.number.to_string()
    }

    /// The address without its registry, which differs between the two CLIs.
    pub fn provider(&self) -> &str {
        self.start.provider.split_once('/').map_or(&self.start.provider, |(_, rest)| rest)
    }

    /// Such as `hashicorp/local 2.9.0`.
    pub fn title(&self) -> String {
        format!("{} {}", self.provider(), self.start.version.as_deref().unwrap_or_default()).trim_end().to_owned()
    }

    pub fn inspections_within(&self, (from, until): Interval) -> &[Inspected] {
        let taken = &self.inspections[..self.inspections.partition_point(|inspected| inspected.at <= until)];
        &taken[taken.partition_point(|inspected| inspected.at < from)..]
    }

    pub fn provider_exit(&self) -> Option<ProviderExit> {
        self.exit.map(|(_, exit)| exit)
    }

    /// How the provider ended, if it did so by itself and that cut this call off.
    pub fn exit_during(&self, call: &Call) -> Option<Exit> {
        let exit = self.provider_exit()?;
        let died_by_itself = exit.killed_because.is_none() && self.shutdown_at.is_none();
        let was_cut_off = matches!(call.outcome, Outcome::Open | Outcome::Lost);
        (died_by_itself && was_cut_off).then_some(exit.exit)
    }

    /// When the provider exited, or else the launch's last moment.
    pub fn provider_until(&self) -> Timestamp {
        self.exit.map_or(self.life.until, |(at, _)| at)
    }

    /// The signal that ended the provider, unless the shim sent it.
    pub fn outside_signal(&self) -> Option<i32> {
        let exit = self.provider_exit()?;
        if exit.killed_because.is_some() { None } else { exit.exit.signal }
    }

    /// From Terraform's exec to the handshake, or for as long as it has been trying.
    pub fn start_up(&self) -> Interval {
        match (self.stood_in_at, self.spawned_at) {
            (None, _) => (self.life.from, self.handshake_at.unwrap_or(self.life.until)),
            (Some(ready), None) => (self.life.from, ready),
            // The provider was started only once a call needed it.
            (Some(_), Some(spawned)) => (spawned, self.handshake_at.unwrap_or(self.provider_until())),
        }
    }

    pub fn start_up_duration(&self) -> Micros {
        let (from, until) = self.start_up();
        until - from
    }

    pub fn time_to_handshake(&self) -> Option<Micros> {
        let has_started = self.handshake_at.is_some() || self.stood_in_at.is_some();
        has_started.then(|| self.start_up_duration())
    }

    /// Why the launch counts as failed, if it does. Once Terraform has asked it to stop, any exit is fine.
    pub fn failure(&self) -> Option<String> {
        if let Some(failure) = &self.start_failure {
            return Some(failure.message.clone());
        }
        if let Some(crash) = &self.crash {
            return crash.lines().next().map(String::from);
        }
        if self.shutdown_at.is_some() {
            return None;
        }
        match self.provider_exit() {
            Some(exit) if exit.killed_because.is_some() => Some("Terraform ended without stopping the provider".into()),
            Some(exit) => Some(format!("the provider ended with {} before Terraform asked it to", exit.exit)),
            None if !self.life.was_cut_short() => None,
            None if self.handshake_at.is_none() => Some("it was killed before its handshake".into()),
            None => Some("it was killed".into()),
        }
    }
}
