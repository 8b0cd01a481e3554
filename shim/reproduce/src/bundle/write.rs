//! Makes a redacted copy of a run in a scratch folder, and packs that with the reports that are made from it.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use analysis::model::{Run, RunReader};
use analysis::{findings, recording, report};
use journal::recording_file::RecordingError;
use journal::{ReadError, Reader};
use os::files;
use os::scratch::Scratch;
use text::escaped_json;
use text::units::count;

use super::limits::{Excess, Totals};
use super::recorded::{Copied, Recorded};
use super::redact::Redactor;
use super::{FORMAT, MANIFEST, Manifest};
use crate::archive;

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

pub struct WriteOptions<'a> {
    /// Patterns of what is to be left in clear.
    pub keep: &'a [String],
    /// The paths in a stranger's bundle are not to be followed.
    pub may_read_programs: bool,
}

/// Gives the bundle, and what it holds in words.
pub fn write(run: &Run, folder: &Path, options: &WriteOptions) -> Result<(Vec<u8>, Vec<String>), WriteError> {
    let scratch = Scratch::new()?;
    let copy = scratch.path().join(&run.id.0);
    files::create_folder(&copy)?;
    let recorded = run.start.recorded.then(|| Recorded::read(folder, run)).transpose()?;
    let mut words = recorded.as_ref().and_then(Recorded::public_words);
    let mut warnings = Vec::new();
    if let (Some(recorded), Some(words)) = (&recorded, &mut words) {
        for program in recorded.programs() {
            if !options.may_read_programs || words.search(program).is_err() {
                warnings.push(format!(
                    "The names of the API's fields are replaced too, since {} is not at hand to tell them from values.",
                    files::name(program)
                ));
            }
        }
    }
    let mut redactor = Redactor::new(options.keep, words);
    redactor.learn_places(run);
    let copied = recorded.map(|recorded| recorded.copy(&mut redactor, &copy)).transpose()?;
    if let Some(unused) = redactor.kept.unused_pattern() {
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
        kept: redactor.kept.paths(),
        files: sizes.collect::<io::Result<_>>()?,
    };
    Ok((pack(&manifest, &copy)?, [describe(&manifest, copied), warnings].concat()))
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

fn describe(manifest: &Manifest, copied: Option<Copied>) -> Vec<String> {
    const KEPT: &str =
        "Kept: timings, sizes, versions, resource addresses without their keys, API hosts, findings and the timeline.";
    const REPLACED: &str = "Replaced: every string, map key, private blob and raw state, and those values in \
        diagnostics and crash text.";
    const NO_RECORDING: &str = "The run has no recording, so its values are not known, and diagnostics and crash text \
        are kept as they are.";
    let mut lines = vec![KEPT.to_owned()];
    if let Some(Copied { calls, exchanges }) = copied {
        let calls = count(calls, "call");
        lines
            .push(format!("Kept of {calls}: schemas, structure, booleans, and numbers that are not marked sensitive."));
        lines.push(REPLACED.to_owned());
        if exchanges > 0 {
            lines.push(format!(
                "Kept of {}: sizes, statuses, endings, structure, and the names and codes that are in the provider's \
                 own program. Every other header, path, query and value is replaced.",
                count(exchanges, "API exchange")
            ));
        }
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
