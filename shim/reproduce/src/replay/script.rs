//! Turns a stored run into the script from which the proxy's player answers one launch.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use analysis::model::{Call, Launch, Run, RunReader};
use analysis::recording::Recording;
use journal::ReadError;
use journal::ids::{CallId, CallNumber, CommandNumber, LaunchNumber, RunId};
use journal::recording_file::RecordingError;
use os::stored_path;
use os::threads::lock;
use protocol::address::Address;
use protocol::message::Shapes;
use proxy::backend::script::{Death, Lookups, RecordedCall, Script};
use serde::{Deserialize, Serialize};

/// The recording that answers in place of the providers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReplaySettings {
    pub run: RunId,
    #[serde(with = "stored_path")]
    pub folder: PathBuf,
    /// The recorded command that is being replayed.
    pub command: CommandNumber,
    pub timing: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Journal(#[from] ReadError),
    #[error(transparent)]
    Recording(#[from] RecordingError),
    #[error("{0}")]
    NeverStarted(String),
}

/// `own_folder` and `own_launch` are those of the replay, and not of the recording.
pub fn load(
    settings: &ReplaySettings,
    provider: &Address,
    own_folder: &Path,
    own_launch: Option<LaunchNumber>,
) -> Result<Script, LoadError> {
    let provider = provider.to_string();
    let mut own_run = RunReader::new(own_folder);
    let own_launches = own_run.catch_up()?.launches.iter().filter(|launch| launch.start.provider == provider);
    let earlier = own_launches.filter(|launch| Some(launch.number) < own_launch).count();

    let run = analysis::model::load(&settings.folder)?;
    let launches: Vec<_> = run.launches.iter().filter(|launch| launch.start.provider == provider).collect();
    let same_launch =
        launches.iter().copied().filter(|launch| launch.start.command == Some(settings.command)).nth(earlier);
    let start_failed = same_launch.is_some_and(|launch| launch.start_failure.is_some());
    let protocol = match launches.iter().find_map(|launch| launch.protocol) {
        Some(protocol) if !start_failed => protocol,
        _ => {
            let reason = same_launch.and_then(Launch::failure);
            return Err(LoadError::NeverStarted(reason.unwrap_or_else(|| "it never started in the recording".into())));
        }
    };

    let is_providers = |call: &Call| run.launch_of(call).start.provider == provider;
    let recording = Recording::read(&settings.folder, &run, is_providers)?;
    let mut calls = Vec::new();
    for call in run.provider_calls().filter(|call| is_providers(call)) {
        calls.push(RecordedCall {
            is_of_replayed_command: run.launch_of(call).start.command == Some(settings.command),
            is_of_same_launch: same_launch.is_some_and(|launch| launch.index == call.launch),
            ..recorded_call(&run, &recording, call)
        });
    }
    let start_time = same_launch.and_then(Launch::time_to_handshake);
    let lookups = RunLookups { run, recording, own_run: Mutex::new(own_run), own_launch };
    Ok(Script { protocol, calls, keeps_timing: settings.timing, start_time, lookups: Box::new(lookups) })
}

/// Whether some resources were sent the same request and got different answers.
pub fn needs_addresses(run: &Run, recording: &Recording) -> bool {
    let calls: Vec<_> = run.provider_calls().map(|call| recorded_call(run, recording, call)).collect();
    proxy::backend::script::needs_addresses(&calls)
}

fn recorded_call(run: &Run, recording: &Recording, call: &Call) -> RecordedCall {
    let launch = run.launch_of(call);
    RecordedCall {
        id: call.id,
        title: call.title(),
        path: call.method.clone(),
        address: call.address.clone(),
        from: call.from,
        duration: call.duration(),
        outcome: call.outcome,
        end: call.end.as_deref().cloned(),
        request: recording.request(call).clone(),
        response: recording.response(run, call).clone(),
        is_whole: recording.is_whole(run, call),
        is_of_replayed_command: false,
        is_of_same_launch: false,
        death: launch.exit_during(call).map(|exit| Death { exit, crash: launch.crash.clone() }),
    }
}

struct RunLookups {
    run: Run,
    recording: Recording,
    /// It learns addresses from Terraform's output.
    own_run: Mutex<RunReader>,
    own_launch: Option<LaunchNumber>,
}

impl Lookups for RunLookups {
    fn shapes_of(&self, recorded: CallId) -> Shapes {
        let call = self.run.calls.iter().find(|call| call.id == recorded);
        call.map(|call| self.recording.shapes(&self.run, call)).unwrap_or_default()
    }

    fn address_of(&self, number: CallNumber) -> Option<String> {
        let id = CallId { launch: self.own_launch?, number };
        let mut own_run = lock(&self.own_run);
        own_run.catch_up().ok()?;
        own_run.connected().calls.iter().rfind(|call| call.id == id)?.address.clone()
    }
}
