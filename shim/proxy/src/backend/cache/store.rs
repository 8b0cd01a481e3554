//! The files of the cache. An entry carries its own digest and a body is named by its own, so damage is only a miss.
#![expect(clippy::disallowed_methods, reason = "a worker owns it")]

use std::fs::File;
use std::io::{self, Write as _};
use std::path::PathBuf;
use std::process::Command;
use std::time::SystemTime;

use os::files;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;
use text::token::{Fingerprinter, TokenKey, fingerprint};

use super::environment::Environment;

const MOST_BYTES: u64 = 256 * 1024 * 1024;
const DIGEST_BYTES: usize = 16;
/// Raised when the files change, so that no release reads another's.
const LAYOUT: u32 = 3;

#[derive(Clone)]
pub struct CacheStore {
    folder: PathBuf,
    key: String,
    /// The variables whose values are no part of the key.
    pub(super) rotating: String,
}

pub(super) struct BodyDraft {
    file: NamedTempFile,
    digest: Fingerprinter,
}

impl BodyDraft {
    pub fn add(&mut self, data: &[u8]) -> io::Result<()> {
        self.digest.write_all(data)?;
        self.file.write_all(data)
    }
}

impl CacheStore {
    /// For the provider that `command` would start, whose program has this checksum.
    pub fn new(folder: PathBuf, checksum: &str, command: &Command, key: &TokenKey) -> Self {
        let Environment { settings, rotating } = Environment::of(command, key);
        let identity = format!("{LAYOUT} {checksum} {settings}");
        Self { folder, key: fingerprint(identity, DIGEST_BYTES), rotating }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{}-{}", self.key, fingerprint(name, DIGEST_BYTES)))
    }

    pub(super) fn get<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        let file = open_as_just_used(self.path(name))?;
        let content = io::read_to_string(file).ok()?;
        let (digest, json) = content.split_once(' ')?;
        if digest != fingerprint(json, DIGEST_BYTES) {
            return None;
        }
        serde_json::from_str(json).ok()
    }

    /// A cache that cannot be written is only slower.
    pub(super) fn put(&self, name: &str, entry: &impl Serialize) {
        let Ok(json) = serde_json::to_string(entry) else { return };
        let content = format!("{} {json}", fingerprint(&json, DIGEST_BYTES));
        let _ = files::ensure_folder(&self.folder).and_then(|()| files::replace(&self.path(name), content.as_bytes()));
        files::trim_cache(&self.folder, MOST_BYTES);
    }

    pub(super) fn open_body(&self, digest: &str) -> Option<File> {
        let mut file = open_as_just_used(self.folder.join(digest))?;
        let mut found = Fingerprinter::default();
        io::copy(&mut file, &mut found).ok()?;
        (found.finish(DIGEST_BYTES) == digest).then_some(file)
    }

    pub(super) fn begin_body(&self) -> io::Result<BodyDraft> {
        files::ensure_folder(&self.folder)?;
        Ok(BodyDraft { file: NamedTempFile::new_in(&self.folder)?, digest: Fingerprinter::default() })
    }

    /// Gives its digest.
    pub(super) fn keep_body(&self, draft: BodyDraft) -> io::Result<String> {
        let digest = draft.digest.finish(DIGEST_BYTES);
        draft.file.persist(self.folder.join(&digest))?;
        Ok(digest)
    }
}

/// The cap removes what was used longest ago.
fn open_as_just_used(path: PathBuf) -> Option<File> {
    let file = File::open(path).ok()?;
    let _ = file.set_modified(SystemTime::now());
    Some(file)
}
