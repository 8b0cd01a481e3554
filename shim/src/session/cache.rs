//! What a launch may take from the cache, under `--schema-cache` or `--fast`.

use std::path::{Path, PathBuf};
use std::process::Command;

use facts::journal::Home;
use facts::token::TokenKey;
use os::files;
use proxy::backend::{CacheSettings, CacheStore, UnusedTypes};

use super::Session;
use super::assignment::CHECKSUM_CACHE;
use super::parent::Parent;
use crate::terraform::workdir::Binary;
use crate::terraform::{checksum, unused_types};

/// In the home, and outside its caches, so that a copy of those cannot be used to test a guess at a credential.
const KEY_FILE: &str = "cache-key";

/// `command` is how the provider would be started, and `terraform` the process that started us.
pub fn settings(session: &Session, binary: &Binary, command: &Command, terraform: u32) -> Option<CacheSettings> {
    let asked = &session.settings;
    if !asked.schema_cache && !asked.fast {
        return None;
    }
    Some(CacheSettings {
        store: store(session, binary, command)?,
        validation_key: if asked.fast { lasting_key(&session.home) } else { None },
        // A recording has one schema for all of a run's commands.
        unused_types: (asked.fast && !asked.record).then(|| unused_by(terraform)),
    })
}

/// It looks only when the CLI asks for the schema. By then the CLI holds the state's lock.
fn unused_by(terraform: u32) -> UnusedTypes {
    Box::new(move |types| {
        let found = unused_types::among(types, &Parent::invocation(terraform), Path::new("."));
        found.map_err(|doubt| doubt.to_string())
    })
}

fn lasting_key(home: &Home) -> Option<TokenKey> {
    let path = home.path().join(KEY_FILE);
    if let Ok(key) = serde_json::from_slice(&std::fs::read(&path).unwrap_or_default()) {
        return Some(key);
    }
    let key = TokenKey::generate().ok()?;
    files::replace(&path, &serde_json::to_vec(&key).ok()?).ok()?;
    Some(key)
}

/// Absent if the provider's files cannot be read, since a change in them could then go unnoticed.
fn store(session: &Session, binary: &Binary, command: &Command) -> Option<CacheStore> {
    let known = session.home.cache(CHECKSUM_CACHE);
    let mut checksum = match binary.path.parent() {
        Some(package) if binary.version.is_some() => checksum::of_package(package, &known).ok()?,
        _ => checksum::of_file(&binary.path, &known).ok()?,
    };
    for wrapped in programs_named_by_script(&binary.path) {
        checksum += &checksum::of_file(&wrapped, &known).ok()?;
    }
    Some(CacheStore::new(session.home.cache("schemas"), &checksum, command))
}

/// A wrapper stays the same while the provider behind it is rebuilt.
fn programs_named_by_script(path: &Path) -> Vec<PathBuf> {
    const LARGEST_SCRIPT: u64 = 64 * 1024;
    if !path.metadata().is_ok_and(|file| file.len() <= LARGEST_SCRIPT) {
        return Vec::new();
    }
    let script = files::read_text(path).unwrap_or_default();
    let words = script.split(|c: char| c.is_whitespace() || "\"'=;".contains(c));
    words.filter(|word| word.contains('/')).map(PathBuf::from).filter(|path| files::is_executable(path)).collect()
}
