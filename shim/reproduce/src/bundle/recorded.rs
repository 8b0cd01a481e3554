//! Copies a run's recording into a bundle, redacted.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use analysis::model::{Call, Launch, Run};
use analysis::recording::{self, Recording};
use journal::api_exchange::{ApiExchange, stored};
use journal::recording_file::{self, Encoder, RecordingError};
use os::files;
use protocol::framing;
use protocol::message::{self, Side};

use super::public_words::PublicWords;
use super::redact::Redactor;

pub struct Recorded<'a> {
    run: &'a Run,
    recording: Recording,
    /// Of each launch that has any.
    exchanges: Vec<(&'a Launch, Vec<ApiExchange>)>,
}

/// How many are in the copy.
pub struct Copied {
    pub calls: usize,
    pub exchanges: usize,
}

impl<'a> Recorded<'a> {
    pub fn read(folder: &Path, run: &'a Run) -> Result<Self, RecordingError> {
        let mut exchanges = Vec::new();
        for launch in &run.launches {
            exchanges.push((launch, recording::api::exchanges(folder, run, launch)?));
        }
        exchanges.retain(|(_, all)| !all.is_empty());
        Ok(Self { run, recording: Recording::read(folder, run, |_| true)?, exchanges })
    }

    /// The providers that had API exchanges.
    pub fn programs(&self) -> BTreeSet<&'a Path> {
        self.exchanges.iter().filter_map(|(launch, _)| launch.start.binary.as_deref()).map(Path::new).collect()
    }

    /// It has been asked for each word that the copy could keep. Absent for a run with no API exchanges.
    pub fn public_words(&self) -> Option<PublicWords> {
        if self.exchanges.is_empty() {
            return None;
        }
        let mut redactor = Redactor::new(&[], Some(PublicWords::of(self.run)));
        self.show_values_to(&mut redactor);
        redactor.words
    }

    fn show_values_to(&self, redactor: &mut Redactor) {
        for call in &self.run.calls {
            for side in [Side::Request, Side::Response] {
                let parts = self.recording.parts(self.run, call, side);
                for mut part in parts.into_iter().filter(|part| part.kind != message::FieldKind::Prose) {
                    redactor.part(call.type_name(), &mut part);
                }
            }
        }
        for exchange in self.exchanges.iter().flat_map(|(_, all)| all) {
            for message in [&exchange.request].into_iter().chain(&exchange.response) {
                redactor.api_message(message);
            }
        }
    }

    pub fn copy(&self, redactor: &mut Redactor, folder: &Path) -> io::Result<Copied> {
        // Every value must be known before any diagnostic is cleared of them.
        self.show_values_to(redactor);
        redactor.prepare_for_prose(self.run);
        let mut copied = Copied { calls: 0, exchanges: 0 };
        for launch in &self.run.launches {
            copied.calls += self.copy_calls(launch, redactor, folder)?;
        }
        for (launch, exchanges) in &self.exchanges {
            copy_exchanges(exchanges, redactor, &folder.join(recording_file::api_file_name(launch.number)))?;
            copied.exchanges += exchanges.len();
        }
        Ok(copied)
    }

    /// Gives the number of calls whose values are in the copy.
    fn copy_calls(&self, launch: &Launch, redactor: &mut Redactor, folder: &Path) -> io::Result<usize> {
        let mut encoder = Encoder::new(files::create(&folder.join(recording_file::file_name(launch.number)))?)?;
        let mut calls = 0;
        for call in self.run.calls_of(launch) {
            let Bodies { request, response } = redacted_bodies(self.run, &self.recording, call, redactor);
            if !request.is_empty() {
                calls += 1;
            }
            encoder.add(call.id.number.0, Side::Request, &request)?;
            encoder.add(call.id.number.0, Side::Response, &response)?;
        }
        encoder.flush()?;
        Ok(calls)
    }
}

fn copy_exchanges(exchanges: &[ApiExchange], redactor: &mut Redactor, file: &Path) -> io::Result<()> {
    let mut encoder = Encoder::new(files::create(file)?)?;
    for exchange in exchanges {
        let request = redactor.api_message(&exchange.request);
        let response = exchange.response.as_ref().map(|response| redactor.api_message(response));
        encoder.add(exchange.id.number.0, Side::Request, &stored::whole(Some(&request)))?;
        encoder.add(exchange.id.number.0, Side::Response, &stored::whole(response.as_ref()))?;
    }
    encoder.flush()
}

struct Bodies {
    request: Vec<u8>,
    response: Vec<u8>,
}

/// A side that cannot be read is left empty, since it cannot be shown to be safe.
fn redacted_bodies(run: &Run, recording: &Recording, call: &Call, redactor: &mut Redactor) -> Bodies {
    let response = recording.response(run, call);
    if call.rpc.describes_provider() {
        let is_kept = recording.holds_description(call) && call.diagnostics().is_empty();
        let response = if is_kept { response.to_vec() } else { Vec::new() };
        return Bodies { request: framing::frame(&[]), response };
    }
    let shapes = recording.shapes(run, call);
    let mut redact = |side, body: &[u8]| {
        let redacted =
            message::rewrite(call.rpc, side, body, &shapes, true, |part| redactor.part(call.type_name(), part));
        redacted.unwrap_or_default()
    };
    Bodies { request: redact(Side::Request, recording.request(call)), response: redact(Side::Response, response) }
}
