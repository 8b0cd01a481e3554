//! The list on disk of what a search has created, or may have, and has not destroyed.

use std::collections::BTreeMap;
use std::path::PathBuf;

use journal::Home;
use os::files;
use protocol::value::{self, Value};
use serde::Serialize;

use super::failed_call::FailedCall;
use super::{Job, ShrinkError};
use crate::replay::secrets::CallMask;

const LONGEST_SHOWN: usize = 200;

pub struct Ledger {
    pub path: PathBuf,
    content: LedgerFile,
}

#[derive(Serialize)]
struct LedgerFile {
    format: u32,
    run: String,
    call: String,
    provider: String,
    #[serde(rename = "type")]
    type_name: String,
    objects: Vec<LedgerEntry>,
}

#[derive(Serialize)]
struct LedgerEntry {
    #[serde(flatten)]
    fate: Fate,
    /// Only those that the schema calls sensitive are masked, so they stay in the file.
    arguments: BTreeMap<String, String>,
}

/// What became of one try's object.
#[derive(Serialize)]
pub struct Fate {
    #[serde(rename = "try")]
    pub try_number: usize,
    pub status: Status,
    pub id: Option<String>,
    pub error: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// Its create is about to be sent, or has been sent and has given no usable answer.
    MayExist,
    Exists,
}

/// The lists that earlier searches have left.
pub fn earlier(home: &Home) -> Vec<PathBuf> {
    files::entries(&home.shrink_lists())
}

impl Ledger {
    /// Writes nothing yet.
    pub fn new(job: &Job) -> Self {
        let content = LedgerFile {
            format: 1,
            run: job.run.id.to_string(),
            call: job.call.id.to_string(),
            provider: job.run.launch_of(job.call).start.provider.clone(),
            type_name: job.call.type_name().unwrap_or_default().to_owned(),
            objects: Vec::new(),
        };
        let name = format!("{}-{}.json", content.run, os::random::random_hex(3));
        Self { path: job.home.shrink_lists().join(name), content }
    }

    pub fn fates(&self) -> Vec<&Fate> {
        self.content.objects.iter().map(|entry| &entry.fate).collect()
    }

    pub fn has_leftover(&self) -> bool {
        self.fates().iter().any(|fate| fate.status == Status::Exists)
    }

    /// Before a create is sent. The other changes are to this entry.
    pub fn begin(
        &mut self,
        try_number: usize,
        subject: &FailedCall,
        config: &Value,
        mask: &CallMask,
    ) -> Result<(), ShrinkError> {
        let leaves = value::leaves(config, &subject.shape, false).into_iter().filter(|leaf| !leaf.value.is_nil());
        let arguments =
            leaves.map(|leaf| (leaf.path.clone(), mask.secrets_in(&leaf.show(false, LONGEST_SHOWN)))).collect();
        self.content.objects.push(LedgerEntry {
            fate: Fate { try_number, status: Status::MayExist, id: None, error: None },
            arguments,
        });
        self.write().inspect_err(|_| drop(self.content.objects.pop()))
    }

    pub fn note_created(&mut self, subject: &FailedCall, state: &Value) -> Result<(), ShrinkError> {
        // An id can be the secret itself, and unlike the arguments it is printed.
        let is_secret = subject.shape.child(Some("id")).1;
        if let Some(entry) = self.content.objects.last_mut() {
            entry.fate.status = Status::Exists;
            entry.fate.id = state["id"].as_str().filter(|_| !is_secret).map(String::from);
        }
        self.write()
    }

    pub fn note_error(&mut self, error: String) -> Result<(), ShrinkError> {
        if let Some(entry) = self.content.objects.last_mut() {
            entry.fate.error = Some(error);
        }
        self.write()
    }

    /// It was never created, or has been destroyed.
    pub fn strike(&mut self) -> Result<(), ShrinkError> {
        self.content.objects.pop();
        self.write()
    }

    fn write(&self) -> Result<(), ShrinkError> {
        let write = || {
            if self.content.objects.is_empty() {
                return std::fs::remove_file(&self.path);
            }
            files::ensure_folder(self.path.parent().unwrap_or(&self.path))?;
            files::replace_durably(&self.path, &serde_json::to_vec_pretty(&self.content)?)
        };
        write().map_err(|source| ShrinkError::Ledger { path: self.path.clone(), source })
    }
}
