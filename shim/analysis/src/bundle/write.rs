//! Makes a redacted copy of a run in a scratch folder, and packs that with the reports that are made from it.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use facts::journal::{self, ReadError, Reader};
use facts::protocol::message::{self, Side};
use facts::protocol::{self};
use facts::recording_file::{self, Encoder, RecordingError};
use facts::units::count;
use facts::{archive, escaped_json};
use os::files;
use os::scratch::Scratch;

use super::limits::{Excess, Totals};
use super::redact::Redactor;
use super::{FORMAT, MANIFEST, Manifest};
use crate::model::{Call, Run, RunReader};
use crate::recording::{self, Recording};
use crate::{findings, report};

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error(transparent)]
    Journal(#[from] ReadError),
    #[error(transparent)]
    Recording(#[from] RecordingError),
    #[error("cannot make the bundle")]
    Io(#[from] io::Error),
    #[error("no recorded value has an attribute `{0}`; `tfshim show --call ID` lists them")]
    NothingToKeep(String),
    #[error("the bundle would unpack to {0}, which is the most that tfshim opens; record a smaller run, with -target")]
    TooLarge(#[from] Excess),
}

/// Gives the bundle, and what it holds in words.
pub fn write(run: &Run, folder: &Path, keep: &[String]) -> Result<(Vec<u8>, Vec<String>), WriteError> {
    let scratch = Scratch::new()?;
    let mut redactor = Redactor::new(keep);
    let copy = scratch.path().join(&run.id.0);
    files::create_folder(&copy)?;
    redactor.learn_places(run);
    let mut calls = None;
    if run.start.recorded {
        let recording = Recording::read(folder, run, |_| true)?;
        calls = Some(copy_recording(run, &recording, &mut redactor, &copy)?);
    }
    if let Some(unused) = redactor.unused_keep() {
        return Err(WriteError::NothingToKeep(unused.to_owned()));
    }
    copy_journals(folder, &mut redactor, &copy)?;

    let redacted = recording::finish(RunReader::new(&copy))?;
    let findings = findings::of(&redacted);
    let mut json = Vec::new();
    escaped_json::write(&mut json, &report::json::Report::of(&redacted, &findings))?;
    files::replace(&copy.join("report.json"), &json)?;
    files::replace(&copy.join("report.md"), report::markdown::report(&redacted, &findings).as_bytes())?;
    report::html::write(&redacted, &findings, &mut files::create(&copy.join("report.html"))?)?;
    let sizes =
        files::entries(&copy).into_iter().map(|path| Ok((files::name(&path).to_owned(), path.metadata()?.len())));
    let manifest = Manifest {
        format: FORMAT,
        run: run.id.to_string(),
        versions: run.versions(),
        kept: redactor.kept(),
        files: sizes.collect::<io::Result<_>>()?,
    };
    Ok((pack(&manifest, &copy)?, describe(&manifest, calls)))
}

/// Gives the number of calls whose values are in the copy.
fn copy_recording(run: &Run, recording: &Recording, redactor: &mut Redactor, copy: &Path) -> io::Result<usize> {
    // Every value must be known before any diagnostic is cleared of them.
    for call in &run.calls {
        let parts = [Side::Request, Side::Response].into_iter().flat_map(|side| recording.parts(run, call, side));
        for mut part in parts.filter(|part| part.kind != message::Kind::Prose) {
            redactor.part(call.type_name(), &mut part);
        }
    }
    redactor.prepare_for_prose(run);
    let mut calls = 0;
    for launch in &run.launches {
        let mut encoder = Encoder::new(files::create(&copy.join(recording_file::file_name(launch.number)))?)?;
        for call in run.calls_of(launch) {
            let Bodies { request, response } = redacted_bodies(run, recording, call, redactor);
            if !request.is_empty() {
                calls += 1;
            }
            encoder.add(call.id.number, Side::Request, &request)?;
            encoder.add(call.id.number, Side::Response, &response)?;
        }
        encoder.flush()?;
    }
    Ok(calls)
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
        return Bodies { request: protocol::framing::frame(&[]), response };
    }
    let shapes = recording.shapes(run, call);
    let mut redact = |side, body: &[u8]| {
        let redacted =
            message::rewrite(call.rpc, side, body, &shapes, true, |part| redactor.part(call.type_name(), part));
        redacted.unwrap_or_default()
    };
    Bodies { request: redact(Side::Request, recording.request(call)), response: redact(Side::Response, response) }
}

fn copy_journals(folder: &Path, redactor: &mut Redactor, copy: &Path) -> Result<(), WriteError> {
    let mut journals = BTreeMap::<_, Vec<_>>::new();
    Reader::new(folder).read_on(|source, mut entry| {
        redactor.event(&mut entry.event);
        journals.entry(source).or_default().push(entry);
    })?;
    for (source, entries) in journals {
        journal::write_whole(copy, source, &entries)?;
    }
    Ok(())
}

fn pack(manifest: &Manifest, copy: &Path) -> Result<Vec<u8>, WriteError> {
    let mut compressed = zstd::Encoder::new(Vec::new(), 9)?;
    compressed.include_checksum(true)?;
    let mut tar = tar::Builder::new(compressed);
    let mut totals = Totals::default();
    archive::append(&mut tar, MANIFEST, &serde_json::to_vec_pretty(manifest).map_err(io::Error::from)?)?;
    for path in files::entries(copy) {
        totals.add_size(files::name(&path), path.metadata()?.len())?;
        totals.add_content(&path)?;
        archive::append(&mut tar, files::name(&path), &std::fs::read(&path)?)?;
    }
    let mut compressed = tar.into_inner()?;
    compressed.flush()?;
    Ok(compressed.finish()?)
}

fn describe(manifest: &Manifest, calls: Option<usize>) -> Vec<String> {
    const KEPT: &str =
        "Kept: timings, sizes, versions, resource addresses without their keys, API hosts, findings and the timeline.";
    const REPLACED: &str = "Replaced: every string, map key, private blob and raw state, and those values in \
        diagnostics and crash text.";
    const NO_RECORDING: &str = "The run has no recording, so its values are not known, and diagnostics and crash text \
        are kept as they are.";
    let mut lines = vec![KEPT.to_owned()];
    if let Some(calls) = calls {
        let calls = count(calls, "call");
        lines
            .push(format!("Kept of {calls}: schemas, structure, booleans, and numbers that are not marked sensitive."));
        lines.push(REPLACED.to_owned());
    } else {
        lines.push(NO_RECORDING.to_owned());
    }
    if !manifest.kept.is_empty() {
        lines.push(format!("Kept in clear, as asked: {}.", manifest.kept.join(", ")));
    }
    let subject = if manifest.kept.is_empty() { "It" } else { "Besides those, it" };
    lines.push(format!(
        "{subject} holds no configuration, state or credentials, unless a diagnostic quotes them. Read those with \
         `tfshim report FILE` before you share it."
    ));
    lines
}
