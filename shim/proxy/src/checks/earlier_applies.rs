//! Remembers from run to run which attributes an apply gave back otherwise than it had planned them.
//!
//! Once such a value is in the state, nothing in a plan tells it from a value that the user has changed. Only names,
//! kinds of difference and sizes are kept, in a file for each directory, provider and type.
#![expect(clippy::disallowed_methods, reason = "its files are used off the relay's thread")]

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use os::files;
use protocol::checks::{Mismatch, SizedMismatch};
use text::token::fingerprint;

const MOST_BYTES: u64 = 1024 * 1024;
const MOST_FOR_A_TYPE: usize = 64;

/// With the two sizes, for a difference that is more than one of form.
type Entry = (Mismatch, Option<[usize; 2]>);

pub struct EarlierApplies {
    folder: PathBuf,
    identity: String,
    /// By type, as the files were before this launch. `None` stands for a type that was never applied.
    read: HashMap<String, Option<BTreeSet<Entry>>>,
    /// By type, from this launch.
    written: HashMap<String, BTreeSet<Entry>>,
}

impl EarlierApplies {
    pub fn new(folder: PathBuf, identity: String) -> Self {
        Self { folder, identity, read: HashMap::new(), written: HashMap::new() }
    }

    /// `None` if no apply of the type is known.
    pub fn have_made(&mut self, type_name: &str, found: &SizedMismatch) -> Option<bool> {
        Some(self.before_this_launch(type_name)?.contains(&entry(found)))
    }

    /// What this launch sees takes the place of what earlier ones saw, so that a flaw that is gone is forgotten.
    pub fn note(&mut self, type_name: &str, found: &[SizedMismatch]) {
        let on_disk = self.written.get(type_name).cloned().or_else(|| self.before_this_launch(type_name).cloned());
        let path = self.path(type_name);
        let entries = self.written.entry(type_name.to_owned()).or_default();
        let room = MOST_FOR_A_TYPE.saturating_sub(entries.len());
        entries.extend(found.iter().map(entry).take(room));
        if on_disk.as_ref() == Some(entries) {
            return;
        }
        let content = serde_json::to_vec(entries).unwrap_or_default();
        let _ = files::ensure_folder(&self.folder).and_then(|()| files::replace(&path, &content));
        if on_disk.is_none() {
            files::trim_cache(&self.folder, MOST_BYTES);
        }
    }

    fn before_this_launch(&mut self, type_name: &str) -> Option<&BTreeSet<Entry>> {
        let path = self.path(type_name);
        let load = || serde_json::from_slice(&std::fs::read(path).ok()?).ok();
        self.read.entry(type_name.to_owned()).or_insert_with(load).as_ref()
    }

    fn path(&self, type_name: &str) -> PathBuf {
        self.folder.join(fingerprint(format!("{} {type_name}", self.identity), 12))
    }
}

fn entry(found: &SizedMismatch) -> Entry {
    (found.mismatch.clone(), (!found.mismatch.how.is_only_in_form()).then_some(found.sizes))
}
