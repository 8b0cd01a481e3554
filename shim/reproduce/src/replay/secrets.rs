//! What must be masked in all that is printed from a recording, or from a provider that was sent its requests.

use std::collections::HashMap;
use std::path::Path;

use analysis::model::{Call, Command, Run};
use analysis::recording::Recording;
use journal::ids::CommandNumber;
use journal::masking::{self, Declared, Secrecy, Value, Values};
use journal::recording_file::RecordingError;
use protocol::Rpc;

use crate::snapshot;

#[derive(Default)]
pub struct RecordedSecrets {
    /// Those of every call, and each value that the journal has masked in its call's text.
    secrets: Values,
    declared: HashMap<Option<CommandNumber>, Declared>,
    recording: Option<Recording>,
}

/// For the texts of one call.
pub struct CallMask<'a> {
    own: Values,
    run: &'a RecordedSecrets,
    declared: Option<&'a Declared>,
}

impl RecordedSecrets {
    /// A bundle has none: its values are stand-ins, and what its author chose to keep.
    pub fn of(run: &Run, folder: &Path, is_bundle: bool) -> Result<Self, RecordingError> {
        if is_bundle {
            return Ok(Self::default());
        }
        let recording = Recording::read(folder, run, |_| true)?;
        let mut secrets = Vec::new();
        for call in run.provider_calls().filter(|call| !call.rpc.describes_provider()) {
            let text = text_of(run, call);
            let is_secret =
                |value: &&Value| value.secrecy == Secrecy::Secret || text.contains(&format!("<{}>", value.name));
            let values = values_of(run, &recording, call);
            secrets.extend(
                values.iter().filter(is_secret).map(|value| Value { secrecy: Secrecy::Secret, ..value.clone() }),
            );
        }
        secrets.sort();
        secrets.dedup();
        let mut found = Self { recording: Some(recording), ..Self::default() };
        found.secrets.extend(secrets);
        for launch in &run.launches {
            found.declared.entry(launch.start.command).or_insert_with(|| {
                let is_what_ran = !run.command_of(launch).is_some_and(Command::applies_saved_plan);
                // With none, nothing is public.
                let sensitive = snapshot::sensitive_for(folder, launch).ok().flatten();
                sensitive.map(|sensitive| sensitive.for_masking(is_what_ran)).unwrap_or_default()
            });
        }
        Ok(found)
    }

    pub fn for_call(&self, run: &Run, call: &Call) -> CallMask<'_> {
        let launch = run.launch_of(call);
        let configuration = run.calls_of(launch).find(|other| other.rpc == Rpc::ConfigureProvider);
        let mut own = Values::default();
        if let Some(recording) = &self.recording {
            for call in configuration.into_iter().chain([call]) {
                own.extend(values_of(run, recording, call).iter().cloned());
            }
        }
        CallMask { own, run: self, declared: self.declared.get(&launch.start.command) }
    }
}

impl CallMask<'_> {
    /// As a journal would.
    pub fn text(&self, text: &str) -> String {
        self.mask(text, |_| true)
    }

    /// For a value that the user has asked to see.
    pub fn secrets_in(&self, text: &str) -> String {
        self.mask(text, |value| value.secrecy == Secrecy::Secret)
    }

    fn mask(&self, text: &str, is_wanted: impl Fn(&&Value) -> bool) -> String {
        let none = Declared::default();
        let declared = self.declared.unwrap_or(&none);
        let values =
            declared.values.iter().chain(&*self.own).chain(&*self.run.secrets).chain(masking::in_environment());
        masking::mask(text, values.filter(is_wanted), &declared.public)
    }
}

fn values_of(run: &Run, recording: &Recording, call: &Call) -> Values {
    Values::of_call(call.rpc, [recording.request(call), recording.response(run, call)], &recording.shapes(run, call))
}

fn text_of(run: &Run, call: &Call) -> String {
    let launch = run.launch_of(call);
    let diagnostics = call.diagnostics().iter().flat_map(|it| [&it.summary, &it.detail]);
    let status = call.end.as_ref().and_then(|end| end.grpc_message.as_ref());
    let crash = launch.crash.as_ref().filter(|_| launch.exit_during(call).is_some());
    diagnostics.chain(status).chain(crash).map(String::as_str).collect()
}
