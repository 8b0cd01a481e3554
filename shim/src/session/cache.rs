//! What a launch may take from the cache, under `--schema-cache` or `--fast`.

use std::path::Path;
use std::process::Command;

use os::files;
use proxy::backend::{CacheSettings, CacheStore, Trimming};
use terraform::invocation::Invocation;
use terraform::workdir::Binary;
use terraform::{checksum, unused_types};
use text::token::{TokenKey, fingerprint};

use super::Session;
use super::assignment::CHECKSUM_CACHE;
use super::parent::Parent;

/// In the command's temporary folder: how its configuration and state stood before it began.
const FILES_AT_START: &str = "files-at-start";

/// `command` is how the provider would be started, and `terraform` the process that started us. The launches of its
/// command share `folder`.
pub fn settings(
    session: &Session,
    binary: &Binary,
    command: &Command,
    terraform: u32,
    folder: &Path,
) -> Option<CacheSettings> {
    let asked = &session.settings;
    if !asked.schema_cache && !asked.fast {
        return None;
    }
    let key = session.home.lasting_key()?;
    Some(CacheSettings {
        store: store(session, binary, command, &key)?,
        validation_key: asked.fast.then_some(key),
        trimming: trims(session).then(|| trimming(binary, terraform, folder)),
    })
}

/// A recording has one schema for all of a run's commands.
fn trims(session: &Session) -> bool {
    session.settings.fast && !session.settings.record
}

/// The CLI reads its files before we do, so an edit between the two readings must be noticed.
pub fn note_files_at_start(session: &Session, invocation: &Invocation, directory: &Path, folder: &Path) {
    if trims(session) {
        let _ = files::replace(&folder.join(FILES_AT_START), unused_types::stamp(invocation, directory).as_bytes());
    }
}

fn trimming(binary: &Binary, terraform: u32, folder: &Path) -> Trimming {
    let files_at_start = folder.join(FILES_AT_START);
    // It looks only when the CLI asks for the schema. By then the CLI holds the state's lock.
    let find_unused = move |types| {
        let stamp = files::read_text(&files_at_start).ok();
        let found = unused_types::among(types, &Parent::invocation(terraform), Path::new("."), stamp);
        found.map_err(|doubt| doubt.to_string())
    };
    let decision_file = folder.join(format!("types-{}", fingerprint(format!("{terraform} {binary:?}"), 6)));
    Trimming { decision_file, find_unused: Box::new(find_unused) }
}

/// Absent if the provider's files cannot be read, since a change in them could then go unnoticed.
fn store(session: &Session, binary: &Binary, command: &Command, key: &TokenKey) -> Option<CacheStore> {
    let known = session.home.cache(CHECKSUM_CACHE);
    let mut checksum = match binary.path.parent() {
        Some(package) if binary.version.is_some() => checksum::of_package(package, &known).ok()?,
        _ => checksum::of_file(&binary.path, &known).ok()?,
    };
    // A wrapper stays the same while the provider behind it is rebuilt.
    for wrapped in files::programs_named_by_script(&binary.path) {
        checksum += &checksum::of_file(&wrapped, &known).ok()?;
    }
    Some(CacheStore::new(session.home.cache("schemas"), &checksum, command, key))
}
